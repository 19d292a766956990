"""Telling what lies in an encrypted folder, so that its content is not copied out in the clear."""

import os

from sentinel.engine.linux import fence
from sentinel.engine.volumes import FENCED, lineage, mount_of, mount_table

_ENCRYPTING_FILESYSTEMS = {"ecryptfs", "fuse.gocryptfs", "fuse.encfs", "fuse.cryfs", "fuse.securefs"}


def is_encrypted(path: str) -> bool:
    """Whether a resolved path lies in an fscrypt folder, or on a filesystem that encrypts another's files."""
    kind = mount_of(path, mount_table()).kind
    if kind not in FENCED:
        return kind in _ENCRYPTING_FILESYSTEMS
    for folder in lineage(os.path.dirname(path)):  # the nearest that exists decides
        if found := fence(folder):
            return found.encrypted
    return False
