"""Both sides commit, branch, tag, stash, pack and collect at random, with landings, syncs and undos between.

After each of those, `git fsck` is clean, no object has gone, and each commit that was on one of your branches is still
on a branch or a tag, unless a warning named it. `--torture` runs 300 histories, and `--seed` chooses others.

To be cheap, most commands of the draft are run straight in its private copy, and it is proposed from this process.
"""

import random

import pytest

from sentinel.protocol.errors import Conflict
from sentinel_client.drafts import files, outcomes, placing, proposing, syncing
from sentinel_client.drafts.store import Draft, Record
from tests.git.support import indexes, warnings

ROUNDS = 3
COMMIT = "echo {new} >{new}; git add {new}; git commit -qm {new}"
STEPS = [
    *[COMMIT] * 4,
    "sed -i {line}s/$/-{new}/ a.txt; git commit -qam {new}",
    "echo {new} >>b.txt; git commit -qam {new}",
    "git commit -q --amend --allow-empty -m {new}",
    "git reset -q --hard HEAD~",
    "echo {new} >{new}; git add {new}",
    "git switch -qc {branch}",
    "git switch -q {branch}",
    "git switch -q --detach",
    "git branch -f {branch} $(git commit-tree -m {new} -p HEAD HEAD^{{tree}})",
    "git branch -qD {branch}",
    "git merge -q -m {new} {branch} || git merge --abort",
    "git merge -q -m {new} sentinel/w || git merge --abort",
    "git tag -f {tag}",
    "git tag -fam {new} {tag}",
    "git tag -d {tag}",
    "echo {new} >>mine.txt; git stash -qm {new}",
    "git stash drop -q",
    "git status",
    "git pack-refs --all",
    "git repack -qad; git commit-graph write --reachable",  # or git's own graph would name the commits that it drops
    "git gc -q --prune=now",
    "git reflog expire --expire-unreachable=now --all; git gc -q --prune=now",
]
SOUND = """git fsck --no-dangling --no-progress; test -z "$(find .git -name '*.lock' -o -name 'tmp_*')"\n"""
LOOK = """git log --format='branch %H %s' --branches; git log --format='kept %H %s' --branches --tags
git diff --cached --name-only --line-prefix='staged '; find .git/objects -type f -printf 'object %p\\n'"""


