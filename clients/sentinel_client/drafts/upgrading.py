"""Opening a draft of format 2, which has a layer and no base.

Its base is then recorded as for any overlay. Whatever you changed since it began has no known base, and neither has
anything that it had seen or landed and that has gone since.
"""

import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from sentinel.protocol.errors import UnknownProposal
from sentinel_client.drafts import files
from sentinel_client.drafts.base import UNKNOWN, Recorded, new_id
from sentinel_client.drafts.store import Damaged, Draft, Record
from sentinel_client.sdk import blocking


def upgraded(draft: Draft, old: dict[str, Any]) -> Record:
    record = Record(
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
    with suppress(FileNotFoundError):
        paths = (draft.folder / "renames").read_bytes().split(b"\0")[:-1]
        pairs = zip(map(_resolved, paths[::2]), map(_resolved, paths[1::2]), strict=False)
        (draft.folder / "log").write_bytes(b"".join(b"rename\0%s\0%s\0" % pair for pair in pairs))
    draft.write("start", _known(draft, record))
    draft.record = record
    draft.save()
    draft.write("summary", {"ran_ns": old["ran_ns"], "proposals": record.proposals})
    return record


def _resolved(path: bytes) -> bytes:
    return os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))


def _known(draft: Draft, record: Record) -> dict[str, Recorded]:
    seen: dict[str, list[int]] = {}
    with suppress(Damaged):  # a crash may have emptied it
        seen = draft.read("seen") or {}
    known = {}
    for path in _landed(draft, record):
        drafted = files.look_at(draft.upper + path)
        if drafted and not stat.S_ISCHR(drafted.st_mode) and not files.look_at(path):
            known[path] = Recorded(new_id(), drafted.st_mode, UNKNOWN, 0, None)
    for path, (inode, mode) in seen.items():
        if stat.S_ISDIR(mode):
            known[path] = Recorded(new_id(), mode, UNKNOWN, 0, f"{inode}:0:0:0")
        elif not files.look_at(path):
            known[path] = Recorded(new_id(), mode, UNKNOWN, 0, None)
    return known


def _landed(draft: Draft, record: Record) -> Iterator[str]:
    """The paths at which its proposals have put something."""
    for proposal_id in record.proposals:
        with suppress(UnknownProposal):
            for operation in blocking.call(draft.places.approver_socket, "proposal.get", id=proposal_id)["operations"]:
                if operation["status"] == "done":
                    yield operation.get("destination", operation["path"])
