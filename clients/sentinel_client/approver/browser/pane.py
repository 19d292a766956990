"""One operation's diff as rows of a given width, scrolled, with a current hunk and the changed words marked."""

import re
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from rich.cells import chop_cells

from sentinel.protocol.messages import Change
from sentinel_client.approver import views
from sentinel_client.approver.marking import ChangedWords, Span, text_of

Fragments = list[tuple[str, str]]  # each a style and its text

_STYLES = {"+": "ansigreen", "-": "ansired", " ": ""}
_HEADER = -1


class Row(NamedTuple):
    hunk: int  # -1 in the heading
    line: int  # within it, or _HEADER
    start: int  # where in the line, after its mark
    text: str


class Pane:
    def __init__(self, change: Change, hunk: int, top: int) -> None:
        self.change = change
        self.hunk = max(min(hunk, len(change["hunks"]) - 1), 0)
        self.top = top
        self.height = 1
        self.sought = ""  # to scroll to, once there are rows
        self._found_at = -1
        self._is_new = True
        self._width = 0
        self._rows: list[Row] = []
        self._starts: list[int] = []  # of each hunk, in the rows
        self._words: dict[int, ChangedWords] = {}

    def fit(self, width: int, height: int) -> None:
        self.height = max(height, 1)
        if width != self._width:
            at = self._rows[self.top][:3] if self._rows else None
            self._width, self._rows = width, list(self._lay_out(max(width - 2, 4)))
            self._starts = [place for place, row in enumerate(self._rows) if row.line == _HEADER]
            if at:
                self.top = max(bisect_right(self._rows, at, key=lambda row: row[:3]) - 1, 0)
        if self._is_new and self._rows:
            (start, end), self._is_new = self._extent(), False
            if not start - self.height < self.top < end:
                self._reveal()
        if self.sought:
            self.find(self.sought)
            self.sought = ""
        self.top = max(0, min(self.top, len(self._rows) - self.height))

    def scroll(self, by: int) -> None:
        """The current hunk stays one that is in view."""
        self.top = max(0, min(self.top + by, len(self._rows) - self.height))
        if in_view := self._rows[self.top : self.top + self.height]:
            self.hunk = max(in_view[0].hunk, min(self.hunk, in_view[-1].hunk), 0)

    def step(self, direction: int) -> bool:
        """To the next hunk, but not before all of this one has been in view. False at the end of the diff."""
        if not self._width:  # it has not been drawn yet
            return True
        start, end = self._extent()
        hidden = end - self.top - self.height if direction > 0 else self.top - start
        if hidden > 0:
            self.scroll(direction * min(hidden, 3))
        elif 0 <= self.hunk + direction < len(self._starts):
            self.hunk += direction
            self._reveal()
        else:
            return False
        return True

    def find(self, wanted: str, *, again: bool = False) -> bool:
        start = self._found_at + 1 if again else 0
        for place, row in enumerate(self._rows[start:], start):
            line = "" if row.line == _HEADER or row.start else self._line(row)
            if line.startswith(("+", "-")) and wanted in line.lower():
                self.hunk, self._found_at = max(row.hunk, 0), place
                self.top = self.top if self.top <= place < self.top + self.height else max(place - 4, 0)
                return True
        return False

    @property
    def share_seen(self) -> str:
        hidden = len(self._rows) > self.height
        return f"{min(self.top + self.height, len(self._rows)) / len(self._rows):.0%}" if hidden else ""

    def draw(self, ticks: Sequence[bool], *, focused: bool, wanted: str) -> Iterator[Fragments]:
        """`ticks` has one for each hunk."""
        for row in self._rows[self.top : self.top + self.height]:
            ticked = row.hunk < 0 or ticks[row.hunk]
            if row.line == _HEADER:
                current = focused and row.hunk == self.hunk
                name = f"[{'x' if ticked else ' '}] {self.change['index']}.{row.hunk}"
                style = "ansicyan reverse" if current else "ansicyan"
                yield [(style, f"{'>' * current}{name} {'' if ticked else 'SKIPPED '}{row.text}")]
                continue
            line = self._line(row)
            if line[:1] not in _STYLES:
                yield [("ansicyan", "↪" * bool(row.start) + row.text)]
                continue
            style = _STYLES[line[0]] if ticked else "ansibrightblack"
            marks = {
                "reverse": self._changed_words(row) if ticked else (),
                "underline bold": _found(line, wanted),
            }
            yield [(style, line[0] + "↪" * bool(row.start)), *_marked(row, style, marks)]

    def _extent(self) -> list[int]:
        """The current hunk's first row, and the one after its last. The heading counts with the first hunk."""
        return [0, *self._starts[1:], len(self._rows)][self.hunk : self.hunk + 2]

    def _reveal(self) -> None:
        start, end = self._extent()
        self.top = min(start, max(self.top, end - self.height))

    def _lines(self, hunk: int) -> list[str]:
        return views.heading(self.change) if hunk < 0 else self.change["hunks"][hunk]["lines"]

    def _line(self, row: Row) -> str:
        return self._lines(row.hunk)[row.line]

    def _lay_out(self, width: int) -> Iterator[Row]:
        for hunk in range(-1, len(self.change["hunks"])):
            if hunk >= 0:
                yield Row(hunk, _HEADER, 0, self.change["hunks"][hunk]["header"])
            for number, line in enumerate(self._lines(hunk)):
                text = text_of(line) if line[:1] in _STYLES else line.expandtabs(4)
                if text.isascii():
                    yield from (Row(hunk, number, at, text[at : at + width]) for at in range(0, len(text) or 1, width))
                else:
                    pieces = chop_cells(text, width)
                    for at, piece in zip(accumulate(map(len, pieces), initial=0), pieces, strict=False):
                        yield Row(hunk, number, at, piece)

    def _changed_words(self, row: Row) -> Sequence[Span]:
        if row.hunk not in self._words:
            self._words[row.hunk] = ChangedWords(self._lines(row.hunk))
        return self._words[row.hunk].of(row.line)


def _found(line: str, wanted: str) -> list[Span]:
    return [each.span() for each in re.finditer(re.escape(wanted), text_of(line), re.IGNORECASE)] if wanted else []


def _marked(row: Row, style: str, marks: dict[str, Sequence[Span]]) -> Fragments:
    styles = [style] * len(row.text)
    for extra, spans in marks.items():
        for begin, end in spans:
            for at in range(max(begin - row.start, 0), min(end - row.start, len(styles))):
                styles[at] += f" {extra}"
    runs = groupby(zip(styles, row.text, strict=True), key=lambda cell: cell[0])
    return [(style, "".join(character for _, character in run)) for style, run in runs]
