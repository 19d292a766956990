"""Running approved proposals and rollbacks, one at a time. See `sentinel.engine` for the order and its reasons.

An error that is not expected here ends the daemon. Its next start recovers from what is on the disks.
"""

import os
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import structlog

from sentinel.engine.execute import litter, playback
from sentinel.engine.execute.journal import Journal
from sentinel.engine.execute.kernel import Kernel
from sentinel.engine.execute.litter import Litter
from sentinel.engine.execute.playback import Failure, Progress, Unwound
from sentinel.engine.execute.staging import stage
from sentinel.engine.seals import still_as_read
from sentinel.engine.simulate.effects import Request
from sentinel.engine.simulate.simulation import Simulation
from sentinel.policy.settings import SettingsFile
from sentinel.proposals.checking import Checker
from sentinel.proposals.evidence import evidence
from sentinel.proposals.finishing import Applied, Finisher
from sentinel.proposals.sweeping import Sweeper
from sentinel.proposals.texts import written_texts
from sentinel.protocol.locations import Locations
from sentinel.protocol.text import show_path
from sentinel.store.content import Text
from sentinel.store.database import StoreFailure
from sentinel.store.logs import LogFailure
from sentinel.store.records import Record
from sentinel.store.store import Store

log = structlog.get_logger()

NO_JOURNAL = Journal([], [], [])


@dataclass
class Job:
    id: str
    rollback: str | None = None  # the reason for one; None to execute
    by_person: bool = False
    all_in_effect: bool = False  # nothing of it has been rolled back yet
    progress: Progress = field(default_factory=Progress)


