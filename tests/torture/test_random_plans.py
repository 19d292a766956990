"""Random trees and plans, against the naive model, with a crash at every call."""

import os
from contextlib import suppress

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st

from sentinel.protocol.errors import Conflict
from tests.support.trees import entries, timeless
from tests.torture import model
from tests.torture.faults import Faults, tally
from tests.torture.scenarios import Scenarios, count_calls

# Few names, so that plans reuse them.
NAMES = st.sampled_from(["a", "b", "c", "a", "b", "\udcff \n-é"])
PATHS = st.lists(NAMES, min_size=1, max_size=3).map("/".join)
SIDES = st.sampled_from(["here", "here", "here", "there"])
ACTIONS = st.sampled_from(
    ["move"] * 6 + ["copy", "delete", "create", "write", "append", "edit", "mkdir", "chmod", "symlink", "link", "touch"]
)
XATTRS = st.sampled_from([None, None, None, {}, {"user.a": "MQ=="}, {"user.a": "Mg==", "user.b": ""}])
SEEDLINGS = st.lists(
    st.tuples(st.sampled_from(["file", "file", "folder", "hard", "soft"]), SIDES, PATHS, PATHS), max_size=8
)


def planter(seedlings):
    def populate(here, there):
        files = []
        for number, (kind, side, name, text) in enumerate([("file", "here", "c", ""), *seedlings]):
            path = (here if side == "here" else there) / name
            with suppress(OSError):
                path.parent.mkdir(parents=True, exist_ok=True)
                if kind == "file" and not os.path.lexists(path):
                    path.write_text(f"<{number}>" + "." * number)  # or two might pass for one seen twice
                    files.append(path)
                elif kind == "folder":
                    path.mkdir()
                elif kind == "hard":
                    os.link(files[-1], path)
                elif kind == "soft":
                    path.symlink_to(text)

    return populate


def draw_target(draw, shop, number):
    def path(existing):
        present = [str(each) for side in (shop.here, shop.there) for each in entries(side)]
        if present and draw(st.integers(0, 9)) < existing:
            return draw(st.sampled_from(present))
        return f"{getattr(shop, draw(SIDES))}/{draw(PATHS)}"

    action = draw(ACTIONS)
    target = {"action": action, "path": path(2 if action in ("create", "mkdir", "symlink", "link") else 9)}
    if action in ("move", "copy"):
        target |= {"destination": path(3) + draw(st.sampled_from(["", "", "", "/"])), "overwrite": draw(st.booleans())}
    elif action in ("create", "write", "append"):
        target["content"] = f"<{action} {number}>"
    elif action == "edit":
        target["edits"] = [{"old": "<", "new": f"<edit {number} "}]
    elif action == "chmod":
        target["mode"] = draw(st.sampled_from(["700", "751"]))
    elif action == "symlink":
        target["target"] = draw(PATHS)
    elif action == "link":
        target |= {"source": path(9), "overwrite": draw(st.booleans())}
    if action in ("create", "write", "mkdir", "chmod") and (xattrs := draw(XATTRS)) is not None:
        target["xattrs"] = xattrs
    if action in ("create", "write", "touch") and draw(st.booleans()):
        target["written_ns"] = number
    return target


@pytest.mark.parametrize("filesystem", ["native", "foreign"])
def test_random_plans(request, make_shop, sample, filesystem):
    shop, option = make_shop(filesystem), request.config.option

    @seed(option.seed)
    @settings(
        max_examples=150 if option.torture else 12,
        deadline=None,
        database=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    @given(SEEDLINGS, st.integers(2, 12), st.data())
    def check(seedlings, length, data):
        populate, targets, refused = planter(seedlings), [], []
        shop.reset(populate)
        for number in range(length):
            targets.append(draw_target(data.draw, shop, number))
            try:
                model.perform(targets[-1])
            except model.Refused:
                refused.append(number)
        expected = timeless(shop.picture())

        shop.reset(populate)
        if refused:
            with pytest.raises(Conflict) as refusal:
                shop.submit(targets)
            assert [problem["index"] for problem in refusal.value.problems] == refused
        targets = [target for number, target in enumerate(targets) if number not in refused]
        targets.append({"action": "create", "path": str(shop.there / "last"), "content": ""})
        scenarios = Scenarios(shop, populate, lambda _: targets)
        assert {name: facts for name, facts in scenarios.after.items() if name != "there/last"} == expected
        tally["random plans"] += 1

        for at in sample(range(count_calls(scenarios.execution)), 3):
            scenarios.execution(Faults(at))
        for scenario in (scenarios.rollback, scenarios.undo, scenarios.redo):
            for at in sample(range(count_calls(scenario)), 0, 3):
                scenario(Faults(at))

    check()
