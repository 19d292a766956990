"""Two Claws and a person work on the same files. Taking one Claw's work out must leave just what the others did."""

import random
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime

import pytest

from sentinel.protocol.errors import Conflict
from tests.support.instance import target
from tests.support.trees import plant, read
from tests.torture.test_random_histories import seeds

WORKERS = ("coder", "tidy", "person")
WITH, WITHOUT = 0, 1  # the coder's work


@dataclass
class Entry:
    """As it is, and as it would be without the coder. Only its `owner` renames it, or sets its mode."""

    owner: str
    folder: "Entry | None"
    names: list[str | None]
    lines: list[list[str]] = field(default_factory=list)
    modes: list[int] = field(default_factory=lambda: [0o644, 0o644])
    shared: bool = True

    def path(self, side=WITH):
        return f"{self.folder.path(side)}/{self.names[side]}" if self.folder else self.names[side]

    def text(self, side=WITH):
        return "".join(self.lines[side])


class Afternoon:
    def __init__(self, shop, seed):
        self.shop, self.chance, self.told, self.count = shop, random.Random(seed), [f"seed {seed}"], 0
        self.plans = {"coder": [], "tidy": []}
        self.folders = [Entry(claw, None, [claw, claw]) for claw in WORKERS[:2]]
        self.files = [self.new_file(WORKERS[number % 2]) for number in range(4)]
        shop.reset(lambda here, _: plant(here, {"coder/": None, "tidy/": None, **self.tree(WITH)}))
        for file in self.files:
            (shop.here / file.path()).chmod(0o644)

    def word(self):
        self.count += 1
        return f"w{self.count}"

    def new_file(self, owner):
        lines = [f"line {number}\n" for number in range(20)]
        return Entry(owner, self.chance.choice(self.folders), [self.word()] * 2, [lines, [*lines]])

    def tree(self, side):
        return {file.path(side): file.text(side) for file in self.files if file.names[side]}

    def modes(self, side):
        return {file.path(side): file.modes[side] for file in self.files if file.names[side]}

    def act(self, worker):
        """Changes the model, and returns the operation that does the same."""
        chance, word, sides = self.chance, self.word(), [WITH] if worker == "coder" else [WITH, WITHOUT]
        file = chance.choice(
            [each for each in self.files if each.names[WITH] and (each.shared or each.owner == worker)]
        )
        others = ["append", "move", "folder", "create", "delete", "chmod"] * (worker != "person")
        action, path, fields = chance.choice(["edit", "edit", "write", *others]), file.path(), {}
        if action in ("move", "delete", "chmod") and (
            file.owner != worker or (action == "delete" and len(self.tree(WITH)) < 3)
        ):
            action = "write"
        if (
            action == "delete"
            and file.shared
            and (worker != "coder" or sum(each.shared and bool(each.names[WITH]) for each in self.files) < 2)
        ):
            action = "edit"
        match action:
            case "edit" | "write":  # each worker has lines of its own, and none is next to another's
                at = 6 * WORKERS.index(worker) + chance.choice([1, 3])
                edits = [{"old": file.lines[WITH][at], "new": f"{worker} {word}.\n"}]
                for side in sides:
                    file.lines[side][at] = edits[0]["new"]
                if action == "edit" and file.text().count(edits[0]["old"]) == 0:
                    return target("edit", path, edits=edits), file
                if file.owner == worker and chance.random() < 0.3:
                    fields = self.set_mode(file, sides)
                return target("write", path, content=file.text(), **fields), file
            case "append":
                for side in sides:
                    file.lines[side].append(f"{worker} {word}.\n")
                return target("append", path, content=file.lines[WITH][-1]), file
            case "chmod":
                return target("chmod", path, **self.set_mode(file, sides)), file
            case "create":
                self.files.append(file := self.new_file(worker))
                file.shared, file.names[WITHOUT] = False, None if worker == "coder" else file.names[WITH]
                return target("create", file.path(), content=file.text(), mode="644"), file
        entry = self.folders[WORKERS.index(worker)] if action == "folder" else file
        path = entry.path()
        for side in sides:
            entry.names[side] = None if action == "delete" else word
        return target("delete", path) if action == "delete" else target("move", path, entry.path()), entry

    def set_mode(self, file, sides):
        mode = self.chance.choice([0o600, 0o644, 0o755])
        for side in sides:
            file.modes[side] = mode
        return {"mode": f"{mode:o}"}

    def go_on(self):
        worker = self.chance.choice(["coder", "coder", "tidy", "tidy", "person"])
        if worker == "person":
            _, file = self.act(worker)
            (self.shop.here / file.path()).write_text(file.text())
            self.told.append(f"by hand {file.path()}")
        else:
            targets = [self.act(worker)[0] for _ in range(self.chance.choice([1, 1, 2, 4]))]
            self.told.append(f"{worker} {[{**each, 'content': None} for each in targets]}")
            self.plans[worker].append(self.shop.commit(self.shop.submit(targets, claw_id=worker)))
        if self.chance.random() < 0.15 and (undo := self.try_to_undo(self.chance.choice(WORKERS[:2]))):
            self.take_back(id=undo)

    def try_to_undo(self, claw):
        with suppress(Conflict, IndexError):
            at = self.chance.randrange(len(self.plans[claw]) or 1)
            undo = self.shop.commit(self.shop.propose_undo(self.plans[claw][at], merge=True))
            self.told.append(f"undo of {claw}'s plan {at}")
            return undo

    def require(self, side):
        here, story = self.shop.here, "\n".join(self.told)
        found = {path: text for path, text in read(here).items() if (here / path).is_file()}
        assert found == self.tree(side), story
        assert {path: (here / path).stat().st_mode & 0o777 for path in found} == self.modes(side), story

    def take_back(self, **asked):
        try:
            return self.shop.commit(self.shop.propose_undo(**asked))
        except Conflict as refusal:
            pytest.fail("\n".join([refusal.message, *self.told]))


def test_one_claws_work_comes_out_of_a_shared_afternoon(request, make_shop):
    shop = make_shop()
    for seed in seeds(request, 5, 200):
        afternoon, noon = Afternoon(shop, seed), datetime.now(UTC).isoformat()
        for _ in range(30):
            afternoon.go_on()
        afternoon.require(WITH)
        rewind = afternoon.take_back(since=noon, claw_id="coder", merge=True)
        afternoon.require(WITHOUT)
        afternoon.take_back(id=rewind)
        afternoon.require(WITH)
        afternoon.try_to_undo("coder")
        afternoon.take_back(since=noon, claw_id="coder", merge=True)
        afternoon.require(WITHOUT)
