"""Telling what lies in an encrypted folder, so that its content is not copied out in the clear."""

import fcntl
import os
import struct
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from sentinel.protocol.mounts import Mount, mount_of, mount_table

ENCRYPTING_FILESYSTEMS = {"ecryptfs", "fuse.gocryptfs", "fuse.encfs", "fuse.cryfs", "fuse.securefs"}
_WITH_FSCRYPT = {"ext4", "f2fs", "ubifs", "ceph"}
_GET_FLAGS, _ENCRYPTED = 0x8008_6601, 0x800


def is_encrypted(path: str | Path, table: Mapping[str, Mount] | None = None) -> bool:
    """Whether a resolved path lies in an fscrypt folder, or on a filesystem that encrypts another's files.

    It need not exist: the nearest folder at or above it decides.
    """
    kind = mount_of(str(path), table or mount_table()).kind
    if kind not in _WITH_FSCRYPT:
        return kind in ENCRYPTING_FILESYSTEMS
    for folder in (path, *Path(path).parents):
        with suppress(OSError):
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
            try:
                return bool(struct.unpack_from("i", fcntl.ioctl(descriptor, _GET_FLAGS, bytes(8)))[0] & _ENCRYPTED)
            finally:
                os.close(descriptor)
    return False
