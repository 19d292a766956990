"""Listing, comparing, restoring and purging what is kept."""

import time
from datetime import datetime

import pytest

from sentinel_client import Claw, Conflict, UnknownProposal
from tests.history.support import tree
from tests.support.clocks import next_tick
from tests.support.instance import target
from tests.support.trees import plant, read

FOR_GOOD = {"irreversible_phrase": "delete permanently"}


def restore(sentinel, name, **params):
    return sentinel.approver("sentinel.restore", path=str(sentinel.files / name), **params)


def by_hand(sentinel, tree):
    next_tick()
    plant(sentinel.files, tree)


def diff(sentinel, proposal):
    return "".join(file["diff"] for file in sentinel.approver("proposal.changes", id=proposal["id"])["files"])


@pytest.mark.parametrize(
    "operations",
    [
        (target("write", "d/f", content="1"), target("write", "d/f", content="2")),
        (target("append", "d/f", content="+"), target("chmod", "d/f", mode="666"), target("write", "d/f", content="2")),
        (target("write", "d/f", content="1"), *(target("append", "d/f", content=text) for text in "23")),
        (target("write", "d/f", content="1"), target("delete", "d")),
        (target("delete", "d/f"), target("create", "d/f", content="2"), target("delete", "d/f")),
    ],
)
def test_restore_gives_the_file_from_before_the_plan(shared, operations):
    plant(shared.files, {"d/f": "mine"})
    before = tree(shared.files)
    shared.apply(*operations)
    shared.commit(restore(shared, "d/f"))
    assert tree(shared.files) == before


def test_restore_gives_the_folder_from_before_the_plan(shared):
    plant(shared.files, {"folder/f": "mine", "folder/g": "too"})
    shared.apply(target("write", "folder/f", content="1"), target("delete", "folder"))
    shared.commit(restore(shared, "folder"))
    assert read(shared.files) == {"folder/f": "mine", "folder/g": "too"}


@pytest.mark.parametrize("spelling", ["docs", "elsewhere"])
def test_restore_after_the_folder_has_become_a_link(shared, spelling):
    plant(shared.files, {"docs/sub/a": spelling})
    shared.apply(target("delete", "docs/sub"))
    (shared.files / "docs").rename(shared.files / "elsewhere")
    (shared.files / "docs").symlink_to("elsewhere")
    shared.commit(restore(shared, f"{spelling}/sub/a"))
    assert read(shared.files) == {"docs": "-> elsewhere", "elsewhere/sub/a": spelling}


def test_restore_tells_the_plans_own_append_from_a_later_one(shared):
    plant(shared.files, {"log": "old"})
    shared.apply(target("write", "log", content="1"), target("append", "log", content="2"))
    by_hand(shared, {"log": "12 and mine"})
    with pytest.raises(Conflict, match="holds later work"):
        restore(shared, "log")


def test_restore_from_a_plan_that_displaced_no_version_of_it(shared):
    plant(shared.files, {"only": "old"})
    shared.apply(target("delete", "only"))
    with pytest.raises(Conflict, match=r"is kept from proposal \w+; `sentinel versions`"):
        restore(shared, "only", from_id=shared.apply(target("create", "other"))["id"])


def test_replace_keeps_the_hand_edited_file_as_a_version(shared):
    plant(shared.files, {"edited": "old"})
    shared.apply(target("write", "edited", content="new"))
    by_hand(shared, {"edited": "mine"})
    with pytest.raises(Conflict, match=r"holds later work, by you or a program .*--replace"):
        restore(shared, "edited")
    shared.commit(restore(shared, "edited", replace=True, touch=True))
    assert read(shared.files) == {"edited": "old"}
    shared.commit(restore(shared, "edited"))
    assert read(shared.files) == {"edited": "mine"}


def test_a_folder_as_it_was_and_what_cannot_be_known(shared, now):
    plant(shared.files, {"p/a": "a", "p/b": "b", "p/log": "1", "p/mine": "m", "p/lost": "l"})
    shared.apply(target("create", "p/written", content="by a plan"))
    noon, then = now(), read(shared.files)
    shared.apply(
        target("write", "p/a", content="x"), target("move", "p/b", "p/c"), target("append", "p/log", content="2")
    )
    shared.apply(target("create", "p/new/file"))
    shared.commit(shared.submit(target("delete", "p/lost", reversible=False)), **FOR_GOOD)
    by_hand(shared, {"p/mine": "changed", "p/written": "changed"})
    with pytest.raises(Conflict, match=r"written holds later work.*--replace"):
        restore(shared, "p", at=noon)
    with pytest.raises(Conflict, match="did not exist"):
        restore(shared, "p/c", at=noon)
    shared.commit(restore(shared, "p", at=noon, to=str(shared.files / "copy")))
    summary = shared.commit(restore(shared, "p", at=noon, replace=True))["summary"]
    assert "cannot come back: ~/files/p/lost\n" in summary and "what was there: ~/files/p/mine\n" in summary
    del then["p/lost"]
    expected = {name.removeprefix("p/"): text for name, text in (then | {"p/mine": "changed"}).items()}
    assert read(shared.files / "p") == read(shared.files / "copy") == expected


