"""The entries of a base, as a mapping from paths that is stored folder by folder.

A project has many folders, and few change at a time. So a folder is read from the file only when it is asked for, and
it has a checksum of each side's stamps. A walk that finds that checksum on the disk need not read the folder at all.

The file is JSON lines: one for each folder's entries, and then an index of them.
"""

import hashlib
import json
import os
import stat
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, MutableMapping
from typing import IO, Any, Literal, NamedTuple

from sentinel.merge.entries import Xattrs, name_of, parent_of
from sentinel_client.drafts import files
from sentinel_client.drafts.files import Found

UNKNOWN = -1  # as a size: only the kind of the entry is known
UNSTAMPED = "?"  # as a stamp: the entry is there, and must be compared to know more
ROOT_ID = 0

SideName = Literal["real", "drafted"]


class Recorded(NamedTuple):
    """One entry of the base. Its fields are stored by position."""

    id: int  # stays the same when the entry moves
    mode: int  # with the kind
    size: int
    mtime_ns: int
    real: str | None  # the stamp that the real entry has while it is as recorded
    drafted: str | None = None  # the same for the draft's. None while the real one shows through an overlay.
    digest: str | None = None  # of a link, its text
    text: int | None = None  # where the texts have it
    xattrs: Xattrs = ()
    group: int | None = None  # older bases lack it

    @property
    def is_folder(self) -> bool:
        return stat.S_ISDIR(self.mode)

    @property
    def inode(self) -> int | None:
        return int(self.real.partition(":")[0]) if self.real else None


_XATTRS = Recorded._fields.index("xattrs")


def new_id() -> int:
    return int.from_bytes(os.urandom(6))


def record_of(found: Found, identity: int) -> Recorded:
    """Record a real entry as it is now."""
    info = found.info
    digest = files.link_text(found.source) if stat.S_ISLNK(info.st_mode) else None
    stamp, xattrs = files.stamp_of(info), files.xattrs_of(found.source)
    return Recorded(
        identity, info.st_mode, info.st_size, info.st_mtime_ns, stamp, None, digest, None, xattrs, info.st_gid
    )


def from_row(row: list[Any]) -> Recorded:
    row[_XATTRS] = tuple(map(tuple, row[_XATTRS])) if row[_XATTRS] else ()
    return Recorded(*row)


def checksum(stamps: Iterable[tuple[str, str | None]]) -> str:
    """Hash the names in a folder together with their stamps."""
    lines = sorted([f"{name}/{stamp}" for name, stamp in stamps])
    return hashlib.blake2b(os.fsencode("\0".join(lines)), digest_size=12).hexdigest()


class _Line(NamedTuple):
    """Where the file has a folder's entries, and their checksums."""

    offset: int
    length: int
    real: str
    drafted: str


class _Folder:
    __slots__ = ("entries", "folders")

    def __init__(self, line: _Line | None = None) -> None:
        self.entries: dict[str, Recorded] | _Line = line or {}
        self.folders: dict[str, _Folder] = {}


