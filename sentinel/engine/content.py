"""Bytes by reference, so that their number does not matter."""

import hashlib
import os
from collections.abc import Iterator
from typing import NamedTuple

from sentinel.engine.errands import checkpoint, reach

_CHUNK = 1 << 20


class Extent(NamedTuple):
    """A stretch of a file."""

    file: str
    offset: int
    size: int
    sha256: str = ""  # where it is known

    def open(self) -> int:
        reach(self.file)
        return os.open(self.file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)

    def chunks(self, start: int = 0) -> Iterator[bytes]:
        if start < self.size:
            descriptor = self.open()
            try:
                for at in range(start, self.size, _CHUNK):
                    checkpoint()
                    yield os.pread(descriptor, min(_CHUNK, self.size - at), self.offset + at)
            finally:
                os.close(descriptor)

    def read(self) -> bytes:
        return b"".join(self.chunks())


class Content:
    """Pieces that follow each other. It never changes, so nodes may share it."""

    __slots__ = ("_sha256", "pieces", "size")

    def __init__(self, *pieces: bytes | Extent) -> None:
        self.pieces = pieces
        self._sha256 = ""
        self.size = _size(pieces[0]) if len(pieces) == 1 else sum(map(_size, pieces))

    def __add__(self, other: "Content") -> "Content":
        return Content(*self.pieces, *other.pieces) if other.pieces else self

    def __bool__(self) -> bool:
        return self.size > 0

    @property
    def extent(self) -> Extent | None:
        """The one extent that is all of it."""
        return self.pieces[0] if len(self.pieces) == 1 and isinstance(self.pieces[0], Extent) else None

    def part(self, start: int, end: int | None = None) -> "Content":
        end, at, kept = self.size if end is None else end, 0, list[bytes | Extent]()
        if not start and end >= self.size:
            return self
        for piece in self.pieces:
            first, last = max(start - at, 0), min(end - at, size := _size(piece))
            if (first, last) == (0, size):
                kept.append(piece)
            elif first < last:
                kept.append(
                    piece[first:last]
                    if isinstance(piece, bytes)
                    else Extent(piece.file, piece.offset + first, last - first)
                )
            at += size
        return Content(*kept)

    def chunks(self) -> Iterator[bytes]:
        for piece in self.pieces:
            yield from [piece] if isinstance(piece, bytes) else piece.chunks()

    def read(self) -> bytes:
        return b"".join(self.chunks())

    def digest(self) -> str:
        """Its SHA-256, worked out once: each version in a run of edits is asked for twice or more."""
        if (extent := self.extent) and extent.sha256:
            return extent.sha256
        if not self._sha256:
            digest = hashlib.sha256()
            for chunk in self.chunks():
                digest.update(chunk)
            self._sha256 = digest.hexdigest()
        return self._sha256


def _size(piece: bytes | Extent) -> int:
    return len(piece) if isinstance(piece, bytes) else piece.size


NOTHING = Content()
