"""Each way in which a repository can lie on the disk, and a machine without git."""

import os
import shutil
from pathlib import Path

import pytest

from sentinel.protocol.errors import Conflict
from sentinel_client.drafts.store import Draft
from tests.git.support import FIX, MINE, Project, indexes, warnings
from tests.support.instance import BIN

SPARSE = "git sparse-checkout set --sparse-index"
LAYOUTS = {
    "linked work tree": ("git worktree add -q ../linked", "../linked"),
    "submodule": ("git clone -q . ../lib; git submodule -q add ../lib lib; git commit -qm lib", "lib"),
    "separate git folder": ("git init -q --separate-git-dir ../apart.git", "."),
    "linked objects": ("mv .git/objects ../store; ln -s ../../store .git/objects", "."),
    "borrowed objects": ("git clone -q --shared . ../borrower", "../borrower"),
    "shallow": ("git commit -q --amend --no-edit; git clone -q --depth 1 file://$PWD ../shallow", "../shallow"),
    "partial": (
        "git config uploadpack.allowFilter true; git clone -q --filter=blob:none file://$PWD ../part",
        "../part",
    ),
    "split index": ("git config core.splitIndex true; git update-index --split-index", "."),
    "sparse index": (f"mkdir far; touch far/x; git add .; git commit -q --amend -m base; {SPARSE}", "."),
    "reftable": ("rm -rf .git; git init -q --ref-format=reftable; git add .; git commit -qm base", "."),
    "sha256": ("rm -rf .git; git init -q --object-format=sha256; git add .; git commit -qm base", "."),
}


@pytest.fixture(params=LAYOUTS)
def laid_out(project, request):
    script, top = LAYOUTS[request.param]
    if request.param == "reftable" and "refs" not in project.you("git --list-cmds=builtins").split():
        pytest.skip("this git has no reftables")
    project.you(script)
    project.top = (project.top / top).resolve()
    return project


def test_a_commit_lands_and_is_undone(laid_out):
    outcome = laid_out.confirm(proposal := laid_out.offer(FIX))
    assert '"fix"' in proposal["summary"] and not warnings(proposal["summary"])
    laid_out.you("git diff-files --quiet")
    assert (laid_out.subjects(), laid_out.status()) == (["fix", "base"], [])
    laid_out.you("git tag v1")
    laid_out.undo(outcome)
    assert (laid_out.subjects(), laid_out.status(), laid_out.subjects("v1")) == (["base"], [], ["fix", "base"])


def test_you_both_commit(laid_out):
    laid_out.draft(FIX)
    laid_out.you(MINE)
    laid_out.land()
    assert (laid_out.subjects(), laid_out.status()) == (["mine", "base"], [])
    assert laid_out.subjects("sentinel/w") == ["fix", "base"]


@pytest.mark.parametrize("laid_out", ["split index", "reftable"], indirect=True)
def test_a_cherry_pick_that_is_under_way(laid_out):
    laid_out.you(f"git switch -qc other; echo other >b.txt; git commit -qam other; git switch -q main; {FIX}")
    outcome = laid_out.confirm(laid_out.offer("git cherry-pick other || true"))
    assert "cherry-pick" in laid_out.you("git status")
    laid_out.undo(outcome)
    assert "cherry-pick" not in laid_out.you("git status") and not laid_out.status()


def test_a_shallow_clones_end_stays_when_the_draft_prunes_it(project):
    project.you(f"{FIX}; git clone -q --depth 1 file://$PWD ../shallow; {MINE}; {MINE}")
    project.top = project.instance.home / "shallow"
    script = "git fetch -q --depth 1; git reset -q --hard origin/main; git reflog expire --expire=now --all"
    outcome = project.confirm(project.offer(f"{script}; git gc -q --prune=now"))
    assert project.subjects() == ["mine"]
    project.undo(outcome)
    assert project.subjects() == ["fix"]