class RecordedTree(MutableMapping[str, Recorded]):
    """The base's entries by path. A folder must be set before what it holds, and is deleted with all of that.

    `read` returns the bytes at an offset of the file. `damaged` is raised if they cannot be parsed.
    """

    def __init__(self, index: list[list[Any]], read: Callable[[int, int], bytes], damaged: Exception) -> None:
        self._read, self._damaged = read, damaged
        self._folders = {"": _Folder()}
        for path, *line in index:
            self._folders[path] = folder = _Folder(_Line(*line))
            if path:
                self._folders[parent_of(path)].folders[name_of(path)] = folder

    def write(self, file: IO[bytes]) -> list[list[Any]]:
        """Write each folder's line. Returns the index."""
        index, offset = [], file.tell()
        for path, folder in self._folders.items():
            if isinstance(stored := folder.entries, _Line):
                data, sums = self._read(stored.length, stored.offset), [stored.real, stored.drafted]
            else:
                data = json.dumps(stored, separators=(",", ":"), check_circular=False).encode() + b"\n"
                sums = [checksum((name, each.real) for name, each in stored.items())]
                sums.append(checksum((name, each.drafted) for name, each in stored.items()))
            index.append([path, offset, len(data), *sums])
            offset += file.write(data)
        return index

    def _parse(self, folder: _Folder) -> dict[str, Recorded]:
        if not isinstance(line := folder.entries, _Line):
            return line
        try:
            return {name: from_row(row) for name, row in json.loads(self._read(line.length, line.offset)).items()}
        except (ValueError, TypeError, AttributeError, IndexError):
            raise self._damaged from None

    def _open(self, folder: _Folder) -> dict[str, Recorded]:
        if isinstance(folder.entries, _Line):
            folder.entries = self._parse(folder)
        return folder.entries

    def inside(self, path: str) -> Mapping[str, Recorded]:
        """Return a folder's entries by name."""
        folder = self._folders.get(path)
        return self._open(folder) if folder else {}

    def is_as_stored(self, path: str, side: SideName, stamps: Mapping[str, str]) -> bool:
        """Whether it is known, without reading the folder, that it has just these names and stamps."""
        folder = self._folders.get(path)
        if not (folder and isinstance(folder.entries, _Line)):
            return False
        return bool(getattr(folder.entries, side) == checksum(stamps.items()))

    def walk(self, top: str = "", skip: Collection[str] = ()) -> Iterator[tuple[str, Recorded]]:
        """Yield all that lies in a folder, each folder before what it holds. Those in `skip` are left out whole."""
        folders = [top] if top in self._folders else []
        for folder in folders:
            for name, recorded in self._parse(self._folders[folder]).items():
                if (path := f"{folder}/{name}") not in skip:
                    yield path, recorded
                    if recorded.is_folder:
                        folders.append(path)

    def locate(self, hints: Mapping[int, str]) -> dict[int, str]:
        """Return the paths of the entries with these ids, as far as they exist. It is quick if the hints are right."""
        if all((found := self.get(path)) and found.id == identity for identity, path in hints.items()):
            return dict(hints)
        return {recorded.id: path for path, recorded in self.walk() if recorded.id in hints}

    def rearrange(
        self,
        paths: Mapping[int, str],
        states: Mapping[int, Recorded],
        moves: Mapping[int, tuple[int, str]],
        removed: Collection[int],
    ) -> dict[int, str]:
        """Change many entries at once, by their ids. Returns the new `paths`.

        `paths` has every existing entry that is named. A move gives a folder's id and a name, which it wins if that is
        still taken. A new entry needs a state and a move. What is left without a folder is dropped.
        """
        entries = {identity: self[path] for identity, path in paths.items()} | dict(states)
        places = {identity: (self._folders[parent_of(path)], name_of(path)) for identity, path in paths.items()}
        folders = {identity: _Folder() for identity, entry in entries.items() if entry.is_folder}
        folders |= {identity: self._folders[paths[identity]] for identity in folders.keys() & paths.keys()}
        folders[ROOT_ID] = self._folders[""]
        for identity in places.keys() & {*moves, *removed}:
            folder, name = places.pop(identity)
            del self._open(folder)[name]
            folder.folders.pop(name, None)
        for identity, (folder_id, name) in moves.items():  # after those that stay
            if identity in entries and identity not in removed and folder_id in folders:
                places[identity] = folders[folder_id], name
        for identity, (folder, name) in places.items():
            self._open(folder)[name] = entries[identity]
            folder.folders.pop(name, None)
            if identity in folders:
                folder.folders[name] = folders[identity]

        self._folders = dict(self._folders_from("", folders[ROOT_ID]))
        path_of = {folder: path for path, folder in self._folders.items()}
        return {
            identity: f"{path_of[folder]}/{name}"
            for identity, (folder, name) in places.items()
            if folder in path_of and self._open(folder)[name].id == identity
        }

    def _folders_from(self, top: str, first: _Folder) -> list[tuple[str, _Folder]]:
        found = [(top, first)]
        for path, folder in found:
            found += ((f"{path}/{name}", inner) for name, inner in folder.folders.items())
        return found

    def __getitem__(self, path: str) -> Recorded:
        folder, _, name = path.rpartition("/")
        return self._open(self._folders[folder])[name]

    def __contains__(self, path: Any) -> bool:
        folder, _, name = path.rpartition("/")
        return name in self.inside(folder)

    def __setitem__(self, path: str, recorded: Recorded) -> None:
        above, _, name = path.rpartition("/")
        folder = self._folders[above]
        if name in folder.folders and not recorded.is_folder:
            del self[path]
        self._open(folder)[name] = recorded
        if recorded.is_folder and name not in folder.folders:
            self._folders[path] = folder.folders[name] = _Folder()

    def __delitem__(self, path: str) -> None:
        above, _, name = path.rpartition("/")
        del self._open(self._folders[above])[name]
        if folder := self._folders[above].folders.pop(name, None):
            for inner, _ in self._folders_from(path, folder):
                del self._folders[inner]

    def __iter__(self) -> Iterator[str]:
        return (path for path, _ in self.walk())

    def __len__(self) -> int:
        return sum(1 for _ in self.walk())
