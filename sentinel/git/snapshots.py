"""The files of a git folder that hold its refs and indexes, read into memory without following any link."""

import hashlib
import os
import re
import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from sentinel.git.folders import LINKED, STATE, checkout_of, part_of
from sentinel.git.indexes import without_times
from sentinel.git.running import GitError

_FORMAT = re.compile(rb"^\s*(objectformat|refstorage)\s*=\s*\"?(sha256|reftable)\b", re.MULTILINE | re.IGNORECASE)
_IDS_IN_A_LOG = re.compile(r"^([0-9a-f]{40,64}) ([0-9a-f]{40,64}) ", re.MULTILINE | re.IGNORECASE)
_LARGEST = 1 << 30
_NOFOLLOW = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_CLOEXEC


@dataclass
class Snapshot:
    """Names are relative to the git folder."""

    files: dict[str, bytes] = field(default_factory=dict)
    formats: dict[str, str] = field(default_factory=dict)  # the extensions of its config that say how to read them
    seen: dict[str, os.stat_result] = field(default_factory=dict)  # each file and folder, before it was read
    odd: list[str] = field(default_factory=list)  # links and special files where git has plain ones

    def without_logs(self) -> dict[str, bytes]:
        return {name: data for name, data in self.files.items() if not is_log(name)}

    @property
    def meaning(self) -> dict[str, bytes]:
        """The files that decide its state, each index without its times."""
        files = {name: data for name, data in self.without_logs().items() if part_of(name) in LINKED}
        return files | {
            name: without_times(data) for name, data in files.items() if name == f"{checkout_of(name)}index"
        }

    def index_digest(self, prefix: str) -> str:
        """A digest of an index file without its times."""
        return hashlib.sha256(without_times(self.files.get(f"{prefix}index", b""))).hexdigest()

    def is_like(self, other: "Snapshot") -> bool:
        """Whether the two surely have the same state. This needs no git, so refs that were packed differ."""
        return self.without_logs() == other.without_logs() or self.meaning == other.meaning

    def require_plain(self) -> None:
        if self.odd:
            raise GitError(f"{self.odd[0]} is a link or a special file")


def take(root: Path, inside: str = "", *, logs: bool = True) -> Snapshot:
    """Read the git folder `inside` of `root`. Only `root` is trusted to be no link."""
    snapshot = Snapshot()

    def wanted(name: str) -> bool:
        if name == "config" or re.fullmatch(r"worktrees(/[^/]+)?", name):
            return True
        return part_of(name) in STATE and (logs or name in ("logs", "logs/refs") or not is_log(name))

    with opened(root, inside) as top:
        for name, info, folder in walk(top, wanted):
            if stat.S_ISREG(info.st_mode):
                with suppress(FileNotFoundError):
                    snapshot.files[name] = read(folder, name)
            elif not stat.S_ISDIR(info.st_mode) and name != "config":
                snapshot.odd.append(name)
            snapshot.seen[name] = info
    config = snapshot.files.pop("config", b"").lower()
    snapshot.formats = {key.decode(): value.decode() for key, value in _FORMAT.findall(config)}
    return snapshot


def is_log(name: str) -> bool:
    """Whether a file is a reflog. That of the stash does not count, because it holds the stash's entries."""
    return bool(re.match(r"(worktrees/[^/]+/)?logs/", name)) and name != "logs/refs/stash"


def ids_in(log: bytes) -> set[str]:
    """The objects that a reflog names."""
    return {name for pair in _IDS_IN_A_LOG.findall(os.fsdecode(log)) for name in pair if name.strip("0")}


@contextmanager
def opened(root: Path, inside: str) -> Iterator[int]:
    """A folder's descriptor. Raises OSError if a link is on the way."""
    folder = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for name in Path(inside).parts:
            above, folder = folder, os.open(name, _NOFOLLOW | os.O_DIRECTORY, dir_fd=folder)
            os.close(above)
        yield folder
    finally:
        os.close(folder)


def walk(folder: int, wanted: Callable[[str], bool], prefix: str = "") -> Iterator[tuple[str, os.stat_result, int]]:
    """Each wanted entry, with the descriptor of its folder.

    Names come in reverse order, so `refs` is read before `packed-refs`. Git packs a ref before it removes the loose
    file, so a ref that is being packed is found in one of the two.
    """
    if prefix.count("/") > 100:
        raise GitError("its folders are nested too deeply")
    for name in sorted(os.listdir(folder), reverse=True):
        if not wanted(prefix + name):
            continue
        try:
            info = os.lstat(name, dir_fd=folder)
            below = os.open(name, _NOFOLLOW | os.O_DIRECTORY, dir_fd=folder) if stat.S_ISDIR(info.st_mode) else None
        except FileNotFoundError:
            continue
        try:
            yield prefix + name, info, folder
            if below is not None:
                yield from walk(below, wanted, f"{prefix}{name}/")
        finally:
            if below is not None:
                os.close(below)


def read(folder: int, name: str) -> bytes:
    with open(os.open(os.path.basename(name), _NOFOLLOW, dir_fd=folder), "rb") as file:
        if os.fstat(file.fileno()).st_size > _LARGEST:
            raise GitError(f"{name} is too large")
        return file.read() or b""
