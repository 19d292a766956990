"""Finding what each side has changed, by the stamps in the base. No file's bytes are read here."""

import os
import stat
from collections.abc import Callable, Collection
from contextlib import ExitStack, suppress
from dataclasses import dataclass, field

from sentinel.merge.entries import parent_of
from sentinel_client.drafts import files
from sentinel_client.drafts.base import Base
from sentinel_client.drafts.files import Found
from sentinel_client.drafts.progress import Progress
from sentinel_client.drafts.recorded import SideName
from sentinel_client.sandbox.overlays import is_opaque


@dataclass
class Changes:
    """The entries in which one side may differ from the base."""

    found: dict[str, Found] = field(default_factory=dict)
    gone: set[str] = field(default_factory=set)


class DraftReader:
    """Finds what a draft has changed. Entries that cannot be read are unlocked until `restore` is closed."""

    def __init__(self, base: Base, restore: ExitStack, progress: Progress) -> None:
        self.changes = Changes()
        self.layer: dict[str, Found] = {}  # all of the overlay's, changed or not
        self.replaced: set[str] = set()  # where nothing real shows through the layer
        self.has_unlocked = False
        self._base, self._restore, self._progress = base, restore, progress

    def read_copy(self, top: str, copy: str, skip: Collection[str], busy: Collection[str]) -> None:
        """Find the changes in a private copy. A `busy` file counts as one, since a mapping changes no stamp."""
        changes = changes_in(self._base, top, copy, "drafted", skip, busy, self._unlocked)
        self.changes.found |= changes.found
        self.changes.gone |= changes.gone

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
        """Add the layer's entries to the changes, and find what has gone. The base must have all that it covers."""
        covered = set(self.replaced)
        self.changes.found |= self.layer
        for path, recorded in self._base.entries.walk(skip=copies):
            if parent_of(path) in covered:
                covered.add(path)
            # What has landed from a running draft and was then deleted in it leaves no whiteout.
            if path not in self.layer and (path in covered or recorded.drafted):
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


def count_files(top: str, skip: Collection[str]) -> int:
    """Count files by the listings alone, which is quick. `skip` has the names and paths of folders to leave out."""
    number, folders = 0, [top]
    while folders:
        with suppress(OSError), os.scandir(folders.pop()) as entries:
            for entry in entries:
                if not entry.is_dir(follow_symlinks=False):
                    number += entry.is_file(follow_symlinks=False)
                elif entry.name not in skip and entry.path not in skip:
                    folders.append(entry.path)
    return number


def _chmod(source: str, info: os.stat_result, mode: int) -> None:
    with suppress(OSError), files.opened(source) as descriptor:
        if os.path.samestat(os.fstat(descriptor), info):
            os.chmod(f"/proc/self/fd/{descriptor}", stat.S_IMODE(mode))


def _is_whiteout(found: Found) -> bool:
    if stat.S_ISREG(found.info.st_mode) and not found.info.st_size:
        return "user.overlay.whiteout" in files.xattr_names(found.source)
    return stat.S_ISCHR(found.info.st_mode)


def changes_in(
    base: Base,
    top: str,
    place: str,
    side: SideName,
    skip: Collection[str],
    busy: Collection[str] = (),
    unlock: Callable[[str, os.stat_result], Found] = Found,
) -> Changes:
    """Find all that one side has changed in a folder that has a copy. That side's version lies at `place`.

    A folder in `skip` is not entered. A real folder that cannot be read counts as unchanged.
    """
    entries, changes, busy_folders = base.entries, Changes(), set(map(parent_of, busy))
    if not (info := files.look_at(place)):
        return changes
    folders = [(top, unlock(place, info))]
    if getattr(entries[top], side) != files.stamp_of(info):
        changes.found[top] = folders[0][1]
    for folder, (source, _) in folders:
        try:
            listing = files.listing(source)
        except OSError:
            if side == "drafted":
                raise
            continue
        inner = {name: unlock(f"{source}/{name}", info) for name, info in listing if stat.S_ISDIR(info.st_mode)}
        folders += [(f"{folder}/{name}", found) for name, found in inner.items() if f"{folder}/{name}" not in skip]
        stamps = {name: files.stamp_of(info) for name, info in listing}
        if folder not in busy_folders and entries.is_as_stored(folder, side, stamps):
            continue
        recorded = entries.inside(folder)
        for name, info in listing:
            path = f"{folder}/{name}"
            if name not in recorded or getattr(recorded[name], side) != stamps[name] or path in busy:
                changes.found[path] = inner.get(name) or unlock(f"{source}/{name}", info)
        for name, entry in recorded.items():
            if name not in stamps:
                changes.gone.add(f"{folder}/{name}")
            if entry.is_folder and name not in inner:
                changes.gone.update(path for path, _ in entries.walk(f"{folder}/{name}"))
    return changes
