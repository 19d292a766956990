"""What each action of a plan means. Each checks everything, declares its effect, and only then changes the tree."""

import base64
import os
import stat
from contextlib import suppress
from functools import reduce
from operator import or_

from sentinel.engine.nodes import Node
from sentinel.engine.seals import fingerprint, first_change, parting_seal, sha256
from sentinel.engine.simulate import checks
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.engine.simulate.script import lineage_if_appeared, new_node, weigh
from sentinel.engine.simulate.simulation import MAY_APPEAR, Simulation
from sentinel.engine.simulate.tree import Spot
from sentinel.protocol.errors import Conflict, NotPermitted
from sentinel.protocol.text import show_path

LARGEST_EDITED_FILE = 256 << 20
_REPOSITORIES = {".git", ".hg", ".jj"}


def move(simulation: Simulation, request: Request) -> None:
    source, destination, node = _endpoints(simulation, request)
    simulation.prepare_to_vacate(source)
    parents = simulation.prepare_to_fill(destination)
    volume = source.parent.volume
    if volume is not destination.parent.volume:
        _transfer(simulation, request, source, destination, node)
        return
    respelled = not volume.native and not volume.traits.case_sensitive and _differ_only_in_case(source, destination)
    victim = None if respelled else _victim(simulation, request, destination)
    if node.listing and simulation.check_access and not checks.is_own(node):
        checks.writable(source, node)
    mark = f"{volume.identity}|{node.lineage}|{fingerprint([('', victim)]) if victim else ''}"
    size = victim.size if victim else 0
    simulation.declare(Effect("move", source.path, destination.path, node.kind, mark, bool(victim), 0, size, parents))

    script = simulation.script
    if parents:
        script.make_parents(destination)
    if victim:
        _discard(simulation, request, destination)
    if respelled:  # the filesystem takes both spellings for one name, so go by way of a third
        detour = script.tree.resolve(f"{source.parent.path}/{script.detour_name}")
        script.move(source, detour)
        source = detour
    script.move(source, destination)


def copy(simulation: Simulation, request: Request) -> None:
    _transfer(simulation, request, *_endpoints(simulation, request))


def restore(simulation: Simulation, request: Request) -> None:
    """Copy a kept version back. It may replace only the very content that replaced it."""
    destination = simulation.locate(request["path"], "restore")
    source = simulation.script.tree.resolve(request["slot"])
    if not source.node:
        raise Conflict(f"the earlier version of {show_path(destination.path)} is no longer kept, or its disk is away")
    if destination.node and first_change(destination.node, request["successor"]) is not None:
        how = 'end the path with "/" to restore into it' if destination.node.listing else "restore to another path"
        raise Conflict(f"{show_path(destination.path)} holds later work; {how}")
    _transfer(simulation, {**request, "overwrite": True}, source, destination, source.node)


def _endpoints(simulation: Simulation, request: Request) -> tuple[Spot, Spot, Node]:
    source = simulation.locate(request["path"], request["action"])
    wanted = request["destination"]
    destination = simulation.locate(wanted + source.name if wanted.endswith("/") else wanted, request["action"])
    node = checks.existing(source)
    simulation.judge_inside(node, source, destination)
    simulation.expect(source, request)
    if destination.node is node or _is_seen_twice(source, destination):
        raise Conflict(f"{show_path(source.path)} is already there")
    if node.listing and _lies_inside(destination, node):
        raise Conflict(f"{show_path(source.path)} cannot go inside itself")
    return source, destination, node


def _is_seen_twice(one: Spot, other: Spot) -> bool:
    """A FUSE or network mount may show a file that is here already. Only a fine clock can tell."""
    here, there = one.node and one.node.info, other.node and other.node.info
    if not (here and there) or one.volume is other.volume or (one.volume.native and other.volume.native):
        return False
    same_times = (here.st_mtime_ns, here.st_ctime_ns) == (there.st_mtime_ns, there.st_ctime_ns)
    return same_times and one.name == other.name and here.st_ctime_ns % 10_000_000 != 0


def _lies_inside(spot: Spot, folder: Node) -> bool:
    while spot is not spot.parent:
        spot = spot.parent
        if spot.node and spot.node.listing is folder.listing:
            return True
    return False


def _differ_only_in_case(one: Spot, other: Spot) -> bool:
    return one.parent.node is other.parent.node and one.name.upper() == other.name.upper()


def _victim(simulation: Simulation, request: Request, destination: Spot) -> Node | None:
    if not destination.node:
        return None
    shown = show_path(destination.path)
    if destination.node.listing:
        raise Conflict(f'{shown} is a folder, which is never replaced; end the destination with "/" to put it inside')
    if not request.get("overwrite"):
        raise Conflict(f'{shown} already exists; set "overwrite" to replace it')
    return simulation.prepare_to_vacate(destination)


