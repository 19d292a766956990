"""Modes, groups, ACLs and xattrs land as a plan gives them, or narrower."""

import os
import stat
from base64 import b64encode
from unittest import mock

import pytest

from sentinel.protocol.fields import ACCESS_ACL, DEFAULT_ACL
from sentinel_client import Conflict
from tests.support import instance
from tests.support.acls import acl
from tests.support.instance import target
from tests.support.trees import plant, portrait, timeless

SHARED = acl(0o660, group=0, users={1234: 6})  # its mask is wider than the group's own rights
NO_SUCH_GROUP = 54321


def xattrs(values):
    return {name: b64encode(value).decode() for name, value in values.items()}


def rights(daemon, name):
    path = daemon.files / name
    return stat.S_IMODE(path.stat().st_mode), {key: os.getxattr(path, key) for key in os.listxattr(path)}


def test_new_entries_get_exactly_the_given_xattrs(shared):
    os.setxattr(shared.files, DEFAULT_ACL, acl(0o777, users={4321: 7}))
    tagged = {ACCESS_ACL: SHARED, "user.tag": b"\0red"}
    shared.apply(
        target("create", "tagged", xattrs=xattrs(tagged)),
        target("create", "bare", mode="640", xattrs={}),
        target("create", "read-only", mode="400", xattrs=xattrs({"user.tag": b""})),
        target("mkdir", "d", mode="750", xattrs=xattrs({DEFAULT_ACL: SHARED})),
        target("create", "d/inherits"),
    )
    assert rights(shared, "tagged") == (0o660, tagged)
    assert rights(shared, "bare") == (0o640, {})
    assert rights(shared, "read-only") == (0o400, {"user.tag": b""})
    assert rights(shared, "d") == (0o750, {DEFAULT_ACL: SHARED})
    assert rights(shared, "d/inherits") == (0o660, {ACCESS_ACL: SHARED})


def test_a_default_acl_outranks_the_umask(shared):
    os.setxattr(shared.files, DEFAULT_ACL, SHARED)
    plant(shared.files, {"by hand": ""})
    shared.apply(target("create", "planned"), umask="000")
    assert rights(shared, "planned") == rights(shared, "by hand") == (0o660, {ACCESS_ACL: SHARED})


CHANGES = {
    "a write keeps them": (target("write", "f", content="new"), (0o660, {ACCESS_ACL: SHARED, "user.tag": b"red"})),
    "a write replaces them": (target("write", "f", content="new", mode="600", xattrs={}), (0o600, {})),
    "a chmod removes them": (target("chmod", "f", mode="600", xattrs={}), (0o600, {})),
    "a chmod sets the mask": (
        target(
            "chmod", "f", mode="440", xattrs=xattrs({ACCESS_ACL: acl(0o777, group=0, users={7: 6}), "user.b": b"1"})
        ),
        (0o440, {ACCESS_ACL: acl(0o440, group=0, users={7: 6}), "user.b": b"1"}),
    ),
}


@pytest.mark.parametrize("case", CHANGES)
def test_the_rights_of_a_file_are_changed_and_undone(shared, case):
    operation, expected = CHANGES[case]
    plant(shared.files, {"f": "old"})
    os.setxattr(shared.files / "f", ACCESS_ACL, SHARED)
    os.setxattr(shared.files / "f", "user.tag", b"red")
    before = timeless(portrait(shared.files))
    outcome = shared.apply(operation)
    assert rights(shared, "f") == expected
    undo = shared.undo(outcome)
    assert timeless(portrait(shared.files)) == before
    shared.undo(undo)
    assert rights(shared, "f") == expected


@pytest.mark.parametrize("fields", [{"action": "chmod", "mode": "644"}, {"action": "write", "content": ""}])
def test_xattrs_that_were_changed_since_the_briefing_are_not_overwritten(shared, fields):
    plant(shared.files, {"f": "old"})
    proposal = shared.submit({**fields, "path": "f", "xattrs": {}})
    os.setxattr(shared.files / "f", ACCESS_ACL, SHARED)
    assert shared.settle(proposal)["state"] == "stale"


