"""Following entries through moves. It plays steps forwards over a tree of names, and reads no files."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from sentinel.engine.execute.steps import Displace, Move, Place, Step, Swap
from sentinel.history.operations import Operation
from sentinel.review.entries import Entry


class Names:
    def __init__(self, operations: Iterable[Operation] = ()) -> None:
        """Plays the operations, which must come oldest first."""
        self._top = Entry()
        self._in_slot: dict[str, Entry] = {}
        self._played: dict[int, tuple[Entry, Entry, str]] = {}  # by step: its entry, with its folder and name before
        self._displaced_by: dict[Entry, list[Operation]] = defaultdict(list)
        for operation in operations:
            for step in operation.steps:
                self.play(operation, step)

    def play(self, operation: Operation, step: Step) -> Entry:
        """Returns the entry that the step acted on."""
        if isinstance(step, Place):
            (self._in_slot.pop(step.slot, None) or Entry(None)).attach(*self._top.place_for(step.path))
        entry = self._top.find(step.path)
        self._played[id(step)] = entry, entry.parent, entry.name
        if isinstance(step, Displace) or (isinstance(step, Swap) and operation.effect.verb in ("copy", "move")):
            self._displaced_by[entry].append(operation)
        if isinstance(step, Move):
            entry.attach(*self._top.place_for(step.destination))
        elif isinstance(step, Displace):
            self._in_slot[step.slot] = entry.detach()
        return entry

    def displacers(self, operation: Operation) -> Iterator[Operation]:
        """The later operations that deleted its entry or a folder above it, or put another file in its place."""
        entry, passed = self._played[id(operation.steps[0])][0], set()
        while entry not in passed:
            passed.add(entry)
            yield from (each for each in self._displaced_by[entry] if each.order > operation.order)
            entry = entry.parent

    def take_back(self, operation: Operation) -> dict[str, str]:
        """Take back its moves, and return those of its paths that have other names by now. Call it newest first.

        The path at which it left its entry comes first.
        """
        names: dict[str, str] = {}
        for step in reversed(operation.steps):
            entry, folder, name = self._played[id(step)]
            if isinstance(step, Move):
                names.setdefault(step.destination, entry.path)
                entry.attach(folder, name)
            names.setdefault(step.path, entry.path)
        return {old: new for old, new in names.items() if old != new}
