"""What a proposal that has run did to each file, from before its first operation to after its last.

`past` gives the files from before it. `names` tells which entry each step acted on, and the content from after it is
put together from what the steps brought or appended.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from sentinel.engine.content import NOTHING, Content
from sentinel.engine.execute.steps import Append, Chmod, Displace, Move, Place, Step, Swap, Truncate, coalesced_into
from sentinel.engine.nodes import Node
from sentinel.history.names import Names
from sentinel.history.operations import History, Operation
from sentinel.history.past import Past
from sentinel.history.written import Written
from sentinel.review.entries import Entry
from sentinel.store.runs import Run
from sentinel.store.store import Store


class Side(NamedTuple):
    path: str
    kind: str
    content: Content | None  # of a file, or a link's text; None where it is not kept
    mode: int | None = None


class Change(NamedTuple):
    before: Side | None
    after: Side | None
    rewritten: bool = True  # it is not merely moved, or given a mode

    @property
    def side(self) -> Side:
        """The later one that there is."""
        side = self.after or self.before
        assert side
        return side


@dataclass
class _After:
    """What the plan has made of one entry."""

    kind: str = "file"
    brought: Node | None = None
    content: Content | None = None
    whole: bool = False  # `content` is all of it. Otherwise it follows what the file held, up to `cut`.
    cut: int | None = None
    rewritten: bool = False
    mode: int | None = None


def changes(store: Store, run: Run) -> list[Change]:
    history, past = History(store), Past(store)
    own = [operation for operation in history.of([run]) if operation.steps]
    later = history.concerning((path for operation in own for path in operation.paths), store.runs.after(run.turn))
    for operation in reversed(later):
        past.take_back(operation)
    brought = {step: node for operation in reversed(own) for step, node in past.take_back(operation).items()}
    comparison = _Comparison(past, Written(store), brought)
    for operation in own:
        comparison.add(operation)
    return sorted(comparison.changes(), key=lambda change: change.side.path)


class _Comparison:
    def __init__(self, past: Past, written: Written, brought: dict[int, Node]) -> None:
        self._past, self._written, self._brought = past, written, brought
        self._names = Names()
        self._entries: dict[Entry, _After] = {}
        self._removed: dict[str, str] = {}  # the kind, by the path at the start

    def add(self, operation: Operation) -> None:
        effect, steps = operation.effect, operation.steps
        if effect.verb == "move" and effect.destination and not operation.moves:  # between disks, by a copy
            steps = [Move(0, 0, effect.path, effect.destination, 0)]
            if effect.replaces:
                steps.insert(0, Displace(0, 0, effect.destination, ""))
        for step in steps:
            entry = self._names.play(operation, step)
            after = self._entries.setdefault(entry, _After())
            if step.path in (effect.path, effect.destination) and effect.kind in ("file", "folder", "link"):
                after.kind = effect.kind
            if isinstance(step, Chmod):
                after.mode = step.after
            elif effect.verb == "write" and effect.mode is not None:
                after.mode = effect.mode
            if isinstance(step, Displace):
                self._remove(entry)
            elif coalesced_into(step) is None:
                self._note_content(operation, step, after)
            if isinstance(step, Place) and entry.origin:  # the same plan had taken it out
                self._removed.pop(entry.origin, None)

    def _remove(self, top: Entry) -> None:
        for entry in top.walk():
            after = self._entries.pop(entry, None) or _After()
            if entry.origin and (entry is top or entry.has_moved):
                self._removed[entry.origin] = after.kind

    def _note_content(self, operation: Operation, step: Step, after: _After) -> None:
        node = self._brought.get(id(step))
        match step:
            case Place() | Swap():
                text = self._written.by(operation) if after.kind == "file" and not node else None
                after.brought, after.content = node, _content(node) if node else text and Content(text)
                after.whole = after.rewritten = True
            case Append():
                text = self._written.by(operation)
                ending = Content(text) if text else node.data() if node else None
                start = after.content if after.rewritten else NOTHING
                after.content = None if start is None or ending is None else start + ending
                after.rewritten = True
            case Truncate() if after.whole:
                after.content = after.content and after.content.part(0, step.offset)
            case Truncate():
                after.content, after.cut, after.rewritten = NOTHING, step.offset, True

    def changes(self) -> Iterator[Change]:
        # What the plan has dealt with by its own name is not listed again as a part of its folder.
        paths, origins = {entry.path for entry in self._entries}, {entry.origin for entry in self._entries}
        for entry, after in self._entries.items():
            if change := self._change(entry, after):
                yield change
            if after.brought:
                inside = self._inside(entry.path, after.brought)
                yield from (Change(None, side) for side in inside if side.path not in paths)
        for path, kind in self._removed.items():
            yield Change(self._before(path, kind), None)
            if node := self._past.at(path):
                yield from (Change(side, None) for side in self._inside(path, node) if side.path not in origins)

    def _change(self, entry: Entry, after: _After) -> Change | None:
        before, content = None, after.content
        if entry.origin:
            before = self._before(entry.origin, after.kind)
        elif self._removed.get(entry.path) == after.kind != "folder":  # deleted and made anew
            before = self._before(entry.path, self._removed.pop(entry.path))
        if before and after.rewritten and not after.whole and content is not None:
            if after.cut is None:  # of an append, what was added can be shown without the rest
                before = before._replace(content=before.content or NOTHING)
            content = None if before.content is None else before.content.part(0, after.cut) + content
        if before and not (after.rewritten or entry.has_moved or after.mode not in (None, before.mode)):
            return None
        kind = after.brought.kind if after.brought else after.kind
        return Change(before, Side(entry.path, kind, content, after.mode), after.rewritten)

    def _before(self, path: str, kind: str) -> Side:
        node = self._past.at(path)
        if not node or node in self._past.lost:
            return Side(path, kind, None)
        return Side(path, node.kind, None if node.origin in self._past.by_hand else _content(node), node.permissions)

    def _inside(self, path: str, top: Node) -> Iterator[Side]:
        for suffix, node in top.walk():
            if suffix and not node.listing:
                yield Side(path + suffix, node.kind, None if node in self._past.lost else _content(node))


def _content(node: Node) -> Content | None:
    if node.kind == "link":
        return Content(node.link_text())
    return node.data() if node.kind == "file" else None
