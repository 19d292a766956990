"""Running approved proposals and rollbacks, one at a time, for as long as every disk answers.

Each runs in a thread of its own. One that is held up keeps its thread and its claim on its files, and the jobs that
need none of those go on. A job that finds a mount hung before it has changed anything goes back to waiting.

An error that is not expected here ends the daemon. Its next start recovers from what is on the disks.
"""

import sys
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial
from typing import NamedTuple

import structlog

from sentinel.engine.errands import Errand
from sentinel.engine.execute.kernel import Kernel
from sentinel.engine.hangs import Hung, Watch
from sentinel.proposals.executing import Executor
from sentinel.proposals.jobs import Claim, Job
from sentinel.proposals.sweeping import Sweeper
from sentinel.protocol.mounts import Mount
from sentinel.review import repositories
from sentinel.store.records import Record, Rollback
from sentinel.store.store import Store

log = structlog.get_logger()

STOPPED = "the daemon was stopped"
_VERSIONS_BETWEEN_COUNTS = 100


class _Thread(NamedTuple):
    errand: Errand
    subject: Job | str  # or the root of the volume that it sweeps

    @property
    def held_up(self) -> bool:
        return bool(self.errand.held_up_by) or (isinstance(self.subject, Job) and self.subject.lacks_room)


