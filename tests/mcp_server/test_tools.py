import hashlib
import json
import os

import pytest

from sentinel.protocol.actions import ACTIONS
from tests.mcp_server.support import hosting
from tests.sandbox.support import confined, needs_sandbox
from tests.support.instance import target
from tests.support.trees import plant, read

pytestmark = pytest.mark.anyio


async def test_the_tools_are_listed_without_a_daemon_and_calls_say_how_to_start_one(idle):
    async with hosting(idle) as host:
        tools = {tool.name: tool for tool in (await host.client.list_tools()).tools}
        assert "sentinel serve" in await host.refusal(targets=[target("mkdir", "a")])
    assert set(tools) == {
        "propose_changes", "preview_changes", "wait_for_outcome", "withdraw_proposal", "request_undo", "hash_files",
        "list_changes", "list_versions",
    }  # fmt: skip
    schema = tools["propose_changes"].input_schema
    offered = schema["properties"]["targets"]["items"]
    assert sorted(offered["required"]) == ["action", "path"]
    for name, shape in ACTIONS.items():
        assert shape.fields.keys() - offered["properties"].keys() <= {
            "executor",
            "mtime_ns",
            "written_ns",
            "group",
            "xattrs",
        }
        assert (
            name in offered["properties"]["action"]["enum"] and f"\n- {name}(" in tools["propose_changes"].description
        )
    assert "- move(destination, overwrite?): Moves" in tools["propose_changes"].description
    assert not any(word in json.dumps([tool.input_schema for tool in tools.values()]) for word in ("$ref", "anyOf"))


async def test_preview_propose_wait_and_undo(sentinel):
    plant(sentinel.files, {"a": "1", "b": "2"})
    targets = [target("move", "a", "sorted/"), target("delete", "b")]
    async with hosting(sentinel, "--claw", "coder") as host:
        assert "wants to make 2 changes" in (await host.call("preview_changes", targets=targets))["summary"]
        assert sentinel.claw("sentinel.status")["pending"] == 0

        told = await host.propose(*targets, wait_seconds=0.2)
        proposal = sentinel.next_pending()
        assert (told["state"], told["id"], proposal["claw_id"]) == ("pending", proposal["id"], "coder")
        sentinel.restart()
        sentinel.decide(proposal, skip=[1], reason="keep b")
        told = await host.call("wait_for_outcome", id=told["id"])
        assert (told["state"], told["counts"], told["reason"]) == ("committed", {"done": 1, "skipped": 1}, "keep b")
        assert told["skipped"] == [{"index": 1, "action": "delete", "path": str(sentinel.files / "b")}]

        undo = await host.call("request_undo", id=told["id"], wait_seconds=0)
        assert await host.call("request_undo", id=told["id"], wait_seconds=0) == undo
        assert read(sentinel.files) == {"sorted/a": "1", "b": "2"}
    sentinel.commit(sentinel.next_pending())
    assert read(sentinel.files) == {"a": "1", "b": "2"}


async def test_only_its_own_proposals_can_be_withdrawn(sentinel):
    others = sentinel.submit(target("mkdir", "other"))
    async with hosting(sentinel) as host:
        told = await host.propose(target("mkdir", "a"))
        for _ in range(2):
            assert (await host.call("withdraw_proposal", id=told["id"]))["state"] == "withdrawn"
        assert "no proposal" in await host.refusal("withdraw_proposal", id=others["id"])
    assert sentinel.state(others) == "pending"


async def test_replacing_a_whole_file_needs_its_hash(sentinel):
    plant(sentinel.files, {"a": "old"})
    os.mkfifo(sentinel.files / "fifo")
    async with hosting(sentinel) as host:
        for write in (target("write", "a"), {"Action": "OVERWRITE", "path": "a", "expect_sha256": None}):
            assert "expect_sha256" in await host.refusal(targets=[{**write, "content": "new"}])
            assert "expect_sha256" in await host.refusal(targets=[{**write, "content_file": "a"}])
        found, *others = (await host.call("hash_files", paths=["~/files/a", "fifo", ".", "missing", "\0"]))["files"]
        assert found["sha256"] == hashlib.sha256(b"old").hexdigest()
        assert all(set(other) == {"path", "error"} for other in others)
        assert "has changed" in await host.refusal(targets=[target("write", "a", content="", expect_sha256="0" * 64)])
        await host.propose(
            target("write", "a", content="new", expect_sha256=found["sha256"]), target("write", "b", content="fresh")
        )
    sentinel.commit(sentinel.next_pending())
    (sentinel.files / "fifo").unlink()
    assert read(sentinel.files) == {"a": "new", "b": "fresh"}


