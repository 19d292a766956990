"""Restoring the very files, their links and their rights."""

import os
import shutil
import subprocess
from base64 import b64encode

import pytest

from sentinel_client import Conflict
from tests.history.support import tree
from tests.support.instance import target
from tests.support.trees import plant, read


def restore(sentinel, name=".", **params):
    return sentinel.commit(sentinel.approver("sentinel.restore", path=str(sentinel.files / name), **params))


def inodes(sentinel):
    return {name: (sentinel.files / name).lstat().st_ino for name in tree(sentinel.files)}


def mode(sentinel, name):
    return (sentinel.files / name).stat().st_mode & 0o777


@pytest.mark.parametrize(
    "moves",
    [
        [("d", "e")],
        [("a", "t"), ("b", "a"), ("t", "b")],
        [("d/sub", "s"), ("d", "s/d"), ("s", "d")],
        [("a", "new/deep/a"), ("d/sub/f", "a")],
    ],
)
def test_what_was_moved_is_moved_back(shared, now, moves):
    plant(shared.files, {"a": "1", "b": "2", "d/sub/f": "3"})
    noon, then = now(), inodes(shared)
    shared.apply(*(target("move", *move) for move in moves))
    later, restored = inodes(shared), restore(shared, at=noon)
    assert inodes(shared) == then
    with pytest.raises(Conflict, match="nothing to change"):
        restore(shared, at=noon)
    shared.undo(restored)
    assert inodes(shared) == later


def test_a_file_goes_back_into_a_read_only_folder_that_was_deleted(shared, now):
    plant(shared.files, {"d/moved": "1", "d/deleted": "2"})
    (shared.files / "d").chmod(0o555)
    noon, then, inode = now(), tree(shared.files), inodes(shared)["d/moved"]
    shared.apply(target("chmod", "d", mode="755"), target("move", "d/moved", "out"), target("delete", "d"))
    restore(shared, at=noon)
    restored = tree(shared.files)
    (shared.files / "d").chmod(0o755)
    assert (restored, inodes(shared)["d/moved"]) == (then, inode)


@pytest.mark.parametrize(
    ("path", "plan"),
    [
        (".", [target("delete", "d/two")]),
        (".", [target("delete", "one"), target("delete", "d")]),
        (".", [target("write", "one", content="new")]),
        (".", [target("append", "one", content="+")]),
        (".", [target("link", "three", source="one"), target("chmod", "three", mode="700")]),
        ("d", [target("delete", "d")]),
        ("d", [target("chmod", "one", mode="700")]),
        ("one", [target("write", "one", content="new")]),
    ],
)
def test_hard_links_are_one_file_again(shared, now, path, plan):
    plant(shared.files, {"one": "old", "d/": None})
    os.link(shared.files / "one", shared.files / "d/two")
    noon, then = now(), tree(shared.files)
    shared.apply(*plan)
    later, restored = tree(shared.files), restore(shared, path, at=noon)
    assert tree(shared.files) == then
    shared.undo(restored)
    assert tree(shared.files) == later


def test_a_kept_version_never_shares_its_inode_with_a_file_that_has_no_other_name(shared, now):
    plant(shared.files, {"one": "old"})
    os.link(shared.files / "one", shared.files / "two")
    noon = now()
    shared.apply(target("delete", "one"), target("delete", "two"))
    restore(shared, at=noon)
    assert (shared.files / "one").stat().st_nlink == 2 and (shared.files / "one").samefile(shared.files / "two")


@pytest.mark.parametrize("way", ["undo", "restore"])
def test_xattrs_go_back(shared, now, way):
    plant(shared.files, {"d/f": "1", "g": "2"})
    for name in ("d", "d/f", "g"):
        os.setxattr(shared.files / name, "user.old", b"1")
    noon, then, xattrs = now(), tree(shared.files), {"user.new": b64encode(b"2").decode()}
    done = shared.apply(
        *(target("chmod", name, mode="700", xattrs=xattrs) for name in ("d", "d/f")),
        target("write", "g", content="2", xattrs=xattrs),
    )
    later = tree(shared.files)
    back = shared.undo(done) if way == "undo" else restore(shared, at=noon)
    assert tree(shared.files) == then
    shared.undo(back)
    assert tree(shared.files) == later


