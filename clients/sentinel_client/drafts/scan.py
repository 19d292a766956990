"""Reading a draft: the entries of its layer, and the real ones that they cover. Nothing else is looked at."""

import os
import stat
from collections.abc import Iterator
from contextlib import ExitStack, suppress

from sentinel.protocol.plan import Loss
from sentinel_client.drafts.progress import Progress
from sentinel_client.sandbox.overlays import is_opaque

_HEAD, _CHUNK = 4096, 1 << 18
_OWN = os.geteuid()
CARRIED = (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK)  # the kinds that a plan can make


class Entry:
    """An old entry is real, and a new one is drafted. Partners are the same thing before and after."""

    def __init__(self, path: str, source: str, info: os.stat_result, parent: "Entry | None") -> None:
        self.path = path
        self.name = path.rpartition("/")[2]
        self.source = source  # where it can be read
        self.info = info
        self.kind = stat.S_IFMT(info.st_mode)
        self.is_folder = self.kind == stat.S_IFDIR
        self.mode = stat.S_IMODE(info.st_mode)
        self.stamp = self.kind, 0 if self.is_folder else info.st_size, info.st_mtime_ns  # what a move leaves as it is
        self.parent = parent
        self.children: dict[str, Entry] = {}
        self.partner: Entry | None = None
        self._head: bytes | None = None
        self._compared: tuple[Entry, bool] | None = None
        if parent:
            parent.children[self.name] = self

    @property
    def occupant(self) -> "Entry | None":
        """Of a new entry: the old one that has its name once its folder is in place."""
        folder = self.parent and self.parent.partner
        return folder.children.get(self.name) if folder else None

    def walk(self) -> Iterator["Entry"]:
        """Each folder comes before what it holds."""
        stack = [self]
        while stack:
            yield (entry := stack.pop())
            stack += reversed(entry.children.values())

    def ancestors(self) -> Iterator["Entry"]:
        entry = self
        while entry.parent:
            yield (entry := entry.parent)

    def head(self) -> bytes | None:
        """A link's text, or the start of a file. None if it cannot be read."""
        if self._head is None and self.kind not in CARRIED:
            self._head = b""
        elif self._head is None:
            try:
                if self.kind == stat.S_IFLNK:
                    self._head = os.readlink(os.fsencode(self.source))
                else:
                    descriptor = self._open()
                    try:
                        self._head = os.read(descriptor, _HEAD)
                    finally:
                        os.close(descriptor)
            except OSError:
                return None
        return self._head

    def _open(self) -> int:
        quietly = os.O_NOATIME * (self.info.st_uid == _OWN)  # to note the access costs more than the read
        return os.open(self.source, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | quietly)

    def same_content(self, old: "Entry") -> bool:
        """Of a new entry. An old one that cannot be read is judged by its size and time."""
        if (self.kind, self.info.st_size) != (old.kind, old.info.st_size):
            return False
        if (head := old.head()) is None:
            return self.stamp == old.stamp
        if head != self.head():
            return False
        if self.info.st_size <= len(head):
            return True
        if not (self._compared and self._compared[0] is old):
            self._compared = old, self._same_bytes(old)
        return self._compared[1]

    def _same_bytes(self, old: "Entry") -> bool:
        with suppress(OSError), open(self._open(), "rb") as ours, open(old._open(), "rb") as theirs:
            while (chunk := ours.read(_CHUNK)) == theirs.read(_CHUNK):
                if not chunk:
                    return True
        return False

    def was_copied_up(self) -> bool:
        """Of a new entry: whether it began as a real one, under whatever name."""
        return "user.overlay.origin" in self.xattr_names()

    def xattr_names(self) -> list[str]:
        try:
            return os.listxattr(self.source, follow_symlinks=False)
        except OSError:
            return []

    def xattr(self, name: str) -> bytes | None:
        with suppress(OSError):
            return os.getxattr(self.source, name, follow_symlinks=False)
        return None


class Scan:
    """Until `restore` is closed, all of the layer can be read, whatever modes the command gave."""

    def __init__(self, upper: str, folders: list[str], restore: ExitStack, progress: Progress) -> None:
        self.tops: list[tuple[Entry, Entry]] = []  # old and new
        self.merged: set[Entry] = set()  # new folders through which the old one shows
        self.lost: dict[Loss, list[str]] = {}  # what cannot be carried over
        self._restore = restore
        self._progress = progress
        for folder in folders:
            if os.path.isdir(upper + folder):
                self._scan(upper, folder)

    def lose(self, path: str, what: Loss) -> None:
        self.lost.setdefault(what, []).append(path)

    def _scan(self, upper: str, top: str) -> None:
        new = Entry(top, upper + top, os.lstat(upper + top), None)
        if os.path.realpath(top) != top or not os.path.isdir(top):
            return self.lose(top, "unreachable")
        self.tops.append((Entry(top, top, os.lstat(top), None), new))
        stack: list[tuple[Entry | None, Entry]] = [self.tops[-1]]
        while stack:
            old, new = stack.pop()
            self._unlock(new, 0o500)
            if old:
                old.partner, new.partner = new, old
                self.merged.add(new)
            for name in sorted(os.listdir(new.source)):
                self._progress.advance()
                stack += self._visit(old, new, name)
        return None

    def _visit(self, old_folder: Entry | None, new_folder: Entry, name: str) -> list[tuple[Entry | None, Entry]]:
        path, source = f"{new_folder.path}/{name}", f"{new_folder.source}/{name}"
        try:
            info = os.lstat(source)
            old = _real(path, old_folder) if old_folder else None
        except OSError:
            self.lose(path, "unreachable")
            return []
        new = None
        if not stat.S_ISCHR(info.st_mode):  # which is a whiteout
            new = Entry(path, source, info, new_folder)
            self._unlock(new, 0o500 if new.is_folder else 0o400)
            if not info.st_size and new.kind == stat.S_IFREG and "user.overlay.whiteout" in new.xattr_names():
                del new_folder.children[name]
                new = None
        if old and old.is_folder:
            if new and new.is_folder and not is_opaque(source):
                return [(old, new)]
            self._read_whole(old)
        return [(None, new)] if new and new.is_folder else []

    def _read_whole(self, top: Entry) -> None:
        stack = [top]
        while stack:
            folder = stack.pop()
            with suppress(OSError):
                for name in sorted(os.listdir(folder.path)):
                    self._progress.advance()
                    if (entry := _real(f"{folder.path}/{name}", folder)) and entry.is_folder:
                        stack.append(entry)

    def _unlock(self, new: Entry, needed: int) -> None:
        if new.mode & needed != needed:
            os.chmod(new.source, new.mode | needed)
            self._restore.callback(_chmod_if_there, new.source, new.mode)


def _real(path: str, parent: Entry) -> Entry | None:
    try:
        return Entry(path, path, os.lstat(path), parent)
    except FileNotFoundError:
        return None


def _chmod_if_there(path: str, mode: int) -> None:
    with suppress(FileNotFoundError):
        os.chmod(path, mode)
