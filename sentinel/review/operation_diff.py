"""The diff of one operation. It holds the entry before and after by reference, and compares them when asked."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from heapq import nsmallest
from typing import Any, NamedTuple

from sentinel.engine.content import NOTHING, Content
from sentinel.engine.nodes import Node
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.merge import diff
from sentinel.merge.diff import Diff, FilePair
from sentinel.protocol.messages import Change
from sentinel.protocol.repeats import MODE
from sentinel.protocol.text import and_more, show_size
from sentinel.review import quoting
from sentinel.review.amendments import Amended, basis_of, is_amendable
from sentinel.review.attributes import attributes
from sentinel.review.repeats import File

_MOST_NAMES = 200
_MOST_SENT = 1 << 20
_LARGEST_APPENDED_TO, _MOST_APPENDS = 1 << 20, 16  # past these, an append is shown without its file


class Side(NamedTuple):
    kind: str
    permissions: int
    attributes: Sequence[str]
    content: Content  # a link's is its text
    names: Sequence[str] = ()  # the first of what is inside a folder
    inside: int = 0

    @classmethod
    def of(cls, node: Node, request: Request[Any], *, listed: bool) -> "Side":
        told = tuple(attributes(node, request))
        if node.kind in ("file", "link"):
            content = node.data() if node.kind == "file" else Content(node.link_text())
            return cls(node.kind, node.permissions, told, content)
        names = [f"{suffix}/" if entry.listing else suffix for suffix, entry in node.walk() if suffix] if listed else []
        return cls(node.kind, node.permissions, told, NOTHING, nsmallest(_MOST_NAMES, names), len(names))

    def at(self, path: str) -> diff.Side:
        return diff.Side(path, self.kind, self.permissions, self.content.size, self.content.read)


@dataclass(frozen=True, slots=True)
class OperationDiff:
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
    def changes_mode_too(self) -> bool:
        """It was proposed with another mode beside the new content, and that can be left out by itself."""
        if self.amended and self.amended.amendment.skip_mode:
            return True
        if not (self.before and self.after and is_amendable(self.request) and "mode" in self.request.fields):
            return False
        return self.before.permissions != self.after.permissions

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

    def file(self, found: Diff | None) -> File:
        """For grouping. `found` is None if it was not compared, or is not to be held."""
        hunks = found.hunks if found and (found.hunks or found.counts == (0, 0)) else None
        skipped = self._skipped | {MODE} if self.amended and self.amended.amendment.skip_mode else self._skipped
        path = self.effect.destination or self.effect.path
        apart = self.changes_mode_too
        old, new = self.before, self.after
        other = old and new and (old.attributes != new.attributes or (old.permissions != new.permissions and not apart))
        return File(self.index, path, hunks, skipped, apart, self._readable_basis, bool(other))

    def _readable_basis(self) -> str | None:
        try:
            return self.basis
        except OSError:  # it has gone since it was compared, and the next review finds it stale
            return None

    def compact(self) -> "OperationDiff":
        """Lets go of the file before an append, if it is large. Many appends would each refer to all those before."""
        old = self.before.content if self.before and self.effect.verb == "append" else NOTHING
        if not (self.before and self.after) or (old.size <= _LARGEST_APPENDED_TO and len(old.pieces) <= _MOST_APPENDS):
            return self
        return replace(self, before=None, after=self.after._replace(content=self.written))

    def compare(self) -> Diff:
        return diff.diff(pair, self._skipped, split=self.split) if (pair := self._pair()) else Diff()

    def change(self, found: Diff | None = None) -> Change:
        found = found or self.compare()
        added, removed = found.counts or (None, None)
        heading = diff.escaped([*self._introduction(), *self._changed_attributes()])
        if pair := self._pair():
            heading += diff.heading(pair, found)
        heading += diff.escaped(self._listing())
        hunks = list(diff.shown_hunks(found.hunks, self._skipped))
        change = Change(index=self.index, heading=heading, hunks=hunks, added=added, removed=removed, basis=self.basis)
        if self.changes_mode_too and change["basis"]:
            change["mode_change"] = True
        return change

    def _pair(self) -> FilePair | None:
        before, after = self.before, self.after
        if not (before or after):
            return None
        if after and self.amended and self._skipped:
            after = after._replace(content=Content(self.amended.offered))
        if after and self._is_bare_append:
            before = after._replace(content=NOTHING)
        path = self.effect.destination or self.effect.path
        same = bool(before and after and before.kind == after.kind and before.content.pieces == after.content.pieces)
        return FilePair(before.at(path) if before else None, after.at(path) if after else None, same)

    @property
    def _shown(self) -> str:
        return quoting.path(self.effect.destination or self.effect.path)

    @property
    def _skipped(self) -> frozenset[int]:
        return self.amended.amendment.skipped if self.amended else frozenset()

    @property
    def _is_bare_append(self) -> bool:
        return self.effect.verb == "append" and self.effect.kind == "file" and not self.before

    def _introduction(self) -> Iterator[str]:
        effect, shown = self.effect, self._shown
        if self.request.by_claw:
            yield "The Claw performs this itself. It gives this content:"
            yield from _sent(self.request.fields) or ["(none)"]
        elif effect.verb == "purge":
            yield f"{show_size(effect.displaced_bytes)} kept for undo"
        elif effect.destination:
            yield f"{effect.verb} from {quoting.path(effect.path)}"
            yield f"{effect.verb} to {shown}"
        if self._is_bare_append:
            yield f"this is appended to {shown}; its lines are numbered from here"

    def _changed_attributes(self) -> Iterator[str]:
        old, new = (side.attributes if side else () for side in (self.before, self.after))
        for word, these, others in (("old", old, set(new)), ("new", new, set(old))):
            yield from (f"{word} {line}" for line in these if line not in others)

    def _listing(self) -> Iterator[str]:
        """Yields what is inside a folder that is deleted or made."""
        if self.before and self.after and self.before.kind == self.after.kind:
            return
        for mark, side in (("-", self.before), ("+", self.after)):
            if side:
                yield from (mark + self._shown + name for name in side.names)
                if side.inside > _MOST_NAMES:
                    yield and_more(side.inside - _MOST_NAMES)


def remark(index: int, text: str) -> Change:
    """For an operation that has no diff to show."""
    return Change(index=index, heading=diff.escaped([text]), hunks=[], added=None, removed=None, basis=None)


def _sent(fields: dict[str, Any]) -> list[str]:
    texts = [("+", fields.get("content", fields.get("content_base64", "")))]
    texts += [side for edit in fields.get("edits", ()) for side in (("-", edit["old"]), ("+", edit["new"]))]
    return [mark + line for mark, text in texts if text for line in text[:_MOST_SENT].removesuffix("\n").split("\n")]
