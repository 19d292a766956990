"""What a draft's proposal does to each repository.

| The draft has | What lands |
|---|---|
| changed one that you have | its new objects, and its refs and index merged with yours |
| made one, also where it has moved another away | ordinary files |
| deleted one, or moved it and changed it | ordinary files, unless you have changed it too |
"""

import os
import tempfile
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from sentinel.git import objects, snapshots, wording, writing
from sentinel.git.carrying import Carried, Carrier
from sentinel.git.folders import (
    checkout_of,
    has_promisor_remote,
    holder_of,
    is_repository,
    object_folders,
    part_of,
    read_text,
)
from sentinel.git.running import GitError
from sentinel.git.scratch import checkouts
from sentinel.git.sides import Base, Side, describe_whole, is_unchanged
from sentinel.git.snapshots import Snapshot
from sentinel.merge.entries import ancestors, is_within, with_ancestors
from sentinel.protocol.repositories import RepositoryReport
from sentinel_client.drafts.repositories.bases import Bases, NextBase, now_ns
from sentinel_client.drafts.repositories.layers import Layers, on_disk
from sentinel_client.drafts.repositories.outcome import Outcome, by_path, holds


class Choices(NamedTuple):
    """What else decides how a draft lands."""

    moved: Mapping[str, str]  # for each path that a command renamed something to, its path in the base
    without: Collection[str]  # what the person leaves out
    refused: Collection[str]  # what the daemon would not take
    force: bool
    is_running: bool


class _Move(NamedTuple):
    origin: Path  # where the git folder was
    source: str  # what was renamed: it, or a folder above it
    destination: str


@dataclass
class Proposed(Outcome):
    targets: list[dict[str, Any]] = field(default_factory=list)
    expect: list[tuple[str, int, int]] = field(default_factory=list)
    reports: list[RepositoryReport] = field(default_factory=list)
    left_out: bool = False  # some work does not land, and the draft must be kept
    next_bases: dict[Path, NextBase] = field(default_factory=dict)
    room: "tempfile.TemporaryDirectory[str] | None" = None  # has the new objects, for as long as this lives

    def changes(self) -> list[object]:
        """What tells these changes from others. The targets do not: logs and indexes hold the time."""
        found: list[object] = [each["path"] for each in self.targets if "content_file" in each]
        for report in self.reports:
            found += [(report["folder"], each["name"], each["values"][1]) for each in report.get("refs", [])]
            found += [(report["folder"], each) for each in report.get("stash", [])[1:]]
            for each in report.get("checkouts", []):
                found.append((report["folder"], each["prefix"], each["head"][1], each.get("progress")))
                found += [(report["folder"], path, entries[1]) for path, entries in each.get("index", {}).items()]
        return found


