"""Disk space held back, so that Sentinel can still start, record an answer and purge when its disk is full.

The reserve is a file. It is deleted while such work runs, and made again before another program can take the space.
"""

import errno
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.text import show_size
from sentinel.store.database import StoreFailure

T = TypeVar("T")

_LEAST, _MOST, _FOR_EACH_VERSION = 4 << 20, 256 << 20, 4 << 10  # a purge stores and logs each version that it names
_MOST_OF_THE_DISK = 1 / 8
_BLOCK = 4096
_SPARE_FILES = 8  # a disk can run out of inodes too, and a start makes sockets and SQLite's side files


def lacks_room(error: BaseException) -> bool:
    if isinstance(error, StoreFailure):
        return error.disk_full
    return isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT)


class Reserve:
    """It holds nothing until `provide_for` gives it a size."""

    def __init__(self, path: Path) -> None:
        self.short = False  # the disk had no room to take it all again
        self._path = path
        self._spares = [Path(f"{path}.{number}") for number in range(_SPARE_FILES)]
        self._size = 0
        self._borrowers = 0
        self._lock = threading.Lock()

    def provide_for(self, versions: int) -> None:
        disk = os.statvfs(self._path.parent)
        share = int(disk.f_blocks * disk.f_frsize * _MOST_OF_THE_DISK) or _MOST
        self._size = min(_LEAST + versions * _FOR_EACH_VERSION, _MOST, share)
        self.fill()

    def fill(self) -> None:
        with self._lock:
            if self._size and not self._borrowers:
                try:
                    self.short = self._take_room() < min(self._size, _LEAST)
                except OSError as error:
                    self.short = lacks_room(error)
                with suppress(OSError):
                    for spare in self._spares:
                        os.close(os.open(spare, os.O_RDONLY | os.O_CREAT, 0o600))

    def require_whole(self) -> None:
        """Refuse new work while the reserve is short. New plans must not use it up."""
        if self.short:
            self.fill()
        if self.short:
            raise SentinelError("Sentinel's own disk is full, so it takes no new plan. `sentinel purge` can make room.")

    def require_room(self, size: int) -> None:
        """Refuse content that cannot fit, before it fills the disk for every other program."""
        disk = os.statvfs(self._path.parent)
        if disk.f_blocks and size > (free := disk.f_bavail * disk.f_frsize):
            raise SentinelError(
                f"Sentinel's own disk is too full for {show_size(size)} of content: it has {show_size(free)} free"
            )

    @contextmanager
    def lent(self) -> Iterator[None]:
        with self._lock:
            self._borrowers += 1
            for file in (self._path, *self._spares):
                with suppress(OSError):
                    file.unlink()  # at its quota, btrfs refuses to shorten a file
        try:
            yield
        finally:
            with self._lock:
                self._borrowers -= 1
            self.fill()

    def draw_on(self, attempt: Callable[..., T], *arguments: object) -> T:
        """Call a function, and again with the reserve freed if it lacks room. A failed call must change nothing."""
        try:
            return attempt(*arguments)
        except (StoreFailure, OSError) as error:
            if not lacks_room(error):
                raise
        with self.lent():
            return attempt(*arguments)

    def _take_room(self) -> int:
        """Grow the file to its size, or as far as the disk allows. Returns the size reached."""
        file = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
        try:
            size, step = os.fstat(file).st_size, self._size
            if size > self._size:
                os.ftruncate(file, self._size)
            while size < self._size and step >= _BLOCK:
                try:
                    os.posix_fallocate(file, size, min(step, self._size - size))
                    size += step
                except OSError as error:
                    if not lacks_room(error):
                        raise
                    step //= 2
            return size
        finally:
            os.close(file)
