"""Hunks, other content and notes, as any approver sends them."""

import base64
import hashlib

import pytest

from sentinel.protocol.errors import Conflict, InvalidParams, UnknownMethod
from tests.support import trees
from tests.support.instance import target


def text(ending=b"\n", **changed):
    return ending.join(changed.get(f"n{n}", b"line %d" % n) for n in range(40))


def encoded(content):
    return base64.b64encode(content).decode()


def write(path, content, **fields):
    return target("write", path, content_base64=encoded(content), **fields)


def amendment(shared, proposal, index=0, content=None, **fields):
    basis = shared.approver("proposal.diff", id=proposal["id"], index=index)["basis"]
    return {
        "index": index,
        "basis": basis,
        **fields,
        "content_base64": content if content is None else encoded(content),
    }


def test_a_skipped_hunk_leaves_every_other_byte(shared):
    trees.plant(shared.files, {"f": (old := text(b"\r\n", n20=b"n\xe9e"))})
    proposal = shared.submit(write("f", text(b"\r\n", n2=b"\xff", n20=b"no", n39=b"end"), mtime_ns=1))
    amend = [amendment(shared, proposal, skip_hunks=[1])]
    review = shared.approver("proposal.review", id=proposal["id"], amend=amend)
    assert (review["amended"], review["lines"]) == ([0], [{"index": 0, "added": 2, "removed": 2, "hunks": 3}])
    assert "+no" not in shared.approver("proposal.diff", id=proposal["id"], index=0, amend=amend)["diff"]

    outcome = shared.commit(proposal, amend=amend)
    assert (shared.files / "f").read_bytes() == text(b"\r\n", n2=b"\xff", n20=b"n\xe9e", n39=b"end")
    assert outcome["operations"][0]["amended"] is True and (shared.files / "f").stat().st_mtime > 1
    shared.undo(outcome)
    assert (shared.files / "f").read_bytes() == old


def test_later_operations_are_simulated_again(shared):
    trees.plant(shared.files, {"f": text()})
    proposal = shared.submit(
        write("f", text(n2=b"good", n30=b"bad")),
        target("edit", "f", edits=[{"old": "good", "new": "better"}]),
        target("append", "f", content="!"),
        target("copy", "f", "g"),
        target("edit", "f", edits=[{"old": "bad", "new": "worse"}]),
    )
    amend = [amendment(shared, proposal, skip_hunks=[1])]
    assert shared.approver("proposal.review", id=proposal["id"], amend=amend)["dependent"] == [4]
    with pytest.raises(Conflict, match="target 4: depends on what is skipped or amended"):
        shared.decide(proposal, amend=amend)
    outcome = shared.commit(proposal, amend=amend, skip=[4])
    assert (shared.files / "f").read_bytes() == (shared.files / "g").read_bytes() == text(n2=b"better") + b"!"
    assert ["amended" in each for each in outcome["operations"]] == [True, False, False, False, False]


@pytest.mark.parametrize(
    ("proposed", "expected"),
    [
        (target("create", "new", content="teh"), {"f": "old ", "new": "the"}),
        (target("write", "f", content="teh"), {"f": "the"}),
        (target("edit", "f", edits=[{"old": "old ", "new": "teh"}]), {"f": "the"}),
        (target("append", "f", content="teh"), {"f": "old the"}),
    ],
)
def test_other_content_runs_and_the_trail_has_both_hashes(shared, proposed, expected):
    shared.configure(f'[claws.tidy]\nactions = ["{proposed["action"]}"]')
    trees.plant(shared.files, {"f": "old "})
    proposal = shared.submit(proposed)
    new = shared.approver("proposal.content", id=proposal["id"], index=0)
    assert new["content_base64"] == encoded(b"teh")
    shared.commit(proposal, amend=[{"index": 0, "basis": new["basis"], "content_base64": encoded(b"the")}])
    assert trees.read(shared.files) == expected
    records = {each["event"]: each for each in shared.trail() if each.get("proposal_id") == proposal["id"]}
    assert records["decision"]["operations"][0]["amended"]
    assert [records["amendment"][side] for side in ("proposed", "approved")] == [
        {"size": 3, "sha256": hashlib.sha256(content).hexdigest()} for content in (b"teh", b"the")
    ]
    (stored,) = shared.approver("proposal.amendments", id=proposal["id"])["amendments"]
    assert (stored["proposed_base64"], stored["written_base64"]) == (encoded(b"teh"), encoded(b"the"))


