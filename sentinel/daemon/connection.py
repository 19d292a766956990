"""One client's connection. Its calls run concurrently, and a slow or stuck client delays only itself."""

import select
import socket
import traceback
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, TypeVar

import anyio

from sentinel.daemon.framing import Lines, decode, error_reply, out_of_memory
from sentinel.daemon.sending import Sender
from sentinel.daemon.uploading import Uploads
from sentinel.daemon.working import Workers
from sentinel.policy.settings import Limits
from sentinel.protocol.errors import OverLimit, SentinelError
from sentinel.store.records import Caller

T = TypeVar("T")
Respond = Callable[["Connection", Any, Limits], Awaitable[Any]]
ReadLimits = Callable[[], Awaitable[Limits]]

_PAUSE_AT_BACKLOG = 100  # messages unsent, at which no more of this client's are read
_DROP_AT_BACKLOG = 50_000  # at which it is cut off; only broadcasts pile up so far
_MOST_OPEN_CALLS = 12_000
_MOST_OPEN_BYTES = 32 << 20  # of unanswered messages, beyond which only small ones are taken on
_SMALL = 1 << 10
_DECODED_IN_PLACE = 64 << 10  # a larger message is decoded in a thread

_after_reply: ContextVar[list[Callable[[], None]]] = ContextVar("after_reply")


class Connection:
    def __init__(self, client: socket.socket, caller: Caller, workers: Workers) -> None:
        self.caller = caller
        self.uploads = Uploads(workers.for_uploads)
        self.on_close: list[Callable[[], object]] = []
        self._socket = client
        self._workers = workers
        self._sender = Sender(client, self._note_progress, self._hang_up)
        self._open_calls = self._open_bytes = 0
        self._gone = False
        self._progress = anyio.Event()
        self._permits = anyio.Semaphore(4, fast_acquire=True)
        self._until_gone: set[anyio.CancelScope] = set()

    async def serve(self, respond: Respond, limits: ReadLimits) -> None:
        try:
            async with anyio.create_task_group() as sending:
                sending.start_soon(self._sender.run)
                async with anyio.create_task_group() as calls:
                    async for line, current_limits in self._read(limits):
                        await self._until_there_is_room(len(line))
                        self._count(1, len(line))
                        calls.start_soon(self._answer, line, respond, current_limits)
                        await anyio.lowlevel.checkpoint()
                    await self._until_or_hangup(lambda: not self._open_calls)
                await self._until(lambda: self._sender.empty)
                sending.cancel_scope.cancel()
        finally:
            self._sender.clear()
            for callback in self.on_close:
                callback()
            await self.uploads.close()

    def send(self, message: object) -> None:
        if self._sender.backlog >= _DROP_AT_BACKLOG:
            self._hang_up()
        if not self._gone:
            self._sender.send(message)

    def after_reply(self, callback: Callable[[], None]) -> None:
        """Call back once the answer to the current call has been queued for sending."""
        _after_reply.get().append(callback)

    async def work(self, function: Callable[..., T], *arguments: object, patient: bool = False) -> T:
        """Run a function in a thread, once the client has read its earlier answers. For `patient`, see Errand."""
        await self._permits.acquire()
        try:
            await self._until(lambda: not self._sender.backlog)
        except BaseException:
            self._permits.release()
            raise
        try:
            return await self._workers.run(partial(function, *arguments), self._permits, patient=patient)
        except SentinelError as refusal:
            # The traceback is in a cycle with the thread's future, and would keep the refused plan in memory.
            traceback.clear_frames(refusal.__traceback__)
            refusal.__context__ = None
            raise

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

    async def _read(self, limits: ReadLimits) -> AsyncIterator[tuple[bytearray, Limits]]:
        lines, received = Lines(), None
        while received != b"":
            await anyio.wait_readable(self._socket)
            try:
                received = self._socket.recv(1 << 18)
            except BlockingIOError:
                continue
            except OSError:
                received = b""
            if not (text := await self.uploads.receive(received) if received else b"\n"):
                continue
            current_limits = await limits()
            for line in lines.feed(text, current_limits.message_bytes):
                await self._until(lambda: self._sender.backlog < _PAUSE_AT_BACKLOG)
                if isinstance(line, OverLimit):
                    self.send(error_reply(line))
                else:
                    yield line, current_limits

    async def _until_there_is_room(self, size: int) -> None:
        await self._until_or_hangup(
            lambda: self._open_calls < _MOST_OPEN_CALLS and (size < _SMALL or self._open_bytes < _MOST_OPEN_BYTES)
        )

    async def _answer(self, line: bytearray, respond: Respond, limits: Limits) -> None:
        calls, size = 1, len(line)
        _after_reply.set([])
        try:
            message = decode(line, limits) if size < _DECODED_IN_PLACE else await self.work(decode, line, limits)
            if isinstance(message, list):
                calls += len(message)
                self._count(len(message), 0)
            if (reply := await respond(self, message, limits)) is not None:
                self.send(reply)
        except SentinelError as error:
            self.send(error_reply(error))
        except MemoryError:
            self.send(error_reply(out_of_memory()))
        finally:
            for callback in _after_reply.get():
                callback()
            self._count(-calls, -size)
            self._note_progress()

    def _count(self, calls: int, size: int) -> None:
        self._open_calls += calls
        self._open_bytes += size

    async def _until_or_hangup(self, condition: Callable[[], bool]) -> None:
        """Wait for the condition or a hangup. The end of input is no hangup: the client may still read answers."""

        async def watch() -> None:
            with select.epoll() as hangups:
                hangups.register(self._socket, select.EPOLLHUP)
                await anyio.wait_readable(hangups)
            self._hang_up()

        if not (self._gone or condition()):
            async with anyio.create_task_group() as watching:
                watching.start_soon(watch)
                await self._until(condition)
                watching.cancel_scope.cancel()

    def _hang_up(self) -> None:
        self._gone = True
        self._sender.clear()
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
