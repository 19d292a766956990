"""The undo action: it takes the steps of one operation that has run, and does the inverse of each, last first.

    Step              Its inverse                                 Later work is in the way if
    Move              move it back                                the old name is taken
    Place             displace it                                 it no longer matches its seal
    Displace          place the kept version                      the name is taken
    Swap              swap the kept version in                    it no longer matches its seal
    Rewrite           write the content from before               it no longer matches its seal
    Append            cut the ending off, in place                the file no longer ends so
    Truncate          append the kept ending
    Chmod, SetXattr   set the value from before                   it has another value now
    Touch             set the time from before, if it still has the one from after

The inverses are ordinary steps of a new transaction, so an undo can be undone in the same way. If the request has
`merge`, a text file that holds later work is written anew without the step's change (`merging.py`).

Content that replaces other content gets the present time (`renewing.py`). `history/` writes the requests.
"""

import os
import stat
from base64 import b64decode
from collections.abc import Sequence
from typing import Any, Literal, NotRequired, TypedDict

from sentinel.engine.actions import merging
from sentinel.engine.actions.definition import Definition
from sentinel.engine.actions.links import linked_in, note_links
from sentinel.engine.actions.renewing import Renewal, present_time
from sentinel.engine.content import Content
from sentinel.engine.execute.steps import (
    Append,
    Chmod,
    Displace,
    InPlace,
    Move,
    Place,
    Rewrite,
    SetXattr,
    SlotStep,
    Step,
    Swap,
    Touch,
    Truncate,
    load_step,
)
from sentinel.engine.nodes import Node
from sentinel.engine.seals import outgoing_seal, sha256
from sentinel.engine.simulate import checks
from sentinel.engine.simulate.coalescing import before_rewrite
from sentinel.engine.simulate.effects import Effect, Request, Use
from sentinel.engine.simulate.reversal import Gone, Kept, LaterWork, Unlinked, first_later_work
from sentinel.engine.simulate.script import new_node
from sentinel.engine.simulate.simulation import Simulation
from sentinel.engine.simulate.tree import Dentry
from sentinel.engine.times import NEWEST, WriteOrder
from sentinel.engine.xattrs import acl_after_chmod
from sentinel.merge.modes import mode_after_undo
from sentinel.protocol.errors import Conflict
from sentinel.protocol.fields import ACCESS_ACL
from sentinel.protocol.locations import AREA_NAME
from sentinel.protocol.scratch import CACHES
from sentinel.protocol.text import show_path

MERGED = "\0merged "  # in the fingerprint of an operation that went around later work


class Undo(TypedDict):
    action: Literal["undo"]
    verb: str  # these five are for the briefing, as in Effect
    path: str
    destination: NotRequired[str]
    kind: str
    inside: int
    steps: list[list[Any]]  # those to take back, in the order in which they ran
    chain: NotRequired[tuple[str, int, int]]  # `root`, `root_index` and `generation`, as in Label
    needs: NotRequired[list[int]]  # earlier operations of this plan that must not be skipped
    merge: NotRequired[merging.Base]  # present to go around later work
    touch: NotRequired[bool]  # what comes back from a deletion gets the present time too


def undo(simulation: Simulation, request: Request[Undo]) -> None:
    script, fields = simulation.script, request.fields
    _require_earlier(simulation, fields)
    if "merge" in fields:
        merging.note_coalesced(simulation.reversal, fields["merge"])
    first_new_step, times = len(script.steps), Renewal(simulation)
    inverse = _Inverse(simulation, fields, times)
    try:
        marks = inverse.run()
    except LaterWork as obstacle:
        simulation.reversal.obstacles[script.op] = obstacle
        raise
    except checks.Missing as missing:
        simulation.reversal.obstacles[script.op] = Gone(missing.message, missing.dentry.path)
        raise
    effect = _effect(fields, script.steps[first_new_step:], "|".join(["", *marks]))
    simulation.declare(effect._replace(inside=effect.inside + inverse.cached, aged=times.has_failed))


