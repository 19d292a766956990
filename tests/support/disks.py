"""Filesystems that a test makes, mounts and can cut the power of. They need root."""

import ctypes
import os
import shutil
import subprocess
from pathlib import Path

import pytest

_PROGRAMS = {"exfat": ["mkfs.exfat", "mount.exfat-fuse"], "tmpfs": [], "bind": [], "bindfs": ["bindfs"]}
_CLONE_NEWNS = 0x20000


def system(*argv):
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()


def keep_mounts_private():
    """Give this process a mount namespace of its own, if it may mount at all.

    Otherwise another worker's sandbox would find these disks coming and going, and keep them alive once unmounted.
    """
    if ctypes.CDLL(None).unshare(_CLONE_NEWNS) == 0:
        system("mount", "--make-rprivate", "/")


class Disk:
    """`kind` is ext4, xfs, btrfs, exfat, tmpfs, or bind or bindfs for a second view of the folder `source`.

    For the first four, `source` is where to put the image.
    """

    def __init__(self, path, kind, megabytes=320, source=None):
        if os.geteuid() != 0:
            pytest.skip("mounting a filesystem needs root")
        for program in _PROGRAMS.get(kind, [f"mkfs.{kind}"]):
            if not shutil.which(program):
                pytest.skip(f"{program} is not installed")
        self.path, self.kind, self.source = Path(path), kind, source or Path(f"{path}.backing")
        self.mounted, self._loop, self._megabytes = False, None, megabytes
        self._cut = Path(f"{self.source}.cut")
        self.path.mkdir()
        if kind in ("bind", "bindfs"):
            self.source.mkdir(exist_ok=True)
        elif kind != "tmpfs":
            self.source.touch()
            os.truncate(self.source, megabytes << 20)
            system(f"mkfs.{kind}", *(["-m0", "-i4096"] if kind == "ext4" else []), self.source)
        try:
            self.mount()
        except subprocess.CalledProcessError as error:
            pytest.skip(f"cannot mount {kind} here: {error.stderr}")
        if kind == "ext4":
            (self.path / "lost+found").rmdir()

    def mount(self):
        if self.kind == "exfat":
            self._loop = system("losetup", "--find", "--show", self.source)
        system(
            *{
                "tmpfs": ["mount", "-t", "tmpfs", "-o", f"size={self._megabytes}m", "tmpfs"],
                "bind": ["mount", "--bind", self.source],
                "bindfs": ["bindfs", self.source],
                "exfat": ["mount.exfat-fuse", self._loop],
                "xfs": ["mount", "-o", "loop,nouuid", self.source],  # a mount namespace may still hold its twin
            }.get(self.kind, ["mount", "-o", "loop", self.source]),
            self.path,
        )
        self.mounted = True

    def unmount(self, *options):
        if self.mounted:
            system("umount", *options, self.path)
            self.mounted = False
        if self._loop:
            system("losetup", "--detach", self._loop)
            self._loop = None

    def commit_metadata(self):
        """As another program's sync would: renames so far reach the disk, and delayed file data need not."""
        if self.kind == "btrfs":
            system("btrfs", "filesystem", "sync", self.path)
            return
        with (self.path / "neighbour").open("wb", buffering=0) as neighbour:
            neighbour.write(b".")
            os.fsync(neighbour.fileno())

    def cut_power(self):
        """Keep what has reached the device so far. The image must lie on a filesystem that clones files."""
        system("cp", "--reflink=always", self.source, self._cut)

    def reboot(self):
        """Come back as the disk was when its power was cut."""
        self.unmount()
        if self._cut.exists():
            self._cut.replace(self.source)
        self.mount()
