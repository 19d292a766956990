"""Reading and answering inside files, at the prompt."""

import time
from contextlib import ExitStack

import pytest

from tests.approver.conftest import QUEUE, text
from tests.support import trees
from tests.support.instance import target
from tests.support.terminal import Terminal


def test_the_first_screen_has_the_purpose_the_counts_and_a_diff_that_fits(sentinel, attach):
    trees.plant(sentinel.files, {"f": text()})
    sentinel.submit(target("write", "f", content=text(n30="wait = 5")), description="Shorten\nthe wait")
    sentinel.submit(target("write", "f", content=text().upper()))
    terminal = attach()
    terminal.asks()
    for row in ("│ Claw: Shorten\\nthe wait", "a - Overwrite 1 file: ~/files/f (+1 -1)", " line 29", "+wait = 5"):
        assert row in terminal.visible
    terminal.answer("later")
    terminal.expect("(+60 -60)")
    terminal.asks()
    assert "+LINE 1" not in terminal.text


def test_hunks_an_edit_and_a_note_with_one_confirmation(sentinel, attach, editor):
    trees.plant(sentinel.files, {"f": text(), "g": text()})
    three = text(n5="a", n25="b", n50="c")
    proposal = sentinel.submit(
        target("write", "f", content=three),
        target("write", "g", content=three),
        target("create", "$(x) 'y'.py", content="teh end\n"),
    )
    terminal = attach(VISUAL=editor)
    for line, shown in [
        ("skip 0.1 1.3", "There is no hunk 1.3; they run from 1.0 to 1.2."),
        ("skip 0.1-2 1", "without 0.1, 0.2"),
        ("include 0.2 1.1", "without 1.0, 1.2"),
        ("diff 0", "SKIPPED hunk 0.1"),
        ("edit all", "Edit one at a time"),
        ("edit 0", "The editor left it as it was."),
        ("edit 2", "edited by you"),
        ("reset 2", "(2 amended)"),
        ("edit 2", "(3 amended)"),
        ("note 1 only b, it's enough", "Your note on operation 1: only b, it's enough"),
        ("I confirm", "3 changes made (3 amended)"),
    ]:
        terminal.answer(line)
        terminal.expect(shown)
    assert trees.read(sentinel.files) == {"f": text(n5="a", n50="c"), "g": text(n25="b"), "$(x) 'y'.py": "the end\n"}
    assert sentinel.wait(proposal)["operations"][1]["note"] == "only b, it's enough"


def test_a_hunk_number_means_the_diff_that_was_shown(sentinel, attach):
    trees.plant(sentinel.files, {"f": text()})
    edits = [{"old": f"line {n}\n", "new": "changed\n"} for n in (12, 20, 50)]
    proposal = sentinel.submit(target("edit", "f", edits=edits))
    terminal = attach(EDITOR="false")
    terminal.answer("edit 0")
    terminal.expect("Nothing is amended")
    terminal.answer("diff")
    terminal.expect("hunk 0.2")
    terminal.asks()
    trees.plant(sentinel.files, {"f": text().replace("line 15\nline 16\nline 17\n", "")})
    terminal.answer("skip 0.1")
    terminal.expect("no longer as it was when it was amended", "`reset 0`")
    terminal.answer("I confirm")
    terminal.expect("Your answer was not taken")
    terminal.answer("reset 0")
    terminal.answer("skip 0.1")
    terminal.expect("The hunks of operation 0 have changed.")
    terminal.answer("q")
    assert (terminal.exit_status(), sentinel.state(proposal)) == (0, "pending")