class History:
    def __init__(self, project, seed):
        self.project, self.instance, self.random = project, project.instance, random.Random(seed)
        self.number, self.ran = 0, []
        self.draft = Draft(self.instance.places, "w")

    def new_name(self):
        self.number += 1
        return f"c{self.number}"

    def script(self, who, least, most):
        """A step that git refuses is passed over."""
        steps = [
            self.random.choice(STEPS).format(
                new=self.new_name(),
                line=self.random.randint(1, 30),
                branch=self.random.choice(["main", "x", "y", "x/z"]),
                tag=self.random.choice(["t", "u"]),
            )
            for _ in range(self.random.randint(least, most))
        ]
        print(who, *steps, sep="\n    ")
        return "".join(f"({step}) >/dev/null 2>&1 || true\n" for step in steps)

    def you(self, most):
        if script := self.script("you", 0, most):
            self.project.you(script)

    def look(self, first="", cwd=None):
        """After the script `first`: the commits with their subjects, the staged files and the files of objects."""
        found = {"branch": {}, "kept": {}, "staged": {}, "object": {}}
        for line in self.project.you(first + LOOK, cwd).splitlines():
            kind, name, subject = (*line.split(" ", 2), "")[:3]
            found[kind][name] = subject
        return found

    def play(self):
        self.you(4)
        for _ in range(ROUNDS):
            if self.random.random() < 0.07:
                self.work_behind_an_overlay()
            else:
                self.work_in_the_draft()
            while self.ran and self.random.random() < 0.4:
                self.you(2)
                self.undo()

    def work_behind_an_overlay(self):
        """Your steps come between the command and the proposal."""
        known = {each.name for each in Draft.all(self.instance.places)}
        if not self.project.offer(self.script("overlay", 1, 4)):
            return
        (draft,) = (each for each in Draft.all(self.instance.places) if each.name not in known)
        self.you(3)
        with draft.turn():
            proposing.withdraw(draft)
            proposal = proposing.propose(draft).proposal
        if proposal:
            self.answer(proposal)

    def begin_draft(self):
        top = str(self.project.top)
        with self.draft.turn(begin=Record("sh", False, files.now_ns())):
            record = self.draft.record
            record.folders, record.cwd, record.commands, record.exit_code = [top], top, ["git"], 0
            placing.add(self.draft, [top], wants_copy=True)
            syncing.record_repositories(self.draft)
            self.draft.save()

    def work_in_the_draft(self):
        is_new = not self.draft.exists()
        if is_new:
            self.begin_draft()
        with self.draft.turn():
            copy = self.draft.copies[str(self.project.top)]
            if not is_new and self.random.random() < 0.6:
                print("sync", *syncing.sync(self.draft).lines(), sep="\n    ")
            earlier = self.number
            drafted = self.look(SOUND + self.script("draft", 1, 4), copy)
            new = {f"c{number}" for number in range(earlier + 1, self.number + 1)}
            self.you(3)
            findings = proposing.propose(self.draft)
            assert not any("left_out" in each for each in findings.report["repositories"]), findings.remarks
            self.draft.record.proposed_whole = False  # as if it were still running, so that it is kept
            self.draft.save()
        if not findings.proposal:
            return
        if self.random.random() < 0.15:
            self.you(2)
            with self.draft.turn():
                print("sync", *syncing.sync(self.draft).lines(), sep="\n    ")
        if landed := self.answer(findings.proposal):
            before, after = landed
            assert new & {*drafted["branch"].values()} <= {*after["branch"].values()}
            assert after["staged"].keys() <= {*before["staged"], *drafted["staged"]}  # or a commit would revert it

    def answer(self, proposal):
        """Returns what your repository held before and after, if all of the proposal has landed."""
        operations = range(proposal["operation_count"])
        files = [index for index in operations if index not in indexes(proposal, "/.git/")]
        skip = self.random.choice(
            [
                *[[]] * 5,
                files,
                indexes(proposal, "/.git/"),
                sorted({*indexes(proposal, "/.git/")} - {*indexes(proposal, "/.git/objects/")}),
                # One draw, however many there are: their number varies with the commits' times, and so their ids.
                [operations[int(self.random.random() * len(operations))]],
            ]
        )
        before = self.look()
        review = self.instance.approver("proposal.review", id=proposal["id"], skip=skip) if skip else proposal
        if review.get("dependent"):
            skip, review = [], proposal
        outcome = self.instance.settle(proposal, skip=skip)
        print(review["summary"], outcome["state"], outcome["reason"], sep="\n")
        assert outcome["state"] in ("committed", "stale", "denied")
        if outcome["state"] == "committed":
            self.ran.append(outcome)
        after = self.look(SOUND)
        assert before["object"].keys() <= after["object"].keys()
        for commit in before["branch"].keys() - after["kept"].keys():
            said = warnings(review["summary"])
            assert f'"{before["branch"][commit]}"' in said or " earlier" in said
        if self.draft.exists():
            with self.draft.turn():
                outcomes.catch_up(self.draft)
        return (before, after) if outcome["state"] == "committed" and not skip else None

    def undo(self):
        plan, merge = self.random.choice([self.ran[-1], *self.ran]), self.random.random() < 0.5
        try:
            proposal = self.instance.approver("proposal.undo", id=plan["id"], merge=merge)
        except Conflict as refusal:
            print("undo refused:", refusal.message)
        else:
            self.answer(proposal)


@pytest.mark.seeds(6, torture=300)
def test_the_guarantee_holds(project, seed, monkeypatch):
    monkeypatch.setenv("HOME", str(project.instance.home))
    monkeypatch.chdir(project.top)
    History(project, seed).play()
