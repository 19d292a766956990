"""What a simulation has asked of the real tree, with the answers. While those hold, it would come out the same."""

import os
import stat
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from sentinel.engine.errands import checkpoint, reach

_ABSENT_NAMES_A_LISTING = 16


class Info(NamedTuple):
    """What matters of an lstat, in a third of its memory."""

    st_ino: int
    st_dev: int
    st_mode: int
    st_uid: int
    st_gid: int
    st_nlink: int
    st_size: int
    st_blocks: int
    st_mtime_ns: int
    st_ctime_ns: int

    def is_same_inode(self, other: "Info") -> bool:
        return self[:2] == other[:2]


@cache
def _shared(*numbers: int) -> tuple[int, ...]:
    """Most files have these in common, and each number is an object."""
    return numbers


def look(path: str) -> Info:
    checkpoint()
    reach(path)
    found = os.lstat(path)
    common = _shared(found.st_dev, found.st_mode, found.st_uid, found.st_gid)
    rest = found.st_nlink, found.st_size, found.st_blocks, found.st_mtime_ns, found.st_ctime_ns
    return tuple.__new__(Info, (found.st_ino, *common, *rest))  # half the time of Info(…)


class Readings:
    def __init__(self) -> None:
        self.repeatable = True  # False once something else counts too, such as a file's content or the clock
        self.absent: dict[str, list[str]] = defaultdict(list)  # by folder
        self._paths: list[str] = []
        self._infos: list[Info] = []
        self._answers: dict[tuple[Callable[[str], list[str]], str], list[str]] = {}

    def look(self, path: str) -> Info:
        self._infos.append(info := look(path))
        self._paths.append(path)
        return info

    def ask(self, question: Callable[[str], list[str]], path: str) -> list[str]:
        """For the names in a folder, or of its xattrs."""
        answer = self._answers[question, path] = question(path)
        return answer

    def forget_files(self) -> None:
        """Those read so far may change."""
        folders = [each for each in zip(self._paths, self._infos, strict=True) if not stat.S_ISREG(each[1].st_mode)]
        self._paths, self._infos = [path for path, _ in folders], [info for _, info in folders]

    def still_hold(self) -> bool:
        try:
            return (
                self.repeatable
                and all(map(_is_unchanged, self._paths, self._infos))
                and all(map(_lacks, self.absent, self.absent.values()))
                and all(question(path) == answer for (question, path), answer in self._answers.items())
            )
        except OSError:
            return False


def _is_unchanged(path: str, then: Info) -> bool:
    """A folder's times and size change with any of its entries, and those that matter have their own readings."""
    now = look(path)
    return now == then or (stat.S_ISDIR(then.st_mode) and now[:5] == then[:5])


def _lacks(folder: str, names: list[str]) -> bool:
    if len(names) > _ABSENT_NAMES_A_LISTING:
        return set(os.listdir(folder)).isdisjoint(names)
    return not any(os.path.lexists(f"{folder}/{name}") for name in names)
