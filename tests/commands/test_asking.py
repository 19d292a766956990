"""A command asks where it was typed."""

import json

import pytest

from tests.support.instance import target
from tests.support.terminal import Terminal
from tests.support.trees import plant, read


def shell(sentinel, script):
    return Terminal(["sh", "-c", script], env=sentinel.env, cwd=sentinel.files, columns=120)


def test_undo_asks_through_pipes_and_keeps_standard_output_for_its_result(shared):
    done = shared.apply(target("mkdir", "d"))
    with shell(shared, f"echo {done['id']} | xargs sentinel undo --json 2>/dev/null | cat >../out") as terminal:
        terminal.expect('Type "I confirm"', ">")
        terminal.enter("I confirm")
        assert terminal.exit_status() == 0
    assert json.loads((shared.home / "out").read_text())["state"] == "committed" and read(shared.files) == {}


def test_commands_that_run_at_once_ask_in_turn(shared):
    plant(shared.files, {"first": "1", "second": "2"})
    shared.apply(target("delete", "first"), target("delete", "second"))
    with shell(shared, "echo first second | xargs -n1 -P2 sentinel restore") as terminal:
        terminal.until(lambda: shared.claw("sentinel.status")["pending"] == 2)
        terminal.expect('Type "I confirm"', ">")
        (shown,) = [name for name in ("first", "second") if name in terminal.text]
        terminal.enter("I confirm")
        terminal.expect("Committed", 'Type "I confirm"', ">")
        terminal.enter("cancel")
        terminal.exit_status()
    assert list(read(shared.files)) == [shown]


def test_a_background_job_waits_for_the_approver(shared):
    done = shared.apply(target("mkdir", "d"))
    with shell(shared, f"set -m; sentinel undo {done['id']} & wait $!") as terminal:
        terminal.expect("waits for an answer in `sentinel-approve`")
        shared.decide(shared.next_pending())
        assert terminal.exit_status() == 0


@pytest.mark.parametrize(("keys", "code", "state"), [("cancel\r", 3, "denied"), ("\x04", 130, "pending")])
def test_a_purge_that_is_not_confirmed(shared, keys, code, state):
    plant(shared.files, {"f": "1"})
    shared.apply(target("delete", "f"))
    with shell(shared, "sentinel purge --path f") as terminal:
        terminal.expect('Type "I confirm"', ">")
        terminal.send(keys)
        assert terminal.exit_status() == code
    assert json.loads(shared.run("sentinel", "show", "--json").stdout)["state"] == state


def test_without_an_id_undo_means_the_plan_that_ran_last(shared):
    plant(shared.files, {"f": "1"})
    waited, earlier = shared.submit(target("mkdir", "d")), shared.apply(target("delete", "f"))
    shared.commit(waited)
    shared.commit(shared.approver("sentinel.purge", ids=[earlier["id"]]), irreversible_phrase="delete permanently")
    shared.settle(shared.submit(target("mkdir", "denied")), "cancel")
    assert json.loads(shared.run("sentinel", "undo", "--no-wait", "--json").stdout)["undoes"] == waited["id"]
