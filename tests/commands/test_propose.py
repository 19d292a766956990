import json
import signal

import pytest

from tests.support.instance import target
from tests.support.processes import wait_until_idle
from tests.support.terminal import Terminal
from tests.support.trees import plant, read


def plan_text(*targets, **fields):
    return json.dumps({"claw_id": "shell", "operation_type": "tidy", "targets": targets, **fields}, ensure_ascii=False)


@pytest.fixture
def plan_file(sentinel):
    def write(*targets, **fields):
        (path := sentinel.home / "plan.json").write_text(plan_text(*targets, **fields))
        return str(path)

    return write


def test_it_waits_for_the_answer_and_prints_the_proposal(sentinel, launch, plan_file):
    plant(sentinel.files, {"a": "1"})
    claw = launch("propose", "--json", plan_file(target("move", "a", "b")))
    assert "sentinel-approve" in claw.stderr.readline()
    assert read(sentinel.files) == {"a": "1"}
    sentinel.decide(proposal := sentinel.next_pending())
    assert json.loads(claw.communicate()[0]) == sentinel.claw("proposal.get", id=proposal["id"])
    assert (claw.returncode, read(sentinel.files)) == (0, {"b": "1"})


def test_each_outcome_has_its_exit_code(sentinel, launch, plan_file):
    plant(sentinel.files, {"a": "1", "locked/x": "2"})

    def outcome(answer, *targets):
        claw = launch("propose", plan_file(*targets))
        answer(sentinel.next_pending())
        return claw.communicate()[0], claw.returncode

    said, code = outcome(lambda each: sentinel.decide(each, "no", reason="not\x1b[2J now"), target("delete", "a"))
    assert (code, said.splitlines()[1]) == (3, "Reason: not\\x1b[2J now")
    said, code = outcome(lambda each: sentinel.claw("proposal.withdraw", id=each["id"]), target("delete", "a"))
    assert (code, "withdrawn" in said) == (3, True)
    said, code = outcome(lambda each: (plant(sentinel.files, {"a": "2"}), sentinel.decide(each)), target("delete", "a"))
    assert (code, "stale" in said, "~/files/a" in said) == (4, True, True)
    said, code = outcome(sentinel.decide, target("import", "vault://x"))
    assert (code, "handed over" in said, "vault://x" in said) == (0, True, True)


@pytest.mark.parametrize(
    ("first", "state", "code"), [("rolled_back", "rolled_back", 5), ("done", "rollback_failed", 6)]
)
def test_a_key_gives_the_original_with_its_outcome(sentinel, plan_file, first, state, code):
    command = (
        "sentinel",
        "propose",
        "--key",
        "k",
        plan_file(target("import", "vault://x"), target("import", "vault://y")),
    )
    proposal_id = sentinel.run(*command, "--no-wait").stdout.strip()
    sentinel.settle(sentinel.claw("proposal.get", id=proposal_id))
    results = [{"index": 0, "status": first}, {"index": 1, "status": "failed", "error": "vault\nlocked"}]
    assert sentinel.claw("proposal.report", id=proposal_id, results=results)["state"] == state
    again = sentinel.run(*command)
    assert (again.returncode, '"vault\\nlocked"' in again.stdout) == (code, True)
    assert len(sentinel.approver("proposal.list")["proposals"]) == 1


def test_it_waits_through_a_restart(sentinel, launch, plan_file):
    claw = launch("propose", plan_file(target("mkdir", "d")))
    claw.stderr.readline()
    sentinel.kill()
    assert "waiting for the daemon" in claw.stderr.readline()
    sentinel.start()
    sentinel.decide(sentinel.next_pending())
    assert "committed" in claw.communicate()[0]
    assert len(sentinel.approver("proposal.list")["proposals"]) == 1


def test_ctrl_c_leaves_the_proposal_pending(sentinel, launch, plan_file):
    claw = launch("propose", plan_file(target("mkdir", "d")))
    claw.stderr.readline()
    wait_until_idle(claw, sentinel.daemon)  # Python notices a signal late if it comes just before a blocking call
    claw.send_signal(signal.SIGINT)
    _, said = claw.communicate()
    assert (claw.returncode, "Traceback" in said) == (130, False)
    assert sentinel.next_pending()["id"][:8] in said


