"""Undo and restore in a repository.

What a plan did to the refs, the stash and the index is in its report. To take it back is to merge from the state after
the plan towards the state before it, into the repository as it is now. Objects stay: anything later may refer to them.

Example: a plan moved `main` from A to B. If `main` is still at B, it goes back to A, and so does the index. If you have
committed C on top, the undo is refused. With `merge`, `main` stays at C and only the work tree's files go back.

A plan that a Claw sent itself has no report, so the two states are read from the versions of the files that it wrote.
Where git cannot read them, or the repository, they go back as plain files, with a warning. So do those of a repository
that a later plan has deleted, since the engine lets no new file into a folder that is still among the kept versions.
"""

import os
import re
import stat
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from sentinel.git import objects, snapshots, writing
from sentinel.git.commits import Graph
from sentinel.git.describing import describe
from sentinel.git.folders import LINKED, checkout_of, holder_of, is_repository, object_folders, part_of
from sentinel.git.merging import Merge, update
from sentinel.git.running import GitError
from sentinel.git.scratch import Objects, Scratch, scratch
from sentinel.git.snapshots import Snapshot
from sentinel.git.state import BRANCHES, NO_CHECKOUT, Checkout, State, read
from sentinel.git.wording import ref_name
from sentinel.merge.entries import is_within
from sentinel.protocol.errors import Conflict
from sentinel.protocol.repositories import RepositoryReport
from sentinel.protocol.text import escape, listed, show_path

_BEFORE, _AFTER = 0, 1
_BLOB = re.compile(r"\b1[02]0\d{3} (\w+) \d(?=,|$)")  # no submodule's commit, and no entry with flags
_OBJECTS_REMOVED = "objects were deleted or overwritten"
_ABSENT = "the repository had been deleted or moved"


class Plan(NamedTuple):
    """A plan that has run. The paths are those of its operations."""

    chosen: Collection[str]  # to be taken back
    others: Collection[str]  # to stay
    reports: Sequence[RepositoryReport]
    ran_ns: int
    read: Callable[[str], tuple[bytes | None, bytes | None]]  # a file before and after. LookupError if not kept.
    made: Collection[str] = ()  # those of the chosen that did not exist before


@dataclass
class Outcome:
    targets: list[dict[str, Any]] = field(default_factory=list)
    reports: list[RepositoryReport] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)
    owned: set[str] = field(default_factory=set)
    refreshed: set[str] = field(default_factory=set)  # these go back as plain files, and hold no later work
    made: set[str] = field(default_factory=set)  # git folders. The caller deletes those that a report calls removed.

    def owns(self, path: str) -> bool:
        """Whether the operations on this path are dealt with here, so that the caller must leave them out."""
        return path in self.owned


class _Share(NamedTuple):
    """What one plan did in one git folder."""

    plan: Plan
    names: dict[str, str]  # of the chosen paths, relative to the git folder
    report: RepositoryReport | None
    made: set[str]  # names

    @property
    def moves_refs(self) -> bool:
        return any(part_of(name) in LINKED for name in self.names.values())

    @property
    def removes_objects(self) -> bool:
        """A Claw's own plan can, and so can a draft in a repository that it also moves."""
        return any(part_of(name) == "objects" and name not in self.made for name in self.names.values())


