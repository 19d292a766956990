"""A draft's work lands in a repository beside yours."""

import pytest

from sentinel.protocol.errors import Conflict
from tests.git.support import FIX, MINE, indexes, warnings


def objects(project):
    return {path for path in (project.top / ".git/objects").rglob("*") if path.is_file()}


def test_a_commit_lands_with_its_log_and_a_fresh_index(project):
    project.confirm(proposal := project.offer(FIX))
    assert 'branch main gains 1 commit: "fix"' in proposal["summary"] and not warnings(proposal["summary"])
    project.you("git diff-files --quiet; git diff-index --quiet HEAD")  # neither refreshes
    assert "commit: fix" in project.you("git reflog -1")


def test_looking_is_no_change(project):
    assert not project.offer("sleep 0.02; git update-index --really-refresh; git status; git log; git diff")
    project.draft("git status")
    assert not project.propose()


def test_your_fetch_tag_and_gc_are_no_conflict(project):
    project.you(
        "git clone -q . ../origin; git remote add origin ../origin; git -C ../origin commit -qm far --allow-empty"
    )
    project.draft(f"{FIX}; git tag theirs; git branch topic; git pack-refs --all")
    project.you("git fetch -q; git tag yours; git gc -q")
    assert not warnings(project.land())
    assert project.you("git tag").split() == ["theirs", "yours"] and project.branches() == ["main", "topic"]
    assert (project.subjects(), project.subjects("origin/main")) == (["fix", "base"], ["far", "base"])


@pytest.mark.parametrize("kept", [False, True])
def test_a_clean_up_is_left_out(project, kept):
    before, script = objects(project), f"{FIX}; git gc -q --prune=now"
    if kept:
        project.draft(script)
    project.confirm(proposal := project.propose() if kept else project.offer(script))
    assert "clean-up" in proposal["summary"] and before < objects(project) and project.subjects() == ["fix", "base"]


def test_when_you_both_commit_the_drafts_go_to_a_side_branch_round_after_round(project):
    project.draft(f"mkdir new; touch new/file; git add new; {FIX}; echo loose >loose.txt; git init -q ../later")
    project.you(MINE)
    assert "git merge sentinel/w" in project.land("--without", str(project.instance.home / "later"))
    assert (project.subjects(), project.status()) == (["mine", "base"], ["?? loose.txt"])
    assert not (project.top / "new").exists()
    project.draft("echo again >>b.txt; git commit -qam again; rm -rf ../later")
    project.land()
    assert project.branches() == ["main", "sentinel/w"] and project.subjects("sentinel/w") == ["again", "fix", "base"]
    project.you("git merge -q --no-edit sentinel/w")
    assert (project.top / "b.txt").read_text() == "beta\nfix\nagain\n"


def test_what_you_staged_stays_staged_also_in_a_file_that_the_draft_commits(project):
    project.draft("sed -i 1s/line/theirs/ a.txt; git commit -qam fix")
    project.you("echo yours >>a.txt; echo new >new.txt; git add .; echo later >later.txt; git add -N later.txt")
    project.land()
    assert project.status() == ["M  a.txt", " A later.txt", "A  new.txt"]
    assert project.you("git diff --cached --numstat a.txt").split() == ["1", "0", "a.txt"]


def test_what_you_unstaged_and_the_draft_committed_is_not_staged_as_a_revert(project):
    project.you("echo new >new.txt; git add new.txt")
    project.draft("git commit -qm new")
    project.you("git reset -q")
    project.land()
    assert (project.subjects(), project.status()) == (["new", "base"], [])


def test_a_tag_that_stays_out_is_named_although_nothing_of_gits_lands(project):
    project.draft("git tag v1; touch new.txt")
    project.you(f"{MINE}; git tag v1")
    assert "tag v1" in warnings(project.land())


