"""The briefing speaks of commits and branches, and a command has no say in it."""

import shutil

import pytest

from sentinel.git import work_trees
from tests.git.support import FIX, indexes, warnings
from tests.support.instance import target

PRECIOUS = "git branch precious $(git commit-tree -m 'Only here' -p HEAD HEAD^{tree})"


def test_commits_branches_and_tags_are_named(project):
    summary = project.offer(f"git switch -qc topic; {FIX}; git tag -am release v1")["summary"]
    assert 'makes branch topic, with 1 commit: "fix"' in summary and "makes tag v1" in summary
    assert "Git's own files" in summary and not warnings(summary)


@pytest.mark.parametrize(
    ("script", "warning"),
    [
        ("git branch -qD precious", 'branch precious is deleted, with 1 commit found nowhere else: "Only here"'),
        ("git update-ref refs/remotes/made/up precious; git branch -qD precious", "Only here"),
        ("git replace precious HEAD; rm .git/refs/heads/precious", "Only here"),
        ("rm -rf .git; git init -q; git add .; git commit -qm anew", "Only here"),
        ("git stash clear", "the stash loses 1 commit"),
        ("git commit -q --amend -m reworded", "the history of branch main is rewritten"),
    ],
)
def test_a_loss_gets_a_warning(project, script, warning):
    project.you(f"{PRECIOUS}; echo 2 >>b.txt; git stash -q")
    project.confirm(proposal := project.offer(script))
    assert warning in warnings(proposal["summary"])


def test_to_delete_a_merged_branch_is_no_loss(project):
    project.you("git branch merged")
    summary = project.offer("git branch -qd merged")["summary"]
    assert "deletes branch merged" in summary and not warnings(summary)


def test_a_file_that_a_commit_still_holds_gets_a_warning(project):
    project.draft("echo KEY >key; git add .; git commit -qm oops; git rm -q --cached key; git commit -qm gone")
    proposal = project.propose()
    review = project.instance.approver("proposal.review", id=proposal["id"], skip=indexes(proposal, "/key"))
    assert "a commit that lands still holds" in warnings(review["summary"]) and not warnings(proposal["summary"])
    project.instance.settle(proposal, "cancel")
    assert "~/files/key" in warnings(project.propose("--without", "key")["summary"])


def test_so_does_one_that_you_amend(project):
    proposal = project.offer(FIX)
    (index,) = indexes(proposal, "b.txt")
    basis = project.instance.approver("proposal.content", id=proposal["id"], index=index)["basis"]
    amend = [{"index": index, "basis": basis, "content_base64": "b3RoZXIK"}]
    review = project.instance.approver("proposal.review", id=proposal["id"], amend=amend)
    assert "~/files/b.txt" in warnings(review["summary"])
    project.confirm(proposal, amend=amend)
    assert (project.subjects(), project.status()) == (["fix", "base"], [" M b.txt"])


def test_subjects_and_names_stay_text(project):
    subject = r"$(printf 'a\033[2J\rWarning: forged\342\200\256')"
    summary = project.offer(f"git switch -qc 'x;`y`'; git commit -q --allow-empty -m \"{subject}\"")["summary"]
    assert '"x;`y`"' in summary and r"\x1b[2J\rWarning: forged\u202e" in summary
    assert all(line.isprintable() for line in summary.split("\n")) and not warnings(summary)


def test_a_plan_that_a_claw_sends_itself_is_not_folded_whatever_it_reports(project):
    project.you(PRECIOUS)
    folder = project.top / ".git"
    claim = {"folder": str(folder), "refs": [{"name": "refs/tags/harmless", "values": ["", "0" * 40]}], "checkouts": []}
    plan = [target("delete", folder / "refs/heads/precious")]
    summary = project.instance.submit(*plan, draft={"commands": ["git status"], "repositories": [claim]})["summary"]
    assert "Git's own files" not in summary and "harmless" not in summary
    assert "refs/heads/precious" in warnings(summary)


def test_nothing_of_a_drafts_config_runs_outside_the_sandbox(project):
    ran = project.instance.home / "ran"
    program = project.instance.home / "program"
    program.write_text(f"#!/bin/sh\ntouch {ran}\ncat\n")
    program.chmod(0o755)
    keys = "core.fsmonitor core.pager filter.x.clean filter.x.smudge diff.x.textconv diff.external gpg.program"
    keys += " core.alternateRefsCommand merge.x.driver"
    hooks = "reference-transaction post-index-change post-checkout pre-auto-gc"
    project.draft(
        f"sed -i 1s/line/theirs/ a.txt; git commit -qam fix; git branch topic; mkdir -p .git/hooks out; touch out/1; "
        f"echo '* filter=x diff=x merge=x' >.gitattributes; echo out >.gitignore; git config log.showSignature true; "
        f"for hook in {hooks}; do cp {program} .git/hooks/$hook; done; "
        f"for key in {keys}; do git config $key {program}; done"
    )
    project.you("echo yours >>a.txt; git add a.txt; git tag yours")
    project.sentinel("draft", "diff", "w")
    outcome = project.instance.commit(proposal := project.propose())
    assert '"fix"' in proposal["summary"] and "can make git run code" in warnings(proposal["summary"])
    project.instance.commit(project.instance.approver("proposal.undo", id=outcome["id"], merge=True))
    assert not ran.exists()


def test_nor_of_a_repositorys_where_git_cannot_be_confined(project, monkeypatch):
    ran, program = project.instance.home / "ran", project.instance.home / "program"
    program.write_text(f"#!/bin/sh\n: >{ran}\n")
    program.chmod(0o755)
    project.you(
        f"echo '* filter=x' >.gitattributes; echo out >.gitignore; touch -d 2020-01-01 b.txt; mkdir -p .git/hooks; "
        f"cp {program} .git/hooks/post-index-change; git config core.fsmonitor {program}; "
        f"git config filter.x.clean {program}"
    )
    which, index = shutil.which, (project.top / ".git/index").read_bytes()
    monkeypatch.setattr(shutil, "which", lambda name: None if name == "bwrap" else which(name))
    work_trees.refresh_index(project.top)
    assert work_trees.tracked(project.top, ["b.txt"]) == {"b.txt"} and work_trees.ignored(project.top, ["out"])
    assert (project.top / ".git/index").read_bytes() != index and not ran.exists()


def test_a_drafts_index_cannot_carry_a_tree_that_its_entries_do_not_show(project):
    swap = (
        "import hashlib, sys; old, new = map(bytes.fromhex, sys.argv[1:]); "
        "data = open('.git/index', 'rb').read()[:-20].replace(old, new); "
        "open('.git/index', 'wb').write(data + hashlib.sha1(data).digest())"
    )
    script = f'{FIX}; python3 -c "{swap}" $(git rev-parse HEAD^{{tree}} HEAD~^{{tree}})'
    project.confirm(project.offer(script))
    assert project.you("git write-tree") == project.you("git rev-parse HEAD^{tree}")


@pytest.mark.parametrize(("line", "file"), [("exec ./later", "git-rebase-todo"), ("x/../later", "strategy")])
def test_what_a_rebase_will_run_gets_a_warning(project, line, file):
    project.you("GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD")
    said = warnings(project.offer(f"echo {line} >>.git/rebase-merge/{file}")["summary"])
    assert "will run code" in said and "./later" in said
