import json
from datetime import UTC, datetime, timedelta

import pytest

from sentinel_client.commands.display import time_since
from tests.support.instance import eventually, target
from tests.support.terminal import Terminal
from tests.support.trees import plant


def test_json_is_the_methods_result_and_needs_only_the_claw_socket(sentinel):
    sentinel.submit(target("mkdir", "d"))
    sentinel.places.approver_socket.unlink()
    assert json.loads(sentinel.run("sentinel", "status", "--json").stdout) == sentinel.claw("sentinel.status")
    plain = sentinel.run("sentinel", "status")
    assert (plain.returncode, "1 proposal pending" in plain.stdout) == (0, True)


def test_with_nobody_attached_the_person_is_notified_and_sees_what_waits(idle):
    notices = idle.home / "notices"
    command = ["sh", "-c", 'printf "%s|%s\\n" "$1" "$2" >>"$0"', str(notices)]
    idle.configure(f"[notify]\ncommand = {json.dumps(command)}\ninterval_seconds = 600\n")
    idle.start()
    first = idle.submit(target("mkdir", "d"), claw_id="$(touch ~/run)\x1b[2J")
    eventually(lambda: notices.exists() and notices.read_text().endswith("\n"))
    later = [idle.submit(target("mkdir", "a"), target("mkdir", "b")) for _ in range(3)]

    with Terminal(["sentinel", "status"], env=idle.env) as terminal:
        assert terminal.exit_status() == 0
    assert "4 proposals pending, 0 approvers attached" in terminal.text
    rows = {row.split()[0]: row for row in terminal.rows if " for " in row and "second" in row}
    assert all("tidy" in rows[each["id"][:8]] and "2 changes" in rows[each["id"][:8]] for each in later)
    assert '"$(touch ~/run)\\x1b[2J"' in rows[first["id"][:8]]
    assert b"\x1b" not in terminal.raw

    (notice,) = notices.read_text().splitlines()
    assert "$(touch ~/run)\\x1b[2J" in notice and "sentinel-approve" in notice
    assert not (idle.home / "run").exists()


def test_it_shows_what_is_stuck_the_space_kept_and_a_mistake_in_the_settings(sentinel):
    plant(sentinel.files, {"big": "x" * 3072})
    sentinel.apply(target("delete", "big"))
    silent = sentinel.settle(sentinel.submit(target("import", "vault://x")))
    failed = sentinel.settle(sentinel.submit(target("import", "vault://y"), target("import", "vault://z")))
    results = [{"index": 0, "status": "done"}, {"index": 1, "status": "failed"}]
    sentinel.claw("proposal.report", id=failed["id"], results=results)
    for _ in range(11):
        sentinel.submit(target("mkdir", "d"))
    sentinel.configure("[claws.tidy]\nrotos = []\n")

    totals, settings, pending, awaiting, stuck = sentinel.run("sentinel", "status").stdout.split("\n\n")
    assert "3.0 KiB kept for undo" in totals
    assert "rotos" in settings
    assert "sentinel log --state pending" in pending
    assert "Claw's report" in awaiting and silent["id"][:8] in awaiting
    assert "failed rollback" in stuck and failed["id"][:8] in stuck


def test_it_imports_nothing_slow(sentinel):
    traced = sentinel.run("sentinel", "status", env={**sentinel.env, "PYTHONPROFILEIMPORTTIME": "1"})
    packages = {line.rpartition("|")[2].strip().partition(".")[0] for line in traced.stderr.splitlines()}
    assert "click" in packages
    assert not packages & {
        "anyio",
        "asyncio",
        "jsonrpcserver",
        "mcp",
        "prompt_toolkit",
        "pydantic",
        "rich",
        "structlog",
    }


@pytest.mark.parametrize(
    ("seconds", "shown"), [(-5, "0 seconds"), (330, "5 minutes"), (3 * 3600, "3 hours"), (21 * 86_400, "21 days")]
)
def test_how_long_something_has_waited(seconds, shown):
    assert time_since((datetime.now(UTC) - timedelta(seconds=seconds)).isoformat()) == shown


def test_the_space_on_disk_agrees_with_du(sentinel):
    plant(sentinel.files, {f"tiny/{number}": "1" for number in range(300)})
    sentinel.apply(target("delete", "tiny"), target("create", "new", content="x" * (1 << 20)))
    sentinel.submit(target("create", "waiting", content="y" * (1 << 20)))
    plant(sentinel.places.drafts, {"one/upper/f": "z" * (1 << 20)})

    def agree():  # once the daemon has tidied up
        told = json.loads(sentinel.run("sentinel", "status", "--json").stdout)["disk_bytes"]
        return abs(told - int(sentinel.run("du", "-sB1", sentinel.places.home).stdout.split()[0])) < 100_000

    eventually(agree)
    assert "MiB on disk in all" in sentinel.run("sentinel", "status").stdout
