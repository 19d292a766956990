"""Reading and copying files that another program may be changing. No link is ever followed, in any part of a path."""

import ctypes
import errno
import fcntl
import os
import stat
import struct
import time
from base64 import b64decode, b64encode
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from sentinel.merge.entries import Xattrs, name_of, parent_of

LONGEST_PATH = 4095
CHUNK = 1 << 20
FOLDER = os.O_RDONLY | os.O_DIRECTORY

_OPENAT2, _AT_FDCWD, _NO_SYMLINKS = 437, -100, 4
_CLONE = 0x4004_9409
_CLOCK_OF_FILES = 5  # CLOCK_REALTIME_COARSE
_EMPTY_PATH, _BIRTH = 0x1000, 0x800
_STATX = struct.Struct("=I76xqI164x")  # the fields that are filled, and the time of birth
_libc = ctypes.CDLL(None, use_errno=True)
_syscall = _libc.syscall
_syscall.argtypes = ctypes.c_long, ctypes.c_long, ctypes.c_char_p, ctypes.c_char_p, ctypes.c_long


class Found(NamedTuple):
    """An entry on a disk."""

    source: str  # where it can be read
    info: os.stat_result


def stamp_of(info: os.stat_result) -> str:
    """Return a string that changes with any change to the entry. A rename or a chmod changes only its last part."""
    return f"{info.st_ino}:{info.st_size}:{info.st_mtime_ns}:{info.st_ctime_ns}"


def now_ns() -> int:
    """Read the clock that dates files. No file that is changed from now on gets an earlier time."""
    return time.clock_gettime_ns(_CLOCK_OF_FILES)


def wait_for_the_clock() -> None:
    """Wait until the clock of files ticks. Before that, a file could change again and keep its stamp."""
    began = now_ns()
    while now_ns() == began:
        time.sleep(0.001)


def open_plain(path: str, flags: int) -> int:
    """Open a path of any length, as os.open does. Raises OSError if a link is on the way."""
    rest, folder = os.fsencode(path or "/"), _AT_FDCWD
    how = struct.pack("3Q", flags | os.O_CLOEXEC | os.O_NOFOLLOW, 0, _NO_SYMLINKS)
    if len(rest) > LONGEST_PATH:
        cut = rest.index(b"/", len(rest) - LONGEST_PATH)
        rest, folder = rest[cut + 1 :], open_plain(os.fsdecode(rest[:cut]), os.O_PATH | os.O_DIRECTORY)
    descriptor: int = _syscall(_OPENAT2, folder, rest, how, len(how))
    number = ctypes.get_errno()
    if folder != _AT_FDCWD:
        os.close(folder)
    if descriptor < 0:
        raise OSError(number, os.strerror(number), path)
    return descriptor


@contextmanager
def opened(path: str, flags: int = os.O_PATH) -> Iterator[int]:
    descriptor = open_plain(path, flags)
    try:
        yield descriptor
    finally:
        os.close(descriptor)


def open_to_read(path: str) -> int:
    flags = os.O_RDONLY | os.O_NONBLOCK
    try:
        return open_plain(path, flags | os.O_NOATIME)  # to note the access costs more than the read
    except PermissionError:
        return open_plain(path, flags)


def look_at(path: str) -> os.stat_result | None:
    """Return an entry's status, or None if it cannot be reached without following a link."""
    try:
        descriptor = open_plain(path, os.O_PATH)
    except OSError:
        return None
    try:
        return os.fstat(descriptor)
    finally:
        os.close(descriptor)


def born_ns(path: str) -> int:
    """Return when an entry was made, or 0 if the filesystem does not tell."""
    answer = ctypes.create_string_buffer(_STATX.size)
    with suppress(OSError, AttributeError), opened(path) as descriptor:  # an old musl has no statx
        _libc.statx(descriptor, b"", _EMPTY_PATH, _BIRTH, answer)
    filled, seconds, nanoseconds = _STATX.unpack(answer.raw)
    return int(seconds * 10**9 + nanoseconds) if filled & _BIRTH else 0


