"""The whole job: an MCP host in the sandbox, which has only proposing left."""

import json

from tests.sandbox.support import confined, needs_sandbox, python, started
from tests.support.trees import plant, read

HOST = """
import anyio, json, os
from pathlib import Path
from mcp import Client, StdioServerParameters
from sentinel.protocol.locations import Locations
from sentinel_client import SentinelError
from sentinel_client.sdk import blocking

def failure(attempt, *arguments, **keywords):
    try:
        attempt(*arguments, **keywords)
    except (OSError, SentinelError) as error:
        return type(error).__name__

async def main():
    async with Client(StdioServerParameters(command="sentinel", args=["mcp", "--claw", "coder"])) as client:
        async def call(tool, **arguments):
            return (await client.call_tool(tool, arguments)).structured_content

        [notes] = (await call("hash_files", paths=["notes.md"]))["files"]
        told = await call("propose_changes", wait_seconds=0, targets=[
            {"action": "edit", "path": "src/a.py", "edits": [{"old": "old_name", "new": "new_name"}]},
            {"action": "edit", "path": "~/files/src/b.py", "edits": [{"old": "old_name", "new": "new_name"}]},
            {"action": "write", "path": "notes.md", "content": "renamed", "expect_sha256": notes["sha256"]},
        ])
        places = Locations()
        digest = blocking.call(places.claw_socket, "proposal.get", id=told["id"])["digest"]
        answer = {"id": told["id"], "digest": digest, "phrase": "I confirm"}
        print(json.dumps({
            "write": failure(Path("src/a.py").write_text, "direct"),
            "approver": failure(blocking.call, places.approver_socket, "proposal.decide", **answer),
            "own socket": failure(blocking.call, places.claw_socket, "proposal.decide", **answer),
        }), flush=True)
        while told["state"] in ("pending", "executing"):
            told = await call("wait_for_outcome", id=told["id"])
        print(told["state"], Path("src/a.py").read_text())

anyio.run(main)
"""


@needs_sandbox
def test_its_edit_is_applied_while_its_own_write_and_approval_fail(sentinel):
    before = {"src/a.py": "def old_name(): ...", "src/b.py": "old_name()", "notes.md": "to do"}
    plant(sentinel.files, before)
    with started(sentinel, confined(*python(HOST), claw="coder")) as host:
        failures = json.loads(host.stdout.readline())
        assert failures == {"write": "OSError", "approver": "DaemonUnavailable", "own socket": "UnknownMethod"}
        assert read(sentinel.files) == before
        proposal = sentinel.next_pending()
        assert (proposal["claw_id"], proposal["confined"]) == ("coder", True)
        sentinel.commit(proposal)
        assert host.stdout.read() == "committed def new_name(): ...\n"
        assert host.wait() == 0
    assert read(sentinel.files) == {"src/a.py": "def new_name(): ...", "src/b.py": "new_name()", "notes.md": "renamed"}
