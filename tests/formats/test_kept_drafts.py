"""The drafts that the last release kept have no base. They still open, diff and land. The first release had none."""

import json
import subprocess

import pytest

from tests.drafts.support import GIT, TREE, actions, attempt, command, draft, queued
from tests.formats.releases import Release
from tests.sandbox.support import USER, needs_sandbox
from tests.support.trees import plant, read

pytestmark = needs_sandbox


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return Release(2, tmp_path_factory.mktemp("release"))


@pytest.fixture
def earlier(idle, release):
    """Runs a command of the last release, beside its daemon. `idle.restart()` is then the upgrade."""
    plant(idle.files, TREE)
    idle.start(release.daemon)

    def run(*words):
        done = idle.run(*USER, *release.command, *words, stdin=subprocess.DEVNULL)
        assert done.returncode == 0, done.stderr
        return done

    return run


def keep(earlier, script):
    earlier("try", "--draft", "old", "--", "sh", "-ec", script)


def propose(instance):
    return queued(instance, draft(instance, "propose", "old", "--no-wait"))


def drafts(instance):
    return json.loads(draft(instance, "list", "--json").stdout)["drafts"]


def test_it_opens_diffs_goes_on_and_lands(idle, earlier):
    keep(earlier, "echo more >>a.txt; rm b.txt; mv src lib; rmdir empty; echo new >new")
    idle.restart()
    assert [(each["name"], each["state"]) for each in drafts(idle)] == [("old", "kept")]
    assert {"+more", "-beta", "+new"} <= set(draft(idle, "diff", "old").stdout.splitlines())
    assert attempt(idle, "echo again >>new; cat lib/main.py", "--draft", "old").stdout == "print(1)\n"
    proposal = propose(idle)
    assert "move src lib" in actions(idle, proposal)
    idle.commit(proposal)
    moved = {name.replace("src", "lib"): text for name, text in TREE.items() if name.startswith("src")}
    assert read(idle.files) == {"a.txt": "alpha\nmore\n", "new": "new\nagain\n", **moved} and drafts(idle) == []


def test_what_you_changed_since_it_began_is_a_conflict(idle, earlier):
    keep(earlier, "echo theirs >>a.txt; echo theirs >>b.txt; rm -r src; echo new >new")
    plant(idle.files, {"a.txt": "mine\n", "src/thesis": "mine"})
    (idle.files / "b.txt").unlink()
    idle.restart()
    proposal = propose(idle)
    idle.commit(proposal)
    now = read(idle.files)
    assert (now["a.txt"], now["src/thesis"], now["new"], "b.txt" in now) == ("mine\n", "mine", "new\n", False)
    assert "Conflict" in proposal["summary"] and len(drafts(idle)) == 1


@pytest.mark.parametrize("answered", ["before the upgrade", "after it"])
def test_after_a_partial_approval_only_the_rest_is_proposed(idle, earlier, answered):
    keep(earlier, "echo 1 >>a.txt; echo 2 >gone; echo 3 >later")
    proposal = queued(idle, earlier("draft", "propose", "old", "--no-wait"))
    if answered == "after it":
        idle.restart()
        assert "+1" in draft(idle, "diff", "old").stdout
    idle.commit(proposal, skip=[actions(idle, proposal).index("create later")])
    (idle.files / "gone").unlink()
    if answered == "before the upgrade":
        idle.restart()
    assert actions(idle, propose(idle)) == ["create later"]


def test_a_proposal_that_waited_lands_and_its_draft_goes(idle, earlier):
    proposal = queued(idle, earlier("try", "--no-wait", "--", "mv", "src", "lib"))
    idle.restart()
    idle.commit(proposal)
    assert read(idle.files)["lib/main.py"] == "print(1)\n" and drafts(idle) == []


def test_a_move_out_of_its_folder_does_not_land_as_a_deletion(idle, earlier):
    (idle.home / "Documents").mkdir()
    keep(earlier, "mv a.txt ~/Documents/; echo new >new")
    idle.restart()
    assert actions(idle, propose(idle)) == ["create new"]


def test_its_commit_lands(idle, earlier):
    idle.run("sh", "-ec", f"git init -q; git add .; {GIT} commit -qm first", check=True)
    keep(earlier, f"echo more >>a.txt; {GIT} commit -qam second")
    idle.restart()
    idle.commit(propose(idle))
    told = idle.run("sh", "-ec", "git fsck --no-dangling; git log --format=%s; git status --short")
    assert (told.returncode, told.stdout) == (0, "second\nfirst\n")


def test_a_purge_reaches_it(idle, earlier):
    keep(earlier, "echo new >new")
    idle.restart()
    asked = idle.run(*command("purge", "--older-than", "0s", "--no-wait"))
    idle.commit(queued(idle, asked), irreversible_phrase="delete permanently")
    assert list(idle.places.drafts.iterdir()) == []


def test_its_commit_beside_one_of_yours_loses_neither(idle, earlier):
    idle.run("sh", "-ec", f"git init -q; git add .; {GIT} commit -qm first", check=True)
    keep(earlier, f"echo more >>a.txt; {GIT} commit -qam theirs")
    idle.run("sh", "-ec", f"echo more >>b.txt; {GIT} commit -qam mine", check=True)
    idle.restart()
    idle.commit(propose(idle))
    told = idle.run("sh", "-ec", "git fsck --no-dangling; git log -1 --format=%s; git log --all --format=%s | sort")
    assert (told.returncode, told.stdout.split()) == (0, ["mine", "first", "mine", "theirs"])


def test_a_claws_login_lasts(idle, earlier):
    earlier("try", "--draft", "old", "--claw", "tool", "--", "sh", "-c", "echo me >~/.login; echo new >new")
    idle.restart()
    assert attempt(idle, "cat ~/.login new", "--draft", "old").stdout == "me\nnew\n"
    assert actions(idle, propose(idle)) == ["create new"]
