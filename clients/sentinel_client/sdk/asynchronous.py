"""The async client, `AsyncClaw`. anyio is imported on first use, so that short commands start quickly."""

import os
from collections.abc import AsyncGenerator, Awaitable, Iterator, Mapping, Sequence
from contextlib import aclosing, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, cast

from sentinel.protocol.locations import Locations
from sentinel.protocol.messages import FileChange, KeptVersion, Proposal, Result
from sentinel_client.sdk import flows, uploads, wire
from sentinel_client.sdk.flows import AnyTarget, Call, Flow, Invoke, OnEvent, Pause, Perform, T


async def exchange(socket_path: Path, method: str, params: Mapping[str, Any]) -> AsyncGenerator[wire.Message, None]:
    """Make a call, and yield all that arrives on its connection, after the answer too."""
    import anyio.abc

    decoder, (params, files) = wire.Decoder(), await anyio.to_thread.run_sync(uploads.prepare, params)
    connection = await anyio.to_thread.run_sync(wire.connect, socket_path)
    async with await anyio.abc.UNIXSocketStream.from_socket(connection) as stream:

        async def receive() -> Iterator[wire.Message]:
            try:
                return decoder.feed(await stream.receive(1 << 18))
            except (anyio.EndOfStream, anyio.BrokenResourceError):
                return decoder.feed(b"")

        with suppress(anyio.BrokenResourceError):  # a daemon that hung up may have said why
            if files:
                await stream.send(wire.encode("content.upload", {"sizes": [file.size for file in files]}))
                while not list(await receive()):
                    pass
                chunks = uploads.chunks(files)
                while chunk := await anyio.to_thread.run_sync(next, chunks, b""):
                    await stream.send(chunk)
            await stream.send(wire.encode(method, params))
        while True:
            for message in await receive():
                yield message


async def call(socket_path: Path, method: str, on_event: OnEvent | None = None, /, **params: Any) -> Any:
    async with aclosing(exchange(socket_path, method, params)) as messages:
        async for message in messages:
            if message.notification is None:
                return message.value
            if on_event:
                await _finish(on_event(message.value))
    return None


async def run(socket_path: Path, flow: Flow[T]) -> T:
    import anyio

    answer: Any = None
    failure: Exception | None = None
    while True:
        try:
            request = flow.send(answer) if failure is None else flow.throw(failure)
        except StopIteration as end:
            return cast(T, end.value)
        answer = failure = None
        try:
            match request:
                case Call(method, params, on_event):
                    answer = await call(socket_path, method, on_event, **params)
                case Pause(seconds):
                    await anyio.sleep(seconds)
                case Invoke(callback, target):
                    await _finish(callback(target))
        except Exception as error:
            failure = error


async def _finish(returned: object) -> None:
    if isinstance(returned, Awaitable):
        await returned


class AsyncClaw:
    """`Claw` for asyncio and trio. Callbacks may be plain or async functions."""

    def __init__(self, claw_id: str, home: str | os.PathLike[str] | None = None) -> None:
        self.claw_id = claw_id
        self._socket = Locations(home).claw_socket

    async def propose(
        self,
        operation_type: str,
        targets: Sequence[AnyTarget],
        *,
        reversible: bool = True,
        key: str | None = None,
        on_event: OnEvent | None = None,
        do: Perform | None = None,
        undo: Perform | None = None,
    ) -> Proposal:
        plan = flows.make_plan(self.claw_id, targets, operation_type, reversible)
        return await run(self._socket, flows.propose(plan, key, on_event, do, undo))

    async def preview(self, operation_type: str, targets: Sequence[AnyTarget], *, reversible: bool = True) -> str:
        plan = flows.make_plan(self.claw_id, targets, operation_type, reversible)
        return cast(str, (await call(self._socket, "proposal.preview", plan=plan))["summary"])

    async def submit(
        self, operation_type: str, targets: Sequence[AnyTarget], *, reversible: bool = True, key: str | None = None
    ) -> Proposal:
        plan = flows.make_plan(self.claw_id, targets, operation_type, reversible)
        return await run(self._socket, flows.submit(plan, key))

    async def wait(self, proposal_id: str, *, on_event: OnEvent | None = None) -> Proposal:
        return await run(self._socket, flows.wait(proposal_id, on_event))

    async def report(self, proposal_id: str, results: Sequence[Result]) -> Proposal:
        return await run(self._socket, flows.report(proposal_id, results))

    async def get(self, proposal_id: str) -> Proposal:
        return cast(Proposal, await call(self._socket, "proposal.get", id=proposal_id))

    async def withdraw(self, proposal_id: str) -> Proposal:
        return cast(Proposal, await call(self._socket, "proposal.withdraw", id=proposal_id))

    async def undo(
        self,
        proposal_id: str,
        *,
        only: Sequence[int | str] | None = None,
        exclude: Sequence[int | str] | None = None,
        merge: bool = False,
        touch: bool = False,
    ) -> Proposal:
        which = {"only": only and list(only), "exclude": exclude and list(exclude)}
        return cast(
            Proposal, await call(self._socket, "proposal.undo", id=proposal_id, **which, merge=merge, touch=touch)
        )

    async def rewind(
        self, since: datetime, *, path: str | os.PathLike[str] | None = None, merge: bool = False, touch: bool = False
    ) -> Proposal:
        which = flows.rewinding(self.claw_id, since, path)
        return cast(Proposal, await call(self._socket, "proposal.undo", **which, merge=merge, touch=touch))

    async def versions(self, path: str | os.PathLike[str]) -> list[KeptVersion]:
        found = await call(self._socket, "sentinel.versions", path=flows.absolute(path), claw_id=self.claw_id)
        return cast(list[KeptVersion], found["versions"])

    async def changes(self, proposal_id: str) -> list[FileChange]:
        return cast(list[FileChange], (await call(self._socket, "proposal.changes", id=proposal_id))["files"])
