"""The three-way merge of text, line by line.

Each side is compared with the base, which gives its hunks. A hunk that no hunk of the other side overlaps or touches is
taken as it is. Where hunks do meet, the sides must agree on that stretch, or it is a conflict. No markers are written.

    >>> merge_text(b"a\\nb\\nc\\n", ours=b"A\\nb\\nc\\n", theirs=b"a\\nb\\nC\\n").text
    b'A\\nb\\nC\\n'

Only a line feed ends a line, and every byte stays as it is, whatever the encoding.
"""

import io
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import NamedTuple

from sentinel.merge.lines import matching_blocks

Lines = list[bytes]


class TextConflict(NamedTuple):
    """A stretch that both sides changed, each in its own way."""

    line: int  # where it starts in ours, counted from 1
    base: bytes
    ours: bytes
    theirs: bytes

    @property
    def where(self) -> str:
        """Its place in ours, such as "line 3" or "lines 3-5"."""
        last = self.line + self.ours.count(b"\n", 0, -1)
        return f"lines {self.line}-{last}" if last > self.line else f"line {self.line}"


class Merged(NamedTuple):
    text: bytes | None  # None if there is a conflict
    conflicts: list[TextConflict]


class _Hunk(NamedTuple):
    """The base's lines from `start` to `end` became a side's lines from `side_start` to `side_end`."""

    start: int
    end: int
    side_start: int
    side_end: int


def is_text(data: bytes) -> bool:
    return b"\0" not in data


def merge_text(
    base: bytes, ours: bytes, theirs: bytes, *, resolve: Callable[[TextConflict], bytes | None] | None = None
) -> Merged:
    """Combine the changes of both sides. If both changed binary content, all of it is one conflict.

    `resolve` may settle a conflict by returning the text for its stretch.
    """
    if theirs in (base, ours):
        return Merged(ours, [])
    if ours == base:
        return Merged(theirs, [])
    if not all(map(is_text, (base, ours, theirs))):
        return Merged(None, [TextConflict(1, base, ours, theirs)])

    base_lines, our_lines, their_lines = (io.BytesIO(text).readlines() for text in (base, ours, theirs))
    pieces: list[bytes] = []
    conflicts = []
    position = 0
    for our, their in _regions(_hunks(base_lines, our_lines), _hunks(base_lines, their_lines)):
        pieces += base_lines[position : our.start]
        position = our.end
        region = TextConflict(
            our.side_start + 1,
            b"".join(base_lines[our.start : our.end]),
            b"".join(our_lines[our.side_start : our.side_end]),
            b"".join(their_lines[their.side_start : their.side_end]),
        )
        if region.theirs in (region.base, region.ours):
            pieces.append(region.ours)
        elif region.ours == region.base:
            pieces.append(region.theirs)
        elif resolve and (settled := resolve(region)) is not None:
            pieces.append(settled)
        else:
            conflicts.append(region)
    if conflicts:
        return Merged(None, conflicts)
    return Merged(b"".join(pieces + base_lines[position:]), [])


def _regions(ours: list[_Hunk], theirs: list[_Hunk]) -> Iterator[tuple[_Hunk, _Hunk]]:
    """Join the hunks that overlap or touch. Yields each such stretch of the base, as our hunk and as theirs."""
    hunks = sorted([(hunk, 0) for hunk in ours] + [(hunk, 1) for hunk in theirs])
    growth = [0, 0]  # by how many lines each side is longer than the base, so far
    at = 0
    while at < len(hunks):
        start = end = hunks[at][0].start
        before = growth.copy()
        while at < len(hunks) and hunks[at][0].start <= end:
            hunk, side = hunks[at]
            end = max(end, hunk.end)
            growth[side] = hunk.side_end - hunk.end
            at += 1
        our, their = (_Hunk(start, end, start + before[side], end + growth[side]) for side in (0, 1))
        yield our, their


