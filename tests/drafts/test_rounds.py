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


def test_your_rename_is_still_known_after_a_landing_has_rewritten_the_file(project, begin):
    plant(project.files, {"one": LINES})
    name = begin("sed -i -e '1i first' -e '$a last' one")
    yours(project, "mv one uno")
    proposal = propose(project, name)
    basis = project.approver("proposal.diff", id=proposal["id"], index=0)["basis"]
    project.commit(proposal, amend=[{"index": 0, "basis": basis, "skip_hunks": [1]}])
    project.commit(propose(project, name))
    assert read(project.files) == TREE | {"uno": f"first\n{LINES}last\n"}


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


def test_what_a_command_takes_back_while_its_proposal_waits_is_the_next_change(project, begin):
    name = begin("echo 2 >src/main.py; echo 1 >src/lib/new")
    proposal = propose(project, name)
    attempt(project, "echo 'print(1)' >src/main.py; rm src/lib/new", "--draft", name)
    draft(project, "sync", name)
    project.commit(proposal)
    assert actions(project, propose(project, name)) == ["write src/main.py", "delete src/lib/new"]


def test_a_landing_does_not_take_the_base_back_behind_a_later_sync(project, begin):
    name = begin("echo alpha >a.txt; echo 1 | tee new later")
    proposal = propose(project, name)
    yours(project, "echo mine >a.txt")
    draft(project, "sync", name)
    project.commit(proposal, skip=[actions(project, proposal).index("create later")])
    yours(project, "echo alpha >a.txt")
    assert actions(project, propose(project, name)) == ["create later"]


def test_a_sync_that_is_killed_does_not_propose_to_undo_your_renames(project):
    plant(project.files, {"x/one": "1\n", "y/two": "2\n"})
    attempt(project, "echo 3 >x/new", "--draft", "work")
    yours(project, "mv x t; mv y x; mv t y")
    base = project.places.drafts / "work/base.jsonl"
    before = base.read_bytes()
    draft(project, "sync", "work")
    base.write_bytes(before)  # it is saved last
    assert actions(project, propose(project, "work")) == ["create y/new"]


def test_a_source_in_conflict_is_touched_and_an_output_is_not(project):
    yours(project, "git init -q; echo out >.gitignore")
    attempt(project, "echo 1 | tee a.txt a.o out; sleep .05; echo 2 >b.txt", "--draft", "work")
    yours(project, "echo mine | tee a.txt out; head -c 9 /dev/zero >a.o")
    assert actions(project, propose(project, "work")) == ["write b.txt", "touch a.txt"]


def test_a_conflict_stays_when_something_else_was_to_take_its_place(project, begin):
    name = begin("mv a.txt moved; mkdir a.txt; echo 1 >new")
    yours(project, "rm a.txt")
    project.commit(propose(project, name))
    assert draft(project, "propose", name, "--no-wait").returncode == 4


def test_what_lies_in_a_folder_that_you_have_locked_does_not_pass_for_deleted(project, begin):
    name = begin("rm -r src/lib")
    yours(project, "chmod 0 src")
    assert draft(project, "sync", name).returncode == 0 and draft(project, "propose", name).returncode == 4
    yours(project, "chmod 755 src")
    assert actions(project, propose(project, name)) == ["delete src/lib"]


def test_a_folder_that_is_moved_out_of_scratch_lands_whole(project, begin):
    plant(project.files, {"__pycache__/notes": "1\n"})
    project.commit(propose(project, begin("mv __pycache__ kept")))
    assert read(project.files) == TREE | {"kept/notes": "1\n"}


def test_a_half_written_file_stays_out_until_a_command_writes_it_anew(project):
    attempt(project, "echo 1 >whole; exec 7>half; sleep 600 & echo 1 >&7", "--draft", "work")
    attempt(project, "true", "--draft", "work")
    assert actions(project, propose(project, "work")) == ["create whole"]
    attempt(project, "echo 2 >half", "--draft", "work")
    assert actions(project, propose(project, "work")) == ["create half", "create whole"]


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
