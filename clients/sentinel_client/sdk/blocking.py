"""The blocking client, `Claw`."""

import os
import time
from collections.abc import Awaitable, Callable, Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from datetime import datetime
from pathlib import Path
from typing import Any, cast

from sentinel.protocol.locations import Locations
from sentinel.protocol.messages import FileChange, KeptVersion, Proposal, Result
from sentinel_client.sdk import flows, uploads, wire
from sentinel_client.sdk.flows import AnyTarget, Call, Flow, Invoke, OnEvent, Pause, Perform, T


def exchange(
    socket_path: Path, method: str, params: Mapping[str, Any], on_sent: Callable[[], object] | None = None
) -> Generator[wire.Message, None, None]:
    """Make a call, and yield all that arrives on its connection, after the answer too.

    `on_sent` is called once the request is on its way, so it works while the daemon does.
    """
    decoder, (params, files) = wire.Decoder(), uploads.prepare(params)
    with wire.connect(socket_path) as connection:

        def receive() -> Iterator[wire.Message]:
            try:
                return decoder.feed(connection.recv(1 << 18))
            except ConnectionError:
                return decoder.feed(b"")

        with suppress(ConnectionError):  # a daemon that hung up may have said why
            if files:
                connection.sendall(wire.encode("content.upload", {"sizes": [file.size for file in files]}))
                while not list(receive()):
                    pass
                for chunk in uploads.chunks(files):
                    connection.sendall(chunk)
            connection.sendall(wire.encode(method, params))
        if on_sent:
            on_sent()
        while True:
            yield from receive()


def call(socket_path: Path, method: str, on_event: OnEvent | None = None, /, **params: Any) -> Any:
    return _answer(exchange(socket_path, method, params), on_event)


def _answer(messages: Generator[wire.Message, None, None], on_event: OnEvent | None) -> Any:
    with closing(messages):
        for message in messages:
            if message.notification is None:
                return message.value
            if on_event:
                on_event(message.value)
    return None


def run(
    socket_path: Path,
    flow: Flow[T],
    on_pause: Callable[[], object] | None = None,
    on_plan_sent: Callable[[], object] | None = None,
) -> T:
    """Carry out a flow.

    `on_pause` is called each time that the daemon is found to be away, and `on_plan_sent` each time that a plan has
    been sent and its answer is still to come.
    """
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
                    on_sent = on_plan_sent if "plan" in params else None
                    answer = _answer(exchange(socket_path, method, params, on_sent), on_event)
                case Pause(seconds):
                    if on_pause:
                        on_pause()
                    time.sleep(seconds)
                case Invoke(callback, target):
                    if isinstance(callback(target), Awaitable):  # it has not run, so it must not count as done
                        raise TypeError("an async callback needs AsyncClaw")
        except Exception as error:
            failure = error


class Claw:
    """Proposes changes under one id. It holds no connection, so threads may share it."""

    def __init__(self, claw_id: str, home: str | os.PathLike[str] | None = None) -> None:
        self.claw_id = claw_id
        self._socket = Locations(home).claw_socket

    def propose(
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
        """Submit and wait for the outcome, through restarts of the daemon.

        `do` performs each approved operation that is the Claw's. If it raises, `undo` takes the earlier
        ones back, last first, and Sentinel rolls its own part back.
        """
        plan = flows.make_plan(self.claw_id, targets, operation_type, reversible)
        return run(self._socket, flows.propose(plan, key, on_event, do, undo))

    def preview(self, operation_type: str, targets: Sequence[AnyTarget], *, reversible: bool = True) -> str:
        """The briefing that these targets would get. Nothing is queued."""
        plan = flows.make_plan(self.claw_id, targets, operation_type, reversible)
        return cast(str, call(self._socket, "proposal.preview", plan=plan)["summary"])

    def submit(
        self, operation_type: str, targets: Sequence[AnyTarget], *, reversible: bool = True, key: str | None = None
    ) -> Proposal:
        """Queue a proposal without waiting for the answer."""
        return run(self._socket, flows.submit(flows.make_plan(self.claw_id, targets, operation_type, reversible), key))

    def wait(self, proposal_id: str, *, on_event: OnEvent | None = None) -> Proposal:
        """Wait until the proposal is final or `awaiting_claw`, through restarts of the daemon."""
        return run(self._socket, flows.wait(proposal_id, on_event))

    def report(self, proposal_id: str, results: Sequence[Result]) -> Proposal:
        return run(self._socket, flows.report(proposal_id, results))

    def get(self, proposal_id: str) -> Proposal:
        return cast(Proposal, call(self._socket, "proposal.get", id=proposal_id))

    def withdraw(self, proposal_id: str) -> Proposal:
        return cast(Proposal, call(self._socket, "proposal.withdraw", id=proposal_id))

    def undo(
        self,
        proposal_id: str,
        *,
        only: Sequence[int | str] | None = None,
        exclude: Sequence[int | str] | None = None,
        merge: bool = False,
        touch: bool = False,
    ) -> Proposal:
        """Queue the undo of a committed proposal. It waits for a confirmation like any other."""
        which = {"only": only and list(only), "exclude": exclude and list(exclude)}
        return cast(Proposal, call(self._socket, "proposal.undo", id=proposal_id, **which, merge=merge, touch=touch))

    def rewind(
        self, since: datetime, *, path: str | os.PathLike[str] | None = None, merge: bool = False, touch: bool = False
    ) -> Proposal:
        """Queue one undo of all of this Claw's plans that ran from then on."""
        which = flows.rewinding(self.claw_id, since, path)
        return cast(Proposal, call(self._socket, "proposal.undo", **which, merge=merge, touch=touch))

    def versions(self, path: str | os.PathLike[str]) -> list[KeptVersion]:
        """Those that this Claw's plans displaced, newest first."""
        found = call(self._socket, "sentinel.versions", path=flows.absolute(path), claw_id=self.claw_id)
        return cast(list[KeptVersion], found["versions"])

    def changes(self, proposal_id: str) -> list[FileChange]:
        """What a proposal did to each file, with counts of lines and no content."""
        return cast(list[FileChange], call(self._socket, "proposal.changes", id=proposal_id)["files"])
