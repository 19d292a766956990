"""Making a private copy of a drafted folder, and recording its base as it is copied.

In a copy, renames, hard links and mappings work as anywhere, and your changes can be written in while a command runs.
"""

import errno
import itertools
import os
import shutil
import stat
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path

from sentinel.merge.entries import ancestors
from sentinel.protocol.encryption import is_encrypted
from sentinel.protocol.mounts import mount_table
from sentinel.protocol.text import show_path, show_size
from sentinel_client.drafts import files
from sentinel_client.drafts.base import Base
from sentinel_client.drafts.contents import digest_of, read_small
from sentinel_client.drafts.files import Found
from sentinel_client.drafts.progress import Progress
from sentinel_client.drafts.recorded import Recorded, new_id, record_of
from sentinel_client.drafts.recording import MOST_TEXT_BYTES, is_worth_keeping
from sentinel_client.drafts.store import Draft
from sentinel_client.sandbox.removing import remove_tree

MOST_ENTRIES, MOST_BYTES = 200_000, 2 << 30


class NotCopied(Exception):
    """A folder cannot be copied. The message gives the reason, and is printed after the folder's name."""


def make_copy(draft: Draft, base: Base, top: str, skip: Collection[str]) -> list[str]:
    """Add a copy to the draft and the base, neither of which is saved yet. Returns the git folders in it."""
    found = _list(draft, top, skip)
    making = draft.folder / "copying"
    remove_tree(making)
    copier = _Copier(base, top, str(making))
    try:
        with Progress(f"Copying {show_path(top)}") as progress:
            for path, info in found:
                progress.advance()
                copier.copy(path, info)
        entries = copier.finish()
    except OSError as error:
        remove_tree(making)
        raise NotCopied(f"cannot be copied ({show_path(str(error.filename or top))}: {error.strerror})") from None
    draft.record.copies.append(top)
    copy = Path(draft.copies[top])
    copy.parent.mkdir(exist_ok=True)
    remove_tree(copy)
    making.rename(copy)
    for path in sorted(ancestors(top)):
        base.entries.setdefault(path, record_of(Found(path, os.lstat(path)), new_id()))
    base.entries.update(entries)
    base.trace.marks.update({path: ["standin"] for path in copier.stand_ins})
    return [path for path in entries if path.endswith("/.git")]


def _list(draft: Draft, top: str, skip: Collection[str]) -> list[tuple[str, os.stat_result]]:
    inside = (each for each in files.walk(top, lambda path, _: path not in skip) if each[0] not in skip)
    found = [(top, os.lstat(top)), *itertools.islice(inside, MOST_ENTRIES)]
    size = sum(info.st_blocks * 512 for _, info in found)
    if len(found) > MOST_ENTRIES or size > MOST_BYTES:
        raise NotCopied(f"has more than {MOST_ENTRIES:,} entries or {show_size(MOST_BYTES)}")
    if 2 * size > shutil.disk_usage(draft.folder).free:
        raise NotCopied("would take more than half of the free space")
    if encrypted := encrypted_among(draft, (path for path, info in found if stat.S_ISDIR(info.st_mode))):
        raise NotCopied(f"holds the encrypted folder {show_path(encrypted[0])}")
    return found


def encrypted_among(draft: Draft, folders: Iterable[str]) -> list[str]:
    """Return the encrypted folders whose files would lie in the clear in the draft."""
    table = mount_table()
    return [] if is_encrypted(draft.folder, table) else [each for each in folders if is_encrypted(each, table)]


