"""Finding the data of a sparse file, so that its holes are neither read nor written."""

import errno
import os
from collections.abc import Iterator


def data_ranges(descriptor: int, start: int, end: int) -> Iterator[tuple[int, int]]:
    """The start and end of each range between `start` and `end` that is not a hole. It moves the file's offset."""
    info = os.fstat(descriptor)
    if info.st_blocks * 512 >= info.st_size or info.st_size < end:  # if it is too short, reading it will say so
        yield start, end
        return
    while start < end:
        try:
            start = os.lseek(descriptor, start, os.SEEK_DATA)
        except OSError as error:
            if error.errno != errno.ENXIO:  # no data follows
                raise
            return
        if start < end:
            hole = os.lseek(descriptor, start, os.SEEK_HOLE)
            yield start, min(hole, end)
            start = hole
