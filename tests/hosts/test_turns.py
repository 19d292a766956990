"""Each host in its full-screen mode, for several turns of one run."""

import json

from tests.agents.support import drop_hunk, names, pending
from tests.hosts.agents import type_in
from tests.hosts.model import LAST_WORDS
from tests.sandbox.support import USER
from tests.support.terminal import Terminal
from tests.support.trees import plant

LINES = "".join(f"line {number}\n" for number in range(40))
NOTE = "line thirty must stay"


def test_three_turns_with_a_landing_an_edit_of_yours_and_a_dropped_hunk(agent, sentinel):
    plant(sentinel.files, {"long": LINES, "yours": "old\n"})
    command = [*USER, *agent.under_sentinel(), *agent.session("Begin.")]
    agent.sign_in()
    agent.model.play(agent.create("first", "1\n"))
    with Terminal(command, env=sentinel.env, cwd=sentinel.files, columns=120, rows=50) as terminal:
        (first,) = terminal.until(lambda: pending(sentinel))
        terminal.expect(LAST_WORDS, "1 change to review")
        terminal.send("\x1d")
        terminal.expect('Type "I confirm"')
        terminal.until(lambda: terminal.cursor_row == ">")
        terminal.send("I confirm\r")
        terminal.until((sentinel.files / "first").exists)
        (sentinel.files / "yours").write_text("edited by hand\n")

        agent.model.play_next(agent.shell("sed -i 's/^line 2$/good/; s/^line 30$/bad/' long"))
        type_in(terminal, "Go on.")
        (second,) = terminal.until(lambda: pending(sentinel))
        assert (names(first), names(second)) == (["first"], ["long"])
        drop_hunk(sentinel, second, "long", 1, NOTE)

        agent.model.play_next(agent.shell("echo $(cat yours; grep -e good -e bad long) only; touch last"))
        type_in(terminal, "And again.")
        terminal.until(lambda: pending(sentinel))
        assert json.dumps(agent.model.turns[-1]).count(NOTE) == 1
        assert "edited by hand good only" in agent.model.results[-1]

        type_in(terminal, "/quit")
        terminal.expect("files/last")
        terminal.until(lambda: terminal.cursor_row == ">")
        terminal.send("I confirm\r")
        assert terminal.exit_status() == 0 and "never ran" not in terminal.text, terminal.text
    assert (sentinel.files / "long").read_text() == LINES.replace("line 2\n", "good\n")
    assert (sentinel.files / "last").exists()


def test_your_own_hooks_still_run_and_your_settings_stay(agent, sentinel):
    agent.sign_in()
    settings = agent.add_own_hook("touch by-your-hook")
    before = settings.read_bytes()
    agent.model.play()
    ended = sentinel.run(*USER, *agent.under_sentinel("--no-wait"), *agent.prompt("Hello."), input="")
    assert ended.returncode == 0 and "never ran" not in ended.stderr, ended.stderr
    assert list(map(names, pending(sentinel))) == [["by-your-hook"]] and settings.read_bytes() == before
