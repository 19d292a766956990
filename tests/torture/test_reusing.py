"""Whatever happens while a plan waits, the work that is reused is the work that a new simulation would give."""

import mmap
import os
import stat
from contextlib import suppress

from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from sentinel.engine import readings
from sentinel.engine.readings import look
from sentinel.engine.simulate import tree
from sentinel.engine.volumes import Volume
from sentinel.proposals.checking import Checker
from sentinel.protocol.mounts import mount_table
from tests.support.instance import target
from tests.support.trees import entries, plant
from tests.torture import model
from tests.torture.test_random_plans import SEEDLINGS, draw_target, planter


def outline(shop, proposal_id):
    proposals = shop.instance.store.proposals
    work, problems, _ = shop.instance.checker.for_running(
        proposals.record(proposal_id), proposals.requests(proposal_id)
    )
    built = [
        (build.step.slot, build.build_folder, suffix, node.mode, node.mtime, node.origin, node.length, node.tail.pieces)
        for build in work.builds
        for suffix, node in build.node.walk()
    ]
    witnessed = [(op, node.origin) for op, nodes in work.witnesses for node in nodes]
    return problems or (work.stages, work.steps, built, witnessed, work.destroyed)


def count_simulations(monkeypatch):
    calls, recheck = [], Checker.recheck
    monkeypatch.setattr(tree, "mount_table", mount_table().copy)  # other tests mount things meanwhile
    monkeypatch.setattr(Checker, "recheck", lambda *given, **more: calls.append(1) or recheck(*given, **more))
    return calls


def test_random_changes_meanwhile(request, make_shop, monkeypatch):
    shop, option, simulations, reused = make_shop(), request.config.option, count_simulations(monkeypatch), []

    @seed(option.seed)
    @settings(
        max_examples=3000 if option.torture else 150,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(SEEDLINGS, st.integers(1, 4), st.data())
    def check(seedlings, length, data):
        shop.reset(planter(seedlings))
        targets = [{"action": "mkdir", "path": str(shop.here)}]
        for number in range(length):
            with suppress(model.Refused):
                model.perform(drawn := draw_target(data.draw, shop, number))
                targets.append(drawn)
        shop.reset(planter(seedlings))
        proposal_id = shop.submit(targets)

        with suppress(model.Refused):
            model.perform(draw_target(data.draw, shop, 9))
        if not data.draw(st.integers(0, 3)):
            with suppress(OSError):
                os.chmod(data.draw(st.sampled_from([shop.here, *entries(shop.here)])), 0o2755)
        simulations.clear()
        first = outline(shop, proposal_id)
        reused.append(not simulations)
        assert first == outline(shop, proposal_id)

    check()
    assert 0.2 < sum(reused) / len(reused) < 0.9


def test_a_change_that_no_timestamp_shows(make_shop):
    shop = make_shop()
    shop.reset(lambda here, _: plant(here, {"f": "old"}))
    with open(shop.here / "f", "r+b") as file, mmap.mmap(file.fileno(), 0) as mapped:
        mapped[:] = b"one"  # only the first write to a page sets the times
        proposal_id = shop.submit([target("write", "f", content="new")])
        mapped[:] = b"two"
        shop.approve(proposal_id)
        shop.run()
    assert (shop.state(proposal_id), (shop.here / "f").read_text()) == ("stale", "two")


def test_writes_and_edits_are_simulated_once(make_shop, monkeypatch):
    shop, simulations = make_shop(), count_simulations(monkeypatch)
    shop.reset(lambda here, _: plant(here, {"a": "old", "b": "old"}))
    edit = target("edit", "b", edits=[{"old": "old", "new": "older"}])
    shop.commit(shop.submit([target("write", "a", content="new"), edit, edit]))
    assert not simulations and (shop.here / "b").read_text() == "olderer"


def test_a_gate_that_has_changed_judges_again(make_shop, monkeypatch):
    shop, simulations = make_shop(), count_simulations(monkeypatch)
    shop.reset(lambda here, _: plant(here, {"a": "", "b": ""}))
    shop.commit(shop.submit([target("move", "a", "first")]))
    assert not simulations
    proposal_id = shop.approve(shop.submit([target("move", "b", "second")]))
    plant(shop.places.home, {"config/sentinel.toml": '[claws.torture]\ndeny = ["second"]\n'})
    shop.run()
    assert (shop.state(proposal_id), (shop.here / "b").exists()) == ("stale", True)


def test_a_link_replaced_within_one_tick_of_the_clock(make_shop, monkeypatch):
    """As on ext4 with small inodes, which counts whole seconds and gives a freed inode's number out again."""

    def coarse(path):
        info = look(path)
        return info._replace(st_ino=1, st_mtime_ns=0, st_ctime_ns=0) if stat.S_ISLNK(info.st_mode) else info

    shop = make_shop()
    shop.reset(lambda here, _: plant(here, {"a/f": "", "b/f": ""}))
    (shop.here / "link").symlink_to("a")
    monkeypatch.setattr(readings, "look", coarse)
    proposal_id = shop.approve(shop.submit([target("delete", "link/f")]))
    (shop.here / "link").unlink()
    (shop.here / "link").symlink_to("b")
    shop.run()
    assert (shop.state(proposal_id), (shop.here / "a/f").exists()) == ("stale", True)


def test_the_choice_of_an_area_is_a_reading(scratch, monkeypatch):
    """An ACL or the immutable flag takes the right to write away, and leaves the folder's mode as it is."""
    asked = readings.Readings()
    Volume(str(scratch), "ext4", None, asked.ask).settle_area(str(scratch))
    assert asked.still_hold()
    monkeypatch.setattr(os, "access", lambda *_: False)
    assert not asked.still_hold()


def test_a_merge_whose_text_was_purged_meanwhile(make_shop):
    shop = make_shop()
    shop.reset(lambda here, _: plant(here, {"f": "one\n"}))
    appended = shop.commit(shop.submit([target("append", "f", content="two\n")]))
    (shop.here / "f").write_text("one\ntwo\nthree\n")
    purge, undo = shop.propose_purge(appended), shop.propose_undo(appended, merge=True)
    shop.approve(purge)
    shop.approve(undo)
    shop.run()
    assert (shop.state(undo), (shop.here / "f").read_text()) == ("stale", "one\ntwo\nthree\n")
