"""Putting the parts of a layout together as one tree of mounts.

An earlier command, or another run of the Claw, may have left a link on the way to a part. So no link is followed here.
"""

import os
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.text import show_path
from sentinel_client.sandbox import namespaces
from sentinel_client.sandbox.layout import CLOSED, ROOT, WRITABLE, Kind, Layout

_PINS = Path("/run/sentinel/pins")
_IN_MEMORY = (Kind.EMPTY, Kind.SCRATCH, Kind.CLOSED_FOLDER)


def assemble(root: Path, layout: Layout, sources: Mapping[Path, Path], blank: Path) -> None:
    """Mount each source at its path below `root`. `blank` is an empty folder."""
    root.mkdir()
    namespaces.bind(sources[ROOT], root)
    mounted = [ROOT]
    for path, source in sorted(sources.items())[1:]:
        try:
            if layout.parts.get(path) in CLOSED and layout.kind_at(path.parent) in WRITABLE:
                # If the draft has removed the way to it, nothing is left to close.
                with suppress(FileNotFoundError, NotADirectoryError), _opened(root, path, None) as at:
                    namespaces.bind(source, at)
                    mounted.append(path)
            else:
                with _opened(root, path, stat.S_IFDIR if source.is_dir() else stat.S_IFREG) as at:
                    namespaces.bind(source, at)
                    mounted.append(path)
        except OSError as error:
            raise SentinelError(f"{show_path(str(path))} cannot be shown: {error.strerror}") from None

    # Relative paths must mean the same to a Claw and the daemon, even where its current folder is not shown.
    if layout.kind_at(layout.cwd) in _IN_MEMORY:
        with _opened(root, layout.cwd, stat.S_IFDIR):
            pass
    for path, text in layout.links.items():
        if layout.kind_at(path) in _IN_MEMORY:
            with suppress(FileExistsError), _opened(root, path.parent, stat.S_IFDIR) as at:
                os.symlink(text, f"{at}/{path.name}")
    _pin(root, layout, mounted, blank)
    for path in reversed(mounted):
        kind = layout.parts.get(path)
        if kind is Kind.CLOSED_FOLDER:
            _close(sources[path])
        if kind in (Kind.CLOSED_FOLDER, Kind.CLOSED_FILE, Kind.EMPTY):
            with _opened(root, path, None) as at:
                namespaces.make_read_only(at)


def _close(folder: Path) -> None:
    """Make a folder impossible to list. The parts that are mounted inside it can still be reached by name."""
    for inner, _, _ in os.walk(folder):
        os.chmod(inner, 0o111)
    if not os.listdir(folder):
        folder.chmod(0)


def _pin(root: Path, layout: Layout, mounted: list[Path], blank: Path) -> None:
    """Make it fail to rename a folder that holds a mount, since what is mounted there could not move with it.

    The kernel refuses to rename what is a mount point anywhere in the namespace. So these folders are mounted on top
    of each other at one place, and a blank folder on top of all. Where the command uses them, they stay ordinary.
    """
    folders = {folder for path in mounted for folder in path.parents if layout.kind_at(folder) in WRITABLE}
    folders.difference_update(mounted)
    if not folders:
        return
    for folder in folders:
        with _opened(root, folder, None) as source, _opened(root, _PINS, stat.S_IFDIR) as at:
            namespaces.bind(source, at, recursive=False)
    blank.chmod(0)
    with _opened(root, _PINS, None) as at:
        namespaces.bind(blank, at)
    with _opened(root, _PINS, None) as at:
        namespaces.make_read_only(at)


@contextmanager
def _opened(root: Path, path: Path, make: int | None) -> Iterator[str]:
    """A name for `path` below `root`. With `make`, it and the way to it are made, replacing what else is there."""
    at = os.open(root, os.O_PATH)
    try:
        for depth, name in enumerate(path.parts[1:], 2):
            is_last = depth == len(path.parts)
            if make:
                _make(name, at, make if is_last else stat.S_IFDIR)
            inner = os.open(name, os.O_PATH | os.O_NOFOLLOW | (0 if is_last else os.O_DIRECTORY), dir_fd=at)
            os.close(at)
            at = inner
        yield f"/proc/self/fd/{at}"
    finally:
        os.close(at)


def _make(name: str, folder: int, kind: int) -> None:
    with suppress(FileNotFoundError):
        if stat.S_IFMT(os.lstat(name, dir_fd=folder).st_mode) == kind:
            return
        os.unlink(name, dir_fd=folder)
    if kind == stat.S_IFDIR:
        os.mkdir(name, dir_fd=folder)
    else:
        os.mknod(name, dir_fd=folder)


def make_placeholder(copy: Path, name: Path, *, is_folder: bool) -> list[Path]:
    """Make a mount point in a private copy, which lacks what is hidden. Returns what was made, outermost first."""
    made, path = [], copy
    for part in name.parts:
        path /= part
        if not os.path.lexists(path):
            if is_folder or path != copy / name:
                path.mkdir(0o700)
            else:
                path.touch(0o600)
            made.append(path)
        elif path.is_symlink() or not path.is_dir():
            break
    return made


def remove_placeholder(path: Path) -> None:
    """Remove a mount point again, unless the command has put a link or some content in its way."""
    if path.resolve() != path:
        return
    if path.is_dir():
        path.rmdir()
    elif not path.stat().st_size:
        path.unlink()
