"""Restore to a time: the plan that makes a file or folder what it was then.

`past` gives the tree of that time, and `difference` the way there. This module says what cannot be known of it.
"""

import os
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any

from sentinel.engine.content import Content
from sentinel.engine.execute.steps import Place, Rewrite, Swap
from sentinel.engine.simulate.effects import Request
from sentinel.engine.simulate.reversal import is_in_cache
from sentinel.engine.simulate.tree import Dentry, Tree
from sentinel.git.folders import holder_of, part_of
from sentinel.history import reach, repositories, restore, versions
from sentinel.history.difference import Difference
from sentinel.history.operations import History, Operation
from sentinel.history.past import Past
from sentinel.history.paths import PathSet
from sentinel.history.written import Written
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

    requests = list(git.requests)
    if then.node not in past.lost:
        now = Tree().resolve(restore.destination(asked, then.path))
        if asked.to and now.node and not asked.replace:
            raise restore.in_the_way(history, now.path, moment)
        difference = Difference(store, past, asked, then.node, now)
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
        if operation in git.removals:  # the difference then deletes it like any other folder
            past.take(git.removals[operation])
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
    chosen = [operation for operation in operations if any(map(restored.covers, operation.paths))]
    try:
        return repositories.take_back(history, chosen, inside=os.path.realpath(asked.path), force=asked.replace)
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
    last: dict[str, Operation] = {}
    if written_since:
        earlier = [run for run in store.runs.after(0) if run.ran_at < moment]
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
