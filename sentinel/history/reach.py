"""What an undo can no longer reach: a purge or another undo has been there first."""

from collections.abc import Mapping, Sequence
from typing import TypeVar

from sentinel.engine.actions.undo import Undo
from sentinel.engine.execute.steps import SlotStep, Step, load_step
from sentinel.engine.simulate.effects import Request
from sentinel.history.deeds import Deeds
from sentinel.protocol.text import short_id, show_path
from sentinel.store.records import Record
from sentinel.store.store import Store

Key = TypeVar("Key")

PURGED = "is no longer kept: it was purged"


def purged(store: Store, steps: Mapping[Key, Sequence[Step]]) -> dict[Key, str]:
    """Each with the reason. A purged slot may still be on a disk that was away. It is litter all the same."""
    keeping = [(key, step) for key, some in steps.items() for step in some if isinstance(step, SlotStep) and step.keeps]
    lacking = store.versions.lacking({step.keeps or "" for _, step in keeping})
    return {key: f"what was at {show_path(step.path)} {PURGED}" for key, step in keeping if step.keeps in lacking}


def outdated(store: Store, record: Record, requests: Sequence[Request[Undo]]) -> dict[int, str]:
    """Operations of a waiting undo that another undo or a purge has overtaken."""
    roots, held = store.runs.roots_of(record.id), held_by_undos(store)
    if undo := next((held[root] for root in roots if root in held), None):
        return dict.fromkeys(range(len(requests)), resolve_first(undo))
    others = Deeds(store, steps=False).of(store.runs.among(store.runs.undos_of(roots)))
    done = {(*deed.root, deed.label.generation) for deed in others}
    steps = {index: list(map(load_step, request.fields["steps"])) for index, request in enumerate(requests)}
    return purged(store, steps) | {
        index: overtaken(record.body.effects[index].path)
        for index, label in enumerate(record.body.labels)
        if (label.root or roots[0], label.root_index, label.generation) in done
    }


def held_by_undos(store: Store) -> dict[str, str]:
    """The proposals whose slots a failed rollback of an undo may still need, each with that undo."""
    return {run.id: undo for undo in store.runs.stuck_undos() for run in store.runs.families([undo])}


def overtaken(path: str) -> str:
    return f"another proposal has dealt with {show_path(path)} meanwhile"


def resolve_first(undo_id: str) -> str:
    return f"first resolve the failed rollback of proposal {short_id(undo_id)}"
