"""Calls as models really make them."""

import json

import pytest

from tests.mcp_server.support import hosting
from tests.support.instance import target
from tests.support.trees import plant, read

pytestmark = pytest.mark.anyio


def filled_in(schema, given):
    """As from a model that must send every field."""
    blanks = {"string": "", "array": []}
    return {name: blanks.get(each["type"]) for name, each in schema["properties"].items()} | given


async def test_lists_sent_as_strings(shared):
    plant(shared.files, {"a": "one\ntwo"})
    edit = target("edit", "a", edits='[{"old": "one\n", "new": "[1] "}]')
    async with hosting(shared) as host:
        targets = json.dumps([edit, json.dumps(target("create", "b", content='["stays text"]'))])
        told = await host.call("propose_changes", targets=targets, wait_seconds="0", wait_for_previous=True)
        shared.commit(shared.next_pending())
        assert read(shared.files) == {"a": "[1] two", "b": '["stays text"]'}

        assert "sha256" in (await host.call("hash_files", paths='["a"]', wait_for_previous=False))["files"][0]
        await host.call("request_undo", id=told["id"], only="[1]", wait_seconds=0)
        shared.commit(shared.next_pending())
        assert read(shared.files) == {"a": "[1] two"}

        assert "targets must be a JSON list" in await host.refusal(targets='[{"action": "mkdir"')
        assert "targets.0.edits must be a JSON list" in await host.refusal(targets=[{**edit, "edits": "one"}])
        assert "valid list" in await host.refusal("hash_files", paths='"a"')


async def test_blank_fields_are_left_out_unless_they_mean_something(shared):
    plant(shared.files, {"moved": "1", "edited": "keep cut", "emptied": "3", "kept": "4"})
    async with hosting(shared) as host:
        schema = next(each.input_schema for each in (await host.client.list_tools()).tools if "propose" in each.name)

        def call(*targets):
            whole = [
                filled_in(schema["properties"]["targets"]["items"], {"overwrite": False, **each}) for each in targets
            ]
            return filled_in(schema, {"targets": whole, "wait_seconds": 0})

        assert "expect_sha256" in await host.refusal(**call(target("write", "kept")))
        assert "destination" in await host.refusal(**call(target("move", "kept")))
        assert "path" in await host.refusal(**call(target("delete", "")))
        assert "content" in await host.refusal(**call(target("mkdir", "d", content="text")))
        assert "content" in await host.refusal(**call(target("create", "f", content="1", content_base64="Mg==")))

        (emptied,) = (await host.call("hash_files", paths=["emptied"]))["files"]
        plan = call(
            target("move", "moved", "there"),
            target("edit", "edited", edits=[{"old": " cut", "new": ""}]),
            target("write", "emptied", expect_sha256=emptied["sha256"]),
            target("create", "empty"),
            target("create", "text", content="5"),
            target("create", "bytes", content_base64="Ng=="),
        )
        told = await host.call("propose_changes", **plan)
        shared.commit(shared.next_pending())
        assert read(shared.files) == {
            "there": "1", "edited": "keep", "emptied": "", "kept": "4", "empty": "", "text": "5", "bytes": "6",
        }  # fmt: skip

        await host.call("request_undo", id=told["id"], only="", wait_seconds=0)
        assert shared.next_pending()["operation_count"] == 6
