"""The three sides of a draft's repository: its recorded base, the draft's version and yours."""

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from sentinel.git import objects, snapshots
from sentinel.git.commits import Graph
from sentinel.git.describing import describe
from sentinel.git.folders import object_folders, top_of
from sentinel.git.running import GitError
from sentinel.git.scratch import Objects, scratch
from sentinel.git.snapshots import Snapshot
from sentinel.git.state import Index, State, read
from sentinel.protocol.repositories import RepositoryReport

T = TypeVar("T")


@dataclass
class Base:
    """A repository when a draft began, last landed or was synced. To record it needs no git."""

    snapshot: Snapshot
    state: State | None = None  # in place of the snapshot's, once some change has not gone through
    set_aside: list[str] = field(default_factory=list)  # the draft's commits that have landed on side branches
    objects_since_ns: int = 0  # the draft's older objects are yours, or have landed
    objects_gone: int = 0  # how many files of objects the draft's clean-ups had removed
    top: str | None = None  # the main work tree, which a separate git folder does not name

    def top_of(self, folder: Path, prefix: str) -> Path | None:
        return top_of(folder, prefix) or (Path(self.top) if self.top and not prefix else None)

    def dumps(self) -> bytes:
        """One line of JSON, and then the files."""
        files = self.snapshot.without_logs()
        head = asdict(replace(self, snapshot=Snapshot(formats=self.snapshot.formats)))
        head["sizes"] = {name: len(data) for name, data in files.items()}
        return b"".join([json.dumps(head).encode(), b"\n", *files.values()])

    @classmethod
    def loads(cls, stored: bytes) -> "Base":
        """Raises ValueError if it is damaged."""
        position = stored.index(b"\n") + 1
        head, files = json.loads(stored[:position]), {}
        for name, size in head.pop("sizes").items():
            files[name], position = stored[position : position + size], position + size
        if position != len(stored):
            raise ValueError("the record is cut short")
        head["snapshot"] = Snapshot(files, head["snapshot"]["formats"])
        head["state"] = head["state"] and State.from_json(head["state"])
        return cls(**head)


@dataclass
class Side:
    snapshot: Snapshot
    objects: Sequence[Objects]  # its own folder first

    @classmethod
    def on_disk(cls, folder: Path) -> "Side":
        """Your own repository."""
        return cls(snapshots.take(folder), [*map(Objects, object_folders(folder))])

    def state(self, indexes: dict[str, Index] | None = None) -> State:
        with scratch(replace(self.snapshot, files=self.snapshot.without_logs()), self.objects) as copy:
            return read(copy, self.snapshot, indexes)


def combine(then: Base, landed: Base, synced: Base, borrowed: Sequence[Objects]) -> Base:
    """A proposal was made at the base `then`, and a sync advanced that while it waited. This has both advances."""
    old, new, now = (base.state or Side(base.snapshot, borrowed).state() for base in (then, landed, synced))
    state = State(_advanced(old.refs, new.refs, now.refs), now.stash, now.shallow)
    if new.stash != old.stash:
        state.stash = new.stash
    if new.shallow != old.shallow:
        state.shallow = new.shallow
    state.checkouts = _advanced(old.checkouts, new.checkouts, now.checkouts)
    for prefix in old.checkouts.keys() & new.checkouts.keys() & now.checkouts.keys():
        was, proposed, has = (side.checkouts[prefix] for side in (old, new, now))
        leader = has if proposed.position == was.position else proposed
        state.checkouts[prefix] = replace(leader, index=_advanced(was.index, proposed.index, has.index))
    return replace(landed, snapshot=synced.snapshot, state=state)


def _advanced(old: dict[str, T], new: dict[str, T], now: dict[str, T]) -> dict[str, T]:
    """`now`, with the changes from `old` to `new`."""
    kept = {key: value for key, value in now.items() if key in new or key not in old}
    return kept | {key: value for key, value in new.items() if old.get(key) != value}


def describe_whole(folder: Path, old: Side | None, new: Side) -> RepositoryReport:
    """Describe a repository that a draft has made, or has moved from `old`. It lands as ordinary files."""
    try:
        objects.listing(new.objects[0])
        before = old.state() if old else State()
        with scratch(new.snapshot, [*new.objects, *(old.objects if old else ())]) as copy:
            return describe(Graph(copy), folder, before, read(copy, new.snapshot))
    except (GitError, OSError) as error:
        if old:
            return RepositoryReport(folder=str(folder), unexamined=str(error))
        return RepositoryReport(folder=str(folder))


def is_unchanged(base: Base, side: Side) -> bool:
    """Whether the refs, the stash and the indexes hold what they did, however they are stored by now."""
    if base.state:
        return False
    return side.snapshot.is_like(base.snapshot) or Side(base.snapshot, side.objects).state() == side.state()
