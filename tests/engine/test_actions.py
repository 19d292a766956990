"""What each action does to real files, that undo brings everything back, and what is refused."""

import base64
import os
import shutil
import socket
import stat
import subprocess

import pytest

from sentinel_client import Conflict
from tests.support.instance import target
from tests.support.trees import plant, portrait, read, timeless

LONG = "é" * 127 + "x"


def edit(path, old, new):
    return target("edit", path, edits=[{"old": old, "new": new}])


def link(source, path, **fields):
    return target("link", path, source=source, **fields)


RUNS = {
    "into a folder": ({"a": "1"}, [target("move", "a", "x/y/")], {"x/y/a": "1"}),
    "a folder with a trailing slash": ({"d/f": "1"}, [target("rename", "d/", "e")], {"e/f": "1"}),
    "a rotation": (
        {"1": "a", "2": "b"},
        [target("move", "2", "3"), target("move", "1", "2"), target("create", "1")],
        {"1": "", "2": "a", "3": "b"},
    ),
    "a file becomes a folder": (
        {"a": "1"},
        [target("move", "a", "t"), target("move", "t", "a/a")],
        {"a/a": "1"},
    ),
    "a copy sees earlier changes only": (
        {"d/f": "1", "d/g": "2"},
        [target("append", "d/f", content="+"), target("delete", "d/g"), target("copy", "d", "e"), edit("d/f", "1", "")],
        {"d/f": "+", "e/f": "1+"},
    ),
    "a folder over a file": (
        {"d/f": "1", "x": "2"},
        [target("copy", "d", "x", overwrite=True)],
        {"d/f": "1", "x/f": "1"},
    ),
    "bytes": ({}, [target("create", "f", content_base64=base64.b64encode(b"\xff\0").decode())], {"f": "\udcff\0"}),
    "an edit among bytes that are not text": ({"f": b"\xfe a\r\n"}, [edit("f", "a", "\\0")], {"f": "\udcfe \\0\r\n"}),
    "the longest name": ({LONG: "1"}, [target("copy", LONG, "d/"), target("delete", LONG)], {f"d/{LONG}": "1"}),
    "names are not normalised": ({"é": "1"}, [target("create", "e\u0301")], {"é": "1", "e\u0301": ""}),
    "append creates": ({}, [target("append", "f", content="1"), target("append", "f", content="2")], {"f": "12"}),
    "through a new link": (
        {"d/": None},
        [target("symlink", "l", target="d"), target("write", "l/f", content="1"), target("delete", "l")],
        {"d/f": "1"},
    ),
    "dot-dot after a link": (
        {"x/y/": None},
        [target("symlink", "l", target="x/y"), target("create", "l/../f")],
        {"l": "-> x/y", "x/f": "", "x/y/": None},
    ),
    "a read-only new folder": ({"a": "1"}, [target("mkdir", "d", mode="555")], {"a": "1", "d/": None}),
    "a hard link": ({"a": "1"}, [link("a", "d/b"), target("append", "d/b", content="2")], {"a": "12", "d/b": "12"}),
    "a link over a file": ({"a": "1", "b": "2"}, [link("a", "b", overwrite=True)], {"a": "1", "b": "1"}),
    "a link to a new file, which a write parts": (
        {},
        [target("create", "a", content="1"), link("a", "b"), target("write", "a", content="2")],
        {"a": "2", "b": "1"},
    ),
    "a touch": ({"a": "1"}, [target("touch", "a", mtime_ns=5), target("move", "a", "b")], {"b": "1"}),
    "delete and make again": ({"d/f": "1"}, [target("delete", "d"), target("create", "d/f")], {"d/f": ""}),
}
REFUSALS = {
    "does not exist": [target("delete", "nothing")],
    "already exists": [target("create", "f")],
    "is already there": [target("move", "f", "./", overwrite=True)],
    "never replaced": [target("copy", "f", "d", overwrite=True)],
    "cannot go inside itself": [target("copy", "d", "d/x/")],
    "is not a folder": [target("create", "f/x")],
    "not a file": [target("write", "d", content="")],
    "does not occur": [edit("f", "absent", "")],
    "occurs more than once": [edit("f", "aa", "")],
    "too long": [target("create", "new/" + "n" * 256)],
    "loop of links": [target("symlink", "l", target="l"), target("write", "l", content="")],
    "no permission": [target("chmod", "d", mode="555"), target("delete", "d/g")],
    "expect_sha256": [target("delete", "f", expect_sha256="a" * 64)],
    "is a folder, not a file": [link("d", "e")],
    "a link to itself": [link("f", "f", overwrite=True)],
    'set "overwrite"': [link("f", "d/g")],
    "nothing does not exist": [target("touch", "nothing")],
    "special file": [target("write", "pipe", content="")],
}


@pytest.mark.parametrize("case", RUNS)
def test_run_undone_and_done_again(shared, case):
    tree, targets, expected = RUNS[case]
    plant(shared.files, tree)
    before = timeless(portrait(shared.files))
    outcome = shared.apply(*targets)
    after = timeless(portrait(shared.files))
    assert read(shared.files) == expected
    undo = shared.undo(outcome)
    assert timeless(portrait(shared.files)) == before
    shared.undo(undo)
    assert timeless(portrait(shared.files)) == after


