"""The audit trail, and checking it."""

import gzip
import json
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from sentinel.protocol.errors import SentinelError
from sentinel.store.logs import chained, opening_of
from sentinel.store.verification import verify
from tests.daemon.peer import refusal
from tests.support.instance import target
from tests.support.trees import read


def test_a_proposals_life_is_logged_before_each_answer(sentinel):
    proposal = sentinel.submit(target("mkdir", "a\n\udcff"))
    assert len(sentinel.trail()) == 1
    sentinel.decide(proposal)
    assert sentinel.trail()[1]["event"] == "decision"
    sentinel.wait(proposal)
    trail = sentinel.trail()
    assert [(each["seq"], each["event"]) for each in trail] == [(1, "submission"), (2, "decision"), (3, "outcome")]
    assert {datetime.fromisoformat(each["timestamp"]).utcoffset() for each in trail} == {timedelta(0)}
    assert {(each["proposal_id"], each["claw_id"]) for each in trail} == {(proposal["id"], "tidy")}


def rehashed(lines):
    digest = ""
    for each in lines:
        digest, each = chained(digest, opening_of(each))
        yield each


TAMPERINGS = [
    (lambda lines: [lines[0], lines[1].replace(b"APPROVED", b"DENIED"), lines[2]], "2 was altered"),
    (lambda lines: [lines[0], b"\n", *lines[1:]], "2 was altered"),
    (lambda lines: lines[1:], "1 is missing"),
    (lambda lines: [lines[0], lines[2], lines[1]], "2 is missing"),
    (lambda lines: lines[:2], "3 is missing"),
    (lambda lines: [*lines[:2], lines[2][:30]], "3 is cut off"),
    (lambda lines: [*lines, lines[2]], "4 was not written by Sentinel"),
    (lambda lines: rehashed(each.replace(b"tidy", b"else") for each in lines), "3 or one before it was altered"),
]


@pytest.mark.parametrize("running", [True, False])
def test_verify_names_the_first_bad_record(sentinel, monkeypatch, running):
    monkeypatch.setattr("sentinel.store.verification._APPEND_SECONDS", 0)
    sentinel.apply(target("mkdir", "d"))
    if not running:
        sentinel.kill()
    log = sentinel.places.audit_log
    lines = log.read_bytes().splitlines(keepends=True)
    assert "3 records" in sentinel.run("sentinel", "audit", "verify").stdout
    for tamper, told in TAMPERINGS:
        log.write_bytes(b"".join(tamper(lines)))
        with pytest.raises(SentinelError, match=f"audit record {told}"):
            verify(sentinel.places)
    log.unlink()
    verdict = sentinel.run("sentinel", "audit", "verify")
    assert verdict.returncode == 1 and "record 1 is missing" in verdict.stderr


def test_verify_without_an_instance(idle):
    verdict = idle.run("sentinel", "audit", "verify")
    assert verdict.returncode == 1 and "no store" in verdict.stderr and not idle.places.home.exists()


def test_start_up_completes_a_torn_tail(sentinel):
    sentinel.apply(target("mkdir", "d"))
    log = sentinel.places.audit_log
    whole = log.read_bytes()
    last = whole.rindex(b"\n", 0, -1) + 1
    for torn in (whole[:-1], whole[:last], whole[: last + 20] + b"\0" * 99):
        sentinel.kill()
        log.write_bytes(torn)
        sentinel.start()
        assert log.read_bytes() == whole


def test_a_record_is_never_joined_to_a_torn_one(sentinel):
    sentinel.submit(target("mkdir", "a"))
    sentinel.places.audit_log.write_bytes(sentinel.places.audit_log.read_bytes()[:-9])
    sentinel.submit(target("mkdir", "b"))
    assert verify(sentinel.places).records == 2


