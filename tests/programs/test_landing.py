"""What ordinary programs do under `sentinel try` lands as they would have left it at the prompt."""

import os
import subprocess

import pytest

from tests.drafts.support import GIT, USER, actions, attempt, draft, proposed, queued, trying
from tests.sandbox.support import needs_sandbox, started

pytestmark = needs_sandbox


def shell(instance, script):
    ran = instance.run(*USER, "sh", "-ec", script)
    assert ran.returncode == 0, ran.stderr
    return ran.stdout


def files_by_inode(folder):
    """Each file's names, with its content and mode."""
    names = {}
    for path in sorted(path for path in folder.rglob("*") if path.is_file()):
        facts = [path.read_text(), path.stat().st_mode]
        names.setdefault(path.stat().st_ino, facts).append(str(path.relative_to(folder)))
    return list(names.values())


@pytest.fixture(params=["overlay", "copy"])
def propose(request, shared):
    """Gives the proposal that a script leads to, in each kind of draft."""

    def in_a_named_draft(script):
        ran = shared.run(*USER, "sentinel", "try", "--draft", "w", "--", "sh", "-ec", script, stdin=subprocess.DEVNULL)
        assert ran.returncode == 0, ran.stderr
        return queued(shared, draft(shared, "propose", "w", "--no-wait"))

    yield in_a_named_draft if request.param == "copy" else lambda script: proposed(shared, script)
    if request.param == "copy":
        draft(shared, "discard", "w")


def test_hard_links_stay_one_file_and_land_so(shared, propose, tmp_path):
    setup = "for n in 1 2 3 4 5 6 7; do mkdir -p $n/d; echo $n | tee $n/a >$n/one; ln $n/a $n/d/b; done"
    script = """
    echo x >>1/a; echo y >>1/d/b
    ln 2/one 2/two; cp 2/one 2/two || :; echo x >>2/two
    ln 3/a 3/c; echo x >>3/c
    mv 4/d 4/e; echo x >>4/e/b
    chmod 600 5/a; rm 5/d/b
    sed -i s/6/x/ 6/a
    cp -al 7 8; echo new >8/n; ln 8/n 8/m
    """
    subprocess.run(["sh", "-ec", f"{setup}; {script}"], cwd=tmp_path, check=True, capture_output=True)
    shell(shared, setup)
    before = files_by_inode(shared.files)
    outcome = shared.commit(propose(script))
    assert files_by_inode(shared.files) == files_by_inode(tmp_path)
    shared.undo(outcome)
    assert files_by_inode(shared.files) == before


def test_a_move_out_of_the_drafted_folder_lands_as_a_move(shared, propose):
    shell(shared, "rm -rf ~/existing; mkdir -p d/sub ~/existing; echo 1 >d/sub/f; echo 2 >a; echo 3 >~/existing/b")
    inodes = shell(shared, "stat -c %i d d/sub/f a")
    shared.commit(propose("mv d ~/existing/; mv a ~/existing/b"))
    assert shell(shared, "ls -A; cd ~/existing; stat -c %i d d/sub/f b") == inodes


def test_a_folder_moves_with_what_cannot_be_copied(shared, propose):
    shell(shared, "mkdir d; mkfifo d/pipe; echo 1 >d/closed; chmod 0 d/closed")
    if os.geteuid() == 0:
        subprocess.run("echo 2 >private; chown 4242 private; chmod 600 private", shell=True, cwd=shared.files / "d")
    before = shell(shared, "cd d; stat -c '%n %i %a %u %s' *")
    proposal = propose("mv d e")
    assert actions(shared, proposal) == ["move d e"]
    shared.commit(proposal)
    assert shell(shared, "cd e; stat -c '%n %i %a %u %s' *") == before


def test_a_local_clone_lands_sound(shared, propose):
    shell(shared, f"git init -q; echo 1 >f; git add f; {GIT} commit -qm one")
    shared.commit(propose("git clone -q . copy"))
    assert shell(shared, "git fsck; cd copy; git fsck; git status --porcelain; git log --format=%s") == "one\n"


def test_holes_stay_holes(shared, propose):
    shell(shared, "truncate -s 1G old")
    shared.commit(propose("chmod 600 old; truncate -s 64M new; echo end >>new"))
    assert shell(shared, "stat -c %a old; tail -c 4 new").split() == ["600", "end"]
    assert all((shared.files / name).stat().st_blocks < 1000 for name in ("old", "new"))


def test_sentinels_words_stay_off_standard_output(shared):
    script = "echo {}; touch made; exec 3<&0; cat <&3 & exit 3"  # the job lasts until its input is closed
    with started(shared, trying(script, "--no-wait"), stderr=subprocess.PIPE, start_new_session=True) as process:
        assert any("background jobs: cat" in line for line in process.stderr)
        assert (process.communicate()[0], process.returncode) == ("{}\n", 3)


def test_a_draft_with_too_many_files_is_refused_and_kept(shared):
    shared.configure("[limits]\nplan_operations = 20\n")
    ran = attempt(shared, "touch $(seq 30)")
    assert ran.returncode == 4 and "limits.plan_operations allows 20" in ran.stderr and "is kept" in ran.stderr


def test_a_very_deep_tree_stops_no_later_command(shared):
    try:
        shell(shared, f"mkdir -p {'d/' * 1100}")
        assert actions(shared, proposed(shared, "echo 1 >f")) == ["create f"]
    finally:
        shell(shared, "rm -rf d")