def take_back(plans: Sequence[Plan], *, merge: bool, force: bool = False, kept: Mapping[str, str] = {}) -> Outcome:
    """The plans come newest first. Raises Conflict if later work is in the way.

    With `merge`, later work stays and the rest goes back. With `force`, it is replaced. `kept` says where each
    deleted git folder lies now.
    """
    by_folder: dict[str, list[_Share]] = defaultdict(list)
    for plan in plans:
        made, others = set(plan.made), _by_folder(plan.others, plan.reports)
        for folder, names in _by_folder(plan.chosen, plan.reports).items():
            report = next((each for each in plan.reports if each["folder"] == folder and "refs" in each), None)
            share = _Share(plan, names, report, {name for path, name in names.items() if path in made})
            if share.moves_refs and any(part_of(name) in LINKED for name in others.get(folder, {}).values()):
                raise Conflict(f"the refs and the index of {show_path(folder)} go back together, or not at all")
            by_folder[folder].append(share)
    # The large files of Git LFS are objects too.
    outcome = Outcome(owned={path for plan in plans for path in plan.made if "/.git/lfs" in path})
    for folder in sorted(by_folder):  # a submodule's comes after the one that holds it
        if not any(each.get("removed") and is_within(folder, each["folder"]) for each in outcome.reports):
            _Repository(folder, by_folder[folder], outcome, merge=merge, force=force).take_back(plans)
        is_plain = any(each["folder"] == folder and "unexamined" in each for each in outcome.reports)
        with suppress(GitError, OSError):
            if is_plain and _is_as_left(Path(kept.get(folder, folder)), by_folder[folder]):
                chosen = (each for share in by_folder[folder] for each in share.names.items())
                outcome.refreshed.update(path for path, name in chosen if part_of(name) == "index")
    return outcome


def _is_as_left(folder: Path, shares: Sequence[_Share]) -> bool:
    """Whether the indexes, and the refs that the plans moved, have been changed by nothing but these plans."""
    snapshot = snapshots.take(folder)
    with scratch(snapshot, [*map(Objects, object_folders(folder))]) as copy:
        state = read(copy, snapshot)
    for share in shares:
        if not share.moves_refs:
            continue
        if not share.report or _with(state, share.report, _AFTER) != state:
            return False
        state = _with(state, share.report, _BEFORE)
        digests = {each["prefix"]: each.get("index_digest") for each in share.report["checkouts"]}
        for prefix in {checkout_of(name) for name in share.names.values() if part_of(name) == "index"}:
            if state.checkouts.get(prefix, NO_CHECKOUT).index_digest() != digests.get(prefix):
                return False
    return True


def _by_folder(paths: Collection[str], reports: Sequence[RepositoryReport]) -> dict[str, dict[str, str]]:
    """The paths that are git's own, with their names. The config and the hooks are ordinary files."""
    elsewhere = [(each["objects"], each["folder"]) for each in reports if "objects" in each]
    found: dict[str, dict[str, str]] = defaultdict(dict)
    for path in paths:
        holder = holder_of(path)
        for place, folder in elsewhere:
            if is_within(path, place):
                holder = folder, f"objects{path.removeprefix(place)}"
        if holder and part_of(holder[1]) != "other":
            found[holder[0]][path] = holder[1]
    for report in reports:  # a linked work tree may come or go by one operation on a folder
        folder = report["folder"]
        for prefix in (each["prefix"] for each in report.get("checkouts", []) if not all(each["head"])):
            if prefix and (f"{folder}/worktrees" in paths or f"{folder}/{prefix[:-1]}" in paths):
                found[folder][f"{folder}/{prefix}HEAD"] = f"{prefix}HEAD"
    return found


