"""Undo: the plan that takes back what a committed one did."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from sentinel.engine.actions.catalog import DEFINITIONS
from sentinel.engine.actions.undo import Undo
from sentinel.engine.execute.steps import Place, SlotStep, Step, dump_step, load_step
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.engine.simulate.simulation import MAY_APPEAR
from sentinel.engine.volumes import lineage
from sentinel.protocol.errors import Conflict
from sentinel.protocol.text import short_id, show_path
from sentinel.store import states
from sentinel.store.records import Record
from sentinel.store.store import Store


class Latest(NamedTuple):
    """The last thing that happened to one operation: itself (generation 0), its undo (1), the undo of that (2)…"""

    generation: int
    effect: Effect
    steps: list[Step]


class Undos:
    def __init__(self, store: Store) -> None:
        self._store = store

    def plan(self, record: Record, only: Sequence[int] | None) -> dict[int, Request[Undo]]:
        """In the order to run, each by the index of the operation that it takes back."""
        states.require(record.header, "committed")
        family = self._store.proposals.family(record.id)
        latest, parents = self._replay(family)
        requests: dict[int, Request[Undo]] = {}
        obstacles = {} if only is None else _covered(record, set(only), latest)
        for index in sorted(range(len(record.body.labels)) if only is None else set(only), reverse=True):
            root_index = _root_index(record, index)
            if obstacle := _obstacle(record, index, latest.get(root_index)):
                obstacles[index] = f"{show_path(record.body.effects[index].path)} {obstacle}"
            else:
                requests[index] = _reversed(root_index, latest[root_index])
        if obstacles and (only is not None or not requests):
            raise Conflict.about(obstacles)
        if gone := self._out_of_reach(family, requests):
            raise Conflict.about(gone)
        # A folder that was made for an operation undone earlier goes when its last user does.
        vacated = {os.path.dirname(request.fields["path"]) for request in requests.values()}
        above = {folder for each in vacated for folder in lineage(each)}
        # Without its inode, it could not be told from a folder that was there before.
        left = {(step.path, step.inode) for root, step in parents if latest[root].generation % 2 and step.inode}
        requests[min(requests)].fields["prune"] += sorted((each for each in left if each[0] in above), reverse=True)
        return requests

    def _replay(self, family: str) -> tuple[dict[int, Latest], list[tuple[int, Place]]]:
        latest: dict[int, Latest] = {}
        parents = []
        for member in [family, *self._store.proposals.committed_undos(family)]:
            record, journal = self._store.proposals.record(member), self._store.proposals.journal(member)
            steps: dict[int, list[Step]] = defaultdict(list)
            for step in journal.steps if journal else ():
                steps[step.op].append(step)
                if isinstance(step, Place) and step.implied:
                    parents.append((_root_index(record, step.op), step))
            for index in record.outcome.having("done"):
                now = Latest(record.body.labels[index].generation, record.body.effects[index], steps[index])
                if now.generation >= latest.setdefault(_root_index(record, index), now).generation:
                    latest[_root_index(record, index)] = now
        return latest, [(root_index, step) for root_index, step in parents if root_index in latest]

    def _out_of_reach(self, family: str, requests: Mapping[int, Request[Undo]]) -> dict[int, str]:
        """A purged slot may still be on a disk that was away. It is litter all the same."""
        if undo := held_by_undos(self._store).get(family):
            return dict.fromkeys(requests, resolve_first(undo))
        members = (family, *self._store.proposals.committed_undos(family))
        slots = {version.slot for member in members for version in self._store.versions.of(member)}
        return {
            index: f"what was at {show_path(step.path)} is no longer kept: it was purged"
            for index, request in requests.items()
            for step in map(load_step, request.fields["steps"])
            if isinstance(step, SlotStep) and step.keeps and step.keeps not in slots
        }

    def outdated(self, record: Record, requests: Sequence[Request[Undo]]) -> dict[int, str]:
        """Operations of a waiting undo that another undo or a purge has overtaken."""
        family = self._store.proposals.family(record.id)
        done = {
            (label.root_index, label.generation)
            for other in map(self._store.proposals.record, self._store.proposals.committed_undos(family))
            for label in (other.body.labels[index] for index in other.outcome.having("done"))
        }
        return self._out_of_reach(family, dict(enumerate(requests))) | {
            index: overtaken(record.body.effects[index].path)
            for index, label in enumerate(record.body.labels)
            if (label.root_index, label.generation) in done
        }


def held_by_undos(store: Store) -> dict[str, str]:
    """The proposals whose slots a failed rollback of an undo may still need, each with that undo."""
    return {
        member: undo
        for family, undo in store.proposals.stuck_undos()
        for member in (family, *store.proposals.committed_undos(family))
    }


def overtaken(path: str) -> str:
    return f"another proposal has dealt with {show_path(path)} meanwhile"


def _root_index(record: Record, index: int) -> int:
    root_index = record.body.labels[index].root_index
    return index if root_index is None else root_index


def _obstacle(record: Record, index: int, latest: Latest | None) -> str | None:
    label = record.body.labels[index]
    if label.by_claw:
        return "was the Claw's own operation, which Sentinel cannot undo"
    if label.irreversible:
        return "was changed irreversibly"
    if record.outcome.statuses[index] != "done" or not latest or not latest.steps:
        return "was not changed"
    return "has already been undone" if (latest.generation - label.generation) % 2 else None


def resolve_first(undo_id: str) -> str:
    return f"first resolve the failed rollback of proposal {short_id(undo_id)}"


def _covered(record: Record, chosen: set[int], latest: dict[int, Latest]) -> dict[int, str]:
    """Chosen operations whose entry a later one, which is to stay, has taken away. Another may bear its name now."""
    takers: dict[str, int] = {}
    covered = {}
    for index in reversed(record.outcome.having("done")):
        label, effect = record.body.labels[index], record.body.effects[index]
        result = effect.destination or effect.path
        if label.by_claw or (latest[_root_index(record, index)].generation - label.generation) % 2:
            continue
        if index not in chosen:
            if effect.verb in ("move", "delete"):
                takers[effect.path] = index
            if effect.replaces and effect.verb not in ("write", "edit"):
                takers[result] = index
        elif effect.verb != "delete" and (taken := next((each for each in lineage(result) if each in takers), None)):
            covered[index] = f"{show_path(taken)} was taken away by operation {takers[taken]}; undo that one too"
    return covered


def _reversed(root_index: int, latest: Latest) -> Request[Undo]:
    effect = latest.effect
    appeared = effect.kind == MAY_APPEAR and any(isinstance(step, Place) for step in latest.steps)
    verb = "delete" if appeared else DEFINITIONS[effect.verb].undone_by
    fields = Undo(
        action="undo",
        verb="revert" if verb == "delete" and effect.replaces else verb,
        path=effect.destination or effect.path,
        kind="file" if effect.kind == MAY_APPEAR else effect.kind,
        inside=effect.inside,
        steps=[dump_step(step) for step in latest.steps if not getattr(step, "implied", False)],
        prune=[(step.path, 0) for step in reversed(latest.steps) if isinstance(step, Place) and step.implied],
        root_index=root_index,
        generation=latest.generation + 1,
    )
    if verb == "move":
        fields["destination"] = effect.path
    return Request(fields)
