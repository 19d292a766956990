"""What two versions of a file have in common, found at about the speed of comparing them."""

from collections.abc import Iterator

_ANCHOR = 128  # so many bytes are looked for to tell where a stretch has gone
_MOST_SEARCHES = 64


def stretches(old: bytes, new: bytes) -> Iterator[tuple[int, int, int | None]]:
    """All of `old` in order: each stretch's offset and size, and its offset in `new` if it was found there."""
    searches, ahead = _MOST_SEARCHES, [(0, len(old), 0, len(new))]
    while ahead:
        start, end, new_start, new_end = ahead.pop()
        most = min(end - start, new_end - new_start)
        head = _shared(old, start, new, new_start, most, forwards=True)
        tail = _shared(old, end, new, new_end, most - head, forwards=False)
        if head:
            yield start, head, new_start
        if tail:
            ahead.append((end - tail, end, new_end - tail, new_end))
        start, end, new_start, new_end = start + head, end - tail, new_start + head, new_end - tail
        if end - start <= 4 * _ANCHOR or searches <= 0:
            if start < end:
                yield start, end - start, None
            continue
        for share in (2, 1, 3):  # quarters of the stretch: its middle first
            searches -= 1
            at = start + (end - start) * share // 4
            expected = new_start + (new_end - new_start) * share // 4
            if (found := _nearest(old[at : at + _ANCHOR], new, new_start, expected, new_end)) is not None:
                ahead += [(at, end, found, new_end), (start, at, new_start, found)]
                break
        else:
            yield start, end - start, None


def _shared(old: bytes, at: int, new: bytes, new_at: int, most: int, *, forwards: bool) -> int:
    """How many bytes are the same from there on, by bisection."""
    least, view = 0, memoryview(old)
    while least < most:
        middle = (least + most + 1) // 2
        first, last = (least, middle) if forwards else (-middle, -least)
        if new.startswith(view[at + first : at + last], new_at + first):
            least = middle
        else:
            most = middle - 1
    return least


def _nearest(anchor: bytes, new: bytes, start: int, expected: int, end: int) -> int | None:
    found = (new.find(anchor, expected, end), new.rfind(anchor, start, min(expected + len(anchor), end)))
    return min((at for at in found if at >= 0), key=lambda at: abs(at - expected), default=None)
