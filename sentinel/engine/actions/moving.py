"""Moving and copying."""

import stat
from functools import reduce
from operator import or_
from typing import Any

from sentinel.engine.actions.definition import Definition
from sentinel.engine.actions.removing import discard, fill
from sentinel.engine.nodes import Node
from sentinel.engine.seals import fingerprint, outgoing_seal
from sentinel.engine.simulate import cautions, checks, losses
from sentinel.engine.simulate.effects import Effect, Request, Use
from sentinel.engine.simulate.script import weigh
from sentinel.engine.simulate.simulation import Simulation
from sentinel.engine.simulate.tree import Dentry
from sentinel.protocol.actions import Copy, Move
from sentinel.protocol.errors import Conflict
from sentinel.protocol.text import show_path


def move(simulation: Simulation, request: Request[Move]) -> None:
    source, destination, node = _endpoints(simulation, request)
    simulation.prepare_to_vacate(source)
    parents = simulation.prepare_to_fill(destination)
    volume = source.parent.volume
    if volume is not destination.parent.volume:
        transfer(simulation, request, source, destination, node)
        return
    respelled = not volume.native and not volume.traits.case_sensitive and _differ_only_in_case(source, destination)
    victim = None if respelled else _victim(simulation, request, destination)
    if node.listing and simulation.check_access and not checks.is_own(node):
        checks.writable(source, node)
    mark = f"{volume.identity}|{node.identity}|{fingerprint([('', victim)]) if victim else ''}"
    size = weigh(victim) if victim else 0
    effect = Effect("move", source.path, destination.path, node.kind, mark, bool(victim), 0, size, parents)
    simulation.declare(effect._replace(cautions=cautions.of_replacing(victim, node)) if victim else effect)

    script = simulation.script
    if parents:
        script.make_parents(destination)
    if victim:
        discard(simulation, request, destination)
    if respelled:  # the filesystem takes both spellings for one name, so go by way of a third
        detour = script.tree.resolve(f"{source.parent.path}/{script.detour_name}")
        script.move(source, detour)
        source = detour
    script.move(source, destination)


def copy(simulation: Simulation, request: Request[Copy]) -> None:
    transfer(simulation, request, *_endpoints(simulation, request))


def _endpoints(simulation: Simulation, request: Request[Move | Copy]) -> tuple[Dentry, Dentry, Node]:
    use: Use = "fill" if request.fields["action"] == "copy" else "vacate"
    source = simulation.locate(request.fields["path"], use)
    wanted = request.fields["destination"]
    destination = simulation.locate(
        f"{wanted.rstrip('/')}/{source.name}" if checks.names_a_folder(wanted) else wanted, use
    )
    node = checks.existing(source)
    simulation.judge_inside(node, source, destination)
    simulation.expect(source, request)
    if destination.node is node or _is_seen_twice(source, destination):
        raise Conflict(f"{show_path(source.path)} is already there")
    if node.listing and _lies_inside(destination, node):
        raise Conflict(f"{show_path(source.path)} cannot go inside itself")
    if use == "fill" and _is_another_spelling(source, destination):
        raise Conflict(f"{show_path(destination.path)} is {show_path(source.path)} itself: this disk ignores case")
    return source, destination, node


def _is_another_spelling(one: Dentry, other: Dentry) -> bool:
    """Whether two names that differ in case are one entry. FUSE may give each spelling its own inode number."""
    here, there = one.node, other.node
    if not (here and there and here.real and there.real and here.info and there.info):
        return False
    same_inode = here.info.is_same_inode(there.info) and not here.hard_links
    return (here.origin == there.origin and not here.hard_links) or (same_inode and one.volume is other.volume)


def _is_seen_twice(one: Dentry, other: Dentry) -> bool:
    """Whether a FUSE or network mount shows the same file as another mount. Only fine timestamps can tell."""
    here, there = one.node and one.node.info, other.node and other.node.info
    if not (here and there) or one.volume is other.volume or (one.volume.native and other.volume.native):
        return False
    looks = {(stat.S_IFMT(each.st_mode), each.st_size, each.st_mtime_ns, each.st_ctime_ns) for each in (here, there)}
    return len(looks) == 1 and one.name == other.name and here.st_ctime_ns % 10_000_000 != 0


def _lies_inside(dentry: Dentry, folder: Node) -> bool:
    while dentry is not dentry.parent:
        dentry = dentry.parent
        if dentry.node and dentry.node.listing is folder.listing:
            return True
    return False


def _differ_only_in_case(one: Dentry, other: Dentry) -> bool:
    return one.parent.node is other.parent.node and one.name.upper() == other.name.upper()


def _victim(simulation: Simulation, request: Request[Any], destination: Dentry) -> Node | None:
    if not destination.node:
        return None
    shown = show_path(destination.path)
    if destination.node.listing and request.fields["action"] != "restore":
        raise Conflict(f'{shown} is a folder, which is never replaced; end the destination with "/" to put it inside')
    if not request.fields.get("overwrite"):
        raise Conflict(f'{shown} already exists; set "overwrite" to replace it')
    return simulation.prepare_to_vacate(destination)


def transfer(simulation: Simulation, request: Request[Any], source: Dentry, destination: Dentry, node: Node) -> None:
    """Copy an entry to the destination. For a move between volumes, the source then leaves the tree."""
    verb, script = request.fields["action"], simulation.script
    parents = simulation.prepare_to_fill(destination)
    victim = _victim(simulation, request, destination)
    inside = sum(1 for _ in node.walk()) - 1
    if verb != "restore":
        simulation.count_copied(inside)
    made = node.duplicate()
    if verb == "copy" and victim and made.kind == "file":  # what was built from the replaced file is out of date
        made.mtime = None
    entries, volume = made.walk(), destination.parent.volume
    checks.reproducible(entries, source.path, volume, check_access=simulation.check_access)
    read = node.identity if verb == "move" else fingerprint(node.walk())
    mark = f"{source.parent.volume.identity}{volume.identity}|{read}|{fingerprint(victim.walk()) if victim else ''}"
    size = (weigh(victim) if victim else 0) + (weigh(node) if verb == "move" else 0)
    path, to = (destination.path, None) if verb == "restore" else (source.path, destination.path)
    effect = Effect(verb, path, to, node.kind, mark, bool(victim), inside, size, parents)
    modes = reduce(or_, (entry.permissions for _, entry in entries if entry.kind == "file"), 0)
    if verb == "move":
        checks.holds_no_area(node.walk(), source.path)
    elif verb == "restore" and victim:
        simulation.locate(destination.path, "vacate")
        checks.holds_no_area(victim.walk(), destination.path)
    found = cautions.of_replacing(victim, node) if victim else ()
    simulation.declare(effect._replace(losses=losses.fit(entries, destination), mode=modes, cautions=found))

    simulation.witness(node.walk())
    if verb != "move":
        for _, entry in entries:
            entry.identity = f"+{script.op} {entry.identity}"
    script.make_parents(destination)
    fill(simulation, request, destination, made)
    if verb == "move":
        script.displace(source, sealed=outgoing_seal(node))


MOVE = Definition(move, "Move", undone_by="move")
COPY = Definition(copy, "Copy", undone_by="delete")
