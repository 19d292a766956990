"""What a briefing says of a draft's report, when `sentinel try` sends it and when a Claw does."""

import pytest

from tests.support.instance import target


def lines(shared, *targets, socket="approver", claw_id="ruff", **report):
    plan = shared.plan(*targets or [target("mkdir", "new")], claw_id=claw_id, draft={"commands": ["ruff -x"], **report})
    return getattr(shared, socket)("proposal.preview", plan=plan)["summary"].split("\n")


@pytest.mark.parametrize(
    ("fields", "headline"),
    [
        ({}, '"ruff -x" wants to make 1 change:'),
        ({"claw_id": "tidy"}, "Tidy Claw wants to make 1 change:"),
        ({"exit_code": 1}, '"ruff -x" failed with exit code 1. It wants to make 1 change:'),
        ({"exit_code": 1, "claw_id": "tidy"}, "The command failed with exit code 1. Tidy Claw wants to make 1 change:"),
        ({"unfinished": True}, '"ruff -x" was killed, so its work is unfinished. It wants to make 1 change:'),
    ],
)
def test_the_headline_says_what_ran_and_how_it_ended(shared, fields, headline):
    assert lines(shared, **fields)[0] == headline


@pytest.mark.parametrize(
    ("report", "line"),
    [
        ({"merged": ["/p/a"]}, "Merged with your own edits: /p/a"),
        ({"claws_own": ["/p/.rc"]}, "Kept for this Claw only, and not proposed: /p/.rc"),
        ({"network": {"refused": ["b.test:443"]}}, "Hosts refused: b.test:443"),
        (
            {"network": {"reached": ["a.test:443"]}},
            "Hosts reached: a.test:443. What was sent to them is not held and cannot be undone.",
        ),
        ({"network": {"open": True}}, "The network was open. What was sent over it is not held and cannot be undone."),
    ],
)
def test_a_fact_is_sentinels_only_if_sentinel_reports_it(shared, report, line):
    assert line in lines(shared, **report)
    assert f"The Claw says: {line}" in lines(shared, socket="claw", **report)


def test_changes_outside_the_folder_have_a_heading_and_a_new_tree_is_one_row(shared):
    tree = [target("create", f"~/share/tool/{n}/f", content="1") for n in range(30)]
    told = lines(shared, *tree, target("create", "inside", content=""), folders=[str(shared.files)])
    assert told[1:4] == [
        "- Create 1 file: ~/files/inside",
        "Outside ~/files/:",
        "- Create ~/share/tool/ (with 0/, 1/, 10/, 11/ and 26 more): 30 files in 32 new folders, 30 bytes",
    ]


def test_an_undo_says_what_ran_too(shared):
    plan = shared.plan(target("mkdir", "to-undo"), claw_id="sh", draft={"commands": ["sh x"]})
    ran = shared.commit(shared.approver("proposal.submit", plan=plan))
    summary = shared.approver("proposal.undo", id=ran["id"])["summary"]
    assert summary.startswith(f'Undoing proposal {ran["id"][:8]} of "sh x" takes 1 change:')
