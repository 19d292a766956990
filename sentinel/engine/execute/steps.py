"""The steps that change the user's tree. Each can be applied, and reverted whether or not it was applied.

A slot is a name in Sentinel's own folder on the volume. Steps are stored as lists of their fields, so the
names of these classes and the order of their fields are part of the store's format.
"""

import errno
import os
import re
import stat
from contextlib import suppress
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, ClassVar

from sentinel.engine.execute.kernel import Kernel
from sentinel.engine.nodes import Inodes
from sentinel.engine.seals import Seal, first_change, seal
from sentinel.protocol.text import show_path

_SEARCHED_GROWTH = 64 << 20


class Unsure(Exception):
    """The files are not as the step left them, and going on could lose something."""


@dataclass(slots=True)
class Step:
    op: int  # the index of the operation that it serves
    volume: int
    path: str

    atomic: ClassVar[bool] = True  # when it fails, it has changed nothing

    def names(self) -> tuple[str, ...] | None:
        """The names that it changes, or None if it needs a wave to itself."""
        return None

    def apply(self, kernel: Kernel) -> None:
        raise NotImplementedError

    def revert(self, kernel: Kernel) -> bool:
        """Whether there was anything to revert."""
        raise NotImplementedError

    def has_strayed(self, kernel: Kernel) -> bool:
        """Of a step that certainly ran: whether its entry was carried off or swapped, which `revert` would miss."""
        return False


@dataclass(slots=True)
class Move(Step):
    destination: str
    inode: int  # 0 where unknown

    def names(self) -> tuple[str, ...]:
        return self.path, self.destination

    def apply(self, kernel: Kernel) -> None:
        kernel.rename(self.path, self.destination)

    def revert(self, kernel: Kernel) -> bool:
        source, moved = kernel.lstat(self.path), kernel.lstat(self.destination)
        if source and (not moved or source.st_ino == self.inode):
            return False
        if source:
            raise Unsure(f"{show_path(self.path)} is taken, so {show_path(self.destination)} cannot go back")
        if not moved:
            raise Unsure(f"neither {show_path(self.path)} nor {show_path(self.destination)} exists")
        kernel.rename(self.destination, self.path)
        return True

    def has_strayed(self, kernel: Kernel) -> bool:
        if moved := kernel.lstat(self.destination):
            return self.inode not in (0, moved.st_ino)
        return not (source := kernel.lstat(self.path)) or source.st_ino != self.inode


@dataclass(slots=True)
class Chmod(Step):
    before: int
    after: int
    implied: bool = False  # only lets a read-only folder be renamed
    inode: int = 0

    def apply(self, kernel: Kernel) -> None:
        if info := kernel.lstat(self.path):  # a default ACL may have given a new file another mode than was simulated
            self.before = stat.S_IMODE(info.st_mode)
        kernel.chmod(self.path, self.after)

    def revert(self, kernel: Kernel) -> bool:
        info = kernel.lstat(self.path)
        if not info or stat.S_IMODE(info.st_mode) == self.before or not self.in_effect(info.st_mode):
            return False
        kernel.chmod(self.path, self.before)
        return True

    def has_strayed(self, kernel: Kernel) -> bool:
        return not (info := kernel.lstat(self.path)) or self.inode not in (0, info.st_ino)

    def in_effect(self, mode: int) -> bool:
        """The kernel drops setgid for someone who is not in the file's group."""
        return stat.S_IMODE(mode) in (self.after, self.after & ~stat.S_ISGID)


@dataclass(slots=True)
class SlotStep(Step):
    slot: str
    seal: Seal = field(default_factory=dict)
    displaced_bytes: int = 0

    def names(self) -> tuple[str, ...] | None:
        return self.path, self.slot

    @property
    def keeps(self) -> str | None:
        """The slot that holds the user's data once the step has run."""
        return self.slot

    def _require_seal(self, path: str, sealed: Seal | None = None) -> None:
        if (suffix := first_change(Inodes().load(path), sealed or self.seal)) is not None:
            raise Unsure(f"{show_path(self.path + suffix)} was changed by something else")