@pytest.mark.parametrize("log", ["audit_log", "rollback_log"])
def test_nothing_new_runs_while_a_log_cannot_be_written(sentinel, log):
    proposal, path = sentinel.submit(target("mkdir", "d")), getattr(sentinel.places, log)
    path.chmod(0o400)
    for _ in range(2):
        assert path.name in refusal(-32603, sentinel.decide, proposal).message
        refusal(-32603, sentinel.submit, target("mkdir", "e"))
        refusal(-32003, sentinel.submit, target("delete", "~/.starlight"))
        sentinel.restart()
    assert (sentinel.state(proposal), read(sentinel.files)) == ("pending", {})
    path.chmod(0o600)
    sentinel.commit(proposal)
    assert verify(sentinel.places).records == 5


def test_a_large_plan_is_logged_whole_and_outlasts_a_restart(sentinel):
    proposal = sentinel.submit(*(target("mkdir", f"d{number}") for number in range(2500)))
    sentinel.restart()
    sentinel.decide(proposal, "no")
    sentinel.kill()
    whole = sentinel.places.audit_log.read_bytes()
    sentinel.places.audit_log.write_bytes(whole[:-1000])
    sentinel.start()
    assert sentinel.places.audit_log.read_bytes() == whole and verify(sentinel.places).records == 2
    assert sentinel.trail()[-1]["operations"][-1]["path"] == str(sentinel.files / "d2499")


def test_closed_segments_verify_in_place_and_archived(sentinel, scratch):
    def audit(*arguments):
        return sentinel.run("sentinel", "audit", *arguments)

    sentinel.apply(target("mkdir", "a"))
    assert "Records 1 to 3 are now in" in audit("close").stdout
    sentinel.restart()
    sentinel.apply(target("mkdir", "b"))
    second = Path(sentinel.approver("audit.close")["path"])
    assert ([each["seq"] for each in sentinel.trail()], verify(sentinel.places).records) == ([8], 8)

    lines, archived = second.read_bytes().splitlines(keepends=True), scratch / f"{second.name}.gz"
    second.unlink()
    assert "intact: 4 records.\nNot checked: 4 records" in audit("verify").stdout
    archived.write_bytes(gzip.compress(b"".join(lines)))
    assert verify(sentinel.places, [scratch]) == (8, [])
    assert "Not read: 4 records" in audit("show").stderr
    (scratch / f"{second.name}.sha256").write_text("not a segment\n")
    assert len(audit("show", "--archive", scratch).stdout.splitlines()) == 1 + 8 + 2
    for tampered, told in ((lines[:-1], "7 is missing"), (rehashed(lines), "4 was altered")):
        archived.write_bytes(gzip.compress(b"".join(tampered)))
        with pytest.raises(SentinelError, match=f"audit record {told}"):
            verify(sentinel.places, [scratch])
    refusal(-32003, sentinel.submit, target("delete", second.parent))


def test_a_segment_that_could_not_be_closed_counts_for_nothing(sentinel):
    sentinel.apply(target("mkdir", "a"))
    sentinel.places.segments.mkdir(0o500)
    refusal(-32603, sentinel.approver, "audit.close")
    sentinel.apply(target("mkdir", "b"))
    assert verify(sentinel.places) == (6, [])
    sentinel.places.segments.chmod(0o700)
    assert sentinel.approver("audit.close")["last"] == 6 and verify(sentinel.places) == (7, [])


def test_show_tells_the_trail_without_a_daemon_and_without_content(sentinel):
    def show(*arguments):
        return sentinel.run("sentinel", "audit", "show", *arguments).stdout

    (sentinel.files / "f").write_text("a secret")
    sentinel.commit(sentinel.submit(target("delete", "f", reversible=False)), irreversible_phrase="delete permanently")
    denied = sentinel.settle(sentinel.submit(target("mkdir", "\x1b[2J"), claw_id="other"), "no")["id"]
    sentinel.kill()
    told = show()
    assert 'typed "I confirm" and "delete permanently"\n  0  approved  delete  ~/files/f\n' in told
    assert "destroying ~/files/f (8 bytes)" in told and "secret" not in told and "\x1b" not in told
    assert show("--claw", "other") == show("--state", "denied") == show("-n", "2") != told
    assert show("--path", "f") == show("--ran-since", "1h") and denied[:8] not in show("--path", "f")
    assert [each["seq"] for each in json.loads(show("--json", "--since", "1h"))["records"]] == [1, 2, 3, 4, 5, 6]
