"""What must hold for an operation to run. Each check raises Conflict with words for the person."""

import os
import re
import stat
from itertools import islice

from sentinel.engine.nodes import Entries, Node
from sentinel.engine.simulate.owners import may_give
from sentinel.engine.simulate.script import missing_parents
from sentinel.engine.simulate.tree import Dentry, Tree
from sentinel.engine.volumes import Volume
from sentinel.protocol.errors import Conflict, NotPermitted
from sentinel.protocol.locations import AREA_NAME
from sentinel.protocol.text import show_path

_NOT_ON_FAT = re.compile(r'["*:<>?\\|\x00-\x1f\udc80-\udcff]')


class Missing(Conflict):
    def __init__(self, dentry: Dentry) -> None:
        super().__init__(f"{show_path(dentry.path)} does not exist")
        self.dentry = dentry


def names_a_folder(path: str) -> bool:
    return path.endswith(("/", "/."))


def existing(dentry: Dentry, kind: str | None = None) -> Node:
    if dentry.obstacle or not dentry.node:
        raise Conflict(dentry.obstacle) if dentry.obstacle else Missing(dentry)
    if kind and dentry.node.kind != kind:
        raise Conflict(f"{show_path(dentry.path)} is a {dentry.node.kind}, not a {kind}")
    return dentry.node


def free(dentry: Dentry) -> None:
    if dentry.node:
        raise Conflict(f"{show_path(dentry.path)} already exists")


def open_parent(dentry: Dentry, *, check_access: bool) -> None:
    """Ready the nearest existing parent for a change to its entries."""
    if dentry.obstacle:
        raise Conflict(dentry.obstacle)
    folder = dentry.parent
    while not folder.node:
        folder = folder.parent
    if not folder.listing.open_for_change:
        if check_access:
            writable(folder, folder.node)
        folder.volume.settle_area(folder.path)
        if not folder.volume.traits.case_sensitive:
            folder.listing.fold_case()
        folder.listing.open_for_change = True


def writable(dentry: Dentry, node: Node) -> None:
    if dentry.volume.read_only:
        raise Conflict(f"{show_path(dentry.path)} is on a read-only filesystem")
    needed = os.W_OK | os.X_OK if node.listing else os.W_OK
    untouched = node.real and node.info and node.mode == node.info.st_mode
    if not (os.access(node.origin, needed) if untouched else node.mode >> 6 & needed == needed):
        raise Conflict(f"no permission to write to {show_path(dentry.path)}")


def readable(file: Node, path: str) -> None:
    if file.length and not os.access(file.origin, os.R_OK):
        raise Conflict(f"no permission to read {show_path(path)}")


def is_own(node: Node) -> bool:
    if not (node.real and node.info) or node.info.st_uid == os.geteuid():
        return True
    return may_give("uid", node.info.st_uid)


def may_chmod(dentry: Dentry, node: Node) -> None:
    dentry.volume.settle_area(dentry.path)
    if dentry.volume.read_only or not dentry.volume.traits.modes:
        raise Conflict(f"the filesystem of {show_path(dentry.path)} is read-only, or has no modes")
    if not is_own(node):
        raise Conflict(f"{show_path(dentry.path)} belongs to someone else")


def may_set_time(dentry: Dentry, node: Node) -> None:
    if dentry.volume.read_only:
        raise Conflict(f"{show_path(dentry.path)} is on a read-only filesystem")
    if not is_own(node):
        raise Conflict(f"{show_path(dentry.path)} belongs to someone else")


def removable(entries: Entries, path: str, *, for_good: bool) -> None:
    """Check the right to remove an entry. Displacing a folder needs a right to it, and destroying it one to each folder
    inside.
    """
    if not for_good:
        entries = islice(entries, 1)
    for suffix, node in entries:
        if not (node.listing and node.real and node.info) or os.access(node.origin, os.W_OK | os.X_OK):
            continue
        can_be_unlocked = is_own(node) and node.info.st_mode & 0o300 != 0o300  # unlike a read-only snapshot
        if not (can_be_unlocked if for_good else is_own(node)):
            raise Conflict(f"no permission to remove {show_path(path + suffix)}")


def holds_no_area(entries: Entries, path: str) -> None:
    for suffix, node in entries:
        if node.listing and AREA_NAME in (node.listing.real_names or ()):
            raise NotPermitted(f"{show_path(path + suffix)} holds {AREA_NAME}, which is Sentinel's own")


def not_a_mount(dentry: Dentry, tree: Tree) -> None:
    if dentry.path in tree.mounts.holders:
        raise Conflict(f"{show_path(dentry.path)} is, or holds, a mount point")


def nameable(dentry: Dentry) -> None:
    """Check that the entry's name, and those of its missing parents, can be made on its volume."""
    volume = dentry.parent.volume
    if len(dentry.name) > 63 or not volume.native or not dentry.parent.node:
        for each in (*missing_parents(dentry), dentry):
            _name_fits(each.name, each.path, volume)
    if len(dentry.path) > 1000 and len(os.fsencode(dentry.path)) >= 4096:
        raise Conflict(f"{show_path(dentry.path)} is too long a path")


def _name_fits(name: str, path: str, volume: Volume) -> None:
    if not volume.traits.any_name and _NOT_ON_FAT.search(name):
        raise Conflict(f"the filesystem at {show_path(volume.root)} does not allow the name of {show_path(path)}")
    if len(os.fsencode(name) if volume.traits.any_name else name) > 255:
        raise Conflict(f"the name of {show_path(path)} is too long")


def reproducible(entries: Entries, source: str, volume: Volume, *, check_access: bool) -> None:
    """Check that a copy of these entries can be made on the volume."""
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
