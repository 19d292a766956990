"""What one operation does to content: the entry before it and after it, by reference, and how that is told."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from heapq import nsmallest
from typing import Any, NamedTuple

from sentinel.engine.content import NOTHING, Content
from sentinel.engine.nodes import Node
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.protocol.messages import Change
from sentinel.protocol.text import show_size
from sentinel.review import diffs, quoting
from sentinel.review.amendments import Amended, basis_of, is_amendable
from sentinel.review.diffs import Diff

_MOST_NAMES = 200
_MOST_SENT = 1 << 20
_LARGEST_APPENDED_TO, _MOST_APPENDS = 1 << 20, 16  # past these, an append is shown without its file


class Side(NamedTuple):
    kind: str
    permissions: int
    content: Content  # a link's is its text
    names: Sequence[str] = ()  # the first of what is inside a folder
    inside: int = 0

    @classmethod
    def of(cls, node: Node, *, listed: bool) -> "Side":
        if node.kind in ("file", "link"):
            return cls(node.kind, node.permissions, node.data() if node.kind == "file" else Content(node.link_text()))
        names = [suffix + "/" * bool(entry.listing) for suffix, entry in node.walk() if suffix] if listed else []
        return cls(node.kind, node.permissions, NOTHING, nsmallest(_MOST_NAMES, names), len(names))


@dataclass(frozen=True, slots=True)
class Picture:
    index: int
    request: Request[Any]
    effect: Effect
    before: Side | None = None
    after: Side | None = None
    amended: Amended | None = None
    split: bool = False

    @property
    def contents(self) -> list[Content]:
        return [side.content for side in (self.before, self.after) if side]

    @property
    def changes_a_file(self) -> bool:
        return self.effect.verb != "chmod" and any(side and side.kind == "file" for side in (self.before, self.after))

    @property
    def written(self) -> Content:
        """The whole file, or what is appended."""
        assert self.after
        return self.after.content.part(self.before.content.size if self.before and self.effect.verb == "append" else 0)

    @property
    def basis(self) -> str | None:
        if self.amended:
            return self.amended.amendment.basis
        if not is_amendable(self.request):
            return None
        return basis_of(self.before.content if self.before and self.effect.replaces else NOTHING, self.written)

    def compact(self) -> "Picture":
        """Many appends to one file would each refer to all those before."""
        old = self.before.content if self.before and self.effect.verb == "append" else NOTHING
        if not (self.before and self.after) or (old.size <= _LARGEST_APPENDED_TO and len(old.pieces) <= _MOST_APPENDS):
            return self
        return replace(self, before=None, after=self.after._replace(content=self.written))

    def diff(self) -> Diff:
        """Of the content alone."""
        before, after, shown = self.before, self.after, self._shown
        if not self.contents or any(side.kind != "file" for side in (before, after) if side):
            return Diff()
        if before and after and before.content.pieces == after.content.pieces:
            return Diff([f"{shown} keeps its content"], (), (0, 0))
        old, new = (side.content if side else None for side in (before, after))
        if self.amended and self._skipped:
            new = Content(self.amended.offered)
        return diffs.diff(shown, old, new, self._skipped, split=self.split)

    def change(self, found: Diff | None = None) -> Change:
        found = found or self.diff()
        added, removed = found.counts or (None, None)
        heading = diffs.escaped([*self._heading(), *found.remarks])
        if found.hunks:
            heading += diffs.file_names(self._shown, self._is_bare_append or self.before, self.after)
        hunks = list(diffs.shown_hunks(found.hunks, self._skipped))
        return Change(index=self.index, heading=heading, hunks=hunks, added=added, removed=removed, basis=self.basis)

    @property
    def _shown(self) -> str:
        return quoting.path(self.effect.destination or self.effect.path)

    @property
    def _skipped(self) -> frozenset[int]:
        return self.amended.amendment.skipped if self.amended else frozenset()

    @property
    def _is_bare_append(self) -> bool:
        return self.effect.verb == "append" and self.effect.kind == "file" and not self.before

    def _heading(self) -> Iterator[str]:
        effect, before, after, shown = self.effect, self.before, self.after, self._shown
        if self.request.by_claw:
            yield "The Claw performs this itself. It gives this content:"
            yield from _sent(self.request.fields) or ["(none)"]
        elif effect.verb == "purge":
            yield f"{show_size(effect.displaced_bytes)} kept for undo"
        elif effect.destination:
            yield f"{effect.verb} from {quoting.path(effect.path)}"
            yield from () if effect.replaces else [f"{effect.verb} to {shown}"]
        if self._is_bare_append:
            yield f"this is appended to {shown}; its lines are numbered from here"
        elif before and after and before.permissions != after.permissions:
            yield from (f"old mode {before.permissions:03o}", f"new mode {after.permissions:03o}")
        elif only := (None if before and after else before or after):
            yield f"{'new' if after else 'deleted'} {only.kind} {shown}, mode {only.permissions:03o}"
        if before and after and before.kind == after.kind == "folder":
            yield f"{shown} keeps its content"
            return
        mixed = before and after and before.kind != after.kind
        for mark, side in (("-", before), ("+", after)):
            if side and side.kind == "link":
                yield f"{mark}a link to {os.fsdecode(side.content.read())}"
            elif side and side.kind == "file" and mixed:
                yield f"{mark}a file of {show_size(side.content.size)}"
            elif side:
                yield from (mark + shown + name for name in side.names)
                yield from [f"and {side.inside - _MOST_NAMES:,} more"] if side.inside > _MOST_NAMES else ()


def remark(index: int, text: str) -> Change:
    """For an operation that has no picture."""
    return Change(index=index, heading=diffs.escaped([text]), hunks=[], added=None, removed=None, basis=None)


def _sent(fields: dict[str, Any]) -> list[str]:
    texts = [("+", fields.get("content", fields.get("content_base64", "")))]
    texts += [side for edit in fields.get("edits", ()) for side in (("-", edit["old"]), ("+", edit["new"]))]
    return [mark + line for mark, text in texts if text for line in text[:_MOST_SENT].removesuffix("\n").split("\n")]