def test_denying_many_from_a_long_queue(sentinel, attach):
    mine = sentinel.approver("proposal.undo", id=sentinel.apply(target("mkdir", "made"))["id"])
    others = [sentinel.submit(target("mkdir", f"src/{n}/a"), target("mkdir", f"src/{n}/b")) for n in range(4)]
    noise = [sentinel.submit(target("mkdir", "x"), claw_id="noisy") for _ in range(60)]
    terminal = attach(columns=100, rows=40)
    terminal.expect("Proposer: you", "64 more waiting")
    assert "Claw:" not in terminal.text
    terminal.answer("queue")
    terminal.expect("your own undo, 1 change, ~/files/made", "tidy, 2 changes, ~/files/src/3,")
    for line, shown in [
        ("deny 1-99", "run from 1 to 65"),
        ("deny noisy too many", "Denied 60"),
        ("deny 2 4-5", "Denied 3"),
    ]:
        terminal.answer(line, QUEUE)
        terminal.expect(shown)
    terminal.answer("exit", QUEUE)
    assert terminal.exit_status() == 0 and sentinel.wait(noise[-1])["reason"] == "too many"
    assert [sentinel.state(each) for each in (mine, *others)] == ["pending", "denied", "pending", "denied", "denied"]

    assert "is withdrawn" in sentinel.run("sentinel", "withdraw", mine["id"][:6]).stdout
    assert (sentinel.state(mine), sentinel.run("sentinel", "withdraw", mine["id"]).returncode) == ("withdrawn", 4)


def test_files_are_listed_where_their_diffs_do_not_fit(sentinel, attach):
    trees.plant(sentinel.files, {f"{n}.py": text() for n in range(8)})
    sentinel.submit(*[target("write", f"{n}.py", content=text(n1=f"a{n}", n30=f"b{n}")) for n in range(8)])
    terminal = attach()
    terminal.asks()
    assert "7  write ~/files/7.py (+2 -2)" in terminal.visible
    terminal.answer("skip 7")
    terminal.expect("Skipped: operation 7, write ~/files/7.py")


def test_by_products_leave_the_first_screen_to_the_diff_whose_words_are_marked(sentinel, attach, editor):
    trees.plant(sentinel.files, {"src.py": "x = teh\n"})
    proposal = sentinel.submit(
        target("create", "node_modules/a.js", content=text()),
        target("write", "src.py", content="y = teh\n"),
        draft={"commands": ["make"]},
    )
    terminal = attach(EDITOR=editor)
    terminal.asks()
    row = terminal.screen.buffer[terminal.visible.index("+y = teh")]
    assert "".join(cell.data for cell in row.values() if cell.reverse) == "y"
    terminal.answer("edit")
    terminal.answer("diff")
    terminal.expect("+line 59")
    assert terminal.recent.index("+y = the") < terminal.recent.index("+line 0")
    terminal.answer("I confirm")
    assert sentinel.wait(proposal)["operations"][1]["amended"]


def test_notes_add_up_and_outlast_a_denial_from_a_queue_that_keeps_growing(sentinel, attach):
    trees.plant(sentinel.files, {"f": text()})
    proposal = sentinel.submit(target("write", "f", content=text(n5="a", n25="b", n50="c")))
    terminal = attach()
    for line in ("note 0.2 why", "note 0.0 good", "note 0.1 oops", "note 0.1", "note 0 close", "queue"):
        terminal.answer(line)
    terminal.asks(QUEUE)
    terminal.send("deny ")
    terminal.until(lambda: "deny" in terminal.cursor_row)
    later = sentinel.submit(target("mkdir", "d"))
    time.sleep(0.5)  # for the approver to hear of it
    terminal.enter("tidy")
    terminal.expect("Denied 1 proposal")
    assert sentinel.wait(proposal)["operations"][0]["note"] == "close; near line 6: good; near line 51: why"
    assert sentinel.state(later) == "pending"


def test_less_gets_the_changed_words_marked(sentinel, attach, scratch):
    (less := scratch / "less").write_text(f"#!/bin/sh\ntee {scratch}/paged\n")
    less.chmod(0o755)
    trees.plant(sentinel.files, {"f": "wait = 60\n"})
    sentinel.submit(target("write", "f", content="wait = 5\n"))
    terminal = attach(PAGER=f"{less} -R")
    terminal.answer("diff")
    terminal.expect("+wait = 5")
    terminal.asks()
    assert "\x1b[7;32m5\x1b[0m" in (scratch / "paged").read_text()


