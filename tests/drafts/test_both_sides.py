"""Where a special case meets your own change, or a second round, the work of neither side is lost or lands wrong."""

import os
import sys
from base64 import b64encode

import pytest

from tests.drafts.support import TREE, actions, attempt, draft, names, propose, running, trying, yours
from tests.sandbox.support import USER, needs_sandbox, started
from tests.support.acls import acl
from tests.support.trees import plant, read

pytestmark = needs_sandbox

LINES = "".join(f"line {number}\n" for number in range(40))
OTHER_GROUPS = sorted(set(os.getgroups()) - {os.getegid()})


def land_without(instance, proposal, *skipped):
    instance.commit(proposal, skip=list(map(actions(instance, proposal).index, skipped)))


def behind_an_overlay(instance, script):
    assert attempt(instance, f"{script}; exit 9").returncode == 9
    return names(instance)[0]


def test_a_landing_keeps_in_the_base_what_was_synced_while_it_waited(project, begin):
    plant(project.files, {"one": LINES})
    name = begin("sed -i '1i theirs' one; echo 1 >b.txt; mkdir docs; echo 1 >docs/theirs")
    yours(project, "echo mine >>one; chmod 600 b.txt; mkdir docs; echo 1 >docs/mine")
    proposal = propose(project, name)
    attempt(project, "sed -i /mine/d one", "--draft", name, check=True)
    project.commit(proposal)
    yours(project, "chmod 644 b.txt; rm docs/mine")
    proposal = propose(project, name)
    assert actions(project, proposal) == ["write one"]
    project.commit(proposal)
    assert read(project.files)["one"] == f"theirs\n{LINES}"


def test_a_new_folder_has_landed_although_its_time_and_mode_were_skipped(project, begin):
    name = begin("mkdir new; echo 1 >new/file; touch -d @1000 new; chmod 555 new")
    land_without(project, propose(project, name), "touch new", "chmod new")
    yours(project, "rm new/file")
    assert actions(project, propose(project, name)) == ["touch new", "chmod new"]


def test_your_edit_does_not_go_into_a_backup_that_has_landed(project):
    plant(project.files, {"one": LINES})
    with running(project, "--draft", "work") as inside:
        inside("sed -i.bak '1i theirs' one")
        project.commit(propose(project, "work"))
        inside("mv one uno; chmod 600 one.bak")
        yours(project, "echo mine >>one")
        project.commit(propose(project, "work"))
    assert read(project.files) == TREE | {"one.bak": LINES, "uno": f"theirs\n{LINES}mine\n"}


def test_a_move_out_of_a_copy_or_into_one_is_still_a_move_after_a_sync(project):
    plant(project.home, {"across/in": "1\n"})
    script = "mv a.txt ~/across/; mv ~/across/in .; echo 2 | tee -a ~/across/a.txt in new"
    attempt(project, script, "--draft", "work", check=True)
    assert draft(project, "sync", "work").returncode == 0
    proposal = propose(project, "work", "--without", "in", "--without", "../across/a.txt")
    assert {each["action"] for each in proposal["operations"]} <= {"create", "touch"}


def test_your_xattrs_stay_on_a_file_that_is_replaced_twice_or_edited_again(project):
    for name in ("a.txt", "b.txt"):
        os.setxattr(project.files / name, "user.tag", b"mine")
    with running(project, "--draft", "work") as inside:
        inside("rm a.txt; echo 1 >a.txt; sed -i s/b/c/ b.txt")  # ext4 gives the first its old inode number
        project.commit(propose(project, "work"))
        inside("echo more >>b.txt")
        project.commit(propose(project, "work"))
    assert [os.listxattr(project.files / name) for name in ("a.txt", "b.txt")] == [["user.tag"]] * 2


def test_the_rights_that_you_give_in_place_of_an_acl_stay(project, begin):
    os.setxattr(path := project.files / "a.txt", "system.posix_acl_access", acl(0o660, group=0, users={1234: 6}))
    name = begin("sed -i s/a/b/ a.txt")
    os.removexattr(path, "system.posix_acl_access")
    path.chmod(0o640)
    draft(project, "sync", name)
    project.commit(propose(project, name))
    assert path.stat().st_mode & 0o777 == 0o640


@pytest.mark.skipif(not OTHER_GROUPS, reason="needs a user who is in a second group")
def test_your_chgrp_stays_on_a_file_that_a_command_has_replaced(project, begin):
    name = begin("sed -i s/a/b/ a.txt b.txt src/main.py; echo 1 >new; mv new src/lib/util.py")
    yours(project, f"chgrp {OTHER_GROUPS[0]} a.txt src/*.py src/lib/*.py")
    draft(project, "sync", name)
    yours(project, f"chgrp {OTHER_GROUPS[0]} b.txt")
    project.commit(propose(project, name))
    assert yours(project, "stat -c %g *.txt src/*.py src/lib/*.py").split() == [str(OTHER_GROUPS[0])] * 4


