"""The lines of a diff on a terminal, with colours and marked words. The approver and the commands share this."""

import asyncio
import io
import sys
from collections.abc import AsyncIterator, Iterable, Iterator, Sequence
from itertools import chain, islice

from pygments.lexer import Lexer

from sentinel_client.approver import syntax
from sentinel_client.approver.display import Display, Paragraph
from sentinel_client.approver.marking import ChangedWords, text_of

_STYLES = {"+": "green", "-": "red", " ": ""}
_LINES_A_BATCH = 500


def paragraphs(lines: Sequence[str], lexer: Lexer | None = None) -> Iterator[Paragraph]:
    """Yields one for each line, which is escaped already."""
    changed = ChangedWords(lines)
    for place, line in enumerate(lines):
        if line[:1] in _STYLES:
            marks, colours = changed.of(place), syntax.colours(lexer, line)
            yield Paragraph(text_of(line), _STYLES[line[0]], line[0], verbatim=True, marks=marks, colours=colours)
        else:
            yield Paragraph(line, "cyan")


def page(diffs: Iterable[tuple[str, Sequence[str]]]) -> None:
    """Show each file's path and diff, through the pager unless they fit the screen."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    display = Display()
    rest = chain.from_iterable(_of_file(path, lines) for path, lines in diffs)
    start = list(islice(rest, display.height))
    if display.fits(start):
        display.show(start)
        return

    async def batches() -> AsyncIterator[Iterable[Paragraph]]:
        yield start
        while batch := list(islice(rest, _LINES_A_BATCH)):
            yield batch

    asyncio.run(display.page(batches()))


def _of_file(path: str, lines: Sequence[str]) -> Iterator[Paragraph]:
    first_hunk = next((place for place, line in enumerate(lines) if line.startswith("@@ ")), len(lines))
    heading = max(first_hunk - 2, 1) if first_hunk < len(lines) else first_hunk
    yield Paragraph(lines[0], "bold")
    yield from paragraphs(lines[1:heading])
    yield from (Paragraph(name, "bold") for name in lines[heading:first_hunk])
    yield from paragraphs(lines[first_hunk:], syntax.lexer_for(path, len(lines)))
