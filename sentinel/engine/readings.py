"""A record of all that a simulation has read from the disk. While that is unchanged, its result can be reused."""

import os
import stat
from collections import defaultdict
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, TypeVar

from sentinel.engine.content import Content, Extent
from sentinel.engine.errands import checkpoint, reach

T = TypeVar("T")

_ABSENT_NAMES_A_LISTING = 16


class Info(NamedTuple):
    """The fields of an lstat that the engine needs, in a third of the memory."""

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
    """Returns one shared tuple for equal numbers, which saves memory since most files have these in common."""
    return numbers


def look(path: str) -> Info:
    checkpoint()
    reach(path)
    found = os.lstat(path)
    common = _shared(found.st_dev, found.st_mode, found.st_uid, found.st_gid)
    mtime, ctime = found.st_mtime_ns, found.st_ctime_ns
    rest = found.st_nlink, found.st_size, found.st_blocks, mtime, mtime if ctime == mtime else ctime  # one object
    return tuple.__new__(Info, (found.st_ino, *common, *rest))  # half the time of Info(…)


class Readings:
    def __init__(self) -> None:
        self.absent: dict[str, list[str]] = defaultdict(list)  # by folder
        self.digests: dict[str, str | None] = {}  # of each file whose content was read; None until it is hashed
        self.complete = True  # False once something else counts too, such as the clock
        self._paths: list[str] = []
        self._infos: list[Info] = []
        self._answers: dict[tuple[Callable[..., Any], tuple[str, ...]], Any] = {}

    @property
    def repeatable(self) -> bool:
        return self.complete and all(self.digests.values())

    @property
    def entry_count(self) -> int:
        """How many real entries have been looked at."""
        return len(self._paths)

    def look(self, path: str) -> Info:
        self._infos.append(info := look(path))
        self._paths.append(path)
        return info

    def ask(self, question: Callable[..., T], *about: str) -> T:
        """Call a function that reads the disk, such as os.listdir, and record its answer. A repeat gets that answer."""
        if (key := (question, about)) not in self._answers:
            self._answers[key] = question(*about)
        answer: T = self._answers[key]
        return answer

    def forget_files(self) -> None:
        """Stop caring whether the regular files that have been read so far change."""
        folders = [each for each in zip(self._paths, self._infos, strict=True) if not stat.S_ISREG(each[1].st_mode)]
        self._paths, self._infos = [path for path, _ in folders], [info for _, info in folders]

    def still_hold(self) -> bool:
        try:
            return (
                self.repeatable
                and all(question(*about) == answer for (question, about), answer in self._answers.items())
                and all(map(self._is_unchanged, self._paths, self._infos))
                and all(map(_lacks, self.absent, self.absent.values()))
            )
        except OSError:
            return False

    def _is_unchanged(self, path: str, then: Info) -> bool:
        """Compare an entry with its reading. A folder's times and size count only if the folder was listed."""
        if (now := look(path)) != then:
            return stat.S_ISDIR(then.st_mode) and now[:5] == then[:5] and (os.listdir, (path,)) not in self._answers
        return path not in self.digests or self.digests[path] == _digest(path, now.st_size)


def _digest(path: str, size: int) -> str:
    """A write through a shared mapping need not change a file's times, so what was read is read again."""
    return Content(Extent(path, 0, size)).in_memory_if_small().digest()


def _lacks(folder: str, names: list[str]) -> bool:
    if len(names) > _ABSENT_NAMES_A_LISTING:
        return set(os.listdir(folder)).isdisjoint(names)
    return not any(os.path.lexists(f"{folder}/{name}") for name in names)
