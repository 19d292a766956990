"""Finding the fscrypt folders that a command could write in. The mount table does not show them."""

import errno
import fcntl
import os
from functools import lru_cache
from pathlib import Path

from sentinel.protocol.encryption import is_encrypted
from sentinel.protocol.mounts import mount_table
from sentinel_client.sandbox import hiding

_GET_POLICY, _SIZE_OF_POLICY = 0x400C_6615, 12


@lru_cache(maxsize=1)  # each start lays out its sandbox twice
def encrypted_in(tops: frozenset[Path], skip: frozenset[Path]) -> set[Path]:
    """The outermost ones. The search takes time, so a top is searched only if its filesystem has fscrypt turned on."""
    table = mount_table()

    def is_wanted(entry: os.DirEntry[str]) -> bool:
        return entry.is_dir(follow_symlinks=False) and Path(entry.path) not in skip and is_encrypted(entry.path, table)

    searched = set(filter(has_fscrypt, tops))
    return set(map(Path, hiding.walk(searched, skip | tops, is_wanted)))


def has_fscrypt(folder: Path) -> bool:
    """Asked for a folder's policy, only such a filesystem gives one, or answers that there is none."""
    try:
        descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
        try:
            fcntl.ioctl(descriptor, _GET_POLICY, bytes(_SIZE_OF_POLICY))
        finally:
            os.close(descriptor)
    except OSError as error:
        return error.errno == errno.ENODATA
    return True