def _transfer(simulation: Simulation, request: Request, source: Spot, destination: Spot, node: Node) -> None:
    """A copy. For a move between volumes, the source then leaves the tree."""
    verb, script = request["action"], simulation.script
    parents = simulation.prepare_to_fill(destination)
    victim = _victim(simulation, request, destination)
    made = node.duplicate()
    entries, volume = made.walk(), destination.parent.volume
    checks.reproducible(entries, source.path, volume, check_access=simulation.check_access)
    read = node.lineage if verb == "move" else fingerprint(node.walk())
    mark = f"{source.parent.volume.identity}{volume.identity}|{read}|{fingerprint([('', victim)]) if victim else ''}"
    size = (victim.size if victim else 0) + (weigh(node) if verb == "move" else 0)
    path, to = (destination.path, None) if verb == "restore" else (source.path, destination.path)
    effect = Effect(verb, path, to, node.kind, mark, bool(victim), len(entries) - 1, size, parents)
    modes = reduce(or_, (entry.permissions for _, entry in entries if entry.kind == "file"), 0)
    if verb == "move":
        checks.holds_no_area(node.walk(), source.path)
    simulation.declare(effect._replace(losses=checks.losses(entries, destination), mode=modes))

    simulation.witness(node.walk())
    if verb != "move":
        for _, entry in entries:
            entry.lineage = f"+{script.op} {entry.lineage}"
    script.make_parents(destination)
    _fill(simulation, request, destination, made)
    if verb == "move":
        script.displace(source, sealed=parting_seal(node))


def _fill(simulation: Simulation, request: Request, spot: Spot, node: Node) -> None:
    if spot.node and not node.listing:
        simulation.witness([("", spot.node)])
        if "reversible" in request and request["action"] not in ("edit", "append"):
            simulation.doom(spot, spot.node)
        simulation.script.replace(spot, node)
        return
    if spot.node:
        _discard(simulation, request, spot)
    simulation.script.place(spot, node)


def _discard(simulation: Simulation, request: Request, spot: Spot) -> None:
    node = checks.existing(spot)
    simulation.witness(node.walk())
    if "reversible" in request:
        simulation.doom(spot, node)
    simulation.script.displace(spot, sealed=parting_seal(node) if "reversible" in request else None)


def delete(simulation: Simulation, request: Request) -> None:
    spot = simulation.locate(request["path"], "delete")
    simulation.judge_inside(checks.existing(spot), spot)
    simulation.expect(spot, request)
    node = simulation.prepare_to_vacate(spot)
    entries = node.walk()
    if node.listing:
        checks.holds_no_area(entries, spot.path)
        if simulation.check_access:
            checks.removable(entries, spot.path, for_good="reversible" in request)
    mark, inside = f"{spot.parent.volume.identity}|{fingerprint(entries)}", len(entries) - 1
    repository = not _REPOSITORIES.isdisjoint([entry.name for _, entry in entries])
    simulation.declare(
        Effect("delete", spot.path, None, node.kind, mark, False, inside, weigh(node), repository=repository)
    )
    _discard(simulation, request, spot)


def create(simulation: Simulation, request: Request) -> None:
    _make(simulation, request, simulation.locate(request["path"], "create"), stat.S_IFREG, _content(request))


def symlink(simulation: Simulation, request: Request) -> None:
    spot = simulation.locate(request["path"], "symlink")
    _make(simulation, request, spot, stat.S_IFLNK, os.fsencode(request["target"]))


def mkdir(simulation: Simulation, request: Request) -> None:
    spot = simulation.locate(request["path"], "mkdir")
    if spot.node and spot.node.kind == "link":
        spot = simulation.locate(request["path"], "mkdir", follow=True)
        checks.existing(spot, "folder")
    if spot.node and spot.node.listing:
        mark = f"{spot.volume.identity}|"
        simulation.declare(Effect("mkdir", spot.path, None, "folder", mark, mode=_mode(request), exists=True))
    else:
        _make(simulation, request, spot, stat.S_IFDIR)


def _make(simulation: Simulation, request: Request, spot: Spot, kind: int, data: bytes = b"") -> None:
    checks.free(spot)
    simulation.expect(spot, request)
    parents = simulation.prepare_to_fill(spot)
    volume, mode = spot.parent.volume, _mode(request)
    node = new_node(kind, f"+{simulation.script.op}", data, mode)
    if node.kind == "link":
        checks.reproducible([("", node)], spot.path, volume, check_access=False)
    verb = "create" if request["action"] == "write" else request["action"]
    lost = ["modes and owners"] if mode is not None and not volume.traits.modes else ()
    shown_kind = MAY_APPEAR if verb == "append" else node.kind
    mark, link_text = f"{volume.identity}|", request.get("target")
    simulation.declare(Effect(verb, spot.path, None, shown_kind, mark, False, 0, 0, parents, lost, mode, link_text))
    simulation.script.make_parents(spot)
    if verb in ("append", "mkdir"):
        node.lineage = lineage_if_appeared(spot)
    simulation.script.place(spot, node)


