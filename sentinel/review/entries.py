"""A tree of names alone, in which an entry stays the same one while it, or a folder above it, is moved."""

from collections.abc import Iterator
from typing import Self


class Entry:
    def __init__(self, origin: str | None = "") -> None:
        self.origin = origin  # its path at the start, or None if it came later
        self.name = ""
        self.parent = self
        self.children: dict[str, Self] = {}

    @property
    def path(self) -> str:
        """An entry that has been detached keeps the path that it had in its last folder."""
        names, entry, passed = [], self, set()
        while entry.parent is not entry and entry not in passed:
            passed.add(entry)
            names.append(entry.name)
            entry = entry.parent
        return "/".join(["", *reversed(names)])

    @property
    def has_moved(self) -> bool:
        """Whether it was moved itself. A move of a folder above it does not count."""
        return self.origin != f"{self.parent.origin}/{self.name}"

    def find(self, path: str) -> Self:
        """Returns the entry at a path below this root. A name not seen before is taken to have existed all along."""
        entry = self
        for name in path.split("/")[1:]:
            if name not in entry.children:
                type(self)(None if entry.origin is None else f"{entry.origin}/{name}").attach(entry, name)
            entry = entry.children[name]
        return entry

    def place_for(self, path: str) -> tuple[Self, str]:
        folder, _, name = path.rpartition("/")
        return self.find(folder), name

    def attach(self, folder: Self, name: str) -> None:
        self.detach()
        self.parent, self.name, folder.children[name] = folder, name, self

    def detach(self) -> Self:
        if self.parent.children.get(self.name) is self:
            del self.parent.children[self.name]
        return self

    def walk(self) -> Iterator[Self]:
        found = [self]
        for entry in found:
            yield entry
            found += entry.children.values()
