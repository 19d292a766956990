"""Applying a journal, and unwinding it. The same unwinding serves an error, a restart and a Claw's failure."""

import errno
import os
from collections.abc import Callable, Collection
from dataclasses import dataclass, field

from sentinel.engine.execute.inspection import find_cursor, operations_in_effect
from sentinel.engine.execute.journal import Journal, Stage
from sentinel.engine.execute.kernel import Kernel
from sentinel.engine.execute.steps import Append, Declined, InPlace, Move, Place, Step, Unsure, coalesced_into
from sentinel.engine.volumes import self_and_parents
from sentinel.protocol.text import show_path


class Failure(Exception):
    """A transaction cannot go on. Steps from position `reached` on are certainly not in effect."""

    def __init__(self, message: str, op: int | None = None, reached: int = 0) -> None:
        super().__init__(message)
        self.message = message
        self.op = op
        self.reached = reached
        self.below = 0  # as in Progress


@dataclass
class Progress:
    """How far a run has come. The executor's thread writes it, and others may set `abort` to a reason to stop."""

    below: int = 0  # every operation with a lower index has been applied
    bytes_done: int = 0
    bytes_total: int = 0
    abort: str | None = None


@dataclass
class Unwound:
    reverted: set[int] = field(default_factory=set)  # operations of which something was taken back
    stuck: dict[int, str] = field(default_factory=dict)  # those that may still be in effect, and why
    cause: str | None = None  # what first got in the way


def describe(error: Exception, path: str) -> str:
    return f"{show_path(path)}: {error.strerror}" if isinstance(error, OSError) else str(error)


def apply(journal: Journal, kernel: Kernel, progress: Progress) -> None:
    """Run every step and make them durable, or raise Failure."""
    cursors, previous = [0] * len(journal.stages), None
    for wave, positions in journal.spans():
        kernel.forget_folders()
        for position in positions:
            step = journal.steps[position]
            progress.below = step.op
            if progress.abort:
                raise Failure(progress.abort, None, position)
            try:
                if cursors[step.volume] != wave:
                    sync = _needs_sync(step, previous)
                    _move_cursor(journal.stages[step.volume], cursors[step.volume], wave, sync, kernel)
                    cursors[step.volume] = wave
                step.apply(kernel)
                previous = step
            except (OSError, Unsure) as error:
                refused = step.atomic and isinstance(error, OSError) and error.errno != errno.EIO
                untouched = refused or isinstance(error, Declined)
                taken = isinstance(step, Move) and isinstance(error, FileExistsError)
                message = describe(error, step.destination if isinstance(step, Move) and taken else step.path)
                raise Failure(message, step.op, position if untouched else position + 1) from error
    progress.below = journal.steps[-1].op + 1 if journal.steps else 0
    sync_all(journal, kernel, reached=len(journal.steps))


def sync_all(journal: Journal, kernel: Kernel, *, reached: int) -> None:
    for volume, stage in enumerate(journal.stages):
        try:
            _sync(journal, volume, kernel)
        except OSError as error:
            raise Failure(f"could not sync {describe(error, stage.root)}", None, reached) from error


