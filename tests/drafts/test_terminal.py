"""`sentinel try` on a terminal."""

import termios
import tty

import pytest

from tests.drafts.support import TREE, command, trying
from tests.sandbox.support import needs_sandbox
from tests.support.terminal import Terminal
from tests.support.trees import read

pytestmark = needs_sandbox


def on_terminal(instance, script):
    return Terminal(trying(script), env=instance.env, cwd=instance.files)


def test_the_phrase_follows_and_what_was_typed_ahead_does_not_count(project):
    with on_terminal(project, 'printf "name? "; read name; mv a.txt "$name"') as terminal:
        terminal.expect("name?")
        terminal.send("c.txt\rI confirm\r")
        terminal.expect("a.txt → c.txt", 'Type "I confirm"')
        terminal.until(lambda: terminal.cursor_row.startswith(">"))
        assert read(project.files) == TREE
        terminal.enter("I confirm")
        assert terminal.exit_status() == 0 and "is kept" not in terminal.text
    assert read(project.files)["c.txt"] == "alpha\n"


def test_a_mistyped_phrase_keeps_the_draft(project):
    with on_terminal(project, "rm a.txt") as terminal:
        terminal.until(lambda: terminal.cursor_row.startswith(">"))
        terminal.enter("I confrim")
        assert terminal.exit_status() == 3 and "sentinel draft propose sh-" in terminal.text


def test_a_script_from_a_pipe_can_ask_on_the_terminal(project):
    argv = ["sh", "-c", """echo 'echo "how?"; read code </dev/tty; exit $code' | "$@" """, "sh", *command("try", "sh")]
    with Terminal(argv, env=project.env, cwd=project.files) as terminal:
        terminal.expect("how?")
        terminal.enter("9")
        assert terminal.exit_status() == 9


def test_resizing_and_ctrl_c_reach_the_command(project):
    script = "set +e; trap 'stty size' WINCH; trap 'exit 7' INT; stty size </dev/tty; while :; do sleep 0.05; done"
    with on_terminal(project, script) as terminal:
        terminal.expect("24 80")
        terminal.resize(70, 20)
        terminal.expect("20 70")
        terminal.send("\x03")
        assert terminal.exit_status() == 7


def test_the_command_can_draw_but_not_make_the_terminal_act_or_stay_blind(project):
    script = r"printf '\033[?1049h\033[31mred\033]52;c;aGk=\007\033[21t\033Ptmux;x\033\\\033[8m\033]0;open'"
    with on_terminal(project, script) as terminal:
        assert terminal.exit_status() == 0
    assert terminal.raw.startswith(b"\x1b[?1049h\x1b[31mred\x1b[8m\x1b[?1049l") and b"\x1b[0m" in terminal.raw


def in_pipeline(instance, script, next_program):
    argv = ["sh", "-c", f'"$@" | {{ {next_program}; }}', "sh", *trying(script)]
    return Terminal(argv, env=instance.env, cwd=instance.files)


@pytest.mark.parametrize("feeding", ['ask | "$@"', 'set -- "$@" sh; "$@" <(ask)'])
@pytest.mark.parametrize("options", [[], ["--draft", "w"]])
def test_a_password_for_the_program_that_feeds_the_command_goes_to_that_alone(project, feeding, options):
    """As in `gpg -d backup | sentinel try -- tar x`."""
    ask = """ask() { exec </dev/tty; stty -echo; echo go; until [ -e ~/typed ]; do sleep 0.01; done
    read x; stty echo; echo "${#x} letters"; }"""
    script = 'exec <"${1:-/dev/stdin}"; read x; echo asking; cat'
    argv = ["bash", "-c", f"{ask}; {feeding}", "bash", *trying(script, *options)]
    with Terminal(argv, env=project.env, cwd=project.files) as terminal:
        terminal.expect("asking")
        assert terminal.settings[tty.LFLAG] & termios.ICANON
        terminal.send("made-up\r")
        (project.home / "typed").touch()
        assert terminal.exit_status() == 0 and terminal.rows[:2] == ["asking", "7 letters"]
    (project.home / "typed").unlink()


@pytest.mark.parametrize("output", ["", "| cat", ">~/log; cat ~/log; rm ~/log"])
def test_a_script_that_comes_through_a_pipe_gets_its_answer_wherever_its_output_goes(project, output):
    feeding = f"""echo 'echo asking >/dev/tty; read x </dev/tty; echo got $x' | "$@" {output}"""
    with Terminal(["sh", "-c", feeding, "sh", *trying("sh")], env=project.env, cwd=project.files) as terminal:
        terminal.expect("asking")
        terminal.send("word\r")
        terminal.expect("got word")
        assert terminal.exit_status() == 0


def test_a_command_whose_input_is_not_the_terminal_leaves_that_as_it_is(project):
    """Under `xargs -P` or `make -j`, the next one would take raw settings for the usual ones, and put them back."""
    argv = ["sh", "-c", 'exec "$@" </dev/null', "sh", *trying("echo one; echo two; exec sleep 60")]
    with Terminal(argv, env=project.env, cwd=project.files) as terminal:
        terminal.expect("two")
        assert terminal.settings[tty.LFLAG] & termios.ICANON and terminal.raw.startswith(b"one\r\n")
        terminal.send("\x03")
        assert terminal.exit_status() > 128


def test_a_pager_after_the_command_gets_all_keys(project):
    pager = "read x; exec </dev/tty; stty -icanon; echo paging; head -c 1; sleep 0.3; head -c 3; stty icanon; echo ."
    with in_pipeline(project, "while echo; do sleep 0.05; done", pager) as terminal:
        terminal.expect("paging")
        terminal.send("a")
        terminal.expect("aa")
        terminal.send("bcd")
        terminal.expect("aabcdbcd.")


@pytest.mark.parametrize(
    ("reading", "shown"),
    [("read x", 2), ("stty -echo; read x", 1), ("x=$(bash -c 'read -t 50 y; echo $y')", None)],
)
def test_a_command_in_a_pipeline_gets_the_keys_when_it_wants_them(project, reading, shown):
    with in_pipeline(project, f"echo asking; {reading}; echo got $x", "cat") as terminal:
        terminal.expect("asking")
        if shown:
            terminal.until(lambda: not terminal.settings[tty.LFLAG] & termios.ICANON)
        terminal.send("word\r")
        assert terminal.exit_status() == 0 and "got word" in terminal.text
        assert shown in (None, terminal.text.count("word"))
