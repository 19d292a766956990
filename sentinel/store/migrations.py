"""Bringing a store up to today's format. A new one takes the same way from nothing, so there is only one to test.

All of it is one transaction. A file that a step writes is one that no earlier format reads, and is synced before
the commit, so after a kill the store is as it was and the next start begins again.
"""

import base64
import json
import os
from collections.abc import Callable
from importlib import resources
from typing import Any

from sentinel.engine.simulate.effects import Effect, Request
from sentinel.protocol.locations import Locations
from sentinel.store import codec
from sentinel.store.database import FORMAT, Database, encode
from sentinel.store.packs import Pack
from sentinel.store.records import Body


def migrate(database: Database, places: Locations) -> None:
    if (found := database.value("PRAGMA user_version")) < FORMAT:
        with database.transaction():
            for number in range(found + 1, FORMAT + 1):
                database.run_script(resources.files(__package__).joinpath(f"format_{number}.sql").read_text())
                if convert := _CONVERSIONS.get(number):
                    convert(database, places)
            database.run_script(f"PRAGMA user_version = {FORMAT};")
        database.forget_old_pages()


def _to_format_2(database: Database, places: Locations) -> None:
    ran = "SELECT id, header FROM proposals WHERE state IN ('committed', 'awaiting_claw', 'rollback_failed')"
    times = [(json.loads(header)["decided_at"], proposal_id) for proposal_id, header in database.rows(ran)]
    turns = ((time, turn, proposal_id) for turn, (time, proposal_id) in enumerate(sorted(times), 1))
    database.run_many("UPDATE proposals SET ran_at = ?, turn = ? WHERE id = ?", turns)

    for proposal_id, stored_header in database.rows("SELECT id, header FROM proposals"):
        header = json.loads(stored_header)
        is_sentinels = header["operation_type"] in ("undo", "restore", "purge")  # spares reading every other body
        if is_sentinels and _body(database, proposal_id).proposer == "person":
            marked = encode(header | {"by_person": True})
            database.run("UPDATE proposals SET header = ? WHERE id = ?", marked, proposal_id)

    for owner in database.column("SELECT proposal FROM parts WHERE name = 'requests'"):
        where, pack = "WHERE proposal = ? AND name = 'requests'", Pack(places.content, owner)
        stored = json.loads(database.value(f"SELECT value FROM parts {where}", owner))
        requests = pack.take_in(map(_request_of_format_1, stored, _body(database, owner).effects))
        pack.make_durable()
        database.run(f"UPDATE parts SET value = ? {where}", encode(codec.dump_requests(requests)), owner)
        if pack.size:
            database.run("INSERT INTO packs VALUES (?, ?)", owner, pack.size)


def _body(database: Database, proposal_id: str) -> Body:
    stored = database.value("SELECT value FROM parts WHERE proposal = ? AND name = 'body'", proposal_id)
    return codec.load_body(json.loads(stored))


def _request_of_format_1(fields: dict[str, Any], effect: Effect) -> Request[Any]:
    """It held its content, and had "reversible" and "executor" only as false and "claw"."""
    irreversible, by_claw = not fields.pop("reversible", True), bool(fields.pop("executor", None))
    if fields["action"] == "edit" and not by_claw:  # it was briefed on the whole file, as one with a hash still is
        fields["expect_sha256"] = effect.fingerprint.partition("|")[2]
    if by_claw or fields["action"] not in ("create", "write", "append"):
        return Request(fields, None, irreversible, by_claw)
    content = base64.b64decode(fields.pop("content_base64", "")) or os.fsencode(fields.pop("content", ""))
    return Request(fields, content, irreversible)


_CONVERSIONS: dict[int, Callable[[Database, Locations], None]] = {2: _to_format_2}
