"""Carries out the tools by calling the daemon.

Hosts repeat a call after a timeout, and that must not make a second proposal. So each request is sent with an
idempotency key: a hash of the request, plus the id of the last proposal that the same request made. A retry has the
same key and finds its proposal, even from a new server. Once the model knows the outcome, the key moves on.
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
_SECONDS_FOR_LAST_QUERY = 5

ToolResult = dict[str, Any]


class Agent:
    def __init__(self, socket_path: Path, claw_id: str) -> None:
        self._socket = socket_path
        self._claw_id = claw_id
        self._cwd = flows.current_folder()  # by name: a plan may move or delete the folder itself
        self._reported: set[str] = set()  # if the request for one of these comes again, it makes a new proposal

    async def preview(self, arguments: Preview) -> ToolResult:
        submission = await Submission.of(self._claw_id, self._cwd, arguments)
        with submission.explaining_conflicts():
            return dict(await asynchronous.call(self._socket, "proposal.preview", plan=submission.plan))

    async def propose(self, arguments: Propose) -> ToolResult:
        submission = await Submission.of(self._claw_id, self._cwd, arguments)
        with submission.explaining_conflicts():
            params = {"plan": submission.plan}
            return await self._request(
                "proposal.submit", params, arguments.wait_seconds, await submission.file_digests()
            )

    async def undo(self, arguments: Undo) -> ToolResult:
        for each in filter(None, [arguments.id, *(arguments.ids or ())]):
            await self._get(each)
        given = {name: value for name, value in arguments.model_dump(exclude={"wait_seconds"}).items() if value}
        params = given | {"only": arguments.only}  # an empty one is a mistake, and must not mean all
        if arguments.since:
            params["claw_id"] = self._claw_id
        if arguments.path:
            params["path"] = files.absolute(arguments.path, self._cwd)
        return await self._request("proposal.undo", params, arguments.wait_seconds)

    async def changes(self, arguments: ById) -> ToolResult:
        await self._get(arguments.id)
        answer = await asynchronous.call(self._socket, "proposal.changes", id=arguments.id)
        return results.listing("files", answer["files"])

    async def versions(self, arguments: Versions) -> ToolResult:
        path = files.absolute(arguments.path, self._cwd)
        answer = await asynchronous.call(self._socket, "sentinel.versions", path=path, claw_id=self._claw_id)
        return results.listing("versions", answer["versions"])

    async def wait(self, arguments: Wait) -> ToolResult:
        return await self._follow(await self._get(arguments.id), arguments.wait_seconds)

    async def withdraw(self, arguments: ById) -> ToolResult:
        proposal = await self._get(arguments.id)
        if proposal["state"] != "withdrawn":
            proposal = await asynchronous.call(self._socket, "proposal.withdraw", id=arguments.id)
        return self._report(proposal)

    async def hash(self, arguments: Hash) -> ToolResult:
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
    ) -> ToolResult:
        request = hashlib.sha256("".join([json.dumps(params, sort_keys=True), *digests]).encode()).hexdigest()
        previous = "first"
        while True:
            proposal: Proposal = await asynchronous.call(self._socket, method, **params, key=f"{request}/{previous}")
            if proposal["state"] in _UNDER_WAY:
                return await self._follow(proposal, wait_seconds)
            previous = proposal["id"]
            if previous not in self._reported and not _is_too_old_to_retry(proposal):
                self._reported.add(previous)
                return results.earlier_outcome(proposal)

    async def _follow(self, proposal: Proposal, seconds: float) -> ToolResult:
        """Wait for the outcome. If the wait or the daemon takes too long, return the last known state with its id."""
        deadline = anyio.current_effective_deadline()
        with anyio.CancelScope(deadline=min(anyio.current_time() + seconds, deadline - _SECONDS_FOR_LAST_QUERY)):
            return self._report(await asynchronous.run(self._socket, flows.wait(proposal["id"], None)))
        with anyio.CancelScope(deadline=deadline - 1), suppress(DaemonUnavailable):
            proposal = await self._get(proposal["id"])
        return self._report(proposal)

    def _report(self, proposal: Proposal) -> ToolResult:
        # The host may lose this answer. A request that changed files is therefore not marked here, and its
        # first repeat returns the earlier outcome and runs nothing.
        if proposal["state"] in _CHANGED_NOTHING:
            self._reported.add(proposal["id"])
        return results.outcome(proposal)


def _is_too_old_to_retry(proposal: Proposal) -> bool:
    ended = datetime.fromisoformat(proposal.get("decided_at") or proposal["created_at"])
    return datetime.now(UTC) - ended > _LONGEST_RETRY
