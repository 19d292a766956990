"""Which operations are in effect after a rollback has failed. It only reads."""

import errno
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress

from sentinel.engine.execute.journal import CURSOR, Journal, Stage
from sentinel.engine.execute.kernel import Kernel
from sentinel.engine.execute.steps import Unsure, coalesced_into

InEffect = dict[int, bool | None]  # by operation; None if it is in effect in part, or may be


def find_cursor(stage: Stage, kernel: Kernel) -> int:
    """Returns the wave that a stage's cursor names. It was durable before the journal, so without it this is another
    disk.
    """
    waves = [int(found[1]) for found in map(CURSOR.fullmatch, kernel.listdir(stage.folder)) if found]
    if len(waves) != 1:
        raise OSError(errno.ENOENT, "It has more than one cursor" if waves else "Its cursor is missing")
    return waves[0]


def operations_in_effect(journal: Journal, kernel: Kernel, reached: int, ops: Collection[int]) -> InEffect:
    """Look at the disks to tell which of these operations are in effect.

    Where the answer is not None, no slot that the operation would leave as litter holds anyone else's work.
    """
    cursors: dict[int, int] = {}
    for volume, stage in enumerate(journal.stages):
        with suppress(OSError):
            cursors[volume] = find_cursor(stage, kernel)
    waves = {position: wave for wave, positions in journal.spans() for position in positions}

    def is_applied(position: int) -> bool | None:
        step = journal.steps[position]
        if position >= reached:
            return False
        if (cursor := cursors.get(step.volume)) is None:
            return None
        return step.is_applied(kernel) if waves[position] == cursor else waves[position] < cursor

    answers: dict[int, set[bool | None]] = defaultdict(set)
    for position, step in enumerate(journal.steps):
        if step.op not in ops:
            continue
        head = coalesced_into(step)
        try:
            answer = is_applied(position if head is None else head)
        except Unsure:
            answers[step.op] |= {True, False}
            continue
        except OSError:
            answer = None
        if answer is None:
            answers[step.op].add(True if step.op in journal.intact else None)
        elif not getattr(step, "implied", False):  # a parent folder that is left is not the operation
            answers[step.op].add(answer)
    return {op: None if len(answers[op]) > 1 else next(iter(answers[op]), False) for op in ops}
