"""The Claw's standard streams. It gets only new pipes, which are copied to and from the real ones.

An inherited descriptor would be a way out: a terminal can be read, and a file opened again for writing.
"""

import codecs
import fcntl
import os
import re
import select
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import partial
from threading import Thread
from typing import IO

from sentinel.protocol.text import escape

_NAMED_DESCRIPTOR = re.compile(r"/(?:dev|proc/self)/fd/([0-9]{1,4})\Z")


def substitute_inputs(argv: Iterable[str]) -> dict[int, Callable[[], None]]:
    """Put a new pipe in the place of each descriptor that `<(…)` has named. Its function starts the copying."""
    feeders: dict[int, Callable[[], None]] = {}
    for number in {int(found[1]) for word in argv if (found := _NAMED_DESCRIPTOR.search(word))}:
        with suppress(OSError):
            if number > 2 and os.get_inheritable(number) and not fcntl.fcntl(number, fcntl.F_GETFL) & os.O_ACCMODE:
                source, (theirs, ours) = os.dup(number), os.pipe()
                os.dup2(theirs, number)
                os.close(theirs)
                feeders[number] = partial(feed, source, open(ours, "wb"))  # noqa: SIM115
    return feeders


def feed(source: int, pipe: IO[bytes]) -> None:
    def copy() -> None:
        with suppress(OSError), pipe:
            if not os.isatty(source):
                write(chunks(source), pipe.fileno())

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