@pytest.mark.parametrize("by_time", [False, True])
@pytest.mark.parametrize("deletions", [["private"], ["private/sub/diary", "private"]])
def test_a_private_folder_comes_back_private_around_one_file(shared, now, deletions, by_time):
    plant(shared.files, {"private/sub/diary": "1", "private/other": "2"})
    (shared.files / "private").chmod(0o700)
    (shared.files / "private/sub").chmod(0o750)
    noon = now()
    for path in deletions:
        shared.apply(target("delete", path))
    restore(shared, "private/sub/diary", at=noon if by_time else None)
    assert read(shared.files) == {"private/sub/diary": "1"}
    assert (mode(shared, "private"), mode(shared, "private/sub")) == (0o700, 0o750)


@pytest.mark.parametrize("by_time", [False, True])
@pytest.mark.parametrize(
    ("before", "written", "since", "expected"),
    [
        (0o644, "644", 0o600, 0o600),
        (0o755, "644", 0o644, 0o755),
        (0o755, "755", 0o700, 0o700),
        (0o600, "644", 0o666, 0o600),
    ],
)
def test_a_file_that_you_have_made_private_stays_so(shared, now, by_time, before, written, since, expected):
    plant(shared.files, {"key": "old"})
    (shared.files / "key").chmod(before)
    noon = now()
    shared.apply(target("write", "key", content="new", mode=written))
    (shared.files / "key").chmod(since)
    restore(shared, "key", at=noon if by_time else None, to=str(shared.files / "copy"))
    restore(shared, "key", at=noon if by_time else None)
    assert (mode(shared, "key"), mode(shared, "copy"), read(shared.files)["key"]) == (expected, expected, "old")


def test_your_files_in_a_folder_that_you_made_anew_are_later_work(shared, now):
    plant(shared.files, {"d/old": "1"})
    noon = now()
    shared.apply(target("delete", "d"))
    plant(shared.files, {"d/mine": "2"})
    with pytest.raises(Conflict, match="holds later work"):
        restore(shared, at=noon)


def test_a_very_deep_tree(shared, now):
    deep = "/".join("d" * 1100)
    subprocess.run(["sh", "-ec", f"mkdir -p {deep}; echo old >{deep}/f"], cwd=shared.files, check=True)
    try:
        noon = now()
        shared.apply(target("write", f"{deep}/f", content="new"))
        restore(shared, at=noon)
        assert (shared.files / deep / "f").read_text() == "old\n"
        deleted = shared.apply(target("delete", "d"))
        restore(shared, at=noon)
        assert (shared.files / deep / "f").read_text() == "old\n"
        shared.commit(shared.approver("sentinel.purge", ids=[deleted["id"]]), irreversible_phrase="delete permanently")
    finally:
        subprocess.run(["rm", "-rf", "d"], cwd=shared.files, check=True)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_a_folder_with_a_repository_that_a_plan_made_goes_whole(shared, now):
    plant(shared.files, {"kept": ""})
    noon = now()
    files = {"HEAD": "ref: refs/heads/main\n", "config": "[core]\n\trepositoryformatversion = 0\n"}
    shared.apply(
        *(target("mkdir", name) for name in ("new", "new/.git", "new/.git/objects", "new/.git/refs")),
        *(target("create", f"new/.git/{name}", content=text) for name, text in files.items()),
    )
    restore(shared, at=noon)
    assert read(shared.files) == {"kept": ""}


def test_a_touch_goes_back_beside_a_hard_link_that_is_replaced(shared, now):
    plant(shared.files, {"d/a": "first", "d/b": "second"})
    os.utime(shared.files / "d/a", (1e9, 1e9))
    moment = now()
    shared.apply(target("link", "d/b", source="d/a", overwrite=True), target("touch", "d/a"))
    restore(shared, "d", at=moment)
    assert read(shared.files) == {"d/a": "first", "d/b": "second"} and (shared.files / "d/a").stat().st_mtime == 1e9
