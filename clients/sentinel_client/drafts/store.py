"""Where drafts are kept: a folder each, with the overlay's layer and a record."""

import fcntl
import itertools
import json
import os
import re
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from threading import Thread
from typing import Any, TypedDict

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.text import escape
from sentinel_client.sandbox import namespaces
from sentinel_client.sandbox.overlays import Layer

_NAME = re.compile(r"\w[\w.+-]{0,59}")
_SECONDS_TO_REMOVE = 600
_BLOCK, _SMALL_DRAFT = 4096, 2 << 20
_CLOCK_OF_FILES = 5  # CLOCK_REALTIME_COARSE


class InUse(SentinelError):
    pass


class Record(TypedDict):
    claw_id: str
    lasting: bool  # what is written elsewhere lasts for the Claw
    began_ns: int
    ran_ns: int  # when the last command started. The daemon's purge reads this, and `proposals`.
    proposals: list[str]
    folders: list[str]
    hidden: list[str]  # what the commands could not see in those
    commands: list[str]
    unsynced_in: str | None  # the boot in which it was written and not yet synced
    damaged: bool
    proposal: str | None  # the last one, until its outcome has been taken in
    proposed_whole: bool  # that proposal holds all that the draft does


def now_ns() -> int:
    """No file that is changed from now on gets an earlier time."""
    return time.clock_gettime_ns(_CLOCK_OF_FILES)


def _boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


class Draft:
    record: Record

    def __init__(self, places: Locations, name: str) -> None:
        if not _NAME.fullmatch(name):
            raise SentinelError(f'"{escape(name)}" cannot name a draft: use up to 60 letters, digits, dots and dashes')
        self.name = name
        self.places = places
        self.folder = places.drafts.resolve() / name
        self.layer = Layer(self.folder)

    @classmethod
    def all(cls, places: Locations) -> list["Draft"]:
        """Oldest first."""
        drafts = [cls(places, path.parent.name) for path in places.drafts.glob("[!.]*/record.json")]
        return sorted(filter(cls.load, drafts), key=lambda draft: draft.record["began_ns"])

    @classmethod
    def find(cls, places: Locations, name: str) -> "Draft":
        if not (draft := cls(places, name)).load():
            raise SentinelError(f'there is no draft "{name}"; `sentinel draft list` shows those that there are')
        return draft

    def load(self) -> bool:
        if record := self.read("record"):
            self.record = record
            self.record["damaged"] |= record["unsynced_in"] not in (None, _boot())
        return bool(record)

    def begin(self, claw_id: str, *, lasting: bool) -> None:
        self.record = Record(
            claw_id=claw_id,
            lasting=lasting,
            began_ns=now_ns(),
            ran_ns=0,
            proposals=[],
            folders=[],
            hidden=[],
            commands=[],
            unsynced_in=None,
            damaged=False,
            proposal=None,
            proposed_whole=False,
        )

    def covers(self, path: str) -> bool:
        return any(map(Path(path).is_relative_to, self.record["folders"]))

    def save(self) -> None:
        self.write("record", self.record, durably=True)

    def read(self, part: str) -> Any:
        with suppress(FileNotFoundError, ValueError):  # a crash may have emptied what was not written durably
            return json.loads((self.folder / f"{part}.json").read_bytes())
        return None

    def write(self, part: str, value: object, *, durably: bool = False) -> None:
        with (new := self.folder / "new.json").open("w") as file:
            file.write(json.dumps(value))
            file.flush()
            if durably:
                os.fsync(file.fileno())
        new.replace(self.folder / f"{part}.json")

    @contextmanager
    def held(self) -> Iterator[None]:
        """One process at a time mounts, reads or removes a draft."""
        self.folder.mkdir(0o700, parents=True, exist_ok=True)
        lock = os.open(self.folder, os.O_RDONLY)
        try:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InUse(f'the draft "{self.name}" is in use by another command') from None
            yield
        finally:
            os.close(lock)

    def note_command(self, command: str) -> None:
        self.record["commands"].append(command)
        self.record["ran_ns"] = now_ns()
        self.record["unsynced_in"], self.record["proposed_whole"] = _boot(), False
        self.save()

    def start_sync(self) -> None:
        """So that the disk works while the draft is read. A small draft may need no sync, if nothing has changed."""
        totals = itertools.accumulate(info.st_size + _BLOCK for _, info in walk(self.layer.upper))
        if self.record["unsynced_in"] and any(total > _SMALL_DRAFT for total in totals):
            Thread(target=namespaces.sync_filesystem, args=(self.folder.parent,), daemon=True).start()

    def sync(self) -> None:
        if self.record["unsynced_in"]:
            namespaces.sync_filesystem(self.folder)
            self.record["unsynced_in"] = None
            self.save()

    def discard(self) -> None:
        """All at once: half a layer would be another change."""
        remove_tree(self.folder.rename(self.folder.with_name(f".discarded-{os.urandom(8).hex()}")))


def sweep(places: Locations) -> None:
    """Finish the removals that were cut off."""
    for folder in places.drafts.glob(".*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_ctime > _SECONDS_TO_REMOVE:
                remove_tree(folder)


def walk(top: str | Path, *, unlock: bool = False) -> Iterator[tuple[str, os.stat_result]]:
    """All that lies below a folder, each folder before what it holds. No link is followed."""
    folders = [str(top)]
    while folders:
        with suppress(OSError):
            for entry in list(os.scandir(folders.pop())):
                with suppress(OSError):
                    info = entry.stat(follow_symlinks=False)
                    if stat.S_ISDIR(info.st_mode):
                        if unlock and info.st_mode & 0o700 != 0o700:
                            os.chmod(entry.path, 0o700)
                        folders.append(entry.path)
                    yield entry.path, info


def space(folder: Path) -> int:
    return sum(info.st_size for _, info in walk(folder) if stat.S_ISREG(info.st_mode))


def remove_tree(folder: Path) -> None:
    shutil.rmtree(folder, ignore_errors=True)
    if folder.exists():  # a command may leave folders that cannot be entered or changed, and an overlay does
        for _ in walk(folder, unlock=True):
            pass
        shutil.rmtree(folder, ignore_errors=True)
