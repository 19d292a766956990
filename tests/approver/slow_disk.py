"""`sentinel serve` on a disk that is as slow as a test likes: copying a file waits while the file is locked."""

import fcntl

from sentinel.engine.execute.kernel import Kernel
from sentinel_client.commands import main

copy_range = Kernel.copy_range


def copy_range_once_unlocked(kernel, source, *arguments):
    fcntl.flock(source, fcntl.LOCK_SH)
    return copy_range(kernel, source, *arguments)


if __name__ == "__main__":
    Kernel.copy_range = copy_range_once_unlocked
    main(["serve"])
