"""A count on the terminal, for work that turns out to be long."""

import sys
import time

_SECONDS_BETWEEN = 0.5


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
            if sys.stderr.isatty():
                self._shown = True
                print(f"\r{self._doing}: {self._count:,}", end="", file=sys.stderr, flush=True)
