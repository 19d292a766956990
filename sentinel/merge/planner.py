"""Putting the result of a merge in order: the steps that turn the tree as it is now into it.

Folders go to their places from the top down, then the files. What is left over is deleted, and the modes of folders
come last, so that a read-only folder can be filled first. Two entries that swap places go by way of a spare name.
"""

import itertools
import stat
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal, NamedTuple

from sentinel.merge.entries import ancestors, name_of, parent_of
from sentinel.merge.trees import Key, Merge, Place

_OPEN = 0o700


class Step(NamedTuple):
    """One change to a tree. Every entry that stays and is no folder gets an `update`, which may have nothing to do."""

    kind: Literal["make", "move", "delete", "update", "chmod"]
    key: Key
    path: str  # where the entry is by then
    destination: str = ""
    place: Place | None = None  # of what is made or moved
    replaces: Key | None = None  # the file that a move overwrites
    mode: int = 0  # of a folder that is made, and of a chmod


def plan(merge: Merge) -> list[Step]:
    return _Planner(merge).steps


class _Planner:
    def __init__(self, merge: Merge) -> None:
        self.steps: list[Step] = []
        self._tree, self._now = merge.tree, merge.now
        self._goal = {result.key: path for path, result in self._tree.items()}
        self._key_at = {version.path: key for key, version in self._now.items()}
        self._inside: dict[Key, list[Key]] = defaultdict(list)
        for key, version in self._now.items():
            self._inside[version.place[0]].append(key)
        self._moved: dict[Key, str] = {}  # where they are by now
        self._gone: set[Key] = set()
        self._placed: set[Key] = {""}
        self._modes: dict[Key, int] = {}  # of the folders that were made, or had to be opened

        # Level by level, because what does not lie inside one another runs between the same two syncs.
        folders = sorted((path for path in self._tree if self._tree[path].entry.is_folder), key=lambda p: p.count("/"))
        for path in (*folders, *self._tree):
            if self._tree[path].key not in self._placed:
                self._place_after_those_in_its_way(path)
        for key, version in self._now.items():
            if key not in self._goal and key not in self._gone and version.place[0] in self._placed:
                self._delete(key)
        for path in sorted(folders, reverse=True):
            self._finish_folder(path)

    def _folder_of(self, path: str) -> Key:
        return self._tree[folder].key if (folder := parent_of(path)) else ""

    def _where(self, key: Key) -> str:
        path = self._now[key].path
        if self._moved:
            for above in itertools.chain([path], ancestors(path)):
                if (moved := self._key_at[above]) in self._moved:
                    return self._moved[moved] + path[len(above) :]
        return path

    def _in_the_way(self, path: str) -> Key | None:
        """Return the entry that still has this name once the folder is in its place."""
        folder = self._folder_of(path)
        if folder and folder not in self._now:
            return None
        other = self._key_at.get(f"{self._now[folder].path if folder else ''}/{name_of(path)}")
        return None if other == self._tree[path].key or other in self._moved or other in self._gone else other

    def _place_after_those_in_its_way(self, path: str) -> None:
        chain = {path: None}
        while (other := self._in_the_way(path)) in self._goal:
            path = self._goal[other]
            if path in chain or self._folder_of(path) not in self._placed:
                break
            chain[path] = None
        for each in reversed(chain):
            self._place(each)

    def _place(self, path: str) -> None:
        entry, key = self._tree[path]
        now, place = self._now.get(key), (self._folder_of(path), name_of(path))
        replaces = None
        if other := self._in_the_way(path):
            if any(each in self._goal and each not in self._placed for each in self._walk(other)):
                self._move_aside(other, path)
            elif now and not (entry.is_folder or self._now[other].entry.is_folder):
                replaces = other
                self._gone.add(other)
            else:
                self._delete(other)
        self._placed.add(key)
        if not now:
            self._make(path, place)
            return
        if now.place != place or key in self._moved:
            self._move(key, path, place, replaces)
        if not entry.is_folder:
            if entry.content != now.entry.content:
                self._open(place[0])
            self.steps.append(Step("update", key, path))

    def _walk(self, top: Key) -> Iterator[Key]:
        waiting = [top]
        while waiting:
            yield (key := waiting.pop())
            waiting += (child for child in self._inside.get(key, ()) if child not in self._moved)

    def _make(self, path: str, place: Place) -> None:
        entry, key = self._tree[path]
        self._open(place[0])
        mode = (entry.mode or 0) | _OPEN
        if entry.is_folder:
            inherited = self._mode_by_now(place[0]) & stat.S_ISGID
            self._modes[key] = mode | inherited
            mode &= ~inherited
        self.steps.append(Step("make", key, path, place=place, mode=mode))

    def _move_aside(self, key: Key, path: str) -> None:
        for number in itertools.count(len(self.steps)):
            name = f".{name_of(path)[:40]}.moving-{number}"
            spare = f"{parent_of(path)}/{name}"
            if spare not in self._tree and not self._in_use(self._folder_of(path), name):
                self._move(key, spare, (self._folder_of(path), name))
                return

    def _in_use(self, folder: Key, name: str) -> bool:
        return folder in self._now and f"{self._now[folder].path}/{name}" in self._key_at

    def _move(self, key: Key, path: str, place: Place, replaces: Key | None = None) -> None:
        for folder in (place[0], self._now[key].place[0], key):
            self._open(folder)
        self.steps.append(Step("move", key, self._where(key), path, place, replaces))
        self._moved[key] = path

    def _delete(self, key: Key) -> None:
        self._open(self._now[key].place[0])
        self.steps.append(Step("delete", key, self._where(key)))
        self._gone.add(key)

    def _mode_by_now(self, folder: Key) -> int:
        if folder in self._modes:
            return self._modes[folder]
        return (self._now[folder].entry.mode or 0) if folder in self._now else _OPEN

    def _open(self, key: Key) -> None:
        """Make a read-only folder writable for a while, as whoever changed what it holds must have done."""
        if key in self._now and self._now[key].entry.is_folder and (mode := self._mode_by_now(key)) & _OPEN != _OPEN:
            self._modes[key] = mode | _OPEN
            self.steps.append(Step("chmod", key, self._where(key), mode=mode | _OPEN))

    def _finish_folder(self, path: str) -> None:
        entry, key = self._tree[path]
        other_xattrs = key in self._now and self._now[key].entry.xattrs != entry.xattrs
        if entry.mode is not None and (entry.mode != self._mode_by_now(key) or other_xattrs):
            self.steps.append(Step("chmod", key, path, mode=entry.mode))
