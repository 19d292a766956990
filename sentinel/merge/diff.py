"""The diff of one file, and how it is written for a person.

A draft, a pending proposal and a finished one each describe a change as a `FilePair`, so the same change reads the
same before, during and after its proposal. A diff holds content, so no answer to a Claw may include one.
"""

import os
import stat
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import NamedTuple

from sentinel.merge.hunks import Hunk, compare
from sentinel.protocol import messages, names
from sentinel.protocol.text import escape, show_size

LARGEST = messages.LARGEST_AMENDED  # a larger file is not compared
NO_NEWLINE = "\\ No newline at end of file"
_MOST_LINES, _MOST_BYTES = 100_000, 4 << 20  # a longer diff is only counted


class Side(NamedTuple):
    """An entry before a change, or after it."""

    path: str  # absolute
    kind: str  # "file", "folder" or "link"
    mode: int | None = None  # its permissions, if they are known
    size: int = 0
    read: Callable[[], bytes] | None = None  # gives a file's bytes or a link's text; None if they are not kept


class FilePair(NamedTuple):
    old: Side | None  # None for an entry that is created
    new: Side | None  # None for one that is deleted
    same_content: bool = False  # it is known to be only moved, or given another mode, so it need not be read

    @property
    def sides(self) -> list[Side]:
        return [side for side in (self.old, self.new) if side]

    @property
    def is_move(self) -> bool:
        return self.sides[0].path != self.sides[-1].path

    @property
    def changes_mode(self) -> bool:
        return len({side.mode for side in self.sides} - {None}) == 2

    @property
    def shown(self) -> str:
        """Its latest name."""
        return names.path(self.sides[-1].path, folder=self.sides[-1].kind == "folder")


class Diff(NamedTuple):
    remarks: Sequence[str] = ()
    hunks: Sequence[Hunk] = ()
    counts: tuple[int, int] | None = None  # lines added and removed, where it is text


def file_change(pair: FilePair) -> messages.FileChange:
    """Returns all that `sentinel diff` and `sentinel draft diff` show of one entry."""
    try:
        found = diff(pair)
    except OSError as error:
        found = Diff([f"{pair.shown} cannot be read: {error.strerror}"])
    added, removed = found.counts or (None, None)
    text = as_text(heading(pair, found), list(shown_hunks(found.hunks)))
    change = messages.FileChange(path=pair.sides[0].path, change=_verb(pair), added=added, removed=removed, diff=text)
    if pair.is_move:
        change["destination"] = pair.sides[-1].path
    return change


def _verb(pair: FilePair) -> str:
    if not pair.old:
        return "create"
    if not pair.new:
        return "delete"
    if pair.is_move:
        return "move"
    return "chmod" if pair.same_content else "write"


def diff(pair: FilePair, skipped: Collection[int] = (), *, split: bool = False) -> Diff:
    """Compares the content. The counts leave out the hunks that are `skipped`; `split` is as for `compare`."""
    kinds = {side.kind for side in pair.sides}
    if pair.same_content:
        return Diff(counts=(0, 0) if kinds == {"file"} else None)
    if kinds == {"folder"}:
        return Diff()
    tenses = (("was", pair.old), ("became", pair.new))
    if lacking := [tense for tense, side in tenses if side and side.kind != "folder" and not side.read]:
        return Diff([f"{pair.shown}: what it {' and what it '.join(lacking)} is not kept"])
    if kinds != {"file"}:
        return Diff([mark + _described(side) for mark, side in (("-", pair.old), ("+", pair.new)) if side])
    return _diff_files(pair, skipped, split)


def content(side: Side | None) -> bytes:
    return side.read() if side and side.read else b""


def _described(side: Side) -> str:
    if side.kind == "link":
        return f"a link to {os.fsdecode(content(side))}"
    return f"a file of {show_size(side.size)}" if side.kind == "file" else f"a {side.kind}"


