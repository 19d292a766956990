"""Random histories of plans, skips and undos. Going back to any point must give the tree of that point."""

import os
import random
import shutil
from contextlib import suppress
from datetime import UTC, datetime

import pytest

from sentinel.protocol import params
from sentinel.protocol.errors import Conflict
from tests.support.trees import entries, plant, timeless
from tests.torture.faults import Faults, tally
from tests.torture.workshop import PERSON

ACTIONS = ["move"] * 4 + ["write", "append", "edit"] * 2 + ["copy", "delete", "create", "mkdir", "chmod", "symlink"]
ACTIONS += ["link", "touch"]


def text(word):
    """Its places for edits lie apart, so that merges can succeed."""
    return f"<{word}>\n1\n({word})\n2\n"


def picture(shop):
    """Without times, as content that comes back over other content gets the present one."""
    return timeless(shop.picture())


def populate(here, there):
    plant(here, {"a": text("a"), "b/a": text("ba"), "b/c/a": text("bca"), "c": text("large") + "." * 300_000})
    plant(there, {"a": text("there")})


class History:
    """The same seed gives the same history. `points` are its moments, each with the tree as it was then."""

    def __init__(self, shop, seed):
        self.shop, self.chance, self.told = shop, random.Random(seed), [f"seed {seed}"]
        self.ran, self.points = [], []
        shop.reset(populate)
        (shutil.copy if seed % 2 else os.link)(shop.here / "a", shop.here / "b/b")
        self.mark()

    def mark(self):
        self.points.append((datetime.now(UTC).isoformat(), picture(self.shop)))

    def target(self):
        chance, shop = self.chance, self.shop

        def path(existing):
            present = [str(each) for side in (shop.here, shop.there) for each in entries(side)]
            if present and chance.random() < existing:
                return chance.choice(present)
            names = chance.choices("abc", k=chance.randint(1, 3))
            return "/".join([str(chance.choice([shop.here] * 4 + [shop.there])), *names])

        action, word = chance.choice(ACTIONS), f"{chance.getrandbits(24):x}"
        fields = {
            "move": (relocation := {"destination": path(0.3), "overwrite": True}),
            "copy": relocation,
            "create": {"content": text(word)},
            "write": {"content": text(word)},
            "append": {"content": f"{word}\n"},
            "edit": {"edits": [{"old": (mark := chance.choice("<(")), "new": f"{mark}{word} "}]},
            "chmod": {
                "mode": chance.choice(["700", "751"]),
                **chance.choice([{}, {}, {"xattrs": {"user.a": f"{word:0>8}"}}]),
            },
            "link": {"source": path(1), "overwrite": True},
            "symlink": {"target": "a"},
        }
        existing = 0.1 if action in ("create", "mkdir", "symlink", "link") else 0.9
        return {"action": action, "path": path(existing), **fields.get(action, {})}

    def propose_plan(self, most):
        targets = [self.target() for _ in range(self.chance.randint(1, most))]
        targets += [{**self.target(), "path": each["path"]} for each in targets if self.chance.random() < 0.4]
        while targets:
            try:
                self.told.append(f"plan {targets}")
                return self.shop.submit(targets)
            except Conflict as refusal:
                self.told.pop()
                del targets[refusal.problems[0]["index"]]
        return self.propose_plan(most)

    def some_of(self, proposal_id):
        total = self.shop.instance.store.proposals.header(proposal_id)["operation_count"]
        return sorted(self.chance.sample(range(total), self.chance.randint(1, total)))

    def commit(self, proposal_id, *, skipping):
        """A skip that the rest depends on is refused, and then all of it runs."""
        skip = self.some_of(proposal_id)[1:] if skipping else []
        try:
            self.shop.commit(proposal_id, skip)
        except Conflict:
            self.shop.commit(proposal_id, skip := [])
        self.told.append(f"  is {len(self.ran)}, less {skip}")
        self.ran.append(proposal_id)
        self.mark()

    def undo(self, **asked):
        with suppress(Conflict):
            proposal_id = self.shop.propose_undo(**asked)
            numbers = {"id": self.ran, "since": [moment for moment, _ in self.points]}
            told = {name: numbers[name].index(value) if name in numbers else value for name, value in asked.items()}
            self.told.append(f"undo {told}")
            self.commit(proposal_id, skipping=self.chance.random() < 0.3)

    def go_on(self):
        chance = self.chance
        if not self.ran or chance.random() < 0.6:
            self.commit(self.propose_plan(4), skipping=chance.random() < 0.3)
        elif chance.random() < 0.2:
            self.undo(since=chance.choice(self.points)[0], merge=chance.random() < 0.3)
        else:
            chosen = chance.choice(self.ran)
            self.undo(id=chosen, only=chance.choice([None, self.some_of(chosen)]), merge=chance.random() < 0.5)

    def __str__(self):
        return "\n".join(self.told).replace(str(self.shop.volumes[0].parent), "")


