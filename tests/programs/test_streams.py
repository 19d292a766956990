"""Standard streams, the environment, keyrings and background jobs."""

import os
import shlex
import shutil
import socket
import subprocess

import pytest

from tests.sandbox.support import confined, needs_sandbox, python

pytestmark = needs_sandbox


@pytest.mark.parametrize("way", ["{ %s; } <list", "cat list | { %s; }", "{ %s; } <large"])
def test_input_that_is_not_read_stays(bare, way):
    bare.outside("printf 'a\\nb\\nc\\n' >list; cp list large; truncate -s 20M large")
    nothing, one_line = (shlex.join(map(str, bare.argv(script))) for script in ("true", "read x; echo got $x"))
    ran = bare.instance.run("sh", "-c", way % f"{nothing}; {one_line}; head -n 2")
    assert ran.stdout == "got a\nb\nc\n"


def test_input_from_a_socket_stays_too(bare):
    ours, theirs = socket.socketpair()
    with ours, theirs:
        ours.sendall(b"a\nb\n")
        assert bare.run("read x; echo $x", stdin=theirs) == "a\n"
        assert theirs.recv(10) == b"b\n"


def test_a_program_can_seek_in_an_input_file_but_not_write_to_it(bare):
    bare.outside("printf 'a\\nb\\n' >list")
    with (bare.files / "list").open("r+b", buffering=0) as file:
        assert bare.run("head -n 1; ! echo x >>/dev/stdin", stdin=file) == "a\n"
        assert file.read() == b"b\n"


def test_much_input_arrives_whole(bare):
    given = os.urandom(3 << 20)
    assert bare.run("cat", input=given, text=False) == given


def test_input_that_cannot_be_read_fails_only_who_reads_it(bare):
    with (bare.files / "f").open("w") as unreadable:
        assert [bare.attempt(script, stdin=unreadable).returncode for script in ("cat", "true")] == [1, 0]


def test_a_read_error_is_not_the_end_of_the_input(bare):
    with open("/proc/self/mem", "rb") as failing:
        ran = bare.attempt("cat", stdin=failing)
    assert ran.returncode == 1 and "standard input: Input/output error" in ran.stderr


def test_output_that_is_lost_is_a_failure(bare):
    with open("/dev/full", "wb") as full:
        ran = bare.attempt("echo only copy", capture_output=False, stdout=full, stderr=subprocess.PIPE)
    assert ran.returncode == 1 and "standard output: No space left" in ran.stderr


def test_without_standard_error_sentinels_words_are_dropped(bare):
    ran = bare.instance.run("sh", "-c", '"$@" 2>&-', "sh", *bare.argv("echo mine; sleep 1.5 &"), input="")
    assert ran.stdout == "mine\n"


def test_substituted_inputs_and_outputs_are_copied(bare):
    script = shlex.join(map(str, bare.argv(["cat"])))
    assert bare.instance.run("bash", "-c", f"{script} <(echo 1) <(echo 2)").stdout == "1\n2\n"
    script = shlex.join(map(str, bare.argv(["cp"])))
    assert bare.instance.run("bash", "-c", f"{script} <(echo a) >(tr a b)").stdout == "b\n"
    assert bare.instance.run("bash", "-c", f"{script} <(echo a) /dev/fd/7 7>real").returncode == 1


@pytest.mark.parametrize("locale", [{"LANG": "C"}, {"LC_CTYPE": "POSIX"}, {"LC_CTYPE": "C.UTF-8"}])
def test_the_locale_is_yours(bare, locale):
    told = bare.run(["sh", "-c", 'echo "$LC_CTYPE" "$0"', "é"], env=bare.instance.env | locale)
    assert told == f"{locale.get('LC_CTYPE', '')} é\n"


def test_gits_housekeeping_stays_in_the_foreground_beside_your_settings(bare):
    yours = {"GIT_CONFIG_COUNT": "1", "GIT_CONFIG_KEY_0": "user.name", "GIT_CONFIG_VALUE_0": "Me"}
    script = "for key in user.name gc.autoDetach maintenance.autoDetach; do git config $key; done"
    assert bare.run(script, env=bare.instance.env | yours).split() == ["Me", "false", "false"]


@pytest.mark.skipif(not shutil.which("keyctl"), reason="needs keyctl")
@pytest.mark.parametrize("drafted", [True, False])
def test_no_key_can_be_reached_even_by_its_number(bare, drafted):
    inside = ["sh", "-c", 'keyctl print "$0"; keyctl update "$0" changed; echo tried']
    argv = bare.argv(inside) if drafted else confined(*inside)
    script = 'key=$(keyctl add user dummy made-up @s); keyctl setperm $key 0x3f3f0000; "$@" $key; keyctl print $key'
    ran = bare.instance.run("keyctl", "session", "-", "sh", "-c", script, "sh", *argv, stdin=subprocess.DEVNULL)
    assert ran.stdout.split() == ["tried", "made-up"]


def test_the_command_has_no_capability_and_no_descriptor_of_the_supervisors(bare):
    code = """
import os
print(*(line.split()[1] for line in open("/proc/self/status") if line.startswith(("CapPrm", "CapAmb", "NoNew"))))
print(len(os.listdir("/proc/self/fd")), os.access("/proc/1/fd/3", os.F_OK))
"""
    assert bare.run(python(code)).split() == ["0" * 16, "0" * 16, "1", "4", "False"]


def test_a_background_job_is_awaited(bare):
    assert bare.run("(sleep 0.5; echo whole >out; echo late) &") == "late\n"
    assert (bare.upper / "out").read_text() == "whole\n" and bare.ending() == [[], []]


def test_an_endless_job_is_named_with_what_it_was_writing(bare):
    bare.run("echo 1 >done; sleep 1000 >half <done &")
    assert bare.ending() == [["sleep"], [f"{bare.files}/half"]]
