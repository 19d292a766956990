"""What `proposal.diff` shows."""

import pytest

from tests.support import trees
from tests.support.instance import target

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
        (HUGE, "x", ["~/files/f is too large to compare: 1.3 MiB → 1 byte"]),
        ("\n" * 30_000, "x", ["~/files/f has too many lines to compare: 29.3 KiB → 1 byte"]),
        ("a\r\n", "a\n", ["line ends change from CRLF to LF", "-a\\r", "+a"]),
        ("a\n", "a\r\n", ["line ends change from LF to CRLF", "-a", "+a\\r"]),
        ("a\n", "a", ["-a", "+a", "\\ No newline at end of file"]),
        ("same", "same", ["~/files/f keeps its content"]),
        (b"\xff\n", "\x1b[2J\rold mode\u2028\u202e\n", ["-\\xff", "+\\x1b[2J\\rold mode\\u2028\\u202e"]),
    ],
    ids=["binary", "huge", "many lines", "to LF", "to CRLF", "last newline", "unchanged", "escapes"],
)
def test_writing(shared, old, new, expected):
    trees.plant(shared.files, {"f": old})
    lines = diff(shared, target("write", "f", content=new))
    assert [line for line in lines if not line.startswith(("---", "+++", "@@"))] == expected


def test_modes(shared):
    trees.plant(shared.files, {"f": "a\n"})
    (shared.files / "f").chmod(0o644)
    assert diff(shared, target("chmod", "f", mode="755")) == [
        "old mode 644",
        "new mode 755",
        "~/files/f keeps its content",
    ]
    lines = diff(shared, target("write", "f", content="b\n", mode="600"))
    assert (lines[:2], lines[-2:]) == (["old mode 644", "new mode 600"], ["-a", "+b"])
    assert diff(shared, target("create", "g", content="", mode="640"))[0] == "new file ~/files/g, mode 640"


def test_what_is_appended_to_a_huge_file_is_shown(shared):
    trees.plant(shared.files, {"f": HUGE})
    assert diff(shared, target("append", "f", content="more\n"))[1:] == ["+more"]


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
