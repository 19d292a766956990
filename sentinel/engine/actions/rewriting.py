"""Changing the content or the mode of what exists."""

import stat
from typing import Any, cast

from sentinel.engine.actions.creating import content_of, make, mode_of
from sentinel.engine.actions.definition import Definition
from sentinel.engine.actions.links import note_links
from sentinel.engine.actions.passages import replace_passages
from sentinel.engine.actions.removing import fill
from sentinel.engine.content import Content
from sentinel.engine.execute.steps import Rewrite
from sentinel.engine.seals import fingerprint, sha256
from sentinel.engine.simulate import cautions, checks
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.engine.simulate.script import VAST
from sentinel.engine.simulate.simulation import Simulation
from sentinel.engine.simulate.tree import Spot
from sentinel.protocol.actions import Append, Chmod, Edit, Write
from sentinel.protocol.errors import Conflict, NotPermitted
from sentinel.protocol.text import show_path

LARGEST_EDITED_FILE = 256 << 20


def write(simulation: Simulation, request: Request[Write]) -> None:
    spot = simulation.locate(request.fields["path"], "fill", follow=True)
    if spot.node:
        _rewrite(simulation, request, spot, content_of(request))
        simulation.last_write[spot.node.lineage] = simulation.script.op
    else:
        make(simulation, request, spot, stat.S_IFREG, content_of(request))


def edit(simulation: Simulation, request: Request[Edit]) -> None:
    if "amended" in request.fields:  # a person has settled the whole of its result
        write(simulation, cast(Request[Write], request))
        return
    spot = simulation.locate(request.fields["path"], "fill", follow=True)
    node = checks.existing(spot, "file")
    simulation.expect(spot, request)
    if node.size > LARGEST_EDITED_FILE:
        raise Conflict(f"{show_path(spot.path)} is too large to edit")
    fields = request.fields
    data, replaced = replace_passages(node.content(), fields["edits"], fields.get("encoding"), show_path(spot.path))
    # It does what was briefed for as long as its passages stand, whatever else has changed in the file.
    read = f"{node.lineage}|{simulation.last_write.get(node.lineage)}|{replaced}"
    _rewrite(simulation, request, spot, Content(data), "" if "expect_sha256" in fields else read)


def _rewrite(simulation: Simulation, request: Request[Any], spot: Spot, data: Content, read: str = "") -> None:
    """`read` marks what it depends on, if that is less than the whole file."""
    old = checks.existing(spot, "file")
    simulation.expect(spot, request)
    simulation.prepare_to_vacate(spot)
    if simulation.check_access and not checks.is_own(old):
        checks.writable(spot, old)
    volume, mode = spot.parent.volume, mode_of(request)
    node = old.duplicate()
    lost = checks.losses([("", node)], spot) if volume.traits.modes else ["the name, for an instant"]
    node.length, node.tail, node.mtime, node.twins = 0, data, request.fields.get("mtime_ns"), None
    if mode is not None:
        node.mode, node.default_mode = stat.S_IFREG | mode, False
    read = read or (fingerprint([("", old)]) if old.size > VAST else sha256(old))  # its holes would take years
    mark = f"{volume.identity}|{read}"
    found = cautions.of_rewriting(old, node) if simulation.check_access else ()  # they are for a briefing
    simulation.declare(
        Effect(
            request.fields["action"], spot.path, None, "file", mark, True, 0, old.size, (), lost, mode, cautions=found
        )
    )
    fill(simulation, request, spot, node)
    if isinstance(step := simulation.script.steps[-1], Rewrite) and step.keeps:  # far less than a whole version
        simulation.effects[step.op] = simulation.effects[step.op]._replace(displaced_bytes=step.displaced_bytes)


def append(simulation: Simulation, request: Request[Append]) -> None:
    spot, data = simulation.locate(request.fields["path"], "fill", follow=True), content_of(request)
    if not spot.node:
        make(simulation, request, spot, stat.S_IFREG, data)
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
        note_links(simulation.script, node)


def chmod(simulation: Simulation, request: Request[Chmod]) -> None:
    spot, mode = simulation.locate(request.fields["path"], "adjust", follow=True), int(request.fields["mode"], 8)
    node = checks.existing(spot)
    simulation.expect(spot, request)
    if simulation.check_access:
        checks.may_chmod(spot, node)
    if node.listing and mode & 0o700 != 0o700 and simulation.script.needs_folder(spot):
        raise NotPermitted(f"that mode on {show_path(spot.path)} would lock Sentinel out of its own folder")
    simulation.declare(Effect("chmod", spot.path, None, node.kind, f"{spot.volume.identity}|{node.lineage}", mode=mode))
    simulation.script.chmod(spot, node, mode)
    note_links(simulation.script, node)


WRITE = Definition(write, "Overwrite", undone_by="revert", destructive=True)
EDIT = Definition(edit, "Edit", undone_by="revert", destructive=True)
APPEND = Definition(append, "Append to", undone_by="revert")
CHMOD = Definition(chmod, "Change the mode of", undone_by="revert")
