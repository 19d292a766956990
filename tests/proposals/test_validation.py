"""A malformed plan is refused with the target, the field and the cause."""

import pytest

from tests.daemon.peer import refusal
from tests.support.instance import target
from tests.support.trees import plant, read


@pytest.mark.parametrize(
    ("bad", "told"),
    [
        ("delete", "must be an object"),
        ({"action": "delete"}, "path: Field required"),
        (target("delte", "a"), '"delte" (did you mean "delete"?)'),
        (target("purge", "a"), 'unknown action "purge"'),
        (target("delete", "a", recursive=True), 'unknown field "recursive"'),
        (target("touch", "a", mtime_ns=1, written_ns=2), "cannot be given together"),
        (target("touch", "a", mtime_ns=1 << 63), "in 64 bits"),
        (target("create", "a", group=-1), "number of a group"),
        (target("create", "a", xattrs={"security.capability": ""}), "not the name of a user.* xattr"),
        (target("create", "a", xattrs={"user.a": "?"}), "base64"),
        (target("create", "a", xattrs={"system.posix_acl_access": "AAAA"}), "not an ACL"),
        (target("create", "a", content="", holes=[[0, 1]]), "goes with content_upload"),
        (target("link", "a"), "source: link needs this field"),
        (target("delete", "a", PATH="b"), "one key is given twice"),
        (target("delete", "a", "b"), "destination: delete does not take"),
        (target("delete", "a", reversible="false"), "reversible: Input should be a valid boolean"),
        (target("delete", "a", executor="me"), "executor:"),
        (target("delete", "a", expect_sha256="abc"), "expect_sha256: must be 64"),
        (target("delete", ""), "path: must have 1 to"),
        (target("delete", "a\0"), "NUL"),
        (target("delete", "\ud800"), "path: has a lone surrogate"),
        (
            target("move", "a"),
            'destination: move needs this field; if the Claw moves it by itself, set "executor": "claw"',
        ),
        (target("write", "a"), "content: write needs"),
        (target("write", "a", content="", content_base64=""), "content_base64: cannot be given together"),
        (target("write", "a", content_base64="!"), "content_base64:"),
        (target("chmod", "a", mode=755), "mode: Input should be a valid string"),
        (target("chmod", "a", mode="u+x"), "mode: must be an octal string"),
        (target("edit", "a", edits=[]), "edits: there must be at least one"),
        (target("edit", "a", edits=[{"old": "", "new": "x"}]), "edits.0: old: must not be empty"),
        (target("edit", "a", edits=[{"old": "x", "new": "y", "all": True}]), 'edits.0: unknown field "all"'),
        (target("\x1b[2J", "a"), r'"\x1b[2J"'),
    ],
)
def test_a_bad_target(shared, bad, told):
    (problem,) = refusal(-32602, shared.submit, target("mkdir", "fine"), bad).problems
    assert problem["index"] == 1 and told in problem["message"]
    assert shared.claw("sentinel.status")["pending"] == 0


@pytest.mark.parametrize(
    ("fields", "told"),
    [
        ({"targets": []}, "targets: there must be at least one"),
        ({"targets": {}}, "targets: Input should be a valid list"),
        ({"claw_id": None}, "claw_id: Field required"),
        ({"claw_id": ""}, "claw_id: must have 1 to"),
        ({"reversable": False}, '(did you mean "reversible"?)'),
        ({"cwd": "here"}, "cwd:"),
        ({"cwd": None}, "unless the plan has a cwd"),
    ],
)
def test_a_bad_plan(shared, fields, told):
    plan = shared.plan(target("mkdir", "d")) | fields
    assert told in refusal(-32602, shared.claw, "proposal.preview", plan=plan).message


def test_every_problem_is_listed(shared):
    for code, bad in [(-32602, target("move", "a")), (-32002, target("delete", "missing"))]:
        problems = refusal(code, shared.submit, bad, target("mkdir", "fine"), bad).problems
        assert [problem["index"] for problem in problems] == [0, 2]


def test_other_spellings_mean_the_same(shared):
    plant(shared.files, {"a": "1"})
    shared.apply(
        {"Action": "RENAME", "Path": "~/files/a", "destination": "b", "description": None},
        target("overwrite", "\udcff", content_base64="aG\r\n\u00a0k="),
    )
    assert read(shared.files) == {"b": "1", "\udcff": "hi"}


def test_a_preview_queues_nothing(shared):
    summary = shared.claw("proposal.preview", plan=shared.plan(target("mkdir", "d")))["summary"]
    assert shared.claw("sentinel.status")["pending"] == 0
    assert summary == shared.submit(target("mkdir", "d"))["summary"]
