"""Following files through later moves, to the names that they have when their turn to be taken back comes."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from sentinel.engine.execute.steps import Displace, Move, Place, Step
from sentinel.history.deeds import Deed
from sentinel.review.entries import Entry


class Follower:
    def __init__(self, deeds: Iterable[Deed]) -> None:
        """Plays all of them, which must be oldest first."""
        self._top = Entry()
        self._seen: dict[int, tuple[Entry, Entry, str]] = {}  # by step: its entry, and where that was before it
        parked: dict[str, Entry] = {}
        for deed in deeds:
            for step in deed.steps:
                if isinstance(step, Place):
                    folder, name = self._top.place_for(step.path)
                    (parked.pop(step.slot, None) or Entry()).attach(folder, name)
                entry = self._top.find(step.path)
                self._seen[id(step)] = entry, entry.parent, entry.name
                if isinstance(step, Move):
                    entry.attach(*self._top.place_for(step.destination))
                elif isinstance(step, Displace):
                    parked[step.slot] = entry.detach()

    def take_back(self, steps: Sequence[Step]) -> tuple[list[Step], dict[str, str]]:
        """Call it latest first. Returns the steps under their present names, and the names that differ."""
        followed, renamed = [], {}
        for step in reversed(steps):
            entry, folder, name = self._seen[id(step)]
            if isinstance(step, Move):
                now: Step = replace(step, path=f"{folder.path}/{name}", destination=entry.path)
                renamed[step.destination] = entry.path
                entry.attach(folder, name)
            else:
                now = replace(step, path=entry.path)
            renamed.setdefault(step.path, now.path)
            followed.append(now)
        return followed[::-1], {old: new for old, new in renamed.items() if old != new}
