"""What `proposal.diff` shows."""

from statistics import median

import pytest

from tests.support import trees
from tests.support.instance import target
from tests.support.processes import processor_seconds

HUGE = "a line\n" * 200_000


def diff(shared, *targets):
    """Of the last target."""
    proposal = shared.submit(*targets)
    return shared.approver("proposal.diff", id=proposal["id"], index=len(targets) - 1)["diff"].splitlines()


def test_an_edit_is_shown_against_the_operations_before_it(shared):
    trees.plant(shared.files, {"a": "one\ntwo\n"})
    lines = diff(
        shared,
        target("move", "a", "b"),
        target("append", "b", content="three\n"),
        target("edit", "b", edits=[{"old": "two", "new": "\t2"}]),
    )
    assert lines == ["--- ~/files/b", "+++ ~/files/b", "@@ -1,3 +1,3 @@", " one", "-two", "+\t2", " three"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        (b"\0\1", "text", ["~/files/f is a binary file: 2 bytes → 4 bytes"]),
        (HUGE, "x", ["~/files/f changes too much to show: +1 -200,000 lines, 1.3 MiB → 1 byte"]),
        ("a" * (33 << 20), "x", ["~/files/f is too large to compare: 33.0 MiB → 1 byte"]),
        ("a\r\n", "a\n", ["line ends change from CRLF to LF", "-a\\r", "+a"]),
        ("a\n", "a\r\n", ["line ends change from LF to CRLF", "-a", "+a\\r"]),
        ("a\n", "a", ["-a", "+a", "\\ No newline at end of file"]),
        ("same", "same", ["~/files/f keeps its content"]),
        (b"\xff\n", "\x1b[2J\rold mode\u2028\u202e\n", ["-\\xff", "+\\x1b[2J\\rold mode\\u2028\\u202e"]),
    ],
    ids=["binary", "many lines", "huge", "to LF", "to CRLF", "last newline", "unchanged", "escapes"],
)
def test_writing(shared, old, new, expected):
    trees.plant(shared.files, {"f": old})
    lines = diff(shared, target("write", "f", content=new))
    assert [line for line in lines if not line.startswith(("---", "+++", "@@"))] == expected


def test_modes(shared):
    trees.plant(shared.files, {"f": "a\n"})
    (shared.files / "f").chmod(0o644)
    assert diff(shared, target("chmod", "f", mode="755")) == ["old mode 100644", "new mode 100755"]
    lines = diff(shared, target("write", "f", content="b\n", mode="600"))
    assert (lines[:2], lines[-2:]) == (["old mode 100644", "new mode 100600"], ["-a", "+b"])
    assert diff(shared, target("create", "g", content="", mode="640"))[0] == "new file mode 100640"


def test_what_is_appended_to_a_huge_file_is_shown(shared):
    trees.plant(shared.files, {"f": HUGE})
    assert diff(shared, target("append", "f", content="more\n"))[-2:] == ["@@ -0,0 +1 @@", "+more"]


def test_what_is_destroyed_is_shown(shared):
    trees.plant(shared.files, {"d/sub/x": "", "new": "new\n", "old": "old\n"})
    assert diff(shared, target("delete", "d"))[1:] == ["-~/files/d/sub/", "-~/files/d/sub/x"]
    assert diff(shared, target("delete", "old"))[-1] == "-old"
    assert diff(shared, target("move", "new", "old", overwrite=True))[-2:] == ["-old", "+new"]


def test_a_link_and_a_claws_own_operation(shared):
    assert diff(shared, target("symlink", "l", target="a\nb"))[-1] == "+a link to a\\nb"
    assert diff(shared, target("import", "vault://x", content="one\nold mode 644\n"))[1:] == ["+one", "+old mode 644"]
    edit = target("edit", "vault://x", executor="claw", edits=[{"old": "a", "new": "b"}])
    assert diff(shared, edit)[1:] == ["-a", "+b"]


def test_an_operation_that_can_no_longer_run_says_why(shared):
    trees.plant(shared.files, {"f": "a"})
    proposal = shared.submit(target("delete", "f"))
    (shared.files / "f").unlink()
    assert shared.approver("proposal.diff", id=proposal["id"], index=0)["diff"].startswith("This cannot run now: ")


def test_a_diff_is_of_the_chosen_subset(shared):
    trees.plant(shared.files, {"f": "SECRET\n", "public": "old\n"})
    proposal = shared.submit(target("write", "f", content="redacted\n"), target("move", "f", "public", overwrite=True))

    def shown(index, **choice):
        return shared.approver("proposal.diff", id=proposal["id"], index=index, **choice)["diff"]

    assert "+redacted" in shown(1) and "+SECRET" in shown(1, skip=[0]) and "+redacted" in shown(1)
    assert shown(0, skip=[0]) == "This is skipped.\n"


def test_no_diff_is_of_a_file_that_has_changed_since_the_review(shared):
    trees.plant(shared.files, {"e": "one\ntwo\n", "w": "old\n", "d/x": "", "m": ""})
    proposal = shared.submit(
        target("edit", "e", edits=[{"old": "one", "new": "1"}]),
        target("write", "w", content="new\n"),
        target("create", "c", content="new\n"),
        target("delete", "d"),
        target("move", "m", "n"),
    )
    shared.approver("proposal.review", id=proposal["id"])
    for index, meanwhile, expected in [
        (0, {"e": "one\nmine\n"}, " mine"),
        (1, {"w": "mine\n"}, "This cannot run now"),
        (2, {"c": "mine\n"}, "This cannot run now"),
        (3, {"d/y": ""}, "This cannot run now"),
    ]:
        trees.plant(shared.files, meanwhile)
        assert expected in shared.approver("proposal.diff", id=proposal["id"], index=index)["diff"]
    (shared.files / "m").unlink()
    assert "This cannot run now" in shared.approver("proposal.diff", id=proposal["id"], index=4)["diff"]


def test_a_review_counts_lines_and_the_claw_is_not_told_them(shared):
    trees.plant(shared.files, {"a": "1\n2\n3\n", "gone": "x\ny\n", "logo": b"\0", "m": "m\n"})
    proposal = shared.submit(
        target("write", "a", content="1\ntwo\n2.5\n3\n"),
        target("delete", "gone"),
        target("write", "logo", content="\0\0"),
        target("move", "m", "n"),
    )
    lines = shared.approver("proposal.review", id=proposal["id"])["lines"]
    assert [tuple(each.values()) for each in lines] == [(0, 2, 1, 1), (1, 0, 2, 1), (2, None, None, 0)]
    assert "+2" not in proposal["summary"]


def test_diffs_that_were_not_kept_are_found_again_together(shared):
    """The diffs of these edits outweigh what the daemon may hold, twice over."""
    trees.plant(shared.files, {f"{n}": "x" * 100_000 + f"<{n}>" for n in range(200)})
    proposal = shared.submit(*[target("edit", f"{n}", edits=[{"old": f"<{n}>", "new": f"[{n}]"}]) for n in range(200)])
    seconds = []
    for index in range(200):
        started = processor_seconds(shared.daemon)
        lines = shared.approver("proposal.diff", id=proposal["id"], index=index)["diff"].splitlines()
        seconds.append(processor_seconds(shared.daemon) - started)
        assert lines[-2].endswith(f"[{index}]") and lines[-4].endswith(f"<{index}>")
    assert median(seconds[-50:]) < 10 * median(seconds[:50])
    first, last = shared.approver("proposal.diffs", id=proposal["id"], indexes=[0, 199])["diffs"]
    assert first["added"] == last["added"] == 1
