"""Undo: an operation's steps, reversed, as an operation of a new transaction."""

import os
import stat
import time
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, Literal, NotRequired, TypedDict

from sentinel.engine.actions import merging
from sentinel.engine.actions.definition import Definition
from sentinel.engine.actions.links import linked_in, note_links
from sentinel.engine.content import Content
from sentinel.engine.execute.steps import (
    Append,
    Chmod,
    Displace,
    Exchange,
    InPlace,
    Move,
    Place,
    Replace,
    Rewrite,
    SlotStep,
    Step,
    Swap,
    Touch,
    Truncate,
    load_step,
)
from sentinel.engine.nodes import Node
from sentinel.engine.seals import Seal, first_change, sha256
from sentinel.engine.simulate import checks
from sentinel.engine.simulate.effects import Effect, Request, Use
from sentinel.engine.simulate.folding import before_rewrite
from sentinel.engine.simulate.reversal import LaterWork
from sentinel.engine.simulate.script import new_node
from sentinel.engine.simulate.simulation import Simulation
from sentinel.engine.simulate.tree import Spot
from sentinel.engine.volumes import lineage
from sentinel.protocol.errors import Conflict
from sentinel.protocol.locations import AREA_NAME
from sentinel.protocol.text import show_path

MERGED = "\0merged "  # in a fingerprint


class Gone(LaterWork):
    """What the operation had changed is no longer there."""


class Unlinked(LaterWork):
    """The operation changed a hard-linked file, and another file has that name now."""


class Own(TypedDict, total=False):
    """What the operation itself met. The steps to reverse may be those of a later one in its chain."""

    size: int  # of the file whose ending it changed,
    mtime: int | None  # and the time that went with that
    linked: list[int]  # the inode that it changed in place, if that had several names
    left: int  # the mode in which it left the file that it swapped in
    incoming: tuple[int, int]  # its implied chmod of that file, from and to,
    outgoing: tuple[int, int]  # and of the one that it swapped out


class Undo(TypedDict):
    action: Literal["undo"]
    verb: str  # what it amounts to
    path: str
    destination: NotRequired[str]
    kind: str
    inside: int
    steps: list[list[Any]]  # those to reverse,
    again: NotRequired[int]  # or else the earlier operation of this plan whose steps to reverse,
    names: NotRequired[dict[str, str]]  # with the names that their paths have by now
    ousted: NotRequired[bool]  # a later plan has taken away the entry whose mode it set, which no seal would tell
    own: NotRequired[Own]
    held: NotRequired[Seal]  # what its folder held at first. This plan may have brought some of that back.
    parks: NotRequired[bool]  # a later operation reverses this one, and so needs what it displaces
    prune: list[tuple[str, int]]  # parent folders to remove if they end up empty, each with its inode, or 0 for any
    remake: NotRequired[list[tuple[str, int]]]  # those that it had so removed, each with its mode
    root: NotRequired[str]  # these three as in Label
    root_index: int
    generation: int
    needs: NotRequired[list[int]]  # earlier operations of this plan on the same files
    appended: NotRequired[bool]  # the file that it placed was made by an append
    merge: NotRequired[list[Any] | None]  # present to go around later work: the Extent that was written, if it is kept
    unfold: NotRequired[list[list[Any]]]  # further folded steps, last first, between that text and what it wrote
    mode: NotRequired[int]  # that a write gave its file. A Rewrite does not record it.
    shed: NotRequired[tuple[int, int]]  # as `outgoing`, but of the operation whose steps a merge takes out
    touch: NotRequired[bool]


