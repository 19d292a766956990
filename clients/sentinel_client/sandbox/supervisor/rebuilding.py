"""Replacing an entry of an overlay by an equal one that lies wholly in the upper layer.

An overlay cannot copy up what has another owner or group, cannot rename a folder that it did not make, and gives two
names of one copied-up file different inode numbers. An entry that was made in the upper layer has none of these limits.

Each replacement goes by way of a spare name, which is in a journal for as long as it exists. After an error the work is
taken back here. After a kill, sandbox/repair.py takes it back from the journal.
"""

import errno
import os
import stat
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress

from .calls import Place

_OWN = os.geteuid(), os.getegid()
NOBODY = 65534  # as which every other owner and group shows
_FULL_RIGHTS = 0o700

# A function that would call itself for a folder yields that call instead, and `descend` runs it.
Descent = Generator["Descent", None, None]


def descend(top: Descent) -> None:
    """Run a walk of a tree of any depth without recursion."""
    stack = [top]
    try:
        while stack:
            if inner := next(stack[-1], None):
                stack.append(inner)
            else:
                stack.pop()
    finally:
        while stack:
            stack.pop().close()


@contextmanager
def opened(place: Place) -> Iterator[int]:
    folder = os.open(place.name, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=place.folder)
    try:
        yield folder
    finally:
        os.close(folder)


def rename(source: Place, destination: Place) -> None:
    os.rename(source.name, destination.name, src_dir_fd=source.folder, dst_dir_fd=destination.folder)


def link(source: Place, new: Place) -> None:
    os.link(source.name, new.name, src_dir_fd=source.folder, dst_dir_fd=new.folder, follow_symlinks=False)


def set_times(place: Place, info: os.stat_result) -> None:
    os.utime(place.name, ns=(info.st_atime_ns, info.st_mtime_ns), dir_fd=place.folder, follow_symlinks=False)


def is_foreign(place: Place, info: os.stat_result) -> bool:
    """Whether it has another owner or group."""
    if (info.st_uid, info.st_gid) != _OWN:
        return True
    if NOBODY in _OWN:  # only a copy-up can tell
        try:
            set_times(place, info)
        except OSError as error:
            return error.errno in (errno.EOVERFLOW, errno.EPERM)
    return False


def move_back(spare: Place, original: Place, restore: Callable[[Place, Place], None] = rename) -> Descent:
    """Return what has gone from a folder to its spare. `restore` moves one entry."""
    moved, there = spare.stat(), original.find()
    if not (stat.S_ISDIR(moved.st_mode) and there and stat.S_ISDIR(there.st_mode)):
        with _unlocked(spare, moved, original):
            restore(spare, original)
        return
    with _unlocked(spare, moved), _unlocked(original, there), opened(spare) as source, opened(original) as target:
        for name in os.listdir(source):
            yield move_back(Place(source, name), Place(target, name), restore)
    os.rmdir(spare.name, dir_fd=spare.folder)


@contextmanager
def _unlocked(place: Place, info: os.stat_result, moved_to: Place | None = None) -> Iterator[None]:
    """Give a folder's owner all rights for a while. It may be moved to `moved_to` meanwhile."""
    if not stat.S_ISDIR(info.st_mode) or info.st_mode & _FULL_RIGHTS == _FULL_RIGHTS:
        yield
        return
    os.chmod(place.name, info.st_mode | _FULL_RIGHTS, dir_fd=place.folder)
    try:
        yield
    finally:
        now = moved_to if moved_to and not place.find() else place
        os.chmod(now.name, info.st_mode, dir_fd=now.folder)