def seeds(request, few, full):
    option = request.config.option
    return range(start := option.seed * 10_000, start + (full if option.torture else few))


def rewind(shop, moment):
    """None if all that has run since then has cancelled out."""
    try:
        return shop.propose_undo(since=moment)
    except Conflict as refusal:
        if "is left to take back" not in refusal.message:
            raise


@pytest.mark.parametrize("filesystem", ["native", "foreign"])
def test_a_plan_with_skips_is_undone_in_any_parts(request, make_shop, filesystem):
    shop = make_shop(filesystem)
    for seed in seeds(request, 10, 300):
        history = History(shop, seed)
        history.commit(history.propose_plan(8), skipping=True)
        for _ in range(6):
            history.undo(id=history.ran[0], only=history.some_of(history.ran[0])[:2])
        try:
            shop.commit(shop.propose_undo(history.ran[0]))
        except Conflict as refusal:
            left = {each["message"].rpartition(" ")[2] for each in refusal.problems}
            assert left <= {"undone", "changed"}, f"{refusal.message}\n{history}"
        assert picture(shop) == history.points[0][1], str(history)
        tally["random plans"] += 1


@pytest.mark.parametrize("filesystem", ["native", "foreign"])
def test_a_rewind_to_any_point_gives_the_tree_of_that_point(request, make_shop, filesystem):
    shop = make_shop(filesystem)
    for seed in seeds(request, 5, 200):
        history = History(shop, seed)
        for _ in range(10):
            history.go_on()
        for number in history.chance.sample(range(len(history.points)), 3):
            history.told.append(f"rewind to {number}")
            (moment, then), now = history.points[number], picture(shop)
            try:
                proposal_id = rewind(shop, moment)
            except Conflict as refusal:
                pytest.fail(f"{refusal.message}\n{history}")
            if proposal_id:
                shop.approve(proposal_id)
                shop.run(faults := Faults(history.chance.randrange(60)))
                if shop.outcome(proposal_id, faults) == "rolled_back":
                    assert picture(shop) == now, str(history)
                    proposal_id = shop.commit(rewind(shop, moment))
            assert picture(shop) == then, str(history)
            if proposal_id and history.chance.random() < 0.6:
                history.told.append("and undo that")
                shop.commit(shop.propose_undo(proposal_id))
                assert picture(shop) == now, str(history)
        tally["random histories"] += 1


def test_a_restore_to_any_moment_gives_the_folder_of_that_moment(request, make_shop):
    def of_here(whole):
        return {name: facts for name, facts in whole.items() if name.startswith("here")}

    shop = make_shop()
    for seed in seeds(request, 5, 200):
        history = History(shop, seed)
        for _ in range(8):
            history.go_on()
        for number in history.chance.sample(range(len(history.points)), 2):
            history.told.append(f"restore to {number}")
            moment, then = history.points[number]
            try:
                shop.commit(shop.instance.going_back.restore(PERSON, params.Restore(path=str(shop.here), at=moment)).id)
            except Conflict as refusal:
                assert "nothing to change" in refusal.message, f"{refusal.message}\n{history}"
            assert of_here(picture(shop)) == of_here(then), str(history)


def test_a_crash_in_a_replacement_tells_a_copy_from_a_hard_link(make_shop):
    shop = make_shop("foreign")
    for call in range(40):
        shop.reset(populate)
        os.link(shop.here / "a", shop.here / "twin")
        copied = shop.commit(shop.submit([{"action": "copy", "path": "twin", "destination": "a", "overwrite": True}]))
        then, back = picture(shop), shop.commit(shop.propose_undo(copied))
        again = shop.approve(shop.propose_undo(back))
        shop.run(faults := Faults(call))
        if shop.outcome(again, faults) == "rolled_back":
            shop.commit(shop.propose_undo(back))
        assert picture(shop) == then
