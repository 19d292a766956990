"""Content goes by reference: from a client's file into a pack, and out of the store once nothing needs it."""

import json
import os
import re
import socket
from pathlib import Path

import pytest

from sentinel_client import AsyncClaw, Claw, Conflict, InvalidParams, OverLimit
from tests.support.instance import eventually, target
from tests.support.trees import plant, read

FOR_GOOD = {"irreversible_phrase": "delete permanently"}


def packs(sentinel):
    return sorted(sentinel.places.content.iterdir())


def holders(sentinel, text):
    return [
        path for path in sentinel.places.private.rglob("*") if path.is_file() and text.encode() in path.read_bytes()
    ]


def begin_upload(sentinel, size):
    connection = socket.socket(socket.AF_UNIX)
    connection.connect(str(sentinel.places.claw_socket))
    call = {"jsonrpc": "2.0", "id": 1, "method": "content.upload", "params": {"sizes": [size]}}
    connection.sendall(json.dumps(call).encode() + b"\n")
    assert json.loads(connection.recv(1000))["result"] == {}
    return connection


def test_files_are_fixed_at_submission_and_outlast_a_restart(sentinel):
    sources = {"empty": b"", "small": b"\n\0\xff", "large": os.urandom(5_000_001), "ending": b"+"}
    plant(sentinel.home / "in", sources)
    plant(sentinel.files, {"small": "old"})
    targets = [target("write", name, content_file=f"../in/{name}") for name in sources]
    more = [target("append", "large", content_file="~/in/ending"), target("create", "inline", content="text")]
    plan = json.dumps(sentinel.plan(*targets, *more)).replace("content_file", "Content_File", 1)
    assert sentinel.run("sentinel", "propose", "--preview", "-", input=plan).returncode == 0 and not packs(sentinel)
    assert sentinel.run("sentinel", "propose", "--no-wait", "-", input=plan).returncode == 0
    plant(sentinel.home / "in", dict.fromkeys(sources, "changed"))
    sentinel.restart()
    sentinel.commit(sentinel.next_pending())
    expected = sources | {"large": sources["large"] + b"+", "inline": b"text"}
    assert {path.name: path.read_bytes() for path in sentinel.files.iterdir()} == expected
    assert sum(pack.stat().st_blocks * 512 for pack in packs(sentinel)) < 50_000


def test_a_large_file_costs_no_memory(sentinel):
    with (source := sentinel.home / "video").open("wb") as file:
        file.truncate(200 << 20)
    sentinel.apply(target("create", "out", content_file=str(source)))
    peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{sentinel.daemon.pid}/status").read_text())
    assert (sentinel.files / "out").stat().st_size == 200 << 20 and int(peak[1]) < 100 << 10 and not packs(sentinel)


@pytest.mark.anyio
async def test_a_key_covers_the_content(shared):
    source = shared.files / "source"
    source.write_text("first")
    targets = [target("create", shared.files / "out", content_file=source)]
    first = await AsyncClaw("tidy", shared.places.home).submit("test", targets, key="k")
    assert Claw("tidy", shared.places.home).submit("test", targets, key="k") == first
    source.write_text("other")
    with pytest.raises(Conflict, match="another plan"):
        Claw("tidy", shared.places.home).submit("test", targets, key="k")
    shared.commit(first)
    assert read(shared.files)["out"] == "first"


@pytest.mark.parametrize(
    ("fields", "told"),
    [
        ({"content_file": "absent"}, "No such file"),
        ({"content_file": "/dev/zero"}, "not a regular file"),
        ({"content_file": "/proc/self/status"}, "changed while it was being sent"),
        ({"content_file": "f", "content": ""}, "together"),
        ({"content_upload": 0}, "no upload"),
    ],
)
def test_content_that_cannot_be_sent(shared, fields, told):
    plant(shared.files, {"f": "1"})
    with pytest.raises(InvalidParams, match=f"target 1: .*{told}"):
        shared.submit(target("mkdir", "d"), target("create", "out", **fields))


def test_the_daemon_opens_no_file_for_a_claw(shared):
    plan = shared.plan(target("create", "out", content_file="/etc/passwd"))
    with socket.socket(socket.AF_UNIX) as connection:
        connection.connect(str(shared.places.claw_socket))
        call = {"jsonrpc": "2.0", "id": 1, "method": "proposal.submit", "params": {"plan": plan}}
        connection.sendall(json.dumps(call).encode() + b"\n")
        assert "opens no file" in json.loads(connection.recv(1000))["error"]["message"]


