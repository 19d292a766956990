"""Proposals in the store, and the logs that change with them."""

import hashlib
import json
import os
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from sentinel.engine.execute.journal import Journal
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.engine.volumes import lineage
from sentinel.protocol import json_steps
from sentinel.protocol.errors import UnknownProposal
from sentinel.protocol.locations import Locations, spellings
from sentinel.protocol.messages import Header, State
from sentinel.protocol.text import clip, escape
from sentinel.store.database import Store, encode
from sentinel.store.logs import Log, LogFailure
from sentinel.store.records import Body, Caller, Label, Outcome, Record
from sentinel.store.states import TRANSITIONS


class Ledger:
    def __init__(self, places: Locations, store: Store) -> None:
        self.store = store
        self.audit = Log(store, places.audit_log)
        self.rollbacks = Log(store, places.rollback_log)
        self.on_change: Callable[[Header], None] = lambda header: None  # called in the order of the commits
        self._announcements: list[Header] = []
        self._latest: dict[tuple[str, str], Any] = {}  # parts of the newest proposal, to save decoding them again

    @contextmanager
    def change(self, *, needs_log: bool = True) -> Iterator[None]:
        """A transaction with its log records. Something new needs the logs; an outcome is recorded even without."""
        with self.store.lock:
            if needs_log:
                self.catch_up()
            self._announcements = []
            with self.store.transaction():
                yield
            try:
                self.catch_up()
            except LogFailure as failure:
                if needs_log:
                    told = "".join(f"; proposal {each['id']} is {each['state']}" for each in self._announcements[-1:])
                    raise LogFailure(f"{failure.message}. The call is stored all the same{told}") from None
            finally:
                for header in self._announcements:
                    self.on_change(header)

    def catch_up(self) -> None:
        self.audit.catch_up()
        self.rollbacks.catch_up()

    # Writing, inside `change`

    def add(self, record: Record, requests: list[Request], key: tuple[str, str] | None, family: str | None) -> None:
        header, body = record.header, record.body
        digest = hashlib.sha256(self.put(record.id, "requests", requests).encode())
        digest.update(self.put(record.id, "body", vars(body)).encode())
        header["digest"] = digest.hexdigest()
        self.store.run(
            "INSERT INTO proposals (id, claw, state, created_at, key, sent, family, header) VALUES (?,?,?,?,?,?,?,?)",
            *(record.id, encode(header["claw_id"]), header["state"], header["created_at"]),
            *((encode(key[0]), key[1]) if key else (None, None)),
            *(family, encode(header)),
        )
        number = self.store.value("SELECT last_insert_rowid()")
        self.store.run_many("INSERT INTO paths VALUES (?, ?, ?)", _path_rows(number, body))
        self._latest = {(record.id, "requests"): requests, (record.id, "body"): body}
        self._announcements.append(header)

    def update(self, record: Record, state: State, *, busy: bool = False, **changes: Any) -> None:
        """`record` shows the change once it has committed."""
        before = self.header(record.id)["state"]
        assert state == before or state in TRANSITIONS[before], (before, state)
        header: Header = {**record.header, "state": state, **changes}  # type: ignore[typeddict-item]
        sql = "UPDATE proposals SET state = ?, busy = ?, header = ? WHERE id = ?"
        self.store.run(sql, state, busy, encode(header), record.id)
        self.put(record.id, "outcome", {**vars(record.outcome), "errors": list(record.outcome.errors.items())})
        if state not in ("pending", "executing"):
            self.drop(record.id, "requests", "staging")
        self.store.after_commit(lambda: setattr(record, "header", header))
        if state != before or not busy:
            self._announcements.append(header)

    def note(self, event: str, header: Header, **fields: Any) -> None:
        about = {"proposal_id": header["id"], "claw_id": header["claw_id"], "operation_type": header["operation_type"]}
        self.audit.add(event, **about, **fields)

    def put(self, proposal_id: str, name: str, value: object) -> str:
        text = json_steps.encode(value)
        self.store.run("INSERT OR REPLACE INTO parts VALUES (?, ?, ?)", proposal_id, name, text)
        return text

    def drop(self, proposal_id: str, *names: str) -> None:
        for name in names:
            self.store.run("DELETE FROM parts WHERE proposal = ? AND name = ?", proposal_id, name)
            self._latest.pop((proposal_id, name), None)

    # Reading

    def part(self, proposal_id: str, name: str) -> Any:
        return json_steps.decode(
            self.store.value("SELECT value FROM parts WHERE proposal = ? AND name = ?", proposal_id, name) or "null"
        )

    def header(self, proposal_id: str, caller: Caller | None = None) -> Header:
        found = self.headers("WHERE id = ?", escape(proposal_id))
        if not found or (caller and caller.claw_id not in (None, found[0]["claw_id"])):
            raise UnknownProposal(f'there is no proposal "{escape(clip(proposal_id, 60))}"')
        return found[0]

    def headers(self, clauses: str, *parameters: object) -> list[Header]:
        stored = self.store.column(f"SELECT header FROM proposals {clauses}", *parameters)
        headers: list[Header] = json.loads(f"[{','.join(stored)}]")
        return headers

    def record(self, proposal_id: str, caller: Caller | None = None, body: Body | None = None) -> Record:
        with self.store.lock:
            header, stored = self.header(proposal_id, caller), self.part(proposal_id, "outcome")
        outcome = Outcome(**{**stored, "errors": dict(stored["errors"])}) if stored else None
        return Record(
            header, body or self._body(proposal_id), outcome or Outcome(["pending"] * header["operation_count"])
        )

    def _body(self, proposal_id: str) -> Body:
        if body := self._latest.get((proposal_id, "body")):
            assert isinstance(body, Body)
            return body
        stored = self.part(proposal_id, "body")
        labels, effects = [Label(*each) for each in stored["labels"]], [Effect(*each) for each in stored["effects"]]
        return Body(stored["proposer"], stored["name"], stored["summary"], labels, effects)

    def requests(self, proposal_id: str) -> list[Request]:
        """Empty once the proposal has run: the content that a Claw sent is not kept."""
        return self._latest.get((proposal_id, "requests")) or self.part(proposal_id, "requests") or []

    def journal(self, proposal_id: str) -> Journal | None:
        stored = self.part(proposal_id, "journal")
        return Journal.load(stored) if stored else None

    def search(self, *, path: str | None, limit: int, **wanted: str | None) -> list[Header]:
        tests = {
            "state": "state = ?",
            "claw_id": "claw = ?",
            "id_prefix": "id BETWEEN ?1 AND ?1 || '~'",
            "since": "created_at >= ?",
            "until": "created_at < ?",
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
        return self.headers(f"WHERE {' AND '.join(clauses) or 1} ORDER BY number DESC LIMIT ?", *parameters, limit)

    def _numbers_naming(self, path: str) -> set[int]:
        """Proposals that name the path, something inside it, or a folder above it."""
        inside = os.fsencode(path.rstrip("/") + "/")
        sql = "SELECT proposal FROM paths WHERE folder >= ? AND folder < ?"
        numbers = set(self.store.column(sql, inside, inside[:-1] + b"0"))
        for above in lineage(path):
            folder, _, name = os.fsencode(above).rpartition(b"/")
            sql = "SELECT proposal FROM paths WHERE folder = ? AND instr(names, ?)"
            numbers.update(self.store.column(sql, folder + b"/", b"/%s/" % name))
        return numbers


def _path_rows(number: int, body: Body) -> list[tuple[bytes, int, bytes]]:
    by_folder: dict[str, list[str]] = defaultdict(list)
    for label, effect in zip(body.labels, body.effects, strict=True):
        for path in () if label.by_claw else (effect.path, effect.destination):
            if path:
                folder, _, name = path.rpartition("/")
                by_folder[folder].append(name)
    return [
        (os.fsencode(f"{folder}/"), number, os.fsencode(f"/{'/'.join(names)}/")) for folder, names in by_folder.items()
    ]
