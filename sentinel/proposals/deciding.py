"""Answers to a stored proposal: a decision, a withdrawal, a Claw's report, or a person's resolution."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

from sentinel.engine.execute.kernel import Kernel
from sentinel.engine.execute.litter import Litter
from sentinel.engine.simulate.effects import Request
from sentinel.policy.settings import SettingsFile
from sentinel.proposals.amending import keep_for_next_proposal, store_amendments
from sentinel.proposals.checking import Checker, Findings
from sentinel.proposals.choosing import Choice, check_indexes, pending
from sentinel.proposals.evidence import recordable
from sentinel.proposals.executing import NO_JOURNAL
from sentinel.proposals.finishing import Finisher
from sentinel.proposals.jobs import Job
from sentinel.proposals.reviewing import Reviews
from sentinel.proposals.running import Runner
from sentinel.proposals.sweeping import Sweeper
from sentinel.protocol import params
from sentinel.protocol.errors import Conflict, InvalidParams, NotPermitted, WrongDigest, WrongState
from sentinel.protocol.json_steps import Mapped
from sentinel.protocol.messages import CONFIRM, DELETE_PERMANENTLY, Header, Result, confirms, timestamp
from sentinel.protocol.text import clip, escape
from sentinel.store import states
from sentinel.store.records import Caller, Record
from sentinel.store.store import Store


class Decisions:
    def __init__(
        self, store: Store, checker: Checker, reviews: Reviews, runner: Runner, sweeper: Sweeper, settings: SettingsFile
    ) -> None:
        self._store = store
        self._finisher = Finisher(store)
        self._checker = checker
        self._reviews = reviews
        self._runner = runner
        self._sweeper = sweeper
        self._settings = settings

    def decide(
        self,
        caller: Caller,
        proposal_id: str,
        digest: str,
        phrase: str,
        irreversible_phrase: str | None = None,
        skip: Sequence[int] = (),
        reason: str | None = None,
        amend: Sequence[params.Amend] = (),
        notes: Sequence[params.Note] = (),
        drop: Sequence[int] = (),
    ) -> Header:
        record, requests = pending(self._store, proposal_id)
        if digest != record.header["digest"]:
            raise WrongDigest("that digest is not this proposal's, so the answer was for another briefing")
        choice = Choice.of(skip, amend, drop)
        choice.check(record.header, requests)
        record.outcome.notes = {note.index: note.text for note in notes}
        check_indexes("notes", record.outcome.notes, record.header)
        chosen = [label for index, label in enumerate(record.body.labels) if index not in choice.skipped]
        irreversible = any(label.irreversible for label in chosen)
        approved = bool(chosen) and confirms(phrase) and (not irreversible or irreversible_phrase == DELETE_PERMANENTLY)
        if approved and (mistake := self._settings.read()[1]):  # it would only go stale
            raise NotPermitted(f"the gate is shut until the settings are mended: {mistake}")
        findings = self._check(record, requests, choice) if approved else Findings({}, {}, {}, {})

        for index in choice.skipped:
            record.outcome.statuses[index] = "skipped"
        record.outcome.dropped = dict.fromkeys(sorted(choice.dropped), True)
        who = {"approver_uid": caller.uid, "approver_pid": caller.pid}
        answer = {"user_phrase": recordable(phrase), **who, "reason": reason}
        with self._store.change():
            if findings.amended:
                store_amendments(self._store, record, requests, findings.amended, findings.effects)
            elif findings.stale or not approved:
                keep_for_next_proposal(self._store, record, requests, choice)
            self._record_decision(record, approved, answer, irreversible_phrase=recordable(irreversible_phrase))
            if approved and not findings.stale:
                self._run_later(record)
        if findings.stale:
            self._finisher.stale(record, findings.stale, [], refused=False)
        self._forget(record)
        return record.header

    def _check(self, record: Record, requests: list[Request[Any]], choice: Choice) -> Findings:
        """Refuses a choice that cannot run. Its findings have stale operations only if the runner must not try."""
        if not (choice.skipped or choice.amendments):
            return Findings({}, {}, {}, {})
        findings = self._checker.review(record, requests, choice)
        if dependent := findings.dependent:
            lead = f"depends on {'what is skipped or amended' if choice.amendments else 'a skipped operation'}"
            raise Conflict.about({index: f"{lead}: {why}" for index, why in dependent.items()})
        if not choice.amendments:
            return Findings({}, {}, {}, {})
        # Those effects will stand in for the briefed ones, so they must be of the files that were briefed.
        if stale := self._checker.recheck(record, requests, choice.skipped)[1]:
            return Findings(stale, {}, {}, {})
        if findings.stale:
            raise Conflict.about(findings.stale)
        return findings

    def _forget(self, record: Record) -> None:
        self._reviews.forget(record.id)
        if record.header["state"] != "executing":
            self._checker.latest.drop(record.id)
        self._store.content.trim()

    def approve_by_default(self, record: Record) -> None:
        """Inside the change that adds it."""
        answer = {"user_phrase": None, "approver_uid": None, "approver_pid": None, "reason": "mutation_default"}
        self._record_decision(record, True, answer)
        self._run_later(record)

    def _run_later(self, record: Record) -> None:
        self._store.database.after_commit(lambda: self._runner.enqueue(Job(record.id)))

    def _record_decision(self, record: Record, approved: bool, answer: dict[str, Any], **also: str | None) -> None:
        verdict = "APPROVED" if approved else "DENIED"
        if not approved:
            record.outcome.change("pending", "not_run")
        event: states.Event = "approve" if approved else "deny"  # only from pending, so the first answer wins
        self._store.proposals.advance(record, event, verdict=verdict, decided_at=timestamp(), **answer)
        operations = Mapped(partial(_as_decided, record), range(record.header["operation_count"]))
        about = {"verdict": verdict, "digest": record.header["digest"], "operation_count": len(operations)}
        self._store.note("decision", record.header, **about, **answer, **also, operations=operations)

    def withdraw(self, caller: Caller, proposal_id: str) -> Record:
        record = self._store.proposals.record(proposal_id, caller)
        with self._store.change():
            record.outcome.change("pending", "not_run")
            self._store.proposals.advance(record, "withdraw")
            self._store.note("outcome", record.header, state="withdrawn", uid=caller.uid, pid=caller.pid)
        self._forget(record)
        return record

    def report(self, caller: Caller, proposal_id: str, results: Sequence[Result]) -> None:
        report = sorted(results, key=lambda result: result["index"])
        with self._store.change():
            record = self._store.proposals.record(proposal_id, caller)
            if record.outcome.report is not None and _statuses(record.outcome.report) == _statuses(report):
                return
            self._require_at_rest(record, "awaiting_claw")
            if [result["index"] for result in report] != (handed_over := record.outcome.having("handed_over")):
                raise InvalidParams(f"results: give one for each handed-over operation: {clip(str(handed_over), 200)}")
            record.outcome.report = report
            for result in report:
                record.outcome.statuses[result["index"]] = result["status"]
                if error := result.get("error"):
                    record.outcome.errors[result["index"]] = error
            self._store.note("report", record.header, results=report)
            if unfinished := [result for result in report if result["status"] != "done"]:
                first = min(unfinished, key=lambda result: result["status"] != "failed")
                self._runner.roll_back_later(
                    record, f"the Claw reported operation {first['index']} as {first['status']}", False
                )
                return
            left = self._finisher.commit(record, self._store.proposals.journal(proposal_id) or NO_JOURNAL)
        self._sweep(left)

    def resolve(self, caller: Caller, proposal_id: str, outcome: Literal["keep", "rollback"], phrase: str) -> None:
        if not confirms(phrase):
            raise InvalidParams(f'phrase: "{escape(clip(phrase, 60))}" is not "{CONFIRM}", so nothing was done')
        left: list[Litter] = []
        inspected, in_effect = self._finisher.inspect(proposal_id) if outcome == "keep" else (None, {})
        with self._store.change(needs_log=outcome == "keep"):
            record = self._store.proposals.record(proposal_id)
            aborts = outcome == "rollback" and record.header["state"] == "executing"
            if not aborts:
                self._require_at_rest(record, "awaiting_claw", "rollback_failed")
            if inspected and inspected.outcome != record.outcome:
                raise WrongState(f"proposal {record.id} has changed meanwhile; look at it again")
            who = {"approver_uid": caller.uid, "approver_pid": caller.pid}
            self._store.note("resolution", record.header, outcome=outcome, phrase=phrase, **who)
            if outcome == "keep":
                left = self._finisher.commit(
                    record, self._store.proposals.journal(proposal_id) or NO_JOURNAL, (), in_effect
                )
            elif not aborts:
                self._runner.roll_back_later(record, "the approver chose to roll it back", True)
        if aborts:
            self._runner.abort(proposal_id, "the approver aborted it")
        self._sweep(left)

    def _require_at_rest(self, record: Record, *allowed: Literal["awaiting_claw", "rollback_failed"]) -> None:
        states.require(record.header, *allowed)
        if self._store.proposals.is_busy(record.id):
            raise WrongState(f"proposal {record.id} is being rolled back")

    def _sweep(self, left: list[Litter]) -> None:
        if left:
            self._sweeper.sweep(left, Kernel(), tidy_area=False)
            self._runner.tidy_later()


def _as_decided(record: Record, index: int) -> dict[str, Any]:
    effect, outcome = record.body.effects[index], record.outcome
    operation: dict[str, Any] = {
        "index": index,
        "action": effect.verb,
        "path": effect.path,
        "destination": effect.destination,
        "decision": "APPROVED" if outcome.statuses[index] == "pending" else "SKIPPED",
    }
    if index in outcome.notes:
        operation["note"] = outcome.notes[index]
    if index in outcome.dropped:
        operation["dropped"] = True
    if index in outcome.amended:
        operation["amended"] = True
    return operation


def _statuses(report: Sequence[Result]) -> list[tuple[int, str]]:
    return [(result["index"], result["status"]) for result in report]
