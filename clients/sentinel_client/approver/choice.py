"""The part of a pending proposal that a person is about to approve."""

from collections.abc import Collection, Iterator
from itertools import count, product
from string import ascii_lowercase

from sentinel.protocol.messages import Briefing, Group, Proposal, Review
from sentinel.protocol.selection import select
from sentinel_client.approver.link import Link


class Choice:
    briefing: Briefing

    def __init__(self, proposal: Proposal) -> None:
        self.proposal = proposal
        self.operations = proposal["operations"]
        self.rejected: set[int] = set()  # by the person
        self.dependent: dict[int, str] = {}  # skipped with those, and why
        self.stale: dict[int, str] = {}
        self.groups: dict[str, Group] = {}  # the briefing's, by letter
        self._lettered: dict[str, set[int]] = {}  # also those that are skipped now
        self._letters = _letters()

    @property
    def skipped(self) -> set[int]:
        return self.rejected | self.dependent.keys()

    async def refresh(self, link: Link) -> None:
        """Have the daemon brief what is left, skipping whatever cannot run without the rejected operations."""
        self.dependent = {}
        while True:
            review: Review = await link.call("proposal.review", id=self.proposal["id"], skip=sorted(self.skipped))
            why = {problem["index"]: problem["message"] for problem in review["problems"]}
            if not review["dependent"]:
                break
            self.dependent |= {index: why[index] for index in review["dependent"]}
        self.stale = {index: why[index] for index in review["stale"]}
        self.briefing = review["briefing"]
        skipped = self.skipped
        self.groups = {self._letter(group, skipped): group for group in self.briefing["groups"]}

    def select(self, text: str) -> set[int]:
        named: dict[str, Collection[int]] = {
            **self._lettered,
            "all": range(len(self.operations)),
            "stale": self.stale,
            "skipped": self.skipped,
            "dependent": self.dependent,
        }
        return select(text, self.operations, named)

    def changing_content(self) -> set[int]:
        """The approved operations that have a diff to show."""
        destructive = {index for group in self.groups.values() if group["destructive"] for index in group["indexes"]}
        bare = ("move", "copy", "mkdir")
        return (destructive | {each["index"] for each in self.operations if each["action"] not in bare}) - self.skipped

    def _letter(self, group: Group, skipped: set[int]) -> str:
        """A letter never changes its meaning, so that one remembered from an earlier briefing is still right."""
        members = set(group["indexes"])
        for letter, known in self._lettered.items():
            if members <= known and known - members <= skipped:
                return letter
        self._lettered[letter := next(self._letters)] = members
        return letter


def _letters() -> Iterator[str]:
    for length in count(1):
        yield from map("".join, product(ascii_lowercase, repeat=length))
