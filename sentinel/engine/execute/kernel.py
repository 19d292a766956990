"""The one seam between the executor and the filesystem. Tests fail each of these calls in turn.

Every path is absolute and was resolved by the simulator. It is walked again here without following links,
so a parent that another program swaps for a link makes a call fail instead of leading it elsewhere.
"""

import errno
import os
import resource
import stat
from collections.abc import Iterator
from contextlib import contextmanager

from sentinel.engine.linux import RENAME_EXCHANGE, RENAME_NOREPLACE, renameat2, syncfs
from sentinel.engine.xattrs import read_xattr


class Kernel:
    def __init__(self) -> None:
        self._folders: dict[str, int] = {}
        self._most_folders = min(400, resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 16)

    def forget_folders(self) -> None:
        """Call when a folder may have been renamed, and when done: an open folder keeps its disk busy."""
        while self._folders:
            os.close(self._folders.popitem()[1])

    def _at(self, path: str, *, keep_open: bool = False) -> tuple[int, str]:
        parent, _, name = path.rpartition("/")
        if (folder := self._folders.get(parent)) is None:
            if len(self._folders) >= self._most_folders and not keep_open:
                self.forget_folders()
            above, _, last = parent.rpartition("/")
            if parent and above in self._folders:  # which spares a deep tree a walk from the root for each level
                folder, components = os.dup(self._folders[above]), [last]
            else:
                folder, components = os.open("/", os.O_PATH), parent.split("/")[1:]
            for component in components:
                try:
                    inner = os.open(component, os.O_PATH | os.O_DIRECTORY | os.O_NOFOLLOW, dir_fd=folder)
                finally:
                    os.close(folder)
                folder = inner
            self._folders[parent] = folder
        return folder, name

    def _between(self, source: str, destination: str) -> tuple[int, str, int, str]:
        return self._at(source) + self._at(destination, keep_open=True)

    def _alias(self, path: str) -> str:
        """Returns a path through the folder's descriptor, for the calls that take no descriptor."""
        folder, name = self._at(path)
        return f"/proc/self/fd/{folder}/{name}"

    # Reading

    def lstat(self, path: str) -> os.stat_result | None:
        try:
            folder, name = self._at(path)
            return os.stat(name, dir_fd=folder, follow_symlinks=False)
        except (FileNotFoundError, NotADirectoryError):
            return None

    def listdir(self, path: str) -> list[str]:
        with self.opened(path, os.O_RDONLY | os.O_DIRECTORY) as folder:
            return os.listdir(folder)

    def getxattr(self, path: str, name: str) -> bytes | None:
        return read_xattr(self._alias(path), name)

    @contextmanager
    def opened(self, path: str, flags: int = os.O_RDONLY) -> Iterator[int]:
        folder, name = self._at(path)
        descriptor = os.open(name or ".", flags | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    # Changing

    def create(self, path: str, mode: int = 0o666) -> int:
        folder, name = self._at(path)
        return os.open(name, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode, dir_fd=folder)

    def write(self, descriptor: int, data: bytes) -> None:
        written = os.write(descriptor, data)
        while written < len(data):
            written += os.write(descriptor, memoryview(data)[written:])

    def copy_range(self, source: int, destination: int, offset: int, length: int, to_offset: int) -> int:
        try:
            if hasattr(os, "copy_file_range"):  # some builds of Python lack it
                return os.copy_file_range(source, destination, length, offset, to_offset)  # may share extents
        except OSError as error:
            if error.errno not in (errno.EXDEV, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP):
                raise
        os.lseek(destination, to_offset, os.SEEK_SET)
        return os.sendfile(destination, source, offset, length)

    def truncate(self, descriptor: int, length: int) -> None:
        os.ftruncate(descriptor, length)

    def mkdir(self, path: str, mode: int = 0o777) -> None:
        folder, name = self._at(path)
        os.mkdir(name, mode, dir_fd=folder)

    def mkfifo(self, path: str) -> None:
        folder, name = self._at(path)
        os.mkfifo(name, dir_fd=folder)

    def symlink(self, text: bytes, path: str) -> None:
        folder, name = self._at(path)
        os.symlink(text, name, dir_fd=folder)

    def link(self, source: str, destination: str) -> None:
        old_folder, old, new_folder, new = self._between(source, destination)
        os.link(old, new, src_dir_fd=old_folder, dst_dir_fd=new_folder, follow_symlinks=False)

    def rename(self, source: str, destination: str) -> None:
        """Fails if the destination exists."""
        old_folder, old, new_folder, new = self._between(source, destination)
        try:
            renameat2(old_folder, old, new_folder, new, RENAME_NOREPLACE)
        except OSError as error:
            # The kernel looks the destination up before it asks the filesystem, so EINVAL means that it was free.
            if error.errno != errno.EINVAL:
                raise
            os.rename(old, new, src_dir_fd=old_folder, dst_dir_fd=new_folder)

    def rename_over(self, source: str, destination: str, twin: str) -> bool:
        """Replace the destination, if it still is the file that `twin` is a hard link to. Returns whether it was."""
        old_folder, old, new_folder, new = self._between(source, destination)
        kept, found = os.lstat(twin), os.lstat(new, dir_fd=new_folder)
        if same := (kept.st_size, kept.st_mtime_ns) == (found.st_size, found.st_mtime_ns):
            os.rename(old, new, src_dir_fd=old_folder, dst_dir_fd=new_folder)
        return same

    def exchange(self, one: str, other: str) -> None:
        renameat2(*self._between(one, other), RENAME_EXCHANGE)

    def chmod(self, path: str, mode: int) -> None:
        with self.opened(path, os.O_PATH) as descriptor:
            if stat.S_ISLNK(os.fstat(descriptor).st_mode):
                raise OSError(errno.ELOOP, "It has become a link")
            os.chmod(f"/proc/self/fd/{descriptor}", mode)

    def chown(self, path: str, uid: int, gid: int) -> None:
        folder, name = self._at(path)
        os.chown(name, uid, gid, dir_fd=folder, follow_symlinks=False)

    def set_mtime(self, path: str, mtime_ns: int, atime_ns: int | None = None) -> None:
        folder, name = self._at(path)
        if atime_ns is None:
            atime_ns = os.lstat(name, dir_fd=folder).st_atime_ns
        os.utime(name, ns=(atime_ns, mtime_ns), dir_fd=folder, follow_symlinks=False)

    def setxattr(self, path: str, name: str, value: bytes) -> None:
        os.setxattr(self._alias(path), name, value, follow_symlinks=False)

    def removexattr(self, path: str, name: str) -> None:
        os.removexattr(self._alias(path), name, follow_symlinks=False)

    def unlink(self, path: str) -> None:
        folder, name = self._at(path)
        os.unlink(name, dir_fd=folder)

    def rmdir(self, path: str) -> None:
        folder, name = self._at(path)
        os.rmdir(name, dir_fd=folder)

    def fsync(self, descriptor: int) -> None:
        os.fsync(descriptor)

    def syncfs(self, folder: str) -> None:
        with self.opened(folder) as descriptor:
            syncfs(descriptor)
