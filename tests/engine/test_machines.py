"""Odd machines: few descriptors, musl, user namespaces, sync clients, encrypted folders and project quotas."""

import fcntl
import os
import socket
import struct
import subprocess
from contextlib import ExitStack, suppress
from types import SimpleNamespace

import pytest

from sentinel.engine import linux
from sentinel.engine.execute.kernel import Kernel
from sentinel.protocol.locations import AREA_NAME
from sentinel_client.sdk import wire
from tests.engine.test_rollback import fail, hand_over
from tests.support import instance
from tests.support.disks import system
from tests.support.instance import BIN, eventually, target
from tests.support.trees import plant, portrait, read, timeless

FOR_GOOD = {"irreversible_phrase": "delete permanently"}


def purge(sentinel, *proposals):
    sentinel.commit(sentinel.approver("sentinel.purge", ids=[each["id"] for each in proposals]), **FOR_GOOD)


def test_a_limit_of_256_descriptors(idle):
    idle.start(["prlimit", "--nofile=256:256", BIN / "sentinel", "serve"])
    plant(idle.files, {f"{n}/f": "1" for n in range(500)})
    before = portrait(idle.files)
    proposal = idle.submit(*[target("move", f"{n}/f", f"new/{n}/") for n in range(500)], target("copy", "new", "copy"))
    with ExitStack() as crowd:
        for _ in range(300):
            crowd.enter_context(socket.socket(socket.AF_UNIX)).connect(str(idle.places.claw_socket))
        idle.decide(proposal)
        assert idle.approver("proposal.wait", id=proposal["id"])["state"] == "committed"
    undone = idle.commit(idle.approver("proposal.undo", id=proposal["id"]))
    purge(idle, undone)
    assert portrait(idle.files) == before


def test_crowds_on_every_socket_leave_the_descriptors_for_a_plan(idle):
    idle.start(["prlimit", "--nofile=256:256", BIN / "sentinel", "serve"])
    awaited, proposal = (idle.submit(target("mkdir", name)) for name in "ab")
    folders = [idle.approver("claw.confine", claw_id=claw)["socket_folder"] for claw in ("tidy", "other")]
    with ExitStack() as crowd:
        for address in [str(idle.places.claw_socket), *(f"{folder}/claw.sock" for folder in folders)] * 100:
            (client := crowd.enter_context(socket.socket(socket.AF_UNIX))).connect(address)
            with suppress(ConnectionError):  # as socat waits
                client.sendall(wire.encode("proposal.wait", {"id": awaited["id"]}))
                client.shutdown(socket.SHUT_WR)
                client.recv(1)
        idle.decide(proposal)
        assert idle.approver("proposal.wait", id=proposal["id"])["state"] == "committed"


def test_a_c_library_without_renameat2(scratch, monkeypatch):
    monkeypatch.setattr(linux, "_libc", SimpleNamespace(syscall=linux._libc.syscall))
    plant(scratch, {"a": "1", "b": "2"})
    kernel = Kernel()
    with pytest.raises(FileExistsError):
        kernel.rename(f"{scratch}/a", f"{scratch}/b")
    kernel.exchange(f"{scratch}/a", f"{scratch}/b")
    kernel.rename(f"{scratch}/a", f"{scratch}/c")
    kernel.forget_folders()
    assert read(scratch) == {"b": "1", "c": "2"}


def test_strays_in_a_stage_are_left_alone(shared):
    plant(shared.files, {"f": "old"})
    proposal = hand_over(shared, target("write", "f", content="new"))
    stage = shared.places.area / proposal["id"]
    strays = dict.fromkeys(["cursor.1 (conflicted copy)", "1 (conflicted copy)", "nursery.0/x", "cursor.²"], "mine")
    plant(stage, strays)
    assert fail(shared, proposal)["state"] == "rolled_back"
    shared.restart()
    assert (read(shared.files), read(stage)) == ({"f": "old"}, strays)


def test_a_second_cursor_stops_a_rollback_until_it_is_gone(shared):
    plant(shared.files, {"f": "old"})
    proposal = hand_over(shared, target("delete", "f"))
    (stale := shared.places.area / proposal["id"] / "cursor.0").touch()
    assert "more than one cursor" in fail(shared, proposal)["reason"]
    stale.unlink()
    assert (shared.resolve(proposal, "rollback")["state"], read(shared.files)) == ("rolled_back", {"f": "old"})


def test_sparse_files_whose_sizes_add_up_beyond_64_bits(mount, shared):
    disk, retained = mount("tmpfs").path, shared.claw("sentinel.status")["retained_bytes"]
    plant(disk, dict.fromkeys(names := ["d/1", "d/2", "d/3", "a", "b", "c"], "x"))
    for name in names:
        os.truncate(disk / name, 2**62 + 1)
    copied = shared.apply(target("copy", disk / "d", disk / "e"))
    assert (disk / "e/3").stat().st_size == 2**62 + 1
    deleted = shared.apply(*[target("delete", disk / name) for name in "bcd"], target("write", disk / "a", content=""))
    undone = shared.undo(copied)
    assert 0 < shared.claw("sentinel.status")["retained_bytes"] - retained < 1 << 30
    purge(shared, deleted, undone)
    assert (shared.claw("sentinel.status")["retained_bytes"], os.listdir(disk)) == (retained, ["a"])