def test_two_stashes_cannot_be_merged(project):
    project.draft(f"{FIX}; git tag theirs; echo theirs >>a.txt; git stash -q")
    project.you("echo yours >>mine.txt; git stash -q")
    assert "both changed the stash" in warnings(project.land())
    assert project.subjects() == ["base"] and not project.you("git tag") and not project.status()
    assert project.subjects("sentinel/w") == ["fix", "base"] and "yours" in project.you("git stash show -p")
    assert "theirs" in project.you("git show sentinel/w-stash:a.txt")


def test_a_merge_that_is_under_way_lands_as_that(project):
    project.you("git switch -qc other; echo other >b.txt; git commit -qam other; git switch -q main; " + FIX)
    project.confirm(proposal := project.offer("git merge -q other || true"))
    assert "leaves a merge under way" in proposal["summary"] and project.status() == ["UU b.txt"]
    project.confirm(project.offer("echo both >b.txt; git commit -qam merged"))
    assert not project.status() and not (project.top / ".git/MERGE_HEAD").exists()


def test_no_lock_or_temporary_file_lands(project):
    litter = "index.lock refs/heads/main.lock config.lock objects/tmp_obj_1 objects/pack/tmp_pack_1 gc.pid"
    project.confirm(project.offer(f"{FIX}; cd .git; touch {litter}"))
    assert project.subjects() == ["fix", "base"]
    assert not [name for name in litter.split() if (project.top / ".git" / name).exists()]


def test_no_ref_lands_without_its_objects_or_its_index(project):
    proposal = project.offer(FIX)
    for part in (".git/objects/", ".git/index"):
        with pytest.raises(Conflict, match="needs all of its"):
            project.instance.decide(proposal, skip=indexes(proposal, part)[:1])
    project.confirm(proposal, skip=indexes(proposal, ".git/"))
    assert (project.subjects(), project.status()) == (["base"], [" M b.txt"])


def test_to_leave_out_some_of_gits_files_is_to_leave_out_all(project):
    project.draft(FIX)
    project.land("--without", ".git/objects")
    assert (project.subjects(), project.status()) == (["base"], [" M b.txt"])
    project.land()
    assert (project.subjects(), project.status()) == (["fix", "base"], [])


def test_a_commit_whose_objects_are_missing_does_not_land(project):
    lose = "rm -f .git/objects/$(git rev-parse HEAD:b.txt | sed 's|..|&/|')"
    project.confirm(proposal := project.offer(f"{FIX}; {lose}"))
    assert "missing or damaged" in warnings(proposal["summary"]) and project.subjects() == ["base"]


@pytest.mark.parametrize("split", ["true", "false"])
def test_git_status_before_the_confirmation_is_no_change(project, split):
    project.you(f"git config core.splitIndex {split}; git config splitIndex.sharedIndexExpire now; git reset -q")
    proposal, index = project.offer(FIX), project.top / ".git/index"
    before = index.read_bytes()
    project.you("touch -d 2020-01-01 mine.txt; git status")
    assert index.read_bytes() != before
    project.confirm(proposal)
    assert (project.subjects(), project.status()) == (["fix", "base"], [])


def test_git_gc_before_the_confirmation_is_no_change(project):
    project.you("git switch -qc topic/one; git commit -q --allow-empty -m lost; git reset -q HEAD^")
    project.you("chmod 660 .git/refs/heads/topic/one")
    project.you("for n in $(seq 0 255); do printf '.git/objects/%02x\\n' $n; done | xargs mkdir -p")
    collect = "git -c gc.reflogExpireUnreachable=now gc -q --prune=now"
    proposal = project.offer(FIX)
    project.you(collect)
    plan = project.confirm(proposal)
    assert (project.subjects(), project.status()) == (["fix", "base"], [])
    assert "lost" not in project.you("git log -g --format=%s")
    assert (project.top / ".git/refs/heads/topic/one").stat().st_mode & 0o777 == 0o660
    undo = project.instance.approver("proposal.undo", id=plan["id"])
    project.you(collect)
    project.confirm(undo)
    assert (project.subjects(), project.status()) == (["base"], [])


