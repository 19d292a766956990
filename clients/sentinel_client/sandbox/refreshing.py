"""Keeping the folders of `sentinel run` up to date.

An overlay remembers the names that it has looked up, so a Claw would go on reading a file that you have replaced, or
that its own plan has. A helper process outside the sandbox makes the overlays forget whenever a folder changes.
"""

import ctypes
import os
import select
import signal
from collections import deque
from collections.abc import Callable, Collection
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

_MOST_WATCHED = 1_000  # folders, the nearest first. Your editor needs inotify's watches too.
_SECONDS_UNWATCHED = 0.2  # how long a change in any other folder can stay unseen
_MODIFY, _ATTRIB, _MOVE, _CREATE, _DELETE = 0x2, 0x4, 0xC0, 0x100, 0x200
_SET_PARENT_DEATH_SIGNAL = 1

_libc = ctypes.CDLL(None)


def start(refresh: Callable[[], None], folders: Collection[Path], skip: Collection[Path], store: Path) -> None:
    """Start a helper that calls `refresh` after each change in the folders. It ends with the calling process.

    The daemon writes in `store` before it reports a plan as done, which tells of changes in folders of any depth.
    """
    changes = _libc.inotify_init1(os.O_CLOEXEC)
    _libc.inotify_add_watch(changes, bytes(store), _MODIFY)
    queue, skipped = deque(map(str, folders)), set(map(str, skip))
    for _ in range(_MOST_WATCHED):
        if not queue:
            break
        folder = queue.popleft()
        _libc.inotify_add_watch(changes, os.fsencode(folder), _ATTRIB | _MOVE | _CREATE | _DELETE)
        if len(queue) < _MOST_WATCHED:
            with suppress(OSError), os.scandir(folder) as entries:
                queue += [
                    each.path for each in entries if each.path not in skipped and each.is_dir(follow_symlinks=False)
                ]
    parent = os.getpid()
    if not os.fork():
        _serve(parent, changes, refresh)


def _serve(parent: int, changes: int, refresh: Callable[[], None]) -> NoReturn:
    try:
        _libc.prctl(_SET_PARENT_DEATH_SIGNAL, ctypes.c_ulong(signal.SIGKILL))
        sources = [os.dup2(changes, 0)] if changes >= 0 else []  # without inotify, the clock alone serves
        os.closerange(len(sources), os.sysconf("SC_OPEN_MAX"))
        while os.getppid() == parent:
            if select.select(sources, [], [], _SECONDS_UNWATCHED)[0]:
                os.read(sources[0], 1 << 16)
            refresh()
    finally:
        os._exit(0)
