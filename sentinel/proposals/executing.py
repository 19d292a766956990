"""Carrying out one job, from the last check to the record of its ending. See `sentinel.engine` for the order."""

import itertools
import os
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import structlog

from sentinel.engine.content import Extent
from sentinel.engine.errands import CalledOff, reach, uninterrupted
from sentinel.engine.execute import litter, playback
from sentinel.engine.execute.journal import Journal
from sentinel.engine.execute.kernel import Kernel
from sentinel.engine.execute.litter import Litter
from sentinel.engine.execute.playback import Failure, Progress, Unwound
from sentinel.engine.execute.staging import require_intact, stage
from sentinel.engine.hangs import Hung
from sentinel.engine.seals import still_as_read
from sentinel.engine.simulate.effects import Request
from sentinel.engine.simulate.work import Work
from sentinel.policy.settings import SettingsFile
from sentinel.proposals.checking import Checker
from sentinel.proposals.evidence import evidence
from sentinel.proposals.finishing import Applied, Finisher
from sentinel.proposals.jobs import Job
from sentinel.proposals.texts import written_texts
from sentinel.protocol.locations import Locations
from sentinel.protocol.text import escape, show_path
from sentinel.protocol.writers import writers
from sentinel.review import repositories
from sentinel.store.content import Text
from sentinel.store.database import StoreFailure
from sentinel.store.logs import LogFailure
from sentinel.store.records import Record, Rollback
from sentinel.store.store import Store

log = structlog.get_logger()

NO_JOURNAL = Journal([], [], [])


