"""What a proposal that has run did to each file, from before its first operation to after its last."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sentinel.engine.content import NOTHING, Content
from sentinel.engine.execute.steps import Append, Chmod, Displace, Move, Place, Step, Swap, Truncate, folded_into
from sentinel.engine.nodes import Node
from sentinel.history.deeds import Deed, Deeds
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


class _File(Entry):
    kind = "file"
    brought: Node | None = None
    content: Content | None = None
    whole = False  # `content` is all of it. Otherwise it follows what the file held, up to `cut`.
    cut: int | None = None
    rewritten = False
    mode: int | None = None


def changes(store: Store, run: Run) -> list[Change]:
    deeds, past = Deeds(store), Past(store)
    own = [deed for deed in deeds.of([run]) if deed.steps]
    later = deeds.concerning((path for deed in own for path in deed.paths), store.runs.after(run.turn))
    for deed in reversed(later):
        past.take_back(deed)
    found = {step: node for deed in reversed(own) for step, node in past.take_back(deed).items()}
    files = _Files(past, Written(store), found)
    for deed in own:
        files.play(deed)
    return sorted(files.changes(), key=lambda change: change.side.path)


class _Files:
    def __init__(self, past: Past, written: Written, found: dict[int, Node]) -> None:
        self._past, self._written, self._found = past, written, found
        self._top = _File()
        self._named: dict[_File, None] = {}
        self._removed: dict[str, str] = {}  # the path at the start, and the kind

    def play(self, deed: Deed) -> None:
        effect, steps = deed.effect, list[Step](deed.steps)
        if effect.verb == "move" and effect.destination and not deed.moves:  # between disks, by a copy
            gone = [Displace(0, 0, effect.destination, "")] * effect.replaces
            steps = [*gone, Move(0, 0, effect.path, effect.destination, 0)]
        for step in steps:
            if isinstance(step, Place):
                _File(None).attach(*self._top.place_for(step.path))
            self._named[file := self._top.find(step.path)] = None
            if step.path in (effect.path, effect.destination) and effect.kind in ("file", "folder", "link"):
                file.kind = effect.kind
            if isinstance(step, Chmod):
                file.mode = step.after
            elif effect.verb == "write" and effect.mode is not None:
                file.mode = effect.mode
            if folded_into(step) is None:
                self._play(deed, step, file)

    def _play(self, deed: Deed, step: Step, file: _File) -> None:
        match step:
            case Move():
                file.attach(*self._top.place_for(step.destination))
            case Displace():
                for inner in file.detach().walk():
                    self._named.pop(inner, None)
                    if inner.origin and (inner is file or inner.has_moved):
                        self._removed[inner.origin] = inner.kind
            case Place() | Swap():
                file.brought = node = self._found.get(id(step))
                text = self._written.by(deed) if file.kind == "file" and not node else None
                file.content = _content(node) if node else text and Content(text)
                file.whole = file.rewritten = True
            case Append():
                node, text = self._found.get(id(step)), self._written.by(deed)
                ending = Content(text) if text else node.data() if node else None
                start = file.content if file.rewritten else NOTHING
                file.content, file.rewritten = None if start is None or ending is None else start + ending, True
            case Truncate() if file.whole:
                file.content = file.content and file.content.part(0, step.offset)
            case Truncate():
                file.content, file.cut, file.rewritten = NOTHING, step.offset, True

    def changes(self) -> Iterator[Change]:
        for file in self._named:
            origin = file.origin or (file.path if self._removed.get(file.path) == file.kind != "folder" else None)
            before = (
                self._before(origin, self._removed.pop(origin, file.kind) if file.origin is None else file.kind)
                if origin
                else None
            )
            content = file.content
            if before and file.rewritten and not file.whole and content is not None:
                before = before._replace(content=before.content or NOTHING) if file.cut is None else before
                content = None if before.content is None else before.content.part(0, file.cut) + content
            after = Side(file.path, file.brought.kind if file.brought else file.kind, content, file.mode)
            if not before or file.rewritten or file.has_moved or file.mode not in (None, before.mode):
                yield Change(before, after, file.rewritten)
            if file.brought:
                yield from (Change(None, side) for side in self._inside(file.path, file.brought, file))
        for path, kind in self._removed.items():
            yield Change(self._before(path, kind), None)
            if node := self._past.at(path):
                yield from (Change(side, None) for side in self._inside(path, node))

    def _before(self, path: str, kind: str) -> Side:
        node = self._past.at(path)
        if not node or node in self._past.lost:
            return Side(path, kind, None)
        return Side(path, node.kind, None if node.origin in self._past.by_hand else _content(node), node.permissions)

    def _inside(self, path: str, top: Node, made: _File | None = None) -> Sequence[Side]:
        """Less what the plan has dealt with by its own name."""
        own = {file.path if made else file.origin for file in self._named} if top.listing and top.listing.all() else ()
        return [
            Side(path + suffix, node.kind, None if node in self._past.lost else _content(node))
            for suffix, node in top.walk()
            if suffix and not node.listing and path + suffix not in own
        ]


def _content(node: Node) -> Content | None:
    return node.data() if node.kind == "file" else Content(node.link_text()) if node.kind == "link" else None
