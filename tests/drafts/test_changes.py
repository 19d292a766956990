"""What a command did becomes a plan that does the same."""

import os

import pytest

from tests.drafts.support import GIT, actions, attempt, proposed, same_as_native
from tests.sandbox.support import needs_sandbox
from tests.support.trees import plant, portrait, read

pytestmark = needs_sandbox

MOVES = {
    "over another": ("mv a.txt b.txt", ["move a.txt b.txt"]),
    "in a chain": ("mv b.txt c.txt; mv a.txt b.txt", ["move b.txt c.txt", "move a.txt b.txt"]),
    "and edited": ("echo more >>a.txt; mv a.txt c.txt; sed -i s/a/b/ c.txt", ["move a.txt c.txt", "write c.txt"]),
    "a folder, all edited": (
        "mv src app; sed -i s/1/2/ app/main.py app/lib/util.py",
        ["move src app", "write app/lib/util.py", "write app/main.py"],
    ),
    "by copy and delete": ("cp -a src app; rm -r src", ["move src app"]),
    "a backup": ("cp -p a.txt a.bak; sed -i s/a/b/ a.txt", ["create a.bak", "write a.txt"]),
    "that fails": ("mkdir d; echo 1 >d/f; mv -T src d || mv -T src src/lib || :", ["mkdir d", "create d/f"]),
    "an editor's save": ("mv a.txt a.txt~; echo new >a.txt; rm a.txt~", ["write a.txt"]),
}


@pytest.mark.parametrize(("script", "expected"), MOVES.values(), ids=MOVES)
def test_a_move_is_a_move(project, script, expected):
    assert actions(project, same_as_native(project, script)) == expected


def test_git_moves_a_folder_and_commits(project):
    project.run("sh", "-c", f"git init -q && git add . && {GIT} commit -qm first", check=True)
    inode = (project.files / "src").stat().st_ino
    project.commit(proposed(project, f"git mv src app; {GIT} commit -qm moved"))
    assert (project.files / "app").stat().st_ino == inode
    assert project.run("sh", "-c", "git status -s; git log -1 --format=%s; git fsck").stdout == "moved\n"


def test_a_commit_in_a_linked_worktree_lands(project):
    script = f"git init -q && git add . && {GIT} commit -qm first && git worktree add -q linked"
    project.run("sh", "-c", script, check=True)
    project.commit(proposed(project, f"echo 1 >>a.txt; {GIT} commit -qam second", cwd=project.files / "linked"))
    assert project.run("git", "log", "-1", "--format=%s", "linked", "--").stdout == "second\n"


def test_a_commit_from_a_folder_inside_the_repository_lands(project):
    project.run("sh", "-c", f"git init -q && git add . && {GIT} commit -qm first", check=True)
    project.commit(proposed(project, f"echo 1 >>main.py; {GIT} commit -qam second", cwd=project.files / "src"))
    assert project.run("sh", "-c", "git status -s; git log -1 --format=%s").stdout == "second\n"


def test_a_move_by_way_of_a_link_is_a_move(project):
    (project.files / "link").symlink_to("src")
    proposal = proposed(project, "echo more >>a.txt; mv a.txt link/c.txt")
    assert actions(project, proposal) == ["move a.txt src/c.txt", "write src/c.txt"]


def test_an_empty_file_is_a_change(project):
    assert actions(project, same_as_native(project, "touch new; : >a.txt")) == ["write a.txt", "create new"]


def test_the_same_bytes_are_no_change(project):
    ran = attempt(project, "cat a.txt >t; cat t >a.txt; rm t; mv src s; mv s src; rm -r empty; mkdir empty")
    assert (ran.returncode, ran.stdout) == (0, "")
    assert not list((project.places.private / "drafts").iterdir())


def test_your_xattrs_stay_and_none_of_the_overlays_arrive(project):
    for name in ("a.txt", "src"):
        os.setxattr(project.files / name, "user.tag", b"mine")
    project.commit(proposed(project, "sed -i s/a/b/ a.txt; echo >>b.txt; mv src app; mkdir src; echo >src/new"))
    found = {name: facts["xattrs"] for name, facts in portrait(project.files).items() if facts["xattrs"]}
    assert found == {"a.txt": {"user.tag": b"mine"}, "app": {"user.tag": b"mine"}}


def test_your_fifos_move_like_files(project):
    for name in ("pipe", "src/pipe"):
        os.mkfifo(project.files / name)
    proposal = proposed(project, "mv src app; mv pipe tube")
    assert actions(project, proposal) == ["move src app", "move pipe tube"] and "FIFO:" not in proposal["summary"]
    project.commit(proposal)
    assert (project.files / "app/pipe").is_fifo() and (project.files / "tube").is_fifo()


def test_a_time_that_was_given_to_a_link_is_carried_over(project):
    (project.files / "link").symlink_to("a.txt")
    project.commit(proposed(project, "touch -h -d @1000000000 link"))
    assert (project.files / "link").lstat().st_mtime == 1_000_000_000


def test_files_that_cannot_be_read_can_be_moved_and_opened_up(project):
    for name in ("a.txt", "b.txt"):
        (project.files / name).chmod(0)
    assert actions(project, proposed(project, "mv a.txt c.txt; chmod 600 b.txt")) == ["chmod b.txt", "move a.txt c.txt"]


def test_a_change_at_the_end_of_a_large_file_counts_whatever_its_time(project):
    plant(project.files, {"large": "x" * 600_000, "same": "y" * 600_000})
    script = "cp -p large t; printf y | dd of=large bs=1 seek=599999 conv=notrunc; touch -r t large; rm t; : >>same"
    assert actions(project, same_as_native(project, script)) == ["write large"]


def test_modes_that_shut_everyone_out_are_carried_over(project):
    project.commit(proposed(project, "mkdir -p shut/in; echo 1 >shut/in/file; chmod 0 shut/in/file shut/in shut"))
    for name in ("shut", "shut/in", "shut/in/file"):
        assert (project.files / name).stat().st_mode & 0o777 == 0
        (project.files / name).chmod(0o700)
    assert read(project.files)["shut/in/file"] == "1\n"


def test_a_link_that_the_command_plants_is_never_followed(project):
    plant(project.home, {"outside/main.py": "secret"})
    proposal = proposed(project, "rm -r src a.txt; ln -s ../outside src; ln -s ../outside/main.py a.txt")
    project.commit(proposal)
    assert read(project.files)["src"] == "-> ../outside" and read(project.home / "outside") == {"main.py": "secret"}
    assert {each["action"] for each in proposal["operations"]} == {"delete", "symlink"}


def test_links_and_xattrs_land_and_a_fifo_is_named(project):
    os.setxattr(project.files / "a.txt", "user.old", b"mine")
    tagging = 'import os; os.setxattr("b.txt", "user.new", b""); os.removexattr("a.txt", "user.old")'
    proposal = proposed(project, f"mkfifo pipe; ln src/main.py twin; python3 -c '{tagging}'")
    assert "FIFO: ~/files/pipe" in proposal["summary"]
    project.commit(proposal)
    assert (os.listxattr(project.files / "a.txt"), os.listxattr(project.files / "b.txt")) == ([], ["user.new"])
    assert (project.files / "twin").samefile(project.files / "src/main.py")


def test_files_that_were_hard_links_stay_so(project):
    os.link(project.files / "a.txt", project.files / "twin")
    project.commit(proposed(project, "echo 1 >>a.txt; echo 2 >>twin"))
    assert read(project.files)["twin"] == "alpha\n1\n2\n" and (project.files / "twin").samefile(project.files / "a.txt")
