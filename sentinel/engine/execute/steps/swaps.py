"""The steps that put one file in the place of another."""

import errno
import os
from collections.abc import Sequence
from dataclasses import dataclass

from sentinel.engine.execute.kernel import Kernel
from sentinel.engine.execute.steps.base import SlotStep, Unsure, change_at
from sentinel.engine.nodes import Inodes
from sentinel.engine.seals import Seal, seal
from sentinel.protocol.text import show_path


class Swap(SlotStep):
    """Put what is in the slot in the place of a file, so that its name never vanishes."""

    __slots__ = ()
    outgoing: Seal | None
    own_seal: Seal | None
    mode: int | None  # of what comes in, so that an undo can tell a later chmod

    atomic = False

    @property
    def keeps(self) -> str:
        return self.slot

    def apply(self, kernel: Kernel) -> None:
        self._swap(kernel, incoming=self.slot, outgoing=self.keeps)
        if self.outgoing:
            self._require_seal(self.keeps, self.outgoing)

    def revert(self, kernel: Kernel) -> bool:
        if swapped := self._has_displaced(kernel):
            if not kernel.lstat(self.path):
                self._put_back(kernel, self.keeps)
            elif change_at(self.path, self.seal) is None:
                self._swap(kernel, incoming=self.keeps, outgoing=self.slot)
            else:
                raise self._two_versions(self.keeps)
        if self._change_in_slot(kernel) is None:
            return swapped
        if not self._is_outgoing(kernel, self.path):  # that has been changed as well, and later
            raise self._two_versions(self.slot)
        self._swap(kernel, incoming=self.slot, outgoing=self.keeps)
        raise self._two_versions(self.keeps)

    def is_applied(self, kernel: Kernel) -> bool:
        displaced = self._has_displaced(kernel)
        if (not displaced or self.keeps != self.slot) and self._waits_in_slot(kernel) and displaced:
            raise Unsure(f"{show_path(self.path)} is half replaced")
        return displaced

    def _two_versions(self, kept_at: str) -> Unsure:
        return Unsure(f"{self._changed()}; its other version is kept at {show_path(kept_at)}")

    def _is_outgoing(self, kernel: Kernel, path: str) -> bool:
        return bool(kernel.lstat(path)) and change_at(path, self.outgoing or {}) is None

    def _has_displaced(self, kernel: Kernel) -> bool:
        """Whether the earlier file is out of the tree."""
        raise NotImplementedError

    def _swap(self, kernel: Kernel, incoming: str, outgoing: str) -> None:
        raise NotImplementedError


@dataclass(slots=True)
class Exchange(Swap):
    inode: int = 0  # of what comes in
    outgoing: Seal | None = None
    own_seal: Seal | None = None
    mode: int | None = None
    linked: Sequence[int] = ()

    def _has_displaced(self, kernel: Kernel) -> bool:
        if not (in_slot := kernel.lstat(self.slot)) or in_slot.st_ino == self.inode:
            return False
        if (in_tree := kernel.lstat(self.path)) and in_tree.st_ino == self.inode:
            return True
        # An editor's save makes a new inode, and a revert that crashed may have carried it into the slot.
        return self._is_outgoing(kernel, self.slot) or not self._is_outgoing(kernel, self.path)

    def _swap(self, kernel: Kernel, incoming: str, outgoing: str) -> None:
        kernel.exchange(self.slot, self.path)


@dataclass(slots=True)
class Replace(Swap):
    """For filesystems that have no exchange, or no lasting inode numbers. The old file goes to `spare`."""

    spare: str = ""
    outgoing: Seal | None = None
    own_seal: Seal | None = None
    mode: int | None = None
    linked: Sequence[int] = ()

    def names(self) -> None:
        return None

    @property
    def keeps(self) -> str:
        return self.spare

    def revert(self, kernel: Kernel) -> bool:
        if all(map(kernel.lstat, (self.spare, self.slot, self.path))):  # stopped halfway: one is a second name
            in_tree = seal(Inodes().load(self.path))
            twins = [name for name in (self.slot, self.spare) if seal(Inodes().load(name)) == in_tree]
            if not twins:
                raise Unsure(f"{self._taken(self.spare)}, and its successor at {show_path(self.slot)}")
            # A copy has the same seal, so the inode decides where it can.
            kernel.unlink(max(twins, key=lambda name: os.path.samestat(os.lstat(name), os.lstat(self.path))))
        return Swap.revert(self, kernel)

    def _has_displaced(self, kernel: Kernel) -> bool:
        return bool(kernel.lstat(self.spare))

    def _swap(self, kernel: Kernel, incoming: str, outgoing: str) -> None:
        try:
            kernel.link(self.path, outgoing)
        except OSError as error:
            if error.errno not in (errno.EPERM, errno.ENOSYS, errno.ENOTSUP, errno.EMLINK):
                raise
            kernel.rename(self.path, outgoing)
            try:
                kernel.rename(incoming, self.path)
            except FileExistsError:
                raise self._taken(outgoing) from None
        else:
            if not kernel.rename_over(incoming, self.path, outgoing):
                kernel.unlink(outgoing)  # whoever saved over it has given it up
                raise Unsure(self._changed())


@dataclass(slots=True)
class Rewrite(SlotStep):
    """A write or an edit that is always coalesced. It records how to make the content from before it out of its own."""

    coalesced_into: int = 0
    earlier: list[tuple[bool, int, int]] | None = None  # stretches: whether in the slot or the file, offset and size
    mode_before: int | None = None  # if it changed the mode
    mtime_before: int | None = None

    time_fields = ("mtime_before",)

    @property
    def keeps(self) -> str | None:
        """The slot is shared with the other rewrites of the file."""
        return None if self.earlier is None else self.slot
