"""One session of the approver: going from proposal to proposal, and waiting in between."""

import asyncio
import io
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from sentinel.protocol.errors import SentinelError, WrongState
from sentinel.protocol.messages import Proposal, State
from sentinel.protocol.text import count, short_id
from sentinel_client.approver import outcomes
from sentinel_client.approver.after_approval import follow, rescue
from sentinel_client.approver.choice import Choice
from sentinel_client.approver.context import Context
from sentinel_client.approver.display import Display
from sentinel_client.approver.keyboard import Keyboard, Leaving
from sentinel_client.approver.link import DECIDED_BUT_OPEN, STUCK, Link
from sentinel_client.approver.queue import pick
from sentinel_client.approver.reviewing import Ending, Reviewing

_MOST_NOTICES = 3


def attend(socket_path: Path, only: str | None = None) -> None:
    """Returns when the person leaves, or is done with the `only` proposal."""
    assert isinstance(sys.stdout, io.TextIOWrapper)
    sys.stdout.reconfigure(errors="backslashreplace")
    # The terminal's reports of its cursor would be discarded with the type-ahead.
    os.environ["PROMPT_TOOLKIT_NO_CPR"] = "1"
    with suppress(Leaving, EOFError, KeyboardInterrupt, asyncio.CancelledError):
        asyncio.run(_attend(socket_path, only))


async def _attend(socket_path: Path, only: str | None) -> None:
    link, display = Link(socket_path), Display()
    keyboard = Keyboard(display)
    attached = asyncio.create_task(link.stay_attached(keyboard.interject))
    session = Session(Context(link, display, keyboard))
    running = asyncio.create_task(session.run_one(only) if only else session.run())
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, running.cancel)  # leaves the terminal in order
    ended, _ = await asyncio.wait([attached, running], return_when=asyncio.FIRST_COMPLETED)
    ended.pop().result()


class Session:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._link = context.link
        self._display = context.display
        self._keyboard = context.keyboard
        self._keyboard.status = self._status
        self._current: str | None = None
        self._opened: set[str] = set()  # these open only when they are picked
        self._choices: dict[str, Choice] = {}  # a proposal that is put off keeps its skips
        self._told: dict[str, State] = {}  # the proposals whose next state must be told

    async def run(self) -> NoReturn:
        await self._link.until(lambda: self._link.connected)
        wants_queue = False
        while True:
            self._current = None
            self._choices = {key: each for key, each in self._choices.items() if self._link.state(key) == "pending"}
            await self._tell_changes()
            if self._opened:  # what has come since must not overtake what is not listed yet
                await self._link.whole_queue()
            unseen = None if wants_queue else self._unseen()
            self._current = unseen or await pick(self._context, self._choices, asked_for=wants_queue)
            if self._current:
                wants_queue = await self._open(self._current)
            wants_queue = wants_queue and bool(self._link.open or not self._link.whole)

    async def run_one(self, proposal_id: str) -> None:
        await self._link.whole_queue()
        await self._open(proposal_id)
        await self._keyboard.absorb_stray_answer()  # or the shell would get it

    def _unseen(self) -> str | None:
        return next((each["id"] for each in self._link.having("pending") if each["id"] not in self._opened), None)

    async def _open(self, proposal_id: str) -> bool:
        """Returns whether the person asked for the queue."""
        self._opened.add(proposal_id)
        await self._keyboard.absorb_stray_answer()
        try:
            ending = await self._converse(await self._link.call("proposal.get", id=proposal_id))
        except WrongState:
            await self._tell_outcome(proposal_id, unasked=True)
            self._keyboard.expect_stray_answer()
            return False
        except SentinelError as error:  # one proposal's trouble must not bar the way to the others
            self._display.say(f"Proposal {short_id(proposal_id)} stays as it is: {error.message}", "bold red")
            return False
        if ending not in ("later", "queue"):
            await self._tell_outcome(proposal_id)
        return ending == "queue"

    async def _converse(self, proposal: Proposal) -> Ending:
        if proposal["state"] in STUCK:
            return "approved" if await rescue(self._context, proposal) else "later"
        ending: Ending = "approved"
        if proposal["state"] == "pending":
            ending = await Reviewing(self._context, await self._choice_of(proposal)).run()
        if ending == "approved":
            await follow(self._context, proposal["id"])
        return ending

    async def _choice_of(self, proposal: Proposal) -> Choice:
        if proposal["id"] not in self._choices:
            choice = Choice(proposal)
            await choice.resume(self._link)
            self._choices[proposal["id"]] = choice
        return self._choices[proposal["id"]]

    async def _tell_outcome(self, proposal_id: str, *, unasked: bool = False) -> None:
        proposal: Proposal = await self._link.call("proposal.get", id=proposal_id)
        verdict = proposal["verdict"]
        if unasked and verdict and proposal_id not in self._told and proposal["approver_pid"] != os.getpid():
            answer = f"{verdict.lower()} by process {proposal['approver_pid']}"
            self._display.say(f"Proposal {short_id(proposal['id'])} was answered elsewhere: {answer}.", "bold yellow")
        self._display.show(outcomes.outcome(proposal))
        if proposal["state"] in STUCK:
            self._display.say("Ways out: pick it from the `queue`, then `keep` or `rollback`.")
        if proposal["state"] in DECIDED_BUT_OPEN:
            self._told[proposal_id] = proposal["state"]
        else:
            self._told.pop(proposal_id, None)
        # The notification of this state may be behind the answer.
        await self._link.until(lambda: self._link.state(proposal_id) == self._told.get(proposal_id), 1)

    async def _tell_changes(self) -> None:
        moved = [each for each, state in self._told.items() if self._link.state(each) != state]
        stuck = {each["id"]: each["state"] for each in self._link.having(*STUCK) if each["id"] not in self._told}
        self._told |= stuck
        for proposal_id in [*moved, *list(stuck)[:_MOST_NOTICES]]:
            await self._tell_outcome(proposal_id)
        if len(stuck) > _MOST_NOTICES:
            self._display.say(f"The `queue` has {count(len(stuck) - _MOST_NOTICES, 'more stuck proposal')}.", "yellow")

    def _status(self) -> str:
        others = {
            name: sum(each["id"] != self._current for each in self._link.having(*states))
            for name, states in (("more waiting", ("pending",)), ("stuck", STUCK))
        }
        counts = ", ".join(f"{number:,} {name}" for name, number in others.items() if number)
        return f"[queue: {counts}] " if counts and self._current and self._link.whole else ""