def test_what_is_abandoned_or_refused_leaves_nothing(sentinel):
    sentinel.configure("[limits]\npending_content_bytes = 10_000_000")
    plant(sentinel.files, {"f": b"x" * 6_000_000})
    by_file = target("create", "out", content_file="f")
    for end in ("hang up", "kill"):
        with begin_upload(sentinel, 9_000_000) as connection:
            connection.sendall(bytes(5_000_000))
            eventually(lambda: packs(sentinel))
            with pytest.raises(OverLimit, match="pending_content_bytes"):
                sentinel.submit(by_file)
            if end == "kill":
                sentinel.restart()
        eventually(lambda: not packs(sentinel))
    with pytest.raises(Conflict):
        sentinel.submit({**by_file, "path": "f"})
    waiting = sentinel.submit(by_file)
    with pytest.raises(OverLimit):
        sentinel.submit(target("create", "out", content="x" * 5_000_000))
    sentinel.settle(waiting, "no")
    sentinel.claw("proposal.withdraw", id=sentinel.submit(by_file)["id"])
    assert not packs(sentinel)


def test_empty_files_need_no_pack(shared):
    plant(shared.files, {"empty": "", "old": "text"})
    done = shared.apply(*(target(*each, content_file="empty") for each in (("create", "new"), ("write", "old"))))
    assert read(shared.files) == {"empty": "", "new": "", "old": ""}
    assert len(shared.approver("proposal.changes", id=done["id"])["files"]) == 2
    shared.undo(done)
    assert read(shared.files) == {"empty": "", "old": "text"}


def test_strays_among_the_packs_are_left_alone(sentinel):
    strays = {f"{'0' * 32} (conflicted copy)": "theirs", "caf\udce9": "too"}
    plant(sentinel.places.content, strays)
    sentinel.restart()
    assert read(sentinel.places.content) == strays


@pytest.mark.parametrize("times", [1, 200_000])
def test_damaged_content_never_lands(shared, times):
    proposal = shared.submit(target("create", "f", content="as approved" * times))
    (shared.places.content / proposal["id"]).write_text("as approved" * (times - 1) + "as it rots!")
    assert "damaged" in shared.settle(proposal)["reason"] and read(shared.files) == {}


def test_written_text_is_counted_and_purged(sentinel):
    plant(sentinel.files, {"f": "old"})
    outcome = sentinel.apply(
        target("edit", "f", edits=[{"old": "old", "new": "edited"}]), target("create", "g", content="made")
    )
    assert sentinel.claw("sentinel.status")["retained_bytes"] == len("old" + "edited" + "made")
    assert packs(sentinel)[0] in holders(sentinel, "edited")
    sentinel.commit(sentinel.approver("sentinel.purge", ids=[outcome["id"]]), **FOR_GOOD)
    assert (sentinel.claw("sentinel.status")["retained_bytes"], holders(sentinel, "edited")) == (0, [])


@pytest.mark.parametrize("meanwhile", ["true", "mv d/f d/g; mv d e; mv e/g last", "cp d/f d/new; mv d/new d/f"])
def test_a_permanent_delete_wipes_the_text_that_an_earlier_plan_wrote(shared, meanwhile):
    secret, other = (os.urandom(3000).hex() for _ in range(2))
    shared.configure("[audit]\nfile_bytes = 0")
    shared.apply(target("create", "d/f", content=secret), target("create", "other", content=other))
    shared.run("sh", "-ec", meanwhile)
    doomed = [target("delete", path, reversible=False) for path in shared.files.iterdir() if path.name != "other"]
    shared.commit(shared.submit(*doomed), **FOR_GOOD)
    assert not holders(shared, secret[:50]) and not holders(shared, secret[-50:]) and holders(shared, other)


def test_times_can_be_given(shared):
    made = [
        target("create", "f"),
        target("write", "f", content="1"),
        target("mkdir", "d"),
        target("symlink", "l", target="f"),
    ]
    shared.apply(*({**each, "mtime_ns": 10**18 + number} for number, each in enumerate(made)))
    assert [(shared.files / name).lstat().st_mtime_ns - 10**18 for name in "fdl"] == [1, 2, 3]