def test_a_commit_before_the_confirmation_is_not_overwritten(project):
    proposal = project.offer(FIX)
    project.you("git commit -q --allow-empty -m mine; git gc -q")
    assert project.instance.settle(proposal)["state"] == "stale"
    assert project.subjects() == ["mine", "base"]


@pytest.mark.parametrize(
    "meanwhile",
    [
        "echo more >>mine.txt; git add mine.txt",
        "git branch new old; git pack-refs --all",
        "git branch -qD old; git reflog expire --expire=now --all; git prune --expire=now",
        "touch .git/index.lock",
    ],
)
def test_other_changes_before_the_confirmation_make_it_stale(project, meanwhile):
    project.you("git branch old $(git commit-tree -m old HEAD^{tree}); git pack-refs --all")
    proposal = project.offer("git branch new $(git commit-tree -m new -p old HEAD^{tree}); git rm -q --cached a.txt")
    project.you(meanwhile)
    assert project.instance.settle(proposal)["state"] == "stale"
    project.require_sound()


def test_a_checkout_from_a_subfolder_lands_whole(project):
    project.you("mkdir sub; echo c >sub/c; git add .; git commit -qm c; git switch -qc other")
    project.you("echo other | tee b.txt >sub/c; git commit -qam other; git switch -q main")
    top, project.top = project.top, project.top / "sub"
    project.confirm(proposal := project.offer("git checkout -q other"))
    assert "checks out branch other" in proposal["summary"]
    assert (top / "b.txt").read_text() == "other\n" and not project.status()
    assert project.you("git switch -q -; git branch --show-current") == "main\n"


def test_a_repository_elsewhere_in_the_home_is_merged_too(project):
    project.you("git clone -q . ../other")
    project.draft(f"cd ../other; {FIX}")
    project.you(f"cd ../other; {MINE}")
    project.draft("true")
    project.land()
    project.top = project.instance.home / "other"
    project.require_sound()
    assert (project.subjects(), project.subjects("sentinel/w")) == (["mine", "base"], ["fix", "base"])


def test_a_whole_repository_is_deleted_with_its_warning(project):
    project.draft("rm -rf .git")
    project.you("touch mine.txt; git status; git gc -q")
    assert "repository" in warnings(project.land())
    assert not (project.top / ".git").exists()


def test_one_in_which_you_have_worked_since_stays_whole(project):
    project.draft("rm -rf .git; echo new >new.txt")
    project.you(MINE)
    assert "you have changed it since" in warnings(project.land())
    project.draft("test ! -e .git")
    assert not project.propose() and project.subjects() == ["mine", "base"]
    project.require_sound()


@pytest.mark.parametrize("kept", [False, True])
def test_a_repository_that_is_moved_and_changed_is_still_briefed(project, kept):
    project.you("git clone -q . inner; cd inner; git branch precious $(git commit-tree -m only HEAD^{tree})")
    script = "mv inner moved; git -C moved branch -qD precious"
    if kept:
        project.draft(script)
    project.confirm(proposal := project.propose() if kept else project.offer(script))
    assert "precious" in warnings(proposal["summary"]) and not (project.top / "inner").exists()
    project.require_sound(project.top / "moved")


def test_your_commit_goes_along_with_a_repository_that_is_only_moved(project):
    project.you("git clone -q . inner")
    project.draft("mv inner moved; git -C moved status")
    project.you(f"cd inner; {MINE}")
    project.land()
    project.top /= "moved"
    project.require_sound()
    assert (project.subjects(), project.status()) == (["mine", "base"], [])


def test_skipping_gits_files_leaves_their_times(project):
    proposal = project.offer(f"git switch -qc topic; {FIX}")
    before = (project.top / ".git/HEAD").stat().st_mtime_ns
    project.confirm(proposal, skip=indexes(proposal, "/.git/"))
    assert (project.top / ".git/HEAD").stat().st_mtime_ns == before