def write(simulation: Simulation, request: Request) -> None:
    spot = simulation.locate(request["path"], "write", follow=True)
    if spot.node:
        _rewrite(simulation, request, spot, _content(request))
    else:
        _make(simulation, request, spot, stat.S_IFREG, _content(request))


def edit(simulation: Simulation, request: Request) -> None:
    spot = simulation.locate(request["path"], "edit", follow=True)
    node = checks.existing(spot, "file")
    simulation.expect(spot, request)
    if node.size > LARGEST_EDITED_FILE:
        raise Conflict(f"{show_path(spot.path)} is too large to edit")
    data = node.content()
    for number, change in enumerate(request["edits"]):
        old = os.fsencode(change["old"])
        if (at := data.find(old)) < 0 or data.find(old, at + 1) >= 0:
            how_often = "does not occur" if at < 0 else "occurs more than once"
            hint = ", which has CRLF line ends" if at < 0 and b"\n" in old and b"\r\n" in data else ""
            raise Conflict(f'"old" of edit {number} {how_often} in {show_path(spot.path)}{hint}')
        data = data.replace(old, os.fsencode(change["new"]))
    _rewrite(simulation, request, spot, data)


def _rewrite(simulation: Simulation, request: Request, spot: Spot, data: bytes) -> None:
    old = checks.existing(spot, "file")
    simulation.expect(spot, request)
    simulation.prepare_to_vacate(spot)
    if simulation.check_access and not checks.is_own(old):
        checks.writable(spot, old)
    volume, mode = spot.parent.volume, _mode(request)
    node = old.duplicate()
    lost = checks.losses([("", node)], spot) if volume.traits.modes else ["the name, for an instant"]
    node.length, node.tail, node.mtime, node.twins = 0, data, None, None
    if mode is not None:
        node.mode, node.default_mode = stat.S_IFREG | mode, False
    mark = f"{volume.identity}|{sha256(old)}"
    simulation.declare(Effect(request["action"], spot.path, None, "file", mark, True, 0, old.size, (), lost, mode))
    _fill(simulation, request, spot, node)


def append(simulation: Simulation, request: Request) -> None:
    spot, data = simulation.locate(request["path"], "append", follow=True), _content(request)
    if not spot.node:
        _make(simulation, request, spot, stat.S_IFREG, data)
        return
    node = checks.existing(spot, "file")
    simulation.expect(spot, request)
    if simulation.check_access:
        checks.writable(spot, node)
        checks.readable(node, spot.path)  # taking an append back begins with reading it
    simulation.declare(Effect("append", spot.path, None, "file", f"{spot.volume.identity}|{node.lineage}"))
    # A write drops these bits. As a step, that can be taken back.
    dropped = node.mode & (stat.S_ISUID | stat.S_ISGID * bool(node.mode & stat.S_IXGRP))
    if data and dropped and checks.is_own(node):
        simulation.script.chmod(spot, node, node.permissions & ~dropped)
    if data:
        simulation.script.append(spot, node, data)


def chmod(simulation: Simulation, request: Request) -> None:
    spot, mode = simulation.locate(request["path"], "chmod", follow=True), int(request["mode"], 8)
    node = checks.existing(spot)
    simulation.expect(spot, request)
    if simulation.check_access:
        checks.may_chmod(spot, node)
    if node.listing and mode & 0o700 != 0o700 and simulation.script.needs_folder(spot):
        raise NotPermitted(f"that mode on {show_path(spot.path)} would lock Sentinel out of its own folder")
    simulation.declare(Effect("chmod", spot.path, None, node.kind, f"{spot.volume.identity}|{node.lineage}", mode=mode))
    simulation.script.chmod(spot, node, mode)


def purge(simulation: Simulation, request: Request) -> None:
    """It has no steps: the commit lists the slot as litter."""
    slot = simulation.script.tree.resolve(request["slot"])
    if simulation.check_access and (node := slot.node):
        checks.writable(slot.parent, checks.existing(slot.parent))
        with suppress(OSError):  # a sweep gets into places that a walk does not
            checks.removable(node.walk(), request["slot"], for_good=True)
    simulation.declare(
        Effect("purge", request["path"], None, "kept item", request["slot"], displaced_bytes=request["size"])
    )


def _content(request: Request) -> bytes:
    if "content_base64" in request:
        return base64.b64decode(request["content_base64"])
    return os.fsencode(request.get("content", ""))


def _mode(request: Request) -> int | None:
    return int(request["mode"], 8) if "mode" in request else None
