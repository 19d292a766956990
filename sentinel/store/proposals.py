"""Proposals in the store: each a header, and parts that come and go with its state."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from sentinel.engine.execute.journal import Journal
from sentinel.engine.execute.litter import Litter
from sentinel.engine.simulate.effects import Request
from sentinel.engine.volumes import self_and_parents
from sentinel.protocol.errors import UnknownProposal
from sentinel.protocol.locations import spellings
from sentinel.protocol.messages import Header, State, timestamp
from sentinel.protocol.plan import DraftReport
from sentinel.protocol.text import clip, escape
from sentinel.store import codec, states
from sentinel.store.content import Contents
from sentinel.store.database import Database, below, encode
from sentinel.store.records import Body, Caller, Outcome, Record, Rollback

_LONGEST_COMMAND = 500
_NEXT_TURN = "SELECT ifnull(max(turn), 0) + 1 FROM proposals WHERE turn NOT NULL"


class Key(NamedTuple):
    """An idempotency key."""

    text: str
    sent: str  # the hash of what came with it


class Proposals:
    def __init__(self, database: Database, content: Contents) -> None:
        self.changed: list[Header] = []  # by the open transaction, to be announced after it
        self._database = database
        self._content = content
        self._latest: dict[tuple[str, str], Any] = {}  # parts of the newest proposal, to save decoding them again

    # Inside a transaction

    def add(self, record: Record, requests: list[Request[Any]], key: Key | None) -> None:
        header, body = record.header, record.body
        parts = self._put(record.id, "requests", codec.dump_requests(requests))
        parts += self._put(record.id, "body", codec.dump_body(body))
        header["digest"] = hashlib.sha256(parts).hexdigest()
        if body.trusted and body.draft:
            name_command(header, body.draft)
        self._database.run(
            "INSERT INTO proposals (id, claw, state, created_at, key, sent, header) VALUES (?,?,?,?,?,?,?)",
            *(record.id, encode(header["claw_id"]), header["state"], header["created_at"]),
            *((encode(key.text), key.sent) if key else (None, None)),
            encode(header),
        )
        number = self._database.value("SELECT last_insert_rowid()")
        self._database.run_many("INSERT INTO paths VALUES (?, ?, ?)", _path_rows(number, body))
        roots = {label.root for label in body.labels if label.root}
        if body.story:
            roots.update(body.story.get("undone_by_git", ()))
        self._database.run_many("INSERT INTO undos VALUES (?, ?)", ((record.id, root) for root in roots))
        self._latest = {(record.id, "requests"): requests, (record.id, "body"): body}
        self.changed.append(header)

    def advance(self, record: Record, event: states.Event, **changes: Any) -> State:
        """The only way to change a state; it stores the outcome too. `record` shows the change once it commits."""
        before = self.header(record.id)
        state, busy = states.after(before, event), event in states.BUSY_AFTER
        header: Header = {**record.header, "state": state, **changes}  # type: ignore[typeddict-item]
        if state in ("committed", "awaiting_claw", "rollback_failed"):
            sql = f"UPDATE proposals SET ran_at = ?, turn = ({_NEXT_TURN}) WHERE id = ? AND ran_at IS NULL"
            self._database.run(sql, header.setdefault("ran_at", timestamp()), record.id)
        sql = "UPDATE proposals SET state = ?, busy = ?, header = ? WHERE id = ?"
        self._database.run(sql, state, busy, encode(header), record.id)
        self._put(record.id, "outcome", codec.dump_outcome(record.outcome))
        if state != "executing":
            self._drop(record.id, "requests", "staging")
            self._content.release(record.id)
        self._database.after_commit(lambda: setattr(record, "header", header))
        if state != before["state"] or not busy:
            self.changed.append(header)
        return state

    def put_requests(self, proposal_id: str, requests: list[Request[Any]]) -> None:
        self._drop(proposal_id, "requests")
        self._put(proposal_id, "requests", codec.dump_requests(requests))

    def put_journal(self, proposal_id: str, journal: Journal) -> None:
        self._put(proposal_id, "journal", journal.dump())

    def drop_journal(self, proposal_id: str) -> None:
        self._drop(proposal_id, "journal")

    def put_staging(self, proposal_id: str, staged: Sequence[Litter]) -> None:
        self._put(proposal_id, "staging", [each._asdict() for each in staged])

    def put_rollback(self, proposal_id: str, rollback: Rollback) -> None:
        if self.is_busy(proposal_id):
            self._put(proposal_id, "rollback", rollback._asdict())

    def _put(self, proposal_id: str, name: str, value: object) -> bytes:
        stored = codec.to_column(value)
        self._database.run("INSERT OR REPLACE INTO parts VALUES (?, ?, ?)", proposal_id, name, stored)
        return stored if isinstance(stored, bytes) else stored.encode()

    def _drop(self, proposal_id: str, *names: str) -> None:
        for name in names:
            self._database.run("DELETE FROM parts WHERE proposal = ? AND name = ?", proposal_id, name)
            self._latest.pop((proposal_id, name), None)

    # One proposal

    def header(self, proposal_id: str, caller: Caller | None = None) -> Header:
        found = self._headers("WHERE id = ?", escape(proposal_id))
        if not found or (caller and caller.claw_id not in (None, found[0]["claw_id"])):
            raise UnknownProposal(f'there is no proposal "{escape(clip(proposal_id, 60))}"')
        return found[0]

    def record(self, proposal_id: str, caller: Caller | None = None, body: Body | None = None) -> Record:
        with self._database.lock:
            header, stored = self.header(proposal_id, caller), self._part(proposal_id, "outcome")
        outcome = codec.load_outcome(stored) if stored else Outcome(["pending"] * header["operation_count"])
        body = body or self._latest.get((proposal_id, "body")) or codec.load_body(self._part(proposal_id, "body"))
        return Record(header, body, outcome)

    def requests(self, proposal_id: str) -> list[Request[Any]]:
        """Empty once the proposal has run."""
        return self._latest.get((proposal_id, "requests")) or codec.load_requests(
            self._part(proposal_id, "requests") or [], self._content.path(proposal_id)
        )

    def journal(self, proposal_id: str) -> Journal | None:
        stored = self._part(proposal_id, "journal")
        return Journal.load(stored) if stored else None

    def staging(self, proposal_id: str) -> list[Litter]:
        return [Litter(**each) for each in self._part(proposal_id, "staging") or ()]

    def rollback(self, proposal_id: str) -> Rollback | None:
        stored = self._part(proposal_id, "rollback")
        return Rollback(**stored) if stored else None

    def is_busy(self, proposal_id: str) -> bool:
        return bool(self._database.value("SELECT busy FROM proposals WHERE id = ?", proposal_id))

    def _part(self, proposal_id: str, name: str) -> Any:
        sql = "SELECT value FROM parts WHERE proposal = ? AND name = ?"
        return codec.from_column(self._database.value(sql, proposal_id, name) or "null")

    # Finding them

    def with_key(self, claw_id: str, key: str) -> tuple[str, str] | None:
        """The id of the proposal that was made with it, and the hash of what was sent."""
        sql = "SELECT id, sent FROM proposals WHERE claw = ? AND key = ?"
        return next(iter(self._database.rows(sql, encode(claw_id), encode(key))), None)

    def pending(self, limit: int | None = None) -> list[Header]:
        return self._headers("WHERE state = 'pending' ORDER BY number LIMIT ?", limit or -1)

    def has_pending(self, claw_id: str, at_least: int) -> bool:
        sql = "SELECT count(*) FROM proposals INDEXED BY proposals_pending WHERE claw = ? AND state = 'pending'"
        return self._database.pending >= at_least and self._database.value(sql, encode(claw_id)) >= at_least

    def busy(self) -> list[str]:
        """The proposals that were being run or rolled back. Those being run come last."""
        return self._database.column("SELECT id FROM proposals WHERE busy ORDER BY state = 'executing'")

    def _headers(self, clauses: str, *parameters: object) -> list[Header]:
        stored = self._database.column(f"SELECT header FROM proposals {clauses}", *parameters)
        headers: list[Header] = json.loads(f"[{','.join(stored)}]")
        return headers

    def search(self, *, path: str | None, limit: int, **wanted: str | None) -> list[Header]:
        tests = {
            "state": "state = ?",
            "claw_id": "claw = ?",
            "id_prefix": "id BETWEEN ?1 AND ?1 || '~'",
            "since": "created_at >= ?",
            "until": "created_at < ?",
            "ran_since": "ran_at >= ? AND state != 'rolled_back'",
            "ran_until": "ran_at < ? AND state != 'rolled_back'",
            "before": "number < (SELECT number FROM proposals WHERE id = ?)",
        }
        given = {name: value for name, value in wanted.items() if value is not None}
        names = sorted(given, key=lambda name: name != "id_prefix")  # its test wants the first parameter
        clauses = [tests[name] for name in names]
        parameters: list[object] = [encode(given[name]) if name == "claw_id" else escape(given[name]) for name in names]
        if path is not None:
            numbers = set().union(*map(self._numbers_naming, set(spellings(path))))
            clauses.append("number IN (SELECT value FROM json_each(?))")
            parameters.append(encode(list(numbers)))
        return self._headers(f"WHERE {' AND '.join(clauses) or 1} ORDER BY number DESC LIMIT ?", *parameters, limit)

    def _numbers_naming(self, path: str) -> set[int]:
        """Proposals that name the path, something inside it, or a folder above it."""
        sql = "SELECT proposal FROM paths WHERE folder >= ? AND folder < ?"
        numbers = set(self._database.column(sql, *below(path)))
        for above in self_and_parents(path):
            folder, _, name = os.fsencode(above).rpartition(b"/")
            sql = "SELECT proposal FROM paths WHERE folder = ? AND instr(names, ?)"
            numbers.update(self._database.column(sql, folder + b"/", b"/%s/" % name))
        return numbers


def name_command(header: Header, draft: DraftReport) -> None:
    """Put a draft's last command in its header, so that a list of proposals can show it."""
    if draft["commands"]:
        header["command"] = clip(draft["commands"][-1], _LONGEST_COMMAND)
    if "cwd" in draft:
        header["cwd"] = draft["cwd"]


def _path_rows(number: int, body: Body) -> list[tuple[bytes, int, bytes]]:
    by_folder: dict[str, list[str]] = defaultdict(list)
    for label, effect in zip(body.labels, body.effects, strict=True):
        for path in (effect.path, effect.destination):
            if path and not label.by_claw:
                folder, _, name = path.rpartition("/")
                by_folder[folder].append(name)
    return [
        (os.fsencode(f"{folder}/"), number, os.fsencode(f"/{'/'.join(names)}/")) for folder, names in by_folder.items()
    ]
