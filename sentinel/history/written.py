"""Finding what an operation wrote, once the file has changed again. It is the base of a merge, and a side of a diff."""

import hashlib
import stat
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from sentinel.engine.actions.merging import LARGEST_MERGED
from sentinel.engine.content import Content, Extent
from sentinel.engine.execute.steps import Rewrite, SlotStep
from sentinel.engine.nodes import Inodes
from sentinel.engine.seals import Seal, first_change, sha256
from sentinel.engine.simulate.script import new_node
from sentinel.history.operations import Operation, are_opposite, kept_slots
from sentinel.store.store import Store

_EMPTY = Extent("", 0, 0, hashlib.sha256().hexdigest())


class Written:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._texts = cache(lambda owner: {text.op: text.content for text in store.content.texts_of(owner)})

    def by(self, operation: Operation, chain: Sequence[Operation] = ()) -> Extent | None:
        """What an operation wrote: its stored text, an earlier one of its chain, or a version displaced unchanged."""
        step = next((step for step in reversed(operation.steps) if isinstance(step, SlotStep)), None)
        if operation.coalesced and isinstance(step, Rewrite):  # only the last text is kept, as that of the first step
            operation, first = operation.coalesced[0]
            step = first if isinstance(first, SlotStep) else None
        if not step or not step.seal:
            return None
        if own := self._texts(operation.run.id).get(operation.index):
            return own
        for text in (_EMPTY, *(self._texts(each.run.id).get(each.index) for each in chain)):
            if text and _matches(text, step.seal):
                return text
        return self._displaced_since(operation, step) if operation.effect.kind == "file" else None

    def best_to_merge(self, operation: Operation, chain: Sequence[Operation]) -> Operation:
        """That operation or, if what it wrote is not kept, the oldest of its chain that made the same change.

        Example: the undo of a merge brought back a file that held your edits, and you have edited it again. What it
        brought is lost, but the edit at the start of the chain still has both its sides.
        """
        alike = [each for each in chain if each is not operation and not are_opposite(each, operation)]
        if alike and not self.by(operation, chain):
            for other in alike:
                if other.is_mergeable and self._has_its_versions(other, chain) and self.by(other, chain):
                    return other
        return operation

    def _has_its_versions(self, operation: Operation, chain: Sequence[Operation]) -> bool:
        """A swap and its undo share a slot, which holds what the last of them displaced."""
        slots = kept_slots(operation.steps)
        last = next((each for each in reversed(chain) if not slots.isdisjoint(kept_slots(each.steps))), operation)
        return not are_opposite(last, operation) and not self._store.versions.lacking(slots)

    def _displaced_since(self, operation: Operation, step: SlotStep) -> Extent | None:
        for version in self._store.versions.holding(step.path):
            if version.path == step.path and version.since > operation.run.ran_at and version.size <= LARGEST_MERGED:
                with suppress(OSError):
                    node = Inodes().load(version.slot)
                    if node.kind == "file" and first_change(node, step.seal) is None:
                        return Extent(version.slot, 0, node.size, sha256(node))
        return None


def _matches(text: Extent, seal: Seal) -> bool:
    """A text has no mtime, so a seal of size and mtime goes by the size alone."""
    if text.sha256.startswith(seal[""]) or seal[""].startswith(f"{text.size} "):
        return True
    with suppress(OSError):
        return first_change(new_node(stat.S_IFREG, "", Content(text)), seal) is None
    return False
