"""Purge: the plan that destroys what is kept for undo.

It has one operation for each kept item. An item is all that one proposal keeps of one path: the version that it
displaced there, the text that it wrote, and the person's amendments. Drafts and old records are items too.
"""

import math
import os
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta

from sentinel.engine.actions.removing import Purge
from sentinel.engine.execute.litter import Litter
from sentinel.engine.simulate.effects import Request
from sentinel.engine.volumes import self_and_parents
from sentinel.history import drafts, versions
from sentinel.history.reach import held_by_undos, overtaken, resolve_first
from sentinel.merge.entries import is_within
from sentinel.protocol import params
from sentinel.protocol.errors import Conflict
from sentinel.protocol.messages import timestamp
from sentinel.protocol.text import escape, short_id, show_path
from sentinel.store import states
from sentinel.store.records import Record
from sentinel.store.store import Store


def plan(store: Store, asked: params.Purge) -> list[Request[Purge]]:
    moment = datetime.now(UTC) - timedelta(days=asked.older_than_days or 0)
    before = timestamp(moment)
    held = held_by_undos(store)
    for proposal_id in asked.ids or ():
        states.require(store.proposals.header(proposal_id), *states.FINISHED)
        if proposal_id in held:
            raise Conflict(resolve_first(held[proposal_id]))

    def is_meant(proposal_id: str) -> bool:
        return proposal_id not in held and (asked.ids is None or proposal_id in asked.ids)

    owners = dict.fromkeys([*store.versions.owners(before, asked.ids), *store.amendments.owners(before)])
    items = [item for owner in filter(is_meant, owners) for item in _items(store, owner)]
    if asked.path:
        items = _holding(store, asked.path, items)
    else:
        items += drafts.items(store.drafts, int(moment.timestamp() * 1e9), asked.ids)
    if asked.history and (records := list(filter(is_meant, store.runs.finished_before(before)))):
        items.append(Purge(action="purge", path=store.path, slot="", size=0, owner="", records=records))
    if not items:
        elsewhere = "".join(f". {remark}" for remark in _out_of_reach(store, asked.path)) if asked.path else ""
        raise Conflict(f"nothing that is kept for undo matches, so there is nothing to purge{elsewhere}")
    return [Request(item, irreversible=True) for item in items]


def remarks(store: Store, asked: params.Purge, requests: Sequence[Request[Purge]]) -> list[str]:
    """For the briefing of a purge by path: where it takes more than that path, and where it does not look."""
    if not asked.path:
        return []
    names = _names(store, asked.path)
    paths = dict.fromkeys(request.fields["path"] for request in requests)
    notes = [
        f"{show_path(path)} was kept as one folder, so all of it goes with {show_path(asked.path)}"
        for path in paths
        if any(name.startswith(f"{path}/") for name in names)
    ]
    return [*notes, *_out_of_reach(store, asked.path)]


def _out_of_reach(store: Store, path: str) -> Iterator[str]:
    if any(store.drafts.glob("[!.]*")):
        yield "Drafts may hold copies too, and stay: see `sentinel draft list`"
    for state in ("pending", "awaiting_claw", "rollback_failed"):
        for header in store.proposals.search(path=path, limit=1, state=state):
            if header["operation_type"] != "purge":
                yield f"Proposal {short_id(header['id'])} is {state}, and may hold a copy until it is settled"


def _names(store: Store, path: str) -> dict[str, float]:
    """The path, and the names from which plans have moved things to it. Each has the last turn in which it counts.

    Example: the plan of turn 7 renamed `.env` to `prod.env`. For `prod.env`, this adds `.env` up to turn 7.
    """
    # The turn and index of the move that left each name. Only earlier moves lead further back, so the search ends.
    left_at: dict[str, tuple[float, int]] = dict.fromkeys(
        [*versions.former_names(path), os.path.realpath(path)], (math.inf, 0)
    )
    waiting = list(left_at)
    for name in waiting:
        headers = store.proposals.search(path=name, limit=sys.maxsize, state="committed")
        for run, record, _ in store.runs.load(store.runs.among([each["id"] for each in headers]), journals=False):
            for index, source in _moved_to(name, record):
                known = max(left_at.get(above, (0, 0)) for above in self_and_parents(source))
                if known < (run.turn, index) < left_at[name]:
                    left_at[source] = run.turn, index
                    waiting.append(source)
    return {name: turn for name, (turn, _) in left_at.items()}


