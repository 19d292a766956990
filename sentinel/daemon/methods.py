"""The methods of the two sockets. Whatever touches the store or the files runs in a thread."""

from collections.abc import Callable
from functools import partial

import anyio

from sentinel import __version__
from sentinel.daemon import params as p
from sentinel.daemon.announcing import Hub
from sentinel.daemon.connection import Connection
from sentinel.daemon.dispatch import Method
from sentinel.daemon.waiting import follow
from sentinel.policy.gate import own_paths
from sentinel.proposals.instance import Office
from sentinel.protocol.messages import PROTOCOL, Confinement, DaemonStatus, Header, Proposal, Result, Review
from sentinel.store.records import Record


class Methods:
    def __init__(self, office: Office, hub: Hub, open_confined_socket: Callable[[str], str]) -> None:
        self._office = office
        self._hub = hub
        self._open_confined_socket = open_confined_socket
        self.for_claws: dict[str, Method] = {
            "sentinel.status": self.status,
            "proposal.preview": self.preview,
            "proposal.submit": self.submit,
            "proposal.get": self.get,
            "proposal.wait": self.wait,
            "proposal.withdraw": self.withdraw,
            "proposal.report": self.report,
            "proposal.undo": self.undo,
        }
        self.for_approvers: dict[str, Method] = {
            **self.for_claws,
            "approver.attach": self.attach,
            "proposal.list": self.search,
            "proposal.review": self.review,
            "proposal.diff": self.diff,
            "proposal.decide": self.decide,
            "proposal.resolve": self.resolve,
            "sentinel.restore": self.restore,
            "sentinel.purge": self.purge,
            "claw.confine": self.confine,
        }

    async def status(self, client: Connection, params: p.Params) -> DaemonStatus:
        return DaemonStatus(
            version=__version__,
            protocol=PROTOCOL,
            pending=self._office.store.pending,
            approvers=len(self._hub.approvers),
            retained_bytes=self._office.store.retained_bytes,
            settings_error=self._office.settings.read()[1],
        )

    async def preview(self, client: Connection, params: p.Preview) -> dict[str, str]:
        return {"summary": await client.work(self._office.intake.preview, client.caller, params.plan)}

    async def submit(self, client: Connection, params: p.Submit) -> Proposal:
        return await _proposal(client, self._office.intake.submit, client.caller, params.plan, params.key)

    async def get(self, client: Connection, params: p.ById) -> Proposal:
        return await _proposal(client, self._office.ledger.record, params.id, client.caller)

    async def wait(self, client: Connection, params: p.ById) -> Proposal | None:
        return await follow(self._office, self._hub, client, params.id, events=True)

    async def withdraw(self, client: Connection, params: p.ById) -> Proposal:
        return await _proposal(client, self._office.desk.withdraw, client.caller, params.id)

    async def report(self, client: Connection, params: p.Report) -> Proposal | None:
        results = [Result(index=each.index, status=each.status, error=each.error) for each in params.results]
        await client.work(self._office.desk.report, client.caller, params.id, results)
        return await follow(self._office, self._hub, client, params.id, events=False)

    async def undo(self, client: Connection, params: p.Undo) -> Proposal:
        return await _proposal(client, self._office.intake.undo, client.caller, params.id, params.only, params.key)

    async def attach(self, client: Connection, params: p.Params) -> dict[str, list[Header]]:
        self._hub.attach(client)
        return {"pending": await client.work(self._office.ledger.headers, "WHERE state = 'pending' ORDER BY number")}

    async def search(self, client: Connection, params: p.Search) -> dict[str, list[Header]]:
        if params.before is not None:  # a mistyped id must not pass for the end of the list
            await client.work(self._office.ledger.header, params.before)
        return {"proposals": await client.work(partial(self._office.ledger.search, **dict(params)))}

    async def review(self, client: Connection, params: p.Review) -> Review:
        return await client.work(self._office.desk.review, params.id, params.skip or ())

    async def diff(self, client: Connection, params: p.Diff) -> dict[str, str]:
        return {"diff": await client.work(self._office.desk.diff, params.id, params.index)}

    async def decide(self, client: Connection, params: p.Decide) -> Header:
        answer = params.phrase, params.irreversible_phrase, params.skip or (), params.reason
        return await client.work(self._office.desk.decide, client.caller, params.id, params.digest, *answer)

    async def resolve(self, client: Connection, params: p.Resolve) -> Proposal | None:
        await client.work(self._office.desk.resolve, client.caller, params.id, params.outcome, params.phrase)
        return await follow(self._office, self._hub, client, params.id, events=False)

    async def restore(self, client: Connection, params: p.Restore) -> Proposal:
        return await _proposal(
            client, self._office.intake.restore, client.caller, params.path, params.to, params.from_id
        )

    async def purge(self, client: Connection, params: p.Purge) -> Proposal:
        return await _proposal(client, self._office.intake.purge, client.caller, params.ids, params.older_than_days)

    async def confine(self, client: Connection, params: p.Confine) -> Confinement:
        roots = self._office.examiner.rules(params.claw_id, "confined").roots
        await client.work(self._office.remember_confined, params.claw_id)
        return Confinement(
            socket_folder=self._open_confined_socket(params.claw_id),
            roots=roots,
            hidden=[*own_paths(self._office.places), *await anyio.to_thread.run_sync(self._office.shelf.areas)],
        )


async def _proposal(client: Connection, find: Callable[..., Record], *arguments: object) -> Proposal:
    return await client.work(lambda: find(*arguments).proposal())
