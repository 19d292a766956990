"""Asking on the terminal where a command was typed, also when its input and output are pipes or files."""

import fcntl
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from sentinel.protocol.locations import Locations

_STREAMS = (0, 1, 2)


def can_ask() -> bool:
    """Whether there is a terminal that this process may read. A background job may not."""
    try:
        with open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    except OSError:  # no controlling terminal, and so no job control
        return os.isatty(0) and os.isatty(1)


def ask_here(places: Locations, proposal_id: str) -> bool:
    """Open the approver on one proposal. Returns False at once if it cannot ask."""
    if not can_ask():
        return False
    from sentinel_client.approver.session import attend  # slow to import

    with ExitStack() as stack:
        with suppress(OSError):  # without a controlling terminal, the streams are on one already
            terminal = stack.enter_context(open("/dev/tty", "r+b", buffering=0))
            stack.enter_context(_streams_on(terminal.fileno()))
        # Under `xargs -P`, or in one pipeline, several commands ask. An answer must go to the briefing that is shown.
        with suppress(OSError):  # a full disk must not keep a purge from asking
            lock = stack.enter_context(open(places.private / "asking.lock", "ab"))
            fcntl.lockf(lock, fcntl.LOCK_EX, 1, os.getsid(0))  # one byte for each session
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
