"""Telling a person that something waits, through a stand-in for notify-send."""

import time

import pytest

from tests.daemon.peer import Peer
from tests.support.instance import eventually, target
from tests.support.processes import wait_until_idle


@pytest.fixture
def told(idle):
    """Starts the daemon, and gives a function that lists the arguments of each notification so far."""
    record, program = idle.home / "told", idle.home / "bin/notify-send"
    record.touch()
    program.parent.mkdir()
    program.write_text(f"#!/bin/sh\nprintf '%s\\0' \"$@\" END >> {record}\n")
    program.chmod(0o755)
    idle.env["PATH"] = f"{program.parent}:{idle.env['PATH']}"
    idle.start()
    return lambda: [call.split("\0") for call in record.read_text().split("\0END\0")[:-1]]


def test_a_flood_is_told_once_an_interval(idle, told):
    idle.configure("[notify]\ninterval_seconds = 3600")
    first = idle.submit(target("mkdir", "d"))
    assert eventually(told)[0][-2:] == [
        "Sentinel: 1 proposal waiting",
        f"{first['id'][:8]} from Tidy Claw: 1 change, ~/files/d. Run sentinel-approve.",
    ]
    for _ in range(30):
        idle.submit(target("mkdir", "d"))
    time.sleep(1)
    assert len(told()) == 1


def test_what_arrives_within_the_interval_is_told_after_it(idle, told):
    idle.configure("[notify]\ninterval_seconds = 1")
    idle.submit(target("mkdir", "d"))
    eventually(told)
    idle.submit(target("mkdir", "d"))
    eventually(lambda: told()[-1][-2] == "Sentinel: 2 proposals waiting")


def test_a_claws_text_stays_text(idle, told):
    idle.submit(target("mkdir", "d"), claw_id="<b>&\x1b[2J\n$(touch ~/ran)\0\udcff")
    *_, separator, _, body = eventually(told)[0]
    assert separator == "--" and body.isprintable()
    assert r"&lt;b&gt;&amp;\\x1b[2J\\n$(touch ~/ran)" in body
    assert not (idle.home / "ran").exists()


def test_only_what_needs_an_absent_person_is_told(idle, told):
    claws = "[claws.tidy]\nroots = ['~/files']\nmutation_default = true\n[claws.seen]\n[claws.last]\n"
    idle.configure(claws + "[notify]\ninterval_seconds = 3600")
    with Peer(idle.places.approver_socket) as approver:
        approver.call("approver.attach")
        idle.submit(target("mkdir", "d"), claw_id="seen")
    eventually(lambda: not idle.claw("sentinel.status")["approvers"])
    idle.wait(idle.submit(target("mkdir", "e")))
    time.sleep(0.5)
    idle.submit(target("mkdir", "f"), claw_id="last")
    assert "Last Claw" in eventually(told)[0][-1]


def test_a_command_from_the_settings_or_none(idle, told):
    idle.configure("[notify]\nenabled = false")
    idle.submit(target("mkdir", "d"))
    time.sleep(1)
    wait_until_idle(idle.daemon)  # a daemon that is behind would read the next settings for this proposal
    idle.configure("[notify]\ncommand = ['~/bin/notify-send', 'mine']")
    last = idle.submit(target("mkdir", "d"))
    assert eventually(told) == [
        [
            "mine",
            "Sentinel: 2 proposals waiting",
            f"{last['id'][:8]} from Tidy Claw: 1 change, ~/files/d. Run sentinel-approve.",
        ]
    ]


@pytest.mark.parametrize("command", ["['~/missing']", "['false']", "['sh', '-c', 'exec sleep 20']"])
def test_a_command_that_fails_or_hangs_harms_nothing(idle, told, command):
    idle.configure(f"[notify]\ncommand = {command}")
    proposal = idle.submit(target("mkdir", "d"))
    time.sleep(0.5)
    idle.commit(proposal)
    idle.daemon.terminate()
    assert idle.daemon.wait(15) == 0
