"""The base of a draft advances by what has really happened."""

import subprocess
from base64 import b64encode
from contextlib import suppress

import pytest

from sentinel_client import SentinelError
from tests.drafts.support import TREE, actions, attempt, draft, names, propose, running, trying, yours
from tests.sandbox.support import needs_sandbox, started
from tests.support.instance import eventually
from tests.support.trees import plant, read

pytestmark = needs_sandbox

LINES = "".join(f"line {number}\n" for number in range(40))


@pytest.fixture(params=["overlay", "copy"])
def begin(project, request):
    """Runs a script in a new draft that is kept, and returns the draft's name."""

    def begin(script):
        if request.param == "copy":
            attempt(project, script, "--draft", "work", check=True)
        else:
            assert attempt(project, f"{script}; exit 9").returncode == 9
        return names(project)[0]

    return begin


def leaving(instance, proposal, how, action):
    return instance.commit(proposal, **{how: [actions(instance, proposal).index(action)]})


def test_a_folder_that_you_moved_into_a_deleted_one_stays(project, begin):
    name = begin("rmdir empty; echo 1 >new")
    yours(project, "mv src empty/; echo mine >>empty/src/main.py")
    proposal = propose(project, name)
    assert actions(project, proposal) == ["create new"] and "Conflict" in proposal["summary"]
    project.commit(proposal)
    assert draft(project, "propose", name).returncode == 4  # the conflict does not vanish


def test_what_you_delete_rename_or_undo_after_it_has_landed_does_not_come_back(project, begin):
    name = begin("echo 1 | tee one two a.txt later")
    leaving(project, propose(project, name), "skip", "create later")
    yours(project, "rm one; mv two three")
    assert attempt(project, "echo 2 >b.txt; cat three; test ! -e one", "--draft", name, check=True).stdout == "1\n"
    project.undo(leaving(project, propose(project, name), "skip", "create later"))
    assert actions(project, propose(project, name)) == ["create later"]


def test_your_edit_follows_the_drafts_move_and_the_other_way(project, begin):
    plant(project.files, {"one": LINES, "two": f"2\n{LINES}"})
    name = begin("sed -i '1i theirs' one two; mv one uno")
    yours(project, "echo mine >>one; mv two dos")
    proposal = propose(project, name)
    assert "Merged with your own edits: ~/files/uno" in proposal["summary"]
    project.commit(proposal)
    assert read(project.files) == TREE | {"uno": f"theirs\n{LINES}mine\n", "dos": f"theirs\n2\n{LINES}"}


def test_what_you_drop_leaves_the_draft_and_what_you_skip_stays(project, begin):
    name = begin("echo 1 | tee good bad later a.txt; rm -r src")
    proposal = propose(project, name)
    index = actions(project, proposal).index
    project.commit(
        proposal, skip=[index("create later")], drop=list(map(index, ["create bad", "write a.txt", "delete src"]))
    )
    seen = attempt(project, "ls; cat a.txt src/main.py", "--draft", name).stdout
    assert seen.split() == ["a.txt", "b.txt", "empty", "good", "later", "src", "alpha", "print(1)"]


def test_the_next_command_sees_what_you_amended(project, begin):
    name = begin("echo theirs >a.txt; echo 1 >later")
    proposal = propose(project, name)
    index = actions(project, proposal).index
    basis = project.approver("proposal.diff", id=proposal["id"], index=index("write a.txt"))["basis"]
    amendment = {"index": index("write a.txt"), "basis": basis, "content_base64": b64encode(b"amended\n").decode()}
    project.commit(proposal, skip=[index("create later")], amend=[amendment])
    assert attempt(project, "cat a.txt", "--draft", name).stdout == "amended\n"
    assert actions(project, propose(project, name)) == ["create later"]


def test_of_appends_that_run_at_once_each_lands_or_fails(project):
    plant(project.files, {"list": ""})
    runs = [
        subprocess.Popen(trying(f"echo {n} >>list"), env=project.env, cwd=project.files, start_new_session=True)
        for n in range(5)
    ]

    def answer():
        for header in project.approver("proposal.list", state="pending")["proposals"]:
            with suppress(SentinelError):  # it has gone stale
                project.settle(project.claw("proposal.get", id=header["id"]))
        return all(run.poll() is not None for run in runs)

    eventually(answer, 120)
    landed = sorted(map(int, read(project.files)["list"].split()))
    assert landed and landed == [number for number, run in enumerate(runs) if run.returncode == 0]


@pytest.mark.parametrize("part", ["record.json", "base.jsonl"])
@pytest.mark.parametrize("damage", ["", "[]", '{"format": 3}'])
def test_a_damaged_draft_stops_no_other_and_can_be_discarded(project, part, damage):
    attempt(project, "echo 1 >precious", "--draft", "work")
    (project.places.drafts / "work" / part).write_text(damage)
    for ran in (attempt(project, "echo ran", "--draft", "work"), draft(project, "propose", "work")):
        assert ran.returncode and not ran.stdout and "damaged" in ran.stderr
    assert part == "base.jsonl" or "damaged" in draft(project, "list").stdout
    assert attempt(project, "true").returncode == 0
    assert draft(project, "discard", "work").returncode == 0 and names(project) == []


def test_a_discard_withdraws_the_proposal_and_spares_what_runs(project):
    attempt(project, "echo 1 >new", "--draft", "work")
    proposal = propose(project, "work")
    assert draft(project, "discard", "--older-than", "1h").returncode == 0 and names(project) == ["work"]
    with running(project, "--draft", "busy"):
        assert draft(project, "discard", "--all").returncode == 0
    assert names(project) == ["busy"] and project.state(proposal) == "withdrawn"


def test_a_killed_commands_draft_is_briefed_as_unfinished(project):
    with started(project, trying("echo 1 >made; echo ready; exec sleep 600")) as process:
        process.stdout.readline()
    eventually(lambda: "running" not in draft(project, "list").stdout)
    assert "unfinished" in propose(project, *names(project))["summary"]
