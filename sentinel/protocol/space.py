"""Measuring room on disk."""

import os
import stat
from contextlib import suppress


def disk_usage(*paths: str | os.PathLike[str]) -> int:
    """The bytes that these files and trees take, as `du` counts them. What cannot be read is passed over."""
    total = 0
    linked: set[tuple[int, int]] = set()
    waiting = [os.fspath(path) for path in paths]
    while waiting:
        path = waiting.pop()
        with suppress(OSError):
            info = os.lstat(path)
            if (info.st_dev, info.st_ino) in linked:
                continue
            total += info.st_blocks * 512
            if stat.S_ISDIR(info.st_mode):
                waiting += [f"{path}/{name}" for name in os.listdir(path)]
            elif info.st_nlink > 1:
                linked.add((info.st_dev, info.st_ino))
    return total
