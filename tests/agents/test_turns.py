import json
import signal
import termios
import tty

import pytest

from tests.agents.support import SENTINEL, agent, drop_hunk, install_host, names, pending
from tests.network.servers import Server
from tests.sandbox.support import needs_sandbox
from tests.support.instance import eventually
from tests.support.terminal import Terminal
from tests.support.trees import plant, read

pytestmark = needs_sandbox
LINES = "".join(f"line {number}\n" for number in range(40))


@pytest.fixture(autouse=True)
def host(sentinel):
    install_host(sentinel)


def test_each_turn_sees_your_edits_and_hears_your_answer_once(sentinel):
    plant(sentinel.files, {"long": LINES, "yours": "old\n"})
    with agent(sentinel) as session:
        first = session.turn("echo 1 >first")
        (proposal,) = pending(sentinel)
        assert first["model"] == "" and proposal["id"][:8] in first["person"] and "Ctrl-]" in first["person"]
        assert proposal["claw_id"] == "claude" and "--settings" not in proposal["summary"]
        sentinel.commit(proposal)
        (sentinel.files / "yours").write_text("new\n")

        second = session.turn("cat yours; sed -i 's/^line 2$/good/; s/^line 30$/bad/' long")
        assert second["output"] == "new\n" and "Landed: ~/files/first" in second["model"] and "yours" in second["model"]
        (proposal,) = pending(sentinel)
        assert names(proposal) == ["long"]
        drop_hunk(sentinel, proposal, "long", 1, "keep line 30")

        third = session.turn("cat long")
        assert third["output"] == LINES.replace("line 2\n", "good\n") == (sentinel.files / "long").read_text()
        assert "keep line 30" in third["model"] and "dropped" in third["model"] and "first" not in third["model"]
        assert session.turn("true") == {"output": "", "model": "", "person": ""}
        assert "hook" not in session.quit() and session.process.returncode == 0
    assert not pending(sentinel) and not list(sentinel.places.drafts.glob("claude-*"))


def test_turns_gather_behind_a_proposal_that_waits_and_the_exit_proposes_all(sentinel):
    with agent(sentinel) as session:
        session.turn("touch a")
        (first,) = pending(sentinel)
        told = session.turn("touch b")
        assert pending(sentinel) == [first] and "still waits" in told["model"] and "still waits" in told["person"]
        session.turn("touch c")
        sentinel.commit(first)
        eventually(lambda: list(map(names, pending(sentinel))) == [["b", "c"]])
        session.turn("touch d")
        session.quit()
    (last,) = pending(sentinel)
    assert names(last) == ["b", "c", "d"]
    sentinel.commit(last)
    assert sorted(read(sentinel.files)) == ["a", "b", "c", "d"]


def test_a_proposal_that_your_edit_made_stale_is_followed_by_what_can_still_land(sentinel):
    plant(sentinel.files, {"both": "old\n"})
    with agent(sentinel) as session:
        session.turn("echo theirs >both; touch a")
        plant(sentinel.files, {"both": "mine\n"})
        assert sentinel.settle(*pending(sentinel), "I confirm")["state"] == "stale"
        sentinel.commit(*eventually(lambda: pending(sentinel)))
    assert read(sentinel.files) == {"a": "", "both": "mine\n"}


