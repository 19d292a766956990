"""Random rounds of commands, your own edits, partial approvals, drops, undos and kills, against a model.

The model is two plain trees, yours and the draft's. What you do goes into both, since a sync brings it in. A landing
copies entries from the draft's to yours, and a drop the other way. After each round the real files, and what the next
command sees, must be just that. `--seed` picks other histories, and `--torture` plays 500.
"""

import copy
import itertools
import json
import random
import subprocess
from dataclasses import dataclass, field

import pytest

from tests.drafts.forked import Forked
from tests.sandbox.support import needs_sandbox
from tests.support.instance import eventually

pytestmark = [needs_sandbox, pytest.mark.seeds(8, torture=500)]

SLOTS, GAP = 4, 8  # the lines of a file that are edited, and how many lie between two
SHOW = "find . -mindepth 1 -printf '%P %m\\n' | sort; grep -r '^slot' . | sort"


@dataclass
class Item:
    folder: int
    name: str
    mode: str
    slots: list[str] | None = field(default=None)  # None for a folder


def path_of(tree, number):
    return "." if not number else f"{path_of(tree, tree[number].folder)}/{tree[number].name}"


def inside(tree, top):
    return [number for number in tree if f"{path_of(tree, number)}/".startswith(f"{path_of(tree, top)}/")]


def shown(tree):
    lines = {f"{path_of(tree, number)[2:]} {item.mode}" for number, item in tree.items()}
    for number, item in tree.items():
        lines |= {f"{path_of(tree, number)}:slot{slot} {word}" for slot, word in enumerate(item.slots or ())}
    return lines


