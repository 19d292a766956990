"""A quick look at the drafted folders, mainly for what has another owner or group, which an overlay cannot copy up."""

import os
from collections import deque
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sentinel_client.drafts.progress import Progress

# The start must not take longer in a larger folder. Looking at an entry costs about as much as listing eight.
_MOST_FILES, _MOST_EFFORT, _EFFORT_OF_A_LOOK = 1_000, 40_000, 8
_LINKS_OF_A_LEAF = 2  # of a folder that holds no folder, where the filesystem counts them


class Survey(NamedTuple):
    folders: dict[str, os.stat_result]  # all that were reached
    foreign_folders: list[Path]  # those that can be written to; they are copied up beforehand
    foreign_files: bool  # whether there may be any; the supervisor copies them when they are needed


def survey(tops: Iterable[Path], skip: Collection[str]) -> Survey:
    """The nearest first, for as long as that is quick. A shared folder is looked through to its end."""
    own, queue = (os.geteuid(), os.getegid()), deque((str(top), False) for top in tops)
    reached, folders, files, looks, effort = {}, list[Path](), False, 0, 0
    with Progress("Looking through shared folders") as progress:
        while queue:
            folder, shared = queue.popleft()
            if effort > _MOST_EFFORT and not shared:
                files = True
                continue
            with suppress(OSError):
                info, effort = os.lstat(folder), effort + _EFFORT_OF_A_LOOK
                reached[folder] = info
                if (info.st_uid, info.st_gid) != own and (info.st_uid == own[0] or os.access(folder, os.W_OK)):
                    folders.append(Path(folder))
                    shared = files = True
                if files and info.st_nlink == _LINKS_OF_A_LEAF:
                    continue
                with os.scandir(folder) as entries:
                    for entry in entries:
                        effort += 1
                        if entry.is_dir(follow_symlinks=False):
                            queue += [(entry.path, shared)] * (entry.path not in skip)
                        elif not files:
                            looks, found = looks + 1, entry.stat(follow_symlinks=False)
                            files = looks > _MOST_FILES or (found.st_uid, found.st_gid) != own
                        elif info.st_nlink == _LINKS_OF_A_LEAF or (effort > _MOST_EFFORT and not shared):
                            break
            progress.advance()
    return Survey(reached, folders, files)
