"""Packs. A pack is one file with all the content of one proposal, end to end. Requests and texts refer to extents of
it.
"""

import ctypes
import errno
import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from sentinel.engine.content import Extent
from sentinel.engine.simulate.effects import Request
from sentinel.store.logs import sync_folder

_BLOCK, _LARGE = 4096, 1 << 20
_PUNCH_HOLE_AND_KEEP_SIZE = 3
_libc = ctypes.CDLL(None, use_errno=True)
_fallocate = getattr(_libc, "fallocate64", None) or _libc.fallocate  # 64 bits on any glibc, and on musl


class Pack:
    """Adds to a pack from `size` on. The file is made when there is something to put in it."""

    def __init__(self, folder: Path, owner: str, size: int = 0) -> None:
        self.owner = owner
        self.path = os.path.join(folder, owner)
        self.size = self._durable_size = size
        self._known: dict[str, Extent] = {}

    def add(self, contents: Iterable[bytes]) -> list[Extent]:
        """Add contents, and return their extents. Equal contents share one."""
        extents = []
        with self.writing() as file:
            for data in contents:
                if (digest := hashlib.sha256(data).hexdigest()) not in self._known:
                    self._known[digest] = Extent(self.path, self.begin(file, len(data)), len(data), digest)
                    self.size += file.write(data)
                extents.append(self._known[digest])
        return extents

    def take_in(self, requests: Iterable[Request[Any]]) -> list[Request[Any]]:
        """Move the requests' inline content into the pack. Returns the requests with extents in its place."""
        stored = list(requests)
        inline = {
            at: each.content for at, each in enumerate(stored) if each.content and isinstance(each.content, bytes)
        }
        if inline:  # or the file would be made for nothing
            for at, extent in zip(inline, self.add(inline.values()), strict=True):
                stored[at] = stored[at]._replace(content=extent)
        return stored

    @contextmanager
    def writing(self) -> Iterator[BinaryIO]:
        with open(os.open(self.path, os.O_WRONLY | os.O_CREAT, 0o600), "wb", buffering=_LARGE) as file:
            file.seek(self.size)
            yield file

    def begin(self, file: BinaryIO, size: int) -> int:
        """Where the next stretch starts. A large one starts a block, so that a copy can share its extents."""
        if size >= _LARGE:
            self.size = file.seek(-(-self.size // _BLOCK) * _BLOCK)
        return self.size

    def make_durable(self) -> None:
        if self.size > self._durable_size:
            with self.writing() as file:
                file.truncate()
                os.fsync(file)
            if not self._durable_size:
                sync_folder(Path(self.path).parent)
            self._durable_size = self.size

    def trim(self, wanted: Iterable[tuple[int, int]]) -> None:
        """Durably wipe all but these stretches, each an offset and a size. With none, remove the file."""
        with suppress(FileNotFoundError):
            if not (stretches := sorted(wanted)):
                os.unlink(self.path)
                return
            with open(self.path, "r+b", buffering=0) as file:
                if gaps := list(_gaps(stretches, os.fstat(file.fileno()).st_size)):
                    for start, end in gaps:
                        _wipe(file.fileno(), start, end)
                    os.fsync(file)


class Upload:
    """Content on its way from a client into a pack: one stretch for each of the sizes that it announced."""

    def __init__(self, pack: Pack, sizes: Sequence[int]) -> None:
        self.pack = pack
        self.missing = sum(sizes)
        self.extents: list[Extent] = []
        self.failure: OSError | None = None  # the rest is then passed over, and the plan is refused
        self._sizes = sizes
        self._hash, self._received = hashlib.sha256(), 0
        self._close_finished()

    def receive(self, data: bytes | bytearray) -> None:
        """No more than is missing."""
        self.missing -= len(data)
        rest = memoryview(data)
        if self.failure:
            return
        try:
            with self.pack.writing() as file:
                while rest:
                    size = self._sizes[len(self.extents)]
                    if not self._received:
                        self.pack.begin(file, size)
                    piece, rest = rest[: size - self._received], rest[size - self._received :]
                    self._hash.update(piece)
                    self.pack.size += file.write(piece)
                    self._received += len(piece)
                    self._close_finished()
        except OSError as error:
            self.failure = error

    def _close_finished(self) -> None:
        while len(self.extents) < len(self._sizes) and self._received == self._sizes[len(self.extents)]:
            start = self.pack.size - self._received
            self.extents.append(Extent(self.pack.path, start, self._received, self._hash.hexdigest()))
            self._hash, self._received = hashlib.sha256(), 0


def _gaps(stretches: Sequence[tuple[int, int]], size: int) -> Iterator[tuple[int, int]]:
    end = 0
    for offset, length in (*stretches, (size, 0)):
        if offset > end:
            yield end, offset
        end = max(end, offset + length)


def _wipe(file: int, start: int, end: int) -> None:
    if _fallocate(file, _PUNCH_HOLE_AND_KEEP_SIZE, ctypes.c_int64(start), ctypes.c_int64(end - start)):
        if (code := ctypes.get_errno()) != errno.ENOTSUP:
            raise OSError(code, os.strerror(code))
        for offset in range(start, end, _LARGE):
            os.pwrite(file, bytes(min(_LARGE, end - offset)), offset)
