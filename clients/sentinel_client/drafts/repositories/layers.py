"""A git folder as a draft has it: in a private copy, or as an overlay's upper layer over yours.

The draft's command may be running, and may plant a link anywhere. So every path is opened one name at a time, from a
root that it cannot replace.
"""

import os
import shutil
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from sentinel.git import snapshots
from sentinel.git.folders import checkout_of, part_of
from sentinel.git.running import GitError
from sentinel.git.scratch import Objects, checkouts
from sentinel.git.snapshots import Snapshot
from sentinel.git.writing import Files
from sentinel.merge.entries import ancestors
from sentinel_client.sandbox.overlays import is_opaque

_HALF_WRITTEN = "sentinel.lock"  # by this name it would never land


def on_disk(path: Path) -> tuple[Path, str]:
    """Where to read your own version of a path."""
    return Path("/"), str(path).lstrip("/")


class Layers:
    def __init__(self, upper: Path | None, copies: Mapping[Path, Path]) -> None:
        self._upper, self._copies = upper, copies

    def in_copy(self, path: Path) -> tuple[Path, str] | None:
        """The private copy that holds a path, and its name there."""
        top = next((each for each in (path, *path.parents) if each in self._copies), None)
        return (self._copies[top], "/".join(path.relative_to(top).parts)) if top else None

    def stored(self, path: Path) -> tuple[Path, str]:
        """Where the draft's writes to a path go."""
        return self.in_copy(path) or (self._upper or Path("/"), str(path).lstrip("/"))

    def locate(self, path: Path) -> tuple[Path, str]:
        """Where to read what the draft sees at a path."""
        return on_disk(path) if self._look(path) == "yours" else self.stored(path)

    def objects(self, folder: Path) -> Objects:
        return Objects(*self.stored(folder))

    def exists(self, path: Path) -> bool:
        found = self._look(path)
        return os.path.lexists(path) if found == "yours" else found != "gone"

    def has_folder(self, path: Path) -> bool:
        return self.exists(path) and self._look(path) != "file"

    def has_written(self, folder: Path) -> bool:
        """Whether the draft has a version of its own of this folder."""
        return self._look(folder) in ("own", "over yours")

    def has_lock(self, folder: Path) -> bool:
        def is_wanted(name: str) -> bool:
            return name.split("/")[0] in ("refs", "reftable", "worktrees") or part_of(name) == "temporary"

        with suppress(FileNotFoundError), snapshots.opened(*self.stored(folder)) as top:
            return any(
                name.endswith(".lock") and stat.S_ISREG(info.st_mode)
                for name, info, _ in snapshots.walk(top, is_wanted)
            )
        return False

    def snapshot(self, folder: Path, base: Snapshot, yours: Snapshot | None = None) -> Snapshot:
        """An upper layer is laid over the base, since what you have changed meanwhile is no change of the draft's."""
        root, inside = self.stored(folder)
        found = self._look(folder)
        own = Snapshot() if found == "yours" else snapshots.take(root, inside)
        if found in ("yours", "over yours"):
            whiteouts = {name for name in own.odd if stat.S_ISCHR(own.seen[name].st_mode)}
            folders = (name for name, info in own.seen.items() if stat.S_ISDIR(info.st_mode))
            hiding = {*whiteouts, *own.files, *(name for name in folders if is_opaque(str(root / inside / name)))}
            # These never change, and the draft may have come to refer to one that you made after it began.
            fixed = {
                name: data
                for name, data in (yours or base).files.items()
                if name.endswith(".ref") or "sharedindex." in name
            }
            below = {**fixed, **base.without_logs()} if fixed and own.files else base.without_logs()
            shown = {name: data for name, data in below.items() if hiding.isdisjoint([name, *ancestors(name)])}
            formats = own.formats if "config" in own.seen else base.formats
            own = Snapshot(shown | own.files, formats, own.seen, [name for name in own.odd if name not in whiteouts])
        if "HEAD" not in own.files:
            raise GitError("the draft's has no HEAD")
        return own

    def add_objects(self, folder: Path, new: Mapping[str, Path]) -> None:
        root, inside = self.stored(folder)
        for name, file in new.items():
            with file.open("rb") as source, _creating(root, f"{inside}/{name}", 0o444) as copy:
                shutil.copyfileobj(source, copy)
        if self._look(folder) == "over yours":  # what the draft's gc removed may be needed now
            with snapshots.opened(root, inside) as top:
                for name, info, above in snapshots.walk(top, lambda name: True):
                    if stat.S_ISCHR(info.st_mode):
                        os.unlink(os.path.basename(name), dir_fd=above)

    def write(self, folder: Path, before: Snapshot, files: Files, yours: Snapshot) -> None:
        """Make the changes to the draft's version. An overlay must not be mounted."""
        root, inside = self.stored(folder)
        changes = files.changes
        if self._look(folder) != "own":
            changes = self._over_yours(folder, before, files, yours)
        for name, data in changes.items():
            path = f"{inside}/{name}".strip("/")
            if data is None:
                _remove(root, path)
                continue
            with _creating(root, path, 0o666) as file:
                file.write(data)
                file.flush()
                if written := files.mtimes.get(name):
                    os.utime(file.fileno(), ns=(written, written))

    def _over_yours(self, folder: Path, before: Snapshot, files: Files, yours: Snapshot) -> dict[str, bytes | None]:
        """Clear these files from the upper layer, and hide yours that the result lacks. Returns what to write."""
        root, inside = self.stored(folder)
        gone = {name.rstrip("/") for name, data in files.changes.items() if data is None}
        wanted = {name: data for name, data in before.files.items() if gone.isdisjoint([name, *ancestors(name)])}
        wanted |= {name: data for name, data in files.changes.items() if data is not None}
        shared = {*checkouts(before)} & {*checkouts(yours)}

        def is_shared(name: str) -> bool:
            return part_of(name) != "other" and checkout_of(name) in shared

        for name in filter(is_shared, before.seen):
            _remove(root, f"{inside}/{name}")
        needed = {each for name in wanted for each in (name, *ancestors(name))}
        for name in filter(is_shared, sorted(yours.seen)):
            goes = name in yours.files or part_of(name) == "progress"
            if goes and name not in needed and part_of(name) != "note" and not snapshots.is_log(name):
                with suppress(NotADirectoryError), _parent(root, f"{inside}/{name}") as above:
                    os.mknod(os.path.basename(name), stat.S_IFCHR, 0, dir_fd=above)
        # Your reflogs show through, unless the draft has its own.
        return {
            name: data
            for name, data in wanted.items()
            if is_shared(name) and data != yours.files.get(name) and (name in before.seen or not snapshots.is_log(name))
        }

    def _look(self, path: Path) -> str:
        """What the draft has at a path: "own", "gone", "yours", or a folder of its own "over yours"."""
        root, inside = self.stored(path)
        shows_yours = not self.in_copy(path)
        for part in Path(inside).parts:
            root /= part
            try:
                mode = os.lstat(root).st_mode
            except OSError:
                return "yours" if shows_yours else "gone"
            if not stat.S_ISDIR(mode):
                return "file" if stat.S_ISREG(mode) and root == self.stored(path)[0] / inside else "gone"
            shows_yours = shows_yours and not is_opaque(str(root))
        return "over yours" if shows_yours and os.path.isdir(path) else "own"


