"""The part of a pending proposal that a person is about to approve.

An operation is included, skipped or dropped. So is each of its parts: its hunks, and its change of mode. What is
dropped counts as skipped too, and also leaves its draft. An operation whose parts are all left out in one way is left
out whole. Any other mix of parts is an amendment, which the daemon binds to the content that the person saw.
"""

import re
import shlex
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import count, groupby, product, takewhile
from string import ascii_lowercase
from typing import Any, Literal, NamedTuple

from sentinel.protocol.messages import LONGEST_NOTE, Briefing, Change, Choices, Group, Hunk, Lines, Proposal, Review
from sentinel.protocol.repeats import MODE, OddHunk, Parts, Repeats
from sentinel.protocol.selection import BadSelection, select
from sentinel.protocol.text import in_local_time
from sentinel_client.approver.link import Link
from sentinel_client.approver.terms import Selection, split_parts

How = Literal["include", "skip", "drop"]
ODD = "odd"  # the name of the changes that belong to no group


class Amendment(NamedTuple):
    basis: str  # of the content that the person saw
    content_base64: str | None = None  # from their editor
    skipped: frozenset[int] = frozenset()  # parts
    dropped: frozenset[int] = frozenset()  # those of the skipped that leave the draft
    split: bool = False

    @classmethod
    def received(cls, sent: Mapping[str, Any]) -> "Amendment":
        dropped, skipped = set(sent["drop_hunks"]), set(sent["skip_hunks"])
        if sent["drop_mode"]:
            dropped.add(MODE)
        if sent["skip_mode"]:
            skipped.add(MODE)
        content = sent.get("content_base64")
        return cls(sent["basis"], content, frozenset(skipped | dropped), frozenset(dropped), sent["split"])

    def to_send(self, index: int) -> dict[str, Any]:
        return {
            "index": index,
            "basis": self.basis,
            "content_base64": self.content_base64,
            "split": self.split,
            "skip_hunks": sorted(self.skipped - self.dropped - {MODE}),
            "drop_hunks": sorted(self.dropped - {MODE}),
            "skip_mode": MODE in self.skipped - self.dropped,
            "drop_mode": MODE in self.dropped,
        }

    def with_all_parts(self) -> "Amendment":
        return self._replace(skipped=frozenset(), dropped=frozenset())


class Seen(NamedTuple):
    parts: Parts
    places: tuple[int, ...]  # of each hunk: the line of the old file at which it first differs
    unnoticed: bool = False


class Repeat(NamedTuple):
    """A group of hunks that make the same change, or the odd ones."""

    text: str
    members: Selection  # also those that are left out by now


