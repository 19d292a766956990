"""Advancing the base by the changes that a merge has carried over.

For a proposal, which of them are carried over is known only later. So they are noted as rows, each with the numbers
of the operations that it depends on. A change that both sides had made already depends on none. Rows name entries by
their ids, which stay valid if a sync moves things meanwhile.
"""

import stat
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal, TypedDict

from sentinel.merge.entries import with_ancestors
from sentinel.merge.trees import Key, Merge, Place, merge_entries
from sentinel_client.drafts import files
from sentinel_client.drafts.base import Base
from sentinel_client.drafts.comparison import Comparison
from sentinel_client.drafts.contents import Content, merge_contents
from sentinel_client.drafts.recorded import ROOT_ID, UNSTAMPED, Recorded, from_row, new_id

_ABOUT_GROUPS = {"copy", "group", "regroup"}


@dataclass
class Numbers:
    """The numbers of the operations that place, remove and change each entry."""

    placed: list[tuple[int, Key, Place]] = field(default_factory=list)
    removed: dict[Key, int] = field(default_factory=dict)
    changed: dict[Key, list[int]] = field(default_factory=lambda: defaultdict(list))


class Rows(TypedDict):
    paths: list[tuple[int, str]]  # where the base had each entry
    places: list[tuple[list[int], int, int, str]]  # the operations, the entry, its folder and its name
    removals: list[tuple[list[int], int]]
    states: list[tuple[list[int], list[Any]]]  # the operations, and the entry as it is to be recorded


def rows_of(
    comparison: Comparison, merge: Merge, wanted: Literal["drafted", "real"], numbers: Numbers
) -> tuple[Rows, dict[Key, int]]:
    """Note how the base is to advance by a merge.

    `wanted` names the side whose changes the merge carries over. Returns the rows, and the id of each entry.
    """
    base, first = comparison.base, new_id()
    ids = {key: base.entries[key].id for key in merge.base if key in base.entries}
    rows = Rows(paths=[(identity, key) for key, identity in ids.items()], places=[], removals=[], states=[])
    ids[""] = ROOT_ID
    # The merge may have had a base for an entry from a commit, which the record lacks so far.
    new = merge.wanted.keys() - ids.keys() - (merge.base.keys() & comparison.leave)
    ids |= {key: first + number for number, key in enumerate(merge.wanted) if key in new}
    for number, key, (folder, name) in numbers.placed:
        if key in ids and folder in ids:
            rows["places"].append(([number], ids[key], ids[folder], name))
    placed = {key: number for number, key, _ in numbers.placed}
    # The base of a conflict stays, so its folders do too. Otherwise it would be no conflict next time. A forced one
    # stays until it has landed.
    forced = with_ancestors(placed.keys() - merge.now.keys()) - numbers.removed.keys()
    for key in merge.base.keys() & ids.keys() - merge.wanted.keys() - with_ancestors(merge.held) - forced:
        rows["removals"].append(([numbers.removed[key]] if key in numbers.removed else [], ids[key]))
    for key, version in merge.wanted.items():
        if key in merge.held or key not in ids:
            continue
        if key not in placed and (key in new or merge.base[key].place != version.place):
            rows["places"].append(([], ids[key], ids.get(version.place[0], -1), version.place[1]))
        if state := _state(comparison, merge, wanted, key, ids[key]):
            changes, making = numbers.changed.get(key, []), [placed[key]] if key in placed else []
            if state.is_folder and key not in merge.base and changes != making:
                rows["states"].append((making, list(_unfinished(merge, key, state))))
            rows["states"].append((changes, list(state)))
    return rows, ids


def _unfinished(merge: Merge, key: Key, state: Recorded) -> Recorded:
    """Record a new folder as it is before it gets its mode and time. What it holds can land without those."""
    if now := merge.now.get(key):
        state = state._replace(mode=stat.S_IFDIR | (now.entry.mode or 0), xattrs=now.entry.xattrs)
    else:
        state = state._replace(mode=state.mode | stat.S_IRWXU)
    return state._replace(mtime_ns=0, real=None, drafted=UNSTAMPED)


