"""Operations that the Claw performs, its reports, and a person's ways out."""

import json

import pytest

from tests.daemon.peer import refusal
from tests.support.instance import target
from tests.support.trees import read

TARGETS = [target("create", "a"), target("import", "vault://one"), target("Publish", "../two", executor="claw")]


@pytest.fixture
def handed(shared):
    return shared.settle(shared.submit(*TARGETS))


def report(instance, proposal, *statuses):
    results = [{"index": index, "status": status} for index, status in enumerate(statuses, 1)]
    return instance.claw("proposal.report", id=proposal["id"], results=results)


def test_they_are_handed_over_after_sentinels_own(shared, handed):
    assert handed["state"] == "awaiting_claw" and "Sentinel cannot undo" in handed["summary"]
    assert [each["status"] for each in handed["operations"]] == ["done", "handed_over", "handed_over"]
    assert (handed["operations"][2]["action"], handed["operations"][2]["path"]) == ("Publish", "../two")
    shared.apply(target("create", "meanwhile"))
    refusal(-32004, shared.claw, "proposal.withdraw", id=handed["id"])


@pytest.mark.parametrize(
    ("statuses", "state", "files"),
    [
        (("done", "done"), "committed", {"a": ""}),
        (("rolled_back", "failed"), "rolled_back", {}),
        (("not_run", "not_run"), "rolled_back", {}),
        (("done", "failed"), "rollback_failed", {}),
    ],
)
def test_the_report_decides_and_may_be_repeated(shared, handed, statuses, state, files):
    outcome = report(shared, handed, *statuses)
    assert (outcome["state"], read(shared.files)) == (state, files)
    assert report(shared, handed, *statuses) == outcome
    refusal(-32004, report, shared, handed, "failed", "failed")


def test_a_report_covers_exactly_what_was_handed_over(shared, handed):
    refusal(-32602, report, shared, handed, "done")
    refusal(-32602, report, shared, handed, "done", "done", "done")
    refusal(-32602, report, shared, handed, "done", "finished")
    refusal(-32004, report, shared, shared.submit(*TARGETS[1:]), "done", "done")
    assert shared.state(handed) == "awaiting_claw"


def test_a_rollback_has_a_record_of_its_own(shared, handed):
    report(shared, handed, "rolled_back", "failed")
    record = json.loads(shared.places.rollback_log.read_bytes().splitlines()[-1])
    assert (record["proposal_id"], record["claw_id"]) == (handed["id"], "tidy") and record["timestamp"]
    lists = [[each["index"] for each in record[name]] for name in ("succeeded", "failed", "rolled_back")]
    assert lists == [[0, 1], [2], [1, 0]]


@pytest.mark.parametrize(
    ("outcome", "state", "files"), [("keep", "committed", {"a": ""}), ("rollback", "rolled_back", {})]
)
def test_a_person_settles_what_a_claw_left(shared, handed, outcome, state, files):
    refusal(-32602, shared.resolve, handed, outcome, "yes")
    assert (shared.resolve(handed, outcome)["state"], read(shared.files)) == (state, files)
    assert [each["outcome"] for each in shared.trail() if each["event"] == "resolution"][-1] == outcome
    refusal(-32004, shared.resolve, handed, outcome)


@pytest.mark.parametrize(("outcome", "state"), [("keep", "committed"), ("rollback", "rolled_back")])
def test_a_person_settles_a_failed_rollback(shared, handed, outcome, state):
    report(shared, handed, "done", "failed")
    assert shared.resolve(handed, outcome)["state"] == state


def test_the_wait_for_a_report_outlives_the_daemon(sentinel):
    handed = sentinel.settle(sentinel.submit(*TARGETS))
    sentinel.restart()
    assert sentinel.wait(handed) == handed
    assert (report(sentinel, handed, "failed", "not_run")["state"], read(sentinel.files)) == ("rolled_back", {})
