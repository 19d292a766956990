"""What the runner has to do for a proposal, and which files that keeps from other jobs."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from sentinel.engine.execute.playback import Progress
from sentinel.engine.hangs import on_the_way
from sentinel.engine.volumes import self_and_parents
from sentinel.protocol.mounts import Mount, mount_of, mount_table
from sentinel.store.records import Record, Rollback


class Claim:
    """Some paths with all inside them, under whichever mount or hard link they are reached."""

    def __init__(self, paths: Iterable[str]) -> None:
        table = mount_table()
        self._names = {name for path in paths for name in _true_names(path, table)}
        self._ways = {above for name in self._names for above in self_and_parents(name)}

    @classmethod
    def of(cls, record: Record) -> "Claim":
        chosen = zip(record.body.effects, record.body.labels, record.outcome.statuses, strict=True)
        effects = (effect for effect, label, status in chosen if status != "skipped" and not label.by_claw)
        return cls(path for each in effects for path in (each.path, each.destination, *each.parents) if path)

    def overlaps(self, other: "Claim") -> bool:
        return not (self._names.isdisjoint(other._ways) and other._names.isdisjoint(self._ways))


def _true_names(path: str, table: Mapping[str, Mount]) -> Iterator[str]:
    mount = mount_of(path, table)
    yield os.path.normpath(f"/device {mount.device}/{mount.root}/{path[len(mount.point) :]}")
    if not on_the_way(path, table):
        with suppress(OSError):
            if (info := os.lstat(path)).st_nlink > 1:
                yield f"/inode {info.st_dev} {info.st_ino}"


@dataclass(eq=False)
class Job:
    id: str
    rollback: Rollback | None = None  # None to execute
    progress: Progress = field(default_factory=Progress)
    running: bool = False
    waits_for: Mount | None = None  # that hangs: one of its own, or one of a job that has its files
    lacks_room: bool = False  # to record its ending
    claim: Claim | None = None  # worked out when first needed
