"""Hiding names in an overlay.

A mount on a file falls off when the file is replaced, and none can be put on a file that is yet to come. So a hidden
name gets a whiteout in a lower layer of the overlay, above the real folder. If something is to be mounted there, a
second layer above that has a blank file or folder. Paths are strings here, because every start handles some hundreds.
"""

import os
import stat
from collections.abc import Collection, Mapping
from contextlib import suppress
from enum import Enum, auto
from functools import cache
from pathlib import Path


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
    def __init__(self, masks: Mapping[Path, Mask], mount_points: Collection[str]) -> None:
        self._masks = {str(path): mask for path, mask in masks.items()}
        self._in_order = sorted(f"{path}/" for path in self._masks)
        self._mount_points = mount_points
        self._exists, self._can_enter = cache(os.path.lexists), cache(_can_enter)

    def __contains__(self, path: Path) -> bool:
        return str(path) in self._masks

    def whiteouts(self, top: Path) -> dict[str, str]:
        """For each mask that an overlay of `top` needs, the name that is hidden.

        That is its own path, or the first folder on the way to it that does not exist.
        """
        prefix = f"{top}/".replace("//", "/")
        found, outer = {}, "\0"
        for path in self._in_order:
            if path.startswith(prefix) and path != prefix and not path.startswith(outer):
                outer = path
                if hidden := self._name_to_hide(path[:-1], len(prefix)):
                    found[path[:-1]] = hidden
        return found

    def ways(self, top: Path) -> list[str]:
        """The real folders below `top` that the layers have too, outermost first."""
        found = set()
        for folder in set(map(os.path.dirname, self.whiteouts(top).values())):
            while len(folder) > len(str(top)):
                found.add(folder)
                folder = os.path.dirname(folder)
        return sorted(found)

    def fill(self, top: Path, blanks: Path, whiteouts: Path) -> None:
        """Make two empty folders the layers for an overlay of `top`."""
        start, ways, hidden = len(str(top).rstrip("/")), self.ways(top), self.whiteouts(top)
        for folder in ways:
            os.mkdir(f"{blanks}{folder[start:]}")
            os.mkdir(f"{whiteouts}{folder[start:]}")
        for name in set(hidden.values()):
            os.mknod(f"{whiteouts}{name[start:]}", stat.S_IFCHR)
        for path in hidden:
            if self._masks[path] is not Mask.ABSENT:
                blank = f"{blanks}{path[start:]}"
                os.makedirs(os.path.dirname(blank), exist_ok=True)
                make_blank(blank, self._masks[path])
        for folder in (str(top), *ways):  # an overlay shows the attributes of the topmost layer
            with suppress(OSError):
                info, way = os.stat(folder), f"{blanks}{folder[start:]}"
                os.chmod(way, stat.S_IMODE(info.st_mode))
                os.utime(way, ns=(info.st_atime_ns, info.st_mtime_ns))

    def _name_to_hide(self, path: str, start: int) -> str | None:
        """None if the way to it leaves the overlay, or cannot be gone."""
        while (end := path.find("/", start)) >= 0:
            folder, start = path[:end], end + 1
            if folder in self._mount_points:
                return None
            if not self._exists(folder):
                return folder
            if not self._can_enter(folder):
                return None
        return path


def _can_enter(folder: str) -> bool:
    return not os.path.islink(folder) and os.access(f"{folder}/.", os.X_OK)
