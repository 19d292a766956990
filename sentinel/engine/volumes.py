"""Volumes, and what each can hold. A volume is a part of the tree within which a rename works."""

import errno
import os
import shutil
import tempfile
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sentinel.engine.linux import Fence, fence
from sentinel.protocol.errors import Conflict
from sentinel.protocol.locations import AREA_NAME
from sentinel.protocol.mounts import NATIVE, Mount, mount_table
from sentinel.protocol.text import show_path

FENCED = frozenset({"ext4", "xfs", "f2fs", "ubifs", "ceph"})  # these have encrypted folders or projects
_XATTR_ROOM = {"xfs": 1 << 30, "tmpfs": 1 << 30, "btrfs": 15_000}  # bytes for one file; others have about a block


@dataclass(frozen=True)
class Traits:
    modes: bool = True
    symlinks: bool = True
    hard_links: bool = True
    any_name: bool = True
    case_sensitive: bool = True


class Mounts:
    def __init__(self, table: Mapping[str, Mount]) -> None:
        self.kinds = {point: mount.kind for point, mount in table.items()}
        self.foreign_devices = {mount.device for mount in table.values() if mount.kind not in NATIVE}
        self.holders = {folder for point in self.kinds for folder in self_and_parents(point)}


class Volume:
    """A mount or a btrfs subvolume, or within a mount, an encrypted folder or a project."""

    def __init__(self, root: str, kind: str, within: "Volume | None", ask: Callable[..., Any]) -> None:
        """`ask` is `Readings.ask`, through which it reads the disk."""
        self.root = root
        self.mount: str = within.mount if within else root
        self.kind = kind
        self.native = kind in NATIVE
        self.area = ""  # Sentinel's own folder here, once `settle_area` has chosen it
        self._ask = ask
        self._xattr_support: dict[str, bool] = {}

    @cached_property
    def identity(self) -> str:
        """A name for the volume that lasts over a reboot. Device numbers, and xfs's ids, do not."""
        lasting_id = self._ask(_filesystem_id, self.mount) if self.kind in ("ext4", "btrfs") else 0
        return f"{zlib.crc32(os.fsencode(f'{self.mount} {self.kind} {lasting_id}')):08x}"

    @cached_property
    def read_only(self) -> bool:
        return bool(os.statvfs(self.root).f_flag & os.ST_RDONLY)

    @cached_property
    def fence(self) -> Fence:
        return self._ask(fence, self.root) or Fence()

    def settle_area(self, folder: str) -> None:
        """Choose where Sentinel's own folder goes: in the highest writable folder on the way to `folder`."""
        if self.area:
            return
        way = [above for above in self_and_parents(folder) if len(above) >= len(self.root)]
        base = next((above for above in reversed(way) if self._ask(_is_writable, above)), self.root)
        self.area = os.path.join(base, AREA_NAME)

    @cached_property
    def traits(self) -> Traits:
        if self.native:
            return Traits()
        try:
            return _probe(os.path.dirname(self.area))
        except OSError as error:
            raise Conflict(f"cannot write on the filesystem at {show_path(self.root)}: {error.strerror}") from None

    def holds_xattr(self, name: str) -> bool:
        if name not in self._xattr_support:
            self._xattr_support[name] = name.startswith(("user.", "system.posix_acl_"))
            try:
                os.getxattr(self.root, name)
            except OSError as error:
                self._xattr_support[name] &= error.errno != errno.ENOTSUP
        return self._xattr_support[name]

    def has_room_for_xattrs(self, size: int, from_device: int) -> bool:
        room = _XATTR_ROOM.get(self.kind) or min(os.statvfs(self.root).f_bsize, 4096) * 7 // 8
        return size <= room or from_device == os.stat(self.root).st_dev


def _is_writable(folder: str) -> bool:
    return os.access(f"{folder}/.", os.W_OK)


def _filesystem_id(mount: str) -> int:
    return os.statvfs(mount).f_fsid


def is_reachable(root: str) -> bool:
    """Whether a volume is there: mounted, and if it is encrypted, unlocked."""
    if root in mount_table() or os.path.ismount(root):
        return True
    if (found := fence(root)) in (None, fence(os.path.dirname(root))):
        return False
    try:
        if found and found.encrypted:
            os.close(os.open(root, os.O_TMPFILE | os.O_WRONLY, 0o600))
    except OSError as error:
        return error.errno != errno.ENOKEY
    return True


def self_and_parents(path: str) -> Iterator[str]:
    """The path, then each folder above it."""
    while path != "/":
        yield path
        path = path.rpartition("/")[0] or "/"
    yield "/"


def _probe(base: str) -> Traits:
    """Find a filesystem's traits by trying them in a temporary folder. A type such as `fuseblk` does not tell them."""
    folder = tempfile.mkdtemp(prefix=f"{AREA_NAME}-probe-", dir=base)
    first = f"{folder}/a"
    try:
        _touch(first)
        return Traits(
            modes=_works(os.chmod, first, 0o614) and os.stat(first).st_mode & 0o777 == 0o614,
            symlinks=_works(os.symlink, "a", f"{folder}/soft"),
            hard_links=_works(os.link, first, f"{folder}/hard"),
            any_name=_works(_touch, f"{folder}/:?"),
            case_sensitive=not os.path.lexists(f"{folder}/A"),
        )
    finally:
        shutil.rmtree(folder, ignore_errors=True)


def _touch(path: str) -> None:
    os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))


def _works(attempt: Callable[..., object], *arguments: object) -> bool:
    try:
        attempt(*arguments)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EIO):
            raise
        return False
    return True
