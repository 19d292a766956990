"""Which proposals have been undone, in whole or in part."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from sentinel.git.folders import holder_of, part_of
from sentinel.history.operations import History, Operation, is_undone
from sentinel.protocol.messages import Header, Proposal
from sentinel.store.runs import Run
from sentinel.store.store import Store


def mark_headers(store: Store, headers: Sequence[Header]) -> dict[str, set[int]]:
    """Set `undone` and `undone_by`. Returns the indexes of the operations that are undone, by proposal."""
    committed = {header["id"]: header for header in headers if header["state"] == "committed"}
    if not (ids := store.runs.in_chains(committed)):
        return {}
    history, indexes = History(store, steps=False), {}
    chains, by_git = history.chains(ids), _undone_by_git(history, ids)
    for run in store.runs.among(ids):
        own = history.of([run])
        undos = {each.index: chains[each.root][-1].run for each in own if is_undone(each, chains[each.root])}
        if undos := undos | by_git[run.id]:
            indexes[run.id] = set(undos)
            is_whole = all(each.index in undos or _has_nothing_to_undo(each) for each in own)
            committed[run.id]["undone"] = "all" if is_whole else "part"
            committed[run.id]["undone_by"] = max(undos.values()).id
    return indexes


def _undone_by_git(history: History, ids: Collection[str]) -> dict[str, dict[int, Run]]:
    """By proposal, the indexes of the operations that went back by git's rule, each with its undo.

    These have no chain, so the undo's story names them. That counts unless the undo's own changes to git's files were
    skipped, or have been taken back in their turn.
    """
    runs, undos = history.store.runs, set[str]()
    while ids := set(runs.undos_of(ids)) - undos:
        undos |= ids
    found: dict[str, dict[int, Run]] = defaultdict(dict)
    records = {each.run: each.record for each in history.of(runs.among(undos))}
    for undo, record in reversed(records.items()):
        is_skipped = any(record.body.labels[index].root is None for index in record.outcome.having("skipped"))
        if record.body.story and not is_skipped and undo.id not in found:
            for proposal_id, indexes in record.body.story.get("undone_by_git", {}).items():
                found[proposal_id] |= dict.fromkeys(indexes, undo)
    return found


def _has_nothing_to_undo(operation: Operation) -> bool:
    """A folder that was there already stays, and so does an object that was added to a repository."""
    effect = operation.effect
    if effect.verb == "mkdir":
        return effect.exists
    holder = holder_of(effect.path)
    return effect.verb == "create" and holder is not None and part_of(holder[1]) == "objects"


def marked(store: Store, proposal: Proposal) -> Proposal:
    for index in mark_headers(store, [proposal]).get(proposal["id"], ()):
        proposal["operations"][index]["undone"] = True
    return proposal