def test_an_older_file_does_not_pass_for_a_landed_copy_that_you_have_deleted(project):
    name = behind_an_overlay(project, "cp -p a.txt copy")
    proposal = propose(project, name)
    attempt(project, "echo 1 | tee -a copy new", "--draft", name, check=True)
    project.commit(proposal)
    yours(project, "rm copy")
    assert actions(project, propose(project, name)) == ["create new"]


def test_a_conflict_stays_although_both_sides_have_deleted_its_folder(project, begin):
    name = begin("mv src/lib/util.py .; rmdir src/lib; echo 1 >new")
    yours(project, "rm -r src/lib")
    project.commit(propose(project, name))
    assert "Conflict" in draft(project, "sync", name).stderr
    assert draft(project, "propose", name, "--no-wait").returncode == 4


def test_a_forced_move_of_a_folder_that_you_have_deleted_lands_with_its_files(project, begin):
    name = begin("mv src app")
    yours(project, "rm -r src")
    project.commit(propose(project, name, "--despite-conflicts"))
    assert read(project.files) == {path.replace("src", "app"): text for path, text in TREE.items()}


def test_a_sync_brings_your_edit_into_a_file_that_was_only_touched_or_rewritten(project, begin):
    name = begin("touch a.txt; sed -i s/x/y/ b.txt; echo 1 >new")
    yours(project, "echo mine | tee a.txt b.txt")
    assert attempt(project, "cat a.txt b.txt", "--draft", name).stdout == "mine\nmine\n"
    project.commit(propose(project, name))
    assert read(project.files) == TREE | {"a.txt": "mine\n", "b.txt": "mine\n", "new": "1\n"}


def test_a_draft_is_not_synced_while_nobody_can_tell_what_has_landed(sentinel):
    attempt(sentinel, "echo 1 >new", "--draft", "work", check=True)
    proposal = propose(sentinel, "work")
    attempt(sentinel, "rm new", "--draft", "work", check=True)
    sentinel.commit(proposal)
    sentinel.kill()
    assert draft(sentinel, "sync", "work").returncode and draft(sentinel, "diff", "work").returncode == 0
    sentinel.start()
    assert actions(sentinel, propose(sentinel, "work")) == ["delete new"]


def test_hard_links_stay_one_file_through_a_merge_and_a_skipped_hunk(project, begin):
    plant(project.files, {"one": LINES})
    os.link(project.files / "one", project.files / "twin")
    name = begin("text=$(sed -e '1i first' -e '20i second' one); echo \"$text\" >one")
    yours(project, "echo mine >>one")
    draft(project, "sync", name)
    proposal = propose(project, name)
    assert actions(project, proposal) == ["write one", "link twin"]
    basis = project.approver("proposal.diff", id=proposal["id"], index=0)["basis"]
    project.commit(proposal, amend=[{"index": 0, "basis": basis, "skip_hunks": [1]}])
    project.commit(propose(project, name))
    assert (project.files / "twin").samefile(project.files / "one") and "second" in read(project.files)["twin"]


def test_a_link_between_two_equal_files_outlasts_a_sync(project, begin):
    yours(project, "cp -p a.txt same")
    name = begin("ln -f a.txt same")
    draft(project, "sync", name)
    assert actions(project, propose(project, name)) == ["link same"]


def test_a_copy_is_not_synced_with_a_folder_behind_a_new_link(project):
    attempt(project, "true", "--draft", "work", cwd=project.files / "src/lib", check=True)
    yours(project, "mv src app; ln -s app src")
    assert "no longer there" in draft(project, "sync", "work").stderr
    yours(project, "rm src; mv app src")
    assert draft(project, "sync", "work").returncode == 0


END_OF_A_TURN = """
from sentinel.protocol.locations import Locations
from sentinel_client.drafts import live
print((live.propose(Locations(), "work").proposal or {}).get("id", ""))
"""


def test_a_turn_proposes_a_change_that_is_like_an_earlier_one(project):
    def end_of_turn():
        proposal_id = project.run(*USER, sys.executable, "-c", END_OF_A_TURN, check=True).stdout.strip()
        return proposal_id and project.claw("proposal.get", id=proposal_id)

    with running(project, "--draft", "work", "--claw", "turns") as inside:
        inside("mv src moved")
        project.settle(end_of_turn(), "no")
        inside("mv moved src; mv empty moved")
        proposal = end_of_turn()
        assert proposal and actions(project, proposal) == ["move empty moved"]
        project.undo(project.commit(proposal))
        draft(project, "sync", "work")
        inside("mv empty moved")
        assert end_of_turn()


LANDS_MEANWHILE = """
import sys
from sentinel.protocol.locations import Locations
from sentinel_client.commands import main
from sentinel_client.drafts.comparison import Comparison
from sentinel_client.sdk.blocking import call

proposal, digest, sys.argv[1:] = sys.argv[1], sys.argv[2], sys.argv[3:]
read_trees = Comparison.read_trees

def land_first(*arguments):
    Comparison.read_trees = read_trees
    call(Locations().approver_socket, "proposal.decide", id=proposal, digest=digest, phrase="I confirm")
    call(Locations().approver_socket, "proposal.wait", id=proposal)
    read_trees(*arguments)

Comparison.read_trees = land_first
main()
"""