def undo(simulation: Simulation, request: Request[Undo]) -> None:
    script, reversal, fields = simulation.script, simulation.reversal, request.fields
    _require_earlier(simulation, fields)
    steps, prune = list(map(load_step, fields["steps"])), fields["prune"]
    if (text := fields.get("merge")) and "unfold" in fields:
        reversal.unfolding[text[0], text[1]] += map(load_step, fields["unfold"])
    if "again" in fields:
        made = script.steps[reversal.spans[fields["again"]]]
        steps = [renamed(step, fields.get("names", {})) for step in made if not getattr(step, "implied", False)]
        prune = [*((step.path, 0) for step in reversed(made) if isinstance(step, Place) and step.implied), *prune]
    if held := fields.get("held"):
        steps = [
            replace(step, seal=held | step.seal) if isinstance(step, Place) and step.seal else step for step in steps
        ]
    first_new_step, aged = len(script.steps), list[Spot]()
    try:
        for path, mode in fields.get("remake", ()):
            _remake(simulation, path, mode)
        remade = len(script.steps)  # those folders are not for a later reversal of this one to prune
        marks = [_reverse(simulation, step, fields, aged) for step in reversed(steps)]
    except LaterWork as obstacle:
        reversal.in_the_way[script.op] = obstacle
        raise
    except checks.Missing as missing:
        reversal.in_the_way[script.op] = Gone(missing.message, missing.spot.path)
        raise
    for path, inode in prune:
        spot = script.tree.resolve(path)
        node = spot.node if spot.path == path else None
        found = node.info.st_ino if node and node.info else 0
        if node and node.listing and inode in (0, found) and not node.listing.all():
            script.displace(spot, sealed={"": "folder"}, implied=True)
    reversal.spans[script.op] = slice(remade, len(script.steps))
    effect = _effect(fields, script.steps[first_new_step:], "|".join(["", *marks]))
    simulation.declare(effect._replace(aged=bool(aged)))


def renamed(step: Step, names: Mapping[str, str]) -> Step:
    """A name stands for all inside it too."""

    def now(path: str) -> str:
        return next((names[each] + path.removeprefix(each) for each in lineage(path) if each in names), path)

    if isinstance(step, Move) and names:
        return replace(step, path=now(step.path), destination=now(step.destination))
    return replace(step, path=now(step.path)) if names else step


def _require_earlier(simulation: Simulation, fields: Undo) -> None:
    """One that failed has its own complaint, so only a skipped one holds this one back."""
    for index in fields.get("needs", ()):
        failed = index in simulation.conflicts or index in simulation.forbidden
        if index not in simulation.effects and (not failed or index in simulation.reversal.held_back):
            simulation.reversal.held_back.add(simulation.script.op)
            raise Conflict(f"operation {index} takes back a later change of {show_path(fields['path'])}; keep it in")
    if "again" in fields and fields["again"] not in simulation.effects:
        raise Conflict(f"it needs operation {fields['again']}")


def _effect(fields: Undo, steps: list[Step], mark: str) -> Effect:
    parents = [step.path for step in steps if isinstance(step, Place) and step.implied]
    size = sum(step.displaced_bytes for step in steps if isinstance(step, SlotStep))
    path, destination = fields["path"], fields.get("destination")
    replaces = any(isinstance(step, SlotStep) and step.keeps and step.path == destination for step in steps)
    rewritten = any(isinstance(step, Swap | Rewrite | Truncate) for step in steps)
    verb = "revert" if rewritten and fields["verb"] == "delete" else fields["verb"]
    return Effect(verb, path, destination, fields["kind"], mark, replaces, fields["inside"], size, parents)


def _remake(simulation: Simulation, path: str, mode: int) -> None:
    spot = simulation.script.tree.resolve(path)
    if spot.path == path and not spot.node:
        _make_room(simulation, spot)
        simulation.script.place(spot, new_node(stat.S_IFDIR, f"+{path}", permissions=mode), implied=True)


def _reverse(simulation: Simulation, step: Step, fields: Undo, aged: list[Spot]) -> str:
    """Returns its part of the fingerprint. A name whose content gives way to older content is added to `aged`."""
    script, parked = simulation.script, simulation.reversal.parked
    spot = _locate(simulation, step.path, "adjust" if isinstance(step, Chmod | Touch) else "vacate")
    first_new_step, leaving = len(script.steps), spot.node
    folder = spot.parent.node and spot.parent.node.listing
    replaces = isinstance(step, SlotStep) if leaving else bool(folder and folder.was_vacated(spot.name))
    mark = ("merge" in fields and _merge(simulation, step, spot, fields)) or _take_back(simulation, step, spot, fields)
    for made in script.steps[first_new_step:] if "parks" in fields else ():
        if isinstance(made, SlotStep) and made.keeps and leaving:
            parked.setdefault(_place(made), leaving)
    if spot.node and spot.node.kind != "link" and MERGED not in mark:
        if fields.get("touch") and (replaces or isinstance(step, SlotStep)):
            _touch(simulation, spot, spot.node)
        elif replaces:
            aged.append(spot)
    return mark


