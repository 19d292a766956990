"""Copying every kept file out, beside a running daemon or without one. It changes nothing of Sentinel's."""

import os
import shutil
import stat
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from sentinel.engine.execute.journal import Journal
from sentinel.engine.execute.steps import SlotStep
from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.text import short_id, show_path
from sentinel.store import codec
from sentinel.store.reading import read_only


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


def export(places: Locations, folder: Path) -> Exported:
    """Each proposal gets a folder, and more of them where it displaced one path twice."""
    kept, done, real = list(_kept(places)), Exported(), os.path.realpath(folder)
    areas = {os.path.realpath(places.private), *(os.path.dirname(os.path.dirname(each.slot)) for each in kept)}
    if any(f"{real}/".startswith(f"{area}/") for area in areas):
        raise SentinelError(f"{show_path(real)} is Sentinel's own; export to another folder")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    if os.listdir(folder):
        raise SentinelError(f"{show_path(real)} is not empty; export to a new folder")
    copier = _Copier(done)
    for each in kept:
        name = f"{datetime.fromisoformat(each.since).astimezone():%Y-%m-%d_%H%M%S}_{short_id(each.owner)}{each.note}"
        try:
            copier.copy(each.slot, copier.place(f"{real}/{name}", each.path), each.path)
        except OSError as error:
            done.failures.append(f"{show_path(each.path)}: {error.strerror} (it is kept at {show_path(each.slot)})")
    return done


def _kept(places: Locations) -> Iterator[Kept]:
    with read_only(places) as store:
        listed = store.execute(
            "SELECT owner, since, path, slot, successor NOT NULL FROM kept ORDER BY rowid"
        ).fetchall()
        unfinished = "SELECT id, created_at, value FROM proposals JOIN parts ON proposal = id AND name = 'journal'"
        journals = store.execute(f"{unfinished} WHERE busy OR state = 'rollback_failed'").fetchall()
    for owner, since, path, slot, whole in listed:
        yield Kept(owner, since, os.fsdecode(path), os.fsdecode(slot), "" if whole else "_parts")
    known = {os.fsdecode(row[3]) for row in listed}
    for owner, since, stored in journals:  # cut off halfway: the user's files may be in any of its slots
        for step in Journal.load(codec.from_column(stored)).steps:
            for slot in {step.slot, step.keeps, f"{step.slot}.aside"} - known if isinstance(step, SlotStep) else ():
                if slot and os.path.lexists(slot):
                    known.add(slot)
                    yield Kept(owner, since, step.path, slot, "_unfinished")


class _Copier:
    def __init__(self, done: Exported) -> None:
        self._done = done
        self._ways: set[str] = set()  # the folders that were made only to lead somewhere

    def place(self, top: str, path: str) -> str:
        """A free name. The way to it leads through nothing that was exported, which could be a link."""
        for number in range(1, 1 << 30):
            start = top if number == 1 else f"{top}.{number}"
            names = path.split("/")
            way = ["/".join([start, *names[1:end]]) for end in range(1, len(names))]
            if all(each in self._ways or not os.path.lexists(each) for each in way) and not os.path.lexists(
                start + path
            ):
                break
        os.makedirs(way[-1], exist_ok=True)
        self._ways.update(way)
        return start + path

    def copy(self, slot: str, to: str, path: str) -> None:
        os.lstat(slot)
        found, folders = [""], []
        for suffix in found:
            source, made = slot + suffix, to + suffix
            try:
                info = os.lstat(source)
                if stat.S_ISDIR(info.st_mode):
                    os.mkdir(made, 0o700)
                    folders.append(suffix)
                    found += [f"{suffix}/{name}" for name in os.listdir(source)]
                elif stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode):
                    shutil.copy2(source, made, follow_symlinks=False)
                    self._done.items += 1
                    self._done.size += info.st_size
                elif stat.S_ISFIFO(info.st_mode):
                    os.mkfifo(made, stat.S_IMODE(info.st_mode))
            except OSError as error:
                self._done.failures.append(
                    f"{show_path(path + suffix)}: {error.strerror} (it is kept at {show_path(source)})"
                )
        for suffix in reversed(folders):
            shutil.copystat(slot + suffix, to + suffix)
