"""Filesystems that a test makes, mounts and can cut the power of. They need root."""

import fcntl
import os
import shutil
import struct
import subprocess
from pathlib import Path

import pytest

_SHUT_DOWN, _DISCARD_THE_LOG = 0x8004587D, 2  # the same ioctl on ext4, xfs and btrfs
_PROGRAMS = {"exfat": ["mkfs.exfat", "mount.exfat-fuse"], "tmpfs": [], "bind": [], "bindfs": ["bindfs"]}


def system(*argv):
    return subprocess.run(argv, check=True, capture_output=True, text=True).stdout.strip()


class Disk:
    """`kind` is ext4, xfs, btrfs, exfat, tmpfs, or bind or bindfs for a second view of the folder `source`."""

    def __init__(self, path, kind, megabytes=320, source=None):
        if os.geteuid() != 0:
            pytest.skip("mounting a filesystem needs root")
        for program in _PROGRAMS.get(kind, [f"mkfs.{kind}"]):
            if not shutil.which(program):
                pytest.skip(f"{program} is not installed")
        self.path, self.kind, self.source = Path(path), kind, source or Path(f"{path}.backing")
        self.mounted, self._loop, self._megabytes = False, None, megabytes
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
        top = os.open(self.path, os.O_RDONLY)
        try:
            # With nothing mounted here, the cut would strike the filesystem that holds the folder.
            if os.fstat(top).st_dev == self.path.parent.stat().st_dev:
                raise RuntimeError(f"{self.path} is not mounted")
            fcntl.ioctl(top, _SHUT_DOWN, struct.pack("I", _DISCARD_THE_LOG))
        except OSError as error:
            pytest.skip(f"this kernel cannot shut {self.kind} down: {error.strerror}")
        finally:
            os.close(top)

    def reboot(self):
        self.unmount()
        self.mount()