def _moved_to(path: str, record: Record) -> Iterator[tuple[int, str]]:
    """The operations that moved something to the path or into it, each with the place that it came from."""
    for index in record.outcome.having("done"):
        effect = record.body.effects[index]
        if effect.verb == "move" and effect.destination:
            if is_within(path, effect.destination):
                yield index, effect.path + path.removeprefix(effect.destination)
            elif is_within(effect.destination, path):
                yield index, effect.path


def _holding(store: Store, path: str, items: Sequence[Purge]) -> list[Purge]:
    """The items at or inside the path or one of its earlier names, and the kept folders that have it inside."""
    names = _names(store, path)
    turns = {run.id: run.turn for run in store.runs.among({item["owner"] for item in items})}
    slots = {
        found.version.slot
        for name, last_turn in names.items()
        for found in versions.of(store, name)
        if turns.get(found.version.owner, 0) <= last_turn
    }

    def is_at_a_name(item: Purge) -> bool:
        turn = turns.get(item["owner"], 0)  # a denied proposal has none
        return any(turn <= names[above] for above in self_and_parents(item["path"]) if above in names)

    return [item for item in items if item["slot"] in slots or is_at_a_name(item)]


def _items(store: Store, owner: str) -> list[Purge]:
    """What a plan wrote to a path goes with the version that it displaced there, if there is one."""
    written = store.amendments.sizes(owner)
    for text in store.content.texts_of(owner):
        written[text.path] += text.content.size
    found = [(each.path, each.slot, each.size + written.pop(each.path, 0)) for each in store.versions.of(owner)]
    found += [(path, "", size) for path, size in written.items()]
    return [Purge(action="purge", path=path, slot=slot, size=size, owner=owner) for path, slot, size in found]


def outdated(store: Store, requests: Sequence[Request[Purge]]) -> dict[int, str]:
    """Operations of a waiting purge that an undo or another purge has overtaken."""
    owners = {request.fields["owner"] for request in requests}.difference(held_by_undos(store))
    still = {(owner, item["path"], item["slot"]) for owner in owners for item in _items(store, owner)}
    items = list(enumerate(request.fields for request in requests))
    return {
        index: overtaken(item["path"])
        for index, item in items
        if item["owner"] and (item["owner"], item["path"], item["slot"]) not in still
    } | {
        index: f"the draft {escape(os.path.basename(item['path']))} has been used or removed since"
        for index, item in items
        if "draft" in item and not drafts.is_as_briefed(item)
    }


def release(store: Store, items: Sequence[Purge]) -> list[Litter]:
    """Inside the change that commits the purge."""
    slots = {item["slot"] for item in items}
    names: dict[tuple[str, str], list[str]] = defaultdict(list)
    for owner in {item["owner"] for item in items}:
        for version in store.versions.of(owner):
            if version.slot in slots:
                names[version.root, os.path.dirname(version.slot)].append(os.path.basename(version.slot))
    store.versions.release(slots)
    places = [(item["path"], item["owner"]) for item in items if item["owner"]]
    store.content.wipe_at(places)
    store.amendments.wipe_at(places)
    store.runs.forget([each for item in items for each in item.get("records", ())])
    of_drafts = [litter for item in items if "draft" in item for litter in drafts.release(item)]
    return [Litter(root, folder, each, []) for (root, folder), each in names.items()] + of_drafts
