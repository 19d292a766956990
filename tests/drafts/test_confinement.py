"""What a command under `try` can reach. Every socket and secret here is the test's own."""

import os
import shutil
import sys
import tempfile

import pytest

from tests.drafts.support import actions, attempt, command, proposed, queued, trying
from tests.sandbox.support import USER, needs_landlock, needs_sandbox
from tests.sandbox.test_sockets import listening
from tests.support.instance import BIN
from tests.support.trees import plant, read

pytestmark = needs_sandbox
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")

CONNECT = """
import socket, sys
for address in sys.argv[1:]:
    print(socket.socket(socket.AF_UNIX).connect_ex(address.replace("@", "\\0")) == 0)
"""


@pytest.fixture
def secrets(project):
    plant(project.home, {".ssh/id": "key\n", ".ssh/config": "hosts\n", ".config/gcloud/token": "t", ".config/x": "x"})
    yield
    for name in (".ssh", ".config"):
        shutil.rmtree(project.home / name)


def test_your_environment_and_tools_are_there(project):
    plant(project.home, {"tools/hello": 'echo "$GREETING, ${DISPLAY:-no display}"'})
    (project.home / "tools/hello").chmod(0o755)
    env = project.env | {"PATH": f"{project.home}/tools:{project.env['PATH']}", "GREETING": "hello", "DISPLAY": ":9"}
    assert project.run(*command("try", "hello"), env=env).stdout == "hello, no display\n"
    (project.files / "shut").mkdir(0)
    env["PATH"] += f":{project.files}/shut"
    assert project.run(*command("try", "no-such-program"), env=env).returncode == 127


def test_a_tool_in_a_closed_place_is_there_and_nothing_else_of_that_place(project):
    plant(
        folder := project.files / "private", {"bin/tool": "cat private/named private/other", "named": "1", "other": "2"}
    )
    (folder / "bin/tool").chmod(0o755)
    options = ["--hide", folder, "--read", folder / "bin", "--read", folder / "named"]
    assert project.run(*command("try", *options, folder / "bin/tool")).stdout == "1"


def test_a_script_can_come_from_a_process_substitution_and_no_other_descriptor_gets_in(project):
    shell = """"$@" <(echo 'echo ran; test ! -e /dev/fd/9') 9<a.txt"""
    ran = project.run("bash", "-c", shell, "bash", *command("try", "sh"))
    assert (ran.returncode, ran.stdout) == (0, "ran\n")


@needs_landlock
def test_no_socket_leads_out_but_the_claws_own(project):
    sockets = [f"{project.files}/in", f"{project.home}/beside", f"@{project.home}"]
    with listening(sockets[0]), listening(sockets[1]), listening(f"\0{project.home}"):
        argv = [sys.executable, "-c", CONNECT, *sockets, project.places.approver_socket, project.places.claw_socket]
        assert project.run(*command("try", "--network", *argv)).stdout.split() == ["False"] * 4 + ["True"]


def test_sentinels_files_are_hidden_even_if_they_are_named(project):
    script = "cd; find .starlight ! -type d ! -name .gitignore"
    assert attempt(project, script).stdout.split() == [".starlight/sentinel/claw.sock"]
    assert "cannot be exposed" in attempt(project, "true", "--read", project.places.store).stderr


def test_what_was_hidden_is_not_deleted_with_its_folder(project, secrets):
    proposal = proposed(project, "cd; rm -rf .ssh .config || true", "--in", project.home)
    assert actions(project, proposal) == [f"delete {project.home}/.config/x"]


def test_what_is_for_the_person_is_refused_with_the_cause(project):
    assert "under `sentinel try` cannot" in attempt(project, "sentinel try true").stderr


def test_the_rest_of_the_machine_is_read_only(project):
    assert attempt(project, "for f in /x /etc/x /usr/x /run/x; do ! touch $f || exit 1; done").returncode == 0


def test_no_process_outlives_it(project):
    assert attempt(project, "setsid sleep 87654 >/dev/null 2>&1 &").returncode == 0
    assert project.run("pgrep", "-xf", "sleep 87654").stdout == ""


@needs_root
def test_files_of_another_group_can_be_changed(project):
    project.run("sh", "-c", "chgrp -R 4321 src a.txt b.txt && chmod g+s src", check=True)
    script = "echo 2 >>a.txt; mv b.txt c.txt; echo 1 >src/new; chmod +x src/main.py; mv src/lib src/app"
    assert actions(project, proposed(project, script)) == [
        "move src/lib src/app",
        "write a.txt",
        "move b.txt c.txt",
        "chmod src/main.py",
        "create src/new",
    ]


@needs_root
def test_a_mount_inside_the_folder_and_the_home_is_no_obstacle(project, mount):
    disk = mount("tmpfs")
    plant(disk.path, {"there": "1\n"})
    project.run("mount", "--bind", disk.path, project.files / "empty", check=True)
    try:
        script = 'echo 2 >>empty/there; python3 -c \'import os; os.rename("src", "app")\'; echo 1 >~/.note'
        project.commit(proposed(project, script))
        assert read(disk.path) == {"there": "1\n2\n"} and "app/main.py" in read(project.files)
        ran = project.run(*trying("echo 3 >>empty/there; echo 2 >~/.note", "--no-wait", "--in", project.home))
        assert sorted(actions(project, queued(project, ran))) == [f"write {project.home}/.note", "write empty/there"]
    finally:
        project.run("umount", "--lazy", project.files / "empty", check=True)


@needs_root
def test_a_folder_on_path_that_takes_no_overlay_is_left_out(project):
    with tempfile.TemporaryDirectory(dir="/run") as folder:
        project.run("mount", "-t", "proc", "proc", folder, check=True)
        try:
            env = project.env | {"PATH": f"{project.env['PATH']}:{folder}/driver"}
            assert attempt(project, "true", env=env).returncode == 0
            assert "no overlay can be laid" in attempt(project, "true", "--read", f"{folder}/driver").stderr
        finally:
            project.run("umount", folder, check=True)


@needs_root
@pytest.mark.parametrize("kind", ["exfat", "bindfs"])
def test_a_folder_on_a_foreign_filesystem_is_drafted(project, mount, kind):
    plant(folder := mount(kind).path, {"a": "1", "in/b": "2"})
    project.commit(proposed(project, "echo 3 >>a; mv in out", cwd=folder))
    assert read(folder) == {"a": "13\n", "out/b": "2"}


def test_it_refuses_without_user_namespaces_and_gives_the_remedy(project):
    forbid = 'echo 0 >/proc/sys/user/max_user_namespaces && exec "$@"'  # the limit of this new namespace only
    ran = project.run(*USER, "unshare", "--map-root-user", "sh", "-c", forbid, "sh", BIN / "sentinel", "try", "id")
    assert (ran.returncode, ran.stdout) == (1, "") and "sysctl user.max_user_namespaces" in ran.stderr
