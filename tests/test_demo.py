import subprocess
import sys
from pathlib import Path

import pytest

from tests.sandbox.support import USER, needs_sandbox
from tests.support.instance import BIN
from tests.support.terminal import Terminal

DEMO = [*USER, BIN / "sentinel", "example", "demo"]


@pytest.fixture
def env(idle):
    """The demo must leave nothing in the home, the current or the temporary folder."""
    yield {**idle.env, "TMPDIR": str(idle.files)}
    assert list(idle.home.rglob("*")) == [idle.files]


def trees(output):
    """Before and after, each as {folder: names}."""
    for title in ("Before:", "After:"):
        listing = output.partition(title)[2].partition("\n\n")[0]
        yield {part.split()[0]: part.split()[1:] for part in listing.split("~/")[1:]}


def run(idle, env, **options):
    ended = idle.run(*DEMO, env=env, **options)
    assert (ended.returncode, ended.stderr) == (0, "")
    return ended.stdout


def assert_done(output):
    before, after = trees(output)
    assert (len(before["Documents/old/"]), len(before["Downloads/"]), len(after["vault/"])) == (8, 3, 3)
    assert after["Documents/projects/"] == before["Documents/old/"]
    assert after["Documents/archive/"] == before["Downloads/"]
    assert after["Documents/old/"] == after["Downloads/"] == ["(empty)"]
    assert 'verdict: "APPROVED"' in output and "14 APPROVED" in output


def assert_unchanged(output):
    before, after = trees(output)
    assert before == after and len(after["Documents/old/"]) == 8


def test_confirmed_from_standard_input(idle, env):
    output = run(idle, env, input="I confirm\n")
    assert "Reclamation Claw wants to make 14 changes:" in output
    assert "- Move 8 files from ~/Documents/old/ to ~/Documents/projects/" in output
    assert_done(output)


def test_denied_from_standard_input(idle, env):
    assert_unchanged(output := run(idle, env, input="yes\n"))
    assert 'verdict: "DENIED"' in output


@needs_sandbox
def test_no_answer(idle, env):
    assert_unchanged(output := run(idle, env, stdin=subprocess.DEVNULL))
    assert "No answer was given" in output and "Tidy Claw wants to make" in output and output.count("a colour") == 2


def test_from_the_checkout_where_try_cannot_run(idle, env):
    script = Path(__file__).parent.parent / "clients/examples/demo.py"
    ended = idle.run(sys.executable, script, env={**env, "PATH": str(BIN)}, input="I confirm\n")
    assert "needs bubblewrap" in ended.stdout and "cannot run here" in ended.stdout
    assert_done(ended.stdout)


@needs_sandbox
@pytest.mark.parametrize(("keys", "check"), [("I confirm\r", assert_done), ("\x03", assert_unchanged)])
def test_in_the_real_approver(idle, env, keys, check):
    with Terminal(DEMO, env=env, cwd=idle.files) as terminal:
        for number in (1, 2):
            terminal.until(lambda number=number: terminal.text.count('Type "I confirm"') == number)
            terminal.until(lambda: terminal.cursor_row == ">")
            terminal.send(keys)
        assert terminal.exit_status() == 0
    assert "Traceback" not in terminal.text and "standard input" not in terminal.text
    check(terminal.text)
    assert ("~/site/index.md        Pick a color." in terminal.text) == (check is assert_done)
