"""Whom a confined Claw can speak to. Every socket here is the test's own."""

import os
import socket
from contextlib import contextmanager

import pytest

from tests.sandbox.support import confined, needs_landlock, needs_sandbox, session
from tests.support.instance import target

pytestmark = needs_sandbox

SUBMIT = "Claw({!r}).submit('test', [dict(action='mkdir', path='new')])['id']"


@contextmanager
def listening(address, family=socket.AF_UNIX):
    with socket.socket(family) as server:
        server.bind(address)
        server.listen()
        yield server.getsockname()


def test_the_claw_is_bound_to_its_id_and_cannot_decide(shared):
    others = shared.submit(target("mkdir", "other"), claw_id="other")
    with session(shared) as inside:
        own = shared.claw("proposal.get", id=inside(SUBMIT.format("tidy")))
        assert own["confined"] and "confined" in own["summary"]
        assert inside(SUBMIT.format("other")) == "-32003"
        assert inside(f"Claw('other').withdraw({others['id']!r})") == "-32001"
        assert inside("connect(str(places.approver_socket))") == "ENOENT"
        answer = f"id={own['id']!r}, digest={own['digest']!r}, phrase='I confirm'"
        assert inside(f"blocking.call(places.claw_socket, 'proposal.decide', {answer})") == "-32601"
    assert shared.state(own) == shared.state(others) == "pending"


def test_the_claw_works_through_a_restart(sentinel):
    with session(sentinel) as inside:
        proposal_id = inside(SUBMIT.format("tidy"))
        sentinel.restart()
        sentinel.decide(sentinel.next_pending())
        assert inside(f"Claw('tidy').wait({proposal_id!r})['state']") == "committed"
        assert inside(SUBMIT.format("other")) == "-32003"


def test_sockets_and_fifos_lead_nowhere_inside_a_root_and_are_absent_outside(shared):
    with listening(f"{shared.files}/in"), listening(f"{shared.home}/out"), session(shared) as inside:
        assert inside("connect('in')") == "ECONNREFUSED"
        assert inside("connect('../out')") == "ENOENT"
        os.mkfifo(shared.files / "fifo")
        with open(shared.files / "fifo", "r+b", buffering=0) as fifo:
            fifo.write(b"yours")
            assert inside("os.read(os.open('fifo', os.O_RDONLY | os.O_NONBLOCK), 9)") == "b''"
            inside("os.write(os.open('fifo', os.O_RDWR), b'theirs')")
            assert fifo.read(9) == b"yours"


def test_the_desktops_folders_stay_empty(sentinel):
    runtime = sentinel.files / "runtime"
    runtime.mkdir()
    sentinel.env["XDG_RUNTIME_DIR"] = str(runtime)
    with session(sentinel) as inside, listening(f"{runtime}/bus"):
        assert inside("connect('runtime/bus')") == "ENOENT"


def test_a_socket_that_appears_later_is_closed_but_the_claws_own_is_not(shared):
    with session(shared) as inside, listening(f"{shared.files}/late"):
        assert inside("connect('late')") == "ECONNREFUSED"
        assert inside("(own := socket.create_server('/tmp/own', family=socket.AF_UNIX)) and connect('/tmp/own')") == (
            "connected"
        )


@pytest.mark.parametrize(("options", "expected"), [([], "ECONNREFUSED"), (["--network"], "connected")])
def test_the_network_is_off_unless_asked_for(shared, options, expected):
    with listening(("127.0.0.1", 0), socket.AF_INET) as address, session(shared, options=options) as inside:
        assert inside(f"connect({address}, socket.AF_INET)") == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [([], "ECONNREFUSED"), pytest.param(["--network"], "EPERM", marks=needs_landlock)],
)
def test_abstract_sockets_are_closed(sentinel, options, expected):
    with listening(f"\0{sentinel.home}") as address, session(sentinel, options=options) as inside:
        assert inside(f"connect({address})") == expected


def test_no_descriptor_or_variable_is_inherited(sentinel):
    sentinel.env |= {"DBUS_SESSION_BUS_ADDRESS": "leaked", "TMUX": "leaked", "API_KEY": "wanted"}
    look = "ls -l /proc/[0-9]*/fd/; cat /proc/[0-9]*/environ"
    ours, theirs = socket.socketpair()
    with ours, theirs:
        seen = sentinel.run(
            *confined("sh", "-c", look, options=["--env", "API_KEY"]), stdin=theirs, pass_fds=[theirs.fileno()]
        ).stdout
    assert "pipe:" in seen and "API_KEY=wanted" in seen
    assert "socket:" not in seen and "leaked" not in seen
