"""Mounts, subvolumes, FUSE, and disks that are full, read-only or gone."""

import os
import threading

import pytest

from sentinel.protocol.locations import AREA_NAME
from sentinel_client import Conflict, NotPermitted
from tests.support.disks import system
from tests.support.instance import eventually, target
from tests.support.trees import plant, portrait, read


def album(folder):
    plant(folder, {"album/one.jpg": "1", "album/raw/two.cr2": "2" * 400_000})
    os.link(folder / "album/one.jpg", folder / "album/same.jpg")
    os.setxattr(folder / "album/one.jpg", "user.rating", b"5")
    os.utime(folder / "album/one.jpg", (1_600_000_000, 1_600_000_000))
    return portrait(folder)


def fill(disk):
    with pytest.raises(OSError), (disk.path / "filler").open("wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))


@pytest.mark.parametrize("kind", ["ext4", "xfs", "btrfs", "bind", "bindfs"])
def test_a_move_to_another_mount_keeps_everything(mount, sentinel, kind):
    there, before = mount(kind).path, album(sentinel.files)
    outcome = sentinel.apply(target("move", "album", f"{there}/"))
    assert (portrait(there), read(sentinel.files)) == (before, {})
    assert "Cannot be kept" not in outcome["summary"]
    deleted = sentinel.apply(target("delete", there / "album"))
    assert os.listdir(there) == [AREA_NAME]
    sentinel.undo(deleted)
    sentinel.undo(outcome)
    assert (portrait(sentinel.files), read(there)) == (before, {})


def test_between_btrfs_subvolumes(mount, sentinel):
    top = mount("btrfs").path
    for name in ("one", "two"):
        system("btrfs", "subvolume", "create", top / name)
    before = album(top / "one")
    outcome = sentinel.apply(target("move", top / "one/album", f"{top}/two/"))
    assert (portrait(top / "two"), read(top / "one")) == (before, {})
    with pytest.raises(NotPermitted):
        sentinel.submit(target("move", top / "one", top / "renamed"))
    sentinel.undo(outcome)
    assert portrait(top / "one") == before


def test_two_names_for_one_folder(mount, sentinel):
    plant(sentinel.files, {"real/a": "1"})
    view = mount("bind", source=sentinel.files / "real").path
    with pytest.raises(Conflict, match="already there"):
        sentinel.submit(target("move", "real/a", view / "a", overwrite=True))
    sentinel.apply(target("move", "real/a", view / "b"), target("append", "real/b", content="2"))
    assert read(sentinel.files) == {"real/b": "12"}


def test_photos_to_an_exfat_stick_and_back_after_replugging(mount, sentinel):
    stick, before = mount("exfat", megabytes=32), album(sentinel.files)
    expected = read(sentinel.files)
    outcome = sentinel.apply(target("move", "album", f"{stick.path}/"))
    assert (read(stick.path), (stick.path / "album/one.jpg").stat().st_mtime) == (expected, 1_600_000_000)
    assert all(loss in outcome["summary"] for loss in ("modes", "hard links", "xattrs"))
    eventually(lambda: not sentinel.run("umount", stick.path).returncode)
    stick.mounted = False
    stick.reboot()
    sentinel.undo(outcome)
    assert (portrait(sentinel.files), read(stick.path)) == (before, {})


def test_what_exfat_cannot_do_is_refused_before_anyone_is_asked(mount, sentinel):
    stick = mount("exfat", megabytes=32).path
    plant(sentinel.files, {"12:00": "", "d/a": "", "d/A": "", "x": "1"})
    plant(stick, {"photo": "1"})
    for cause, targets in {
        "does not allow the name": [target("copy", "12:00", f"{stick}/")],
        "only in case": [target("copy", "d", f"{stick}/")],
        "already exists": [target("copy", "x", stick / "new"), target("copy", "x", stick / "NEW")],
        "cannot hold": [target("symlink", stick / "l", target="x")],
        "no modes": [target("chmod", stick / "photo", mode="600")],
    }.items():
        with pytest.raises(Conflict, match=cause):
            sentinel.submit(*targets)
    assert os.listdir(stick) == ["photo"]
    outcome = sentinel.apply(
        target("move", stick / "photo", stick / "PHOTO"), target("write", stick / "PHOTO", content="2")
    )
    assert read(stick) == {"PHOTO": "2"}
    sentinel.undo(outcome)
    assert read(stick) == {"photo": "1"}


def test_another_spelling_on_exfat_gives_the_present_content(mount, sentinel):
    stick = mount("exfat", megabytes=32).path
    plant(stick, {"A": "old"})
    assert (stick / "a").read_text() == "old"
    sentinel.apply(target("write", stick / "A", content="new"))
    sentinel.apply(target("move", stick / "a", "moved"))
    assert read(sentinel.files) == {"moved": "new"}


@pytest.mark.parametrize("kind", ["ext4", "bindfs"])
def test_a_written_name_never_vanishes(mount, sentinel, kind):
    disk = mount(kind)
    plant(disk.path, {"f": "0"})
    watched, seen, done = (disk.source if kind == "bindfs" else disk.path) / "f", set(), threading.Event()

    def watch():
        while not done.is_set():
            seen.add(watched.exists())

    (watcher := threading.Thread(target=watch)).start()
    try:
        sentinel.undo(sentinel.apply(*[target("write", disk.path / "f", content=str(n)) for n in range(1, 50)]))
    finally:
        done.set()
        watcher.join()
    assert (seen, read(disk.path)) == ({True}, {"f": "0"})


def test_a_full_disk_keeps_the_source(mount, sentinel):
    disk = mount("ext4", megabytes=8)
    plant(sentinel.files, {"small": "1", "large": bytes(range(256)) * 50_000})
    before = portrait(sentinel.files)
    outcome = sentinel.settle(sentinel.submit(*[target("move", name, f"{disk.path}/") for name in ("small", "large")]))
    assert (outcome["state"], portrait(sentinel.files)) == ("rolled_back", before)
    assert "No space left" in outcome["reason"] and os.listdir(disk.path) == []


def test_the_stores_own_disk_is_full(mount, idle):
    disk = mount("ext4", megabytes=16)
    idle.places.home.symlink_to(disk.path)
    idle.start()
    proposal = idle.submit(target("mkdir", "d"))
    fill(disk)
    with pytest.raises(Exception, match="full"):
        idle.submit(target("mkdir", "e"))
    (disk.path / "filler").unlink()
    idle.commit(proposal)


def test_a_read_only_disk(mount, sentinel):
    disk = mount("ext4", megabytes=8)
    plant(disk.path, {"f": "1"})
    waiting = sentinel.submit(target("move", disk.path / "f", "f"))
    system("mount", "-o", "remount,ro", disk.path)
    assert (sentinel.settle(waiting)["state"], read(sentinel.files)) == ("rolled_back", {})
    with pytest.raises(Conflict, match="read-only"):
        sentinel.submit(target("delete", disk.path / "f"))
    sentinel.apply(target("copy", disk.path / "f", "f"))


def test_a_mount_point_stays_and_an_unmounted_disk_is_stale(mount, sentinel):
    disk = mount("ext4", megabytes=8)
    with pytest.raises(Conflict, match="mount point"):
        sentinel.submit(target("delete", disk.path))
    proposal = sentinel.submit(target("create", disk.path / "f"))
    disk.unmount()
    assert "another filesystem" in sentinel.settle(proposal)["reason"]
    assert os.listdir(disk.path) == []


def test_a_disk_that_goes_away_in_mid_batch(mount, sentinel):
    disk, names = mount("ext4"), [f"{n:04}" for n in range(3000)]
    plant(sentinel.files, dict.fromkeys(names, "precious"))
    before = portrait(sentinel.files)
    proposal = sentinel.submit(*[target("move", name, f"{disk.path}/in/") for name in names], target("import", "v"))
    sentinel.decide(proposal)
    eventually(lambda: not (sentinel.files / names[0]).exists())
    disk.unmount("--lazy")
    if (outcome := sentinel.wait(proposal))["state"] == "awaiting_claw":  # the batch was quicker
        outcome = sentinel.resolve(proposal, "rollback")
    assert outcome["state"] == "rollback_failed" and str(disk.path) in outcome["reason"]
    assert portrait(sentinel.files) == before

    sentinel.restart()
    assert sentinel.resolve(proposal, "rollback")["state"] == "rollback_failed"
    disk.mount()
    assert sentinel.resolve(proposal, "rollback")["state"] == "rolled_back"
    assert (portrait(sentinel.files), sorted(os.listdir(disk.path))) == (before, [])


def test_a_purge_is_finished_when_its_disk_is_back(mount, sentinel):
    disk = mount("ext4", megabytes=8)
    plant(disk.path, {"f": "1"})
    outcome = sentinel.apply(target("delete", disk.path / "f"))
    sentinel.kill()
    disk.unmount()
    sentinel.start()
    sentinel.commit(sentinel.approver("sentinel.purge", ids=[outcome["id"]]), irreversible_phrase="delete permanently")
    disk.mount()
    sentinel.restart()
    assert os.listdir(disk.path) == []


def test_sentinels_own_files_are_no_target_through_a_bind_mount(mount, sentinel):
    view = mount("bind", source=sentinel.home).path
    for own in (".starlight/config/sentinel.toml", ".starlight/logs/mutation-approval.jsonl", ".starlight/sentinel/x"):
        with pytest.raises(NotPermitted, match="Sentinel's own"):
            sentinel.submit(target("write", view / own, content=""))
    with pytest.raises(NotPermitted, match="Sentinel's own"):
        sentinel.submit(target("delete", view / ".starlight"))
    assert sentinel.submit(target("create", view / ".starlight/other"))["state"] == "pending"


def test_a_file_is_not_moved_onto_a_fuse_view_of_itself(mount, sentinel):
    plant(sentinel.files, {"a": "1"})
    view = mount("bindfs", source=sentinel.files).path
    with pytest.raises(Conflict, match="already there"):
        sentinel.submit(target("move", "a", f"{view}/", overwrite=True))


def test_what_could_not_be_destroyed_is_refused(mount, sentinel):
    disk = mount("btrfs").path
    plant(disk, {"d/": None, "f": "1"})
    system("btrfs", "subvolume", "snapshot", "-r", disk, disk / "d/snapshot")
    with pytest.raises(Conflict, match=r"no permission to remove .*snapshot"):
        sentinel.submit(target("delete", disk / "d"), reversible=False)
    outcome = sentinel.apply(target("delete", disk / "f"))
    system("mount", "-o", "remount,bind,ro", disk)
    with pytest.raises(Conflict, match="read-only"):
        sentinel.approver("sentinel.purge", ids=[outcome["id"]])
