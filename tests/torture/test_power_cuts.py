"""Power cuts at a chosen call, on disks that the test mounts. Whatever was not synced is lost."""

import pytest

from sentinel.engine.execute import playback, steps
from sentinel.engine.execute.journal import Journal
from tests.torture.faults import Faults, tally
from tests.torture.scenarios import Scenarios, count_calls
from tests.torture.workshop import Workshop


@pytest.fixture
def on_disks(request, mount):
    def on_disks(*kinds):
        cradle = mount("xfs", megabytes=3000).path  # it can clone the images
        disks = [mount(kind, source=cradle / str(number)) for number, kind in enumerate(kinds)]
        shop = Workshop([disk.path for disk in disks], disks)
        request.addfinalizer(shop.stop)
        return Scenarios(shop)

    return on_disks


def power_cut(scenarios, at, ahead):
    """`ahead` has a bit for each disk whose renames reach the platter just before."""

    def cut():
        for number, disk in enumerate(scenarios.shop.disks):
            if ahead >> number & 1:
                disk.commit_metadata()
            disk.cut_power()

    return Faults(at, before_crash=cut)


@pytest.mark.parametrize("kinds", ["ext4", "xfs", "btrfs", "ext4+xfs", "xfs+btrfs", "btrfs+ext4"])
def test_power_cuts(on_disks, sample, kinds):
    scenarios = on_disks(*kinds.split("+"))
    aheads = range(2 ** len(scenarios.shop.disks))

    def choose(calls, few, full):
        return sample([(at, ahead) for at in calls for ahead in aheads], few, full)

    for name in sample(["execution", "rollback", "undo", "redo", "irreversible", "purge"], 2):
        scenario = getattr(scenarios, name)
        for at, ahead in choose(range(count_calls(scenario)), 1, 40):
            scenario(power_cut(scenarios, at, ahead))

    calls = count_calls(scenarios.execution)
    for at, ahead in choose(range(calls - 14, calls), 1, 10):  # around the commit
        scenarios.execution(power_cut(scenarios, at, ahead))
    for at, ahead in choose(range(60), 1, 10):
        scenarios.recovery(power_cut(scenarios, at, ahead), power_cut(scenarios, calls - 20 - at // 2, aheads[-1]))


def without_sync(which):
    def sabotage(monkeypatch):
        real = playback.sync_all
        monkeypatch.setattr(
            playback, "sync_all", lambda *given, reached: which(reached) or real(*given, reached=reached)
        )

    return sabotage


def without_any_syncfs_in_rollback(monkeypatch):
    real = playback.unwind

    def unwind(*given):
        with monkeypatch.context() as patch:
            patch.setattr(playback, "_sync", lambda *_: None)
            return real(*given)

    monkeypatch.setattr(playback, "unwind", unwind)


def without_waves(monkeypatch):
    def one_wave_a_volume(stages, every):
        volumes = [step.volume for step in every]
        return Journal(stages, every, [at for at, volume in enumerate(volumes) if not at or volume != volumes[at - 1]])

    monkeypatch.setattr(Journal, "of", one_wave_a_volume)


SABOTAGES = {
    "no sync before the journal": ("execution", without_sync(lambda reached: reached == 0)),
    "no sync before the commit": ("execution", without_sync(lambda reached: reached > 0)),
    "no sync after a rollback": ("rollback", without_any_syncfs_in_rollback),
    "no cursor within a volume": ("execution", without_waves),
    "an append is not taken back": ("rollback", lambda patch: patch.setattr(steps.Append, "revert", lambda *_: False)),
}


@pytest.mark.parametrize("name", SABOTAGES)
def test_these_tests_can_fail(on_disks, monkeypatch, name):
    situation, sabotage = SABOTAGES[name]
    scenarios = on_disks("ext4", "ext4")
    scenario, counted = getattr(scenarios, situation), tally.copy()
    calls = count_calls(scenario)
    sabotage(monkeypatch)
    with pytest.raises(AssertionError):
        for at in range(calls, 0, -1):
            scenario(power_cut(scenarios, at, ahead=name.startswith("no cursor") * 3))
    tally.clear()
    tally.update(counted)