class Choice:
    briefing: Briefing

    def __init__(self, proposal: Proposal) -> None:
        self.proposal = proposal
        self.operations = proposal["operations"]
        self.rejected: set[int] = set()  # by the person
        self.dropped: set[int] = set()  # among those
        self.dependent: dict[int, str] = {}  # skipped with those, and why
        self.stale: dict[int, str] = {}
        self.amendments: dict[int, Amendment] = {}
        self.notes: dict[int, dict[int, str]] = {}  # by operation, then by line; 0 is for all of it
        self.is_resumed = False  # it started from the choices in the draft's last proposal
        self.seen: dict[int, Seen] = {}  # the diff last shown, which is what hunk numbers refer to
        self.lines: dict[int, Lines] = {}
        self.groups: dict[str, Group] = {}  # the briefing's rows, by letter
        self.repeats: dict[str, Repeat] = {}  # all that any briefing has had, by letter or ODD
        self.briefed_repeats: list[str] = []  # the letters of those in this briefing
        self.odd: list[OddHunk] = []
        self.seconds_to_refresh = 0.0  # as it last took
        self._parts: dict[int, Parts] = {}  # of the operations in `repeats`
        self._lettered: dict[str, set[int]] = {}  # also the rows that are skipped now
        self._outside: set[int] = set()  # of a draft's folders, also what is skipped now
        self._repeat_letters: dict[str, str] = {}  # by id
        self._letters = _letters()
        self._renumberings = 0  # of a file's hunks, by an edit or a split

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
        return self.is_edited(index) or bool(self.skipped_parts(index))

    def skipped_parts(self, index: int) -> frozenset[int]:
        return self.amendments[index].skipped if index in self.amendments else frozenset()

    def how(self, index: int, part: int | None = None) -> How:
        """Tells what becomes of an operation, or of one part of it."""
        amendment = self.amendments.get(index)
        if index in self.dropped:
            return "drop"
        if index in self.rejected or index in self.dependent:
            return "skip"
        if amendment and part in amendment.skipped:
            return "drop" if part in amendment.dropped else "skip"
        return "include"

    # Asking the daemon

    def params(self, skipped: set[int] | None = None) -> dict[str, Any]:
        """What every call about the chosen part takes."""
        skipped = self.skipped if skipped is None else skipped
        return {
            "id": self.proposal["id"],
            "skip": sorted(skipped - self.dropped),
            "drop": sorted(skipped & self.dropped),
            "amend": [amendment.to_send(index) for index, amendment in self.amendments.items()],
        }

    async def resume(self, link: Link) -> None:
        """Start from what the person chose in the draft's last proposal, if nothing of that one landed."""
        earlier: Choices = await link.call("proposal.choices", id=self.proposal["id"])
        self.choose(earlier["skip"], "skip")
        self.choose(earlier["drop"], "drop")
        self.amendments = {each["index"]: Amendment.received(each) for each in earlier["amend"]}
        self.notes = {each["index"]: {0: each["text"]} for each in earlier["notes"]}
        self.is_resumed = any(earlier.values())

    async def refresh(self, link: Link) -> None:
        """Have the daemon brief what is left, skipping whatever cannot run without the rejected operations."""
        dependent: dict[int, str] = {}
        renumberings, began = self._renumberings, time.monotonic()
        while True:
            review: Review = await link.call("proposal.review", **self.params(self.rejected | dependent.keys()))
            why = {problem["index"]: in_local_time(problem["message"]) for problem in review["problems"]}
            if not review["dependent"]:
                break
            dependent |= {index: why[index] for index in review["dependent"]}
        self.seconds_to_refresh = time.monotonic() - began
        self.dependent, self.stale = dependent, {index: why[index] for index in review["stale"]}
        self.briefing, self.lines = review["briefing"], {each["index"]: each for each in review["lines"]}
        skipped = self.skipped
        self.groups = {self._letter(group, skipped): group for group in self.briefing["groups"]}
        self._outside.update(*(group["indexes"] for group in self.groups.values() if "outside" in group))
        if renumberings == self._renumberings:  # in `browse`, a file may be split while the daemon is at work
            self._take_repeats(review.get("repeats") or Repeats(groups=[], odd=[], operations=[]))

    async def diffs(self, link: Link, indexes: Sequence[int], *, as_if_included: bool = False) -> list[Change]:
        """With `as_if_included`, nothing of these operations counts as left out."""
        params = self.params()
        if as_if_included:
            params = self.params(self.skipped.difference(indexes))
            params["amend"] = [
                amendment.to_send(index)
                for index, each in self.amendments.items()
                if (amendment := each.with_all_parts() if index in indexes else each) != Amendment(each.basis)
            ]
        diffs: list[Change] = (await link.call("proposal.diffs", indexes=indexes, **params))["diffs"]
        return diffs

    # Choosing

    def choose(self, indexes: Collection[int], how: How) -> None:
        """Of whole operations."""
        if how == "drop":
            self.dropped.update(indexes)
        else:
            self.dropped.difference_update(indexes)
        if how != "include":
            self.rejected.update(indexes)
            return
        self.rejected.difference_update(indexes)
        for index in self.amendments.keys() & indexes:
            self.amend(index, self.amendments[index].with_all_parts())

    def choose_all(self, selection: Selection, how: How, *, numbered: Collection[int] = ()) -> None:
        """All of the selection, or after a mistake none. The parts of `numbered` are those of the diffs last shown."""
        before = set(self.rejected), set(self.dropped), dict(self.amendments)
        try:
            for index in selection.parts.keys() - selection.whole:
                named = selection.parts[index]
                parts = self.seen_with(index, named).parts if index in numbered else self._parts[index]
                self._choose_parts(parts, named, how)
        except BadSelection:
            self.rejected, self.dropped, self.amendments = before
            raise
        self.choose(selection.whole, how)

    def _choose_parts(self, parts: Parts, named: set[int], how: How) -> None:
        index = parts["index"]
        every = frozenset(range(MODE if parts["mode_change"] else 0, parts["hunks"]))
        earlier = self.amendments.get(index, Amendment(parts["basis"] or ""))
        skipped, dropped = earlier.skipped, earlier.dropped
        if index in self.rejected:
            skipped, dropped = every, every if index in self.dropped else frozenset()
        skipped = skipped - named if how == "include" else skipped | named
        dropped = dropped | named if how == "drop" else dropped - named
        self.choose([index], "include")
        if skipped == every and dropped in (every, frozenset()):
            self.choose([index], "drop" if dropped else "skip")
        elif skipped and not parts["basis"]:
            raise BadSelection(f"Operation {index} writes no content of its own, so it is all or nothing.")
        elif skipped:
            self.amend(index, earlier._replace(skipped=skipped, dropped=dropped))

    def saw(self, change: Change, *, in_passing: bool = False) -> None:
        """In passing, the person may not notice that it differs from the one that they studied."""
        index, hunks = change["index"], change["hunks"]
        if hunks or "mode_change" in change:
            parts = Parts(index=index, basis=change["basis"], hunks=len(hunks), mode_change="mode_change" in change)
            now = Seen(parts, tuple(map(place_of, hunks)))
            self.seen[index] = now._replace(unnoticed=in_passing and self.seen.get(index, now) != now)

    def seen_with(self, index: int, parts: set[int]) -> Seen:
        """The diff that those numbers refer to."""
        seen = self.seen.get(index)
        if seen and seen.unnoticed:
            raise BadSelection(f"The hunks of operation {index} have changed. See `diff {index}`, then choose.")
        if MODE in parts and not (seen and seen.parts["mode_change"]):
            raise BadSelection(f"Operation {index} has no change of mode beside a change of content.")
        total = len(seen.places) if seen else 0
        if not seen or max(parts) >= total:
            they = f"they run from {index}.0 to {index}.{total - 1}" if total else "its diff has none"
            raise BadSelection(f"There is no hunk {index}.{max(parts)}; {they}.")
        return seen

    def split(self, change: Change) -> list[int]:
        """Make each run of changed lines a hunk, ticked as it was. Returns each new hunk's number until now."""
        index, basis = change["index"], change["basis"]
        origins = [number for number, hunk in enumerate(change["hunks"]) for _ in range(_runs(hunk))]
        if not basis or len(origins) == len(change["hunks"]):
            raise BadSelection("No hunk here has unchanged lines to split at. `e` edits it.")

        def renumbered(parts: frozenset[int]) -> frozenset[int]:
            return (parts & {MODE}).union(number for number, origin in enumerate(origins) if origin in parts)

        earlier = self.amendments.get(index, Amendment(basis))
        skipped, dropped = renumbered(earlier.skipped), renumbered(earlier.dropped)
        self.amend(index, earlier._replace(skipped=skipped, dropped=dropped, split=True))
        return origins

    def amend(self, index: int, amendment: Amendment | None) -> None:
        earlier, now = self.amendments.pop(index, Amendment("")), amendment or Amendment("")
        if now != Amendment(now.basis):
            self.amendments[index] = now
        if (earlier.content_base64, earlier.split) != (now.content_base64, now.split):  # its hunks are others now
            self._renumberings += 1
            self.seen.pop(index, None)
            for repeat in self.repeats.values():
                repeat.members.parts.pop(index, None)

    # Notes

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

    # Naming

    def select(self, which: str) -> Selection:
        parts, terms = split_parts(which)
        named: dict[str, Collection[int]] = {
            **self._lettered,
            "all": range(len(self.operations)),
            "stale": self.stale,
            "skipped": self.skipped,
            "dropped": self.dropped,
            "dependent": self.dependent,
            "amended": self.amended,
        }
        if self._outside:
            named["outside"] = self._outside
        select(" ".join(map(str, parts)), self.operations, {})  # refuses a number that is too high
        others = shlex.join(term for term in terms if term not in self.repeats)
        selection = Selection(select(others, self.operations, named), parts)
        for term in self.repeats.keys() & terms:
            selection.add(self.repeats[term].members)
        return selection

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

    def _take_repeats(self, repeats: Repeats) -> None:
        self._parts |= {each["index"]: each for each in repeats["operations"]}
        self.odd, self.briefed_repeats = repeats["odd"], []
        for group in repeats["groups"]:
            if group["id"] not in self._repeat_letters:
                self._repeat_letters[group["id"]] = next(self._letters)
            self.briefed_repeats.append(letter := self._repeat_letters[group["id"]])
            self._remember(letter, group["text"], [(index, hunk) for index, hunk in group["hunks"]])
        if repeats["groups"]:
            self._remember(ODD, "In no group", [(each["index"], each["hunk"]) for each in self.odd])

    def _remember(self, name: str, text: str, hunks: list[tuple[int, int | None]]) -> None:
        """A review tells only of what is chosen. What is left out stays a member, so that it can be included again."""
        if earlier := self.repeats.get(name):
            known: list[tuple[int, int | None]] = [(index, None) for index in earlier.members.whole]
            known += [(index, part) for index, parts in earlier.members.parts.items() for part in parts]
            hunks += [each for each in known if self.how(*each) != "include"]
        members = Selection(set(), {})
        for index, part in hunks:
            if part is None:
                members.whole.add(index)
            else:
                members.parts.setdefault(index, set()).add(part)
        self.repeats[name] = Repeat(text, members)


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
        yield from filter(ODD.__ne__, map("".join, product(ascii_lowercase, repeat=length)))
