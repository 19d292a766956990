"""The system calls that Python's library does not wrap, and the numbers that differ between processors."""

import ctypes
import errno
import fcntl
import os
import struct
import sys
from contextlib import suppress
from typing import NamedTuple

RENAME_NOREPLACE, RENAME_EXCHANGE = 1, 2

_libc = ctypes.CDLL(None, use_errno=True)
# The interpreter's own, since a 32-bit one may run on a 64-bit kernel.
_PROCESSOR = getattr(sys.implementation, "_multiarch", os.uname().machine).partition("-")[0]
_RENAMEAT2 = {
    "x86_64": 316, "i386": 353, "arm": 382, "aarch64": 276, "riscv64": 276, "loongarch64": 276,
    "powerpc": 357, "powerpc64": 357, "powerpc64le": 357, "s390x": 347,
}  # fmt: skip
_READS = 1 << 30 if _PROCESSOR.startswith(("powerpc", "mips", "sparc")) else 1 << 31
_FS_IOC_GETFLAGS, _FS_ENCRYPT_FL = _READS | struct.calcsize("l") << 16 | 0x6601, 0x800
_FS_IOC_FSGETXATTR, _FS_XFLAG_PROJINHERIT = _READS | 28 << 16 | 0x581F, 0x200


class Fence(NamedTuple):
    """The properties of a folder that keep a rename from bringing an entry into it from elsewhere on its mount."""

    encrypted: bool = False  # by fscrypt, with one policy all the way down
    project: int | None = None  # of a quota, which its entries must share


def fence(folder: str) -> Fence | None:
    """Returns None if the folder cannot be read."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    except OSError:
        return None
    flags, attributes = bytearray(8), bytearray(28)
    for request, answer in ((_FS_IOC_GETFLAGS, flags), (_FS_IOC_FSGETXATTR, attributes)):
        with suppress(OSError):  # a filesystem that does not know the question has no such thing
            fcntl.ioctl(descriptor, request, answer)
    os.close(descriptor)
    more_flags, _, _, project = struct.unpack_from("4I", attributes)
    encrypted = bool(struct.unpack_from("I", flags)[0] & _FS_ENCRYPT_FL)
    return Fence(encrypted, project if more_flags & _FS_XFLAG_PROJINHERIT else None)


def renameat2(source_folder: int, source: str, destination_folder: int, destination: str, flags: int) -> None:
    old, new = source.encode("utf-8", "surrogateescape"), destination.encode("utf-8", "surrogateescape")
    if hasattr(_libc, "renameat2"):
        _check(_libc.renameat2(source_folder, old, destination_folder, new, flags))
    elif _PROCESSOR in _RENAMEAT2:  # musl has no wrapper
        number, old_folder, new_folder, how = map(
            ctypes.c_long, (_RENAMEAT2[_PROCESSOR], source_folder, destination_folder, flags)
        )
        _check(_libc.syscall(number, old_folder, old, new_folder, new, how))
    else:
        raise OSError(errno.ENOSYS, f"The C library has no renameat2, and its number on {_PROCESSOR} is unknown")


def syncfs(descriptor: int) -> None:
    _check(_libc.syncfs(descriptor))


def _check(result: int) -> None:
    if result:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
