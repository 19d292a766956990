"""The table of mounts, as /proc/self/mountinfo gives it."""

import os
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import NamedTuple

# These have stable inode numbers, the rename flags and a syncfs that can be trusted. Any other is probed.
NATIVE = frozenset({"ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "bcachefs", "tmpfs", "overlay"})


class Mount(NamedTuple):
    point: str
    kind: str
    device: int
    root: str  # the folder of that filesystem which shows at `point`

    @property
    def may_hang(self) -> bool:
        """Whether a server or a program may stand behind it."""
        return self.kind not in NATIVE and self.kind != "zfs"


def mount_table() -> Mapping[str, Mount]:
    """The topmost mount at each point."""
    with open("/proc/self/mountinfo", "rb", buffering=0) as table:
        return _parse(table.readall())


def mount_of(path: str, table: Mapping[str, Mount]) -> Mount:
    """The mount that holds a resolved path."""
    while path not in table and path != "/":
        path = path.rpartition("/")[0] or "/"
    return table.get(path) or Mount("/", "", 0, "/")


@lru_cache(maxsize=1)
def _parse(text: bytes) -> Mapping[str, Mount]:
    table = {}
    for fields in (line.split(b" ") for line in text.split(b"\n") if line):
        point, kind = _unescape(fields[4]), os.fsdecode(fields[fields.index(b"-") + 1])
        table[point] = Mount(point, kind, os.makedev(*map(int, fields[2].split(b":"))), _unescape(fields[3]))
    return table


def _unescape(field: bytes) -> str:
    """The kernel writes white space and backslashes in octal."""
    return os.fsdecode(re.sub(rb"\\([0-7]{3})", lambda code: bytes([int(code[1], 8)]), field))
