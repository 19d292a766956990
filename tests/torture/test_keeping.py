"""A disk fails for good at each call, and a person keeps what is left. The statuses must say what that is."""

import pytest

from tests.support.instance import target
from tests.support.trees import plant, read
from tests.torture.faults import Faults
from tests.torture.workshop import PERSON


def populate(here, there):
    plant(here, {name: name for name in ("a", "b", "c", "d", "e", "f", "log")})
    plant(there, {"g": "g"})


def operations(there):
    """Each on names of its own, with what those hold before and after it."""
    return [
        (target("move", "a", "new/a"), {"a": "a"}, {"new/a": "a"}),
        (target("move", "b", "c", overwrite=True), {"b": "b", "c": "c"}, {"c": "b"}),
        (target("move", "d", there / "d2"), {"d": "d"}, {"d2": "d"}),
        (target("write", "e", content="written"), {"e": "e"}, {"e": "written"}),
        (target("append", "log", content=" and more"), {"log": "log"}, {"log": "log and more"}),
        (target("delete", there / "g"), {"g": "g"}, {}),
        (target("copy", "f", "h"), {}, {"h": "f"}),
    ]


@pytest.mark.parametrize("filesystem", ["native", "foreign", "foreign without links"])
@pytest.mark.parametrize("in_rollback", [False, True])
def test_only_what_is_in_effect_is_done(make_shop, sample, filesystem, in_rollback):
    shop = make_shop(filesystem)
    plan = operations(shop.there)

    def run(faults):
        shop.reset(populate)
        proposal_id = shop.approve(shop.submit([*(each for each, *_ in plan), target("import", "vault://x")]))
        if in_rollback:
            shop.run()
            shop.instance.decisions.report(PERSON, proposal_id, [{"index": len(plan), "status": "failed"}])
        shop.run(faults)
        shop.start()
        return proposal_id

    run(counted := Faults())
    for at in sample(range(counted.calls), 12):
        if shop.state(proposal_id := run(Faults(at, "from then on"))) != "rollback_failed":
            continue
        shop.instance.decisions.resolve(PERSON, proposal_id, "keep", "I confirm")
        shop.start()
        statuses = shop.instance.store.proposals.record(proposal_id).outcome.statuses
        files, kept = read(shop.here) | read(shop.there), [path.read_text() for path in shop.kept() if path.is_file()]
        for (operation, before, after), status in zip(plan, statuses, strict=False):
            now = {name: files[name] for name in before | after if name in files}
            if status == "rollback_failed":
                assert now != after or filesystem != "native", (at, operation)
                assert all(any(text in each for each in [*now.values(), *kept]) for text in before.values())
            else:
                assert now == (after if status == "done" else before), (at, operation, status)
