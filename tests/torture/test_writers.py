"""Another program writes at each call, with and without a crash soon after. None of its bytes may be lost."""

import os
import re
from contextlib import nullcontext

import pytest
from structlog.testing import capture_logs

from sentinel.engine.execute.steps import InPlace, SlotStep
from tests.support.instance import target
from tests.torture.faults import Faults
from tests.torture.scenarios import every_action, populate
from tests.torture.workshop import PERSON
from tests.torture.writer import HABITS, Writer

FILESYSTEMS = ("native", "foreign", "foreign without links")


def execution(shop, targets):
    return shop.approve(shop.submit(targets))


def irreversible(shop, targets):
    return shop.approve(shop.submit(targets, reversible=False))


def rollback(shop, targets):
    proposal_id = execution(shop, [*targets, target("import", "vault://x")])
    shop.run()
    shop.instance.decisions.report(PERSON, proposal_id, [{"index": len(targets), "status": "failed"}])
    return proposal_id


def undo(shop, targets):
    return shop.approve(shop.propose_undo(shop.commit(shop.submit(targets))))


def redo(shop, targets):
    undone = undo(shop, targets)
    shop.run()
    return shop.approve(shop.propose_undo(undone))


def marks_in(*folders):
    """Where each mark is."""
    found = {}
    for parent, _, names in (each for folder in folders for each in os.walk(folder)):
        for path in (os.path.join(parent, name) for name in names):
            if not os.path.islink(path):
                with open(path, "rb") as file:
                    found |= dict.fromkeys(re.findall(rb"\{\d{4}\}", file.read()), path)
    return found


def meddle(shop, situation, targets, habit, start, crash_after):
    shop.reset(populate)
    proposal_id = situation(shop, targets)
    with capture_logs() as lines:
        shop.run(writer := Writer([shop.here, shop.there], habit, start, crash_after))
        shop.start()
    told = [line["path"] for line in lines if "path" in line]
    for choice in ("rollback", "keep")[start % 2 :]:
        if shop.state(proposal_id) == "rollback_failed":
            told += shop.instance.store.proposals.record(proposal_id).outcome.errors.values()
            shop.instance.decisions.resolve(PERSON, proposal_id, choice, "I confirm")
            shop.run()
    shop.start()

    in_the_tree, put_away = marks_in(shop.here, shop.there), marks_in(*shop.areas)
    versions = [kept.slot for kept in shop.instance.store.versions._select("1")]
    for mark in set(writer.marks).difference(in_the_tree):
        assert mark in put_away, f"lost by a writer that {habit} at call {start}, with a crash after {crash_after}"
        slot = next(str(each) for each in shop.kept() if f"{put_away[mark]}/".startswith(f"{each}/"))
        assert slot in versions or slot in " ".join(told), f"{slot} is kept, but nobody is told"


def count_calls(shop, situation, targets):
    shop.reset(populate)
    situation(shop, targets)
    shop.run(faults := Faults())
    return faults.calls


@pytest.mark.parametrize("filesystem", FILESYSTEMS)
@pytest.mark.parametrize("situation", [execution, irreversible, rollback, undo, redo])
def test_a_writer_at_each_call(make_shop, sample, situation, filesystem):
    shop = make_shop(filesystem)
    targets = every_action(shop)
    starts = range(count_calls(shop, situation, targets))
    for start, habit in sample([(start, habit) for start in starts for habit in HABITS], 3):
        meddle(shop, situation, targets, habit, start, *sample([None, None, 0, 1, 1, 2, 3], 1, 1))


@pytest.mark.parametrize("filesystem", FILESYSTEMS)
@pytest.mark.parametrize(
    ("situation", "operation", "habits"),
    [
        (rollback, target("copy", "album", "copy"), ["adds files", "keeps adding files"]),
        (rollback, target("move", "a", "new/a"), ["keeps adding files"]),
        (rollback, target("write", "notes", content="written"), ["overwrites", "saves by rename", "keeps appending"]),
        (rollback, target("append", "log", content="appended"), ["appends", "keeps appending"]),
        (undo, target("append", "log", content="appended"), ["appends", "saves by rename"]),
        (undo, target("move", "a", "new/a"), ["keeps adding files"]),
        (execution, target("write", "notes", content="written"), ["saves by rename"]),
        (execution, target("create", "shared/new"), ["adds files"]),
    ],
    ids=lambda value: value["action"] if isinstance(value, dict) else getattr(value, "__name__", ""),
)
def test_a_writer_between_each_check_and_its_act(make_shop, sample, filesystem, situation, operation, habits):
    shop = make_shop(filesystem)
    starts = range(count_calls(shop, situation, [operation]))
    cases = [(habit, start, crash) for habit in habits for start in starts for crash in (None, 0, 1, 2, 3)]
    for case in sample(cases, 20 if filesystem == "native" else 4):
        meddle(shop, situation, [operation], *case)


@pytest.mark.parametrize(
    ("operation", "habit", "sabotage"),
    [
        (target("copy", "album", "copy"), "adds files", (SlotStep, "_change_in_slot", lambda *_: None)),
        (target("write", "notes", content="new"), "appends", (SlotStep, "_change_in_slot", lambda *_: None)),
        (
            target("append", "log", content="new"),
            "appends",
            (InPlace, "_out_of_reach", lambda s, _: nullcontext(s.path)),
        ),
    ],
    ids=["copy", "write", "append"],
)
def test_these_tests_can_fail(make_shop, monkeypatch, operation, habit, sabotage):
    shop = make_shop("native")
    monkeypatch.setattr(*sabotage)
    with pytest.raises(AssertionError, match="lost by a writer"):
        for start in range(count_calls(shop, rollback, [operation])):
            meddle(shop, rollback, [operation], habit, start, None)
