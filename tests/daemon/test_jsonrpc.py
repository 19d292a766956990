"""JSON-RPC 2.0 as specified, on a real socket."""

import json
import re
import shutil
import socket
from pathlib import Path

import pytest

from tests.daemon.peer import Peer, line, request
from tests.support.instance import eventually, target

STATUS = request("sentinel.status")
PROTOCOL_PAGE = Path(__file__).parents[2] / "docs/protocol.md"
APPROVER_METHODS = [
    "approver.attach", "proposal.list", "proposal.review", "proposal.diff", "proposal.decide", "proposal.resolve",
    "sentinel.restore", "sentinel.purge", "claw.confine", "audit.close",
]  # fmt: skip


def notice(method, **params):
    return {"jsonrpc": "2.0", "method": method, "params": params}


@pytest.mark.parametrize(
    ("sent", "code", "request_id"),
    [
        (b"{nope", -32700, None),
        (b'"\xff"', -32700, None),
        (b'{"jsonrpc":"2.0","method":"sentinel.status","id":NaN}', -32700, None),
        (line(STATUS).strip() * 2, -32700, None),
        (b"[]", -32600, None),
        (b"null", -32600, None),
        ({"jsonrpc": "2.0", "method": 1}, -32600, None),
        ({"method": "sentinel.status", "id": 4}, -32600, 4),
        ({**STATUS, "params": "text"}, -32600, 1),
        ({**STATUS, "id": True}, -32600, None),
        ({**STATUS, "id": [1]}, -32600, None),
        (b'{"jsonrpc":"2.0","method":"sentinel.status","id":1e999}', -32600, None),
        (request("nope"), -32601, 1),
        (request("proposal.get"), -32602, 1),
        (request("proposal.get", id=7), -32602, 1),
        ({**request("proposal.get"), "params": ["by position"]}, -32602, 1),
        (request("proposal.get", id="\udcff"), -32001, 1),
    ],
)
def test_an_error_leaves_the_connection_usable(peer, sent, code, request_id):
    reply = peer.ask(sent)
    assert (reply["jsonrpc"], reply["error"]["code"], reply["id"]) == ("2.0", code, request_id)
    assert "result" not in reply
    assert peer.is_usable()


def test_a_mistyped_param_is_named(peer):
    assert '"plna" (did you mean "plan"?)' in peer.ask(request("proposal.submit", plna={}))["error"]["message"]


@pytest.mark.parametrize("request_id", [0, -1, 1.5, 2**80, "", "ü\udcff\n", None])
def test_an_id_comes_back_as_sent(peer, request_id):
    reply = peer.ask(request("sentinel.status", request_id))
    assert reply["id"] == request_id and "result" in reply


def test_a_notification_is_carried_out_and_never_answered(shared, peer):
    peer.send(notice("nope"), notice("proposal.get"), [notice("sentinel.status"), notice("nope")])
    peer.send(notice("proposal.submit", plan=shared.plan(target("mkdir", "d"))))
    peer.socket.shutdown(socket.SHUT_WR)
    assert peer.read() is None
    assert shared.claw("sentinel.status")["pending"] == 1


def test_each_member_of_a_batch_fares_on_its_own(peer):
    replies = peer.ask([STATUS, 1, notice("sentinel.status"), request("nope", 2), [STATUS], request("proposal.get", 3)])
    outcomes = [(reply["id"], reply.get("error", {}).get("code")) for reply in replies]
    assert outcomes == [(1, None), (None, -32600), (2, -32601), (None, -32600), (3, -32602)]


def test_members_of_a_batch_run_concurrently(shared, peer):
    proposal_id = shared.submit(target("mkdir", "d"))["id"]
    replies = peer.ask([request("proposal.wait", 1, id=proposal_id), request("proposal.withdraw", 2, id=proposal_id)])
    assert [reply["result"]["state"] for reply in replies] == ["withdrawn", "withdrawn"]


def test_a_waiting_call_holds_up_no_other(shared, peer):
    proposal = shared.submit(target("mkdir", "d"))
    peer.send(*(request("proposal.wait", number, id=proposal["id"]) for number in range(20)))
    assert peer.is_usable()
    assert peer.call("proposal.get", id=proposal["id"])["state"] == "pending"
    shared.decide(proposal)
    assert sorted(peer.reply()["id"] for _ in range(20)) == list(range(20))


def test_a_half_closed_client_gets_its_answers(shared, peer):
    proposal = shared.submit(target("mkdir", "d"))
    peer.send(request("proposal.wait", id=proposal["id"]))
    peer.socket.shutdown(socket.SHUT_WR)
    assert peer.read()["params"]["state"] == "pending"
    shared.decide(proposal)
    assert peer.reply()["result"]["state"] == "committed"
    assert peer.read() is None


def test_a_message_may_come_byte_by_byte_between_blank_lines(peer):
    for byte in b"\r\n \n" + json.dumps(request("sentinel.status", "é"), ensure_ascii=False).encode() + b"\r\n":
        peer.socket.sendall(bytes([byte]))
    assert peer.read()["id"] == "é"


def test_the_last_line_needs_no_newline(peer):
    peer.socket.sendall(line(STATUS).strip())
    peer.socket.shutdown(socket.SHUT_WR)
    assert "result" in peer.read()


def test_many_calls_may_be_sent_before_any_is_read(peer):
    peer.send(*(request("sentinel.status", number) for number in range(3_000)))
    assert {peer.read()["id"] for _ in range(3_000)} == set(range(3_000))


def test_large_answers_are_not_interleaved(shared, peer):
    proposal = shared.submit(*(target("mkdir", f"d{number}") for number in range(2_500)))
    get = request("proposal.get", id=proposal["id"])
    peer.send(get, STATUS, [get, get], STATUS, get)
    replies = [peer.read() for _ in range(5)]
    results = [each["result"] for reply in replies for each in (reply if isinstance(reply, list) else [reply])]
    assert results.count(proposal) == 4


@pytest.mark.parametrize("method", APPROVER_METHODS)
def test_the_claw_socket_knows_no_approver_method(shared, peer, method):
    assert peer.ask(request(method, nonsense=1))["error"]["code"] == -32601
    with Peer(shared.places.approver_socket) as approver:
        assert approver.ask(request(method, nonsense=1))["error"]["code"] == -32602


def test_status_counts_what_waits_and_who_is_attached(shared):
    shared.submit(target("mkdir", "d"))
    with Peer(shared.places.approver_socket) as approver:
        approver.call("approver.attach")
        approver.call("approver.attach")
        status = shared.claw("sentinel.status")
    assert (status["protocol"], status["pending"], status["approvers"]) == (1, 1, 1)
    eventually(lambda: shared.claw("sentinel.status")["approvers"] == 0)


def test_the_documented_call_with_socat(shared):
    if not shutil.which("socat"):
        pytest.skip("socat is not installed")
    submit, wait = re.findall(r"```sh\n(.*?socat.*?)```", PROTOCOL_PAGE.read_text(), re.DOTALL)
    proposal = json.loads(shared.run("sh", "-c", submit).stdout)["result"]
    shared.decide(proposal)
    printed = shared.run("sh", "-c", wait, env={**shared.env, "id": proposal["id"]}).stdout
    assert json.loads(printed.splitlines()[-1])["result"]["state"] == "committed"
    assert (shared.home / "hello.txt").read_text() == "hello"