def _state(
    comparison: Comparison, merge: Merge, wanted: Literal["drafted", "real"], key: Key, identity: int
) -> Recorded | None:
    """Record an entry as the wanted side has it. Returns None if the base has that already."""
    version, old = merge.wanted[key], comparison.base.entries.get(key)
    entry, found = version.entry, (comparison.in_draft if wanted == "drafted" else comparison.in_real).get(version.path)
    if not found or entry.mode is None:
        return None
    is_unlike_its_file = wanted == "drafted" and (
        version.path in comparison.busy or version.path in comparison.retagged
    )
    stamp = UNSTAMPED if is_unlike_its_file else files.stamp_of(found.info)
    if old and getattr(old, wanted) == stamp != UNSTAMPED:
        return None
    group: int | None = found.info.st_gid
    is_group_unsure = entry.is_folder or not _ABOUT_GROUPS.isdisjoint(comparison.marks.get(version.path, ()))
    if wanted == "drafted" and old and is_group_unsure and version.path not in comparison.regrouped:
        group = old.group  # the draft's does not land
    mode = entry.kind | entry.mode
    state = Recorded(identity, mode, entry.size, entry.mtime_ns, None, xattrs=entry.xattrs, group=group)
    now = merge.now.get(key)
    if wanted == "real":
        state = state._replace(real=stamp, drafted=UNSTAMPED)
        if old and now and now.path in comparison.in_draft and now.entry.mtime_ns == old.mtime_ns:
            state = state._replace(mtime_ns=old.mtime_ns)  # the draft's entry may keep it, and no command has set it
    else:
        real = comparison.in_real.get(now.path) if now and now.entry.is_like(entry) else None
        state = state._replace(real=files.stamp_of(real.info) if real else None, drafted=stamp)
    if old and entry.is_folder and key == version.path and comparison.copy_of(key) is None:
        state = state._replace(drafted=old.drafted)  # a layer may have it only as the way to something else
    state = comparison.base.with_content(state, entry.content)
    if wanted == "drafted" and isinstance(entry.content, Content):  # the draft's file may change before this counts
        state = state._replace(digest=entry.content.digest())
    return state


def advance_at_once(base: Base, rows: Rows) -> None:
    """Apply the rows that depend on no operation, and take them out.

    If they waited for the proposal's outcome, they would overwrite what a sync has recorded meanwhile.
    """
    paths, later = dict(rows["paths"]), []
    if not (all(row[0] for row in rows["places"]) and all(row[0] for row in rows["removals"])):
        paths = advance(base, rows, lambda _: False)
        rows["paths"] = list(paths.items())
        rows["places"] = [row for row in rows["places"] if row[0] or row[1] not in paths]
    for numbers, row in rows["states"]:
        if numbers or row[0] not in paths:
            later.append((numbers, row))
        else:
            base.entries[paths[row[0]]] = from_row(row)
            base.is_saved = False
    rows["states"] = later


def add_what_was_synced(base: Base, earlier: Base, rows: Rows) -> None:
    """Merge into the rows what syncs have added to the base since it was `earlier`. Both sides have that by now.

    Example: a proposal is merged with your line, and a sync brings the line into the draft while the proposal waits.
    If the base forgot the line at the landing, a command that removes it would have changed nothing.
    """
    hints = dict(rows["paths"])
    paths = base.entries.locate(hints)
    for _, row in rows["states"]:
        if row[0] not in paths or not (old := earlier.entries.get(hints[row[0]])):
            continue
        now, state = base.entries[paths[row[0]]], from_row(list(row))
        if now.real == old.real:
            continue
        landed = base.entry_of(state)
        entry = merge_entries(base.entry_of(old), landed, base.entry_of(now), merge_contents)[0]
        if entry.mode is not None and not entry.is_like(landed):
            size = entry.content.size if isinstance(entry.content, Content) else state.size
            state = state._replace(mode=entry.kind | entry.mode, size=size, xattrs=entry.xattrs)
            state = base.with_content(state._replace(real=None, drafted=state.drafted and UNSTAMPED), entry.content)
        row[:] = state if now.group == old.group else state._replace(group=now.group)


def advance(base: Base, rows: Rows, is_carried: Callable[[int], bool]) -> dict[int, str]:
    """Apply the rows whose operations were all carried out. Returns the new path of each entry, by its id."""
    moves = {row[1]: (row[2], row[3]) for row in rows["places"] if all(map(is_carried, row[0]))}
    removed = {identity for numbers, identity in rows["removals"] if all(map(is_carried, numbers))}
    states = {row[0]: from_row(row) for numbers, row in rows["states"] if all(map(is_carried, numbers))}
    base.is_saved = False
    return base.entries.rearrange(base.entries.locate(dict(rows["paths"])), states, moves, removed)
