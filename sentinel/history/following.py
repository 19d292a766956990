"""Following files through later moves, to the names that they have when their turn to be taken back comes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from sentinel.engine.execute.steps import Displace, Move, Place, Swap
from sentinel.history.deeds import Deed
from sentinel.review.entries import Entry


class Follower:
    def __init__(self, deeds: Iterable[Deed]) -> None:
        """Plays all of them, which must be oldest first."""
        self._top = Entry()
        self._seen: dict[int, tuple[Entry, Entry, str]] = {}  # by step: its entry, and where that was before it
        self._ousted: dict[Entry, list[Deed]] = defaultdict(list)
        parked: dict[str, Entry] = {}
        for deed in deeds:
            for step in deed.steps:
                if isinstance(step, Place):
                    folder, name = self._top.place_for(step.path)
                    (parked.pop(step.slot, None) or Entry()).attach(folder, name)
                entry = self._top.find(step.path)
                self._seen[id(step)] = entry, entry.parent, entry.name
                if isinstance(step, Displace) or (isinstance(step, Swap) and deed.effect.verb in ("copy", "move")):
                    self._ousted[entry].append(deed)
                if isinstance(step, Move):
                    entry.attach(*self._top.place_for(step.destination))
                elif isinstance(step, Displace):
                    parked[step.slot] = entry.detach()

    def ousters(self, deed: Deed) -> Iterator[Deed]:
        """The later ones that have deleted its entry or a folder above it, or put another file in its place."""
        entry, passed = self._seen[id(deed.steps[0])][0], set()
        while entry not in passed:
            passed.add(entry)
            yield from (each for each in self._ousted[entry] if each.order > deed.order)
            entry = entry.parent

    def take_back(self, deed: Deed) -> dict[str, str]:
        """Call it latest first. Returns the present names of its paths, that of what it brought first."""
        names: dict[str, str] = {}
        for step in reversed(deed.steps):
            entry, folder, name = self._seen[id(step)]
            if isinstance(step, Move):
                names.setdefault(step.destination, entry.path)
                entry.attach(folder, name)
            names.setdefault(step.path, entry.path)
        return {old: new for old, new in names.items() if old != new}