class Runner:
    def __init__(
        self,
        places: Locations,
        store: Store,
        checker: Checker,
        sweeper: Sweeper,
        settings: SettingsFile,
        kernel: Kernel,
    ) -> None:
        self.jobs: dict[str, Job] = {}  # waiting or running, until their litter is gone
        self.running: Job | None = None
        self.on_job: Callable[[str], None] = lambda proposal_id: None  # one starts or ends
        self.still_working: Callable[[], None] = lambda: None
        self._area = os.path.realpath(places.area)
        self._store = store
        self._finisher = Finisher(store)
        self._checker = checker
        self._sweeper = sweeper
        self._settings = settings
        self._kernel = kernel
        self._queue: deque[Job] = deque()
        self._work = threading.Condition()
        self._stopping = threading.Event()
        self._untidy = False

    def enqueue(self, job: Job) -> None:
        """Rollbacks go first: the sooner they run, the less can have come in their way."""
        with self._work:
            self.jobs[job.id] = job
            (self._queue.appendleft if job.rollback else self._queue.append)(job)
            self._work.notify()

    def abort(self, proposal_id: str, reason: str) -> None:
        with self._work:
            job = self.jobs.get(proposal_id)
            if not job or job.rollback:
                return
            job.progress.abort = reason
            if job not in self._queue:
                return
            self._queue.remove(job)
        self._roll_back(self._store.proposals.record(job.id), NO_JOURNAL, Failure(reason), [], job)
        self._store.content.trim()
        self._finish(job)

    def tidy_later(self) -> None:
        with self._work:
            self._untidy = True
            self._work.notify()

    def stop(self) -> None:
        with self._work:
            self._stopping.set()
            if self.running:
                self.running.progress.abort = "the daemon was stopped"
            self._work.notify()

    def recover(self) -> None:
        """Roll back whatever the last daemon left unfinished."""
        # Each goes to the front, so the plan that was running, whose changes are the latest, is unwound first.
        for proposal_id in self._store.proposals.busy():
            log.info("recovering", proposal=proposal_id)
            self.enqueue(Job(proposal_id, rollback="the daemon stopped before it had finished"))
        self._untidy = True
        self.drain()

    def run_until_stopped(self) -> None:
        while not self._stopping.is_set():
            self.drain()
            with self._work:
                self._work.wait_for(lambda: self._queue or self._untidy or self._stopping.is_set())

    def drain(self) -> None:
        while job := self._take():
            self.on_job(job.id)
            record = self._store.proposals.record(job.id)
            try:
                left = self._resume_rollback(record, job) if job.rollback else self._execute(record, job)
                self._sweeper.sweep(left, self._kernel, tidy_area=True)
            finally:
                self._kernel.forget_folders()
            if not record.header["reversible"]:
                self._store.database.forget_old_pages()
            log.info("finished", proposal=job.id, state=record.header["state"])
            self._untidy = True
            self._finish(job)
        if self._untidy and not self._stopping.is_set():
            self._untidy = False
            self._sweeper.settle(self._kernel)

    def _take(self) -> Job | None:
        with self._work:
            self.running = self._queue.popleft() if self._queue and not self._stopping.is_set() else None
            return self.running

    def _finish(self, job: Job) -> None:
        with self._work:
            if self.jobs.get(job.id) is job:
                del self.jobs[job.id]
        self.on_job(job.id)

    def _execute(self, record: Record, job: Job) -> list[Litter]:
        requests, progress = self._store.proposals.requests(record.id), job.progress
        simulation, problems = self._checker.recheck(record, requests, set(record.outcome.having("skipped")))
        if problems:
            refused = bool(simulation.forbidden)
            return self._insist(record, lambda: self._finisher.stale(record, problems, [], refused), [])

        staged, journal, before = litter.of_staging(simulation.script), NO_JOURNAL, record.outcome.fork()
        try:
            prepared = self._prepare(record, simulation, requests, staged, progress)
            applied = Applied(requests, self._texts(record, simulation, requests), simulation.destroyed)
            if problems := _changed_meanwhile(simulation):
                return self._insist(record, lambda: self._finisher.stale(record, problems, staged, False), staged)
            del simulation  # it is as large as the plan
            if prepared.steps:
                with self._store.database.transaction():
                    self._store.proposals.put_journal(record.id, prepared)
            journal = prepared
            playback.apply(journal, self._kernel, progress)
            return self._finisher.applied(record, journal, applied)
        except (LogFailure, StoreFailure) as error:
            if isinstance(error, StoreFailure) and not error.disk_full:
                raise  # the commit may be on the disk, so only a restart can tell whether to roll back
            record.outcome = before
            failure = Failure(error.message, None, len(journal.steps))
        except Failure as error:
            failure = error
        failure.below = progress.below
        return self._roll_back(record, journal, failure, staged, job)

    def _prepare(
        self,
        record: Record,
        simulation: Simulation,
        requests: list[Request[Any]],
        staged: list[Litter],
        progress: Progress,
    ) -> Journal:
        """Everything that comes before the journal."""
        self._store.catch_up()  # the decision must be in the trail
        if any(each.seeds or os.path.dirname(each.folder) != self._area for each in staged):
            with self._store.database.transaction():  # a restart could not guess these places
                self._store.proposals.put_staging(record.id, staged)
        stage(simulation.script, self._kernel, progress)
        journal = simulation.script.journal()
        playback.sync_all(journal, self._kernel, reached=0)
        if not record.header["reversible"]:
            try:
                entries = list(evidence(simulation, requests, self._settings.current.audit))
            except OSError as error:
                raise Failure(playback.describe(error, error.filename or "")) from error
            with self._store.change():
                for entry in entries:
                    self._store.note("destroying", record.header, **entry)
        if progress.abort:
            raise Failure(progress.abort)
        return journal

    def _texts(self, record: Record, simulation: Simulation, requests: list[Request[Any]]) -> list[Text]:
        try:
            return written_texts(simulation.script, requests, self._store.content.pack(record.id))
        except OSError as error:  # a plan is worth more than its later diff
            log.warning("could not keep the texts that a plan writes", proposal=record.id, cause=error.strerror)
            return []

    def _resume_rollback(self, record: Record, job: Job) -> list[Litter]:
        if journal := self._store.proposals.journal(record.id):
            staged = litter.after_rollback(journal)
        else:
            noted = self._store.proposals.staging(record.id)
            staged = noted or [Litter("/", f"{self._area}/{record.id}", None, [])]
        journal = journal or NO_JOURNAL
        reached = len(journal.steps) if record.outcome.reached is None else record.outcome.reached
        return self._roll_back(record, journal, Failure(job.rollback or "", None, reached), staged, job)

    def _roll_back(
        self, record: Record, journal: Journal, failure: Failure, staged: list[Litter], job: Job
    ) -> list[Litter]:
        unwound = Unwound()
        if journal.steps:
            unwound = playback.unwind(journal, self._kernel, failure.reached, self.still_working, job.all_in_effect)

        def end() -> list[Litter]:
            return self._finisher.rolled_back(record, journal, failure, unwound, staged, trust_claw=job.by_person)

        return self._insist(record, end, [] if unwound.cause else staged)

    def _insist(self, record: Record, end: Callable[[], list[Litter]], spare: list[Litter]) -> list[Litter]:
        """Record an ending on a full disk: give up the staged content, which nothing needs, then wait for room."""
        before = record.outcome
        while True:
            record.outcome = before.fork()
            try:
                return end()
            except StoreFailure as error:
                if not error.disk_full or self._stopping.is_set():
                    raise
            log.warning("waiting for room on the store's disk", proposal=record.id)
            self.still_working()
            for each in spare:
                litter.free_space(each, self._kernel)
            self._stopping.wait(1)


def _changed_meanwhile(simulation: Simulation) -> dict[int, str]:
    return {
        op: f"{show_path(node.origin)} changed while the plan was being prepared"
        for op, node in simulation.script.witnesses
        if not still_as_read(node)
    }