@dataclass(slots=True)
class Place(SlotStep):
    """Bring what is in the slot to a free name."""

    implied: bool = False  # a missing parent folder
    inode: int = 0

    @property
    def keeps(self) -> None:
        return None

    def apply(self, kernel: Kernel) -> None:
        kernel.rename(self.slot, self.path)

    def revert(self, kernel: Kernel) -> bool:
        if kernel.lstat(self.slot) or not kernel.lstat(self.path):
            return False
        try:
            self._require_seal(self.path)
        except Unsure:
            if self.implied:  # someone else has a use for the folder by now
                return False
            raise
        kernel.rename(self.path, self.slot)
        return True

    def has_strayed(self, kernel: Kernel) -> bool:
        return not (placed := kernel.lstat(self.path)) or (not self.implied and self.inode not in (0, placed.st_ino))


@dataclass(slots=True)
class Displace(SlotStep):
    """Take an entry out of the tree. With a seal, it must be what was logged or copied."""

    implied: bool = False  # an emptied parent folder

    atomic = False

    @property
    def keeps(self) -> str | None:
        return None if self.implied else self.slot

    def apply(self, kernel: Kernel) -> None:
        kernel.rename(self.path, self.slot)
        if self.seal:
            self._require_seal(self.slot)

    def revert(self, kernel: Kernel) -> bool:
        if not kernel.lstat(self.slot):
            return False
        if kernel.lstat(self.path):
            raise Unsure(f"{show_path(self.path)} is taken; what was there is kept at {show_path(self.slot)}")
        kernel.rename(self.slot, self.path)
        return True


@dataclass(slots=True)
class Exchange(SlotStep):
    """Swap a file with what is in the slot, so that its name never vanishes."""

    inode: int = 0  # of what comes in
    outgoing: Seal | None = None

    atomic = False

    def apply(self, kernel: Kernel) -> None:
        kernel.exchange(self.slot, self.path)
        if self.outgoing:
            self._require_seal(self.slot, self.outgoing)

    def revert(self, kernel: Kernel) -> bool:
        in_slot = kernel.lstat(self.slot)
        if not in_slot or in_slot.st_ino == self.inode:
            return False
        if kernel.lstat(self.path):
            self._require_seal(self.path)
            kernel.exchange(self.slot, self.path)
        else:
            kernel.rename(self.slot, self.path)
        return True


@dataclass(slots=True)
class Replace(SlotStep):
    """An exchange for filesystems that have none, or no lasting inode numbers. The old file goes to `spare`."""

    spare: str = ""
    outgoing: Seal | None = None

    atomic = False

    def names(self) -> None:
        return None

    @property
    def keeps(self) -> str:
        return self.spare

    def apply(self, kernel: Kernel) -> None:
        self._swap(kernel, incoming=self.slot, outgoing=self.spare)
        if self.outgoing:
            self._require_seal(self.spare, self.outgoing)

    def revert(self, kernel: Kernel) -> bool:
        if not kernel.lstat(self.spare):
            return False
        if not kernel.lstat(self.path):
            kernel.rename(self.spare, self.path)
        elif not kernel.lstat(self.slot):
            self._require_seal(self.path)
            self._swap(kernel, incoming=self.spare, outgoing=self.slot)
        elif seal(Inodes().load(self.path)) == seal(Inodes().load(self.spare)) != self.seal:  # stopped on the way in
            kernel.unlink(self.spare)
        else:  # stopped on the way out
            self._require_seal(self.path)
            kernel.rename_over(self.spare, self.path)
        return True

    def _swap(self, kernel: Kernel, incoming: str, outgoing: str) -> None:
        try:
            kernel.link(self.path, outgoing)
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOSYS, errno.ENOTSUP, errno.EMLINK):
                raise
            kernel.rename(self.path, outgoing)
            kernel.rename(incoming, self.path)
        else:
            kernel.rename_over(incoming, self.path)


