"""The proposals that have run, in that order, and which of them take back which."""

import json
import os
from collections.abc import Collection, Iterator
from typing import NamedTuple

from sentinel.engine.execute.journal import Journal
from sentinel.protocol.messages import State
from sentinel.store import codec
from sentinel.store.database import Database, encode
from sentinel.store.records import Record

_AMONG = "IN (SELECT value FROM json_each(?))"
_FINISHED = "state IN ('committed', 'denied', 'withdrawn', 'stale', 'rolled_back')"


class Run(NamedTuple):
    turn: int
    id: str
    claw_id: str
    state: State
    ran_at: str


class Runs:
    def __init__(self, database: Database) -> None:
        self._database = database

    # Inside a transaction

    def forget(self, ids: Collection[str]) -> None:
        """Oldest first. One that still keeps something stays, and so does an undo of one that stays."""
        keeps = (
            "SELECT 1 FROM kept WHERE owner = ?1 UNION SELECT 1 FROM texts WHERE owner = ?1 "
            "UNION SELECT 1 FROM amendments WHERE owner = ?1 AND size"
        )
        root_stays = "SELECT 1 FROM undos JOIN proposals ON id = root WHERE undo = ?1"
        numbers = []
        for each in ids:
            if not self._database.value(f"{keeps} UNION {root_stays}", each):
                for number, ran_at, state in self._database.rows(
                    "SELECT number, ran_at, state FROM proposals WHERE id = ?", each
                ):
                    numbers.append(number)
                    if state == "committed":
                        self._database.run("INSERT INTO forgotten VALUES (?)", ran_at)
                self._database.run("DELETE FROM proposals WHERE id = ?", each)
                self._database.run("DELETE FROM parts WHERE proposal = ?", each)
                self._database.run("DELETE FROM amendments WHERE owner = ?", each)
                self._database.run("DELETE FROM undos WHERE undo = ?", each)
        self._database.run(f"DELETE FROM paths WHERE proposal {_AMONG}", encode(numbers))
        self._database.run("DELETE FROM forgotten WHERE ran_at < (SELECT max(ran_at) FROM forgotten)")

    # Outside one. Each list is in the order of running.

    def among(self, ids: Collection[str]) -> list[Run]:
        return self._select(f"id {_AMONG}", encode(list(ids)))

    def since(self, moment: str) -> list[Run]:
        return self._select("ran_at >= ?", moment)

    def after(self, turn: int) -> list[Run]:
        return self._select("turn > ?", turn)

    def families(self, ids: Collection[str]) -> list[Run]:
        """The first proposals of the chains that these belong to, and all committed undos in those chains."""
        roots = {*ids, *self._database.column(f"SELECT root FROM undos WHERE undo {_AMONG}", encode(list(ids)))}
        return [run for run in self.among({*roots, *self.undos_of(roots)}) if run.state == "committed"]

    def undos_of(self, roots: Collection[str]) -> list[str]:
        sql = (
            f"SELECT DISTINCT undo FROM undos JOIN proposals ON id = undo WHERE root {_AMONG} AND +state = 'committed'"
        )
        return self._database.column(sql, encode(list(roots)))

    def roots_of(self, undo: str) -> list[str]:
        return self._database.column("SELECT root FROM undos WHERE undo = ?", undo)

    def in_chains(self, ids: Collection[str]) -> list[str]:
        """Those of these that are an undo, or have had one proposed."""
        sql = "SELECT value FROM json_each(?) WHERE EXISTS (SELECT 1 FROM undos WHERE undo = value OR root = value)"
        return self._database.column(sql, encode(list(ids)))

    def stuck_undos(self) -> list[str]:
        sql = (
            "SELECT id FROM proposals WHERE state = 'rollback_failed' AND EXISTS (SELECT 1 FROM undos WHERE undo = id)"
        )
        return self._database.column(sql)

    def finished_before(self, moment: str) -> list[str]:
        last_active = "max(created_at, ifnull(json_extract(header, '$.decided_at'), ''), ifnull(ran_at, ''))"
        sql = f"SELECT id FROM proposals WHERE {_FINISHED} AND {last_active} < ? ORDER BY number"
        return self._database.column(sql, moment)

    def forgotten_until(self) -> str | None:
        until: str | None = self._database.value("SELECT max(ran_at) FROM forgotten")
        return until

    def paths(self, runs: Collection[Run]) -> dict[str, list[str]]:
        """All that each names, without loading it."""
        named: dict[str, list[str]] = {run.id: [] for run in runs}
        sql = f"SELECT id, folder, names FROM paths JOIN proposals ON number = proposal WHERE id {_AMONG}"
        for proposal_id, folder, names in self._database.rows(sql, encode(list(named))):
            named[proposal_id] += [os.fsdecode(folder + name) for name in names.strip(b"/").split(b"/")]
        return named

    def load(self, runs: Collection[Run], *, journals: bool = True) -> Iterator[tuple[Run, Record, Journal | None]]:
        """As `Proposals.record` and `journal` do, with one statement for many."""
        part = "(SELECT value FROM parts WHERE proposal = id AND name = '{}')".format
        columns = f"id, header, {part('body')}, {part('outcome')}, {part('journal') if journals else 'NULL'}"
        ids = encode([run.id for run in runs])
        rows = {
            row[0]: row[1:] for row in self._database.rows(f"SELECT {columns} FROM proposals WHERE id {_AMONG}", ids)
        }
        for run in runs:
            if stored := rows.pop(run.id, None):
                header, body, outcome, journal = (text and codec.from_column(text) for text in stored)
                record = Record(header, codec.load_body(body), codec.load_outcome(outcome))
                yield run, record, journal and Journal.load(journal)

    def _select(self, test: str, *parameters: object) -> list[Run]:
        columns = "turn, id, claw, state, ran_at"
        sql = (
            f"SELECT {columns} FROM proposals WHERE {test} AND turn NOT NULL AND +state != 'rolled_back' ORDER BY +turn"
        )
        return [
            Run(turn, id, json.loads(claw), *rest) for turn, id, claw, *rest in self._database.rows(sql, *parameters)
        ]
