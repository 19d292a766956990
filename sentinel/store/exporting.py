"""Copying every kept file out, beside a running daemon or without one. It changes nothing of Sentinel's."""

import os
import sqlite3
import stat
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple

from sentinel.engine.execute.journal import Journal
from sentinel.engine.execute.steps import SlotStep
from sentinel.engine.linux import syncfs
from sentinel.engine.simulate.losses import mode_for_another_group
from sentinel.engine.volumes import self_and_parents
from sentinel.engine.xattrs import ACLS, list_xattrs, mode_without_acl, read_xattr
from sentinel.protocol.errors import SentinelError
from sentinel.protocol.fields import ACCESS_ACL
from sentinel.protocol.holes import data_ranges
from sentinel.protocol.locations import Locations
from sentinel.protocol.text import short_id, show_path
from sentinel.store import codec
from sentinel.store.reading import read_only

_AREA_PREFIX = ".sentinel-"  # of an area on another mount, whichever user made it


class Kept(NamedTuple):
    owner: str
    since: str
    path: str
    slot: str
    note: str = ""  # for the name of its folder, if it is no whole version from a finished plan


@dataclass
class Exported:
    items: int = 0
    size: int = 0
    failures: list[str] = field(default_factory=list)
    areas: list[str] = field(default_factory=list)  # Sentinel's folders outside the instance

    def failed(self, path: str, slot: str, error: OSError) -> None:
        self.failures.append(f"{show_path(path)}: {error.strerror} (it is kept at {show_path(slot)})")


def export(places: Locations, folder: Path) -> Exported:
    """Each proposal gets a folder, and more of them where it displaced one path twice."""
    with read_only(places) as store:
        kept = list(_kept(store, os.path.realpath(places.area)))
        stored = [os.fsdecode(path) for (path,) in store.execute("SELECT path FROM areas")]
    areas = {_where_now(area, area, os.path.realpath(places.area)) for area in stored}
    home, real = os.path.realpath(places.home), os.path.realpath(folder)
    done = Exported(areas=sorted(area for area in areas if home not in self_and_parents(area)))
    if not {home, *areas}.isdisjoint(self_and_parents(real)):
        raise SentinelError(f"{show_path(real)} is among Sentinel's own files; export to another folder")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if os.listdir(folder):
        raise SentinelError(f"{show_path(real)} is not empty; export to a new folder")
    copier = _Copier(done)
    for each in kept:
        name = f"{datetime.fromisoformat(each.since).astimezone():%Y-%m-%d_%H%M%S}_{short_id(each.owner)}{each.note}"
        try:
            copier.copy(each.slot, copier.place(f"{real}/{name}", each.path), each.path)
        except OSError as error:
            done.failed(each.path, each.slot, error)
    descriptor = os.open(real, os.O_RDONLY)
    try:
        syncfs(descriptor)  # the originals may be removed next
    finally:
        os.close(descriptor)
    return done


def _where_now(path: str, area: str, own_area: str) -> str:
    """The store has absolute paths, but a backup of the instance may lie anywhere. `path` is in `area`."""
    return path if os.path.basename(area).startswith(_AREA_PREFIX) else own_area + path.removeprefix(area)


def _kept(store: sqlite3.Connection, own_area: str) -> Iterator[Kept]:
    def located(slot: str) -> str:
        return _where_now(slot, os.path.dirname(os.path.dirname(slot)), own_area)

    listed = store.execute("SELECT owner, since, path, slot, successor NOT NULL FROM kept ORDER BY rowid").fetchall()
    unfinished = "SELECT id, created_at, value FROM proposals JOIN parts ON proposal = id AND name = 'journal'"
    journals = store.execute(f"{unfinished} WHERE busy OR state = 'rollback_failed'")
    for owner, since, path, slot, whole in listed:
        yield Kept(owner, since, os.fsdecode(path), located(os.fsdecode(slot)), "" if whole else "_parts")
    known = {os.fsdecode(row[3]) for row in listed}
    for owner, since, stored in journals:  # cut off halfway: the user's files may be in any of its slots
        for step in Journal.load(codec.from_column(stored)).steps:
            if not isinstance(step, SlotStep):
                continue
            for slot in {step.slot, step.keeps, f"{step.slot}.aside"} - known:
                if slot and os.path.lexists(located(slot)):
                    known.add(slot)
                    yield Kept(owner, since, step.path, located(slot), "_unfinished")


