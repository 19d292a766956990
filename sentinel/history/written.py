"""Finding what a deed wrote, once the file has changed again."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from functools import cache

from sentinel.engine.actions.merging import LARGEST_MERGED
from sentinel.engine.content import Extent
from sentinel.engine.execute.steps import Rewrite, SlotStep, Step
from sentinel.engine.nodes import Inodes
from sentinel.engine.seals import first_change, sha256
from sentinel.history.deeds import Deed, are_opposite
from sentinel.store.store import Store

_EMPTY = Extent("", 0, 0, hashlib.sha256().hexdigest())


class Written:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._slots = cache(lambda owner: {version.slot for version in store.versions.of(owner)})
        self._texts = cache(lambda owner: {text.op: text.content for text in store.content.texts_of(owner)})

    def best_to_merge(self, first: Deed, chain: Sequence[Deed]) -> Deed:
        """That one or, if what it wrote is not kept, another of its chain that made the same change."""
        alike = [first, *(deed for deed in reversed(chain) if deed is not first and not are_opposite(deed, first))]
        for deed in alike if len(alike) > 1 else ():
            at_hand = all(any(slot in self._slots(each.run.id) for each in alike) for slot in deed.keeps)
            if deed.edits and at_hand and self.by(deed, chain):
                return deed
        return first

    def by(self, deed: Deed, chain: Sequence[Deed] = ()) -> Extent | None:
        """Its own text, one that its chain wrote before, or a version that a later plan displaced unchanged."""
        step = next((step for step in reversed(deed.steps) if isinstance(step, SlotStep)), Step(0, 0, ""))
        if deed.fold and isinstance(step, Rewrite):  # only the last of them is kept, as the first one's
            deed, step = deed.fold[0]
        if not isinstance(step, SlotStep) or not step.seal:
            return None
        if own := self._texts(deed.run.id).get(deed.index):
            return own
        stamp = step.seal[""]
        for text in (_EMPTY, *(self._texts(each.run.id).get(each.index) for each in chain)):
            if text and (text.sha256.startswith(stamp) or stamp.startswith(f"{text.size} ")):
                return text
        for version in self._store.versions.holding(step.path) if deed.effect.kind == "file" else ():
            with suppress(OSError):
                if version.path == step.path and version.since > deed.run.ran_at and version.size <= LARGEST_MERGED:
                    node = Inodes().load(version.slot)
                    if node.kind == "file" and first_change(node, step.seal) is None:
                        return Extent(version.slot, 0, node.size, sha256(node))
        return None