@pytest.mark.parametrize("verb", ["sync", "diff"])
def test_a_landing_that_starts_while_the_draft_is_read_is_not_taken_for_your_change(project, begin, verb):
    name = begin("echo 1 >new; echo 1 >b.txt")
    proposal = propose(project, name)
    attempt(project, "rm new; echo 2 >b.txt", "--draft", name, check=True)
    ran = project.run(
        *USER, sys.executable, "-c", LANDS_MEANWHILE, proposal["id"], proposal["digest"], "draft", verb, name
    )
    assert not ran.returncode and "Conflict" not in ran.stderr, ran.stderr
    assert actions(project, propose(project, name)) == ["write b.txt", "delete new"]


def test_a_failed_command_keeps_its_draft_if_it_took_back_what_had_landed(project):
    with started(project, trying("echo 1 >new; echo; read line; rm new; exit 9")) as process:
        process.stdout.readline()
        project.commit(propose(project, name := names(project)[0]))
        process.communicate("\n", timeout=60)
    assert actions(project, propose(project, name)) == ["delete new"]


def test_a_half_written_file_stays_out_when_it_is_moved_or_you_edit_it(project):
    plant(project.files, {"src/long": LINES})
    plant(project.home, {"half/long": LINES})
    script = "exec 6>src/new 7>>src/long 8>>~/half/long 9>far; sleep 600 & for n in 6 7 8 9; do echo 1 >&$n; done"
    attempt(project, script, "--draft", "work")
    yours(project, "sed -i '1i mine' src/long ~/half/long")
    attempt(project, "mv src app; mv far ~/far; ln app/new twin; mv ~/half ~/halves", "--draft", "work", check=True)
    draft(project, "sync", "work")
    assert [each["action"] for each in propose(project, "work")["operations"]] == ["move", "move"]


def test_a_time_that_a_command_gave_to_a_folder_outlasts_a_sync_and_lands_once(project, begin):
    name = begin("echo 1 >src/new; touch -d @1000 src empty")
    draft(project, "sync", name)
    land_without(project, propose(project, name), "create src/new")
    assert [(project.files / each).stat().st_mtime for each in ("src", "empty")] == [1000, 1000]
    yours(project, "touch src/mine")
    draft(project, "sync", name)
    assert actions(project, propose(project, name)) == ["create src/new"]


def test_a_conflict_stays_after_a_forced_proposal_was_denied(project, begin):
    name = begin("mv src/lib/util.py .; rmdir src/lib")
    yours(project, "rm -r src/lib")
    project.settle(propose(project, name, "--despite-conflicts"), "no")
    assert draft(project, "propose", name, "--no-wait").returncode == 4


def test_a_move_to_scratch_is_no_deletion_after_another_command(project, begin):
    name = begin("mv a.txt $TMPDIR; cp b.txt $TMPDIR; rm b.txt")
    attempt(project, "echo 1 >new", "--draft", name, check=True)
    assert actions(project, propose(project, name)) == ["create new"]


def test_your_chmod_of_a_folder_above_a_copy_is_not_taken_back(project):
    attempt(project, "echo 1 >../new", "--draft", "work", cwd=project.files / "src", check=True)
    yours(project, "chmod 750 .")
    draft(project, "sync", "work")
    assert actions(project, propose(project, "work")) == ["create new"]


def test_your_amendment_of_a_large_file_stays_when_a_hunk_of_it_was_skipped(project, begin):
    plant(project.files, {"large": LINES + f"{'x' * 1000}\n" * 1100})
    name = begin("sed -i -e '1i first' -e '20i second' large")
    proposal = propose(project, name)
    basis = project.approver("proposal.diff", id=proposal["id"], index=0)["basis"]
    amended = (project.files / "large").read_text().replace("line 19\n", "second\nline 19\n")
    content = b64encode(f"mine\n{amended}".encode()).decode()
    project.commit(proposal, amend=[{"index": 0, "basis": basis, "content_base64": content, "skip_hunks": [1]}])
    assert draft(project, "propose", name, "--no-wait").returncode == 4


def test_an_edit_does_not_go_into_a_file_that_you_have_moved_to_its_place(project, begin):
    plant(project.files, {"dev": f"dev\n{LINES}", "prod": f"prod\n{LINES}"})
    name = begin("echo debug >>dev")
    yours(project, "mv dev old; mv prod dev")
    assert draft(project, "propose", name, "--no-wait").returncode == 4


def test_a_time_that_you_have_changed_is_not_taken_back_after_a_sync(project, begin):
    os.utime(project.files / "a.txt", (1000, 1000))
    name = begin("chmod 600 a.txt; mv b.txt c.txt")
    yours(project, "cp a.txt saved; mv saved a.txt; touch b.txt")
    draft(project, "sync", name)
    assert sorted(actions(project, propose(project, name))) == ["chmod a.txt", "move b.txt c.txt"]
