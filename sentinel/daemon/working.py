"""Running a call in a thread, so that a hung mount keeps neither other calls nor a shutdown waiting."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from typing import TypeVar

import anyio

from sentinel.engine.errands import Errand
from sentinel.engine.hangs import Watch

T = TypeVar("T")

_THREADS = 16


class Workers:
    """The threads of one socket. Each socket has its own, so busy Claws never make an approver wait."""

    def __init__(self, watch: Watch, reason_to_stop: Callable[[], str | None]) -> None:
        self._watch = watch
        self._reason_to_stop = reason_to_stop
        self._permits = anyio.Semaphore(_THREADS, fast_acquire=True)
        self._unlimited = anyio.CapacityLimiter(math.inf)
        self.for_uploads = anyio.CapacityLimiter(_THREADS)

    async def run(self, function: Callable[[], T], permit: anyio.Semaphore, *, patient: bool) -> T:
        """Releases the `permit` that the caller has acquired: at the end, or as soon as a mount holds the call up."""
        held, loop = [permit], asyncio.get_running_loop()
        errand, scope = Errand(self._watch, self._reason_to_stop, patient=patient), anyio.CancelScope(shield=True)

        def release_permits() -> None:
            while held:
                held.pop().release()

        def reconsider() -> None:
            scope.shield = not errand.held_up_by  # only then may a shutdown leave the thread behind
            if errand.held_up_by:
                release_permits()

        def changed() -> None:
            with suppress(RuntimeError):  # the loop has ended
                loop.call_soon_threadsafe(reconsider)

        errand.on_change = changed
        try:
            await self._permits.acquire()
            held.append(self._permits)
            await anyio.lowlevel.checkpoint_if_cancelled()
            with scope:
                return await anyio.to_thread.run_sync(
                    errand.run, function, abandon_on_cancel=True, limiter=self._unlimited
                )
            raise AssertionError("nothing cancels this scope itself")
        finally:
            release_permits()