def test_refusals_name_the_target_and_the_cause(sentinel):
    plant(sentinel.files, {"f": "aaa", "d/g": "1"})
    os.mkfifo(sentinel.files / "pipe")
    before = portrait(sentinel.files)
    for cause, targets in REFUSALS.items():
        with pytest.raises(Conflict, match=cause) as refusal:
            sentinel.submit(*targets)
        assert [problem["index"] for problem in refusal.value.problems] == [len(targets) - 1]
    assert portrait(sentinel.files) == before


def test_modes_follow_the_umask_unless_given(sentinel):
    sentinel.apply(target("create", "d/f"), target("create", "g", mode="666"), target("mkdir", "e", mode="1777"))
    modes = {name: facts["mode"] for name, facts in portrait(sentinel.files).items()}
    assert modes == {"d": "0o40755", "d/f": "0o100644", "g": "0o100666", "e": "0o41777"}


def test_a_copy_keeps_what_cp_a_keeps(sentinel):
    plant(sentinel.files, {"d/f": "1", "d/sub/": None})
    source = sentinel.files / "d"
    os.link(source / "f", source / "sub/twin")
    os.mkfifo(source / "pipe")
    os.setxattr(source / "f", "user.colour", b"green")
    with (source / "sparse").open("wb") as sparse:
        sparse.seek(4 << 20)
        sparse.write(b"middle")
        sparse.truncate(8 << 20)
    for path in (source / "f", source / "sub"):
        os.utime(path, ns=(0, 1_234_567_890_123))
        path.chmod(0o500)
    sentinel.apply(target("copy", "d", "e"))
    assert portrait(sentinel.files / "e") == portrait(source)
    assert (sentinel.files / "e/sparse").stat().st_blocks < 100
    assert (sentinel.files / "e/sub").stat().st_mtime_ns == 1_234_567_890_123


def test_a_socket_is_refused_by_name(sentinel):
    plant(sentinel.files, {"d/": None})
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(sentinel.files / "d/s"))
    with pytest.raises(Conflict, match="d/s is a special file"):
        sentinel.submit(target("copy", "d", "e"))


def test_write_briefs_the_hard_link_that_it_leaves_behind(sentinel):
    plant(sentinel.files, {"a": "old"})
    os.link(sentinel.files / "a", sentinel.files / "b")
    assert "hard links" in sentinel.apply(target("write", "a", content="new"))["summary"]
    assert read(sentinel.files) == {"a": "new", "b": "old"}


def test_a_write_whose_names_are_linked_again_loses_nothing(shared):
    plant(shared.files, {"a": "old"})
    os.link(shared.files / "a", shared.files / "b")
    outcome = shared.apply(target("write", "a", content="new"), link("a", "b", overwrite=True))
    assert "Cannot be kept" not in outcome["summary"] and (shared.files / "a").samefile(shared.files / "b")


@pytest.mark.skipif(not shutil.which("setfacl"), reason="setfacl is not installed")
def test_new_entries_inherit_a_default_acl_and_replacements_do_not(sentinel):
    plant(sentinel.files, {"d/old": "1"})
    folder = sentinel.files / "d"
    subprocess.run(["setfacl", "-d", "-m", "u:1234:rwx,o::-", folder], check=True)
    plant(folder, {"by hand/sub/f": "x"})
    old = portrait(folder)["old"]
    sentinel.apply(target("create", "d/ours/sub/f", content="x"), target("write", "d/old", content="1"))
    found = portrait(folder)
    for name in ("", "/sub", "/sub/f"):
        assert all(found["ours" + name][fact] == found["by hand" + name][fact] for fact in ("mode", "xattrs"))
    assert (found["old"]["mode"], found["old"]["xattrs"]) == (old["mode"], {})


@pytest.mark.skipif(os.geteuid() != 0, reason="giving files away needs root")
def test_other_peoples_owners_and_groups(sentinel):
    plant(sentinel.files, {"shared/": None, "theirs": "1"})
    os.chown(sentinel.files / "shared", 0, 4321)
    (sentinel.files / "shared").chmod(0o2775)
    os.chown(sentinel.files / "theirs", 4321, 4321)
    (sentinel.files / "theirs").chmod(0o4755)
    outcome = sentinel.apply(target("create", "shared/new/f"), target("copy", "theirs", "mine"))
    new = sentinel.files / "shared/new"
    assert (new.stat().st_gid, (new / "f").stat().st_gid, new.stat().st_mode & stat.S_ISGID) == (
        4321,
        4321,
        stat.S_ISGID,
    )
    assert "the owner" in outcome["summary"]
    assert stat.S_IMODE((sentinel.files / "mine").stat().st_mode) == 0o755
    with pytest.raises(Conflict, match="no permission"):
        sentinel.submit(target("write", "theirs", content=""))


def test_setgid_from_earlier_in_the_plan_is_inherited(sentinel):
    before = portrait(sentinel.files)
    outcome = sentinel.apply(
        target("mkdir", "g", mode="2775"), target("mkdir", "g/a"), target("mkdir", "g/b/c", mode="700")
    )
    assert [(sentinel.files / name).stat().st_mode & 0o7777 for name in ("g/a", "g/b/c")] == [0o2755, 0o2700]
    sentinel.undo(outcome)
    assert portrait(sentinel.files) == before
