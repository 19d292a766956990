"""The repositories of a draft. Their git folders are taken out of the merge of trees, and merged by `sentinel.git`.

This keeps each repository's base, finds the draft's version of it (in a private copy, or in an overlay's upper layer),
and turns the result into a plan's targets, or writes it into the draft.
"""

import base64
import hashlib
import json
import os
import shutil
import stat
import tempfile
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from sentinel.git import objects, snapshots, wording
from sentinel.git.carrying import Base, Carried, Carrier, Side, describe_new, is_unchanged
from sentinel.git.folders import (
    STATE,
    checkout_of,
    common_folder,
    holder_of,
    is_repository,
    object_folders,
    own_folder,
    part_of,
    read_text,
    top_of,
    work_tree,
)
from sentinel.git.running import GitError
from sentinel.git.scratch import Objects, checkouts
from sentinel.git.snapshots import Snapshot
from sentinel.git.state import Index
from sentinel.merge.entries import ancestors
from sentinel.protocol.repositories import RepositoryReport
from sentinel_client.drafts.git_folders import Layers

_CLOCK_TICK_NS = 20_000_000  # files get their times from a clock that lags


def record(store: Path, folders: Iterable[Path], copies: Mapping[Path, Path]) -> None:
    """Record the base of each repository that these folders lie in, unless it has one. This runs no git."""
    bases, layers = _Bases(store), Layers(None, copies)
    for folder in {found for each in folders for found in _repositories_at(each)}:
        if not bases.has(folder):
            with suppress(OSError, GitError):  # it then counts as a repository whose base is unknown
                snapshot = snapshots.take(*(layers.in_copy(folder) or (folder, "")), logs=False)
                bases.save(folder, Base(snapshot, objects_since_ns=time.time_ns() - _CLOCK_TICK_NS))


@dataclass
class Outcome:
    """What the merge of trees must know."""

    stay_out: set[str] = field(default_factory=set)  # files of commits that the checkout does not follow
    take: set[str] = field(default_factory=set)  # for these and all inside them, the receiving side is the base
    remarks: list[str] = field(default_factory=list)
    _rules: dict[str, Callable[[str], bool]] = field(default_factory=dict)  # by folder: which of its names it owns

    def owns(self, path: str) -> bool:
        """Whether a path is no business of the merge of trees."""
        folder = next((each for each in ancestors(path) if each in self._rules), None) if self._rules else None
        return bool(folder and self._rules[folder](path[len(folder) + 1 :]))


@dataclass
class Proposed(Outcome):
    targets: list[dict[str, Any]] = field(default_factory=list)
    expect: list[list[Any]] = field(default_factory=list)
    reports: list[RepositoryReport] = field(default_factory=list)
    unlanded: set[str] = field(default_factory=set)  # those that stay out and have edits which no commit holds
    left_out: bool = False
    # By git folder: the next base, and the paths whose operations must have run for it to hold.
    _next: dict[Path, tuple[Base, list[str]]] = field(default_factory=dict)
    _waiting: "tempfile.TemporaryDirectory[str] | None" = None  # has the new objects, for as long as this lives


@dataclass
class Synced(Outcome):
    _steps: list[Callable[[], None]] = field(default_factory=list)

    def apply(self) -> None:
        """Write the git files into the draft, and advance the bases."""
        for step in self._steps:
            step()