@dataclass(slots=True)
class InPlace(SlotStep):
    """The slot holds the bytes that end the file, from `offset` on, on one side of the step."""

    offset: int = 0
    mtime_before: int | None = None
    mtime_after: int | None = None

    atomic = False

    def names(self) -> None:
        return None

    def _read(self, kernel: Kernel, size: int) -> tuple[bytes, bytes]:
        """The slot's bytes, and what follows `offset` in the file."""
        data = Inodes().load(self.slot).content()
        if size <= self.offset:
            return data, b""
        with kernel.opened(self.path) as file:
            return data, os.pread(file, min(size - self.offset, len(data) + _SEARCHED_GROWTH), self.offset)

    def _append(self, kernel: Kernel, data: bytes) -> int:
        """Returns where the data landed."""
        with kernel.opened(self.path, os.O_WRONLY | os.O_APPEND) as file:
            kernel.write(file, data)
            return os.lseek(file, 0, os.SEEK_CUR) - len(data)

    def _cut(self, kernel: Kernel) -> None:
        with kernel.opened(self.path, os.O_WRONLY) as file:
            kernel.truncate(file, self.offset)

    def _set_mtime(self, kernel: Kernel, mtime: int | None) -> None:
        if mtime is not None and (info := kernel.lstat(self.path)) and info.st_mtime_ns != mtime:
            with suppress(PermissionError):  # only an owner may
                kernel.set_mtime(self.path, mtime)


@dataclass(slots=True)
class Append(InPlace):
    @property
    def keeps(self) -> None:
        return None

    def apply(self, kernel: Kernel) -> None:
        # Others may have appended since the simulation. The commit stores what really happened.
        if info := kernel.lstat(self.path):
            self.offset, self.mtime_before = info.st_size, info.st_mtime_ns
        self.offset = self._append(kernel, Inodes().load(self.slot).content())
        self._set_mtime(kernel, self.mtime_after)

    def revert(self, kernel: Kernel) -> bool:
        info = kernel.lstat(self.path)
        if not info or info.st_size < self.offset:
            return False
        data, grown = self._read(kernel, info.st_size)
        if not _is_part_of(data, grown):
            if data in grown:
                raise Unsure(f"something else has appended to {show_path(self.path)} as well")
            return False
        if grown:
            self._cut(kernel)
        self._set_mtime(kernel, self.mtime_before)
        return bool(grown)

    def has_strayed(self, kernel: Kernel) -> bool:
        if not (info := kernel.lstat(self.path)):
            return True
        data, grown = self._read(kernel, info.st_size)
        return info.st_size != self.offset and data not in grown


@dataclass(slots=True)
class Truncate(InPlace):
    """Undo an append."""

    def apply(self, kernel: Kernel) -> None:
        info = kernel.lstat(self.path)
        data, ending = self._read(kernel, info.st_size if info else 0)
        if ending != data:
            raise Unsure(f"{show_path(self.path)} was changed by something else")
        self._cut(kernel)
        self._set_mtime(kernel, self.mtime_after)

    def revert(self, kernel: Kernel) -> bool:
        info = kernel.lstat(self.path)
        data, ending = self._read(kernel, info.st_size if info else 0)
        if ending.startswith(data) and ending != data:
            return False
        if not info or info.st_size < self.offset or not _is_part_of(data, ending):
            raise Unsure(f"{show_path(self.path)} was changed; its ending is kept at {show_path(self.slot)}")
        if ending != data:
            self._cut(kernel)
            self._append(kernel, data)
            with kernel.opened(self.path) as file:  # before the cursor says that it is back
                kernel.fsync(file)
        self._set_mtime(kernel, self.mtime_before)
        return ending != data


def _is_part_of(data: bytes, found: bytes) -> bool:
    """After a power cut, a file can have its new length with zeros where the new bytes should be."""
    stretches = re.finditer(rb"[^\0]+", found)
    return len(found) <= len(data) and all(data.startswith(each[0], each.start()) for each in stretches)


_KINDS: dict[str, type[Step]] = {
    kind.__name__: kind for kind in (Move, Chmod, Place, Displace, Exchange, Replace, Append, Truncate)
}
_FIELDS = {kind: attrgetter("__class__.__name__", *(each.name for each in fields(kind))) for kind in _KINDS.values()}


def dump_step(step: Step) -> list[Any]:
    return list(_FIELDS[type(step)](step))


def load_step(stored: list[Any]) -> Step:
    return _KINDS[stored[0]](*stored[1:])
