"""The Claw's standard streams. It gets only new pipes, which are copied to and from the real ones.

An inherited descriptor would be a way out: a terminal can be read, and a file opened again for writing.
"""

import codecs
import os
import re
import select
from collections.abc import Iterable, Iterator
from contextlib import suppress
from threading import Thread
from typing import IO

from sentinel.protocol.text import escape

_STDIN = 0


def feed(pipe: IO[bytes]) -> None:
    def copy() -> None:
        with suppress(OSError), pipe:
            if not os.isatty(_STDIN):
                write(chunks(_STDIN), pipe.fileno())

    Thread(target=copy, daemon=True).start()


def drain(pipe: IO[bytes], destination: int) -> Thread:
    def copy() -> None:
        with suppress(OSError), pipe:
            said = chunks(pipe.fileno())
            write(_as_text(said) if os.isatty(destination) else said, destination)

    thread = Thread(target=copy, daemon=True)
    thread.start()
    return thread


def _as_text(said: Iterator[bytes]) -> Iterator[bytes]:
    """Control codes could make a terminal answer into its own input, or set the clipboard."""
    for text in codecs.iterdecode(said, "utf-8", "surrogateescape"):
        yield re.sub("[^\n\t]+", lambda run: escape(run[0]), text).encode()


def chunks(source: int) -> Iterator[bytes]:
    # Whoever shares a descriptor may have made it non-blocking.
    while select.select([source], [], []) and (chunk := os.read(source, 1 << 16)):
        yield chunk


def write(said: Iterable[bytes], destination: int) -> None:
    for chunk in said:
        while chunk:
            select.select([], [destination], [])
            with suppress(BlockingIOError):
                chunk = chunk[os.write(destination, chunk) :]
