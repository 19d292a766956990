"""Carrying a repository's changes from a draft to your folder, or the other way."""

import json
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from sentinel.git import objects, snapshots, writing
from sentinel.git.commits import Graph
from sentinel.git.describing import describe
from sentinel.git.folders import checkout_of, object_folders, part_of, top_of
from sentinel.git.merging import Job, Merge, Merged
from sentinel.git.running import GitError, NoGit
from sentinel.git.scratch import Objects, Scratch, scratch
from sentinel.git.snapshots import Snapshot, is_log
from sentinel.git.state import Index, State, read
from sentinel.protocol.repositories import RepositoryReport

_ID = re.compile(rb"\b[0-9a-f]{40}(?:[0-9a-f]{24})?\b")


@dataclass
class Base:
    """A repository when a draft began, last landed or was synced. To record it needs no git."""

    snapshot: Snapshot
    state: State | None = None  # in place of the snapshot's, once some change has not gone through
    set_aside: list[str] = field(default_factory=list)  # the draft's commits that have landed on side branches
    objects_since_ns: int = 0  # the draft's older objects are yours, or have landed
    objects_gone: int = 0  # how many files of objects the draft's clean-ups had removed
    top: str | None = None  # the main work tree, which a separate git folder does not name

    def top_of(self, folder: Path, prefix: str) -> Path | None:
        return top_of(folder, prefix) or (Path(self.top) if self.top and not prefix else None)

    def dumps(self) -> bytes:
        """One line of JSON, and then the files."""
        files = self.snapshot.without_logs()
        head = asdict(replace(self, snapshot=Snapshot(formats=self.snapshot.formats)))
        head["sizes"] = {name: len(data) for name, data in files.items()}
        return b"".join([json.dumps(head).encode(), b"\n", *files.values()])

    @classmethod
    def loads(cls, stored: bytes) -> "Base":
        """Raises ValueError if it is damaged."""
        position = stored.index(b"\n") + 1
        head, files = json.loads(stored[:position]), {}
        for name, size in head.pop("sizes").items():
            files[name], position = stored[position : position + size], position + size
        if position != len(stored):
            raise ValueError("the record is cut short")
        head["snapshot"] = Snapshot(files, head["snapshot"]["formats"])
        head["state"] = head["state"] and State.from_json(head["state"])
        return cls(**head)


@dataclass
class Side:
    snapshot: Snapshot
    objects: Sequence[Objects]  # its own folder first

    @classmethod
    def on_disk(cls, folder: Path) -> "Side":
        """Your own repository."""
        return cls(snapshots.take(folder), [*map(Objects, object_folders(folder))])

    def state(self, indexes: dict[str, Index] | None = None) -> State:
        with scratch(replace(self.snapshot, files=self.snapshot.without_logs()), self.objects) as copy:
            return read(copy, self.snapshot, indexes)


@dataclass
class Carried:
    report: RepositoryReport
    next_base: Base
    files: writing.Files = field(default_factory=writing.Files)
    objects: dict[str, Path] = field(default_factory=dict)  # new files of the objects folder, and where they wait
    stay_out: dict[str, Index] = field(default_factory=dict)  # these two as in Merged
    superseded: dict[str, Index] = field(default_factory=dict)
    tops: dict[str, Path] = field(default_factory=dict)  # the work tree of each checkout
    whole: set[str] = field(default_factory=set)  # linked work trees that come or go, which they do as ordinary files
    held: set[str] = field(default_factory=set)  # those that the sides do not share, and of which nothing changes
    unremoved: set[str] = field(default_factory=set)  # those of the held that the source has removed