def test_history_that_was_cut_off_comes_back(project):
    project.you(f"{FIX}; git clone -q file://$PWD ../clone; {MINE}")
    project.top = project.instance.home / "clone"
    outcome = project.confirm(project.offer("git fetch -q --depth 1 origin $(git rev-parse HEAD)"))
    assert project.subjects() == ["fix"]
    project.undo(outcome)
    assert project.subjects() == ["fix", "base"]
    project.confirm(project.offer("git fetch -q --depth 1; git reset -q --hard origin/main"))
    project.confirm(project.offer("git fetch -q --unshallow"))
    assert project.subjects() == ["mine", "fix", "base"]


def test_a_linked_work_tree_is_added_and_that_is_undone(project):
    outcome = project.confirm(proposal := project.offer(f"git worktree add -q ../topic; cd ../topic; {FIX}"))
    assert "adds the linked work tree" in proposal["summary"] and project.subjects("topic") == ["fix", "base"]
    assert not project.you("cd ../topic; git diff-files --quiet; git status --porcelain")
    project.undo(outcome)
    assert project.branches() == ["main"] and len(project.you("git worktree list").splitlines()) == 1


def test_a_linked_work_tree_is_removed_and_that_is_undone(project):
    project.you("git worktree add -q ../topic")
    outcome = project.confirm(project.offer("git worktree remove ../topic; git branch -qd topic"))
    assert project.branches() == ["main"] and len(project.you("git worktree list").splitlines()) == 1
    project.undo(outcome)
    assert project.you("cd ../topic; git status --porcelain --branch") == "## topic\n"


def test_one_is_removed_and_another_is_added(project):
    project.you("git worktree add -q ../topic")
    plan = project.confirm(project.offer("git worktree remove ../topic; git worktree add -q ../other"))
    assert project.you("cd ../other; git status --porcelain --branch") == "## other\n"
    project.undo(plan)
    assert project.you("cd ../topic; git status --porcelain --branch") == "## topic\n"


def test_one_in_which_you_have_committed_since_stays_registered(project):
    project.you("git worktree add -q --detach ../topic")
    project.draft("git worktree remove ../topic; git tag theirs")
    project.you(f"cd ../topic; {MINE}")
    project.land()
    assert project.you("cd ../topic; git log --format=%s").split() == ["mine", "base"]


def test_a_submodule_is_added(project):
    project.you("git clone -q . ../lib")
    outcome = project.confirm(project.offer("git submodule -q add ../lib lib; git commit -qm lib"))
    project.require_sound(project.top / "lib")
    assert not project.status()
    project.undo(outcome)
    assert project.subjects() == ["base"] and not project.status()
    assert not (project.top / ".git/modules/lib").exists()


def test_a_submodule_stays_with_the_commit_that_would_move_it(project):
    project.you(LAYOUTS["submodule"][0])
    project.draft(f"cd lib; {FIX}; cd ..; git commit -qam bump")
    project.you(MINE)
    project.land()
    assert not project.status()
    project.you("git merge -q --no-edit sentinel/w; git submodule -q update --no-fetch")
    assert (project.top / "lib/b.txt").read_text() == "beta\nfix\n"


def test_your_work_in_a_submodule_outlasts_a_draft_that_builds_on_your_commit(project):
    project.you(LAYOUTS["submodule"][0])
    project.draft("echo theirs >>lib/a.txt")
    project.you(f"cd lib; {MINE}; cd ..; git commit -qam bump; git bundle create -q ../yours main")
    (draft := Draft(project.instance.places, "w")).load()
    pull = f"git pull -q --no-recurse-submodules {project.instance.home}/yours main"
    project.you(f"{pull}; git commit -qm fix --allow-empty", draft.copies[str(project.top)])  # a command would sync
    project.you("sed -i 1s/line/yours/ lib/a.txt")
    project.land()
    assert project.subjects()[:2] == ["fix", "bump"]
    assert {"yours 0", "theirs"} < {*(project.top / "lib/a.txt").read_text().splitlines()}


