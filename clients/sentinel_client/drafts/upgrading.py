"""Opening a draft of format 2, which has a layer and no base.

Its base is then recorded as for any overlay. Whatever you changed since it began has no known base, so a change on
both sides is a conflict. The same goes for what it has landed, and for what it had seen and has gone since.
"""

import fcntl
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import Any

from sentinel.merge.entries import parent_of
from sentinel.protocol.errors import UnknownProposal
from sentinel.protocol.messages import Operation
from sentinel_client.drafts import files
from sentinel_client.drafts.base import Base
from sentinel_client.drafts.recorded import UNKNOWN, Recorded, new_id
from sentinel_client.drafts.store import Damaged, Draft, Record
from sentinel_client.sandbox.removing import remove_tree
from sentinel_client.sdk import blocking


def upgraded(draft: Draft, old: dict[str, Any]) -> Record:
    """The new record is saved last, so after a kill the upgrade begins again."""
    with (draft.folder / "upgrading").open("w") as lock:  # even a listing upgrades, and that takes no turn
        fcntl.flock(lock, fcntl.LOCK_EX)
        if "format" in (stored := draft.read("record")):
            return Record(**stored)
        draft.record = _record(old)
        _convert_renames(draft)
        draft.write("start", _seen(draft) | _landed(draft, _operations(draft)))
        _keep_other_writes_as_scratch(draft)
        remove_tree(draft.folder / "work")
        draft.save()
        draft.write("summary", {"ran_ns": old["ran_ns"], "proposals": old["proposals"]})
    return draft.record


def note_landing(draft: Draft, operations: Iterable[Operation]) -> None:
    """For a proposal that was made before the upgrade and has run after it."""
    base, landed = Base(draft), _landed(draft, operations)
    for path, recorded in landed.items():
        if (folder := base.entries.get(parent_of(path))) and folder.is_folder and not recorded.is_folder:
            base.entries[path] = recorded
    base.save()
    with suppress(Damaged):  # it is not written durably
        draft.write("start", (draft.read("start") or {}) | landed)


def _record(old: dict[str, Any]) -> Record:
    return Record(
        claw_id=old["claw_id"],
        lasting=old["lasting"],
        began_ns=old["began_ns"],
        ran_ns=old["began_ns"],  # its commands did not begin with a sync
        cwd=next(iter(old["folders"]), ""),
        folders=old["folders"],
        overlaid=old["folders"],
        hidden=old["hidden"],
        commands=old["commands"],
        unsynced_in=old["unsynced_in"],
        damaged=old["damaged"],
        proposals=old["proposals"],
        proposal=old["proposal"],
        proposed_whole=old["proposed_whole"],
    )


def _convert_renames(draft: Draft) -> None:
    with suppress(FileNotFoundError):
        paths = (draft.folder / "renames").read_bytes().split(b"\0")[:-1]
        pairs = zip(map(_resolved, paths[::2]), map(_resolved, paths[1::2]), strict=False)
        (draft.folder / "log").write_bytes(b"".join(b"rename\0%s\0%s\0" % pair for pair in pairs))


def _resolved(path: bytes) -> bytes:
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))


def _keep_other_writes_as_scratch(draft: Draft) -> None:
    """What it wrote outside its folders was never to land. A file that it moved there then keeps its source."""
    if (elsewhere := draft.folder / "elsewhere").exists():
        for work in elsewhere.glob("*/work"):
            remove_tree(work)
        (draft.folder / "tmp").mkdir(0o700, exist_ok=True)
        elsewhere.rename(draft.folder / "tmp" / elsewhere.name)


def _seen(draft: Draft) -> dict[str, Recorded]:
    """Format 2 noted the inode and mode of the entries that it had compared."""
    seen: dict[str, list[int]] = {}
    with suppress(Damaged):  # a crash may have emptied it
        seen = draft.read("seen") or {}
    known = {}
    for path, (inode, mode) in seen.items():
        if stat.S_ISDIR(mode):
            known[path] = Recorded(new_id(), mode, UNKNOWN, 0, f"{inode}:0:0:0")
        elif not files.look_at(path):
            known[path] = Recorded(new_id(), mode, UNKNOWN, 0, None)
    return known


def _operations(draft: Draft) -> Iterator[Operation]:
    for proposal_id in draft.record.proposals:
        with suppress(UnknownProposal):
            yield from blocking.call(draft.places.approver_socket, "proposal.get", id=proposal_id)["operations"]


def _landed(draft: Draft, operations: Iterable[Operation]) -> dict[str, Recorded]:
    """What the draft has put in your folders. Without these entries, one that you delete would be proposed again."""
    known = {}
    for path in (each.get("destination", each["path"]) for each in operations if each["status"] == "done"):
        drafted = files.look_at(draft.upper + path)
        if not drafted or stat.S_ISCHR(drafted.st_mode):  # a whiteout
            continue
        if not (stat.S_ISDIR(drafted.st_mode) and files.look_at(path)):
            known[path] = Recorded(new_id(), drafted.st_mode, UNKNOWN, 0, None)
    return known
