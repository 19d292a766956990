"""The raw bytes that follow `content.upload` on a connection, until a plan takes them or the client leaves."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

import anyio

from sentinel.store.packs import Upload

_WRITTEN_AT_ONCE = 4 << 20

Abandon = Callable[[Upload], None]


class Uploads:
    def __init__(self, threads: anyio.CapacityLimiter) -> None:
        self._threads = threads
        self._open: tuple[Upload, Abandon] | None = None
        self._buffer = bytearray()

    async def expect(self, upload: Upload, abandon: Abandon) -> None:
        earlier, self._open, self._buffer = self._open, (upload, abandon), bytearray()
        await self._abandon(earlier)

    async def receive(self, received: bytes) -> bytes:
        """Take the bytes that the open upload still lacks, and return the rest."""
        if not self._open or not (upload := self._open[0]).missing:
            return received
        wanted = upload.missing - len(self._buffer)
        self._buffer += received[:wanted]
        if len(self._buffer) >= min(upload.missing, _WRITTEN_AT_ONCE):
            data, self._buffer = self._buffer, bytearray()
            await anyio.to_thread.run_sync(upload.receive, data, limiter=self._threads)
        return received[wanted:]

    @asynccontextmanager
    async def taken(self) -> AsyncIterator[Upload | None]:
        """Hand the finished upload to one plan. A call that arrives before all the bytes gets None."""
        whole = self._open if self._open and not self._open[0].missing else None
        if whole:
            self._open = None
        try:
            yield whole[0] if whole else None
        finally:
            await self._abandon(whole)

    async def close(self) -> None:
        await self._abandon(self._open)

    async def _abandon(self, entry: tuple[Upload, Abandon] | None) -> None:
        if entry:
            with anyio.CancelScope(shield=True):
                await anyio.to_thread.run_sync(entry[1], entry[0], limiter=self._threads)