def _take_back(simulation: Simulation, step: Step, spot: Spot, fields: Undo) -> str:
    script, parked, own = simulation.script, simulation.reversal.parked, fields.get("own", {})
    if isinstance(step, Chmod | InPlace) and "linked" in own and "merge" not in fields:
        _require_same_file(spot, own["linked"])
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
            if "ousted" in fields or node.kind != fields["kind"]:
                raise Gone(f"{show_path(spot.path)} is no longer the same {fields['kind']}", spot.path)
            if not step.in_effect(node.mode):
                raise LaterWork(f"the mode of {show_path(spot.path)} has been changed since", spot.path)
            script.chmod(spot, node, step.before)
            note_links(script, node)
        case Touch():
            if spot.node and spot.node.kind == "file" and step.in_effect(spot.node.mtime):
                script.touch(spot, spot.node, step.before)
            return ""
        case Place():
            simulation.judge_inside(node := _unchanged(simulation, spot, step), spot)
            script.displace(spot)
        case Displace():
            node = _take_kept(simulation, step, spot)
            simulation.judge_inside(node, spot)
            _make_room(simulation, spot)
            script.place(spot, node, slot=step.slot)
            note_links(script, node)
        case Append():
            if not _ends_with(node := checks.existing(spot, "file"), step):
                raise LaterWork(f"{show_path(spot.path)} no longer ends with what was appended", spot.path)
            ending = new_node(stat.S_IFREG, "", node.data(step.offset))
            mtime = own["mtime"] if own.get("size") == step.offset else step.mtime_before
            slot = script.truncate(spot, node, step.offset, mtime)
            note_links(script, node)
            if "parks" in fields:
                parked[slot] = ending
        case Truncate():
            node = checks.existing(spot, "file")
            ending = _take_kept(simulation, step, spot)
            mtime = step.mtime_before if node.size == step.offset else None
            if own.get("size") == node.size + ending.size:
                mtime = own["mtime"]
            script.append(spot, node, ending.data(), slot=step.slot, mtime=mtime)
            note_links(script, node)
        case Rewrite():
            node, earlier = _unchanged(simulation, spot, step), _kept(simulation, step, spot)
            earlier = earlier.duplicate() if _place(step) in parked else before_rewrite(step, node)
            _unset_mode(earlier, node, fields.get("mode"), step.mode_before)
            script.rewrite(spot, earlier)
        case Swap():
            _swap_back(simulation, spot, step, node := _unchanged(simulation, spot, step), own)
    return node.lineage


def _merge(simulation: Simulation, step: Step, spot: Spot, fields: Undo) -> str | None:
    """Where later work is in the way, write the file anew without this step's change. The version stays kept."""
    if not (node := spot.node) or node.kind != "file" or not isinstance(step, Swap | Rewrite | Append | Place):
        return None
    if _ends_with(node, step) if isinstance(step, Append) else _first_change(simulation, node, step) is None:
        return None
    if isinstance(step, Place) and not fields.get("appended"):
        return None
    written = merging.written(simulation.reversal, spot.path, fields["merge"])
    merged = node.duplicate()
    if isinstance(step, Append | Place):
        data = merging.without_ending(spot.path, node, written, getattr(step, "offset", 0))
    else:
        earlier = _kept(simulation, step, spot)
        if isinstance(step, Rewrite):
            earlier = before_rewrite(step, written)
            _unset_mode(merged, node, fields.get("mode"), step.mode_before)
        elif step.mode is not None:
            _unset_mode(merged, node, step.mode, _mode_before(earlier, fields.get("shed")))
        data = merging.without_change(spot.path, node, written, earlier)
    simulation.prepare_to_vacate(spot)
    simulation.witness([("", node)])
    merged.length, merged.tail, merged.mtime, merged.twins = 0, Content(data), None, None
    simulation.script.rewrite(spot, merged)
    return f"{node.lineage}{MERGED}{sha256(node)}"


def _unset_mode(coming: Node, now: Node, written: int | None, earlier: int | None) -> None:
    """Take back the mode that a write gave its file. Where that is not known, it is taken to be the present one."""
    if earlier is not None:
        written = now.permissions if written is None else written
        coming.mode = stat.S_IFREG | merging.mode_without_change(now.permissions, written, earlier)


def _swap_back(simulation: Simulation, spot: Spot, step: Swap, leaving: Node, own: Own) -> None:
    """A chmod since then was aimed at the name, so it holds for what comes back, though it opens up no file that had a
    mode of its own. The undo of this undo takes that chmod off the file again, as its other names share it.
    """
    script, coming = simulation.script, _take_kept(simulation, step, spot)
    left, now = own.get("left", step.mode), leaving.permissions
    _set_mode(simulation, spot, leaving, _mode_before(leaving, own.get("incoming")))
    coming.lineage = leaving.lineage
    script.replace(spot, coming, slot=step.keeps if coming.real else None)
    note_links(script, coming)
    made, wanted = script.steps[-1], _mode_before(coming, own.get("outgoing"))
    if left is not None and coming.kind == leaving.kind:
        closed, opened = left & ~now, now & ~left if wanted == left else 0
        wanted = wanted & ~(closed & 0o777) | opened & 0o777
    if _set_mode(simulation, spot, coming, wanted) and isinstance(made, Exchange | Replace):
        made.mode = wanted


