"""`sentinel run` with tools, folders and machines as people really have them."""

import sys

from sentinel.git import git_folders
from sentinel_client.sandbox import namespaces
from tests.daemon.test_hung_mounts import share  # noqa: F401
from tests.drafts.support import GIT, command
from tests.sandbox.support import USER, confined, needs_sandbox
from tests.support.instance import target
from tests.support.trees import plant


def install(folder, tree):
    plant(folder, tree)
    for name in tree:
        (folder / name).chmod(0o755)


@needs_sandbox
def test_a_tool_of_an_npm_prefix_runs_on_the_node_of_nvm(shared):
    node = {".nvm/v20/bin/node": '#!/bin/sh\nexec sh "$@"', ".nvm/v20/lib/node_modules/npm/version": "npm\n"}
    tool = "#!/usr/bin/env node\ncat ~/prefix/lib/node_modules/needed/index ~/.nvm/v20/lib/*/npm/version ~/prefix/key"
    packages = {"prefix/lib/node_modules/tool/cli": tool, "prefix/lib/node_modules/needed/index": "needed\n"}
    install(shared.home, node | packages | {"prefix/bin/": None, "prefix/key": "secret"})
    (shared.home / "prefix/bin/tool").symlink_to("../lib/node_modules/tool/cli")
    path = f"{shared.home}/prefix/bin:{shared.home}/.nvm/v20/bin:{shared.env['PATH']}"
    assert shared.run(*confined("tool"), env=shared.env | {"PATH": path}).stdout == "needed\nnpm\n"


@needs_sandbox
def test_a_conda_python_has_its_certificates(shared):
    python = "#!/bin/sh\ncat ~/conda/ssl/cacert.pem"
    install(shared.home / "conda", {"bin/python": python, "lib/python3.12/os.py": "", "ssl/cacert.pem": "trusted"})
    assert shared.run(*confined(shared.home / "conda/bin/python")).stdout == "trusted"


@needs_sandbox
def test_a_python_that_was_built_for_an_old_c_library_will_do(shared):
    conda = "import os; del os.memfd_create, os.pidfd_open; from sentinel_client.commands import main; main()"
    assert shared.run(*USER, sys.executable, "-c", conda, "try", "echo", "ran").stdout == "ran\n"


@needs_sandbox
def test_a_linked_worktree_has_its_repository(shared):
    script = f"git init -q main; cd main; {GIT} commit -q --allow-empty -m first; git worktree add -q ../linked"
    shared.run("sh", "-ec", script, check=True)
    assert shared.run(*confined("git", "log", "--format=%s"), cwd=shared.files / "linked").stdout == "first\n"
    for pointed_to in (".git", ".git/worktrees/linked"):
        plant(shared.files, {"forged/.git": f"gitdir: {shared.files}/main/{pointed_to}\n"})
        assert git_folders(shared.files / "forged") == []


@needs_sandbox
def test_more_arguments_than_bubblewrap_takes(shared):
    argv = ["sh", "-c", "echo $#", "sh", *map(str, range(10_000))]
    assert shared.run(*confined(*argv)).stdout == "10000\n"
    assert shared.run(*command("try", "echo", *argv[4:])).stdout.endswith(" 9999\n")


@needs_sandbox
def test_a_hung_mount_elsewhere_holds_nothing_up(idle, share):  # noqa: F811
    idle.start()
    idle.apply(target("delete", share / "a"))
    with share.hung():
        for argv in (confined("true"), command("try", "true")):
            assert idle.run(*argv).returncode == 0


def test_under_apparmor_the_remedy_is_a_profile_for_sentinel_alone(scratch, monkeypatch):
    plant(scratch, {"kernel/apparmor_restrict_unprivileged_userns": "1\n", "user/max_user_namespaces": "9\n"})
    (scratch / "link").symlink_to("my tools*/sentinel")
    monkeypatch.setattr(sys, "argv", [str(scratch / "link")])
    remedy = namespaces.user_namespace_remedy(scratch)
    assert f'"{scratch}/my tools\\x2a/sentinel" flags=(unconfined)' in remedy and "userns," in remedy
    assert "sysctl" not in remedy
