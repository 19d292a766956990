"""Finding the folders of another owner or group in which you can write.

An overlay cannot copy up such a folder, so each must be made in the upper layer before the overlay is mounted.
"""

import os
from collections import deque
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

# The start must not take longer in a larger folder. A stat costs about as much as listing eight entries.
_MOST_EFFORT, _EFFORT_OF_A_STAT = 30_000, 8
_LINKS_OF_A_LEAF = 2  # of a folder that holds no folder, where the filesystem counts them


def foreign_folders(tops: Iterable[Path], skip: Collection[str]) -> list[Path]:
    """Looks at the nearest first, for as long as that is quick. A shared folder is searched to its end."""
    own = os.geteuid(), os.getegid()
    queue = deque((str(top), False) for top in tops)
    found, seen, effort = [], set(skip), 0
    while queue:
        folder, shared = queue.popleft()
        if folder in seen or (effort > _MOST_EFFORT and not shared):
            continue
        seen.add(folder)
        with suppress(OSError):
            info = os.lstat(folder)
            effort += _EFFORT_OF_A_STAT
            if (info.st_uid, info.st_gid) != own:
                if info.st_uid == own[0] or os.access(folder, os.W_OK):
                    found.append(Path(folder))
                    shared = True
                else:
                    shared = False
            if info.st_nlink == _LINKS_OF_A_LEAF:
                continue
            with os.scandir(folder) as entries:
                for entry in entries:
                    effort += 1
                    if entry.is_dir(follow_symlinks=False):
                        queue.append((entry.path, shared))
                    elif effort > _MOST_EFFORT and not shared:
                        break
    return found
