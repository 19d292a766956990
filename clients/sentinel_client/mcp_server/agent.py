"""The Claw behind the tools.

A request's key is made of the request itself and of the proposal that the same request made before. So a retry
finds the original in the daemon, even from a new server, and only a request that is meant anew gets a new key.
"""

import hashlib
import json
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import anyio

from sentinel.protocol.errors import SentinelError, UnknownProposal
from sentinel.protocol.messages import Proposal
from sentinel_client.mcp_server import files, results
from sentinel_client.mcp_server.arguments import ById, Hash, Preview, Propose, Undo, Versions, Wait
from sentinel_client.mcp_server.plans import Submission
from sentinel_client.sdk import asynchronous, flows
from sentinel_client.sdk.wire import DaemonUnavailable

_UNDER_WAY = ("pending", "executing", "awaiting_claw")
_CHANGED_NOTHING = ("denied", "withdrawn", "stale", "rolled_back")
_LONGEST_RETRY = timedelta(days=1)
_SECONDS_FOR_LAST_LOOK = 5

Told = dict[str, Any]


class Agent:
    def __init__(self, socket_path: Path, claw_id: str) -> None:
        self._socket = socket_path
        self._claw_id = claw_id
        self._cwd = flows.current_folder()  # by name: a plan may move or delete the folder itself
        self._behind_us: set[str] = set()  # proposals whose request, if it comes again, is meant anew

    async def preview(self, arguments: Preview) -> Told:
        submission = await Submission.of(self._claw_id, self._cwd, arguments)
        with submission.explaining_conflicts():
            return dict(await asynchronous.call(self._socket, "proposal.preview", plan=submission.plan))

    async def propose(self, arguments: Propose) -> Told:
        submission = await Submission.of(self._claw_id, self._cwd, arguments)
        with submission.explaining_conflicts():
            params = {"plan": submission.plan}
            return await self._request(
                "proposal.submit", params, arguments.wait_seconds, await submission.file_digests()
            )

    async def undo(self, arguments: Undo) -> Told:
        for each in filter(None, [arguments.id, *(arguments.ids or ())]):
            await self._get(each)
        given = {name: value for name, value in arguments.model_dump(exclude={"wait_seconds"}).items() if value}
        params = given | {"only": arguments.only}  # an empty one is a mistake, and must not mean all
        if arguments.since:
            params["claw_id"] = self._claw_id
        if arguments.path:
            params["path"] = files.absolute(arguments.path, self._cwd)
        return await self._request("proposal.undo", params, arguments.wait_seconds)

    async def changes(self, arguments: ById) -> Told:
        await self._get(arguments.id)
        answer = await asynchronous.call(self._socket, "proposal.changes", id=arguments.id)
        return results.listing("files", answer["files"])

    async def versions(self, arguments: Versions) -> Told:
        path = files.absolute(arguments.path, self._cwd)
        answer = await asynchronous.call(self._socket, "sentinel.versions", path=path, claw_id=self._claw_id)
        return results.listing("versions", answer["versions"])

    async def wait(self, arguments: Wait) -> Told:
        return await self._follow(await self._get(arguments.id), arguments.wait_seconds)

    async def withdraw(self, arguments: ById) -> Told:
        proposal = await self._get(arguments.id)
        if proposal["state"] != "withdrawn":
            proposal = await asynchronous.call(self._socket, "proposal.withdraw", id=arguments.id)
        return self._tell(proposal)

    async def hash(self, arguments: Hash) -> Told:
        found = []
        for path in arguments.paths:
            try:
                found.append({"path": path, "sha256": await files.sha256(path, self._cwd)})
            except SentinelError as error:
                found.append({"path": path, **results.refusal(error)})
        return {"files": found}

    async def _get(self, proposal_id: str) -> Proposal:
        proposal: Proposal = await asynchronous.call(self._socket, "proposal.get", id=proposal_id)
        if proposal["claw_id"] != self._claw_id:
            raise UnknownProposal("this Claw has no proposal with that id")
        return proposal

    async def _request(
        self, method: str, params: dict[str, Any], wait_seconds: float, digests: Sequence[str] = ()
    ) -> Told:
        request = hashlib.sha256("".join([json.dumps(params, sort_keys=True), *digests]).encode()).hexdigest()
        previous = "first"
        while True:
            proposal: Proposal = await asynchronous.call(self._socket, method, **params, key=f"{request}/{previous}")
            if proposal["state"] in _UNDER_WAY:
                return await self._follow(proposal, wait_seconds)
            previous = proposal["id"]
            if previous not in self._behind_us and not _long_past(proposal):
                self._behind_us.add(previous)
                return results.earlier_outcome(proposal)

    async def _follow(self, proposal: Proposal, seconds: float) -> Told:
        """Whatever holds things up, the id is told before the call's deadline."""
        deadline = anyio.current_effective_deadline()
        with anyio.CancelScope(deadline=min(anyio.current_time() + seconds, deadline - _SECONDS_FOR_LAST_LOOK)):
            return self._tell(await asynchronous.run(self._socket, flows.wait(proposal["id"], None)))
        with anyio.CancelScope(deadline=deadline - 1), suppress(DaemonUnavailable):
            proposal = await self._get(proposal["id"])
        return self._tell(proposal)

    def _tell(self, proposal: Proposal) -> Told:
        # A host may have dropped this answer unseen, so what changed files is repeated only after a warning.
        if proposal["state"] in _CHANGED_NOTHING:
            self._behind_us.add(proposal["id"])
        return results.outcome(proposal)


def _long_past(proposal: Proposal) -> bool:
    ended = datetime.fromisoformat(proposal.get("decided_at") or proposal["created_at"])
    return datetime.now(UTC) - ended > _LONGEST_RETRY
