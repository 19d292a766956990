"""The recorded base of each repository of a draft. To record one needs no git, so a command starts at once."""

import hashlib
import json
import os
import shutil
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sentinel.git import snapshots
from sentinel.git.folders import LINKED, common_folder, is_repository, own_folder, part_of, work_tree
from sentinel.git.running import GitError
from sentinel.git.sides import Base, Side, combine
from sentinel_client.drafts.repositories.layers import Layers

_CLOCK_TICK_NS = 20_000_000  # files get their times from a clock that lags


class NextBase(NamedTuple):
    base: Base
    paths: list[str]  # it holds once the operations on all of these have run


def now_ns() -> int:
    """No file that is written from now on has an earlier time."""
    return time.time_ns() - _CLOCK_TICK_NS


def record(store: Path, folders: Iterable[Path], copies: Mapping[Path, Path]) -> None:
    """Record the base of each repository that these folders lie in, unless it has one."""
    bases, layers = Bases(store), Layers(None, copies)
    for folder, top in (found for each in folders for found in _repositories_at(each)):
        if not bases.has(folder):
            with suppress(OSError, GitError):  # it then counts as a repository whose base is unknown
                snapshot = snapshots.take(*(layers.in_copy(folder) or (folder, "")), logs=False)
                bases.save(folder, Base(snapshot, objects_since_ns=now_ns(), top=str(top) if top else None))


def _repositories_at(folder: Path) -> Iterator[tuple[Path, Path | None]]:
    """The git folder, with its main work tree if `folder` lies in that, and then those of its submodules."""
    top = None if is_repository(folder) else work_tree(folder)
    own = own_folder(top) if top else folder
    if not own or not is_repository(common := common_folder(own)):
        return
    yield common, top if own == common else None
    for modules in (common / "modules", *common.glob("worktrees/*/modules")):
        for each, below, _ in os.walk(modules):
            if is_repository(Path(each)):
                below.clear()
                yield from _repositories_at(Path(each))


class Bases:
    """One file for each repository. Its first line is the git folder's path."""

    def __init__(self, store: Path, began_ns: int = 0) -> None:
        self.store, self._began_ns = store, began_ns

    def folders(self) -> list[Path]:
        found = []
        for file in self.store.glob("*.base"):
            with suppress(OSError, ValueError), file.open("rb") as stream:
                found.append(Path(json.loads(stream.readline())))
        return sorted(found)

    def has(self, folder: Path) -> bool:
        return self._file(folder).exists()

    def load(self, folder: Path) -> Base | None:
        """Returns None if the base is missing or damaged."""
        with suppress(OSError, ValueError, KeyError, TypeError):
            return Base.loads(self._file(folder).read_bytes().partition(b"\n")[2])
        return None

    def load_or_infer(self, folder: Path) -> tuple[Base, bool]:
        """Also tells whether it is known.

        A repository elsewhere in the home has no record until the draft writes to it. Yours is then its base, provided
        that you have not changed it since the draft began.
        """
        if base := self.load(folder):
            return base, True
        yours = snapshots.take(folder, logs=False)
        base = Base(yours, objects_since_ns=self._began_ns - _CLOCK_TICK_NS)
        if any(info.st_ctime_ns >= self._began_ns for name, info in yours.seen.items() if part_of(name) in LINKED):
            return base, False
        self.save(folder, base)
        return base, True

    def save(self, folder: Path, base: Base) -> None:
        _write_whole(self._file(folder), json.dumps(str(folder)).encode() + b"\n" + base.dumps())

    def forget(self, folder: Path) -> None:
        self._file(folder).unlink(missing_ok=True)

    def await_landing(self, proposal_id: str, next_bases: Mapping[Path, NextBase]) -> None:
        """Keep what the bases will be if the proposal lands. A draft has one proposal at a time."""
        for earlier in self.store.glob("*/paths.json"):
            shutil.rmtree(earlier.parent)
        if not next_bases:
            return
        waiting = Bases(self.store / proposal_id)
        for folder, each in next_bases.items():
            waiting.save(folder, each.base)
            if then := self.load(folder):
                Bases(waiting.store / "then").save(folder, then)
        paths = {str(folder): each.paths for folder, each in next_bases.items()}
        _write_whole(waiting.store / "paths.json", json.dumps(paths).encode())

    def advance(self, proposal_id: str, done: Callable[[str], bool]) -> None:
        waiting = Bases(self.store / proposal_id)
        with suppress(FileNotFoundError):
            for name, paths in json.loads((waiting.store / "paths.json").read_bytes()).items():
                folder = Path(name)
                if not (all(map(done, paths)) and (base := waiting.load(folder))):
                    continue
                then, now = Bases(waiting.store / "then").load(folder), self.load(folder)
                if then and now and then != now:
                    with suppress(GitError, OSError):
                        base = combine(then, base, now, Side.on_disk(folder).objects)
                self.save(folder, base)
            shutil.rmtree(waiting.store)

    def _file(self, folder: Path) -> Path:
        return self.store / f"{hashlib.sha256(bytes(folder)).hexdigest()[:24]}.base"


def _write_whole(file: Path, data: bytes) -> None:
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    file.with_suffix(".new").write_bytes(data)
    file.with_suffix(".new").rename(file)
