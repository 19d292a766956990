"""The restore action: it copies a kept version back, and the version stays kept."""

import os
import stat
from copy import copy
from typing import Any, Literal, NotRequired, TypedDict

from sentinel.engine.actions.definition import Definition
from sentinel.engine.actions.links import note_links
from sentinel.engine.actions.moving import transfer
from sentinel.engine.actions.removing import discard
from sentinel.engine.content import Content, Extent
from sentinel.engine.nodes import Entries, Inodes, Listing, Node
from sentinel.engine.seals import Seal, fingerprint, first_change
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.engine.simulate.script import new_node, weigh
from sentinel.engine.simulate.simulation import Simulation
from sentinel.engine.simulate.tree import Dentry
from sentinel.engine.times import WriteOrder
from sentinel.engine.xattrs import from_base64, in_base64
from sentinel.protocol.errors import Conflict
from sentinel.protocol.text import show_path


class Restore(TypedDict):
    action: Literal["restore"]
    path: str
    slot: str  # where the version is kept. It is empty if `parts` has all.
    successor: Seal  # of what it may replace
    parts: NotRequired[list[list[Any]]]  # instead of what is in the slot; see `describe`
    link: NotRequired[bool]  # the file in the slot has other names among the user's files, and becomes one of them
    touch: NotRequired[bool]  # files get the present time even where they replace nothing


def restore(simulation: Simulation, request: Request[Restore]) -> None:
    fields, tree = request.fields, simulation.script.tree
    destination = simulation.locate(fields["path"], "fill")
    source = tree.resolve(fields["slot"]) if fields["slot"] else destination
    tree.readings.complete = False
    try:
        node = _assemble(fields["parts"]) if "parts" in fields else source.node
    except FileNotFoundError:
        node = None
    if not node:
        raise Conflict(f"the earlier version of {show_path(destination.path)} is no longer kept, or its disk is away")
    if destination.node and first_change(destination.node, fields["successor"]) is not None:
        raise Conflict(f"{show_path(destination.path)} holds later work")
    if fields.get("link") and source.parent.volume is destination.parent.volume:
        _link(simulation, request, source, destination, node)
        return

    # What replaces other content gets the present time, in the order of the times that it had.
    node = node.duplicate()
    for suffix, entry in node.walk():
        replaces = (destination.node and not suffix) or os.path.lexists(destination.path + suffix)
        if entry.kind == "file" and entry.mtime is not None and (replaces or fields.get("touch")):
            entry.mtime = WriteOrder(entry.mtime)
    transfer(simulation, Request({**fields, "overwrite": True}), source, destination, node)


def _link(simulation: Simulation, request: Request[Restore], source: Dentry, destination: Dentry, file: Node) -> None:
    parents = simulation.prepare_to_fill(destination)
    replaced = simulation.prepare_to_vacate(destination) if destination.node else None
    mark = f"{destination.parent.volume.identity}|{file.identity}|{fingerprint(replaced.walk()) if replaced else ''}"
    size = weigh(replaced) if replaced else 0
    simulation.declare(Effect("restore", destination.path, None, "file", mark, bool(replaced), 0, size, parents))
    simulation.script.make_parents(destination)
    if replaced:
        discard(simulation, request, destination)
    note_links(simulation.script, simulation.script.link(source, destination))


def describe(entries: Entries) -> list[list[Any]]:
    """The `parts` of a version that is put together from several places, each folder before what is in it."""
    parts = []
    for suffix, node in entries:
        parts.append([suffix, node.origin, node.length, list(node.tail.pieces), node.mode, node.mtime])
        if node.xattrs is not None:
            parts[-1].append(in_base64(node.xattrs))
    return parts


def _assemble(parts: list[list[Any]]) -> Node:
    """Read from the real files, whatever the plan does to them: copies are made before its first step."""
    inodes, nodes = Inodes(), dict[str, Node]()
    for suffix, origin, length, tail, mode, mtime, *xattrs in parts:
        node = nodes[suffix] = copy(inodes.load(origin)) if origin else new_node(stat.S_IFMT(mode), "")
        node.length, node.tail = length, Content(*(Extent(*piece) for piece in tail))
        node.default_mode = False
        node.mode, node.mtime, node.listing = mode, mtime, Listing() if node.listing else None
        if xattrs:
            node.xattrs = from_base64(xattrs[0])
        folder, _, name = suffix.rpartition("/")
        if suffix and (listing := nodes[folder].listing):
            listing.put(name, node)
    return nodes[""]


RESTORE = Definition(restore, "Restore", undone_by="delete")