def test_a_finished_plans_diff_outlasts_later_work_and_its_undo(shared):
    plant(shared.files, {"f": "one\n", "log": "a\n", "d/gone": "bye\n", "m": "same\n"})
    done = shared.apply(
        *(target("write", "f", content=text) for text in ("between\n", "two\n")),
        target("append", "log", content="b\n"),
        target("delete", "d"),
        target("move", "m", "n"),
        target("chmod", "n", mode="700"),
        target("create", "new", content="\x1b[2Jhello\n"),
    )
    text = diff(shared, done)
    changed = [line for line in text.splitlines() if line[0] in "+-" and line[:3] not in ("+++", "---")]
    assert changed == ["-bye", "-one", "+two", "+b", "+\\x1b[2Jhello"]
    assert "~/files/n\nold mode 100644\nnew mode 100700\n" in text
    undo = shared.undo(done)
    assert diff(shared, done) == text and "-two\n+one\n" in diff(shared, undo)
    shared.undo(undo)
    by_hand(shared, {"f": "mine\n", "new": "mine\n"})
    shared.apply(target("move", "f", "g"), target("delete", "log"))
    assert diff(shared, done) == text
    shared.commit(shared.approver("sentinel.purge", older_than_days=0), **FOR_GOOD)
    assert "~/files/f: what it was and what it became is not kept" in diff(shared, done)


def test_a_claw_learns_of_its_own_versions_and_changes_without_content(shared, confined):
    plant(shared.files, {"shared": "a secret\n"})
    start, claw = datetime.now(), Claw("tidy", shared.places.home)
    rivals = shared.apply(target("write", "shared", content="another secret\n"), claw_id="rival")
    own, pending = shared.apply(target("write", "shared", content="x\ny\n")), shared.submit(target("delete", "shared"))
    path = str(shared.files / "shared")
    assert [(each["displaced_by"], each["size"]) for each in claw.versions(path)] == [(own["id"], 15)]
    assert confined("tidy", "sentinel.versions", path=path)["versions"] == claw.versions(path)
    assert claw.changes(own["id"]) == [{"path": path, "change": "write", "added": 2, "removed": 1}]
    assert claw.changes(pending["id"]) == [{"path": path, "change": "delete", "added": None, "removed": None}]
    with pytest.raises(UnknownProposal):
        confined("tidy", "proposal.changes", id=rivals["id"])
    shared.commit(claw.rewind(start))
    assert read(shared.files) == {"shared": "another secret\n"}


def test_purge_says_first_what_has_no_other_copy_as_things_are_at_each_review(shared):
    plant(shared.files, {"thesis": "years", "draft": "old", "album/photo": "1"})
    done = shared.apply(target("write", "draft", content="new"), target("delete", "thesis"), target("delete", "album"))
    (shared.files / "album").mkdir()
    purge = shared.approver("sentinel.purge", ids=[done["id"]])

    def rows():
        briefing = shared.approver("proposal.review", id=purge["id"])["briefing"]
        return [("ONLY copy" in row["text"], row["text"].rpartition(": ")[2]) for row in briefing["groups"]]

    assert rows() == [(True, "~/files/album, ~/files/thesis"), (False, "~/files/draft")]
    (shared.files / "draft").unlink()
    assert rows() == [(True, "~/files/album, ~/files/draft, ~/files/thesis")]


def test_old_history_is_purged_with_both_phrases_and_later_history_still_works(sentinel, now):
    plant(sentinel.files, {"forgotten-name": "1", "b": "2"})
    start, old = now(), sentinel.apply(target("delete", "forgotten-name"), target("move", "b", "c"))
    denied, waiting = (
        sentinel.settle(sentinel.submit(target("mkdir", "d")), "no"),
        sentinel.submit(target("mkdir", "e")),
    )
    time.sleep(1)
    days = (time.time() - datetime.fromisoformat(denied["decided_at"]).timestamp() - 0.1) / 86_400
    purges = [sentinel.approver("sentinel.purge", older_than_days=days, history=True) for _ in range(2)]
    undo = sentinel.undo(old, only=[1])
    assert "Permanently forget 2 finished proposals" in purges[0]["summary"]
    assert sentinel.settle(purges[0])["state"] == "denied"
    sentinel.commit(purges[1], **FOR_GOOD)
    listed = {header["id"] for header in sentinel.approver("proposal.list")["proposals"]}
    assert listed == {each["id"] for each in (waiting, undo, *purges)}
    assert "that history was purged" in sentinel.commit(sentinel.approver("proposal.undo", since=start))["summary"]
    assert read(sentinel.files) == {"c": "2"} and sentinel.run("sentinel", "audit", "verify").returncode == 0
