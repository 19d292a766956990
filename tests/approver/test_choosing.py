"""Understanding a large plan, and approving a part of it."""

import pytest

from tests.approver.conftest import QUESTION
from tests.support import trees
from tests.support.instance import target


def skipped(sentinel, proposal):
    return [each["index"] for each in sentinel.wait(proposal)["operations"] if each["decision"] == "SKIPPED"]


@pytest.mark.parametrize("columns", [80, 160])
def test_rejecting_one_bucket_of_six_thousand_files(sentinel, attach, scratch, columns):
    # The 500 files of bucket 2 come from the first 20 folders; the other buckets draw on all 200.
    files = {f"inbox/f{n // 12 % (20 if n % 12 == 2 else 200):03}/{n}.dat": n % 12 for n in range(6000)}
    trees.plant(sentinel.files, dict.fromkeys(files, ""))
    proposal = sentinel.submit(
        *[target("move", path, f"sorted/bucket-{n:02}/", description=f"Sort as kind {n}") for path, n in files.items()],
        *[target("delete", f"inbox/f{n:03}") for n in range(200)],
    )
    terminal = attach(columns=columns, PAGER=f"cat > {scratch}/paged")
    terminal.asks()
    assert "Tidy Claw wants to make 6,200 changes:" in terminal.visible
    assert "a - Delete 200 folders in ~/files/inbox/ (empty)" in terminal.visible
    assert any(row.startswith("d - Move 500 files from 20 folders") and "bucket-02" in row for row in terminal.visible)

    terminal.enter("show d")
    terminal.answer("skip d")
    assert (scratch / "paged").read_text().count("→ ~/files/sorted/bucket-02/") == 500
    terminal.asks()
    assert "Tidy Claw wants to make 5,680 changes (520 skipped):" in terminal.visible
    assert "Skipped: 500 that you chose, and 20 that cannot run without them:" in terminal.visible
    assert any(row.startswith("e - Move 500 files") and "bucket-03" in row for row in terminal.visible)

    terminal.enter("show dependent")
    terminal.answer("I confirm")
    assert "SKIPPED delete ~/files/inbox/f019" in (scratch / "paged").read_text()
    terminal.expect("5,680 changes made, 520 skipped", f"sentinel undo {proposal['id'][:8]}")
    assert set(trees.read(sentinel.files)) == {
        path if n == 2 else f"sorted/bucket-{n:02}/{path.rpartition('/')[2]}" for path, n in files.items()
    }


def test_choosing_by_range_glob_and_taking_back(sentinel, attach):
    names = ["a.txt", "b.txt", "c.txt", "d.log", "old/e.log", "old/f.txt", "my g.txt", ".h.log", "i.txt"]
    proposal = sentinel.submit(*[target("create", name, content="") for name in names])
    terminal = attach()
    for line in ["skip 0-2", "skip *.log 'my g.txt'", "include 1,2", "skip ~/files/old", "I confirm"]:
        terminal.answer(line)
    terminal.expect("Committed")
    assert skipped(sentinel, proposal) == [0, 3, 4, 5, 6, 7]
    assert set(trees.read(sentinel.files)) == {"b.txt", "c.txt", "i.txt"}


def test_a_mistaken_selection_changes_and_decides_nothing(sentinel, attach):
    proposal = sentinel.submit(target("mkdir", "x"), target("mkdir", "y"))
    terminal = attach()
    for line, complaint in [
        ("skip", "Say which"),
        ("skip 0 *.jgp", "Nothing matches *.jgp."),
        ("skip 1-9", "There is no operation 9"),
        ("skip 'x", "No closing quotation"),
        ("diff", "No file's content changes"),
        ("help", "Any other phrase denies"),
        ("", "wants to make 2 changes:"),
    ]:
        terminal.answer(line)
        terminal.expect(complaint)
    terminal.answer("I confirm")
    terminal.expect("Committed")
    assert skipped(sentinel, proposal) == []


