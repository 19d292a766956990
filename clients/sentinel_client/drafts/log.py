"""Following entries through the supervisor's log, which has the renames, links and touches of a draft's commands.

The log is replayed on a tree of names that grows as it is asked. A name that nothing has happened to stands for the
entry that the base has there.
"""

import errno
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

HALF_WRITTEN = "half:"  # and the file's time, so that the mark lapses when the file is written anew


class Trace(NamedTuple):
    """The result of replaying the log up to an offset. Its paths are the draft's."""

    offset: int
    moved: dict[str, int]  # the id of the entry that was renamed to a path
    marks: dict[str, list[str]]  # the other words that the supervisor has logged for a path, such as "touch"


def add(log: Path, what: str, path: str, other: str = "") -> int:
    """Append a record as the supervisor does, which must stand still meanwhile. Returns the number of bytes added."""
    record = os.fsencode(f"{what}\0{path}\0{other}\0")
    with log.open("ab", buffering=0) as file:
        size = file.tell()
        if file.write(record) == len(record):
            return len(record)
        file.truncate(size)  # half a record would shift the words of all later ones
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), str(log))


class _Name:
    __slots__ = ("children", "marks", "origin", "placed")

    def __init__(self, origin: str | None, *, placed: bool = False) -> None:
        self.origin = origin  # its path in the base, if it may have one
        self.placed = placed  # by a rename or a link, rather than along with its folder
        self.children: dict[str, _Name] = {}
        self.marks: set[str] = set()


def _passed_on(marks: set[str]) -> set[str]:
    """Return the marks that outlast a file's replacement. A program cannot try to keep rights that it does not see.

    Example: after one `sed -i` the file lacks its group and ACL in the draft, so a second one asks for neither.
    """
    return marks & {"copy", "group", "regroup", "acl"} | ({"group"} if "copy" in marks else set())


class Replay:
    """Replays the log from an earlier result.

    `moved` gives the base's path for each entry that was renamed before. `exists` says whether the base has a path.
    """

    def __init__(self, moved: Mapping[str, str], marks: Mapping[str, list[str]], exists: Callable[[str], bool]) -> None:
        self._root, self._exists = _Name(""), exists
        self._taken = set(moved.values())
        for path, origin in sorted(moved.items()):
            self._put(path, _Name(origin, placed=True))
        for path, words in marks.items():
            self._find(path).marks.update(words)

    def play(self, log: Path, offset: int) -> int:
        """Replay the log from an offset. Returns the offset after its last whole record."""
        data = b""
        with suppress(FileNotFoundError), log.open("rb") as file:
            file.seek(offset)
            data = file.read()
        words = data.split(b"\0")[:-1]
        for at in range(0, len(words) - 2, 3):
            self._play(*map(os.fsdecode, words[at : at + 3]))
        return offset + sum(len(word) + 1 for word in words[: len(words) // 3 * 3])

    def _play(self, what: str, path: str, other: str) -> None:
        name = self._find(path)
        if what in ("link", "across"):  # after the second, mv copies the entry and removes it
            self._put(other, twin := _Name(name.origin))
            twin.children = dict(name.children)
            twin.marks = {word for word in name.marks if word.startswith(HALF_WRITTEN)}
        elif what == "exchange":
            swapped = self._find(other)
            self._put(path, swapped)
            self._put(other, name)
        elif what == "rename" and path != other:
            self._put(path, _Name(None))
            # A new file that is renamed over another, as editors save, takes that one's identity.
            if name.origin is None or not self._exists(name.origin):
                replaced = self._find(other)
                replaced.marks, replaced.children = name.marks | _passed_on(replaced.marks), name.children
            else:
                self._put(other, name)
        elif what in ("touch", "copy", "standin", "regroup", "group", "acl") or what.startswith(HALF_WRITTEN):
            name.marks.add(what)

    def _find(self, path: str) -> _Name:
        name = self._root
        for part in path.split("/")[1:]:
            if part not in name.children:
                origin = None if name.origin is None else f"{name.origin}/{part}"
                name.children[part] = _Name(None if origin in self._taken else origin)
            name = name.children[part]
        return name

    def _put(self, path: str, name: _Name) -> None:
        folder, _, part = path.rpartition("/")
        name.placed = name.origin is not None
        self._find(folder).children[part] = name

    def _all(self) -> Iterator[tuple[str, _Name]]:
        waiting = [("", self._root)]
        while waiting:
            yield (found := waiting.pop())
            waiting += ((f"{found[0]}/{part}", name) for part, name in found[1].children.items())

    def moved(self) -> dict[str, str]:
        return {path: name.origin for path, name in self._all() if name.placed and name.origin}

    def marks(self) -> dict[str, list[str]]:
        return {path: sorted(name.marks) for path, name in self._all() if name.marks}
