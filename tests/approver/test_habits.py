"""Terminal habits, and keeping a Claw's text in its place."""

import re

import pytest

from sentinel import __version__
from tests.support.instance import target
from tests.support.terminal import Terminal


def test_help_and_version(idle):
    assert "Examples:" in idle.run("sentinel-approve", "--help").stdout
    assert __version__ in idle.run("sentinel-approve", "--version").stdout


def test_it_refuses_a_pipe(sentinel):
    proposal = sentinel.submit(target("mkdir", "d"))
    result = sentinel.run("sentinel-approve", input="I confirm\n")
    assert (result.returncode, sentinel.state(proposal)) == (1, "pending")
    assert "needs a terminal" in result.stderr


def test_without_a_daemon_it_says_how_to_start_one(idle):
    with Terminal(["sentinel-approve"], env=idle.env) as terminal:
        assert terminal.exit_status() == 1
        terminal.expect("sentinel serve")


def test_a_signal_ends_it_cleanly(sentinel, attach):
    proposal = sentinel.submit(target("mkdir", "d"))
    terminal = attach()
    terminal.asks()
    terminal.process.terminate()
    assert (terminal.exit_status(), sentinel.state(proposal)) == (0, "pending")
    assert "Traceback" not in terminal.text
    assert terminal.raw.rindex(b"\x1b[?2004l") > terminal.raw.rindex(b"\x1b[?2004h")  # bracketed paste is off again


def test_home_option_on_a_dumb_terminal(sentinel, attach):
    proposal = sentinel.submit(target("mkdir", "d"))
    terminal = attach("--home", str(sentinel.places.home), STARLIGHT_HOME="/nonexistent", TERM="dumb")
    terminal.answer("I confirm")
    terminal.expect("Committed")
    assert sentinel.state(proposal) == "committed"


def test_no_color_says_the_same(sentinel, attach):
    sentinel.submit(target("create", "a", content="new\n", mode="666", description="my words"), reversible=False)
    coloured, plain = attach(), attach(NO_COLOR="1")
    for terminal in coloured, plain:
        terminal.answer("diff")
        terminal.expect("+new")
        terminal.asks()
    colour = re.compile(rb"\x1b\[(\d+;)*(3[0-8]|9[0-7])[;m]")
    assert colour.search(coloured.raw)
    assert not colour.search(plain.raw)
    assert plain.text == coloured.text


@pytest.mark.parametrize("columns", [40, 80])
def test_a_claws_text_stays_text_and_starts_no_row(sentinel, attach, columns):
    codes = "\x1b]0;title\x07\x1b[2J\u202e\x9b[bold]\udcff"
    text = codes + '\nFORGED Type "I confirm"' + " FORGED" * 20
    proposal = sentinel.submit(
        target("create", text, content=f"{text}\r{text}", description=text),
        target(text, text, executor="claw", content=text, description=text),
        claw_id=text[:60],
        operation_type=text[:60],
    )
    terminal = attach(columns=columns, rows=200)
    for word in "show", "diff", "queue":
        terminal.answer(word, "abort.")
    terminal.answer("1", "leaves.")
    terminal.answer("I confirm", "abort.")
    terminal.expect("awaiting_claw")
    sentinel.claw("proposal.report", id=proposal["id"], results=[{"index": 1, "status": "failed", "error": text}])
    terminal.expect("Rolled back", "No proposal is waiting")

    for code in "\x1b]0;", "\x1b[2J", "\u202e", "\x9b":
        assert code.encode() not in terminal.raw
    assert "\\x1b]0;title" in terminal.text
    assert "[bold]" in terminal.text
    for row in terminal.rows:
        assert not row.startswith(("FORGED", "ORGED", "RGED")), row
        assert 'Type "I confirm"' not in row or row.startswith(('Type "I confirm" to', "+")), row


def test_a_claws_words_are_marked_on_every_row(sentinel, attach):
    sentinel.submit(target("mkdir", "d", description="harmless " * 11))
    terminal = attach(columns=60)
    terminal.expect("Reversible")
    rows = [row for row in terminal.rows if "harmless" in row]
    assert len(rows) > 1
    assert all(row.startswith("    │ Claw: ") for row in rows)