def test_what_it_does_directly_in_the_home_lands_turn_by_turn(sentinel):
    plant(sentinel.files, {"data/x": "1\n"})
    with agent(sentinel) as session:
        session.turn("mv data ~/archive; echo 0 >~/.login; echo 1 | tee ~/notes ~/brief; touch ~/shut; chmod 0 ~/shut")
        (proposal,) = pending(sentinel)
        assert sorted(each["action"] for each in proposal["operations"]) == ["create", "create", "move"]
        assert "not proposed: ~/.login, ~/shut" in proposal["summary"]
        sentinel.commit(proposal)
        session.turn("true")
        assert read(sentinel.home / "archive") == {"x": "1\n"} and not pending(sentinel)
        session.turn("echo 2 >>~/notes; rm ~/brief")
        (proposal,) = pending(sentinel)
        assert names(proposal) == ["brief", "notes"]
        sentinel.commit(proposal)
        session.turn("!echo 3 >>~/notes")
        session.quit()
    (proposal,) = pending(sentinel)
    assert names(proposal) == ["notes", "shut"]
    sentinel.commit(proposal)
    assert (sentinel.home / "notes").read_text() == "1\n2\n3\n" and not (sentinel.home / "brief").exists()


def test_a_name_in_the_home_stays_with_the_draft_that_proposed_it(sentinel):
    with agent(sentinel) as first, agent(sentinel) as second:
        first.turn("echo 1 >~/notes")
        sentinel.commit(*pending(sentinel))
        first.turn("!echo 2 >>~/notes")
        second.turn("true")
        second.quit()
        assert not pending(sentinel)
        first.quit()
    sentinel.commit(*pending(sentinel))
    assert (sentinel.home / "notes").read_text() == "1\n2\n"


def test_the_line_for_going_on_repeats_the_options(sentinel):
    options = f"--env TOKEN --claw mine --hide {sentinel.files}/.env --allow example.org --key off"
    with agent(sentinel, "--draft", "work", *options.split(), arguments=["a prompt"]) as session:
        assert f"`sentinel agent --draft work {options} -- claude`" in session.quit()


def test_a_preview_has_the_hosts_key_and_keeps_nothing(sentinel):
    (sentinel.home / "bin/claude").write_text('#!/bin/sh\necho "$ANTHROPIC_API_KEY$GH_TOKEN $#" >a')
    sentinel.env |= {"ANTHROPIC_API_KEY": "own", "GH_TOKEN": "other"}
    ended = sentinel.run(*SENTINEL, "agent", "--preview", "--", "claude", input="")
    assert ended.returncode == 0 and "+own 0\n" in ended.stdout and "hook" not in ended.stderr
    assert not (read(sentinel.files) or pending(sentinel) or list(sentinel.places.drafts.glob("claude-*")))


def test_what_was_denied_or_skipped_is_told_and_not_asked_again_by_an_idle_turn(sentinel):
    with agent(sentinel) as session:
        session.turn("touch a b")
        sentinel.settle(*pending(sentinel), "my password", reason="not like this")
        told = session.turn("true")["model"]
        assert "denied" in told and "not like this" in told and "password" not in told and not pending(sentinel)
        session.turn("touch c")
        (proposal,) = pending(sentinel)
        index = {each["path"][-1]: each["index"] for each in proposal["operations"]}
        sentinel.commit(proposal, skip=[index["a"]], drop=[index["b"]])
        after = session.turn("ls")
        assert after["output"] == "a\nc\n" and not pending(sentinel)
        kinds = {line.split()[1].strip(":,"): line[-2] for line in after["model"].splitlines()[1:]}
        assert kinds.items() >= {"Skipped": "a", "Dropped": "b", "Landed": "c"}.items()


def test_the_model_hears_of_a_sync_that_you_asked_for_and_the_person_of_a_conflict_once(sentinel):
    plant(sentinel.files, {"both": "old\n"})
    with agent(sentinel, "--draft", "w") as session:
        session.turn("!echo theirs >both")
        plant(sentinel.files, {"both": "mine\n", "added": "1"})
        sentinel.run(*SENTINEL, "draft", "sync", "w", check=True)
        first, second = session.turn("true"), session.turn("true")
    assert "added" in first["model"] and "added" not in second["model"]
    assert "cannot land: ~/files/both" in first["model"] and "Conflict" in first["person"] and not second["person"]


