"""Finding the blocks of lines that a plan removes in one place and adds, unchanged, in another.

Each removed line is matched at most once, so a copy is no move. Indentation must be the same, and blank lines are
passed over. A block is found through a table of its first lines, so the time is linear.
"""

import re
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

_FEWEST_LINES = 3  # unless the block is all that its run removes, and all that the other adds
_FEWEST_LETTERS = 20  # as in git: a few closing brackets are the same everywhere
_NO_LETTERS = re.compile(rb"[\x00-/:-@\[-`{-\x7f]+")


class Run(NamedTuple):
    """Changed lines with no unchanged one between them, by their places in a hunk."""

    lines: Sequence[bytes]  # the hunk's, each with its mark
    removed: list[int]
    added: list[int]


class _Lines:
    """The lines of one side of all runs, end to end. None stands between two runs, and in place of a matched line."""

    def __init__(self, runs: Iterable[tuple[Run, list[int]]]) -> None:
        self.texts: list[bytes | None] = []
        self.origins: list[tuple[int, int]] = []  # the number of the run, and the place in its hunk
        self.starts: list[tuple[int, int]] = []  # where a block may start, and how many lines identify it
        for number, (run, places) in enumerate(runs):
            places = [place for place in places if run.lines[place][1:].strip()]
            first = len(self.texts)
            self.texts += [*(run.lines[place][1:].removesuffix(b"\n") for place in places), None]
            self.origins += [*((number, place) for place in places), (number, -1)]
            if len(places) >= _FEWEST_LINES:
                self.starts += ((first + at, _FEWEST_LINES) for at in range(len(places) - _FEWEST_LINES + 1))
            elif places and not (run.removed and run.added):
                self.starts.append((first, len(places)))

    def key(self, start: int, length: int) -> tuple[bytes | None, ...]:
        return tuple(self.texts[start : start + length])


class Move(NamedTuple):
    """One line. Each end is the number of a run and a place in its hunk."""

    source: tuple[int, int]
    destination: tuple[int, int]


def moved_lines(runs: Sequence[Run]) -> Iterator[Move]:
    if not (any(run.removed for run in runs) and any(run.added for run in runs)):
        return
    old, new = _Lines((run, run.removed) for run in runs), _Lines((run, run.added) for run in runs)
    candidates: dict[object, deque[int]] = defaultdict(deque)
    for start, length in old.starts:
        candidates[old.key(start, length)].append(start)
    passed = 0
    for start, length in new.starts:
        if start < passed or not (sources := candidates.get(key := new.key(start, length))):
            continue
        while sources and old.key(sources[0], length) != key:  # some of its lines are matched already
            sources.popleft()
        if not sources:
            continue
        source = sources[0]
        while new.texts[start + length] is not None and new.texts[start + length] == old.texts[source + length]:
            length += 1
        passed = start + length
        if len(_NO_LETTERS.sub(b"", b"".join(filter(None, new.key(start, length))))) >= _FEWEST_LETTERS:
            old.texts[source : source + length] = [None] * length
            yield from (Move(old.origins[source + at], new.origins[start + at]) for at in range(length))