def _hunks(base: Lines, side: Lines) -> list[_Hunk]:
    """What the side changed.

    Among equal lines, an insertion or a deletion fits in several places. It joins a neighbouring hunk if it can reach
    one, and otherwise goes as far down as it can, so that the same change has the same place on both sides.
    """
    common = [(-1, -1), *_common_lines(base, side), (len(base), len(side))]
    found = [_Hunk(a + 1, c, b + 1, d) for (a, b), (c, d) in pairwise(common) if (c - a, d - b) != (1, 1)]
    found = _slide_down(found, base, side)
    upside_down = _slide_down(_flipped(found, base, side), base[::-1], side[::-1])
    return _slide_down(_flipped(upside_down, base, side), base, side)


def _flipped(hunks: list[_Hunk], base: Lines, side: Lines) -> list[_Hunk]:
    """The same hunks, with the lines counted from the other end."""
    return [
        _Hunk(len(base) - hunk.end, len(base) - hunk.start, len(side) - hunk.side_end, len(side) - hunk.side_start)
        for hunk in reversed(hunks)
    ]


def _slide_down(hunks: list[_Hunk], base: Lines, side: Lines) -> list[_Hunk]:
    slid: list[_Hunk] = []
    for number, (start, end, side_start, side_end) in enumerate(hunks, 1):
        if slid and slid[-1].end == start:
            start, _, side_start, _ = slid.pop()
        limit = hunks[number].start if number < len(hunks) else len(base)
        if start == end or side_start == side_end:
            while end < limit and base[start] == side[side_start]:
                start, end, side_start, side_end = start + 1, end + 1, side_start + 1, side_end + 1
        slid.append(_Hunk(start, end, side_start, side_end))
    return slid


def _common_lines(old: Lines, new: Lines) -> list[tuple[int, int]]:
    """The positions of the lines that stay, in order.

    Texts that are too far apart to compare whole are cut at the lines that occur once in each. A part that is still
    too large counts as changed throughout, which can cost a conflict but never gives a wrong merge.
    """
    if (pairs := _compare(old, new)) is not None:
        return pairs
    anchors = _unique_lines_in_order(old, new)
    pairs = anchors.copy()
    for (a, b), (c, d) in pairwise([(-1, -1), *anchors, (len(old), len(new))]):
        pairs += ((a + 1 + x, b + 1 + y) for x, y in _compare(old[a + 1 : c], new[b + 1 : d]) or ())
    return sorted(pairs)


def _compare(old: Lines, new: Lines) -> list[tuple[int, int]] | None:
    """None if it would take long. A common start and end, and lines that only one side has, cost nothing."""
    shorter = min(len(old), len(new))
    head = next((at for at in range(shorter) if old[at] != new[at]), shorter)
    tail = next((at for at in range(shorter - head) if old[~at] != new[~at]), shorter - head)
    old_middle, new_middle = range(head, len(old) - tail), range(head, len(new) - tail)
    shared = {old[at] for at in old_middle} & {new[at] for at in new_middle}
    old_at = [at for at in old_middle if old[at] in shared]
    new_at = [at for at in new_middle if new[at] in shared]
    blocks = matching_blocks([old[at] for at in old_at], [new[at] for at in new_at]) if shared else []
    if blocks is None:
        return None
    pairs = [(at, at) for at in range(head)]
    for a, b, size in blocks:
        pairs += zip(old_at[a : a + size], new_at[b : b + size], strict=True)
    return pairs + [(len(old) - back, len(new) - back) for back in range(tail, 0, -1)]


def _unique_lines_in_order(old: Lines, new: Lines) -> list[tuple[int, int]]:
    """The longest series of lines that occur once in each text and in the same order, by patience sorting."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: at for at, line in enumerate(old) if in_old[line] == in_new[line] == 1}
    tops: list[tuple[int, int]] = []  # for each length, the pair that ends the best series of that length
    previous: dict[tuple[int, int], tuple[int, int] | None] = {}
    for at, line in enumerate(new):
        if line in places:
            pair = places[line], at
            length = bisect_left(tops, pair)
            previous[pair] = tops[length - 1] if length else None
            tops[length : length + 1] = [pair]
    series = []
    last = tops[-1] if tops else None
    while last:
        series.append(last)
        last = previous[last]
    return series[::-1]
