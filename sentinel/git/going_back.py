"""Undo and restore in a repository.

What a plan did to the refs, the stash and the index is in its report. To take it back is to merge from the state after
the plan towards the state before it, into the repository as it is now. Objects stay: anything later may refer to them.
"""

import os
import stat
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from sentinel.git import objects, snapshots, writing
from sentinel.git.commits import Graph
from sentinel.git.describing import NO_CHECKOUT, describe
from sentinel.git.folders import STATE, holder_of, is_repository, object_folders, part_of
from sentinel.git.merging import Merge, update
from sentinel.git.running import GitError, NoGit
from sentinel.git.scratch import Objects, Scratch, scratch
from sentinel.git.snapshots import Snapshot
from sentinel.git.state import Checkout, State, read
from sentinel.git.wording import ref_name
from sentinel.protocol.errors import Conflict
from sentinel.protocol.repositories import RepositoryReport
from sentinel.protocol.text import escape, listed, show_path


class FileChange(NamedTuple):
    """What a plan that has no report did to one file. None is no such file."""

    path: str
    before: bytes | None
    after: bytes | None
    known: bool = True  # False if a side is no longer kept


class Outcome(NamedTuple):
    files: dict[str, bytes | None]  # to write or, if None, to delete, in this order
    mtimes: dict[str, int]
    report: RepositoryReport | None
    notes: list[str]


def git_folder_of(path: str) -> str | None:
    return found[0] if (found := holder_of(path)) else None


def is_state(path: str) -> bool:
    """Whether a path holds refs, an index or the like, and so goes back by `take_back`."""
    return bool((found := holder_of(path)) and part_of(found[1]) in STATE)


def stays(path: str) -> bool:
    """Whether going back leaves a path in place: an object, or what git rebuilds."""
    return bool((found := holder_of(path)) and part_of(found[1]) in ("objects", "housekeeping", "temporary"))


def can_take_back(report: RepositoryReport) -> bool:
    """If not, the plan counts as one without a report."""
    return "unexamined" not in report and "left_out" not in report


def take_back(
    git_folder: str,
    reports: Sequence[RepositoryReport],
    changes: Sequence[FileChange],
    *,
    merge: bool,
    force: bool = False,
    ran_ns: int = 0,
) -> Outcome:
    """Take back the reports, newest first, and then the changes. Raises Conflict if later work is in the way.

    With `merge`, later work stays and the rest goes back. With `force`, it is replaced. `ran_ns` is when the newest of
    the plans ended.
    """
    folder = Path(git_folder)
    if not is_repository(folder):
        return Outcome({}, {}, None, [f"{show_path(git_folder)} is no longer a repository, so it is left out"])
    try:
        snapshot = snapshots.take(folder)
        if snapshot.odd:
            raise GitError(f"{snapshot.odd[0]} is a link or a special file")
        with _opened(folder, snapshot) as copy:
            undo = _Undo(folder, copy, snapshot, merge=merge, force=force)
            if any(report.get("made") for report in reports):
                return undo.remove(reports, ran_ns)
            for report in reports:
                undo.take_back(*undo.sides(report))
            if changes:
                undo.take_back(*undo.sides_of_files(changes))
            return undo.outcome()
    except NoGit as error:
        return _without_git(folder, snapshot, reports, changes, str(error))
    except (GitError, OSError) as error:
        raise Conflict(f"the repository {show_path(git_folder)} cannot be taken back: {escape(str(error))}") from None


