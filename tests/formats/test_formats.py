"""What any release has stored opens whole in this one, and what a later one has stored is left alone."""

import re
import shutil
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import pytest

from sentinel.engine.simulate.tree import Tree
from sentinel.store.database import FORMAT
from tests.drafts.support import draft, queued
from tests.formats.record import FIRST_TREE, RECORDED_AT, fresh_home
from tests.support.instance import Instance, target
from tests.support.trees import plant, portrait, read

DISK_IN_FINGERPRINT = re.compile(rb'(?<=")[0-9a-f]{8}(?=\|)')


def transplanted(store, home):
    """As if it had been written in this home, on this disk. A plan briefed for another disk is rightly stale."""
    disk = Tree().resolve(str(home)).volume.identity
    return DISK_IN_FINGERPRINT.sub(disk.encode(), store.replace(bytes(RECORDED_AT), bytes(home)))


@pytest.fixture(params=range(1, FORMAT + 1), ids="format {}".format)
def recorded(request):
    instance = Instance(fresh_home())
    archive = Path(__file__).with_name(f"format-{request.param}.tar.gz")
    extract = ["tar", "--extract", "--no-same-owner", "--same-permissions"]
    subprocess.run([*extract, "--file", archive, "--directory", instance.home], check=True)
    store = instance.places.store
    store.write_bytes(transplanted(store.read_bytes(), instance.home))
    for file in (*instance.places.drafts.glob("*/*.json*"), *instance.places.drafts.glob("*/log")):
        file.write_bytes(file.read_bytes().replace(RECORDED_AT.name.encode(), instance.home.name.encode()))
    instance.start()
    yield instance
    instance.kill()
    shutil.rmtree(instance.home)


def test_an_earlier_instance_carries_on(recorded):
    headers = {header["operation_type"]: header for header in recorded.approver("proposal.list")["proposals"]}
    for state in ("committed", "denied", "awaiting_claw", "pending"):
        assert recorded.state(headers[state]) == state
    assert headers["denied"]["reason"] == "not now"
    assert recorded.approver("proposal.list", path=str(recorded.files / "deleted/inner"))["proposals"] == [
        headers["committed"]
    ]

    assert recorded.settle(headers["pending"])["operations"][0]["status"] == "handed_over"
    failed = [{"index": 1, "status": "failed"}]
    assert recorded.claw("proposal.report", id=headers["awaiting_claw"]["id"], results=failed)["state"] == "rolled_back"
    if "packed" in headers:  # from format 2 on
        recorded.commit(headers["packed"])
        recorded.commit(recorded.approver("proposal.undo", id=headers["folded"]["id"], only=[3]))
        assert (read(recorded.files)["packed"], read(recorded.files)["lines"]) == ("waiting", "A\nb\nC\nd\ne\n")
        recorded.undo(headers["folded"])
        recorded.undo(headers["packed"])
    recorded.undo(headers["committed"])
    recorded.undo(headers["undo"])
    assert read(recorded.files) == {**FIRST_TREE, "diary": "ab"}
    assert recorded.run("sentinel", "audit", "verify").returncode == 0


@pytest.mark.parametrize("recorded", range(3, FORMAT + 1), indirect=True)
def test_a_kept_draft_still_merges_and_has_its_amendment(recorded):
    project = recorded.home / "project"
    plant(project, {"edited": "a\nb\nc\nd\nE\n"})
    assert "+A" in draft(recorded, "diff", "kept").stdout
    proposal = queued(recorded, draft(recorded, "propose", "kept", "--no-wait"))
    (amendment,) = recorded.approver("proposal.choices", id=proposal["id"])["amend"]
    recorded.commit(proposal, amend=[amendment])
    assert read(project) == {"edited": "A\nb\nc\nd\nE\n", "new": "amended"}


def test_a_newer_store_is_refused_untouched(sentinel):
    sentinel.submit(target("mkdir", "d"))
    sentinel.daemon.terminate()
    sentinel.daemon.wait()
    with closing(sqlite3.connect(sentinel.places.store)) as store:
        store.execute(f"PRAGMA user_version = {FORMAT + 1}")
    before = portrait(sentinel.places.home)
    refusal = sentinel.run("sentinel", "serve")
    assert refusal.returncode == 1 and "newer Sentinel" in refusal.stderr
    assert portrait(sentinel.places.home) == before