def unwind(
    journal: Journal, kernel: Kernel, reached: int, still_working: Callable[[], None], all_in_effect: bool
) -> Unwound:
    """Take back all that is in effect, durably. Trouble stops its own volume, with everything kept.

    Only with `all_in_effect` can a step that left no trace be told from one that never ran or is already reverted.
    """
    unwound = Unwound()
    cursors: dict[int, int] = {}
    stopped: dict[int, str] = {}
    held_up: dict[int, str] = {}  # operations that lie behind the trouble
    disturbed: set[int] = set()
    placed = {step.path for step in journal.steps if isinstance(step, Place)}

    def stop(volume: int, message: str) -> None:
        stopped.setdefault(volume, message)
        unwound.cause = unwound.cause or message

    def move_cursor(volume: int, wave: int, *, sync: bool) -> None:
        stage = journal.stages[volume]
        try:
            if volume not in stopped:
                _move_cursor(stage, cursors[volume], wave, sync, kernel)
                cursors[volume] = wave
        except OSError as error:
            stop(volume, describe(error, stage.folder))

    def revert(step: Step) -> None:
        still_working()
        if why := unwound.stuck.get(step.op) or held_up.get(step.op):
            # Half of a move between volumes: the copy may be all that is within reach.
            stop(step.volume, why)
            return
        try:
            if all_in_effect:
                _require_in_place(step, placed, kernel)
            if step.revert(kernel):
                unwound.reverted.add(step.op)
        except (OSError, Unsure) as error:
            if isinstance(error, OSError):
                disturbed.add(step.op)
            unwound.stuck[step.op] = describe(error, step.path)
            stop(step.volume, unwound.stuck[step.op])

    kernel.forget_folders()
    for volume, stage in enumerate(journal.stages):
        try:
            cursors[volume] = find_cursor(stage, kernel)
        except OSError as error:
            cursors[volume] = len(journal.waves)
            stop(volume, f"the disk at {show_path(stage.root)} is away or failing ({describe(error, stage.folder)})")

    previous = None
    for wave, positions in reversed(journal.spans()):
        steps = [journal.steps[position] for position in reversed(positions) if position < reached]
        if not steps or wave > cursors[volume := steps[0].volume]:
            continue
        kernel.forget_folders()
        move_cursor(volume, wave, sync=_needs_sync(steps[0], previous))
        previous = steps[0]
        if volume in stopped:
            for step in steps:
                held_up.setdefault(step.op, f"not taken back, because {stopped[volume]}")
        else:
            for step in steps:
                revert(step)

    for volume, stage in enumerate(journal.stages):
        move_cursor(volume, 0, sync=False)
        try:
            _sync(journal, volume, kernel)
        except OSError as error:
            stop(volume, f"could not sync {describe(error, stage.root)}")
            for step in journal.steps[:reached]:
                if step.volume == volume:
                    unwound.stuck.setdefault(step.op, held_up.get(step.op, stopped[volume]))

    if unwound.cause:
        if all_in_effect:
            journal.intact = {step.op for step in journal.steps}
        journal.intact -= unwound.reverted | disturbed
        _add_held_up(unwound, held_up, journal, kernel, reached)
    return unwound


def _add_held_up(unwound: Unwound, held_up: dict[int, str], journal: Journal, kernel: Kernel, reached: int) -> None:
    """Mark as stuck the operations that the rollback did not reach and that may be in effect, with those coalesced into
    them.
    """
    for step in journal.steps:
        if (head := coalesced_into(step)) is not None:
            op = journal.steps[head].op
            if op in unwound.reverted:
                journal.intact.discard(step.op)
            if why := unwound.stuck.get(op) or held_up.get(op):
                held_up.setdefault(step.op, why)
    for op, applied in operations_in_effect(journal, kernel, reached, held_up).items():
        if applied is not False:
            unwound.stuck.setdefault(op, held_up[op])


def _require_in_place(step: Step, placed: Collection[str], kernel: Kernel) -> None:
    """Raise Unsure if a step's entry was moved or replaced. One that the plan made may simply have been removed."""
    if step.was_moved_away(kernel):
        path = step.destination if isinstance(step, Move) else step.path
        missing = [each for each in self_and_parents(path) if each != "/" and not kernel.lstat(each)]
        if not missing or missing[-1] not in placed:
            raise Unsure(f"{show_path(path)} has been moved or replaced by something else")


def _needs_sync(step: Step, previous: Step | None) -> bool:
    """Whether to sync before this step's wave, because a file's data could reach the disk ahead of the cursor.

    One sync serves a run of appends, since appended data counts only once the file's length has followed.
    """
    in_a_run = isinstance(step, Append) and isinstance(previous, Append) and step.volume == previous.volume
    return isinstance(step, InPlace) and not in_a_run


def _move_cursor(stage: Stage, old: int, new: int, sync: bool, kernel: Kernel) -> None:
    if old != new:
        kernel.rename(stage.cursor(old), stage.cursor(new))
    if sync:
        kernel.syncfs(stage.folder)


def _sync(journal: Journal, volume: int, kernel: Kernel) -> None:
    stage = journal.stages[volume]
    kernel.forget_folders()
    kernel.syncfs(stage.folder)
    if stage.native:
        return
    # syncfs may not reach a FUSE or network server, but fsync does.
    steps = [step for step in journal.steps if step.volume == volume]
    folders = {os.path.dirname(name) for step in steps for name in step.names() or [step.path]}
    files = {step.path for step in steps if isinstance(step, InPlace)}
    for path in sorted({stage.folder, os.path.dirname(stage.folder), *folders, *files}):
        try:
            with kernel.opened(path) as descriptor:
                kernel.fsync(descriptor)
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EACCES, errno.EINVAL):
                raise
