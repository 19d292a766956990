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
from sentinel.review.hunk_edits import Cache
from sentinel.review.operation_diff import remark
from sentinel.review.overlaps import Overlaps
from sentinel.review.plan_diff import PlanDiff
from sentinel.store import states
from sentinel.store.records import Record
from sentinel.store.store import Store


class _Held(NamedTuple):
    proposal_id: str
    choice: object  # its key
    left_out: int  # operations that are skipped or amended
    plan_diff: PlanDiff
    overlaps: Overlaps  # these two are shared by all of one proposal
    comparisons: Cache


class _Simulated(NamedTuple):
    record: Record
    requests: Sequence[Request[Any]]
    findings: Findings
    plan_diff: PlanDiff
    comparisons: Cache


class Reviews:
    def __init__(self, store: Store, checker: Checker, settings: SettingsFile) -> None:
        self._store = store
        self._checker = checker
        self._settings = settings
        self._held: list[_Held] = []  # the newest first
        self._lock = threading.Lock()

    def review(self, proposal_id: str, choice: Choice) -> Review:
        """By the files as they are now. If their mount hangs, as submitted: it must not block the person's queue."""
        warnings = []
        try:
            record, requests, findings, plan_diff, comparisons = self._simulate(proposal_id, choice)
        except Hung as hung:
            if choice.amendments:
                raise
            record, requests = pending(self._store, proposal_id)
            findings, plan_diff, comparisons = Findings({}, {}, {}, {}), PlanDiff(requests, record.body.effects), {}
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
        briefing = brief(subject, requests, effects, findings.amended.keys(), choice.dropped)
        briefing["warnings"] += warnings
        lines, repeats = plan_diff.repeats(briefing["groups"], comparisons)
        review = Review(
            summary=summarise(briefing, requests, repeats),
            briefing=briefing,
            stale=sorted(findings.stale),
            dependent=sorted(findings.dependent),
            problems=[Problem(index=index, message=problems[index]) for index in sorted(problems)],
            amended=sorted(findings.amended),
            lines=lines,
        )
        if repeats:
            review["repeats"] = repeats
        return review

    def changes(self, proposal_id: str, indexes: Sequence[int], choice: Choice) -> list[Change]:
        header = self._store.proposals.header(proposal_id)
        states.require(header, "pending")
        check_indexes("index", indexes, header)
        chosen = [index for index in indexes if index not in choice.skipped]
        plan_diff = self._without_simulating(proposal_id, chosen, choice)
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
            self._held = [each for each in self._held if each.proposal_id != proposal_id]

    def _of(self, proposal_id: str) -> list[_Held]:
        return [each for each in self._held if each.proposal_id == proposal_id]

    def _without_simulating(self, proposal_id: str, indexes: Sequence[int], choice: Choice) -> PlanDiff | None:
        """The diff of this very choice, or of another if these operations do not depend on the difference."""
        held, key = self._of(proposal_id), choice.key
        if exact := next((each for each in held if each.choice == key), None):
            return exact.plan_diff
        for each in held:
            if all(
                each.plan_diff.holds_alone(index)
                and index not in choice.amendments
                and each.overlaps.stands_alone(index, choice.skipped)
                for index in indexes
            ):
                return each.plan_diff
        return None

    def _simulate(
        self, proposal_id: str, choice: Choice, *, first_held: int = 0, focus: int | None = None
    ) -> _Simulated:
        record, requests = pending(self._store, proposal_id)
        choice.check(record.header, requests)
        plan_diff = PlanDiff(requests, record.body.effects, choice.split, first_held=first_held, focus=focus)
        findings = self._checker.review(record, requests, choice, plan_diff)
        plan_diff.problems = findings.stale | findings.dependent
        earlier = self._of(proposal_id)
        comparisons = earlier[0].comparisons if earlier else {}
        if focus is None:
            overlaps = earlier[0].overlaps if earlier else Overlaps(requests, record.body.effects)
            left_out = len(choice.skipped) + len(choice.amendments)
            self._hold(_Held(proposal_id, choice.key, left_out, plan_diff, overlaps, comparisons))
        return _Simulated(record, requests, findings, plan_diff, comparisons)

    def _hold(self, newest: _Held) -> None:
        """Only two are held, as each is as large as its plan: the newest, and the proposal's most complete one."""
        with self._lock:
            same = [each for each in self._of(newest.proposal_id) if each.choice != newest.choice]
            others = [each for each in self._held if each.proposal_id != newest.proposal_id]
            self._held = [newest, *(sorted(same, key=lambda each: each.left_out) or others)[:1]]
        if self._store.proposals.header(newest.proposal_id)["state"] != "pending":
            self.forget(newest.proposal_id)
