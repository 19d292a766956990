"""What a plan's author saw must still hold, and nobody else may be writing what a draft replaces."""

import subprocess
from subprocess import PIPE

import pytest

from sentinel_client import Conflict, InvalidParams, NotPermitted
from tests.support.clocks import next_tick
from tests.support.instance import AS_A_USER, target
from tests.support.trees import plant, read

WRITE = target("write", "f", content="new")


def seen(path):
    return [path.name, path.lstat().st_ino, path.lstat().st_ctime_ns]


def save_by_rename(files):
    plant(files, {"saved": "old"})
    (files / "saved").rename(files / "f")


MEANWHILE = {
    "edited": lambda files: plant(files, {"f": "own"}),
    "replaced": save_by_rename,
    "made private": lambda files: (files / "f").chmod(0o600),
    "deleted": lambda files: (files / "f").unlink(),
    "another appeared": lambda files: plant(files, {"absent": ""}),
}


@pytest.mark.parametrize("case", MEANWHILE)
def test_a_change_before_the_submission_is_refused(shared, case):
    plant(shared.files, {"f": "old"})
    expect = [seen(shared.files / "f"), ["absent", 0, 0]]
    assert shared.claw("proposal.preview", plan=shared.plan(WRITE, expect=expect))
    next_tick()
    MEANWHILE[case](shared.files)
    with pytest.raises(Conflict, match=r"changed since the plan was made: ~/files/(f|absent)$"):
        shared.submit(WRITE, expect=expect)


def test_a_change_after_the_submission_makes_it_stale(shared):
    plant(shared.files, {"f": "old"})
    proposal = shared.submit(WRITE, expect=[seen(shared.files / "f")])
    plant(shared.files, {"f": "own"})
    assert (shared.settle(proposal)["state"], read(shared.files)) == ("stale", {"f": "own"})


def test_it_tells_nothing_of_what_the_gate_denies(shared):
    shared.configure('[claws.tidy]\ndeny = ["secret"]')
    with pytest.raises(NotPermitted):
        shared.submit(WRITE, expect=[["secret", 0, 0]])


@pytest.mark.parametrize("fields", [{"expect": {}}, {"expect": [["f", 1]]}, {"expect": [["", 0, 0]]}, {"umask": "9"}])
def test_malformed_fields_are_named(shared, fields):
    with pytest.raises(InvalidParams, match=next(iter(fields))):
        shared.submit(WRITE, **fields)


@pytest.mark.parametrize("operation", [target("write", "d/log", content="new"), target("delete", "d")])
def test_a_file_that_was_opened_for_writing_while_a_draft_waited(shared, operation):
    """Its writer would go on writing to the displaced file."""
    plant(shared.files, {"d/log": "old"})
    proposal = shared.submit(operation, draft={"commands": ["tidy"]})
    writing = ["sh", "-c", "exec 3>>d/log; echo; exec cat"]
    with subprocess.Popen([*AS_A_USER, *writing], cwd=shared.files, stdin=PIPE, stdout=PIPE) as writer:
        writer.stdout.readline()
        outcome = shared.settle(proposal)
    assert (outcome["state"], read(shared.files)) == ("stale", {"d/log": "old"})
    assert "d/log is open for writing in" in outcome["reason"] and f"(pid {writer.pid})" in outcome["reason"]
    with (shared.files / "d/log").open():  # a reader is no obstacle
        shared.apply(operation, draft={"commands": ["tidy"]})
