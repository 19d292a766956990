"""Going back over several plans in a repository, and the marks that an undo leaves in the log."""

from datetime import UTC, datetime

import pytest

from sentinel.protocol.errors import Conflict
from tests.git.support import FIX, MINE, indexes


def mark(project, proposal):
    return project.instance.approver("proposal.get", id=proposal["id"]).get("undone")


def test_a_plan_that_changed_only_refs_is_marked_as_undone(project):
    plan = project.confirm(project.offer("git branch topic"))
    undo = project.undo(plan)
    assert (mark(project, plan), mark(project, undo)) == ("all", None)
    redo = project.undo(undo)
    assert (mark(project, plan), mark(project, undo)) == (None, "all")
    project.undo(redo)
    assert [mark(project, each) for each in (plan, undo, redo)] == ["all", None, "all"]


def test_a_commit_that_stays_is_not_marked_as_undone(project):
    plan = project.confirm(project.offer(FIX))
    undo = project.instance.approver("proposal.undo", id=plan["id"])
    project.confirm(undo, skip=indexes(undo, "/.git/"))
    assert mark(project, plan) == "part"
    project.you("git checkout -q b.txt")
    plan = project.confirm(project.offer(FIX))
    project.you(MINE)
    project.undo(plan, merge=True)
    assert mark(project, plan) == "part"


def test_objects_that_stay_do_not_count(project):
    plan = project.confirm(project.offer("echo more >>b.txt; git hash-object -w b.txt"))
    undo = project.undo(plan)
    assert mark(project, plan) == "all"
    project.undo(undo)
    assert mark(project, plan) is None


def committed_and_moved(project):
    project.you("git clone -q . inner")
    then = datetime.now(UTC).isoformat()
    project.confirm(project.offer(f"cd inner; {FIX}"))
    project.confirm(project.offer("mv inner moved"))
    project.you("cd moved; touch -d 2020-01-01 mine.txt; git status; git tag v1")
    return then


def state(project, name):
    project.require_sound(project.top / name)
    return project.you("git log --format=%s; git status --porcelain; git log -1 --format=%s v1", project.top / name)


def test_a_rewind_over_a_commit_and_a_move_of_the_repository(project):
    undo = project.confirm(project.instance.approver("proposal.undo", since=committed_and_moved(project)))
    assert state(project, "inner") == "base\nfix\n"
    project.undo(undo)
    assert state(project, "moved") == "fix\nbase\nfix\n"


def test_a_restore_over_a_commit_and_a_move_of_the_repository(project):
    project.said = project.sentinel("restore", "--at", committed_and_moved(project), "--no-wait", ".").stderr
    project.confirm(project.pending())
    assert state(project, "inner") == "base\nfix\n"


@pytest.mark.parametrize("deletion", ["rm -rf inner/.git", "rm -rf inner", "mv inner moved; rm -rf moved"])
def test_a_rewind_over_commits_and_a_deletion_of_the_repository(project, deletion):
    project.you("git clone -q . inner")
    then = datetime.now(UTC).isoformat()
    project.confirm(project.offer(f"cd inner; {FIX}"))
    project.you("cd inner; touch -d 2020-01-01 mine.txt; git status; git tag v1")
    for script in ("cd inner; echo 1 >new; git add new; git commit -qm new", *deletion.split("; ")):
        project.confirm(project.offer(script))
    undo = project.confirm(project.instance.approver("proposal.undo", since=then))
    project.undo(project.undo(undo))
    assert state(project, "inner") == "base\nfix\n"


def test_what_you_staged_before_the_deletion_refuses_the_rewind_and_is_kept(project):
    then = datetime.now(UTC).isoformat()
    project.confirm(project.offer(FIX))
    project.you("echo 1 >staged; git add staged")
    deletion = project.confirm(project.offer("rm -rf .git"))
    with pytest.raises(Conflict, match="undo its deletion first"):
        project.instance.approver("proposal.undo", since=then)
    project.undo(deletion)
    project.confirm(project.instance.approver("proposal.undo", since=then))
    assert (project.subjects(), project.status()) == (["base"], ["A  staged"])


def test_a_restore_over_a_commit_and_a_deletion_of_the_repository(project):
    project.you("git clone -q . inner")
    then = datetime.now(UTC).isoformat()
    project.confirm(project.offer(f"cd inner; {FIX}"))
    project.you("cd inner; touch -d 2020-01-01 mine.txt; git status; git tag v1; git gc -q")
    project.confirm(project.offer("rm -rf inner"))
    project.sentinel("restore", "--at", then, "--no-wait", ".")
    project.confirm(project.pending())
    assert state(project, "inner") == "base\nfix\n"


def test_a_commit_in_a_repository_that_was_then_made_anew_is_not_passed_over(project):
    project.you("git clone -q . inner")
    then = datetime.now(UTC).isoformat()
    project.confirm(project.offer("git -C inner commit -qm fix --allow-empty"))
    project.confirm(project.offer("rm -rf inner"))
    project.confirm(project.offer("git init -q inner"))
    with pytest.raises(Conflict, match="made anew"):
        project.instance.approver("proposal.undo", since=then)


def go_back(project, how, then):
    if how == "undo":
        return project.confirm(project.instance.approver("proposal.undo", since=then))
    project.said = project.sentinel("restore", "--at", then, "--no-wait", ".").stderr
    return project.confirm(project.pending())


@pytest.mark.parametrize("how", ["undo", "restore"])
@pytest.mark.parametrize(
    "scripts",
    [
        ["git init -q inner; mkdir inner/.git/hooks; mv b.txt inner/.git/hooks/x", "chmod +x inner/.git/hooks/x"],
        ["git clone -q . inner", "mv inner/.git/config b.txt"],
        ["git clone -q . inner; rm b.txt", "rm -rf inner"],
        ["git clone -q . inner; rm b.txt", "mv inner moved", "rm -rf moved/.git"],
    ],
)
def test_a_repository_that_was_made_goes_in_its_turn(project, scripts, how):
    then = datetime.now(UTC).isoformat()
    for script in scripts:
        project.confirm(project.offer(script))
    after = project.you("find . | sort")
    plan = go_back(project, how, then)
    assert not project.status() and project.you("ls").split() == ["a.txt", "b.txt", "mine.txt"]
    project.undo(plan)
    assert project.you("find . | sort") == after


def test_a_restore_with_replace_passes_over_your_commit_of_what_a_plan_staged(project):
    then = datetime.now(UTC).isoformat()
    project.confirm(project.offer("echo fix >>b.txt; git add b.txt"))
    project.you("git commit -qm fix")
    project.said = project.sentinel("restore", "--at", then, "--replace", "--no-wait", ".").stderr
    project.confirm(project.pending())
    assert (project.subjects(), project.status()) == (["fix", "base"], [" M b.txt"])
