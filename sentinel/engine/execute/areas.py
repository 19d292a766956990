"""Sentinel's own folder on a volume. It may lie at the top of a repository, so it tells git to ignore it."""

import errno
import os
from contextlib import suppress

from sentinel.engine.execute.kernel import Kernel
from sentinel.protocol.locations import AREA_NAME

_IGNORE_FILE = ".gitignore"


def hide_from_git(area: str, kernel: Kernel) -> None:
    """The area in the instance is covered by the instance's own file."""
    if os.path.basename(area) == AREA_NAME:
        _write_ignore_file(area, kernel)


def hide_instance_from_git(private: str) -> None:
    """A home folder may be a repository too."""
    kernel = Kernel()
    with suppress(OSError):
        _write_ignore_file(os.path.realpath(private), kernel)
    kernel.forget_folders()


def _write_ignore_file(folder: str, kernel: Kernel) -> None:
    """A full disk must not keep a plan from making room on it. The next plan tries again."""
    path = f"{folder}/{_IGNORE_FILE}"
    if (info := kernel.lstat(path)) and info.st_size:
        return
    try:
        with suppress(FileExistsError):  # a crash left it empty
            os.close(kernel.create(path))
        with kernel.opened(path, os.O_WRONLY) as file:
            kernel.write(file, b"*")
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise


def remove_if_unused(area: str, kernel: Kernel) -> None:
    if os.path.basename(area) == AREA_NAME and kernel.lstat(area):
        if kernel.listdir(area) == [_IGNORE_FILE]:
            kernel.unlink(f"{area}/{_IGNORE_FILE}")
        remove_if_empty(area, kernel)


def remove_if_empty(folder: str, kernel: Kernel) -> None:
    try:
        kernel.rmdir(folder)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ENOTDIR, errno.ENOTEMPTY, errno.EEXIST):
            raise
