"""Many clients, rude clients, and none."""

import resource
import select
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

from tests.daemon.peer import Peer, descriptors, line, memory, request
from tests.support.instance import eventually, target
from tests.support.processes import sleeps_through

MIB = 1 << 20


def new_files(number):
    return [target("create", f"f{each}") for each in range(number)]


def test_a_thousand_claws_wait_at_once(sentinel):
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    if most < 2_048:
        pytest.skip("needs 2,048 descriptors")
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    proposals = [sentinel.submit(each) for each in new_files(20)]
    before = descriptors(sentinel)
    with ExitStack() as stack:
        claws = [stack.enter_context(Peer(sentinel.places.claw_socket)) for _ in range(1_000)]
        for number, claw in enumerate(claws):
            claw.send(request("proposal.wait", id=proposals[number % 20]["id"]))
        assert all(claw.read()["params"]["state"] == "pending" for claw in claws)
        for number, proposal in enumerate(proposals):
            sentinel.decide(proposal, "I confirm" if number % 2 else "no")
        assert [claw.reply()["result"]["state"] for claw in claws] == ["denied", "committed"] * 500
    eventually(lambda: descriptors(sentinel) <= before)


def stuff(peer, message):
    """Send until the daemon takes no more."""
    for _ in range(2_000):
        if not select.select([], [peer.socket], [], 1)[1]:
            return
        peer.send(*[message] * 100)
    pytest.fail("the daemon reads without end from a client that does not")


def test_clients_that_never_read_delay_nobody(sentinel):
    proposal = sentinel.submit(*new_files(5_000))
    before, open_before = memory(sentinel), descriptors(sentinel)
    with ExitStack() as stack:
        flooder, getter, waiter, mumbler = (stack.enter_context(Peer(sentinel.places.claw_socket)) for _ in range(4))
        stack.enter_context(Peer(sentinel.places.approver_socket)).send(request("approver.attach"))
        stuff(flooder, request("sentinel.status"))
        getter.send(*[request("proposal.get", id=proposal["id"])] * 200)
        waiter.send(request("proposal.wait", id=proposal["id"]))
        mumbler.socket.sendall(b'{"jsonrpc": "2.0", "meth')
        sentinel.commit(proposal)
        assert memory(sentinel) - before < 100 * MIB
        assert waiter.reply()["result"]["state"] == "committed"
    eventually(lambda: descriptors(sentinel) <= open_before)


def test_clients_that_vanish_at_any_moment_leave_nothing_behind(sentinel):
    proposal = sentinel.submit(*new_files(30))
    wait = request("proposal.wait", id=proposal["id"])
    script = b"".join(map(line, [request("approver.attach"), wait, [wait] * 5, request("sentinel.status")]))
    open_before = descriptors(sentinel)

    def come_and_go():
        for cut in range(0, len(script) + 1, 3):
            with Peer(sentinel.places.approver_socket) as peer:
                peer.socket.sendall(script[:cut] + b" " * 100_000)
                if cut % 2 and b"\n" in script[:cut]:
                    peer.read()
        eventually(lambda: sentinel.approver("sentinel.status")["approvers"] == 0)
        eventually(lambda: descriptors(sentinel) <= open_before)
        return memory(sentinel)

    warm = come_and_go()
    come_and_go()
    assert come_and_go() - warm < 20 * MIB
    assert sentinel.state(proposal) == "pending"


def test_an_idle_daemon_sleeps(sentinel):
    sentinel.apply(target("mkdir", "done"))
    proposal = sentinel.submit(target("mkdir", "d"))
    with Peer(sentinel.places.claw_socket) as claw, Peer(sentinel.places.approver_socket) as approver:
        claw.send(request("proposal.wait", id=proposal["id"]))
        approver.call("approver.attach")
        eventually(lambda: sleeps_through(sentinel.daemon, 2))


def test_status_is_answered_all_through_a_large_plan(sentinel):
    with ThreadPoolExecutor(1) as pool, Peer(sentinel.places.claw_socket) as peer:
        plan, answers = pool.submit(sentinel.apply, *new_files(10_000)), 0
        while not plan.done():
            answers += peer.is_usable()
            time.sleep(0.005)
    assert len(plan.result()["operations"]) == 10_000
    assert answers > 10
