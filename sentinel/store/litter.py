"""The list of slots that nothing needs. A slot is listed before it is removed, and struck off once it is gone."""

import json
from collections.abc import Iterable
from contextlib import suppress

from sentinel.engine.execute.litter import Litter
from sentinel.store.database import Database, StoreFailure, encode


class LitterList:
    def __init__(self, database: Database) -> None:
        self._database = database

    def add(self, litter: Iterable[Litter]) -> None:
        """Inside a transaction."""
        self._database.run_many("INSERT INTO litter (value) VALUES (?)", ([encode(each._asdict())] for each in litter))

    def by_number(self) -> dict[int, Litter]:
        stored = {number: json.loads(value) for number, value in self._database.rows("SELECT * FROM litter")}
        return {number: Litter(**each) for number, each in stored.items()}

    def strike_off(self, numbers: Iterable[int]) -> None:
        with suppress(StoreFailure), self._database.transaction(durable=False):
            self._database.run_many("DELETE FROM litter WHERE number = ?", ([number] for number in numbers))
