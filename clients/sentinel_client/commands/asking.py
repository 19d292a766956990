"""Asking on the terminal where a command was typed, also when its input and output are pipes or files."""

import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from sentinel.protocol.locations import Locations

_STREAMS = (0, 1, 2)


def can_ask() -> bool:
    """Whether `ask_here` would ask."""
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:
        return os.isatty(0) and os.isatty(1)


def ask_here(places: Locations, proposal_id: str) -> bool:
    """Open the approver on one proposal. Returns False at once if there is no terminal that this process may read."""
    with ExitStack() as stack:
        try:
            terminal = stack.enter_context(open("/dev/tty", "r+b", buffering=0)).fileno()
        except OSError:  # no controlling terminal, and so no job control
            if not (os.isatty(0) and os.isatty(1)):
                return False
        else:
            if os.tcgetpgrp(terminal) != os.getpgrp():  # a background job
                return False
            stack.enter_context(_streams_on(terminal))
        from sentinel_client.approver.session import attend  # slow to import

        with _turn_on_terminal(places):
            attend(places.approver_socket, only=proposal_id)
    return True


@contextmanager
def _streams_on(terminal: int) -> Iterator[None]:
    """Redirect the descriptors themselves, so that the pager and the editor get the terminal too."""
    sys.stdout.flush()
    originals = [os.dup(stream) for stream in _STREAMS]
    try:
        for stream in _STREAMS:
            os.dup2(terminal, stream)
        yield
    finally:
        sys.stdout.flush()
        for stream, original in zip(_STREAMS, originals, strict=True):
            os.dup2(original, stream)
            os.close(original)


@contextmanager
def _turn_on_terminal(places: Locations) -> Iterator[None]:
    """Under `xargs -P`, or in one pipeline, several commands ask. An answer must go to the briefing that is shown."""
    with open(places.private / "asking.lock", "ab") as lock:
        fcntl.lockf(lock, fcntl.LOCK_EX, 1, os.getsid(0))  # one byte for each session
        yield
