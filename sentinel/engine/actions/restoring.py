"""Copying back what is kept."""

import stat
from copy import copy
from typing import Any, Literal, NotRequired, TypedDict

from sentinel.engine.actions.definition import Definition
from sentinel.engine.actions.moving import transfer
from sentinel.engine.content import Content, Extent
from sentinel.engine.nodes import Inodes, Listing, Node
from sentinel.engine.seals import Seal, first_change
from sentinel.engine.simulate.effects import Request
from sentinel.engine.simulate.script import new_node
from sentinel.engine.simulate.simulation import Simulation
from sentinel.protocol.errors import Conflict
from sentinel.protocol.text import show_path


class Restore(TypedDict):
    action: Literal["restore"]
    path: str
    slot: str
    successor: Seal  # of what it may replace
    parts: NotRequired[list[list[Any]]]  # instead of what is in the slot; see `describe`
    touch: NotRequired[bool]


def restore(simulation: Simulation, request: Request[Restore]) -> None:
    fields = request.fields
    destination = simulation.locate(fields["path"], "fill")
    source = simulation.script.tree.resolve(fields["slot"]) if fields["slot"] else destination
    simulation.script.tree.readings.complete = False
    try:
        node = _assemble(fields["parts"]) if "parts" in fields else source.node
    except FileNotFoundError:
        node = None
    if not node:
        raise Conflict(f"the earlier version of {show_path(destination.path)} is no longer kept, or its disk is away")
    if destination.node and first_change(destination.node, fields["successor"]) is not None:
        raise Conflict(f"{show_path(destination.path)} holds later work")
    if fields.get("touch"):
        node = node.duplicate()
        for _, entry in node.walk():
            entry.mtime = None if entry.kind == "file" else entry.mtime
    transfer(simulation, Request({**fields, "overwrite": True}), source, destination, node)


def describe(top: Node) -> list[list[Any]]:
    """An entry that is put together from several places, each folder before what is in it."""
    return [
        [suffix, node.origin, node.length, list(node.tail.pieces), node.mode, node.mtime] for suffix, node in top.walk()
    ]


def _assemble(parts: list[list[Any]]) -> Node:
    """From the real files, whatever the plan does to them: copies are made before its first step."""
    inodes, nodes = Inodes(), dict[str, Node]()
    for suffix, origin, length, tail, mode, mtime in parts:
        node = nodes[suffix] = copy(inodes.load(origin)) if origin else new_node(stat.S_IFMT(mode), "")
        node.length, node.tail = length, Content(*(Extent(*piece) for piece in tail))
        node.default_mode = False
        node.mode, node.mtime, node.listing = mode, mtime, Listing() if node.listing else None
        folder, _, name = suffix.rpartition("/")
        if suffix and (listing := nodes[folder].listing):
            listing.put(name, node)
    return nodes[""]


RESTORE = Definition(restore, "Restore", undone_by="delete")
