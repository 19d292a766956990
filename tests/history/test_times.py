"""Times after going back, and caches."""

import os
import subprocess
import sys

import pytest

from sentinel_client import Conflict
from tests.support.instance import target
from tests.support.trees import plant, read

LONG_AGO = 1_500_000_000 * 10**9


def plant_old(sentinel, tree):
    """Each file is a second newer than the one before it."""
    plant(sentinel.files, tree)
    for number, name in enumerate(tree):
        os.utime(sentinel.files / name, ns=(LONG_AGO, LONG_AGO + number * 10**9))


def mtime(sentinel, name):
    return (sentinel.files / name).stat().st_mtime_ns


def renewed(sentinel):
    """The files that have the present time, oldest first."""
    names = sorted(read(sentinel.files), key=lambda name: mtime(sentinel, name))
    return [name for name in names if mtime(sentinel, name) > LONG_AGO + 3600 * 10**9]


@pytest.fixture(params=["undo", "restore"])
def go_back(request, shared, now):
    """Returns a function that runs a plan, and takes it back in one of the two ways."""

    def go_back(*targets, **options):
        noon, done = now(), shared.apply(*targets)
        if request.param == "undo":
            return shared.undo(done, **options)
        return shared.commit(shared.approver("sentinel.restore", path=str(shared.files), at=noon, **options))

    return go_back


def test_what_replaces_other_content_gets_the_present_time_in_its_old_order(shared, go_back):
    plant_old(shared, {"stale.o": "0", "source": "0" * 300_000, "log": "0", "moved": "", "deleted": ""})
    go_back(
        target("write", "source", content="1"),
        target("append", "log", content="1"),
        target("write", "stale.o", content="1"),
        target("move", "moved", "there"),
        target("delete", "deleted"),
    )
    assert renewed(shared) == ["stale.o", "source", "log"]


def test_touch_renews_what_comes_back_from_a_deletion_too(shared, go_back):
    plant_old(shared, {"moved": "", "d/deleted": ""})
    go_back(target("move", "moved", "there"), target("delete", "d"), touch=True)
    assert renewed(shared) == ["d/deleted"]


@pytest.mark.parametrize(
    "plan",
    [
        [target("move", "d/f", "backup"), target("create", "d/f", content="new")],
        [target("create", "new", content="new"), target("move", "d/f", "backup"), target("move", "new", "d/f")],
        [target("move", "d", "backup"), target("create", "d/f", content="new")],
        [target("delete", "d"), target("create", "d/f", content="new")],
        [target("move", "other", "d/f", overwrite=True)],
    ],
)
def test_a_name_that_held_other_content_meanwhile_is_renewed(shared, go_back, plan):
    plant_old(shared, {"d/f": "old", "d/g": "", "other": "other"})
    go_back(*plan)
    assert (renewed(shared), read(shared.files)) == (["d/f"], {"d/f": "old", "d/g": "", "other": "other"})


def test_files_that_only_changed_names_keep_their_times(shared, go_back):
    plant_old(shared, {"1.jpg": "one", "2.jpg": "two"})
    go_back(target("move", "2.jpg", "3.jpg"), target("move", "1.jpg", "2.jpg"))
    assert (renewed(shared), read(shared.files)) == ([], {"1.jpg": "one", "2.jpg": "two"})


def test_a_touch_goes_back_unless_the_content_does_too(shared, go_back):
    plant_old(shared, {"touched": "", "written": "old"})
    go_back(target("touch", "touched"), target("touch", "written"), target("write", "written", content="new"))
    assert (mtime(shared, "touched"), renewed(shared)) == (LONG_AGO, ["written"])


def test_a_restored_version_is_renewed_only_over_other_content(shared):
    plant_old(shared, {"written": "old", "deleted": ""})
    shared.apply(target("write", "written", content="new"), target("delete", "deleted"))
    for name in ("written", "deleted"):
        shared.commit(shared.approver("sentinel.restore", path=str(shared.files / name)))
    assert renewed(shared) == ["written"]


def test_an_edit_of_a_large_file_that_keeps_its_size_and_time_is_later_work(shared, now):
    text = "".join(f"line {number}\n" for number in range(40_000))
    plant(shared.files, {"f": text})
    noon, done = now(), shared.apply(target("write", "f", content=text.replace("line 3\n", "LINE 3\n")))
    written = mtime(shared, "f")
    with open(shared.files / "f", "r+") as file:
        file.seek(text.index("line 30000"))
        file.write("mine")
    os.utime(shared.files / "f", ns=(written, written))
    for options in ({}, {"at": noon}):
        with pytest.raises(Conflict, match="holds later work"):
            shared.approver("sentinel.restore", path=str(shared.files / "f"), **options)
    shared.undo(done, merge=True)
    assert read(shared.files) == {"f": text.replace("line 30000", "mine 30000")}


def run_python(sentinel, code):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PYTHON")}
    command = [sys.executable, "-S", "-c", code]
    return subprocess.run(command, cwd=sentinel.files, env=environment, capture_output=True, text=True).stdout


@pytest.mark.parametrize("first", [[], [target("move", "module.py", "backup")], [target("delete", "module.py")]])
def test_no_cache_runs_in_place_of_its_source(shared, first):
    plant(shared.files, {"module.py": "print(1)"})
    done = shared.apply(*first, target("write", "module.py", content="print(2)"))
    assert run_python(shared, "import module") == "2\n"
    shared.undo(done)
    assert run_python(shared, "import module") == "1\n"


@pytest.mark.parametrize(
    "plan",
    [
        [target("create", "package/module.py")],
        [target("mkdir", "package"), target("create", "package/module.py")],
        [target("mkdir", "package"), target("create", "package/__pycache__/module.pyc", content="old")],
    ],
)
def test_no_cache_blocks_an_undo(shared, plan):
    done = shared.apply(*plan)
    plant(shared.files, {"package/__pycache__/module.pyc": "new"})
    assert "(empty)" not in shared.undo(done)["summary"]
    assert read(shared.files) == {}


def test_a_cache_that_has_been_rebuilt_stays(shared):
    plant(shared.files, {".mypy_cache/data": "old", "f": "old"})
    done = shared.apply(target("delete", ".mypy_cache"), target("write", "f", content="new"))
    plant(shared.files, {".mypy_cache/data": "rebuilt"})
    assert "as it is a cache: ~/files/.mypy_cache" in shared.undo(done)["summary"]
    assert read(shared.files) == {".mypy_cache/data": "rebuilt", "f": "old"}
