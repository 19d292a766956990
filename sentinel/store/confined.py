"""The confined sockets in use, so that a restart can open them again for the sandboxes that still run."""

import json
from collections.abc import Collection, Mapping
from typing import NamedTuple

from sentinel.store.database import Database, encode


class Binding(NamedTuple):
    """What a confined socket is bound to."""

    claw_id: str
    hidden: tuple[str, ...]  # sorted


class Bindings:
    def __init__(self, database: Database) -> None:
        self._database = database

    def load(self) -> dict[Binding, set[str]]:
        """Each binding, with the processes that asked for it."""
        users: dict[Binding, set[str]] = {}
        for claw, hidden, process in self._database.rows("SELECT claw, hidden, process FROM confined"):
            users.setdefault(Binding(json.loads(claw), tuple(json.loads(hidden))), set()).add(process)
        return users

    def save(self, users: Mapping[Binding, Collection[str]]) -> None:
        rows = [(encode(each.claw_id), encode(each.hidden), process) for each in users for process in users[each]]
        with self._database.transaction(durable=False):  # no process outlives a power cut
            self._database.run("DELETE FROM confined")
            self._database.run_many("INSERT INTO confined VALUES (?, ?, ?)", rows)
