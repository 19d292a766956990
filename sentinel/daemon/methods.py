"""The methods of the two sockets. Whatever touches the store or the files runs in a thread."""

import os
from collections.abc import Callable, Iterable
from functools import partial

import anyio

from sentinel import __version__
from sentinel.daemon.announcing import Announcer
from sentinel.daemon.confining import ConfinedSockets
from sentinel.daemon.connection import Connection
from sentinel.daemon.dispatch import Method
from sentinel.daemon.waiting import follow
from sentinel.engine.errands import reach
from sentinel.history import choosing, marks, versions
from sentinel.merge.diff import as_text
from sentinel.policy.gate import own_paths
from sentinel.proposals import evidence
from sentinel.proposals.amending import amended_contents
from sentinel.proposals.choosing import Choice
from sentinel.proposals.comparing import file_changes
from sentinel.proposals.earlier_choices import earlier_choices
from sentinel.proposals.instance import Instance
from sentinel.protocol import params as p
from sentinel.protocol.errors import SentinelError
from sentinel.protocol.messages import (
    PROTOCOL,
    AmendedContent,
    Change,
    Choices,
    Confinement,
    DaemonStatus,
    FileChange,
    Header,
    HungMount,
    KeptVersion,
    NewContent,
    Proposal,
    Result,
    Review,
    Space,
)
from sentinel.store.confined import Binding
from sentinel.store.records import Record
from sentinel.store.segments import close_segment
from sentinel.store.space import measure


