"""The files may change while a plan waits, and a person may skip part of it."""

import os
import shutil

import pytest

from sentinel_client import Conflict
from tests.support.instance import target
from tests.support.trees import plant, portrait, read

TREE = {"f": "old", "g": "other", "d/sub/deep": "1", "e/": None}


def writes(tree):
    return lambda files: plant(files, tree)


def relink(files):
    (files / "d").rename(files / "moved")
    (files / "d").symlink_to("moved")


def quiet_edit(files):
    before = (files / "d/sub/deep").stat()
    (files / "d/sub/deep").write_text("2")
    os.utime(files / "d/sub/deep", ns=(before.st_atime_ns, before.st_mtime_ns))


def save_as_editors_do(files):
    (files / "f.tmp").write_text("old")
    (files / "f.tmp").rename(files / "f")


STALE = {
    "a file deep in a folder to delete": (target("delete", "d"), quiet_edit, "files/d"),
    "a new file in a folder to copy": (target("copy", "d", "x"), writes({"d/sub/new": ""}), "files/d"),
    "a file to overwrite": (target("move", "f", "g", overwrite=True), writes({"g": "mine"}), "files/g"),
    "a destination is taken": (target("move", "f", "x"), writes({"x": "mine"}), "files/x"),
    "a new file is there now": (target("write", "x", content=""), writes({"x": "mine"}), "files/x"),
    "a parent became a link": (target("create", "d/x"), relink, "files/moved/x"),
    "a parent is gone": (target("move", "f", "e/"), lambda files: shutil.rmtree(files / "e"), "files/e"),
    "a file to append to is gone": (
        target("append", "f", content="1"),
        lambda files: (files / "f").unlink(),
        "files/f",
    ),
}
FRESH = {
    "the same bytes saved again": ([target("write", "f", content="")], save_as_editors_do),
    "an edited file is moved": ([target("move", "f", "x"), target("append", "x", content="")], writes({"f": "mine"})),
    "a parent appeared": ([target("create", "x/y/z")], writes({"x/mine": ""})),
    "a folder appeared": ([target("mkdir", "x"), target("chmod", "x", mode="700")], writes({"x/": None})),
    "a file to append to appeared": ([target("append", "x", content="2")], writes({"x": "1"})),
}
DEPENDENT = {
    "the mode of a copy": [target("chmod", "f", mode="600"), target("copy", "f", "public")],
    "a rescue before a delete": [target("move", "d/sub/deep", "x"), target("delete", "d")],
    "a folder that was turned down": [target("mkdir", "x", mode="700"), target("create", "x/secret")],
    "an append to the file that stays": [target("move", "f", "x"), target("append", "f", content="1")],
    "an edit of other content": [
        target("write", "f", content="old."),
        target("edit", "f", edits=[{"old": "old", "new": ""}]),
    ],
    "a move of another file": [target("move", "g", "f", overwrite=True), target("move", "f", "x")],
}


@pytest.mark.parametrize("case", STALE)
def test_stale(sentinel, case):
    operation, meanwhile, named = STALE[case]
    plant(sentinel.files, TREE)
    proposal = sentinel.submit(target("mkdir", "first"), operation)
    meanwhile(sentinel.files)
    before = portrait(sentinel.files)
    outcome = sentinel.settle(proposal)
    assert (outcome["state"], portrait(sentinel.files)) == ("stale", before)
    assert named in outcome["reason"]
    assert [each["status"] for each in outcome["operations"]] == ["not_run", "failed"]


@pytest.mark.parametrize("case", FRESH)
def test_not_stale(sentinel, case):
    targets, meanwhile = FRESH[case]
    plant(sentinel.files, TREE)
    proposal = sentinel.submit(*targets)
    meanwhile(sentinel.files)
    assert sentinel.settle(proposal)["state"] == "committed"


def test_skips_that_change_what_another_operation_does(sentinel):
    plant(sentinel.files, TREE)
    for case, targets in DEPENDENT.items():
        proposal = sentinel.submit(*targets)
        assert sentinel.approver("proposal.review", id=proposal["id"], skip=[0])["dependent"] == [1], case
        with pytest.raises(Conflict):
            sentinel.decide(proposal, skip=[0])


def test_an_operation_depends_on_the_chmod_that_lets_it_in(sentinel):
    (sentinel.files / "d").mkdir(0o555)
    proposal = sentinel.submit(target("chmod", "d", mode="755"), target("create", "d/f"))
    with pytest.raises(Conflict, match="depends on a skipped operation: no permission"):
        sentinel.decide(proposal, skip=[0])


def test_a_parent_is_made_for_whichever_operation_still_needs_it(sentinel):
    plant(sentinel.files, {"a": "1", "b": "2"})
    sentinel.commit(sentinel.submit(target("move", "a", "x/"), target("move", "b", "x/")), skip=[0])
    assert read(sentinel.files) == {"a": "1", "x/b": "2"}