@contextmanager
def _parent(root: Path, path: str) -> Iterator[int]:
    """The folder above a path, which is made if it is missing."""
    above = os.path.dirname(path.strip("/"))
    for folder in reversed([above, *ancestors(above)]):
        with snapshots.opened(root, os.path.dirname(folder)) as holder, suppress(FileExistsError):
            os.mkdir(os.path.basename(folder) or ".", dir_fd=holder)
    with snapshots.opened(root, above) as holder:
        yield holder


@contextmanager
def _creating(root: Path, path: str, mode: int) -> Iterator[BinaryIO]:
    """The file appears whole, as git's own do."""
    with _parent(root, path) as above:
        with suppress(FileNotFoundError):
            os.unlink(_HALF_WRITTEN, dir_fd=above)
        descriptor = os.open(_HALF_WRITTEN, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=above)
        with open(descriptor, "wb") as file:
            yield file
        os.rename(_HALF_WRITTEN, os.path.basename(path), src_dir_fd=above, dst_dir_fd=above)


def _remove(root: Path, path: str) -> None:
    above, name = os.path.split(path.strip("/"))
    with suppress(FileNotFoundError, NotADirectoryError), snapshots.opened(root, above) as folder:
        if stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
            shutil.rmtree(name, dir_fd=folder)
        else:
            os.unlink(name, dir_fd=folder)
