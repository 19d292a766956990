import os
import signal

import pytest

from sentinel_client.machine import daemon_checks, system_checks
from tests.daemon.test_hung_mounts import share  # noqa: F401
from tests.sandbox.support import USER, needs_sandbox, started
from tests.support.disks import system
from tests.support.instance import BIN

SANDBOX = "user namespaces", "bubblewrap", "overlays"


def doctor(instance, *arguments, under=USER, **variables):
    """The exit code, and for each check its findings as (level, text with the remedy)."""
    env = {**instance.env, "XDG_RUNTIME_DIR": str(instance.files), **variables}
    ended = instance.run(*under, "sentinel", "doctor", *arguments, env=env)
    assert ended.stderr == ""
    found = {}
    for line in ended.stdout.replace("\n ", " ").splitlines():
        name, _, text = line[6:].partition("  ")
        found.setdefault(name, []).append((line[:4].strip(), " ".join(text.split())))
    return ended.returncode, found


def test_without_a_daemon_it_checks_the_rest_and_leaves_nothing(idle):
    code, found = doctor(idle)
    assert code == 1 and list(found) == ["daemon", "service", "kernel", "filesystem", *SANDBOX]
    ((level, text),) = found["daemon"]
    assert level == "FAIL" and "sentinel serve" in text
    assert found["service"][0][0] == "warn" and list(idle.home.rglob("*")) == [idle.files]


@needs_sandbox
def test_a_daemon_and_its_settings(shared):
    code, found = doctor(shared)
    assert code == 0 and [level for name in ("daemon", *SANDBOX) for level, _ in found[name]] == ["ok"] * 4
    shared.configure("colour = 1")
    code, found = doctor(shared)
    assert code == 1 and "colour" in found["daemon"][1][1] and "sentinel.toml" in found["daemon"][1][1]


def test_a_daemon_that_hangs(shared, monkeypatch):
    monkeypatch.setattr(daemon_checks, "_SECONDS_TO_ANSWER", 0.2)
    shared.daemon.send_signal(signal.SIGSTOP)
    try:
        (finding,) = daemon_checks.daemon(shared.places)
    finally:
        shared.daemon.send_signal(signal.SIGCONT)
    assert finding.level == "FAIL" and "has not answered" in finding.fact


@pytest.mark.parametrize(
    ("release", "landlock", "levels"),
    [("5.4.0-9-generic", 0, ["warn", "warn"]), ("5.17", 1, ["ok", "warn"]), ("10.0-rc1", 9, ["ok", "ok"])],
)
def test_kernels(release, landlock, levels):
    findings = list(system_checks.kernel(release, landlock))
    assert [each.level for each in findings] == levels
    assert all(each.remedy for each in findings if each.level != "ok")


def test_filesystems(idle, mount):
    journalled, bare, memory, fuse = disks = [mount(kind) for kind in ("ext4", "ext4", "tmpfs", "bindfs")]
    bare.unmount()
    system("tune2fs", "-O", "^has_journal", bare.source)
    bare.mount()
    os.symlink(memory.path, link := idle.home / "link")
    _, found = doctor(idle, *(each.path for each in disks), link, STARLIGHT_HOME=str(journalled.path / "new"))
    assert [level for level, _ in found["filesystem"]] == ["ok", "warn", "warn", "warn"]
    _, without_journal, in_memory, foreign = (text for _, text in found["filesystem"])
    assert "tune2fs -j /dev/loop" in without_journal and "~/link" in in_memory and str(fuse.path) in foreign


def test_an_instance_that_cannot_be_written(idle):
    idle.places.home.mkdir(mode=0o500)
    _, found = doctor(idle)
    assert found["filesystem"][-1][0] == found["overlays"][0][0] == "FAIL"


@needs_sandbox
def test_where_user_namespaces_are_forbidden(idle):
    forbid = "echo 0 >/proc/sys/user/max_user_namespaces && exec $0 $1"  # only within the new namespace
    _, found = doctor(idle, under=["unshare", "--map-root-user", "sh", "-c", forbid])
    assert [level for name in SANDBOX for level, _ in found[name]] == ["FAIL"] * 3
    assert "sysctl user.max_user_namespaces" in found["user namespaces"][0][1]


def test_without_bubblewrap(idle):
    ((level, text),) = doctor(idle, under=[], PATH=str(BIN))[1]["bubblewrap"]
    assert level == "FAIL" and "install bubblewrap" in text


@needs_sandbox
def test_an_instance_where_no_overlay_can_keep_a_draft(idle, mount):
    _, found = doctor(idle, STARLIGHT_HOME=str(mount("exfat").path / "instance"))
    ((level, text),) = found["overlays"]
    assert level == "FAIL" and "STARLIGHT_HOME" in text and found["user namespaces"][0][0] == "ok"


def test_a_folder_whose_mount_hangs_is_named_and_the_rest_is_checked(idle, share):  # noqa: F811
    with share.hung():
        code, found = doctor(idle, share.path, idle.home / "mistyped")
    assert code == 1 and "overlays" in found
    assert "has not answered" in found["filesystem"][0][1] and "does not exist" in found["filesystem"][1][1]


def test_the_current_folder_may_hang_too(idle, share):  # noqa: F811
    with started(idle, ["sh", "-c", "read go; exec sentinel doctor"], cwd=share.path) as process, share.hung():
        said = process.communicate("\n", timeout=40)[0]
    assert "has not answered" in said and "overlays" in said
