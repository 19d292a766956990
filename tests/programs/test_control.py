"""Holding and joining a running draft."""

import subprocess
import time

import pytest

from sentinel.protocol.errors import SentinelError
from sentinel_client.sandbox import control
from tests.sandbox.support import needs_sandbox, python, started
from tests.support.instance import eventually

pytestmark = needs_sandbox

WRITER = "exec 7>>log; echo; while :; do echo 1 >&7; /bin/true; done"


def grows(path):
    size = path.stat().st_size
    return eventually(lambda: path.stat().st_size > size)


def test_held_processes_stand_still_and_then_go_on(bare):
    with bare.running(WRITER):
        for _ in range(20):
            with control.held(bare.folder) as writing:
                size = (bare.upper / "log").stat().st_size
                time.sleep(0.01)
                assert (bare.upper / "log").stat().st_size == size
            assert writing == {f"{bare.files}/log"} and grows(bare.upper / "log")
    assert eventually(lambda: not control.is_running(bare.folder))


def test_they_go_on_when_the_holder_dies(bare):
    holder = f"""
from pathlib import Path
from sentinel_client.sandbox import control
with control.held(Path("{bare.folder}")):
    print(flush=True)
    input()
"""
    with bare.running(WRITER):
        with started(bare.instance, python(holder)) as process:
            assert process.stdout.readline()
        assert grows(bare.upper / "log")


def test_a_shared_mapping_counts_as_writing(bare):
    code = """
import ctypes, os
file = os.open("mapped", os.O_RDWR | os.O_CREAT)
ctypes.CDLL(None).mmap(None, 4096, 3, 1, file, 0)
os.close(file)
print(flush=True)
input()
"""
    with bare.running(python(code)), control.held(bare.folder) as writing:
        assert writing == {f"{bare.files}/mapped"}


def test_a_shell_does_not_see_its_job_stop(bare):
    with bare.on_terminal(["bash", "--norc"]) as terminal:
        terminal.enter("sh -c 'echo wait$((1+1)); read x; echo got $x'")
        terminal.expect("wait2")
        for _ in range(5):
            with control.held(bare.folder):
                pass
        terminal.enter("this")
        terminal.expect("got this")
        assert "Stopped" not in terminal.text


def test_a_draft_that_does_not_run(bare):
    with control.held(bare.folder) as writing:
        assert writing == set() and not control.is_running(bare.folder)
    with pytest.raises(control.NotRunning):
        control.network_report(bare.folder)


def test_a_joined_command_has_its_own_streams_folder_and_code_and_the_same_confinement(bare):
    bare.outside("mkdir -p sub d; touch d/f")
    status = "grep -E '^(Cap|NoNew|Seccomp)' /proc/self/status; readlink /proc/self/ns/net"
    with bare.running(f"({status}) >first; echo; read x; cat sub/joined") as process:
        script = f"cat >joined; ({status}) | cmp - ../first; mv ../d ../e; echo $MINE $MY_TOKEN; exit 7"
        variables = bare.instance.env | {"MINE": "given", "MY_TOKEN": "made-up"}
        ran = bare.attempt(script, input="hello\n", cwd=bare.files / "sub", env=variables)
        assert (ran.returncode, ran.stdout) == (7, "given\n") and "MY_TOKEN" in ran.stderr
        assert process.communicate("\n")[0] == "hello\n"
    assert bare.log() == ["rename d e"]


def test_a_joined_command_has_a_terminal_and_its_job_outlives_it(bare):
    script = """set +e; trap 'exit 9' INT
    (echo "job runs" >&2; sleep 0.5; touch late) >/dev/null &
    stty size </dev/tty; while :; do sleep 0.05; done"""
    with bare.running("echo; read x"), bare.on_terminal(script) as terminal:
        terminal.expect("24 80", "job runs")  # only once it runs does a job ignore Ctrl-C
        terminal.send("\x03")
        assert terminal.exit_status() == 9
        assert eventually((bare.upper / "late").exists)


def test_a_joined_command_ends_with_who_started_it(bare):
    with bare.running("echo; read x"):
        with bare.running("exec 7>log; echo; exec sleep 100"):
            pass

        def writing():
            with control.held(bare.folder) as paths:
                return paths

        assert eventually(lambda: not writing())


def test_the_first_command_waits_for_one_that_has_joined(bare):
    with bare.on_terminal("echo ready; read x") as first:
        first.expect("ready")
        with bare.running("echo; read x; echo $x") as joined:
            first.enter("")
            first.expect("Waiting for what has joined this draft (Ctrl-C ends it): sh")
            assert joined.communicate("alive\n")[0] == "alive\n" and joined.returncode == 0
        assert first.exit_status() == 0 and bare.ending() == [[], []]


def test_ctrl_c_ends_that_wait_and_both_are_told(bare):
    with bare.on_terminal("echo ready; read x") as first:
        first.expect("ready")
        with bare.on_terminal("exec 7>half; echo joined; read x") as joined:
            joined.expect("joined")
            first.enter("")
            first.expect("Waiting for")
            first.send("\x03")
            assert joined.exit_status() == 137 and "first command was ended" in joined.text
        assert first.exit_status() == 0 and bare.ending() == [["sh"], [f"{bare.files}/half"]]


def test_the_network_is_asked_through_the_socket(bare):
    with bare.running("echo; read x"):
        assert not control.network_report(bare.folder).get("reached")
        with pytest.raises(SentinelError, match="--allow"):
            control.allow(bare.folder, "example.invalid")
        assert bare.attempt(f"test -e {bare.folder}/control", stdin=subprocess.DEVNULL).returncode == 1
