"""Simulating plans under the gate and the files as they are now."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from sentinel.engine.actions.catalog import chosen, simulate
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.engine.simulate.script import Script
from sentinel.engine.simulate.simulation import Simulation
from sentinel.engine.simulate.work import Work
from sentinel.history import purge, reach
from sentinel.policy.gate import Gate
from sentinel.policy.settings import ClawRules, SettingsFile
from sentinel.proposals.choosing import Choice
from sentinel.proposals.reusing import LatestWork
from sentinel.protocol.errors import Conflict, NotPermitted
from sentinel.protocol.locations import Locations
from sentinel.protocol.text import escape
from sentinel.review import repositories
from sentinel.review.amendments import Amended, Outdated, amend
from sentinel.review.outdated_outputs import backdated
from sentinel.review.plan_diff import PlanDiff
from sentinel.review.skipped_sources import skipped_sources
from sentinel.review.warnings import mark_dangling
from sentinel.store.records import Caller, Proposer, Record
from sentinel.store.store import Store

SENTINEL = "sentinel"  # the claw_id of a restore or a purge


class Findings(NamedTuple):
    stale: dict[int, str]
    dependent: dict[int, str]
    effects: dict[int, Effect]
    amended: dict[int, Amended]


class Checker:
    def __init__(self, places: Locations, settings: SettingsFile, store: Store) -> None:
        self._places = places
        self._settings = settings
        self._store = store
        self.latest = LatestWork()

    def rules(self, claw_id: str, proposer: Proposer) -> ClawRules:
        if proposer == "person" and claw_id == SENTINEL:
            return ClawRules(name="Sentinel")
        settings, mistake = self._settings.read()
        if mistake:
            raise NotPermitted(f"the gate is shut until the settings are mended: {mistake}")
        rules = settings.rules_for(claw_id)
        if rules is None and proposer != "person":  # a person may still undo what a banished Claw did
            raise NotPermitted(f'the Claw "{escape(claw_id)}" is not listed under [claws] in the settings')
        return rules or ClawRules()

    def admit(self, claw_id: str, folders: Sequence[str]) -> ClawRules:
        rules = self.rules(claw_id, "confined")
        gate = Gate(claw_id, rules, self._places, ())
        for folder in folders:
            gate.admit_folder(folder)
        return rules

    def begin(
        self,
        claw_id: str,
        proposer: Proposer,
        transaction_id: str,
        briefed: Sequence[Effect] | None,
        caller: Caller | None = None,
    ) -> Simulation:
        """With a `caller`, the simulation keeps to what its sandbox shows."""
        self.latest.drop(transaction_id)  # or the plan would be in memory twice
        gate = self._gate(claw_id, proposer, caller)
        return Simulation(Script(transaction_id, str(self._places.area)), gate, briefed)

    def _gate(self, claw_id: str, proposer: Proposer, caller: Caller | None = None) -> Gate:
        hidden, readable = (caller.hidden, caller.readable) if caller else ((), None)
        return Gate(
            claw_id, self.rules(claw_id, proposer), self._places, self._store.versions.areas(), hidden, readable
        )

    def for_running(self, record: Record, requests: Sequence[Request[Any]]) -> tuple[Work, dict[int, str], bool]:
        """The approved work, its problems as in `recheck`, and whether the gate is among them."""
        skip, draft = set(record.outcome.having("skipped")), record.body.draft
        if older := backdated(requests, draft) if draft and record.body.trusted else {}:
            requests = [older.get(index, request) for index, request in enumerate(requests)]
        with suppress(NotPermitted):
            work = self.latest.take(record.id, skip, self._gate(record.header["claw_id"], record.body.proposer))
            if work and not (record.outcome.amended or older) and not self._outdated(record, requests):
                return work, {}, False
        simulation, problems = self.recheck(record, requests, skip)
        return simulation.work(), problems, bool(simulation.forbidden)

    def recheck(
        self,
        record: Record,
        requests: Sequence[Request[Any]],
        skip: Collection[int],
        *,
        check_access: bool = False,
        plan_diff: PlanDiff | None = None,
    ) -> tuple[Simulation, dict[int, str]]:
        """Simulate a proposal again. Returns with it each operation that would not do what was briefed, and why."""
        briefed = repositories.as_briefed(record)
        try:
            simulation = self.begin(record.header["claw_id"], record.body.proposer, record.id, briefed)
        except NotPermitted as refusal:
            simulation = self.begin(SENTINEL, "person", record.id, record.body.effects)
            simulation.forbidden = {index: refusal.message for index in range(len(requests)) if index not in skip}
        else:
            simulation.check_access = check_access
            indexes = chosen(simulation, len(requests), skip, skipped_sources(requests, skip))
            if plan_diff:
                for index in indexes:
                    plan_diff.simulate(simulation, index)
            else:
                simulate(simulation, ((index, requests[index]) for index in indexes))
        outdated = {index: why for index, why in self._outdated(record, requests).items() if index not in skip}
        return simulation, simulation.conflicts | outdated | simulation.forbidden

    def _outdated(self, record: Record, requests: Sequence[Request[Any]]) -> dict[int, str]:
        if record.header["undoes"]:
            return reach.outdated(self._store, record, requests)
        return purge.outdated(self._store, requests) if record.is_purge else {}

    def review(
        self, record: Record, requests: Sequence[Request[Any]], choice: Choice, plan_diff: PlanDiff | None = None
    ) -> Findings:
        """The diff is taken during the simulation of exactly what would run."""
        stale, dependent, *_ = findings = self._without(
            record, requests, choice.skipped, None if choice.amendments else plan_diff
        )
        dependent |= repositories.dependent(record, choice.skipped, choice.amendments)
        if not choice.amendments:
            return findings
        try:
            simulation = self.begin(record.header["claw_id"], record.body.proposer, record.id, None)
        except NotPermitted:  # all is stale
            return findings
        amended = {}
        for index in sorted(set(range(len(requests))).difference(choice.skipped, stale, dependent)):
            try:
                amendment = choice.amendments.get(index)
                mended = amend(simulation, index, requests[index], amendment) if amendment else None
            except (Conflict, OSError) as problem:
                why = problem.message if isinstance(problem, Conflict) else f"it cannot be read: {problem.strerror}"
                (stale if isinstance(problem, Outdated | OSError) else dependent)[index] = why
                continue
            if mended:
                amended[index] = mended
            if plan_diff:
                plan_diff.simulate(simulation, index, mended)
            else:
                simulate(simulation, [(index, mended.request if mended else requests[index])])
        mark_dangling(simulation)
        return Findings(stale | simulation.forbidden, dependent | simulation.conflicts, simulation.effects, amended)

    def _without(
        self, record: Record, requests: Sequence[Request[Any]], skip: Collection[int], plan_diff: PlanDiff | None
    ) -> Findings:
        """What fails even without the skip is stale. What fails, or changes, only with it is dependent."""
        subset, failing = self.recheck(record, requests, skip, check_access=True, plan_diff=plan_diff)
        mark_dangling(subset)
        whole, failing_anyway = self.recheck(record, requests, (), check_access=True) if skip else (subset, failing)
        if not failing:
            self.latest.keep(record.id, skip, subset)
        if not skip:
            return Findings(failing, {}, subset.effects, {})
        dependent = {index: why for index, why in failing.items() if index not in failing_anyway}
        for index, effect in subset.effects.items():
            briefed = whole.effects.get(index, effect)
            if effect.differs_from(briefed):
                dependent[index] = "it would act on another file than was briefed"
            elif effect.verb == "copy" and effect.mode != briefed.mode:
                dependent[index] = "the copy would get another mode"
        stale = {index: why for index, why in failing.items() if index in failing_anyway}
        return Findings(stale, dependent, subset.effects, {})