def test_the_briefing_is_of_the_amended_content(shared):
    trees.plant(shared.files, {"f": "old"})
    proposal = shared.submit(target("edit", "f", edits=[{"old": "old", "new": "new"}]))
    amend = [amendment(shared, proposal, content=b"")]
    summary = shared.approver("proposal.review", id=proposal["id"], amend=amend)["summary"]
    assert "1 change (1 amended)" in summary and "Emptied: ~/files/f" in summary
    shared.commit(proposal, amend=amend)
    assert trees.read(shared.files) == {"f": ""}


def test_hunk_numbers_never_land_on_other_content(shared):
    trees.plant(shared.files, {"f": text()})
    edits = [{"old": f"line {n}\n", "new": "changed\n"} for n in (12, 20, 35)]
    proposal = shared.submit(target("edit", "f", edits=edits))
    amend = [amendment(shared, proposal, skip_hunks=[1])]
    trees.plant(shared.files, {"f": (mine := text().replace(b"line 15\nline 16\nline 17\n", b""))})
    assert shared.approver("proposal.review", id=proposal["id"], amend=amend)["stale"] == [0]
    with pytest.raises(Conflict, match="no longer as it was when it was amended"):
        shared.decide(proposal, amend=amend)
    assert (shared.state(proposal), (shared.files / "f").read_bytes()) == ("pending", mine)


def test_an_amendment_excuses_no_stale_operation(shared):
    trees.plant(shared.files, {"other": "old"})
    proposal = shared.submit(target("create", "f", content="teh"), target("write", "other", content="new"))
    amend = [amendment(shared, proposal, content=b"the")]
    trees.plant(shared.files, {"other": "mine"})
    assert shared.settle(proposal, amend=amend)["state"] == "stale"
    assert trees.read(shared.files) == {"other": "mine"}


def test_amendments_that_make_no_sense_are_refused(shared):
    trees.plant(shared.files, {"f": text()})
    proposal = shared.submit(write("f", text(n2=b"a", n30=b"b")), target("mkdir", "d"))
    good = amendment(shared, proposal)
    for amend, complaint in [
        ([good | {"skip_hunks": [2]}], "has no hunk 2"),
        ([good | {"skip_hunks": [0, 1]}], "skip the operation instead"),
        ([good | {"content_base64": "é"}], "not base64"),
        ([good | {"index": 1}], "writes no content"),
        ([good | {"index": 2}], "no operation 2"),
        ([good, good], "given twice"),
    ]:
        with pytest.raises(InvalidParams, match=complaint):
            shared.decide(proposal, amend=amend)
    for method in ("proposal.content", "proposal.diffs"):
        with pytest.raises(UnknownMethod):
            shared.claw(method, id=proposal["id"])
    assert "amended" not in shared.commit(proposal, amend=[good])["operations"][0]


@pytest.mark.parametrize("phrase", ["I confirm", "cancel"])
def test_a_note_reaches_the_claw_whatever_the_verdict(shared, phrase):
    proposal = shared.submit(target("mkdir", "a"), target("mkdir", "b"))
    outcome = shared.settle(proposal, phrase, notes=[{"index": 1, "text": "call it c"}])
    assert [each.get("note") for each in outcome["operations"]] == [None, "call it c"]
    assert '(note: "call it c")' in shared.run("sentinel", "show", proposal["id"]).stdout


