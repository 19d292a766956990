"""The diff of every operation of a plan, taken during one simulation of the chosen part.

It outlasts its simulation, so that any operation's diff costs the same. It holds files by reference, and notes their
stamps to tell when it is out of date. Content that exists only in memory, such as the result of an edit, is compared at
once and let go.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

from sentinel.engine.actions.catalog import simulate
from sentinel.engine.nodes import Node
from sentinel.engine.readings import Info, look
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.engine.simulate.simulation import Simulation
from sentinel.merge import diff
from sentinel.protocol.messages import Change, Group, Lines
from sentinel.protocol.repeats import Repeats
from sentinel.review.amendments import Amended
from sentinel.review.hunk_edits import Cache
from sentinel.review.operation_diff import OperationDiff, Side, remark
from sentinel.review.repeats import File, find_repeats

_MOST_HELD = 16 << 20  # bytes of diffs. One that finds no room takes a new simulation, which holds from there on.
_MOST_GROUPED = 32 << 20  # bytes of hunks
_LARGEST_HELD = 1024  # bytes of one operation's content
_MOST_COUNTED, _MOST_BYTES_COUNTED = 20_000, 128 << 20  # a briefing must not wait for more

Stamp = tuple[str, int]  # a real path, and a hash of what lstat says of it


class PlanDiff:
    def __init__(
        self,
        requests: Sequence[Request[Any]],
        briefed: Sequence[Effect],
        split: Collection[int] = (),
        *,
        first_held: int = 0,
        focus: int | None = None,
    ) -> None:
        """The hunks of the operations in `split` are split. With a `focus`, only that one is kept, and whole."""
        self.operations: dict[int, OperationDiff] = {}
        self.problems: dict[int, str] = {}
        self._requests = requests
        self._briefed = briefed
        self._split = split
        self._first_held = first_held
        self._focus = focus
        self._told: dict[int, Change | None] = {}  # in place of an operation; None where there was no room
        self._compared: dict[int, tuple[Lines, File]] = {}
        self._as_proposed: set[int] = set()
        self._stamps: dict[int, tuple[Stamp, ...]] = {}
        self._reverts: dict[str, tuple[Side | None, list[int]]] = {}  # by path: the file before them, and their indexes
        self._net: dict[int, tuple[OperationDiff, list[int]]] = {}  # by the first of several reverts of one file
        self._room = _MOST_HELD
        self._room_to_group = _MOST_GROUPED

    def simulate(self, simulation: Simulation, index: int, amended: Amended | None = None) -> None:
        request, effect = amended.request if amended else self._requests[index], self._briefed[index]
        if request.by_claw or effect.verb == "purge" or self._focus not in (None, index):
            simulate(simulation, [(index, request)])
            return
        tree, path = simulation.script.tree, effect.destination or effect.path
        source = tree.resolve(effect.path).node if effect.destination else None
        if effect.destination and not effect.replaces:  # no content changes
            self._as_proposed.add(index)
            self._stamps[index] = tuple(_stamps(source, effect.path))
            if effect.path in self._reverts:
                self._reverts[path] = self._reverts.pop(effect.path)
            simulate(simulation, [(index, request)])
            return
        listed = effect.verb not in ("chmod", "mkdir")
        old = tree.resolve(path).node
        if not (amended or index in self._split or _has_other_names(old) or _has_other_names(source)):
            self._as_proposed.add(index)
        try:
            before = Side.of(old, request, listed=listed) if old else None
            self._stamps[index] = (*_stamps(old, path, listed), *(_stamps(source, effect.path) if source else ()))
            simulate(simulation, [(index, request)])
            if index in simulation.effects:
                after = Side.of(new, request, listed=listed) if (new := tree.resolve(path).node) else None
                effect = simulation.effects[index]
                operation = OperationDiff(index, request, effect, before, after, amended, index in self._split)
                self._keep(operation.compact())
                self._note_revert(path, operation)
        except OSError as error:
            self._told[index] = _unreadable(index, error)
            if index not in simulation.effects:
                simulate(simulation, [(index, request)])

    def change(self, index: int) -> Change | None:
        """Returns one operation's diff, or None if there was no room to hold it."""
        if index in self.problems:
            return remark(index, f"This cannot run now: {self.problems[index]}")
        if index in self._told:
            return self._told[index]
        try:
            return (
                self.operations.get(index) or OperationDiff(index, self._requests[index], self._briefed[index])
            ).change()
        except OSError as error:
            return _unreadable(index, error)

    def is_current(self, index: int) -> bool:
        return all(stamp == _stamp_now(path) for path, stamp in self._stamps.get(index, ()))

    def holds_alone(self, index: int) -> bool:
        """Whether it has that operation's diff as it was proposed, of a file that has no other name."""
        return index in self._as_proposed and index not in self.problems

    def repeats(self, rows: Sequence[Group], cache: Cache) -> tuple[list[Lines], Repeats | None]:
        """Counts and groups the changed lines. The files of a new tree have their row, so they come last of the odd."""
        lines, files = self._compare_all({index for row in rows if "folded" in row for index in row["indexes"]})
        if repeats := find_repeats(files, cache):
            in_trees = {index for row in rows if "tree" in row for index in row["indexes"]}
            repeats["odd"].sort(key=lambda each: each["index"] in in_trees)
        return lines, repeats

    def _compare_all(self, by_products: Collection[int]) -> tuple[list[Lines], list[File]]:
        """For each operation that changes a file's content. By-products would use up what can be counted."""
        most, room = _MOST_COUNTED, _MOST_BYTES_COUNTED
        compared = dict(self._compared)
        # A new file is a single hunk, which gains least from grouping, so those get the room that is left.
        for index, operation in sorted(self.operations.items(), key=lambda item: item[1].before is None):
            if operation.changes_a_file and index not in by_products:
                found, size = diff.Diff(), sum(content.size for content in operation.contents)
                if most and size <= min(room, 2 * diff.LARGEST):
                    most, room = most - 1, room - size
                    with suppress(OSError):
                        found = operation.compare()
                compared[index] = _lines(index, found), self._file(operation, found)
        for net, indexes in self._net.values():
            size = sum(content.size for content in net.contents)
            if size <= min(room, 2 * diff.LARGEST) and compared.keys() >= {*indexes}:
                room -= size
                with suppress(OSError):
                    if counts := net.compare().counts:
                        for index in indexes:
                            compared[index][0]["net"] = list(counts) if index == net.index else [0, 0]
        told = [
            compared[index] for index in sorted(compared) if index not in self.problems and index not in by_products
        ]
        return [lines for lines, _ in told], [file for _, file in told]

    def _file(self, operation: OperationDiff, found: diff.Diff) -> File:
        if (size := diff.weigh(found.hunks)) > self._room_to_group:
            return operation.file(None)
        self._room_to_group -= size
        return operation.file(found)

    def _note_revert(self, path: str, operation: OperationDiff) -> None:
        """An undo of several plans is briefed by its net change, so all its reverts of one file are counted as one."""
        if operation.effect.verb != "revert":
            self._reverts.pop(path, None)
            return
        before, indexes = self._reverts.setdefault(path, (operation.before, []))
        indexes.append(operation.index)
        if len(indexes) > 1:
            self._net[indexes[0]] = replace(operation, before=before), indexes

    def _keep(self, operation: OperationDiff) -> None:
        index = operation.index
        held = sum(len(piece) for content in operation.contents for piece in content.pieces if isinstance(piece, bytes))
        if self._focus is not None or (held <= _LARGEST_HELD and not operation.amended):
            self.operations[index] = operation
            return
        found, basis = operation.compare(), operation.basis
        self._compared[index] = _lines(index, found), replace(self._file(operation, found), basis=lambda: basis)
        self._told[index] = None
        if index >= self._first_held and (size := diff.weigh(found.hunks)) <= self._room:
            self._told[index], self._room = operation.change(found), self._room - size


def _lines(index: int, found: diff.Diff) -> Lines:
    added, removed = found.counts or (None, None)
    return Lines(index=index, added=added, removed=removed, hunks=len(found.hunks))


def _has_other_names(node: Node | None) -> bool:
    return bool(node and node.kind == "file" and node.info and node.info.st_nlink > 1)


def _unreadable(index: int, error: OSError) -> Change:
    return remark(index, f"It cannot be read: {error.strerror}")


def _stamps(node: Node | None, path: str, listed: bool = False) -> Iterator[Stamp]:
    """Yields the stamps of the files that a node was read from. If there is no node, that of the empty path."""
    if not (node and node.info):
        yield path, _stamp_now(path)
        return
    yield node.origin, _stamp(node.info)
    if listed and node.listing:
        yield from ((each.origin, _stamp(each.info)) for _, each in node.walk() if each.listing and each.info)


def _stamp(info: Info) -> int:
    return hash((info.st_ino, info.st_mode, info.st_size, info.st_mtime_ns, info.st_ctime_ns))


def _stamp_now(path: str) -> int:
    try:
        return _stamp(look(path))
    except OSError:
        return 0