def test_a_mode_is_chosen_apart_from_the_edit(sentinel, attach):
    trees.plant(sentinel.files, dict.fromkeys("abc", "old\n"))
    sentinel.submit(
        target("write", "a", content="one\n", mode="755"),
        target("write", "b", content="two\n", mode="755"),
        target("write", "c", content="three\n"),
    )
    modes = {name: (sentinel.files / name).stat().st_mode & 0o777 for name in "abc"}
    terminal = attach(rows=40)
    for line, shown in [
        ("skip 2.mode", "Operation 2 has no change of mode"),
        ("skip 0.mode 1.0", "SKIPPED change of mode 0.mode"),
        ("I confirm", "3 changes made (2 amended)"),
    ]:
        terminal.answer(line)
        terminal.expect(shown)
    assert trees.read(sentinel.files) == {"a": "one\n", "b": "old\n", "c": "three\n"}
    assert {name: (sentinel.files / name).stat().st_mode & 0o777 for name in "abc"} == modes | {"b": 0o755}


def test_one_hunk_is_skipped_and_the_only_other_one_dropped(sentinel, attach):
    trees.plant(sentinel.files, {"f": text()})
    proposal = sentinel.submit(target("write", "f", content=text(n5="later", n50="never")))
    terminal = attach()
    for line in ("skip 0.0", "drop 0.1", "I confirm"):
        terminal.answer(line)
    (operation,) = sentinel.wait(proposal)["operations"]
    assert (operation["skipped_hunks"], operation["dropped_hunks"], trees.read(sentinel.files)) == (1, 1, {"f": text()})


def test_a_typo_denies_and_the_drafts_next_proposal_starts_from_the_choices(sentinel, attach, editor):
    trees.plant(sentinel.files, {"f": text()})
    targets = [target("write", "f", content=text(n5="a", n50="b"))]
    targets += [target("create", name, content=f"teh {name}\n") for name in ("edited", "skipped", "unwanted")]
    first = sentinel.submit(*targets, draft={"commands": ["make"]})
    terminal = attach(EDITOR=editor)
    for line in ("drop 0.1 unwanted", "edit 1", "skip 2", "note 2 not yet", "hunter2"):
        terminal.answer(line)
    terminal.expect("Denied")
    assert "hunter2" not in str(sentinel.wait(first))

    second = sentinel.submit(*targets, draft={"commands": ["make"], "follows": first["id"]})
    terminal.expect("This starts from your choices")
    terminal.answer("I confirm")
    operations = sentinel.wait(second)["operations"]
    assert (operations[0]["dropped_hunks"], operations[2]["note"], operations[3]["dropped"]) == (1, "not yet", True)
    assert trees.read(sentinel.files) == {"f": text(n5="a"), "edited": "the edited\n"}


@pytest.mark.parametrize("where", ["briefing", "browse", "command"])
@pytest.mark.parametrize(("env", "colours"), [({}, 3), ({"NO_COLOR": "1"}, 1)])
def test_syntax_colours(sentinel, attach, where, env, colours):
    sentinel.submit(target("create", "a.py", content="import os, 'text'\n"))
    with ExitStack() as stack:
        if where == "command":
            terminal = stack.enter_context(Terminal(["sentinel", "diff"], env=sentinel.env | env))
        else:
            terminal = attach(**env)
        if where == "browse":
            terminal.answer("browse")
            terminal.until(lambda: "q back" in terminal.visible[-1])
        row = terminal.until(lambda: [at for at, row in enumerate(terminal.visible) if "+import os, 'text'" in row])[0]
        start = terminal.visible[row].index("+import")
        assert len({terminal.screen.buffer[row][start + at].fg for at in range(18)}) == colours
