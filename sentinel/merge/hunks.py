"""Comparing two contents line by line, and taking some of the hunks. Only "\\n" ends a line; no byte is decoded."""

import io
from collections.abc import Collection, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from sentinel.merge.lines import matching_blocks

_CONTEXT = 3
_MOST_LINES = 500_000  # between the first change and the last


class Hunk(NamedTuple):
    old_line: int  # where it starts, from 0
    offset: int  # the same place, in bytes
    lines: list[bytes]  # each after " ", "-" or "+", and with its line end

    def having(self, mark: bytes) -> int:
        return sum(line.startswith(mark) for line in self.lines)

    def text_without(self, mark: bytes) -> bytes:
        return b"".join(line[1:] for line in self.lines if not line.startswith(mark))


class _Gap(NamedTuple):
    """A run of old lines, and the new lines that replace them."""

    old: range
    new: range


def compare(old: bytes, new: bytes, *, split: bool = False) -> list[Hunk] | None:
    """The same pair always gives the same hunks, and no two share a line. None where finding them would take long.

    When `split`, every run of changed lines is a hunk of its own.
    """
    if old == new:
        return []
    start, ending = _unchanged_ends(old, new)
    if max(old.count(b"\n", start, len(old) - ending), new.count(b"\n", start, len(new) - ending)) > _MOST_LINES:
        return None
    before, after = (io.BytesIO(data[start : len(data) - ending]).readlines() for data in (old, new))
    if (gaps := _gaps(before, after)) is None:
        return None
    clusters = [[gap] for gap in gaps] if split else list(_clusters(gaps))
    halfway = [(one[-1].old.stop + other[0].old.start + 1) // 2 for one, other in pairwise(clusters)]
    hunks, first_line, line, offset = [], old.count(b"\n", 0, start), 0, start
    for near, (earliest, latest) in zip(clusters, pairwise([0, *halfway, len(before)]), strict=True):
        at = max(near[0].old.start - _CONTEXT, earliest)
        line, offset = at, offset + sum(map(len, before[line:at]))
        hunks.append(hunk := Hunk(first_line + line, offset, []))
        for gone, come in near:
            hunk.lines.extend(b" " + each for each in before[at : gone.start])
            hunk.lines.extend(b"-" + each for each in before[gone.start : gone.stop])
            hunk.lines.extend(b"+" + each for each in after[come.start : come.stop])
            at = gone.stop
        hunk.lines.extend(b" " + each for each in before[at : min(at + _CONTEXT, latest)])
    return hunks


def patch(old: bytes, hunks: Sequence[Hunk], skipped: Collection[int]) -> bytes:
    pieces, at = [], 0
    for number, hunk in enumerate(hunks):
        if number not in skipped:
            pieces += [old[at : hunk.offset], hunk.text_without(b"-")]
            at = hunk.offset + len(hunk.text_without(b"+"))
    return b"".join([*pieces, old[at:]])


def _unchanged_ends(old: bytes, new: bytes) -> tuple[int, int]:
    """Returns how many bytes at the start and at the end are whole lines that both have, less the context."""
    start = old.rfind(b"\n", 0, _shared(old, new, min(len(old), len(new)), from_end=False)) + 1
    end = len(old) - _shared(old, new, min(len(old), len(new)) - start, from_end=True)
    for _ in range(_CONTEXT):
        start = old.rfind(b"\n", 0, max(start - 1, 0)) + 1
    for _ in range(_CONTEXT + 1):
        end = old.find(b"\n", end) + 1 or len(old)
    return start, len(old) - end


def _shared(old: bytes, new: bytes, most: int, *, from_end: bool) -> int:
    low, high = 0, most
    while low < high:
        middle = (low + high + 1) // 2
        part = slice(-middle, -low or None) if from_end else slice(low, middle)
        low, high = (middle, high) if old[part] == new[part] else (low, middle - 1)
    return low


def _gaps(before: list[bytes], after: list[bytes]) -> list[_Gap] | None:
    if set(before).isdisjoint(after):
        return [_Gap(range(len(before)), range(len(after)))]
    if (blocks := matching_blocks(before, after)) is None:
        return None
    gaps, old_at, new_at = [], 0, 0
    for old_start, new_start, size in blocks:
        if (old_start, new_start) != (old_at, new_at):
            gaps.append(_Gap(range(old_at, old_start), range(new_at, new_start)))
        old_at, new_at = old_start + size, new_start + size
    return gaps


def _clusters(gaps: list[_Gap]) -> Iterator[list[_Gap]]:
    """Gaps whose contexts touch make one hunk."""
    near = gaps[:1]
    for gap in gaps[1:]:
        if gap.old.start - near[-1].old.stop > 2 * _CONTEXT:
            yield near
            near = []
        near.append(gap)
    yield near
