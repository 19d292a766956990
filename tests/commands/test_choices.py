"""A typo denies, and the draft's next proposal starts from the choices that were made."""

from tests.support.instance import target
from tests.support.trees import plant, read

LINES = "".join(f"line {number}\n" for number in range(30))
WRITE = target("write", "long", content=f"first\n{LINES}last\n")
CREATES = [target("create", name) for name in ("skipped", "dropped")]


def propose(instance, *targets, after=None):
    report = {"commands": ["tool"], **({"follows": after["id"]} if after else {})}
    return instance.approver("proposal.submit", plan=instance.plan(*targets, draft=report))


def mistype(instance):
    plant(instance.files, {"long": LINES})
    proposal = propose(instance, WRITE, *CREATES)
    basis = instance.approver("proposal.diff", id=proposal["id"], index=0)["basis"]
    amend, notes = [{"index": 0, "basis": basis, "skip_hunks": [1]}], [{"index": 1, "text": "later"}]
    assert instance.settle(proposal, "I confrim", skip=[1], drop=[2], amend=amend, notes=notes)["state"] == "denied"
    return proposal


def test_choices_follow_their_operations_past_a_restart_and_a_withdrawal(sentinel):
    withdrawn = propose(sentinel, WRITE, *CREATES, after=mistype(sentinel))
    sentinel.claw("proposal.withdraw", id=withdrawn["id"])
    sentinel.restart()
    again = propose(sentinel, target("create", "new"), *CREATES, WRITE, after=withdrawn)
    choices = sentinel.approver("proposal.choices", id=again["id"])
    assert (choices["skip"], choices["drop"], choices["notes"]) == ([1], [2], [{"index": 1, "text": "later"}])
    sentinel.commit(again, **choices)
    assert read(sentinel.files) == {"long": f"first\n{LINES}", "new": ""}


def test_an_amendment_is_not_applied_to_another_diff(shared):
    again = propose(shared, {**WRITE, "content": f"{LINES}other\n"}, *CREATES, after=mistype(shared))
    choices = shared.approver("proposal.choices", id=again["id"])
    assert (choices["amend"], choices["skip"]) == ([], [1])


def test_a_drop_does_not_take_newer_work_with_it(shared):
    redone = target("create", "dropped", content="an hour's work")
    again = propose(shared, WRITE, CREATES[0], redone, after=mistype(shared))
    choices = shared.approver("proposal.choices", id=again["id"])
    assert (choices["skip"], choices["drop"]) == ([1, 2], [])
