"""A change of mode, group, ACL or extended attribute is shown, also among many edits."""

import os
from base64 import b64encode

import pytest

from tests.support import trees
from tests.support.acls import acl
from tests.support.instance import target


def review_among_renames(shared, **rights):
    """The last of seven files also gets the rights. Returns the review, and the heading of that file's diff."""
    trees.plant(shared.files, {f"f{n}": "old\n" for n in range(7)})
    os.chmod(shared.files / "f6", 0o640)
    os.setxattr(shared.files / "f6", "user.gone", b"1")
    writes = [target("write", f"f{n}", content="new\n", group=os.getegid()) for n in range(6)]
    proposal = shared.submit(*writes, target("write", "f6", content="new\n", **rights))
    review = shared.approver("proposal.review", id=proposal["id"])
    assert [each["index"] for each in review["repeats"]["odd"]] == [6]
    return review, shared.approver("proposal.diffs", id=proposal["id"], indexes=[6])["diffs"][0]["heading"]


def test_a_mode_is_counted_in_its_row(shared):
    review, _ = review_among_renames(shared, mode="644")
    assert "Overwrite 7 files in ~/files/, 1 with another mode" in review["summary"]


def test_the_diff_has_the_acl_and_the_attributes(shared):
    xattrs = {"system.posix_acl_access": acl(0o640, users={54321: 4}), "user.note": b"a\n\x1b[2J"}
    _, heading = review_among_renames(shared, xattrs={key: b64encode(each).decode() for key, each in xattrs.items()})
    assert {'old user.gone = "1"', "new ACL user:54321:r--", r'new user.note = "a\n\x1b[2J"'} <= set(heading)


def test_another_group_is_told(shared):
    others = {54321} if os.geteuid() == 0 else set(os.getgroups()) - {os.getegid()}
    if not others:
        pytest.skip("the user has only one group")
    review, heading = review_among_renames(shared, group=min(others))
    assert "Gets another group, as `diff` shows: ~/files/f6\n" in review["summary"]
    assert [line.split()[:2] for line in heading[:2]] == [["old", "group"], ["new", "group"]]
