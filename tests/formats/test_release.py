"""Instances that the earlier releases write here and now, from the repository's history.

A recording cannot show these things: a fingerprint holds ctimes and a journal inode numbers, which no archive keeps.
"""

import os
import signal
import sqlite3
import sys
from contextlib import closing
from itertools import count

import pytest

from sentinel.proposals.instance import make_private_folder
from sentinel.store.database import FORMAT, Database
from sentinel.store.store import Store
from sentinel_client import DaemonUnavailable
from tests.support.instance import target
from tests.support.trees import plant, portrait, read, timeless
from tests.torture.scenarios import released_actions


def every_old_action(instance):
    targets = released_actions(instance.files / "there")
    return [each for each in targets if each["action"] not in ("link", "touch") and "xattrs" not in each]


def verified(instance):
    return instance.run("sentinel", "audit", "verify").returncode == 0


def test_its_pending_plans_run_as_briefed_or_go_stale(released):
    plant(released.files, {"touched": "1", "secret": "2"})
    before, every = portrait(released.files), every_old_action(released)
    released.undo(released.apply(*every))
    after = released.apply(*every), timeless(portrait(released.files))
    released.undo(after[0])
    binary = [target("create", "binary", content_base64="AP8="), target("copy", "binary", "twin")]
    sent = {"plan": released.plan(*every), "key": "once"}
    waiting = released.claw("proposal.submit", **sent)
    for_good = released.submit(
        *binary, target("delete", "secret", reversible=False), target("import", "v", content="x")
    )
    edit = released.submit(target("edit", "touched", edits=[{"old": "1", "new": "2"}]))
    released.restart()

    assert released.claw("proposal.submit", **sent).items() >= waiting.items()
    assert timeless(portrait(released.files)) == timeless(before)
    released.commit(waiting)
    assert timeless(portrait(released.files)) == after[1]
    released.undo(waiting)
    assert timeless(portrait(released.files)) == timeless(before)
    assert released.settle(for_good, irreversible_phrase="delete permanently")["state"] == "awaiting_claw"
    assert (released.files / "twin").read_bytes() == b"\0\xff" and not (released.files / "secret").exists()
    plant(released.files, {"touched": "1 and more"})
    # Format 1 briefed an edit on the whole file. Since then, it stands for as long as its passages do.
    assert released.settle(edit)["state"] == ("stale" if released.stored_format == 1 else "committed")
    assert verified(released)


def test_what_it_ran_and_undid_can_be_taken_back(released):
    before = timeless(portrait(released.files))
    done = released.apply(*every_old_action(released))
    after = timeless(portrait(released.files))
    undo = released.undo(done)
    released.restart()
    redo = released.undo(undo)
    assert timeless(portrait(released.files)) == after
    assert "+written" in released.run("sentinel", "diff", redo["id"]).stdout
    released.commit(released.approver("proposal.undo", since=done["created_at"]))
    assert timeless(portrait(released.files)) == before and verified(released)


def test_its_pending_restore_and_purge_run_and_its_undo_can_be_asked_for_again(released):
    written, deleted = released.apply(target("write", "notes", content="new")), released.apply(target("delete", "old"))
    undo = released.claw("proposal.undo", id=written["id"])
    waiting = [
        released.approver("sentinel.restore", path=str(released.files / "old/one")),
        released.approver("sentinel.purge", ids=[deleted["id"]]),
    ]
    released.restart()
    assert "ask for it again" in released.wait(undo)["reason"] and released.trail()[-1]["state"] == "stale"
    for proposal in waiting:
        released.commit(proposal, irreversible_phrase="delete permanently")
    released.undo(written)
    assert verified(released)
    assert [read(released.files)[name] for name in ("notes", "old/one")] == ["notes as it was\n", "old/one as it was\n"]


@pytest.mark.parametrize("rename", [0, 9, 24, 36])
def test_its_interrupted_plan_is_rolled_back(released, rename):
    first, earlier = portrait(released.files), released.apply(target("write", "notes", content="earlier"))
    before = portrait(released.files)
    proposal = released.submit(*every_old_action(released))
    (released.home / "die-at").write_text(str(rename))
    with pytest.raises(DaemonUnavailable):
        released.settle(proposal)
    assert released.daemon.wait() == -signal.SIGKILL and portrait(released.files) != before
    released.start()
    assert (released.state(proposal), portrait(released.files)) == ("rolled_back", before)
    released.undo(earlier)
    assert timeless(portrait(released.files)) == timeless(first) and verified(released)


def test_a_kill_at_any_point_of_the_migration_loses_nothing(released):
    waiting = [released.submit(target("create", name, content=name * 5000)) for name in ("one", "two")]
    released.kill()

    def stored():
        with closing(sqlite3.connect(released.places.store)) as store:
            return store.execute("PRAGMA user_version").fetchone()[0], list(store.iterdump())

    def migrate_until(calls):
        def watch(_frame, event, function):
            if event == "c_return" and function.__name__ in ("execute", "executemany", "commit", "write", "fsync"):
                next(calls, None) is None and os.kill(os.getpid(), signal.SIGKILL)

        make_private_folder(released.places)
        sys.setprofile(watch)
        Store(released.places, Database(released.places.store))

    old = stored()
    for calls in count():
        if not (child := os.fork()):
            try:
                migrate_until(iter(range(calls)))
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == signal.SIGKILL
        if (now := stored())[0] == FORMAT:
            break
        assert now == old
    assert calls > 10
    released.start()
    for proposal in waiting:
        released.commit(proposal)
    assert read(released.files)["two"] == "two" * 5000 and verified(released)


def test_a_persons_undo_is_not_taken_for_the_claws(released):
    done = [released.apply(target("mkdir", f"new {name}"), operation_type="undo") for name in "xy"]
    undos = [
        ask("proposal.undo", id=each["id"]) for ask, each in zip((released.claw, released.approver), done, strict=True)
    ]
    released.restart()
    marks = [released.claw("proposal.get", id=each["id"]).get("by_person") for each in (*done, *undos)]
    assert marks == [None, None, None, True]
