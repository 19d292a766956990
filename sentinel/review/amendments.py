"""A person's changes to what an operation writes: other content, fewer hunks, or the file's old mode."""

import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

from sentinel.engine.actions.creating import content_of
from sentinel.engine.actions.passages import replace_passages
from sentinel.engine.content import NOTHING, Content
from sentinel.engine.simulate.effects import Request
from sentinel.engine.simulate.simulation import Simulation
from sentinel.merge.diff import LARGEST, FilePair, Side, diff
from sentinel.merge.hunks import Hunk, patch
from sentinel.protocol.errors import Conflict, InvalidParams
from sentinel.protocol.text import show_path


class Amendment(NamedTuple):
    basis: str  # of the content that the person saw
    content: bytes | None  # in place of the Claw's
    skipped: frozenset[int]  # all hunks that are left out, of the diff with that content
    split: bool  # that diff has a hunk for each run of changed lines
    dropped: frozenset[int] = frozenset()  # those of the skipped that are to leave the draft too
    skip_mode: bool = False  # the file keeps its mode, whether that change is skipped or dropped
    drop_mode: bool = False


class Amended(NamedTuple):
    request: Request[Any]  # what runs, and writes the result
    proposed: bytes  # what the Claw's would have written
    offered: bytes  # the result, had no hunk been skipped
    result: bytes
    amendment: Amendment
    wanted: bytes  # the result, plus the hunks that were skipped but not dropped


class Outdated(Conflict):
    """The amendment was made to other content."""


def is_amendable(request: Request[Any]) -> bool:
    return not request.by_claw and request.fields["action"] in ("create", "write", "edit", "append")


def basis_of(replaced: Content, proposed: Content) -> str | None:
    """Returns a hash of both contents, which binds an amendment to them, or None if they are too large to amend.

    An append replaces nothing, so its file may go on growing.
    """
    if max(replaced.size, proposed.size) > LARGEST:
        return None
    digest = hashlib.sha256(b"%d " % replaced.size)
    for chunk in (replaced + proposed).chunks():
        digest.update(chunk)
    return digest.hexdigest()


def _shown_hunks(old: Content, new: Content, split: bool) -> Sequence[Hunk]:
    """A diff that is only summed up has no hunks to choose from."""
    return diff(
        FilePair(Side("", "file", None, old.size, old.read), Side("", "file", None, new.size, new.read)), split=split
    ).hunks


def _way(skipped: bool, dropped: bool) -> str:
    if dropped:
        return "drop"
    return "skip" if skipped else "include"


def amend(simulation: Simulation, index: int, request: Request[Any], amendment: Amendment) -> Amended | None:
    """Applies an amendment to the file as the earlier operations leave it. Returns None if that changes nothing."""
    fields = request.fields
    dentry = simulation.script.tree.resolve(fields["path"], follow=True)
    replaced = dentry.node.data() if dentry.node and fields["action"] in ("write", "edit") else None
    proposed = content_of(request)
    if replaced is not None and replaced.size <= LARGEST:
        replaced = Content(data := replaced.read())  # once, so that what is checked is what is used
        if fields["action"] == "edit":
            proposed = Content(
                replace_passages(data, fields["edits"], fields.get("encoding"), show_path(dentry.path))[0]
            )
    if basis_of(replaced or NOTHING, proposed) != amendment.basis:
        raise Outdated(f"{show_path(dentry.path)} is no longer as it was when it was amended")

    changes_mode = dentry.node is not None and "mode" in fields and int(fields["mode"], 8) != dentry.node.permissions
    keeps_old_mode = amendment.skip_mode and changes_mode
    old = replaced or NOTHING
    result = wanted = offered = proposed.read() if amendment.content is None else amendment.content
    if amendment.skipped:
        hunks = _shown_hunks(old, Content(offered), amendment.split)
        if max(amendment.skipped) >= len(hunks):
            raise InvalidParams(f"amend: operation {index} has no hunk {max(amendment.skipped)}")
        ways = {_way(hunk in amendment.skipped, hunk in amendment.dropped) for hunk in range(len(hunks))}
        if changes_mode:
            ways.add(_way(amendment.skip_mode, amendment.drop_mode))
        if ways in ({"skip"}, {"drop"}):  # a mix of the two cannot be said of a whole operation
            raise InvalidParams(f"amend: no hunk of operation {index} is left; skip the operation instead")
        result = patch(old.read(), hunks, amendment.skipped)
        wanted = patch(old.read(), hunks, amendment.dropped)
    if result == offered == proposed.read() and not keeps_old_mode:
        return None
    fields = {**fields, "amended": True}
    fields.pop("mtime_ns", None)  # it was the time of other content
    if keeps_old_mode:
        del fields["mode"]
        fields.pop("xattrs", None)  # an ACL sets the mode too
    if replaced is not None:
        fields["expect_sha256"] = hashlib.sha256(replaced.read()).hexdigest()
    amended = request._replace(fields=fields, content=result)
    return Amended(amended, proposed.read(), offered, result, amendment, wanted)
