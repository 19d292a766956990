"""The edits of each hunk of a plan. Together, a hunk's edits account for all that it changes."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from sentinel.merge.hunks import Hunk
from sentinel.review.edits import MOVED, SPACE, Edit, Located, edits_between
from sentinel.review.moved_lines import Run, moved_lines

# Past these, lines are taken as one edit, whole. That is as exact, but is seldom repeated. The first keeps the time
# linear, and the second keeps a briefing from waiting.
_LONGEST_COMPARED = 200_000  # bytes, at once
_MOST_COMPARED = 6 << 20  # in all

Cache = dict[tuple[bytes, bytes], list[Located] | None]


class Placed(NamedTuple):
    edit: Edit
    places: Sequence[int]  # of its lines, in the hunk


class Analysis(NamedTuple):
    edits: list[list[Placed]]  # for each hunk
    moves: dict[int, set[tuple[int, int]]]  # for each hunk with moved lines: the hunks that they leave and go to


def analyse(hunks: Sequence[Hunk], cache: Cache) -> Analysis:
    """The cache spares a plan's next review the comparisons that this one has made."""
    runs = [list(_runs(hunk)) for hunk in hunks]
    owners = [number for number, some in enumerate(runs) for _ in some]
    moved: dict[int, set[int]] = defaultdict(set)
    moves: dict[int, set[tuple[int, int]]] = defaultdict(set)
    for move in moved_lines([run for some in runs for run in some]):
        for run, place in move:
            moved[owners[run]].add(place)
            moves[owners[run]].add((owners[move.source[0]], owners[move.destination[0]]))
    comparer = _Comparer(cache)
    return Analysis([comparer.of_hunk(some, moved.get(number, set())) for number, some in enumerate(runs)], moves)


def _runs(hunk: Hunk) -> Iterator[Run]:
    lines = hunk.lines
    for unchanged, group in groupby(range(len(lines)), key=lambda place: lines[place].startswith(b" ")):
        if not unchanged:
            places = list(group)
            removed = [place for place in places if lines[place].startswith(b"-")]
            yield Run(lines, removed, places[len(removed) :])


class _Comparer:
    def __init__(self, cache: Cache) -> None:
        self._cache = cache
        self._room = _MOST_COMPARED

    def of_hunk(self, runs: Sequence[Run], moved: set[int]) -> list[Placed]:
        if moved:
            rest = (edit for run in runs for edit in self._beside_moved(run, moved))
            return [Placed(MOVED, sorted(moved)), *rest]
        by_run = [edit for run in runs for edit in self._of_run(run)]
        if len(runs) == 1 or all(len(run.removed) == len(run.added) for run in runs):
            return by_run
        # When lines are wrapped anew, the diff may match a bracket or a blank line with the wrong one.
        lines = runs[0].lines
        sides = ([place for place, line in enumerate(lines) if not line.startswith(mark)] for mark in (b"+", b"-"))
        return min(by_run, self._by_words(Run(lines, *sides)) or by_run, key=_weight)

    def _beside_moved(self, run: Run, moved: set[int]) -> Iterator[Placed]:
        """The blank lines in and around a moved block go with it."""
        if moved.isdisjoint(run.removed) and moved.isdisjoint(run.added):
            yield from self._of_run(run)
            return
        removed, added = (list(_stretches(run.lines, places, moved)) for places in (run.removed, run.added))
        if len(removed) == len(added) == 1:
            yield from self._of_run(Run(run.lines, *removed, *added))
        else:
            yield from (_whole(Run(run.lines, places, [])) for places in removed)
            yield from (_whole(Run(run.lines, [], places)) for places in added)

    def _of_run(self, run: Run) -> list[Placed]:
        if not (run.removed and run.added):
            return [_whole(run)]
        if len(run.removed) != len(run.added):
            return self._by_words(run) or [_whole(run)]
        found: list[Placed] = []
        for old, new in zip(run.removed, run.added, strict=True):
            pair = Run(run.lines, [old], [new])
            if run.lines[old][1:] != run.lines[new][1:]:
                found += (Placed(edit, (old, new)) for edit, _ in self._by_words(pair) or [_whole(pair)])
        if len(run.removed) > 1 and _weight(found) > 20 * len(run.removed):  # the lines may not be pairs after all
            return min(found, self._by_words(run) or found, key=_weight)
        return found

    def _by_words(self, run: Run) -> list[Placed] | None:
        texts = _text(run.lines, run.removed), _text(run.lines, run.added)
        size = sum(map(len, texts))
        if not all(texts) or size > min(self._room, _LONGEST_COMPARED):
            return None
        self._room -= size
        if texts not in self._cache:
            self._cache[texts] = edits_between(*map(os.fsdecode, texts))
        return [
            Placed(edit, [*run.removed[old.start : old.stop], *run.added[new.start : new.stop]])
            for edit, old, new in self._cache[texts] or ()
        ]


def _stretches(lines: Sequence[bytes], places: Sequence[int], moved: set[int]) -> Iterator[list[int]]:
    """Yields the lines between moved blocks, without the blank ones at their ends."""
    for is_moved, group in groupby(places, key=moved.__contains__):
        if not is_moved and (filled := [place for place in group if not _is_blank(lines[place][1:])]):
            yield list(range(filled[0], filled[-1] + 1))


def _whole(run: Run) -> Placed:
    old, new = _text(run.lines, run.removed), _text(run.lines, run.added)
    edit = SPACE if _is_blank(old + new) else Edit("words", os.fsdecode(old), os.fsdecode(new))
    return Placed(edit, run.removed + run.added)


def _is_blank(text: bytes) -> bool:
    return not text.strip(b" \t\r\n")


def _text(lines: Sequence[bytes], places: Sequence[int]) -> bytes:
    return b"".join([lines[place][1:] for place in places])


def _weight(edits: Sequence[Placed]) -> int:
    """The characters of the changed words. Of two ways to tell a change, the lighter is the plainer."""
    return sum(len(word) for edit, _ in edits for word in f"{edit.old} {edit.new}".split())
