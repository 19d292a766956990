"""Fail each call that changes something: once, from then on, and by crashing."""

import pytest

from tests.torture.faults import MODES, Faults
from tests.torture.scenarios import Scenarios, count_calls

FILESYSTEMS = ("native", "foreign", "foreign without links")


@pytest.mark.parametrize("filesystem", FILESYSTEMS)
@pytest.mark.parametrize("situation", ["execution", "rollback", "undo", "redo", "irreversible", "purge"])
def test_a_fault_at_each_call(make_shop, sample, situation, filesystem):
    scenario = getattr(Scenarios(make_shop(filesystem)), situation)
    for at, mode in sample([(at, mode) for at in range(count_calls(scenario)) for mode in MODES], 8):
        scenario(faults := Faults(at, mode))
        assert faults.struck


@pytest.mark.parametrize("filesystem", FILESYSTEMS)
def test_a_fault_in_the_recovery_from_a_crash(make_shop, sample, filesystem):
    scenarios = Scenarios(make_shop(filesystem))
    for first in sample(range(count_calls(scenarios.execution)), 4):
        calls = count_calls(scenarios.recovery, Faults(first))
        for at, mode in sample([(at, mode) for at in range(calls) for mode in MODES], 4, 6):
            scenarios.recovery(Faults(at, mode), Faults(first))
