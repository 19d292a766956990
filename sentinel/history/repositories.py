"""Going back in a repository. Its refs, index and objects go back by `git/going_back.py`, not file by file."""

from base64 import b64decode
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from sentinel.engine.execute.steps import Displace, Move, Place
from sentinel.engine.simulate.effects import Request
from sentinel.git import going_back
from sentinel.git.folders import holder_of, is_repository, part_of
from sentinel.history.changes import Side, changes
from sentinel.history.operations import History, Operation, in_order
from sentinel.history.paths import PathSet
from sentinel.merge.entries import is_within
from sentinel.review.repositories import reports_of
from sentinel.store.records import Story
from sentinel.store.runs import Run
from sentinel.store.store import Store

Reader = Callable[[str], tuple[bytes | None, bytes | None]]


class GitsPart(NamedTuple):
    """What git's rule has settled of an undo or a restore."""

    operations: set[Operation]  # which must not be taken back in any other way
    requests: list[Request[Any]]  # ordinary writes and deletions, which come first in the plan
    story: Story
    refreshed: Collection[Operation] = ()  # git has found no later work in what they wrote, whatever its bytes are
    # The git folders that go whole, each by the operation that began it. It goes once that has been taken back.
    removals: Mapping[Operation, str] = {}

    @property
    def has_work(self) -> bool:
        return bool(self.requests or self.removals)

    def undone(self) -> dict[str, list[int]]:
        """The indexes of its operations, by proposal. Those of a repository whose history stays do not count."""
        staying = [report["folder"] for report in self.story.get("repositories", ()) if report.get("unmerged")]
        indexes = defaultdict(list)
        for operation in in_order(self.operations):
            if not any(is_within(operation.path, folder) for folder in staying):
                indexes[operation.run.id].append(operation.index)
        return dict(indexes)


def take_back(
    history: History, chosen: Collection[Operation], *, inside: str = "", merge: bool = False, force: bool = False
) -> GitsPart:
    """Raises Conflict if later work is in the way. With `merge` that work stays, and with `force` it is replaced.

    Git's requests come first in the plan. So a repository that a chosen operation has since moved, to some place
    `inside` that folder, is changed where it lies today, and moved back afterwards.
    """
    by_run: dict[Run, set[Operation]] = defaultdict(set)
    for operation in chosen:
        if operation.steps:
            by_run[operation.run].add(operation)
    folders_moved = in_order([each for each in chosen if each.effect.kind == "folder" and each.moves])
    moves = [(each, move) for each in folders_moved for move in each.moves if is_within(each.path, inside)]
    folders = (each for each in chosen if each.effect.kind == "folder")
    deletions = [(each, step) for each in folders for step in each.steps if isinstance(step, Displace)]
    runs = {run: _Run(history, run, by_run[run], moves, deletions) for run in sorted(by_run, reverse=True)}
    kept = {folder: found for run in runs.values() for folder, found in run.kept.items()}
    places = {folder: place for folder, (_, place) in kept.items()}
    outcome = going_back.take_back([each.plan() for each in runs.values()], merge=merge, force=force, kept=places)
    owned = {
        operation
        for operation in chosen
        if (run := runs.get(operation.run))
        and all(outcome.owns(run.today(path)) for path in (operation.effect.path, operation.path))
    }
    refreshed = {each for each in chosen if each.path in outcome.refreshed}
    removed = {report["folder"] for report in outcome.reports if report.get("removed")}
    removals = {}
    for folder in outcome.made:
        there = in_order(each for run in runs.values() for each in run.operations_in(folder))
        # Another folder may have been moved away from that path first.
        first = next((each for each in there if runs[each.run].makes(each, folder)), there[0])
        if folder in removed:
            removals[first] = runs[first.run].then(folder)
        elif folder in kept and kept[folder][0] not in owned:  # it comes back first, and goes whole with its mkdir
            owned.discard(first)
            refreshed.add(first)
        else:
            continue
        # What was moved in from outside has to go back there as it was.
        moved_in = PathSet(each.path for each in there if each not in owned and each.moves)
        owned -= {each for each in there if moved_in.covers(each.path)}
    return _part(outcome, owned)._replace(refreshed=refreshed, removals=removals)


