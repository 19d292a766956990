"""Which proposals have been undone, in whole or in part."""

from collections.abc import Sequence

from sentinel.history.deeds import Deeds, is_undone
from sentinel.protocol.messages import Header, Proposal
from sentinel.store.store import Store


def mark_headers(store: Store, headers: Sequence[Header]) -> dict[str, set[int]]:
    """Returns the operations that are undone. A folder that was there already has no say."""
    committed = {header["id"]: header for header in headers if header["state"] == "committed"}
    if not (ids := store.runs.in_chains(committed)):
        return {}
    deeds, undone = Deeds(store, steps=False), {}
    chains = deeds.chains(ids)
    for run in store.runs.among(ids):
        own = [deed for deed in deeds.of([run]) if not (deed.effect.exists and deed.effect.verb == "mkdir")]
        if gone := [deed for deed in own if is_undone(deed, chains[deed.root])]:
            committed[run.id]["undone"] = "all" if len(gone) == len(own) else "part"
            committed[run.id]["undone_by"] = max(chains[deed.root][-1].run for deed in gone).id
            undone[run.id] = {deed.index for deed in gone}
    return undone


def marked(store: Store, proposal: Proposal) -> Proposal:
    for index in mark_headers(store, [proposal]).get(proposal["id"], ()):
        proposal["operations"][index]["undone"] = True
    return proposal