def _require_earlier(simulation: Simulation, fields: Undo) -> None:
    """An earlier operation that failed has its own complaint, so only a skipped one holds this one back."""
    for index in fields.get("needs", ()):
        failed = index in simulation.conflicts or index in simulation.forbidden
        if index not in simulation.effects and (not failed or index in simulation.reversal.held_back):
            simulation.reversal.held_back.add(simulation.script.op)
            raise Conflict(f"operation {index} takes back a later change of {show_path(fields['path'])}; keep it in")


def _effect(fields: Undo, steps: list[Step], mark: str) -> Effect:
    parents = [step.path for step in steps if isinstance(step, Place) and step.implied]
    size = sum(step.displaced_bytes for step in steps if isinstance(step, SlotStep))
    path, destination = fields["path"], fields.get("destination")
    replaces = any(isinstance(step, SlotStep) and step.keeps and step.path == destination for step in steps)
    rewritten = any(isinstance(step, Swap | Rewrite | Truncate) for step in steps)
    verb = "revert" if rewritten and fields["verb"] == "delete" else fields["verb"]
    return Effect(verb, path, destination, fields["kind"], mark, replaces, fields["inside"], size, parents)


class _Inverse:
    """Takes back the steps of one request. The method for a step returns the entry that it has acted on."""

    def __init__(self, simulation: Simulation, fields: Undo, times: Renewal) -> None:
        self._simulation, self._fields = simulation, fields
        self._script, self._reversal = simulation.script, simulation.reversal
        self._steps = list(map(load_step, fields["steps"]))
        self._times = times
        self.cached = 0  # entries that have since been written to a cache in a folder that goes

    def run(self) -> list[str]:
        """Returns the parts of the fingerprint."""
        marks = []
        for step in reversed(self._steps):
            if not getattr(step, "implied", False):
                dentry = self._locate(step.path, "adjust" if isinstance(step, Chmod | Touch | SetXattr) else "vacate")
                marks.append(self._merge(step, dentry) or self._take_back(step, dentry))
            elif isinstance(step, Place):
                self._prune(step.path)
            elif isinstance(step, Displace) and step.mode is not None:
                self._remake(step)
        return marks

    def _take_back(self, step: Step, dentry: Dentry) -> str:
        must_be_same_file = self._fields["kind"] != "folder" and "merge" not in self._fields
        if isinstance(step, Chmod | Append | Truncate) and step.linked and must_be_same_file:
            _require_same_file(dentry, step.linked)
        match step:
            case Move():
                return self._move_back(step, dentry).identity
            case Place():
                return self._remove(step, dentry).identity
            case Displace():
                return self._bring_back(step, dentry).identity
            case Swap():
                return self._swap_back(step, dentry).identity
            case Rewrite():
                return self._write_back(step, dentry).identity
            case Append():
                return self._cut_off(step, dentry).identity
            case Truncate():
                return self._append_again(step, dentry).identity
            case Chmod():
                return self._chmod_back(step, dentry).identity
            case SetXattr():
                return self._set_xattr_back(step, dentry).identity
            case Touch():
                self._touch_back(step, dentry)
                return ""
        raise AssertionError(f"{type(step).__name__} has no inverse")

    # Names

    def _move_back(self, step: Move, dentry: Dentry) -> Node:
        source = self._locate(step.destination, "vacate")
        node = self._simulation.prepare_to_vacate(source)
        self._simulation.judge_inside(node, source, dentry)
        if dentry.path.startswith(source.path + "/") or dentry.parent.volume.mount != source.parent.volume.mount:
            raise Conflict(f"{show_path(source.path)} can no longer be moved back to {show_path(dentry.path)}")
        self._make_room(dentry)
        self._script.move(source, dentry)
        self._times.note_moved(dentry)
        return node

    def _remove(self, step: Place, dentry: Dentry) -> Node:
        node = self._require_unchanged(step, dentry)
        self._simulation.judge_inside(node, dentry)
        self.cached += sum(suffix not in step.seal for suffix, _ in node.walk())
        first_new_step = len(self._script.steps)
        self._script.displace(dentry)
        self._refill(step, node, first_new_step)
        self._times.note_removed(node)
        return node

    def _bring_back(self, step: Displace, dentry: Dentry) -> Node:
        node, slot = self._take_kept(step, dentry)
        self._simulation.judge_inside(node, dentry)
        self._make_room(dentry)
        first_new_step = len(self._script.steps)
        self._script.place(dentry, node, slot=slot)
        for made in self._script.steps[first_new_step:]:
            if isinstance(made, Place):
                made.linked = linked_in(node)
        self._times.renew_replacements(dentry, all_files=self._fields.get("touch", False))
        return node

    def _prune(self, path: str) -> None:
        """A parent folder that the operation made goes if it is empty by now."""
        dentry = self._script.tree.resolve(path)
        folder = dentry.node if dentry.path == path else None
        if folder and folder.listing and all(entry.name in CACHES for entry in folder.listing.all()):
            self._script.displace(dentry, sealed=outgoing_seal(folder), implied=True)
            self._times.note_removed(folder)

    def _remake(self, step: Displace) -> None:
        """A parent folder that the operation pruned comes back if its name is free."""
        dentry = self._script.tree.resolve(step.path)
        if dentry.path == step.path and not dentry.node:
            self._make_room(dentry)
            folder = new_node(stat.S_IFDIR, f"+{step.path}", permissions=step.mode)
            folder.xattrs = step.xattrs_to_give_back
            self._script.place(dentry, folder, implied=True)

    # Content

    def _swap_back(self, step: Swap, dentry: Dentry) -> Node:
        """Swap the kept version in. If the file's mode has been set since, the version gets that mode too.

        The mode is set by an implied chmod. The undo of this undo reverses that, since hard links share their mode.
        """
        leaving = self._require_unchanged(step, dentry)
        coming, slot = self._take_kept(step, dentry)
        chmod_before, chmod_after = self._chmods_around(step)
        mode = _without_chmod(coming, chmod_before)
        mode_left = chmod_after.after if chmod_after else step.mode
        if mode_left is not None and coming.kind == leaving.kind:
            merged = mode_after_undo(mode, mode_left, leaving.permissions)
            mode = merged & (mode | 0o777) if merged == mode or _share_a_group(coming, leaving) else merged & mode
        self._set_mode(dentry, leaving, _without_chmod(leaving, chmod_after))

        coming.identity = leaving.identity
        if not (slot and coming.real):
            slot, coming.mtime = None, present_time(coming.mtime)
        first_new_step = len(self._script.steps)
        self._script.replace(dentry, coming, slot=slot)
        note_links(self._script, coming)
        self._refill(step, leaving, first_new_step)
        self._set_mode(dentry, coming, mode)
        self._times.renew(dentry)
        self._times.note_removed(leaving)
        return leaving

    def _write_back(self, step: Rewrite, dentry: Dentry) -> Node:
        node = self._require_unchanged(step, dentry)
        self._kept(step, dentry)  # it holds the bytes that the step took out
        earlier = before_rewrite(step, node)
        earlier.mode, earlier.mtime = self._mode_before_rewrite(step, node), present_time(earlier.mtime)
        self._script.rewrite(dentry, earlier)
        return node

    def _cut_off(self, step: Append, dentry: Dentry) -> Node:
        node = checks.existing(dentry, "file")
        if not _ends_with(node, step):
            raise LaterWork(f"{show_path(dentry.path)} no longer ends with what was appended", dentry.path)
        ending = new_node(stat.S_IFREG, "", node.data(step.offset))
        slot = self._script.truncate(dentry, node, step.offset, _time_in_place(node, step))
        note_links(self._script, node)
        self._reversal.refilled[step.slot] = Kept(ending, slot)
        self._times.renew(dentry)
        return node

    def _append_again(self, step: Truncate, dentry: Dentry) -> Node:
        node = checks.existing(dentry, "file")
        ending, slot = self._take_kept(step, dentry)
        mtime = _time_in_place(node, step) if node.size == step.offset else NEWEST
        self._script.append(dentry, node, ending.data(), slot=slot, mtime=mtime)
        note_links(self._script, node)
        self._times.renew(dentry)
        return node

    def _merge(self, step: Step, dentry: Dentry) -> str | None:
        """Write a file that holds later work anew, without the step's change. Returns None where that does not apply.

        The file as it was is kept, and so is the version from before the step.
        """
        base, node = self._fields.get("merge"), dentry.node
        if base is None or not node or node.kind != "file" or not isinstance(step, Swap | Rewrite | Append | Place):
            return None
        if isinstance(step, Place) and not base["is_append"]:
            return None
        if _ends_with(node, step) if isinstance(step, Append) else self._later_work(step, node) is None:
            return None

        written, merged = merging.written(self._reversal, dentry.path, base), node.duplicate()
        if isinstance(step, Append | Place):
            data = merging.without_ending(dentry.path, node, written, getattr(step, "offset", 0))
        elif isinstance(step, Rewrite):
            self._kept(step, dentry)
            data = merging.without_change(dentry.path, node, written, before_rewrite(step, written))
            merged.mode = self._mode_before_rewrite(step, node)
        else:
            earlier = self._kept(step, dentry).node
            data = merging.without_change(dentry.path, node, written, earlier)
            merged.mode = self._mode_before_swap(step, node, earlier)
        self._simulation.prepare_to_vacate(dentry)
        self._simulation.witness([("", node)])
        merged.length, merged.tail, merged.mtime, merged.hard_links = 0, Content(data), NEWEST, None
        self._script.rewrite(dentry, merged)

        if not isinstance(step, Rewrite):
            unchanged = node.duplicate()
            unchanged.length, unchanged.tail, unchanged.hard_links = 0, written.data(), None
            self._reversal.refilled[step.slot] = Kept(unchanged, None)
        return f"{node.identity}{MERGED}{sha256(node)}"

    # Modes, xattrs and times

    def _chmod_back(self, step: Chmod, dentry: Dentry) -> Node:
        node = self._require_same_kind(dentry)
        if step.in_effect(node.mode):
            mode = step.before
        elif "merge" in self._fields:
            mode = mode_after_undo(step.before, step.after, node.permissions)
        else:
            raise LaterWork(f"the mode of {show_path(dentry.path)} has been changed since", dentry.path)
        self._script.chmod(dentry, node, mode)
        note_links(self._script, node)
        return node

    def _set_xattr_back(self, step: SetXattr, dentry: Dentry) -> Node:
        node = self._require_same_kind(dentry)
        if step.before != step.after:
            if not step.in_effect(node.carried_xattrs().get(step.name)):
                raise LaterWork(f"the xattrs or ACLs of {show_path(dentry.path)} have been changed since", dentry.path)
            self._script.set_xattr(dentry, node, step.name, None if step.before is None else b64decode(step.before))
        return node

    def _chmods_around(self, step: Step) -> tuple[Chmod | None, Chmod | None]:
        """The implied chmods of the file that the step took out, and of the one that it brought in."""
        before = after = None
        has_passed = False
        for other in self._steps:
            has_passed = has_passed or other is step
            if isinstance(other, Chmod) and other.implied and other.path == step.path:
                before, after = (before, other) if has_passed else (other, after)
        return before, after

    def _mode_before_rewrite(self, step: Rewrite, node: Node) -> int:
        if step.mode_before is None:
            return node.mode
        _, chmod = self._chmods_around(step)
        mode_left = chmod.after if chmod else node.permissions
        return stat.S_IFREG | mode_after_undo(step.mode_before, mode_left, node.permissions)

    def _mode_before_swap(self, step: Swap, node: Node, earlier: Node) -> int:
        """For a merged file, which keeps its present group and xattrs."""
        chmod_before, chmod_after = self._chmods_around(step)
        mode_left = chmod_after.after if chmod_after else step.mode
        if mode_left is None:
            return node.mode
        mode = mode_after_undo(_without_chmod(earlier, chmod_before), mode_left, node.permissions)
        if mode != node.permissions and not _share_a_group(earlier, node):
            mode &= node.permissions
        return stat.S_IFREG | mode

    def _set_mode(self, dentry: Dentry, node: Node, mode: int) -> None:
        if mode != node.permissions and node.kind == "file" and dentry.volume.traits.modes and checks.is_own(node):
            self._script.chmod(dentry, node, mode, implied=True)
            note_links(self._script, node)

    def _touch_back(self, step: Touch, dentry: Dentry) -> None:
        """A file that has been written since keeps its time, also if this very plan has written it."""
        node = dentry.node
        if node and step.before is not None and not isinstance(node.mtime, WriteOrder) and step.in_effect(node.mtime):
            self._script.touch(dentry, node, step.before)

    # Checks

    def _locate(self, path: str, use: Use) -> Dentry:
        is_detour = os.path.basename(path).startswith(f"{AREA_NAME}-")  # Sentinel's own name, which no gate admits
        dentry = self._script.tree.resolve(path) if is_detour else self._simulation.locate_again(path, use)
        if dentry.path != path:
            raise Conflict(f"{show_path(path)} now leads to {show_path(dentry.path)}")
        return dentry

    def _make_room(self, dentry: Dentry) -> None:
        if dentry.node:
            raise LaterWork(f"{show_path(dentry.path)} has been taken since", dentry.path)
        self._simulation.prepare_to_fill(dentry)
        self._script.make_parents(dentry)

    def _require_unchanged(self, step: SlotStep, dentry: Dentry) -> Node:
        node = self._simulation.prepare_to_vacate(dentry)
        if (suffix := self._later_work(step, node)) is not None:
            raise LaterWork(f"{show_path(dentry.path + suffix)} holds later work", dentry.path + suffix)
        self._simulation.witness(node.walk())
        return node

    def _later_work(self, step: SlotStep, node: Node) -> str | None:
        return first_later_work(node, getattr(step, "own_seal", None) or step.seal, self._reversal.old_mtimes)

    def _require_same_kind(self, dentry: Dentry) -> Node:
        node, kind = checks.existing(dentry), self._fields["kind"]
        if node.kind != kind:
            raise Gone(f"{show_path(dentry.path)} is no longer the same {kind}", dentry.path)
        return node

    # Kept versions

    def _kept(self, step: SlotStep, dentry: Dentry) -> Kept:
        slot = step.keeps or step.slot
        if slot in self._reversal.refilled:
            return self._reversal.refilled[slot]
        found = self._script.tree.resolve(slot)
        if not found.node or found.parent.volume.mount != dentry.parent.volume.mount:
            raise Conflict(
                f"what was at {show_path(dentry.path)} is kept on a disk that is away, or was removed by hand"
            )
        return Kept(found.node, slot)

    def _take_kept(self, step: SlotStep, dentry: Dentry) -> Kept:
        kept, slot = self._kept(step, dentry), step.keeps or step.slot
        if not self._reversal.refilled.pop(slot, None):
            self._script.tree.remove(self._script.tree.resolve(slot))
        return kept

    def _refill(self, step: SlotStep, node: Node, first_new_step: int) -> None:
        """Note where the node has gone that `step` once brought in."""
        (made,) = (each for each in self._script.steps[first_new_step:] if isinstance(each, SlotStep))
        self._reversal.refilled[step.slot] = Kept(node, made.keeps)


