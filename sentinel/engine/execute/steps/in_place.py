"""The steps that change how a file ends, without replacing it."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from sentinel.engine.execute.kernel import Kernel
from sentinel.engine.execute.steps import tails
from sentinel.engine.execute.steps.base import Declined, SlotStep, Unsure
from sentinel.engine.execute.steps.tails import Tail
from sentinel.protocol.text import show_path

_CANNOT_RENAME = (errno.EACCES, errno.EPERM, errno.EBUSY, errno.EXDEV, errno.ENOSPC, errno.EDQUOT)


@dataclass(slots=True)
class InPlace(SlotStep):
    """The slot holds the bytes that end the file, from `offset` on, on one side of the step."""

    offset: int = 0
    mtime_before: int | None = None
    mtime_after: int | None = None

    atomic = False
    time_fields = ("mtime_before", "mtime_after")

    def names(self) -> None:
        return None

    @property
    def _aside(self) -> str:
        """Where the file stands while it is cut. It is no slot, so it is never swept."""
        return f"{self.slot}.aside"

    def _require_within_reach(self, kernel: Kernel) -> None:
        if kernel.lstat(self._aside):
            raise self._taken(self._aside)

    def _tail(self, kernel: Kernel, path: str | None = None) -> Tail:
        return tails.compare(kernel, path or self.path, self.offset, self.slot)

    def _append(self, kernel: Kernel) -> int:
        """Returns where the slot's bytes landed."""
        starts, length = set(), 0
        with kernel.opened(self.slot) as source, kernel.opened(self.path, os.O_WRONLY | os.O_APPEND) as file:
            for piece in tails.pieces(source):
                kernel.write(file, piece)
                length += len(piece)
                starts.add(os.lseek(file, 0, os.SEEK_CUR) - length)
                if len(starts) > 1:
                    raise self._shared()
        return starts.pop()

    def _shared(self) -> Unsure:
        return Unsure(f"something else has appended to {show_path(self.path)} as well")

    def _cut(self, kernel: Kernel, seen: os.stat_result, tail: Tail, mtime: int | None) -> bool:
        """Cut the file at the offset, unless it has changed since it was `seen`. Returns whether it was cut."""
        with self._out_of_reach(kernel) as path:
            with kernel.opened(path, os.O_WRONLY) as file:
                if seen.st_size - self.offset <= tails.PIECE and self._tail(kernel, path) is not tail:
                    return False
                now = os.fstat(file)
                if (now.st_size, now.st_mtime_ns) != (seen.st_size, seen.st_mtime_ns):
                    return False
                kernel.truncate(file, self.offset)
            _set_mtime(kernel, path, mtime)
        return True

    @contextmanager
    def _out_of_reach(self, kernel: Kernel) -> Iterator[str]:
        """Rename the file aside for the block, and yield its path. One that cannot be renamed stays where it is."""
        path = self._aside
        try:
            kernel.rename(self.path, path)
        except OSError as error:
            if error.errno not in _CANNOT_RENAME:
                raise
            path = self.path
        try:
            yield path
        finally:
            self._bring_within_reach(kernel)

    def _bring_within_reach(self, kernel: Kernel) -> None:
        if kernel.lstat(self._aside):
            self._put_back(kernel, self._aside)


@dataclass(slots=True)
class Append(InPlace):
    mtime_left: int | None = None  # what the file had once this step had run
    coalesced_into: int | None = None
    linked: Sequence[int] = ()

    @property
    def keeps(self) -> None:
        return None

    def apply(self, kernel: Kernel) -> None:
        # Others may have appended since the simulation. The commit stores what really happened.
        if info := kernel.lstat(self.path):
            self.offset, self.mtime_before = info.st_size, info.st_mtime_ns
        self.offset = self._append(kernel)
        _set_mtime(kernel, self.path, self.mtime_after)
        if info := kernel.lstat(self.path):
            self.mtime_left = info.st_mtime_ns

    def revert(self, kernel: Kernel) -> bool:
        self._bring_within_reach(kernel)
        seen, tail = kernel.lstat(self.path), self._tail(kernel)
        if tail is Tail.NOTHING:
            _set_mtime(kernel, self.path, self.mtime_before)
        elif seen and tail in (Tail.PART, Tail.ALL):
            # The old time would hide what someone has written further up from a seal, and from a backup.
            written_since = self.mtime_left not in (None, seen.st_mtime_ns)
            if not self._cut(kernel, seen, tail, None if written_since else self.mtime_before):
                raise Unsure(self._changed())
            return True
        elif tails.occurs(kernel, self.path, self.offset, self.slot):
            raise self._shared()
        return False

    def was_moved_away(self, kernel: Kernel) -> bool:
        if not (info := kernel.lstat(self.path)):
            return True
        return info.st_size != self.offset and not tails.occurs(kernel, self.path, self.offset, self.slot)

    def is_applied(self, kernel: Kernel) -> bool | None:
        self._require_within_reach(kernel)
        return {Tail.NOTHING: False, Tail.ALL: True, Tail.MORE: True}.get(self._tail(kernel))


@dataclass(slots=True)
class Truncate(InPlace):
    """Undo an append."""

    coalesced_into: int | None = None
    linked: Sequence[int] = ()

    def apply(self, kernel: Kernel) -> None:
        seen = kernel.lstat(self.path)
        if not (seen and self._tail(kernel) is Tail.ALL and self._cut(kernel, seen, Tail.ALL, self.mtime_after)):
            raise Declined(self._changed())

    def revert(self, kernel: Kernel) -> bool:
        self._bring_within_reach(kernel)
        seen, tail = kernel.lstat(self.path), self._tail(kernel)
        if tail is Tail.MORE:
            return False
        if not seen or tail is Tail.OTHER or (tail is Tail.PART and not self._cut(kernel, seen, tail, None)):
            raise Unsure(f"{show_path(self.path)} was changed; its ending is kept at {show_path(self.slot)}")
        if tail is not Tail.ALL:
            self._append(kernel)
            with kernel.opened(self.path) as file:  # before the cursor says that it is back
                kernel.fsync(file)
        _set_mtime(kernel, self.path, self.mtime_before)
        return tail is not Tail.ALL

    def is_applied(self, kernel: Kernel) -> bool | None:
        self._require_within_reach(kernel)
        return {Tail.NOTHING: True, Tail.ALL: False, Tail.MORE: False}.get(self._tail(kernel))


def _set_mtime(kernel: Kernel, path: str, mtime: int | None) -> None:
    if mtime is not None and (info := kernel.lstat(path)) and info.st_mtime_ns != mtime:
        with suppress(PermissionError):  # only an owner may
            kernel.set_mtime(path, mtime)