@pytest.mark.parametrize(
    "fields", [{"action": "write", "content": "new"}, {"action": "edit", "edits": [{"old": "old", "new": "new"}]}]
)
def test_a_file_that_was_made_private_since_the_briefing_stays_so(shared, fields):
    plant(shared.files, {"f": "old"})
    proposal = shared.submit({**fields, "path": "f"})
    (shared.files / "f").chmod(0o600)
    shared.commit(proposal)
    assert rights(shared, "f") == (0o600, {})


def test_a_mode_does_not_open_up_a_file_that_was_made_private_since_the_briefing(shared):
    plant(shared.files, {"f": "old", "g": "old"})
    for name, operation in (
        ("f", target("write", "f", content="", mode="755")),
        ("g", target("chmod", "g", mode="755")),
    ):
        proposal = shared.submit(operation)
        (shared.files / name).chmod(0o600)
        assert (shared.settle(proposal)["state"], rights(shared, name)) == ("stale", (0o600, {}))


@pytest.mark.parametrize(
    ("umask", "file", "folder"), [("077", 0o600, 0o700), ("002", 0o664, 0o775), ("000", 0o664, 0o775)]
)
def test_the_proposers_umask_counts(shared, umask, file, folder):
    plant(shared.files, {"moved": ""})
    plan = (
        target("create", "a/f"),
        target("mkdir", "b"),
        target("append", "g", content=""),
        target("move", "moved", "c/"),
    )
    shared.apply(*plan, umask=umask)
    assert [rights(shared, name)[0] for name in ("a/f", "g", "a", "b", "c")] == [file, file, folder, folder, folder]


def test_a_umask_leaves_a_missing_parent_open_to_its_owner(shared):
    shared.apply(target("create", "a/b/f"), umask="277")
    assert [rights(shared, name)[0] for name in ("a", "a/b", "a/b/f")] == [0o700, 0o700, 0o400]


def test_propose_sends_its_callers_umask(shared):
    plant(
        shared.home,
        {"plan.json": '{"claw_id": "c", "operation_type": "t", "targets": [{"action": "create", "path": "f"}]}'},
    )
    shared.run("sentinel", "propose", "--no-wait", shared.home / "plan.json", umask=0o077, check=True)
    shared.commit(shared.next_pending())
    assert rights(shared, "f") == (0o600, {})


def test_a_group_that_cannot_be_given_narrows_the_mode(shared):
    outcome = shared.apply(
        target("create", "private", mode="640", group=NO_SUCH_GROUP),
        target("create", "public", mode="2664", group=NO_SUCH_GROUP),
        target("create", "all but the group", mode="604", group=NO_SUCH_GROUP),
    )
    assert [rights(shared, name)[0] for name in ("private", "public", "all but the group")] == [0o600, 0o644, 0o600]
    assert "the group" in outcome["summary"] and "narrowed" in outcome["summary"]


@pytest.mark.skipif(os.geteuid() != 0, reason="giving the daemon a second group needs root")
def test_another_group_of_the_users_is_given_and_kept(idle):
    with mock.patch.object(instance, "AS_A_USER", [*instance.AS_A_USER, "--groups=4321"]):
        idle.start()
    outcome = idle.apply(
        target("create", "f", mode="640", group=4321),
        target("mkdir", "d", mode="2770", group=4321),
        target("create", "d/g"),
    )
    idle.apply(target("write", "f", content="new"), target("copy", "f", "copy"))
    assert {(idle.files / name).stat().st_gid for name in ("f", "d", "d/g", "copy")} == {4321}
    assert rights(idle, "copy")[0] == 0o640 and "Cannot be kept" not in outcome["summary"]


def test_an_acl_that_does_not_fit_narrows_the_mode(shared):
    large = acl(0o664, group=0, users=dict.fromkeys(range(1000, 9000), 0))
    outcome = shared.apply(target("create", "f", xattrs=xattrs({ACCESS_ACL: large})))
    if rights(shared, "f")[1]:
        pytest.skip("this filesystem holds an ACL of 64 KB")
    assert rights(shared, "f") == (0o600, {}) and "narrowed" in outcome["summary"]


def test_only_a_folder_takes_a_default_acl(shared):
    with pytest.raises(Conflict, match="not a folder"):
        shared.submit(target("create", "f", xattrs=xattrs({DEFAULT_ACL: SHARED})))
