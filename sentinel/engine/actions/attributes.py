"""Changing the mode, the xattrs or the time of what exists."""

import hashlib
import stat
from contextlib import suppress
from typing import Any

from sentinel.engine.actions.creating import xattrs_of
from sentinel.engine.actions.definition import Definition
from sentinel.engine.actions.links import note_links
from sentinel.engine.nodes import Node
from sentinel.engine.simulate import checks, losses
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.engine.simulate.simulation import Simulation
from sentinel.engine.simulate.tree import Dentry
from sentinel.engine.times import NEWEST, requested_time
from sentinel.engine.xattrs import ACLS, Xattrs, after_chmod
from sentinel.protocol.actions import Chmod, Touch
from sentinel.protocol.errors import Conflict, NotPermitted
from sentinel.protocol.fields import ACCESS_ACL
from sentinel.protocol.text import show_path


def chmod(simulation: Simulation, request: Request[Chmod]) -> None:
    dentry, mode = simulation.locate(request.fields["path"], "adjust", follow=True), int(request.fields["mode"], 8)
    node = checks.existing(dentry)
    simulation.expect(dentry, request)
    if simulation.check_access:
        checks.may_chmod(dentry, node)
    if node.listing and mode & 0o700 != 0o700 and simulation.script.needs_folder(dentry):
        raise NotPermitted(f"that mode on {show_path(dentry.path)} would lock Sentinel out of its own folder")
    xattrs, lost = xattrs_of(request, node), []
    if xattrs is not None:
        if node.kind not in ("file", "folder"):
            raise Conflict(f"{show_path(dentry.path)} is a {node.kind}, which takes no xattrs")
        wanted, xattrs = xattrs, losses.keepable(xattrs, dentry.volume)
        if len(xattrs) < len(wanted):
            lost.append(losses.XATTRS)
        if (narrower := losses.mode_after_loss(wanted, xattrs, mode)) != mode:
            mode = narrower
            lost.append(losses.NARROWED)
    mark = f"{dentry.volume.identity}|{node.identity}{xattrs_mark(request, node)}"
    effect = Effect("chmod", dentry.path, None, node.kind, mark, losses=lost or (), mode=mode)
    simulation.declare(effect._replace(mode_before=node.real_permissions))
    if xattrs is not None:
        set_xattrs(simulation, dentry, node, xattrs)
    simulation.script.chmod(dentry, node, mode)
    note_links(simulation.script, node)


def xattrs_mark(request: Request[Any], node: Node) -> str:
    """Returns a part of the fingerprint, so that a request never overwrites xattrs that changed after the briefing."""
    if "xattrs" not in request.fields:
        return ""
    return "|" + hashlib.sha256(ascii(sorted(node.carried_xattrs().items())).encode()).hexdigest()[:32]


def set_xattrs(simulation: Simulation, dentry: Dentry, node: Node, xattrs: Xattrs) -> None:
    """Give the entry exactly these user xattrs and ACLs. It may change the mode, so a chmod must follow."""
    now, wanted = node.carried_xattrs(), after_chmod(xattrs, node.mode)
    names = {name for name in (*now, *wanted) if now.get(name) != wanted.get(name)}
    if not node.info and node.xattrs is None:  # what a new entry inherits is known only once it exists
        names.update(name for name in ACLS if dentry.volume.holds_xattr(name) and (node.listing or name == ACCESS_ACL))
    mode = node.permissions
    if ACCESS_ACL in names:  # between the old rights and the new, nobody else has any
        mode &= ~0o77
    if not names.issubset(ACLS):  # a user xattr is read and written with the rights to the content
        mode |= stat.S_IRUSR | stat.S_IWUSR
    if mode != node.permissions:
        simulation.script.chmod(dentry, node, mode)
    for name in sorted(names, key=lambda name: (name in wanted, name)):  # what goes makes room for what comes
        simulation.script.set_xattr(dentry, node, name, wanted.get(name))


def touch(simulation: Simulation, request: Request[Touch]) -> None:
    dentry = simulation.locate(request.fields["path"], "adjust")
    node = checks.existing(dentry)
    simulation.expect(dentry, request)
    if simulation.check_access:
        checks.may_set_time(dentry, node)
    simulation.declare(Effect("touch", dentry.path, None, node.kind, f"{dentry.volume.identity}|{node.identity}"))
    simulation.script.touch(dentry, node, requested_time(request.fields))


def touch_skipped_source(simulation: Simulation, index: int, path: str) -> None:
    """Give a skipped source the present time. A rollback takes that back, and an undo does not."""
    with suppress(Conflict, NotPermitted, OSError):  # a file that has gone, or is not the user's, is left alone
        dentry = simulation.locate(path, "adjust", follow=True)
        checks.may_set_time(dentry, node := checks.existing(dentry, "file"))
        simulation.script.op = index
        simulation.script.touch(dentry, node, NEWEST, implied=True)


CHMOD = Definition(chmod, "Change the mode of", undone_by="revert")
TOUCH = Definition(touch, "Change the time of", undone_by="revert")
