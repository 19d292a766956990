"""Rolling back among other programs' changes."""

import pytest

from tests.support.instance import target
from tests.support.trees import plant, portrait, read


def hand_over(sentinel, *targets):
    return sentinel.settle(sentinel.submit(*targets, target("import", "vault://x")))


def fail(sentinel, proposal):
    results = [{"index": proposal["operation_count"] - 1, "status": "failed"}]
    return sentinel.claw("proposal.report", id=proposal["id"], results=results)


def resolve(sentinel, proposal, outcome):
    return sentinel.approver("proposal.resolve", id=proposal["id"], outcome=outcome, phrase="I confirm")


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
    assert resolve(sentinel, proposal, "keep")["state"] == "committed"
    assert portrait(sentinel.files) == before


def test_a_failed_rollback_can_be_finished_once_the_way_is_clear(sentinel):
    plant(sentinel.files, {"a": "1", "f": "old"})
    before = portrait(sentinel.files)
    proposal = hand_over(sentinel, target("move", "a", "x/a"), target("delete", "x"), target("delete", "f"))
    plant(sentinel.files, {"f": "mine"})
    assert fail(sentinel, proposal)["state"] == "rollback_failed"
    assert sentinel.claw("sentinel.status")["retained_bytes"] >= 3
    (sentinel.files / "f").unlink()
    assert resolve(sentinel, proposal, "rollback")["state"] == "rolled_back"
    assert (portrait(sentinel.files), sentinel.claw("sentinel.status")["retained_bytes"]) == (before, 0)


def test_what_a_kept_failure_displaced_can_be_restored(sentinel):
    plant(sentinel.files, {"f": "old"})
    proposal = hand_over(sentinel, target("write", "f", content="claw"))
    plant(sentinel.files, {"f": "mine"})
    fail(sentinel, proposal)
    resolve(sentinel, proposal, "keep")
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
