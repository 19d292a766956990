"""Telling a refreshed index from a changed one, without git. The format is that of gitformat-index(5)."""

import hashlib
import struct
from functools import lru_cache

_EXTENDED = 0x4000


@lru_cache(maxsize=3)  # the base's, the draft's and yours
def without_times(data: bytes) -> bytes:
    """A digest of each entry's mode, id, flags and path. A split index, or what is no index, is returned as it is."""
    for id_size in (20, 32):  # the file does not say which hash it uses
        try:
            return _digest(data, id_size)
        except (ValueError, IndexError, struct.error):
            continue
    return data


def _digest(data: bytes, id_size: int) -> bytes:
    signature, version, entries = struct.unpack_from(">4sII", data)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError("no index")
    digest, position = hashlib.sha256(), 12
    for _ in range(entries):
        start, position = position, position + 40 + id_size
        (flags,) = struct.unpack_from(">H", data, position)
        position += 4 if flags & _EXTENDED else 2
        if version == 4:  # a number comes first: how much of the last path to drop
            while data[position] & 0x80:
                position += 1
            position += 1
        end = data.index(b"\0", position) + 1
        digest.update(data[start + 24 : start + 28] + data[start + 40 : end])
        position = end if version == 4 else end + (start - end) % 8
    while position < len(data) - id_size:
        name, size = struct.unpack_from(">4sI", data, position)
        if name == b"link":
            raise ValueError("most entries are in another file")
        position += 8 + size
    if position != len(data) - id_size:
        raise ValueError("not of this hash")
    return digest.digest()