class Proposer:
    def __init__(self, bases: Bases, layers: Layers, name: str, changed: set[str], choices: Choices) -> None:
        self._bases, self._layers, self._name, self._changed, self._choices = bases, layers, name, changed, choices
        self._proposed = Proposed()
        self._moves: dict[Path, _Move] = {}  # by the git folder's path in the draft

    def propose(self) -> Proposed:
        folders = sorted({*self._bases.folders(), *self._written_to()})
        self._moves = {folder: move for folder in folders if (move := self._move_to(folder))}
        for folder in dict.fromkeys([*self._moves, *folders]):  # a move that stays out holds back what took its place
            if str(folder) not in self._proposed.stay_out:
                try:
                    self._propose(folder)
                except (GitError, OSError) as error:
                    self._leave_out(folder, str(error))
        return self._proposed

    def _propose(self, folder: Path) -> None:
        move = self._moves.get(folder)
        is_new = not (is_repository(folder) or self._bases.has(folder))
        is_still_there = not is_new and self._layers.has_folder(folder) and not self._is_displaced(folder)
        if self._is_left_out_by_choice(folder) or (move and self._is_left_out_by_choice(move.origin)):
            self._proposed.own_gits_files(folder)
            if not is_still_there:
                self._hold(folder)
        elif move:
            self._move(folder, move)
        elif not is_still_there:
            self._delete(folder)
            if self._layers.has_folder(folder):
                self._make(folder)
        elif self._layers.has_written(folder):
            self._change(folder)
        else:
            self._proposed.own_gits_files(folder)

    def _written_to(self) -> Iterator[Path]:
        """Also the git folders that have no recorded base: those elsewhere in the home, and new ones."""
        is_real = cache(is_repository)
        for path in self._changed:
            folder, _, name = path.rpartition("/")
            if name == "HEAD" and {f"{folder}/objects", f"{folder}/refs"} <= self._changed:
                if self._layers.exists(Path(path)) or is_real(Path(folder)):
                    yield Path(folder)
            elif (found := holder_of(path)) and is_real(Path(found[0])):
                yield Path(found[0])

    def _names_in(self, folder: Path, paths: Collection[str] | None = None) -> list[str]:
        inside = f"{folder}/"
        return [path[len(inside) :] for path in (self._changed if paths is None else paths) if path.startswith(inside)]

    def _is_left_out_by_choice(self, folder: Path) -> bool:
        """Git's files need each other, so to leave out one is to leave out all."""
        if any(part_of(name) != "other" for name in self._names_in(folder, self._choices.refused)):
            raise GitError("the daemon refuses some of its files")
        without = self._choices.without
        return any(is_within(str(folder), path) for path in without) or any(
            part_of(name) != "other" for name in self._names_in(folder, without)
        )

    def _hold(self, folder: Path) -> None:
        """Nothing of it changes. If the draft has moved it, it stays where it was."""
        self._proposed.own_all(folder)
        self._proposed.stay_out.add(str(folder))
        if move := self._moves.get(folder):
            self._proposed.own_all(move.origin)
            self._proposed.stay_out |= {str(move.origin), move.source, move.destination}

    def _leave_out(self, folder: Path, why: str) -> None:
        self._hold(folder)
        if any(part_of(name) not in ("index", "temporary", "note") for name in self._names_in(folder)):
            self._proposed.left_out = True
            self._proposed.reports.append(report := RepositoryReport(folder=str(folder), left_out=why))
            self._proposed.remark(report, wording.left_out(report))

    # Whole repositories

    def _make(self, folder: Path) -> None:
        self._proposed.rules[str(folder)] = lambda name: part_of(name) == "temporary"
        with suppress(GitError, OSError):  # it only looks like a repository, and its files land like any others
            side = self._whole(folder)
            self._proposed.reports.append(report := describe_whole(folder, None, side))
            report["made"] = True
            self._proposed.next_bases[folder] = NextBase(Base(side.snapshot, None, [], now_ns()), [f"{folder}/HEAD"])

    def _delete(self, folder: Path) -> None:
        """The repository that you have there goes, unless the draft has moved it elsewhere."""
        has_moved = any(move.origin == folder for move in self._moves.values())
        if is_repository(folder) and self._names_in(folder) and not has_moved:
            if not self._is_yours_unchanged(folder):
                raise GitError("the draft has deleted it, and you have changed it since")
            self._proposed.take.add(str(folder))
            self._proposed.deleted.add(str(folder))

    def _rename_to(self, folder: Path) -> _Move | None:
        for path in (str(folder), *ancestors(str(folder))):
            if source := self._choices.moved.get(path):
                return _Move(Path(source + str(folder).removeprefix(path)), source, path)
        return None

    def _move_to(self, folder: Path) -> _Move | None:
        move = self._rename_to(folder)
        is_another = move and move.origin != folder and is_repository(move.origin)
        return move if is_another and self._layers.has_folder(folder) else None

    def _is_displaced(self, folder: Path) -> bool:
        """Whether a rename has taken your git folder away, or has put another folder in its place or above it."""
        if move := self._rename_to(folder):
            return move.origin != folder
        return not {str(folder), *ancestors(str(folder))}.isdisjoint(self._choices.moved.values())

    def _move(self, folder: Path, move: _Move) -> None:
        side, origin = self._whole(folder), move.origin
        base, is_known = self._bases.load_or_infer(origin)
        is_as_it_was = is_known and not base.state and side.snapshot.is_like(base.snapshot)
        if is_as_it_was and not is_repository(folder) and not self._layers.exists(origin):
            for each in (folder, origin):  # your index goes along with its folder
                self._proposed.rules[str(each)] = lambda name: part_of(name) in ("temporary", "index")
        elif self._is_yours_unchanged(origin):
            self._delete(folder)
            self._proposed.rules[str(folder)] = lambda name: part_of(name) == "temporary"
            self._proposed.take.add(str(origin))
            self._proposed.reports.append(report := describe_whole(folder, Side.on_disk(origin), side))
            report["moved_from"] = str(origin)
        else:
            raise GitError("the draft has moved it, and you have changed it since")
        self._proposed.next_bases[folder] = NextBase(Base(side.snapshot, None, [], now_ns()), [move.source])

    def _whole(self, folder: Path) -> Side:
        return Side(self._layers.snapshot(folder, Snapshot()), [self._layers.objects(folder / "objects")])

    def _is_yours_unchanged(self, folder: Path) -> bool:
        if self._choices.force:
            return True
        base, is_known = self._bases.load_or_infer(folder)
        return is_known and is_unchanged(base, Side.on_disk(folder))

    # Changes within one

    def _change(self, folder: Path) -> None:
        if not is_repository(folder):  # half a repository must not appear in its place
            raise GitError("it is no longer there")
        began, real_objects = now_ns(), object_folders(folder)[0]
        yours, own = Side.on_disk(folder), self._layers.objects(real_objects)
        base, is_known = self._bases.load_or_infer(folder)
        draft = Side(self._layers.snapshot(folder, base.snapshot, yours.snapshot), [own])
        alive = self._keep_live_work_trees(folder, base.snapshot, draft.snapshot)
        names = self._names_in(real_objects)
        stored = objects.listing(own, names)
        gone = sum("/" in name and name not in stored and part_of(f"objects/{name}") == "objects" for name in names)
        has_cleaned_up = gone not in (0, base.objects_gone)
        written = [name for name, info in stored.items() if info.st_mtime_ns >= base.objects_since_ns]
        if has_cleaned_up:  # its packs hold all that the draft ever had
            written = [name for name in written if not name.startswith("pack/")]

        why = self._proposed.why_it_stays(base.top_of(folder, ""))
        if not is_known:
            why = "you have changed it since the draft began, and what it held then is not known"
        carrier = Carrier(folder, base, draft, yours, "landing", self._name, self._room(), written, why)
        if self._choices.is_running and carrier.has_work() and self._layers.has_lock(folder):
            raise GitError("git is at work in the draft, or has left a lock there")
        carried = carrier.carry()
        carried.held.update(alive)
        self._proposed.follow(folder, carried, on_disk)
        self._proposed.deleted.update(str(folder / prefix) for prefix in carried.whole & {*checkouts(yours.snapshot)})
        self._keep_out_new_folders({path for path, _ in by_path(carried, carried.stay_out)})
        targets = [
            writing.object_target(real_objects, name, file)
            for name, file in carried.objects.items()
            if not os.path.lexists(real_objects / name)
        ]
        targets += carried.files.targets(folder, yours.snapshot)
        self._proposed.targets += targets
        for name in carried.files.changes:
            if info := yours.snapshot.seen.get(name.rstrip("/")):
                self._proposed.expect.append((str(folder / name), info.st_ino, info.st_ctime_ns))

        has_packed_refs = draft.snapshot.files.get("packed-refs") != base.snapshot.files.get("packed-refs")
        if has_cleaned_up or (has_packed_refs and not targets):
            carried.report["cleanup"] = True
        if any(name.endswith(".promisor") for name in carried.objects) and not has_promisor_remote(folder):
            carried.report["partial"] = True
        if real_objects != folder / "objects":
            carried.report["objects"] = str(real_objects)
        for change in carried.report.get("checkouts", []):
            if not change["head"][0]:  # a new linked work tree, which only the draft's git folder can name
                change["top"] = self._top_in_draft(folder / change["prefix"])
        self._report(carried, lands=bool(targets or carried.whole), was_told=bool(base.state))
        needed = [each["path"] for each in targets if part_of(os.path.relpath(each["path"], folder)) != "note"]
        if needed := needed or [self._operation_on(folder, prefix, draft) for prefix in carried.whole]:
            next_base = replace(carried.next_base, objects_since_ns=began, objects_gone=gone)
            self._proposed.next_bases[folder] = NextBase(next_base, needed)

    def _keep_out_new_folders(self, files: set[str]) -> None:
        """Those that would land empty, as the files in them stay out."""
        if folders := {folder for folder in with_ancestors(files) - files if not os.path.lexists(folder)}:
            self._proposed.stay_out |= folders - with_ancestors(self._changed - files - folders)

    def _report(self, carried: Carried, *, lands: bool, was_told: bool) -> None:
        report = carried.report
        files = by_path(carried, carried.stay_out)
        has_uncommitted_edits = not all(holds(self._layers.locate, path, entry) for path, entry in files)
        if was_told and not (lands or has_uncommitted_edits):  # as when the side branch landed
            report.pop("unmerged", None)
            report.pop("cannot_merge", None)
        if self._choices.without:
            report["without"] = list(self._choices.without)
        self._proposed.left_out |= has_uncommitted_edits or "cannot_merge" in report
        if lands or report.get("cleanup") or report.get("unmerged"):
            self._proposed.reports.append(report)
            self._proposed.remark(report, [*wording.left_out(report), *wording.cleanup(report)])

    def _top_in_draft(self, own: Path) -> str:
        with suppress(OSError), snapshots.opened(*self._layers.locate(own)) as folder:
            pointer = os.fsdecode(snapshots.read(folder, "gitdir")).strip()
            return os.path.dirname(os.path.normpath(own / pointer))
        return str(own)

    def _operation_on(self, folder: Path, prefix: str, draft: Side) -> str:
        """The path of the operation by which a linked work tree comes or goes."""
        if f"{prefix}HEAD" in draft.snapshot.files:
            return str(folder / prefix / "HEAD")
        return str(folder / prefix) if self._layers.exists(folder / "worktrees") else str(folder / "worktrees")

    def _keep_live_work_trees(self, folder: Path, base: Snapshot, draft: Snapshot) -> list[str]:
        """Git prunes a linked work tree that it cannot see, as one in a hidden place. This puts those back."""
        alive = []
        for prefix in {*checkouts(base)} - {*checkouts(draft), ""}:
            named = read_text(folder / prefix / "gitdir").strip()
            pointer = Path(os.path.normpath(folder / prefix / named))
            if named and os.path.lexists(pointer) and self._layers.exists(pointer):
                alive.append(prefix)
                draft.files |= {name: data for name, data in base.files.items() if checkout_of(name) == prefix}
        return alive

    def _room(self) -> Path:
        if not self._proposed.room:
            self._bases.store.mkdir(mode=0o700, exist_ok=True)
            self._proposed.room = tempfile.TemporaryDirectory(dir=self._bases.store)
        return Path(tempfile.mkdtemp(dir=self._proposed.room.name), "objects")
