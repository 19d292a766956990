"""A write is proposed, or fails at once, or goes to scratch. A move never lands as a deletion."""

import subprocess

import pytest

from sentinel_client.sandbox.removing import remove_tree
from tests.drafts.support import GIT, TREE, actions, attempt, draft, names, propose, proposed, queued, trying, yours
from tests.sandbox.support import USER, needs_sandbox, started
from tests.support.trees import plant, read

pytestmark = needs_sandbox
both_kinds = pytest.mark.parametrize("kind", [(), ("--draft", "work")], ids=["overlay", "copy"])


@pytest.fixture
def project(project):
    plant(project.home, {"Documents/": None, ".cache/": None})
    yield project
    for path in project.home.iterdir():
        if path not in (project.files, project.places.home):
            remove_tree(path)


def offered(instance, script, kind):
    """The run that would propose the script's work."""
    ran = attempt(instance, script, *kind)
    return draft(instance, "propose", "work", "--no-wait") if kind else ran


@both_kinds
@pytest.mark.parametrize("moved", ["a.txt", "src"])
def test_a_move_to_another_folder_of_the_home_is_a_move(project, kind, moved):
    inode = (project.files / moved).stat().st_ino
    proposal = queued(project, offered(project, f"mv {moved} ~/Documents/", kind))
    assert actions(project, proposal) == [f"move {moved} {project.home}/Documents/{moved}"]
    project.commit(proposal)
    assert (project.home / "Documents" / moved).stat().st_ino == inode


@both_kinds
def test_a_move_to_tmp_and_one_through_a_link_land_whole(project, scratch, kind):
    (project.files / "link").symlink_to(project.home / "Documents")
    project.commit(queued(project, offered(project, f"mv a.txt {scratch}/; mv b.txt link/", kind)))
    assert read(scratch) == {"a.txt": "alpha\n"} and read(project.home / "Documents") == {"b.txt": "beta\n"}
    assert not {"a.txt", "b.txt"} & read(project.files).keys()


LONG = "/".join(["n" * 200] * 21)
NOWHERE = {
    "TMPDIR": "mv {} $TMPDIR/",
    "cache": "mv {} ~/.cache/",
    "pycache": "mkdir -p __pycache__; mv {} __pycache__/",
    "memory": "mv {} /dev/shm/",
    "copy": "cp -a {0} ~/.cache/; rm -r {0}",
    "plain copy": "cp -r {0} $TMPDIR/other-{0}; rm -r {0}",
    "long": f'here=$PWD; for n in $(echo {LONG} | tr / " "); do mkdir -p $n; cd -P $n; done; mv "$here"/{{}} .',
}


@both_kinds
@pytest.mark.parametrize("way", NOWHERE)
def test_the_source_stays_if_the_destination_cannot_land(project, kind, way):
    script = f"for each in a.txt src; do ({NOWHERE[way].format('$each')}); done; echo 1 >new"
    proposal = queued(project, offered(project, script, kind))
    assert "delete" not in {each["action"] for each in proposal["operations"]}
    assert "Not carried over" in proposal["summary"]
    project.commit(proposal)
    assert yours(project, "cat a.txt src/main.py src/lib/util.py new") == "alpha\nprint(1)\nx = 1\n1\n"
    assert len(names(project)) == 1
    yours(project, "rm -rf nn*")


def test_installed_packages_go_although_a_cache_has_the_same_bytes(project):
    installed = {".venv/pyvenv.cfg": "home", ".venv/.gitignore": "*\n", "node_modules/old/LICENSE": "MIT\n"}
    plant(project.files, installed)
    script = "rm -r .venv node_modules/old; echo '*' >~/.cache/.gitignore; echo MIT >~/.cache/LICENSE"
    assert actions(project, proposed(project, script)) == ["delete .venv", "delete node_modules/old"]


def test_a_copied_folder_stays_whole_and_what_was_not_copied_goes(project):
    plant(project.files, {"src/__init__.py": ""})
    script = "cp -r src /tmp/sentinel-copy; mkdir ~/.history-of-edits; cp a.txt ~/.history-of-edits; rm -r src a.txt"
    assert actions(project, proposed(project, script, "--claw", "agent")) == ["delete a.txt"]


def test_a_move_whose_destination_you_leave_out_keeps_its_source(project):
    attempt(project, "mv a.txt ~/Documents/; ln b.txt src/b; rm b.txt; echo 1 >new", "--draft", "work")
    proposal = propose(project, "work", "--without", str(project.home / "Documents"), "--without", "src/b")
    assert actions(project, proposal) == ["create new"]
    ran = draft(project, "propose", "work", "--without", "misspelt")
    assert ran.returncode and "changes nothing there" in ran.stderr


def test_what_the_gate_refuses_elsewhere_is_left_out_and_a_waiting_try_says_so(project):
    project.configure('[claws.sh]\nroots = ["~/files"]')
    with started(project, trying("mv a.txt ~/Documents/; echo 1 >new"), stderr=subprocess.PIPE) as process:
        proposal = project.claw("proposal.get", id=project.next_pending()["id"])
        assert "do not allow: ~/Documents/a.txt" in proposal["summary"]
        project.commit(proposal)
        assert process.wait(60) == 4
    assert read(project.files) == TREE | {"new": "1\n"} and len(names(project)) == 1


@both_kinds
def test_scratch_asks_nothing(project, kind):
    plant(project.files, {"src/__pycache__/old.pyc": ""})
    script = "mktemp; echo 1 | tee ~/.cache/entry src/__pycache__/old.pyc; mkdir .mypy_cache; touch .mypy_cache/x"
    ran = offered(project, script, kind)
    assert (ran.returncode, names(project)) == (0, []) and "Nothing changed" in ran.stderr


@both_kinds
def test_to_delete_a_cache_whole_lands_and_one_is_no_conflict(project, kind):
    plant(project.files, {"__pycache__/a.pyc": "", "src/__pycache__/main.pyc": ""})
    proposal = queued(project, offered(project, "rm -r __pycache__ src", kind))
    assert actions(project, proposal) == ["delete __pycache__", "delete src"]


def test_scratch_is_real_if_you_name_it_or_git_tracks_it(project):
    plant(project.files, {"__pycache__/kept": "1\n"})
    yours(project, f"git init -q; git add .; {GIT} commit -qm first")
    script = "mkdir ~/.cache/a ~/.cache/b; echo 2 | tee ~/.cache/a/f ~/.cache/b/f __pycache__/kept"
    project.commit(proposed(project, script, "--in", str(project.home / ".cache/a")))
    assert read(project.home / ".cache") == {"a/f": "2\n"} and read(project.files)["__pycache__/kept"] == "2\n"


def test_one_odd_file_does_not_block_the_rest(project):
    project.commit(proposed(project, "touch -d 2400-01-01 odd; echo 1 >new"))
    assert read(project.files) == TREE | {"odd": "", "new": "1\n"}


def test_a_file_that_a_program_outside_is_writing_is_a_conflict(project):
    with open(project.files / "a.txt", "a") as log, started(project, [*USER, "sleep", "600"], stdout=log) as writer:
        log.close()
        proposal = proposed(project, "echo 1 | tee a.txt >new")
    assert actions(project, proposal) == ["create new"]
    assert f"sleep (pid {writer.pid})" in proposal["summary"]
