"""The steps that rename an entry, or change its mode, time or xattrs."""

import stat
from base64 import b64decode, b64encode
from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from sentinel.engine.execute.kernel import Kernel
from sentinel.engine.execute.steps.base import SlotStep, Step, Unsure, change_at
from sentinel.engine.seals import Seal
from sentinel.engine.xattrs import acl_after_chmod, from_base64
from sentinel.protocol.fields import ACCESS_ACL
from sentinel.protocol.text import show_path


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

    def was_moved_away(self, kernel: Kernel) -> bool:
        if moved := kernel.lstat(self.destination):
            return self.inode not in (0, moved.st_ino)
        return not (source := kernel.lstat(self.path)) or source.st_ino != self.inode

    def is_applied(self, kernel: Kernel) -> bool | None:
        source, moved = kernel.lstat(self.path), kernel.lstat(self.destination)
        if source and (not moved or source.st_ino == self.inode):
            return False
        return True if moved and (not source or moved.st_ino == self.inode) else None


@dataclass(slots=True)
class Chmod(Step):
    before: int
    after: int
    implied: bool = False  # no undo reverses it, as when it only lets a read-only folder be renamed
    inode: int = 0
    coalesced_into: int | None = None
    linked: Sequence[int] = ()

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

    def was_moved_away(self, kernel: Kernel) -> bool:
        return not (info := kernel.lstat(self.path)) or self.inode not in (0, info.st_ino)

    def is_applied(self, kernel: Kernel) -> bool | None:
        if not (info := kernel.lstat(self.path)):
            return None
        return self.in_effect(info.st_mode) or (False if stat.S_IMODE(info.st_mode) == self.before else None)

    def in_effect(self, mode: int) -> bool:
        """The kernel drops setgid for someone who is not in the file's group."""
        return stat.S_IMODE(mode) in (self.after, self.after & ~stat.S_ISGID)


@dataclass(slots=True)
class Touch(Step):
    """Set an entry's mtime."""

    before: int | None  # None for an entry that the plan has just written
    after: int
    implied: bool = False  # no undo reverses it

    time_fields = ("before", "after")

    def names(self) -> tuple[str, ...]:
        return (self.path,)

    def apply(self, kernel: Kernel) -> None:
        if info := kernel.lstat(self.path):
            self.before = info.st_mtime_ns
        kernel.set_mtime(self.path, self.after)

    def revert(self, kernel: Kernel) -> bool:
        applied = self.is_applied(kernel)
        if applied and self.before is not None:
            kernel.set_mtime(self.path, self.before)
        return applied

    def is_applied(self, kernel: Kernel) -> bool:
        return self.in_effect(info.st_mtime_ns if (info := kernel.lstat(self.path)) else None)

    def in_effect(self, mtime: int | None) -> bool:
        """A clock as coarse as FAT's has rounded it."""
        rounded = mtime is not None and mtime % 10_000_000 == 0 and abs(mtime - self.after) < 2_000_000_000
        return rounded or mtime == self.after


@dataclass(slots=True)
class SetXattr(Step):
    """Set or remove one xattr. It leaves the mode alone, since an ACL comes already fitted to the present mode."""

    name: str
    before: str | None  # in base64; None where there is no such xattr
    after: str | None

    def apply(self, kernel: Kernel) -> None:
        value = kernel.getxattr(self.path, self.name)  # a new entry may have inherited an ACL
        self.before = None if value is None else b64encode(value).decode()
        if self.before != self.after:
            self._set(kernel, self.after)

    def revert(self, kernel: Kernel) -> bool:
        if applied := self.is_applied(kernel) and self.before != self.after:
            self._set(kernel, self.before)
        return applied

    def is_applied(self, kernel: Kernel) -> bool:
        return bool(kernel.lstat(self.path)) and self.in_effect(kernel.getxattr(self.path, self.name))

    def in_effect(self, value: bytes | None) -> bool:
        """Whether this is the value that the step set. A chmod rewrites part of an ACL, which does not count."""
        if value is None or self.after is None:
            return value is None and self.after is None
        if self.name == ACCESS_ACL:
            return acl_after_chmod(value, 0) == acl_after_chmod(b64decode(self.after), 0)
        return value == b64decode(self.after)

    def _set(self, kernel: Kernel, value: str | None) -> None:
        if value is None:
            kernel.removexattr(self.path, self.name)
        else:
            kernel.setxattr(self.path, self.name, b64decode(value))


@dataclass(slots=True)
class Link(Step):
    """Give the file at `path` another name in a slot, from where a `Place` brings it into the tree."""

    slot: str

    implied: ClassVar[bool] = True  # an undo has only that `Place` to reverse

    def names(self) -> tuple[str, ...]:
        return self.path, self.slot

    def apply(self, kernel: Kernel) -> None:
        kernel.link(self.path, self.slot)

    def revert(self, kernel: Kernel) -> bool:
        return False  # the slot is swept like any other

    def is_applied(self, kernel: Kernel) -> bool:
        return False


@dataclass(slots=True)
class Place(SlotStep):
    """Bring what is in the slot to a free name."""

    implied: bool = False  # a missing parent folder, which stays if someone else has a use for it by now
    inode: int = 0
    own_seal: Seal | None = None
    linked: Sequence[int] = ()

    @property
    def keeps(self) -> None:
        return None

    def apply(self, kernel: Kernel) -> None:
        kernel.rename(self.slot, self.path)

    def revert(self, kernel: Kernel) -> bool:
        placed = not kernel.lstat(self.slot) and bool(kernel.lstat(self.path))
        suffix = change_at(self.path, self.seal) if placed else None
        if suffix is None:
            if placed:
                kernel.rename(self.path, self.slot)
            if (suffix := self._change_in_slot(kernel)) is None:
                return placed
            self._put_back(kernel, self.slot)
        if self.implied:
            return False
        raise Unsure(self._changed(suffix))

    def was_moved_away(self, kernel: Kernel) -> bool:
        return not (placed := kernel.lstat(self.path)) or (not self.implied and self.inode not in (0, placed.st_ino))

    def is_applied(self, kernel: Kernel) -> bool:
        return not self._waits_in_slot(kernel)


@dataclass(slots=True)
class Displace(SlotStep):
    """Take an entry out of the tree. With a seal, it must be what was logged or copied."""

    implied: bool = False  # an emptied parent folder,
    mode: int | None = None  # and the mode that it had
    xattrs: dict[str, str] | None = None  # and its xattrs and ACLs in base64, if it had any

    atomic = False

    @property
    def xattrs_to_give_back(self) -> dict[str, bytes] | None:
        return from_base64(self.xattrs) if self.xattrs else None

    @property
    def keeps(self) -> str | None:
        return None if self.implied and not self.displaced_bytes else self.slot

    def apply(self, kernel: Kernel) -> None:
        kernel.rename(self.path, self.slot)
        if self.seal:
            self._require_seal(self.slot)

    def revert(self, kernel: Kernel) -> bool:
        if not kernel.lstat(self.slot):
            return False
        self._put_back(kernel, self.slot)
        return True

    def is_applied(self, kernel: Kernel) -> bool:
        if (displaced := bool(kernel.lstat(self.slot))) and self.implied:
            self._require_seal(self.slot)
        return displaced
