"""Which proposals have been undone, in whole or in part."""

from collections.abc import Sequence

from sentinel.history.operations import History, Operation, Root, is_undone
from sentinel.protocol.messages import Header, Proposal
from sentinel.store.store import Store


def mark_headers(store: Store, headers: Sequence[Header]) -> dict[str, set[int]]:
    """Set `undone` and `undone_by`. Returns the indexes of the operations that are undone, by proposal."""
    committed = {header["id"]: header for header in headers if header["state"] == "committed"}
    if not (ids := store.runs.in_chains(committed)):
        return {}
    history, indexes = History(store, steps=False), {}
    chains = history.chains(ids)
    for run in store.runs.among(ids):
        own = [each for each in history.of([run]) if not (each.effect.exists and each.effect.verb == "mkdir")]
        if undone := [each for each in own if is_undone(each, chains[each.root])]:
            undo = max((chains[each.root][-1] for each in undone), key=lambda each: each.order)
            indexes[run.id] = {each.index for each in (*undone, *_undone_by_git(own, undo, chains))}
            committed[run.id]["undone"] = "all" if len(indexes[run.id]) == len(own) else "part"
            committed[run.id]["undone_by"] = undo.run.id
    return indexes


def _undone_by_git(own: Sequence[Operation], undo: Operation, chains: dict[Root, list[Operation]]) -> list[Operation]:
    """Git's own files go back without a chain. They count as undone if the undo has dealt with their repository."""
    story = undo.record.body.story
    reports = story.get("repositories", []) if story else []
    folders = tuple(f"{report['folder']}/" for report in reports)
    return [each for each in own if len(chains[each.root]) == 1 and f"{each.path}/".startswith(folders)]


def marked(store: Store, proposal: Proposal) -> Proposal:
    for index in mark_headers(store, [proposal]).get(proposal["id"], ()):
        proposal["operations"][index]["undone"] = True
    return proposal