class Rebuilder:
    """`log` takes the three words of a record."""

    def __init__(self, journal: int, log: Callable[[str, str, str], None]) -> None:
        self._journal, self._log = journal, log
        self._journal_size = 0

    @contextmanager
    def _spare(self, place: Place, purpose: str) -> Iterator[Place]:
        """A free name beside the place. After a kill, a "copy" there is removed, and a "move" goes back."""
        spare = Place(place.folder, f".sentinel-{purpose}-{os.urandom(6).hex()}")
        folder, size = Place(place.folder, "."), self._journal_size
        before = folder.stat()
        record = os.fsencode(f"{purpose}\0{place.path()}\0{spare.name}\0")
        self._journal_size += os.pwrite(self._journal, record, size)
        try:
            yield spare
        finally:
            left = spare.find()
            if left and not stat.S_ISDIR(left.st_mode) and place.find():
                os.unlink(spare.name, dir_fd=spare.folder)
                left = None
            if not left:  # what could not be taken back, as on a full disk, stays in the journal
                os.ftruncate(self._journal, size)
                self._journal_size = size
            with suppress(OSError):
                set_times(folder, before)

    def make_own(self, place: Place, info: os.stat_result) -> None:
        """Replace a file or link of another owner or group by a copy."""
        with self._spare(place, "copy") as copy:
            if stat.S_ISLNK(info.st_mode):
                os.symlink(os.readlink(place.name, dir_fd=place.folder), copy.name, dir_fd=copy.folder)
            elif stat.S_ISREG(info.st_mode):
                _copy_content(place, copy, info.st_size)
            else:
                os.mknod(copy.name, info.st_mode, dir_fd=copy.folder)
            if not stat.S_ISLNK(info.st_mode):
                _copy_xattrs(place, copy)
                os.chmod(copy.name, info.st_mode, dir_fd=copy.folder)
            set_times(copy, info)
            self._log("copy", place.path(), "")
            rename(copy, place)

    def make_stand_in(self, place: Place, info: os.stat_result) -> None:
        """Replace what cannot be copied by a file that cannot be read either. Only its moves will land."""
        with self._spare(place, "copy") as copy:
            with open(copy.short_path, "xb") as file:
                file.truncate(info.st_size)
            os.chmod(copy.name, 0, dir_fd=copy.folder)
            set_times(copy, info)
            self._log("standin", place.path(), "")  # first: without its record, it would land as an empty file
            rename(copy, place)

    def make_linkable(self, place: Place) -> None:
        """Give a file the inode number that a new link to it will show."""
        with self._spare(place, "move") as spare:
            link(place, spare)
            if spare.stat().st_ino != place.stat().st_ino:
                os.unlink(place.name, dir_fd=place.folder)
                rename(spare, place)

    def link_with_old_number(self, source: Place, new: Place) -> None:
        """Make a link so that it is the new name that keeps the file's inode number."""
        with self._spare(source, "move") as spare:
            link(source, spare)
            rename(source, new)
            rename(spare, source)

    def replace_by_link(self, source: Place, other: Place) -> None:
        folder = Place(other.folder, ".")
        with _unlocked(folder, folder.stat()), self._spare(other, "copy") as spare:
            link(source, spare)
            rename(spare, other)

    def can_move(self, folder: Place) -> bool:
        with self._spare(folder, "move") as spare:
            if not _try_rename(folder, spare):
                return False
            rename(spare, folder)
            return True

    def make_movable(self, folder: Place, prepare_file: Callable[[Place, os.stat_result], object]) -> None:
        """Move all that a folder holds into a new one, which then takes its name."""
        with self._spare(folder, "move") as spare:
            try:
                descend(self._move(folder, spare, prepare_file))
            except OSError:
                if spare.find():
                    descend(move_back(spare, folder))
                raise
            rename(spare, folder)

    def _move(self, old: Place, new: Place, prepare_file: Callable[[Place, os.stat_result], object]) -> Descent:
        info = old.stat()
        if not stat.S_ISDIR(info.st_mode):
            prepare_file(old, info)
            rename(old, new)
            return
        with _unlocked(old, info, new):
            if _try_rename(old, new):
                return
            set_times(old, info)  # copies it up, so that a repair finds it in the upper layer
            os.mkdir(new.name, _FULL_RIGHTS, dir_fd=new.folder)
            if not _copy_xattrs(old, new):
                self._log("copy", old.path(), "")
            os.chmod(new.name, info.st_mode | _FULL_RIGHTS, dir_fd=new.folder)
            with opened(old) as source, opened(new) as target:
                while names := os.listdir(source):  # another process may add some meanwhile
                    for name in names:
                        yield self._move(Place(source, name), Place(target, name), prepare_file)
            set_times(new, info)
            os.rmdir(old.name, dir_fd=old.folder)


def _try_rename(source: Place, destination: Place) -> bool:
    try:
        rename(source, destination)
    except OSError as error:
        if error.errno != errno.EXDEV:
            raise
        return False
    return True


def _copy_content(original: Place, copy: Place, size: int) -> None:
    """Holes stay holes."""
    with open(original.short_path, "rb", buffering=0) as source, open(copy.short_path, "xb", buffering=0) as target:
        target.truncate(size)
        end = 0
        while end < size:
            try:
                start = source.seek(end, os.SEEK_DATA)
            except OSError as error:
                if error.errno != errno.ENXIO:  # only a hole is left
                    raise
                return
            end = source.seek(start, os.SEEK_HOLE)
            target.seek(start)
            while start < end and (sent := os.sendfile(target.fileno(), source.fileno(), start, end - start)):
                start += sent


def _copy_xattrs(original: Place, copy: Place) -> bool:
    """Returns whether all were carried. An ACL that names another user or group cannot be set in the sandbox."""
    for name in os.listxattr(copy.short_path):
        if name.startswith("system.posix_acl_"):  # inherited from the folder above
            os.removexattr(copy.short_path, name)
    complete = True
    for name in os.listxattr(original.short_path):
        if name.startswith(("user.", "system.posix_acl_")):
            try:
                os.setxattr(copy.short_path, name, os.getxattr(original.short_path, name))
            except OSError as error:
                if error.errno != errno.EINVAL:
                    raise
                complete = False
    return complete
