"""The plans that Sentinel writes itself, from what it has kept: undo, restore and purge."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from sentinel.engine.execute.steps import Place, SlotStep, Step, dump_step, load_step
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.engine.simulate.simulation import MAY_APPEAR
from sentinel.engine.volumes import lineage
from sentinel.protocol.errors import Conflict
from sentinel.protocol.locations import spellings
from sentinel.protocol.text import short_id, show_path
from sentinel.store import states
from sentinel.store.proposals import Ledger
from sentinel.store.records import Record, timestamp
from sentinel.store.versions import Shelf

_COMMITTED = "owner IN (SELECT id FROM proposals WHERE id = owner AND state = 'committed')"


class Latest(NamedTuple):
    """The last thing that happened to one operation: itself (generation 0), its undo (1), the undo of that (2)…"""

    generation: int
    effect: Effect
    steps: list[Step]


class History:
    def __init__(self, ledger: Ledger, shelf: Shelf) -> None:
        self._ledger = ledger
        self._shelf = shelf

    def family(self, proposal_id: str) -> str:
        """The proposal at the start of its chain of undos."""
        return self._ledger.store.value("SELECT family FROM proposals WHERE id = ?", proposal_id) or proposal_id

    def undo(self, record: Record, only: Sequence[int] | None) -> dict[int, Request]:
        """In the order to run, each by the index of the operation that it takes back."""
        states.require(record.header, "committed")
        family = self.family(record.id)
        latest, parents = self._replay(family)
        requests: dict[int, Request] = {}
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
        vacated = {os.path.dirname(request["path"]) for request in requests.values()}
        above = {folder for each in vacated for folder in lineage(each)}
        # Without its inode, it could not be told from a folder that was there before.
        left = {(step.path, step.inode) for root, step in parents if latest[root].generation % 2 and step.inode}
        requests[min(requests)]["prune"] += sorted((each for each in left if each[0] in above), reverse=True)
        return requests

    def _replay(self, family: str) -> tuple[dict[int, Latest], list[tuple[int, Place]]]:
        latest: dict[int, Latest] = {}
        parents = []
        for member in [family, *self._committed_undos(family)]:
            record, journal = self._ledger.record(member), self._ledger.journal(member)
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

    def _committed_undos(self, family: str) -> list[str]:
        return self._ledger.store.column("SELECT id FROM proposals WHERE family = ? AND +state = 'committed'", family)

    def _held(self) -> dict[str, str]:
        """The proposals whose slots a failed rollback of an undo may still need, each with that undo."""
        stuck = "SELECT family, id FROM proposals WHERE state = 'rollback_failed' AND family NOT NULL"
        return {
            member: undo
            for family, undo in self._ledger.store.rows(stuck)
            for member in (family, *self._committed_undos(family))
        }

    def _out_of_reach(self, family: str, requests: Mapping[int, Request]) -> dict[int, str]:
        """A purged slot may still be on a disk that was away. It is litter all the same."""
        if undo := self._held().get(family):
            return dict.fromkeys(requests, _resolve_first(undo))
        members = (family, *self._committed_undos(family))
        slots = {kept.slot for member in members for kept in self._shelf.kept("WHERE owner = ?", member)}
        return {
            index: f"what was at {show_path(step.path)} is no longer kept: it was purged"
            for index, request in requests.items()
            for step in map(load_step, request["steps"])
            if isinstance(step, SlotStep) and step.keeps and step.keeps not in slots
        }

    def restore(self, path: str, to: str | None, from_id: str | None) -> Request:
        name = os.path.basename(path.rstrip("/"))
        for resolved in spellings(path)[1:]:
            ways = [os.fsencode(each) for each in lineage(resolved)]
            clauses = f"WHERE successor NOT NULL AND path IN ({','.join('?' * len(ways))}) ORDER BY rowid DESC"
            for kept in self._shelf.kept(clauses, *ways):
                slot = kept.slot + resolved.removeprefix(kept.path)
                inside = os.path.realpath(os.path.dirname(slot)) == os.path.dirname(slot) and os.path.lexists(slot)
                if from_id in (None, kept.owner) and (resolved == kept.path or inside):
                    destination = to + name if to and to.endswith("/") else to or resolved
                    successor = kept.successor if to is None and resolved == kept.path else None
                    return Request(action="restore", path=destination, slot=slot, successor=successor or {})
        raise Conflict(f"no earlier version of {show_path(path)} is kept")

    def purge(self, ids: Sequence[str] | None, older_than_days: float | None) -> list[Request]:
        for proposal_id in ids or ():
            states.require(self._ledger.header(proposal_id), "committed")
        before = timestamp(datetime.now(UTC) - timedelta(days=older_than_days or 0))
        if ids is None:
            found = self._shelf.kept(f"WHERE since <= ? AND {_COMMITTED}", before)
        else:
            clauses = "WHERE owner = ? AND since <= ?"
            found = [kept for owner in dict.fromkeys(ids) for kept in self._shelf.kept(clauses, owner, before)]
        held = self._held()
        if undo := next((held[owner] for owner in ids or () if owner in held), None):
            raise Conflict(_resolve_first(undo))
        if not (found := [kept for kept in found if kept.owner not in held]):
            raise Conflict("nothing that is kept for undo matches, so there is nothing to purge")
        return [
            Request(action="purge", path=kept.path, slot=kept.slot, size=kept.size, owner=kept.owner, reversible=False)
            for kept in found
        ]

    def outdated(self, record: Record, requests: Sequence[Request]) -> dict[int, str]:
        """Operations of Sentinel's own plans that another undo or purge has overtaken."""
        gone: dict[int, str] = {}
        if record.header["undoes"]:
            family = self.family(record.id)
            gone = self._out_of_reach(family, dict(enumerate(requests)))
            done = {
                (label.root_index, label.generation)
                for other in map(self._ledger.record, self._committed_undos(family))
                for label in (other.body.labels[index] for index in other.outcome.having("done"))
            }
            overtaken = [(label.root_index, label.generation) in done for label in record.body.labels]
        elif record.body.effects[0].verb == "purge" and not record.body.labels[0].by_claw:
            owners = {request["owner"] for request in requests}.difference(self._held())
            still = {(kept.owner, kept.slot) for owner in owners for kept in self._shelf.kept("WHERE owner = ?", owner)}
            overtaken = [(request["owner"], request["slot"]) not in still for request in requests]
        else:
            return {}
        return gone | {
            index: f"another proposal has dealt with {show_path(record.body.effects[index].path)} meanwhile"
            for index, late in enumerate(overtaken)
            if late
        }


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


def _resolve_first(undo_id: str) -> str:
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


def _reversed(root_index: int, latest: Latest) -> Request:
    effect = latest.effect
    adds = effect.verb in ("copy", "create", "mkdir", "symlink", "restore") or (
        effect.kind == MAY_APPEAR and any(isinstance(step, Place) for step in latest.steps)
    )
    verb = {"move": "move", "delete": "restore"}.get(
        effect.verb, "delete" if adds and not effect.replaces else "revert"
    )
    request = Request(
        action="undo",
        verb=verb,
        path=effect.destination or effect.path,
        kind="file" if effect.kind == MAY_APPEAR else effect.kind,
        inside=effect.inside,
        steps=[dump_step(step) for step in latest.steps if not getattr(step, "implied", False)],
        prune=[(step.path, 0) for step in reversed(latest.steps) if isinstance(step, Place) and step.implied],
        root_index=root_index,
        generation=latest.generation + 1,
    )
    if verb == "move":
        request["destination"] = effect.path
    return request
