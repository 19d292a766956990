"""Rolling back among other programs' changes."""

import shutil

import pytest

from tests.support.instance import target
from tests.support.trees import plant, portrait, read, timeless


def hand_over(sentinel, *targets):
    return sentinel.settle(sentinel.submit(*targets, target("import", "vault://x")))


def fail(sentinel, proposal):
    results = [{"index": proposal["operation_count"] - 1, "status": "failed"}]
    return sentinel.claw("proposal.report", id=proposal["id"], results=results)


def test_a_lost_permission_rolls_back_what_came_before(sentinel):
    plant(sentinel.files, {"a": "1", "log": "1", "d/b": "2"})
    proposal = sentinel.submit(
        target("move", "a", "x/y/"), target("append", "log", content="2"), target("delete", "d/b"), target("mkdir", "z")
    )
    (sentinel.files / "d").chmod(0o555)
    before = portrait(sentinel.files)
    outcome = sentinel.settle(proposal)
    assert [each["status"] for each in outcome["operations"]] == ["rolled_back", "rolled_back", "failed", "not_run"]
    assert "d/b: Permission denied" in outcome["reason"]
    assert (portrait(sentinel.files), list(sentinel.places.area.iterdir())) == (before, [])


@pytest.mark.parametrize(
    ("operation", "later"),
    [
        (target("write", "f", content="claw"), {"f": "mine"}),
        (target("create", "new", content="claw"), {"new": "mine"}),
        (target("copy", "d", "e"), {"e/mine": "mine"}),
        (target("mkdir", "e"), {"e/mine": "mine"}),
        (target("delete", "f"), {"f": "mine"}),
        (target("move", "f", "g"), {"f": "mine"}),
        (target("append", "f", content="+claw"), {"f": "old+claw+mine"}),
    ],
    ids=lambda value: value.get("action", ""),
)
def test_later_work_stops_a_rollback_and_is_kept(sentinel, operation, later):
    plant(sentinel.files, {"f": "old", "d/g": "1"})
    proposal = hand_over(sentinel, operation)
    plant(sentinel.files, later)
    before = portrait(sentinel.files)
    outcome = fail(sentinel, proposal)
    assert (outcome["state"], outcome["operations"][0]["status"]) == ("rollback_failed", "rollback_failed")
    assert next(iter(later)) in outcome["reason"] and "sentinel/kept" in outcome["reason"]
    sentinel.restart()
    assert sentinel.resolve(proposal, "keep")["state"] == "committed"
    assert portrait(sentinel.files) == before


@pytest.mark.parametrize(
    ("operation", "later"),
    [
        (target("create", "d/new"), [target("move", "d", "e")]),
        (target("chmod", "d/g", mode="777"), [target("move", "d", "e")]),
        (target("chmod", "f", mode="600"), [target("move", "f", "g"), target("create", "f", mode="600")]),
        (target("append", "f", content="+claw"), [target("edit", "f", edits=[{"old": "old", "new": ""}])]),
        (target("move", "f", "g"), [target("move", "g", "h"), target("move", "d/g", "g")]),
        (target("move", "f", "g"), [target("move", "g", "h"), target("create", "f")]),
        (target("copy", "f", "g"), [target("move", "f", "g", overwrite=True)]),
    ],
)
def test_a_rollback_notices_what_a_later_plan_has_carried_off(sentinel, operation, later):
    plant(sentinel.files, {"f": "old", "d/g": "1"})
    first = portrait(sentinel.files)
    proposal, second = hand_over(sentinel, operation), sentinel.apply(*later)
    before = portrait(sentinel.files)
    outcome = fail(sentinel, proposal)
    assert (outcome["state"], portrait(sentinel.files)) == ("rollback_failed", before)
    assert "moved or replaced by something else" in outcome["reason"]
    sentinel.undo(second)
    assert sentinel.resolve(proposal, "rollback")["state"] == "rolled_back"
    assert timeless(portrait(sentinel.files)) == timeless(first)  # the undo in between has renewed times


def test_removing_what_the_plan_made_does_not_stop_its_rollback(sentinel):
    plant(sentinel.files, {"a": "1"})
    made = [target("create", "new/f"), target("chmod", "new/f", mode="700")]
    proposal = hand_over(sentinel, target("move", "a", "b"), *made)
    shutil.rmtree(sentinel.files / "new")
    assert (fail(sentinel, proposal)["state"], read(sentinel.files)) == ("rolled_back", {"a": "1"})


def test_the_setuid_that_an_append_drops_comes_back(sentinel):
    plant(sentinel.files, {"f": "1"})
    (sentinel.files / "f").chmod(0o6755)
    before, append = portrait(sentinel.files), target("append", "f", content="2")
    assert (fail(sentinel, hand_over(sentinel, append))["state"], portrait(sentinel.files)) == ("rolled_back", before)
    sentinel.undo(sentinel.apply(append))
    assert timeless(portrait(sentinel.files)) == timeless(before)


