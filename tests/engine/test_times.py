"""Which time each entry has after a plan, and after its rollback."""

import os
import subprocess
import time
from base64 import b64encode

import pytest

from tests.support.clocks import file_time_ns
from tests.support.instance import target
from tests.support.trees import plant, portrait, read

LONG_AGO = 1_000_000_000 * 10**9


def plant_old(instance, *names):
    plant(instance.files, {name: f"{name} as it was\n" for name in names})
    for name in names:
        os.utime(instance.files / name, ns=(LONG_AGO, LONG_AGO))


def mtimes(instance, *names):
    return [(instance.files / name).lstat().st_mtime_ns for name in names]


def test_written_content_gets_the_time_of_the_run_in_the_order_of_its_writing(shared):
    plant_old(shared, "source", "stamp")
    proposal = shared.submit(
        target("create", "a.out", content="3", written_ns=30),
        target("symlink", "link", target="a.out", written_ns=40),
        target("write", "source", content="1", written_ns=10),
        target("touch", "stamp", written_ns=20),
    )
    plant(shared.files, {"built meanwhile": ""})
    shared.commit(proposal)
    times = mtimes(shared, "built meanwhile", "source", "stamp", "a.out", "link")
    assert times == sorted(set(times)) and times[-1] <= time.time_ns()


def test_a_time_that_was_set_is_kept(shared):
    plant_old(shared, "f", "g", "d/inner")
    (shared.files / "link").symlink_to("f")
    far = 4_000_000_000 * 10**9
    shared.apply(
        target("write", "f", content="new", mtime_ns=5),
        target("touch", "g", mtime_ns=far),
        target("touch", "d", mtime_ns=7),
        target("touch", "link", mtime_ns=8),
    )
    assert mtimes(shared, "f", "g", "d", "link") == [5, far, 7, 8]


def test_only_content_that_replaces_other_content_gets_the_present_time(shared):
    plant_old(shared, "a", "b", "written", "edited", "copied over", "touched")
    began = file_time_ns()
    shared.apply(
        target("move", "a", "moved"),
        target("copy", "b", "copy"),
        target("chmod", "b", mode="600"),
        target("write", "written", content="new"),
        target("edit", "edited", edits=[{"old": "was", "new": "is"}]),
        target("copy", "b", "copied over", overwrite=True),
        target("touch", "touched"),
    )
    assert mtimes(shared, "moved", "copy", "b") == [LONG_AGO] * 3
    assert min(mtimes(shared, "written", "edited", "copied over", "touched")) >= began


def test_a_rollback_brings_every_time_back(shared):
    plant_old(shared, "written", "appended", "touched", "deleted", "skipped")
    before = portrait(shared.files)
    proposal = shared.submit(
        target("write", "skipped", content="new", written_ns=1),
        target("write", "written", content="new", written_ns=2),
        target("touch", "written", mtime_ns=3),
        target("append", "appended", content="more"),
        target("touch", "touched", written_ns=4),
        target("delete", "deleted"),
        target("import", "vault://x"),
    )
    assert shared.settle(proposal, skip=[0])["state"] == "awaiting_claw"
    assert LONG_AGO not in mtimes(shared, "skipped", "written", "appended", "touched")
    shared.claw("proposal.report", id=proposal["id"], results=[{"index": 6, "status": "failed"}])
    assert (shared.wait(proposal)["state"], portrait(shared.files)) == ("rolled_back", before)


def build(instance):
    plant_old(instance, "source", "out", "later")
    return instance.submit(
        target("write", "source", content="new\n", written_ns=1),
        target("write", "out", content="built from new\n", written_ns=2),
        target("write", "later", content="new\n", written_ns=3),
    )


def test_output_of_a_skipped_change_is_older_than_the_source_that_stays(shared):
    shared.commit(build(shared), skip=[0, 2])
    source, out, later = mtimes(shared, "source", "out", "later")
    assert source > out > later == LONG_AGO
    assert read(shared.files)["source"] == "source as it was\n"


def test_output_of_an_amended_change_is_older_than_it(shared):
    proposal = build(shared)
    basis = shared.approver("proposal.diff", id=proposal["id"], index=0)["basis"]
    shared.commit(proposal, amend=[{"index": 0, "basis": basis, "content_base64": b64encode(b"mine\n").decode()}])
    source, out = mtimes(shared, "source", "out")
    assert source > out and read(shared.files)["source"] == "mine\n"


