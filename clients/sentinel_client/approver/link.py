"""The approver's view of the daemon: which proposals are open, kept up to date through restarts."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import aclosing, suppress
from pathlib import Path
from typing import Any, NoReturn

from sentinel.protocol.messages import Header, State
from sentinel_client.sdk import asynchronous
from sentinel_client.sdk.flows import OnEvent
from sentinel_client.sdk.wire import DaemonUnavailable

STUCK: tuple[State, ...] = ("awaiting_claw", "rollback_failed")
DECIDED_BUT_OPEN: tuple[State, ...] = ("executing", *STUCK)
_SECONDS_BETWEEN_TRIES = 0.25
_FIRST_LISTED = 50
_SECONDS_TO_DRAW = 0.3


class Link:
    def __init__(self, socket_path: Path) -> None:
        self.open: dict[str, Header] = {}  # the pending ones in the order in which they came
        self.connected = False
        self.whole = False  # until then, `open` lacks all but the oldest of those that were pending at the start
        self._whole_wanted = asyncio.Event()
        self._socket = socket_path
        self._changed = asyncio.Event()

    def state(self, proposal_id: str) -> State | None:
        """None once the proposal has ended."""
        return self.open[proposal_id]["state"] if proposal_id in self.open else None

    def having(self, *states: State) -> list[Header]:
        return [header for header in self.open.values() if header["state"] in states]

    def want_whole_queue(self) -> None:
        """The first briefing does not wait for a long queue, which is fetched once there is something to read."""
        if not self.whole:
            asyncio.get_running_loop().call_later(_SECONDS_TO_DRAW, self._whole_wanted.set)

    async def whole_queue(self) -> None:
        self._whole_wanted.set()
        await self.until(lambda: self.whole)

    async def until(self, condition: Callable[[], object], at_most_seconds: float | None = None) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(at_most_seconds):
                while not condition():
                    await self._changed.wait()

    async def call(self, method: str, on_event: OnEvent | None = None, /, **params: Any) -> Any:
        """Waits while the daemon is away. Asking again is safe: the first answer wins, and a digest binds it."""
        while True:
            try:
                return await asynchronous.call(self._socket, method, on_event, **params)
            except DaemonUnavailable:
                await asyncio.sleep(_SECONDS_BETWEEN_TRIES)

    async def stay_attached(self, tell: Callable[[str], Awaitable[None]]) -> NoReturn:
        """Raises DaemonUnavailable only if there is no daemon to begin with."""
        again = False
        while True:
            try:
                if not again:
                    await self._attach_briefly()
                await self._attach(tell if again else None)
            except DaemonUnavailable:
                if self.connected:
                    self.connected, again = False, True
                    await tell("The daemon has stopped. Waiting for it to come back.")
                elif not again:
                    raise
            await asyncio.sleep(_SECONDS_BETWEEN_TRIES)

    async def _attach_briefly(self) -> None:
        """Attaches with only the start of the queue, and returns when the whole queue is needed."""

        async def more_is_wanted() -> None:
            await self._whole_wanted.wait()
            await self.until(lambda: self.connected and not self.whole)

        tasks = [asyncio.create_task(self._attach(None, _FIRST_LISTED)), asyncio.create_task(more_is_wanted())]
        try:
            (await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED))[0].pop().result()
        finally:
            for task in tasks:
                task.cancel()

    async def _attach(self, tell: Callable[[str], Awaitable[None]] | None, limit: int | None = None) -> None:
        changes: list[Header] = []  # some may overtake the answer
        async with aclosing(asynchronous.exchange(self._socket, "approver.attach", {"limit": limit})) as messages:
            async for message in messages:
                if message.notification is None:
                    headers = [*await self._decided_but_open(), *message.value["pending"]]
                    self.open, self.connected = {header["id"]: header for header in headers}, True
                    self.whole = not limit or len(message.value["pending"]) < limit
                    if tell:
                        await tell("The daemon is back.")
                elif message.notification == "queue.changed":
                    changes.append(message.value)
                if self.connected:
                    self._apply(changes)
                    changes.clear()

    async def _decided_but_open(self) -> list[Header]:
        headers: list[Header] = []
        for state in DECIDED_BUT_OPEN:
            listed = await asynchronous.call(self._socket, "proposal.list", state=state, limit=10_000)
            headers += reversed(listed["proposals"])
        return headers

    def _apply(self, changes: list[Header]) -> None:
        for header in changes:
            if header["state"] in ("pending", *DECIDED_BUT_OPEN):
                self.open[header["id"]] = header
            else:
                self.open.pop(header["id"], None)
        self._changed.set()
        self._changed = asyncio.Event()
