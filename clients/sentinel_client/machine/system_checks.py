"""Whether the kernel and the filesystems can keep what docs/guarantees.md and docs/threat-model.md promise."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path

from sentinel.protocol.locations import Locations
from sentinel.protocol.text import escape, show_path, show_size
from sentinel_client.machine.findings import Finding
from sentinel_client.sandbox import entry, namespaces

_HONEST_SYNCFS = (5, 17)
_LANDLOCK_GUARDS = {
    entry.GUARDS_WRITING: "FIFOs made later in a root",
    entry.GUARDS_ABSTRACT_SOCKETS: "abstract sockets under --network",
    entry.GUARDS_NAMED_SOCKETS: "sockets made later in a root",
}
_LEAST_ROOM = 64 << 20
_MOVE = "Keep what matters on ext4, XFS or Btrfs, or keep a backup."
_NO_JOURNAL = "has no journal, so a power cut can leave a plan half applied"


def kernel(release: str, landlock: int) -> Iterator[Finding]:
    if tuple(map(int, re.findall(r"\d+", release)[:2])) < _HONEST_SYNCFS:
        yield Finding("warn", f"Linux {escape(release)} can hide a disk's write errors", "Upgrade to 5.17 or later.")
    else:
        yield Finding("ok", f"Linux {escape(release)}")
    if unguarded := [what for version, what in _LANDLOCK_GUARDS.items() if landlock < version]:
        remedy = "Upgrade the kernel" if landlock else "Add landlock to the kernel's lsm= list, or upgrade it"
        fact = f"Landlock ABI {landlock}" if landlock else "no Landlock"
        yield Finding(
            "warn",
            f"{fact}: a confined Claw can reach {', '.join(unguarded)}",
            f"{remedy}. Until then, keep live sockets out of a Claw's folders, and avoid --network on a desktop.",
        )
    else:
        yield Finding("ok", f"Landlock ABI {landlock}, with every guard that the sandbox uses")


def filesystems(places: Locations, folders: Sequence[Path]) -> Iterator[Finding]:
    """One finding for each filesystem that holds the instance or one of the folders."""
    instance = nearest_folder(places.private)
    held: dict[tuple[str, str], list[str]] = {}
    for name, folder in {places.home: instance, **{each: each for each in folders}}.items():
        held.setdefault(_filesystem_of(folder), []).append(show_path(str(name)))
    for (kind, device), names in held.items():
        level, fact, remedy = _guarantee(kind, device)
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


def _filesystem_of(folder: Path) -> tuple[str, str]:
    """Its type, and its device as MAJOR:MINOR."""
    mounts = {mount.place: (mount.kind, mount.device.decode()) for mount in namespaces.mounts()}
    real = folder.resolve()
    return next((mounts[each] for each in (real, *real.parents) if each in mounts), ("unknown", ""))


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
