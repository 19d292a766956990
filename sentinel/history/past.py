"""The files as they were: today's tree in memory, with steps played backwards over it. It refuses nothing."""

import stat
from functools import cache

from sentinel.engine.execute.steps import (
    Append,
    Chmod,
    Displace,
    Move,
    Place,
    SlotStep,
    Step,
    Touch,
    Truncate,
    folded_into,
)
from sentinel.engine.nodes import Node
from sentinel.engine.seals import first_change, sha256
from sentinel.engine.simulate.script import new_node
from sentinel.engine.simulate.tree import Spot, Tree
from sentinel.history.deeds import Deed
from sentinel.store.store import Store


class Past:
    def __init__(self, store: Store) -> None:
        self.tree = Tree()
        self.lost: set[Node] = set()  # each stands in for something that is no longer kept
        self.by_hand: set[str] = set()  # real paths whose content no plan wrote, and that a step has passed over
        self._slots = cache(lambda owner: {version.slot for version in store.versions.of(owner)})
        self._parked: dict[str, Node | None] = {}  # by slot: what it held, if an undo has since taken that out

    def at(self, path: str) -> Node | None:
        spot = self.tree.resolve(path)
        return spot.node if spot.path == path else None

    def put(self, path: str, node: Node | None) -> None:
        if self.at(path):
            self.by_hand.add(self.tree.remove(self.tree.resolve(path)).origin)
        if node:
            self.tree.put(self._make_way(path), node)

    def take_back(self, deed: Deed) -> dict[int, Node]:
        """Returns what `reverse` does, by the id of each step."""
        for gone in reversed(deed.pruned):
            if not self.at(gone.path):
                self.put(gone.path, new_node(stat.S_IFDIR, "", permissions=gone.mode))
        found = {id(step): node for step in reversed(deed.steps) if (node := self.reverse(deed, step))}
        for made in reversed(deed.parents):
            if (folder := self.at(made.path)) and folder.listing and not folder.listing.all():
                self._take(made.path)
        return found

    def reverse(self, deed: Deed, step: Step) -> Node | None:
        """Returns what the step had brought, or appended, if that is still as it was."""
        node = self.at(step.path)
        match step:
            case _ if folded_into(step) is not None:
                pass
            case Move():
                self.put(step.path, self._take(step.destination) or self._unknown())
            case Chmod() if node:
                for name in node.names:
                    name.mode, name.default_mode = stat.S_IFMT(name.mode) | step.before, False
            case Touch() if node:
                node.mtime = step.before
            case Append() if node and node.kind == "file" and node not in self.lost:
                ending = self._parked[step.slot] = new_node(stat.S_IFREG, "", node.data(step.offset))
                intact = node.size >= step.offset and sha256(ending) == step.seal[""]
                if not intact:
                    self.by_hand.add(node.origin)
                for name in node.names:
                    name.tail = name.tail.part(0, max(0, step.offset - name.length))
                    name.length, name.mtime = min(step.offset, name.length), step.mtime_before
                return ending if intact else None
            case Truncate() if node and node.kind == "file":
                ending = self._kept(deed, step)
                for name in node.names:
                    name.tail, name.mtime = name.tail + ending.data(), step.mtime_before
                self.lost.update(node.names if ending in self.lost else ())
            case Displace():
                self.put(step.path, self._kept(deed, step))
            case SlotStep() if not isinstance(step, Append | Truncate):
                earlier = None if isinstance(step, Place) else self._kept(deed, step)
                self._parked[step.slot] = self._take(step.path)
                self.put(step.path, earlier)
                if node and node not in self.lost:
                    if (suffix := first_change(node, step.seal)) is None:
                        return node.duplicate()
                    self.by_hand.add(dict(node.walk())[suffix].origin)
        return None

    def _take(self, path: str) -> Node | None:
        return self.tree.remove(self.tree.resolve(path)) if self.at(path) else None

    def _kept(self, deed: Deed, step: SlotStep) -> Node:
        slot = step.keeps or step.slot
        if slot in self._parked:
            return self._parked.pop(slot) or self._unknown()
        return (self.at(slot) if slot in self._slots(deed.run.id) else None) or self._unknown()

    def _unknown(self) -> Node:
        self.lost.add(node := new_node(stat.S_IFREG, ""))
        return node

    def _make_way(self, path: str) -> Spot:
        """It had folders above it then, whatever stands there now."""
        folder = path.rpartition("/")[0] or "/"
        if not ((node := self.at(folder)) and node.listing):
            self.put(folder, new_node(stat.S_IFDIR, ""))
        return self.tree.resolve(path)