class Methods:
    def __init__(self, instance: Instance, announcer: Announcer, confined: ConfinedSockets) -> None:
        self._instance = instance
        self._announcer = announcer
        self._confined = confined
        self._with_reserve = instance.store.reserve.draw_on
        self.for_claws: dict[str, Method] = {
            "sentinel.status": self.status,
            "content.upload": self.upload,
            "proposal.preview": self.preview,
            "proposal.submit": self.submit,
            "proposal.get": self.get,
            "proposal.wait": self.wait,
            "proposal.withdraw": self.withdraw,
            "proposal.report": self.report,
            "proposal.undo": self.undo,
            "proposal.changes": self.changes,
            "sentinel.versions": self.versions,
        }
        self.for_approvers: dict[str, Method] = {
            **self.for_claws,
            "approver.attach": self.attach,
            "proposal.list": self.search,
            "proposal.review": self.review,
            "proposal.diff": self.diff,
            "proposal.diffs": self.diffs,
            "proposal.content": self.content,
            "proposal.choices": self.choices,
            "proposal.amendments": self.amendments,
            "proposal.decide": self.decide,
            "proposal.resolve": self.resolve,
            "sentinel.restore": self.restore,
            "sentinel.purge": self.purge,
            "sentinel.space": self.space,
            "audit.close": self.close_audit,
            "audit.network": self.note_network,
            "claw.confine": self.confine,
        }

    async def status(self, client: Connection, params: p.Params) -> DaemonStatus:
        watch, reserve = self._instance.watch, self._instance.store.reserve
        if watch.used:
            async with anyio.create_task_group() as checks:
                for mount in watch.used:
                    checks.start_soon(client.work, watch.check, mount)
        if reserve.short:
            await client.work(reserve.fill)
        jobs = [] if client.caller.claw_id else list(self._instance.runner.jobs.values())
        return DaemonStatus(
            version=__version__,
            protocol=PROTOCOL,
            pending=self._instance.store.database.pending,
            approvers=len(self._announcer.approvers),
            retained_bytes=self._instance.store.database.retained_bytes,
            settings_error=self._instance.settings.last_read[1],  # read when this call came in
            hung_mounts=[
                HungMount(path=mount.point, since=since, proposals=[job.id for job in jobs if job.waits_for == mount])
                for mount, since in watch.hung.items()
                if watch.is_in_the_way(mount) or any(job.waits_for == mount for job in jobs)
            ],
            store_full=reserve.short,
        )

    async def upload(self, client: Connection, params: p.Upload) -> dict[str, str]:
        submissions = self._instance.submissions
        upload = await client.work(submissions.begin_upload, params.sizes)
        try:
            await client.work(self._instance.store.reserve.require_room, upload.missing)
        except SentinelError:
            await client.work(submissions.abandon, upload)
            raise
        await client.uploads.expect(upload, submissions.abandon)
        return {}

    async def preview(self, client: Connection, params: p.Preview) -> dict[str, str]:
        async with client.uploads.taken() as upload:
            return {
                "summary": await client.work(
                    self._instance.submissions.preview, client.caller, params.plan, upload, patient=True
                )
            }

    async def submit(self, client: Connection, params: p.Submit) -> Proposal:
        async with client.uploads.taken() as upload:
            submit = self._instance.submissions.submit
            return await _proposal(client, submit, client.caller, params.plan, params.key, upload)

    async def get(self, client: Connection, params: p.ById) -> Proposal:
        store = self._instance.store
        return await client.work(
            lambda: marks.marked(store, store.proposals.record(params.id, client.caller).proposal())
        )

    async def wait(self, client: Connection, params: p.ById) -> Proposal | None:
        return await follow(self._instance, self._announcer, client, params.id, events=True)

    async def withdraw(self, client: Connection, params: p.ById) -> Proposal:
        return await _proposal(client, self._with_reserve, self._instance.decisions.withdraw, client.caller, params.id)

    async def report(self, client: Connection, params: p.Report) -> Proposal | None:
        results = [Result(index=each.index, status=each.status, error=each.error) for each in params.results]
        await client.work(self._with_reserve, self._instance.decisions.report, client.caller, params.id, results)
        return await follow(self._instance, self._announcer, client, params.id, events=False)

    async def undo(self, client: Connection, params: p.Undo) -> Proposal:
        await self._admit_path(client, params.path, "undo")
        return await _proposal(client, self._instance.going_back.undo, client.caller, params)

    async def changes(self, client: Connection, params: p.ById) -> dict[str, list[FileChange]]:
        return {"files": await client.work(file_changes, self._instance.store, client.caller, params.id)}

    async def versions(self, client: Connection, params: p.Versions) -> dict[str, list[KeptVersion]]:
        claw_id = choosing.claw_of(client.caller, params.claw_id)
        await self._admit_path(client, params.path, "versions")
        return {"versions": await client.work(versions.listed, self._instance.store, params.path, claw_id)}

    async def attach(self, client: Connection, params: p.Attach) -> dict[str, list[Header]]:
        self._announcer.attach(client)
        return {"pending": await client.work(self._instance.store.proposals.pending, params.limit)}

    async def search(self, client: Connection, params: p.Search) -> dict[str, list[Header]]:
        if params.before is not None:  # a mistyped id must not pass for the end of the list
            await client.work(self._instance.store.proposals.header, params.before)
        await _reach(client, params.path)
        headers = await client.work(partial(self._instance.store.proposals.search, **dict(params)))
        await client.work(marks.mark_headers, self._instance.store, headers)
        return {"proposals": headers}

    async def review(self, client: Connection, params: p.Review) -> Review:
        return await client.work(lambda: self._instance.reviews.review(params.id, _choice(params)))

    async def diff(self, client: Connection, params: p.Diff) -> dict[str, str | None]:
        (change,) = await client.work(
            lambda: self._instance.reviews.changes(params.id, [params.index], _choice(params))
        )
        return {"diff": as_text(change["heading"], change["hunks"]), "basis": change["basis"]}

    async def diffs(self, client: Connection, params: p.Diffs) -> dict[str, list[Change]]:
        changes = self._instance.reviews.changes
        return {"diffs": await client.work(lambda: changes(params.id, params.indexes, _choice(params)))}

    async def content(self, client: Connection, params: p.Diff) -> NewContent:
        return await client.work(lambda: self._instance.reviews.content(params.id, params.index, _choice(params)))

    async def choices(self, client: Connection, params: p.ById) -> Choices:
        return await client.work(earlier_choices, self._instance.store, self._instance.reviews, params.id)

    async def amendments(self, client: Connection, params: p.ById) -> dict[str, list[AmendedContent]]:
        return {"amendments": await client.work(amended_contents, self._instance.store, params.id)}

    async def decide(self, client: Connection, params: p.Decide) -> Header:
        answer = params.phrase, params.irreversible_phrase, params.skip or (), params.reason
        decide = partial(
            self._instance.decisions.decide, amend=params.amend or (), notes=params.notes or (), drop=params.drop or ()
        )
        return await client.work(self._with_reserve, decide, client.caller, params.id, params.digest, *answer)

    async def resolve(self, client: Connection, params: p.Resolve) -> Proposal | None:
        await client.work(
            self._with_reserve,
            self._instance.decisions.resolve,
            client.caller,
            params.id,
            params.outcome,
            params.phrase,
        )
        return await follow(self._instance, self._announcer, client, params.id, events=False)

    async def restore(self, client: Connection, params: p.Restore) -> Proposal:
        await _reach(client, params.path)
        return await _proposal(client, self._instance.going_back.restore, client.caller, params)

    async def purge(self, client: Connection, params: p.Purge) -> Proposal:
        await _reach(client, params.path)
        return await _proposal(client, self._with_reserve, self._instance.going_back.purge, client.caller, params)

    async def space(self, client: Connection, params: p.Params) -> Space:
        return await client.work(measure, self._instance.store, self._instance.places)

    async def close_audit(self, client: Connection, params: p.Params) -> dict[str, object]:
        path, segment = await client.work(close_segment, self._instance.store, self._instance.places, client.caller)
        return {"path": str(path), "first": segment.first, "last": segment.last}

    async def note_network(self, client: Connection, params: p.AuditNetwork) -> dict[str, str]:
        await client.work(self._with_reserve, evidence.note_network, self._instance.store, client.caller, params)
        return {}

    async def confine(self, client: Connection, params: p.Confine) -> Confinement:
        rules = await client.work(self._instance.submissions.admit, client.caller, params.claw_id, params.folders or ())
        settings, _ = self._instance.settings.last_read
        readable = None if params.readable is None else _sorted_paths(params.readable)
        binding = Binding(params.claw_id, _sorted_paths(params.hidden or ()), readable)
        return Confinement(
            socket_folder=str(await self._confined.open(binding, client.caller.pid)),
            roots=rules.roots,
            hidden=[
                *await client.work(own_paths, self._instance.places),
                *await client.work(self._instance.store.versions.areas),
            ],
            hosts=rules.hosts,
            hide=settings.hidden_globs(rules),
            most_operations=settings.limits.plan_operations,
        )

    async def _admit_path(self, client: Connection, path: str | None, method: str) -> None:
        """Refuse a path in params that the caller's sandbox hides. The paths in a plan go through the gate."""
        if path and client.caller.hidden:
            await client.work(evidence.refuse_and_log_if_hidden, self._instance.store, client.caller, path, method)
        await _reach(client, path)


async def _reach(client: Connection, path: str | None) -> None:
    """Fail early if the path is on a hung mount. Resolving it later would block without anyone noticing."""
    if path:
        await client.work(reach, path)


def _sorted_paths(paths: Iterable[str]) -> tuple[str, ...]:
    return tuple(sorted(set(map(os.path.normpath, paths))))


def _choice(params: p.Review) -> Choice:
    return Choice.of(params.skip, params.amend, params.drop)


async def _proposal(client: Connection, find: Callable[..., Record], *arguments: object) -> Proposal:
    return await client.work(lambda: find(*arguments).proposal(), patient=True)
