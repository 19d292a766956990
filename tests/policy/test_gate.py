"""The permission gate."""

import os
from functools import partial
from pathlib import Path

import pytest

from sentinel.protocol.locations import AREA_NAME
from sentinel_client.sdk import blocking
from tests.daemon.peer import refusal
from tests.support.instance import target
from tests.support.trees import plant

ROOTED = "[claws.tidy]\nroots = ['~/files/docs']\n"


@pytest.fixture
def gate(shared):
    plant(shared.files, {"docs/a": "1", "docs/repo/.git/HEAD": "2", "docs2/a": "3", "private/key": "4"})
    (shared.files / "docs/way-out").symlink_to("../private")
    (shared.files / "docs/key-link").symlink_to("../private/key")
    (shared.files / "way-in").symlink_to("docs")
    return shared


def named(each):
    return " ".join(map(ascii, each.values())) if isinstance(each, dict) else None


@pytest.mark.parametrize(
    "outside",
    [
        target("delete", "private/key"),
        target("delete", "private/missing"),
        target("delete", "docs2/a"),
        target("delete", "docs/../private/key"),
        target("delete", "docs/way-out/key"),
        target("write", "docs/key-link", content=""),
        target("chmod", "docs/key-link", mode="777"),
        target("copy", "private/key", "docs/key"),
        target("move", "docs/a", "docs/way-out/"),
        target("move", "docs/missing", "private/a"),
        target("copy", "docs/a", "private/key"),
    ],
    ids=named,
)
def test_outside_the_roots(gate, outside):
    gate.configure(ROOTED)
    refused = refusal(-32003, gate.claw, "proposal.preview", plan=gate.plan(target("delete", "docs/gone"), outside))
    assert "claws.tidy.roots" in refused.message and [each["index"] for each in refused.problems] == [1]
    record = gate.trail()[-1]
    assert (record["event"], record["claw_id"], record["message"]) == ("refusal", "tidy", refused.message)


def test_a_link_that_the_plan_makes_is_followed_too(gate):
    gate.configure(ROOTED)
    refusal(-32003, gate.submit, target("symlink", "docs/new", target="../private"), target("delete", "docs/new/key"))


def test_inside_the_roots(gate):
    gate.configure("[claws.tidy]\nroots = ['~/files/way-in/']")
    gate.apply(target("delete", "docs/way-out"), target("move", "way-in/a", "docs/b"))


@pytest.mark.parametrize(
    ("pattern", "denied"),
    [
        ("**/.git/**", target("write", "docs/repo/.git/HEAD", content="")),
        ("**/.git/**", target("delete", "docs")),
        ("**/.git/**", target("move", "docs/repo", "elsewhere")),
        ("**/.git/**", target("copy", "docs/repo", "elsewhere")),
        ("**/.git/**", target("create", "new\nline/\udcff/.git/hooks/\n")),
        ("**/.git/**", target("move", "private", "docs2/.git")),
        (".git/", target("delete", "docs/repo/.git/HEAD")),
        ("*.{pem,key}", target("create", ".hidden/.a.pem")),
        ("{~/files/private,~/files/docs2}", target("delete", "docs2/a")),
        ("~/files/private", target("write", "docs/key-link", content="")),
        ("~/files//./private/", target("delete", "private/key")),
        ("~/files/way-in/*", target("delete", "docs/a")),
        ("~/files/new/key", target("move", "private", "new")),
        ("docs/repo", target("delete", "docs/repo/.git")),
        ("/", target("delete", "docs/a")),
        ("/**", target("delete", "docs/a")),
        ("**", target("delete", "docs/a")),
    ],
    ids=named,
)
def test_deny_patterns(gate, pattern, denied):
    gate.configure(f"[claws.tidy]\ndeny = ['{pattern}']")
    assert f'"{pattern}" in claws.tidy.deny' in refusal(-32003, gate.submit, denied).message


def test_a_pattern_denies_no_more_than_it_names(gate):
    gate.configure("[claws.tidy]\ndeny = ['**/.git/**', '~/files/private']")
    gate.apply(
        target("create", "docs/repo/.gitignore"), target("create", "private2/a"), target("delete", "docs/way-out")
    )


def test_actions(gate):
    gate.configure(ROOTED + "actions = ['Rename', 'import']")
    moved = gate.apply(target("move", "docs/a", "docs/b"))
    gate.submit(target("import", "vault://is/judged/by/its/action/only"))
    gate.undo(moved)
    for other in [target("delete", "docs/a"), *(target(verb, "x", executor="claw") for verb in ("delete", "undo"))]:
        assert "claws.tidy.actions" in refusal(-32003, gate.submit, other).message


