"""Events, the approver's view of the queue, and searching."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.daemon.peer import Peer, refusal, request
from tests.support.instance import target


def test_events_tell_each_operation_once(shared, peer):
    proposal = shared.submit(*(target("create", f"f{number}") for number in range(1_500)))
    peer.send(request("proposal.wait", id=proposal["id"]))
    first = peer.read()["params"]
    assert (first["state"], first["done"], first["total"], first["operations"]) == ("pending", 0, 1_500, [])
    shared.decide(proposal, skip=[7])
    final = peer.reply()["result"]
    told = [operation for event in peer.notifications for operation in event["operations"]]
    assert sorted(told, key=lambda operation: operation["index"]) == final["operations"]
    last = peer.notifications[-1]
    assert (last["state"], last["done"], last["total"]) == ("committed", 1_499, 1_499)


def test_a_late_waiter_first_gets_all_that_has_happened(shared, peer):
    done = shared.apply(target("mkdir", "a"), target("mkdir", "b"))
    assert peer.call("proposal.wait", id=done["id"]) == done
    assert [event["operations"] for event in peer.notifications] == [done["operations"]]


def test_attach_gives_the_queue_and_then_every_change(shared):
    first, second = shared.submit(target("mkdir", "a")), shared.submit(target("mkdir", "b"))
    with Peer(shared.places.approver_socket) as approver:
        assert [header["id"] for header in approver.call("approver.attach")["pending"]] == [first["id"], second["id"]]
        shared.commit(first)
        shared.claw("proposal.withdraw", id=second["id"])
        third = shared.submit(target("mkdir", "c"))
        changes = [approver.read() for _ in range(4)]
    assert {change["method"] for change in changes} == {"queue.changed"}
    assert [(change["params"]["id"], change["params"]["state"]) for change in changes] == [
        (first["id"], "executing"),
        (first["id"], "committed"),
        (second["id"], "withdrawn"),
        (third["id"], "pending"),
    ]


def test_no_change_overtakes_the_answer_to_attach(shared):
    def churn():
        for _ in range(100):
            shared.decide(shared.submit(target("mkdir", "d")), "no")

    with ThreadPoolExecutor(1) as pool:
        churning = pool.submit(churn)
        while not churning.done():
            with Peer(shared.places.approver_socket) as approver:
                approver.call("approver.attach")
                assert approver.notifications == []
        churning.result()


def test_list_filters_and_pages(sentinel):
    old = sentinel.apply(target("create", "notes/a"))
    moved = sentinel.submit(target("move", "notes", "kept"), claw_id="other")
    new = sentinel.submit(target("create", "notes2/a"))

    def found(**filters):
        return [header["id"] for header in sentinel.approver("proposal.list", **filters)["proposals"]]

    assert found() == [new["id"], moved["id"], old["id"]]
    assert found(state="committed") == [old["id"]]
    assert found(state="pending", claw_id="tidy") == [new["id"]]
    assert found(path="~/files/notes/a") == found(path=f"{sentinel.files}/notes/") == [moved["id"], old["id"]]
    assert found(path="~/files/kept") == [moved["id"]]
    assert found(id_prefix=moved["id"][:8], claw_id="other") == [moved["id"]]
    assert found(since=moved["created_at"], until=new["created_at"]) == [moved["id"]]
    assert found(limit=2) == [new["id"], moved["id"]]
    assert found(limit=2, before=moved["id"]) == [old["id"]]
    refusal(-32001, found, before="mistyped")


@pytest.mark.parametrize(("name", "value"), [("state", "done"), ("path", "a"), ("since", "Monday"), ("limit", 0)])
def test_a_bad_filter_is_named(shared, name, value):
    assert refusal(-32602, shared.approver, "proposal.list", **{name: value}).message.startswith(name)
