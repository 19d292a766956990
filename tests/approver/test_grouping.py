"""Reading and choosing repeated changes as one, at the prompt and in `browse`."""

import pytest

from tests.approver.conftest import text
from tests.approver.test_browsing import leave, press
from tests.support import trees
from tests.support.instance import target

NAMES = [f"m{n:02}.py" for n in range(12)]
OLD = text(n0="import old_name", n59="old_name()")
NEW = OLD.replace("old_name", "new_name")
ODD = NEW.replace("line 30", "verify = False")


@pytest.fixture
def rename(sentinel):
    """The last file also has an odd hunk."""
    trees.plant(sentinel.files, dict.fromkeys(NAMES, OLD))
    return sentinel.submit(*[target("write", name, content=ODD if name == NAMES[-1] else NEW) for name in NAMES])


def test_a_group_is_shown_once_and_is_opened_skipped_and_included_as_one(sentinel, attach, rename):
    terminal = attach(columns=100, rows=40)
    terminal.asks()
    rows = terminal.visible
    assert rows.index("+verify = False") < rows.index("b - old_name → new_name, 24 times in 12 files")
    assert terminal.text.count("new_name") == 1

    terminal.answer("diff b")
    terminal.expect("hunk 11.2", "wants to make")
    assert "hunk 11.1" not in terminal.recent
    for line, shown in [
        ("skip odd", "without 11.1"),
        ("include odd", "+verify = False"),
        ("skip b", "1 change (11 skipped, 1 amended)"),
        ("include b", "12 changes:"),
        ("groups", "b - old_name → new_name"),
        ("drop b", "dropping 11.0, 11.2"),
        ("I confirm", "1 change made (1 amended), 11 dropped"),
    ]:
        terminal.answer(line)
        terminal.expect(shown)
    assert trees.read(sentinel.files) == dict.fromkeys(NAMES, OLD) | {
        "m11.py": OLD.replace("line 30", "verify = False")
    }
    assert sentinel.wait(rename)["operations"][11]["dropped_hunks"] == 2


def test_groups_in_browse(sentinel, attach, rename):
    terminal = attach(columns=130)
    terminal.answer("browse")
    press(terminal, "", "[x] odd - In no group", "+verify = False")
    press(terminal, "\td", "[d] 11.1 DROPPED", "[d] odd")
    press(terminal, "\tj ", "[ ] b - old_name → new_name", "1 of 12 changes ticked")
    press(terminal, " lj", "[x] b - old_name", "0  write")
    press(terminal, "d", "[~] b - old_name", "DROPPED. If it were ticked")
    leave(terminal, "Dropped: operation 0")
    terminal.send("I confirm\r")
    operations = sentinel.wait(rename)["operations"]
    assert (operations[0]["dropped"], operations[11]["dropped_hunks"]) == (True, 1)
    assert trees.read(sentinel.files) == dict.fromkeys(NAMES, NEW) | {"m00.py": OLD}


def test_one_changed_word_stands_on_the_first_screen_of_a_reformatting(sentinel, attach):
    def before(n):
        return f"x=f('a',\n{' ' * (n + 5)}b)\n{text()}y='c'\n{text()}limit=100\n"

    def after(n):
        return f'x = f(\n    "a",\n    b,\n)\n{text()}y = "c"\n{text()}limit = {999 if n == 37 else 100}\n'

    trees.plant(sentinel.files, {f"{n}.py": before(n) for n in range(60)})
    sentinel.submit(*[target("write", f"{n}.py", content=after(n)) for n in range(60)])
    terminal = attach(columns=100, rows=40)
    terminal.asks()
    assert {"Tidy Claw wants to make 60 changes:", "+limit = 999"} <= set(terminal.visible)
    assert "(`diff odd` shows all in full)" in terminal.text


def test_a_group_forgets_the_hunks_of_a_file_that_is_edited(sentinel, attach, rename, scratch):
    (editor := scratch / "editor").write_text('#!/bin/sh\nsed -i "1s/.*/mine/" "$1"\n')
    editor.chmod(0o755)
    terminal = attach(EDITOR=str(editor))
    for line in ("edit 0", "skip b", "I confirm"):
        terminal.answer(line)
    terminal.expect("Committed")
    assert trees.read(sentinel.files)["m00.py"] == OLD.replace("import old_name", "mine")


def test_a_small_move_is_shown_whole_beside_its_group(sentinel, attach):
    trees.plant(sentinel.files, {"f": "check_the_permission(user)\na()\nb()\n"})
    sentinel.submit(target("write", "f", content="a()\nb()\ncheck_the_permission(user)\n"))
    terminal = attach()
    terminal.asks()
    assert {"+check_the_permission(user)", "b - lines that only moved, within ~/files/f"} <= set(terminal.visible)