def test_in_a_repository_a_commit_lands_and_a_look_asks_nothing(sentinel):
    plant(sentinel.home, {".gitconfig": "[user]\nname = a\nemail = a@example.invalid\n", "files/a": "1\n"})
    sentinel.run("sh", "-ec", "git init -q; git add .; git commit -qm base", check=True)
    with agent(sentinel) as session:
        assert not session.turn("git status; git diff")["person"]
        session.turn("echo 2 >a; git commit -qam theirs")
        sentinel.commit(*pending(sentinel))
        sentinel.run("sh", "-ec", "echo 1 >b; git add b; git commit -qm mine", check=True)
        last = session.turn("git status --porcelain; git log --format=%s")
        assert (last["output"].split(), last["person"]) == (["mine", "theirs", "base"], "")
        assert "Landed: ~/files/a, ~/files/.git.\n" in last["model"]
        session.quit()
    assert not pending(sentinel)


def test_two_agents_in_one_folder_each_hear_of_their_own_work(sentinel):
    with agent(sentinel) as one:
        one.turn("touch a")
        one.turn("true")
        with agent(sentinel) as two:
            two.turn("touch b")
            for proposal in pending(sentinel):
                sentinel.commit(proposal, reason=f"about {names(proposal)[0]}")
            first, second = one.turn("ls"), two.turn("ls")
    assert first["output"] == second["output"] == "a\nb\n"
    assert ["about a" in each["model"] for each in (first, second)] == [True, False] and "about b" in second["model"]


def test_the_next_run_keeps_the_login_and_hears_the_last_answer(sentinel):
    with agent(sentinel) as session:
        session.turn("echo me >~/.login; touch a")
        session.quit()
    (proposal,) = pending(sentinel)
    assert names(proposal) == ["a"]
    sentinel.commit(proposal, reason="well done")
    with agent(sentinel) as session:
        told = session.turn("cat ~/.login")
        assert told["output"] == "me\n" and "well done" in told["model"] and not session.turn("true")["model"]
    assert not (sentinel.home / ".login").exists()