def test_line_by_line(sentinel, attach):
    proposal = sentinel.submit(*[target("create", f"{n}.txt", content=f"text {n}\n") for n in range(6)])
    terminal = attach()
    terminal.answer("review")
    for place, key in [(1, "y"), (2, "what?"), (2, "n"), (3, "d")]:
        terminal.answer(key, f"({place} of 6)")
    terminal.expect("+text 2")
    for place, key in [(3, "y"), (4, "y"), (5, "s")]:
        terminal.answer(key, f"({place} of 6)")
    terminal.expect("3 changes (3 skipped)")
    assert sentinel.state(proposal) == "pending"
    terminal.answer("I confirm")
    terminal.expect("Committed")
    assert skipped(sentinel, proposal) == [1, 4, 5]


def test_dependents_go_and_come_back_with_what_they_depend_on(sentinel, attach):
    trees.plant(sentinel.files, {"x": "1"})
    moves = [target("move", old, new) for old, new in ("xy", "yz", "zw")]
    sentinel.submit(*moves, target("mkdir", "d"))
    terminal = attach()
    terminal.answer("skip 0")
    terminal.expect("1 change (3 skipped)", "2 that cannot run without it")
    terminal.answer("include 0")
    terminal.expect("4 changes:")
    terminal.answer("skip all")
    terminal.expect("confirming denies")
    terminal.answer("I confirm")
    terminal.expect("Denied")
    assert trees.read(sentinel.files) == {"x": "1"}


@pytest.mark.parametrize("columns", [80, 160])
def test_reading_diffs_and_skipping_a_stale_file(sentinel, attach, scratch, columns):
    sources = {f"src/m{n}.py": f"def f():\n    return {n}\n" for n in range(11)}
    others = {"logo.png": b"\x89PNG\0", "huge.csv": "row\n" * 300_000, "dos.txt": "a\r\n", "run.sh": "true\n"}
    trees.plant(sentinel.files, sources | others)
    (sentinel.files / "run.sh").chmod(0o644)
    proposal = sentinel.submit(
        *[target("edit", path, edits=[{"old": "return", "new": "yield"}]) for path in sources],
        target("write", "logo.png", content="\0" * 9),
        target("write", "huge.csv", content="row\n"),
        target("write", "dos.txt", content="a\n"),
        target("chmod", "run.sh", mode="755"),
    )
    trees.plant(sentinel.files, {"src/m3.py": "mine\n"})
    terminal = attach(columns=columns, PAGER=f"tee {scratch}/paged")
    terminal.asks()
    assert any(row.startswith("Stale: operation 3: ") and "~/files/src/m3.py" in row for row in terminal.visible)

    terminal.enter("diff")
    terminal.expect("-    return 0", "+    yield 0", "STALE edit ~/files/src/m3.py", "is a binary file")
    terminal.expect(
        "changes too much to show: +0 -299,999 lines", "from CRLF to LF", "-a\\r", "old mode 100644", "new mode 100755"
    )
    terminal.answer("skip stale")
    assert "\x1b[32m+    yield 0" in (scratch / "paged").read_text()
    terminal.answer("I confirm")
    terminal.expect("14 changes made, 1 skipped")
    assert skipped(sentinel, proposal) == [3]
    assert (sentinel.files / "src/m3.py").read_text() == "mine\n"
    assert (sentinel.files / "src/m4.py").read_text() == "def f():\n    yield 4\n"


@pytest.mark.parametrize(("pager", "shown"), [("head -n 1", "0 create"), ("no-such-pager", "The pager did not start")])
def test_a_pager_that_ends_early(sentinel, attach, pager, shown):
    proposal = sentinel.submit(*[target("create", f"{n}", content="a long line of text\n" * 4000) for n in range(3)])
    terminal = attach(PAGER=pager)
    terminal.answer("diff")
    terminal.expect(shown, QUESTION)
    terminal.answer("quit")
    assert (terminal.exit_status(), sentinel.state(proposal)) == (0, "pending")
    assert "Traceback" not in terminal.text


def test_what_lies_outside_a_drafts_folder_is_skipped_as_one(sentinel, attach):
    targets = [target("create", "in", content=""), target("create", "~/out", content=""), target("mkdir", "~/too")]
    plan = sentinel.plan(*targets, draft={"commands": ["make"], "folders": [str(sentinel.files)]})
    proposal = sentinel.approver("proposal.submit", plan=plan)
    terminal = attach()
    terminal.expect("Outside ~/files/ (`skip outside` leaves these out):")
    terminal.answer("skip outside")
    terminal.answer("I confirm")
    assert skipped(sentinel, proposal) == [1, 2]
