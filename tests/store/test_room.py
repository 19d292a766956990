"""The store's own disk is full, or over a quota."""

import os
import re
import tarfile
from contextlib import suppress
from itertools import count
from pathlib import Path

import pytest

from sentinel.protocol.errors import SentinelError
from tests.support.disks import system
from tests.support.instance import Instance, target
from tests.support.trees import plant


def fill(disk):
    """To the last block, as a runaway program would."""
    for _ in range(2):
        with suppress(OSError), (disk.path / "filler").open("ab", buffering=0) as filler:
            for size in (1 << 20, 1 << 16, 1 << 12):
                with suppress(OSError):
                    while filler.write(bytes(size)):
                        pass
        system("sync", "-f", disk.path)


@pytest.fixture
def cramped(mount, request):
    disk = mount("ext4", megabytes=48) if request.param == "full" else mount("btrfs")
    if request.param == "quota":
        system("btrfs", "quota", "enable", disk.path)
        system("btrfs", "qgroup", "limit", "48m", disk.path)
    instance = Instance(disk.path / "home")
    yield disk, instance
    instance.kill()


@pytest.mark.parametrize("cramped", ["full", "quota"], indirect=True)
def test_it_starts_recovers_and_purges(cramped):
    disk, sentinel = cramped
    plant(sentinel.files, {"big": "x" * (12 << 20), "a": "a"})
    sentinel.start()
    deleted = sentinel.apply(target("delete", "big"))
    handed_over = sentinel.settle(sentinel.submit(target("move", "a", "b"), target("import", "vault://a")))
    unwanted = sentinel.submit(target("mkdir", "unwanted"))
    fill(disk)
    with pytest.raises(SentinelError, match="full"):
        for number in range(100):
            sentinel.submit(target("mkdir", f"d{number}"))
    assert sentinel.settle(unwanted, "no")["state"] == "denied"

    for stop in (sentinel.daemon.terminate, sentinel.kill):
        stop()
        sentinel.daemon.wait(60)
        fill(disk)
        sentinel.start()
    fill(disk)
    assert sentinel.resolve(handed_over, "rollback")["state"] in ("rolled_back", "rollback_failed")
    fill(disk)
    assert "disk is full" in sentinel.run("sentinel", "status").stdout
    assert "every new plan is refused" in sentinel.run("sentinel", "doctor").stdout
    purge = sentinel.approver("sentinel.purge", ids=[deleted["id"]])
    fill(disk)
    sentinel.commit(purge, irreversible_phrase="delete permanently")
    system("sync", "-f", disk.path)
    sentinel.apply(target("create", "room", content="x" * (1 << 20)))
    assert not sentinel.claw("sentinel.status")["store_full"]
    assert sentinel.run("sentinel", "audit", "verify").returncode == 0


@pytest.mark.parametrize("cramped", ["quota"], indirect=True)
def test_the_last_blocks_of_a_quota_do_not_kill_it(cramped):
    disk, sentinel = cramped
    sentinel.start()
    waiting = [sentinel.submit(target("mkdir", f"d{number}")) for number in range(20)]
    (last_blocks := disk.path / "last blocks").write_bytes(bytes(128 << 10))
    fill(disk)
    last_blocks.unlink()
    for proposal in waiting:
        system("sync", "-f", disk.path)  # a mapped page needs a new block once it has been written out
        assert sentinel.settle(proposal, "no")["state"] == "denied"
    system("sync", "-f", disk.path)
    sentinel.daemon.terminate()
    assert sentinel.daemon.wait(60) == 0


@pytest.mark.parametrize("cramped", ["full"], indirect=True)
def test_content_that_cannot_fit_is_refused_before_it_is_sent(cramped):
    _, sentinel = cramped
    sentinel.configure(f"[limits]\npending_content_bytes = {100 << 20}")
    sentinel.start()
    for _ in range(2):  # the first takes nothing of the limit
        with pytest.raises(SentinelError, match=r"too full for 60\.0 MiB"):
            sentinel.claw("content.upload", sizes=[60 << 20])
    with pytest.raises(SentinelError, match="pending_content_bytes"):
        sentinel.claw("content.upload", sizes=[101 << 20])


def test_a_disk_without_a_free_inode(mount):
    disk, names = mount("ext4", megabytes=16), count()
    sentinel = Instance(disk.path / "home")

    def use_up_inodes():
        with suppress(OSError):
            for name in names:
                (disk.path / str(name)).touch()

    plant(sentinel.files, {f"many/{number}": "" for number in range(50)})
    try:
        sentinel.start()
        deleted = sentinel.apply(target("delete", "many"))
        for _ in range(3):
            use_up_inodes()
            sentinel.daemon.terminate()
            sentinel.daemon.wait(60)
            use_up_inodes()
            sentinel.start()
        use_up_inodes()
        purge = sentinel.approver("sentinel.purge", ids=[deleted["id"]])
        sentinel.commit(purge, irreversible_phrase="delete permanently")
        sentinel.apply(target("create", "room", content="x"))
    finally:
        sentinel.kill()


def test_an_upgrade_says_what_room_it_needs(mount, idle, scratch):
    disk = mount("ext4", megabytes=16)
    with tarfile.open(Path(__file__).parent.parent / "formats" / "format-1.tar.gz") as archive:
        archive.extractall(scratch / "old")
    old = next((scratch / "old").rglob("store.db")).parent.parent
    system("cp", "-a", f"{old}/.", disk.path)
    idle.places.home.symlink_to(disk.path)
    fill(disk)
    refusal = idle.run("sentinel", "serve")
    assert refusal.returncode == 1 and "upgraded" in refusal.stderr
    needed = float(re.search(r"with ([\d.]+) Mi?B free", refusal.stderr)[1])
    os.truncate(filler := disk.path / "filler", filler.stat().st_size - int(needed * 2**20))
    idle.start()
    assert idle.approver("proposal.list")["proposals"]
