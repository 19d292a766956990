"""Whose later work stands in an undo's way. Each method returns a clause to follow the complaint, or nothing."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from sentinel.engine.volumes import self_and_parents
from sentinel.history.operations import Operation, in_order
from sentinel.protocol.messages import timestamp
from sentinel.protocol.text import short_id, show_time


class Blame:
    def __init__(self, staying: Sequence[Operation], *, confined: bool) -> None:
        """For a confined Claw, `staying` holds only its own operations. It is not told who else changed a file."""
        self._stranger = "someone else" if confined else "you or a program outside Sentinel"
        self._at: dict[str, list[Operation]] = defaultdict(list)
        self._in_place: dict[int, list[Operation]] = defaultdict(list)  # by the inode of a hard-linked file
        for operation in staying:
            for inode, in_place in (operation.linked or {}).items():
                if in_place:
                    self._in_place[inode].append(operation)
            for path in operation.paths:
                self._at[path].append(operation)

    def whose(self, path: str, after: Operation | None = None) -> str:
        """For a file that has been changed: the last plan that changed it, unless the file is newer than that."""
        later, changed = self._later(path, after), None
        with suppress(OSError, OverflowError, ValueError):
            info = os.lstat(path)
            later += (each for each in self._in_place[info.st_ino] if not after or each.order > after.order)
            changed = timestamp(datetime.fromtimestamp(info.st_mtime, UTC))
            if not later and after and changed < after.run.ran_at:  # its mode has changed, or it was moved here
                changed = timestamp(datetime.fromtimestamp(info.st_ctime, UTC))
        latest = in_order(later)[-1] if later else None
        if latest and (not changed or changed <= latest.run.ran_at):
            return f", {_by(latest)}"
        return f", by {self._stranger} at {show_time(changed)}" if changed else ""

    def mover(self, path: str, after: Operation) -> str:
        return next((f", {_by(operation)}" for operation in self._later(path, after) if operation.moves), "")

    def remover(self, path: str, after: Operation) -> str:
        """For a file that is not there, or whose name another has taken."""
        later = self._later(path, after)
        if later and (after.only_sets_attributes or not os.path.lexists(path)):
            return f", after a change {_by(later[-1])}"
        return ""

    def _later(self, path: str, after: Operation | None) -> list[Operation]:
        return in_order(
            operation
            for each in self_and_parents(path)
            for operation in self._at.get(each, ())
            if (not after or operation.order > after.order) and (each == path or not operation.only_sets_attributes)
        )


def _by(operation: Operation) -> str:
    body, run = operation.record.body, operation.run
    who = "you" if body.proposer == "person" else body.name
    return f"by {who} at {show_time(run.ran_at)} (operation {operation.index} of proposal {short_id(run.id)})"