class Executor:
    def __init__(self, places: Locations, store: Store, checker: Checker, settings: SettingsFile) -> None:
        self.stopping = threading.Event()
        self.still_working: Callable[[], None] = lambda: None
        self.on_lack_of_room: Callable[[], None] = lambda: None
        self._area = os.path.realpath(places.area)
        self._store = store
        self._finisher = Finisher(store)
        self._checker = checker
        self._settings = settings

    def run(self, record: Record, job: Job, kernel: Kernel) -> list[Litter]:
        """Returns the litter. If it raises Hung, it has changed nothing, and can be run again."""
        if job.rollback:
            return self._resume_rollback(record, job, job.rollback, kernel)
        return self._execute(record, job, kernel)

    def call_off(self, record: Record, job: Job, reason: str) -> list[Litter]:
        """End a job that has changed nothing as rolled back."""
        return self._roll_back(record, NO_JOURNAL, Rollback(reason), [], job, Kernel())

    def _execute(self, record: Record, job: Job, kernel: Kernel) -> list[Litter]:
        requests, progress = self._store.proposals.requests(record.id), job.progress
        try:
            work, problems, refused = self._checker.for_running(record, requests)
        except CalledOff as error:
            return self.call_off(record, job, error.message)
        if problems:
            return self._record_ending(
                record, job, lambda: self._finisher.stale(record, problems, [], refused), [], kernel
            )

        staged, journal, before = litter.of_staging(work), NO_JOURNAL, record.outcome.fork()
        try:
            prepared = self._prepare(record, work, requests, staged, progress, kernel)
            applied = Applied(requests, self._texts(record, work, requests), work.destroyed)
            if problems := repositories.stale(record) or _changed_meanwhile(work) or _being_written(record, work):
                return self._record_ending(
                    record, job, lambda: self._finisher.stale(record, problems, staged, False), staged, kernel
                )
            del work  # it is as large as the plan
            if prepared.steps:
                with self._store.database.transaction():
                    self._store.proposals.put_journal(record.id, prepared)
            journal = prepared
            with uninterrupted():
                playback.apply(journal, kernel, progress)
                return self._finisher.applied(record, journal, applied)
        except (CalledOff, Hung, LogFailure, StoreFailure) as error:
            if isinstance(error, StoreFailure) and not error.disk_full:
                raise  # the commit may be on the disk, so only a restart can tell whether to roll back
            record.outcome = before
            failure = Failure(error.message, None, len(journal.steps))
        except Failure as error:
            failure = error
        rollback = Rollback(failure.message, op=failure.op, reached=failure.reached, below=progress.below)
        return self._roll_back(record, journal, rollback, staged, job, kernel)

    def _prepare(
        self,
        record: Record,
        work: Work,
        requests: list[Request[Any]],
        staged: list[Litter],
        progress: Progress,
        kernel: Kernel,
    ) -> Journal:
        """Stage and sync new content, and log what will be destroyed. Returns the journal, which is not yet stored."""
        self._store.catch_up()  # the decision must be in the trail
        if any(each.seeds or os.path.dirname(each.folder) != self._area for each in staged):
            with self._store.database.transaction():  # a restart could not guess these places
                self._store.proposals.put_staging(record.id, staged)
        _require_sparse_content_intact(record, requests)
        stage(work, kernel, progress)
        journal = work.journal()
        playback.sync_all(journal, kernel, reached=0)
        if not record.header["reversible"]:
            try:
                entries = list(evidence(record, requests, work, self._settings.current.audit))
            except OSError as error:
                raise Failure(playback.describe(error, error.filename or "")) from error
            with self._store.change():
                for entry in entries:
                    self._store.note("destroying", record.header, **entry)
        if progress.abort:
            raise Failure(progress.abort)
        return journal

    def _texts(self, record: Record, work: Work, requests: list[Request[Any]]) -> list[Text]:
        try:
            return written_texts(work, requests, self._store.content.pack(record.id))
        except OSError as error:  # a plan is worth more than its later diff
            log.warning("could not keep the texts that a plan writes", proposal=record.id, cause=error.strerror)
            return []

    def _resume_rollback(self, record: Record, job: Job, rollback: Rollback, kernel: Kernel) -> list[Litter]:
        if journal := self._store.proposals.journal(record.id):
            reach(*(each.folder for each in journal.stages))
            staged = litter.after_rollback(journal)
        else:
            noted = self._store.proposals.staging(record.id)
            staged = noted or [Litter("/", f"{self._area}/{record.id}", None, [])]
        if rollback.reached is None:
            rollback = rollback._replace(reached=record.outcome.reached)
        return self._roll_back(record, journal or NO_JOURNAL, rollback, staged, job, kernel)

    def _roll_back(
        self, record: Record, journal: Journal, rollback: Rollback, staged: list[Litter], job: Job, kernel: Kernel
    ) -> list[Litter]:
        reached = len(journal.steps) if rollback.reached is None else rollback.reached
        failure, unwound = Failure(rollback.reason, rollback.op, reached), Unwound()
        failure.below = rollback.below
        if journal.steps:
            self.remember(record.id, rollback._replace(all_in_effect=False))
            with uninterrupted():
                unwound = playback.unwind(journal, kernel, reached, self.still_working, rollback.all_in_effect)

        def end() -> list[Litter]:
            return self._finisher.rolled_back(record, journal, failure, unwound, staged, trust_claw=rollback.by_person)

        return self._record_ending(record, job, end, [] if unwound.cause else staged, kernel)

    def remember(self, proposal_id: str, rollback: Rollback) -> None:
        """Store a rollback for a restart to go on with. A failure is ignored, since rolling back matters more."""

        def put() -> None:
            with self._store.database.transaction():
                self._store.proposals.put_rollback(proposal_id, rollback)

        with suppress(StoreFailure):
            self._store.reserve.draw_on(put)

    def _record_ending(
        self, record: Record, job: Job, end: Callable[[], list[Litter]], spare: list[Litter], kernel: Kernel
    ) -> list[Litter]:
        """Record an ending on a full disk: use the reserve, give up the staged content, then wait for room."""
        before = record.outcome

        def attempt() -> list[Litter]:
            record.outcome = before.fork()
            return end()

        for tries in itertools.count():
            try:
                left = self._store.reserve.draw_on(attempt)
                break
            except StoreFailure as error:
                if not error.disk_full or self.stopping.is_set():
                    raise
            self.still_working()
            for each in spare:
                with suppress(Hung):
                    reach(each.folder)
                    litter.free_space(each, kernel)
            if tries == 1:
                log.warning("waiting for room on the store's disk", proposal=record.id)
                job.lacks_room = True
                self.on_lack_of_room()
            self.stopping.wait(min(tries, 1))
        job.lacks_room = False
        return left


def _changed_meanwhile(work: Work) -> dict[int, str]:
    return {
        op: f"{show_path(node.origin)} changed while the plan was being prepared"
        for op, nodes in work.witnesses
        for node in nodes
        if not still_as_read(node)
    }


def _being_written(record: Record, work: Work) -> dict[int, str]:
    """Returns the operations of a draft's plan whose files a program has opened for writing since it was proposed."""
    if not record.body.draft:
        return {}
    overridden = set(record.body.draft.get("overridden", ()))
    files = {
        (node.info.st_dev, node.info.st_ino): (op, node.origin)
        for op, nodes in work.witnesses
        for node in nodes
        if node.kind == "file" and node.info and node.origin not in overridden
    }
    problems = {}
    if files:
        for identity, process in writers({inode for _, inode in files}).items():
            if identity in files:
                op, path = files[identity]
                problems[op] = f"{show_path(path)} is open for writing in {escape(process)}"
    return problems


def _require_sparse_content_intact(record: Record, requests: list[Request[Any]]) -> None:
    """Check sparse content against its hash. Staging cannot, since it copies such content in parts."""
    for index, request in enumerate(requests):
        if "holes" in request.fields and isinstance(request.content, Extent):
            try:
                require_intact(request.content)
            except OSError as error:
                raise Failure(playback.describe(error, record.body.effects[index].path), index) from error
