"""Restore: the plan that copies a kept version back, or makes a path what it was at some moment."""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from typing import Any

from sentinel.engine.actions.restoring import Restore, describe
from sentinel.engine.content import Content
from sentinel.engine.execute.steps import Append, Displace, Move, Place, Rewrite, SlotStep, Swap
from sentinel.engine.nodes import Node
from sentinel.engine.seals import Seal, first_change, parting_seal
from sentinel.engine.simulate.effects import Request
from sentinel.engine.simulate.tree import Tree
from sentinel.history import versions
from sentinel.history.blame import Blame
from sentinel.history.deeds import Deed, Deeds
from sentinel.history.past import Past
from sentinel.history.versions import Found
from sentinel.history.written import Written
from sentinel.protocol import params
from sentinel.protocol.errors import Conflict, SentinelError
from sentinel.protocol.text import escape, short_id, show_path, show_time
from sentinel.review import quoting
from sentinel.store.records import Story
from sentinel.store.runs import Run
from sentinel.store.store import Store

_WAYS_ON = "--replace goes over it and keeps it as a version, --to restores to another path"


def plan(store: Store, wish: params.Restore) -> tuple[list[Request[Any]], Story]:
    try:
        if wish.at:
            return _AsItWas(store, wish, wish.at).plan()
        return [_one_version(store, wish)], Story(remarks=[])
    except OSError as error:
        raise Conflict(f"cannot read {show_path(error.filename or wish.path)}: {error.strerror}") from None


def gaps(store: Store, since: str, runs: Sequence[Run]) -> Iterator[str]:
    """What of the history since then is out of reach."""
    if unsettled := [short_id(run.id) for run in runs if run.state != "committed"]:
        yield f"Not finished, and so left as it is: proposal {', '.join(unsettled[:5])}"
    if (until := store.runs.forgotten_until()) and until >= since:
        yield f"Sentinel cannot know what ran up to {show_time(until)}: that history was purged"


def _destination(wish: params.Restore, path: str) -> str:
    name = os.path.basename(wish.path.rstrip("/"))
    return wish.to + name if wish.to and wish.to.endswith("/") else wish.to or path


def _request(wish: params.Restore, path: str, slot: str, successor: Seal, source: Node | None) -> Request[Restore]:
    fields = Restore(action="restore", path=path, slot=slot, successor=successor, touch=wish.touch)
    if source:
        fields["parts"] = describe(source)
    return Request(fields)


def _in_the_way(store: Store, path: str, since: str) -> SentinelError:
    later = Deeds(store).concerning([path], store.runs.since(since))
    return Conflict.about(
        {0: f"{show_path(path)} holds later work{Blame(later, confined=False).whose(path)}; {_WAYS_ON}"}
    )


def _one_version(store: Store, wish: params.Restore) -> Request[Restore]:
    """If a plan displaced several, the first is the one from before it, and the last knows what stands there now."""
    found = [each for each in versions.of(store, wish.path) if wish.from_id in (None, each.version.owner)]
    if not found:
        which = (
            f" from proposal {escape(short_id(wish.from_id))}; `sentinel versions` lists any" if wish.from_id else ""
        )
        raise Conflict(f"no earlier version of {show_path(wish.path)} is kept{which}")
    first = next(each for each in found if each.version.owner == found[-1].version.owner)
    destination = _destination(wish, first.version.path + first.suffix)
    spot = Tree().resolve(destination)
    deeds = Deeds(store).of(store.runs.among([first.version.owner]))
    successor = parting_seal(spot.node) if spot.node else {}
    if spot.node and (wish.to or first.suffix or not _is_as_left(store, deeds, spot.path, found[-1])):
        if spot.node.listing and wish.to and not wish.replace:
            raise Conflict(f'{show_path(spot.path)} holds later work; end the path with "/" to restore into it')
        if not wish.replace:
            raise _in_the_way(store, spot.path, first.version.since)
    return _request(wish, destination, first.slot, successor, _before_the_plan(store, deeds, first))


def _is_as_left(store: Store, deeds: Sequence[Deed], path: str, last: Found) -> bool:
    """Whether the path holds just what the plan finally put there, and went on to append."""
    past = Past(store)
    there = [(deed, step) for deed in deeds for step in deed.steps if step.path == last.version.path]
    for deed, step in reversed(there):
        if isinstance(step, Swap | Place):
            return bool((node := past.at(path)) and not past.by_hand and first_change(node, step.seal) is None)
        if isinstance(step, Append):
            past.reverse(deed, replace(step, path=path))
    return False


def _before_the_plan(store: Store, deeds: Sequence[Deed], found: Found) -> Node | None:
    """The version less what the same plan had done to it before displacing it, if anything."""
    top, earlier = found.version.path, []
    for deed, step in [(each, step) for each in deeds for step in each.steps]:
        if isinstance(step, SlotStep) and step.keeps == found.version.slot:
            break
        if f"{step.path}/".startswith(f"{top}/") and not isinstance(step, Move | Place | Displace):
            earlier.append((deed, step))
    past = Past(store)
    if not earlier or not (kept := past.at(found.version.slot)):
        return None
    past.put(top, kept.duplicate())
    for deed, step in reversed(earlier):
        if past.at(step.path):
            past.reverse(deed, step)
    node = past.at(top + found.suffix)
    return node if node and past.lost.isdisjoint(entry for _, entry in node.walk()) else None


