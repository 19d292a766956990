"""Looking through exposed folders for what a read-only mount does not make safe."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from sentinel.protocol.locations import AREA_NAME, Locations

_APPROVER_SOCKET = Locations("/").approver_socket.name


def desktop_places() -> list[Path]:
    """Folders in which a desktop keeps making new sockets."""
    tmux = f"{os.environ.get('TMUX_TMPDIR', '/tmp')}/tmux-{os.getuid()}"
    places = ["/run/user", "/run/dbus", "/run/screen", "/tmp/.X11-unix", "/tmp/.ICE-unix", tmux]
    return [Path(os.path.realpath(place)) for place in (*places, os.environ.get("XDG_RUNTIME_DIR")) if place]


def hazards(top: Path, own: Collection[Path], skip: Collection[str]) -> Iterator[Path]:
    """Sockets, FIFOs, folders that cannot be looked through, and Sentinel's files by any other path."""
    identities = set()
    for path in own:
        with suppress(OSError):
            if path.name != AREA_NAME:  # which is known by its name, and may lie on a mount that hangs
                identities.add(_identity(path.stat()))
    inodes = {inode for _, inode in identities}

    folders = [str(top)] if top.is_dir() else []
    while folders:
        folder = folders.pop()
        try:
            entries = list(os.scandir(folder))
        except OSError:
            if os.access(folder, os.X_OK):
                yield Path(folder)
            continue
        if not os.access(folder, os.X_OK):
            continue
        # Any instance's private folder goes whole, because its sockets are made anew at each start.
        if any(entry.name == _APPROVER_SOCKET and _is_special(entry) for entry in entries):
            yield Path(folder)
            continue
        for entry in entries:
            with suppress(FileNotFoundError):
                if entry.is_symlink() or entry.path in skip:
                    continue
                is_own = entry.name == AREA_NAME or (entry.inode() in inodes and _identity(entry.stat()) in identities)
                if is_own or _is_special(entry):
                    yield Path(entry.path)
                elif entry.is_dir():
                    folders.append(entry.path)


def _is_special(entry: os.DirEntry[str]) -> bool:
    return not (entry.is_file() or entry.is_dir() or entry.is_symlink())


def _identity(status: os.stat_result) -> tuple[int, int]:
    return status.st_dev, status.st_ino
