"""What a new entry cannot keep of its model, such as a group that is not the user's or an ACL on a disk without them.

Losing either could give someone a right that they did not have. So the entry gets a narrower mode, and the briefing
says so. Example: a file of mode 640 whose group cannot be kept lands as 600.
"""

import os
import stat
from contextlib import suppress

from sentinel.engine.nodes import Entries, Node
from sentinel.engine.simulate.owners import is_mapped, may_give, own_groups
from sentinel.engine.simulate.script import nearest_real_folder
from sentinel.engine.simulate.tree import Dentry
from sentinel.engine.volumes import Volume
from sentinel.engine.xattrs import ACLS, Xattrs, list_xattrs, mode_without_acl, named_ids
from sentinel.protocol.fields import ACCESS_ACL, is_carried_xattr

HARD_LINKS = "other hard links"
XATTRS = "extended attributes (xattrs, ACLs)"
NARROWED = "rights of the group and others, which are narrowed so that nobody gains any"


def fit(entries: Entries, destination: Dentry) -> list[str]:
    """Take from these new nodes what they cannot have at the destination. Returns what is lost, in words."""
    volume, parent = destination.parent.volume, nearest_real_folder(destination)
    groups = own_groups() | {parent.info.st_gid} if parent.info and parent.mode & stat.S_ISGID else own_groups()
    lost = set() if volume.traits.modes else {"modes and owners"}
    for _, node in entries:
        mode = node.mode
        if not _fit_xattrs(node, volume):
            lost.add(XATTRS)
        if volume.traits.modes:
            if node.info and node.info.st_uid != os.geteuid() and not may_give("uid", node.info.st_uid):
                lost.add("the owner")
            group = node.wanted_group
            if group is not None and group not in groups and not may_give("gid", group):
                lost.add("the group")
                node.mode = mode_for_another_group(node.mode, (node.xattrs or {}).get(ACCESS_ACL))
            if node.mode != mode:
                lost.add(NARROWED)
        if node.hard_links and node.info:
            kept_names = len(node.hard_links) if volume.traits.hard_links else 1
            if node.info.st_nlink > kept_names:
                lost.add(HARD_LINKS)
    if not volume.traits.any_name:
        lost.add("fractions of a second in times")
    return sorted(lost)


def mode_for_another_group(mode: int, acl: bytes | None) -> int:
    """The members of either group may now count as the group or as others, so both get what both had."""
    mode = mode_without_acl(acl, mode) if acl else mode
    shared = mode >> 3 & mode & 7
    return mode & ~0o77 | shared << 3 | shared


def _fit_xattrs(node: Node, volume: Volume) -> bool:
    """Settle `node.xattrs`, unless it neither has nor is given any. Returns whether all can be kept."""
    names = list_xattrs(node.origin) if node.origin else []
    wanted = node.xattrs
    if wanted is None and not names:
        return True
    whole = all(is_carried_xattr(name) or name == "security.selinux" for name in names)
    if wanted is None:
        wanted = {}
        for name in filter(is_carried_xattr, names):
            with suppress(PermissionError):  # user xattrs of a file that cannot be read
                wanted[name] = os.getxattr(node.origin, name, follow_symlinks=False)
        whole = whole and len(wanted) == sum(map(is_carried_xattr, names))
    node.xattrs = keepable(wanted, volume, node.info.st_dev if node.info and node.xattrs is None else 0)
    node.mode = mode_after_loss(wanted, node.xattrs, node.mode)
    return whole and len(node.xattrs) == len(wanted)


def keepable(wanted: Xattrs, volume: Volume, from_device: int = 0) -> dict[str, bytes]:
    """Those that the volume can hold. Where there is no room for all, ACLs come first, and then the smallest."""
    kept, size = {}, 0
    for name in sorted(wanted, key=lambda name: (name not in ACLS, len(wanted[name]))):
        needed = size + len(name) + len(wanted[name]) + 24  # with its header and padding
        usable = name not in ACLS or _names_only_the_mapped(wanted[name])
        if usable and volume.holds_xattr(name) and volume.has_room_for_xattrs(needed, from_device):
            kept[name], size = wanted[name], needed
    return kept


def mode_after_loss(wanted: Xattrs, kept: Xattrs, mode: int) -> int:
    if ACCESS_ACL in wanted and ACCESS_ACL not in kept:
        return mode_without_acl(wanted[ACCESS_ACL], mode)
    return mode


def _names_only_the_mapped(acl: bytes) -> bool:
    users, groups = named_ids(acl)
    return all(is_mapped("uid", each) for each in users) and all(is_mapped("gid", each) for each in groups)
