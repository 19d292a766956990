"""Putting paragraphs on the terminal, or through the pager.

Only a paragraph's first row starts at the left edge, so no text within it can pass for a row of its own.
A Claw's words come after a bar and "Claw:", on every row that they take.
"""

import asyncio
import os
import shutil
import signal
from collections.abc import AsyncIterable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NamedTuple

from rich.cells import cell_len, chop_cells
from rich.console import Console
from rich.text import Text

from sentinel.protocol.text import escape
from sentinel_client.approver.marking import Span
from sentinel_client.approver.syntax import Colour

_INDENT = 4
_CLAW = "│ Claw: "
_CLAW_STYLE = "italic magenta"


class Paragraph(NamedTuple):
    """Its strings are escaped already."""

    text: str
    style: str = ""
    label: str = ""  # goes before the text, which hangs from its end
    words: str | None = None  # a Claw's own
    verbatim: bool = False  # a line of a file: cut at the edge, with every space and its label on each row
    marks: Sequence[Span] = ()  # its changed words
    colours: Sequence[Colour] = ()  # of its syntax


BLANK = Paragraph("")


class Display:
    def __init__(self) -> None:
        self._console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
        self._held: list[Paragraph] | None = None  # what was to be shown while the screen was lent

    def show(self, paragraphs: Iterable[Paragraph]) -> None:
        if self._held is not None:
            self._held += paragraphs
        elif rows := self._rows(paragraphs):
            self._console.print(Text("\n").join(rows))

    def say(self, text: str, style: str = "") -> None:
        self.show([Paragraph(text, style)])

    def echo(self, typed: str) -> None:
        self.show([Paragraph(escape(typed), label="> ")])

    def fits(self, paragraphs: Iterable[Paragraph]) -> bool:
        """Whether they leave a row of the screen for the answer."""
        return self.measure(paragraphs) < self._console.height

    def measure(self, paragraphs: Iterable[Paragraph]) -> int:
        """Returns how many rows they take."""
        return len(self._rows(paragraphs))

    def has_room_for_words(self, paragraph: Paragraph) -> bool:
        return len(self._rows([paragraph])) == len(self._rows([paragraph._replace(words=None)]))

    @property
    def height(self) -> int:
        return self._console.height

    @contextmanager
    def lent(self) -> Iterator[None]:
        """While something else has the screen, Ctrl-C is that one's, and what is to be shown waits."""
        outer, self._held = self._held, []
        on_interrupt = signal.signal(signal.SIGINT, lambda *_: None)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, on_interrupt)
            held, self._held = self._held, outer
            self.show(held)

    async def page(self, batches: AsyncIterable[Iterable[Paragraph]]) -> bool:
        """Batches are made only as fast as the pager takes them. Returns whether they filled the screen."""
        command = os.environ.get("PAGER", "less" if shutil.which("less") else "") or "cat"
        is_less = os.path.basename(command.partition(" ")[0]) == "less"  # others may search or parse whole lines
        pager = await asyncio.create_subprocess_shell(
            command, stdin=asyncio.subprocess.PIPE, env={"LESS": "FRX", "LV": "-c", **os.environ}
        )
        assert pager.stdin
        written = 0
        with self.lent():
            try:
                with suppress(ConnectionError):  # the person has seen enough
                    async for batch in batches:
                        rows = self._rows(batch if is_less else (each._replace(marks=(), colours=()) for each in batch))
                        written += len(rows)
                        with self._console.capture() as capture:
                            self._console.print(Text("\n").join(rows))
                        pager.stdin.write(capture.get().encode(self._console.encoding, "backslashreplace"))
                        await pager.stdin.drain()
            finally:
                pager.stdin.close()
                with suppress(ConnectionError):
                    await pager.stdin.wait_closed()
                await pager.wait()
        if pager.returncode in (126, 127):  # the shell could not run it
            self.say(f"The pager did not start, so nothing was shown. PAGER is: {escape(command)}", "yellow")
            return False
        return written >= self._console.height

    def _rows(self, paragraphs: Iterable[Paragraph]) -> list[Text]:
        width = max(self._console.width, 20)
        return [row for paragraph in paragraphs for row in self._lay_out(paragraph, width)]

    def _lay_out(self, paragraph: Paragraph, width: int) -> Iterator[Text]:
        text, style, label, words, verbatim, marks, colours = paragraph
        if verbatim:
            at, spans = 0, [*colours, *((begin, end, "reverse") for begin, end in marks)]
            for piece in chop_cells(text, width - len(label) - 1) or [""]:
                lead = f"{label}↪" if at else label
                row = Text(lead + piece, style)
                for begin, end, extra in spans:
                    if end > at:
                        row.stylize(extra, len(lead) + max(begin - at, 0), len(lead) + end - at)
                yield row
                at += len(piece)
            return
        hang = " " * (len(label) or _INDENT)
        first, *rest = [text] if cell_len(label + text) <= width else self._wrap(text, width - len(hang))
        rows = [Text.assemble((label, "cyan"), (first, style)), *(Text(hang + piece, style) for piece in rest)]
        if words and not text:
            rows = []
        if words and rows and rows[-1].cell_len + cell_len(f" {_CLAW}{words}") <= width:
            rows[-1] = Text.assemble(rows[-1], " ", (_CLAW + words, _CLAW_STYLE))
        elif words:
            gutter = (hang if text else "") + _CLAW
            rows += (Text(gutter + piece, _CLAW_STYLE) for piece in self._wrap(words, width - len(gutter)))
        yield from rows

    def _wrap(self, text: str, width: int) -> list[str]:
        return [row.plain.rstrip() for row in Text(text).wrap(self._console, max(width, 4), overflow="fold")]
