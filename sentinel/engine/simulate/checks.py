"""What must hold for an operation to run. Each check raises Conflict with words for the person."""

import os
import re
import stat
from contextlib import suppress
from itertools import islice

from sentinel.engine.nodes import Entries, Node
from sentinel.engine.simulate.owners import is_mapped, may_chown, names_the_unmapped, own_groups
from sentinel.engine.simulate.script import missing_parents, nearest_real_folder
from sentinel.engine.simulate.tree import Spot, Tree
from sentinel.engine.volumes import Volume
from sentinel.protocol.errors import Conflict, NotPermitted
from sentinel.protocol.locations import AREA_NAME
from sentinel.protocol.text import show_path

_NOT_ON_FAT = re.compile(r'["*:<>?\\|\x00-\x1f\udc80-\udcff]')


class Missing(Conflict):
    def __init__(self, spot: Spot) -> None:
        super().__init__(f"{show_path(spot.path)} does not exist")
        self.spot = spot


def names_a_folder(path: str) -> bool:
    return path.endswith(("/", "/."))


def existing(spot: Spot, kind: str | None = None) -> Node:
    if spot.obstacle or not spot.node:
        raise Conflict(spot.obstacle) if spot.obstacle else Missing(spot)
    if kind and spot.node.kind != kind:
        raise Conflict(f"{show_path(spot.path)} is a {spot.node.kind}, not a {kind}")
    return spot.node


def free(spot: Spot) -> None:
    if spot.node:
        raise Conflict(f"{show_path(spot.path)} already exists")


def open_parent(spot: Spot, *, check_access: bool) -> None:
    """Ready the nearest existing parent for a change to its entries."""
    if spot.obstacle:
        raise Conflict(spot.obstacle)
    folder = spot.parent
    while not folder.node:
        folder = folder.parent
    if not folder.listing.open_for_change:
        if check_access:
            writable(folder, folder.node)
        folder.volume.settle_area(folder.path)
        if not folder.volume.traits.case_sensitive:
            folder.listing.fold_case()
        folder.listing.open_for_change = True


def writable(spot: Spot, node: Node) -> None:
    if spot.volume.read_only:
        raise Conflict(f"{show_path(spot.path)} is on a read-only filesystem")
    needed = os.W_OK | os.X_OK if node.listing else os.W_OK
    untouched = node.real and node.info and node.mode == node.info.st_mode
    if not (os.access(node.origin, needed) if untouched else node.mode >> 6 & needed == needed):
        raise Conflict(f"no permission to write to {show_path(spot.path)}")


def readable(file: Node, path: str) -> None:
    if file.length and not os.access(file.origin, os.R_OK):
        raise Conflict(f"no permission to read {show_path(path)}")


def is_own(node: Node) -> bool:
    if not (node.real and node.info) or node.info.st_uid == os.geteuid():
        return True
    return may_chown() and is_mapped("uid", node.info.st_uid)


def may_chmod(spot: Spot, node: Node) -> None:
    spot.volume.settle_area(spot.path)
    if spot.volume.read_only or not spot.volume.traits.modes:
        raise Conflict(f"the filesystem of {show_path(spot.path)} is read-only, or has no modes")
    if not is_own(node):
        raise Conflict(f"{show_path(spot.path)} belongs to someone else")


def removable(entries: Entries, path: str, *, for_good: bool) -> None:
    """Displacing a folder needs a right to the folder itself. Destroying it needs one to each folder inside."""
    for suffix, node in entries if for_good else islice(entries, 1):
        if not (node.listing and node.real and node.info) or os.access(node.origin, os.W_OK | os.X_OK):
            continue
        can_be_unlocked = is_own(node) and node.info.st_mode & 0o300 != 0o300  # unlike a read-only snapshot
        if not (can_be_unlocked if for_good else is_own(node)):
            raise Conflict(f"no permission to remove {show_path(path + suffix)}")


