"""Grouping the hunks of a plan that make the same change, so that the one which does something else stands out.

Each hunk is a set of edits. The rules:

1. Hunks with the same set are a group, if there are at least three. Moved blocks are one however few they are.
2. A hunk whose edits are each named by some group, but which fits no single one, is in one mixed group. A change of
   indentation never goes there, since it would not be seen.
3. Every other hunk is odd. So is a change of mode or other rights, and a file that has no diff.

So a hunk is in a group only if the group accounts for all of it. Example: 120 hunks have the one edit `old → new`, and
are a group. Another has that edit and also adds `verify = False`. It is odd, and its added line is shown first.
"""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass

from sentinel.merge.hunks import Hunk
from sentinel.protocol.repeats import MODE, OddHunk, Parts, RepeatedChange, Repeats
from sentinel.protocol.text import clip, count, quoted
from sentinel.review import quoting
from sentinel.review.edits import MOVED, Edit
from sentinel.review.hunk_edits import Analysis, Cache, Placed, analyse
from sentinel.review.ranking import Order, Rank, Ranking, significant

_FEWEST_HUNKS = 3
_MOST_EDITS = 8  # of one group, all of which its text names
_MOST_RENAMES = 16  # that are also sought inside longer names
_LONGEST_SHOWN = 60

_NAME = re.compile(r"\w{3,}")
_BETWEEN_PARTS = r"(?:(?<![^\W\d_])|(?![^\W\d_])|(?=[A-Z][a-z])|(?<![A-Z])(?=[A-Z]))"
_PLAIN = re.compile(r"[\w.]+")
_QUOTES = {"'": "single quotes", '"': "double quotes"}

Key = frozenset[Edit]
_MIXED: Key = frozenset()


@dataclass(frozen=True, slots=True)
class File:
    """What one operation does inside a file."""

    index: int
    path: str
    hunks: Sequence[Hunk] | None  # None if it changes, but was not compared by lines
    skipped: Collection[int]  # hunks, and MODE
    mode_change: bool  # that can be left out by itself
    basis: Callable[[], str | None]
    brings_rights: bool = False  # a group, xattrs or (as in an undo) a mode, which come only with the whole operation


def find_repeats(files: Sequence[File], cache: Cache) -> Repeats | None:
    """None if no change is repeated."""
    members = [
        (file, number, hunk)
        for file in files
        for number, hunk in enumerate(file.hunks or ())
        if number not in file.skipped
    ]
    plan = _Plan([(file, number) for file, number, _ in members], analyse([hunk for _, _, hunk in members], cache))
    if not plan.groups:
        return None
    odd = [*plan.odd_hunks(), *_without_hunks(files)]
    return Repeats(
        groups=[plan.described(key) for key in plan.in_order()],
        odd=[each for _, each in sorted(odd, key=lambda ranked: ranked[0])],
        operations=[
            Parts(index=file.index, basis=file.basis(), hunks=len(file.hunks or ()), mode_change=file.mode_change)
            for file in files
            if file.hunks or file.mode_change
        ],
    )


def _without_hunks(files: Sequence[File]) -> Iterator[tuple[Order, OddHunk]]:
    for file in files:
        if file.hunks is None or file.brings_rights:
            yield (Rank.NO_DIFF, 1, 0), OddHunk(index=file.index, hunk=None, lines=[])
        elif file.mode_change and MODE not in file.skipped:
            yield (Rank.NO_DIFF, 0, 0), OddHunk(index=file.index, hunk=MODE, lines=[])


