"""Where drafts are kept: a folder each, with a record. Nothing outside this package reads that record.

    record.json   what ran, and where            upper/     the layer of every overlay
    base.jsonl    the base                       copies/    the private copies
    texts         the base's texts               tmp/       the commands' $TMPDIR
    landing.json  what its proposal would do     log        the commands' renames
    summary.json  what a purge needs to know     proposed.jsonl  the base when that proposal was made

Three locks say who may do what. Whoever uses a draft shares the lock on its folder, which a discard or a purge needs
alone. `turn` is held briefly, to read or change the draft. `running` is held by the `try` whose command runs in it.
"""

import fcntl
import itertools
import json
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import IO, Any

from sentinel.merge.entries import is_within
from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.plan import NetworkReport
from sentinel.protocol.space import disk_usage
from sentinel.protocol.text import escape
from sentinel_client.drafts import files
from sentinel_client.drafts.repositories import Repositories
from sentinel_client.sandbox import namespaces
from sentinel_client.sandbox.removing import remove_tree
from sentinel_client.sdk import blocking

FORMAT = 3
_NAME = re.compile(r"\w[\w.+-]{0,59}")
_SECONDS_TO_REMOVE = 600
_MOST_REMOVED_AT_ONCE = 3_000


class InUse(SentinelError):
    pass


class Answered(Exception):
    """The draft's proposal was answered while your files were read, so what was read may hold half of it."""


class Damaged(SentinelError):
    def __init__(self, name: str) -> None:
        super().__init__(f'the record of the draft "{name}" is damaged; `sentinel draft discard {name}` removes it')


@dataclass
class Record:
    claw_id: str
    lasting: bool  # /tmp and the home's dot-entries are the Claw's own
    began_ns: int
    format: int = FORMAT
    ran_ns: int = 0  # when the last command started
    synced_ns: list[int] = field(default_factory=list)  # when each of the last syncs began
    cwd: str = ""
    folders: list[str] = field(default_factory=list)  # the work trees, the current folders and those of --in
    overlaid: list[str] = field(default_factory=list)
    copies: list[str] = field(default_factory=list)  # the folders that have a private copy, by its number
    hide: list[str] = field(default_factory=list)  # as --hide gave them
    hide_patterns: list[str] = field(default_factory=list)  # of the settings and of --hide
    hidden: list[str] = field(default_factory=list)  # all that a command could not see
    commands: list[str] = field(default_factory=list)
    exit_code: int | None = 0  # of the last command. None until it has ended, and for ever if `try` was killed.
    still_running: list[str] = field(default_factory=list)
    half_written: list[str] = field(default_factory=list)  # by those jobs, until a comparison has logged them
    claws_own: list[str] = field(default_factory=list)
    network: NetworkReport = field(default_factory=NetworkReport)
    unsynced_in: str | None = None  # the boot in which it was written and not yet synced
    damaged: bool = False  # by a crash before it was synced
    proposals: list[str] = field(default_factory=list)
    proposal: str | None = None  # the last one, until its outcome has been taken in
    proposed_whole: bool = False  # that proposal holds all that the draft does
    came_in: list[str] = field(default_factory=list)  # by syncs, since the agent was last told
    offered: list[str] = field(default_factory=list)  # a hash of each of its changes that has not landed, in order


def boot() -> str:
    return Path("/proc/sys/kernel/random/boot_id").read_text().strip()


