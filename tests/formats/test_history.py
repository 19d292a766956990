"""History that the earlier releases wrote."""

import re
from datetime import UTC, datetime

import pytest

from sentinel_client import Conflict
from tests.history.support import tree
from tests.support.instance import target
from tests.support.trees import plant, read
from tests.torture.scenarios import released_actions

TEXT = "".join(f"line {number}\n" for number in range(20))


def edit(number, new):
    return target("edit", "text", edits=[{"old": f"line {number}\n", "new": f"{new}\n"}])


def test_it_is_exported_listed_diffed_and_rewound(released, scratch):
    def told(*arguments):
        result = released.run("sentinel", *arguments)
        assert result.returncode == 0, result.stderr
        return result.stdout

    plant(released.files, {"text": TEXT})
    noon, before = datetime.now(UTC).isoformat(), tree(released.files)
    every = released.apply(*released_actions(released.files / "there"))
    released.undo(released.undo(every))
    first, second = released.apply(edit(3, "one")), released.apply(edit(15, "two"), claw_id="other")
    own = released.commit(released.approver("proposal.undo", id=released.apply(target("delete", "text"))["id"]))
    released.kill()
    told("export", scratch / "out")
    assert sorted(each.read_text() for each in scratch.glob("out/**/text")) == [TEXT, TEXT.replace("line 3", "one")]
    assert "approved by" in told("audit", "show")

    released.start()
    after = tree(released.files)
    assert re.findall(r"\b[0-9a-f]{8}\b", told("versions", "text")) == [second["id"][:8], first["id"][:8]]
    assert "-line 3\n+one\n" in told("diff", first["id"]) and "-line 15\n+two\n" in told("diff", second["id"])
    assert "-notes as it was" in told("diff", every["id"]) and f"undone by {own['id'][:8]}" in told("log")
    rewind = released.commit(released.approver("proposal.undo", since=noon))
    assert tree(released.files) == before
    released.commit(released.approver("proposal.undo", id=rewind["id"]))
    assert tree(released.files) == after
    released.undo(first, merge=True)
    assert read(released.files)["text"] == TEXT.replace("line 15", "two")


def test_a_change_is_merged_only_if_it_kept_the_text(released):
    plant(released.files, {"text": TEXT})
    done = released.apply(edit(3, "one"))
    plant(released.files, {"text": TEXT.replace("line 3", "one") + "mine\n"})
    released.restart()
    if released.stored_format == 1:
        with pytest.raises(Conflict, match="what the plan wrote there is not kept"):
            released.undo(done, merge=True)
    else:
        released.undo(done, merge=True)
        assert read(released.files)["text"] == TEXT + "mine\n"


def test_large_files_that_it_sealed_by_their_times_go_back_one_plan_after_another(released):
    plant(released.files, {"large": "0" * 300_000})
    plans = [released.apply(target("write", "large", content=digit * 300_000)) for digit in "12"]
    plans.append(released.apply(target("append", "large", content="+")))
    released.restart()
    for plan in reversed(plans):
        released.undo(plan)
    assert read(released.files)["large"] == "0" * 300_000
