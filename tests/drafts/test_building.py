"""What a draft has built passes for up to date only if it is."""

import pytest

from tests.drafts.support import attempt, draft, propose, proposed, yours
from tests.sandbox.support import needs_sandbox
from tests.support.trees import plant

pytestmark = needs_sandbox
BUILD = "sleep .02; cp source out"
RULES = {
    "target": "out: source\n",
    "variable": "OUT := out\n$(OUT): \\\n  source\n",
    "pattern": "ou%: source.%\n",
}


@pytest.fixture
def project(project):
    plant(project.files, {"out": "older\n", "source": "old\n", "source.t": "", "Makefile": RULES["target"]})
    return project


def is_up_to_date(project):
    source, out = ((project.files / name).stat().st_mtime_ns for name in ("source", "out"))
    return out >= source


@pytest.mark.parametrize("rule", RULES)
def test_you_edit_a_source_while_the_proposal_waits(project, rule):
    plant(project.files, {"Makefile": RULES[rule]})
    proposal = proposed(project, BUILD)
    yours(project, "echo new >source")
    project.commit(proposal)
    assert not is_up_to_date(project)


def test_you_edit_a_source_of_a_binary_output_before_the_draft_is_proposed(project, begin):
    plant(project.files, {"Makefile": ""})
    name = begin("head -c 9 /dev/zero >out")
    yours(project, "echo new >source")
    draft(project, "sync", name)
    project.commit(propose(project, name))
    assert not is_up_to_date(project)


def test_a_build_that_has_seen_your_edit_is_up_to_date(project):
    attempt(project, BUILD, "--draft", "work")
    yours(project, "echo new >source")
    attempt(project, BUILD, "--draft", "work")
    project.commit(propose(project, "work"))
    assert is_up_to_date(project)


def test_a_source_lands_newer_than_what_you_built_meanwhile(project):
    proposal = proposed(project, "echo new >source")
    yours(project, "echo note >>a.txt; cp source out")
    project.commit(proposal)
    assert not is_up_to_date(project)


def test_a_skipped_target_stays_out_of_date(project):
    proposal = proposed(project, f"echo new >source; {BUILD}; sleep .02; echo 1 >later")
    project.commit(proposal, skip=[each["index"] for each in proposal["operations"] if each["path"].endswith("/out")])
    assert not is_up_to_date(project)