class Repositories:
    def __init__(self, store: Path, name: str, upper: Path, copies: Mapping[Path, Path], began_ns: int) -> None:
        self._store, self._name, self._began_ns = store, name, began_ns
        self._bases, self._layers = _Bases(store), Layers(upper, copies)

    def propose(self, changed: Iterable[str]) -> Proposed:
        """`changed` holds at least the paths in which the draft differs from its base."""
        proposed, paths = Proposed(), set(changed)
        for folder in sorted({*self._bases.folders(), *self._written_to(paths)}):
            if not self._layers.has_written(folder):
                self._let_go(proposed, folder)
            elif is_repository(folder):
                self._propose_changes(proposed, folder, paths)
            elif not self._bases.has(folder):
                self._propose_new(proposed, folder)
            else:  # you have deleted or moved it, and half a repository must not appear in its place
                self._leave_out(proposed, folder, "it is no longer there", paths)
        return proposed

    def submitted(self, proposed: Proposed, proposal_id: str) -> None:
        if proposed._next:
            pending = _Bases(self._store / proposal_id)
            for folder, (base, _) in proposed._next.items():
                pending.save(folder, base)
            needed = {str(folder): paths for folder, (_, paths) in proposed._next.items()}
            _write_whole(self._store / proposal_id / "paths.json", json.dumps(needed).encode())

    def landed(self, proposal_id: str, done: Callable[[str], bool]) -> None:
        """Advance the bases by what has happened to a proposal. `done` tells whether an operation on a path ran."""
        pending = self._store / proposal_id
        with suppress(FileNotFoundError):
            for folder, paths in json.loads((pending / "paths.json").read_bytes()).items():
                if paths and all(map(done, paths)) and (base := _Bases(pending).load(Path(folder))):
                    self._bases.save(Path(folder), base)
            shutil.rmtree(pending)

    def sync(self, *, copies_only: bool = False) -> Synced:
        """The draft's processes must stand still until the result has been applied."""
        synced = Synced()
        for folder in self._bases.folders():
            if copies_only and not self._layers.in_copy(folder):
                continue
            if not (base := self._bases.load(folder)) or not self._layers.exists(folder):
                continue
            try:
                if is_repository(folder):
                    self._sync_changes(synced, folder, base)
                elif is_unchanged(
                    base, Side(self._layers.snapshot(folder, base.snapshot), [self._layers.objects(folder / "objects")])
                ):
                    synced.take.add(str(folder))
                    synced._steps.append(partial(self._bases.forget, folder))
                else:
                    raise GitError("yours is gone, and the draft's may hold work")
            except (GitError, OSError) as error:
                synced._rules[str(folder)] = lambda name: True
                _remark(
                    synced,
                    report := RepositoryReport(folder=str(folder), left_out=str(error)),
                    wording.not_synced(report),
                )
        return synced

    def _written_to(self, paths: set[str]) -> Iterator[Path]:
        """The git folders that have no recorded base: those elsewhere in the home, and new ones."""
        for path in paths:
            folder, _, name = path.rpartition("/")
            if (
                name == "HEAD"
                and {f"{folder}/objects", f"{folder}/refs"} <= paths
                and self._layers.exists(Path(folder))
            ):
                yield Path(folder)
            elif (found := holder_of(path)) and is_repository(Path(found[0])):
                yield Path(found[0])

    def _let_go(self, proposed: Proposed, folder: Path) -> None:
        """The draft has not touched it, or has deleted or moved it whole."""
        if self._layers.exists(folder):
            proposed._rules[str(folder)] = _is_gits
        elif (base := self._bases.load(folder)) and is_repository(folder):
            with suppress(GitError, OSError):
                if is_unchanged(base, _yours(folder)):
                    proposed.take.add(str(folder))

    def _propose_new(self, proposed: Proposed, folder: Path) -> None:
        proposed._rules[str(folder)] = lambda name: part_of(name) == "temporary"
        with suppress(GitError, OSError):
            side = Side(self._layers.snapshot(folder, Snapshot()), [self._layers.objects(folder / "objects")])
            proposed.reports.append(describe_new(folder, side))
            base = Base(side.snapshot, objects_since_ns=time.time_ns())
            proposed._next[folder] = base, [f"{folder}/HEAD"]

    def _propose_changes(self, proposed: Proposed, folder: Path, paths: Collection[str]) -> None:
        began = time.time_ns() - _CLOCK_TICK_NS
        try:
            yours = _yours(folder)
            base, cannot_merge = self._base_for(folder, yours.snapshot)
            own = self._layers.objects(yours.objects[0].path)
            draft = Side(self._layers.snapshot(folder, base.snapshot, yours.snapshot), [own])
            alive = _keep_live_work_trees(folder, base.snapshot, draft.snapshot, self._layers)
            stored = objects.listing(own)
        except (GitError, OSError) as error:
            self._leave_out(proposed, folder, str(error), paths)
            return
        inside = f"{yours.objects[0].path}/"
        cleaned = _has_cleaned_up([path.removeprefix(inside) for path in paths if path.startswith(inside)], stored)
        # After a gc, its packs hold all that the draft ever had.
        written = [
            name
            for name, info in stored.items()
            if info.st_mtime_ns >= base.objects_since_ns and not (cleaned and name.startswith("pack/"))
        ]
        keep = self._room(proposed)
        carried = Carrier(folder, base, draft, yours, "landing", self._name, keep, written, cannot_merge).carry()
        report = carried.report
        if why := report.get("left_out"):
            self._leave_out(proposed, folder, why, paths)
            return
        self._own(proposed, folder, [base.snapshot, draft.snapshot, yours.snapshot], alive)
        targets = [*_targets(folder, yours, carried)]
        if cleaned or (
            not targets and draft.snapshot.files.get("packed-refs") != base.snapshot.files.get("packed-refs")
        ):
            report["cleanup"] = True
        if yours.objects[0].path != folder / "objects":
            report["objects"] = str(yours.objects[0].path)
        self._place_files(proposed, folder, carried, lambda path: (Path("/"), path))
        for path, entry in _by_path(folder, carried.stay_out):
            if not _holds(*self._layers.locate(Path(path)), entry):
                proposed.unlanded.add(path)
        if not (targets or proposed.unlanded):  # all that has been said, when it landed
            report.pop("unmerged", None)
            report.pop("cannot_merge", None)
        proposed.left_out |= bool(proposed.unlanded) or "cannot_merge" in report
        proposed.targets += targets
        seen = yours.snapshot.seen
        names = (name.rstrip("/") for name in carried.files.changes)
        proposed.expect += [
            [f"{folder}/{name}", seen[name].st_ino, seen[name].st_ctime_ns] for name in names if name in seen
        ]
        trees = [
            f"{folder}/{prefix}".rstrip("/") for prefix in {*checkouts(base.snapshot)} ^ {*checkouts(draft.snapshot)}
        ]
        if targets or trees or report.get("cleanup") or report.get("unmerged"):
            proposed.reports.append(report)
            _remark(proposed, report, [*wording.left_out(report), *wording.cleanup(report)])
        needed = [target["path"] for target in targets if part_of(os.path.relpath(target["path"], folder)) != "note"]
        proposed._next[folder] = replace(carried.next_base, objects_since_ns=began), needed or trees

    def _base_for(self, folder: Path, yours: Snapshot) -> tuple[Base, str | None]:
        """Without a record, your repository is the base if you have not changed it since the draft began."""
        if base := self._bases.load(folder):
            return base, None
        changed = any(info.st_ctime_ns >= self._began_ns for name, info in yours.seen.items() if part_of(name) in STATE)
        why = "you have changed it since the draft began, and what it held then is not known"
        return Base(yours, objects_since_ns=self._began_ns - _CLOCK_TICK_NS), why if changed else None

    def _leave_out(self, proposed: Proposed, folder: Path, why: str, paths: Collection[str]) -> None:
        proposed._rules[str(folder)] = lambda name: True
        names = (path[len(str(folder)) + 1 :] for path in paths if path.startswith(f"{folder}/"))
        if any(part_of(name) not in ("index", "temporary", "note") for name in names):
            proposed.left_out = True
            proposed.reports.append(report := RepositoryReport(folder=str(folder), left_out=why))
            _remark(proposed, report, wording.left_out(report))

    def _sync_changes(self, synced: Synced, folder: Path, base: Base) -> None:
        yours = _yours(folder)
        own = self._layers.objects(yours.objects[0].path)
        is_copy = self._layers.in_copy(yours.objects[0].path)
        draft = Side(
            self._layers.snapshot(folder, base.snapshot, yours.snapshot), [own, *yours.objects[bool(is_copy) :]]
        )
        objects.listing(own)
        self._own(synced, folder, [base.snapshot, draft.snapshot, yours.snapshot])
        busy = "git is at work in the draft" if self._layers.has_lock(folder) else None
        room = tempfile.TemporaryDirectory(dir=self._store)
        carried = Carrier(folder, base, yours, draft, "sync", "yours", Path(room.name, "objects"), (), busy).carry()
        if why := carried.report.get("left_out"):
            raise GitError(why)
        self._place_files(synced, folder, carried, lambda path: self._layers.locate(Path(path)))
        _remark(synced, carried.report, wording.not_synced(carried.report))

        def apply() -> None:
            with room:
                self._layers.add_objects(yours.objects[0].path, carried.objects)
                self._layers.write(folder, draft.snapshot, carried.files, yours.snapshot)
            self._bases.save(folder, carried.next_base)

        if carried.next_base is not base:
            synced._steps.append(apply)

    def _own(self, outcome: Outcome, folder: Path, sides: Collection[Snapshot], whole: Collection[str] = ()) -> None:
        """A linked work tree that is made or removed is ordinary files."""
        shared = set.intersection(*({*checkouts(side)} for side in sides))

        def owns(name: str) -> bool:
            if checkout_of(f"{name}/") in whole or (whole and name == "worktrees"):
                return True
            return _is_gits(name) if checkout_of(name) in shared else part_of(name) == "temporary"

        outcome._rules[str(folder)] = owns
        if (elsewhere := object_folders(folder)[0]) != folder / "objects":
            outcome._rules[str(elsewhere)] = lambda name: True

    def _place_files(
        self, outcome: Outcome, folder: Path, carried: Carried, receiver: Callable[[str], tuple[Path, str]]
    ) -> None:
        outcome.stay_out.update(path for path, _ in _by_path(folder, carried.stay_out))
        for path, entry in _by_path(folder, carried.superseded):
            if _holds(*receiver(path), entry):
                outcome.take.add(path)

    def _room(self, proposed: Proposed) -> Path:
        if not proposed._waiting:
            self._store.mkdir(mode=0o700, exist_ok=True)
            proposed._waiting = tempfile.TemporaryDirectory(dir=self._store)
        return Path(tempfile.mkdtemp(dir=proposed._waiting.name), "objects")


