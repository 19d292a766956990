"""Drafts that are kept, and what the person does beside them."""

import os
import signal

from tests.drafts.support import TREE, actions, attempt, command, draft, names, propose, trying
from tests.sandbox.support import needs_sandbox, started
from tests.support.instance import eventually
from tests.support.trees import plant, read

pytestmark = needs_sandbox


def test_a_failed_commands_draft_is_kept_until_it_has_landed(project):
    ran = attempt(project, "echo '\x1b[2J' >>a.txt; exit 42")
    (name,) = names(project)
    assert ran.returncode == 42 and f"--draft {name}" in ran.stderr and read(project.files) == TREE
    assert "+\\x1b[2J" in draft(project, "diff", name).stdout
    project.settle(propose(project, name), "I confrim")
    project.commit(propose(project, name))
    assert names(project) == []


def test_a_draft_that_is_cut_off_is_kept_and_its_command_dies(project):
    with started(project, trying("echo 1 >made; echo ready; exec sleep 98765")) as process:
        process.stdout.readline()
        (name,) = names(project)
        assert "in use" in draft(project, "discard", name).stderr
        process.send_signal(signal.SIGKILL)
    eventually(lambda: project.run("pgrep", "-xf", "sleep 98765").returncode)
    assert actions(project, propose(project, name)) == ["create made"]


def test_going_on_alters_no_proposal_and_what_has_landed_is_no_conflict(project):
    attempt(project, "echo 1 >a.txt; echo 1 >b.txt; mv src app", "--draft", "work")
    first = propose(project, "work")
    attempt(project, "echo 2 >a.txt; rm -r app", "--draft", "work")
    project.commit(first, skip=[actions(project, first).index("write b.txt")])
    assert read(project.files)["a.txt"] == "1\n"
    project.commit(propose(project, "work"))
    assert read(project.files) == {"a.txt": "2\n", "b.txt": "1\n", "empty/": None}


def test_half_a_swap_is_finished_by_the_next_proposal(project):
    attempt(project, "mv a.txt t; mv b.txt a.txt; mv t b.txt", "--draft", "work")
    project.commit(propose(project, "work"), skip=[2])
    project.commit(propose(project, "work"))
    assert read(project.files) == TREE | {"a.txt": "beta\n", "b.txt": "alpha\n"}


def test_what_you_changed_meanwhile_is_named_and_the_rest_goes_ahead(project):
    plant(project.files, {"gone": "", "moved": "moved"})
    script = "echo theirs | tee a.txt b.txt gone new >/dev/null; rm -r src; mv moved taken; echo ready; read go"
    with started(project, trying(script, "--draft", "work")) as process:
        process.stdout.readline()
        before = (project.files / "a.txt").stat()
        plant(project.files, {"a.txt": "ALPHA\n"})
        os.utime(project.files / "a.txt", ns=(before.st_atime_ns, before.st_mtime_ns))
        (project.files / "gone").unlink()
        process.communicate("go\n")
    plant(project.files, {"new": "mine", "src/lib/mine.py": "mine", "taken": "mine"})
    proposal = propose(project, "work")
    assert "~/files/a.txt, ~/files/gone, ~/files/new, ~/files/src/lib/mine.py, ~/files/taken" in proposal["summary"]
    project.commit(proposal)
    mine = {"a.txt": "ALPHA\n", "new": "mine", "src/lib/mine.py": "mine", "taken": "mine", "moved": "moved"}
    assert read(project.files) == mine | {"b.txt": "theirs\n", "empty/": None}

    assert draft(project, "propose", "work").returncode == 4
    forced = propose(project, "work", "--despite-conflicts")
    assert "replace yours" in forced["summary"]
    project.commit(forced)
    assert read(project.files)["a.txt"] == "theirs\n"


def test_a_folder_that_you_swapped_in_is_not_deleted(project):
    plant(project.files, {"other/main.py": "precious"})
    attempt(project, "rm -r src; echo 1 >new", "--draft", "work")
    project.run("sh", "-c", "mv src old; mv other src", check=True)
    assert actions(project, propose(project, "work")) == ["create new"]


def beside(instance, script, yours):
    """The proposal of a command that was still running when you ran yours."""
    with started(instance, trying(f"{script}; echo ready; read go", "--no-wait")) as process:
        process.stdout.readline()
        instance.run("sh", "-ec", yours, check=True)
        return instance.claw("proposal.get", id=process.communicate("go\n")[0].strip())


def test_nor_is_one_that_you_swapped_in_and_worked_in_while_the_command_ran(project):
    plant(project.files, {"other/main.py": "precious"})
    proposal = beside(project, "echo theirs | tee src/main.py >new", "mv src old; mv other src; touch src/more")
    assert actions(project, proposal) == ["create new"] and "~/files/src/main.py" in proposal["summary"]


def test_to_work_in_a_folder_is_no_conflict_with_a_change_to_the_folder_itself(project):
    proposal = beside(project, "chmod 700 src; rmdir empty", "touch src/mine empty/swap; rm empty/swap")
    assert actions(project, proposal) == ["delete empty", "chmod src"] and "Conflict" not in proposal["summary"]


def test_dot_entries_last_for_a_named_claw_even_with_two_runs_at_once(project):
    script = "echo first >>~/.history; echo ready; read go; echo third >>~/.history"
    with started(project, trying(script, "--claw", "agent")) as process:
        assert process.stdout.readline() == "ready\n"
        assert attempt(project, "echo second >>~/.history", "--claw", "agent").returncode == 0
        process.communicate("go\n")
    assert attempt(project, "cat ~/.history", "--claw", "agent").stdout == "first\nsecond\nthird\n"
    assert not (project.home / ".history").exists()
    assert draft(project, "discard", "--claw", "agent").returncode == 0
    assert attempt(project, "test -e ~/.history", "--claw", "agent").returncode == 1


def test_status_counts_drafts_and_purge_covers_those_that_were_not_used_since(project):
    for name in ("old", "used"):
        attempt(project, "head -c 1000000 /dev/zero >large; mkdir -m 0 shut", "--draft", name)
    assert "MiB in 2 drafts" in project.run(*command("status")).stdout
    purge = project.approver("sentinel.purge", older_than_days=0)
    assert "discard 2 drafts, with any work that has not landed: old, used" in purge["summary"]
    attempt(project, "true", "--draft", "used")
    stale = project.approver("proposal.review", id=purge["id"])["stale"]
    project.commit(purge, irreversible_phrase="delete permanently", skip=stale)
    eventually(lambda: os.listdir(project.places.drafts) == ["used"])


def test_the_gate_is_asked_before_and_after(project):
    project.configure('[claws.sh]\nroots = ["~/files/src"]\ndeny = ["*.pem"]')
    for options in (["--claw", "other"], ["--in", "empty"]):
        ran = attempt(project, "echo ran", *options)
        assert (ran.returncode, ran.stdout, names(project)) == (4, "", [])
    ran = attempt(project, "echo 1 >src/key.pem; rm src/main.py")
    assert ran.returncode == 4 and "deny" in ran.stderr and len(names(project)) == 1
    rest = propose(project, *names(project), "--without", "src/key.pem")
    assert actions(project, rest) == ["delete src/main.py"]
