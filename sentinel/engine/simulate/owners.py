"""Which owners and groups this process can give a file, or name in its ACL."""

import os
import struct
from functools import cache
from typing import Literal

_NAMED_USER, _NAMED_GROUP, _UNMAPPED = 2, 8, 0xFFFFFFFF


@cache
def own_groups() -> frozenset[int]:
    return frozenset([os.getegid(), *os.getgroups()])


@cache
def may_chown() -> bool:
    with open("/proc/self/status") as status:
        return any(line.startswith("CapEff:") and int(line.split()[1], 16) & 1 for line in status)


@cache
def is_mapped(kind: Literal["uid", "gid"], number: int) -> bool:
    """In a user namespace, a file may belong to someone who has no number there."""
    try:
        with open(f"/proc/self/{kind}_map") as ranges:
            return any(0 <= number - int(first) < int(count) for first, _, count in map(str.split, ranges))
    except FileNotFoundError:  # a kernel without user namespaces
        return True


def names_the_unmapped(acl: bytes) -> bool:
    entries = struct.iter_unpack("<HHI", acl[4:])
    return any(tag in (_NAMED_USER, _NAMED_GROUP) and number == _UNMAPPED for tag, _, number in entries)