class _Bases:
    """One file for each repository. Its first line is the git folder's path."""

    def __init__(self, store: Path) -> None:
        self._store = store

    def folders(self) -> list[Path]:
        found = []
        for file in self._store.glob("*.base"):
            with suppress(OSError, ValueError), file.open("rb") as stream:
                found.append(Path(json.loads(stream.readline())))
        return sorted(found)

    def has(self, folder: Path) -> bool:
        return self._file(folder).exists()

    def load(self, folder: Path) -> Base | None:
        """A damaged one is as good as none."""
        with suppress(OSError, ValueError, KeyError):
            return Base.loads(self._file(folder).read_bytes().partition(b"\n")[2])
        return None

    def save(self, folder: Path, base: Base) -> None:
        _write_whole(self._file(folder), json.dumps(str(folder)).encode() + b"\n" + base.dumps())

    def forget(self, folder: Path) -> None:
        self._file(folder).unlink(missing_ok=True)

    def _file(self, folder: Path) -> Path:
        return self._store / f"{hashlib.sha256(bytes(folder)).hexdigest()[:24]}.base"


def _write_whole(file: Path, data: bytes) -> None:
    file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
    file.with_suffix(".new").write_bytes(data)
    file.with_suffix(".new").rename(file)


def _repositories_at(folder: Path) -> Iterator[Path]:
    """With those of its submodules."""
    top = None if is_repository(folder) else work_tree(folder)
    own = own_folder(top) if top else folder
    if own and is_repository(common := common_folder(own)):
        yield common
        for modules in (common / "modules", *common.glob("worktrees/*/modules")):
            for each, below, _ in os.walk(modules):
                if is_repository(Path(each)):
                    below.clear()
                    yield from _repositories_at(Path(each))


