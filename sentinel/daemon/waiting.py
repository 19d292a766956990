"""`proposal.wait`: sending a proposal's events until it is final or waits for its Claw."""

import anyio

from sentinel.daemon.announcing import Announcer
from sentinel.daemon.connection import Connection
from sentinel.daemon.framing import notification
from sentinel.engine.execute.playback import Progress
from sentinel.proposals.instance import Instance
from sentinel.protocol.messages import Event, Proposal, Status
from sentinel.store.records import Body, Caller, Record

_SECONDS_BETWEEN_EVENTS = 0.2


async def follow(
    instance: Instance, announcer: Announcer, connection: Connection, proposal_id: str, *, events: bool
) -> Proposal | None:
    """Returns None if the client leaves first."""
    follower = _Follower(instance, connection.caller, proposal_id, events)
    with connection.while_connected():
        while True:
            with announcer.watching(proposal_id) as changed:
                event, proposal = await connection.work(follower.look)
                if event:
                    connection.send(notification("proposal.event", event))
                if proposal:
                    return proposal
                job = instance.runner.jobs.get(proposal_id)
                running = events and job and job.running and not job.waits_for
                with anyio.move_on_after(_SECONDS_BETWEEN_EVENTS if running else None):
                    await changed.wait()
    return None


class _Follower:
    def __init__(self, instance: Instance, caller: Caller, proposal_id: str, events: bool) -> None:
        self._instance = instance
        self._caller = caller
        self._id = proposal_id
        self._events = events
        self._body: Body | None = None
        self._progress = Progress()
        self._sent_statuses: list[Status] | None = None
        self._last: Event | None = None

    def look(self) -> tuple[Event | None, Proposal | None]:
        """Returns an event if anything has changed since the last call, and the proposal once the wait is over."""
        proposals = self._instance.store.proposals
        with self._instance.store.database.lock:  # a state that needs a job gets it under this lock
            header, job = proposals.header(self._id, self._caller), self._instance.runner.jobs.get(self._id)
            waiting = header["state"] == "pending"
            record = None if waiting else proposals.record(self._id, body=self._body)
        self._progress = job.progress if job else self._progress
        event = Event(
            id=self._id,
            state=header["state"],
            done=0,
            total=header["operation_count"],
            bytes_done=self._progress.bytes_done,
            bytes_total=self._progress.bytes_total,
            operations=[],
        )
        if job and (mount := job.waits_for):
            event["waits_for"] = mount.point
        if record and self._events:
            self._body = record.body
            self._add_operations(event, record)
        is_new = self._events and event != self._last
        self._last = {**event, "operations": []}
        return event if is_new else None, record.proposal() if record and not job else None

    def _add_operations(self, event: Event, record: Record) -> None:
        statuses, labels = record.outcome.statuses, record.body.labels
        if record.header["state"] == "executing":
            for index in range(self._progress.below):
                if statuses[index] == "pending" and not labels[index].by_claw:
                    statuses[index] = "done"
        sent = self._sent_statuses or ["pending"] * len(statuses)
        event["done"] = statuses.count("done")
        event["total"] -= statuses.count("skipped")
        event["operations"] = record.operations(index for index, status in enumerate(statuses) if status != sent[index])
        self._sent_statuses = statuses
