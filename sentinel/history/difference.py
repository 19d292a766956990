"""The requests that turn the tree of now into that of an earlier time.

Each node of the earlier tree knows where its content lies today. One that still lies under the restored path is moved
back, and the others are copied from what is kept. The planner that lands drafts puts that in order. Nothing outside the
path is moved, so what has left it comes back as a copy, or as a link if it had several names.

Example: plans renamed `d` to `e`, and deleted `two`, a hard link of `one`. The requests move `e` back and link `two`.
"""

import stat
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from sentinel.engine.actions.restoring import Restore, describe
from sentinel.engine.nodes import Node
from sentinel.engine.seals import outgoing_seal
from sentinel.engine.simulate.effects import Request
from sentinel.engine.simulate.reversal import is_in_cache
from sentinel.engine.simulate.tree import Dentry
from sentinel.engine.xattrs import in_base64
from sentinel.history.past import Past
from sentinel.history.sameness import has_same_content, is_same_inode
from sentinel.merge import planner
from sentinel.merge.entries import Entry, Xattrs, covered, is_within, name_of, parent_of, with_ancestors
from sentinel.merge.pairing import Side
from sentinel.merge.trees import Merge
from sentinel.protocol import params
from sentinel.store.store import Store


class Difference:
    """Its paths start at the folder that holds the restored one."""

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

    def _touches(self) -> Iterator[Request[Any]]:
        """A touched file gets its old time. One that is moved or linked over another gets the present time.

        These come late, because a touch also reaches a hard link that is still to be replaced.
        """
        for path, origin in self._origins.items():
            then, now = self._then[path], self._now[origin]
            is_kept = origin in self._intact and now.wanted_group == then.wanted_group and not then.listing
            if (
                is_kept
                and path not in self._links
                and then in self._past.touched
                and then.mtime not in (None, now.mtime)
            ):
                yield self._request("touch", path, mtime_ns=then.mtime)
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
    return tuple(sorted(in_base64(node.carried_xattrs()).items()))
