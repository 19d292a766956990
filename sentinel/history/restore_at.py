"""Restore to a time: the plan that makes a file or folder what it was then.

`past` gives the tree of that time, in which each node knows where its content lies today. One that still lies under the
restored path is moved back, and the others are copied from what is kept. The planner that lands drafts puts that in
order. Nothing outside the path is changed, so what has been moved out of it comes back as a copy.

Example: plans renamed `d` to `e`, and deleted `two`, a hard link of `one`. The plan moves `e` back and links `two`.
"""

import os
import stat
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from sentinel.engine.actions.restoring import Restore, describe
from sentinel.engine.content import Content
from sentinel.engine.execute.steps import Place, Rewrite, Swap
from sentinel.engine.nodes import Node
from sentinel.engine.seals import outgoing_seal
from sentinel.engine.simulate.effects import Request
from sentinel.engine.simulate.reversal import is_in_cache
from sentinel.engine.simulate.tree import Dentry, Tree
from sentinel.git.folders import holder_of, part_of
from sentinel.history import reach, repositories, restore, versions
from sentinel.history.operations import History, Operation
from sentinel.history.past import Past
from sentinel.history.paths import PathSet
from sentinel.history.sameness import has_same_content, is_same_inode
from sentinel.history.written import Written
from sentinel.merge import planner
from sentinel.merge.entries import Entry, Xattrs, covered, is_within, name_of, parent_of, with_ancestors
from sentinel.merge.pairing import Side
from sentinel.merge.trees import Merge
from sentinel.protocol import params
from sentinel.protocol.errors import Conflict
from sentinel.protocol.text import show_path, show_time
from sentinel.review import quoting
from sentinel.store.records import Story
from sentinel.store.store import Store


def plan(store: Store, asked: params.Restore, moment: str) -> tuple[list[Request[Any]], Story]:
    history, when = History(store), show_time(moment)
    names, runs = [*versions.former_names(asked.path), os.path.realpath(asked.path)], store.runs.since(moment)
    operations = history.concerning(names, runs)
    git = _gits_part(history, asked, operations, PathSet(names))
    past, then = _look_back(store, asked.path, operations, git)
    if _has_hard_links(then) or _has_hard_links(Tree().resolve(then.path)):  # any path may be another of their names
        past, then = _look_back(store, asked.path, history.of(runs), git)
    if not then.node:
        raise Conflict(f"as far as Sentinel knows, {show_path(asked.path)} did not exist at {when}")
    remarks = [*git.story["remarks"], *_what_is_unknown(history, past, then, moment), *reach.gaps(store, moment, runs)]

    requests = git.requests
    if then.node not in past.lost:
        now = Tree().resolve(restore.destination(asked, then.path))
        if asked.to and now.node and not asked.replace:
            raise restore.in_the_way(history, now.path, moment)
        difference = _Difference(store, past, asked, then.node, now)
        if not asked.replace and (path := difference.first_later_work()):
            raise restore.in_the_way(history, path, moment)
        if not asked.to:
            requests += restore.parent_requests(past, now)
        requests += difference.requests()
    if not requests:
        raise Conflict(". ".join([f"Sentinel has nothing to change in {show_path(then.path)} for {when}", *remarks]))

    story = git.story
    story["headline"] = f"Restoring {quoting.path(then.path)} to {when}"
    story["remarks"] = [*remarks, "Sentinel cannot know what other programs have deleted, renamed or backdated since"]
    return requests, story


def _look_back(store: Store, path: str, operations: list[Operation], git: repositories.GitsPart) -> tuple[Past, Dentry]:
    """A final link is followed unless a plan has changed the link itself."""
    past = Past(store)
    for operation in reversed(operations):
        if operation not in git.operations:
            past.take_back(operation)
    then = past.tree.resolve(path)
    if then.node and then.node.kind == "link" and then.node.origin == then.path:
        then = past.tree.resolve(path, follow=True)
    return past, then


def _has_hard_links(top: Dentry) -> bool:
    return bool(top.node and any(node.hard_links for _, node in top.node.walk()))


def _gits_part(
    history: History, asked: params.Restore, operations: list[Operation], restored: PathSet
) -> repositories.GitsPart:
    if asked.to:
        return repositories.for_a_copy(operations, restored)
    inside = [operation for operation in operations if any(map(restored.covers, operation.paths))]
    try:
        return repositories.take_back(history, inside, force=asked.replace)
    except Conflict as conflict:
        complaint, suggests_merge, _ = conflict.message.partition("; --merge")
        raise Conflict(f"{complaint}; {restore.WAYS_ON}") if suggests_merge else conflict from None


