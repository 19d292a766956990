"""Undo and restore in a repository."""

from base64 import b64encode
from datetime import UTC, datetime

import pytest

from sentinel.protocol.errors import Conflict
from tests.git.support import FIX, MINE, warnings
from tests.support.instance import target


def test_an_undo_names_the_commit_and_can_be_undone(project):
    plan = project.confirm(project.offer(f"{FIX}; git tag v1"))
    project.you("touch -d 2020-01-01 mine.txt; git status; git gc -q")
    undo = project.undo(plan)
    assert '"fix"' in warnings(undo["summary"]) and "deletes tag v1" in undo["summary"]
    project.you("git diff-files --quiet")
    assert (project.subjects("--all"), project.status()) == (["base"], [])
    with pytest.raises(Conflict):
        project.undo(plan)
    project.undo(undo)
    assert (project.subjects(), project.status(), project.you("git tag")) == (["fix", "base"], [], "v1\n")


def test_under_your_commit_only_the_work_tree_goes_back(project):
    plan = project.confirm(project.offer(FIX))
    project.you(MINE)
    with pytest.raises(Conflict, match="later work rests on"):
        project.undo(plan)
    assert "the history is left as it is" in project.undo(plan, merge=True)["summary"]
    assert (project.subjects(), project.status()) == (["mine", "fix", "base"], [" M b.txt"])


def test_what_you_staged_since_stays_staged(project):
    plan = project.confirm(project.offer(FIX))
    project.you("echo more >>mine.txt; git add mine.txt")
    project.undo(plan)
    assert (project.subjects(), project.status()) == (["base"], ["M  mine.txt"])


def test_all_that_a_claw_did_since_a_time(project):
    then = datetime.now(UTC).isoformat()
    project.confirm(project.offer(FIX, "--claw", "coder"))
    undone = project.confirm(project.offer("git switch -qc topic; echo 2 >>a.txt; git stash -q", "--claw", "coder"))
    project.undo(undone)
    project.confirm(project.offer("git rm -q a.txt; git commit -qm gone", "--claw", "coder"))
    project.confirm(project.instance.approver("proposal.undo", since=then, claw_id="coder"))
    assert (project.subjects("--all"), project.branches(), project.status()) == (["base"], ["main"], [])


def test_a_cleared_stash_and_a_deleted_branch_come_back(project):
    project.you("git branch old $(git commit-tree -m old HEAD^{tree})")
    project.you("for word in one two; do echo $word >>b.txt; git stash -qm $word; done")
    before = project.you("git stash list; git branch -v")
    project.undo(project.confirm(project.offer("git stash clear; git branch -qD old; git gc -q --prune=now")))
    assert project.you("git stash list; git branch -v") == before


def test_a_first_commit(empty):
    empty.you("git init -q; echo a >a.txt")
    empty.undo(empty.confirm(empty.offer("git add .; git commit -qm first")))
    assert (empty.branches(), empty.status()) == ([], ["?? a.txt"])


def test_a_rebase_that_is_under_way(project):
    project.you(f"git switch -qc other; echo other >b.txt; git commit -qam other; git switch -q main; {FIX}")
    before = project.you("git status")
    plan = project.confirm(project.offer("git rebase -q other || true"))
    assert "rebase in progress" in project.you("git status")
    undo = project.undo(plan)
    assert project.you("git status") == before
    project.undo(undo)
    project.you("git rebase --abort")
    assert project.you("git status") == before


def test_part_of_a_plan(project):
    plan = project.confirm(project.offer(FIX))
    with pytest.raises(Conflict, match="together"):
        project.undo(plan, only=[str(project.top / ".git/refs")])
    project.undo(plan, only=[str(project.top / "b.txt")])
    assert (project.subjects(), project.status()) == (["fix", "base"], [" M b.txt"])


def test_a_branch_does_not_come_back_without_its_commits(project):
    project.you("git branch old $(git commit-tree -m old HEAD^{tree})")
    plan = project.confirm(project.offer("git branch -qD old"))
    project.you("git gc -q --prune=now")
    with pytest.raises(Conflict, match="pruned"):
        project.undo(plan)


def test_a_repository_that_the_plan_made_goes_whole(project):
    plan = project.confirm(project.offer("git clone -q . inner"))
    project.you("cd inner; touch -d 2020-01-01 .git/index; git status; git gc -q")
    assert "removes the repository" in project.undo(plan)["summary"]
    assert not (project.top / "inner").exists()


