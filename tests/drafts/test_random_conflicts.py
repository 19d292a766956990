"""Random rounds in which both sides do anything, so that no model can say what is right. Nothing may be lost.

Every line that is written is unique. A landing may remove only lines that a command has removed, and a sync only lines
that you have had. A file that one side has removed must not come back to it. If you have changed nothing, both sides
must end the same. `--seed` picks other histories, and `--torture` plays 300.
"""

import itertools
import json
import random
import subprocess
import sys

import pytest

from sentinel.protocol.errors import Conflict
from sentinel_client.sandbox.removing import remove_tree
from tests.drafts import random_changes
from tests.drafts.forked import Forked
from tests.sandbox.support import needs_sandbox

pytestmark = [needs_sandbox, pytest.mark.seeds(4, torture=300)]


def lines(view):
    return {line for _, text, _ in view.values() for line in text.split()}


def is_alike(view, drafted):
    """Your tags stay on a file that a program has replaced."""
    return view == {
        path: [mode, text, tags or view.get(path, [[]])[-1]] for path, (mode, text, tags) in drafted.items()
    }


def show(title, view):
    print(title, *(f"{path} {mode} {','.join(text.split() + tags)};" for path, (mode, text, tags) in view.items()))


class Rounds(Forked):
    def __init__(self, instance, seed):
        super().__init__(instance)
        self.chance, self.numbers = random.Random(seed), itertools.count()
        self.is_overlay, self.is_alone = self.chance.random() < 0.5, self.chance.random() < 0.3
        self.tops = [".", "../other"][: self.chance.randint(1, 2)]
        self.waiting = None  # a proposal
        self.is_untouched = self.is_alone  # you have changed nothing, and taken nothing back
        self.exempt = set()  # lines that have been in two files at once, or were taken back
        self.was_real, self.was_drafted, self.moved = set(), set(), set()
        self.real = self.drafted = {}
        self.yours(12)
        self.drafted, self.moved = self.real, set()

    def changer(self, writer, number):
        seed = str(self.chance.random())
        return [
            sys.executable,
            "-IS",
            random_changes.__file__,
            seed,
            str(number),
            f"{writer}{next(self.numbers)}",
            *self.tops,
        ]

    def note(self):
        self.was_real |= lines(self.real)
        self.was_drafted |= lines(self.drafted)
        for view in (self.real, self.drafted):
            found = [line for _, text, _ in view.values() for line in text.split()]
            self.exempt |= {line for line in found if found.count(line) > 1}

    def yours(self, number=None):
        if number is None:
            number = 0 if self.is_alone else self.chance.randint(1, 3)
        argv = self.changer("you", number)
        before, self.real = json.loads(subprocess.check_output(argv, cwd=self.instance.files))
        # Where nothing proves your move, the file is a new one, which comes into a draft that has removed the old.
        self.moved |= lines({path: entry for path, entry in self.real.items() if entry != before.get(path)})
        show("real", self.real)
        self.note()

    def command(self):
        argv = self.changer("claw", self.chance.randint(1, 4))
        if self.shell and (self.is_overlay or len(self.tops) > 1):
            self.kill_shell()
        if not self.name and self.is_overlay:  # the draft of a failed command
            said = self.sentinel("try", "--", "sh", "-c", '"$@"; sleep .1; exit 1', "-", *argv, code=1)
            self.name = next((each.name for each in self.instance.places.drafts.glob("[!.]*")), None)
        elif self.shell:
            self.sentinel("draft", "sync", self.name)
            said = self.in_shell(" ".join(argv))
        elif self.chance.random() < 0.3:
            self.name = self.name or "work"
            self.open_shell()
            said = self.in_shell(" ".join(argv))
        else:
            self.name = self.name or "work"
            said = self.sentinel("try", "--draft", self.name, "--", *argv)
        seen, after = json.loads(said)
        show("seen", seen)
        assert not self.is_untouched or is_alike(seen, self.drafted)
        self.check(self.drafted, seen, self.was_real, self.was_drafted - self.moved)
        self.drafted = seen
        self.note()
        self.drafted = after
        self.note()

    def check(self, before, after, may_go, removed):
        assert not lines(before) - lines(after) - may_go - self.exempt, "lost"
        removed = removed - lines(before) - self.exempt
        assert not [path for path, (_, text, _) in after.items() if text and removed >= set(text.split())], "came back"

    def propose(self, *options):
        if self.name and (self.instance.places.drafts / self.name).exists():
            answer = self.sentinel("draft", "propose", self.name, "--no-wait", *options, code=(0, 4)).strip()
            self.waiting = self.instance.claw("proposal.get", id=answer) if answer else None
            self.proposed = self.drafted, set(self.was_drafted)
            self.forget_if_gone()

    def forget_if_gone(self):
        self.sentinel("draft", "list")
        if self.name and not (self.instance.places.drafts / self.name).exists():
            self.yours(0)
            assert not lines(self.drafted) - self.was_real - self.exempt, "discarded with work in it"
            assert not self.is_untouched or is_alike(self.real, self.drafted)
            self.name, self.drafted = None, self.real

    def answer(self, *, whole=False, forced=False):
        if not (proposal := self.waiting):
            return
        self.waiting, operations = None, proposal["operations"]
        left = [each["index"] for each in operations if not whole and self.chance.random() < 0.3]
        how = self.chance.choice(["skip", "skip", "drop"])
        before, was_real = self.real, set(self.was_real)
        while True:
            try:
                outcome = self.instance.settle(proposal, **{how: left})
                break
            except Conflict as error:  # the approver leaves out what depends on these too
                assert left
                left += [problem["index"] for problem in error.problems]
        for each in outcome["operations"]:
            print(
                " ", how if each["index"] in left else each["status"], *map(each.get, ("action", "path", "destination"))
            )
        assert outcome["state"] == "committed" or not whole, outcome["reason"]
        self.yours(0)
        if any(operations[index]["action"] in ("create", "link", "symlink") for index in left):
            self.exempt |= lines(before) & lines(self.proposed[0]) - lines(self.real)  # you have left out a backup
        if not forced:
            self.check(before, self.real, self.proposed[1] - lines(self.proposed[0]), was_real)
        if left and how == "drop":
            self.take_back(self.proposed[0])
        elif outcome["state"] == "committed" and not whole and self.chance.random() < 0.2:
            print("undo")
            self.instance.undo(outcome)
            landed = self.real
            self.yours(0)
            self.take_back(landed)
        self.forget_if_gone()

    def take_back(self, view):
        """After a drop or an undo, the lines in which that view differs from yours may rightly go or come back."""
        self.exempt |= lines(view) ^ lines(self.real)
        self.is_untouched = False

    def land(self):
        self.propose()
        self.answer(whole=self.chance.random() < 0.3)

    def diff(self):
        self.forget_if_gone()
        if self.name:
            self.sentinel("draft", "diff", self.name)

    def play(self):
        for _ in range(4):
            self.command()
            for _ in range(self.chance.randrange(4)):
                self.chance.choice(
                    [self.yours, self.yours, self.land, self.land, self.propose, self.answer, self.diff]
                )()
        if self.shell:
            self.kill_shell()
        self.propose()
        self.answer(whole=True)
        if self.name:
            assert not self.is_untouched, "a conflict, though you changed nothing"
            self.propose("--despite-conflicts")
            self.answer(whole=True, forced=True)
        assert not self.name


@pytest.fixture
def rounds(project, seed):
    subprocess.run(["sh", "-c", "rm -r ./*; mkdir ../other"], cwd=project.files, check=True)
    yield (rounds := Rounds(project, seed))
    if rounds.shell:
        rounds.kill_shell()
    remove_tree(project.home / "other")


def test_nothing_is_lost(rounds):
    rounds.play()
