"""Finding what each side has changed, by the stamps in the base. No file's bytes are read here."""

import itertools
import os
import stat
from collections.abc import Collection, Iterable, Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from sentinel.merge.entries import is_within, name_of, parent_of
from sentinel_client.drafts import files
from sentinel_client.drafts.base import Base, Recorded
from sentinel_client.drafts.files import Found
from sentinel_client.drafts.progress import Progress
from sentinel_client.drafts.recording import MOST_WALKED
from sentinel_client.sandbox.overlays import is_opaque


@dataclass
class Changes:
    """One side, where it may differ from the base."""

    found: dict[str, Found] = field(default_factory=dict)
    gone: set[str] = field(default_factory=set)


class DraftReader:
    """Until `restore` is closed, all that it has found can be read, whatever modes the command gave."""

    def __init__(self, base: Base, restore: ExitStack, progress: Progress) -> None:
        self.changes = Changes()
        self.layer: dict[str, Found] = {}  # all of the overlay's, changed or not
        self.replaced: set[str] = set()  # where nothing real shows through the layer
        self.has_unlocked = False
        self._base, self._restore, self._progress = base, restore, progress

    def read_copy(self, top: str, copy: str, skip: Collection[str], busy: Collection[str]) -> None:
        """A `busy` file may be mapped, and then changes without a new stamp."""
        entries, inside = self._base.entries, f"{top}/"
        unseen = {path for path in entries if path.startswith(inside)}
        folders = [(top, copy, os.lstat(copy))]
        for folder, source, info in folders:
            self._note(folder, source, info, busy)
            for name, info in files.listing(source):
                path = f"{folder}/{name}"
                unseen.discard(path)
                if stat.S_ISDIR(info.st_mode) and path not in skip:
                    folders.append((path, f"{source}/{name}", info))
                elif path not in entries or entries[path].drafted != files.stamp_of(info) or path in busy:
                    self.changes.found[path] = self._unlocked(f"{source}/{name}", info)
            self._progress.advance()
        self.changes.gone |= unseen

    def _note(self, path: str, source: str, info: os.stat_result, busy: Collection[str]) -> None:
        recorded, found = self._base.entries.get(path), self._unlocked(source, info)
        if not recorded or recorded.drafted != files.stamp_of(info) or path in busy:
            self.changes.found[path] = found

    def read_layer(self, upper: str, skip: Collection[str]) -> None:
        folders = [""] if os.path.isdir(upper) else []
        for folder in folders:
            for name, info in files.listing(upper + folder):
                self._progress.advance()
                if (path := f"{folder}/{name}") in skip:
                    continue
                found = self._unlocked(upper + path, info)
                if not stat.S_ISDIR(info.st_mode) or is_opaque(found.source):
                    self.replaced.add(path)
                if stat.S_ISDIR(info.st_mode):
                    folders.append(path)
                if not _is_whiteout(found):
                    self.layer[path] = found

    def compare_layer(self, copies: Collection[str]) -> None:
        """Once the base has all that the layer covers."""
        entries, covered = self._base.entries, set(self.replaced)
        self.changes.found |= self.layer
        for path in sorted(path for path in entries if not any(is_within(path, top) for top in copies)):
            if parent_of(path) in covered:
                covered.add(path)
            # What has landed from a running draft and was then deleted in it leaves no whiteout.
            if path not in self.layer and (path in covered or entries[path].drafted):
                covered.add(path)
                self.changes.gone.add(path)

    def _unlocked(self, source: str, info: os.stat_result) -> Found:
        needed = 0o500 if stat.S_ISDIR(info.st_mode) else 0o400 if stat.S_ISREG(info.st_mode) else 0
        if info.st_mode & needed == needed:
            return Found(source, info)
        self.has_unlocked = True
        _chmod(source, info, info.st_mode | needed)
        self._restore.callback(_chmod, source, info, info.st_mode)
        # It keeps its own mode, and takes the stamp that it has for now.
        now = files.look_at(source) or info
        times = {name: getattr(now, name) for name in ("st_mtime_ns", "st_ctime_ns", "st_atime_ns", "st_blocks")}
        return Found(source, os.stat_result((info.st_mode, *now[1:]), times))


def _chmod(source: str, info: os.stat_result, mode: int) -> None:
    with suppress(OSError), files.opened(source) as descriptor:
        if os.path.samestat(os.fstat(descriptor), info):
            os.chmod(f"/proc/self/fd/{descriptor}", stat.S_IMODE(mode))


def _is_whiteout(found: Found) -> bool:
    if stat.S_ISREG(found.info.st_mode) and not found.info.st_size:
        return "user.overlay.whiteout" in files.xattr_names(found.source)
    return stat.S_ISCHR(found.info.st_mode)


def real_changes(base: Base, top: str, skip: Collection[str]) -> Changes:
    """All that you have changed in a folder that has a copy."""
    entries, changes, inside = base.entries, Changes(), f"{top}/"
    changes.gone = {path for path in entries if path.startswith(inside)}
    for path, info in files.walk(top, lambda path, _: path not in skip):
        changes.gone.discard(path)
        if (path not in entries or entries[path].real != files.stamp_of(info)) and path not in skip:
            changes.found[path] = Found(path, info)
    return changes


def search(recorded: Iterable[Recorded], tops: Iterable[str], skip: Collection[str]) -> dict[str, Found]:
    """The real entries in these folders that may be one of the recorded, under whatever name."""
    recorded = list(recorded)
    inodes = {each.inode for each in recorded}
    sizes = {each.size for each in recorded if each.inode is None and not each.is_folder}  # these have landed
    walk = itertools.chain.from_iterable(files.walk(top, lambda path, _: path not in skip) for top in tops)
    return {
        path: Found(path, info)
        for path, info in itertools.islice(walk, MOST_WALKED)
        if path not in skip and (info.st_ino in inodes or (info.st_size in sizes and stat.S_ISREG(info.st_mode)))
    }


def real_renames(entries: Mapping[str, Recorded], real: Mapping[str, Found]) -> dict[str, str]:
    """What you have renamed, as the base's path for each real one.

    An inode number alone proves nothing, since a new file may get a deleted one's. A file must have its size and time
    too, and a folder must still hold such a file.
    """
    by_stamp = {
        each.real.rpartition(":")[0]: path for path, each in entries.items() if each.real and not each.is_folder
    }
    renamed = {}
    for path, found in real.items():
        stamp = files.stamp_of(found.info)
        source, own = by_stamp.get(stamp.rpartition(":")[0]), entries.get(path)
        if not source or (own and own.real and files.is_same_file(own.real, stamp)):
            continue
        if (still := files.look_at(source)) and os.path.samestat(still, found.info):  # a new hard link
            continue
        renamed[path] = source
        while name_of(path) == name_of(source):
            path, source = parent_of(path), parent_of(source)
            if path == source or path not in real or real[path].info.st_ino != entries[source].inode:
                break
            renamed[path] = source
    return renamed
