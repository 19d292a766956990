"""Every test runs against both faces, and against the async one with plain and with async callbacks."""

import inspect
import threading
from concurrent.futures import Future
from functools import partial
from pathlib import Path

import anyio
import pytest

from sentinel_client import (
    AsyncClaw,
    Claw,
    Conflict,
    DaemonUnavailable,
    InvalidParams,
    NotPermitted,
    UnknownProposal,
    WrongState,
)
from tests.sdk.relay import Relay
from tests.support.instance import eventually, target
from tests.support.trees import plant, read

IMPORTS = [target("import", f"vault://{name}") for name in "xyz"]


def in_background(function, *arguments, **options):
    """A daemon thread, since a Claw whose test has failed waits for ever."""
    future = Future()

    def work():
        try:
            future.set_result(function(*arguments, **options))
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def as_async(callback):
    async def later(argument):
        await anyio.lowlevel.checkpoint()
        callback(argument)

    return later


class Awaited:
    """An AsyncClaw that is called like a Claw."""

    def __init__(self, wrap, *arguments):
        self._wrap, self._claw = wrap, AsyncClaw(*arguments)

    def __getattr__(self, name):
        def call(*arguments, **options):
            options = {key: self._wrap(value) if callable(value) else value for key, value in options.items()}
            return anyio.run(partial(getattr(self._claw, name), *arguments, **options))

        return call


@pytest.fixture(
    params=[Claw, partial(Awaited, lambda callback: callback), partial(Awaited, as_async)],
    ids=["blocking", "async", "async callbacks"],
)
def face(request):
    return request.param


@pytest.fixture
def claw(face, idle, monkeypatch):
    monkeypatch.chdir(idle.files)
    return face("tidy", idle.places.home)


def statuses(proposal):
    return [operation["status"] for operation in proposal["operations"]]


def failing_at(calls, *bad):
    def callback(operation):
        if operation["path"][-1] in bad:
            raise OSError("the vault is locked")
        calls.append(operation["path"][-1])

    return callback


def test_proposing_and_following(sentinel, claw):
    plant(sentinel.files, {"a": "1", "c": "2"})
    events = []
    targets = [{"action": "move", "path": Path("a"), "destination": "b\udcff"}, target("delete", "c")]
    outcome = in_background(claw.propose, "tidy", targets, on_event=events.append)
    eventually(lambda: events)
    sentinel.decide(sentinel.next_pending(), skip=[1])
    assert (outcome.result(60)["state"], statuses(outcome.result())) == ("committed", ["done", "skipped"])
    assert read(sentinel.files) == {"b\udcff": "1", "c": "2"}
    assert (events[0]["state"], events[-1]["state"], events[-1]["done"]) == ("pending", "committed", 1)
    assert {each["index"]: each["status"] for event in events for each in event["operations"]} == {
        0: "done",
        1: "skipped",
    }


def test_the_single_calls(sentinel, claw):
    targets = [target("mkdir", "a"), target("mkdir", "b")]
    assert "cannot be undone" in claw.preview("tidy", targets, reversible=False)
    proposal = claw.submit("tidy", targets, key="k")
    assert claw.submit("tidy", targets, key="k") == claw.get(proposal["id"]) == proposal
    sentinel.decide(proposal)
    assert claw.wait(proposal["id"])["state"] == "committed"
    assert claw.withdraw(claw.undo(proposal["id"])["id"])["state"] == "withdrawn"
    sentinel.commit(claw.undo(proposal["id"], only=[1]))
    assert read(sentinel.files) == {"a/": None}

    with pytest.raises(Conflict) as refusal:
        claw.propose("tidy", [target("delete", "x"), target("delete", "a"), target("delete", "y")])
    assert [problem["index"] for problem in refusal.value.problems] == [0, 2]
    for error, attempt in (
        (InvalidParams, lambda: claw.submit("tidy", [target("shred", "a")])),
        (InvalidParams, lambda: claw.undo(proposal["id"], only=[])),
        (NotPermitted, lambda: claw.submit("tidy", [target("delete", sentinel.places.store)])),
        (UnknownProposal, lambda: claw.wait("nothing")),
        (WrongState, lambda: claw.withdraw(proposal["id"])),
    ):
        with pytest.raises(error):
            attempt()


def test_lost_answers_and_restarts_neither_submit_nor_perform_twice(sentinel, face):
    done = []
    with Relay(sentinel, loses={"proposal.submit", "proposal.report"}) as relay:
        outcome = in_background(face("tidy", relay.home).propose, "file", IMPORTS, do=failing_at(done))
        eventually(lambda: "proposal.wait" in relay.calls)
        sentinel.restart()
        sentinel.decide(sentinel.next_pending())
        assert outcome.result(60)["state"] == "committed"
    assert relay.calls.count("proposal.submit") == relay.calls.count("proposal.report") == 2
    assert (len(sentinel.approver("proposal.list")["proposals"]), done) == (1, ["x", "y", "z"])


