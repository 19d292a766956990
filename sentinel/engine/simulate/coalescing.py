"""Coalescing a plan's changes of one file into the step that brings it in, so that one version is built and kept."""

import stat
from dataclasses import dataclass, field

from sentinel.engine.content import Content, Extent
from sentinel.engine.execute.steps import Append, Chmod, Rewrite, Truncate
from sentinel.engine.nodes import Node
from sentinel.engine.simulate.deltas import stretches

_LARGEST_READ = 16 << 20  # larger content is compared only if an edit has brought it into memory anyway
_LARGEST_COMPARED = 512 << 20
_MOST_PIECES = 8  # undoing many rewrites would otherwise leave as many, each to be read by itself


@dataclass(slots=True)
class Chain:
    """A file that the plan builds, for as long as it stays at its path."""

    head: int  # the position of the step that brings it in
    build: int  # and of its build
    since: list[Chmod | Append | Truncate] = field(default_factory=list)  # to be coalesced too, if a rewrite follows


class RemovedBytes:
    """The bytes that the rewrites of one file take out of it. They share a slot."""

    def __init__(self) -> None:
        self.pieces: list[bytes | Extent] = []
        self.size = 0

    def add(self, old: Content, new: Content) -> list[tuple[bool, int, int]]:
        """Returns `old` as in Rewrite.earlier."""
        earlier = []
        for offset, size, in_new in stretches(old.read(), new.read()):
            earlier.append((True, self.size, size) if in_new is None else (False, in_new, size))
            if in_new is None:
                self.pieces += old.part(offset, offset + size).pieces
                self.size += size
        return earlier


def can_coalesce(old: Node, new: Node) -> bool:
    """Whether a rewrite can be coalesced. Both versions must be small enough to compare, and undo must be able to read
    the new one.
    """
    in_memory = all(isinstance(piece, bytes) for piece in new.data().pieces)
    largest = _LARGEST_COMPARED if in_memory and old.size <= new.size + _LARGEST_READ else _LARGEST_READ
    return max(old.size, new.size) <= largest and bool(new.mode & stat.S_IRUSR)


def before_rewrite(step: Rewrite, file: Node) -> Node:
    """Returns the file as it was before the step. The given file must match the step's seal."""
    data, earlier = file.data(), file.duplicate()
    parts = (
        Content(Extent(step.slot, at, size)) if in_slot else data.part(at, at + size)
        for in_slot, at, size in step.earlier or ()
    )
    content = Content(*(piece for part in parts for piece in part.pieces))
    if len(content.pieces) > _MOST_PIECES or content.size > _LARGEST_READ:  # or the next could not be coalesced
        content = Content(content.read())
    earlier.length, earlier.tail, earlier.mtime, earlier.hard_links = 0, content, step.mtime_before, None
    if step.mode_before is not None:
        earlier.mode = stat.S_IFREG | step.mode_before
    return earlier
