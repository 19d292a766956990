"""Whose later work stands in an undo's way."""

import os
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime

from sentinel.engine.volumes import lineage
from sentinel.history.deeds import Deed
from sentinel.protocol.messages import timestamp
from sentinel.protocol.text import short_id, show_time


class Blame:
    def __init__(self, staying: Sequence[Deed], *, confined: bool) -> None:
        """A confined Claw's `staying` are its own alone, so all others' work looks the same to it."""
        self._confined = confined
        self._at: dict[str, list[Deed]] = defaultdict(list)
        self._changing: dict[int, list[Deed]] = defaultdict(list)  # by the inode of a hard-linked file
        for deed in staying:
            for inode, changes in (deed.linked or {}).items():
                self._changing[inode] += [deed] * changes
            for path in deed.paths:
                self._at[path].append(deed)

    def whose(self, path: str, after: Deed | None = None) -> str:
        """A clause to follow the complaint, or nothing."""
        later = self._later(path, after)
        with suppress(OSError):
            later += (deed for deed in self._changing[os.lstat(path).st_ino] if not after or deed.order > after.order)
        latest, changed = max(later, key=lambda deed: deed.order, default=None), None
        with suppress(OSError, OverflowError, ValueError):
            info = os.lstat(path)
            changed = timestamp(datetime.fromtimestamp(info.st_mtime, UTC))
            if not latest and after and changed < after.run.ran_at:  # its mode has changed, or it was moved here
                changed = timestamp(datetime.fromtimestamp(info.st_ctime, UTC))
        if latest and (not changed or changed <= latest.run.ran_at):
            return _by(latest)
        if not changed:
            return ""
        return (
            f", by {'someone else' if self._confined else 'you or a program outside Sentinel'} at {show_time(changed)}"
        )

    def mover(self, path: str, after: Deed) -> str:
        return next((_by(deed) for deed in self._later(path, after) if deed.moves), "")

    def remover(self, path: str, after: Deed) -> str:
        """For a file that is not there, or whose name another has taken."""
        later = self._later(path, after)
        return (
            f", after a change{_by(later[-1]).removeprefix(',')}"
            if later and (after.only_sets_modes or not os.path.lexists(path))
            else ""
        )

    def _later(self, path: str, after: Deed | None) -> list[Deed]:
        found = (
            deed
            for each in lineage(path)
            for deed in self._at.get(each, ())
            if (not after or deed.order > after.order) and (each == path or not deed.only_sets_modes)
        )
        return sorted(found, key=lambda deed: deed.order)


def _by(deed: Deed) -> str:
    who = "you" if deed.record.body.proposer == "person" else deed.record.body.name
    return f", by {who} at {show_time(deed.run.ran_at)} (operation {deed.index} of proposal {short_id(deed.run.id)})"
