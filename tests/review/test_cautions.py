"""What a briefing points out about a file that is replaced, or a link that is moved."""

import pytest

from tests.support import trees
from tests.support.instance import target

LABELS = ("Emptied", "Mostly removed", "Read-only", "Loses", "Warning")


def cautions(shared, *targets):
    return [line for line in shared.submit(*targets)["summary"].splitlines() if line.startswith(LABELS)]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("text", "", ["Emptied"]),
        ("line\n" * 100, "line\n" * 10, ["Mostly removed"]),
        ("line\n" * 100, "line\n" * 60, []),
        ("a\r\nb\r\n", "a\nb\n", ["Loses its CRLF line ends"]),
        ("a\r\nb\r\nc\r\n", "a\r\n", []),
        ("\ufeffa\r\n", "a\n", ["Loses its CRLF line ends", "Loses its byte order mark (BOM)"]),
        ("\ufeffa\n", "\ufeffb\n", []),
        ("", "", []),
    ],
)
def test_writing(shared, old, new, expected):
    trees.plant(shared.files, {"f": old.encode()})
    assert cautions(shared, target("write", "f", content=new)) == [f"{label}: ~/files/f" for label in expected]


def test_a_read_only_file_is_named_however_it_is_replaced(shared):
    trees.plant(shared.files, {"locked": "1", "other": "2"})
    (shared.files / "locked").chmod(0o444)
    for replacing in (
        target("edit", "locked", edits=[{"old": "1", "new": "2"}]),
        target("move", "other", "locked", overwrite=True),
        target("copy", "other", "locked", overwrite=True),
    ):
        assert cautions(shared, replacing) == ["Read-only, yet replaced: ~/files/locked"]


def test_a_link_that_will_dangle(shared):
    trees.plant(shared.files, {"real": ""})
    (shared.files / "link").symlink_to("real")
    (shared.files / "absolute").symlink_to(shared.files / "real")
    (warning,) = cautions(shared, target("move", "link", "sub/"))
    assert warning.startswith("Warning: ~/files/sub/link is a link that will dangle")
    assert not cautions(shared, target("move", "absolute", "sub/"), target("move", "link", "renamed"))
    assert not cautions(shared, *(both := [target("move", "link", "sub/"), target("move", "real", "sub/")]))
    assert shared.approver("proposal.review", id=shared.submit(*both)["id"], skip=[1])["briefing"]["warnings"]


def test_a_link_inside_a_moved_folder(shared):
    trees.plant(shared.files, {"real": "", "d/sub/near": ""})
    (shared.files / "d/sub/inward").symlink_to("near")
    assert not cautions(shared, target("move", "d", "deeper/"))
    (shared.files / "d/sub/outward").symlink_to("../../real")
    assert "~/files/deeper/d holds a link that will dangle" in cautions(shared, target("move", "d", "deeper/"))[0]
    assert not cautions(shared, target("move", "d", "renamed"))