class _AsItWas:
    def __init__(self, store: Store, wish: params.Restore, moment: str) -> None:
        self._store, self._wish, self._moment = store, wish, moment
        self._deeds, self._past = Deeds(store), Past(store)
        self._requests: list[Request[Any]] = []
        self._lost: list[str] = []
        self._unknown: list[str] = []
        self._from_text: list[str] = []

    def plan(self) -> tuple[list[Request[Any]], Story]:
        wish, past, when = self._wish, self._past, show_time(self._moment)
        names, runs = (
            [*versions.former_names(wish.path), os.path.realpath(wish.path)],
            self._store.runs.since(self._moment),
        )
        for deed in reversed(self._deeds.concerning(names, runs)):
            past.take_back(deed)
        spot = past.tree.resolve(wish.path)
        if spot.node and spot.node.kind == "link" and spot.node.origin == spot.path:  # itself unchanged
            spot = past.tree.resolve(wish.path, follow=True)
        if not (then := spot.node):
            raise Conflict(f"as far as Sentinel knows, {show_path(wish.path)} did not exist at {when}")
        self._mend(spot.path, then)
        if then not in past.lost:
            now = Tree().resolve(_destination(wish, spot.path))
            if wish.to and now.node and not wish.replace:
                raise _in_the_way(self._store, now.path, self._moment)
            self._compare(now.path, then, now.node)
        remarks = [
            *self._remarks(),
            *gaps(self._store, self._moment, [run for run in runs if run.state != "committed"]),
        ]
        if not self._requests:
            raise Conflict(
                ". ".join([f"Sentinel has nothing to change in {show_path(spot.path)} for {when}", *remarks])
            )
        remarks.append("Sentinel cannot know what other programs have deleted, renamed or backdated since")
        return self._requests, Story(headline=f"Restoring {quoting.path(spot.path)} to {when}", remarks=remarks)

    def _mend(self, top: str, then: Node) -> None:
        """Note what is not known of that moment. For a file written to since, a plan's text may be nearer."""
        nanoseconds, late = datetime.fromisoformat(self._moment).timestamp() * 1e9, {}
        for suffix, node in then.walk():
            if node in self._past.lost:
                self._lost.append(top + suffix)
            elif node.kind == "file" and (node.mtime or 0) > nanoseconds:
                late[top + suffix] = node
        earlier = [run for run in self._store.runs.after(0) if run.ran_at < self._moment] if late else []
        last = {path: deed for deed in self._deeds.concerning(late, earlier) for path in deed.paths}
        for path, node in late.items():
            deed = last.get(path)
            whole = deed and deed.steps[-1].path == path and isinstance(deed.steps[-1], Swap | Place | Rewrite)
            if deed and whole and (text := Written(self._store).by(deed)):
                with suppress(OSError):
                    if text.size != node.size or text.read() != node.content():
                        self._past.by_hand.add(node.origin)
                        node.length, node.tail, node.mtime = 0, Content(text), None
                        self._from_text.append(path)
            else:
                self._unknown.append(path)

    def _compare(self, path: str, then: Node | None, now: Node | None) -> None:
        if then in self._past.lost or (then and now and not then.listing and _is_same(then, now)):
            return
        if then and now and then.listing and now.listing:
            for name in sorted({node.name for node in (*then.listing.all(), *now.listing.all())}):
                self._compare(f"{path}/{name}", then.listing.get(name), now.listing.get(name))
            if not then.default_mode and then.permissions != now.permissions:
                self._requests.append(Request({"action": "chmod", "path": path, "mode": f"{then.permissions:04o}"}))
            return
        edited = [each.origin for _, each in now.walk() if each.origin in self._past.by_hand] if now else []
        if edited and not self._wish.replace:
            raise _in_the_way(self._store, edited[0], self._moment)
        if then:
            for _, folder in then.walk():
                for node in folder.listing.all() if folder.listing else ():
                    if node in self._past.lost and folder.listing:
                        folder.listing.remove(node.name)
            self._requests.append(_request(self._wish, path, "", parting_seal(now) if now else {}, then))
        else:
            self._requests.append(Request({"action": "delete", "path": path}))

    def _remarks(self) -> Iterator[str]:
        for paths, text in (
            (self._lost, "No longer kept, so it cannot come back"),
            (self._unknown, "Written outside Sentinel since, so it cannot know what was there"),
            (self._from_text, "Written outside Sentinel since, so it gives what a plan had last written"),
        ):
            if paths:
                yield f"{text}: {quoting.some_paths(paths)}"


def _is_same(then: Node, now: Node) -> bool:
    return (then.origin, then.length, then.mode) == (now.origin, now.length, now.mode) and not then.tail
