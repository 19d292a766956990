"""Small things that drafts show: a count for work that turns out to be long, and a few paths on one line."""

import sys
import threading
import time
from collections.abc import Iterable

from sentinel.protocol.text import listed, quoted, shorten_home

_SECONDS_BETWEEN = 0.5
_MOST_NAMED = 10


def names(paths: Iterable[str]) -> str:
    return listed(dict.fromkeys(paths), _MOST_NAMED, lambda path: quoted(shorten_home(path)))


class Progress:
    def __init__(self, doing: str) -> None:
        self._doing = doing
        self._count = 0
        self._due = time.monotonic() + _SECONDS_BETWEEN
        self._shown = False

    def __enter__(self) -> "Progress":
        return self

    def __exit__(self, *_: object) -> None:
        if self._shown:
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)

    def advance(self) -> None:
        self._count += 1
        if time.monotonic() >= self._due:
            self._due = time.monotonic() + _SECONDS_BETWEEN
            # Another thread works while a command has the screen.
            if sys.stderr.isatty() and threading.current_thread() is threading.main_thread():
                self._shown = True
                print(f"\r{self._doing}: {self._count:,}", end="", file=sys.stderr, flush=True)