class History(Forked):
    def __init__(self, instance, seed):
        super().__init__(instance)
        self.chance, self.numbers = random.Random(seed), itertools.count(1)
        self.real, self.draft = {}, {}
        self.touched = set()  # by you, since the last sync
        self.yours(self.create, self.mkdir, self.create, self.mkdir, self.create, self.create)

    # Changes. Each is made in the trees that it is given, and returns its command.

    def pending(self):
        return {number for number in {*self.real, *self.draft} if self.real.get(number) != self.draft.get(number)}

    def pick(self, trees, wanted):
        found = [number for number in trees[0] if all(number in tree for tree in trees) and wanted(number)]
        return self.chance.choice(found) if found else None

    def pick_file(self, trees, wanted=lambda _: True):
        return self.pick(trees, lambda number: trees[0][number].slots and wanted(number))

    def pick_folder(self, trees, outside=None):
        def wanted(number):
            return not trees[0][number].slots and not any(outside and number in inside(t, outside) for t in trees)

        return self.chance.choice([0, self.pick(trees, wanted) or 0, self.pick(trees, wanted) or 0])

    def create(self, trees):
        number, folder = next(self.numbers), self.pick_folder(trees)
        for tree in trees:
            tree[number] = Item(folder, f"n{number}-", "644", [f"of{number}"] * SLOTS)
        text = "".join(f"slot{s} of{number}\\n" + "".join(f"{s}.{n}\\n" for n in range(GAP)) for s in range(SLOTS))
        return f"printf '{text}' >{path_of(trees[0], number)}"

    def mkdir(self, trees):
        number, folder = next(self.numbers), self.pick_folder(trees)
        for tree in trees:
            tree[number] = Item(folder, f"n{number}-", "755")
        return f"mkdir {path_of(trees[0], number)}"

    def edit(self, trees):
        slot, word = self.chance.randrange(SLOTS), f"w{next(self.numbers)}"
        # Once you have renamed and edited a file, nothing proves that it is the same.
        number = self.pick_file(trees, lambda n: len({t[n].slots[slot] for t in trees}) == 1 and -n not in self.touched)
        if not number:
            return ":"
        for tree in trees:
            tree[number].slots[slot] = word
        self.touched.add(number)
        path, script = path_of(trees[0], number), f"'s/^slot{slot} .*/slot{slot} {word}/'"
        return self.chance.choice([f"sed -i {script} {path}", f'text=$(sed {script} {path}); echo "$text" >{path}'])

    def chmod(self, trees):
        if not (number := self.pick_file(trees, lambda n: len({tree[n].mode for tree in trees}) == 1)):
            return ":"
        mode = self.chance.choice(["600", "644", "755"])
        for tree in trees:
            tree[number].mode = mode
        return f"chmod {mode} {path_of(trees[0], number)}"

    def move(self, trees):
        def may_move(number):
            if len(trees) == 1:
                return not (self.shell and not trees[0][number].slots and self.is_overlay)
            places = {(tree[number].folder, tree[number].name) for tree in trees}
            is_plain = number not in self.touched or number not in self.pending()
            return len(places) == 1 and is_plain and bool(trees[0][number].slots)

        if not (number := self.pick(trees, may_move)):
            return ":"
        folder, name, old = (
            self.pick_folder(trees, number),
            f"n{number}-{next(self.numbers)}",
            path_of(trees[0], number),
        )
        for tree in trees:
            tree[number].folder, tree[number].name = folder, name
        if number in self.pending():
            self.touched.add(-number)
        return f"mv {old} {path_of(trees[0], number)}"

    def remove(self, trees):
        def is_settled(number):
            everything = [each for tree in (self.real, self.draft) if number in tree for each in inside(tree, number)]
            return self.pending().isdisjoint(everything)

        if not (number := self.pick(trees, is_settled)):
            return ":"
        path = path_of(trees[0], number)
        for tree in trees:
            for each in inside(tree, number):
                del tree[each]
        return f"rm -r {path}"

    def changes(self):
        kinds = [
            self.create,
            self.mkdir,
            self.edit,
            self.edit,
            self.edit,
            self.chmod,
            self.move,
            self.move,
            self.remove,
        ]
        return self.chance.choices(kinds, k=self.chance.randint(1, 5))

    # Rounds

    def yours(self, *changes):
        script = "; ".join(change([self.real, self.draft]) for change in changes or self.changes())
        print("you:", script)
        subprocess.run(["sh", "-ec", script], cwd=self.instance.files, check=True, umask=0o022)

    def command(self):
        if self.shell and self.is_overlay:  # which cannot be synced while it runs
            self.kill_shell()
        before, self.touched = shown(self.draft), set()
        script = f"umask 22; {SHOW}; " + "; ".join(change([self.draft]) for change in self.changes())
        self.touched = set()
        if not self.name:
            self.is_overlay = self.chance.random() < 0.4
        if not self.name and self.is_overlay:  # the draft of a failed command
            seen = self.sentinel("try", "--", "sh", "-ec", f"{script}; exit 1", code=1)
            drafts = json.loads(self.sentinel("draft", "list", "--json"))["drafts"]
            self.name = drafts[0]["name"] if drafts else None
        elif self.shell:
            self.sentinel("draft", "sync", self.name)
            seen = self.in_shell(script)
        elif self.chance.random() < 0.4:
            self.name = self.name or "work"
            self.open_shell()
            seen = self.in_shell(script)
        else:
            self.name = self.name or "work"
            seen = self.sentinel("try", "--draft", self.name, "--", "sh", "-ec", script)
        assert set(seen.splitlines()) == before

    def land(self, *, whole=False):
        if not self.name:
            return
        answer = self.sentinel("draft", "propose", self.name, "--no-wait").strip()
        assert bool(answer) == bool(self.pending())
        if answer:
            proposal = self.instance.claw("proposal.get", id=answer)
            assert "Conflict" not in proposal["summary"], proposal["summary"]
            self.decide(proposal, whole=whole)
        if not self.shell and not self.pending():
            self.sentinel("draft", "discard", "--all")
            self.name = None

    def decide(self, proposal, *, whole):
        operations = proposal["operations"]
        if not whole and self.chance.random() < 0.15:
            self.instance.settle(proposal, "no")
            return
        choice, outcome = {"skip": [], "drop": [], "amend": []}, copy.deepcopy(self.draft)
        for number in [] if whole else sorted(self.pending()):
            own = [each for each in operations if each["path"].rpartition("/")[2].startswith(f"n{number}-")]
            mine = self.real.get(number)
            is_file = (mine or self.draft[number]).slots
            if not (own and is_file and (not mine or mine.folder in {0, *self.draft})) or self.chance.random() < 0.6:
                continue
            how = self.chance.choice(["skip", "drop"])
            write = next((each for each in own if each["action"] == "write"), None)
            slots = [slot for slot in range(SLOTS) if write and mine.slots[slot] != outcome[number].slots[slot]]
            if len(slots) > 1:
                basis = self.instance.approver("proposal.diff", id=proposal["id"], index=write["index"])["basis"]
                hunk = self.chance.randrange(len(slots))
                choice["amend"].append({"index": write["index"], "basis": basis, f"{how}_hunks": [hunk]})
                for tree in [outcome] if how == "skip" else [outcome, self.draft]:
                    tree[number].slots[slots[hunk]] = mine.slots[slots[hunk]]
            elif mine or how == "skip" or self.draft[number].folder in outcome or not self.draft[number].folder:
                choice[how] += [each["index"] for each in own]
                for tree in [outcome] if how == "skip" else [outcome, self.draft]:
                    tree.pop(number, None)
                    tree.update({number: copy.deepcopy(mine)} if mine else {})
        print("answer:", choice, [(each["action"], each["path"]) for each in operations])
        state = self.instance.settle(proposal, **choice)["state"]
        assert state == ("denied" if len(choice["skip"] + choice["drop"]) == len(operations) else "committed")
        before, self.real = self.real, outcome
        self.touched |= {each for number in outcome for each in (number, -number) if number in self.pending()}
        if state == "committed" and not whole and not self.pending() and self.chance.random() < 0.4:
            print("undo")
            self.instance.undo(proposal)
            self.real, self.draft = before, copy.deepcopy(before)

    def play(self):
        for _ in range(self.chance.randint(3, 5)):
            self.command()
            for _ in range(self.chance.randrange(4)):
                self.chance.choice([self.yours, self.yours, self.land, self.land, self.kill])()
                self.check()
        self.kill()
        self.land(whole=True)
        self.check()
        assert self.real == self.draft

    def kill(self):
        if self.shell:
            print("kill")
            self.kill_shell()
            eventually(lambda: "running" not in self.sentinel("draft", "list"))

    def check(self):
        assert set(self.instance.run("sh", "-c", SHOW).stdout.splitlines()) == shown(self.real)


@pytest.fixture
def history(project, seed):
    subprocess.run(["sh", "-c", "rm -r ./*"], cwd=project.files, check=True)
    yield (history := History(project, seed))
    if history.shell:
        history.kill_shell()


def test_a_random_history(history):
    history.play()
