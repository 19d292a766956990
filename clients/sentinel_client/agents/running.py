"""Running an agent in a draft, from choosing the draft to the last proposal."""

import os
import shlex
import signal
import tempfile
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import NoReturn

from sentinel.protocol.errors import InvalidParams, SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.text import escape, listed, quoted
from sentinel_client.agents import channel
from sentinel_client.agents.hosts import HOSTS, Host
from sentinel_client.agents.outcomes import Outcomes
from sentinel_client.agents.turns import Turns
from sentinel_client.commands import asking, outcome
from sentinel_client.drafts import placing, proposing, running, telling
from sentinel_client.drafts.store import Draft
from sentinel_client.network.gateway import PROXY_VARIABLE
from sentinel_client.sandbox.keys import parse_key
from sentinel_client.sandbox.setup import Command
from sentinel_client.sandbox.variables import looks_secret
from sentinel_client.sandbox.view import DESKTOP_VARIABLES
from sentinel_client.sdk.wire import DaemonUnavailable

_KILLED = {128 + number for number in (signal.SIGHUP, signal.SIGKILL, signal.SIGTERM)}
_NOT_STARTED = (126, 127)


class Agent:
    """One run. `command` is as the person gave it, and `passed` has the names of --env.

    `options` are the words that a later run needs again. A `preview` proposes nothing, and so it has no hooks or key.
    """

    def __init__(
        self,
        places: Locations,
        command: Command,
        name: str | None,
        passed: Collection[str],
        key: str | None,
        options: Collection[str],
        *,
        preview: bool,
    ) -> None:
        self._command, self._key, self._options, self._is_preview = command, key, options, preview
        self._program = os.path.basename(command.argv[0])
        self._host = HOSTS.get(self._program)
        self._withheld = _secrets(command, {*passed, *(self._host.keys if self._host else ())})
        self._kept = proposing.kept(places)
        self._draft = Draft(places, running.new_name(command.claw_id) if name is None else name)
        self._outcomes = Outcomes(places, command.claw_id, os.getcwd())
        self._turns = Turns(self._draft, self._host.title if self._host else "", parse_key(key), self._outcomes)

    def run(self, folders: Collection[str]) -> running.Ran:
        with ExitStack() as stack:
            stack.enter_context(outcome.refusals())
            self._check_draft()
            command = replace(self._command, variables=dict.fromkeys(self._withheld))
            on_start = None
            if host := self._host:
                _refuse_whole_home(folders)
                allow = command.allow if command.network else [*host.hosts, *command.allow]
                command = replace(command, allow=allow, variables={**host.variables, **command.variables})
            if host and not self._is_preview:
                command = stack.enter_context(self._hooked(host, command))
                on_start = stack.enter_context(self._turns.watching())
            if not self._is_preview:
                for line in self._greeting():
                    telling.say(line)
            if self._withheld:
                telling.say(
                    f"Not passed on without --env, since they look like secrets: {listed(self._withheld, 5, escape)}"
                )
            ran = running.run(
                self._draft,
                command,
                folders,
                lasting=True,
                say=telling.say,
                on_start=on_start,
                on_key=None if self._is_preview else self._turns.review,
                key=self._key,
            )
        if on_start and ran.code not in (*_KILLED, *_NOT_STARTED):
            self._turns.tell_of_missing_hooks()
        return ran

    def finish(self, code: int, *, no_wait: bool, as_json: bool) -> NoReturn:
        """Propose all that is left. After a kill, or a failure with nobody to ask, do not wait for the answer."""
        if self._is_preview:
            telling.preview(self._draft, code)
        is_cut_off = code in _KILLED or (code != 0 and not asking.can_ask())
        try:
            telling.finish(self._draft, code, no_wait=no_wait or is_cut_off, as_json=as_json)
        except DaemonUnavailable:
            is_cut_off = True
            raise
        finally:
            self._outcomes.leave(self._draft.record.proposals)
            if is_cut_off and self._draft.exists():
                name = self._draft.name
                telling.say(f"No work is lost. Go on with `{self._resuming(name)}` or `sentinel draft propose {name}`.")

    def _check_draft(self) -> None:
        """A kept draft must be this Claw's, or the host's login and history would be proposed as changes."""
        draft = self._draft
        if not draft.exists():
            return
        draft.load()
        if draft.is_running():
            raise InvalidParams(
                f'the draft "{draft.name}" is running. Join it with `sentinel try --draft {draft.name} -- COMMAND`.'
            )
        if self._host and not draft.record.lasting:
            raise InvalidParams(
                f'the draft "{draft.name}" was begun without --claw, so it cannot keep the files of an agent apart. '
                "Land it first, or leave --draft out."
            )
        if draft.record.claw_id != self._command.claw_id:
            owner = shlex.quote(escape(draft.record.claw_id))
            raise InvalidParams(f'the draft "{draft.name}" belongs to another Claw. Add --claw {owner} to go on in it.')

    @contextmanager
    def _hooked(self, host: Host, command: Command) -> Iterator[Command]:
        """The hooks' files lie in the draft's folder, so that they go with it even if this process is killed."""
        self._draft.folder.mkdir(0o700, parents=True, exist_ok=True)
        try:
            with tempfile.TemporaryDirectory(prefix="hooks-", dir=self._draft.folder) as temporary:
                arguments, files = host.hooked(command.argv[1:], Path(temporary))
                handlers = {"start": self._turns.start, "end": self._turns.end}
                with channel.serving(Path(temporary), host.start_event, handlers):
                    yield replace(command, argv=[command.argv[0], *arguments], shown=command.argv, files=files)
        finally:
            with suppress(OSError):  # it is empty only if the draft never began
                self._draft.folder.rmdir()

    def _greeting(self) -> Iterator[str]:
        """It names the way to go on beforehand, because a process that is killed can say nothing."""
        name, key = self._draft.name, parse_key(self._key)
        review = f"Press {key}" if key else f"Run `sentinel draft propose {name}`"
        yield f'Sentinel: {quoted(self._program)} works in the draft "{name}". {review} to review what is new.'
        yield f"If it is cut off, go on with `{self._resuming(name)}`."
        if not self._host:
            yield f"It gets no hooks, since it is none of {', '.join(HOSTS)}. To sync: `sentinel draft sync {name}`."
        for draft in self._kept:
            with suppress(SentinelError):
                draft.load()
                is_alike = (draft.record.claw_id, draft.record.cwd) == (self._command.claw_id, os.getcwd())
                if is_alike and draft.name != name and not draft.is_running():
                    yield f"Earlier work is kept in another draft. To go on there: `{self._resuming(draft.name)}`."

    def _resuming(self, name: str) -> str:
        """A host's own arguments are left out, because they may hold a prompt that has been carried out."""
        argv = self._command.argv[:1] if self._host else self._command.argv
        return escape(shlex.join(["sentinel", "agent", "--draft", name, *self._options, "--", *argv]))


def _refuse_whole_home(named: Collection[str]) -> None:
    """A drafted home keeps no files for the Claw, so that takes an --in."""
    home = Path.home().resolve()

    def holds_home(folders: Iterable[str]) -> bool:
        return any(home.is_relative_to(os.path.realpath(folder)) for folder in folders)

    if not holds_home(named) and holds_home(placing.folders_for(os.getcwd(), [*map(os.path.realpath, named)])):
        raise InvalidParams(
            "from here the whole home would be drafted, and each turn would propose the agent's own login and history. "
            "Start it in a project's folder, or give --in ~ if you want that."
        )


def _secrets(command: Command, passed: Collection[str]) -> list[str]:
    """The variables to withhold. The sandbox itself sees to those of the desktop, and to those of its proxy."""
    return sorted(
        name
        for name, value in os.environ.items()
        if looks_secret(name, value)
        and name not in (*passed, *DESKTOP_VARIABLES)
        and (command.network or not PROXY_VARIABLE.fullmatch(name))
    )
