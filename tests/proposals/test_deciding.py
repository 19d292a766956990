"""Phrases, partial approval, the irreversible gate, and who has the last word."""

import base64
import hashlib
import json
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from sentinel.protocol.errors import WrongState
from tests.daemon.peer import refusal
from tests.support.instance import target
from tests.support.trees import plant, read

FOR_GOOD = {"irreversible_phrase": "delete permanently"}


def records(instance, proposal, event):
    return [each for each in instance.trail() if (each.get("proposal_id"), each["event"]) == (proposal["id"], event)]


@pytest.mark.parametrize("phrase", ["I confirm", "  i CONFIRM\t"])
def test_the_phrase_approves(shared, phrase):
    proposal = shared.submit(target("mkdir", "d"))
    assert read(shared.files) == {}
    assert shared.settle(proposal, phrase)["state"] == "committed"
    (decision,) = records(shared, proposal, "decision")
    assert (decision["verdict"], decision["user_phrase"], decision["operation_count"]) == ("APPROVED", phrase, 1)
    assert (decision["approver_uid"], decision["approver_pid"]) == (os.getuid(), os.getpid())


@pytest.mark.parametrize("phrase", ["cancel", "", "yes", "I confirm.", "I  confirm", "\u0130 confirm", "\udcff"])
def test_any_other_phrase_denies(shared, phrase):
    outcome = shared.settle(shared.submit(target("mkdir", "d")), phrase, reason="not now")
    assert (outcome["state"], outcome["verdict"], outcome["reason"]) == ("denied", "DENIED", "not now")
    assert outcome["operations"][0]["status"] == "not_run" and read(shared.files) == {}


def test_an_answer_is_for_one_briefing(shared):
    proposal, other = (shared.submit(target("create", "a", content=content)) for content in "12")
    refusal(-32005, shared.decide, {**proposal, "digest": other["digest"]})
    refusal(-32001, shared.decide, {**proposal, "id": "unknown"})
    assert shared.state(proposal) == "pending"


def test_the_first_answer_wins(shared):
    def attempt(answer):
        try:
            return answer()["verdict"] or "withdrawn"
        except WrongState:
            return None

    for number in range(10):
        proposal = shared.submit(target("mkdir", f"d{number}"))
        answers = [
            lambda proposal=proposal: shared.decide(proposal),
            lambda proposal=proposal: shared.decide(proposal, "no"),
            lambda proposal=proposal: shared.claw("proposal.withdraw", id=proposal["id"]),
        ]
        with ThreadPoolExecutor(6) as pool:
            (winner,) = filter(None, pool.map(attempt, (answers * 3)[number % 3 :]))
        assert (shared.wait(proposal)["verdict"] or "withdrawn") == winner
        assert (shared.files / f"d{number}").exists() == (winner == "APPROVED")


def test_partial_approval(shared):
    proposal = shared.submit(target("create", "a"), target("create", "b"))
    outcome = shared.commit(proposal, skip=[0])
    decided = [(each["decision"], each["status"]) for each in outcome["operations"]]
    assert decided == [("SKIPPED", "skipped"), ("APPROVED", "done")] and read(shared.files) == {"b": ""}
    logged = records(shared, proposal, "decision")[0]["operations"]
    assert [each["decision"] for each in logged] == ["SKIPPED", "APPROVED"]


@pytest.mark.parametrize("second", [target("create", "a"), target("write", "a", content="new")])
def test_a_skip_may_not_break_or_change_an_approved_operation(shared, second):
    plant(shared.files, {"a": "precious"})
    proposal = shared.submit(target("move", "a", "b"), second)
    assert shared.approver("proposal.review", id=proposal["id"], skip=[0])["dependent"] == [1]
    assert refusal(-32002, shared.decide, proposal, skip=[0]).problems[0]["index"] == 1
    refusal(-32602, shared.decide, proposal, skip=[2])
    assert shared.settle(proposal, skip=[0, 1])["state"] == "denied"
    assert read(shared.files) == {"a": "precious"}


