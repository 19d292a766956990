"""A draft is read, landed and synced while its command runs."""

import random
import sys
import time

import pytest

from tests.drafts.support import actions, attempt, command, draft, propose, running, yours
from tests.sandbox.support import needs_sandbox, started
from tests.support.trees import plant, portrait, read

pytestmark = needs_sandbox

LINES = "".join(f"line {number}\n" for number in range(40))


def sync(instance):
    ran = draft(instance, "sync", "work")
    assert ran.returncode == 0, ran.stderr
    return ran.stderr


def test_each_proposal_holds_only_what_is_new(project):
    with running(project, "--draft", "work") as inside:
        inside("exec 7>>log; echo 1 >&7; mv src app; cd app; echo 1 >~/outside")
        assert "running" in draft(project, "list").stdout and "+1" in draft(project, "diff", "work").stdout
        project.commit(propose(project, "work"))
        inside("echo 2 >&7; rm main.py ~/outside")
        assert attempt(project, "cat log; echo 3 >joined", "--draft", "work").stdout == "1\n2\n"
        proposal = propose(project, "work")
        assert sorted(actions(project, proposal)) == [
            "create joined", f"delete {project.home}/outside", "delete app/main.py", "write log"
        ]  # fmt: skip
        project.commit(proposal)
        assert "Nothing changed" in draft(project, "propose", "work").stderr
    assert read(project.files)["log"] == "1\n2\n"


def test_a_sync_merges_and_names_conflicts(project):
    plant(project.files, {"both": LINES})
    with running(project, "--draft", "work") as inside:
        inside("sed -i '1i theirs' both; echo theirs >a.txt; echo more >>src/main.py; cd src")
        yours(project, "echo mine >>both; echo mine >a.txt; rm b.txt; mv src app; chmod 600 app/lib/util.py")
        assert "Conflict" in (said := sync(project)) and "a.txt" in said
        seen = inside("pwd -P; cat main.py; stat -c %a lib/util.py; cd ..; ls; cat a.txt; sed -n '1p;$p' both")
    assert seen.split() == [
        f"{project.files}/app", "print(1)", "more", "600", "a.txt", "app", "both", "empty", "theirs", "theirs", "mine"
    ]  # fmt: skip


def test_a_file_that_is_open_for_writing_waits_for_the_next_sync(project):
    plant(project.files, {"log": LINES})
    with running(project, "--draft", "work") as inside:
        inside("exec 7>>log")
        yours(project, "sed -i '1i mine' log")
        assert "Not synced yet" in sync(project)
        inside("echo theirs >&7; exec 7>&-")
        assert not sync(project) and inside("cat log") == f"mine\n{LINES}theirs\n"


def test_a_planted_link_leads_neither_a_reader_nor_a_sync_out_of_the_draft(project, scratch):
    plant(scratch, {"main.py": "outside\n", "lib/util.py": "outside\n"})
    before = portrait(scratch)
    with running(project, "--draft", "work") as inside:
        inside(f"rm -r src a.txt; ln -s {scratch} src; ln -s {scratch}/main.py a.txt")
        yours(project, "echo mine | tee a.txt src/main.py src/new; chmod 600 src/lib/util.py")
        assert "Conflict" in sync(project) and "+outside" not in draft(project, "diff", "work").stdout
    assert portrait(scratch) == before


def test_what_the_settings_hide_is_not_synced_in(project):
    project.configure('[claws.sh]\nhide = ["*.pem"]')
    with running(project, "--draft", "work") as inside:
        yours(project, "mkdir keys; echo secret | tee keys/late.pem >src/late.pem; echo 1 >keys/plain")
        sync(project)
        assert inside("grep -r secret .; cat keys/plain; rm -r keys") == "1\n"
    project.commit(propose(project, "work"))
    assert yours(project, "cat keys/*") == "secret\n"


# In every state that it passes through, `last` has one of the last two lines of the log.
WRITER = """
import itertools, os, select, sys
log = open("log", "a", buffering=1)
for step in itertools.count():
    log.write(f"{step}\\n")
    with open("next", "w") as file:
        file.write(f"{step}\\n")
    os.rename("next", "last")
    if step % 7 == 0:
        os.makedirs(f"made/{step // 70}", exist_ok=True)
        open(f"made/{step // 70}/{step}", "w").close()
    if not step:
        print(flush=True)
    if select.select([sys.stdin], [], [], 0.005)[0]:
        break
print(step)
"""


def test_landings_and_syncs_beside_a_busy_writer_lose_nothing(project, pytestconfig):
    chance, mine = random.Random(pytestconfig.getoption("seed")), {}
    with started(project, command("try", "--draft", "work", "--", sys.executable, "-c", WRITER)) as process:
        process.stdout.readline()
        for number in range(60 if pytestconfig.getoption("torture") else 6):
            time.sleep(chance.random() / 10)
            plant(project.files, new := {f"mine{chance.randrange(3)}": f"{number}\n"})
            mine |= new
            if chance.random() < 0.5:
                assert "Conflict" not in sync(project)
            proposal = propose(project, "work")
            assert "Conflict" not in proposal["summary"]
            if chance.random() < 0.25:
                project.settle(proposal, "no")
                continue
            project.commit(proposal)
            found = read(project.files)
            steps = found["log"].split()
            assert steps == list(map(str, range(len(steps)))) and found["last"].strip() in steps[-2:]
        last = int(process.communicate("\n")[0])
    project.commit(propose(project, "work"))
    found = read(project.files)
    assert found["log"].split() == list(map(str, range(last + 1))) and mine.items() <= found.items()
    assert {name for name in found if name.startswith("made")} == {f"made/{n // 70}/{n}" for n in range(0, last + 1, 7)}


@pytest.mark.parametrize("key", ["ctrl-c", "x"])
def test_a_key_that_cannot_serve_is_refused_before_anything_runs(project, key):
    ran = attempt(project, "echo ran", "--draft", "work", "--key", key)
    assert ran.returncode and not ran.stdout and "cannot be the review key" in ran.stderr
