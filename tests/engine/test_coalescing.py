"""A plan that changes one file many times builds it once, and keeps one version."""

import os
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sentinel.engine.simulate.deltas import stretches
from sentinel_client import Conflict
from tests.engine.test_rollback import fail, hand_over
from tests.support.instance import target
from tests.support.trees import plant, portrait, read, timeless

LINES = "".join(f"<{n}>{'x' * 60}\n" for n in range(2000))


def edit(path, *numbers):
    return target("edit", path, edits=[{"old": f"<{n}>", "new": f"[{n}]"} for n in numbers])


def retained(sentinel):
    return sentinel.claw("sentinel.status")["retained_bytes"]


def peak_bytes(sentinel):
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{sentinel.daemon.pid}/status").read_text())[1]) << 10


def test_the_versions_in_between_are_not_held_in_memory(sentinel):
    plant(sentinel.files, {"f": LINES + "." * 1_000_000})
    sentinel.undo(sentinel.apply(*(edit("f", n) for n in range(100))))
    assert peak_bytes(sentinel) < 120 << 20


def test_a_large_append_is_not_held_in_memory(sentinel):
    plant(sentinel.files, {"log": "1", "large": b"x" * (48 << 20)})
    append, before = target("append", "log", content_file="large"), peak_bytes(sentinel)
    assert fail(sentinel, hand_over(sentinel, append))["state"] == "rolled_back"
    sentinel.undo(sentinel.apply(append))
    assert (sentinel.files / "log").read_text() == "1" and peak_bytes(sentinel) - before < 40 << 20


def test_many_changes_of_every_kind(sentinel):
    plant(sentinel.files, {"f": LINES})
    before = timeless(portrait(sentinel.files))
    rounds = [
        (edit(name, n, 1999 - n), target("append", name, content=f"{n}\n"), target("chmod", name, mode=f"6{n % 8}0"))
        for n in range(150)
        for name in ("f", "new")
    ]
    done = sentinel.apply(target("create", "new", content=LINES), *(each for three in rounds for each in three))
    text = re.sub(r"<(\d+)>", lambda n: n[0] if 150 <= int(n[1]) < 1850 else f"[{n[1]}]", LINES)
    assert read(sentinel.files) == dict.fromkeys(["f", "new"], text + "".join(f"{n}\n" for n in range(150)))
    assert (sentinel.files / "f").stat().st_mode & 0o777 == 0o650
    assert retained(sentinel) < 3.2 * len(LINES)  # one version, and the two texts that were written
    assert re.search(r"Kept for undo\D+1\d\d\.\d KiB", done["summary"])
    after = timeless(portrait(sentinel.files))

    undone = sentinel.undo(done)
    assert timeless(portrait(sentinel.files)) == before and retained(sentinel) < 10 * len(LINES)
    sentinel.undo(undone)
    assert timeless(portrait(sentinel.files)) == after


@pytest.mark.parametrize("padding", [0, 300_000])
def test_undoing_them_one_by_one(shared, padding):
    plant(shared.files, {"f": "<1> <2>" + "." * padding})
    before = timeless(portrait(shared.files))
    steps = [
        (edit("f", 1), "[1] <2>", "", 0o644),
        (target("append", "f", content="+"), "[1] <2>", "+", 0o644),
        (target("chmod", "f", mode="640"), "[1] <2>", "+", 0o640),
        (edit("f", 2), "[1] [2]", "+", 0o640),
        (target("write", "f", content="other" + "." * padding, mode="600"), "other", "", 0o600),
        (target("append", "f", content="!"), "other", "!", 0o600),
    ]
    done = shared.apply(*(operation for operation, *_ in steps))
    with pytest.raises(Conflict):
        shared.undo(done, only=[3])
    for index, (_, start, end, mode) in reversed(list(enumerate(steps))):
        assert read(shared.files) == {"f": start + "." * padding + end}
        assert (shared.files / "f").stat().st_mode & 0o777 == mode
        shared.undo(done, only=[index])
    assert timeless(portrait(shared.files)) == before


def test_a_copy_in_between_has_the_content_of_its_moment(shared):
    plant(shared.files, {"f": "<1> <2>"})
    shared.apply(edit("f", 1), target("copy", "f", "g"), edit("f", 2))
    assert read(shared.files) == {"f": "[1] [2]", "g": "[1] <2>"}


@pytest.mark.parametrize(
    ("between", "path"), [(target("chmod", "d", mode="700"), "d/f"), (target("move", "d/f", "private/f"), "private/f")]
)
def test_content_does_not_come_in_before_the_plan_has_hidden_its_place(shared, between, path):
    plant(shared.files, {"d/": None})
    proposal = hand_over(shared, target("create", "d/f", content="public"), between, target("write", path, content="k"))
    assert "public" in read(shared.places.area / proposal["id"]).values()
    assert (fail(shared, proposal)["state"], read(shared.files)) == ("rolled_back", {"d/": None})


def test_all_of_them_stay_in_effect_when_the_first_cannot_be_taken_back(shared):
    plant(shared.files, {"f": "<1> <2>"})
    proposal = hand_over(shared, edit("f", 1), target("mkdir", "d"), edit("f", 2))
    plant(shared.files, {"f": "mine"})
    statuses = [each["status"] for each in fail(shared, proposal)["operations"]]
    assert statuses == ["rollback_failed", "rolled_back", "rollback_failed", "failed"]
    statuses = [each["status"] for each in shared.resolve(proposal, "keep")["operations"]]
    assert statuses == ["done", "rolled_back", "done", "failed"]
    plant(shared.files, {"f": "[1] [2]"})
    shared.undo(proposal)
    assert read(shared.files) == {"f": "<1> <2>"}


def test_irreversible_changes_keep_nothing(shared):
    plant(shared.files, {"f": "<1> <2>"})
    proposal = shared.submit(edit("f", 1), edit("f", 2), reversible=False)
    shared.commit(proposal, irreversible_phrase="delete permanently")
    assert read(shared.files) == {"f": "[1] [2]"} and not os.path.exists(shared.places.area / proposal["id"])


@settings(max_examples=60)
@given(st.lists(st.tuples(st.integers(0, 9000), st.integers(0, 700), st.binary(max_size=20)), max_size=6))
def test_the_stretches_make_up_the_earlier_content(changes):
    old = new = LINES[:9000].encode()
    for at, size, data in changes:
        new = new[:at] + data + new[at + size :]
    found = [old[at:][:size] if in_new is None else new[in_new:][:size] for at, size, in_new in stretches(old, new)]
    assert b"".join(found) == old