def _yours(folder: Path) -> Side:
    return Side(snapshots.take(folder), [*map(Objects, object_folders(folder))])


def _is_gits(name: str) -> bool:
    return part_of(name) != "other"


def _has_cleaned_up(changed: Collection[str], stored: Collection[str]) -> bool:
    """Both are names in the objects folder."""
    gone = (name for name in changed if "/" in name and name not in stored)
    return any(part_of(f"objects/{name}") == "objects" or name.startswith("info/") for name in gone)


def _keep_live_work_trees(folder: Path, base: Snapshot, draft: Snapshot, layers: Layers) -> list[str]:
    """Git prunes a linked work tree that it cannot see, as one in a hidden place. Put those back into the draft's."""
    alive = []
    for prefix in {*checkouts(base)} - {*checkouts(draft), ""}:
        pointer = read_text(folder / prefix / "gitdir").strip()
        if (
            pointer
            and os.path.lexists(folder / prefix / pointer)
            and layers.exists(Path(os.path.normpath(folder / prefix / pointer)))
        ):
            alive.append(prefix)
            draft.files |= {name: data for name, data in base.files.items() if name.startswith(prefix)}
    return alive


def _targets(folder: Path, yours: Side, carried: Carried) -> Iterator[dict[str, Any]]:
    """The objects come first. New files get the rights of those beside them."""
    into = yours.objects[0].path
    for name, file in carried.objects.items():
        if not os.path.lexists(into / name):
            mode = into.stat().st_mode & 0o444
            yield {"action": "create", "path": f"{into}/{name}", "content_file": str(file), "mode": f"{mode:o}"}
    for name, data in carried.files.changes.items():
        target: dict[str, Any] = {"action": "delete", "path": f"{folder}/{name.rstrip('/')}"}
        if data is not None:
            target |= {"action": "write", "content_base64": base64.b64encode(data).decode()}
            if name not in yours.snapshot.files:
                target |= {"action": "create", "mode": f"{yours.snapshot.seen['HEAD'].st_mode & 0o666:o}"}
            if name in carried.files.mtimes:
                target["mtime_ns"] = carried.files.mtimes[name]
        yield target


