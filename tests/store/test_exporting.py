"""Leaving with everything."""

import os
import shutil

import pytest

from sentinel.protocol.fields import ACCESS_ACL, DEFAULT_ACL
from tests.support.acls import acl
from tests.support.instance import AS_A_USER, target
from tests.support.trees import plant, portrait, read


def export(sentinel, folder):
    result = sentinel.run("sentinel", "export", folder)
    return result, [plan / sentinel.files.relative_to("/") for plan in sorted(folder.iterdir())]


def test_every_version_comes_out_under_its_own_path_with_no_daemon(sentinel, scratch):
    plant(sentinel.files, {"taxes/2025 \udcff": "only copy", "f": "first", "outside/": None})
    (sentinel.files / "taxes/link").symlink_to("nowhere")
    (sentinel.files / "way").symlink_to(sentinel.files / "outside")
    (sentinel.files / "taxes").chmod(0o550)
    taxes = portrait(sentinel.files / "taxes")
    sentinel.apply(
        *(target("delete", name) for name in ("taxes", "f", "way")),
        *(each for name in ("f", "way/g") for each in (target("create", name, content="2"), target("delete", name))),
    )
    sentinel.kill()
    result, (first, second) = export(sentinel, scratch / "out")
    assert (result.returncode, portrait(first / "taxes"), os.stat(first / "taxes").st_mode) == (0, taxes, 0o40550)
    assert ((first / "f").read_text(), read(second)) == ("first", {"f": "2", "way/g": "2"})
    assert read(sentinel.files / "outside") == {}
    assert "not empty" in export(sentinel, scratch / "out")[0].stderr


def test_what_cannot_be_copied_is_named_and_the_rest_is(sentinel, scratch):
    plant(sentinel.files, {"a": "gone", "b": "here"})
    sentinel.apply(target("delete", "a"), target("delete", "b"))
    next(slot for slot in sentinel.places.area.glob("*/[0-9]*") if slot.read_text() == "gone").unlink()
    result, (plan,) = export(sentinel, scratch / "out")
    assert (result.returncode, "~/files/a" in result.stderr, read(plan)) == (1, True, {"b": "here"})


def test_holes_stay_holes_and_what_is_left_behind_is_named(mount, sentinel, scratch):
    disk = mount("tmpfs").path
    with (disk / "sparse").open("wb") as file:
        for at in (1 << 20, 1 << 29):
            os.pwrite(file.fileno(), b"data", at)
        file.truncate(1 << 30)
    sentinel.apply(target("delete", disk / "sparse"))
    plant(sentinel.places.drafts, {"upgrade/record.json": "{}"})
    result = sentinel.run("sentinel", "export", scratch / "out")
    with next((scratch / "out").rglob("sparse")).open("rb") as copy:
        info = os.fstat(copy.fileno())
        assert [os.pread(copy.fileno(), 5, at) for at in (1 << 20, 1 << 29)] == [b"data\0"] * 2
    assert (result.returncode, info.st_size, info.st_blocks < 1000) == (0, 1 << 30, True)
    assert f"{disk}/.sentinel-" in result.stdout and "has not landed: upgrade" in result.stderr
    assert "Sentinel's own" in sentinel.run("sentinel", "export", sentinel.places.home / "out").stderr


def test_a_copy_that_does_not_fit_is_not_left_in_part(mount, sentinel):
    small = mount("tmpfs", megabytes=1).path
    plant(sentinel.files, {"large": "." * (2 << 20), "small": "fits"})
    sentinel.apply(target("delete", "large"), target("delete", "small"))
    result, (plan,) = export(sentinel, small / "out")
    assert (result.returncode, "large: No space left" in result.stderr, read(plan)) == (1, True, {"small": "fits"})


def test_nothing_exported_is_open_to_others(sentinel, scratch):
    plant(sentinel.files, {"private/diary": "x"})
    (sentinel.files / "private").chmod(0o700)
    sentinel.apply(target("delete", "private/diary"))
    (scratch / "out").mkdir(0o755)
    _, (plan,) = export(sentinel, scratch / "out")
    assert (plan / "private").stat().st_mode == 0o40700 and read(plan) == {"private/diary": "x"}


@pytest.mark.parametrize("clean_stop", [True, False])
def test_a_read_only_backup_elsewhere_is_exported_and_verified(sentinel, scratch, clean_stop):
    plant(sentinel.files, {"f": "only copy"})
    sentinel.apply(target("delete", "f"))
    if clean_stop:
        sentinel.daemon.terminate()
        sentinel.daemon.wait()
    sentinel.kill()
    backup = shutil.move(sentinel.places.home, scratch / "backup")
    sentinel.run("chmod", "-R", "a-w", backup, check=True)
    before = portrait(backup)
    for command in (["audit", "verify"], ["export", scratch / "out"]):
        done = sentinel.run(*AS_A_USER, "sentinel", *command, "--home", backup)
        assert done.returncode == 0 and "Outside" not in done.stdout, done.stderr
    assert next((scratch / "out").rglob("f")).read_text() == "only copy" and portrait(backup) == before


def test_a_very_deep_tree_is_exported_and_purged(sentinel, scratch):
    deep = "d/" * 1100
    try:
        sentinel.run("sh", "-c", f"mkdir -p {deep} && echo 1 >{deep}f && echo 2 >{deep}g", check=True)
        sentinel.apply(target("delete", f"{deep}f"), target("delete", "d"))
        assert sentinel.run("sentinel", "export", scratch / "out").stdout.startswith("Copied 2 files")
        purge = sentinel.approver("sentinel.purge", older_than_days=0)
        sentinel.commit(purge, irreversible_phrase="delete permanently")
        assert list(sentinel.places.area.iterdir()) == []
    finally:
        sentinel.run("rm", "-rf", scratch / "out", sentinel.files / "d", sentinel.places.area)


def test_a_copy_has_the_rights_of_its_original_and_inherits_none(sentinel, scratch):
    plant(sentinel.files, {"d/plain": "", "d/shared": ""})
    (sentinel.files / "d/plain").chmod(0o640)
    os.setxattr(sentinel.files / "d/shared", ACCESS_ACL, shared := acl(0o660, group=0, users={1234: 6}))
    group = 54321 if os.geteuid() == 0 else os.getgid()
    os.chown(sentinel.files / "d/plain", -1, group)
    sentinel.apply(target("delete", "d"))
    (scratch / "out").mkdir()
    os.setxattr(scratch / "out", DEFAULT_ACL, acl(0o777, users={4321: 7}))
    _, (plan,) = export(sentinel, scratch / "out")
    plain = (plan / "d/plain").stat()
    assert (plain.st_mode, plain.st_gid) == (0o100640, group)
    assert os.listxattr(plan / "d") == os.listxattr(plan / "d/plain") == []
    assert os.getxattr(plan / "d/shared", ACCESS_ACL) == shared
