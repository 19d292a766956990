"""Passing changes of proposals from the worker threads to the clients that wait for them."""

import asyncio
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import anyio

from sentinel.daemon.connection import Connection
from sentinel.daemon.framing import notification
from sentinel.daemon.notifier import Notifier
from sentinel.proposals.instance import Instance
from sentinel.protocol.messages import Header


class Announcer:
    def __init__(self, instance: Instance, notifier: Notifier) -> None:
        self.approvers: dict[Connection, list[object] | None] = {}  # with the messages held until attach returns
        self._notifier = notifier
        self._watchers: dict[str, set[anyio.Event]] = defaultdict(set)
        # Unlike anyio.from_thread, this does not make a thread that holds the store's lock wait for the loop.
        soon = asyncio.get_running_loop().call_soon_threadsafe

        def changed(header: Header) -> None:
            soon(self._announce, header)

        def job_changed(proposal_id: str) -> None:
            soon(self._wake, proposal_id)

        instance.store.on_change, instance.runner.on_job = changed, job_changed

    def attach(self, connection: Connection) -> None:
        """Call this before reading the queue. A change may then be sent twice, but is never missed or sent early."""
        self._notifier.forget()
        if connection not in self.approvers:
            self.approvers[connection] = []
            connection.on_close.append(lambda: self.approvers.pop(connection))
            connection.after_reply(lambda: self._release(connection))

    def _release(self, connection: Connection) -> None:
        held, self.approvers[connection] = self.approvers[connection], None
        for message in held or ():
            connection.send(message)

    @contextmanager
    def watching(self, proposal_id: str) -> Iterator[anyio.Event]:
        """Enter before looking at the proposal, so that no change slips between the look and the wait."""
        self._watchers[proposal_id].add(changed := anyio.Event())
        try:
            yield changed
        finally:
            self._watchers[proposal_id].discard(changed)
            if not self._watchers[proposal_id]:
                del self._watchers[proposal_id]

    def _wake(self, proposal_id: str) -> None:
        for changed in self._watchers.get(proposal_id, ()):
            changed.set()

    def _announce(self, header: Header) -> None:
        self._wake(header["id"])
        message = notification("queue.changed", header)
        for approver, held in self.approvers.items():
            (approver.send if held is None else held.append)(message)
        if not self.approvers:
            self._notifier.note(header)