def test_what_is_dropped_is_left_out_and_no_longer_wanted(shared):
    trees.plant(shared.files, {"f": text()})
    proposal = shared.submit(write("f", text(n2=b"a", n20=b"b", n38=b"c")), target("mkdir", "x"), target("mkdir", "y"))
    amend = [amendment(shared, proposal, skip_hunks=[1], drop_hunks=[2])]
    amended, skipped, dropped = shared.commit(proposal, amend=amend, skip=[1], drop=[2])["operations"]
    assert trees.read(shared.files) == {"f": text(n2=b"a").decode()}
    assert (amended["skipped_hunks"], amended["dropped_hunks"]) == (1, 1)
    assert [(each["status"], each.get("dropped")) for each in (skipped, dropped)] == [
        ("skipped", None),
        ("skipped", True),
    ]
    (stored,) = shared.approver("proposal.amendments", id=proposal["id"])["amendments"]
    assert stored["written_base64"] == encoded(text(n2=b"a"))
    assert stored["wanted_base64"] == encoded(text(n2=b"a", n20=b"b"))


@pytest.mark.parametrize(
    ("choice", "content", "mode", "mode_skipped"),
    [
        ({"skip_mode": True}, "new", 0o600, True),
        ({"drop_mode": True}, "new", 0o600, False),
        ({"skip_hunks": [0]}, "old", 0o755, False),
    ],
)
def test_mode_and_content_are_chosen_apart(shared, choice, content, mode, mode_skipped):
    (file := shared.files / "f").write_text("old")
    file.chmod(0o600)
    proposal = shared.submit(write("f", b"new", mode="755"))
    with pytest.raises(InvalidParams, match="skip the operation instead"):
        shared.decide(proposal, amend=[amendment(shared, proposal, skip_hunks=[0], skip_mode=True)])
    shared.commit(proposal, amend=[amendment(shared, proposal, **choice)])
    assert (file.read_text(), file.stat().st_mode & 0o777) == (content, mode)
    assert shared.approver("proposal.amendments", id=proposal["id"])["amendments"][0]["mode_skipped"] is mode_skipped


def from_a_draft(shared, *targets, follows=None, claw_id="tidy"):
    report = {"commands": ["tool"], **({"follows": follows["id"]} if follows else {})}
    return shared.approver("proposal.submit", plan=shared.plan(*targets, draft=report, claw_id=claw_id))


def test_a_drafts_next_proposal_starts_from_the_choices_of_a_denied_one(shared):
    trees.plant(shared.files, {"f": text(), "g": "old"})
    targets = [write("f", text(n2=b"a", n30=b"b")), write("g", b"new"), target("mkdir", "x"), target("mkdir", "y")]
    first = from_a_draft(shared, *targets)
    amend = [amendment(shared, first, drop_hunks=[1]), amendment(shared, first, 1, content=b"mine")]
    shared.settle(first, "dif", amend=amend, skip=[2], drop=[3], notes=[{"index": 3, "text": "not this"}])
    withdrawn = from_a_draft(shared, *targets, follows=first)
    shared.claw("proposal.withdraw", id=withdrawn["id"])

    targets[1] = write("g", b"newer")  # so that amendment was to another diff
    second = from_a_draft(shared, target("mkdir", "more"), *targets, follows=withdrawn)
    choices = shared.approver("proposal.choices", id=second["id"])
    assert (choices["skip"], choices["drop"], choices["notes"]) == ([3], [4], [{"index": 4, "text": "not this"}])
    stranger = from_a_draft(shared, *targets, follows=first, claw_id="other")
    assert not any(shared.approver("proposal.choices", id=stranger["id"]).values())
    shared.commit(second, **choices)
    assert trees.read(shared.files) == {"f": text(n2=b"a").decode(), "g": "newer", "more/": None}
    third = from_a_draft(shared, target("mkdir", "x"), follows=second)
    assert not any(shared.approver("proposal.choices", id=third["id"]).values())
