"""Undo: an operation's steps, reversed, as an operation of a new transaction."""

import os
from typing import Any, Literal, NotRequired, TypedDict

from sentinel.engine.actions.definition import Definition
from sentinel.engine.execute.steps import (
    Append,
    Chmod,
    Displace,
    Move,
    Place,
    Rewrite,
    SlotStep,
    Step,
    Truncate,
    load_step,
)
from sentinel.engine.nodes import Node
from sentinel.engine.seals import first_change, sha256
from sentinel.engine.simulate import checks
from sentinel.engine.simulate.effects import Effect, Request, Use
from sentinel.engine.simulate.folding import before_rewrite
from sentinel.engine.simulate.simulation import Simulation
from sentinel.engine.simulate.tree import Spot
from sentinel.protocol.errors import Conflict
from sentinel.protocol.locations import AREA_NAME
from sentinel.protocol.text import show_path


class Undo(TypedDict):
    action: Literal["undo"]
    verb: str  # what it amounts to
    path: str
    destination: NotRequired[str]
    kind: str
    inside: int
    steps: list[list[Any]]  # those to reverse
    prune: list[tuple[str, int]]  # parent folders to remove if they end up empty, each with its inode, or 0 for any
    root_index: int  # as in Label
    generation: int


def undo(simulation: Simulation, request: Request[Undo]) -> None:
    script, fields = simulation.script, request.fields
    first_new_step = len(script.steps)
    touched = [_reverse(simulation, load_step(stored)).lineage for stored in reversed(fields["steps"])]
    for path, inode in fields["prune"]:
        spot = script.tree.resolve(path)
        node = spot.node if spot.path == path else None
        if node and node.listing and node.info and inode in (0, node.info.st_ino) and not node.listing.all():
            script.displace(spot, sealed={"": "folder"}, implied=True)

    new_steps = script.steps[first_new_step:]
    parents = [step.path for step in new_steps if isinstance(step, Place) and step.implied]
    size = sum(step.displaced_bytes for step in new_steps if isinstance(step, SlotStep))
    path, destination, mark = fields["path"], fields.get("destination"), "|".join(["", *touched])
    replaces = any(isinstance(step, SlotStep) and step.keeps and step.path == destination for step in new_steps)
    simulation.declare(
        Effect(fields["verb"], path, destination, fields["kind"], mark, replaces, fields["inside"], size, parents)
    )


def _reverse(simulation: Simulation, step: Step) -> Node:
    """Returns the entry that it acts on."""
    script = simulation.script
    spot = _locate(simulation, step.path, "adjust" if isinstance(step, Chmod) else "vacate")
    match step:
        case Move():
            source = _locate(simulation, step.destination, "vacate")
            simulation.judge_inside(node := simulation.prepare_to_vacate(source), source, spot)
            if spot.path.startswith(source.path + "/") or spot.parent.volume.mount != source.parent.volume.mount:
                raise Conflict(f"{show_path(source.path)} can no longer be moved back to {show_path(spot.path)}")
            _make_room(simulation, spot)
            script.move(source, spot)
        case Chmod():
            node = checks.existing(spot)
            if node.kind == "link" or not step.in_effect(node.mode):
                raise Conflict(f"the mode of {show_path(spot.path)} has been changed since")
            script.chmod(spot, node, step.before)
        case Place():
            simulation.judge_inside(node := _unchanged(simulation, spot, step), spot)
            script.displace(spot)
        case Displace():
            node = _take_kept(simulation, step, spot)
            simulation.judge_inside(node, spot)
            _make_room(simulation, spot)
            script.place(spot, node, slot=step.slot)
        case Append():
            node = checks.existing(spot, "file")
            if node.size < step.offset or sha256(node, step.offset) != step.seal[""]:
                raise Conflict(f"{show_path(spot.path)} no longer ends with what was appended")
            script.truncate(spot, node, step.offset, step.mtime_before)
        case Truncate():
            node = checks.existing(spot, "file")
            ending = _take_kept(simulation, step, spot).data()
            mtime = step.mtime_before if node.size == step.offset else None
            script.append(spot, node, ending, slot=step.slot, mtime=mtime)
        case Rewrite():
            node = _unchanged(simulation, spot, step)
            _require_kept(simulation, step, spot)
            script.rewrite(spot, before_rewrite(step, node))
        case SlotStep():  # an exchange of either kind
            node, earlier = _unchanged(simulation, spot, step), _take_kept(simulation, step, spot)
            earlier.lineage = node.lineage
            script.replace(spot, earlier, slot=step.keeps)
    return node


def _locate(simulation: Simulation, path: str, use: Use) -> Spot:
    detour = os.path.basename(path).startswith(f"{AREA_NAME}-")  # Sentinel's own name, which no gate admits
    spot = simulation.script.tree.resolve(path) if detour else simulation.locate_again(path, use)
    if spot.path != path:
        raise Conflict(f"{show_path(path)} now leads to {show_path(spot.path)}")
    return spot


def _make_room(simulation: Simulation, spot: Spot) -> None:
    if spot.node:
        raise Conflict(f"{show_path(spot.path)} has been taken since")
    simulation.prepare_to_fill(spot)
    simulation.script.make_parents(spot)


def _unchanged(simulation: Simulation, spot: Spot, step: SlotStep) -> Node:
    node = simulation.prepare_to_vacate(spot)
    if (suffix := first_change(node, getattr(step, "own_seal", None) or step.seal)) is not None:
        raise Conflict(f"{show_path(spot.path + suffix)} holds later work")
    simulation.witness(node.walk())
    return node


def _take_kept(simulation: Simulation, step: SlotStep, spot: Spot) -> Node:
    return simulation.script.tree.remove(_require_kept(simulation, step, spot))


def _require_kept(simulation: Simulation, step: SlotStep, spot: Spot) -> Spot:
    slot = simulation.script.tree.resolve(step.keeps or step.slot)
    if not slot.node or slot.parent.volume.mount != spot.parent.volume.mount:
        raise Conflict(f"what was at {show_path(spot.path)} is kept on a disk that is away, or was removed by hand")
    return slot


UNDO = Definition(undo, "Revert", undone_by="revert", destructive=True)