def put_back(path: str, read: Reader) -> GitsPart | None:
    """For a restore of one file, which `read` gives as it was and as it is. None unless it is a ref or an index."""
    outcome = going_back.take_back([going_back.Plan([path], [], [], 0, read)], merge=False, force=True)
    return _part(outcome, set()) if outcome.owns(path) else None


def for_a_copy(operations: Collection[Operation], copied: PathSet) -> GitsPart:
    """A repository in a copy of the past keeps today's refs and objects, since only those are known to fit together."""
    is_copied_whole = cache(lambda folder: copied.covers(folder) and is_repository(Path(folder)))
    staying = set()
    for operation in operations:
        if (holder := holder_of(operation.path)) and is_copied_whole(holder[0]):
            part = part_of(holder[1])
            if part != "other" and (part, operation.effect.verb) != ("objects", "delete"):
                staying.add(operation)
    return GitsPart(staying, [], Story(remarks=["Git's history in the copy is today's"] if staying else []))


class _Run:
    """Restates a run for `git/going_back.py`, with each of its repositories at the path that it has today."""

    def __init__(
        self,
        history: History,
        run: Run,
        chosen: set[Operation],
        moves: Sequence[tuple[Operation, Move]],
        deletions: Sequence[tuple[Operation, Displace]],
    ) -> None:
        self._store, self._run, self._chosen, self._operations = history.store, run, chosen, history.of([run])
        body = self._operations[0].record.body
        self._reports = reports_of(body.draft, body.trusted, body.story)
        self._moved: dict[str, str] = {}  # git folders, each with its path today
        self.kept: dict[str, tuple[Operation, str]] = {}  # those that were deleted: by what, and where they are kept
        for folder in (report["folder"] for report in self._reports):
            last = max((each.order for each in chosen if is_within(each.path, folder)), default=None)
            today = folder
            for operation, move in moves:
                if last and operation.order > last and is_within(today, move.path):
                    today = move.destination + today.removeprefix(move.path)
            for operation, step in deletions:
                place = step.slot + today.removeprefix(step.path)
                if is_within(today, step.path) and not is_repository(Path(today)) and is_repository(Path(place)):
                    self.kept[folder] = operation, place
            if today != folder and is_repository(Path(today)):
                self._moved[folder] = today

    def today(self, path: str) -> str:
        for then, now in self._moved.items():
            if is_within(path, then):
                return now + path.removeprefix(then)
        return path

    def then(self, folder: str) -> str:
        return next((then for then, now in self._moved.items() if now == folder), folder)

    def makes(self, operation: Operation, folder: str) -> bool:
        return any(isinstance(step, Place) and self.today(step.path) == folder for step in operation.all_steps)

    def operations_in(self, folder: str) -> list[Operation]:
        return [each for each in self._chosen if any(is_within(self.today(path), folder) for path in each.paths)]

    def plan(self) -> going_back.Plan:
        today, chosen = self.today, self._chosen
        return going_back.Plan(
            chosen={today(path) for each in chosen for path in each.paths},
            others={today(path) for each in self._operations if each not in chosen for path in each.paths},
            reports=[{**report, "folder": today(report["folder"])} for report in self._reports],
            ran_ns=int(datetime.fromisoformat(self._run.ran_at).timestamp() * 1e9),
            read=_reader(self._store, self._run),
            made={today(each.path) for each in chosen if all(isinstance(step, Place) for step in each.steps)},
        )


def _reader(store: Store, run: Run) -> Reader:
    @cache
    def sides() -> tuple[dict[str, Side], dict[str, Side]]:
        found = changes(store, run)
        before = {change.before.path: change.before for change in found if change.before}
        return before, {change.after.path: change.after for change in found if change.after}

    def content(side: Side | None) -> bytes | None:
        if side and side.content is None:
            raise LookupError(side.path)
        return side.content.read() if side and side.content is not None else None

    def read(path: str) -> tuple[bytes | None, bytes | None]:
        before, after = sides()
        return content(before.get(path)), content(after.get(path))

    return read


def _part(outcome: going_back.Outcome, operations: set[Operation]) -> GitsPart:
    requests: list[Request[Any]] = []
    for target in outcome.targets:
        fields = dict(target)
        content = b64decode(fields.pop("content_base64")) if "content_base64" in fields else None
        requests.append(Request(fields, content))
    story = Story(remarks=outcome.remarks)
    if outcome.reports:
        story["repositories"] = outcome.reports
    return GitsPart(operations, requests, story)