def _by_path(folder: Path, entries: Mapping[str, Index]) -> Iterator[tuple[str, str]]:
    """From each checkout's entries to the paths in its work tree."""
    for prefix, some in entries.items():
        if some and (top := top_of(folder, prefix)):
            yield from ((f"{top}/{name}", entry) for name, entry in some.items() if ".." not in name.split("/"))


def _holds(root: Path, inside: str, entry: str) -> bool:
    """Whether a file is just what an entry of a commit says. An empty entry says that there is none."""
    above, name = os.path.split(inside.lstrip("/"))
    try:
        with snapshots.opened(root, above) as folder:
            info = os.lstat(name, dir_fd=folder)
            if stat.S_ISCHR(info.st_mode) or stat.S_ISDIR(info.st_mode):  # a whiteout, or a submodule
                return not entry or entry.startswith("160000")
            data = (
                os.fsencode(os.readlink(name, dir_fd=folder))
                if stat.S_ISLNK(info.st_mode)
                else snapshots.read(folder, name)
            )
    except (FileNotFoundError, NotADirectoryError):
        return not entry
    except (OSError, GitError):
        return False
    blob = b"blob %d\0%b" % (len(data), data)
    return any(f" {digest(blob).hexdigest()} " in entry for digest in (hashlib.sha1, hashlib.sha256))


def _remark(outcome: Outcome, report: RepositoryReport, lines: Iterable[str]) -> None:
    outcome.remarks += (f"Git, in {wording.place(report)}: {line}" for line in lines)
