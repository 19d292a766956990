"""A draft that keeps running while you land its work and go on with your own."""

import subprocess
from contextlib import contextmanager

import pytest

from tests.drafts.support import command
from tests.git.support import FIX, MINE, warnings

STATE = "git fsck --no-dangling; git branch --show-current; git log --format=%s; git status --porcelain"


@contextmanager
def running(project, *options):
    """Yields a function that runs a line in the draft's shell, and returns the words of its output."""
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    argv = command("try", "--draft", "w", *options, "--", "sh")
    shell = subprocess.Popen(argv, env=project.instance.env, cwd=project.top, **pipes)

    def inside(line):
        print(f"{{ {line}\n}} 2>&1 </dev/null; echo '#done'", file=shell.stdin, flush=True)
        return "".join(iter(lambda: shell.stdout.readline() or "#done\n", "#done\n")).split()

    try:
        inside("true")
        yield inside
    finally:
        shell.communicate(timeout=60)


def sync(project):
    done = project.sentinel("draft", "sync", "w")
    return done.stdout + done.stderr


def test_each_proposal_holds_only_what_is_new(project):
    with running(project) as inside:
        inside(FIX)
        project.land()
        assert not project.propose()
        project.you(f"{MINE}; git gc -q")
        sync(project)
        assert inside(STATE) == ["main", "mine", "fix", "base"] and not project.propose()
        inside("echo again >>a.txt; git commit -qam again")
        second = project.confirm(project.propose())
        assert 'gains 1 commit: "again"' in second["summary"] and not project.status()
        project.undo(second)
        assert not project.propose()
        sync(project)
        assert inside(STATE) == ["main", "mine", "fix", "base"]


def test_after_your_change_of_branch_it_sees_one_branch(project):
    project.you(
        "git switch -qc other; echo other >b.txt; echo c >c.txt; git add .; git commit -qm other; git switch -q main"
    )
    with running(project) as inside:
        inside(FIX)
        project.land()
        project.you("git switch -q other")
        sync(project)
        assert inside(f"{STATE}; cat b.txt c.txt") == ["other", "other", "base", "other", "c"]


def test_with_commits_of_its_own_it_stays_on_its_branch(project):
    project.you("git switch -qc other; echo c >c.txt; git add .; git commit -qm other; git switch -q main")
    with running(project) as inside:
        inside(FIX)
        project.you("git switch -q other")
        assert "c.txt" in sync(project)
        assert inside(f"{STATE}; ls") == ["main", "fix", "base", "a.txt", "b.txt", "mine.txt"]
        project.land()
        assert (project.subjects(), project.status()) == (["other", "base"], [])
        assert project.subjects("main") == ["fix", "base"]
        sync(project)
        assert inside(STATE) == ["other", "other", "base"]


def test_it_follows_once_you_have_merged_its_side_branch(project):
    with running(project) as inside:
        inside(FIX)
        project.you(MINE)
        project.land()
        assert not project.propose()
        project.you("git merge -q -m merged sentinel/w; git branch -qd sentinel/w")
        sync(project)
        assert inside("git log -1 --format=%s; git status --porcelain; git branch") == ["merged", "*", "main"]
        assert not project.propose()


def test_it_can_take_in_your_commits_itself(project):
    with running(project) as inside:
        inside(FIX)
        project.you(MINE)
        assert "git merge sentinel/yours" in sync(project)
        inside("git rebase -q sentinel/yours")
        project.land()
        assert (project.subjects(), project.status(), project.branches()) == (["fix", "mine", "base"], [], ["main"])


def test_a_commit_that_you_drop_leaves_the_draft(project):
    with running(project) as inside:
        inside(FIX)
        proposal = project.propose()
        project.instance.settle(proposal, drop=list(range(proposal["operation_count"])))
        sync(project)
        assert inside(STATE) == ["main", "base"] and not project.propose()


def test_what_is_synced_while_a_proposal_waits_is_not_proposed_back(project):
    with running(project) as inside:
        inside(FIX)
        proposal = project.propose()
        project.you("git branch brief")
        sync(project)
        project.confirm(proposal)
        project.you("git branch -qd brief")
        sync(project)
        assert inside("git branch") == ["*", "main"] and not project.propose()


def test_nothing_of_a_repository_lands_while_git_is_at_work_in_it(project):
    with running(project) as inside:
        inside("git commit -q --allow-empty -m half; touch .git/index.lock")
        assert not project.propose() and "git is at work" in project.said
        inside("rm .git/index.lock")
        assert '"half"' in project.land()


@pytest.mark.parametrize("named", [False, True])
def test_a_separate_git_folder_is_synced_with_its_work_tree_or_not_at_all(project, named):
    project.you("git init -q --separate-git-dir ../apart.git")
    with running(project, *(["--in", "../apart.git"] if named else [])) as inside:
        project.you(MINE)
        assert ("--in" in sync(project)) != named
        assert inside("cat mine.txt") == (["mine", "more"] if named else ["mine"])


def test_a_draft_behind_an_overlay_is_synced_between_its_commands(project):
    def go_on(script):
        done = project.sentinel("try", "--draft", name, "--", "sh", "-ec", script)
        assert done.returncode == 0, done.stderr
        return done.stdout.split()

    project.instance.settle(project.offer(f"git branch topic; {FIX}; git gc -q"), "cancel")
    name = next(each.name for each in (project.instance.places.private / "drafts").glob("[!.]*"))
    project.you("git tag yours; git branch far $(git commit-tree -m far HEAD^{tree}); git gc -q")
    assert go_on(f"{STATE}; git tag; git log --format=%s far") == ["main", "fix", "base", "yours", "far"]
    project.said = project.sentinel("draft", "propose", name, "--no-wait").stderr
    project.confirm(project.pending())
    assert (project.subjects(), project.branches()) == (["fix", "base"], ["far", "main", "topic"])


@pytest.mark.parametrize("when", ["before", "after"])
def test_it_goes_on_editing_the_files_of_a_side_branch_that_you_merge(project, when):
    edit = "echo more | tee -a b.txt >>new/file"
    with running(project) as inside:
        inside(f"mkdir new; echo new >new/file; git add new; {FIX}")
        project.you(MINE)
        project.land()
        inside(edit if when == "before" else "true")
        project.you("git merge -q -m merged sentinel/w")
        assert "onflict" not in sync(project)
        inside(edit if when == "after" else "true")
        project.land()
    assert project.you("cat b.txt new/file").split() == ["beta", "fix", "more", "new", "more"]


def test_it_moves_to_your_commit_and_goes_on_editing(project):
    with running(project) as inside:
        inside(FIX)
        project.you(MINE)
        sync(project)
        inside("git reset -q --hard sentinel/yours; echo theirs >>mine.txt")
        assert not warnings(project.land()) and project.you("cat mine.txt").split() == ["mine", "more", "theirs"]


def test_you_go_on_editing_the_files_of_a_commit_that_it_takes_in(project):
    with running(project) as inside:
        inside(FIX)
        project.you(f"echo new >new; git add new; {MINE}")
        sync(project)
        inside("git rebase -q sentinel/yours")
        project.you("echo later | tee -a mine.txt >>new")
        assert not warnings(project.land())
        project.you("echo last >>new")
        assert "onflict" not in sync(project)
        assert inside("cat mine.txt new") == ["mine", "more", "later", "new", "later", "last"]
