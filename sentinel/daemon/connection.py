"""One client. Its calls run concurrently, and whatever it does or fails to do delays only itself."""

import select
import socket
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, TypeVar

import anyio

from sentinel.approval.records import Caller
from sentinel.approval.settings import Limits
from sentinel.approval.store import encode
from sentinel.daemon.framing import Lines, decode
from sentinel.protocol.errors import OverLimit, SentinelError

T = TypeVar("T")
Respond = Callable[["Connection", Any, Limits], Awaitable[Any]]

_PAUSE_AT_BACKLOG = 4 << 20  # bytes unsent, beyond which this client gets no more work done
_DROP_AT_BACKLOG = 16 << 20  # bytes of broadcasts unsent, beyond which it is cut off
_MOST_OPEN_CALLS = 10_000
_DECODED_IN_PLACE = 64 << 10


def error_reply(error: SentinelError, request_id: object = None) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "error": error.to_wire(), "id": request_id}


def notification(method: str, params: object) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "method": method, "params": params}


def frame(message: object) -> bytes:
    return encode(message).encode() + b"\n"


class Connection:
    def __init__(self, client: socket.socket, caller: Caller) -> None:
        self.caller = caller
        self.on_close: list[Callable[[], None]] = []
        self._socket = client
        self._unsent: deque[memoryview] = deque()
        self._backlog = self._broadcast_backlog = self._open_calls = 0
        self._gone = False
        self._wake_writer, self._progress = anyio.Event(), anyio.Event()
        self._workers = anyio.Semaphore(4, fast_acquire=True)
        self._until_gone: set[anyio.CancelScope] = set()

    async def serve(self, respond: Respond, limits: Callable[[], Limits]) -> None:
        try:
            async with anyio.create_task_group() as plumbing:
                plumbing.start_soon(self._write)
                async with anyio.create_task_group() as calls:
                    async for line, in_force in self._read(limits):
                        self._open_calls += 1
                        calls.start_soon(self._answer, line, respond, in_force)
                    if self._open_calls:
                        plumbing.start_soon(self._watch_for_hangup)
                await self._until(lambda: not self._backlog)
                plumbing.cancel_scope.cancel()
        finally:
            for callback in self.on_close:
                callback()

    def send(self, message: object) -> None:
        self._send(frame(message))

    def broadcast(self, line: bytes) -> None:
        """For notifications that cannot wait for room."""
        self._broadcast_backlog = self._broadcast_backlog + len(line) if self._backlog else 0
        if self._broadcast_backlog > _DROP_AT_BACKLOG:
            self._hang_up()
        self._send(line)

    async def work(self, function: Callable[..., T], *arguments: object) -> T:
        """Run in a thread, once the client has taken enough of what it was sent."""
        async with self._workers:
            await self._until(lambda: self._backlog < _PAUSE_AT_BACKLOG)
            return await anyio.to_thread.run_sync(function, *arguments)

    @contextmanager
    def while_connected(self) -> Iterator[None]:
        """Abandon the block when the client has gone for good."""
        with anyio.CancelScope() as scope:
            self._until_gone.add(scope)
            if self._gone:
                scope.cancel()
            try:
                yield
            finally:
                self._until_gone.discard(scope)

    async def _read(self, limits: Callable[[], Limits]) -> AsyncIterator[tuple[bytearray, Limits]]:
        lines, received = Lines(), None
        while received != b"":
            await self._until(lambda: self._backlog < _PAUSE_AT_BACKLOG)
            await anyio.wait_readable(self._socket)
            try:
                received = self._socket.recv(1 << 18)
            except BlockingIOError:
                continue
            except OSError:
                received = b""
            in_force = limits()
            for line in lines.feed(received or b"\n", in_force.message_bytes):
                if isinstance(line, OverLimit):
                    self.send(error_reply(line))
                    continue
                await self._until_a_call_ends()
                yield line, in_force
                await anyio.lowlevel.checkpoint()

    async def _until_a_call_ends(self) -> None:
        if self._open_calls >= _MOST_OPEN_CALLS:
            async with anyio.create_task_group() as watch:
                watch.start_soon(self._watch_for_hangup)
                await self._until(lambda: self._open_calls < _MOST_OPEN_CALLS)
                watch.cancel_scope.cancel()

    async def _answer(self, line: bytearray, respond: Respond, limits: Limits) -> None:
        try:
            message = decode(line, limits) if len(line) < _DECODED_IN_PLACE else await self.work(decode, line, limits)
            if (reply := await respond(self, message, limits)) is not None:
                self.send(reply)
        except SentinelError as error:
            self.send(error_reply(error))
        except MemoryError:
            self.send(error_reply(OverLimit("the message needs more memory than the daemon has")))
        finally:
            self._open_calls -= 1
            self._note_progress()

    def _send(self, line: bytes) -> None:
        if not self._gone:
            self._unsent.append(memoryview(line))
            self._backlog += len(line)
            self._flush()
            if self._unsent:
                self._wake_writer.set()

    def _flush(self) -> None:
        try:
            while self._unsent:
                sent = self._socket.send(self._unsent[0])
                self._backlog -= sent
                if rest := self._unsent.popleft()[sent:]:
                    self._unsent.appendleft(rest)
        except BlockingIOError:
            pass
        except OSError:
            self._hang_up()

    async def _write(self) -> None:
        while True:
            await self._wake_writer.wait()
            self._wake_writer = anyio.Event()
            while self._unsent:
                await anyio.wait_writable(self._socket)
                self._flush()
                self._note_progress()

    async def _watch_for_hangup(self) -> None:
        """The end of its input may mean only that a client has said all it has to. A hangup means that it left."""
        with select.epoll() as hangups:
            hangups.register(self._socket, select.EPOLLHUP)
            await anyio.wait_readable(hangups)
        self._hang_up()

    def _hang_up(self) -> None:
        self._gone, self._backlog = True, 0
        self._unsent.clear()
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        for scope in self._until_gone:
            scope.cancel()
        self._note_progress()

    async def _until(self, condition: Callable[[], bool]) -> None:
        while not (self._gone or condition()):
            await self._progress.wait()

    def _note_progress(self) -> None:
        self._progress.set()
        self._progress = anyio.Event()
