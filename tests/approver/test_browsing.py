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
    new = {name: text(n5="line five", n6=name, n50="teh end", n51=name) for name in names}  # no two are one group
    proposal = sentinel.submit(*[target("write", name, content=new[name]) for name in names])
    terminal = attach(EDITOR=editor)
    terminal.answer("browse")
    press(terminal, "", "5 of 5 changes ticked", "[x] src/", "+line five", "space tick")
    row = next(number for number, row in enumerate(terminal.visible) if "+line five" in row)
    assert "".join(cell.data for cell in terminal.screen.buffer[row].values() if cell.reverse) == "five"

    press(terminal, " ", "[ ] a.py", "[~] src/", "If it were ticked")
    press(terminal, "j", "1  write", "+line five", "+src/b.py")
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
    changed = {"src/b.py": text(n5="line five", n6="src/b.py"), "src/c.py": new["src/c.py"].replace("teh", "the")}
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
    press(terminal, "", "q back", "+redacted")
    press(terminal, " j", "+SECRET")
    press(terminal, "/NEEDLE\r", "needle", "│ Claw: \\x1b[2J")
    terminal.resize(160, 10)
    press(terminal, "", f"+row {'界' * 40}")
    assert b"\x1b]0;" not in terminal.raw
    sentinel.claw("proposal.withdraw", id=proposal["id"])
    press(terminal, "", "was withdrawn")


def test_splitting_keeps_the_ticks_and_a_note_names_its_line(sentinel, attach):
    trees.plant(sentinel.files, {"f": text()})
    proposal = sentinel.submit(target("write", "f", content=text(n5="a", n7="b", n40="c", n43="d")))
    terminal = attach()
    terminal.answer("browse")
    press(terminal, "", "[x] 0.0 @@ -3,9 +3,9 @@")
    press(terminal, "\t ", "[ ] 0.0 SKIPPED")
    press(terminal, "js", "[ ] 0.1 SKIPPED", ">[x] 0.2")
    press(terminal, "s", "No hunk here has unchanged lines to split at")
    press(terminal, " tnot this\r", "Your note: near line 41: not this")
    press(terminal, "k", ">[ ] 0.1")
    press(terminal, " ", ">[x] 0.1")
    leave(terminal, "without 0.0, 0.2")
    terminal.send("I confirm\r")
    assert sentinel.wait(proposal)["operations"][0]["note"] == "near line 41: not this"
    assert trees.read(sentinel.files) == {"f": text(n7="b", n43="d")}


def test_it_opens_on_a_diff_and_a_new_folder_is_unticked_whole(sentinel, attach):
    trees.plant(sentinel.files, {"z": text(), "y": "1\n"})
    proposal = sentinel.submit(
        target("write", "z", content=text().upper()),
        target("mkdir", "empty"),
        target("mkdir", "new"),
        target("create", "new/f", content="1\n"),
        target("move", "y", "x"),
    )
    terminal = attach()
    terminal.answer("browse")
    press(terminal, "", "-line 0")
    assert terminal.visible[0].endswith("%")
    assert [row[:32].split("] ")[1].split()[0] for row in terminal.visible[2:8]] == [
        "empty",
        "y",
        "z",
        "new/",
        "./",
        "f",
    ]
    press(terminal, "j ", "[ ] new/", "3 of 5")
    leave(terminal)
    terminal.send("I confirm\r")
    assert sentinel.wait(proposal)["state"] == "committed"
    assert trees.read(sentinel.files) == {"z": text().upper(), "x": "1\n", "empty/": None}