class _Plan:
    """A hunk is known here by its position in `members`."""

    def __init__(self, members: Sequence[tuple[File, int]], analysis: Analysis) -> None:
        self._members = members
        self._moves = analysis.moves
        self._renames = _common_renames(analysis.edits)
        within = {edit: self._as_rename(edit) for edit in {edit for some in analysis.edits for edit, _ in some}}
        self._edits = [[Placed(within[edit], places) for edit, places in some] for some in analysis.edits]
        by_key: dict[Key, list[int]] = defaultdict(list)
        for position, some in enumerate(self._edits):
            by_key[frozenset(edit for edit, _ in some)].append(position)
        self._frequency = Counter(edit for some in self._edits for edit, _ in some)
        self._named: set[Edit] = set()  # these may be mixed
        self.groups: dict[Key, list[int]] = {}
        for key in sorted(by_key, key=lambda key: (len(key), -len(by_key[key]))):
            is_repeated = len(by_key[key]) >= _FEWEST_HUNKS or key == {MOVED}
            if is_repeated and len(key) <= _MOST_EDITS and not key <= self._named:
                self.groups[key] = by_key.pop(key)
                self._named.update(edit for edit in key if edit.kind != "indentation")
        if mixed := [position for key in by_key if key <= self._named for position in by_key[key]]:
            self.groups[_MIXED] = sorted(mixed)
        self._odd = [position for key in by_key if not key <= self._named for position in by_key[key]]

    def _as_rename(self, edit: Edit) -> Edit:
        """`test_old` to `test_new` is a case of `old` to `new`, if that is common. `folder` to `fnewer` is not."""
        if edit.kind == "words" and edit.old:
            for rename in self._renames:
                if rename.old in edit.old and _renamed(edit.old, rename) == edit.new:
                    return rename
        return edit

    def described(self, key: Key) -> RepeatedChange:
        positions = self.groups[key]
        files = count(len({self._members[position][0].path for position in positions}), "file")
        what = "; ".join(map(_told, sorted(key))) if key else "Several of the changes above at once"
        if key == {MOVED}:
            amount = self._where_moved(positions) or f"{count(len(positions), 'hunk')} in {files}"
        elif len(key) == 1 and min(key).kind == "words":
            amount = f"{count(sum(len(self._edits[position]) for position in positions), 'time')} in {files}"
        else:
            amount = f"{count(len(positions), 'hunk')} in {files}"
        return RepeatedChange(
            id=hashlib.sha256(ascii(sorted(key)).encode()).hexdigest()[:32],
            text=f"{what}, {amount}",
            hunks=[[self._members[position][0].index, self._members[position][1]] for position in positions],
        )

    def _where_moved(self, positions: Sequence[int]) -> str | None:
        """None unless all go from one file to one file."""
        moves = {move for position in positions for move in self._moves[position]}
        paths = {tuple(quoting.path(self._members[end][0].path) for end in move) for move in moves}
        if len(paths) > 1:
            return None
        source, destination = paths.pop()
        return f"within {source}" if source == destination else f"from {source} to {destination}"

    def odd_hunks(self) -> Iterator[tuple[Order, OddHunk]]:
        ranking = Ranking(self._frequency, self._named, self._renames)
        for position in sorted(self._odd):
            file, number = self._members[position]
            assert file.hunks
            order, lines = ranking.of(file.hunks[number], self._edits[position])
            yield order, OddHunk(index=file.index, hunk=number, lines=lines)

    def in_order(self) -> list[Key]:
        """Those that change words come first, as the screen may not have room for all. Then the largest."""

        def order(key: Key) -> tuple[bool, bool, int]:
            changes_words = any(edit.role or significant(edit.old) != significant(edit.new) for edit in key)
            return key == _MIXED, not changes_words, -len(self.groups[key])

        return sorted(self.groups, key=order)


def _renamed(text: str, rename: Edit) -> str:
    """Renames only where the old name is whole parts of a name: `old` in `test_old` and `oldValue`."""
    pattern = f"{_BETWEEN_PARTS}{re.escape(rename.old)}{_BETWEEN_PARTS}"
    return re.sub(pattern, lambda _: rename.new, text)


def _common_renames(edits: Sequence[Sequence[Placed]]) -> list[Edit]:
    """The shortest first."""
    counts = Counter(edit for some in edits for edit, _ in some if edit.new and _NAME.fullmatch(edit.old))
    common = [edit for edit, times in counts.most_common(_MOST_RENAMES) if times >= _FEWEST_HUNKS]
    return sorted((edit for edit in common if not edit.old.isdigit()), key=lambda edit: len(edit.old))


def _told(edit: Edit) -> str:
    if edit.kind == "indentation":
        return f"indentation from {_indentation(edit.old)} to {_indentation(edit.new)}"
    if edit.kind == "moved":
        return "lines that only moved"
    if edit.kind != "words":
        return edit.kind
    if edit.old and edit.new:
        told = f"{_shown(edit.old)} → {_shown(edit.new)}"
    else:
        told = f"adds {_shown(edit.new)}" if edit.new else f"removes {_shown(edit.old)}"
    return f"{told} {edit.role}".rstrip()


def _shown(text: str) -> str:
    if text in _QUOTES:
        return _QUOTES[text]
    lines = text.strip("\r\n").count("\n") + 1
    shown = quoted(clip(text.strip(" \t\r\n") or text, _LONGEST_SHOWN), _PLAIN)
    return f"{shown} ({count(lines, 'line')})" if lines > 1 else shown


def _indentation(text: str) -> str:
    amounts = [count(text.count(each), name) for each, name in (("\t", "tab"), (" ", "space")) if each in text]
    return " and ".join(amounts) or "none"
