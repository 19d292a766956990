"""The processes of the sandbox: which there are, what they are writing, and holding them still."""

import fcntl
import os
import signal
import stat
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import NamedTuple

from . import kernel

# States in /proc/PID/stat. A process that its tracer has stopped, "t", may go on at any moment.
_ENDED, _STOPPED, _STILL = "ZX", "ZXT", "ZXTt"
# A process finishes its system call before it stops. One that takes longer is asleep in the kernel, as on a hung mount.
_SECONDS_TO_STOP = 10


class Process(NamedTuple):
    pid: int
    name: str
    parent: int


def running() -> list[Process]:
    """List the live processes, except for the supervisor."""
    found = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError):
            name, fields = _read_stat(f"/proc/{pid}/stat")
            if pid != 1 and not _all_threads_are(pid, _ENDED):
                found.append(Process(pid, name, int(fields[1])))
    return found


def _read_stat(path: str) -> tuple[str, list[str]]:
    with open(path, "rb") as file:
        head, _, rest = os.fsdecode(file.read()).rpartition(")")
    return head.partition("(")[2], rest.split()


def _all_threads_are(pid: int, states: str) -> bool:
    with suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with suppress(OSError):
                if _read_stat(f"/proc/{pid}/task/{thread}/stat")[1][0] not in states:
                    return False
    return True


def stop_all(is_serving: Callable[[], bool]) -> list[int]:
    """Stop every process, and return their ids in that order. Parents go first, or a shell would see its child stop.

    While `is_serving` holds, a process waits for the supervisor itself, and that time does not count.
    """
    stopped: list[int] = []
    seen: set[int] = set()
    while left := {each.pid: each.parent for each in running() if each.pid not in seen}:
        generation = [pid for pid, parent in left.items() if parent not in left]
        seen.update(generation)
        moving = [pid for pid in generation if not _all_threads_are(pid, _STOPPED)]
        for pid in moving:
            send_signal(pid, signal.SIGSTOP)
        stopped += moving
        deadline = time.monotonic() + _SECONDS_TO_STOP
        while not all(_all_threads_are(pid, _STILL) for pid in moving) and time.monotonic() < deadline:
            time.sleep(0.001)
            if is_serving():
                deadline = time.monotonic() + _SECONDS_TO_STOP
    return stopped


def resume(stopped: list[int]) -> None:
    for pid in reversed(stopped):
        send_signal(pid, signal.SIGCONT)


def send_signal(pid: int, number: int) -> None:
    """A negative `pid` names a process group."""
    with suppress(ProcessLookupError):
        os.kill(pid, number)


def open_for_writing() -> list[str]:
    """The files that any process has open for writing, or can write to through a shared mapping."""
    paths = set()
    for process in running():
        for descriptor in _descriptors_of(process.pid):
            info = os.fstat(descriptor)
            if stat.S_ISREG(info.st_mode) and info.st_nlink and fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE:
                with suppress(OSError):
                    paths.add(kernel.path_of(descriptor))
        with suppress(OSError), open(f"/proc/{process.pid}/maps", "rb") as maps:
            for line in maps:
                fields = os.fsdecode(line).rstrip("\n").split(maxsplit=5)
                if fields[1][1::2] == "ws" and len(fields) == 6:
                    paths.update(filter(os.path.isfile, [fields[5], fields[5].replace("\\012", "\n")]))
    return sorted(paths)


def user_of(folder: str) -> Process | None:
    """A process that has this folder, or one inside it, open or as its current folder."""
    for process in running():
        places = []
        with suppress(OSError):
            places.append(os.readlink(f"/proc/{process.pid}/cwd"))
        for descriptor in _descriptors_of(process.pid):
            if stat.S_ISDIR(os.fstat(descriptor).st_mode):
                with suppress(OSError):
                    places.append(kernel.path_of(descriptor))
        if any(f"{place}/".startswith(f"{folder}/") for place in places):
            return process
    return None


def _descriptors_of(pid: int) -> Iterator[int]:
    """Yield duplicates of a process's descriptors. Each stays open until the next is yielded."""
    try:
        numbers = os.listdir(f"/proc/{pid}/fdinfo")
    except OSError:
        return
    for number in numbers:
        try:
            descriptor = kernel.copy_descriptor(pid, int(number))
        except OSError:
            continue
        try:
            yield descriptor
        finally:
            os.close(descriptor)