@dataclass
class Carrier:
    folder: Path  # the git folder, as you know it
    base: Base
    source: Side
    target: Side
    job: Job
    side_name: str
    keep: Path  # a folder to make, for the new objects
    written: Collection[str] = ()  # the files of the source's objects folder that are new since the base
    cannot_merge: str | None = None

    def has_work(self) -> bool:
        """If not, no git is run."""
        source, base = self.source.snapshot, self.base
        return bool(base.state or self.written or source.odd) or not source.is_like(base.snapshot)

    def carry(self) -> Carried:
        """What cannot be carried is left out whole, and the report says why."""
        if not self.has_work():
            return Carried(RepositoryReport(folder=str(self.folder)), self.base)
        try:
            self._require_readable()
            return self._merge()
        except NoGit as error:
            return self._copy(str(error))
        except (GitError, OSError) as error:
            return self._left_out(str(error))

    def _left_out(self, why: str) -> Carried:
        return Carried(RepositoryReport(folder=str(self.folder), left_out=why), self.base)

    def _require_readable(self) -> None:
        source, target = self.source.snapshot, self.target.snapshot
        source.require_plain()
        target.require_plain()
        if source.formats != target.formats:
            raise GitError("its objects or refs were changed to another format")

    def _merge(self) -> Carried:
        source, target = self.source.snapshot, self.target.snapshot
        both = [*self.target.objects, *self.source.objects]
        base_state, source_state, target_state = self._states(both)
        with scratch(target, both, self.keep.parent) as result:
            graph = Graph(result)
            # Until the merge has settled it, history ends wherever it ends on either side.
            result.put(
                "shallow", "".join(f"{each}\n" for each in {*source_state.shallow, *target_state.shallow}).encode()
            )
            sides = (base_state, source_state, target_state)
            merge = Merge(graph, *sides, self.job, side_name=self.side_name, set_aside=self.base.set_aside)
            merged = merge.run(self.cannot_merge)
            (result.git_folder / "shallow").unlink()
            if "shallow" in target.files:
                result.copy(target, "shallow")
            self._write(result, source_state, target_state, merged)
            files = writing.difference(result, target)
            new_objects, needs = self._transfer(result, source_state, target_state, merged.state, files)
            if files.changes or new_objects:
                self._copy_notes(files, merged)
            report = describe(graph, self.folder, target_state, merged.state)
            if cut := set(merged.state.shallow) - set(target_state.shallow):
                result.borrowed = list(self.target.objects)
                report["shallow"] = bool(graph.present(cut))
        report["needs"], report["unmerged"] = sorted(needs), merged.unmerged
        if merged.cannot_merge and merged.unmerged:
            report["cannot_merge"] = merged.cannot_merge
        set_aside = self.base.set_aside + merged.set_aside if self.job == "landing" else self.base.set_aside
        rest = None if merged.next_base == source_state else merged.next_base
        next_base = replace(self.base, snapshot=source, state=rest, set_aside=set_aside)
        carried = Carried(report, next_base, files, new_objects, merged.stay_out, merged.superseded)
        carried.tops = {each: top for each in target_state.checkouts if (top := self.base.top_of(self.folder, each))}
        for change in report["checkouts"]:
            if top := carried.tops.get(change["prefix"]):
                change["top"] = str(top)
        shared = base_state.checkouts.keys() & source_state.checkouts.keys() & target_state.checkouts.keys()
        carried.whole = merged.state.checkouts.keys() ^ target_state.checkouts.keys()
        carried.held = {*source_state.checkouts, *target_state.checkouts} - shared - carried.whole
        carried.unremoved = carried.held & base_state.checkouts.keys() - source_state.checkouts.keys()
        return carried

    def _states(self, borrowed: Sequence[Objects]) -> tuple[State, State, State]:
        """Of the base, the source and the target. What they share is read once."""
        indexes: dict[str, Index] = {}
        source, target = (Side(side.snapshot, borrowed).state(indexes) for side in (self.source, self.target))
        if self.base.state:
            return self.base.state, source, target
        for side, state in ((self.target, target), (self.source, source)):
            if side.snapshot.is_like(self.base.snapshot):
                return state, source, target
        return Side(self.base.snapshot, borrowed).state(indexes), source, target

    def _write(self, result: Scratch, source: State, target: State, merged: Merged) -> None:
        """The source's index file is never taken: its cached trees could differ from the entries that are briefed.

        Its reflogs are, where they continue the target's, as they tell each step.
        """
        snapshot = self.source.snapshot
        writing.write(result, target, merged.state, f"sentinel: {self.job}")
        logs = [
            f"logs/{name}"
            for name, value in merged.state.refs.items()
            if source.refs.get(name) == value != target.refs.get(name)
        ]
        for prefix, checkout in merged.state.checkouts.items():
            own = source.checkouts.get(prefix) if prefix in target.checkouts else None
            if own and own.position == checkout.position and prefix not in merged.stay_out and merged.state != target:
                logs.append(f"{prefix}logs/HEAD")
        for name in filter(snapshot.files.__contains__, logs):
            own_log, log = self.target.snapshot.files.get(name), snapshot.files[name]
            if own_log is None:
                result.put(name, log)
            elif own_log and (last := own_log.splitlines(keepends=True)[-1]) in log:
                result.put(name, own_log + log.rpartition(last)[2])

    def _copy_notes(self, files: writing.Files, merged: Merged) -> None:
        """They are worth no question of their own, so they only come along with something else."""
        base, source, target = (each.snapshot.files for each in (self.base, self.source, self.target))
        for name in sorted({*base, *source}):
            prefix = checkout_of(name)
            if (
                part_of(name) != "note"
                or prefix in merged.stay_out
                or not all(f"{prefix}HEAD" in side for side in (base, source, target))
            ):
                continue
            if source.get(name) not in (base.get(name), target.get(name)):
                files.changes[name] = source.get(name)

    def _transfer(
        self, result: Scratch, source: State, target: State, merged: State, files: writing.Files
    ) -> tuple[dict[str, Path], set[str]]:
        wanted = objects.Wanted(merged.tips() - target.tips(), target.tips(), staged=target.blobs())
        wanted.indexes = [checkout_of(name) for name in files.mtimes]
        if set(target.shallow) - set(merged.shallow):  # the history behind those is new
            wanted.tips, wanted.had = merged.tips(), set()
        naming = {name: data for name, data in files.changes.items() if data}
        for prefix in merged.checkouts.keys() - target.checkouts.keys():  # a new work tree lands as ordinary files
            for name, data in self.source.snapshot.files.items():
                if name.startswith(prefix):
                    result.copy(self.source.snapshot, name)
                    naming[name] = data
            result.put(f"{prefix}commondir", b"../..\n")
            wanted.indexes.append(prefix)
        for name, data in naming.items():
            if is_log(name):
                added = data.removeprefix(self.target.snapshot.files.get(name, b""))
                wanted.tips |= {
                    word
                    for line in added.splitlines()
                    for word in os.fsdecode(line).split(" ")[:2]
                    if _ID.fullmatch(os.fsencode(word))
                }
            elif part_of(name) == "progress":
                wanted.if_there |= {found.decode() for found in _ID.findall(data)}
        wanted.tips.discard(result.no_object)
        wanted.loose = set(objects.held_in(result, self.source.objects[0], self.written))
        if not (wanted.tips or wanted.indexes or wanted.if_there or wanted.loose):
            return {}, set()
        partial = objects.is_partial(self.target.objects)
        promised = {name for name in objects.listing(self.source.objects[0]) if name.endswith(".promisor")}
        promised -= objects.listing(self.target.objects[0]).keys()
        try:
            return objects.transfer(
                result,
                wanted,
                self.target.objects,
                self.keep,
                partial=partial or bool(promised),
                promised=bool(promised),
            )
        except GitError as error:
            raise GitError(f"objects that it needs are missing or damaged ({error})") from None

    def _copy(self, why: str) -> Carried:
        """Without git nothing can be merged. If only the source changed, its files are taken and its objects added."""
        source, target = self.source.snapshot, self.target.snapshot
        if self.base.state or self.cannot_merge or not target.is_like(self.base.snapshot):
            return self._left_out(f"both sides changed it, and {why}")
        with scratch(source, (), self.keep.parent) as copy:
            files = writing.difference(copy, target)
        own = self.source.objects[0]
        lacking = sorted(objects.listing(own).keys() - objects.listing(self.target.objects[0]).keys(), reverse=True)
        report = RepositoryReport(folder=str(self.folder), unexamined=why)
        return Carried(
            report,
            replace(self.base, snapshot=source),
            files,
            {name: objects.copy(own, name, self.keep) for name in lacking},
        )


def describe_whole(folder: Path, old: Side | None, new: Side) -> RepositoryReport:
    """Of a repository that a draft has made, or has moved from `old`. It lands as ordinary files."""
    try:
        objects.listing(new.objects[0])
        before = old.state() if old else State()
        with scratch(new.snapshot, [*new.objects, *(old.objects if old else ())]) as copy:
            return describe(Graph(copy), folder, before, read(copy, new.snapshot))
    except (GitError, OSError) as error:
        if old:
            return RepositoryReport(folder=str(folder), unexamined=str(error))
        return RepositoryReport(folder=str(folder))


def is_unchanged(base: Base, side: Side) -> bool:
    """Whether the refs, the stash and the indexes hold what they did, however they are stored by now."""
    if base.state:
        return False
    return side.snapshot.is_like(base.snapshot) or Side(base.snapshot, side.objects).state() == side.state()