def test_a_git_folder_that_is_not_drafted_is_named_beforehand(project):
    project.you("git init -q --separate-git-dir ~/.apart")
    assert not project.offer("true", "--claw", "coder") and "Add --in ~/.apart" in project.said
    project.confirm(project.offer(FIX, "--claw", "coder", "--in", "../.apart"))
    assert project.subjects() == ["fix", "base"] and "Add --in" not in project.said


def test_a_push_to_a_bare_repository(project):
    project.you("git clone -q --bare . ../bare.git; git remote add origin ../bare.git")
    project.confirm(project.offer(f"{FIX}; git push -q origin main"))
    project.require_sound(project.instance.home / "bare.git")
    assert project.you("git -C ../bare.git log --format=%s").split() == ["fix", "base"]


def test_a_daemon_that_cannot_make_a_sandbox_still_lands_and_undoes(idle):
    tools = idle.home / "tools"
    tools.mkdir()
    (tools / "bwrap").write_text("#!/bin/sh\necho 'bwrap: No permissions to create a namespace' >&2; exit 1\n")
    (tools / "bwrap").chmod(0o755)
    idle.start(("env", f"PATH={tools}:{idle.env['PATH']}", BIN / "sentinel", "serve"))
    project = Project(idle).begin()
    outcome = project.confirm(project.offer(FIX))
    project.you("git diff-files --quiet; git tag v1")
    project.undo(outcome)
    assert (project.subjects(), project.status()) == (["base"], [])


def test_without_git_try_still_works(project, monkeypatch):
    tools = project.instance.home / "tools"
    tools.mkdir()
    for folder in filter(os.path.isdir, project.instance.env["PATH"].split(":")):
        for program in Path(folder).iterdir():
            if program.name != "git" and not os.path.lexists(tools / program.name):
                (tools / program.name).symlink_to(program)
    git = shutil.which("git")
    with monkeypatch.context() as patch:
        patch.setitem(project.instance.env, "PATH", str(tools))
        plain = project.offer("echo edit >>a.txt")
        project.instance.commit(plain)
        commit = project.offer(f"{git} commit -qam edit")
    assert not warnings(plain["summary"]) and "git is not installed" in warnings(commit["summary"])
    project.confirm(commit)
    assert (project.subjects(), project.status()) == (["edit", "base"], [])


@pytest.mark.parametrize("work", [MINE, f"{MINE}; git reset -q --hard HEAD^", "echo staged >new; git add new"])
def test_a_linked_work_tree_does_not_come_back_without_its_objects(project, work):
    project.you(f"git worktree add -q --detach ../topic; cd ../topic; {work}")
    plan = project.confirm(project.offer("git worktree remove --force ../topic"))
    project.undo(project.undo(plan))
    project.you("git gc -q --prune=now")
    with pytest.raises(Conflict, match="pruned"):
        project.undo(plan)


def test_a_rewind_over_the_removal_of_one_work_tree_and_the_addition_of_another(project):
    project.you("git worktree add -q ../topic")
    plans = [project.confirm(project.offer(f"git worktree {job}")) for job in ("remove ../topic", "add -q ../other")]
    project.confirm(project.instance.approver("proposal.undo", ids=[plan["id"] for plan in plans]))
    assert project.you("cd ../topic; git status --porcelain --branch") == "## topic\n"


def test_a_clone_that_becomes_partial_needs_its_config(project):
    project.you(f"git config uploadpack.allowFilter true; git clone -q file://$PWD ../clone; {FIX}")
    project.top = project.instance.home / "clone"
    project.draft("git fetch -q --filter=blob:none")
    assert project.instance.settle(project.propose("--without", ".git/config"))["state"] == "stale"
    with pytest.raises(Conflict, match="needs all of its"):
        project.instance.decide(proposal := project.propose(), skip=indexes(proposal, ".git/config"))
    assert "partial clone" in project.undo(project.confirm(proposal))["summary"]
