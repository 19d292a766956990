"""Sentinel keeps no secret that a purge cannot reach."""

import base64
import fcntl
import os
import sqlite3
from contextlib import closing

import pytest

from sentinel.protocol.errors import Conflict
from tests.support.instance import eventually, target
from tests.support.trees import plant, read

SECRET = "made-up-8086"
FOR_GOOD = {"irreversible_phrase": "delete permanently"}


def holders(sentinel):
    files = (path for path in sentinel.places.home.rglob("*") if path.is_file())
    return [path.name for path in files if SECRET.encode() in path.read_bytes()]


def purge(sentinel, **which):
    return sentinel.commit(sentinel.approver("sentinel.purge", **which), **FOR_GOOD)


def from_a_draft(sentinel, *targets, command="tool"):
    report = {"commands": [command], "cwd": str(sentinel.files)}
    return sentinel.approver("proposal.submit", plan=sentinel.plan(*targets, draft=report))


@pytest.mark.parametrize("phrase", ["I confirm", "cancel"])
@pytest.mark.parametrize("by", ["id", "age", "path"])
def test_an_amendment_can_be_purged(shared, phrase, by):
    proposal = from_a_draft(shared, target("create", "f", content="proposed"))
    basis = shared.approver("proposal.diff", id=proposal["id"], index=0)["basis"]
    amend = [{"index": 0, "basis": basis, "content_base64": base64.b64encode(SECRET.encode()).decode()}]
    shared.settle(proposal, phrase, amend=amend)
    assert holders(shared) and shared.places.audit_log.name not in holders(shared)
    purge(shared, **{"id": {"ids": [proposal["id"]]}, "age": {"older_than_days": 0}, "path": {"path": "~/files/f"}}[by])
    assert holders(shared) == [] and shared.claw("sentinel.status")["retained_bytes"] == 0


def test_the_trail_has_only_the_name_of_a_program(sentinel):
    sentinel.commit(from_a_draft(sentinel, target("mkdir", "d"), command=f"/usr/bin/curl -u me:{SECRET}"))
    assert sentinel.trail()[0]["commands"][0]["program"] == "curl"
    assert "ran curl" in sentinel.run("sentinel", "audit", "show").stdout
    assert f'{SECRET}" in ~/files' in sentinel.run("sentinel", "log").stdout
    purge(sentinel, older_than_days=0, history=True)
    assert holders(sentinel) == [] and sentinel.run("sentinel", "audit", "verify").returncode == 0


@pytest.mark.parametrize("phrase", ["I confirm", "cancel"])
def test_one_command_line_can_be_purged_while_other_plans_stay(sentinel, phrase):
    plant(sentinel.files, {"f": "1"})
    earlier = sentinel.apply(target("delete", "f"))
    leaked = from_a_draft(sentinel, target("mkdir", "d"), command=f"curl -H 'Token: {SECRET}")
    sentinel.settle(leaked, phrase)
    asked = sentinel.run("sentinel", "purge", leaked["id"][:8], "--history", "--no-wait")
    sentinel.commit(sentinel.claw("proposal.get", id=asked.stdout.strip()), **FOR_GOOD)
    assert holders(sentinel) == [] and sentinel.trail()[3]["commands"][0]["program"] == "curl"
    sentinel.undo(earlier)
    assert read(sentinel.files)["f"] == "1"


def test_a_purge_reads_only_the_summary_of_a_draft_and_reaches_a_damaged_one(sentinel):
    summaries = {"old": '{"ran_ns": 1, "proposals": []}', "damaged": "[", "running": '{"ran_ns": 1, "proposals": []}'}
    for name, summary in summaries.items():
        plant(sentinel.places.drafts / name, {"summary.json": summary, "record.json": "not JSON", "upper/f": SECRET})
    running = os.open(sentinel.places.drafts / "running", os.O_RDONLY)
    try:
        fcntl.flock(running, fcntl.LOCK_SH)
        for days, left in ((1, ["damaged", "running"]), (0, ["running"])):
            purge(sentinel, older_than_days=days)
            assert sorted(draft.name for draft in sentinel.places.drafts.glob("[!.]*")) == left
    finally:
        os.close(running)
    assert holders(sentinel) == ["f"]


def test_a_mistyped_answer_is_kept_nowhere(shared):
    plant(shared.files, {"f": "1"})
    for answers in ({"phrase": SECRET}, {"phrase": "I confirm", "irreversible_phrase": SECRET}):
        outcome = shared.settle(shared.submit(target("delete", "f", reversible=False)), **answers)
        assert outcome["state"] == "denied" and SECRET not in str(outcome)
    assert holders(shared) == []
    assert shared.settle(shared.submit(target("mkdir", "d")), "No, thanks.")["user_phrase"] == "No, thanks."


