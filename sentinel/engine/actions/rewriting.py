"""Changing the content of a file that exists."""

import stat
from typing import Any, cast

from sentinel.engine.actions.attributes import touch_skipped_source, xattrs_mark
from sentinel.engine.actions.creating import content_of, make, mode_of, xattrs_of
from sentinel.engine.actions.definition import Definition
from sentinel.engine.actions.links import note_links
from sentinel.engine.actions.passages import replace_passages
from sentinel.engine.actions.removing import fill
from sentinel.engine.content import Content
from sentinel.engine.execute.steps import Rewrite
from sentinel.engine.nodes import Node
from sentinel.engine.seals import sha256
from sentinel.engine.simulate import cautions, checks, losses
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.engine.simulate.script import weigh
from sentinel.engine.simulate.simulation import Simulation
from sentinel.engine.simulate.tree import Dentry
from sentinel.engine.times import requested_time
from sentinel.protocol.actions import Append, Edit, Write
from sentinel.protocol.errors import Conflict
from sentinel.protocol.text import show_path

LARGEST_EDITED_FILE = 256 << 20
_LARGEST_REUSED_EDIT = 1 << 20  # its result stays in memory while the plan waits


def write(simulation: Simulation, request: Request[Write]) -> None:
    dentry = simulation.locate(request.fields["path"], "fill", follow=True)
    if dentry.node:
        _rewrite(simulation, request, dentry, _read(simulation, request, dentry), content_of(request))
        simulation.last_write[dentry.node.identity] = simulation.script.op
    else:
        make(simulation, request, dentry, stat.S_IFREG, content_of(request))


def edit(simulation: Simulation, request: Request[Edit]) -> None:
    if "amended" in request.fields:  # a person has settled the whole of its result
        write(simulation, cast(Request[Write], request))
        return
    dentry = simulation.locate(request.fields["path"], "fill", follow=True)
    node, before = checks.existing(dentry, "file"), _read(simulation, request, dentry)
    if node.size > LARGEST_EDITED_FILE:
        raise Conflict(f"{show_path(dentry.path)} is too large to edit")
    if node.size <= _LARGEST_REUSED_EDIT:  # with the hash in the readings, this simulation can be reused
        sha256(node, data=before)
    fields = request.fields
    data, replaced = replace_passages(before.read(), fields["edits"], fields.get("encoding"), show_path(dentry.path))
    # It does what was briefed for as long as its passages stand, whatever else has changed in the file.
    read = f"{node.identity}|{simulation.last_write.get(node.identity)}|{replaced}"
    _rewrite(simulation, request, dentry, before, Content(data), "" if "expect_sha256" in fields else read)


def _read(simulation: Simulation, request: Request[Any], dentry: Dentry) -> Content:
    """Returns the content that is to be replaced."""
    old = checks.existing(dentry, "file")
    simulation.admit_reading(old)
    simulation.expect(dentry, request)
    return old.data().in_memory_if_small()


def _content_mark(old: Node, before: Content) -> str:
    if not old.is_sparse:
        return sha256(old, data=before)
    return f"blocks {before.sparse_digest()}"


def _rewrite(
    simulation: Simulation, request: Request[Any], dentry: Dentry, before: Content, data: Content, read: str = ""
) -> None:
    """`read` marks what it depends on, if that is less than the whole file."""
    old = checks.existing(dentry, "file")
    simulation.prepare_to_vacate(dentry)
    if simulation.check_access and not checks.is_own(old):
        checks.writable(dentry, old)
    volume, mode, verb = dentry.parent.volume, mode_of(request), request.fields["action"]
    mark = f"{volume.identity}|{read or _content_mark(old, before)}{xattrs_mark(request, old)}"
    if _is_amended_to_nothing(request, old, before, data):
        simulation.declare(Effect(verb, dentry.path, None, "file", mark, replaces=True))
        touch_skipped_source(simulation, simulation.script.op, dentry.path)
        return
    node = old.duplicate()
    if mode is not None:
        node.mode, node.default_mode = stat.S_IFREG | mode, False
    node.group = request.fields.get("group", node.group)
    if "xattrs" in request.fields:
        node.xattrs = xattrs_of(request, node)
    lost = losses.fit([("", node)], dentry)
    if not volume.traits.modes:
        lost = ["the name, for an instant"]
    if mode is not None:
        mode = node.permissions
    node.length, node.tail, node.mtime, node.hard_links = 0, data, requested_time(request.fields), None
    found = cautions.of_rewriting(old, before, node) if simulation.check_access else ()  # they are for a briefing
    effect = Effect(verb, dentry.path, None, "file", mark, True, 0, weigh(old), (), lost, mode, cautions=found)
    simulation.declare(effect if mode is None else effect._replace(mode_before=old.real_permissions))
    fill(simulation, request, dentry, node)
    if losses.HARD_LINKS in lost and old.info:
        simulation.left_behind[old.names[0]] = simulation.script.op, old.info.st_nlink - 1
    if isinstance(step := simulation.script.steps[-1], Rewrite) and step.keeps:  # far less than a whole version
        simulation.effects[step.op] = simulation.effects[step.op]._replace(displaced_bytes=step.displaced_bytes)


def _is_amended_to_nothing(request: Request[Any], old: Node, before: Content, data: Content) -> bool:
    """As when some hunks are skipped and the others dropped. The file then stays, with its hard links."""
    if "amended" not in request.fields or "xattrs" in request.fields or mode_of(request) not in (None, old.permissions):
        return False
    return before.size == data.size and before.read() == data.read()


def append(simulation: Simulation, request: Request[Append]) -> None:
    dentry, data = simulation.locate(request.fields["path"], "fill", follow=True), content_of(request)
    if not dentry.node:
        make(simulation, request, dentry, stat.S_IFREG, data)
        return
    node = checks.existing(dentry, "file")
    simulation.expect(dentry, request)
    if simulation.check_access:
        checks.writable(dentry, node)
        checks.readable(node, dentry.path)  # taking an append back begins with reading it
    simulation.declare(Effect("append", dentry.path, None, "file", f"{dentry.volume.identity}|{node.identity}"))
    # A write drops these bits. As a step, that can be taken back.
    dropped = node.mode & (stat.S_ISUID | stat.S_ISGID if node.mode & stat.S_IXGRP else stat.S_ISUID)
    if data and dropped and checks.is_own(node):
        simulation.script.chmod(dentry, node, node.permissions & ~dropped)
    if data:
        simulation.script.append(dentry, node, data)
        note_links(simulation.script, node)


WRITE = Definition(write, "Overwrite", undone_by="revert", destructive=True)
EDIT = Definition(edit, "Edit", undone_by="revert", destructive=True)
APPEND = Definition(append, "Append to", undone_by="revert")
