"""Restore of one version: the plan that copies back what a plan displaced at a path."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from sentinel.engine.actions.restoring import Restore, describe
from sentinel.engine.execute.steps import Append, Chmod, Displace, Move, Place, SlotStep, Step, Swap
from sentinel.engine.nodes import Node
from sentinel.engine.seals import outgoing_seal
from sentinel.engine.simulate.effects import Request
from sentinel.engine.simulate.reversal import first_later_work
from sentinel.engine.simulate.script import missing_parents
from sentinel.engine.simulate.tree import Dentry, Tree
from sentinel.history import repositories, versions
from sentinel.history.blame import Blame
from sentinel.history.operations import History, Operation
from sentinel.history.past import Past
from sentinel.history.versions import Found
from sentinel.merge.entries import is_within
from sentinel.merge.modes import widest_mode
from sentinel.protocol import params
from sentinel.protocol.errors import Conflict, SentinelError
from sentinel.protocol.text import escape, short_id, show_path
from sentinel.review import quoting
from sentinel.store.records import Story
from sentinel.store.store import Store

WAYS_ON = "--replace goes over it and keeps it as a version, --to restores to another path"
_USUAL_MODES = {"file": 0o644, "folder": 0o755}


def plan(store: Store, asked: params.Restore) -> tuple[list[Request[Any]], Story]:
    first, last = _versions(store, asked)
    history, original = History(store), first.version.path + first.suffix
    operations = history.of(store.runs.among([first.version.owner]))
    path = destination(asked, original)
    dentry = Tree().resolve(path)
    if dentry.node and (asked.to or first.suffix or not _is_as_left(store, operations, dentry.path, last)):
        if dentry.node.listing and asked.to and not asked.replace:
            raise Conflict(f'{show_path(dentry.path)} holds later work; end the path with "/" to restore into it')
        if not asked.replace:
            raise in_the_way(history, dentry.path, first.version.since)

    request = Restore(action="restore", path=path, slot=first.slot, successor={}, touch=asked.touch)
    story = Story(remarks=[])
    if dentry.node:
        request["successor"] = outgoing_seal(dentry.node)
        if dentry.node.listing and any(node.name == ".git" for _, node in dentry.node.walk()):
            story["warnings"] = [f"a repository is replaced, with all its commits: {quoting.path(dentry.path)}"]
    rebuilt = _before_the_plan(store, operations, first)
    if kept := rebuilt or Tree().resolve(first.slot).node:
        if kept.kind == "file" and (git := repositories.put_back(dentry.path, lambda _: _contents(kept, dentry.node))):
            if not git.requests:
                raise Conflict(f"Sentinel has nothing to change in {show_path(dentry.path)}")
            return git.requests, git.story
        narrowed = _keep_private(kept, {original, dentry.path}, _mode_left(operations, original))
        if rebuilt or narrowed:
            request["parts"] = describe(kept.walk())

    parents: list[Request[Any]] = []
    if not asked.to and not dentry.parent.node:
        past = Past(store)
        later = store.runs.after(operations[0].run.turn - 1) if operations else []
        for operation in reversed(history.concerning([original], later)):
            past.take_back(operation)
        parents += parent_requests(past, dentry)
    return [*parents, Request(request)], story


def destination(asked: params.Restore, path: str) -> str:
    if asked.to and asked.to.endswith("/"):
        return asked.to + os.path.basename(asked.path.rstrip("/"))
    return asked.to or path


def in_the_way(history: History, path: str, since: str) -> SentinelError:
    later = history.concerning([path], history.store.runs.since(since))
    return Conflict.about(
        {0: f"{show_path(path)} holds later work{Blame(later, confined=False).whose(path)}; {WAYS_ON}"}
    )


def parent_requests(past: Past, dentry: Dentry) -> Iterator[Request[Restore]]:
    """The missing folders above a path come back with the rights that they had, since those guarded it."""
    for parent in missing_parents(dentry):
        if (folder := past.at(parent.path)) and folder.listing and not folder.default_mode:
            folder.mode |= 0o700  # it has to be filled
            parts = describe([("", folder)])
            yield Request(Restore(action="restore", path=parent.path, slot="", successor={}, parts=parts))


def _versions(store: Store, asked: params.Restore) -> tuple[Found, Found]:
    """The first and the last that one plan displaced. The first is the one from before that plan."""
    found = [each for each in versions.of(store, asked.path) if asked.from_id in (None, each.version.owner)]
    if not found:
        complaint = f"no earlier version of {show_path(asked.path)} is kept"
        if asked.from_id:
            complaint += f" from proposal {escape(short_id(asked.from_id))}; `sentinel versions` lists any"
        raise Conflict(complaint)
    return next(each for each in found if each.version.owner == found[-1].version.owner), found[-1]


def _steps(operations: Sequence[Operation]) -> list[tuple[Operation, Step]]:
    return [(operation, step) for operation in operations for step in operation.steps]


def _is_as_left(store: Store, operations: Sequence[Operation], path: str, last: Found) -> bool:
    """Whether the path holds just what the plan finally put there, and went on to append."""
    past = Past(store)
    for operation, step in reversed(_steps(operations)):
        if step.path == last.version.path and isinstance(step, Swap | Place):
            node = past.at(path)
            return bool(node and not past.by_hand and first_later_work(node, step.seal) is None)
        if step.path == last.version.path and isinstance(step, Append):
            past.reverse(operation, replace(step, path=path))
    return False


def _before_the_plan(store: Store, operations: Sequence[Operation], found: Found) -> Node | None:
    """Take out of a version what the same plan had done to it earlier. Returns None if it had done nothing."""
    top, earlier = found.version.path, []
    for operation, step in _steps(operations):
        if isinstance(step, SlotStep) and step.keeps == found.version.slot:
            break
        if is_within(step.path, top) and not isinstance(step, Move | Place | Displace):
            earlier.append((operation, step))
    past = Past(store)
    if not earlier or not (kept := past.at(found.version.slot)):
        return None
    past.put(top, kept.duplicate())
    for operation, step in reversed(earlier):
        if past.at(step.path):
            past.reverse(operation, step)
    node = past.at(top + found.suffix)
    return node if node and past.lost.isdisjoint(entry for _, entry in node.walk()) else None


def _mode_left(operations: Sequence[Operation], path: str) -> int | None:
    """The mode that the plan last gave to the path, if it gave one."""
    mode = None
    for operation in operations:
        for step in operation.all_steps:
            if step.path == path and isinstance(step, Chmod):
                mode = step.after
            elif step.path == path and isinstance(step, Swap):
                mode = step.mode
        if operation.path == path and operation.effect.verb in ("write", "create") and operation.effect.mode:
            mode = operation.effect.mode
    return mode


def _keep_private(version: Node, paths: set[str], mode_left: int | None) -> bool:
    """Take from a version the rights that have since been taken from the entries at these paths. Returns whether any.

    Example: a plan wrote over a file of mode 644, and you made it 600. The old version comes back as 600.
    """
    tree, narrowed = Tree(), False
    for path in filter(os.path.lexists, paths):
        for suffix, node in version.walk():
            now = tree.resolve(path + suffix).node
            if now and now.kind == node.kind and node.kind in _USUAL_MODES:
                base = _USUAL_MODES[node.kind] if suffix or mode_left is None else mode_left
                if rights := node.permissions & ~widest_mode(base, now.permissions):
                    node.mode &= ~rights
                    narrowed = True
    return narrowed


def _contents(version: Node, now: Node | None) -> tuple[bytes, bytes | None]:
    return version.content(), now.content() if now and now.kind == "file" else None