def test_a_skip_in_a_plan_without_an_order_of_writing_touches_nothing(shared):
    plant_old(shared, "a", "b")
    shared.commit(shared.submit(*(target("write", name, content="new") for name in "ab")), skip=[0])
    assert mtimes(shared, "a") == [LONG_AGO]


def test_python_source_of_the_same_size_gets_another_second(shared):
    """Its byte code is taken for current by the size and the whole second."""
    plant(shared.files, {"m.py": "a = 1\n"})
    (before,) = mtimes(shared, "m.py")
    shared.apply(target("write", "m.py", content="a = 2\n"))
    assert mtimes(shared, "m.py")[0] // 10**9 > before // 10**9


def test_a_skipped_output_stays_out_of_date(shared):
    subprocess.run(["git", "init", "-q", shared.files], check=True)
    plant_old(shared, "a.c", "a.html")
    plant(shared.files, {"a.o": "\0", ".gitignore": "*.html\n"})
    before = mtimes(shared, "a.o", "a.html")
    names = ["a.c", "a.o", "a.html", "program"]
    writes = [target("write", name, content="new", written_ns=order) for order, name in enumerate(names)]
    shared.commit(shared.submit(*writes), skip=[1, 2])
    assert mtimes(shared, "a.o", "a.html") == before


@pytest.mark.parametrize(
    ("skipped", "touched"),
    [
        (target("delete", "parts/a.txt"), True),
        (target("delete", "parts"), True),
        (target("move", "parts/a.txt", "elsewhere"), True),
        (target("create", "parts/b.txt", content="", written_ns=1), True),
        (target("create", "parts/b.txt", content="", written_ns=3), False),
        (target("create", "parts/b.md", content="", written_ns=1), False),
    ],
)
def test_output_of_a_skipped_creation_deletion_or_move_is_out_of_date(shared, skipped, touched):
    plant_old(shared, "Makefile", "parts/a.txt", "all")
    shared.commit(shared.submit(skipped, target("write", "all", content="new", written_ns=2)), skip=[0])
    part, output = mtimes(shared, "parts/a.txt", "all")
    assert part > output if touched else part == LONG_AGO


def test_a_skipped_deletion_leaves_the_time_of_what_is_no_source(shared):
    plant_old(shared, "letters/old.txt", "code/Makefile", "code/source")
    plant(shared.files, {"code/output": "built from the source"})
    names = "letters/old.txt", "code/output"
    before, edit = mtimes(shared, *names), target("write", "code/source", content="new", written_ns=1)
    shared.commit(shared.submit(*(target("delete", name) for name in names), edit), skip=[0, 1])
    assert mtimes(shared, *names) == before


def test_a_file_of_which_no_hunk_lands_is_not_rewritten(shared):
    middle = "same\n" * 20
    plant(shared.files, {"f": f"a\n{middle}b\n", "g": "old"})
    os.link(shared.files / "f", shared.files / "other name")
    proposal = shared.submit(target("write", "f", content=f"A\n{middle}B\n"), target("write", "g", content="new"))
    basis = shared.approver("proposal.diff", id=proposal["id"], index=0)["basis"]
    shared.commit(proposal, amend=[{"index": 0, "basis": basis, "skip_hunks": [0], "drop_hunks": [1]}])
    assert (shared.files / "f").samefile(shared.files / "other name")
    changed = shared.approver("proposal.changes", id=proposal["id"])["files"]
    assert [each["path"] for each in changed] == [str(shared.files / "g")]
    shared.commit(shared.approver("proposal.undo", id=proposal["id"]))
    assert (read(shared.files)["f"], read(shared.files)["g"]) == (f"a\n{middle}b\n", "old")


def test_a_source_that_is_moved_and_whose_edit_is_skipped_is_the_newer(shared):
    plant_old(shared, "source", "out")
    writes = [target("write", name, content="new", written_ns=order) for order, name in enumerate(("moved", "out"))]
    shared.commit(shared.submit(target("move", "source", "moved"), *writes), skip=[1])
    moved, out = mtimes(shared, "moved", "out")
    assert moved > out
