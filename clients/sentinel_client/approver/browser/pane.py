"""One operation's diff as rows of a given width, scrolled, with a current hunk and the changed words marked."""

import re
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, groupby
from typing import NamedTuple

from rich.cells import chop_cells

from sentinel.protocol.messages import Change
from sentinel.protocol.repeats import MODE
from sentinel_client.approver import syntax, views
from sentinel_client.approver.choice import How
from sentinel_client.approver.marking import ChangedWords, Span, text_of
from sentinel_client.approver.terms import part_name

Fragments = list[tuple[str, str]]  # each a style and its text

_STYLES = {"+": "ansigreen", "-": "ansired", " ": ""}
_HEADER = -1
TICKS: dict[How, str] = {"include": "x", "skip": " ", "drop": "d"}


class Row(NamedTuple):
    hunk: int  # MODE in the heading, which is where a change of mode is told
    line: int  # within it, or _HEADER
    start: int  # where in the line, after its mark
    text: str


class Pane:
    def __init__(self, change: Change, path: str, hunk: int, top: int) -> None:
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
        self._lexer = syntax.lexer_for(path)

    def fit(self, width: int, height: int) -> None:
        self.height = max(height, 1)
        if width != self._width:
            at = self._rows[self.top][:3] if self._rows else None
            self._width, self._rows = width, list(self._lay_out(max(width - 2, 4)))
            self._starts = [place for place, row in enumerate(self._rows) if row.line == _HEADER and row.hunk != MODE]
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

    def draw(self, how: Callable[[int], How], *, focused: bool, wanted: str) -> Iterator[Fragments]:
        """`how` tells what becomes of a part."""
        for row in self._rows[self.top : self.top + self.height]:
            way = how(row.hunk)
            ticked = row.hunk == MODE or way == "include"
            if row.line == _HEADER:
                current = focused and row.hunk == self.hunk
                words = f"[{TICKS[way]}]", part_name(self.change["index"], row.hunk), views.MARKS[way], row.text
                header = " ".join(filter(None, words))
                yield [("ansicyan reverse", f">{header}") if current else ("ansicyan", header)]
                continue
            line, goes_on = self._line(row), "↪" if row.start else ""
            if line[:1] not in _STYLES:
                yield [("ansicyan", goes_on + row.text)]
                continue
            style = _STYLES[line[0]] if ticked else "ansibrightblack"
            spans = [(begin, end, "underline bold") for begin, end in _found(line, wanted)]
            if ticked and row.hunk != MODE:
                spans += [(begin, end, f"ansi{colour}") for begin, end, colour in syntax.colours(self._lexer, line)]
                spans += [(begin, end, "reverse") for begin, end in self._changed_words(row)]
            yield [(style, line[0] + goes_on), *_marked(row, style, spans)]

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
        if "mode_change" in self.change:
            yield Row(MODE, _HEADER, 0, "(m ticks it)")
        for hunk in range(MODE, len(self.change["hunks"])):
            if hunk != MODE:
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


def _marked(row: Row, style: str, spans: Sequence[tuple[int, int, str]]) -> Fragments:
    styles = [style] * len(row.text)
    for begin, end, extra in spans:
        for at in range(max(begin - row.start, 0), min(end - row.start, len(styles))):
            styles[at] += f" {extra}"
    runs = groupby(zip(styles, row.text, strict=True), key=lambda cell: cell[0])
    return [(style, "".join(character for _, character in run)) for style, run in runs]
