"""A file's content as a list of references to other files, so that large content need not be in memory."""

import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from sentinel.engine.errands import checkpoint, reach
from sentinel.protocol.holes import data_ranges

_CHUNK = 1 << 20
_ZEROS = bytes(_CHUNK)


class Extent(NamedTuple):
    """A range of a file. Without a file it is a hole, which reads as zeros."""

    file: str
    offset: int
    size: int
    sha256: str = ""  # where it is known

    def open(self) -> int:
        reach(self.file)
        return os.open(self.file, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)

    def chunks(self, start: int = 0) -> Iterator[bytes]:
        if not self.file:
            for at in range(start, self.size, _CHUNK):
                checkpoint()
                yield _ZEROS[: self.size - at]
        elif start < self.size:
            descriptor = self.open()
            try:
                for at in range(start, self.size, _CHUNK):
                    checkpoint()
                    yield os.pread(descriptor, min(_CHUNK, self.size - at), self.offset + at)
            finally:
                os.close(descriptor)

    def read(self) -> bytes:
        if not (self.file and 0 < self.size <= _CHUNK):
            return b"".join(self.chunks())
        descriptor = self.open()
        try:
            return os.pread(descriptor, self.size, self.offset)
        finally:
            os.close(descriptor)

    def data_chunks(self) -> Iterator[tuple[int, bytes]]:
        """Like `chunks`, but without the holes. Each comes with its offset in the extent."""
        if not (self.file and self.size):
            return
        descriptor = self.open()
        try:
            for start, end in data_ranges(descriptor, self.offset, self.offset + self.size):
                for at in range(start, end, _CHUNK):
                    checkpoint()
                    yield at - self.offset, os.pread(descriptor, min(_CHUNK, end - at), at)
        finally:
            os.close(descriptor)


class Content:
    """A sequence of pieces, each some bytes or an extent. It is immutable, so nodes may share it."""

    __slots__ = ("_sha256", "pieces", "size")

    def __init__(self, *pieces: bytes | Extent) -> None:
        self.pieces = pieces
        self._sha256 = ""
        self.size = _size(pieces[0]) if len(pieces) == 1 else sum(map(_size, pieces))

    def __add__(self, other: "Content") -> "Content":
        if not other.pieces:
            return self
        joined = Content()  # its size is known, and to sum it anew would make many appends quadratic
        joined.pieces, joined.size = self.pieces + other.pieces, self.size + other.size
        return joined

    def __bool__(self) -> bool:
        return self.size > 0

    @property
    def extent(self) -> Extent | None:
        """The extent that makes up the whole content, if there is just one."""
        return self.pieces[0] if len(self.pieces) == 1 and isinstance(self.pieces[0], Extent) else None

    @property
    def has_holes(self) -> bool:
        """Whether a piece is a hole. An extent of a sparse file does not count."""
        return any(isinstance(piece, Extent) and not piece.file for piece in self.pieces)

    def in_memory_if_small(self) -> "Content":
        """The same content, for a caller that will go through it more than once."""
        return Content(self.read()) if self.size <= _CHUNK else self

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
        return b"".join([piece if isinstance(piece, bytes) else piece.read() for piece in self.pieces])

    def digest(self) -> str:
        """Returns its SHA-256. It is cached, since each version in a run of edits is asked for twice or more."""
        if (extent := self.extent) and extent.sha256:
            return extent.sha256
        if not self._sha256:
            digest = hashlib.sha256()
            for chunk in self.chunks():
                digest.update(chunk)
            self._sha256 = digest.hexdigest()
        return self._sha256

    def sparse_digest(self) -> str:
        """Returns a hash without reading any hole. Blocks of zeros are left out, so it is the same wherever the holes
        are.
        """
        digest = hashlib.sha256(b"%d" % self.size)
        for number, block in self._blocks():
            if block != _ZEROS:
                digest.update(number.to_bytes(8))
                digest.update(block)
        return digest.hexdigest()

    def _blocks(self) -> Iterator[tuple[int, bytes | bytearray]]:
        """The blocks that hold any data, by number. Each is padded with zeros to the full size."""
        number, block = 0, bytearray()
        for offset, data in self._data_chunks():
            while data:
                if offset // _CHUNK != number and block:
                    yield number, block.ljust(_CHUNK, b"\0")
                    block = bytearray()
                number, within = divmod(offset, _CHUNK)
                fitting, data = data[: _CHUNK - within], data[_CHUNK - within :]
                offset += len(fitting)
                if len(fitting) == _CHUNK:
                    yield number, fitting
                else:
                    block += bytes(within - len(block)) + fitting
        if block:
            yield number, block.ljust(_CHUNK, b"\0")

    def _data_chunks(self) -> Iterator[tuple[int, bytes]]:
        start = 0
        for piece in self.pieces:
            if isinstance(piece, bytes):
                yield from ((start + at, piece[at : at + _CHUNK]) for at in range(0, len(piece), _CHUNK))
            else:
                yield from ((start + at, data) for at, data in piece.data_chunks())
            start += _size(piece)


def _size(piece: bytes | Extent) -> int:
    return len(piece) if isinstance(piece, bytes) else piece.size


def with_holes(data: Content, holes: Iterable[Sequence[int]]) -> Content:
    """The content of a sparse file, from its data end to end and the offset and size of each hole."""
    pieces, position, used = list[bytes | Extent](), 0, 0
    for offset, size in holes:
        pieces += [*data.part(used, used + offset - position).pieces, Extent("", 0, size)]
        position, used = offset + size, used + offset - position
    return Content(*pieces, *data.part(used).pieces)


NOTHING = Content()
