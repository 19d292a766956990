"""`sentinel run` as a command: streams, the terminal, exit codes, signals and refusals."""

import os
import pty
import signal
import subprocess
from contextlib import suppress

import pytest

from tests.sandbox.support import confined, needs_sandbox, python, started
from tests.support.instance import BIN

pytestmark = needs_sandbox


def test_streams_and_the_exit_code_pass_through(shared):
    given = os.urandom(1 << 20)
    ran = shared.run(*confined("sh", "-c", "cat; echo aside >/dev/stderr; exit 7"), input=given, text=False)
    assert (ran.returncode, ran.stderr) == (7, b"aside\n")
    assert ran.stdout == given


def test_a_missing_command_is_127(shared):
    ran = shared.run(*confined("no-such-program"))
    assert ran.returncode == 127
    assert "no-such-program" in ran.stderr and "Traceback" not in ran.stderr


def test_sentinels_commands_run_without_being_on_path(sentinel):
    sentinel.env["PATH"] = os.defpath
    assert sentinel.run(*confined("sentinel", "--version")).stdout.startswith("sentinel")


def test_the_terminal_is_out_of_reach(shared):
    code = """
import os, sys
print("read", repr(sys.stdin.read()), "terminals", sum(map(os.isatty, range(100))), os.listdir("/dev/pts"))
try:
    os.open("/dev/tty", os.O_RDWR)
except OSError:
    print("no tty \\x1b[6n")
"""
    keyboard, terminal = pty.openpty()
    os.write(keyboard, b"I confirm\n")
    argv = ["setsid", "--ctty", "--wait", *confined(*python(code))]
    subprocess.run(argv, env=shared.env, cwd=shared.files, stdin=terminal, stdout=terminal, stderr=terminal)
    assert os.read(terminal, 100) == b"I confirm\n"
    os.close(terminal)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(keyboard, 4096):
            shown += chunk
    os.close(keyboard)
    assert b"read '' terminals 0 ['ptmx']" in shown
    assert b"no tty \\x1b[6n" in shown


@pytest.mark.parametrize(
    ("script", "number", "code"),
    [
        ("", signal.SIGTERM, 143),
        ("trap 'exit 9' TERM;", signal.SIGTERM, 9),
        ("trap '' TERM;", signal.SIGTERM, 137),
        ("", signal.SIGKILL, -9),
    ],
    ids=["ends", "handles it", "ignores it", "killed"],
)
def test_a_signal_ends_the_claw(shared, script, number, code):
    with started(shared, confined("sh", "-c", f"{script} echo ready; sleep 100 & wait")) as process:
        assert process.stdout.readline() == "ready\n"
        process.send_signal(number)
        assert process.wait(30) == code


def test_a_reader_that_leaves_ends_the_claw(shared):
    with started(shared, confined("yes")) as process:
        process.stdout.readline()
        process.stdout.close()
        assert process.wait(30) == 128 + signal.SIGPIPE


def assert_refused(instance, cause, *argv):
    ran = instance.run(*argv, BIN / "sentinel", "run", "--claw", "tidy", "--", "/bin/echo", "ran")
    assert (ran.returncode, ran.stdout) == (1, "")
    assert cause in ran.stderr and "Traceback" not in ran.stderr


def test_it_refuses_without_bubblewrap(shared):
    assert_refused(shared, "needs bubblewrap", "env", "PATH=/nowhere")


def test_it_refuses_without_user_namespaces(shared):
    forbid = 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"'  # the limit of this new namespace only
    assert_refused(shared, "user namespaces", "unshare", "--map-root-user", "sh", "-c", forbid, "sh")


def test_it_refuses_without_a_daemon(idle):
    assert_refused(idle, "sentinel serve")


def test_it_refuses_an_unlisted_claw(shared):
    shared.configure("[claws.other]")
    assert_refused(shared, "not listed")
