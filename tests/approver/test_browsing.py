"""The full-screen view."""

from tests.approver.conftest import text
from tests.support import trees
from tests.support.instance import target


def press(terminal, keys, *phrases):
    terminal.send(keys)
    for phrase in phrases:
        terminal.until(lambda phrase=phrase: any(phrase in row for row in terminal.visible), repr(phrase))


def leave(terminal, *phrases):
    press(terminal, "q", *phrases, 'Type "I confirm"')
    terminal.until(lambda: terminal.cursor_row.startswith(">"))


def test_ticking_a_folder_a_file_and_a_hunk_then_editing(sentinel, attach, editor):
    names = ["src/a.py", "src/b.py", "src/c.py", "tests/x.py", "tests/y.py"]
    trees.plant(sentinel.files, dict.fromkeys(names, text()))
    new = text(n5="line five", n50="teh end")
    proposal = sentinel.submit(*[target("write", name, content=new) for name in names])
    terminal = attach(EDITOR=editor)
    terminal.answer("browse")
    press(terminal, "", "5 of 5 changes ticked", "[x] src/", "+line five", "space tick")
    row = next(number for number, row in enumerate(terminal.visible) if "+line five" in row)
    assert "".join(cell.data for cell in terminal.screen.buffer[row].values() if cell.reverse) == "five"

    press(terminal, " ", "[ ] a.py", "[~] src/", "If it were ticked")
    press(terminal, "j", "1  write", "+line five")
    press(terminal, "\tj ", "[ ] 1.1 SKIPPED")
    press(terminal, "\t", "[~] b.py")
    press(terminal, "je", "edited by you", "+the end")
    press(terminal, "tmind the typo\r", "Your note: mind the typo")
    press(terminal, "/y.py\r", "4  write")
    press(terminal, "h ", "[ ] tests/", "2 of 5 changes ticked")
    leave(terminal, "2 changes (3 skipped, 2 amended)")
    assert sentinel.state(proposal) == "pending"
    terminal.send("I confirm\r")
    assert sentinel.wait(proposal)["operations"][2]["note"] == "mind the typo"
    changed = {"src/b.py": text(n5="line five"), "src/c.py": new.replace("teh", "the")}
    assert trees.read(sentinel.files) == dict.fromkeys(names, text()) | changed


def test_it_shows_the_chosen_subset_and_a_claws_text_as_text(sentinel, attach):
    trees.plant(sentinel.files, {"f": "SECRET\n", "public": "old\n"})
    hostile = "\x1b[2J\x1b]0;owned\x07\nrow"
    proposal = sentinel.submit(
        target("write", "f", content="redacted\n"),
        target("move", "f", "public", overwrite=True),
        target("create", f"{hostile}/{hostile}", content=f"{hostile} {'界' * 50} needle\n", description=hostile),
    )
    terminal = attach()
    terminal.answer("browse")
    press(terminal, "", "+redacted")
    press(terminal, " j", "+SECRET")
    press(terminal, "/NEEDLE\r", "needle", "│ Claw: \\x1b[2J")
    terminal.resize(160, 10)
    press(terminal, "", f"+row {'界' * 40}")
    assert b"\x1b]0;" not in terminal.raw
    sentinel.claw("proposal.withdraw", id=proposal["id"])
    press(terminal, "", "was withdrawn")
