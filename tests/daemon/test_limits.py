"""Each limit can be set, and refuses clearly without needing much memory."""

import resource
import time
from contextlib import ExitStack

import pytest

from tests.daemon.peer import Peer, line, memory, refusal, request
from tests.support.instance import eventually, target

STATUS = request("sentinel.status")
MIB = 1 << 20


def over(reply, setting):
    return reply["error"]["code"] == -32006 and setting in reply["error"]["message"]


def nested(levels):
    return b"[" * levels + b"]" * levels


def test_message_bytes(shared, peer):
    shared.configure("[limits]\nmessage_bytes = 1000")
    assert "result" in peer.ask(line(STATUS).strip().ljust(1000))
    assert over(peer.ask(line(STATUS).strip().ljust(1001)), "message_bytes")
    peer.socket.sendall(b"x" * 2000)
    assert over(peer.read(), "message_bytes"), "the refusal does not wait for the end of the line"
    peer.send(b"x" * MIB)
    assert peer.is_usable()


@pytest.mark.parametrize(("settings", "levels"), [("", 64), ("[limits]\njson_depth = 10", 10)])
def test_json_depth(shared, peer, settings, levels):
    shared.configure(settings)
    assert peer.ask(nested(levels))[0]["error"]["code"] == -32600
    assert over(peer.ask(nested(levels + 1)), "json_depth")
    assert over(peer.ask(b"[" * 100_000), "json_depth")


def test_brackets_and_commas_in_text_count_for_nothing(shared):
    shared.configure("[limits]\nplan_operations = 1")
    assert shared.submit(target("create", "a", content='[{,"\\' * 400_000))["state"] == "pending"


@pytest.mark.parametrize(("settings", "calls"), [("", 1_000), ("[limits]\nbatch_calls = 2", 2)])
def test_batch_calls(shared, peer, settings, calls):
    shared.configure(settings)
    assert len(peer.ask([STATUS] * calls)) == calls
    assert over(peer.ask([STATUS] * (calls + 1)), "batch_calls")


def test_plan_operations_are_counted_before_anything_else(shared):
    shared.configure("[limits]\nplan_operations = 2\n[claws.tidy]")
    shared.submit(target("mkdir", "a"), target("mkdir", "b"))
    assert "plan_operations" in refusal(-32006, shared.submit, 1, 2, 3, claw_id="stranger", nonsense=1).message


def test_pending_per_claw(shared):
    shared.configure("[limits]\npending_per_claw = 1")
    first = shared.claw("proposal.submit", plan=(plan := shared.plan(target("mkdir", "a"))), key="once")
    refusal(-32006, shared.submit, target("delete", "missing"))
    assert shared.claw("proposal.submit", plan=plan, key="once") == first
    shared.submit(target("mkdir", "b"), claw_id="other")
    shared.decide(first, "no")
    shared.submit(target("mkdir", "b"))


def test_connections(sentinel):
    sentinel.configure("[limits]\nconnections = 3")
    with ExitStack() as stack:

        def admitted():
            return "result" in stack.enter_context(Peer(sentinel.places.claw_socket)).ask(STATUS)

        for _ in range(3):
            eventually(lambda: suppressed(admitted))
        assert over(stack.enter_context(Peer(sentinel.places.claw_socket)).read(), "connections")
        assert sentinel.approver("sentinel.status"), "the approver's socket has places of its own"
    with ExitStack() as stack:
        eventually(lambda: suppressed(admitted))


def suppressed(attempt):
    try:
        return attempt()
    except ConnectionError:
        return False


def test_running_out_of_descriptors_passes(sentinel):
    usual = resource.prlimit(sentinel.daemon.pid, resource.RLIMIT_NOFILE)
    resource.prlimit(sentinel.daemon.pid, resource.RLIMIT_NOFILE, (3, usual[1]))
    with Peer(sentinel.places.claw_socket) as peer:
        time.sleep(0.3)
        resource.prlimit(sentinel.daemon.pid, resource.RLIMIT_NOFILE, usual)
        assert "result" in peer.ask(request("sentinel.status"))
    assert sentinel.apply(target("mkdir", "d"))


def test_the_answers_of_a_batch_are_bounded(shared, peer):
    proposal = shared.submit(*(target("import", "vault://a") for _ in range(10_000)))
    replies = peer.ask([request("proposal.get", number, id=proposal["id"]) for number in range(40)])
    refused = [reply["error"]["code"] for reply in replies if "error" in reply]
    assert len(replies) == 40 and refused == [-32006] * 14


def cap_memory(instance, spare):
    """Address space, which is all that a process can be held to without privileges."""
    instance.apply(target("mkdir", "warm"))
    most = memory(instance, "VmSize") + spare
    resource.prlimit(instance.daemon.pid, resource.RLIMIT_AS, (most, most))


def test_the_default_limits_refuse_under_a_cap_on_memory(sentinel):
    cap_memory(sentinel, 512 * MIB)
    with Peer(sentinel.places.claw_socket) as peer:
        for _ in range(300):
            peer.socket.sendall(b"x" * MIB)
        assert over(peer.ask(b""), "message_bytes")
        assert over(peer.ask(b"[" + b"{}," * (20 * MIB) + b"{}]"), "plan_operations")
        assert peer.ask(nested(20 * MIB))["error"]["code"] == -32006
        plan = sentinel.plan(*[target("mkdir", "d")] * 250_001)
        assert over(peer.ask(request("proposal.submit", plan=plan)), "plan_operations")
        assert over(peer.ask([STATUS] * 100_000), "batch_calls")
        plan = sentinel.plan(target("edit", "a", edits=[0] * 2_000_000))
        assert peer.ask(request("proposal.submit", plan=plan))["error"]["code"] == -32602
        assert peer.ask(request("proposal.report", id="a", results=[0] * 2_000_000))["error"]["code"] == -32602
    assert sentinel.apply(target("mkdir", "d"))


def test_a_message_that_memory_cannot_hold_is_refused(sentinel):
    cap_memory(sentinel, 100 * MIB)
    with Peer(sentinel.places.claw_socket) as peer:
        assert over(peer.ask(b'"' + b"x" * (200 * MIB) + b'"'), "memory")
        assert peer.is_usable()


def test_a_crowd_fits_under_a_cap_on_memory(sentinel):
    cap_memory(sentinel, 300 * MIB)
    with ExitStack() as stack:
        crowd = [stack.enter_context(Peer(sentinel.places.claw_socket)) for _ in range(100)]
        for each in crowd:
            each.send(request("proposal.submit", plan=sentinel.plan(target("mkdir", "d"))))
        assert all("result" in each.read() for each in crowd)
