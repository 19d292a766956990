"""What the migration adds to the last release's records."""

from tests.formats.test_release import released  # noqa: F401
from tests.support.instance import target


def test_a_persons_undo_is_not_taken_for_the_claws(released):  # noqa: F811
    done = [released.apply(target("mkdir", f"new {name}"), operation_type="undo") for name in "xy"]
    undos = [
        ask("proposal.undo", id=each["id"]) for ask, each in zip((released.claw, released.approver), done, strict=True)
    ]
    released.restart()
    marks = [released.claw("proposal.get", id=each["id"]).get("by_person") for each in (*done, *undos)]
    assert marks == [None, None, None, True]
