"""Looking for what belongs to another user or group, which an overlay in a user namespace cannot copy up."""

import os
import stat
from collections import deque
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from sentinel_client.drafts.progress import Progress

_GLANCE = 2_000  # entries: the start must not take longer in a larger folder


class Foreign(NamedTuple):
    folders: list[Path]  # those that can be written to; they are copied up beforehand
    files: bool  # whether there may be any; the supervisor copies them when they are needed


def survey(tops: Iterable[Path]) -> Foreign:
    """Nearest first. Once a shared folder has turned up, all folders are looked through."""
    own, queue = (os.geteuid(), os.getegid()), deque(map(str, tops))
    folders: list[Path] = []
    files, left = False, _GLANCE
    with Progress("Looking through shared folders") as progress:
        while queue and (left > 0 or folders):
            with suppress(OSError):
                info = os.lstat(folder := queue.popleft())
                if (info.st_uid, info.st_gid) != own and (info.st_uid == own[0] or os.access(folder, os.W_OK)):
                    folders.append(Path(folder))
                with os.scandir(folder) as entries:
                    for entry in entries if folders else islice(entries, max(left, 0)):
                        left -= 1
                        progress.advance()
                        if entry.is_dir(follow_symlinks=False):
                            queue.append(entry.path)
                        elif not files:
                            info = entry.stat(follow_symlinks=False)
                            files = (info.st_uid, info.st_gid) != own and not stat.S_ISLNK(info.st_mode)
    return Foreign(folders, files or left <= 0)