def _what_is_unknown(history: History, past: Past, then: Dentry, moment: str) -> Iterator[str]:
    """Remarks on what is not known of that moment. A file written since gets a plan's text, if there is one."""
    assert then.node
    nanoseconds = datetime.fromisoformat(moment).timestamp() * 1e9
    lost, written_since = [], {}
    for suffix, node in then.node.walk():
        path = then.path + suffix
        if node in past.lost:
            lost.append(path)
        elif node.kind == "file" and (node.mtime or 0) > nanoseconds and not _is_rebuilt(path):
            written_since[path] = node

    store, unknown, from_text = history.store, [], []
    earlier = [run for run in store.runs.after(0) if run.ran_at < moment] if written_since else []
    last = {path: each for each in history.concerning(written_since, earlier) for path in each.paths}
    written = Written(store)
    for path, node in written_since.items():
        step = last[path].steps[-1] if path in last else None
        if isinstance(step, Swap | Place | Rewrite) and step.path == path and (text := written.by(last[path])):
            with suppress(OSError):
                if text.size != node.size or text.read() != node.content():
                    past.by_hand.add(node.origin)
                    node.length, node.tail, node.mtime, node.hard_links = 0, Content(text), None, None
                    from_text.append(path)
        else:
            unknown.append(path)

    for paths, remark in (
        (lost, "No longer kept, so it cannot come back"),
        (unknown, "Written outside Sentinel since, so it cannot know what was there"),
        (from_text, "Written outside Sentinel since, so it gives what a plan had last written"),
    ):
        if paths:
            yield f"{remark}: {quoting.some_paths(paths)}"


def _is_rebuilt(path: str) -> bool:
    """Whether a program keeps the file for itself, so that an old text of it would do harm."""
    holder = holder_of(path)
    return is_in_cache(path) or bool(holder and part_of(holder[1]) != "other")


