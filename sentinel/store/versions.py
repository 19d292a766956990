"""Versions: what was at a path until a proposal displaced it. Undo, restore and purge all read these."""

import os
from collections import Counter
from collections.abc import Collection, Iterable
from typing import NamedTuple

from sentinel.engine.execute.journal import Journal
from sentinel.engine.execute.steps import Displace, Rewrite, SlotStep, Truncate
from sentinel.engine.volumes import self_and_parents
from sentinel.protocol.messages import timestamp
from sentinel.store.database import INSERT_MANY, Database, below, encode

_AT_ONCE = 900  # parameters of one statement


class Version(NamedTuple):
    path: str  # where it was
    size: int
    owner: str  # the proposal that displaced it,
    since: str  # and when that ran
    slot: str  # where it is kept,
    root: str  # on which volume
    number: int  # rises in the order of displacing


class Versions:
    def __init__(self, database: Database) -> None:
        self._database = database

    # Inside a transaction

    def keep(self, owner: str, journal: Journal, ops: Collection[int]) -> None:
        """From now on, the owner keeps just what these operations displaced. Rows stay in the order of displacing."""
        wanted, sizes = dict[bytes, SlotStep](), Counter[bytes]()
        for step in journal.steps:
            if isinstance(step, SlotStep) and step.op in ops:
                # The rewrites of one file share a slot, and a rewind may take out again what it has put into one.
                if not isinstance(step, Rewrite) and (slot := os.fsencode(step.slot)) in wanted:
                    del wanted[slot], sizes[slot]
                if step.keeps:
                    wanted[slot := os.fsencode(step.keeps)] = step
                    sizes[slot] += step.displaced_bytes
        listed = dict(self._database.rows("SELECT slot, rowid FROM kept WHERE owner = ?", owner))
        self._database.run_many("DELETE FROM kept WHERE rowid = ?", ([listed[slot]] for slot in listed.keys() - wanted))
        roots, now = [os.fsencode(stage.root) for stage in journal.stages], timestamp()
        rows = (
            (owner, roots[step.volume], slot, os.fsencode(step.path), sizes[slot], _successor(step), now)
            for slot, step in wanted.items()
            if slot not in listed
        )
        self._database.run_many(f"{INSERT_MANY} kept VALUES (?, ?, ?, ?, ?, ?, ?)", rows)
        areas = ([os.fsencode(os.path.dirname(stage.folder))] for stage in journal.stages)
        self._database.run_many("INSERT OR IGNORE INTO areas VALUES (?)", areas)

    def release(self, slots: Iterable[str]) -> None:
        self._database.run_many("DELETE FROM kept WHERE slot = ?", ([os.fsencode(slot)] for slot in slots))

    # Outside one. Each list is oldest first.

    def of(self, owner: str) -> list[Version]:
        return self._select("owner = ?", owner)

    def holding(self, path: str) -> list[Version]:
        """The whole versions of the path, and of the folders above it."""
        ways = [os.fsencode(each) for each in self_and_parents(path)]
        return self._select(f"successor NOT NULL AND path IN ({','.join('?' * len(ways))})", *ways)

    def inside(self, folder: str) -> list[Version]:
        return self._select("successor NOT NULL AND path >= ? AND path < ?", *below(folder))

    def named(self, names: Collection[str]) -> list[Version]:
        """The whole versions of these names, in whichever folder."""
        endings = [os.fsencode(f"/{name}") for name in names]
        tests = " OR ".join(f"substr(path, -{len(ending)}) = ?" for ending in endings)
        return self._select(f"successor NOT NULL AND ({tests})", *endings)

    def lacking(self, slots: Collection[str]) -> set[str]:
        """Those of these slots that hold no version any more."""
        left, names = set(slots), list(map(os.fsencode, slots))
        for start in range(0, len(names), _AT_ONCE):
            some = names[start : start + _AT_ONCE]
            sql = f"SELECT slot FROM kept WHERE slot IN ({','.join('?' * len(some))})"
            left.difference_update(map(os.fsdecode, self._database.column(sql, *some)))
        return left

    def owners(self, before: str, among: Collection[str] | None) -> list[str]:
        """The committed proposals that have kept a version or a text since before that time."""
        keeping = "SELECT owner FROM kept WHERE since <= ?1 UNION SELECT owner FROM texts WHERE since <= ?1"
        sql = f"SELECT id FROM proposals WHERE id IN ({keeping}) AND +state = 'committed' ORDER BY ran_at"
        return [owner for owner in self._database.column(sql, before) if among is None or owner in among]

    def count(self) -> int:
        return int(self._database.value("SELECT (SELECT count(*) FROM kept) + (SELECT count(*) FROM texts)"))

    def areas(self) -> list[str]:
        return list(map(os.fsdecode, self._database.column("SELECT path FROM areas")))

    def _select(self, test: str, *parameters: object) -> list[Version]:
        sql = f"SELECT path, size, owner, since, slot, root, rowid FROM kept WHERE {test}"
        return [
            Version(os.fsdecode(path), size, owner, since, os.fsdecode(slot), os.fsdecode(root), number)
            for path, size, owner, since, slot, root, number in self._database.rows(
                f"{sql} ORDER BY rowid", *parameters
            )
        ]


def _successor(step: SlotStep) -> str | None:
    return None if isinstance(step, Truncate | Rewrite) else "{}" if isinstance(step, Displace) else encode(step.seal)
