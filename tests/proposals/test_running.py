"""Calling a plan off while it reads, and going on with a rollback after a restart."""

import os
import sys
from pathlib import Path

import pytest

from tests.daemon.peer import Peer, request
from tests.support.instance import eventually, target
from tests.support.trees import plant, read

# The daemon, but it dies as it takes back the move of `a`.
DOOMED = """
import os
from sentinel.daemon.server import serve
from sentinel.engine.execute.kernel import Kernel
from sentinel.protocol.locations import Locations
def rename(self, source, destination, real=Kernel.rename):
    if destination.endswith("/a"):
        os._exit(9)
    real(self, source, destination)
Kernel.rename = rename
serve(Locations())
"""


def bytes_read(instance):
    return int(Path(f"/proc/{instance.daemon.pid}/io").read_text().split()[1])


def until_it_reads(instance):
    before = bytes_read(instance)
    eventually(lambda: bytes_read(instance) > before + (20 << 20))


def test_a_long_read_can_be_aborted_and_stopped(sentinel):
    (huge := sentinel.files / "huge").touch()
    os.truncate(huge, 1 << 40)
    aborted, stopped = (sentinel.submit(target("delete", "huge", reversible=False)) for _ in range(2))
    sentinel.decide(aborted, irreversible_phrase="delete permanently")
    until_it_reads(sentinel)
    assert sentinel.resolve(aborted, "rollback")["reason"] == "the approver aborted it"

    with Peer(sentinel.places.claw_socket) as claw:
        claw.send(
            request("proposal.submit", plan=sentinel.plan(target("write", "huge", content="", expect_sha256="0" * 64)))
        )
        until_it_reads(sentinel)
        sentinel.decide(stopped, irreversible_phrase="delete permanently")
        until_it_reads(sentinel)
        sentinel.daemon.terminate()
        assert sentinel.daemon.wait(60) == 0
    sentinel.start()
    assert sentinel.wait(stopped)["reason"] == "the daemon was stopped" and huge.exists()


@pytest.mark.parametrize("cause", ["an error", "the Claw", "the person"])
def test_a_restart_goes_on_with_the_same_rollback(idle, cause):
    plant(idle.files, {"a": "1", "locked/b": "2"})
    idle.start([sys.executable, "-c", DOOMED])
    if cause == "an error":
        proposal = idle.submit(target("move", "a", "z"), target("move", "locked/b", "c"), target("mkdir", "d"))
        (idle.files / "locked").chmod(0o555)
        call = request("proposal.decide", id=proposal["id"], digest=proposal["digest"], phrase="I confirm")
        reason, statuses = "Permission denied", ["rolled_back", "failed", "not_run"]
    else:
        proposal = idle.settle(idle.submit(target("move", "a", "z"), target("import", "vault://a")))
        if cause == "the Claw":
            call = request("proposal.report", id=proposal["id"], results=[{"index": 1, "status": "failed"}])
            reason, statuses = "the Claw reported operation 1 as failed", ["rolled_back", "failed"]
        else:
            call = request("proposal.resolve", id=proposal["id"], outcome="rollback", phrase="I confirm")
            reason, statuses = "the approver chose to roll it back", ["rolled_back", "handed_over"]
    with Peer(idle.places.approver_socket) as approver:
        approver.send(call)
        assert idle.daemon.wait(60) == 9
    idle.start()
    outcome = idle.wait(proposal)
    assert outcome["state"] == "rolled_back" and reason in outcome["reason"]
    assert [each["status"] for each in outcome["operations"]] == statuses
    assert read(idle.files)["a"] == "1"
