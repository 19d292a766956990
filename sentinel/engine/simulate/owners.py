"""Which owners and groups this process can give a file, or name in its ACL."""

import os
from functools import cache
from typing import Literal

IdKind = Literal["uid", "gid"]


@cache
def own_groups() -> frozenset[int]:
    return frozenset([os.getegid(), *os.getgroups()])


@cache
def may_chown() -> bool:
    with open("/proc/self/status") as status:
        return any(line.startswith("CapEff:") and int(line.split()[1], 16) & 1 for line in status)


@cache
def is_mapped(kind: IdKind, number: int) -> bool:
    """In a user namespace, a file may belong to someone who has no number there."""
    try:
        with open(f"/proc/self/{kind}_map") as ranges:
            return any(0 <= number - int(first) < int(count) for first, _, count in map(str.split, ranges))
    except FileNotFoundError:  # a kernel without user namespaces
        return True


def may_give(kind: IdKind, number: int) -> bool:
    """Whether it can give a file to an owner or group that is not its own."""
    return may_chown() and is_mapped(kind, number)