class _Difference:
    """Between the tree of then and that of now. Its paths start at the folder that holds the restored one."""

    def __init__(self, store: Store, past: Past, asked: params.Restore, then: Node, now: Dentry) -> None:
        self._past, self._asked, self._areas = past, asked, store.versions.areas()
        self._prefix, top = parent_of(now.path), f"/{now.name}"
        self._now = {top + suffix: node for suffix, node in now.node.walk()} if now.node else {}
        self._then: dict[str, Node] = {}
        lost = []
        for suffix, node in list(then.walk()):
            if node not in past.lost:
                self._then[top + suffix] = node
                node.mode &= past.widest.get(node, node.mode) | stat.S_IFMT(node.mode)
            elif listing := self._then[parent_of(top + suffix)].listing:
                listing.remove(node.name)
                lost.append(top + suffix)

        self._origins = self._pair()  # for each entry of then that is still there, its path now
        paired = set(self._origins.values())
        self._left = [path for path in lost if path in self._now and path not in paired]  # in place of what is lost
        self._intact = {
            origin for path, origin in self._origins.items() if has_same_content(self._now[origin], self._then[path])
        }
        self._links = self._find_links()

    def _pair(self) -> dict[str, str]:
        """Entries pair by identity. The rest pair by place, so that a file is replaced and never absent."""
        by_origin = {node.origin: path for path, node in self._now.items()}
        origins = {path: by_origin[node.origin] for path, node in self._then.items() if node.origin in by_origin}
        paired = set(origins.values())
        for path, node in self._then.items():
            folder = origins.get(parent_of(path)) if parent_of(path) else ""
            place = f"{folder}/{name_of(path)}"
            is_free = path not in origins and folder is not None and place in self._now and place not in paired
            if is_free and stat.S_IFMT(self._now[place].mode) == stat.S_IFMT(node.mode):
                origins[path] = place
        return origins

    def _find_links(self) -> dict[str, str]:
        """The names that have to be linked again, each with another name of its file."""
        names: dict[int, list[str]] = defaultdict(list)
        for path, node in self._then.items():
            if node.hard_links and node.kind == "file":
                names[id(node.hard_links)].append(path)
        links: dict[str, str] = {}
        for paths in names.values():
            staying = [path for path in paths if self._origins.get(path) in self._intact]
            source = (staying or paths)[0]
            links |= {path: source for path in paths if path != source and path not in staying}
        return links

    def first_later_work(self) -> str | None:
        """A real path that would be deleted or replaced, although no plan wrote what it holds."""
        by_hand = [path for path, node in self._now.items() if node.origin in self._past.by_hand]
        staying = self._intact | covered(self._now, self._left)
        paths = (path for path in covered(self._now, by_hand) - staying if not is_in_cache(path))
        return min((self._prefix + path for path in paths), default=None)

    def requests(self) -> Iterator[Request[Any]]:
        now = {path: _entry(node) for path, node in self._now.items()}
        then = {path: _entry(node) for path, node in self._then.items()}
        for path, origin in self._origins.items():
            if self._then[path].default_mode:  # it is only known that there was a folder
                then[path] = now[origin]
        merge = Merge(now, Side(then, self._origins), Side(now, {path: path for path in now}), leave=self._left)
        steps = planner.plan(merge)
        # Links come before the last chmods, which may make their folders read-only.
        last_chmods = []
        while steps and steps[-1].kind == "chmod":
            last_chmods.append(steps.pop())

        # A folder that is copied whole takes one request.
        piecemeal = with_ancestors([*self._origins, *self._links, *filter(self._is_linked_outside, self._then)])
        copied: set[str] = set()
        for step in steps:
            if step.kind == "make" and step.path not in piecemeal:
                if parent_of(step.path) not in copied:
                    yield self._copy(step.path)
                copied.add(step.path)
            elif step.path not in self._links or step.kind not in ("make", "update"):
                yield from self._carry_out(step, merge)
        for path, source in self._links.items():
            yield self._request("link", path, source=self._prefix + source, overwrite=True)
        yield from self._touches()
        for step in reversed(last_chmods):
            if step.path not in copied:
                yield from self._carry_out(step, merge)

    def _carry_out(self, step: planner.Step, merge: Merge) -> Iterator[Request[Any]]:
        match step.kind:
            case "delete":
                yield self._request("delete", step.path)
            case "move":
                destination = self._prefix + step.destination
                yield self._request("move", step.path, destination=destination, overwrite=bool(step.replaces))
            case "make":
                yield self._copy(step.path, empty_with_mode=step.mode if self._then[step.path].listing else None)
            case "chmod":
                wanted, now = merge.wanted.get(step.key), merge.now.get(step.key)
                differs = wanted and now and wanted.entry.xattrs != now.entry.xattrs
                yield self._chmod(step.path, step.mode, wanted.entry.xattrs if wanted and differs else None)
            case "update" if step.key in merge.wanted:
                yield from self._update(step.path, self._then[step.path], step.key)

    def _update(self, path: str, then: Node, origin: str) -> Iterator[Request[Any]]:
        now = self._now[origin]
        if origin not in self._intact or now.wanted_group != then.wanted_group:
            yield self._copy(path, replacing=now)
            return
        if then.kind == "file" and (then.xattrs is not None or then.mode != now.mode or not is_same_inode(now, then)):
            xattrs = _xattrs(then) if _xattrs(then) != _xattrs(now) else None
            if xattrs is not None or then.mode != now.mode:
                yield self._chmod(path, then.permissions, xattrs)
        if then in self._past.touched and then.mtime not in (None, now.mtime):
            yield self._request("touch", path, mtime_ns=then.mtime)

    def _touches(self) -> Iterator[Request[Any]]:
        """A file that is moved or linked in the place of one that leaves the tree gets the present time."""
        for path, node in self._then.items():
            is_copied = path not in self._links and self._origins.get(path) not in self._intact
            if is_copied and not self._is_linked_outside(path):
                continue
            replaced = self._now.get(path)
            if replaced and replaced.kind == node.kind == "file" and path not in self._intact:
                yield self._request("touch", path, written_ns=node.mtime or 0)

    def _is_linked_outside(self, path: str) -> bool:
        """Whether a file is as it was then, and still has a name that is neither kept nor under the restored path."""
        node = self._then[path]
        if self._asked.to or node.kind != "file" or not (node.hard_links and node.info) or node.xattrs is not None:
            return False
        kept = sum(any(is_within(name.origin, area) for area in self._areas) for name in node.hard_links)
        is_unchanged = (node.length, node.mode) == (node.info.st_size, node.info.st_mode) and not node.tail
        return is_unchanged and node.info.st_nlink > kept

    def _copy(
        self, path: str, *, replacing: Node | None = None, empty_with_mode: int | None = None
    ) -> Request[Restore]:
        node, successor = self._then[path], outgoing_seal(replacing) if replacing else {}
        fields = Restore(
            action="restore", path=self._prefix + path, slot="", successor=successor, touch=self._asked.touch
        )
        if self._is_linked_outside(path) and not is_within(node.origin, self._prefix + next(iter(self._then))):
            fields["slot"], fields["link"] = node.origin, True
        elif empty_with_mode is None:
            fields["parts"] = describe(node.walk())
        else:
            node.mode = stat.S_IFDIR | empty_with_mode
            fields["parts"] = describe([("", node)])
        return Request(fields)

    def _chmod(self, path: str, mode: int, xattrs: Xattrs | None) -> Request[Any]:
        more = {} if xattrs is None else {"xattrs": dict(xattrs)}
        return self._request("chmod", path, mode=f"{mode:04o}", **more)

    def _request(self, action: str, path: str, **fields: object) -> Request[Any]:
        return Request({"action": action, "path": self._prefix + path, **fields})


def _entry(node: Node) -> Entry:
    """For the planner, which looks at a file's content only to tell whether its folder has to be writable."""
    if node.listing:
        return Entry(stat.S_IFDIR, None, node.permissions, _xattrs(node))
    return Entry(stat.S_IFMT(node.mode), (node.origin, node.length, node.tail.size), node.permissions)


def _xattrs(node: Node) -> Xattrs:
    return tuple(sorted((name, b64encode(value).decode()) for name, value in node.carried_xattrs().items()))
