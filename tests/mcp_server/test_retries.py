"""A cancelled or repeated call neither loses nor doubles a proposal."""

import anyio
import pytest

from tests.mcp_server.support import hosting
from tests.support.instance import target
from tests.support.trees import read

pytestmark = pytest.mark.anyio

APPEND = target("append", "log", content="line\n")


def count(instance):
    return len(instance.approver("proposal.list")["proposals"])


async def test_a_cancelled_call_is_found_again_even_by_a_new_server(sentinel):
    async with hosting(sentinel) as host:
        async with anyio.create_task_group() as calls:
            calls.start_soon(lambda: host.propose(APPEND, wait_seconds=40))
            proposal = await anyio.to_thread.run_sync(sentinel.next_pending)
            calls.cancel_scope.cancel()
        assert (await host.propose(APPEND))["id"] == proposal["id"]
    async with hosting(sentinel) as host:
        assert (await host.propose(APPEND))["id"] == proposal["id"]
    sentinel.commit(proposal)
    async with hosting(sentinel) as host:
        told = await host.propose(APPEND)
    assert (told["id"], told["state"], told["earlier"]) == (proposal["id"], "committed", True)
    assert count(sentinel) == 1 and read(sentinel.files) == {"log": "line\n"}


async def test_calls_at_the_same_time_make_one_proposal(sentinel):
    async with hosting(sentinel) as host, anyio.create_task_group() as calls:
        for _ in range(5):
            calls.start_soon(host.propose, APPEND)
    assert count(sentinel) == 1


async def test_a_plan_can_be_proposed_again_on_purpose(sentinel):
    async with hosting(sentinel) as host:
        denied = await host.propose(APPEND)
        sentinel.decide(sentinel.next_pending(), "cancel", reason="not now")
        told = await host.call("wait_for_outcome", id=denied["id"])
        assert (told["state"], told["reason"]) == ("denied", "not now")

        second = await host.propose(APPEND)
        assert second["state"] == "pending" and await host.propose(APPEND) == second
        sentinel.commit(sentinel.next_pending())
        assert (await host.call("wait_for_outcome", id=second["id"]))["state"] == "committed"

        assert (await host.propose(APPEND))["earlier"]
        assert (await host.propose(APPEND))["state"] == "pending"
    assert count(sentinel) == 3


async def test_a_call_that_is_answered_meanwhile_returns_the_outcome(sentinel):
    async with hosting(sentinel) as host, anyio.create_task_group() as person:
        person.start_soon(anyio.to_thread.run_sync, lambda: sentinel.decide(sentinel.next_pending()))
        assert (await host.propose(APPEND, wait_seconds=40))["state"] == "committed"


async def test_the_same_call_with_other_content_in_its_file_is_another_request(sentinel):
    source, append = sentinel.home / "source", target("append", "log", content="", content_file="../source")
    async with hosting(sentinel) as host:
        source.write_text("first\n")
        first = await host.propose(append)
        source.write_text("first\n")
        assert await host.propose(append) == first
        sentinel.commit(sentinel.next_pending())

        source.write_text("other\n")
        assert (await host.propose(append))["state"] == "pending"
        source.unlink()
    sentinel.commit(sentinel.next_pending())
    assert count(sentinel) == 2 and read(sentinel.files) == {"log": "first\nother\n"}
