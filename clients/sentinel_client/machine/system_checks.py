"""Whether the kernel and the filesystems can keep what docs/guarantees.md and docs/threat-model.md promise."""

import os
import re
import shutil
import subprocess
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from sentinel.protocol.locations import Locations
from sentinel.protocol.mounts import mount_of, mount_table
from sentinel.protocol.text import escape, show_path, show_size
from sentinel_client.machine.findings import Finding
from sentinel_client.sandbox import abstract_sockets

_HONEST_SYNCFS = (5, 17)
_SECONDS_TO_ANSWER = 5
_RESOLVE = "import os, sys; os.chdir(sys.argv[1]); os.statvfs('.'); os.write(1, os.getcwdb())"
_LEAST_ROOM = 64 << 20
_MOVE = "Keep what matters on ext4, XFS or Btrfs, or keep a backup."
_NO_JOURNAL = "has no journal, so a power cut can leave a plan half applied"


def kernel(release: str, landlock: int) -> Iterator[Finding]:
    if tuple(map(int, re.findall(r"\d+", release)[:2])) < _HONEST_SYNCFS:
        yield Finding("warn", f"Linux {escape(release)} can hide a disk's write errors", "Upgrade to 5.17 or later.")
    else:
        yield Finding("ok", f"Linux {escape(release)}")
    if landlock < abstract_sockets.LANDLOCK_NEEDED:
        remedy = "Upgrade to Linux 6.12" if landlock else "Add landlock to the kernel's lsm= list, on Linux 6.12"
        fact = f"Landlock ABI {landlock}" if landlock else "no Landlock"
        yield Finding(
            "warn",
            f"{fact}: --network opens abstract sockets, and is refused while a desktop listens on one",
            f"{remedy} or later. Until then, use --allow.",
        )
    else:
        yield Finding("ok", f"Landlock ABI {landlock}, which closes abstract sockets under --network")


def filesystems(places: Locations, folders: Sequence[Path]) -> Iterator[Finding]:
    """One finding for each filesystem that holds the instance or one of the folders."""
    instance = nearest_folder(places.private)
    held: dict[tuple[str, int], list[str]] = {}
    for name, folder in {places.home: instance, **{each: each for each in folders}}.items():
        shown = show_path(str(name))
        try:
            mount = mount_of(_resolve(folder), mount_table())
        except subprocess.TimeoutExpired:
            remedy = "Bring its server back, or unmount it."
            yield Finding("FAIL", f"the disk of {shown} has not answered in {_SECONDS_TO_ANSWER} seconds", remedy)
        except NotADirectoryError:
            yield Finding("FAIL", f"{shown} does not exist, or is no folder that you can enter", "Check its name.")
        else:
            held.setdefault((mount.kind, mount.device), []).append(shown)
    for (kind, device), names in held.items():
        level, fact, remedy = _guarantee(kind, f"{os.major(device)}:{os.minor(device)}")
        yield Finding(level, f"{escape(kind)} ({', '.join(names)}) {fact}", remedy)
    if not os.access(instance, os.W_OK | os.X_OK):
        remedy = "Mend its owner and mode, or set STARLIGHT_HOME to a folder of yours."
        yield Finding("FAIL", f"{show_path(str(instance))} cannot be written", remedy)
    elif (room := shutil.disk_usage(instance).free) < _LEAST_ROOM:
        remedy = "Free some space. `sentinel status` shows how much `sentinel purge` could give back."
        yield Finding("warn" if room else "FAIL", f"the instance's disk has {show_size(room)} free", remedy)


def nearest_folder(path: Path) -> Path:
    """The folder itself, or the one in which it would be made."""
    return next(each for each in (path, *path.parents) if os.path.isdir(each))


def _resolve(folder: Path) -> str:
    """Resolve a folder in a child process, because one that waits for a hung mount may be unable even to exit."""
    argv = [sys.executable, "-IS", "-c", _RESOLVE, str(folder)]
    looking = subprocess.Popen(argv, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    try:
        resolved = looking.communicate(timeout=_SECONDS_TO_ANSWER)[0]
    finally:
        looking.kill()
    if not resolved:
        raise NotADirectoryError(folder)
    return os.fsdecode(resolved)


def _guarantee(kind: str, device: str) -> Finding:
    if kind in ("ext3", "ext4"):
        name = Path("/sys/dev/block", device).resolve().name
        try:
            journal = Path("/sys/fs/ext4", name, "journal_task").read_text().strip()
        except OSError:
            return Finding("warn", "may have no journal: /sys does not say", "`sudo dumpe2fs -h DEVICE` tells.")
        if journal == "<none>":
            return Finding("warn", _NO_JOURNAL, f"Add one while it is unmounted: `sudo tune2fs -j /dev/{name}`.")
    match kind:
        case "ext3" | "ext4" | "xfs" | "btrfs":
            return Finding("ok", "keeps a plan all or nothing, through a power cut too")
        case "ext2" | "vfat" | "exfat":
            return Finding("warn", _NO_JOURNAL, _MOVE)
        case "tmpfs" | "ramfs":
            return Finding("warn", "is in memory, so all on it is lost at a restart", _MOVE)
        case "f2fs" | "bcachefs" | "overlay":
            return Finding("warn", "is not tested through a power cut", _MOVE)
    return Finding("warn", "outlasts a power cut only if it keeps renames in order, which is not tested", _MOVE)