def logs(project, *names):
    """The subjects in each of these work trees, once it has been found sound and clean."""
    script = "git fsck --no-dangling --no-progress; git status -suno; git log --format=%s"
    return [" ".join(project.you(script, project.top / name).split()) for name in names]


@pytest.mark.parametrize(
    ("script", "expected"),
    [
        ("mv one old; git clone -q two one", {"old": "one base", "one": "two base"}),
        ("mv one old; rm -rf old/.git; git clone -q two one", {"one": "two base"}),
        ("cd one; mv .git ../old; git init -q; git add .; git commit -qm new", {"one": "new"}),
        ("mv one old; mv two one; mv old two", {"one": "two base", "two": "one base"}),
        ("mv one new; cd new; rm -rf .git; git init -q; git add .; git commit -qm new", {"new": "new"}),
        ("rm -rf one; mv two one", {"one": "two base"}),
        ("cd one; git init -q --separate-git-dir ../apart", {"one": "one base"}),
    ],
)
def test_something_else_takes_the_place_of_a_repository(project, script, expected):
    project.you("for name in one two; do git clone -q . $name; git -C $name commit -qm $name --allow-empty; done")
    plan = project.confirm(proposal := project.offer(script))
    assert "no change to the repository" not in proposal["summary"]
    assert logs(project, *expected) == [*expected.values()]
    project.undo(plan)
    assert logs(project, "one", "two") == ["one base", "two base"]


def test_a_deleted_repository_is_not_taken_for_a_new_one_that_looks_like_it(project):
    project.you("git clone -q . one; git -C one commit -qm one --allow-empty")
    plan = project.confirm(project.offer("cp -a one two; git -C two reset -q HEAD^; rm -rf one"))
    assert "deleted with its history" in warnings(plan["summary"]) and logs(project, "two") == ["base"]
    project.undo(plan)
    assert logs(project, "one") == ["one base"]


@pytest.mark.parametrize(("meanwhile", "options"), [(MINE, ()), ("true", ("--without", "old/.git"))])
def test_if_its_move_stays_out_so_does_what_took_its_place(project, meanwhile, options):
    project.you("git clone -q . one")
    project.draft("mv one old; git init -q one; touch new.txt")
    project.you(f"cd one; {meanwhile}")
    before = logs(project, "one")
    project.land(*options)
    assert logs(project, "one") == before and project.status() == ["?? new.txt", "?? one/"]


def test_a_branch_that_you_are_rebasing_stays(project):
    project.draft(FIX)
    project.you("GIT_SEQUENCE_EDITOR='sed -i 1ibreak' git rebase -qi HEAD")
    assert "git merge sentinel/w" in project.land()
    project.you("git rebase --abort")
    assert (project.subjects(), project.subjects("--branches")) == (["base"], ["fix", "base"])


@pytest.mark.parametrize(
    ("script", "meanwhile"),
    [
        ("git branch -qD old", "git branch -qD twin"),
        ("git tag -am kept kept old", "git branch -qD old twin; git prune --expire=now"),
    ],
)
def test_commits_that_you_drop_before_the_confirmation_make_it_stale(project, script, meanwhile):
    project.you("git branch old $(git commit-tree -m old HEAD^{tree}); git branch twin old")
    proposal = project.offer(script)
    project.you(meanwhile)
    assert not warnings(proposal["summary"]) and project.instance.settle(proposal)["state"] == "stale"


@pytest.mark.parametrize("keep", ["git tag -am kept kept old", "git merge -q --no-ff --no-edit old"])
def test_a_deleted_branch_may_be_kept_by_what_is_new(project, keep):
    project.you("git branch old $(git commit-tree -m old -p HEAD HEAD^{tree})")
    assert not warnings(project.confirm(project.offer(f"{keep}; git branch -qD old"))["summary"])