def holds_no_area(entries: Entries, path: str) -> None:
    for suffix, node in entries:
        if node.listing and AREA_NAME in (node.listing.real_names or ()):
            raise NotPermitted(f"{show_path(path + suffix)} holds {AREA_NAME}, which is Sentinel's own")


def not_a_mount(spot: Spot, tree: Tree) -> None:
    if spot.path in tree.mounts.holders:
        raise Conflict(f"{show_path(spot.path)} is, or holds, a mount point")


def nameable(spot: Spot) -> None:
    """Its name, and those of its missing parents, can be made on its volume."""
    volume = spot.parent.volume
    if len(spot.name) > 63 or not volume.native or not spot.parent.node:
        for each in (*missing_parents(spot), spot):
            _name_fits(each.name, each.path, volume)
    if len(spot.path) > 1000 and len(os.fsencode(spot.path)) >= 4096:
        raise Conflict(f"{show_path(spot.path)} is too long a path")


def _name_fits(name: str, path: str, volume: Volume) -> None:
    if not volume.traits.any_name and _NOT_ON_FAT.search(name):
        raise Conflict(f"the filesystem at {show_path(volume.root)} does not allow the name of {show_path(path)}")
    if len(os.fsencode(name) if volume.traits.any_name else name) > 255:
        raise Conflict(f"the name of {show_path(path)} is too long")


def reproducible(entries: Entries, source: str, volume: Volume, *, check_access: bool) -> None:
    """A copy of these entries can be made on the volume."""
    traits, spellings = volume.traits, set[str]()
    for suffix, node in entries:
        shown = show_path(source + suffix)
        if node.kind == "special file" and not (stat.S_ISFIFO(node.mode) and volume.native):
            raise Conflict(f"{shown} is a special file, which cannot be copied")
        if node.kind == "link" and not traits.symlinks:
            raise Conflict(f"{shown} is a link, which the filesystem at {show_path(volume.root)} cannot hold")
        if check_access and node.kind == "file":
            readable(node, source + suffix)
        if suffix and not volume.native:
            _name_fits(node.name, source + suffix, volume)
            if not traits.case_sensitive and suffix.upper() in spellings:
                raise Conflict(f"{shown} differs from another name only in case, which the destination ignores")
            spellings.add(suffix.upper())


def losses(entries: Entries, destination: Spot) -> list[str]:
    """What a copy of these entries, or a replacement for one, will not have."""
    volume, parent = destination.parent.volume, nearest_real_folder(destination)
    groups = own_groups() | {parent.info.st_gid} if parent.info and parent.mode & stat.S_ISGID else own_groups()
    lost = set() if volume.traits.modes else {"modes and owners"}
    for _, node in entries:
        if node.info and volume.traits.modes:
            if node.info.st_uid != os.geteuid() and not (may_chown() and is_mapped("uid", node.info.st_uid)):
                lost.add("the owner")
            if node.info.st_gid not in groups and not (may_chown() and is_mapped("gid", node.info.st_gid)):
                lost.add("the group")
        if node.twins and node.info and node.info.st_nlink > (len(node.twins) if volume.traits.hard_links else 1):
            lost.add("other hard links")
        if not keeps_xattrs(node, volume):
            lost.add("extended attributes (xattrs, ACLs)")
    if not volume.traits.any_name:
        lost.add("fractions of a second in times")
    return sorted(lost)


def keeps_xattrs(node: Node, volume: Volume) -> bool:
    """Whether a copy on the volume is sure to have them all."""
    size = 0
    for name in node.xattr_names():
        if not volume.holds_xattr(name) and name != "security.selinux":
            return False
        with suppress(PermissionError):
            value = os.getxattr(node.origin, name, follow_symlinks=False)
            if name.startswith("system.posix_acl_") and names_the_unmapped(value):
                return False
            size += len(name) + len(value) + 24  # with its header and padding
    return not size or volume.has_room_for_xattrs(size, node.info.st_dev if node.info else 0)