def listing(folder: str) -> list[tuple[str, os.stat_result]]:
    found = []
    with opened(folder, FOLDER) as descriptor, os.scandir(descriptor) as entries:
        for entry in entries:
            try:
                found.append((entry.name, entry.stat(follow_symlinks=False)))
            except FileNotFoundError:
                continue
    return found


def walk(
    top: str, enters: Callable[[str, os.stat_result], bool] = lambda *_: True, *, below: str = ""
) -> Iterator[tuple[str, os.stat_result]]:
    """Yield all that lies in the folder `below + top`, nearest first, by its path without `below`.

    A folder is yielded before it is entered. One that cannot be read counts as empty.
    """
    folders = [top]
    for folder in folders:
        try:
            entries = listing(below + folder)
        except OSError:
            continue
        for name, info in entries:
            yield (path := f"{folder}/{name}"), info
            if stat.S_ISDIR(info.st_mode) and enters(path, info):
                folders.append(path)


def link_text(path: str) -> str | None:
    with suppress(OSError), opened(parent_of(path)) as folder:
        return os.readlink(name_of(path), dir_fd=folder)
    return None


def is_carried(name: str) -> bool:
    return name.startswith(("user.", "system.posix_acl_")) and not name.startswith(("user.overlay.", "user.sentinel"))


def xattr_names(path: str) -> list[str]:
    """List an entry's xattrs. A race may lead this through a link, which is why it reads no values."""
    try:
        return os.listxattr(path, follow_symlinks=False)
    except OSError:
        return []


def xattrs_of(path: str) -> Xattrs:
    """Read the xattrs and ACLs that a plan can carry, with their values in base64."""
    found = []
    for name in sorted(filter(is_carried, xattr_names(path))):
        with suppress(OSError), opened(path) as descriptor:
            found.append((name, b64encode(os.getxattr(f"/proc/self/fd/{descriptor}", name)).decode()))
    return tuple(found)


def set_rights(descriptor: int, mode: int, xattrs: Xattrs) -> None:
    """Set the mode, xattrs and ACLs of a file or folder. The descriptor may be opened with O_PATH."""
    path, wanted = f"/proc/self/fd/{descriptor}", dict(xattrs)
    unwanted = [name for name in os.listxattr(path) if is_carried(name) and name not in wanted]
    if wanted or unwanted:
        os.chmod(path, mode | stat.S_IWUSR)
    for name in unwanted:
        os.removexattr(path, name)
    for name in sorted(wanted, reverse=True):  # an ACL sets the mode, so it comes last
        os.setxattr(path, name, b64decode(wanted[name]))
    os.chmod(path, mode)


def chunks_with_data(file: int, size: int) -> Iterator[tuple[int, bytes]]:
    """Yield the offset and the bytes of each aligned chunk that is not wholly a hole."""
    offset = 0
    while offset < size:
        try:
            offset = os.lseek(file, offset, os.SEEK_DATA) // CHUNK * CHUNK if size > CHUNK else 0
        except OSError as error:
            if error.errno != errno.ENXIO:
                raise
            return
        yield offset, os.pread(file, min(CHUNK, size - offset), offset)
        offset += CHUNK


def copy_bytes(source: int, copy: int, size: int) -> None:
    """Copy a file's content and keep its holes. Where the filesystem can, the file is cloned."""
    if size > CHUNK // 16:
        with suppress(OSError):
            fcntl.ioctl(copy, _CLONE, source)
            return
    end = 0
    for end, chunk in chunks_with_data(source, size):
        while chunk:
            written = os.pwrite(copy, chunk, end)
            chunk, end = chunk[written:], end + written
    if end != size:
        os.ftruncate(copy, size)


def copy_file(found: Found, path: str) -> None:
    """Copy a file to a new one at `path`. Raises OSError if it has changed since it was found."""
    source = open_to_read(found.source)
    try:
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb", buffering=0) as copy:
            copy_bytes(source, copy.fileno(), found.info.st_size)
        if not is_same_file(stamp_of(os.fstat(source)), stamp_of(found.info)):
            raise OSError(errno.ESTALE, "it changed while it was being read", found.source)
    finally:
        os.close(source)


def is_same_file(stamp: str, other: str) -> bool:
    """Whether two stamps differ by no more than a rename or a chmod."""
    return stamp.rpartition(":")[0] == other.rpartition(":")[0]