def test_only_what_was_approved_is_performed(sentinel, claw):
    done = []
    for phrase, state, expected in (("no", "denied", []), ("I confirm", "committed", ["x", "z"])):
        outcome = in_background(claw.propose, "file", IMPORTS, do=failing_at(done))
        sentinel.decide(sentinel.next_pending(), phrase, skip=[1], reason="not y")
        assert (outcome.result(60)["state"], outcome.result()["reason"], done) == (state, "not y", expected)


def test_a_failure_undoes_both_sides_last_first(sentinel, claw):
    plant(sentinel.files, {"a": "1"})
    undone = []
    targets = [target("move", "a", "b"), *IMPORTS, target("import", "vault://w")]
    outcome = in_background(claw.propose, "file", targets, do=failing_at([], "z"), undo=failing_at(undone))
    sentinel.decide(sentinel.next_pending())
    assert (outcome.result(60)["state"], undone, read(sentinel.files)) == ("rolled_back", ["y", "x"], {"a": "1"})
    assert statuses(outcome.result()) == ["rolled_back"] * 3 + ["failed", "not_run"]
    assert outcome.result()["operations"][3]["error"] == "the vault is locked"


def test_what_cannot_be_undone_is_named(sentinel, claw):
    undone = []
    for undo in (None, failing_at(undone, "y")):
        outcome = in_background(claw.propose, "file", IMPORTS, do=failing_at([], "z"), undo=undo)
        sentinel.decide(sentinel.next_pending())
        assert (outcome.result(60)["state"], undone) == ("rollback_failed", [])
    assert "could not be undone: the vault is locked" in outcome.result()["operations"][1]["error"]


def test_without_callbacks_the_claw_reports_by_itself(sentinel, claw):
    outcome = in_background(claw.propose, "file", IMPORTS[:1])
    sentinel.decide(sentinel.next_pending())
    assert (outcome.result(60)["state"], statuses(outcome.result())) == ("awaiting_claw", ["handed_over"])
    assert claw.report(outcome.result()["id"], [{"index": 0, "status": "done"}])["state"] == "committed"


def test_without_a_daemon_it_says_how_to_start_one(claw):
    with pytest.raises(DaemonUnavailable, match="sentinel serve"):
        claw.propose("tidy", [target("mkdir", "d")])


def test_an_async_callback_that_never_ran_is_not_reported_as_done(sentinel):
    unstarted = anyio.sleep(0)
    outcome = in_background(Claw("tidy", sentinel.places.home).propose, "file", IMPORTS, do=lambda _: unstarted)
    sentinel.decide(sentinel.next_pending())
    assert (outcome.result(60)["state"], "AsyncClaw" in outcome.result()["operations"][0]["error"]) == (
        "rolled_back",
        True,
    )
    unstarted.close()


@pytest.mark.anyio
async def test_cancelling_a_wait_withdraws_nothing(sentinel):
    claw = AsyncClaw("tidy", sentinel.places.home)
    with anyio.CancelScope() as scope:
        await claw.propose("tidy", [target("mkdir", sentinel.files / "d")], on_event=lambda _: scope.cancel())
    assert scope.cancelled_caught
    assert (await claw.get(sentinel.next_pending()["id"]))["state"] == "pending"


def test_the_faces_have_the_same_methods():
    def methods(face):
        return {name: inspect.signature(method) for name, method in inspect.getmembers(face, inspect.isfunction)}

    assert methods(Claw) == methods(AsyncClaw)


@pytest.mark.parametrize(
    ("outcome", "state", "undone"), [("keep", "committed", ""), ("rollback", "rolled_back", "zyx")]
)
def test_a_person_resolves_it_while_the_claw_works(sentinel, claw, outcome, state, undone):
    calls = []

    def do(operation):
        if operation["path"].endswith("y"):
            sentinel.resolve(proposal, outcome)

    result = in_background(claw.propose, "tidy", IMPORTS, do=do, undo=failing_at(calls))
    proposal = sentinel.next_pending()
    sentinel.decide(proposal)
    assert (result.result(60)["state"], "".join(calls)) == (state, undone)


def test_a_resolution_that_the_claw_cannot_follow_is_raised(sentinel, claw):
    def do(operation):
        sentinel.resolve(proposal, "rollback")

    result = in_background(claw.propose, "tidy", IMPORTS[:1], do=do)
    proposal = sentinel.next_pending()
    sentinel.decide(proposal)
    with pytest.raises(WrongState, match="as rolled_back, but operation 0 is done"):
        result.result(60)


def test_bytes_are_refused_with_a_hint(sentinel, claw):
    with pytest.raises(InvalidParams, match="content_base64"):
        claw.submit("tidy", [target("create", "f", content=b"1")])


def test_absolute_paths_need_no_current_folder(sentinel, claw):
    sentinel.files.rmdir()
    assert claw.submit("tidy", [target("mkdir", "~/d")])["state"] == "pending"
