"""Purge: the plan that destroys what is kept for undo."""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from sentinel.engine.actions.removing import Purge
from sentinel.engine.execute.litter import Litter
from sentinel.engine.simulate.effects import Request
from sentinel.history import drafts
from sentinel.history.reach import held_by_undos, overtaken, resolve_first
from sentinel.protocol import params
from sentinel.protocol.errors import Conflict
from sentinel.protocol.messages import timestamp
from sentinel.protocol.text import escape
from sentinel.store import states
from sentinel.store.store import Store


def plan(store: Store, wish: params.Purge) -> list[Request[Purge]]:
    ids, older_than_days = wish.ids, wish.older_than_days
    for proposal_id in ids or ():
        states.require(store.proposals.header(proposal_id), "committed")
    held = held_by_undos(store)
    if undo := next((held[owner] for owner in ids or () if owner in held), None):
        raise Conflict(resolve_first(undo))
    before = timestamp(moment := datetime.now(UTC) - timedelta(days=older_than_days or 0))
    owners = [owner for owner in store.versions.owners(before, ids) if owner not in held]
    items = [item for owner in owners for item in _items(store, owner)]
    items += drafts.items(store.drafts, int(moment.timestamp() * 1e9), ids)
    if wish.history and (records := [each for each in store.runs.finished_before(before) if each not in held]):
        items.append(Purge(action="purge", path=store.path, slot="", size=0, owner="", records=records))
    if not items:
        raise Conflict("nothing that is kept for undo matches, so there is nothing to purge")
    return [Request(item, irreversible=True) for item in items]


def _items(store: Store, owner: str) -> list[Purge]:
    """The text that a plan wrote to a path goes with the version that it displaced there, if there is one."""
    written = Counter[str]()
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
    store.content.wipe_at((item["path"], item["owner"]) for item in items if item["owner"])
    store.runs.forget([each for item in items for each in item.get("records", ())])
    of_drafts = [litter for item in items if "draft" in item for litter in drafts.release(item)]
    return [Litter(root, folder, each, []) for (root, folder), each in names.items()] + of_drafts
