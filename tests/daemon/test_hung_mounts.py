"""A mount whose server has stopped holds up the plans that touch it, and nothing else."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager

import pytest

from sentinel.protocol.errors import SentinelError
from tests.daemon.peer import Peer, request
from tests.support.instance import eventually, target
from tests.support.processes import sleeps_through, wait_until_idle
from tests.support.trees import plant, read

# The daemon, but it stops the server itself before it renames anything to `trap`, so the server is between requests.
TRAPPED = """
import os, pathlib, signal, sys, time
from sentinel.daemon.server import serve
from sentinel.engine.execute.kernel import Kernel
from sentinel.protocol.locations import Locations
def rename(self, source, destination, real=Kernel.rename):
    if destination.endswith("/trap"):
        os.kill(int(sys.argv[1]), signal.SIGSTOP)
        while any(") T " not in each.read_text() for each in pathlib.Path("/proc", sys.argv[1]).glob("task/*/stat")):
            time.sleep(0.001)
    real(self, source, destination)
Kernel.rename = rename
serve(Locations())
"""


class Share:
    def __init__(self, scratch, instance):
        self._instance = instance
        self.source, self.path = scratch / "source", scratch / "share"
        self.source.mkdir()
        self.path.mkdir()
        plant(self.source, dict.fromkeys("abcd", "shared"))
        self.server = subprocess.Popen(["bindfs", "-f", "-o", "attr_timeout=0,entry_timeout=0", self.source, self.path])

    def __truediv__(self, name):
        return self.path / name

    def resume(self):
        self.server.send_signal(signal.SIGCONT)

    @contextmanager
    def hung(self):
        # A request that the server has taken cannot be given up, even by a process that exits.
        wait_until_idle(*filter(None, [self.server, self._instance.daemon]))
        self.server.send_signal(signal.SIGSTOP)
        os.waitpid(self.server.pid, os.WUNTRACED)
        try:
            yield
        finally:
            self.resume()


@pytest.fixture
def share(idle, scratch):
    """It is resumed before the daemon is killed."""
    if os.geteuid() != 0 or not shutil.which("bindfs"):
        pytest.skip("needs root and bindfs")
    share = Share(scratch, idle)
    try:
        eventually((share / "a").exists)
        yield share
    finally:
        share.resume()
        subprocess.run(["umount", "--lazy", share.path], check=False)
        share.server.terminate()
        share.server.wait()


def hung(instance):
    return {each["path"]: each["proposals"] for each in instance.claw("sentinel.status")["hung_mounts"]}


def told_of_waiting(instance, proposal):
    with Peer(instance.places.claw_socket) as claw:
        claw.send(request("proposal.wait", id=proposal["id"]))
        while not (mount := claw.read()["params"].get("waits_for")):
            pass
    return mount


def test_only_its_own_plans_wait(sentinel, share):
    sentinel.configure(
        f'[claws.tidy]\nroots = ["{share.path}/", "{share.path.parent}"]\ndeny = ["{share.path}/secret"]'
    )
    sentinel.apply(target("delete", share / "a"))
    later, unwanted = (sentinel.submit(target("delete", share / name)) for name in "bc")
    with Peer(sentinel.places.claw_socket) as claw:
        with share.hung():
            for number in range(70):
                plan = sentinel.plan(target("mkdir", share / f"new{number}"))
                claw.send({**request("proposal.submit", plan=plan), "id": number})
            claw.send({**request("proposal.submit", plan=sentinel.plan(target("mkdir", "same"))), "id": "local"})
            answers = [claw.read() for _ in range(7)]
            assert [each["id"] for each in answers if "result" in each] == ["local"]
            assert all("does not answer" in each["error"]["message"] for each in answers if "error" in each)

            assert "does not answer" in sentinel.approver("proposal.review", id=later["id"])["summary"]
            with pytest.raises(SentinelError, match="does not answer"):
                sentinel.approver("proposal.list", path=str(share / "b"))
            sentinel.decide(later)
            sentinel.decide(unwanted)
            sentinel.undo(sentinel.apply(target("mkdir", "local")))
            assert sentinel.approver("claw.confine", claw_id="tidy")["hidden"]
            assert told_of_waiting(sentinel, later) == str(share.path)
            assert sentinel.resolve(unwanted, "rollback")["reason"] == "the approver aborted it"
            assert hung(sentinel) == {str(share.path): [later["id"]]}
            assert f"The disk at {share.path} has not answered" in sentinel.run("sentinel", "status").stdout
            assert f"the disk at {share.path} does not answer" in sentinel.run("sentinel", "doctor").stdout
            with pytest.raises(SentinelError, match=r"does not exist$"):  # no look-alike is worth the wait
                sentinel.submit(target("delete", share.path.with_name("SHARE") / "b"))
        assert all("result" in claw.read() for _ in range(64))
    assert sentinel.wait(later)["state"] == "committed"
    assert (share / "c").exists() and not (share / "b").exists() and not hung(sentinel)


def test_a_hang_in_mid_plan_keeps_its_files_through_a_restart(idle, share):
    plant(idle.files, {"mine": "1"})
    os.link(idle.files / "mine", idle.files / "twin")
    idle.start([sys.executable, "-c", TRAPPED, str(share.server.pid)])
    stuck = idle.submit(target("append", "mine", content="2"), target("move", share / "a", share / "trap"))
    idle.decide(stuck)
    assert told_of_waiting(idle, stuck) == str(share.path)

    for restart in (False, True):
        if restart:
            idle.daemon.terminate()
            assert idle.daemon.wait(60) == 0
            idle.start()
        rivals = [idle.submit(target("append", name, content="3")) for name in ("mine", "twin")]
        for rival in rivals:
            idle.decide(rival)
        idle.apply(target("mkdir", f"local{restart}"))
        assert {stuck["id"], *(rival["id"] for rival in rivals)} <= set(hung(idle)[str(share.path)])
        assert (idle.files / "mine").read_text() == "12"
    for rival in rivals:
        assert idle.resolve(rival, "rollback")["state"] == "rolled_back"

    share.resume()
    assert idle.wait(stuck)["state"] == "rolled_back"
    assert (idle.files / "mine").read_text() == "1" and (share / "a").exists()


def test_a_plan_goes_on_when_the_mount_does(idle, share):
    idle.start([sys.executable, "-c", TRAPPED, str(share.server.pid)])
    stuck = idle.submit(target("create", "first"), target("move", share / "a", share / "trap"))
    idle.decide(stuck)
    idle.apply(target("create", "second"))
    share.resume()
    assert idle.wait(stuck)["state"] == "committed"
    assert read(idle.files) == {"first": "", "second": ""} and (share / "trap").exists()
    eventually(lambda: sleeps_through(idle.daemon, 1.2))


def test_its_litter_waits_and_a_waiting_call_does_not_delay_the_exit(sentinel, share):
    plan = target("delete", share / "a", reversible=False), target("import", "vault://a")
    handed_over = sentinel.settle(sentinel.submit(*plan), irreversible_phrase="delete permanently")
    with share.hung(), Peer(sentinel.places.claw_socket) as claw:
        done = sentinel.claw("proposal.report", id=handed_over["id"], results=[{"index": 1, "status": "done"}])
        assert done["state"] == "committed"
        claw.send(request("proposal.submit", plan=sentinel.plan(target("delete", share / "b"))))
        sentinel.apply(target("mkdir", "local"))
        sentinel.daemon.terminate()
        assert sentinel.daemon.wait(60) == 0
        sentinel.start()
        sentinel.apply(target("mkdir", "again"))
        assert list(share.source.glob(".sentinel-*/*/1"))
    eventually(lambda: not list(share.source.glob(".sentinel-*")))


def test_a_link_that_leads_there_can_be_moved(sentinel, share):
    plant(sentinel.files, {"d/": None})
    for name in ("link", "d/link"):
        (sentinel.files / name).symlink_to(share / "a")
    with share.hung():
        sentinel.apply(target("move", "link", "moved"), target("copy", "d", "e"))