class _Copier:
    def __init__(self, base: Base, top: str, copy: str) -> None:
        self.stand_ins: list[str] = []
        self._base, self._top, self._copy = base, top, copy
        self._entries: dict[str, Recorded] = {}
        self._groups: dict[str, int] = {}  # of the folders
        self._names: dict[tuple[int, int], list[str]] = {}  # of each file that has several
        self._ids = itertools.count(new_id())
        self._room = MOST_TEXT_BYTES
        self._own = os.geteuid(), os.getegid()
        self._began_ns = files.now_ns()

    def _place(self, path: str) -> str:
        return self._copy + path[len(self._top) :]

    def copy(self, path: str, info: os.stat_result) -> None:
        place, recorded = self._place(path), record_of(Found(path, info), next(self._ids))
        names = self._names.setdefault((info.st_dev, info.st_ino), []) if info.st_nlink > 1 else []
        is_folder = stat.S_ISDIR(info.st_mode)
        if not (stat.S_ISLNK(info.st_mode) or os.access(path, os.R_OK | os.X_OK if is_folder else os.R_OK)):
            if not os.path.lexists(path):
                return
            self._stand_in(path, info)
        elif is_folder:
            os.mkdir(place, 0o700)
            self._groups[path] = info.st_gid
        elif names:
            os.link(self._place(names[0]), place, follow_symlinks=False)
            recorded = self._entries[names[0]]._replace(id=recorded.id)
            names.append(path)
        else:
            try:
                recorded = self._make(path, info, recorded)
            except OSError as error:
                if error.errno not in (errno.ENOENT, errno.ESTALE):
                    raise
                with suppress(FileNotFoundError):  # you are changing it, so it comes with the next sync
                    os.unlink(place)
                return
            names.append(path)
        if info.st_ctime_ns >= self._began_ns and not is_folder:
            recorded = recorded._replace(real=None)  # it could change again within this tick of the clock
        self._entries[path] = recorded

    def _make(self, path: str, info: os.stat_result, recorded: Recorded) -> Recorded:
        place = self._place(path)
        if stat.S_ISLNK(info.st_mode):
            os.symlink(os.readlink(path), place)
        elif not stat.S_ISREG(info.st_mode):
            os.mknod(place, info.st_mode)
        elif is_worth_keeping(path, info) and (data := read_small(path, recorded.real or "", info.st_size)) is not None:
            with open(os.open(place, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
                file.write(data)
            offset = self._base.texts.add(data) if len(data) <= self._room else None
            self._room -= 0 if offset is None else len(data)
            recorded = recorded._replace(digest=digest_of(data), text=offset)
        else:
            files.copy_file(Found(path, info), place)
        self._give_attributes(place, recorded, info.st_gid)
        return recorded

    def _stand_in(self, path: str, info: os.stat_result) -> None:
        """Make an empty entry in place of another owner's private one. It can be moved, and cannot be read."""
        if info.st_uid == self._own[0]:
            raise NotCopied(f"holds {show_path(path)}, which cannot be read")
        if stat.S_ISDIR(info.st_mode):
            os.mkdir(self._place(path), 0)
        else:
            os.mknod(self._place(path), stat.S_IFREG)
        self.stand_ins.append(path)

    def _give_attributes(self, place: str, recorded: Recorded, group: int) -> None:
        if group != self._own[1]:
            with suppress(PermissionError):  # you are not in that group
                os.chown(place, -1, group, follow_symlinks=False)
        os.utime(place, ns=(recorded.mtime_ns, recorded.mtime_ns), follow_symlinks=False)
        if recorded.xattrs:
            with files.opened(place) as descriptor:
                files.set_rights(descriptor, stat.S_IMODE(recorded.mode), recorded.xattrs)
        elif not stat.S_ISLNK(recorded.mode):
            os.chmod(place, stat.S_IMODE(recorded.mode))

    def finish(self) -> dict[str, Recorded]:
        """Give the folders their attributes, and return the base's entries.

        Folders come last so that nothing in them inherits a default ACL or a group.
        """
        stamps = {path: files.stamp_of(os.lstat(self._place(path))) for path in self._entries}
        for path, group in reversed(self._groups.items()):
            self._give_attributes(self._place(path), self._entries[path], group)
            stamps[path] = files.stamp_of(os.lstat(self._place(path)))
        return {path: recorded._replace(drafted=stamps[path]) for path, recorded in self._entries.items()}
