"""Showing text that came from a Claw or a file so that it stays text."""

import os
import re
from collections.abc import Callable, Collection
from datetime import datetime
from functools import cache
from itertools import islice
from typing import TypeVar

T = TypeVar("T")

# Printable by Unicode's categories, yet drawn as nothing or as blank.
_INVISIBLE = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\U000e0100-\U000e01ef]"
)
_AND_MORE = "and {} more"
_TIME = "%Y-%m-%d %H:%M:%S"
# Not inside quotes, where a name with spaces always stands: a name must be shown as it is.
_SHOWN_TIME = re.compile(r'"(?:\\.|[^"\\\n])*"|(?<=\s)\d{4}-\d\d-\d\d \d\d:\d\d:\d\d [+-]\d{4}\b')
_ONE_WORD = re.compile(r"[\w./~+@%=:-]+")


def escape(text: str) -> str:
    """One line in which control, bidi and invisible characters, and bytes that are not UTF-8, are escapes."""
    if text.isprintable() and (text.isascii() or not _INVISIBLE.search(text)):
        return text
    return "".join(map(_escape_character, text))


def _escape_character(character: str) -> str:
    if character.isprintable() and not _INVISIBLE.match(character):
        return character
    if "\udc80" <= character <= "\udcff":
        return f"\\x{ord(character) - 0xDC00:02x}"
    return character.encode("unicode_escape").decode()


def quoted(text: str, plain: re.Pattern[str] | None = _ONE_WORD) -> str:
    """Escaped, and in quotes unless it is plain, so that it cannot pass for another column or for Sentinel's words."""
    if plain and plain.fullmatch(text) and escape(text) == text:
        return text
    shown = escape(text.replace("\\", "\\\\").replace('"', '\\"'))
    # A run of spaces could push what follows to the start of the next row.
    return '"' + re.sub("(?<= ) ", r"\\x20", shown) + '"'


def clip(text: str, width: int) -> str:
    """Shorten in the middle, where a path says least."""
    return text if len(text) <= width else f"{text[: width // 3]}…{text[len(text) - (width - width // 3 - 1) :]}"


def short_id(proposal_id: str) -> str:
    return proposal_id[:8]


def show_path(path: str) -> str:
    return escape(shorten_home(path))


def shorten_home(path: str) -> str:
    home = _resolved(os.path.expanduser("~")).rstrip("/")
    return "~" + path[len(home) :] if home and (path + "/").startswith(home + "/") else path


@cache
def _resolved(path: str) -> str:
    return os.path.realpath(path)


def show_size(size: float) -> str:
    if size < 1024:
        return count(int(size), "byte")
    for unit in ("KiB", "MiB", "GiB"):
        size /= 1024
        if size < 1024:
            return f"{size:.1f} {unit}"
    return f"{size / 1024:.1f} TiB"


def show_time(timestamp: str) -> str:
    """A time inside one of the daemon's messages. It has its offset, so that `in_local_time` can convert it."""
    return datetime.fromisoformat(timestamp).astimezone().strftime(f"{_TIME} %z")


def in_local_time(text: str) -> str:
    """Rewrite the times in one of the daemon's messages for the reader's zone, which need not be the daemon's."""

    def convert(found: re.Match[str]) -> str:
        try:
            return datetime.strptime(found[0], f"{_TIME} %z").astimezone().strftime(_TIME)
        except (ValueError, OverflowError):  # a quoted name
            return found[0]

    return _SHOWN_TIME.sub(convert, text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def and_more(number: int) -> str:
    return _AND_MORE.format(f"{number:,}")


def first_few(items: Collection[T], most: int, show: Callable[[T], str] = str, more: str = _AND_MORE) -> list[str]:
    """Show the first items of a list, then one entry that counts the rest. For lists of lines.

    `first_few("abcde", 2)` is `["a", "b", "and 3 more"]`.
    """
    shown = [show(item) for item in islice(items, most)]
    if len(items) > most:
        shown.append(more.replace("{}", f"{len(items) - most:,}", 1))
    return shown


def listed(items: Collection[T], most: int, show: Callable[[T], str] = str) -> str:
    """As `first_few`, on one line: `listed("abcde", 2)` is `"a, b and 3 more"`."""
    shown = first_few(items, most, show)
    if len(items) > most:
        return f"{', '.join(shown[:-1])} {shown[-1]}"
    return ", ".join(shown)