def test_a_file_stays_where_it_was_moved_to_while_its_first_disk_is_away(mount, sentinel):
    stick = mount("ext4")
    plant(stick.path, {"photo": "the only copy"})
    proposal = hand_over(sentinel, target("move", stick.path / "photo", "photo"))
    stick.unmount("--lazy")
    assert fail(sentinel, proposal)["state"] == "rollback_failed"
    assert sentinel.resolve(proposal, "keep")["operations"][0]["status"] == "done"
    assert read(sentinel.files) == {"photo": "the only copy"}


def test_versions_keep_their_order_through_a_late_report(sentinel):
    plant(sentinel.files, {"f": "first"})
    proposal = hand_over(sentinel, target("write", "f", content="second"))
    sentinel.apply(target("write", "f", content="third"))
    sentinel.claw("proposal.report", id=proposal["id"], results=[{"index": 1, "status": "done"}])
    sentinel.commit(sentinel.approver("sentinel.restore", path=str(sentinel.files / "f")))
    assert read(sentinel.files) == {"f": "second"}


def test_a_failed_rollback_can_be_finished_once_the_way_is_clear(sentinel):
    plant(sentinel.files, {"a": "1", "f": "old"})
    before = portrait(sentinel.files)
    proposal = hand_over(sentinel, target("move", "a", "x/a"), target("delete", "x"), target("delete", "f"))
    plant(sentinel.files, {"f": "mine"})
    assert fail(sentinel, proposal)["state"] == "rollback_failed"
    assert sentinel.claw("sentinel.status")["retained_bytes"] >= 3
    (sentinel.files / "f").unlink()
    assert sentinel.resolve(proposal, "rollback")["state"] == "rolled_back"
    assert (portrait(sentinel.files), sentinel.claw("sentinel.status")["retained_bytes"]) == (before, 0)


def test_what_a_kept_failure_displaced_can_be_restored(sentinel):
    plant(sentinel.files, {"f": "old"})
    proposal = hand_over(sentinel, target("write", "f", content="claw"))
    plant(sentinel.files, {"f": "mine"})
    fail(sentinel, proposal)
    sentinel.resolve(proposal, "keep")
    sentinel.commit(sentinel.approver("sentinel.restore", path=str(sentinel.files / "f"), to=str(sentinel.files / "g")))
    assert read(sentinel.files) == {"f": "mine", "g": "old"}


def test_harmless_later_work_does_not_stop_a_rollback(sentinel):
    plant(sentinel.files, {"a": "1", "log": "1"})
    proposal = sentinel.submit(target("move", "a", "x/a"), target("append", "log", content="3"), target("import", "v"))
    plant(sentinel.files, {"log": "12"})
    sentinel.settle(proposal)
    plant(sentinel.files, {"x/a": "edited", "x/mine": "mine"})
    assert fail(sentinel, proposal)["state"] == "rolled_back"
    assert read(sentinel.files) == {"a": "edited", "log": "12", "x/mine": "mine"}


def test_a_parent_swapped_for_a_link_leads_nowhere(sentinel):
    plant(sentinel.files, {"d/f": "1", "elsewhere/": None})
    proposal = hand_over(sentinel, target("delete", "d/f"))
    (sentinel.files / "d").rmdir()
    (sentinel.files / "d").symlink_to("elsewhere")
    assert fail(sentinel, proposal)["state"] == "rollback_failed"
    assert read(sentinel.files / "elsewhere") == {}


def statuses(proposal):
    return [each["status"] for each in proposal["operations"]]


def test_an_operation_of_which_only_a_parent_folder_is_left_is_rolled_back(sentinel):
    plant(sentinel.files, {"a": "1", "b": "2"})
    proposal = hand_over(sentinel, target("move", "a", "new/a"), target("move", "b", "new/b"))
    plant(sentinel.files, {"b": "mine"})
    assert statuses(fail(sentinel, proposal)) == ["rolled_back", "rollback_failed", "failed"]
    assert statuses(sentinel.resolve(proposal, "keep")) == ["rolled_back", "done", "failed"]


def test_keep_goes_by_the_files_as_they_are_then(sentinel):
    plant(sentinel.files, {"a": "1"})
    proposal = hand_over(sentinel, target("move", "a", "b"))
    plant(sentinel.files, {"a": "mine"})
    fail(sentinel, proposal)
    (sentinel.files / "b").replace(sentinel.files / "a")
    assert statuses(sentinel.resolve(proposal, "keep")) == ["rolled_back", "failed"]