def _time_in_place(node: Node, step: InPlace) -> int | None:
    """A real file gets its old time first, so that the touch which renews it records that."""
    return step.mtime_before if node.real and checks.is_own(node) else present_time(step.mtime_before)


def _ends_with(node: Node, step: Append) -> bool:
    return node.size >= step.offset and sha256(node, step.offset) == step.seal[""]


def _without_chmod(node: Node, chmod: Chmod | None) -> int:
    return chmod.before if chmod and node.permissions == chmod.after else node.permissions


def _share_a_group(one: Node, other: Node) -> bool:
    """Whether the group's bits of a mode open both files to the same people."""
    acls = (node.carried_xattrs().get(ACCESS_ACL) for node in (one, other))
    return one.wanted_group == other.wanted_group and len({acl and acl_after_chmod(acl, 0) for acl in acls}) == 1


def _require_same_file(dentry: Dentry, linked: Sequence[int]) -> None:
    """Inode numbers may not last, so a file that has other names passes too."""
    node = checks.existing(dentry)
    if not (linked_in(node) or (node.real and node.info and node.info.st_ino in linked)):
        detail = "its other hard links would keep the change"
        raise Unlinked(f"{show_path(dentry.path)} has been replaced since", dentry.path, detail)


UNDO = Definition(undo, "Revert", undone_by="revert", destructive=True)
