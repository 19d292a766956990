"""A tree as the merge sees it: a dictionary from absolute paths to entries.

A tree need not be complete. It holds the entries in question and every folder above them, and a folder that is moved
or deleted has all that lies inside it.
"""

import stat
from collections.abc import Hashable, Iterable, Iterator, Mapping
from typing import NamedTuple

Xattrs = tuple[tuple[str, str], ...]  # names and values, sorted


class Entry(NamedTuple):
    kind: int  # as stat.S_IFMT gives it
    content: Hashable  # equal for the same bytes or link text. The merge only compares it.
    mode: int | None  # None in a base that does not know it
    xattrs: Xattrs = ()
    size: int = 0  # these two only help to recognise a file under another name
    mtime_ns: int = 0

    @property
    def is_folder(self) -> bool:
        return self.kind == stat.S_IFDIR

    def is_like(self, other: "Entry") -> bool:
        """Whether the two have the same rights and content."""
        return (self.kind, self.mode, self.xattrs) == (other.kind, other.mode, other.xattrs) and (
            self.content == other.content
        )


Tree = Mapping[str, Entry]


def parent_of(path: str) -> str:
    """Return the folder of a path. The root is the empty string."""
    return path.rpartition("/")[0]


def name_of(path: str) -> str:
    return path.rpartition("/")[2]


def ancestors(path: str) -> Iterator[str]:
    """Yield the folders above a path, nearest first, without the root."""
    while path := parent_of(path):
        yield path


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(f"{folder}/")


def with_ancestors(paths: Iterable[str]) -> set[str]:
    found: set[str] = set()
    for path in paths:
        while path and path not in found:
            found.add(path)
            path = parent_of(path)
    return found


def covered(paths: Iterable[str], tops: Iterable[str]) -> set[str]:
    """Return the paths that are one of the tops or lie inside one. Every folder between must be among the paths."""
    tops, found = set(tops), set[str]()
    if tops:
        for path in sorted(paths):
            if path in tops or parent_of(path) in found:
                found.add(path)
    return found