def test_a_stale_operation_stops_the_plan_unless_it_is_skipped(shared):
    plant(shared.files, {"a": "1"})
    whole, part = (shared.submit(target("create", "b"), target("delete", "a")) for _ in range(2))
    plant(shared.files, {"a": "edited"})
    assert shared.approver("proposal.review", id=whole["id"])["stale"] == [1]
    outcome = shared.settle(whole)
    assert outcome["state"] == "stale" and "files/a" in outcome["reason"] and read(shared.files) == {"a": "edited"}
    shared.commit(part, skip=[1])


@pytest.mark.parametrize("second", [None, "", "I confirm", "Delete Permanently", "delete permanently "])
def test_the_second_phrase_must_be_exact(shared, second):
    plant(shared.files, {"a": "1"})
    proposal = shared.submit(target("delete", "a"), reversible=False)
    assert "cannot be undone" in proposal["summary"]
    assert shared.settle(proposal, irreversible_phrase=second)["state"] == "denied"
    assert read(shared.files) == {"a": "1"}


def test_a_skipped_irreversible_operation_needs_no_second_phrase(shared):
    plant(shared.files, {"a": "1"})
    shared.commit(shared.submit(target("delete", "a", reversible=False), target("create", "b")), skip=[0])


def test_the_trail_keeps_what_is_destroyed(shared):
    plant(shared.files, {"old/text": "ünï", "old/binary": b"\xff", "replaced": "before", "edited": "a secret b"})
    proposal = shared.submit(
        target("delete", "old"),
        target("write", "replaced", content="after"),
        target("edit", "edited", edits=[{"old": "secret", "new": ""}]),
        target("delete", "vault://entry", executor="claw", content="a memory"),
        reversible=False,
    )
    assert shared.settle(proposal, **FOR_GOOD)["state"] == "awaiting_claw"
    kept = {os.path.basename(each["path"]): each for each in records(shared, proposal, "destroying")}
    assert [kept[name]["content"] for name in ("text", "replaced", "entry")] == ["ünï", "before", "a memory"]
    assert base64.b64decode(kept["binary"]["content_base64"]) == b"\xff"
    assert kept["edited"]["passages"] == ["secret"]


def test_past_its_limits_the_trail_keeps_size_and_hash(shared):
    shared.configure("[audit]\nfile_bytes = 4\nplan_bytes = 6")
    contents = {"large": "12345", "fits": "1234", "late": "123"}
    plant(shared.files, contents)
    proposal = shared.submit(*(target("delete", name) for name in contents), reversible=False)
    prompt = shared.approver("proposal.review", id=proposal["id"])["briefing"]["irreversible_prompt"]
    assert "This action cannot be undone. Tidy Claw wants to permanently delete 3" in prompt and "4 bytes" in prompt
    shared.commit(proposal, **FOR_GOOD)
    kept = records(shared, proposal, "destroying")
    assert [(each["size"], each.get("content")) for each in kept] == [(5, None), (4, "1234"), (3, None)]
    assert kept[0]["sha256"] == hashlib.sha256(b"12345").hexdigest()


def test_no_file_content_reaches_a_claw(shared):
    plant(shared.files, {"a": "private words"})
    refused = refusal(-32002, shared.submit, target("edit", "a", edits=[{"old": "private wards", "new": ""}]))
    done = shared.commit(shared.submit(target("write", "a", content=""), reversible=False), **FOR_GOOD)
    assert "private words" not in json.dumps([refused.to_wire(), done])


def test_a_key_gives_the_original_for_ever(sentinel):
    plant(sentinel.files, {"a": "1"})
    plan = sentinel.plan(target("move", "a", "b"))

    def submit(sent):
        return sentinel.claw("proposal.submit", plan=sent, key="k\udcff")

    with ThreadPoolExecutor(4) as pool:
        first, *others = pool.map(submit, [plan] * 4)
    assert others == [first] * 3
    assert submit(plan | {"claw_id": "other"})["id"] != first["id"]
    done = sentinel.commit(first)
    sentinel.restart()
    assert submit(dict(reversed(plan.items()))) == done
    refusal(-32002, submit, plan | {"operation_type": "another"})
