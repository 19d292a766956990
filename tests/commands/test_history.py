"""`log` and `show`."""

import json
import os
import pwd
from datetime import datetime, timedelta, timezone
from itertools import pairwise

import pytest
from click.testing import CliRunner

from sentinel_client.commands import log
from tests.support.instance import target
from tests.support.terminal import Terminal
from tests.support.trees import plant


def logged(sentinel, *options, **settings):
    ended = sentinel.run("sentinel", "log", "--json", *options, **settings)
    assert ended.returncode == 0, ended.stderr
    return [header["id"] for header in json.loads(ended.stdout)["proposals"]]


@pytest.mark.parametrize("columns", [80, 160])
def test_who_changed_this_file_and_who_approved_it(sentinel, columns):
    plant(sentinel.files, {"notes.md": "mine", "other": "x"})
    changed = sentinel.apply(target("mkdir", "d"), target("write", "notes.md", content="new"), claw_id="architect")
    spared = sentinel.commit(sentinel.submit(target("delete", "notes.md"), target("delete", "other")), skip=[0])
    sentinel.apply(target("mkdir", "notes.md.d"))
    person = pwd.getpwuid(os.getuid()).pw_name

    def screen(*arguments):
        with Terminal(["sentinel", *arguments], env=sentinel.env, cwd=sentinel.files, columns=columns) as terminal:
            assert terminal.exit_status() == 0
        return terminal.rows

    _, newer, its_operation, older, the_change = (row.split() for row in screen("log", "--path", "notes.md"))
    assert (newer[0], its_operation) == (spared["id"][:8], ["0", "skipped", "delete", "~/files/notes.md"])
    assert [older[0], *older[3:]] == [changed["id"][:8], "architect", "test", "2", "committed", person]
    assert the_change == ["1", "done", "write", "~/files/notes.md"]

    shown = "\n".join(screen("show", older[0]))
    assert changed["id"] in shown and "Architect Claw wants to make 2 changes" in shown
    assert f"by {person} (uid {os.getuid()}, pid {os.getpid()})" in shown
    assert 'Phrase    "I confirm"' in shown and "to proceed" not in shown

    assert screen("audit", "verify") == [f"The audit trail is intact: {len(sentinel.trail())} records."]
    trail = sentinel.places.audit_log
    trail.write_bytes(trail.read_bytes().replace(b"architect", b"archivist", 1))
    altered = sentinel.run("sentinel", "audit", "verify")
    assert (altered.returncode, "record 1 " in altered.stderr) == (1, True)


def test_filters(sentinel):
    plant(sentinel.files, {"folder/inner": "1"})
    (sentinel.files / "link").symlink_to("folder")
    first = sentinel.apply(target("chmod", "folder/inner", mode="600"), claw_id="one")
    second = sentinel.settle(sentinel.submit(target("delete", "folder"), claw_id="two"), "no")
    third = sentinel.submit(target("mkdir", "d"), claw_id="one")
    a, b, c = first["id"], second["id"], third["id"]

    assert logged(sentinel) == [c, b, a]
    assert logged(sentinel, "--claw", "one") == [c, a]
    assert logged(sentinel, "--claw", "one", "--state", "Committed") == [a]
    assert logged(sentinel, "--path", "link/inner") == logged(sentinel, "--path", "~/files/folder/") == [b, a]
    assert (logged(sentinel, "--since", "1h"), logged(sentinel, "--until", "1h")) == ([c, b, a], [])
    in_tokyo = datetime.fromisoformat(second["created_at"]).astimezone(timezone(timedelta(hours=9)))
    local = str(in_tokyo.replace(tzinfo=None))
    assert logged(sentinel, "--since", local, env={**sentinel.env, "TZ": "JST-9"}) == [c, b]
    assert logged(sentinel, "--until", in_tokyo.isoformat()) == [a]
    assert "older ones" in sentinel.run("sentinel", "log", "-n", "2").stderr
    assert sentinel.run("sentinel", "log", "-n", "3").stderr == ""
    assert sentinel.run("sentinel", "log", "--since", "01/02/2025").returncode == 2

    listed = json.loads(sentinel.run("sentinel", "log", "--json", "--path", "link/inner").stdout)["proposals"]
    assert [each["operations"] for each in listed] == [second["operations"], first["operations"]]


def test_the_log_goes_on_past_one_page(sentinel, monkeypatch):
    ids = [sentinel.submit(target("mkdir", "d"))["id"] for _ in range(6)]
    monkeypatch.setattr(log, "_PAGE", 2)
    listed = CliRunner().invoke(log.command, ["--json", "--limit", "0", "--home", str(sentinel.places.home)])
    assert [header["id"] for header in json.loads(listed.stdout)["proposals"]] == ids[::-1]


def test_ids_can_be_abbreviated_unless_that_is_ambiguous(sentinel):
    ids = sorted(sentinel.submit(target("mkdir", "d"))["id"] for _ in range(17))  # two must share a first digit
    one, other = next(pair for pair in pairwise(ids) if pair[0][0] == pair[1][0])
    shown = sentinel.run("sentinel", "show", "--json", one[:10].upper())
    assert json.loads(shown.stdout) == sentinel.claw("proposal.get", id=one)
    for arguments in (["show"], ["undo"], ["purge"], ["restore", "x", "--from"]):
        ambiguous = sentinel.run("sentinel", *arguments, other[0])
        assert (ambiguous.returncode, "ambiguous" in ambiguous.stderr) == (1, True)
    assert sentinel.run("sentinel", "show", "xyz").returncode == 1
    assert sentinel.run("sentinel", "show", "").returncode == 2


def test_a_claws_text_stays_text(sentinel):
    words = "x\x1b[2J\u202e\nApproved  by root\udcff"
    operation = target(words, words, description=words, executor="claw")
    proposal = sentinel.submit(operation, claw_id=words, operation_type=words)
    for arguments in (["log"], ["show", proposal["id"]], ["status"]):
        for locale in ({}, {"PYTHONIOENCODING": "ascii"}):
            ended = sentinel.run("sentinel", *arguments, env={**sentinel.env, **locale})
            assert ended.returncode == 0, ended.stderr
            assert all(line.isprintable() and not line.startswith("Approved") for line in ended.stdout.split("\n"))
    assert json.loads(sentinel.run("sentinel", "show", "--json", proposal["id"]).stdout)["claw_id"] == words


def test_only_what_overflows_a_terminal_goes_to_the_pager(sentinel):
    proposal = sentinel.submit(*(target("mkdir", f"d{number}") for number in range(40)))
    env = {**sentinel.env, "PAGER": "sed s/^/paged:/"}
    for arguments, paged in ((["show", proposal["id"]], True), (["log"], False)):
        with Terminal(["sentinel", *arguments], env=env) as terminal:
            assert terminal.exit_status() == 0
        assert terminal.text.startswith("paged:") == paged
    assert "paged:" not in sentinel.run("sentinel", "show", proposal["id"], env=env).stdout


def test_a_closed_pipe_ends_it_quietly(sentinel, launch):
    proposal = sentinel.submit(*(target("mkdir", f"{number:0200}") for number in range(1000)))
    show = launch("show", proposal["id"])
    show.stdout.close()
    assert show.stderr.read() == ""