class _Repository:
    def __init__(self, folder: str, shares: list[_Share], outcome: Outcome, *, merge: bool, force: bool) -> None:
        self._folder, self._shares, self._outcome = Path(folder), shares, outcome
        self._merge, self._force = merge, force
        self._shown = f"the repository {show_path(folder)}"
        self._left: list[str] = []  # the refs and checkouts that stay as they are

    def take_back(self, plans: Sequence[Plan]) -> None:
        shares, folder = self._shares, str(self._folder)
        making = next((each for each in reversed(shares) if self._has_made_it(each)), None)
        for share in shares:
            for path, name in share.names.items():
                if name in share.made and part_of(name) == "objects":
                    self._outcome.owned.add(path)
        if making:
            older = plans[next(at for at, plan in enumerate(plans) if plan is making.plan) + 1 :]
            if making is not shares[-1] or any(folder in plan.chosen for plan in older):
                raise Conflict(f"{self._shown} was deleted and made anew; undo the later proposal first")
            self._own_all_in(folder, plans)
            self._outcome.made.add(folder)
        elif any(each.report and each.report.get("partial") for each in shares):
            self._outcome.owned.add(f"{folder}/config")
            self._outcome.remarks.append(f"The config is left as it is, as {self._shown} stays a partial clone")
        if not any(share.moves_refs for share in shares) or (making and not is_repository(self._folder)):
            self._outcome.owned.update(path for share in shares if share.report for path in share.names)
            return
        reports = [each for share in shares for each in share.plan.reports if each["folder"] == folder]
        if len(reports) == len(shares) and all(each.get("unexamined") == _ABSENT for each in reports) and not making:
            self._outcome.reports.append(reports[0])  # what went back as plain files comes again as such
            return
        try:
            self._go_back(plans, making)
        except (GitError, OSError, LookupError) as error:
            why = "an earlier version of its files is not kept" if isinstance(error, LookupError) else str(error)
            if not self._folder.exists():
                why = _ABSENT
            if making:
                self._remove(RepositoryReport(folder=folder), self._has_later_files(making, plans, every_part=True))
            else:
                self._outcome.reports.append(RepositoryReport(folder=folder, unexamined=why))

    def _has_made_it(self, share: _Share) -> bool:
        return "HEAD" in share.made and f"{self._folder}/config" in share.plan.made

    def _own_all_in(self, folder: str, plans: Sequence[Plan]) -> None:
        self._outcome.owned.add(folder)
        self._outcome.owned.update(path for plan in plans for path in plan.chosen if is_within(path, folder))

    def _go_back(self, plans: Sequence[Plan], making: _Share | None) -> None:
        snapshot = snapshots.take(self._folder)
        snapshot.require_plain()
        with scratch(snapshot, [*map(Objects, object_folders(self._folder))]) as copy:
            graph, now = Graph(copy), read(copy, snapshot)
            if making:
                is_later = self._has_later_files(making, plans, every_part=False) or self._has_later_refs(now)
                self._remove(describe(graph, self._folder, now, State()), is_later)
                return
            state = now
            for share in self._shares:
                if share.moves_refs:
                    state = self._step(graph, *self._sides(share, state, copy, snapshot), state)
            writing.write(copy, now, state, "sentinel: undo")
            files = writing.difference(copy, snapshot)
            report = describe(graph, self._folder, now, state)
            report["unmerged"] = [{"name": name} for name in dict.fromkeys(self._left)]
            report["needs"] = self._needs(copy, now, state, files)
            own = copy.borrowed[0].path
            for name in objects.listing(Objects(copy.objects)):  # the blobs that the merge of an index wrote
                if not os.path.lexists(own / name):
                    self._outcome.targets.append(writing.object_target(own, name, (copy.objects / name).read_bytes()))
        self._outcome.targets += files.targets(self._folder, snapshot)
        self._outcome.reports.append(report)
        earlier = (each for share in self._shares if share.report for each in share.report["checkouts"])
        tops = {each["prefix"]: each["top"] for each in earlier if "top" in each}  # a separate git folder names none
        for change in report["checkouts"]:
            if change["prefix"] in tops:
                change.setdefault("top", tops[change["prefix"]])
        self._settle_work_trees(plans, now, state)

    def _settle_work_trees(self, plans: Sequence[Plan], now: State, state: State) -> None:
        """A linked work tree that a plan removed or brought back is ordinary files. One that it made goes or stays."""
        above = f"{self._folder}/worktrees"
        for share in self._shares:
            for path, name in share.names.items():
                if checkout_of(name) in now.checkouts:
                    self._outcome.owned.add(path)
                if checkout_of(name) and name == f"{checkout_of(name)}HEAD" and name in share.made:
                    self._own_all_in(os.path.dirname(path), plans)
                    if state.checkouts.keys() <= now.checkouts.keys():  # or another may come back with that folder
                        self._outcome.owned.add(above)
        for prefix in now.checkouts.keys() - state.checkouts.keys():
            path = str(self._folder / prefix)
            if any(f"{prefix}HEAD" in each.made for each in self._shares):
                self._outcome.targets.append({"action": "delete", "path": path})
            else:
                self._outcome.refreshed.update([path] if any(state.checkouts) else [path, above])

    def _sides(self, share: _Share, now: State, copy: Scratch, snapshot: Snapshot) -> tuple[State, State]:
        """The states before and after a plan. What it did not change is taken to have been as it is now."""
        if share.report:
            return _with(now, share.report, _BEFORE), _with(now, share.report, _AFTER)
        if share.removes_objects:
            raise GitError(_OBJECTS_REMOVED)
        sides, lost_indexes = [dict(snapshot.files), dict(snapshot.files)], []
        for path, name in share.names.items():
            if part_of(name) in LINKED and not snapshots.is_log(name) and not os.path.isdir(path):
                try:
                    _put_versions(sides, name, share.plan.read(path))
                except LookupError:
                    if name != f"{checkout_of(name)}index":
                        raise
                    lost_indexes.append(checkout_of(name))
        states = []
        for files in sides:
            with scratch(then := replace(snapshot, files=files), copy.borrowed) as other:
                states.append(read(other, then))
        # `git status` has replaced the index that the plan wrote. It is taken to have followed the plan's commits.
        for prefix in lost_indexes:
            commits = [state.checkouts[prefix].commit for state in states]
            if commits[_BEFORE] == commits[_AFTER]:
                raise LookupError(prefix)
            for side, state in enumerate(states):
                index = dict(state.checkouts[prefix].index)
                update(index, Graph(copy).changes(commits[1 - side], commits[side]))
                state.checkouts[prefix] = replace(state.checkouts[prefix], index=index)
        return states[_BEFORE], states[_AFTER]

    def _step(self, graph: Graph, before: State, after: State, now: State) -> State:
        merged = Merge(graph, now if self._force else after, before, now, "undo").run()
        wanted = merged.state.tips() - now.tips()
        if gone := wanted - graph.present(wanted).keys():
            raise self._pruned(f"the commit {min(gone)[:12]}")
        names = [each["name"] for each in merged.unmerged]
        in_the_way = [name for name in names if _is_in_the_way(graph, name, after, now)]
        if in_the_way and not (self._merge or self._force):
            in_the_way = [name for name in in_the_way if not name.endswith("HEAD")] or in_the_way
            raise Conflict(
                f"in {self._shown}, later work rests on {listed(in_the_way, 3, ref_name)}; "
                "--merge takes the changes out of the work tree and leaves the history"
            )
        self._left += names
        return merged.state

    def _needs(self, copy: Scratch, now: State, state: State, files: writing.Files) -> list[str]:
        """The objects that the result refers to. Raises Conflict if git has pruned one."""
        wanted = objects.Wanted(state.tips() - now.tips(), now.tips(), [*map(checkout_of, files.mtimes)])
        wanted.tips.update(*map(Graph(copy).parents, set(now.shallow) - set(state.shallow)))
        wanted.tips |= self._held_by_work_trees(now) - now.blobs()
        try:
            reached = objects.reachable(copy, wanted, partial=objects.is_partial(copy.borrowed))
        except GitError as error:
            raise self._pruned(f"what this needs: {error}") from None
        written = {name.replace("/", "") for name in objects.listing(Objects(copy.objects))}
        return sorted(Graph(copy).present(reached - now.blobs() - written))

    def _held_by_work_trees(self, now: State) -> set[str]:
        """The objects in the index and the reflog of each linked work tree that comes back."""
        held: dict[str, set[str]] = {}
        for share in self._shares:
            if not (share.report and share.moves_refs):
                continue
            for change in share.report["checkouts"]:
                prefix = change["prefix"]
                if not change["head"][_BEFORE]:
                    held.pop(prefix, None)
                elif not change["head"][_AFTER] and prefix not in now.checkouts:
                    log = share.plan.read(f"{self._folder}/{prefix}logs/HEAD")[_BEFORE]
                    entries = ",".join(pair[_BEFORE] for pair in change["index"].values())
                    held[prefix] = {*snapshots.ids_in(log or b""), *_BLOB.findall(entries)}
        return set().union(*held.values())

    def _pruned(self, what: str) -> Exception:
        """Objects that the plans themselves removed come back, but only after git has had its turn."""
        if any(share.removes_objects for share in self._shares):
            return GitError(_OBJECTS_REMOVED)
        return Conflict(f"in {self._shown}, git has since pruned {escape(what)}")

    def _remove(self, report: RepositoryReport, holds_later_work: bool) -> None:
        """A repository that the plans made goes whole, if it holds nothing later. Its packing does not count."""
        if self._force or not holds_later_work:
            report["removed"] = True
            self._outcome.reports.append(report)
        elif self._merge:
            self._outcome.remarks.append(f"Left as it is, as it holds later work: {self._shown}")
        else:
            raise Conflict(f"{self._shown} holds later work; --merge leaves it as it is")

    def _has_later_refs(self, now: State) -> bool:
        left = State(shallow=now.shallow)
        for share in reversed(self._shares):
            if share.report:
                left = _with(left, share.report, _AFTER)
            elif share.moves_refs:
                raise GitError("what the plan left is not known")
        return left != now

    def _has_later_files(self, making: _Share, plans: Sequence[Plan], *, every_part: bool) -> bool:
        """Whether a hook, the config or the like has been written since, as far as its time tells."""
        ran = {path: plan.ran_ns for plan in reversed(plans) for path in plan.chosen}
        with snapshots.opened(self._folder, "") as top:
            for name, info, _ in snapshots.walk(top, lambda name: every_part or part_of(name) == "other"):
                is_later = info.st_mtime_ns > ran.get(f"{self._folder}/{name}", making.plan.ran_ns)
                if is_later and not stat.S_ISDIR(info.st_mode) and os.path.basename(name) != "index":
                    return True
        return False