def test_a_purge_by_path_takes_every_copy_and_nothing_else(sentinel):
    plant(sentinel.files, {"app/.env": f"1 {SECRET}", "app/.envy": "other", "notes": "old"})
    sentinel.apply(target("write", "app/.env", content=f"2 {SECRET}"), target("delete", "app/.envy"))
    sentinel.apply(target("delete", "notes"), target("write", "app/.env", content=f"3 {SECRET}"))
    sentinel.apply(target("delete", "app"))
    asked = sentinel.run("sentinel", "purge", "--path", "app/.env", "--no-wait")
    proposal = sentinel.claw("proposal.get", id=asked.stdout.strip())
    assert "~/files/app was kept as one folder" in proposal["summary"]
    sentinel.commit(proposal, **FOR_GOOD)
    assert holders(sentinel) == []
    for name in ("notes", "app/.envy"):
        sentinel.commit(sentinel.approver("sentinel.restore", path=f"~/files/{name}"))
    assert read(sentinel.files) == {"notes": "old", "app/.envy": "other"}
    with pytest.raises(Conflict, match="nothing to purge"):
        sentinel.approver("sentinel.purge", path="~/files/app/.env")


def test_a_purge_by_path_follows_renames_but_spares_a_later_file_of_the_old_name(sentinel):
    plant(sentinel.files, {"app/.env": f"1 {SECRET}"})
    sentinel.apply(target("write", "app/.env", content=f"2 {SECRET}"), target("move", "app/.env", "app/prod.env"))
    sentinel.apply(target("write", "app/prod.env", content=f"3 {SECRET}"), target("create", "app/other"))
    sentinel.apply(target("move", "app", "site/inner"))
    sentinel.apply(target("move", "site/inner", "aside"), target("delete", "site"), target("move", "aside", "site"))
    sentinel.apply(target("create", "app/.env", content="another file"))
    later = sentinel.apply(target("delete", "app/.env"))
    purge(sentinel, path="~/files/site/prod.env")
    assert holders(sentinel) == []
    sentinel.undo(later)
    assert read(sentinel.files)["app/.env"] == "another file"


@pytest.mark.parametrize("killed", [False, True])
def test_a_reader_only_delays_the_wiping(sentinel, killed):
    sentinel.commit(from_a_draft(sentinel, target("mkdir", "d"), command=f"tool {SECRET}"))
    with closing(sqlite3.connect(f"{sentinel.places.store.as_uri()}?mode=ro", uri=True)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT count(*) FROM proposals").fetchall()
        purge(sentinel, older_than_days=0, history=True)
        assert SECRET in reader.execute("SELECT header FROM proposals").fetchone()[0]
        if killed:
            sentinel.restart()
    eventually(lambda: not holders(sentinel))


def test_git_ignores_what_is_sentinels_own(idle):
    plant(idle.places.home, {"logs/.gitignore": "mine.tmp", "logs/mine.tmp": "", "logs/mine.log": ""})
    idle.start()
    idle.apply(target("create", "f"))
    listed = idle.run("sh", "-c", "git init -q && git add -A && git ls-files", cwd=idle.home).stdout.split()
    assert listed == [".starlight/logs/.gitignore", ".starlight/logs/mine.log", "files/f"]


def test_the_hosts_of_a_command_are_logged(shared):
    network = {"reached": ["a.example:443"], "refused": ["b\x1b.example:80"]}
    shared.approver("audit.network", claw_id="tidy", program="curl", network=network)
    assert shared.trail()[-1].items() >= {"event": "network", "open": False, **network}.items()
    shown = shared.run("sentinel", "audit", "show", "-n", "1").stdout
    assert 'curl reached a.example:443; was refused "b\\x1b.example:80"' in shown


def test_a_purge_that_finds_nothing_names_what_waits_and_empties_the_log_of_what_was_denied(sentinel):
    plant(sentinel.files, {"f": "old"})
    proposal = sentinel.submit(target("edit", "f", edits=[{"old": "old", "new": SECRET}]))
    with pytest.raises(Conflict, match=f"Proposal {proposal['id'][:8]} is pending"):
        purge(sentinel, path=str(sentinel.files / "f"))
    sentinel.settle(proposal, "cancel")
    with pytest.raises(Conflict, match=r"nothing to purge$"):
        purge(sentinel, path=str(sentinel.files / "f"))
    assert holders(sentinel) == []