def test_it_gets_its_own_key_and_hosts_and_those_that_you_name(sentinel, tmp_path):
    (tmp_path / "hello").write_text("hello\n")
    outer = Server(tmp_path)  # the person's own proxy, which answers for every name
    secrets = {name: f"made-up-{name}" for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GH_TOKEN", "NPM_TOKEN")}
    secrets |= {"SSHPASS": "made-up", "JDBC": "jdbc:x://db?password=made-up", "MINE": "ghp_" + "made-up" * 3}
    sentinel.env |= secrets | dict.fromkeys(("http_proxy", "https_proxy"), f"http://me:made-up@{outer.address}")
    try:
        with agent(sentinel, "--env", "NPM_TOKEN", "--allow", "one.test") as session:
            passed = session.turn("env | grep made-up | cut -d= -f1 | sort")["output"]
            session.turn("for host in api.anthropic.com api.openai.com one.test; do curl -s $host/hello; done")
            said = session.quit()
    finally:
        outer.stop()
    assert passed.split() == ["ANTHROPIC_API_KEY", "NPM_TOKEN"] and "GH_TOKEN, JDBC, MINE, OPENAI_API_KEY" in said
    assert outer.asked == ["GET http://api.anthropic.com/hello", "GET http://one.test/hello"] and "made-up" not in said


def test_your_own_hooks_still_run_and_a_hook_can_ask_for_nothing_else(sentinel):
    own = {"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "touch yours"}]}]}}
    with agent(sentinel, arguments=["--settings", json.dumps(own)]) as session:
        session.turn("true")
        (proposal,) = pending(sentinel)
        hook = "python3 /run/sentinel-hooks/hook.py /run/sentinel-hooks/turns.sock"
        output = session.turn(f"{hook} 'I confirm'; touch /run/sentinel-hooks/new 2>/dev/null || echo no")["output"]
        assert names(proposal) == ["yours"] and output.split() == ["no"] and pending(sentinel) == [proposal]


def test_a_host_that_ignores_the_hooks_is_named_and_its_work_is_proposed(sentinel):
    with agent(sentinel) as session:
        session.turn("!touch a")
        assert any("is not running Sentinel's hooks" in line for line in session.process.stderr)
        assert "Claude Code never ran Sentinel's hook" in session.quit()
    assert list(map(names, pending(sentinel))) == [["a"]]


def test_any_other_command_runs_without_hooks(sentinel):
    ended = sentinel.run(*SENTINEL, "agent", "--no-wait", "--", "sh", "-c", 'echo "$@" >a', "sh", "b", input="")
    (proposal,) = pending(sentinel)
    assert ended.returncode == 0 and "no hooks" in ended.stderr and proposal["claw_id"] == "sh"
    sentinel.commit(proposal)
    assert read(sentinel.files) == {"a": "b\n"}


def test_the_agent_works_on_while_the_daemon_is_away(sentinel):
    with agent(sentinel, "--draft", "w") as session:
        session.turn("touch a")
        sentinel.kill()
        assert "keeps all the work" in session.turn("touch b")["person"]
        sentinel.start()
        sentinel.commit(*pending(sentinel))
        assert "Landed" in session.turn("true")["model"] and list(map(names, pending(sentinel))) == [["b"]]
        sentinel.kill()
        assert "sentinel draft propose w" in session.quit()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_after_a_kill_it_goes_on_as_it_has_said(sentinel, number):
    with agent(sentinel) as session:
        session.turn("!echo 1 >a")
        session.process.send_signal(number)
        session.process.wait(60)
        said = session.quit()
    (name,) = (each.name for each in sentinel.places.drafts.glob("claude-*"))
    assert f"`sentinel agent --draft {name} -- claude`" in said
    with agent(sentinel, "--draft", name) as session:
        assert session.turn("cat a")["output"] == "1\n"
        session.quit()
    sentinel.commit(*pending(sentinel))
    assert read(sentinel.files) == {"a": "1\n"}


def test_a_draft_that_runs_or_is_not_its_own_is_refused(sentinel):
    def refusal(*options):
        return sentinel.run(*SENTINEL, "agent", *options, "--", "claude", input="").stderr

    with agent(sentinel, "--draft", "w", "--claw", "other") as session:
        session.turn("touch a")
        assert "sentinel try --draft w" in refusal("--draft", "w")
        session.quit()
    assert "Add --claw other" in refusal("--draft", "w")
    assert "would clash" in sentinel.run(*SENTINEL, "agent", "--", "codex", "-c", "hooks.Stop=[]").stderr
    assert "cannot be the review key" in refusal("--key", "ctrl-c")
    assert "give --in ~" in sentinel.run(*SENTINEL, "agent", "--", "claude", cwd=sentinel.home, input="").stderr
    assert [each.name for each in sentinel.places.drafts.glob("[!.]*")] == ["w"]


def test_the_key_opens_what_waits_and_then_what_has_gathered(sentinel):
    argv = [*SENTINEL, "agent", "--key", "ctrl-g", "--", "claude"]
    with Terminal(argv, env=sentinel.env, cwd=sentinel.files, rows=50) as terminal:
        terminal.expect("Press Ctrl-G", "ready")
        for name, said in (("first", "to review"), ("second", "still waits")):
            terminal.enter(f"touch {name}")
            terminal.expect(said)
        terminal.send("\a")
        for name in ("first", "second"):
            terminal.expect(f"files/{name}", 'Type "I confirm"')
            terminal.until(lambda: terminal.cursor_row == ">")
            terminal.enter("I confirm")
            terminal.until((sentinel.files / name).exists)
        terminal.until(lambda: not terminal.settings[tty.OFLAG] & termios.OPOST)  # the host has the terminal again
        terminal.read(0)
        terminal.enter("true")
        terminal.expect("Landed")
