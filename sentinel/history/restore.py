"""Restore: the plan that copies one kept version back."""

import os

from sentinel.engine.actions.moving import Restore
from sentinel.engine.simulate.effects import Request
from sentinel.protocol.errors import Conflict
from sentinel.protocol.locations import spellings
from sentinel.protocol.text import show_path
from sentinel.store.store import Store


def plan(store: Store, path: str, to: str | None, from_id: str | None) -> Request[Restore]:
    name = os.path.basename(path.rstrip("/"))
    for resolved in spellings(path)[1:]:
        for version in reversed(store.versions.holding(resolved)):
            slot = version.slot + resolved.removeprefix(version.path)
            inside = os.path.realpath(os.path.dirname(slot)) == os.path.dirname(slot) and os.path.lexists(slot)
            if from_id in (None, version.owner) and (resolved == version.path or inside):
                destination = to + name if to and to.endswith("/") else to or resolved
                successor = version.successor if to is None and resolved == version.path else None
                return Request(Restore(action="restore", path=destination, slot=slot, successor=successor or {}))
    raise Conflict(f"no earlier version of {show_path(path)} is kept")
