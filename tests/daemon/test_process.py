"""Starting and stopping."""

import shutil
import signal
import stat
import subprocess

import pytest

from tests.daemon.peer import Peer, request
from tests.support.instance import Instance, eventually, target
from tests.support.trees import read


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_ends_it_cleanly_and_keeps_the_queue(idle, capfd, number):
    idle.start()
    proposal = idle.submit(target("mkdir", "d"))
    with Peer(idle.places.claw_socket) as claw:
        claw.send(request("proposal.wait", id=proposal["id"]))
        claw.read()
        idle.daemon.send_signal(number)
        assert idle.daemon.wait(60) == 0
        assert claw.read() is None
    assert "Traceback" not in capfd.readouterr().err
    assert not list(idle.places.private.glob("*.sock"))
    idle.start()
    idle.commit(proposal)


def test_sigterm_in_mid_batch_leaves_all_or_nothing(sentinel):
    proposal = sentinel.submit(*(target("create", f"f{number}") for number in range(5_000)))
    sentinel.decide(proposal)
    eventually((sentinel.files / "f0").exists, 120)
    sentinel.daemon.terminate()
    assert sentinel.daemon.wait(120) == 0
    files = len(read(sentinel.files))
    sentinel.start()
    assert (sentinel.state(proposal), files) in [("rolled_back", 0), ("committed", 5_000)]


def test_a_second_daemon_says_why_and_leaves_the_first_alone(sentinel):
    second = sentinel.run("sentinel", "serve")
    assert second.returncode == 1 and "already running" in second.stderr and "Traceback" not in second.stderr
    sentinel.apply(target("mkdir", "d"))


def test_it_needs_no_reader_of_its_log(idle):
    idle.daemon_log = subprocess.PIPE
    idle.start()
    idle.daemon.stderr.close()
    idle.apply(target("mkdir", "d"))
    idle.apply(target("mkdir", "e"))
    idle.daemon.terminate()
    assert idle.daemon.wait(60) == 0


def test_the_daemon_of_a_removed_instance_spares_its_successor(sentinel):
    with sentinel.daemon as old:
        shutil.rmtree(sentinel.places.home)
        try:
            sentinel.start()
        finally:
            old.terminate()
    sentinel.apply(target("mkdir", "d"))


def test_an_unusable_home_is_explained(idle):
    idle.places.home.write_text("a file")
    attempt = idle.run("sentinel", "serve")
    assert attempt.returncode == 1 and ".starlight" in attempt.stderr and "Traceback" not in attempt.stderr


def test_a_home_too_long_for_a_socket_address(scratch):
    instance = Instance(scratch / ("long ü?#%" * 20))
    try:
        instance.start()
        instance.apply(target("mkdir", "d"))
        assert instance.run("sentinel", "audit", "verify").returncode == 0
    finally:
        instance.kill()


def test_its_files_are_private_whatever_they_were(idle):
    places = idle.places
    places.private.mkdir(0o755, parents=True)
    places.audit_log.parent.mkdir()
    places.audit_log.touch(0o644)
    idle.start()
    paths = places.private, places.claw_socket, places.approver_socket, places.audit_log, places.rollback_log
    assert [stat.S_IMODE(path.stat().st_mode) for path in paths] == [0o700, 0o600, 0o600, 0o600, 0o600]