async def test_results_are_short_for_a_large_plan_with_odd_names(sentinel):
    names = [f"\udcff\x1b{number}" for number in range(2000)]
    plan_file = sentinel.home / "plan.json"
    plan_file.write_text(json.dumps({"targets": [target("delete", name) for name in names]}))
    async with hosting(sentinel) as host:
        refusal = await host.refusal(plan_file="~/plan.json")
        assert json.loads(refusal)["problem_count"] == 2000 and len(refusal) < 3000

        plant(sentinel.files, dict.fromkeys(names, ""))
        assert len((await host.call("preview_changes", plan_file="~/plan.json"))["summary"]) < 3000
        told = await host.call("propose_changes", plan_file="~/plan.json", wait_seconds=0)
        sentinel.decide(sentinel.next_pending(), skip=list(range(1000)))
        told = await host.call("wait_for_outcome", id=told["id"])
    assert told["counts"] == {"skipped": 1000, "done": 1000} and len(json.dumps(told)) < 3000
    assert told["skipped"][0]["path"].endswith("/\\xff\\x1b0")


async def test_bad_calls_name_their_cause(sentinel):
    plant(sentinel.files, {"text": "no JSON", "list": "[]", "theirs": '{"executor": "claw", "targets": [{}]}'})
    os.mkfifo(sentinel.files / "fifo")
    mkdir = target("mkdir", "a")
    async with hosting(sentinel) as host:
        for arguments, cause in [
            ({}, "targets"),
            ({"targets": [1]}, "must be an object"),
            ({"targets": [target("mkdri", "a")]}, "mkdir"),
            ({"targets": [target("import", "vault://a")]}, "over MCP"),
            ({"targets": [{**mkdir, "Executor": "CLAW"}]}, "over MCP"),
            ({"targets": [mkdir], "claw_id": "other"}, "claw_id"),
            ({"targets": [mkdir], "colour": 1}, "colour"),
            ({"targets": [mkdir], "wait_seconds": "soon"}, "wait_seconds"),
            ({"targets": [mkdir], "plan_file": "list"}, "not both"),
            ({"targets": [target("create", "b", content_file="missing")]}, "content_file: ~/files/missing"),
            ({"targets": [target("create", "b", content_file="fifo")]}, "not a regular file"),
            ({"plan_file": "theirs"}, "over MCP"),
            ({"plan_file": "text"}, "not JSON"),
            ({"plan_file": "list"}, "an object"),
            ({"plan_file": "fifo"}, "not a regular file"),
        ]:
            assert cause in await host.refusal(**arguments)
    assert sentinel.claw("sentinel.status")["pending"] == 0


@needs_sandbox
async def test_a_confined_server_takes_the_sandboxs_id(sentinel):
    async with hosting(sentinel, under=confined(claw="coder")) as host:
        await host.propose(target("mkdir", "a"))
    proposal = sentinel.next_pending()
    assert (proposal["claw_id"], proposal["confined"]) == ("coder", True)


async def test_relative_paths_stay_with_the_name_of_the_first_folder(sentinel):
    plant(sentinel.files, {"a": "old"})
    async with hosting(sentinel) as host:
        await host.client.list_tools()
        sentinel.files.rename(sentinel.home / "moved")
        plant(sentinel.files, {"a": "new"})
        assert "~/files/a" in (await host.call("preview_changes", targets=[target("delete", "a")]))["summary"]
        (hashed,) = (await host.call("hash_files", paths=["a"]))["files"]
    assert hashed["sha256"] == hashlib.sha256(b"new").hexdigest()
