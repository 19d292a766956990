"""Comparing how a file ends with the bytes in a slot, a piece at a time: either may be gigabytes long."""

import os
import re
from collections.abc import Iterator
from enum import Enum, auto

from sentinel.engine.execute.kernel import Kernel

PIECE = 4 << 20
_SOUGHT = 64 << 10  # so much of a slot's start is enough to know it by
_SEARCHED = 64 << 20


class Tail(Enum):
    """What a file holds from an offset on, measured against a slot."""

    NOTHING = auto()
    PART = auto()  # as a write leaves it that was cut short
    ALL = auto()
    MORE = auto()  # all, and something after it
    OTHER = auto()  # or the file is shorter, or gone


def pieces(descriptor: int) -> Iterator[bytes]:
    while piece := os.read(descriptor, PIECE):
        yield piece


def compare(kernel: Kernel, path: str, offset: int, slot: str) -> Tail:
    if not (info := kernel.lstat(path)) or info.st_size < offset:
        return Tail.OTHER
    if info.st_size == offset:
        return Tail.NOTHING
    whole = True
    with kernel.opened(slot) as source, kernel.opened(path) as file:
        for piece in pieces(source):
            if (found := os.pread(file, len(piece), offset)) != piece:
                if not _is_part_of(piece, found):
                    return Tail.OTHER
                whole = False
            offset += len(piece)
        if os.fstat(file).st_size > offset:
            return Tail.MORE if whole else Tail.OTHER
    return Tail.ALL if whole else Tail.PART


def occurs(kernel: Kernel, path: str, offset: int, slot: str) -> bool:
    """Whether the slot's bytes start anywhere soon after the offset, as when others have appended first."""
    if not (info := kernel.lstat(path)) or info.st_size <= offset:
        return False
    with kernel.opened(slot) as source, kernel.opened(path) as file:
        start, end = os.read(source, _SOUGHT), min(info.st_size, offset + _SEARCHED)
        return any(start in os.pread(file, PIECE + len(start), at) for at in range(offset, end, PIECE))


def _is_part_of(data: bytes, found: bytes) -> bool:
    """Whether `found` is a partial write of `data`. After a power cut, a file can have zeros where its new bytes should
    be.
    """
    return all(data.startswith(each[0], each.start()) for each in re.finditer(rb"[^\0]+", found))
