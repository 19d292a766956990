"""The units under a real user manager, which has namespaces, a /run and a cgroup of its own."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from sentinel.protocol.locations import Locations
from tests.daemon.peer import Peer
from tests.support.instance import BIN, eventually, target
from tests.support.trees import read

SYSTEMD = Path("/lib/systemd/systemd")
BOOT = f"""
set -e
mount -t tmpfs tmpfs /run
mount -t cgroup2 cgroup2 /sys/fs/cgroup
mkdir -p /run/systemd/system
mkdir -p -m 700 "$XDG_RUNTIME_DIR"
env -u STARLIGHT_HOME {SYSTEMD} --user &
wait
"""


class Session:
    """A login session, as far as systemd goes."""

    def __init__(self, instance, cgroup):
        self._instance, self._cgroup = instance, cgroup
        self.units = instance.home / ".config/systemd/user"
        instance.env["XDG_RUNTIME_DIR"] = "/run/user/0"

    def log_in(self):
        enter = 'echo $$ >"$0/cgroup.procs" && exec unshare --mount --cgroup --pid --kill-child --mount-proc sh -c "$1"'
        self._process = subprocess.Popen(["sh", "-c", enter, self._cgroup, BOOT], env=self._instance.env)
        children = Path(f"/proc/{self._process.pid}/task/{self._process.pid}/children")
        eventually(lambda: self._process.poll() is not None or children.read_text())
        if self._process.poll() is not None:
            pytest.skip("needs to make namespaces")
        self._init = children.read_text().strip()
        # Until /run is the session's own, systemctl could reach the machine's manager.
        eventually(lambda: os.stat(f"/proc/{self._init}/root/run").st_dev != os.stat("/run").st_dev)
        eventually(lambda: self.run("systemctl", "--user", "show-environment").returncode == 0)

    def end(self):
        self._process.kill()
        self._process.wait()
        eventually(lambda: "populated 0" in (self._cgroup / "cgroup.events").read_text())

    def run(self, *argv):
        return self._instance.run("nsenter", "--target", self._init, "--mount", "--pid", "--cgroup", *argv)

    def check(self, *argv):
        ended = self.run(*argv)
        assert ended.returncode == 0, ended.stderr
        return ended.stdout.strip()

    def systemctl(self, *arguments):
        return self.check("systemctl", "--user", *arguments)

    def service(self, name):
        return self.systemctl("show", "--property", name, "--value", "sentinel.service")


@pytest.fixture
def session(idle, scratch):
    mounts = [line.split() for line in Path("/proc/mounts").read_text().splitlines()]
    top = next((fields[1] for fields in mounts if fields[2] == "cgroup2"), None)
    if os.geteuid() != 0 or not SYSTEMD.exists() or not top or not os.access(top, os.W_OK):
        pytest.skip("needs root, systemd and a writable cgroup2")
    (cgroup := Path(top, scratch.name)).mkdir()
    started = Session(idle, cgroup)
    try:
        started.log_in()
        yield started
    finally:
        started.end()
        for folder, _, _ in os.walk(cgroup, topdown=False):
            os.rmdir(folder)


def test_the_life_of_the_service(idle, session):
    odd = idle.home / 'it\'s "50%h" $HOME\\n é'
    odd.mkdir()
    idle.places = Locations(odd / "place")
    session.check(shutil.copy(BIN / "sentinel", odd), "service", "install", "--home", idle.places.home)
    assert (session.service("Type"), session.service("SubState")) == ("notify", "running")
    assert session.systemctl("is-enabled", "sentinel.service", "sentinel.socket").split() == ["enabled"] * 2
    places = idle.places.private, idle.places.claw_socket, idle.places.approver_socket
    assert [path.stat().st_mode & 0o777 for path in places] == [0o700, 0o600, 0o600]
    proposal = idle.submit(target("create", "~/files/new", content="1"))

    session.systemctl("kill", "--signal=KILL", "sentinel.service")
    eventually(lambda: session.service("NRestarts") == "1" and session.service("SubState") == "running")

    for ask in (idle.claw, idle.approver):  # either socket starts it
        session.systemctl("stop", "sentinel.service")
        assert (session.service("SubState"), session.service("Result")) == ("dead", "success")
        assert ask("sentinel.status")["pending"] == 1

    # On a reload, systemd 252 drops sockets whose paths need escapes. The daemon then binds them itself.
    before = session.service("MainPID")
    session.systemctl("daemon-reload")
    session.systemctl("kill", "--signal=KILL", "sentinel.service")
    eventually(lambda: session.service("MainPID") not in (before, "0") and session.service("SubState") == "running")
    assert idle.claw("sentinel.status")["pending"] == 1

    session.end()
    session.log_in()
    eventually(lambda: session.service("SubState") == "running")
    idle.commit(proposal)
    assert read(idle.files) == {"new": "1"}

    before = session.service("MainPID")
    session.check("sentinel", "service", "install", "--home", idle.places.home)  # as after an upgrade
    assert session.service("MainPID") not in (before, "0")

    session.check("sentinel", "service", "uninstall")
    assert (session.service("LoadState"), list(session.units.rglob("sentinel*"))) == ("not-found", [])
    assert not idle.places.claw_socket.exists()
    assert "not installed" in session.check("sentinel", "service", "uninstall")
    idle.env["STARLIGHT_HOME"] = str(idle.places.home)
    idle.start()
    assert idle.state(proposal) == "committed"


@pytest.mark.parametrize("managers", [".config", 'a "b" $c é'])
def test_it_takes_the_shells_umask_and_the_managers_folder(idle, session, managers):
    session.end()
    idle.env["XDG_CONFIG_HOME"] = str(idle.home / managers)
    session.log_in()
    idle.env["XDG_CONFIG_HOME"] = str(idle.home / "shells")
    session.check("sh", "-c", "umask 077; sentinel service install")
    assert (idle.home / managers / "systemd/user/sentinel.service").exists() and not (idle.home / "shells").exists()
    with Peer(idle.places.claw_socket) as peer:  # the SDK would send its own umask
        idle.commit(peer.call("proposal.submit", plan=idle.plan(target("create", "folder/file", content=""))))
    assert [(idle.files / name).stat().st_mode & 0o777 for name in ("folder", "folder/file")] == [0o700, 0o600]
    session.check("sentinel", "service", "uninstall")
    assert list((idle.home / managers).rglob("sentinel*")) == []


def test_the_doctor_on_the_service(idle, session):
    def found(*options, umask="022", program="sentinel"):
        report = session.run("sh", "-c", f'umask {umask}; "$@"', "sh", program, "doctor", *options).stdout
        return [" ".join(line.split()) for line in report.splitlines() if line[6:].startswith("service")]

    assert found() == ["warn service not installed, so nothing starts the daemon at login"]
    session.check("sh", "-c", "umask 022; sentinel service install")
    assert found() == ["ok service installed in ~/.config/systemd/user, and starts at each login"]
    assert found("--home", "other") == ["warn service it serves another instance"]
    session.systemctl("disable", "sentinel.service")
    assert found(umask="077", program=shutil.copy(BIN / "sentinel", idle.home)) == [
        "warn service it runs another command than ~/sentinel",
        "warn service not enabled, so nothing starts the daemon at login",
        "warn service it makes files with umask 0022, and yours is 0077",
    ]


def test_it_leaves_a_foreground_daemon_its_sockets(sentinel, session):
    refused = session.run("sentinel", "service", "install")
    assert (refused.returncode, "already running" in refused.stderr, session.units.exists()) == (1, True, False)
    assert sentinel.claw("sentinel.status")["pending"] == 0


def test_a_daemon_that_cannot_start_is_reported_and_can_be_installed_again(idle, session):
    idle.places.private.mkdir(parents=True)
    idle.places.store.write_text("not a database" * 100)
    failed = session.run("sentinel", "service", "install")
    assert (failed.returncode, "journalctl --user" in failed.stderr) == (1, True)
    idle.places.store.unlink()
    session.check("sentinel", "service", "install")
    assert idle.claw("sentinel.status")["pending"] == 0


@pytest.mark.parametrize("has_systemctl", [True, False])
def test_without_a_user_manager(idle, has_systemctl):
    env = {**idle.env, "XDG_RUNTIME_DIR": str(idle.files), **({} if has_systemctl else {"PATH": str(BIN)})}
    ended = idle.run("sentinel", "service", "install", env=env)
    assert (ended.returncode, "No systemd user manager" in ended.stderr) == (1, True)
    assert not (idle.home / ".config").exists()
    assert "not installed" in idle.run("sentinel", "service", "uninstall", env=env).stdout


@pytest.mark.parametrize("name", ["a\nb", "x" * 100])
def test_a_place_that_systemd_cannot_listen_at(idle, name):
    env = {**idle.env, "XDG_RUNTIME_DIR": str(idle.files)}
    ended = idle.run("sentinel", "service", "install", "--home", name, env=env)
    assert (ended.returncode, "systemd cannot listen" in ended.stderr) == (1, True)