class Draft:
    record: Record

    def __init__(self, places: Locations, name: str) -> None:
        if not _NAME.fullmatch(name):
            raise SentinelError(f'"{escape(name)}" cannot name a draft: use up to 60 letters, digits, dots and dashes')
        self.name = name
        self.places = places
        self.folder = places.drafts.resolve() / name
        self.upper = f"{self.folder}/upper"
        self.walked: dict[int, Any] = {}  # what this process recorded beside a command, by the time of its start

    @classmethod
    def all(cls, places: Locations) -> list["Draft"]:
        """Return every draft, damaged ones too. None is loaded yet."""
        drafts = (cls(places, path.name) for path in sorted(places.drafts.glob("*")) if _NAME.fullmatch(path.name))
        return [draft for draft in drafts if draft.exists()]

    @classmethod
    def find(cls, places: Locations, name: str) -> "Draft":
        if not (draft := cls(places, name)).exists():
            raise SentinelError(f'there is no draft "{name}"; `sentinel draft list` shows those that there are')
        return draft

    def exists(self) -> bool:
        return any(os.path.lexists(self.folder / name) for name in ("record.json", "upper", "copies"))

    @property
    def copies(self) -> dict[str, str]:
        """The place of each private copy, by the folder that it is a copy of."""
        return {top: f"{self.folder}/copies/{number}" for number, top in enumerate(self.record.copies)}

    def copy_of(self, path: str) -> str | None:
        """Return where a private copy has this path, or None if it is behind an overlay."""
        return next((copy + path[len(top) :] for top, copy in self.copies.items() if is_within(path, top)), None)

    def source_of(self, path: str) -> str:
        """Return where the draft stores its own entry at this path, if it has one."""
        return self.copy_of(path) or self.upper + path

    def state_of(self, proposal_id: str) -> str | None:
        """Ask the daemon for a proposal's state. Returns None if it has been purged."""
        found = blocking.call(self.places.approver_socket, "proposal.list", id_prefix=proposal_id, limit=1)["proposals"]
        return found[0]["state"] if found else None

    def require_unanswered(self) -> None:
        """Call this after reading your files. A proposal that is still pending cannot have changed any of them."""
        if self.record.proposal and self.state_of(self.record.proposal) != "pending":
            raise Answered

    def repositories(self) -> Repositories:
        copies = {Path(top): Path(copy) for top, copy in self.copies.items()}
        return Repositories(self.folder / "repositories", self.name, Path(self.upper), copies, self.record.began_ns)

    def load(self) -> None:
        from sentinel_client.drafts.upgrading import upgraded

        try:
            stored = self.read("record")
            if stored.get("format", FORMAT) > FORMAT:
                raise SentinelError(f'the draft "{self.name}" was made by a newer Sentinel')
            self.record = Record(**stored) if "format" in stored else upgraded(self, stored)
            if any(type(getattr(self.record, name)) is not type(usual) for name, usual in _USUAL.items()):
                raise TypeError
        except (AttributeError, KeyError, TypeError):
            raise Damaged(self.name) from None
        self.record.damaged |= self.record.unsynced_in not in (None, boot())

    def save(self) -> None:
        self.write("summary", {"ran_ns": self.record.ran_ns, "proposals": self.record.proposals}, durably=False)
        self.write("record", asdict(self.record))

    def read(self, part: str) -> Any:
        try:
            return json.loads((self.folder / f"{part}.json").read_bytes())
        except FileNotFoundError:
            return None
        except (OSError, ValueError):
            raise Damaged(self.name) from None

    def write(self, part: str, value: object, *, durably: bool = True) -> None:
        with self.replacing(f"{part}.json", durably=durably) as file:
            file.write(json.dumps(value, separators=(",", ":"), check_circular=False).encode())

    @contextmanager
    def replacing(self, name: str, *, durably: bool = True) -> Iterator[IO[bytes]]:
        """Yield a new file, which replaces the one of that name when the block ends."""
        with (new := self.folder / f"{name}.new").open("wb") as file:
            yield file
            file.flush()
            if durably:
                os.fsync(file.fileno())
        new.replace(self.folder / name)

    def forget(self, part: str) -> None:
        (self.folder / f"{part}.json").unlink(missing_ok=True)

    @contextmanager
    def turn(self, *, wait: bool = True, begin: Record | None = None) -> Iterator[None]:
        """Take the draft's turn, the lock for reading or changing it, and load the record.

        With `begin`, a draft that does not exist yet is made with that record.
        """
        while True:
            if begin:
                self.folder.mkdir(0o700, parents=True, exist_ok=True)
            else:
                self.find(self.places, self.name)
            with (
                suppress(_Gone),
                self._locked(self.folder, fcntl.LOCK_SH, wait),
                self._locked(self.folder / "turn", fcntl.LOCK_EX, wait),
            ):
                if begin and not self.exists():
                    self._begin(begin)
                else:
                    self.load()
                yield
                return

    def _begin(self, record: Record) -> None:
        self.record = record
        try:
            self.save()
        except OSError:  # without a record, no command would list the folder or remove it
            remove_tree(self.folder)
            raise

    @contextmanager
    def running(self) -> Iterator[None]:
        """Hold the lock which says that a command runs in the draft. Take it while holding the turn."""
        with self._locked(self.folder, fcntl.LOCK_SH, True), self._locked(self.folder / "running", fcntl.LOCK_EX, True):
            yield

    def is_running(self) -> bool:
        try:
            with self._locked(self.folder / "running", fcntl.LOCK_SH, False):
                return False
        except InUse:
            return True
        except _Gone:
            return False

    @contextmanager
    def alone(self) -> Iterator[None]:
        """Lock everybody else out, in order to discard the draft. This works on a damaged one too."""
        with suppress(_Gone), self._locked(self.folder, fcntl.LOCK_EX, False):
            yield
            return
        raise SentinelError(f'there is no draft "{self.name}"')

    @contextmanager
    def _locked(self, path: Path, kind: int, wait: bool) -> Iterator[None]:
        try:
            lock = os.open(path, os.O_RDONLY if path == self.folder else os.O_RDONLY | os.O_CREAT, 0o600)
        except FileNotFoundError:
            raise _Gone from None
        try:
            try:
                fcntl.flock(lock, kind if wait else kind | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InUse(f'the draft "{self.name}" is in use by another command') from None
            if not (path.exists() and os.path.samestat(os.fstat(lock), path.stat())):
                raise _Gone
            yield
        finally:
            os.close(lock)

    def make_durable(self) -> None:
        if self.record.unsynced_in:
            namespaces.sync_filesystem(self.folder)
            if not self.is_running():
                self.record.unsynced_in = None
                self.save()

    def discard(self) -> None:
        """Remove the draft, by a rename first, since half a draft would pass for other changes.

        A large one is then deleted in the background.
        """
        folder = self.folder.rename(self.folder.with_name(f".discarded-{os.urandom(8).hex()}"))
        is_large = any(itertools.islice(files.walk(str(folder)), _MOST_REMOVED_AT_ONCE, None))
        remove_tree(folder, wait=not is_large)


class _Gone(Exception):
    """The draft was discarded while its lock was awaited."""


_USUAL = {
    name: usual for name, usual in vars(Record("", False, 0)).items() if usual is not None and name != "exit_code"
}


def sweep(places: Locations) -> None:
    """Finish the removals that were cut off."""
    for folder in places.drafts.glob(".*"):
        with suppress(OSError):
            if time.time() - folder.stat().st_ctime > _SECONDS_TO_REMOVE:
                remove_tree(folder, wait=False)


def usage(places: Locations) -> tuple[list[str], int]:
    """Return the names of the drafts, and the space that they and the Claws' own files take. It waits for no lock."""
    return [draft.name for draft in Draft.all(places)], disk_usage(places.drafts, places.private / "homes")
