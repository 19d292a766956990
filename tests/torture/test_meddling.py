"""Another program writes after the last check, while the steps run."""

import pytest

from sentinel.engine.execute import playback, steps
from sentinel.protocol.errors import Conflict
from tests.support.instance import target
from tests.support.trees import plant, read
from tests.torture.faults import Crash
from tests.torture.workshop import PERSON


@pytest.mark.parametrize("filesystem", ["native", "foreign"])
@pytest.mark.parametrize("action", ["write", "edit", "move", "delete"])
def test_a_late_write_is_not_destroyed(make_shop, monkeypatch, filesystem, action):
    shop, apply = make_shop(filesystem), playback.apply
    shop.reset(lambda here, _: plant(here, {"f": "old"}))
    fields = {
        "write": {"content": "new"},
        "edit": {"edits": [{"old": "old", "new": "new"}]},
        "move": {"destination": f"{shop.there}/"},
    }
    monkeypatch.setattr(playback, "apply", lambda *given: plant(shop.here, {"f": "late"}) or apply(*given))
    shop.approve(shop.submit([target(action, "f", **fields.get(action, {}))], reversible=False))
    shop.run()
    assert list((read(shop.here) | read(shop.there)).values()) == ["late"]


def test_recovery_spares_the_same_line_in_a_file_that_the_plan_never_reached(make_shop, monkeypatch):
    shop = make_shop("native")
    shop.reset(lambda here, _: plant(here, {"a": "1", "b": "1"}))
    shop.approve(shop.submit([target("append", name, content="2") for name in "ab"]))

    def crash(*_):
        raise Crash

    monkeypatch.setattr(steps.Append, "apply", crash)
    shop.run()
    plant(shop.here, {"b": "12"})
    shop.start()
    assert read(shop.here) == {"a": "1", "b": "12"}


def test_what_a_failed_rollback_of_an_undo_needs_is_not_purged(make_shop, monkeypatch):
    shop, apply = make_shop("native"), playback.apply
    shop.reset(lambda here, _: plant(here, {"f": "old"}))
    written = shop.commit(shop.submit([target("write", "f", content="new")]))
    purge = shop.propose_purge(written)

    def meddle_and_fail(journal, *given):
        apply(journal, *given)
        plant(shop.here, {"f": "mine"})
        raise playback.Failure("an injected fault", reached=len(journal.steps))

    with monkeypatch.context() as patch:
        patch.setattr(playback, "apply", meddle_and_fail)
        undo = shop.approve(shop.propose_undo(written))
        shop.run()
    with pytest.raises(Conflict, match="first resolve"):
        shop.propose_purge(written)
    shop.approve(purge)
    shop.run()
    assert (shop.state(undo), shop.state(purge)) == ("rollback_failed", "stale")
    (shop.here / "f").unlink()
    shop.instance.decisions.resolve(PERSON, undo, "rollback", "I confirm")
    shop.run()
    assert read(shop.here) == {"f": "new"}


def test_a_kept_folder_that_cannot_be_read_is_purged_beside_its_successor(make_shop):
    shop = make_shop()
    shop.reset(lambda here, _: plant(here, {"d/shut/f": "old"}))
    deleted = shop.commit(shop.submit([target("chmod", "d/shut", mode="000"), target("delete", "d")]))
    plant(shop.here, {"d/shut/f": "new"})
    shop.commit(shop.propose_purge(deleted))
    assert not shop.kept()
