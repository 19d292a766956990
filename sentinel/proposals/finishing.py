"""Recording how a proposal ended. Each method is one transaction, and returns the litter that it leaves."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from sentinel.engine.errands import reach
from sentinel.engine.execute import litter
from sentinel.engine.execute.inspection import InEffect, operations_in_effect
from sentinel.engine.execute.journal import Journal
from sentinel.engine.execute.kernel import Kernel
from sentinel.engine.execute.litter import Litter
from sentinel.engine.execute.playback import Failure, Unwound
from sentinel.engine.execute.steps import Chmod, InPlace, SetXattr, SlotStep, Touch
from sentinel.engine.simulate.effects import Request
from sentinel.history import purge
from sentinel.protocol.messages import State
from sentinel.protocol.text import show_path
from sentinel.store import states
from sentinel.store.content import Text
from sentinel.store.records import Record
from sentinel.store.store import Store


class Applied(NamedTuple):
    """What a run leaves for its ending, beside the journal."""

    requests: Sequence[Request[Any]]
    texts: Sequence[Text]
    destroyed: Sequence[tuple[str, int]]  # as in Simulation


class Finisher:
    def __init__(self, store: Store) -> None:
        self._store = store

    def stale(self, record: Record, problems: dict[int, str], staged: list[Litter], refused: bool) -> list[Litter]:
        for index, problem in problems.items():
            record.outcome.statuses[index], record.outcome.errors[index] = "failed", problem
        record.outcome.change("pending", "not_run")
        with self._store.change(needs_log=False):
            if refused:
                self._store.note("refusal", record.header, message=problems[min(problems)])
            self._end(record, "go_stale", problems[min(problems)], staged)
        return staged

    def applied(self, record: Record, journal: Journal, applied: Applied) -> list[Litter]:
        """Sentinel's own operations are durably done."""
        outcome, labels = record.outcome, record.body.labels
        outcome.statuses = [
            status if status != "pending" else "handed_over" if label.by_claw else "done"
            for status, label in zip(outcome.statuses, labels, strict=True)
        ]
        with self._store.change(needs_log=False):
            if any(
                isinstance(step, InPlace | Chmod | Touch | SetXattr) for step in journal.steps
            ):  # they note what they found
                self._store.proposals.put_journal(record.id, journal)
            self._store.content.keep(applied.texts)
            self._store.content.wipe_files(applied.destroyed)
            if record.is_purge:
                items = [applied.requests[index].fields for index in outcome.having("done")]
                return self.commit(record, journal, purge.release(self._store, items))
            if "handed_over" not in outcome.statuses:
                return self.commit(record, journal)
            self._store.versions.keep(record.id, journal, set(outcome.having("done")))
            self._end(record, "hand_over", record.header["reason"], [])
        return []

    def inspect(self, proposal_id: str) -> tuple[Record, InEffect]:
        """What a failed rollback has left, as of now. Outside a change, since it reads the user's disks."""
        record, kernel = self._store.proposals.record(proposal_id), Kernel()
        stuck, reached = set(record.outcome.having("rollback_failed")), record.outcome.reached
        if not (stuck and (journal := self._store.proposals.journal(record.id))):
            return record, {}
        reach(*(stage.folder for stage in journal.stages))
        try:
            return record, operations_in_effect(
                journal, kernel, len(journal.steps) if reached is None else reached, stuck
            )
        finally:
            kernel.forget_folders()

    def commit(
        self, record: Record, journal: Journal, purged: Sequence[Litter] = (), in_effect: InEffect | None = None
    ) -> list[Litter]:
        """Inside a change. After a failed rollback, all that any operation still in effect displaced is kept."""
        outcome = record.outcome
        for index, is_in_effect in (in_effect or {}).items():
            if is_in_effect:
                outcome.statuses[index] = "done"
            elif is_in_effect is False:
                outcome.statuses[index] = "rolled_back" if index in journal.intact else "not_run"
                outcome.errors.pop(index, None)
        intact, stuck = record.header["state"] != "rollback_failed", set(outcome.having("rollback_failed"))
        outcome.change("handed_over", "done")
        done = set(outcome.having("done"))
        destroyed = {index for index in done if record.body.labels[index].irreversible} if intact else set()
        if record.header["undoes"]:
            self._store.versions.release(
                step.slot for step in journal.steps if isinstance(step, SlotStep) and step.op in done
            )
        self._store.versions.keep(record.id, journal, (done - destroyed) | stuck)
        effects = (record.body.effects[index] for index in destroyed if not record.body.labels[index].by_claw)
        gone = (effect.destination or effect.path for effect in effects if effect.replaces or effect.verb == "delete")
        places = [(path, record.id) for path in gone]
        self._store.content.wipe_at(places)
        self._store.amendments.wipe_at(places)
        left = [*litter.after_commit(journal, done, destroyed, stuck), *purged]
        reason = record.header["reason"] if intact else "the approver kept what a failed rollback had left"
        self._end(record, "commit", reason, left)
        return left

    def rolled_back(
        self,
        record: Record,
        journal: Journal,
        failure: Failure,
        unwound: Unwound,
        staged: list[Litter],
        *,
        trust_claw: bool,
    ) -> list[Litter]:
        """With `trust_claw`, a person has taken on what the Claw could not undo."""
        outcome, labels = record.outcome, record.body.labels
        claws_undone = [index for index in outcome.having("rolled_back") if labels[index].by_claw]
        undone = _settle_statuses(record, failure, unwound)
        claws_left = [index for index in outcome.having("done") if labels[index].by_claw]
        stuck = outcome.having("rollback_failed")
        failed = {*outcome.having("failed"), *([] if failure.op is None else [failure.op])}
        reason = failure.message
        state: State = "rollback_failed"
        if unwound.cause:
            folders = ", ".join(show_path(stage.folder) for stage in journal.stages)
            reason += f". The rollback stopped: {unwound.cause}. Everything is kept, in {folders}"
        elif claws_left and not trust_claw:
            reason += f". The Claw has not undone {show_path(record.body.effects[claws_left[0]].path)}"
        else:
            state = "rolled_back"
        left = staged if state == "rolled_back" else []

        with self._store.change(needs_log=False):
            self._store.versions.keep(record.id, journal, set(stuck))
            self._store.rollbacks.add(
                "rollback",
                proposal_id=record.id,
                claw_id=record.header["claw_id"],
                state=state,
                reason=reason,
                succeeded=record.operations(sorted({*undone, *claws_undone, *claws_left, *stuck} - failed)),
                failed=record.operations(sorted(failed)),
                rolled_back=record.operations([*reversed(claws_undone), *reversed(undone)]),
                remaining=record.operations([*stuck, *claws_left]),
            )
            if state == "rolled_back":
                self._store.proposals.drop_journal(record.id)
                self._store.content.wipe_all_of(record.id)
            elif journal.steps:
                self._store.proposals.put_journal(record.id, journal)
            self._end(record, "roll_back" if state == "rolled_back" else "fail_rollback", reason, left)
        return left

    def _end(self, record: Record, event: states.Event, reason: str | None, left: list[Litter]) -> None:
        self._store.litter.add(left)
        state = self._store.proposals.advance(record, event, reason=reason)
        self._store.note("outcome", record.header, state=state, reason=reason)


def _settle_statuses(record: Record, failure: Failure, unwound: Unwound) -> list[int]:
    """Returns Sentinel's operations that had run and are now taken back."""
    outcome = record.outcome
    outcome.reached = failure.reached
    ran_below = max(failure.below, max(unwound.reverted, default=-1) + 1)
    undone = []
    for index in outcome.having("pending", "done", "rollback_failed"):
        was = outcome.statuses[index]
        if record.body.labels[index].by_claw:
            outcome.statuses[index] = "not_run" if was == "pending" else was
        elif index in unwound.stuck:
            outcome.statuses[index], outcome.errors[index] = "rollback_failed", unwound.stuck[index]
        elif index == failure.op:
            outcome.statuses[index], outcome.errors[index] = "failed", failure.message
        elif was != "pending" or index < ran_below:
            outcome.statuses[index] = "rolled_back"
            outcome.errors.pop(index, None)
            undone.append(index)
        else:
            outcome.statuses[index] = "not_run"
    return undone
