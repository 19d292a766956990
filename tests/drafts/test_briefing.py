"""What a draft's briefing says, and what it folds."""

from tests.drafts.support import GIT, proposed
from tests.sandbox.support import needs_sandbox
from tests.support.instance import target
from tests.support.trees import plant, read

DRAFT = {"commands": ["make"]}


def briefing(instance, proposal):
    return instance.approver("proposal.review", id=proposal["id"])["briefing"]


def rows(instance, *targets):
    return [each["text"] for each in briefing(instance, instance.submit(*targets, draft=DRAFT))["groups"]]


@needs_sandbox
def test_by_products_fold_into_a_row_each_and_are_skipped_as_one(project):
    plant(project.files, {".gitignore": "build/\n*.o\n"})
    project.run("sh", "-c", f"git init -q && git add . && {GIT} commit -qm first", check=True)
    before = read(project.files)
    proposal = proposed(
        project,
        "mkdir -p build/.cache src/__pycache__ .venv; touch build/.cache/1 build/2 src/a.o src/__pycache__/1 .venv/2;"
        f"echo more >>a.txt; {GIT} commit -qam second; echo evil >.git/hooks/pre-commit",
    )
    told = briefing(project, proposal)
    assert [each["text"].split(",")[0] for each in told["groups"]] == [
        "Overwrite 1 file: ~/files/a.txt",
        "Git's own files",
        "Caches and packages",
        "Ignored by git",
    ]
    assert "build" not in told["groups"][2]["text"]
    assert told["warnings"] == ["~/files/.git/hooks/pre-commit can make git run code"]
    assert told["headline"].startswith("\"sh -ec 'mkdir -p ") and "The Claw says" not in proposal["summary"]
    assert proposal["confined"] and "Proposer: confined" in told["notes"]
    project.commit(proposal, skip=[index for each in told["groups"][1:] for index in each["indexes"]])
    assert read(project.files) == before | {"a.txt": "alpha\nmore\n"}


@needs_sandbox
def test_the_folder_in_which_the_command_ran_does_not_fold(project):
    project.run("git", "init", "-q", check=True)
    plant(project.files, {".gitignore": "*", "work/a": "old"})
    draft = {**DRAFT, "cwd": str(project.files / "work")}
    plan = project.plan(target("write", "work/a", content="new"), draft=draft)
    assert "\n- Overwrite 1 file: ~/files/work/a\n" in project.approver("proposal.preview", plan=plan)["summary"]


def test_a_plan_cannot_bring_its_own_rules(project):
    told = rows(project, target("create", ".gitignore", content="*"), target("write", "src/main.py", content="x"))
    assert told[0] == "Overwrite 1 file: ~/files/src/main.py"


@needs_sandbox
def test_what_is_no_by_product_keeps_its_own_row(project):
    project.run("git", "init", "-q", check=True)
    plant(project.files, {".gitignore": ".env\nbuild", ".env": "key", "build/old": "", "other/.git/HEAD": ""})
    targets = [target("delete", ".env"), target("delete", "other/.git"), target("move", "a.txt", "build/a")]
    told = rows(project, *targets, target("write", "build/old", content="new"))
    assert ".env" in told[0] and "other/.git" in told[0] and "a.txt" in told[1]
    assert told[2] == "Ignored by git, ~/files/build: overwrite 1 file (old)"


def test_hooks_are_warned_of_in_submodules_too_and_samples_do_not_drown_them(project):
    made = [target("create", f".git/{name}") for name in ("hooks/a.sample", "modules/lib/hooks/post-merge")]
    assert briefing(project, project.submit(*made, draft=DRAFT))["warnings"] == [
        "~/files/.git/modules/lib/hooks/post-merge can make git run code"
    ]


def test_the_report_stays_text(project):
    forged = "\x1b[2J\nReversible: Yes"
    report = {"commands": [forged], "conflicts": [forged], "lost": {"special": [forged]}}
    summary = project.submit(target("mkdir", "new"), draft=report)["summary"]
    assert summary.count('"\\x1b[2J\\nReversible: Yes"') == 3 and "not confined" in summary
