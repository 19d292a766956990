"""The operations that have run, loaded from the store with their steps.

An undo's operation continues the *chain* of the one that it takes back. A chain is known by its first operation, the
*root*. Its operations take turns: those of an even generation make the change, and those of an odd one take it back.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from sentinel.engine.actions.undo import MERGED
from sentinel.engine.execute.steps import (
    Append,
    Chmod,
    InPlace,
    Move,
    Rewrite,
    SetXattr,
    SlotStep,
    Step,
    Swap,
    Touch,
    coalesced_into,
)
from sentinel.engine.simulate.effects import Effect
from sentinel.history.paths import PathSet
from sentinel.store.records import Label, Record
from sentinel.store.runs import Run
from sentinel.store.store import Store

Root = tuple[str, int]  # a proposal's id, and the index of an operation in it
Order = tuple[int, int, int]


@dataclass(slots=True, eq=False)
class Operation:
    run: Run
    record: Record
    index: int
    label: Label
    effect: Effect
    all_steps: list[Step] = field(default_factory=list)
    steps: list[Step] = field(default_factory=list)  # without the implied ones, such as the making of a parent folder
    coalesced: "list[tuple[Operation, Step]] | None" = None  # the steps that ran as one with its own, in order
    linked: dict[int, bool] | None = None  # its hard-linked files by inode, each with whether it changed that in place
    # Not 0 for an implied step that stands as an operation of its own (see `cancelling`): its place before or after.
    offset: int = 0

    @property
    def is_implied(self) -> bool:
        return self.offset != 0

    @property
    def root(self) -> Root:
        if self.is_implied:  # all that make or prune one folder form a chain
            return self.effect.path, -1
        if self.label.root is None or self.label.root_index is None:
            return self.run.id, self.index
        return self.label.root, self.label.root_index

    @property
    def order(self) -> Order:
        return self.run.turn, self.index, self.offset

    @property
    def path(self) -> str:
        """The path of its file or folder afterwards. For a move, that is the destination."""
        return self.effect.destination or self.effect.path

    @property
    def paths(self) -> list[str]:
        """The paths that its steps changed."""
        return [step.path for step in self.steps] + [move.destination for move in self.moves]

    @property
    def moves(self) -> list[Move]:
        return [step for step in self.steps if isinstance(step, Move)]

    @property
    def was_merged(self) -> bool:
        return MERGED in self.effect.fingerprint

    @property
    def is_mergeable(self) -> bool:
        """Whether it only changed the content of a file."""
        return self.effect.verb == "append" or all(isinstance(step, Swap | Rewrite | Append) for step in self.steps)

    @property
    def only_sets_attributes(self) -> bool:
        return all(isinstance(step, Chmod | SetXattr | Touch) for step in self.steps)


class History:
    """Loads each operation once, so that operations can be told apart by identity."""

    def __init__(self, store: Store, *, steps: bool = True) -> None:
        self.store = store
        self._with_steps = steps
        self._loaded: dict[str, list[Operation]] = {}

    def of(self, runs: Collection[Run]) -> list[Operation]:
        missing = [run for run in runs if run.id not in self._loaded]
        for run, record, journal in self.store.runs.load(missing, journals=self._with_steps):
            self._loaded[run.id] = _operations(run, record, journal.steps if journal else [])
        return [operation for run in runs for operation in self._loaded.get(run.id, ())]

    def chains(self, ids: Collection[str]) -> dict[Root, list[Operation]]:
        """The chains of these proposals' operations, oldest first. The other chains of their undos are included."""
        chains = defaultdict(list)
        for operation in self.of(self.store.runs.families(ids)):
            chains[operation.root].append(operation)
        return chains

    def concerning(self, paths: Iterable[str], runs: Collection[Run]) -> list[Operation]:
        """All operations of those runs that name the paths, or the places to which they have moved."""
        if not runs:
            return []
        named, watched, found = self.store.runs.paths(runs), PathSet(paths), []
        for run in runs:
            if any(map(watched.overlaps, named[run.id])):
                for operation in self.of([run]):
                    found.append(operation)
                    for move in operation.moves:
                        if watched.overlaps(move.path):
                            watched.add(move.destination)
        return found


def _operations(run: Run, record: Record, steps: list[Step]) -> list[Operation]:
    labels, effects = record.body.labels, record.body.effects
    done = {at: Operation(run, record, at, labels[at], effects[at]) for at in record.outcome.having("done")}
    groups: dict[int, list[tuple[Operation, Step]]] = {}  # by the position of the step that did the work
    for step in steps:
        if not (operation := done.get(step.op)):
            continue
        operation.all_steps.append(step)
        if not getattr(step, "implied", False):
            operation.steps.append(step)
        if (at := coalesced_into(step)) is not None and (first := done.get(steps[at].op)):
            operation.coalesced = first.coalesced = groups.setdefault(at, [(first, steps[at])])
            operation.coalesced.append((operation, step))
        if linked := getattr(step, "linked", ()):
            operation.linked = (operation.linked or {}) | dict.fromkeys(linked, isinstance(step, Chmod | InPlace))
    return list(done.values())


def in_order(operations: Iterable[Operation]) -> list[Operation]:
    """Oldest first."""
    return sorted(operations, key=lambda operation: operation.order)


def are_opposite(one: Operation, other: Operation) -> bool:
    """Whether one of two operations of a chain makes the change that the other takes back."""
    return (one.label.generation - other.label.generation) % 2 == 1


def is_undone(operation: Operation, chain: list[Operation]) -> bool:
    return bool(chain) and are_opposite(chain[-1], operation)


def kept_slots(steps: Iterable[Step]) -> set[str]:
    """The slots of what these steps displaced."""
    return {step.keeps for step in steps if isinstance(step, SlotStep) and step.keeps}
