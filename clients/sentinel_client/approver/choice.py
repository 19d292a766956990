"""The part of a pending proposal that a person is about to approve."""

import re
import shlex
from collections.abc import Collection, Iterator, Sequence
from itertools import count, groupby, product, takewhile
from string import ascii_lowercase
from typing import Any, NamedTuple

from sentinel.protocol.messages import LONGEST_NOTE, Briefing, Change, Group, Hunk, Lines, Proposal, Review
from sentinel.protocol.selection import RANGES, BadSelection, select
from sentinel_client.approver.link import Link

HUNKS = re.compile(r"([0-9]{1,9})\.([0-9]{1,5})(?:-(?:\1\.)?([0-9]{1,5}))?")


class Amendment(NamedTuple):
    basis: str  # of the content that the person saw
    content_base64: str | None = None  # from their editor
    skipped: frozenset[int] = frozenset()  # hunks
    split: bool = False


class Seen(NamedTuple):
    basis: str | None
    places: tuple[int, ...]  # of each hunk: the line of the old file at which it first differs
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
        self.notes: dict[int, dict[int, str]] = {}  # by operation, then by line; 0 is for all of it
        self.seen: dict[int, Seen] = {}  # the diff last shown, which is what hunk numbers refer to
        self.lines: dict[int, Lines] = {}
        self.groups: dict[str, Group] = {}  # the briefing's, by letter
        self._lettered: dict[str, set[int]] = {}  # also those that are skipped now
        self._letters = _letters()

    @property
    def skipped(self) -> set[int]:
        return self.rejected | self.dependent.keys()

    @property
    def amended(self) -> set[int]:
        return set(filter(self.is_amended, self.amendments))

    @property
    def by_products(self) -> set[int]:
        return {index for group in self.groups.values() if "folded" in group for index in group["indexes"]}

    def is_edited(self, index: int) -> bool:
        return index in self.amendments and self.amendments[index].content_base64 is not None

    def is_amended(self, index: int) -> bool:
        """To split hunks changes nothing yet."""
        return self.is_edited(index) or bool(self.skipped_hunks(index))

    def params(self, skipped: set[int] | None = None) -> dict[str, Any]:
        """What every call about the chosen part takes."""
        amend = [
            {"index": index, "basis": basis, "content_base64": content, "skip_hunks": sorted(hunks), "split": split}
            for index, (basis, content, hunks, split) in self.amendments.items()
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
            now, index = Seen(change["basis"], tuple(map(place_of, change["hunks"]))), change["index"]
            self.seen[index] = now._replace(unnoticed=in_passing and self.seen.get(index, now) != now)

    def skipped_hunks(self, index: int) -> frozenset[int]:
        return self.amendments[index].skipped if index in self.amendments else frozenset()

    def include(self, indexes: Collection[int]) -> None:
        self.rejected.difference_update(indexes)
        for index in self.amendments.keys() & indexes:
            self.amend(index, self.amendments[index]._replace(skipped=frozenset()))

    def seen_with(self, index: int, hunks: set[int]) -> Seen:
        """The diff that those hunk numbers refer to."""
        seen = self.seen.get(index, Seen(None, ()))
        if seen.unnoticed:
            raise BadSelection(f"The hunks of operation {index} have changed. See `diff {index}`, then choose.")
        if max(hunks) >= (total := len(seen.places)):
            they = f"they run from {index}.0 to {index}.{total - 1}" if total else "its diff has none"
            raise BadSelection(f"There is no hunk {index}.{max(hunks)}; {they}.")
        return seen

    def choose_hunks(self, index: int, hunks: set[int], *, wanted: bool) -> None:
        """Of a diff that has been seen. To be left with no hunk is to be skipped."""
        basis, places, _ = self.seen_with(index, hunks)
        total = len(places)
        before = frozenset(range(total)) if index in self.rejected else self.skipped_hunks(index)
        skipped = before - hunks if wanted else before | hunks
        if 0 < len(skipped) < total and not basis:
            raise BadSelection(f"Operation {index} writes no content of its own, so it is all or nothing.")
        self.include([index])
        if len(skipped) == total:
            self.rejected.add(index)
        elif skipped and basis:
            self.amend(index, self.amendments.get(index, Amendment(basis))._replace(skipped=skipped))

    def split(self, change: Change) -> list[int]:
        """Make each run of changed lines a hunk, ticked as it was. Returns each new hunk's number until now."""
        index, basis = change["index"], change["basis"]
        origins = [number for number, hunk in enumerate(change["hunks"]) for _ in range(_runs(hunk))]
        if not basis or len(origins) == len(change["hunks"]):
            raise BadSelection("No hunk here has unchanged lines to split at. `e` edits it.")
        skipped = frozenset(number for number, origin in enumerate(origins) if origin in self.skipped_hunks(index))
        self.amend(index, self.amendments.get(index, Amendment(basis))._replace(skipped=skipped, split=True))
        return origins

    def amend(self, index: int, amendment: Amendment | None) -> None:
        earlier, now = self.amendments.pop(index, Amendment("")), amendment or Amendment("")
        if now != Amendment(now.basis):
            self.amendments[index] = now
        if (earlier.content_base64, earlier.split) != (now.content_base64, now.split):
            self.seen.pop(index, None)  # its hunks are others now

    def note(self, index: int) -> str:
        return _as_one(self.notes[index])

    def set_note(self, indexes: Collection[int], text: str, line: int = 0) -> None:
        """No text takes the note away."""
        notes = {index: {**self.notes.get(index, {}), line: text} for index in indexes}
        if any(len(_as_one(each)) > LONGEST_NOTE for each in notes.values()):
            raise BadSelection(f"The notes on an operation have at most {LONGEST_NOTE:,} characters.")
        self.notes = {index: each for index, each in (self.notes | notes).items() if any(each.values())}

    def notes_to_send(self) -> list[dict[str, Any]]:
        return [{"index": index, "text": self.note(index)} for index in self.notes]

    def select(self, text: str) -> set[int]:
        """A hunk stands for its operation."""
        hunks, others = split_hunks(text)
        named: dict[str, Collection[int]] = {
            **self._lettered,
            "all": range(len(self.operations)),
            "stale": self.stale,
            "skipped": self.skipped,
            "dependent": self.dependent,
            "amended": self.amended,
        }
        return select(" ".join([others, *map(str, hunks)]), self.operations, named)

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


def split_hunks(which: str) -> tuple[dict[int, set[int]], str]:
    """The hunks that are named, by operation, and the other terms."""
    hunks: dict[int, set[int]] = {}
    others = []
    try:
        terms = shlex.split(which)
    except ValueError as error:
        raise BadSelection(f"{error}.") from None
    for term in terms:
        parts = term.rstrip(",").split(",")
        for part in parts if all(HUNKS.fullmatch(each) or RANGES.fullmatch(each) for each in parts) else [term]:
            if found := HUNKS.fullmatch(part):
                first, last = sorted((int(found[2]), int(found[3] or found[2])))
                hunks.setdefault(int(found[1]), set()).update(range(first, last + 1))
            else:
                others.append(part)
    return hunks, shlex.join(others)


def place_of(hunk: Hunk) -> int:
    start = int(re.split("[ ,]", hunk["header"])[1].removeprefix("-"))
    return max(start + len(list(takewhile(lambda line: line.startswith(" "), hunk["lines"]))), 1)


def _runs(hunk: Hunk) -> int:
    return sum(changed for changed, _ in groupby(line[0] != " " for line in hunk["lines"] if line[0] != "\\"))


def _as_one(notes: dict[int, str]) -> str:
    """A Claw knows no hunks, so it is given lines."""
    return "; ".join(f"near line {line}: {text}" if line else text for line, text in sorted(notes.items()) if text)


def _letters() -> Iterator[str]:
    for length in count(1):
        yield from map("".join, product(ascii_lowercase, repeat=length))