def _diff_files(pair: FilePair, skipped: Collection[int], split: bool) -> Diff:
    def summed_up(why: str, counts: tuple[int, int] | None = None) -> Diff:
        sizes = " → ".join(show_size(side.size) for side in pair.sides)
        return Diff([f"{pair.shown} {why} {sizes}"], (), counts)

    if any(side.size > LARGEST for side in pair.sides):
        return summed_up("is too large to compare:")
    old, new = content(pair.old), content(pair.new)
    if old == new:
        return Diff([f"{pair.shown} {'keeps its content' if pair.old and pair.new else 'is empty'}"], (), (0, 0))
    if b"\0" in old or b"\0" in new:
        return summed_up("is a binary file:")
    if (hunks := compare(old, new, split=split)) is None:
        return summed_up("is too large to compare, since much of it differs:")
    taken = [hunk for number, hunk in enumerate(hunks) if number not in skipped]
    added, removed = (sum(hunk.having(mark) for hunk in taken) for mark in (b"+", b"-"))
    if sum(len(hunk.lines) for hunk in hunks) > _MOST_LINES or weigh(hunks) > _MOST_BYTES:
        return summed_up(f"changes too much to show: +{added:,} -{removed:,} lines,", (added, removed))
    if old and new and (b"\r\n" in old) != (b"\r\n" in new) and not skipped:
        ends = "CRLF to LF" if b"\r\n" in old else "LF to CRLF"
        return Diff([f"line ends change from {ends}"], hunks, (added, removed))
    return Diff((), hunks, (added, removed))


def heading(pair: FilePair, found: Diff) -> list[str]:
    """Returns the escaped lines that come before the hunks. If there are hunks, the last two name the file."""
    lines = []
    if pair.is_move:
        lines += [f"move from {names.path(pair.sides[0].path)}", f"move to {pair.shown}"]
    lines += escaped([*mode_lines(pair), *found.remarks])
    if found.hunks:
        for mark, side in (("---", pair.old), ("+++", pair.new)):
            lines.append(f"{mark} {names.path(side.path) if side else '/dev/null'}")
    return lines


def mode_lines(pair: FilePair) -> list[str]:
    """Says in git's words that the entry is new, is deleted, or gets another mode."""
    if pair.old and pair.new:
        same_kind = pair.old.kind == pair.new.kind
        return [f"old {_mode(pair.old)}", f"new {_mode(pair.new)}"] if pair.changes_mode and same_kind else []
    (side,) = pair.sides
    line = f"{'new' if pair.new else 'deleted'} {side.kind}"
    if side.kind != "file":
        line += f" {pair.shown}"
    return [line if side.mode is None or side.kind == "link" else f"{line} {_mode(side)}"]


def _mode(side: Side) -> str:
    return f"mode {(side.mode or 0) | (stat.S_IFREG if side.kind == 'file' else 0):03o}"


def shown_hunks(hunks: Sequence[Hunk], skipped: Collection[int] = ()) -> Iterator[messages.Hunk]:
    for number, (header, hunk) in enumerate(zip(hunk_headers(hunks, skipped), hunks, strict=True)):
        yield messages.Hunk(header=header, lines=escaped(hunk_lines(hunk.lines)), skipped=number in skipped)


def hunk_headers(hunks: Sequence[Hunk], skipped: Collection[int] = ()) -> Iterator[str]:
    """New lines are numbered as they will be without the skipped hunks."""
    shift = 0
    for number, hunk in enumerate(hunks):
        old, new = (len(hunk.lines) - hunk.having(mark) for mark in (b"+", b"-"))
        yield f"@@ -{_span(hunk.old_line, old)} +{_span(hunk.old_line + shift, new)} @@"
        if number not in skipped:
            shift += new - old


def hunk_lines(lines: Iterable[bytes]) -> Iterator[str]:
    """Yields them without their line ends, and not yet escaped."""
    for line in lines:
        yield os.fsdecode(line.removesuffix(b"\n"))
        if not line.endswith(b"\n"):
            yield NO_NEWLINE


def as_text(heading: Sequence[str], hunks: Sequence[messages.Hunk]) -> str:
    lines = [line for hunk in hunks if not hunk["skipped"] for line in (hunk["header"], *hunk["lines"])]
    return "".join(f"{line}\n" for line in (*heading, *lines))


def escaped(lines: Iterable[str]) -> list[str]:
    """Tabs stay as they are."""
    return ["\t".join(map(escape, line.split("\t"))) for line in lines]


def weigh(hunks: Sequence[Hunk]) -> int:
    return sum(sum(map(len, hunk.lines)) for hunk in hunks)


def _span(start: int, length: int) -> str:
    if length == 1:
        return f"{start + 1}"
    return f"{start + 1 if length else start},{length}"
