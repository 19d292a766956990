"""Syntax colours for the lines of a diff.

Each line is read by itself. A hunk may begin inside a string, and then a lexer that kept its state would get all of
the hunk wrong. Removed lines stay plain red, so that they stand apart from the code that will be there.
"""

import os
from collections.abc import Sequence
from functools import lru_cache

from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_for_filename
from pygments.token import Comment, Keyword, Name, Number, Operator, String, is_token_subtype

from sentinel_client.approver.marking import text_of

Colour = tuple[int, int, str]  # where it begins and ends in the line after its mark, and its name

# Of the terminal's own eight, so that they suit its background. Red and green already mean removed and added.
_COLOURS = {
    Comment: "cyan",
    Keyword: "magenta",
    Operator.Word: "magenta",
    String: "yellow",
    Number: "yellow",
    Name.Function: "blue",
    Name.Class: "blue",
    Name.Tag: "blue",
}
_LONGEST_LINE = 300  # a lexer's time can grow much faster than its input
_MOST_LINES = 5_000  # of a diff that is laid out all at once


def lexer_for(path: str, lines: int = 0) -> Lexer | None:
    """None where the diff of that file gets no syntax colours."""
    if os.environ.get("NO_COLOR") or lines > _MOST_LINES:
        return None
    name = os.path.basename(path)
    suffix = os.path.splitext(name)[1]
    return _lexer(f"file{suffix}" if suffix else name)


@lru_cache(maxsize=256)
def _lexer(name: str) -> Lexer | None:
    found = find_lexer_class_for_filename(name)
    return found() if found else None


def colours(lexer: Lexer | None, line: str) -> Sequence[Colour]:
    """For a line with its mark."""
    if not lexer or line[:1] not in ("+", " ") or len(line) > _LONGEST_LINE:
        return ()
    return _colours(lexer, text_of(line))


@lru_cache(maxsize=1024)
def _colours(lexer: Lexer, text: str) -> list[Colour]:
    found = []
    for start, kind, token in lexer.get_tokens_unprocessed(f"{text}\n"):
        if colour := next((colour for family, colour in _COLOURS.items() if is_token_subtype(kind, family)), None):
            found.append((start, min(start + len(token), len(text)), colour))
    return found
