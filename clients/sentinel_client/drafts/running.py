"""Running a command on a draft, or beside the one that already runs there."""

import os
import re
import shlex
import time
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import click

from sentinel.merge.entries import is_within
from sentinel.protocol.errors import InvalidParams, SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.messages import Confinement
from sentinel.protocol.text import clip
from sentinel_client.drafts import files, outcomes, placing, proposing, repositories, syncing
from sentinel_client.drafts.recording import Walk
from sentinel_client.drafts.store import Draft, Record, boot
from sentinel_client.sandbox import control, session
from sentinel_client.sandbox.hiding import patterns_among
from sentinel_client.sandbox.layout import hidden_paths
from sentinel_client.sandbox.setup import Command, Ending, Storage

Say = Callable[[str], None]

_MOST_COMMANDS = 200
_SECONDS_BETWEEN_LOOKS = 0.05


class Ran(NamedTuple):
    code: int
    has_joined: bool = False  # another command had the draft running, and still sees to it


def new_name(claw_id: str) -> str:
    stem = re.sub(r"\W+", "-", claw_id).strip("-")[:30] or "draft"
    return f"{stem}-{os.urandom(3).hex()}"


def claw_for(places: Locations, name: str | None, asked: str | None, program: str) -> tuple[str, bool]:
    """Return the Claw that a command acts as, and whether its own files last. A kept draft keeps its Claw."""
    if name is not None and (draft := Draft(places, name)).exists():
        draft.load()
        if asked not in (None, draft.record.claw_id):
            raise click.UsageError(f'the draft "{name}" belongs to another Claw; leave --claw out to go on in it')
        return draft.record.claw_id, draft.record.lasting
    return asked or os.path.basename(program.rstrip("/"))[:200] or "command", bool(asked)


def run(
    draft: Draft,
    command: Command,
    named_folders: Collection[str],
    *,
    lasting: bool,
    say: Say,
    on_start: Callable[[Say], None] | None = None,
    on_key: Callable[[], None] | None = None,
    key: str | None = None,
) -> Ran:
    """Run a command in a draft, which need not exist yet, or join it if it runs. `named_folders` are those of --in."""
    if not os.stat(".").st_nlink:
        raise SentinelError("nothing was run: the current folder has been deleted")
    named = [os.path.realpath(folder) for folder in named_folders]
    confinement = proposing.confine(draft.places, command.claw_id, named or [os.getcwd()])
    with ExitStack() as running, ExitStack() as turn:
        while True:
            turn.enter_context(draft.turn(begin=Record(command.claw_id, lasting, files.now_ns())))
            if draft.is_running():
                _check_may_join(draft, command, named)
                turn.close()
                with suppress(control.NotRunning):
                    return Ran(control.join(draft.folder, command.argv), has_joined=True)
                time.sleep(_SECONDS_BETWEEN_LOOKS)  # it has just ended
            elif not outcomes.wait_while_it_runs(draft):
                break
            turn.close()

        def started(say_inside: Say) -> None:
            if_not_started.pop_all()
            turn.close()
            walk.start()
            if on_start:
                on_start(say_inside)

        with ExitStack() as if_not_started:
            if_not_started.callback(_take_back, draft, list(draft.record.commands))
            command, storage, walk = _prepare(draft, command, named, confinement, say)
            began_ns = draft.record.ran_ns
            running.enter_context(draft.running())
            ending = session.run(draft.places, confinement, command, storage, on_start=started, on_key=on_key, key=key)
        draft.walked = {began_ns: walk.stop()}
        with draft.turn():
            _note_ending(draft, ending, say)
            running.close()
        return Ran(ending.code)


def _check_may_join(draft: Draft, command: Command, named: Collection[str]) -> None:
    record = draft.record
    is_covered = all(any(is_within(folder, top) for top in (*record.copies, *record.overlaid)) for folder in named)
    asks_more = command.readable or command.network or command.allow or command.ports
    if asks_more or command.files or not is_covered or not set(command.hide) <= set(record.hide):
        raise InvalidParams(
            f'the draft "{draft.name}" is running, and a command that joins it has the sandbox of the first. '
            "Give no other option than --draft."
        )


def _prepare(
    draft: Draft, command: Command, named: list[str], confinement: Confinement, say: Say
) -> tuple[Command, Storage, Walk]:
    """Bring the draft up to date, give it the folders of this command, and begin to record their base."""
    record, cwd = draft.record, os.getcwd()
    folders = list(dict.fromkeys([*record.folders, *placing.folders_for(cwd, named)]))
    tops = placing.with_repositories(folders)
    # What was hidden once is not in a copy, and so it stays hidden.
    command = replace(command, hide=list(dict.fromkeys([*record.hide, *command.hide])))
    asked_for = [*map(Path, {*folders, *tops})]
    hidden = hidden_paths(draft.places, confinement, command, asked_for)
    record.hide_patterns = list(
        dict.fromkeys([*record.hide_patterns, *confinement["hide"], *patterns_among(command.hide)])
    )
    if record.commands:
        record.proposed_whole = False  # or a landing during the sync would discard the draft
        for line in outcomes.sync(draft).lines():
            say(line)
    record.folders, record.hide, record.cwd = folders, list(command.hide), cwd
    record.hidden = sorted({*record.hidden, *map(str, hidden)})
    git_entries, remarks = placing.add(draft, tops, wants_copy=command.long_lived)
    for line in [*remarks, *repositories.out_of_reach(tops, lasting=record.lasting)]:
        say(line)

    draft.forget("listed")
    draft.forget("start")
    record.commands = [*record.commands[-_MOST_COMMANDS:], clip(shlex.join(command.shown or command.argv), 1000)]
    record.ran_ns, record.exit_code, record.unsynced_in = files.now_ns(), None, boot()
    record.still_running = []
    draft.save()
    walk = Walk(draft, record.overlaid, {*record.hidden, *record.copies})
    syncing.record_repositories(draft, [*git_entries, *(path for path in walk.entries if path.endswith("/.git"))])
    copies = {Path(top): Path(copy) for top, copy in draft.copies.items()}
    storage = Storage(draft.name, draft.folder, [*map(Path, record.overlaid)], copies, record.lasting, asked_for)
    return command, storage, walk


def _take_back(draft: Draft, commands: list[str]) -> None:
    """Remove a command that never started from the record. A new draft is discarded."""
    with suppress(OSError, SentinelError):
        if not commands:
            draft.discard()
        elif draft.record.commands != commands:
            draft.record.commands, draft.record.exit_code = commands, 0
            draft.save()


def _note_ending(draft: Draft, ending: Ending, say: Say) -> None:
    record = draft.record
    record.exit_code = ending.code
    record.still_running = list(ending.still_running)
    record.half_written = list(ending.half_written)
    record.network = outcomes.joined(record.network, ending.network)
    record.claws_own = proposing.claws_own(draft)
    try:
        draft.save()
    except OSError:
        say(f'The draft "{draft.name}" is kept, and counts as unfinished.')
        raise
