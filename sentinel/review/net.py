"""The net change of several undo operations: how the tree after them differs from the tree before.

Example: moving `c` back to `b` and then `b` back to `a` is one change, a move from `c` to `a`.
"""

from collections import defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from sentinel.engine.simulate.effects import Effect
from sentinel.review.entries import Entry


class Change(NamedTuple):
    effect: Effect
    indexes: list[int]  # no two changes share one


def net_changes(effects: Mapping[int, Effect]) -> list[Change]:
    top = Entry()
    done: dict[Entry, dict[str, list[int]]] = defaultdict(lambda: defaultdict(list))  # by verb
    removed: dict[str, list[int]] = {}  # by the path at the start

    def remove(gone: Entry) -> None:
        """What had been moved into it goes with it."""
        for entry in gone.walk():
            indexes = sorted((index for some in done.pop(entry, {}).values() for index in some), reverse=True)
            if entry.origin and indexes and (entry is gone or entry.has_moved):
                removed[entry.origin] = indexes
        gone.detach()

    for index, effect in effects.items():
        if effect.verb == "restore":
            Entry(None).attach(*top.place_for(effect.path))
        entry = top.find(effect.path)
        done[entry][effect.verb].append(index)
        if effect.verb == "delete":
            remove(entry)
        elif effect.destination:
            entry.attach(*top.place_for(effect.destination))

    changes = []
    for entry, verbs in done.items():
        moves, reverts = verbs["move"], verbs["revert"]
        if entry.origin is None:
            indexes = [*verbs["restore"], *reverts, *moves]
            replaced = removed.pop(entry.path, [])
            effect = effects[indexes[0]]._replace(path=entry.path, destination=None, replaces=False)
            changes.append(Change(effect._replace(verb="revert" if replaced else "restore"), [*indexes, *replaced]))
            continue
        overwrites = any(effects[index].replaces for index in moves)
        if moves and (entry.has_moved or overwrites):
            effect = effects[moves[0]]._replace(path=entry.origin, destination=entry.path, replaces=overwrites)
            changes.append(Change(effect, moves))
        if reverts:
            changes.append(Change(effects[reverts[0]]._replace(path=entry.path), reverts))
    for path, indexes in removed.items():
        changes.append(Change(effects[indexes[0]]._replace(verb="delete", path=path, destination=None), indexes))
    return sorted(changes, key=lambda change: change.indexes[0])