def _put_versions(sides: Sequence[dict[str, bytes]], name: str, versions: tuple[bytes | None, bytes | None]) -> None:
    """Give the files of before and after a plan their versions of one file."""
    for files, data in zip(sides, versions, strict=True):
        files.pop(name, None)
        if data is not None:
            files[name] = data
    before, after = versions
    if before is None and after and "packed-refs" in sides[_BEFORE]:  # a new ref may have been packed since
        line = re.escape(b"%b %b\n" % (after.strip(), os.fsencode(name)))
        sides[_BEFORE]["packed-refs"] = re.sub(line + rb"(\^\w+\n)?", b"", sides[_BEFORE]["packed-refs"])


def _is_in_the_way(graph: Graph, name: str, after: State, now: State) -> bool:
    """Whether a ref that has moved since the plan refuses the undo.

    It does not if it no longer holds the plan's commits, or if you have only checked out another branch.
    """
    prefix = name.removesuffix("HEAD")
    if prefix in now.checkouts and prefix in after.checkouts:
        left, checkout = after.checkouts[prefix], now.checkouts[prefix]
        return checkout.head == left.head and graph.is_ancestor(left.commit, checkout.commit)
    if name.startswith(BRANCHES) and name in after.refs:
        return graph.is_ancestor(after.resolve(after.refs[name]), now.resolve(f"ref: {name}"))
    return not name.startswith("refs/remotes/")


def _with(state: State, report: RepositoryReport, side: int) -> State:
    """The state with the values that a report has for one side."""
    state = state.copy()
    refs = report.get("refs", [])
    update(state.refs, {each["name"]: each["values"][side] for each in refs if "refs/" in each["name"]})
    if side == _BEFORE:
        state.shallow = [commit for commit in state.shallow if commit not in report.get("cut", ())]
    if "stash" in report:
        state.stash = report["stash"][side]
    for change in report.get("checkouts", []):
        prefix, now = change["prefix"], state.checkouts.get(change["prefix"], NO_CHECKOUT)
        if not change["head"][side]:
            state.checkouts.pop(prefix, None)
        elif prefix in state.checkouts or not all(change["head"]):
            index = dict(now.index) if all(change["head"]) else {}
            update(index, {path: entries[side] for path, entries in change.get("index", {}).items()})
            progress = change["progress"][side] if "progress" in change else now.progress
            state.checkouts[prefix] = Checkout(change["head"][side], change["commit"][side], index, progress)
    return state
