"""What an approver may ask about a pending proposal. Every answer is of the part that is chosen."""

import base64
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from sentinel.engine.hangs import Hung
from sentinel.engine.simulate.effects import Request
from sentinel.policy.settings import SettingsFile
from sentinel.proposals.checking import Checker, Findings
from sentinel.proposals.choosing import Choice, check_indexes, pending
from sentinel.protocol.errors import Conflict, InvalidParams
from sentinel.protocol.messages import Change, NewContent, Problem, Review
from sentinel.review.briefing import Subject, brief, summarise
from sentinel.review.operation_diff import remark
from sentinel.review.plan_diff import PlanDiff
from sentinel.store import states
from sentinel.store.records import Record
from sentinel.store.store import Store

_DIFFS_KEPT = 2


class _Simulated(NamedTuple):
    record: Record
    requests: Sequence[Request[Any]]
    findings: Findings
    plan_diff: PlanDiff


class Reviews:
    def __init__(self, store: Store, checker: Checker, settings: SettingsFile) -> None:
        self._store = store
        self._checker = checker
        self._settings = settings
        self._latest: dict[tuple[str, object], PlanDiff] = {}  # by proposal and choice, the newest last
        self._lock = threading.Lock()

    def review(self, proposal_id: str, choice: Choice) -> Review:
        """By the files as they are now. If their mount hangs, as submitted: it must not block the person's queue."""
        warnings = []
        try:
            record, requests, findings, plan_diff = self._simulate(proposal_id, choice)
        except Hung as hung:
            if choice.amendments:
                raise
            record, requests = pending(self._store, proposal_id)
            findings, plan_diff = Findings({}, {}, {}, {}), PlanDiff(requests, record.body.effects)
            warnings.append(f"This is as it was submitted: {hung.message}. If approved, it waits and is checked first.")
        problems = findings.stale | findings.dependent
        effects = {
            index: briefed if index in problems else findings.effects.get(index, briefed)
            for index, briefed in enumerate(record.body.effects)
            if index not in choice.skipped
        }
        body, audit = record.body, self._settings.current.audit
        subject = Subject(
            body.name,
            body.proposer,
            record.header["undoes"],
            audit,
            body.draft,
            body.story,
            body.description,
            body.trusted,
        )
        briefing = brief(subject, requests, effects, findings.amended.keys())
        briefing["warnings"] += warnings
        return Review(
            summary=summarise(briefing, requests),
            briefing=briefing,
            stale=sorted(findings.stale),
            dependent=sorted(findings.dependent),
            problems=[Problem(index=index, message=problems[index]) for index in sorted(problems)],
            amended=sorted(findings.amended),
            lines=plan_diff.lines({index for row in briefing["groups"] if "folded" in row for index in row["indexes"]}),
        )

    def changes(self, proposal_id: str, indexes: Sequence[int], choice: Choice) -> list[Change]:
        header = self._store.proposals.header(proposal_id)
        states.require(header, "pending")
        check_indexes("index", indexes, header)
        chosen = [index for index in indexes if index not in choice.skipped]
        plan_diff = self._latest.get((proposal_id, choice.key))
        found = {index: plan_diff.change(index) for index in chosen} if plan_diff else {}
        if chosen and not (plan_diff and all(map(plan_diff.is_current, chosen))):  # checked after the files were read
            plan_diff = self._simulate(proposal_id, choice).plan_diff
            found = {index: plan_diff.change(index) for index in chosen}
        while lacking := [index for index in chosen if not found[index]]:  # each round holds at least the first
            plan_diff = self._simulate(proposal_id, choice, first_held=min(lacking)).plan_diff
            found |= {index: plan_diff.change(index) for index in lacking}
        return [found.get(index) or remark(index, "This is skipped.") for index in indexes]

    def content(self, proposal_id: str, index: int, choice: Choice) -> NewContent:
        check_indexes("index", [index], self._store.proposals.header(proposal_id))
        plan_diff = self._simulate(proposal_id, choice, focus=index).plan_diff
        if index in plan_diff.problems:
            raise Conflict.about({index: plan_diff.problems[index]})
        try:
            if (operation := plan_diff.operations.get(index)) and (basis := operation.basis):
                return NewContent(content_base64=base64.b64encode(operation.written.read()).decode(), basis=basis)
        except OSError as error:
            raise Conflict.about({index: f"it cannot be read: {error.strerror}"}) from None
        raise InvalidParams(f"operation {index} writes no content that could be amended")

    def forget(self, proposal_id: str) -> None:
        with self._lock:
            self._latest = {key: plan_diff for key, plan_diff in self._latest.items() if key[0] != proposal_id}

    def _simulate(
        self, proposal_id: str, choice: Choice, *, first_held: int = 0, focus: int | None = None
    ) -> _Simulated:
        record, requests = pending(self._store, proposal_id)
        choice.check(record.header, requests)
        plan_diff = PlanDiff(requests, record.body.effects, choice.split, first_held=first_held, focus=focus)
        findings = self._checker.review(record, requests, choice, plan_diff)
        plan_diff.problems = findings.stale | findings.dependent
        if focus is None:
            with self._lock:
                others = [each for each in self._latest.items() if each[0] != (proposal_id, choice.key)]
                self._latest = dict([*others, ((proposal_id, choice.key), plan_diff)][-_DIFFS_KEPT:])
            if self._store.proposals.header(proposal_id)["state"] != "pending":
                self.forget(proposal_id)
        return _Simulated(record, requests, findings, plan_diff)
