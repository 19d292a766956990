"""Putting a difference in order, as the targets of a plan."""

import os
import stat
from collections import defaultdict

from sentinel.protocol.actions import Action, Chmod, Create, Delete, Mkdir, Move, Symlink, Write
from sentinel_client.drafts.difference import Difference
from sentinel_client.drafts.scan import CARRIED, Entry
from sentinel_client.drafts.store import now_ns

_OPEN = 0o700
_SLACK_NS = 1_000_000_000


class Planner:
    """Folders go to their places from the top down, then files. What is left over is deleted, and modes come last."""

    def __init__(self, difference: Difference) -> None:
        self.targets: list[Action] = []
        self.detours: dict[str, Entry] = {}  # where old entries wait for their places
        self._difference = difference
        self._now = now_ns()
        self._moved: dict[Entry, str] = {}  # where old entries are by now
        self._gone: set[Entry] = set()
        self._placed: set[Entry] = set()
        self._modes: dict[Entry, int] = {}  # of the folders that were made, or had to be opened

        # Level by level, because what does not lie inside one another runs between the same two syncs.
        for new in sorted(difference.news, key=lambda new: (0, new.path.count("/")) if new.is_folder else (1, 0)):
            if new not in self._placed:
                self._place_after_those_in_its_way(new)
        for old in difference.olds:
            # Each lone entry that is not deleted along with its folder.
            if self._is_doomed(old) and old.parent and not self._is_doomed(old.parent) and old not in self._gone:
                self._delete(old)
        self._set_modes()
        self._note_losses()

    def _is_doomed(self, old: Entry) -> bool:
        return not old.partner and old not in self._difference.kept

    def _where(self, old: Entry) -> str:
        moved: Entry | None = old
        while moved and moved not in self._moved:
            moved = moved.parent
        return self._moved[moved] + old.path[len(moved.path) :] if moved else old.path

    def _in_the_way(self, new: Entry) -> Entry | None:
        old = new.occupant
        return None if old is new.partner or old in self._moved or old in self._gone else old

    def _place_after_those_in_its_way(self, new: Entry) -> None:
        chain = {new: None}
        while (old := self._in_the_way(new)) and old.partner and old.partner.parent in self._placed:
            if (new := old.partner) in chain:
                break
            chain[new] = None
        for each in reversed(chain):
            self._place(each)

    def _place(self, new: Entry) -> None:
        old, other = new.partner, self._in_the_way(new)
        overwrites = False
        if other and any(each.partner and each.partner not in self._placed for each in other.walk()):
            detour = f"{new.path[: -len(new.name)]}.{other.name[:40]}.moving-{os.urandom(4).hex()}"
            self._move(other, detour)
            self.detours[detour] = other
        elif other and old and not (old.is_folder or other.is_folder):
            overwrites = True
            self._gone.add(other)
        elif other:
            self._delete(other)
        self._placed.add(new)
        if not old:
            return self._make(new) if new.kind in CARRIED else self._difference.scan.lose(new.path, "special")
        if new.parent and (old is not new.occupant or old in self._moved):
            self._open(new.parent.partner)
            self._move(old, new.path, overwrite=overwrites)
        if new.kind == stat.S_IFREG:
            self._update(old, new)
        elif new.kind == stat.S_IFLNK and self._was_dated(old, new):
            self._open(new.parent and new.parent.partner)
            self.targets.append(Delete(action="delete", path=new.path))
            self._make(new)
        return None

    def _make(self, new: Entry) -> None:
        self._open(new.parent and new.parent.partner)
        path, time = new.path, new.info.st_mtime_ns
        if new.is_folder:
            folder = new.parent and (new.parent.partner or new.parent)
            inherited = self._modes.get(folder, folder.mode) & stat.S_ISGID if folder else 0
            self._modes[new] = new.mode | _OPEN | inherited
            mode = _octal(self._modes[new] & ~inherited)
            self.targets.append(Mkdir(action="mkdir", path=path, mode=mode, mtime_ns=time))
        elif new.kind == stat.S_IFLNK:
            self.targets.append(Symlink(action="symlink", path=path, target=os.readlink(new.source), mtime_ns=time))
        else:
            mode = _octal(new.mode)
            self.targets.append(Create(action="create", path=path, content_file=new.source, mode=mode, mtime_ns=time))

    def _update(self, old: Entry, new: Entry) -> None:
        if not new.same_content(old) or self._was_dated(old, new):
            self._open(new.parent and new.parent.partner)
            write = Write(action="write", path=new.path, content_file=new.source, mtime_ns=new.info.st_mtime_ns)
            if old.mode != new.mode:
                write["mode"] = _octal(new.mode)
            self.targets.append(write)
        elif old.mode != new.mode:
            self.targets.append(Chmod(action="chmod", path=new.path, mode=_octal(new.mode)))

    def _was_dated(self, old: Entry | None, new: Entry) -> bool:
        """Given a time on purpose, rather than by being written."""
        time = new.info.st_mtime_ns
        by_writing = self._difference.began_ns <= time <= self._now + _SLACK_NS
        return not by_writing and not (old and (time == old.info.st_mtime_ns or self._difference.may_be_newer(old)))

    def _move(self, old: Entry, path: str, *, overwrite: bool = False) -> None:
        self._open(old.parent)
        if old.is_folder:
            self._open(old)
        move = Move(action="move", path=self._where(old), destination=path)
        if overwrite:
            move["overwrite"] = True
        self.targets.append(move)
        self._moved[old] = path

    def _delete(self, old: Entry) -> None:
        self._open(old.parent)
        self.targets.append(Delete(action="delete", path=self._where(old)))
        self._gone.add(old)

    def _open(self, folder: Entry | None) -> None:
        """The command must have done so too, to change what it holds."""
        if folder and folder.mode & _OPEN != _OPEN and folder not in self._modes and folder.info.st_uid == os.geteuid():
            self._modes[folder] = folder.mode | _OPEN
            self.targets.append(Chmod(action="chmod", path=self._where(folder), mode=_octal(self._modes[folder])))

    def _set_modes(self) -> None:
        wanted = {
            self._where(old): old.mode for old in self._difference.kept.intersection(self._modes) if not old.partner
        }
        for new in self._difference.news:
            if new.is_folder:
                old = new.partner
                mode = old.mode if old and old in self._difference.keeps_mode else new.mode
                if mode != self._modes.get(old or new, (old or new).mode):
                    wanted[new.path] = mode
        self.targets += [Chmod(action="chmod", path=path, mode=_octal(wanted[path])) for path in sorted(wanted)[::-1]]

    def _note_losses(self) -> None:
        scan, names = self._difference.scan, defaultdict(list)
        for new in self._difference.news:
            if not new.is_folder and new.info.st_nlink > 1:
                names[new.info.st_ino].append(new.path)
            elif new.is_folder and (new.partner or new.children) and self._was_dated(new.partner, new):
                scan.lose(new.path, "folder_time")
            if _has_other_xattrs(new):
                scan.lose(new.path, "xattrs")
        for paths in names.values():
            for path in paths[1:]:
                scan.lose(path, "hard_link")


def _has_other_xattrs(new: Entry) -> bool:
    old, names = new.partner, new.xattr_names()
    if old and "user.overlay.origin" in names:  # it began with the old one's, so what it lacks was taken away
        names += old.xattr_names()
    inherited = ("user.overlay.", "security.") + ("system.posix_acl",) * (not old)
    return any(not old or new.xattr(name) != old.xattr(name) for name in names if not name.startswith(inherited))


def _octal(mode: int) -> str:
    return f"{mode:03o}"