def test_an_xattr_that_is_too_large_for_the_destination(mount, shared):
    roomy, narrow = mount("xfs").path, mount("ext4").path
    plant(roomy, {"f": "1"})
    os.setxattr(roomy / "f", "user.large", b"x" * 20_000)
    os.setxattr(roomy / "f", "user.small", b"x")
    assert "xattrs" not in shared.apply(target("copy", roomy / "f", roomy / "g"))["summary"]
    assert "xattrs" in shared.apply(target("copy", roomy / "f", narrow / "f"))["summary"]
    assert os.listxattr(narrow / "f") == ["user.small"]


def test_owners_that_a_user_namespace_does_not_map(idle, monkeypatch):
    if os.geteuid() != 0 or subprocess.run(["unshare", "--map-root-user", "true"]).returncode:
        pytest.skip("needs root and user namespaces")
    plant(idle.files, {"f": "1"})
    os.chown(idle.files / "f", 1234, 1234)
    system("setfacl", "-m", "u:4321:r", idle.files / "f")
    monkeypatch.setattr(instance, "AS_A_USER", [])
    idle.start(["unshare", "--map-root-user", BIN / "sentinel", "serve"])
    summary = idle.apply(target("copy", "f", "g"))["summary"]
    assert all(loss in summary for loss in ("the owner", "the group", "ACLs")) and read(idle.files)["g"] == "1"


def test_an_area_stays_out_of_git(mount, shared):
    top = mount("ext4", megabytes=8).path
    plant(top, {".env": "TOKEN=1"})
    system("git", "init", top)
    deleted = shared.apply(target("delete", top / ".env"))
    assert system("git", "-C", top, "status", "--porcelain") == ""
    purge(shared, deleted)
    assert os.listdir(top) == [".git"]


def test_the_instance_stays_out_of_a_home_that_is_a_repository(sentinel):
    plant(sentinel.files, {".env": "TOKEN=1"})
    system("git", "init", sentinel.home)
    sentinel.apply(target("delete", ".env"), target("create", "new", content="text"))
    listed = system("git", "-C", sentinel.home, "status", "--porcelain", "--untracked-files=all")
    assert "files/new" in listed and ".starlight/sentinel/" not in listed


class Vault:
    """An fscrypt folder."""

    def __init__(self, disk):
        disk.unmount()
        system("tune2fs", "-O", "encrypt", disk.source)
        disk.mount()
        self.path, self._top = disk.path / "vault", disk.path
        self.path.mkdir()
        try:
            self._key = self.unlock()
        except OSError as error:
            pytest.skip(f"no fscrypt here: {error.strerror}")
        _ioctl(self.path, 0x800C6613, bytes([2, 1, 4, 0, 0, 0, 0, 0]) + self._key)  # SET_ENCRYPTION_POLICY

    def unlock(self):
        request = struct.pack("II32sI36x", 2, 0, b"", 64) + bytes(range(64))
        return _ioctl(self._top, 0xC0506617, request)[8:24]  # ADD_ENCRYPTION_KEY

    def lock(self):
        _ioctl(self._top, 0xC0406618, struct.pack("II32s24x", 2, 0, self._key))  # REMOVE_ENCRYPTION_KEY


def _ioctl(folder, request, argument):
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        return fcntl.ioctl(descriptor, request, argument)
    finally:
        os.close(descriptor)


def project(disk):
    (folder := disk.path / "project").mkdir()
    system("xfs_io", "-c", "chproj 7", "-c", "chattr +P", folder)
    return folder


@pytest.mark.parametrize("kind", ["ext4", "xfs"])
def test_plans_in_an_encrypted_folder_or_a_project(mount, shared, kind):
    disk = mount(kind)
    inside = Vault(disk).path if kind == "ext4" else project(disk)
    plant(disk.path, {"in": "plain"})
    plant(inside, {"d/notes": "old", "log": "1", "gone": "x", "out": "leaves"})
    before = portrait(disk.path)
    within = [
        target("write", inside / "d/notes", content="new"),
        target("append", inside / "log", content="2"),
        target("create", inside / "new/file", content="secret"),
        target("delete", inside / "gone"),
    ]
    waiting = hand_over(shared, *within)
    assert AREA_NAME not in os.listdir(disk.path)
    assert (fail(shared, waiting)["state"], portrait(disk.path)) == ("rolled_back", before)

    across = [target("move", disk.path / "in", f"{inside}/"), target("move", inside / "out", f"{disk.path}/")]
    done = shared.apply(*within, *across)
    assert read(inside) == {"d/notes": "new", "log": "12", "new/file": "secret", "in": "plain"}
    undone = shared.undo(done)
    assert timeless(portrait(disk.path)) == timeless(before)
    purge(shared, undone)
    shared.apply(target("move", inside, disk.path / "renamed"))
    assert sorted(os.listdir(disk.path / "renamed")) == ["d", "gone", "log", "out"]


def test_a_purge_is_finished_when_its_folder_is_unlocked(mount, shared):
    vault = Vault(mount("ext4", megabytes=8))
    plant(vault.path, {"f": "secret"})
    deleted = shared.apply(target("delete", vault.path / "f"))
    shared.restart()
    vault.lock()
    purge(shared, deleted)
    shared.restart()
    vault.unlock()
    assert os.listdir(vault.path) == [AREA_NAME]
    shared.restart()
    eventually(lambda: os.listdir(vault.path) == [])


def test_no_text_is_kept_outside_an_encrypted_folder(mount, shared):
    vault = Vault(mount("ext4", megabytes=8)).path
    plant(vault, {"f": "secret, old"})
    edit = target("edit", vault / "f", edits=[{"old": "old", "new": "new"}])
    done = shared.apply(edit, target("create", vault / "g", content="secret"))
    assert not (shared.places.content / done["id"]).exists()
    shared.undo(done)
    assert read(vault) == {"f": "secret, old"}
