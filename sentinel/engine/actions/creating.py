"""Making new files, folders and links."""

import os
import stat
from typing import Any

from sentinel.engine.actions.definition import Definition
from sentinel.engine.content import NOTHING, Content
from sentinel.engine.simulate import checks
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.engine.simulate.script import lineage_if_appeared, new_node
from sentinel.engine.simulate.simulation import MAY_APPEAR, Simulation
from sentinel.engine.simulate.tree import Spot
from sentinel.protocol.actions import Append, Create, Mkdir, Symlink, Write
from sentinel.protocol.errors import Conflict
from sentinel.protocol.text import show_path


def create(simulation: Simulation, request: Request[Create]) -> None:
    make(simulation, request, simulation.locate(request.fields["path"], "fill"), stat.S_IFREG, content_of(request))


def symlink(simulation: Simulation, request: Request[Symlink]) -> None:
    spot = simulation.locate(request.fields["path"], "fill")
    make(simulation, request, spot, stat.S_IFLNK, Content(os.fsencode(request.fields["target"])))


def mkdir(simulation: Simulation, request: Request[Mkdir]) -> None:
    spot = simulation.locate(request.fields["path"], "adjust", follow=checks.names_a_folder(request.fields["path"]))
    if spot.node and spot.node.kind == "link":
        spot = simulation.locate(request.fields["path"], "adjust", follow=True)
        checks.existing(spot, "folder")
    if spot.node and spot.node.listing:
        mark = f"{spot.volume.identity}|"
        simulation.declare(Effect("mkdir", spot.path, None, "folder", mark, mode=mode_of(request), exists=True))
    else:
        make(simulation, request, spot, stat.S_IFDIR)


def make(simulation: Simulation, request: Request[Any], spot: Spot, kind: int, data: Content = NOTHING) -> None:
    checks.free(spot)
    if kind != stat.S_IFDIR and checks.names_a_folder(request.fields["path"]):
        raise Conflict(
            f'a path that ends in "/" names a folder; for {show_path(spot.path)} leave the "/" out, or use mkdir'
        )
    simulation.expect(spot, request)
    parents = simulation.prepare_to_fill(spot)
    volume, mode = spot.parent.volume, mode_of(request)
    node = new_node(kind, f"+{simulation.script.op}", data, mode)
    node.mtime = request.fields.get("mtime_ns")
    if node.kind == "link":
        checks.reproducible([("", node)], spot.path, volume, check_access=False)
    verb = "create" if request.fields["action"] == "write" else request.fields["action"]
    lost = ["modes and owners"] if mode is not None and not volume.traits.modes else ()
    shown_kind = MAY_APPEAR if verb == "append" else node.kind
    mark, link_text = f"{volume.identity}|", request.fields.get("target")
    simulation.declare(Effect(verb, spot.path, None, shown_kind, mark, False, 0, 0, parents, lost, mode, link_text))
    simulation.script.make_parents(spot)
    if verb in ("append", "mkdir"):
        node.lineage = lineage_if_appeared(spot)
    simulation.script.place(spot, node)


def content_of(request: Request[Create | Write | Append]) -> Content:
    return Content(request.content or b"")


def mode_of(request: Request[Any]) -> int | None:
    return int(request.fields["mode"], 8) if "mode" in request.fields else None


CREATE = Definition(create, "Create", undone_by="delete")
MKDIR = Definition(mkdir, "Create", undone_by="delete")
SYMLINK = Definition(symlink, "Create", undone_by="delete")
