"""Bringing a store up to today's format. A new one takes the same way from nothing, so there is only one to test.

All of it is one transaction. A file that a step writes is one that no earlier format reads, and is synced before
the commit, so after a kill the store is as it was and the next start begins again.
"""

import base64
import json
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from importlib import resources
from typing import Any

from sentinel.engine.execute.areas import hide_from_git
from sentinel.engine.execute.kernel import Kernel
from sentinel.engine.simulate.effects import Request
from sentinel.protocol.locations import Locations
from sentinel.store import codec
from sentinel.store.database import FORMAT, Database, encode
from sentinel.store.logs import Log
from sentinel.store.packs import Pack
from sentinel.store.proposals import name_command
from sentinel.store.reserve import Reserve

# Format 1 wrote each of these as a bare list.
_EFFECT_COLUMNS = (
    "verb", "path", "destination", "kind", "fingerprint", "replaces", "inside", "displaced_bytes", "parents", "losses",
    "mode", "link_text", "repository", "exists",
)  # fmt: skip
_LABEL_COLUMNS = ("action", "description", "by_claw", "irreversible", "root_index", "generation")
_LITTER_COLUMNS = ("root", "folder", "names", "seeds")

_UNDO_IS_STALE = "Sentinel was upgraded while this undo waited; ask for it again"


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
        if is_sentinels and _part(database, proposal_id, "body")["proposer"] == "person":
            marked = encode(header | {"by_person": True})
            database.run("UPDATE proposals SET header = ? WHERE id = ?", marked, proposal_id)

    for owner in database.column("SELECT proposal FROM parts WHERE name = 'requests'"):
        where, pack = "WHERE proposal = ? AND name = 'requests'", Pack(places.content, owner)
        stored = json.loads(database.value(f"SELECT value FROM parts {where}", owner))
        fingerprints = [
            effect[_EFFECT_COLUMNS.index("fingerprint")] for effect in _part(database, owner, "body")["effects"]
        ]
        requests = pack.take_in(map(_request_of_format_1, stored, fingerprints))
        pack.make_durable()
        database.run(f"UPDATE parts SET value = ? {where}", encode(codec.dump_requests(requests)), owner)
        if pack.size:
            database.run("INSERT INTO packs VALUES (?, ?)", owner, pack.size)

    for area in database.column("SELECT path FROM areas"):  # each in a thread of its own, since its disk may hang
        threading.Thread(target=_hide_from_git, args=[os.fsdecode(area)], daemon=True).start()


def _hide_from_git(area: str) -> None:
    kernel = Kernel()
    with suppress(OSError):
        if os.listdir(area):
            hide_from_git(area, kernel)
    kernel.forget_folders()


def _part(database: Database, proposal_id: str, name: str) -> Any:
    sql = "SELECT value FROM parts WHERE proposal = ? AND name = ?"
    return codec.from_column(database.value(sql, proposal_id, name))


def _put(database: Database, proposal_id: str, name: str, part: object) -> None:
    database.run("INSERT OR REPLACE INTO parts VALUES (?, ?, ?)", proposal_id, name, codec.to_column(part))


def _request_of_format_1(fields: dict[str, Any], fingerprint: str) -> Request[Any]:
    """It held its content, and had "reversible" and "executor" only as false and "claw"."""
    irreversible, by_claw = not fields.pop("reversible", True), bool(fields.pop("executor", None))
    if fields["action"] == "edit" and not by_claw:  # it was briefed on the whole file, as one with a hash still is
        fields["expect_sha256"] = fingerprint.partition("|")[2]
    if by_claw or fields["action"] not in ("create", "write", "append"):
        return Request(fields, None, irreversible, by_claw)
    content = base64.b64decode(fields.pop("content_base64", "")) or os.fsencode(fields.pop("content", ""))
    return Request(fields, content, irreversible)


def _to_format_3(database: Database, places: Locations) -> None:
    """Format 2 left the parts of format 1 in their old shapes. From here on, only this module knows those."""
    for proposal_id, stored_header, family in database.rows("SELECT id, header, family FROM proposals"):
        header, body = json.loads(stored_header), _part(database, proposal_id, "body")
        if isinstance(body["effects"], list):
            body["effects"] = {"columns": _EFFECT_COLUMNS, "rows": body["effects"]}
            body["labels"] = {"columns": (*_LABEL_COLUMNS, "root"), "rows": [[*row, family] for row in body["labels"]]}
            _put(database, proposal_id, "body", body)
        if body.get("draft") and header["confined"]:
            name_command(header, body["draft"])
        if header["undoes"] and header["state"] == "pending":
            _end_as_stale(database, places, header)
        database.run("UPDATE proposals SET header = ? WHERE id = ?", encode(header), proposal_id)

    for proposal_id in database.column("SELECT proposal FROM parts WHERE name = 'staging'"):
        _put(database, proposal_id, "staging", list(map(_named_litter, _part(database, proposal_id, "staging"))))
    for number, litter in database.rows("SELECT number, value FROM litter"):
        database.run("UPDATE litter SET value = ? WHERE number = ?", encode(_named_litter(json.loads(litter))), number)


def _named_litter(stored: Any) -> Any:
    return dict(zip(_LITTER_COLUMNS, stored, strict=True)) if isinstance(stored, list) else stored


def _end_as_stale(database: Database, places: Locations, header: dict[str, Any]) -> None:
    """An undo's requests have another shape in format 3. One that was approved is rolled back by the start."""
    header |= {"state": "stale", "reason": _UNDO_IS_STALE}
    database.run("UPDATE proposals SET state = 'stale' WHERE id = ?", header["id"])
    database.run("DELETE FROM parts WHERE proposal = ? AND name = 'requests'", header["id"])
    _put(database, header["id"], "outcome", {"statuses": ["not_run"] * header["operation_count"]})
    about = {
        name: header[name] for name in ("claw_id", "operation_type", "by_person", "state", "reason") if name in header
    }
    Log(database, places.audit_log, Reserve(places.reserve)).add("outcome", proposal_id=header["id"], **about)


_CONVERSIONS: dict[int, Callable[[Database, Locations], None]] = {2: _to_format_2, 3: _to_format_3}
