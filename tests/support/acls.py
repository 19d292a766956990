"""POSIX ACLs as getxattr(2) gives them, so that tests need no setfacl."""

import struct

_NO_ID = 0xFFFF_FFFF


def acl(mode, *, group=None, users):
    """The mode's middle digit is the mask, and also the group's own rights unless those are given."""
    owner, mask, other = mode >> 6 & 7, mode >> 3 & 7, mode & 7
    entries = [(1, owner, _NO_ID), *((2, rights, uid) for uid, rights in sorted(users.items()))]
    entries += [(4, mask if group is None else group, _NO_ID), (16, mask, _NO_ID), (32, other, _NO_ID)]
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)
