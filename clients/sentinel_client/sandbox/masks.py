"""Hiding names in an overlay.

A mount on a file falls off when the file is replaced, and none can be put on a file that is yet to come. So hidden
names are masked in two lower layers of the overlay, which lie above the real folder:

    front/       a blank file or folder where something is to be mounted
    whiteouts/   a whiteout for each hidden name

The whiteout for `.docker/config.json` needs a folder `.docker` in its layer. If you have no such folder, the command
must not see one, so the front layer has a whiteout for it. Paths are strings here, as every start handles hundreds.
"""

import os
import stat
from collections.abc import Collection, Mapping
from contextlib import suppress
from enum import Enum, auto
from functools import cache
from pathlib import Path

LAYERS = FRONT, WHITEOUTS = "front", "whiteouts"


class Mask(Enum):
    """What an overlay shows in place of a hidden name."""

    ABSENT = auto()
    FILE = auto()
    FOLDER = auto()


def make_blank(path: str | Path, mask: Mask) -> None:
    if mask is Mask.FOLDER:
        os.mkdir(path, 0)
    else:
        os.mknod(path, stat.S_IFREG)


class Masks:
    """All the masks of a sandbox, by their absolute paths."""

    def __init__(self, masks: Mapping[Path, Mask]) -> None:
        self._masks = {str(path): mask for path, mask in masks.items()}
        self._in_order = sorted(f"{path}/" for path in self._masks)
        self._is_blocked = cache(_is_blocked)

    def __contains__(self, path: Path) -> bool:
        return str(path) in self._masks

    def inside(self, top: Path, covered: Collection[str]) -> dict[str, Mask]:
        """The masks that an overlay of `top` needs. It needs none inside a folder that another mount has `covered`."""
        prefix = f"{top}/".replace("//", "/")
        found, outer = {}, "\0"
        for path in self._in_order:
            if path.startswith(prefix) and path != prefix and not path.startswith(outer):
                outer, name = path, path[:-1]
                if not any(each in covered or self._is_blocked(each) for each in folders_between(top, name)):
                    found[name] = self._masks[name]
        return found


def folders_between(top: Path, path: str) -> list[str]:
    """The folders that lie below `top` and above `path`, outermost first."""
    found, end = [], len(str(top))
    while (end := path.find("/", end + 1)) >= 0:
        found.append(path[:end])
    return found


def make_layers(layers: Path, real: Path, masks: Mapping[str, Mask]) -> None:
    """Make the two layers for an overlay of `real`, inside the empty folder `layers`."""
    front, whiteouts, start = f"{layers}/{FRONT}", f"{layers}/{WHITEOUTS}", len(str(real).rstrip("/"))
    os.mkdir(front)
    os.mkdir(whiteouts)
    for folder in sorted({folder for path in masks for folder in folders_between(real, path)}):
        os.mkdir(whiteouts + folder[start:])
    for path, mask in masks.items():
        os.mknod(whiteouts + path[start:], stat.S_IFCHR)
        if mask is not Mask.ABSENT:
            os.makedirs(os.path.dirname(front + path[start:]), exist_ok=True)
            make_blank(front + path[start:], mask)
    update_layers(layers, real)


def update_layers(layers: Path, real: Path) -> None:
    """Make the folders in the layers look as the real ones do now, or absent where there is no real one.

    This may be repeated while the overlay is mounted. It leaves the whiteouts of the hidden names alone.
    """
    front, folders = f"{layers}/{FRONT}", [""]
    for folder in folders:
        with os.scandir(f"{layers}/{WHITEOUTS}{folder}") as entries:
            inner = [f"{folder}/{entry.name}" for entry in entries if entry.is_dir(follow_symlinks=False)]
        for name in inner:
            if os.path.isdir(front + name):
                folders.append(name)
            elif os.path.isdir(f"{real}{name}") and not os.path.islink(f"{real}{name}"):
                Path(front + name).unlink(missing_ok=True)
                os.mkdir(front + name)
                folders.append(name)
            elif not os.path.lexists(front + name):
                os.mknod(front + name, stat.S_IFCHR)
        with suppress(OSError):  # an overlay shows the attributes of its topmost layer
            info = os.stat(f"{real}{folder}")
            os.chmod(front + folder, stat.S_IMODE(info.st_mode))
            os.utime(front + folder, ns=(info.st_atime_ns, info.st_mtime_ns))


def _is_blocked(folder: str) -> bool:
    """Whether it is a file, a link, or a folder that cannot be entered. Nothing inside it needs a mask then."""
    return os.path.lexists(folder) and (os.path.islink(folder) or not os.access(f"{folder}/.", os.X_OK))
