"""The bytes of files, as values that the merge can compare. Nothing is read unless a comparison needs it."""

import hashlib
import os
import stat
from collections.abc import Hashable, Iterable
from contextlib import suppress
from pathlib import Path

from sentinel.merge.entries import Entry
from sentinel.merge.text import is_text, merge_text
from sentinel.protocol.errors import SentinelError
from sentinel_client.drafts import files

LARGEST_TEXT = files.CHUNK  # a larger file is not merged
_MOST_KEPT_BYTES = 256 << 20
_ZEROS = bytes(files.CHUNK)


class Texts:
    """One file that holds the base's texts, end to end. An edit in place would destroy their only other copy."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: int | None = None

    def _open(self) -> int:
        if self._file is None:
            self._file = os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
        return self._file

    def add(self, data: bytes) -> int | None:
        """Append a text and return its offset. Returns None if it is no text, or if there is no room."""
        with suppress(OSError):
            file = self._open()
            if (
                is_text(data)
                and os.lseek(file, 0, os.SEEK_END) < _MOST_KEPT_BYTES
                and os.write(file, data) == len(data)
            ):
                return os.lseek(file, 0, os.SEEK_CUR) - len(data)
        return None

    def read(self, offset: int, size: int) -> bytes:
        return os.pread(self._open(), size, offset)

    def __del__(self) -> None:
        if self._file is not None:
            os.close(self._file)


class Content:
    """A file's bytes. Two are equal if their bytes are. One that can no longer be read is equal only to itself."""

    __slots__ = ("_digest", "data", "is_unrelated", "kept", "size", "sources")

    def __init__(self, size: int, digest: str | None = None, kept: tuple[Texts, int] | None = None) -> None:
        self.size = size
        self.kept = kept
        self.data: bytes | None = None  # of what is on no disk
        self.sources: list[tuple[str, str]] = []  # files that hold it, for as long as they have that stamp
        self.is_unrelated = False  # it has taken the place of the base's bytes, and is no edit of them
        self._digest = digest

    @classmethod
    def of(cls, data: bytes) -> "Content":
        content = cls(len(data), digest_of(data))
        content.data = data
        return content

    def __eq__(self, other: object) -> bool:
        if self is other:
            return True
        if not isinstance(other, Content) or self.size != other.size:
            return False
        digest = self.digest()
        return digest is not None and digest == other.digest()

    def __hash__(self) -> int:
        return hash(self.digest() or id(self))

    @property
    def known_digest(self) -> str | None:
        return self._digest

    def digest(self) -> str | None:
        if self._digest is None:
            for source, stamp in self.sources:
                if digest := _digest_of_file(source, stamp, self.size):
                    self._digest = digest
                    break
        return self._digest

    def text(self) -> bytes | None:
        """Return the bytes, or None if they are too many to be merged or can no longer be read."""
        if self.data is not None or not 0 <= self.size <= LARGEST_TEXT:
            return self.data
        for source, stamp in self.sources:
            if (data := read_small(source, stamp, self.size)) is not None:
                self._digest = self._digest or digest_of(data)
                return data
        if self.kept:
            data = self.kept[0].read(self.kept[1], self.size)
            return data if digest_of(data) == self._digest else None  # a crash may have cut the file short
        return None

    def read(self) -> bytes:
        """Return the bytes, however many they are."""
        data = self.text()
        for source, stamp in self.sources:
            if data is None:
                data = read_small(source, stamp, self.size)
        if data is None:
            raise SentinelError("a file changed while it was being read; ask again")
        return data

    def keep(self, texts: Texts) -> None:
        if not self.kept and (data := self.text()) is not None and (offset := texts.add(data)) is not None:
            self.kept = texts, offset


def entry_at(found: files.Found) -> Entry:
    """Describe an entry on a disk for the merge. A link whose text cannot be read is equal to no other."""
    source, info = found
    kind = stat.S_IFMT(info.st_mode)
    content: Hashable = None
    if kind == stat.S_IFREG:
        content = Content(info.st_size)
        content.sources.append((source, files.stamp_of(info)))
    elif kind == stat.S_IFLNK:
        content = files.link_text(source) or object()
    return Entry(kind, content, stat.S_IMODE(info.st_mode), files.xattrs_of(source), info.st_size, info.st_mtime_ns)


def merge_contents(base: Hashable, wanted: Hashable, now: Hashable) -> Content | None:
    sides = [
        side.text() if isinstance(side, Content) and not side.is_unrelated else None for side in (base, now, wanted)
    ]
    if sides[0] is None or sides[1] is None or sides[2] is None:
        return None
    merged = merge_text(sides[0], sides[1], sides[2]).text
    return None if merged is None else Content.of(merged)


def digest_of(data: bytes) -> str:
    return _digest((at, data[at : at + files.CHUNK]) for at in range(0, len(data), files.CHUNK))


def _digest(chunks: Iterable[tuple[int, bytes]]) -> str:
    """Hash the chunks of a file. Those that hold only zeros do not count, so that holes need not be read."""
    summed = hashlib.sha256()
    for offset, chunk in chunks:
        if not _ZEROS.startswith(chunk):
            summed.update(b"%d:" % offset)
            summed.update(chunk)
    return summed.hexdigest()


def read_small(source: str, stamp: str, size: int) -> bytes | None:
    """Read a whole file. Returns None unless it still has that stamp."""
    try:
        file = files.open_to_read(source)
        try:
            data = os.read(file, size)
            return data if len(data) == size and files.stamp_of(os.fstat(file)) == stamp else None
        finally:
            os.close(file)
    except OSError:
        return None


def _digest_of_file(source: str, stamp: str, size: int) -> str | None:
    try:
        file = files.open_to_read(source)
        try:
            digest = _digest(files.chunks_with_data(file, size))
            return digest if files.stamp_of(os.fstat(file)) == stamp else None
        finally:
            os.close(file)
    except OSError:
        return None
