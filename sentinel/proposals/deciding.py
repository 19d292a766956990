"""Everything that people and Claws can say about a proposal once it is in."""

from collections.abc import Collection, Sequence
from typing import Any, Literal

from sentinel.engine.execute.kernel import Kernel
from sentinel.engine.execute.litter import Litter
from sentinel.engine.simulate.effects import Request
from sentinel.policy.settings import SettingsFile
from sentinel.proposals.checking import Checker
from sentinel.proposals.executing import NO_JOURNAL
from sentinel.proposals.finishing import Finisher
from sentinel.proposals.jobs import Job
from sentinel.proposals.running import Runner
from sentinel.proposals.sweeping import Sweeper
from sentinel.protocol.errors import Conflict, InvalidParams, NotPermitted, WrongDigest, WrongState
from sentinel.protocol.messages import CONFIRM, DELETE_PERMANENTLY, Header, Problem, Result, Review, confirms, timestamp
from sentinel.protocol.text import clip, escape
from sentinel.review.briefing import Subject, brief, summarise
from sentinel.review.diffs import diff
from sentinel.store import states
from sentinel.store.records import Caller, Record
from sentinel.store.store import Store


def check_indexes(field: str, indexes: Collection[int], header: Header) -> None:
    for index in indexes:
        if not 0 <= index < header["operation_count"]:
            raise InvalidParams(
                f"{field}: there is no operation {index}; they run from 0 to {header['operation_count'] - 1}"
            )