class Runner:
    def __init__(self, store: Store, executor: Executor, sweeper: Sweeper, watch: Watch, kernel: Kernel) -> None:
        self.jobs: dict[str, Job] = {}  # waiting or running, until their litter is gone
        self.on_job: Callable[[str], None] = lambda proposal_id: None  # one starts, ends, waits or goes on
        self._store = store
        self._executor = executor
        self._sweeper = sweeper
        self._watch = watch
        self._kernel = kernel
        self._queue: list[Job] = []  # a job keeps its place while it runs
        self._threads: list[_Thread] = []
        self._pool = ThreadPoolExecutor(sys.maxsize, "runner")  # it grows only while a thread is held up
        self._work = threading.Condition()
        self._stopping = executor.stopping
        self._error: BaseException | None = None
        self._woken = self._untidy = False
        self._uncounted = 0  # operations since the reserve was last sized
        executor.on_lack_of_room = self.tidy_later
        watch.listeners.add(self.tidy_later)

    @property
    def at_rest(self) -> bool:
        """Whether none of its threads can still change a file."""
        return not self._threads

    def enqueue(self, job: Job) -> None:
        """Queue a job. Rollbacks go first, since the sooner they run, the less can have come in their way."""
        with self._work:
            self.jobs[job.id] = job
            self._queue.insert(0 if job.rollback else len(self._queue), job)
            self._wake()

    def roll_back_later(self, record: Record, reason: str, by_person: bool) -> None:
        """Queue a rollback for when the open change of the store has committed."""
        rollback = Rollback(reason, by_person, all_in_effect=record.header["state"] == "awaiting_claw")
        self._store.proposals.advance(record, "begin_rollback")
        self._store.proposals.put_rollback(record.id, rollback)
        self._store.database.after_commit(lambda: self.enqueue(Job(record.id, rollback)))

    def abort(self, proposal_id: str, reason: str) -> None:
        if not (job := self.jobs.get(proposal_id)) or job.rollback:
            return
        with self._store.database.lock:
            if not self._store.proposals.rollback(job.id):
                self._executor.remember(job.id, Rollback(reason))
        with self._work:
            job.progress.abort = reason
            if job.running or job not in self._queue:
                return
            job.running = True
        self._executor.call_off(self._store.proposals.record(job.id), job, reason)
        self._store.content.trim()
        self._finish(job)

    def tidy_later(self) -> None:
        with self._work:
            self._untidy = True
            self._wake()

    def stop(self) -> None:
        with self._work:
            self._stopping.set()
            for job in self._queue:
                if job.running:
                    job.progress.abort = job.progress.abort or STOPPED
            self._wake()

    def recover(self) -> None:
        """Roll back whatever the last daemon left unfinished. What needs a hung mount is left waiting."""
        # Each goes to the front, so the plan that was running, whose changes are the latest, is unwound first.
        for proposal_id in self._store.proposals.busy():
            log.info("recovering", proposal=proposal_id)
            rollback = self._store.proposals.rollback(proposal_id)
            self.enqueue(Job(proposal_id, rollback or Rollback("the daemon stopped before it had finished")))
        self._untidy = True
        self.drain()

    def run_until_stopped(self) -> None:
        while not self._stopping.is_set():
            self.drain()
            with self._work:
                self._work.wait_for(lambda: self._woken or self._stopping.is_set())
        self._wait_for_threads()

    def drain(self) -> None:
        """Do all that can be done now."""
        self._woken = False
        self._wait_for_threads()
        while job := self._take():
            self.on_job(job.id)
            self._start(job, partial(self._run, job), partial(getattr, job.progress, "abort"))
        if self._untidy:
            self._untidy = False
            for root in self._sweeper.roots():
                if not (self._stopping.is_set() or any(Claim([root]).overlaps(each) for each, _ in self._held())):
                    self._start(root, partial(self._sweeper.settle, root), lambda: None)
            if self._uncounted >= _VERSIONS_BETWEEN_COUNTS:
                self._uncounted = 0
                self._store.reserve.provide_for(self._store.versions.count())

    def _take(self) -> Job | None:
        """The first job that waits for no mount, and needs no file of one that is halfway."""
        held = self._held(waiting=False)
        for job in list(self._queue):
            waits = self._watch.is_in_the_way(job.waits_for)
            if job.running or (waits and not job.rollback):
                continue
            blockers = [mount for claim, mount in held if claim.overlaps(self._claim(job))]
            if waits or blockers:
                self._note_wait(job, blockers[0] if blockers else job.waits_for)
                if job.rollback:
                    held.append((self._claim(job), job.waits_for))
                continue
            with self._work:
                if not (job.running or self._stopping.is_set()):
                    job.running, job.waits_for = True, None
                    return job
        return None

    def _held(self, *, waiting: bool = True) -> list[tuple[Claim, Mount | None]]:
        """The claims of what is halfway, each with the mount that it waits for."""
        held = [(self._claim(subject), errand.held_up_by) for errand, subject in list(self._threads)]
        rollbacks = [job for job in list(self._queue) if waiting and job.rollback and not job.running]
        return held + [(self._claim(job), job.waits_for) for job in rollbacks]

    def _claim(self, subject: Job | str) -> Claim:
        if isinstance(subject, str):
            return Claim([subject])
        subject.claim = subject.claim or Claim.of(self._store.proposals.record(subject.id))
        return subject.claim

    def _start(self, subject: Job | str, work: Callable[[Kernel], None], abort: Callable[[], str | None]) -> None:
        """Run work in a thread of its own. Returns when that is done or held up."""
        kernel = Kernel() if self._threads else self._kernel
        thread = _Thread(errand := Errand(self._watch, abort), subject)

        def on_mount_change() -> None:
            if isinstance(subject, Job) and subject.running:
                self._note_wait(subject, errand.held_up_by)
            self.tidy_later()

        def main() -> None:
            try:
                errand.run(work, kernel)
            except BaseException as error:
                self._error = error
            kernel.forget_folders()
            with self._work:
                self._threads.remove(thread)
                self._wake()

        errand.on_change = on_mount_change
        self._threads.append(thread)
        self._pool.submit(main)
        self._wait_for_threads()

    def _wait_for_threads(self) -> None:
        with self._work:
            self._work.wait_for(lambda: self._error or all(thread.held_up for thread in self._threads))
        if self._error:
            raise self._error

    def _run(self, job: Job, kernel: Kernel) -> None:
        record = self._store.proposals.record(job.id)
        try:
            with self._store.reserve.lent() if record.is_purge else nullcontext():
                left = self._executor.run(record, job, kernel)
                repositories.refresh(record)
                self._sweeper.sweep(left, kernel, tidy_area=len(self._threads) == 1)
                if not record.header["reversible"]:
                    self._store.database.forget_old_pages()
        except Hung as hung:
            with self._work:
                if job.rollback or not (reason := job.progress.abort):
                    job.running = False
                    self._note_wait(job, hung.mount)
                    return
            self._executor.call_off(record, job, reason)
            self._store.content.trim()
        kernel.forget_folders()
        log.info("finished", proposal=job.id, state=record.header["state"])
        self._uncounted += record.header["operation_count"]
        self._untidy = True
        self._finish(job)

    def _note_wait(self, job: Job, mount: Mount | None) -> None:
        if job.waits_for != mount:
            job.waits_for = mount
            self.on_job(job.id)

    def _finish(self, job: Job) -> None:
        with self._work:
            self._queue.remove(job)
            if self.jobs.get(job.id) is job:
                del self.jobs[job.id]
        self.on_job(job.id)

    def _wake(self) -> None:
        """Wake the runner. The caller holds the lock."""
        self._woken = True
        self._work.notify_all()