def test_unless_it_holds_later_work(empty):
    plan = empty.confirm(empty.offer("git init -q; echo mine >mine.txt; git add .; git commit -qm base"))
    empty.you("git commit -q --allow-empty -m mine")
    with pytest.raises(Conflict, match="later work"):
        empty.undo(plan)
    empty.undo(plan, merge=True)
    assert empty.subjects() == ["mine", "base"]


def test_a_deleted_repository_comes_back(project):
    project.undo(project.confirm(project.offer("rm -rf .git")))
    assert (project.subjects(), project.status()) == (["base"], [])


def test_a_claws_own_plan_goes_back_by_refs_too(project):
    commit = project.you("git commit-tree -m theirs -p HEAD HEAD^{tree}")
    plan = project.instance.apply(target("create", ".git/refs/heads/theirs", content=commit))
    project.you("git pack-refs --all")
    assert '"theirs"' in warnings(project.undo(plan)["summary"]) and project.branches() == ["main"]


def test_git_status_does_not_block_the_undo_of_a_commit_that_came_as_plain_files(project):
    twin = project.instance.home / "twin"
    project.you(f"cp -a . ../twin; cd ../twin; {FIX}")
    names = [str(path.relative_to(twin)) for path in twin.rglob("*") if path.is_file()]
    targets = [
        target("write" if (project.top / name).exists() else "create", name, content_base64=b64encode(data).decode())
        for name in names
        for data in [(twin / name).read_bytes()]
        if not (project.top / name).exists() or (project.top / name).read_bytes() != data
    ]
    plan = project.instance.apply(*targets)
    project.you("git status; git tag v1")
    project.undo(plan)
    assert (project.subjects(), project.status(), project.subjects("v1")) == (["base"], [], ["fix", "base"])


@pytest.mark.parametrize("name", ["HEAD", "objects", "refs"])
def test_a_repository_that_a_claw_broke_is_mended(project, name):
    project.undo(project.instance.apply(target("delete", f".git/{name}")))
    assert (project.subjects(), project.status()) == (["base"], [])


def test_a_move_with_changes_is_undone(project):
    project.you("git clone -q . inner; cd inner; git branch old")
    project.undo(project.confirm(project.offer(f"mv inner moved; cd moved; git branch -qd old; {FIX}")))
    project.top /= "inner"
    project.require_sound()
    assert (project.subjects(), project.branches(), project.status()) == (["base"], ["main", "old"], [])


def test_a_restore_of_one_ref_is_briefed_as_that(project):
    project.confirm(project.offer(FIX))
    project.you("git tag v1")
    project.said = project.sentinel("restore", "--no-wait", ".git/refs/heads/main").stderr
    assert "the history of branch main is rewritten" in project.confirm(project.pending())["summary"]
    assert project.subjects() == ["base"]


def test_a_restored_copy_is_sound(project):
    then = datetime.now(UTC).isoformat()
    project.confirm(project.offer(FIX))
    project.you("git tag v1")
    project.said = project.sentinel("restore", "--at", then, "--to", "../copy", "--no-wait", ".").stderr
    project.confirm(project.pending())
    project.require_sound(project.instance.home / "copy")
    assert (project.instance.home / "copy/b.txt").read_text() == "beta\n"


def test_a_restore_to_a_time(project):
    project.confirm(project.offer(FIX))
    then = datetime.now(UTC).isoformat()
    project.confirm(project.offer(f"{MINE}; git branch topic"))
    project.you("git tag v1; git gc -q")
    project.said = project.sentinel("restore", "--at", then, "--no-wait", ".").stderr
    project.confirm(project.pending())
    assert (project.subjects(), project.branches(), project.status()) == (["fix", "base"], ["main"], [])
    assert project.subjects("v1") == ["mine", "fix", "base"]


@pytest.mark.parametrize("more", ["true", "echo more >>a.txt"])
def test_what_you_have_committed_since_is_not_staged_as_a_revert(project, more):
    plan = project.confirm(project.offer("sed -i 1s/line/fix/ a.txt; git add a.txt"))
    project.you(f"{more}; git commit -qam fix")
    project.undo(plan, merge=True)
    assert (project.subjects(), project.status()) == (["fix", "base"], [" M a.txt"])