class Decisions:
    def __init__(
        self, store: Store, checker: Checker, runner: Runner, sweeper: Sweeper, settings: SettingsFile
    ) -> None:
        self._store = store
        self._finisher = Finisher(store)
        self._checker = checker
        self._runner = runner
        self._sweeper = sweeper
        self._settings = settings

    def review(self, proposal_id: str, skip: Sequence[int]) -> Review:
        record, requests = self._pending(proposal_id)
        check_indexes("skip", skip, record.header)
        skipped = set(skip)
        stale, dependent, now = self._checker.review(record, requests, skipped)
        problems = stale | dependent
        effects = {
            index: briefed if index in problems else now.get(index, briefed)
            for index, briefed in enumerate(record.body.effects)
            if index not in skipped
        }
        subject = Subject(
            record.body.name,
            record.body.proposer,
            record.header["undoes"],
            self._settings.current.audit,
            record.body.draft,
            story=record.body.story,
        )
        briefing = brief(subject, requests, effects)
        return Review(
            summary=summarise(briefing, requests),
            briefing=briefing,
            stale=sorted(stale),
            dependent=sorted(dependent),
            problems=[Problem(index=index, message=problems[index]) for index in sorted(problems)],
        )

    def diff(self, proposal_id: str, index: int) -> str:
        record, requests = self._pending(proposal_id)
        check_indexes("index", [index], record.header)
        simulation = self._checker.begin(record.header["claw_id"], record.body.proposer, record.id, None)
        try:
            return diff(simulation, requests, index, record.body.effects[index])
        except OSError as error:
            return f"It cannot be read: {error.strerror}\n"

    def decide(
        self,
        caller: Caller,
        proposal_id: str,
        digest: str,
        phrase: str,
        irreversible_phrase: str | None = None,
        skip: Sequence[int] = (),
        reason: str | None = None,
    ) -> Header:
        record, requests = self._pending(proposal_id)
        if digest != record.header["digest"]:
            raise WrongDigest("that digest is not this proposal's, so the answer was for another briefing")
        check_indexes("skip", skip, record.header)
        skipped = set(skip)
        chosen = [label for index, label in enumerate(record.body.labels) if index not in skipped]
        irreversible = any(label.irreversible for label in chosen)
        approved = bool(chosen) and confirms(phrase) and (not irreversible or irreversible_phrase == DELETE_PERMANENTLY)
        if approved and (mistake := self._settings.read()[1]):  # it would only go stale
            raise NotPermitted(f"the gate is shut until the settings are mended: {mistake}")
        if approved and skipped and (dependent := self._checker.review(record, requests, skipped).dependent):
            raise Conflict.about({index: f"depends on a skipped operation: {why}" for index, why in dependent.items()})

        for index in skipped:
            record.outcome.statuses[index] = "skipped"
        answer = {"user_phrase": phrase, "approver_uid": caller.uid, "approver_pid": caller.pid, "reason": reason}
        with self._store.change():
            self._record_decision(record, approved, answer, irreversible_phrase=irreversible_phrase)
        self._store.content.trim()
        return record.header

    def approve_by_default(self, record: Record) -> None:
        """Inside the change that adds it."""
        answer = {"user_phrase": None, "approver_uid": None, "approver_pid": None, "reason": "mutation_default"}
        self._record_decision(record, True, answer)

    def _record_decision(self, record: Record, approved: bool, answer: dict[str, Any], **also: str | None) -> None:
        verdict = "APPROVED" if approved else "DENIED"
        if approved:
            self._store.database.after_commit(lambda: self._runner.enqueue(Job(record.id)))
        else:
            record.outcome.change("pending", "not_run")
        event: states.Event = "approve" if approved else "deny"  # only from pending, so the first answer wins
        self._store.proposals.advance(record, event, verdict=verdict, decided_at=timestamp(), **answer)
        operations = [
            {
                "index": index,
                "action": effect.verb,
                "path": effect.path,
                "destination": effect.destination,
                "decision": "APPROVED" if status == "pending" else "SKIPPED",
            }
            for index, (effect, status) in enumerate(zip(record.body.effects, record.outcome.statuses, strict=True))
        ]
        about = {"verdict": verdict, "digest": record.header["digest"], "operation_count": len(operations)}
        self._store.note("decision", record.header, **about, **answer, **also, operations=operations)

    def withdraw(self, caller: Caller, proposal_id: str) -> Record:
        record = self._store.proposals.record(proposal_id, caller)
        with self._store.change():
            record.outcome.change("pending", "not_run")
            self._store.proposals.advance(record, "withdraw")
            self._store.note("outcome", record.header, state="withdrawn", uid=caller.uid, pid=caller.pid)
        self._store.content.trim()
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
        surveyed, standing = self._finisher.survey(proposal_id) if outcome == "keep" else (None, {})
        with self._store.change(needs_log=outcome == "keep"):
            record = self._store.proposals.record(proposal_id)
            aborts = outcome == "rollback" and record.header["state"] == "executing"
            if not aborts:
                self._require_at_rest(record, "awaiting_claw", "rollback_failed")
            if surveyed and surveyed.outcome != record.outcome:
                raise WrongState(f"proposal {record.id} has changed meanwhile; look at it again")
            who = {"approver_uid": caller.uid, "approver_pid": caller.pid}
            self._store.note("resolution", record.header, outcome=outcome, phrase=phrase, **who)
            if outcome == "keep":
                left = self._finisher.commit(
                    record, self._store.proposals.journal(proposal_id) or NO_JOURNAL, (), standing
                )
            elif not aborts:
                self._runner.roll_back_later(record, "the approver chose to roll it back", True)
        if aborts:
            self._runner.abort(proposal_id, "the approver aborted it")
        self._sweep(left)

    def _pending(self, proposal_id: str) -> tuple[Record, list[Request[Any]]]:
        requests = self._store.proposals.requests(
            self._store.proposals.header(proposal_id)["id"]
        )  # first: a decision may drop them
        record = self._store.proposals.record(proposal_id)
        states.require(record.header, "pending")
        return record, requests

    def _require_at_rest(self, record: Record, *allowed: Literal["awaiting_claw", "rollback_failed"]) -> None:
        states.require(record.header, *allowed)
        if self._store.proposals.is_busy(record.id):
            raise WrongState(f"proposal {record.id} is being rolled back")

    def _sweep(self, left: list[Litter]) -> None:
        if left:
            self._sweeper.sweep(left, Kernel(), tidy_area=False)
            self._runner.tidy_later()


def _statuses(report: Sequence[Result]) -> list[tuple[int, str]]:
    return [(result["index"], result["status"]) for result in report]
