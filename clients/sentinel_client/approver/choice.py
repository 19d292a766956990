"""The part of a pending proposal that a person is about to approve."""

from collections.abc import Collection, Iterator, Sequence
from itertools import count, product
from string import ascii_lowercase
from typing import Any, NamedTuple

from sentinel.protocol.messages import Briefing, Change, Group, Lines, Proposal, Review
from sentinel.protocol.selection import BadSelection, select
from sentinel_client.approver.link import Link


class Amendment(NamedTuple):
    basis: str  # of the content that the person saw
    content_base64: str | None = None  # from their editor
    skipped: frozenset[int] = frozenset()  # hunks


class Seen(NamedTuple):
    basis: str | None
    hunks: int
    unnoticed: bool = False


class Choice:
    briefing: Briefing

    def __init__(self, proposal: Proposal) -> None:
        self.proposal = proposal
        self.operations = proposal["operations"]
        self.rejected: set[int] = set()  # by the person
        self.dependent: dict[int, str] = {}  # skipped with those, and why
        self.stale: dict[int, str] = {}
        self.amendments: dict[int, Amendment] = {}
        self.notes: dict[int, str] = {}
        self.seen: dict[int, Seen] = {}  # the diff last shown, which is what hunk numbers refer to
        self.lines: dict[int, Lines] = {}
        self.groups: dict[str, Group] = {}  # the briefing's, by letter
        self._lettered: dict[str, set[int]] = {}  # also those that are skipped now
        self._letters = _letters()

    @property
    def skipped(self) -> set[int]:
        return self.rejected | self.dependent.keys()

    def params(self, skipped: set[int] | None = None) -> dict[str, Any]:
        """What every call about the chosen part takes."""
        amend = [
            {"index": index, "basis": basis, "content_base64": content, "skip_hunks": sorted(hunks)}
            for index, (basis, content, hunks) in self.amendments.items()
        ]
        return {"id": self.proposal["id"], "skip": sorted(self.skipped if skipped is None else skipped), "amend": amend}

    async def refresh(self, link: Link) -> None:
        """Have the daemon brief what is left, skipping whatever cannot run without the rejected operations."""
        dependent: dict[int, str] = {}
        while True:
            review: Review = await link.call("proposal.review", **self.params(self.rejected | dependent.keys()))
            why = {problem["index"]: problem["message"] for problem in review["problems"]}
            if not review["dependent"]:
                break
            dependent |= {index: why[index] for index in review["dependent"]}
        self.dependent, self.stale = dependent, {index: why[index] for index in review["stale"]}
        self.briefing, self.lines = review["briefing"], {each["index"]: each for each in review["lines"]}
        skipped = self.skipped
        self.groups = {self._letter(group, skipped): group for group in self.briefing["groups"]}

    async def diffs(self, link: Link, indexes: Sequence[int], *, as_if_included: bool = False) -> list[Change]:
        params = self.params(self.skipped.difference(indexes) if as_if_included else None)
        diffs: list[Change] = (await link.call("proposal.diffs", indexes=indexes, **params))["diffs"]
        return diffs

    def saw(self, change: Change, *, in_passing: bool = False) -> None:
        """In passing, the person may not notice that it differs from the one that they studied."""
        if change["hunks"]:
            now, index = Seen(change["basis"], len(change["hunks"])), change["index"]
            self.seen[index] = now._replace(unnoticed=in_passing and self.seen.get(index, now) != now)

    def skipped_hunks(self, index: int) -> frozenset[int]:
        return self.amendments[index].skipped if index in self.amendments else frozenset()

    def include(self, indexes: Collection[int]) -> None:
        self.rejected.difference_update(indexes)
        for index in self.amendments.keys() & indexes:
            self.amend(index, self.amendments[index]._replace(skipped=frozenset()))

    def choose_hunks(self, index: int, hunks: set[int], *, wanted: bool) -> None:
        """Of a diff that has been seen. To be left with no hunk is to be skipped."""
        basis, total, unnoticed = self.seen.get(index, Seen(None, 0))
        if unnoticed:
            raise BadSelection(f"The hunks of operation {index} have changed. See `diff {index}`, then choose.")
        if max(hunks) >= total:
            they = f"they run from {index}.0 to {index}.{total - 1}" if total else "its diff has none"
            raise BadSelection(f"There is no hunk {index}.{max(hunks)}; {they}.")
        before = frozenset(range(total)) if index in self.rejected else self.skipped_hunks(index)
        skipped = before - hunks if wanted else before | hunks
        if 0 < len(skipped) < total and not basis:
            raise BadSelection(f"Operation {index} writes no content of its own, so it is all or nothing.")
        self.include([index])
        if len(skipped) == total:
            self.rejected.add(index)
        elif skipped and basis:
            self.amend(index, self.amendments.get(index, Amendment(basis))._replace(skipped=skipped))

    def amend(self, index: int, amendment: Amendment | None) -> None:
        earlier = self.amendments.pop(index, None)
        if amendment and (amendment.skipped or amendment.content_base64 is not None):
            self.amendments[index] = amendment
        if (earlier and earlier.content_base64) != (amendment and amendment.content_base64):
            self.seen.pop(index, None)  # its hunks are others now

    def select(self, text: str) -> set[int]:
        named: dict[str, Collection[int]] = {
            **self._lettered,
            "all": range(len(self.operations)),
            "stale": self.stale,
            "skipped": self.skipped,
            "dependent": self.dependent,
            "amended": self.amendments,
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
