"""Carrying a repository's changes from a draft to your folder, or the other way.

The three sides are read and merged. Git then brings a scratch copy of the target to the merged state, and the files
that differ afterwards are the result, together with the objects that they need and the target lacks.
"""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sentinel.git import objects, writing
from sentinel.git.commits import Graph
from sentinel.git.describing import describe
from sentinel.git.folders import checkout_of, part_of
from sentinel.git.merging import Job, Merge, Merged
from sentinel.git.running import GitError, NoGit
from sentinel.git.scratch import Objects, Scratch, scratch
from sentinel.git.sides import Base, Side
from sentinel.git.snapshots import ids_in, is_log
from sentinel.git.state import NO_CHECKOUT, Index, State
from sentinel.protocol.repositories import RepositoryReport

_ID = "[0-9a-f]{40}(?:[0-9a-f]{24})?"


@dataclass
class Carried:
    report: RepositoryReport
    next_base: Base
    files: writing.Files = field(default_factory=writing.Files)
    objects: dict[str, Path] = field(default_factory=dict)  # new files of the objects folder, and where they wait
    stay_out: dict[str, Index] = field(default_factory=dict)  # these two as in Merged
    superseded: dict[str, Index] = field(default_factory=dict)
    texts: dict[str, bytes] = field(default_factory=dict)  # of the superseded files, by their entries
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
        """Whether the source may have changed. This is answered without running git."""
        source, base = self.source.snapshot, self.base
        return bool(base.state or self.written or source.odd) or not source.is_like(base.snapshot)

    def carry(self) -> Carried:
        """Raises GitError or OSError if it cannot be carried. Nothing of the git folder may then change."""
        source, target = self.source.snapshot, self.target.snapshot
        if not self.has_work():
            return Carried(RepositoryReport(folder=str(self.folder)), self.base)
        source.require_plain()
        target.require_plain()
        if source.formats != target.formats:
            raise GitError("its objects or refs were changed to another format")
        try:
            return self._merge()
        except NoGit as error:
            return self._copy(str(error))

    def _merge(self) -> Carried:
        both = [*self.target.objects, *self.source.objects]
        base, source, target = self._states(both)
        with scratch(self.target.snapshot, both, self.keep.parent) as result:
            graph = Graph(result)
            # Until the merge has settled it, history ends wherever it ends on either side.
            writing.write_shallow(result, {*source.shallow, *target.shallow})
            merge = Merge(
                graph, base, source, target, self.job, side_name=self.side_name, set_aside=self.base.set_aside
            )
            merged = merge.run(self.cannot_merge)
            writing.write_shallow(result, target.shallow)
            self._write(result, source, target, merged)
            files = writing.difference(result, self.target.snapshot)
            new_objects, needs = self._transfer(result, target, merged.state, files)
            if files.changes or new_objects:
                self._copy_notes(files, merged)
            texts = graph.texts({entry for some in merged.superseded.values() for entry in some.values()})
            report = RepositoryReport(folder=str(self.folder), checkouts=[])
            if self.job == "landing":  # a sync has no briefing
                report = describe(graph, self.folder, target, merged.state)
            if cut := set(merged.state.shallow) - set(target.shallow):
                result.borrowed = list(self.target.objects)
                report["shallow"], report["cut"] = bool(graph.present(cut)), sorted(cut)
        report["needs"], report["unmerged"] = sorted(needs), merged.unmerged
        if merged.cannot_merge and merged.unmerged:
            report["cannot_merge"] = merged.cannot_merge
        carried = Carried(report, self._next_base(merged, source), files, new_objects, texts=texts)
        self._add_checkouts(carried, merged, *(set(side.checkouts) for side in (base, source, target)))
        return carried

    def _next_base(self, merged: Merged, source: State) -> Base:
        rest = None if merged.next_base == source else merged.next_base
        set_aside = self.base.set_aside + (merged.set_aside if self.job == "landing" else [])
        return replace(self.base, snapshot=self.source.snapshot, state=rest, set_aside=set_aside)

    def _add_checkouts(
        self, carried: Carried, merged: Merged, base: set[str], source: set[str], target: set[str]
    ) -> None:
        carried.stay_out, carried.superseded = merged.stay_out, merged.superseded
        carried.whole = merged.state.checkouts.keys() ^ target
        carried.held = (source | target) - (base & source & target) - carried.whole
        carried.unremoved = (carried.held & base) - source
        carried.tops = {prefix: top for prefix in target if (top := self.base.top_of(self.folder, prefix))}
        for change in carried.report["checkouts"]:
            if top := carried.tops.get(change["prefix"]):
                change["top"] = str(top)

    def _states(self, borrowed: Sequence[Objects]) -> tuple[State, State, State]:
        """Read the states of the base, the source and the target. What they share is read once."""
        indexes: dict[str, Index] = {}
        source, target = (Side(side.snapshot, borrowed).state(indexes) for side in (self.source, self.target))
        if self.base.state:
            return self.base.state, source, target
        for side, state in ((self.target, target), (self.source, source)):
            if side.snapshot.is_like(self.base.snapshot):
                return state, source, target
        return Side(self.base.snapshot, borrowed).state(indexes), source, target

    def _write(self, result: Scratch, source: State, target: State, merged: Merged) -> None:
        """Bring the scratch repository to the merged state.

        The source's index file is never copied: its cached trees could differ from the entries that are briefed. Its
        reflogs are copied where they continue the target's, because they record each command.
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
        """Add ORIG_HEAD and the like. They are not worth a question, so they land only with some other change."""
        base, source, target = (each.snapshot.files for each in (self.base, self.source, self.target))
        for name in sorted(name for name in {*base, *source} if part_of(name) == "note"):
            is_shared = all(f"{checkout_of(name)}HEAD" in side for side in (base, source, target))
            is_new = source.get(name) not in (base.get(name), target.get(name))
            if is_shared and is_new and checkout_of(name) not in merged.stay_out:
                files.changes[name] = source.get(name)

    def _transfer(
        self, result: Scratch, target: State, merged: State, files: writing.Files
    ) -> tuple[dict[str, Path], set[str]]:
        wanted = objects.Wanted(merged.tips() - target.tips(), target.tips(), staged=target.blobs())
        wanted.indexes = [checkout_of(name) for name in files.mtimes]
        wanted.tips |= Graph(result).commits_of(merged.tips("refs/tags/") - target.tips())
        wanted.if_there = set(target.shallow) - set(merged.shallow)
        if wanted.if_there:  # the history behind those is new
            wanted.tips, wanted.had = merged.tips(), set()
        for prefix, checkout in merged.checkouts.items():
            for name, _ in checkout.progress.items() - target.checkouts.get(prefix, NO_CHECKOUT).progress.items():
                wanted.if_there.update(re.findall(rf"\b{_ID}\b", checkout.text_of(name)))
        landing = {name: data for name, data in files.changes.items() if data}
        for prefix in merged.checkouts.keys() - target.checkouts.keys():  # a new work tree lands as ordinary files
            for name, data in self.source.snapshot.files.items():
                if name.startswith(prefix):
                    result.copy(self.source.snapshot, name)
                    landing[name] = data
            result.put(f"{prefix}commondir", b"../..\n")
            wanted.indexes.append(prefix)
        for name, data in landing.items():
            if is_log(name):
                wanted.tips |= ids_in(data.removeprefix(self.target.snapshot.files.get(name, b"")))
        wanted.loose = set(objects.held_in(result, self.source.objects[0], self.written))
        if not (wanted.tips or wanted.indexes or wanted.if_there or wanted.loose):
            return {}, set()
        try:
            return objects.transfer(result, wanted, self.source.objects[0], self.target.objects, self.keep)
        except GitError as error:
            raise GitError(f"objects that it needs are missing or damaged ({error})") from None

    def _copy(self, why: str) -> Carried:
        """Without git nothing can be merged. If only the source changed, its files are taken and its objects added."""
        source, target = self.source.snapshot, self.target.snapshot
        if self.base.state or self.cannot_merge or not target.is_like(self.base.snapshot):
            raise GitError(f"both sides changed it, and {why}")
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
