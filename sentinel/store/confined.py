"""The confined sockets in use, so that a restart can open them again for the sandboxes that still run."""

import json
from collections.abc import Collection, Mapping
from typing import NamedTuple

from sentinel.store.database import Database, encode


class Binding(NamedTuple):
    """What a confined socket is bound to."""

    claw_id: str
    hidden: tuple[str, ...]  # sorted
    readable: tuple[str, ...] | None  # where the sandbox shows only these


class Bindings:
    def __init__(self, database: Database) -> None:
        self._database = database

    def load(self) -> dict[Binding, set[str]]:
        """Each binding, with the processes that asked for it."""
        users: dict[Binding, set[str]] = {}
        for stored, process in self._database.rows("SELECT binding, process FROM confined"):
            claw_id, hidden, readable = json.loads(stored)
            binding = Binding(claw_id, tuple(hidden), None if readable is None else tuple(readable))
            users.setdefault(binding, set()).add(process)
        return users

    def save(self, users: Mapping[Binding, Collection[str]]) -> None:
        rows = [(encode(binding), process) for binding in users for process in users[binding]]
        with self._database.transaction(durable=False):  # no process outlives a power cut
            self._database.run("DELETE FROM confined")
            self._database.run_many("INSERT INTO confined VALUES (?, ?)", rows)
