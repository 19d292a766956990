"""Undo, restore and purge."""

import os

import pytest

from sentinel_client import Conflict, WrongState
from tests.history.support import tree
from tests.support.instance import target
from tests.support.trees import plant, read

FOR_GOOD = {"irreversible_phrase": "delete permanently"}


def restore(sentinel, name, **params):
    return sentinel.approver("sentinel.restore", path=str(sentinel.files / name), **params)


def retained(sentinel):
    return sentinel.claw("sentinel.status")["retained_bytes"]


def holders(sentinel, content):
    return [path for path in sentinel.home.rglob("*") if path.is_file() and content in path.read_bytes()]


def test_undo_piece_by_piece_ends_with_the_first_tree(sentinel):
    plant(sentinel.files, {"a": "1", "b": "2", "c": "3"})
    before = tree(sentinel.files)
    outcome = sentinel.apply(target("move", "a", "x/y/"), target("move", "b", "x/y/"), target("delete", "c"))
    sentinel.undo(outcome, only=[0])
    assert read(sentinel.files) == {"a": "1", "x/y/b": "2"}
    with pytest.raises(Conflict, match="already been undone"):
        sentinel.undo(outcome, only=[0])
    rest = sentinel.undo(outcome)
    with pytest.raises(Conflict, match=f"has already been undone, by {rest['id'][:8]}$") as refusal:
        sentinel.undo(outcome)
    assert refusal.value.problems == []
    assert (tree(sentinel.files), retained(sentinel)) == (before, 0)


def test_without_an_id_the_plan_that_ran_last_is_meant(sentinel):
    waiting = sentinel.submit(target("create", "last"))
    sentinel.apply(target("create", "first"))
    sentinel.commit(waiting)
    assert sentinel.run("sentinel", "undo", "--no-wait").returncode == 0
    sentinel.commit(sentinel.next_pending())
    assert read(sentinel.files) == {"first": ""}


def test_a_swap_is_not_undone_twice(sentinel):
    plant(sentinel.files, {"a": "1", "b": "2"})
    outcome = sentinel.apply(target("move", "a", "t"), target("move", "b", "a"), target("move", "t", "b"))
    first, second = (sentinel.claw("proposal.undo", id=outcome["id"]) for _ in range(2))
    sentinel.commit(first)
    assert sentinel.settle(second)["state"] == "stale"
    sentinel.undo(first)
    sentinel.undo(outcome)
    assert read(sentinel.files) == {"a": "1", "b": "2"}


@pytest.mark.parametrize(
    ("operation", "later"),
    [
        (target("write", "f", content="claw"), {"f": "mine"}),
        (target("delete", "f"), {"f": "mine"}),
        (target("move", "f", "g"), {"f": "mine"}),
        (target("mkdir", "d"), {"d/mine": "mine"}),
        (target("append", "f", content="+"), {"f": "old+mine"}),
    ],
    ids=lambda value: value.get("action", ""),
)
def test_undo_never_destroys_later_work(sentinel, operation, later):
    plant(sentinel.files, {"f": "old"})
    outcome = sentinel.apply(operation)
    waiting = sentinel.claw("proposal.undo", id=outcome["id"])
    ((name, _),) = later.items()
    mtime = (sentinel.files / name).stat().st_mtime_ns if (sentinel.files / name).exists() else 0
    plant(sentinel.files, later)
    os.utime(sentinel.files / name, ns=(mtime, mtime))
    before = tree(sentinel.files)
    with pytest.raises(Conflict, match=f"files/{name}"):
        sentinel.claw("proposal.undo", id=outcome["id"])
    assert (sentinel.settle(waiting)["state"], tree(sentinel.files)) == ("stale", before)


def test_plans_are_undone_in_reverse_across_a_restart(sentinel):
    plant(sentinel.files, {"d/f": "1"})
    before = tree(sentinel.files)
    outcomes = [
        sentinel.apply(each)
        for each in (target("write", "d/f", content="2"), target("move", "d", "e"), target("delete", "e"))
    ]
    sentinel.restart()
    for outcome in reversed(outcomes):
        sentinel.undo(outcome)
    assert tree(sentinel.files) == before


def test_only_the_reversible_part_of_a_committed_plan_is_undone(sentinel):
    plant(sentinel.files, {"a": "1", "b": "2"})
    proposal = sentinel.submit(target("delete", "a"), target("delete", "b", reversible=False))
    with pytest.raises(WrongState):
        sentinel.undo(proposal)
    sentinel.commit(proposal, **FOR_GOOD)
    with pytest.raises(Conflict, match="irreversibly"):
        sentinel.undo(proposal, only=[1])
    sentinel.undo(proposal)
    assert read(sentinel.files) == {"a": "1"}


def test_part_of_an_undo_never_takes_another_file_of_the_same_name(sentinel):
    plant(sentinel.files, {"a": "1", "c": "2"})
    outcome = sentinel.apply(target("move", "a", "x"), target("move", "x", "y"), target("move", "c", "x"))
    with pytest.raises(Conflict, match="taken away by operation 1"):
        sentinel.undo(outcome, only=[0])
    with pytest.raises(Conflict, match="depends on a skipped operation"):
        sentinel.decide(sentinel.claw("proposal.undo", id=outcome["id"]), skip=[0, 1])
    sentinel.undo(outcome, only=[2])
    sentinel.undo(outcome, only=[0, 1])
    assert read(sentinel.files) == {"a": "1", "c": "2"}


