"""What a model learns of the person's answer, and how it takes its own work back."""

import base64
import json
from datetime import UTC, datetime

import pytest

from tests.mcp_server.support import hosting
from tests.support.instance import target
from tests.support.trees import plant, read

pytestmark = pytest.mark.anyio


def edit(path, old, new):
    return target("edit", path, edits=[{"old": old, "new": new}])


async def test_notes_and_amendments_reach_the_model_without_the_content(shared):
    plant(shared.files, {"a": "one\n"})
    async with hosting(shared) as host:
        told = await host.propose(*(target("mkdir", f"d{number}") for number in range(200)))
        notes = [{"index": index, "text": "too many" if index < 199 else "and not this"} for index in range(200)]
        shared.decide(shared.next_pending(), "cancel", notes=notes)
        told = await host.call("wait_for_outcome", id=told["id"])
        assert (told["state"], told["note_count"], len(told["notes"])) == ("denied", 200, 11)
        last = {"index": 199, "action": "mkdir", "path": str(shared.files / "d199"), "note": "and not this"}
        assert told["notes"][-1] == last

        told = await host.propose(target("mkdir", "d"), edit("a", "one", "two"))
        proposal = shared.next_pending()
        (diff,) = shared.approver("proposal.diffs", id=proposal["id"], indexes=[1])["diffs"]
        amendment = {"index": 1, "basis": diff["basis"], "content_base64": base64.b64encode(b"private\n").decode()}
        shared.commit(proposal, amend=[amendment])
        told = await host.call("wait_for_outcome", id=told["id"])
        assert [each["index"] for each in told["amended"]] == [1] and "Read them again" in told["advice"]
        changes = await host.call("list_changes", id=told["id"])
    assert read(shared.files)["a"] == "private\n" and "private" not in json.dumps([told, changes])


async def test_it_lists_and_rewinds_only_its_own_work(shared):
    plant(shared.files, {"a": "one\n1\n2\n3\nfive\n", "b": "b", "c": "c"})
    since = datetime.now(UTC).isoformat()
    async with hosting(shared, "--claw", "coder") as host:

        async def applied(tool, **arguments):
            await host.call(tool, wait_seconds=0, **arguments)
            return shared.commit(shared.next_pending())["id"]

        first = await applied("propose_changes", targets=[edit("a", "one", "ONE"), target("delete", "b")])
        second = await applied("propose_changes", targets=[target("delete", "c")])
        others = shared.apply(edit("a", "five", "FIVE"))["id"]

        changed = (await host.call("list_changes", id=first))["files"][0]
        assert (changed["path"], changed["added"], changed["removed"]) == (str(shared.files / "a"), 1, 1)
        versions = await host.call("list_versions", path="a")
        assert [each["displaced_by"] for each in versions["versions"]] == [first]
        assert "no proposal" in await host.refusal("list_changes", id=others)
        assert "no proposal" in await host.refusal("request_undo", ids=[first, others])
        assert "only" in await host.refusal("request_undo", id=second, only=[])
        assert "merge" in await host.refusal("request_undo", id=first)

        await applied("request_undo", id=first, exclude=["a"], ids=[], since="", touch=True)
        assert read(shared.files) == {"a": "ONE\n1\n2\n3\nFIVE\n", "b": "b"}
        await applied("request_undo", ids=json.dumps([first, second]), path="c")
        assert read(shared.files) == {"a": "ONE\n1\n2\n3\nFIVE\n", "b": "b", "c": "c"}
        await applied("request_undo", since=since, merge=True)
        assert read(shared.files) == {"a": "one\n1\n2\n3\nFIVE\n", "b": "b", "c": "c"}