class _Undo:
    def __init__(self, folder: Path, copy: Scratch, snapshot: Snapshot, *, merge: bool, force: bool) -> None:
        self._folder, self._copy, self._snapshot, self._graph = folder, copy, snapshot, Graph(copy)
        self._merge, self._force = merge, force
        self._now = read(copy, snapshot)
        self._state = self._now
        self._left: dict[str, None] = {}

    def sides(self, report: RepositoryReport) -> tuple[State, State]:
        """The states before and after a plan. What it did not change is taken to have been as it is now."""
        before, after = (_with(self._state, report, side) for side in (0, 1))
        return before, after

    def sides_of_files(self, changes: Sequence[FileChange]) -> tuple[State, State]:
        states = []
        for side in (1, 2):
            files = dict(self._snapshot.files)
            for change in changes:
                name, data = os.path.relpath(change.path, self._folder), change[side]
                if change.known and isinstance(data, bytes):
                    files[name] = data
                elif change.known:
                    files.pop(name, None)
                elif part_of(name) != "note" and not snapshots.is_log(name):
                    raise GitError(f"a version of {name} is no longer kept")
            with _opened(self._folder, then := replace(self._snapshot, files=files)) as copy:
                states.append(read(copy, then))
        return states[0], states[1]

    def take_back(self, before: State, after: State) -> None:
        now = self._state
        if gone := (wanted := before.tips() - now.tips()) - self._graph.present(wanted).keys():
            raise GitError(f"git has since pruned the commit {min(gone)[:12]}, to which it would go back")
        merged = Merge(self._graph, now if self._force else after, before, now, "undo").run()
        in_the_way = [each["name"] for each in merged.unmerged if self._is_in_the_way(each["name"], after)]
        if in_the_way and not self._merge:
            names = listed(in_the_way, 3, ref_name)
            raise Conflict(
                f"in the repository {show_path(str(self._folder))}, later work rests on {names}; "
                "--merge takes the changes out of the work tree and leaves the history"
            )
        self._left |= dict.fromkeys(each["name"] for each in merged.unmerged)
        self._state = merged.state

    def _is_in_the_way(self, name: str, after: State) -> bool:
        """It is not if the plan's commits have left the ref by now, or if you only went to another branch."""
        if name.endswith("HEAD") and (checkout := self._state.checkouts.get(name.removesuffix("HEAD"))):
            left = after.checkouts[name.removesuffix("HEAD")]
            return checkout.head == left.head and self._graph.is_ancestor(left.commit, checkout.commit)
        if name.startswith("refs/heads/") and name in after.refs:
            return self._graph.is_ancestor(after.resolve(after.refs[name]), self._state.resolve(f"ref: {name}"))
        return not name.startswith("refs/remotes/")

    def outcome(self) -> Outcome:
        writing.write(self._copy, self._now, self._state, "sentinel: undo")
        files = writing.difference(self._copy, self._snapshot)
        report = describe(self._graph, self._folder, self._now, self._state)
        report["unmerged"] = [{"name": name} for name in self._left]
        added = self._keep_objects(files, report)
        changes = added | {f"{self._folder}/{name}": data for name, data in files.changes.items()}
        return Outcome(changes, {f"{self._folder}/{name}": time for name, time in files.mtimes.items()}, report, [])

    def _keep_objects(self, files: writing.Files, report: RepositoryReport) -> dict[str, bytes | None]:
        """Check that all is there which the result refers to. Returns the blobs that the merge of an index wrote."""
        own = self._copy.borrowed[0]
        wanted = objects.Wanted(self._state.tips() - self._now.tips(), self._now.tips())
        wanted.indexes = [name.removesuffix("index") for name in files.mtimes]
        try:
            history, _ = objects.reachable(self._copy, wanted, partial=objects.is_partial(self._copy.borrowed))
        except GitError as error:
            raise GitError(f"git has since pruned objects that it would need ({error})") from None
        report["needs"] = sorted(self._graph.present(history))
        written = objects.listing(Objects(self._copy.objects))
        return {str(own.path / name): (self._copy.objects / name).read_bytes() for name in written}

    def remove(self, reports: Sequence[RepositoryReport], ran_ns: int) -> Outcome:
        """A repository that the plans made goes whole, if it holds nothing later. Its packing does not count."""
        left = State()
        for report in reversed(reports):
            left = _with(left, report, 1)
        left.shallow = self._now.shallow
        where = show_path(str(self._folder))
        if (left == self._now and not _has_later_files(self._folder, ran_ns)) or self._force:
            report = describe(self._graph, self._folder, self._now, State())
            report["removed"] = True
            return Outcome({str(self._folder): None}, {}, report, [])
        if not self._merge:
            raise Conflict(f"the repository {where} holds later work; --merge leaves it as it is")
        return Outcome({}, {}, None, [f"Left as it is, as it holds later work: the repository {where}"])


def _with(state: State, report: RepositoryReport, side: int) -> State:
    """The state with the values of a report: those before its plan if `side` is 0, and those after if it is 1."""
    state = state.copy()
    refs = report.get("refs", [])
    update(state.refs, {each["name"]: each["values"][side] for each in refs if "refs/" in each["name"]})
    if "stash" in report:
        state.stash = report["stash"][side]
    for change in report.get("checkouts", []):
        if change["prefix"] in state.checkouts or report.get("made"):
            now = state.checkouts.get(change["prefix"], NO_CHECKOUT)
            index = dict(now.index)
            update(index, {path: entries[side] for path, entries in change.get("index", {}).items()})
            progress = change["progress"][side] if "progress" in change else now.progress
            state.checkouts[change["prefix"]] = Checkout(change["head"][side], change["commit"][side], index, progress)
    return state


def _has_later_files(folder: Path, ran_ns: int) -> bool:
    """Such as a hook, a remote in the config, or a submodule's repository."""
    with snapshots.opened(folder, "") as top:
        others = snapshots.walk(top, lambda name: part_of(name) == "other")
        return any(not stat.S_ISDIR(info.st_mode) and info.st_mtime_ns > ran_ns > 0 for _, info, _ in others)


def _without_git(
    folder: Path, snapshot: Snapshot, reports: Sequence[RepositoryReport], changes: Sequence[FileChange], why: str
) -> Outcome:
    """Files that are just as the plans left them can still go back."""
    now = {f"{folder}/{name}": data for name, data in snapshot.files.items()}
    if reports or not all(change.known and now.get(change.path) == change.after for change in changes):
        raise Conflict(f"the repository {show_path(str(folder))} cannot be taken back: {escape(why)}")
    files = {change.path: change.before for change in changes if change.before != change.after}
    return Outcome(files, {}, RepositoryReport(folder=str(folder), unexamined=why), [])


@contextmanager
def _opened(folder: Path, snapshot: Snapshot) -> Iterator[Scratch]:
    with scratch(snapshot, [*map(Objects, object_folders(folder))]) as copy:
        yield copy
