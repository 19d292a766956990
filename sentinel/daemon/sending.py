"""The outgoing messages of one client. They leave in order, and are encoded only a little ahead of the reader."""

import socket
from collections import deque
from collections.abc import Callable, Iterator

import anyio

from sentinel.daemon.framing import frame

_BYTES_AHEAD = 1 << 20


class Sender:
    def __init__(self, client: socket.socket, on_progress: Callable[[], None], on_failure: Callable[[], None]) -> None:
        self._socket = client
        self._on_progress = on_progress
        self._on_failure = on_failure
        self._messages: deque[Iterator[bytes]] = deque()
        self._encoded = bytearray()
        self._has_work = anyio.Event()

    @property
    def backlog(self) -> int:
        """The messages that are not yet wholly encoded."""
        return len(self._messages)

    @property
    def empty(self) -> bool:
        return not (self._messages or self._encoded)

    def send(self, message: object) -> None:
        self._messages.append(frame(message))
        self._step()
        if not self.empty:
            self._has_work.set()

    def clear(self) -> None:
        self._messages.clear()
        self._encoded.clear()

    async def run(self) -> None:
        while True:
            await self._has_work.wait()
            while not self.empty:
                await (anyio.lowlevel.checkpoint() if self._can_encode() else anyio.wait_writable(self._socket))
                self._step()
            self._has_work = anyio.Event()

    def _can_encode(self) -> bool:
        return bool(self._messages) and len(self._encoded) < _BYTES_AHEAD

    def _step(self) -> None:
        """Encode one piece, and write as much as the socket takes."""
        try:
            if self._can_encode():
                self._encoded += next(self._messages[0])
                if self._encoded.endswith(b"\n"):
                    self._messages.popleft()
            del self._encoded[: self._socket.send(self._encoded)]
        except BlockingIOError:
            pass
        except (OSError, MemoryError):
            self._on_failure()
        self._on_progress()