def test_a_refused_undo_numbers_operations_as_the_plan_did(sentinel):
    outcome = sentinel.apply(*(target("create", name) for name in "abc"))
    plant(sentinel.files, {"a": "mine"})
    with pytest.raises(Conflict, match="target 0: ~/files/a holds later work"):
        sentinel.undo(outcome)


def test_an_undo_is_briefed_by_what_it_will_do(sentinel):
    plant(sentinel.files, {"a": "1", "b": "2"})
    redo = sentinel.undo(sentinel.undo(sentinel.apply(target("move", "a", "b", overwrite=True))))
    assert "Overwrite 1 file: ~/files/b" in redo["summary"]
    append = sentinel.submit(target("append", "log", content="+"))
    plant(sentinel.files, {"log": "mine"})
    assert "Revert 1 file" in sentinel.undo(sentinel.commit(append))["summary"]


def test_the_mode_of_a_folder_that_holds_the_instance_comes_back(sentinel):
    mode = sentinel.home.stat().st_mode
    sentinel.undo(sentinel.apply(target("chmod", "~", mode="710")))
    assert sentinel.home.stat().st_mode == mode


def test_restore_one_file_of_a_deleted_folder(sentinel):
    plant(sentinel.files, {"d/sub/wanted": "1", "d/other": "2"})
    wanted = tree(sentinel.files)["d/sub/wanted"]
    sentinel.apply(target("delete", "d"))
    sentinel.commit(restore(sentinel, "d/sub/wanted"))
    assert (list(read(sentinel.files)), tree(sentinel.files)["d/sub/wanted"]) == (["d/sub/wanted"], wanted)
    with pytest.raises(Conflict, match="no earlier version"):
        restore(sentinel, "d/never")


def test_restore_picks_a_version_and_spares_later_work(sentinel):
    plant(sentinel.files, {"f": "first"})
    earliest = sentinel.apply(target("write", "f", content="second"))
    sentinel.apply(target("write", "f", content="third"))
    restored = sentinel.commit(restore(sentinel, "f"))
    assert read(sentinel.files) == {"f": "second"}
    sentinel.undo(restored)
    plant(sentinel.files, {"f": "mine"})
    with pytest.raises(Conflict, match="later work"):
        restore(sentinel, "f")
    sentinel.commit(restore(sentinel, "f", to=f"{sentinel.files}/old/", from_id=earliest["id"]))
    assert read(sentinel.files) == {"f": "mine", "old/f": "first"}


def test_purge_leaves_no_copy_anywhere(sentinel):
    secret = "a secret of some length " * 500
    sentinel.apply(target("create", "d/f", content=secret))
    (sentinel.files / "d").chmod(0o555)
    outcome = sentinel.apply(target("delete", "d"))
    assert "Kept for undo: 11.7 KiB" in outcome["summary"] and retained(sentinel) == 2 * len(secret)  # and its text
    with pytest.raises(Conflict, match="nothing to purge"):
        sentinel.approver("sentinel.purge", older_than_days=1)
    assert sentinel.settle(sentinel.approver("sentinel.purge", older_than_days=0))["state"] == "denied"
    assert retained(sentinel) == 2 * len(secret)

    sentinel.commit(sentinel.approver("sentinel.purge", ids=[outcome["id"]]), **FOR_GOOD)
    assert (retained(sentinel), holders(sentinel, secret[:100].encode())) == (0, [])
    with pytest.raises(Conflict, match="no longer kept"):
        sentinel.undo(outcome)


def test_what_was_purged_while_its_disk_was_away_is_not_used_again(mount, sentinel):
    stick = mount("ext4")
    plant(stick.path, {"f": "old"})
    outcome = sentinel.apply(target("write", stick.path / "f", content="new"))
    waiting = sentinel.claw("proposal.undo", id=outcome["id"])
    sentinel.restart()  # it has let go of the disk
    stick.unmount()
    sentinel.commit(sentinel.approver("sentinel.purge", ids=[outcome["id"]]), **FOR_GOOD)
    stick.mount()
    with pytest.raises(Conflict, match="it was purged"):
        sentinel.undo(outcome)
    assert (sentinel.settle(waiting)["state"], read(stick.path)) == ("stale", {"f": "new"})


@pytest.mark.skipif(os.geteuid() != 0, reason="giving a folder away needs root")
def test_a_purge_that_could_not_finish_is_refused(sentinel):
    plant(sentinel.files, {"d/theirs/f": "1"})
    os.chown(sentinel.files / "d/theirs", 1234, 1234)
    outcome = sentinel.apply(target("delete", "d"))
    with pytest.raises(Conflict, match=r"no permission to remove .*/theirs"):
        sentinel.approver("sentinel.purge", ids=[outcome["id"]])


def test_a_purge_does_not_take_what_an_undo_has_put_in_its_place(sentinel):
    plant(sentinel.files, {"f": "old"})
    outcome = sentinel.apply(target("write", "f", content="new"))
    purge = sentinel.approver("sentinel.purge", ids=[outcome["id"]])
    undo = sentinel.undo(outcome)
    assert sentinel.settle(purge, **FOR_GOOD)["state"] == "stale"
    sentinel.undo(undo)
    assert read(sentinel.files) == {"f": "new"}


def test_a_persons_undo_is_not_briefed_as_a_claws(shared):
    back = shared.commit(shared.approver("proposal.undo", id=shared.apply(target("create", "f"))["id"]))
    assert " of Tidy Claw takes" in back["summary"]
    again = shared.approver("proposal.undo", id=back["id"])
    for summary in (again["summary"], shared.approver("proposal.review", id=again["id"])["summary"]):
        assert summary.startswith(f"Undoing your own undo {back['id'][:8]} takes 1 change:")
    shared.commit(again)
