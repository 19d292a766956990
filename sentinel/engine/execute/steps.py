"""The steps that change the user's tree. Each can be applied, and reverted whether or not it was applied.

A slot is a name in Sentinel's own folder on the volume. Steps are stored as lists of their fields, so the
names of these classes and the order of their fields are part of the store's format.
"""

import errno
import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, fields
from operator import attrgetter
from typing import Any, ClassVar

from sentinel.engine.execute import tails
from sentinel.engine.execute.kernel import Kernel
from sentinel.engine.execute.tails import Tail
from sentinel.engine.nodes import Inodes
from sentinel.engine.seals import Seal, first_change, seal
from sentinel.protocol.text import show_path

_CANNOT_RENAME = (errno.EACCES, errno.EPERM, errno.EBUSY, errno.EXDEV, errno.ENOSPC, errno.EDQUOT)


class Unsure(Exception):
    """The files are not as the step left them, and going on could lose something."""


class Declined(Unsure):
    """A step found that out before it had changed anything."""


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
        if (suffix := _change(path, sealed or self.seal)) is not None:
            raise Unsure(self._changed(suffix))

    def _changed(self, suffix: str = "") -> str:
        return f"{show_path(self.path + suffix)} was changed by something else"

    def _taken(self, kept_at: str) -> Unsure:
        return Unsure(f"{show_path(self.path)} is taken; what was there is kept at {show_path(kept_at)}")

    def _put_back(self, kernel: Kernel, kept_at: str) -> None:
        try:
            kernel.rename(kept_at, self.path)
        except FileExistsError:
            raise self._taken(kept_at) from None
        except OSError as error:
            raise Unsure(f"{show_path(self.path)}: {error.strerror}; it is kept at {show_path(kept_at)}") from error

    def _change_in_slot(self, kernel: Kernel) -> str | None:
        """The check that counts, as nobody writes to a slot. After a crash, any may hold what came back unchecked."""
        return _change(self.slot, self.seal) if kernel.lstat(self.slot) else None


@dataclass(slots=True)
class Place(SlotStep):
    """Bring what is in the slot to a free name."""

    implied: bool = False  # a missing parent folder, which stays if someone else has a use for it by now
    inode: int = 0

    @property
    def keeps(self) -> None:
        return None

    def apply(self, kernel: Kernel) -> None:
        kernel.rename(self.slot, self.path)

    def revert(self, kernel: Kernel) -> bool:
        placed = not kernel.lstat(self.slot) and bool(kernel.lstat(self.path))
        suffix = _change(self.path, self.seal) if placed else None
        if suffix is None:
            if placed:
                kernel.rename(self.path, self.slot)
            if (suffix := self._change_in_slot(kernel)) is None:
                return placed
            self._put_back(kernel, self.slot)
        if self.implied:
            return False
        raise Unsure(self._changed(suffix))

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
        self._put_back(kernel, self.slot)
        return True


class Swap(SlotStep):
    """Put what is in the slot in the place of a file, so that its name never vanishes."""

    __slots__ = ()
    outgoing: Seal | None

    atomic = False

    @property
    def keeps(self) -> str:
        return self.slot

    def apply(self, kernel: Kernel) -> None:
        self._swap(kernel, incoming=self.slot, outgoing=self.keeps)
        if self.outgoing:
            self._require_seal(self.keeps, self.outgoing)

    def revert(self, kernel: Kernel) -> bool:
        if swapped := self._prepare_to_revert(kernel):
            if not kernel.lstat(self.path):
                self._put_back(kernel, self.keeps)
            elif _change(self.path, self.seal) is None:
                self._swap(kernel, incoming=self.keeps, outgoing=self.slot)
            else:
                raise self._two_versions(self.keeps)
        if self._change_in_slot(kernel) is None:
            return swapped
        if not self._is_outgoing(kernel, self.path):  # that has been changed as well, and later
            raise self._two_versions(self.slot)
        self._swap(kernel, incoming=self.slot, outgoing=self.keeps)
        raise self._two_versions(self.keeps)

    def _two_versions(self, kept_at: str) -> Unsure:
        return Unsure(f"{self._changed()}; its other version is kept at {show_path(kept_at)}")

    def _is_outgoing(self, kernel: Kernel, path: str) -> bool:
        return bool(kernel.lstat(path)) and _change(path, self.outgoing or {}) is None

    def _prepare_to_revert(self, kernel: Kernel) -> bool:
        """Whether the earlier file is out of the tree."""
        raise NotImplementedError

    def _swap(self, kernel: Kernel, incoming: str, outgoing: str) -> None:
        raise NotImplementedError


@dataclass(slots=True)
class Exchange(Swap):
    inode: int = 0  # of what comes in
    outgoing: Seal | None = None

    def _prepare_to_revert(self, kernel: Kernel) -> bool:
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

    def names(self) -> None:
        return None

    @property
    def keeps(self) -> str:
        return self.spare

    def _prepare_to_revert(self, kernel: Kernel) -> bool:
        if all(map(kernel.lstat, (self.spare, self.slot, self.path))):  # stopped halfway: one is a second name
            in_tree = seal(Inodes().load(self.path))
            twins = [name for name in (self.slot, self.spare) if seal(Inodes().load(name)) == in_tree]
            if not twins:
                raise Unsure(f"{self._taken(self.spare)}, and its successor at {show_path(self.slot)}")
            kernel.unlink(twins[0])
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
class InPlace(SlotStep):
    """The slot holds the bytes that end the file, from `offset` on, on one side of the step."""

    offset: int = 0
    mtime_before: int | None = None
    mtime_after: int | None = None

    atomic = False

    def names(self) -> None:
        return None

    @property
    def _aside(self) -> str:
        """Where the file stands while it is cut. It is no slot, so it is never swept."""
        return f"{self.slot}.aside"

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
        """Unless the file has changed since it was `seen`, just before its `tail` was compared."""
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
        """A file that cannot be renamed, as in a read-only folder, has to stay where it is."""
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

    def has_strayed(self, kernel: Kernel) -> bool:
        if not (info := kernel.lstat(self.path)):
            return True
        return info.st_size != self.offset and not tails.occurs(kernel, self.path, self.offset, self.slot)


@dataclass(slots=True)
class Truncate(InPlace):
    """Undo an append."""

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


def _change(path: str, sealed: Seal) -> str | None:
    return first_change(Inodes().load(path), sealed)


def _set_mtime(kernel: Kernel, path: str, mtime: int | None) -> None:
    if mtime is not None and (info := kernel.lstat(path)) and info.st_mtime_ns != mtime:
        with suppress(PermissionError):  # only an owner may
            kernel.set_mtime(path, mtime)


_KINDS: dict[str, type[Step]] = {
    kind.__name__: kind for kind in (Move, Chmod, Place, Displace, Exchange, Replace, Append, Truncate)
}
_FIELDS = {kind: attrgetter("__class__.__name__", *(each.name for each in fields(kind))) for kind in _KINDS.values()}


def dump_step(step: Step) -> list[Any]:
    return list(_FIELDS[type(step)](step))


def load_step(stored: list[Any]) -> Step:
    return _KINDS[stored[0]](*stored[1:])
