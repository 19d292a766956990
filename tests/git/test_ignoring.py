"""What is briefed as ignored is what git ignores."""

import pytest

from sentinel.review.ignoring import WorkTrees

RULES = """\
*[_-.]bak
*.log
!keep.log
/top
build/
!build/back
deep/**/x
\\#hash
trailing\\\x20
[[:digit:]]*.tmp
only/*
!only/this
"""
NAMES = [
    *("a_bak", "a.bak", "a.log", "keep.log", "sub/keep.log", "sub/other.log", "top", "sub/top", "build/back", "#hash"),
    *(
        "sub/build",
        "deep/a/b/x",
        "trailing ",
        "1.tmp",
        "a.tmp",
        "only/this",
        "only/that",
        "own",
        "excluded",
        ":odd.log",
    ),
]


def test_the_rules_are_gits(project, monkeypatch):
    monkeypatch.setenv("HOME", str(project.instance.home))
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    for name in NAMES:
        (project.top / name).parent.mkdir(parents=True, exist_ok=True)
        (project.top / name).touch()
    (project.top / ".gitignore").write_text(RULES)
    project.you("echo '!other.log' >sub/.gitignore; mkdir -p .git/info; echo excluded >.git/info/exclude")
    project.you("echo own >~/rules; git config --global core.excludesFile '~/rules'")
    by_git = project.you("git ls-files -z --others --ignored --exclude-standard").split("\0")[:-1]
    found = WorkTrees().ignored({str(project.top / name): False for name in NAMES})
    assert len(by_git) > 8 and set(found) == {str(project.top / name) for name in by_git}


@pytest.mark.parametrize(
    ("setup", "folds"),
    [("true", True), ("git add -f .", False), ("rm -rf .git", False), ("echo '!*.js' >>.gitignore", False)],
)
def test_only_what_git_ignores_is_folded(project, setup, folds):
    project.you(f"echo '*.js' >.gitignore; for name in a b c d; do echo 1 >$name.js; done; {setup}")
    assert (
        "Ignored by git"
        in project.offer("touch e.js f.js; echo 2 | tee -a [a-d].js" if folds else "echo 2 | tee -a *.js")["summary"]
    ) == folds


def test_a_draft_cannot_bring_its_own_rule(project):
    assert "Ignored by git" not in project.offer("echo '*.js' >.gitignore; touch a.js b.js c.js d.js")["summary"]


def test_a_rule_that_takes_for_ever_holds_nothing_up(project):
    (project.top / ".gitignore").write_text("*a*a*a*a*a*a*a*a*a*a*b\n")
    assert "a" * 20 in project.offer(f"touch {'a' * 100}")["summary"]
