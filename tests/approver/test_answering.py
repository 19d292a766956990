"""What counts as an answer, and which proposal gets it."""

import pytest

from tests.approver.conftest import QUEUE, SECOND_QUESTION
from tests.support import trees
from tests.support.instance import target

PASTE = "\x1b[200~{}\x1b[201~"


@pytest.fixture
def two(sentinel):
    return sentinel.submit(target("mkdir", "first")), sentinel.submit(target("mkdir", "second"))


@pytest.fixture
def irreversible(sentinel):
    trees.plant(sentinel.files, {"a": "1"})
    return sentinel.submit(target("delete", "a"), target("mkdir", "d", reversible=True), reversible=False)


def test_a_proposal_that_arrives_is_shown_and_confirmed(sentinel, attach):
    terminal = attach()
    terminal.asks("No proposal is waiting")
    terminal.send("I confirm\r")
    terminal.expect("> I confirm")
    assert b'Type "I confirm"' not in terminal.raw
    proposal = sentinel.submit(target("mkdir", "d"))
    terminal.answer(" i CONFIRM ")
    terminal.expect("1 change made", f"To undo: sentinel undo {proposal['id'][:8]}")
    assert sentinel.wait(proposal)["approver_pid"] == terminal.process.pid
    assert trees.read(sentinel.files) == {"d/": None}


@pytest.mark.parametrize(
    ("line", "phrase", "reason"),
    [("yes", "yes", None), ("cancel", "cancel", None), ("cancel: Wrong folder", "cancel", "Wrong folder")],
)
def test_any_other_phrase_denies_at_once(sentinel, attach, line, phrase, reason):
    proposal = sentinel.submit(target("mkdir", "d"))
    terminal = attach()
    terminal.answer(line)
    terminal.expect("Denied")
    outcome = sentinel.wait(proposal)
    assert (outcome["state"], outcome["user_phrase"], outcome["reason"]) == ("denied", phrase, reason)


@pytest.mark.parametrize(
    ("second", "state"),
    [("delete permanently", "committed"), ("Delete permanently", "denied"), ("I confirm", "denied")],
)
def test_the_irreversible_gate(sentinel, attach, irreversible, second, state):
    terminal = attach()
    terminal.asks()
    assert b'"delete permanently"' not in terminal.raw
    terminal.enter("I confirm")
    terminal.expect("This action cannot be undone. Tidy Claw wants to permanently delete 1 file.", "audit trail")
    terminal.answer("", SECOND_QUESTION)
    terminal.asks(SECOND_QUESTION)
    assert sentinel.state(irreversible) == "pending"
    terminal.enter(second)
    terminal.expect(state.capitalize())
    assert (sentinel.files / "a").exists() == (state == "denied")


def test_skipping_what_is_irreversible_leaves_one_phrase(sentinel, attach, irreversible):
    terminal = attach()
    terminal.answer("I confirm")
    terminal.answer("skip 0", SECOND_QUESTION)
    terminal.answer("I confirm")
    terminal.expect("Committed")
    assert trees.read(sentinel.files) == {"a": "1", "d/": None}


def test_the_second_phrase_cannot_be_typed_ahead(sentinel, attach, irreversible):
    terminal = attach()
    terminal.answer("I confirm\rdelete permanently")
    terminal.answer("quit", SECOND_QUESTION)
    assert (terminal.exit_status(), sentinel.state(irreversible)) == (0, "pending")


@pytest.mark.parametrize("repeats", [2, 600])
def test_typing_ahead_answers_one_question_only(sentinel, attach, two, repeats):
    terminal = attach()
    terminal.send("I confirm\r")
    terminal.asks()
    assert sentinel.state(two[0]) == "pending"
    terminal.enter("\r".join(["I confirm"] * repeats))
    terminal.expect("Committed", "~/files/second/")
    terminal.answer("quit")
    assert (terminal.exit_status(), *map(sentinel.state, two)) == (0, "committed", "pending")


def test_a_paste_of_several_lines_is_discarded(sentinel, attach, irreversible):
    terminal = attach()
    terminal.answer(PASTE.format("I confirm\rdelete permanently\r"))
    terminal.answer(PASTE.format("later\r"))
    terminal.asks(QUEUE)
    assert sentinel.state(irreversible) == "pending"


def test_phrases_are_neither_recalled_nor_completed(sentinel, attach, two):
    terminal = attach()
    terminal.answer("I confirm\x15I confirm")  # Ctrl-U cuts the line
    terminal.expect("~/files/second/")
    terminal.answer("\x1b[A\x10\x19I c\t\x1b[C")  # Up, Ctrl-P, Ctrl-Y; Tab, Right
    terminal.expect("Denied")
    assert sentinel.state(two[1]) == "denied" and "> I c" in terminal.rows


