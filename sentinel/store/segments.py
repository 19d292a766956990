"""Closing the audit trail into segments. The chain runs on through them, so one that is archived can be checked later.

A segment is stored before the trail's file is renamed, and a crash may come between. So a stored segment counts as
closed only if it ends before the first record of the current file.
"""

import os
from pathlib import Path
from typing import NamedTuple

from sentinel.protocol.errors import Conflict, SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.text import show_path
from sentinel.store.logs import SEQ, sync_folder
from sentinel.store.records import Caller
from sentinel.store.store import Store


class Segment(NamedTuple):
    first: int
    last: int
    hash: str  # of its last record

    @property
    def name(self) -> str:
        return f"mutation-approval.{self.first:09}-{self.last:09}.jsonl"


def first_seq(trail: Path) -> int | None:
    with trail.open("rb") as file:
        found = SEQ.match(file.read(40))
    return int(found[1]) if found else None


def close_segment(store: Store, places: Locations, caller: Caller) -> tuple[Path, Segment]:
    database, trail = store.database, Path(os.path.realpath(places.audit_log))
    with database.lock:
        store.catch_up()
        try:
            if (first := first_seq(trail)) is None:
                raise Conflict("the audit trail has no record to close")
            if first != 1 + database.value("SELECT ifnull(max(last), 0) FROM segments WHERE last < ?", first):
                raise Conflict("the audit trail lacks its start; `sentinel audit verify` says where")
            segment = Segment(first, *store.audit.head())
            with database.transaction():
                database.run("INSERT OR REPLACE INTO segments VALUES (?, ?, ?)", *segment)
                database.run("DELETE FROM outbox WHERE log = ?", places.audit_log.stem)  # or the next file gets it too
            places.segments.mkdir(0o700, exist_ok=True)
            trail.rename(closed := places.segments / segment.name)
            for folder in (places.segments, places.private, trail.parent):
                sync_folder(folder)
        except OSError as error:
            raise SentinelError(f"cannot close {show_path(str(trail))}: {error.strerror}") from None
        with store.change():
            store.audit.add("segment", first=segment.first, last=segment.last, uid=caller.uid, pid=caller.pid)
    return closed, segment