def test_progress_on_a_terminal_leaves_only_the_outcome(sentinel, plan_file):
    file = plan_file(*(target("mkdir", f"d{number}") for number in range(1500)))
    with Terminal(["sentinel", "propose", file], env=sentinel.env, cwd=sentinel.files) as terminal:
        terminal.expect("waits for an answer")
        sentinel.decide(proposal := sentinel.next_pending())
        assert terminal.exit_status() == 0
        assert terminal.rows[1:] == [f"Proposal {proposal['id'][:8]} (1,500 changes) is committed."]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_plans_as_windows_saves_them(sentinel, encoding):
    text = plan_text(target("mkdir", "Ünï")).replace(", ", ",\r\n") + "\r\n"
    queued = sentinel.run("sentinel", "propose", "--no-wait", "--json", "-", input=text.encode(encoding), text=False)
    assert (queued.returncode, json.loads(queued.stdout)["operations"][0]["path"]) == (0, f"{sentinel.files}/Ünï")


@pytest.mark.parametrize(("fields", "folder"), [({"CWD": "~"}, ""), ({"cwd": "~"}, ""), ({"Cwd": None}, "files")])
def test_the_plans_own_cwd_wins(sentinel, plan_file, fields, folder):
    queued = sentinel.run("sentinel", "propose", "--no-wait", "--json", plan_file(target("mkdir", "d"), **fields))
    assert json.loads(queued.stdout)["operations"][0]["path"] == str(sentinel.home / folder / "d")


def test_a_refusal_lists_every_problem(sentinel, plan_file):
    missing = sentinel.run("sentinel", "propose", plan_file(*(target("delete", f"gone{n}") for n in range(30))))
    assert (missing.returncode, missing.stdout) == (4, "")
    assert all(f"target {n}: " in missing.stderr and f"gone{n}" in missing.stderr for n in range(30))
    malformed = sentinel.run("sentinel", "propose", plan_file(target("move", "a")))
    assert (malformed.returncode, "destination" in malformed.stderr) == (4, True)
    assert sentinel.run("sentinel", "propose", plan_file(target("delete", sentinel.places.store))).returncode == 4


@pytest.mark.parametrize(
    ("content", "code", "cause"),
    [
        (b"", 1, "it is empty"),
        (b'{\n"a": 1,}', 1, "line 2"),
        (b"```json\n{}\n```", 1, "found '```json'"),
        (b'{"a": NaN}', 1, "plan.json cannot be read as JSON: NaN"),
        (b'{"a": "\xe9"}', 1, "utf-8"),
        (b"[" * 100_000, 1, "cannot be read as JSON"),
        (b"[]", 4, "must be an object"),
        (None, 1, "No such file"),
    ],
    ids=["empty", "comma", "fence", "nan", "latin-1", "deep", "list", "missing"],
)
def test_a_file_that_is_no_plan(idle, content, code, cause):
    if content is not None:
        plant(idle.files, {"plan.json": content})
    ended = idle.run("sentinel", "propose", "plan.json")
    assert (ended.returncode, cause in ended.stderr, len(ended.stderr.splitlines())) == (code, True, 1)


def test_a_preview_queues_nothing(sentinel, plan_file):
    previewed = sentinel.run("sentinel", "propose", "--preview", plan_file(target("mkdir", "d")))
    assert (previewed.returncode, previewed.stdout.splitlines()[0]) == (0, "Shell Claw wants to make 1 change:")
    assert sentinel.claw("sentinel.status")["pending"] == 0 and "I confirm" not in previewed.stdout


@pytest.mark.parametrize(("umask", "modes"), [(0o077, [0o700, 0o600]), (0o002, [0o775, 0o664])])
def test_new_files_follow_the_callers_umask(shared, umask, modes):
    plan = json.dumps(shared.plan(target("create", "folder/file")))
    queued = shared.run("sentinel", "propose", "--no-wait", "--json", "-", input=plan, umask=umask)
    shared.commit(json.loads(queued.stdout))
    assert [(shared.files / name).stat().st_mode & 0o777 for name in ("folder", "folder/file")] == modes


def test_a_key_given_twice_in_other_letter_case_is_refused(shared):
    plan = {**shared.plan(target("mkdir", "d")), "CWD": "/"}
    refused = shared.run("sentinel", "propose", "-", input=json.dumps(plan))
    assert refused.returncode == 4 and "CWD and cwd" in refused.stderr