@pytest.mark.parametrize("keys", ["\x03", "\x04", "delete permanently\x03"])
def test_leaving_decides_nothing(sentinel, attach, irreversible, keys):
    terminal = attach()
    terminal.answer("I confirm")
    terminal.asks(SECOND_QUESTION)
    terminal.send(keys)
    assert (terminal.exit_status(), sentinel.state(irreversible)) == (0, "pending")
    assert "Traceback" not in terminal.text


def test_putting_off_and_picking_from_the_queue(sentinel, attach, two):
    terminal = attach()
    terminal.expect("[queue: 1 more waiting]")
    third = sentinel.submit(target("mkdir", "third"), target("mkdir", "unwanted"))
    terminal.expect("[queue: 2 more waiting]")
    terminal.answer("later")
    terminal.expect("~/files/second/")
    terminal.answer("queue")
    terminal.answer("3", QUEUE)
    terminal.answer("skip unwanted")
    terminal.answer("queue")
    terminal.answer(third["id"][:4], QUEUE)
    terminal.answer("I confirm")
    terminal.expect("Committed")
    terminal.answer("1", QUEUE)
    terminal.answer("cancel not today")
    terminal.expect("The Claw is told: not today")
    assert (*map(sentinel.state, two), trees.read(sentinel.files)) == ("denied", "pending", {"third/": None})


def test_an_answer_to_a_withdrawn_proposal_goes_to_no_other(sentinel, attach):
    first = sentinel.submit(target("mkdir", "first"))
    terminal = attach()
    terminal.asks()
    terminal.send("I con")
    terminal.expect("> I con")
    sentinel.claw("proposal.withdraw", id=first["id"])
    terminal.expect("was withdrawn")
    second = sentinel.submit(target("mkdir", "second"))
    terminal.answer("firm", "answers nothing")
    terminal.expect("~/files/second/")
    terminal.answer("quit")
    assert (terminal.exit_status(), sentinel.state(second)) == (0, "pending")


def test_the_first_answer_wins(sentinel, attach, two):
    quick, slow = attach(), attach()
    slow.asks()
    quick.answer("cancel")
    slow.expect(f"answered elsewhere: denied by process {quick.process.pid}")
    slow.answer("I confirm", "answers nothing")
    slow.answer("quit")
    assert (slow.exit_status(), *map(sentinel.state, two)) == (0, "denied", "pending")


def test_a_restart_loses_neither_the_skips_nor_the_line(sentinel, attach):
    sentinel.submit(target("mkdir", "x"), target("mkdir", "y"))
    terminal = attach()
    terminal.answer("skip 0")
    terminal.asks()
    terminal.send("I con")
    sentinel.kill()
    terminal.expect("The daemon has stopped")
    sentinel.start()
    terminal.expect("The daemon is back")
    terminal.answer("firm")
    terminal.expect("Committed")
    assert trees.read(sentinel.files) == {"y/": None}
    sentinel.submit(target("mkdir", "afterwards"))
    terminal.expect("~/files/afterwards/")


def test_a_refused_answer_leaves_the_question_open(sentinel, attach):
    proposal = sentinel.submit(target("mkdir", "d"))
    terminal = attach()
    terminal.asks()
    sentinel.configure("no_such_key = 1")
    terminal.enter("I confirm")
    terminal.expect("Your answer was not taken")
    terminal.asks()
    assert sentinel.state(proposal) == "pending"


def test_a_number_meant_for_the_queue_denies_nothing(sentinel, attach):
    proposal = sentinel.submit(target("mkdir", "first"), target("mkdir", "second"))
    terminal = attach()
    terminal.answer("1")
    terminal.expect("1  mkdir ~/files/second")
    for slip in ("7", "0-1", "\x1a?"):
        terminal.answer(slip)
    terminal.asks()
    assert sentinel.state(proposal) == "pending"


@pytest.mark.parametrize("paste", ["I confirm\nthat I read it\n", "notes\rI confirm\r", "I confirm\r\nand more"])
def test_a_paste_answers_nothing_on_a_terminal_that_does_not_mark_it(sentinel, attach, paste):
    proposal = sentinel.submit(target("mkdir", "a"))
    terminal = attach(TERM="dumb")
    terminal.asks()
    terminal.send(paste)
    terminal.until(lambda: "A paste of several lines answers nothing" in "".join(terminal.visible[:-2]))
    terminal.asks()
    assert sentinel.state(proposal) == "pending"
    terminal.send("I confirm\r")
    assert sentinel.wait(proposal)["state"] == "committed"


def test_an_undo_of_two_plans_on_one_file_is_counted_by_its_net_change(sentinel, attach):
    trees.plant(sentinel.files, {"a": "0\n"})
    plans = [sentinel.apply(target("write", "a", content=f"{number}\n")) for number in (1, 2)]
    sentinel.approver("proposal.undo", ids=[plan["id"] for plan in plans])
    terminal = attach()
    terminal.expect("takes 1 change", "~/files/a (+1 -1)", "net result of 2 operations")
    terminal.answer("I confirm")
    terminal.expect("2 operations done")