class _Copier:
    def __init__(self, done: Exported) -> None:
        self._done = done
        self._parents: set[str] = set()  # the folders that were made only to hold exported entries

    def place(self, top: str, path: str) -> str:
        """Make the parents of a free name, and return it. No parent is an exported entry, which could be a link."""
        for number in range(1, 1 << 30):
            start = top if number == 1 else f"{top}.{number}"
            names = path.split("/")
            parents = ["/".join([start, *names[1:end]]) for end in range(1, len(names))]
            is_clear = all(each in self._parents or not os.path.lexists(each) for each in parents)
            if is_clear and not os.path.lexists(start + path):
                break
        for folder in parents:
            if folder not in self._parents:
                os.mkdir(folder, 0o700)  # the original may have been private, and its mode is not known here
                self._parents.add(folder)
        return start + path

    def copy(self, slot: str, to: str, path: str) -> None:
        found, made = [""], []
        for suffix in found:
            source, copy = slot + suffix, to + suffix
            try:
                info = os.lstat(source)
                if stat.S_ISDIR(info.st_mode):
                    os.mkdir(copy, 0o700)
                    found += [f"{suffix}/{name}" for name in os.listdir(source)]
                elif stat.S_ISFIFO(info.st_mode):
                    os.mkfifo(copy, 0o600)
                elif stat.S_ISLNK(info.st_mode):
                    os.symlink(os.readlink(source), copy)
                elif stat.S_ISREG(info.st_mode):
                    _copy_file(source, copy, info.st_size)
                else:
                    continue  # a socket or a device holds nothing
                made.append(suffix)
                if not stat.S_ISDIR(info.st_mode):
                    self._done.items += 1
                    self._done.size += info.st_size
            except OSError as error:
                self._done.failed(path + suffix, source, error)
        for suffix in reversed(made):
            with suppress(OSError):  # a disk without modes still takes the content
                _copy_attributes(slot + suffix, to + suffix)


def _copy_attributes(source: str, copy: str) -> None:
    """The copy is private until now. Where its group or its ACL cannot be the original's, its mode is narrowed."""
    info = os.lstat(source)
    with suppress(OSError):
        os.chown(copy, -1, info.st_gid, follow_symlinks=False)
    os.utime(copy, ns=(info.st_atime_ns, info.st_mtime_ns), follow_symlinks=False)
    if stat.S_ISLNK(info.st_mode):
        return
    for name in set(ACLS).intersection(list_xattrs(copy)):  # inherited from the folder that is exported to
        os.removexattr(copy, name)
    mode, acl = stat.S_IMODE(info.st_mode), read_xattr(source, ACCESS_ACL)
    has_its_group = os.lstat(copy).st_gid == info.st_gid
    for name in sorted(list_xattrs(source), key=ACLS.__contains__):  # an ACL may take away the right to set others
        if has_its_group or name not in ACLS:
            with suppress(OSError):
                os.setxattr(copy, name, os.getxattr(source, name))
    if not has_its_group:
        mode = mode_for_another_group(mode, acl) & ~stat.S_ISGID
    elif acl and not read_xattr(copy, ACCESS_ACL):
        mode = mode_without_acl(acl, mode)
    os.chmod(copy, mode if info.st_uid == os.geteuid() else mode & ~stat.S_ISUID)


def _copy_file(source: str, copy: str, size: int) -> None:
    """Holes stay holes. A copy that is cut short is removed, so that it is not taken for the file."""
    with open(source, "rb", 0) as old, open(copy, "xb", 0, opener=partial(os.open, mode=0o600)) as new:
        try:
            for at, end in data_ranges(old.fileno(), 0, size):
                new.seek(at)
                while at < end and (sent := os.sendfile(new.fileno(), old.fileno(), at, end - at)):
                    at += sent
            new.truncate(size)
        except BaseException:
            os.unlink(copy)
            raise
