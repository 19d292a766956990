"""Which files other programs are writing. Replacing or deleting such a file would lose what they write next."""

import os
import stat
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path


def writers(inodes: Collection[int] | None = None) -> dict[tuple[int, int], str]:
    """The files that are open or mapped for writing, by device and inode, each with its process as "name (pid N)".

    Give the inode numbers of interest where you know them. Then no other file is touched, and one on a mount that
    hangs cannot hold up the call. Processes that this user may not inspect are left out.
    """
    found: dict[tuple[int, int], str] = {}
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(FileNotFoundError, ProcessLookupError, PermissionError):
            for inode, path in (*_open_for_writing(pid), *_mapped_for_writing(pid)):
                if inodes is not None and inode not in inodes:
                    continue
                with suppress(OSError):  # closed or deleted since
                    info = os.stat(path)
                    if stat.S_ISREG(info.st_mode) and info.st_ino == inode:
                        name = os.fsdecode(Path(f"/proc/{pid}/comm").read_bytes().rstrip(b"\n"))
                        found.setdefault((info.st_dev, inode), f"{name} (pid {pid})")
    return found


def _open_for_writing(pid: str) -> Iterator[tuple[int, str]]:
    for number in os.listdir(f"/proc/{pid}/fd"):
        link = f"/proc/{pid}/fd/{number}"
        with suppress(FileNotFoundError):
            # The mode of the link itself tells how the file was opened. Pipes and sockets have no path.
            if os.lstat(link).st_mode & stat.S_IWUSR and os.readlink(link).startswith("/"):
                for line in Path(f"/proc/{pid}/fdinfo/{number}").read_bytes().splitlines():
                    if line.startswith(b"ino:"):
                        yield int(line.split()[1]), link


def _mapped_for_writing(pid: str) -> Iterator[tuple[int, str]]:
    for line in Path(f"/proc/{pid}/maps").read_bytes().split(b"\n"):
        if b" rw-s " in line or b" rwxs " in line or b" -w-s " in line:
            fields = line.split(maxsplit=5)
            if len(fields) == 6:
                yield int(fields[4]), os.fsdecode(fields[5].replace(b"\\012", b"\n"))
