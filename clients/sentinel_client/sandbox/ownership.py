"""Finding the folders of another owner or group in which you can write.

The sandbox knows only your user and your primary group. An overlay therefore cannot copy up such a folder, and a write
in it would fail with EOVERFLOW. So each must be made in the upper layer before the overlay is mounted.
"""

import os
import stat
from collections import deque
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

# The start must not take longer in a larger folder. A stat costs about as much as listing eight entries.
_MOST_EFFORT, _EFFORT_OF_A_STAT = 30_000, 8
_LINKS_OF_A_LEAF = 2  # of a folder that holds no folder, where the filesystem counts them


def foreign_folders(tops: Sequence[Path], skip: Collection[str]) -> set[Path]:
    """Those among the tops, above them and inside them."""
    found = set(_search(tops, skip))
    for folder in {each for top in tops for each in (top, *top.parents)}:
        with suppress(OSError):
            if _is_foreign(str(folder), os.lstat(folder)):
                found.add(folder)
    return found


def _search(tops: Sequence[Path], skip: Collection[str]) -> Iterator[Path]:
    """Looks at the nearest folders first, for as long as that is quick. A shared folder is searched to its end."""
    queue = deque((str(top), False) for top in tops)
    seen, effort = set(skip), 0
    while queue:
        folder, is_shared = queue.popleft()
        if folder in seen or (effort > _MOST_EFFORT and not is_shared):
            continue
        seen.add(folder)
        with suppress(OSError):
            info = os.lstat(folder)
            effort += _EFFORT_OF_A_STAT
            if _is_foreign(folder, info):
                yield Path(folder)
                is_shared = not info.st_mode & stat.S_ISVTX  # /tmp is everybody's, and may be vast
            elif info.st_uid != os.geteuid():
                is_shared = False
            if info.st_nlink == _LINKS_OF_A_LEAF:
                continue
            with os.scandir(folder) as entries:
                for entry in entries:
                    effort += 1
                    if entry.is_dir(follow_symlinks=False):
                        queue.append((entry.path, is_shared))
                    elif effort > _MOST_EFFORT and not is_shared:
                        break


def _is_foreign(folder: str, info: os.stat_result) -> bool:
    if not stat.S_ISDIR(info.st_mode) or (info.st_uid, info.st_gid) == (os.geteuid(), os.getegid()):
        return False
    return info.st_uid == os.geteuid() or os.access(folder, os.W_OK)
