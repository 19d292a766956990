"""Making new files, folders and links."""

import os
import stat
from collections.abc import Sequence
from typing import Any

from sentinel.engine.actions.definition import Definition
from sentinel.engine.content import NOTHING, Content, with_holes
from sentinel.engine.nodes import Node
from sentinel.engine.simulate import checks, losses
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.engine.simulate.script import identity_if_appeared, new_node
from sentinel.engine.simulate.simulation import MAY_APPEAR, Simulation
from sentinel.engine.simulate.tree import Dentry
from sentinel.engine.times import requested_time
from sentinel.engine.xattrs import acl_mode, from_base64
from sentinel.protocol.actions import Create, Mkdir, Symlink
from sentinel.protocol.errors import Conflict
from sentinel.protocol.fields import ACCESS_ACL, DEFAULT_ACL
from sentinel.protocol.text import show_path


def create(simulation: Simulation, request: Request[Create]) -> None:
    make(simulation, request, simulation.locate(request.fields["path"], "fill"), stat.S_IFREG, content_of(request))


def symlink(simulation: Simulation, request: Request[Symlink]) -> None:
    dentry = simulation.locate(request.fields["path"], "fill")
    make(simulation, request, dentry, stat.S_IFLNK, Content(os.fsencode(request.fields["target"])))


def mkdir(simulation: Simulation, request: Request[Mkdir]) -> None:
    dentry = simulation.locate(request.fields["path"], "adjust", follow=checks.names_a_folder(request.fields["path"]))
    if dentry.node and dentry.node.kind == "link":
        dentry = simulation.locate(request.fields["path"], "adjust", follow=True)
        checks.existing(dentry, "folder")
    if dentry.node and dentry.node.listing:
        mark = f"{dentry.volume.identity}|"
        simulation.declare(Effect("mkdir", dentry.path, None, "folder", mark, mode=mode_of(request), exists=True))
    else:
        make(simulation, request, dentry, stat.S_IFDIR)


def make(simulation: Simulation, request: Request[Any], dentry: Dentry, kind: int, data: Content = NOTHING) -> None:
    checks.free(dentry)
    if kind != stat.S_IFDIR and checks.names_a_folder(request.fields["path"]):
        raise Conflict(
            f'a path that ends in "/" names a folder; for {show_path(dentry.path)} leave the "/" out, or use mkdir'
        )
    simulation.expect(dentry, request)
    parents = simulation.prepare_to_fill(dentry)
    volume, mode = dentry.parent.volume, mode_of(request)
    node = new_node(kind, f"+{simulation.script.op}", data, mode)
    node.mtime = requested_time(request.fields)
    node.group, node.xattrs = request.fields.get("group"), xattrs_of(request, node)
    if node.kind == "link":
        checks.reproducible([("", node)], dentry.path, volume, check_access=False)
    verb = "create" if request.fields["action"] == "write" else request.fields["action"]
    lost: Sequence[str] = ["modes and owners"] if mode is not None and not volume.traits.modes else ()
    if node.xattrs or node.group is not None:
        lost = losses.fit([("", node)], dentry)
    if mode is not None:
        mode = node.permissions
    shown_kind = MAY_APPEAR if verb == "append" else node.kind
    mark, link_text = f"{volume.identity}|", request.fields.get("target")
    simulation.declare(Effect(verb, dentry.path, None, shown_kind, mark, False, 0, 0, parents, lost, mode, link_text))
    simulation.script.make_parents(dentry)
    if verb in ("append", "mkdir"):
        node.identity = identity_if_appeared(dentry)
    simulation.script.place(dentry, node)


def content_of(request: Request[Any]) -> Content:
    data = Content(request.content or b"")
    return (
        with_holes(data, request.fields["holes"])
        if "holes" in request.fields and "amended" not in request.fields
        else data
    )


def xattrs_of(request: Request[Any], node: Node) -> dict[str, bytes] | None:
    """Returns the xattrs that the request gives the node, or None if it leaves them open."""
    if "xattrs" not in request.fields:
        return None
    if DEFAULT_ACL in request.fields["xattrs"] and not node.listing:
        raise Conflict(f"{show_path(request.fields['path'])} is not a folder, so it can have no default ACL")
    return from_base64(request.fields["xattrs"])


def mode_of(request: Request[Any]) -> int | None:
    """Returns the mode that a request gives, by itself or in an ACL. If it has both, `mode` counts."""
    if "mode" in request.fields:
        return int(request.fields["mode"], 8)
    if ACCESS_ACL in request.fields.get("xattrs", ()):
        return acl_mode(from_base64(request.fields["xattrs"])[ACCESS_ACL])
    return None


CREATE = Definition(create, "Create", undone_by="delete")
MKDIR = Definition(mkdir, "Create", undone_by="delete")
SYMLINK = Definition(symlink, "Create", undone_by="delete")
