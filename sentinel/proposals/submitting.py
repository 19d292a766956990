"""Taking proposals in: from a Claw's plan, or from a person's wish to undo, restore or purge."""

import hashlib
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sentinel.engine.actions.catalog import simulate
from sentinel.history.undo import History
from sentinel.policy.settings import SettingsFile
from sentinel.policy.validation import ValidPlan, validate_plan
from sentinel.proposals.checking import SENTINEL, Examiner
from sentinel.proposals.deciding import Desk, check_indexes
from sentinel.protocol import json_steps
from sentinel.protocol.errors import Conflict, NotPermitted, OverLimit
from sentinel.protocol.messages import Header
from sentinel.protocol.text import clip, escape
from sentinel.review import quoting
from sentinel.review.briefing import Subject, brief, summarise
from sentinel.store.database import encode
from sentinel.store.proposals import Ledger
from sentinel.store.records import Body, Caller, Label, Outcome, Record, timestamp

Key = tuple[str, str]  # an idempotency key, and the hash of what was sent with it


class Intake:
    def __init__(
        self, ledger: Ledger, examiner: Examiner, history: History, desk: Desk, settings: SettingsFile
    ) -> None:
        self._ledger = ledger
        self._examiner = examiner
        self._history = history
        self._desk = desk
        self._settings = settings

    def preview(self, caller: Caller, sent: dict[str, Any]) -> str:
        return self._examine(caller, self._validate(caller, sent), None).body.summary

    def submit(self, caller: Caller, sent: dict[str, Any], key: str | None) -> Record:
        plan, keyed = self._validate(caller, sent), _keyed(key, sent)
        return self._original(plan.claw_id, keyed) or self._queue(caller, plan, keyed)

    def undo(self, caller: Caller, proposal_id: str, only: Sequence[int] | None, key: str | None) -> Record:
        record, keyed = self._ledger.record(proposal_id, caller), _keyed(key, [proposal_id, only])
        check_indexes("only", only or (), record.header)
        claw_id = record.header["claw_id"]
        if original := self._original(claw_id, keyed):
            return original
        requests = self._history.undo(record, only)
        try:
            return self._queue(caller, ValidPlan(claw_id, "undo", list(requests.values())), keyed, undoes=proposal_id)
        except (Conflict, NotPermitted) as refusal:
            indexes = list(requests)  # the caller knows only the numbers of the proposal that it named
            if problems := {indexes[problem["index"]]: problem["message"] for problem in refusal.problems}:
                raise refusal.about(problems) from None
            raise

    def restore(self, caller: Caller, path: str, to: str | None, from_id: str | None) -> Record:
        return self._queue(caller, ValidPlan(SENTINEL, "restore", [self._history.restore(path, to, from_id)]), None)

    def purge(self, caller: Caller, ids: Sequence[str] | None, older_than_days: float | None) -> Record:
        return self._queue(caller, ValidPlan(SENTINEL, "purge", self._history.purge(ids, older_than_days)), None)

    def _validate(self, caller: Caller, sent: dict[str, Any]) -> ValidPlan:
        plan = validate_plan(sent, self._settings.current.limits.plan_operations)
        with self._logging_refusals(caller, plan):
            if caller.claw_id not in (None, plan.claw_id):
                bound, claimed = escape(caller.claw_id or ""), escape(plan.claw_id)
                raise NotPermitted(f'this socket is bound to the Claw "{bound}", and the claw_id is "{claimed}"')
        return plan

    def _original(self, claw_id: str, key: Key | None) -> Record | None:
        sql = "SELECT id, sent FROM proposals WHERE claw = ? AND key = ?"
        for proposal_id, sent in self._ledger.store.rows(sql, encode(claw_id), encode(key[0])) if key else ():
            if key and sent != key[1]:
                raise Conflict(f'the key "{escape(clip(key[0], 60))}" was already used for another plan')
            return self._ledger.record(proposal_id)
        return None

    def _queue(self, caller: Caller, plan: ValidPlan, key: Key | None, undoes: str | None = None) -> Record:
        self._require_room(plan.claw_id)
        record = self._examine(caller, plan, undoes)
        standing = not undoes and self._examiner.rules(plan.claw_id, caller.proposer).mutation_default
        with self._ledger.change():
            if original := self._original(plan.claw_id, key):  # the same call, made twice at once
                return original
            self._require_room(plan.claw_id)
            self._ledger.add(record, plan.requests, key, undoes and self._history.family(undoes))
            self._ledger.note(
                "submission",
                record.header,
                operation_count=len(plan.requests),
                digest=record.header["digest"],
                summary=record.body.summary,
                **_peer(caller),
            )
            if standing and _only_makes_new_things(record.body):
                self._desk.approve_by_default(record)
        return record

    def _require_room(self, claw_id: str) -> None:
        most = self._settings.current.limits.pending_per_claw
        sql = "SELECT count(*) FROM proposals INDEXED BY proposals_pending WHERE claw = ? AND state = 'pending'"
        if self._ledger.store.pending >= most and self._ledger.store.value(sql, encode(claw_id)) >= most:
            raise OverLimit(f"this Claw has reached the limit of {most:,} pending proposals")

    def _examine(self, caller: Caller, plan: ValidPlan, undoes: str | None) -> Record:
        proposal_id = secrets.token_hex(16)
        # A plan is the Claw's on whichever socket it arrives; only what Sentinel writes can be a person's.
        written_here = plan.requests[0].keys() & {"steps", "slot"}
        proposer = "claw" if caller.proposer == "person" and not written_here else caller.proposer
        with self._logging_refusals(caller, plan):
            simulation = self._examiner.begin(plan.claw_id, proposer, proposal_id, None)
            simulate(simulation, enumerate(plan.requests)).raise_problems()
        name = quoting.claw_name(plan.claw_id, self._examiner.rules(plan.claw_id, proposer).name)
        briefing = brief(
            Subject(name, proposer, undoes, self._settings.current.audit), plan.requests, simulation.effects
        )
        labels, effects = list(map(Label.of, plan.requests)), list(simulation.effects.values())
        header = Header(
            id=proposal_id,
            claw_id=plan.claw_id,
            operation_type=plan.operation_type,
            state="pending",
            verdict=None,
            reason=None,
            digest="",  # the ledger makes it of what it stores
            reversible=not briefing["irreversible_prompt"],
            operation_count=len(labels),
            created_at=timestamp(),
            confined=proposer == "confined",
            undoes=undoes,
            decided_at=None,
            user_phrase=None,
            approver_uid=None,
            approver_pid=None,
        )
        body = Body(proposer, name, summarise(briefing, plan.requests), labels, effects)
        return Record(header, body, Outcome(["pending"] * len(labels)))

    @contextmanager
    def _logging_refusals(self, caller: Caller, plan: ValidPlan) -> Iterator[None]:
        try:
            yield
        except NotPermitted as refusal:
            about = {"claw_id": plan.claw_id, "operation_type": plan.operation_type, **_peer(caller)}
            with self._ledger.change(needs_log=False):
                self._ledger.audit.add("refusal", **about, message=refusal.message, problems=refusal.problems[:20])
            raise


def _keyed(key: str | None, sent: object) -> Key | None:
    return None if key is None else (key, hashlib.sha256(json_steps.encode(sent, sort_keys=True).encode()).hexdigest())


def _peer(caller: Caller) -> dict[str, Any]:
    return {"uid": caller.uid, "pid": caller.pid, "confined": caller.proposer == "confined"}


def _only_makes_new_things(body: Body) -> bool:
    return not any(label.by_claw or label.irreversible for label in body.labels) and all(
        effect.verb in ("create", "mkdir", "copy") and effect.kind != "link" and not effect.replaces
        for effect in body.effects
    )
