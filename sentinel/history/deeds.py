"""A deed is an operation that has run. An undo's operation continues the chain of the one that it takes back."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from sentinel.engine.actions.undo import MERGED
from sentinel.engine.execute.steps import (
    Append,
    Chmod,
    Displace,
    InPlace,
    Move,
    Place,
    Rewrite,
    SlotStep,
    Step,
    Swap,
    folded_into,
)
from sentinel.engine.simulate.effects import Effect
from sentinel.engine.volumes import lineage
from sentinel.store.records import Label, Record
from sentinel.store.runs import Run
from sentinel.store.store import Store

Root = tuple[str, int]  # the proposal and the operation at the start of a chain


@dataclass(slots=True, eq=False)
class Deed:
    run: Run
    record: Record
    index: int
    label: Label
    effect: Effect
    steps: list[Step]  # those that an undo reverses
    parents: list[Place]  # the missing folders that it made
    pruned: list[Displace]  # and the emptied ones that it removed
    fold: "list[tuple[Deed, Step]] | None" = None  # the steps that were folded into one, that one first
    adjusted: tuple[
        tuple[Literal["outgoing", "incoming"], Chmod], ...
    ] = ()  # implied chmods, before and after its steps
    linked: dict[int, bool] | None = None  # its hard-linked files by inode, each with whether it changed that in place

    @property
    def root(self) -> Root:
        if self.label.root_index is None:
            return self.run.id, self.index
        return self.label.root or self.run.family or "", self.label.root_index

    @property
    def order(self) -> tuple[int, int]:
        return self.run.turn, self.index

    @property
    def paths(self) -> list[str]:
        """Those that it changed."""
        paths = [step.path for step in self.steps]
        return paths + [step.destination for step in self.steps if isinstance(step, Move)]

    @property
    def moves(self) -> list[Move]:
        return [step for step in self.steps if isinstance(step, Move)]

    @property
    def keeps(self) -> set[str]:
        """The slots of what it displaced."""
        return {step.keeps for step in self.steps if isinstance(step, SlotStep) and step.keeps}

    @property
    def edits(self) -> bool:
        """It is of a kind that a merge can take out."""
        return self.effect.verb == "append" or all(isinstance(step, Swap | Rewrite | Append) for step in self.steps)

    @property
    def only_sets_modes(self) -> bool:
        return all(isinstance(step, Chmod) for step in self.steps)


class Deeds:
    """Each is loaded once, so that deeds can be told apart by identity."""

    def __init__(self, store: Store, *, steps: bool = True) -> None:
        self._store = store
        self._steps = steps
        self._loaded: dict[str, list[Deed]] = {}

    def of(self, runs: Collection[Run]) -> list[Deed]:
        for run, record, journal in self._store.runs.load(
            [run for run in runs if run.id not in self._loaded], journals=self._steps
        ):
            labels, effects = record.body.labels, record.body.effects
            deeds = {
                at: Deed(run, record, at, labels[at], effects[at], [], [], []) for at in record.outcome.having("done")
            }
            steps, folds = journal.steps if journal else [], dict[int, list[tuple[Deed, Step]]]()
            for step in steps:
                if deed := deeds.get(step.op):
                    if (at := folded_into(step)) is not None and (head := deeds.get(steps[at].op)):
                        deed.fold = head.fold = folds.setdefault(at, [(head, steps[at])])
                        deed.fold.append((deed, step))
                    if not getattr(step, "implied", False):
                        deed.steps.append(step)
                    elif isinstance(step, Place):
                        deed.parents.append(step)
                    elif isinstance(step, Displace):
                        deed.pruned.append(step)
                    elif isinstance(step, Chmod):
                        deed.adjusted += (("incoming" if deed.steps else "outgoing", step),)
                    if linked := getattr(step, "linked", ()):
                        deed.linked = (deed.linked or {}) | dict.fromkeys(linked, isinstance(step, Chmod | InPlace))
            self._loaded[run.id] = list(deeds.values())
        return [deed for run in runs for deed in self._loaded.get(run.id, ())]

    def chains(self, ids: Collection[str]) -> dict[Root, list[Deed]]:
        """Every chain that these proposals have a part in, and some more. Each is oldest first."""
        chains = defaultdict(list)
        for deed in self.of(self._store.runs.families(ids)):
            chains[deed.root].append(deed)
        return chains

    def concerning(self, paths: Iterable[str], runs: Collection[Run]) -> list[Deed]:
        """All deeds of those runs that name the paths, or the places to which they have moved."""
        named, found = self._store.runs.paths(runs), []
        watched = Watched(paths if runs else ())
        for run in runs:
            if any(map(watched.overlaps, named[run.id])):
                for deed in self.of([run]):
                    found.append(deed)
                    for move in deed.moves:
                        if watched.overlaps(move.path):
                            watched.add(move.destination)
        return found


def are_opposite(one: Deed, other: Deed) -> bool:
    """Of two in one chain: one makes the change that the other takes back."""
    return (one.label.generation - other.label.generation) % 2 == 1


def is_undone(deed: Deed, chain: list[Deed]) -> bool:
    return bool(chain) and are_opposite(chain[-1], deed)


def heir(deed: Deed, chain: list[Deed]) -> Deed:
    """The deed of its chain whose slots now hold one side of its change.

    An undo takes over the slots of what it reverses, so that is the latest. But a merge leaves them where they are.
    """
    if not any(MERGED in each.effect.fingerprint for each in chain):
        return chain[-1]
    for later in chain[chain.index(deed) + 1 :]:
        if any(isinstance(step, SlotStep) and step.slot in deed.keeps for step in later.steps):
            deed = later
    return deed


class Watched:
    def __init__(self, paths: Iterable[str]) -> None:
        self._paths: set[str] = set()
        self._above: set[str] = set()
        for path in paths:
            self.add(path)

    def add(self, path: str) -> None:
        self._paths.add(path)
        if (parent := path.rpartition("/")[0] or "/") not in self._above:
            self._above.update(lineage(parent))

    def covers(self, path: str) -> bool:
        """It is one of them, or lies inside one."""
        return not self._paths.isdisjoint(lineage(path))

    def within(self, path: str) -> list[str]:
        """What is watched of it, by suffix."""
        if self.covers(path):
            return [""]
        inside = (each for each in self._paths if each.startswith(f"{path}/")) if path in self._above else ()
        return [each.removeprefix(path) for each in inside]

    def overlaps(self, path: str) -> bool:
        return path in self._above or self.covers(path)


class Overlaps:
    """Takes deeds oldest first, and tells on which earlier ones each rests."""

    def __init__(self, deeds: Iterable[Deed]) -> None:
        named = {path for deed in deeds for path in deed.paths}
        # For each parent folder, the folders on the way to it that some deed names. Most have none.
        self._holders = {
            parent: [folder for folder in lineage(parent or "/") if folder in named]
            for parent in {path.rpartition("/")[0] for path in named}
        }
        self._at: dict[str, list[Deed]] = defaultdict(list)
        self._inside: dict[str, list[Deed]] = defaultdict(list)
        self._linked: dict[int, list[tuple[Deed, bool]]] = defaultdict(list)
        self.dropped: set[Deed] = set()

    def add(self, deed: Deed) -> None:
        for path in deed.paths:
            self._at[path].append(deed)
            for folder in self._holders[path.rpartition("/")[0]]:
                self._inside[folder].append(deed)
        for inode, changes in (deed.linked or {}).items():
            self._linked[inode].append((deed, changes))

    def before(self, deed: Deed) -> set[Deed]:
        """The nearest ones. A folder's mode has no bearing on what happens inside it."""
        found: set[Deed] = set()
        for path in deed.paths:
            for folder in self._holders[path.rpartition("/")[0]]:
                found.update(self._latest(self._at[folder], modes=False)[-1:])
            found.update(same := self._latest(self._at[path], modes=True))
            if (inside := self._inside.get(path)) and not deed.only_sets_modes:
                limit = self._latest(self._at[path], modes=False)[-1:] if same else []
                found.update(self._since(inside, limit[0].order if limit else (0, 0)))
        for inode, changes in (deed.linked or {}).items():
            found.update(self._sharing(inode, changes))
        return found

    def at(self, paths: Iterable[str]) -> set[Deed]:
        """The latest at each of these very paths."""
        return {deed for path in paths for deed in self._latest(self._at[path], modes=True)}

    def _sharing(self, inode: int, changes: bool) -> Iterator[Deed]:
        """Two that only bring back names of one file have no bearing on each other."""
        for deed, changed in reversed(self._linked[inode]):
            if deed not in self.dropped and (changes or changed):
                yield deed
                if changed:
                    return

    def _latest(self, deeds: list[Deed], *, modes: bool) -> list[Deed]:
        while deeds and deeds[-1] in self.dropped:
            deeds.pop()
        for deed in reversed(deeds):
            if deed not in self.dropped and (modes or not deed.only_sets_modes):
                return [deed]
        return []

    def _since(self, deeds: list[Deed], limit: tuple[int, int]) -> Iterator[Deed]:
        for deed in reversed(deeds):
            if deed.order <= limit:
                return
            if deed not in self.dropped:
                yield deed
