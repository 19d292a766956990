"""The terms of a WHICH that name parts of an operation: `3.1`, `3.0-2` and `3.mode`."""

import re
import shlex
from typing import NamedTuple

from sentinel.protocol.repeats import MODE
from sentinel.protocol.selection import RANGES, BadSelection

PARTS = re.compile(r"([0-9]{1,9})\.(?:([0-9]{1,5})(?:-(?:\1\.)?([0-9]{1,5}))?|mode)")


class Selection(NamedTuple):
    whole: set[int]  # operations
    parts: dict[int, set[int]]  # by operation: the numbers of hunks, and MODE

    @property
    def operations(self) -> set[int]:
        return self.whole | self.parts.keys()

    def add(self, other: "Selection") -> None:
        self.whole.update(other.whole)
        for index, parts in other.parts.items():
            self.parts.setdefault(index, set()).update(parts)


def split_parts(which: str) -> tuple[dict[int, set[int]], list[str]]:
    """Returns the parts that are named, by operation, and the other terms."""
    parts: dict[int, set[int]] = {}
    others = []
    try:
        terms = shlex.split(which)
    except ValueError as error:
        raise BadSelection(f"{error}.") from None
    for term in terms:
        pieces = term.rstrip(",").split(",")
        if not all(PARTS.fullmatch(each) or RANGES.fullmatch(each) for each in pieces):
            pieces = [term]
        for piece in pieces:
            if found := PARTS.fullmatch(piece):
                first, last = sorted((int(found[2] or MODE), int(found[3] or found[2] or MODE)))
                parts.setdefault(int(found[1]), set()).update(range(first, last + 1))
            else:
                others.append(piece)
    return parts, others


def part_name(index: int, part: int) -> str:
    return f"{index}.{'mode' if part == MODE else part}"
