"""Finding the kept versions of a path, under every name that leads there."""

import os
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from sentinel.engine.errands import peek
from sentinel.engine.nodes import Inodes
from sentinel.engine.simulate.script import weigh
from sentinel.engine.volumes import self_and_parents
from sentinel.protocol.locations import spellings
from sentinel.protocol.messages import KeptVersion
from sentinel.store.store import Store
from sentinel.store.versions import Version


class Found(NamedTuple):
    version: Version
    suffix: str = ""  # where the path lies inside it

    @property
    def slot(self) -> str:
        return self.version.slot + self.suffix


def former_names(path: str) -> set[str]:
    """A folder on the way may have become a link since. So each stretch from the top is resolved in turn."""
    typed, in_resolved_folder, _ = spellings(path)
    above = list(self_and_parents(os.path.dirname(typed))) if ".." not in path.split("/") else []
    return {in_resolved_folder, *(os.path.join(os.path.realpath(each), os.path.relpath(typed, each)) for each in above)}


def of(store: Store, path: str) -> list[Found]:
    """Oldest first. A final link is followed only if it has no versions of its own."""
    return _under(store, former_names(path)) or _under(store, {os.path.realpath(path)})


def listed(store: Store, path: str, claw_id: str | None) -> list[KeptVersion]:
    """Newest first, with those of what lay inside it. With `claw_id`, only what that Claw displaced."""
    inside = {
        version for name in {*former_names(path), os.path.realpath(path)} for version in store.versions.inside(name)
    }
    found = [*of(store, path), *map(Found, inside)]
    runs = {run.id: run for run in store.runs.among({each.version.owner for each in found})}
    persons = {each for each in runs if "by_person" in store.proposals.header(each)}
    versions = []
    for each in sorted(found, key=lambda each: each.version.number, reverse=True):
        if (run := runs.get(each.version.owner)) and claw_id in (None, run.claw_id):
            kind, size = None, each.version.size
            with suppress(OSError):
                node = Inodes().load(each.slot)
                kind, size = node.kind, weigh(node) if each.suffix else size
            where = each.version.path + each.suffix
            versions.append(
                KeptVersion(
                    path=where, kind=kind, size=size, displaced_at=run.ran_at, displaced_by=run.id, claw_id=run.claw_id
                )
            )
            if run.id in persons:
                versions[-1]["by_person"] = True
    return versions


def _under(store: Store, names: set[str]) -> list[Found]:
    resolved = cache(lambda folder: peek(os.path.realpath, folder, folder))  # another disk's may hang
    found = {
        Found(version, name.removeprefix(version.path)) for name in names for version in store.versions.holding(name)
    }
    for version in store.versions.named({part for name in names for part in name.split("/")}):
        folder, last = os.path.split(version.path)
        now = os.path.join(resolved(folder), last)
        found.update(Found(version, name.removeprefix(now)) for name in names if f"{name}/".startswith(f"{now}/"))
    return sorted(filter(_is_there, found), key=lambda each: each.version.number)


def _is_there(found: Found) -> bool:
    folder = os.path.dirname(found.slot)
    return not found.suffix or (os.path.realpath(folder) == folder and os.path.lexists(found.slot))
