"""Files that are large or sparse, trees that are deep, and plans that multiply."""

import os
import subprocess

import pytest

from sentinel_client import Conflict, OverLimit
from tests.daemon.peer import memory
from tests.support.instance import target
from tests.support.trees import plant

TERABYTE = 1 << 40


def make_sparse(path, data_at=(0, TERABYTE // 2)):
    with path.open("wb") as file:
        for offset in data_at:
            file.seek(offset)
            file.write(b"data")
        file.truncate(TERABYTE)


def require_sparse(path, data_at):
    assert path.stat().st_size == TERABYTE and path.stat().st_blocks * 512 < 1 << 20
    with path.open("rb") as file:
        assert [os.pread(file.fileno(), 5, offset) for offset in data_at] == [b"data\0"] * len(data_at)


@pytest.mark.parametrize("data_at", [(), (0,), (8192, TERABYTE - 5)], ids=["no data", "data first", "data last"])
def test_no_hole_is_read_or_written(shared, data_at):
    """Reading a terabyte would outlast the test."""
    make_sparse(image := shared.home / "image", data_at)
    make_sparse(shared.files / "old")
    outcome = shared.apply(
        target("create", "new", content_file=str(image)),
        target("copy", "new", "copy"),
        target("chmod", "old", mode="600"),
        target("write", "old", content_file=str(image)),
    )
    for name in ("new", "copy", "old"):
        require_sparse(shared.files / name, data_at)
    assert "TiB" not in outcome["summary"]
    shared.undo(outcome)
    require_sparse(shared.files / "old", (0, TERABYTE // 2))


def test_a_sparse_file_that_changed_since_the_briefing_is_not_overwritten(shared):
    make_sparse(shared.files / "image")
    proposal = shared.submit(target("write", "image", content=""))
    edit_quietly(shared.files / "image")
    assert shared.settle(proposal)["state"] == "stale"


def edit_quietly(path):
    """As a program does that keeps a file's time, such as an encrypted container's."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(1 << 20)
        file.write(b"mine")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


LARGE = "0123456789" * 300_000
MAKING_A_LARGE_FILE = {
    "create": target("create", "large", content=LARGE),
    "write": target("write", "large", content=LARGE),
    "copy": target("copy", "model", "large", overwrite=True),
}


@pytest.mark.parametrize("case", MAKING_A_LARGE_FILE)
def test_undo_sees_an_edit_that_keeps_size_and_time(shared, case):
    plant(shared.files, {"model": LARGE} | ({} if case == "create" else {"large": "old"}))
    outcome = shared.apply(MAKING_A_LARGE_FILE[case])
    edit_quietly(shared.files / "large")
    with pytest.raises(Conflict, match="later work"):
        shared.undo(outcome)


def test_a_rollback_sees_an_edit_that_keeps_size_and_time(shared):
    proposal = shared.submit(MAKING_A_LARGE_FILE["create"], target("import", "vault://x"))
    shared.settle(proposal)
    edit_quietly(shared.files / "large")
    shared.claw("proposal.report", id=proposal["id"], results=[{"index": 1, "status": "failed"}])
    assert shared.wait(proposal)["state"] == "rollback_failed"
    assert b"mine" in (shared.files / "large").read_bytes()


def test_a_plan_that_keeps_doubling_a_folder_is_refused_early(sentinel):
    plant(sentinel.files, {"d/f": ""})
    doubling = [each for n in range(18) for each in (target("copy", "d", "t"), target("move", "t", f"d/{n}"))]
    before = memory(sentinel, "VmHWM")
    with pytest.raises(OverLimit, match="over and over"):
        sentinel.claw("proposal.preview", plan=sentinel.plan(*doubling))
    assert memory(sentinel, "VmHWM") - before < 100 << 20


def test_a_tree_that_is_deeper_than_pythons_stack(sentinel):
    deep = "/".join("d" * 1100)
    try:
        sentinel.run("mkdir", "-p", f"top/{deep}", check=True)
        sentinel.apply(target("create", f"top/{deep}/f", content="1"))
        with pytest.raises(Conflict, match="did you mean"):
            sentinel.submit(target("delete", f"TOP/{deep}/f"))
        outcome = sentinel.apply(target("copy", "top", "copy"), target("delete", "top"))
        assert (sentinel.files / f"copy/{deep}/f").read_text() == "1"
        undo = sentinel.undo(outcome)
        purge = sentinel.approver("sentinel.purge", ids=[undo["id"]])
        sentinel.commit(purge, irreversible_phrase="delete permanently")
        assert os.listdir(sentinel.files) == ["top"] and (sentinel.files / f"top/{deep}/f").read_text() == "1"
    finally:
        sentinel.kill()
        subprocess.run(["rm", "-rf", sentinel.home], check=True)
