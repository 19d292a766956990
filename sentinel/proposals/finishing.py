"""Recording how a proposal ended. Each method is one transaction, and returns the litter that it leaves."""

import os
from collections import defaultdict
from collections.abc import Sequence

from sentinel.engine.execute import litter
from sentinel.engine.execute.journal import Journal
from sentinel.engine.execute.litter import Litter
from sentinel.engine.execute.playback import Failure, Unwound
from sentinel.engine.execute.steps import Chmod, InPlace, SlotStep
from sentinel.engine.simulate.effects import Request
from sentinel.protocol.messages import State
from sentinel.protocol.text import show_path
from sentinel.store.proposals import Ledger
from sentinel.store.records import Record
from sentinel.store.versions import Shelf


class Endings:
    def __init__(self, ledger: Ledger, shelf: Shelf) -> None:
        self._ledger = ledger
        self._shelf = shelf

    def stale(self, record: Record, problems: dict[int, str], staged: list[Litter], refused: bool) -> list[Litter]:
        for index, problem in problems.items():
            record.outcome.statuses[index], record.outcome.errors[index] = "failed", problem
        record.outcome.change("pending", "not_run")
        with self._ledger.change(needs_log=False):
            if refused:
                self._ledger.note("refusal", record.header, message=problems[min(problems)])
            self._end(record, "stale", problems[min(problems)], staged)
        return staged

    def applied(self, record: Record, journal: Journal, requests: Sequence[Request]) -> list[Litter]:
        """Sentinel's own operations are durably done."""
        outcome, labels = record.outcome, record.body.labels
        outcome.statuses = [
            status if status != "pending" else "handed_over" if label.by_claw else "done"
            for status, label in zip(outcome.statuses, labels, strict=True)
        ]
        with self._ledger.change(needs_log=False):
            if any(isinstance(step, InPlace | Chmod) for step in journal.steps):  # they note what they found
                self._ledger.put(record.id, "journal", journal.dump())
            if "handed_over" not in outcome.statuses:
                return self.commit(record, journal, self._purge(record, requests))
            self._shelf.keep(record.id, journal, set(outcome.having("done")))
            self._end(record, "awaiting_claw", record.header["reason"], [])
        return []

    def commit(self, record: Record, journal: Journal, purged: Sequence[Litter] = ()) -> list[Litter]:
        """Inside a change. After a failed rollback, all that any operation still in effect displaced is kept."""
        outcome = record.outcome
        intact, stuck = record.header["state"] != "rollback_failed", set(outcome.having("rollback_failed"))
        outcome.change("handed_over", "done")
        outcome.change("rollback_failed", "done")
        done = set(outcome.having("done"))
        destroyed = {index for index in done if record.body.labels[index].irreversible} if intact else set()
        if record.header["undoes"]:
            self._shelf.release(step.slot for step in journal.steps if isinstance(step, SlotStep) and step.op in done)
        self._shelf.keep(record.id, journal, done - destroyed)
        left = [*litter.after_commit(journal, done, destroyed, stuck), *purged]
        reason = record.header["reason"] if intact else "the approver kept what a failed rollback had left"
        self._end(record, "committed", reason, left)
        return left

    def _purge(self, record: Record, requests: Sequence[Request]) -> list[Litter]:
        if "owner" not in requests[0]:
            return []
        slots = {requests[index]["slot"] for index in record.outcome.having("done")}
        names: dict[tuple[str, str], list[str]] = defaultdict(list)
        for owner in {request["owner"] for request in requests}:
            for kept in self._shelf.kept("WHERE owner = ?", owner):
                if kept.slot in slots:
                    names[kept.root, os.path.dirname(kept.slot)].append(os.path.basename(kept.slot))
        self._shelf.release(slots)
        return [Litter(root, folder, each, []) for (root, folder), each in names.items()]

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

        with self._ledger.change(needs_log=False):
            self._shelf.keep(record.id, journal, set(stuck))
            self._ledger.rollbacks.add(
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
                self._ledger.drop(record.id, "journal")
            elif journal.steps:
                self._ledger.put(record.id, "journal", journal.dump())
            self._end(record, state, reason, left)
        return left

    def _end(self, record: Record, state: State, reason: str | None, left: list[Litter]) -> None:
        self._shelf.discard(left)
        self._ledger.update(record, state, reason=reason)
        self._ledger.note("outcome", record.header, state=state, reason=reason)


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
