"""A person's amendments. They hold the content of files, so they are kept here, where a purge reaches them."""

import json
import os
from collections import Counter
from collections.abc import Iterable
from typing import Any, NamedTuple

from sentinel.protocol.messages import timestamp
from sentinel.store.database import Database, below, encode
from sentinel.store.states import FINISHED


class StoredAmendment(NamedTuple):
    op: int
    path: str
    hunks: dict[str, Any]  # the params of the amendment, without its index and content
    edited: bytes | None
    proposed: bytes | None = None  # these three only if it was approved
    written: bytes | None = None
    wanted: bytes | None = None


class Amendments:
    def __init__(self, database: Database) -> None:
        self._database = database

    # Inside a transaction

    def add(self, owner: str, amendment: StoredAmendment) -> None:
        op, path, hunks, *contents = amendment
        size = sum(len(content) for content in contents if content)
        row = (owner, op, os.fsencode(path), timestamp(), size, encode(hunks), *contents)
        self._database.run("INSERT INTO amendments VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", *row)

    def wipe_at(self, places: Iterable[tuple[str, str]]) -> None:
        """Each is a path and a proposal. Wipe what that proposal, or an earlier one, has at or inside the path."""
        if not self._database.value("SELECT 1 FROM amendments LIMIT 1"):
            return
        sql = (
            "DELETE FROM amendments WHERE (path = ?1 OR path >= ?2 AND path < ?3) AND (owner = ?4 "
            "OR since <= (SELECT json_extract(header, '$.decided_at') FROM proposals WHERE id = ?4))"
        )
        self._database.run_many(sql, ((os.fsencode(path), *below(path), owner) for path, owner in places))

    # Outside one

    def of(self, owner: str) -> list[StoredAmendment]:
        sql = "SELECT op, path, hunks, editor, proposed, written, wanted FROM amendments WHERE owner = ? ORDER BY op"
        return [
            StoredAmendment(op, os.fsdecode(path), json.loads(hunks), *contents)
            for op, path, hunks, *contents in self._database.rows(sql, owner)
        ]

    def sizes(self, owner: str) -> Counter[str]:
        """By path."""
        sql = "SELECT path, sum(size) FROM amendments WHERE owner = ? AND size GROUP BY path"
        return Counter({os.fsdecode(path): size for path, size in self._database.rows(sql, owner)})

    def owners(self, before: str) -> list[str]:
        """The finished proposals that were amended before that time."""
        sql = (
            "SELECT DISTINCT owner FROM amendments JOIN proposals ON id = owner "
            f"WHERE since <= ? AND state IN {FINISHED} ORDER BY since"
        )
        return self._database.column(sql, before)
