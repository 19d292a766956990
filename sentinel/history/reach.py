"""What an undo can no longer reach: a purge or another undo has been there first."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

from sentinel.engine.execute.steps import Rewrite, SlotStep, Step, load_step
from sentinel.engine.simulate.effects import Request
from sentinel.history.operations import History
from sentinel.protocol.text import short_id, show_path, show_time
from sentinel.store.records import Record
from sentinel.store.runs import Run
from sentinel.store.store import Store

Key = TypeVar("Key")


def purged(store: Store, steps: Mapping[Key, Sequence[Step]]) -> dict[Key, str]:
    """The operations whose versions are no longer kept, each with the reason. They come newest first.

    The store decides: a purged slot may still be on a disk that was away, and is litter all the same.
    """
    needed, refilled = list[tuple[Key, str, str]](), set[str]()
    for key, some in steps.items():
        for step in reversed(some):
            if isinstance(step, SlotStep) and not getattr(step, "implied", False):
                if step.keeps and step.keeps not in refilled:
                    needed.append((key, step.path, step.keeps))
                if not isinstance(step, Rewrite):
                    refilled.add(step.slot)  # as in Reversal
    lacking = store.versions.lacking({slot for _, _, slot in needed})
    return {
        key: f"what was at {show_path(path)} is no longer kept: it was purged"
        for key, path, slot in needed
        if slot in lacking
    }


def outdated(store: Store, record: Record, requests: Sequence[Request[Any]]) -> dict[int, str]:
    """The operations of a waiting undo that another undo or a purge has overtaken."""
    roots, held = store.runs.roots_of(record.id), held_by_undos(store)
    if undo := next((held[root] for root in roots if root in held), None):
        return dict.fromkeys(range(len(requests)), resolve_first(undo))
    others = History(store, steps=False).of(store.runs.among(store.runs.undos_of(roots)))
    done = {(*operation.root, operation.label.generation) for operation in others}
    steps = {index: list(map(load_step, request.fields.get("steps", ()))) for index, request in enumerate(requests)}
    return purged(store, steps) | {
        index: overtaken(record.body.effects[index].path)
        for index, label in enumerate(record.body.labels)
        if (label.root, label.root_index, label.generation) in done
    }


def gaps(store: Store, since: str, runs: Sequence[Run]) -> Iterator[str]:
    """Remarks on the history since then that is out of reach."""
    if unfinished := [short_id(run.id) for run in runs if run.state != "committed"]:
        yield f"Not finished, and so left as it is: proposal {', '.join(unfinished[:5])}"
    if (until := store.runs.forgotten_until()) and until >= since:
        yield f"Sentinel cannot know what ran up to {show_time(until)}: that history was purged"


def held_by_undos(store: Store) -> dict[str, str]:
    """The proposals whose slots a failed rollback of an undo may still need, each with that undo."""
    return {run.id: undo for undo in store.runs.stuck_undos() for run in store.runs.families([undo])}


def overtaken(path: str) -> str:
    return f"another proposal has dealt with {show_path(path)} meanwhile"


def resolve_first(undo_id: str) -> str:
    return f"first resolve the failed rollback of proposal {short_id(undo_id)}"
