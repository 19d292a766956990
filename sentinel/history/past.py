"""The files as they were: today's tree in memory, with steps played backwards over it.

Unlike an undo, it refuses nothing and changes nothing. It notes what is no longer kept, and what was done outside
Sentinel, and leaves those to its caller.
"""

import stat
from base64 import b64decode
from collections import defaultdict
from functools import cache

from sentinel.engine.execute.steps import (
    Append,
    Chmod,
    Displace,
    Move,
    Place,
    Rewrite,
    SetXattr,
    SlotStep,
    Step,
    Swap,
    Touch,
    Truncate,
    coalesced_into,
)
from sentinel.engine.nodes import Node
from sentinel.engine.seals import sha256
from sentinel.engine.simulate.reversal import first_later_work
from sentinel.engine.simulate.script import new_node
from sentinel.engine.simulate.tree import Tree
from sentinel.engine.volumes import self_and_parents
from sentinel.history.operations import Operation
from sentinel.merge.modes import ANY_MODE, widest_mode
from sentinel.store.store import Store


class Past:
    def __init__(self, store: Store) -> None:
        self.tree = Tree()
        self.lost: set[Node] = set()  # each stands in for something that is no longer kept
        self.by_hand: set[str] = set()  # real paths whose content no plan wrote, and that a step has passed over
        self.touched: set[Node] = set()  # a plan has only set their time
        self.widest: dict[Node, int] = defaultdict(lambda: ANY_MODE)  # less the rights that were taken away by hand
        self._slots = cache(lambda owner: {version.slot for version in store.versions.of(owner)})
        self._refilled: dict[str, Node | None] = {}  # by slot: what it held, if an undo has since taken that out

    def at(self, path: str) -> Node | None:
        dentry = self.tree.resolve(path)
        return dentry.node if dentry.path == path else None

    def take(self, path: str) -> Node | None:
        return self.tree.remove(self.tree.resolve(path)) if self.at(path) else None

    def put(self, path: str, node: Node | None) -> None:
        """Put a node at a path. Whatever is there is removed, and missing folders above it are made."""
        if in_the_way := self.take(path):
            self.by_hand.add(in_the_way.origin)
        if not node:
            return
        missing = []
        for folder in self_and_parents(path.rpartition("/")[0] or "/"):
            if (found := self.at(folder)) and found.listing:
                break
            missing.append(folder)
        for folder in reversed(missing):
            self.put(folder, new_node(stat.S_IFDIR, ""))
        self.tree.put(self.tree.resolve(path), node)

    def take_back(self, operation: Operation) -> dict[int, Node]:
        """Reverse all its steps. Returns the nodes that `reverse` has returned, by `id(step)`."""
        return {id(step): node for step in reversed(operation.all_steps) if (node := self.reverse(operation, step))}

    def reverse(self, operation: Operation, step: Step) -> Node | None:
        """Play one step backwards. Returns what it had written or appended, if that is still as it was."""
        node = self.at(step.path)
        match step:
            case Chmod() if node:
                self._set_mode(node, step.before, step.after)
            case Rewrite() if node and step.mode_before is not None:
                self._set_mode(node, step.mode_before, operation.effect.mode or node.permissions)
            case _ if coalesced_into(step) is not None:  # its content goes with the step that did the work
                pass
            case SetXattr() if node:
                self._set_xattr(node, step)
            case Touch() if node and step.in_effect(node.mtime):
                for name in node.names:
                    name.mtime = step.before
                if not step.implied:
                    self.touched.add(node)
            case Move():
                self.put(step.path, self.take(step.destination) or self._unknown())
            case Place(implied=True):
                if node and node.listing and not node.listing.all():
                    self.take(step.path)
            case Displace(implied=True):
                if not node:
                    folder = new_node(stat.S_IFDIR, "", permissions=step.mode)
                    folder.xattrs = step.xattrs_to_give_back
                    self.put(step.path, folder)
            case Displace():
                self.put(step.path, self._kept(operation, step))
            case Place() | Swap():
                return self._take_out(operation, step, node)
            case Append() if node and node.kind == "file" and node not in self.lost:
                return self._cut_off(node, step)
            case Truncate() if node and node.kind == "file":
                ending = self._kept(operation, step)
                for name in node.names:
                    name.tail, name.mtime = name.tail + ending.data(), step.mtime_before
                if ending in self.lost:
                    self.lost.update(node.names)
        return None

    def _take_out(self, operation: Operation, step: Place | Swap, node: Node | None) -> Node | None:
        earlier = self._kept(operation, step) if isinstance(step, Swap) else None
        self._refilled[step.slot] = self.take(step.path)
        self.put(step.path, earlier)
        if not node or node in self.lost:
            return None
        if isinstance(step, Swap) and earlier and earlier.kind == node.kind == "file":
            mode_left = earlier.permissions if step.mode is None else step.mode
            self.widest[earlier] &= self.widest[node] & widest_mode(mode_left, node.permissions)
        if (suffix := first_later_work(node, step.seal)) is None:
            return node.duplicate()
        self.by_hand.add(dict(node.walk())[suffix].origin)
        return None

    def _cut_off(self, file: Node, step: Append) -> Node | None:
        ending = self._refilled[step.slot] = new_node(stat.S_IFREG, "", file.data(step.offset))
        intact = file.size >= step.offset and sha256(ending) == step.seal[""]
        if not intact:
            self.by_hand.add(file.origin)
        for name in file.names:
            name.tail = name.tail.part(0, max(0, step.offset - name.length))
            name.length, name.mtime = min(step.offset, name.length), step.mtime_before
        return ending if intact else None

    def _set_mode(self, node: Node, before: int, after: int) -> None:
        widest = widest_mode(after, node.permissions)
        for name in node.names:
            name.mode, name.default_mode = stat.S_IFMT(name.mode) | before, False
            self.widest[name] &= widest

    def _set_xattr(self, node: Node, step: SetXattr) -> None:
        xattrs = node.carried_xattrs()
        if step.in_effect(xattrs.pop(step.name, None)):
            if step.before is not None:
                xattrs[step.name] = b64decode(step.before)
            for name in node.names:
                name.xattrs = xattrs

    def _kept(self, operation: Operation, step: SlotStep) -> Node:
        slot = step.keeps or step.slot
        if slot in self._refilled:
            return self._refilled.pop(slot) or self._unknown()
        return (self.at(slot) if slot in self._slots(operation.run.id) else None) or self._unknown()

    def _unknown(self) -> Node:
        self.lost.add(node := new_node(stat.S_IFREG, ""))
        return node