def _mode_before(node: Node, chmod: tuple[int, int] | None) -> int:
    return chmod[0] if chmod and node.permissions == chmod[1] else node.permissions


def _set_mode(simulation: Simulation, spot: Spot, node: Node, mode: int) -> bool:
    if changes := mode != node.permissions and node.kind == "file" and spot.volume.traits.modes and checks.is_own(node):
        simulation.script.chmod(spot, node, mode, implied=True)
        note_links(simulation.script, node)
    return changes


def _require_same_file(spot: Spot, linked: list[int]) -> None:
    """Inode numbers may not last, so a file that has other names passes too."""
    node = checks.existing(spot)
    if not (linked_in(node) or (node.real and node.info and node.info.st_ino in linked)):
        detail = "its other hard links would keep the change"
        raise Unlinked(f"{show_path(spot.path)} has been replaced since", spot.path, detail)


def _touch(simulation: Simulation, spot: Spot, top: Node) -> None:
    simulation.script.tree.readings.complete = False
    for suffix, node in top.walk():
        if node.kind == "file" and node.mtime is not None and checks.is_own(node):
            simulation.reversal.touched[node] = node.mtime
            simulation.script.touch(simulation.script.tree.resolve(spot.path + suffix), node, time.time_ns())


def _locate(simulation: Simulation, path: str, use: Use) -> Spot:
    detour = os.path.basename(path).startswith(f"{AREA_NAME}-")  # Sentinel's own name, which no gate admits
    spot = simulation.script.tree.resolve(path) if detour else simulation.locate_again(path, use)
    if spot.path != path:
        raise Conflict(f"{show_path(path)} now leads to {show_path(spot.path)}")
    return spot


def _make_room(simulation: Simulation, spot: Spot) -> None:
    if spot.node:
        raise LaterWork(f"{show_path(spot.path)} has been taken since", spot.path)
    simulation.prepare_to_fill(spot)
    simulation.script.make_parents(spot)


def _unchanged(simulation: Simulation, spot: Spot, step: SlotStep) -> Node:
    node = simulation.prepare_to_vacate(spot)
    if (suffix := _first_change(simulation, node, step)) is not None:
        raise LaterWork(f"{show_path(spot.path + suffix)} holds later work", spot.path + suffix)
    simulation.witness(node.walk())
    return node


def _first_change(simulation: Simulation, node: Node, step: SlotStep) -> str | None:
    """This plan's own touch is no later work. What it builds itself has no seal yet."""
    if not (sealed := getattr(step, "own_seal", None) or step.seal):
        return None
    if touched := simulation.reversal.touched:
        originals, node = node.walk(), node.duplicate()
        for (_, original), (_, copy) in zip(originals, node.walk(), strict=True):
            copy.mtime = touched.get(original, original.mtime)
    return first_change(node, sealed)


def _ends_with(node: Node, step: Append) -> bool:
    return node.size >= step.offset and sha256(node, step.offset) == step.seal[""]


def _place(step: SlotStep) -> str:
    """Of what it displaced. The rewrites of one file share a slot."""
    return f"{step.slot} {step.op}" if isinstance(step, Rewrite) else step.keeps or step.slot


def _kept(simulation: Simulation, step: SlotStep, spot: Spot) -> Node:
    if node := simulation.reversal.parked.get(_place(step)):
        return node
    slot = simulation.script.tree.resolve(step.keeps or step.slot)
    if not slot.node or slot.parent.volume.mount != spot.parent.volume.mount:
        raise Conflict(f"what was at {show_path(spot.path)} is kept on a disk that is away, or was removed by hand")
    return slot.node


def _take_kept(simulation: Simulation, step: SlotStep, spot: Spot) -> Node:
    node, slot = _kept(simulation, step, spot), step.keeps or step.slot
    if not simulation.reversal.parked.pop(slot, None):
        simulation.script.tree.remove(simulation.script.tree.resolve(slot))
    return node


UNDO = Definition(undo, "Revert", undone_by="revert", destructive=True)
