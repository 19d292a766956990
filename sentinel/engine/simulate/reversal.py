"""What can stand in the way of an undo, and what its operations leave for those that follow them."""

from collections import defaultdict
from collections.abc import Mapping
from copy import copy
from dataclasses import dataclass, field
from typing import NamedTuple

from sentinel.engine.execute.steps import Step
from sentinel.engine.nodes import Node
from sentinel.engine.seals import Seal, first_change
from sentinel.protocol.errors import Conflict
from sentinel.protocol.scratch import CACHES


class LaterWork(Conflict):
    """Something has happened at `path` since, and going on would lose it."""

    def __init__(self, complaint: str, path: str, detail: str = "", lines: str = "") -> None:
        super().__init__(f"{complaint}; {detail}" if detail else complaint)
        self.complaint, self.path, self.detail = complaint, path, detail
        self.lines = lines  # of a merge that conflicts: a file's content, and so only for a person


class Gone(LaterWork):
    """What the operation had changed is no longer there."""


class Unlinked(LaterWork):
    """The operation changed a hard-linked file, and another file has that name now."""


class Kept(NamedTuple):
    """A version that can come back."""

    node: Node
    slot: str | None  # None if it is not on the disk, and has to be written


@dataclass
class Reversal:
    # What this plan has taken out of the tree, by the slot that it once came from. An earlier step of the same chain
    # names that slot, and finds its version here.
    refilled: dict[str, Kept] = field(default_factory=dict)
    removed: set[str] = field(default_factory=set)  # the real paths whose entries have left the tree
    old_mtimes: dict[Node, int | None] = field(default_factory=dict)  # of the files that got the present time
    held_back: set[int] = field(default_factory=set)  # operations that wait for a skipped one
    obstacles: dict[int, LaterWork] = field(default_factory=dict)  # by operation
    # For `merging.written`, by the file and offset of a kept text: its state so far, and the steps yet to take off it.
    texts: dict[tuple[str, int], Node] = field(default_factory=dict)
    coalesced: dict[tuple[str, int], list[Step]] = field(default_factory=lambda: defaultdict(list))


def first_later_work(top: Node, seal: Seal, old_mtimes: Mapping[Node, int | None] | None = None) -> str | None:
    """The suffix of an entry that has been added or changed since it was sealed. A cache is nobody's work."""
    for suffix, node in top.walk():
        stamp = seal.get(suffix, "")
        if old_mtimes and node in old_mtimes:  # a file that could not be hashed is sealed by its size and time
            mtime, node = old_mtimes[node], copy(node)
            node.mtime = mtime
        if not is_in_cache(suffix):
            fits = stamp == "folder" if node.listing else first_change(node, {"": stamp}) is None
            if not fits:
                return suffix
    return None


def is_in_cache(path: str) -> bool:
    return not CACHES.isdisjoint(path.split("/"))
