"""After the approval: progress, aborting, and proposals that are stuck."""

import fcntl
import sys
from contextlib import contextmanager

import pytest

from tests.approver import slow_disk
from tests.approver.conftest import QUEUE
from tests.support import trees
from tests.support.instance import eventually, target

RUNNING = "`abort` rolls it back"
WAYS_OUT = "leave it as it is"


@pytest.fixture
def sentinel(idle):
    idle.start([sys.executable, slow_disk.__file__])
    return idle


@contextmanager
def held_up(path):
    with open(path) as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@pytest.fixture
def copying(sentinel):
    trees.plant(sentinel.files, dict.fromkeys("abcd", b"x" * (1 << 20)))
    return sentinel.submit(*[target("copy", name, "backup/") for name in "abcd"])


def hand_over(sentinel):
    trees.plant(sentinel.files, {"a": "1"})
    proposal = sentinel.submit(target("move", "a", "b"), target("import", "vault://x"), target("import", "vault://y"))
    return sentinel.settle(proposal)


def fail_half_way(sentinel, proposal):
    results = [{"index": 1, "status": "done"}, {"index": 2, "status": "failed", "error": "vault locked"}]
    sentinel.claw("proposal.report", id=proposal["id"], results=results)


def test_a_long_copy_shows_progress_and_can_be_aborted(sentinel, attach, copying):
    before = trees.portrait(sentinel.files)
    terminal = attach()
    terminal.asks()
    with held_up(sentinel.files / "b"):
        terminal.enter("I confirm")
        terminal.expect("[#####---------------]  25% 1.0 MiB of 4.0 MiB")
        terminal.answer("abort", RUNNING)
        terminal.answer("I confirm", "to abort it")
        eventually(lambda: sentinel.trail()[-1]["event"] == "resolution")
    terminal.expect("Rolled back", "the approver aborted it")
    assert trees.portrait(sentinel.files) == before


def test_an_abort_that_comes_too_late_approves_nothing_else(sentinel, attach, copying):
    following = sentinel.submit(target("mkdir", "next"))
    terminal = attach()
    terminal.asks()
    with held_up(sentinel.files / "b"):
        terminal.enter("I confirm")
        terminal.answer("abort", RUNNING)
        terminal.asks("to abort it")
    terminal.expect("Committed")
    terminal.answer("I confirm", "answers nothing")
    terminal.answer("quit")
    assert (terminal.exit_status(), sentinel.state(following)) == (0, "pending")


def test_a_run_that_is_left_unwatched_is_reported_when_it_ends(sentinel, attach, copying):
    terminal = attach()
    terminal.asks()
    with held_up(sentinel.files / "b"):
        terminal.enter("I confirm")
        terminal.answer("later", RUNNING)
        terminal.expect("4 changes, ~/files, just now, running", QUEUE)
    terminal.expect("Committed")


@pytest.mark.parametrize(("way", "told", "files"), [("keep", "Committed", "b"), ("rollback", "Rolled back", "a")])
def test_the_ways_out_of_awaiting_claw(sentinel, attach, way, told, files):
    proposal = hand_over(sentinel)
    terminal = attach()
    terminal.expect("is awaiting_claw", "import vault://x", "`keep` or `rollback`")
    terminal.answer("1", QUEUE)
    terminal.answer(way, WAYS_OUT)
    terminal.answer("no", "anything else goes back")
    terminal.answer(way, WAYS_OUT)
    assert sentinel.state(proposal) == "awaiting_claw"
    terminal.answer("I confirm", "anything else goes back")
    terminal.expect(told)
    assert trees.read(sentinel.files) == {files: "1"}


def test_a_failed_rollback_is_shown_on_attach_and_holds_up_nothing(sentinel, attach):
    fail_half_way(sentinel, stuck := hand_over(sentinel))
    sentinel.submit(target("mkdir", "d"))
    terminal = attach()
    terminal.expect("is rollback_failed", "Claw: vault locked", "`keep` or `rollback`", "[queue: 1 stuck]")
    terminal.answer("I confirm")
    terminal.answer("1", QUEUE)
    terminal.answer("rollback", WAYS_OUT)
    terminal.answer("I confirm", "anything else goes back")
    terminal.expect("Rolled back")
    assert sentinel.state(stuck) == "rolled_back"


def test_proposals_that_get_stuck_while_attached(sentinel, attach):
    terminal = attach()
    terminal.asks("No proposal is waiting")
    proposal = sentinel.submit(target("mkdir", "d"), target("import", "vault://x"), target("import", "vault://y"))
    terminal.answer("I confirm")
    terminal.expect("is awaiting_claw", "stuck: awaiting_claw")
    fail_half_way(sentinel, proposal)
    terminal.expect("is rollback_failed", "stuck: rollback_failed")


def test_confirming_a_stale_plan_touches_nothing(sentinel, attach):
    trees.plant(sentinel.files, {"a": "1"})
    sentinel.submit(target("delete", "a"))
    terminal = attach()
    terminal.asks()
    trees.plant(sentinel.files, {"a": "edited"})
    terminal.enter("I confirm")
    terminal.expect("is stale, so nothing was changed: ~/files/a")
    assert trees.read(sentinel.files) == {"a": "edited"}
