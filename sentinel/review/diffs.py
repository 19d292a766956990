"""The difference of two contents, for a person to read. No answer to a Claw may hold one."""

import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from sentinel.engine.content import Content
from sentinel.protocol import messages
from sentinel.protocol.text import escape, show_size
from sentinel.review.hunks import Hunk, compare

LARGEST = messages.LARGEST_AMENDED  # a larger file is not compared
_MOST_LINES, _MOST_BYTES = 100_000, 4 << 20  # a longer diff is only counted


class Diff(NamedTuple):
    remarks: Sequence[str] = ()
    hunks: Sequence[Hunk] = ()
    counts: tuple[int, int] | None = None  # lines added and removed, where it is text


def diff(
    shown: str, before: Content | None, after: Content | None, skipped: Collection[int] = (), *, split: bool = False
) -> Diff:
    """`shown` names the file, and None stands for its absence. The counts leave out the hunks that are `skipped`."""
    sides = [side for side in (before, after) if side is not None]
    sizes = " → ".join(show_size(side.size) for side in sides)
    if any(side.size > LARGEST for side in sides):
        return Diff([f"{shown} is too large to compare: {sizes}"])
    if any(b"\0" in side.part(0, 8000).read() for side in sides if side.size > 1 << 16):  # without reading it all
        return Diff([f"{shown} is a binary file: {sizes}"])
    old, new = (side.read() if side else b"" for side in (before, after))
    if b"\0" in old or b"\0" in new:
        return Diff([f"{shown} is a binary file: {sizes}"])
    if (hunks := compare(old, new, split=split)) is None:
        return Diff([f"{shown} is too large to compare, since much of it differs: {sizes}"])
    if not hunks:
        return Diff([f"{shown} {'keeps its content' if len(sides) == 2 else 'is empty'}"], (), (0, 0))
    taken = [hunk for number, hunk in enumerate(hunks) if number not in skipped]
    added, removed = (sum(hunk.having(mark) for hunk in taken) for mark in (b"+", b"-"))
    if sum(len(hunk.lines) for hunk in hunks) > _MOST_LINES or weigh(hunks) > _MOST_BYTES:
        return Diff([f"{shown} changes too much to show: +{added:,} -{removed:,} lines, {sizes}"], (), (added, removed))
    if old and new and (b"\r\n" in old) != (b"\r\n" in new) and not skipped:
        ends = "CRLF to LF" if b"\r\n" in old else "LF to CRLF"
        return Diff([f"line ends change from {ends}"], hunks, (added, removed))
    return Diff((), hunks, (added, removed))


def unified(shown: str, before: Content | None, after: Content | None) -> str:
    """Escaped apart from tabs and line ends. Every line from the file starts with "+", "-" or a space."""
    found = diff(shown, before, after)
    names = file_names(shown, before, after) if found.hunks else ()
    return as_text([*escaped(found.remarks), *names], list(shown_hunks(found.hunks)))


def file_names(shown: str, before: object, after: object) -> list[str]:
    return [f"{mark} {'/dev/null' if side is None else shown}" for mark, side in (("---", before), ("+++", after))]


def shown_hunks(hunks: Sequence[Hunk], skipped: Collection[int] = ()) -> Iterator[messages.Hunk]:
    """New lines are numbered as they will be without the skipped hunks."""
    shift = 0
    for number, hunk in enumerate(hunks):
        old, new = (len(hunk.lines) - hunk.having(mark) for mark in (b"+", b"-"))
        lines = escaped(os.fsdecode(line).removesuffix("\n") for line in hunk.lines)
        for at in range(len(lines), 0, -1):
            if not hunk.lines[at - 1].endswith(b"\n"):
                lines.insert(at, "\\ No newline at end of file")
        header = f"@@ -{_span(hunk.old_line, old)} +{_span(hunk.old_line + shift, new)} @@"
        yield messages.Hunk(header=header, lines=lines, skipped=number in skipped)
        shift += 0 if number in skipped else new - old


def as_text(heading: Sequence[str], hunks: Sequence[messages.Hunk]) -> str:
    lines = [line for hunk in hunks if not hunk["skipped"] for line in (hunk["header"], *hunk["lines"])]
    return "".join(f"{line}\n" for line in (*heading, *lines))


def escaped(lines: Iterable[str]) -> list[str]:
    return ["\t".join(map(escape, line.split("\t"))) for line in lines]


def weigh(hunks: Sequence[Hunk]) -> int:
    return sum(sum(map(len, hunk.lines)) for hunk in hunks)


def _span(start: int, length: int) -> str:
    return f"{start + 1}" if length == 1 else f"{start + bool(length)},{length}"
