"""Extended attributes, and the POSIX ACLs among them. See acl(5) for the rules that these functions follow."""

import errno
import os
import struct
from base64 import b64decode, b64encode
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from sentinel.protocol.fields import ACCESS_ACL, DEFAULT_ACL, is_carried_xattr

Xattrs = Mapping[str, bytes]

ACLS = (ACCESS_ACL, DEFAULT_ACL)
_OWNER, _NAMED_USER, _GROUP, _NAMED_GROUP, _MASK, _OTHER = 1, 2, 4, 8, 16, 32
_HEADER, _ENTRY = struct.pack("<I", 2), struct.Struct("<HHI")


class _Entry(NamedTuple):
    tag: int
    rights: int
    id: int


def list_xattrs(path: str) -> list[str]:
    try:
        return os.listxattr(path, follow_symlinks=False)
    except OSError as error:
        if error.errno != errno.ENOTSUP:
            raise
        return []


def read_xattr(path: str, name: str) -> bytes | None:
    try:
        return os.getxattr(path, name, follow_symlinks=False)
    except OSError as error:
        if error.errno not in (errno.ENODATA, errno.ENOTSUP):
            raise
        return None


def read_carried(path: str) -> dict[str, bytes]:
    """Returns the xattrs of an entry that a plan can set."""
    return {
        name: os.getxattr(path, name, follow_symlinks=False) for name in list_xattrs(path) if is_carried_xattr(name)
    }


def in_base64(xattrs: Xattrs) -> dict[str, str]:
    """Plans and journals hold the values so."""
    return {name: b64encode(value).decode() for name, value in xattrs.items()}


def from_base64(xattrs: Mapping[str, str]) -> dict[str, bytes]:
    return {name: b64decode(value) for name, value in xattrs.items()}


def acl_entries(acl: bytes) -> list[_Entry]:
    return list(map(_Entry._make, _ENTRY.iter_unpack(acl[len(_HEADER) :])))


def _format(entries: Iterable[_Entry]) -> bytes:
    return _HEADER + b"".join(_ENTRY.pack(*entry) for entry in entries)


def is_valid_acl(acl: bytes) -> bool:
    if not acl.startswith(_HEADER) or (len(acl) - len(_HEADER)) % _ENTRY.size:
        return False
    entries = acl_entries(acl)
    tags = [entry.tag for entry in entries]
    single = [tag for tag in tags if tag not in (_NAMED_USER, _NAMED_GROUP)]
    complete = single == [_OWNER, _GROUP, _MASK, _OTHER] or tags == [_OWNER, _GROUP, _OTHER]
    return complete and tags == sorted(tags) and all(entry.rights <= 7 for entry in entries)


def _shifts(entries: list[_Entry]) -> dict[int, int]:
    """The three entries that the mode mirrors, each with the position of its bits."""
    has_mask = any(entry.tag == _MASK for entry in entries)
    return {_OWNER: 6, _MASK if has_mask else _GROUP: 3, _OTHER: 0}


def acl_mode(acl: bytes) -> int:
    """The permission bits of a file that has this ACL."""
    shifts = _shifts(entries := acl_entries(acl))
    return sum(entry.rights << shifts[entry.tag] for entry in entries if entry.tag in shifts)


def acl_after_chmod(acl: bytes, mode: int) -> bytes:
    shifts = _shifts(entries := acl_entries(acl))
    return _format(
        entry._replace(rights=mode >> shifts[entry.tag] & 7) if entry.tag in shifts else entry for entry in entries
    )


def after_chmod(xattrs: Xattrs, mode: int) -> dict[str, bytes]:
    """Returns the xattrs as the kernel would hold them under this mode. It drops an ACL that only repeats the mode."""
    result = dict(xattrs)
    acl = result.pop(ACCESS_ACL, None)
    if acl and _MASK in _shifts(acl_entries(acl)):
        result[ACCESS_ACL] = acl_after_chmod(acl, mode)
    return result


def mode_without_acl(acl: bytes, mode: int) -> int:
    """The widest mode that gives nobody more than they had under the ACL.

    The group's bits of a file with an ACL are its mask, so they may well exceed the group's own rights. And a user
    whom the ACL shuts out would count as the group, or as anyone else.
    """
    mask, group, other = mode >> 3 & 7, mode >> 3 & 7, mode & 7
    for tag, rights, _ in acl_entries(acl_after_chmod(acl, mode)):
        if tag in (_GROUP, _NAMED_USER):
            group &= rights
        if tag in (_NAMED_USER, _NAMED_GROUP):
            other &= rights & mask
    return mode & ~0o77 | group << 3 | other


def named_ids(acl: bytes) -> tuple[list[int], list[int]]:
    """The uids and the gids that it names."""
    entries = acl_entries(acl)
    return (
        [entry.id for entry in entries if entry.tag == _NAMED_USER],
        [entry.id for entry in entries if entry.tag == _NAMED_GROUP],
    )
