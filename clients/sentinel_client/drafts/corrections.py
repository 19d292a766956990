"""Correcting a draft's tree where the sandbox could not store what the command meant.

A sandbox maps one user and one group. So a file in it can be given no other group, and no ACL that names somebody
else, and what cannot be read cannot be copied into it. The supervisor's log marks the files concerned.

Example: `sed -i` writes a new file, fails to give it the old one's ACL, and gives it the old mode. The group bits of
that mode were the ACL's mask, and would now open the file to its group. So the file gets the old ACL here.
"""

import os
import stat
from typing import TYPE_CHECKING

from sentinel.merge.entries import Entry, Xattrs, parent_of
from sentinel_client.drafts import files

if TYPE_CHECKING:
    from sentinel_client.drafts.comparison import Comparison

_ACL = "system.posix_acl_access"


def correct(comparison: "Comparison", drafted: dict[str, Entry]) -> None:
    """Change entries of `drafted` in place, and leave out those that no plan can carry."""
    for path in comparison.in_draft.keys() & drafted.keys():
        entry, origin = drafted[path], comparison.drafted.origins.get(path)
        is_stand_in = "standin" in comparison.marks.get(path, ()) and not entry.mode
        real = comparison.in_real.get(origin or "")
        if origin and real and "regroup" in comparison.marks.get(path, ()):
            _note_new_group(comparison, path, origin, real.info)
        if origin and (is_stand_in or (entry.is_folder and real and real.info.st_uid != os.geteuid())):
            drafted[path] = comparison.before[origin]
        elif is_stand_in:
            comparison.lose(path, "unreachable")
        elif not origin and entry.kind not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
            comparison.lose(path, "special")
        elif origin and _is_unreadable_and_unwritten(comparison, path, origin):
            drafted[path] = entry._replace(content=comparison.before[origin].content)
        elif origin or path in comparison.marks:
            drafted[path] = _with_rights(comparison, path, entry, origin or comparison.drafted.backups.get(path))
    for path in drafted:
        if len(path) > files.LONGEST_PATH // 4 and len(os.fsencode(path)) > files.LONGEST_PATH:
            if parent_of(path) not in comparison.leave and path not in comparison.drafted.origins.values():
                comparison.lose(path, "unreachable")
            comparison.leave.add(path)


def _note_new_group(comparison: "Comparison", path: str, origin: str, real: os.stat_result) -> None:
    """A plan gives a file another group by writing it anew. It cannot do that to a folder or a link."""
    if real.st_gid != os.getegid() and not comparison.has_your_group(origin, real):
        if stat.S_ISREG(real.st_mode) and real.st_nlink == 1:
            comparison.regrouped.add(path)
        else:
            comparison.lost.setdefault("group", []).append(path)


def _is_unreadable_and_unwritten(comparison: "Comparison", path: str, origin: str) -> bool:
    """The bytes of a file that you cannot read cannot be compared, so its size and time must tell."""
    before, info = comparison.before[origin], comparison.in_draft[path].info
    if before.kind != stat.S_IFREG or before.mode is None or before.mode & stat.S_IRUSR:
        return False
    is_touched = "touch" in comparison.marks.get(path, ())
    return (info.st_size, info.st_mtime_ns) == (before.size, before.mtime_ns) and not is_touched


def _with_rights(comparison: "Comparison", path: str, entry: Entry, origin: str | None) -> Entry:
    """Give an entry the ACLs and xattrs of its origin that it lacks only because of the sandbox."""
    marks, old = comparison.marks.get(path, ()), comparison.before[origin].xattrs if origin else ()
    if not (marks or old):
        return entry
    xattrs, lacks_tags = dict(entry.xattrs), _named(old, "user.") and not _named(entry.xattrs, "user.")
    if "copy" in marks:
        xattrs = dict(_named(old, "system.")) | xattrs
    is_own_copy = "copy" in marks and "group" not in marks  # the supervisor's, and no program's
    if origin and lacks_tags and not is_own_copy and not comparison.is_changed_in_place(path, origin):
        xattrs |= _named(old, "user.")  # a program that saves by replacing a file means no harm to your tags
        comparison.retagged.add(path)
    if "acl" in marks and _named(old, _ACL):
        xattrs |= _named(old, _ACL)
    elif "acl" in marks and _ACL not in xattrs and entry.mode and entry.mode & stat.S_IRWXG:
        comparison.lost.setdefault("xattrs", []).append(path)
        entry = entry._replace(mode=entry.mode & ~stat.S_IRWXG)
    return entry._replace(xattrs=tuple(sorted(xattrs.items())))


def _named(xattrs: Xattrs, prefix: str) -> list[tuple[str, str]]:
    return [xattr for xattr in xattrs if xattr[0].startswith(prefix)]
