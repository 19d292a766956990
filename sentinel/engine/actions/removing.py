"""Taking things out of the tree, and out of what is kept."""

from contextlib import suppress
from typing import Any, Literal, NotRequired, TypedDict

from sentinel.engine.actions.definition import Definition
from sentinel.engine.nodes import Entries, Node
from sentinel.engine.seals import fingerprint, outgoing_seal
from sentinel.engine.simulate import checks
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.engine.simulate.script import weigh
from sentinel.engine.simulate.simulation import Simulation
from sentinel.engine.simulate.tree import Dentry
from sentinel.protocol.actions import Delete
from sentinel.protocol.errors import Conflict
from sentinel.protocol.text import show_path

_REPOSITORIES = {".git", ".hg", ".jj"}


class Purge(TypedDict):
    action: Literal["purge"]
    path: str
    slot: str  # empty where only the text that the owner wrote is kept
    size: int
    owner: str  # the proposal that keeps it
    records: NotRequired[list[str]]  # instead of all that: the finished proposals to forget
    draft: NotRequired[int]  # `path` is a draft, in which a command last ran at this time


def delete(simulation: Simulation, request: Request[Delete]) -> None:
    dentry = simulation.locate(request.fields["path"], "vacate")
    simulation.judge_inside(checks.existing(dentry), dentry)
    simulation.expect(dentry, request)
    node = simulation.prepare_to_vacate(dentry)
    if node.name != dentry.name:  # the plan takes them for two, as when it writes "A" and then deletes "a"
        other = show_path(f"{dentry.parent.path}/{node.name}")
        raise Conflict(f"{show_path(dentry.path)} is {other} itself: this disk ignores case")
    entries = node.walk()
    if node.listing:
        checks.holds_no_area(entries, dentry.path)
        if simulation.check_access:
            checks.removable(entries, dentry.path, for_good=request.irreversible)
    mark, names = f"{dentry.parent.volume.identity}|{fingerprint(entries)}", [entry.name for _, entry in entries]
    repository, inside = not _REPOSITORIES.isdisjoint(names), len(names) - 1
    simulation.declare(
        Effect("delete", dentry.path, None, node.kind, mark, False, inside, weigh(node), repository=repository)
    )
    discard(simulation, request, dentry)


def purge(simulation: Simulation, request: Request[Purge]) -> None:
    """Simulate the removal of something that is kept. This needs no step, since the commit lists its slot as litter."""
    fields = request.fields
    entries: Entries = ()
    if "draft" in fields:
        simulation.declare(Effect("purge", fields["path"], None, "draft", "", displaced_bytes=fields["size"]))
        return
    if "records" in fields:
        simulation.declare(Effect("purge", fields["path"], None, "history", "", inside=len(fields["records"])))
        return
    if fields["slot"] and (node := (slot := simulation.script.tree.resolve(fields["slot"])).node):
        if simulation.check_access:
            checks.writable(slot.parent, checks.existing(slot.parent))
        with suppress(OSError):  # a sweep gets into places that a walk does not
            entries = node.walk()
            if simulation.check_access:
                checks.removable(entries, fields["slot"], for_good=True)
            simulation.destroys(slot, entries)
    effect = Effect("purge", fields["path"], None, "kept item", fields["slot"], False, 0, fields["size"])
    simulation.declare(effect._replace(exists=_has_successor(simulation, fields["path"], entries)))


def _has_successor(simulation: Simulation, path: str, entries: Entries) -> bool:
    """Whether each kept entry has one of its kind in its place. An empty file does not count for one with content."""
    try:
        for suffix, kept in entries:
            now = simulation.script.tree.resolve(path + suffix).node
            if not now or now.kind != kept.kind or (kept.size and not now.size):
                return False
    except OSError:  # what cannot be read may be the only copy
        return False
    return bool(simulation.script.tree.resolve(path).node)


def discard(simulation: Simulation, request: Request[Any], dentry: Dentry) -> None:
    node = checks.existing(dentry)
    simulation.witness(node.walk())
    if request.irreversible:
        simulation.note_destruction(dentry, node)
    simulation.script.displace(dentry, sealed=outgoing_seal(node) if request.irreversible else None)


def fill(simulation: Simulation, request: Request[Any], dentry: Dentry, node: Node) -> None:
    if dentry.node and not (node.listing or dentry.node.listing):
        simulation.witness([("", dentry.node)])
        if request.irreversible and (request.fields["action"] not in ("edit", "append") or "amended" in request.fields):
            simulation.note_destruction(dentry, dentry.node)
        if request.fields["action"] in ("write", "edit"):
            simulation.script.rewrite(dentry, node, undoable=not request.irreversible)
        else:
            simulation.script.replace(dentry, node)
        return
    if dentry.node:
        discard(simulation, request, dentry)
    simulation.script.place(dentry, node)


DELETE = Definition(delete, "Delete", undone_by="restore", destructive=True)
PURGE = Definition(purge, "Delete", undone_by="revert", destructive=True)
