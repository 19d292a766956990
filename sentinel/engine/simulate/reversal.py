"""What the operations of one undo leave for those that follow them."""

from collections import defaultdict
from dataclasses import dataclass, field

from sentinel.engine.execute.steps import Step
from sentinel.engine.nodes import Node
from sentinel.protocol.errors import Conflict


class LaterWork(Conflict):
    """Something has happened at `path` since, and going on would lose it."""

    def __init__(self, complaint: str, path: str, detail: str = "", lines: str = "") -> None:
        super().__init__(f"{complaint}; {detail}" if detail else complaint)
        self.complaint, self.path, self.detail = complaint, path, detail
        self.lines = lines  # of a merge that conflicts: a file's content, and so only for a person


@dataclass
class Reversal:
    spans: dict[int, slice] = field(default_factory=dict)  # by operation: its steps in the script
    parked: dict[str, Node] = field(default_factory=dict)  # by slot: what this very plan has put there
    touched: dict[Node, int | None] = field(default_factory=dict)  # the mtime that seals know each by
    held_back: set[int] = field(default_factory=set)  # operations that wait for a skipped one
    # For merges, by the file and offset of a kept text: it, as far as it is unfolded, and the steps still to unfold.
    unfolded: dict[tuple[str, int], Node] = field(default_factory=dict)
    unfolding: dict[tuple[str, int], list[Step]] = field(default_factory=lambda: defaultdict(list))
    in_the_way: dict[int, LaterWork] = field(default_factory=dict)