@pytest.mark.parametrize(
    "settings", ["[claws]", "[claws.other]", "[claws.tidy]\nroots = []", "[claws.tidy]\nactions = []"]
)
def test_what_is_not_listed_is_not_permitted(gate, settings):
    gate.configure(settings)
    refusal(-32003, gate.submit, target("mkdir", "d"))
    refusal(-32003, gate.approver, "proposal.submit", plan=gate.plan(target("mkdir", "d"), claw_id="sentinel"))


def test_the_gate_judges_again_before_the_plan_runs(gate):
    proposal = gate.submit(target("delete", "private/key"))
    gate.configure(ROOTED)
    outcome = gate.settle(proposal)
    assert outcome["state"] == "stale" and "roots" in outcome["reason"] and (gate.files / "private/key").exists()
    assert [each["event"] for each in gate.trail()[-2:]] == ["refusal", "outcome"]


def test_an_undo_is_judged_on_the_users_paths_and_a_purge_not_at_all(gate):
    deleted = gate.apply(target("delete", "private/key"))
    gate.configure(ROOTED)
    refusal(-32003, gate.claw, "proposal.undo", id=deleted["id"])
    gate.commit(gate.approver("sentinel.purge", ids=[deleted["id"]]), irreversible_phrase="delete permanently")


def test_mutation_default_approves_new_things_unasked(gate):
    gate.configure(ROOTED + "mutation_default = true")
    done = gate.wait(gate.submit(target("mkdir", "docs/d"), target("write", "docs/d/new", content="")))
    decision = gate.trail()[-2]
    assert (done["state"], decision["verdict"], decision["reason"]) == ("committed", "APPROVED", "mutation_default")
    assert gate.claw("proposal.undo", id=done["id"])["state"] == "pending"


@pytest.mark.parametrize(
    "other",
    [
        target("write", "docs/a", content=""),
        target("append", "docs/a", content="x"),
        target("copy", "docs/repo/.git/HEAD", "docs/a", overwrite=True),
        target("move", "docs/a", "docs/b"),
        target("symlink", "docs/link", target="a"),
        target("create", "docs/b", reversible=False),
        target("create", "docs/b", executor="claw"),
    ],
    ids=named,
)
def test_mutation_default_covers_nothing_else(gate, other):
    gate.configure(ROOTED + "mutation_default = true")
    assert gate.submit(target("mkdir", "docs/d"), other)["state"] == "pending"


@pytest.mark.parametrize(
    "own",
    [
        target("write", "~/.starlight/config/sentinel.toml", content=""),
        target("symlink", "~/.starlight/config", target="../files"),
        target("append", "~/.starlight/logs/mutation-approval.jsonl", content="x"),
        target("delete", "~/.starlight/logs/mutation-rollback.jsonl"),
        target("copy", "~/.starlight/sentinel/store.db", "copy"),
        target("copy", "~/.starlight/logs", "copy"),
        target("chmod", "~/.starlight/sentinel", mode="777"),
        target("move", "~/.starlight", "elsewhere"),
        target("move", "docs/a", "~/.starlight/sentinel/"),
        target("delete", "~"),
        target("create", f"{AREA_NAME}/a"),
        target("write", "to-the-trail", content=""),
    ],
    ids=named,
)
def test_sentinels_own_files_are_no_target(gate, own):
    (gate.files / "to-the-trail").symlink_to(gate.places.audit_log)
    assert "Sentinel's own" in refusal(-32003, gate.submit, own).message


def test_the_rest_of_its_home_is_a_target(gate):
    gate.apply(*(target("create", f"~/.starlight/{name}") for name in ("vaults/a", "config/b", "logs/c", "sentinel2")))


def test_a_confined_socket_is_bound_to_one_claw(sentinel):
    sentinel.configure(ROOTED + "[claws.other]")
    refusal(-32003, sentinel.approver, "claw.confine", claw_id="stranger")
    confinement = sentinel.approver("claw.confine", claw_id="tidy")
    assert confinement["roots"] == [f"{sentinel.files}/docs"] and str(sentinel.places.private) in confinement["hidden"]
    assert os.listdir(confinement["socket_folder"]) == ["claw.sock"]
    confined = partial(blocking.call, Path(confinement["socket_folder"], "claw.sock"))
    others = sentinel.submit(target("mkdir", "d"), claw_id="other")
    sentinel.restart()

    refusal(-32003, confined, "proposal.submit", plan=sentinel.plan(target("mkdir", "d"), claw_id="other"))
    for method in ("proposal.get", "proposal.wait", "proposal.withdraw", "proposal.undo"):
        refusal(-32001, confined, method, id=others["id"])
    refusal(-32001, confined, "proposal.report", id=others["id"], results=[])
    refusal(-32601, confined, "proposal.list")
    own = confined("proposal.submit", plan=sentinel.plan(target("mkdir", "docs")))
    assert own["confined"] and "confined by" in own["summary"] and not others["confined"]
