"""What is hidden from a confined command. Every secret here is made up."""

import os
import shutil
import socket
import subprocess
import sys

import pytest

from sentinel.protocol.errors import SentinelError
from sentinel_client.sandbox import abstract_sockets
from tests.drafts.support import GIT, actions, attempt, command, proposed, trying
from tests.sandbox.support import confined, needs_sandbox, session, started
from tests.support.instance import eventually
from tests.support.trees import plant, read

pytestmark = needs_sandbox


@pytest.fixture
def home(shared):
    """A shared daemon, whose home is cleared afterwards."""
    yield shared
    for entry in set(shared.home.iterdir()) - {shared.files, shared.places.home}:
        subprocess.run(["rm", "-rf", entry], check=True)


def succeeding(*commands):
    """A script that prints those of the commands that succeed."""
    return "\n".join(f"if ({each}) >/dev/null 2>&1; then echo '{each}'; fi" for each in commands)


def reading(*names):
    return succeeding(*(f"cat {name}" for name in names))


def test_a_store_can_be_neither_read_nor_changed_nor_moved(home):
    plant(home.home, {".ssh/id": "key", ".netrc": "word", ".config/gcloud/token": "t", "files/a": "1"})
    reads = ["ls .ssh", "cat .ssh/id", "tar cf /dev/zero .ssh", "cat .netrc", "ls /mnt", "ls /media"]
    writes = ["chmod 700 .ssh", "chmod 600 .netrc", "mv files/a .ssh/", "mv files/a .netrc", "echo >.netrc"]
    writes += ["rm -f .netrc", "rmdir .ssh", "mv .ssh old", "mv .config old"]
    ran = attempt(home, "cd\n" + succeeding(*reads, *writes))
    assert (ran.returncode, ran.stdout) == (0, "") and "Nothing changed" in ran.stderr


def test_a_failure_names_the_remedy_which_shows_only_what_it_names(home):
    plant(home.home, {".ssh/id": "key", ".ssh/config": "hosts"})
    assert "~/.ssh. --read" in attempt(home, "tar cf /dev/zero ~/.ssh").stderr
    assert "--read" not in attempt(home, "false .sshd").stderr
    (home.files / "disk").symlink_to("../.ssh")
    plant(home.files, {"backup.sh": "cat ~/.ssh/id", "install.sh": "touch /usr/tool"})
    assert "~/.ssh. --read" in attempt(home, "ls disk/ 2>/dev/null").stderr
    assert "~/.ssh. --read" in attempt(home, "sh backup.sh").stderr
    assert "--in FOLDER" in attempt(home, "sh install.sh").stderr
    script = succeeding("cat ~/.ssh/config", "cat ~/.ssh/id", "ls ~/.ssh", "echo >~/.ssh/config")
    assert attempt(home, script, "--read", home.home / ".ssh/config").stdout == "cat ~/.ssh/config\n"
    assert attempt(home, script, "--read", home.home / ".ssh").stdout.count("\n") == 3


def test_any_text_may_be_an_argument_of_a_command_that_fails(home):
    (home.files / "loop").symlink_to("loop")
    words = ["https://one.test/x", "7 // 2", "//", "", "../" * 50, "~nobody/x", "loop/x", "x" * 5000, "\udcff"]
    ran = home.run(*command("try", "sh", "-c", "echo '//x: Permission denied' >&2; exit 7", *words))
    assert ran.returncode == 7 and "Traceback" not in ran.stderr and "--read" not in ran.stderr


def test_a_store_that_is_named_is_drafted(home):
    plant(home.home, {".ssh/config": "hosts\n"})
    home.commit(proposed(home, "echo more >>~/.ssh/config", "--in", home.home / ".ssh"))
    home.commit(proposed(home, "echo last >>.ssh/config", "--in", ".ssh", cwd=home.home))
    assert read(home.home / ".ssh") == {"config": "hosts\nmore\nlast\n"}


@pytest.mark.parametrize("way", [["try"], ["run", "--claw", "tidy"]], ids=["try", "run"])
def test_stores_are_hidden_wherever_they_have_moved(home, way):
    hidden = ["one", "two", "docker/config.json", "sync/key", "sync/aws/keys", ".zsh_history", "sync/profile/logins"]
    hidden += [".claude.json.backup.17", ".bash_history-01234.tmp", "sync/alias", "files/alias"]
    shown = [".npmrc", "docker/other", "sync/other", "sync/python"]
    plant(home.home, dict.fromkeys([*hidden[:-2], *shown, ".netrc", ".ssh/config"], "text"))
    (home.home / ".ssh/id").symlink_to("../sync/key")
    (home.home / ".aws").symlink_to("sync/aws")
    (home.home / ".mozilla").mkdir()
    (home.home / ".mozilla/firefox").symlink_to("../sync/profile")
    (home.home / "sync/python").unlink()
    shutil.copy("/bin/true", home.home / "sync/python")
    (home.home / "sync/aws/python").symlink_to("../python")
    os.link(home.home / ".netrc", home.files / "alias")
    (home.home / ".ssh/config").chmod(0o600)
    os.link(home.home / ".ssh/config", home.home / "sync/alias")
    env = home.env | {"KUBECONFIG": f"{home.home}/one:{home.home}/two", "DOCKER_CONFIG": f"{home.home}/docker"}
    env |= {"HISTFILE": os.devnull, "GNUPGHOME": str(home.home)}
    env |= {"GOOGLE_APPLICATION_CREDENTIALS": "made-up" * 40, "NETRC": "made/up" * 600}  # no paths
    ran = home.run(*command(*way, "--", "sh", "-c", reading(*hidden, *shown)), env=env, cwd=home.home)
    assert ran.stdout.split()[1::2] == shown


@pytest.mark.parametrize("way", [["try"], ["try", "--draft", "w"], ["run", "--claw", "tidy"]], ids=" ".join)
def test_a_store_that_is_made_or_replaced_later_stays_hidden(home, way):
    plant(home.home, {".netrc": "old"})
    script = "echo ready; read go\n" + reading(".netrc", ".aws/credentials", ".config/gh/hosts.yml")
    with started(home, command(*way, "--", "sh", "-c", script), cwd=home.home) as process:
        assert process.stdout.readline() == "ready\n"
        (home.home / ".netrc").unlink()
        plant(home.home, dict.fromkeys([".netrc", ".aws/credentials", ".config/gh/hosts.yml"], "new"))
        assert process.communicate("go\n")[0] == ""


def test_a_login_shows_only_to_its_agent(home):
    logins = ["~/.codex/auth.json", "~/.claude/.credentials.json"]
    plant(home.home, {name[2:]: "token" for name in logins} | {"bin/codex": f"#!/bin/sh\n{reading(*logins)}"})
    (home.home / "bin/codex").chmod(0o755)
    assert attempt(home, reading(*logins)).stdout == ""
    assert home.run(*command("try", home.home / "bin/codex")).stdout == f"cat {logins[0]}\n"
    assert attempt(home, reading(*logins), "--claw", "claude").stdout == f"cat {logins[1]}\n"


def test_a_move_into_a_private_runtime_folder_is_no_deletion(home):
    plant(home.home, {"runtime/": None, ".netrc": "word", "files/a": "1", "files/b": "2"})
    script = "mv a $XDG_RUNTIME_DIR; mv b ~/.netrc || mv b /dev/shm"
    ran = attempt(home, script, env=home.env | {"XDG_RUNTIME_DIR": str(home.home / "runtime")})
    assert (ran.returncode, ran.stdout) == (4, "") and "its source stays: ~/files/a, ~/files/b" in ran.stderr


def test_a_history_can_be_added_to_but_neither_read_nor_moved(home):
    plant(home.home, {".bash_history": "typed\n"})
    ran = attempt(home, "cd\n" + succeeding("echo ls >>.bash_history", "cat .bash_history", "mv .bash_history old"))
    assert ran.stdout == "echo ls >>.bash_history\n" and "Nothing changed" in ran.stderr


@pytest.mark.parametrize("options", [[], ["--draft", "hiding"]], ids=["overlay", "copy"])
def test_what_you_hide_in_the_drafted_folder_stays_as_it_is(home, options):
    tree = {"a": "1\n", ".env": "x", "deep/er/key.pem": "x", "private/notes": "x"}
    plant(home.files, tree)
    home.configure('hide = ["*.{pem,key}"]')
    tries = ["cat .env", "rm -f .env", "cat deep/er/key.pem", "mv deep other", "ls private", "mv a private/"]
    ran = attempt(home, succeeding(*tries) + "\necho 2 >a", "--hide", ".env", "--hide", "private", *options)
    if options:
        assert ran.stdout == ""
        ran = home.run(*command("draft", "propose", "hiding", "--no-wait"))
    (proposal_id,) = ran.stdout.split()
    home.commit(home.claw("proposal.get", id=proposal_id))
    assert read(home.files) == tree | {"a": "2\n"}


def test_patterns_apply_in_the_whole_home_unless_they_name_a_place(home):
    hidden = ["other/deep/.env", "files/in/.env", "notes/a/b/x.gpg", "tax/2030.pdf"]
    shown = ["other/x.gpg", "tax/old/2020.pdf"]
    plant(home.home, dict.fromkeys([*hidden, *shown], "text"))
    (home.home / "other/.env").symlink_to(os.devnull)
    home.configure('hide = [".env", "~/notes/**/*.gpg", "~/tax/*.pdf"]')
    assert attempt(home, "cd\n" + reading(*hidden, *shown)).stdout.split()[1::2] == shown
    script = succeeding("cat in/.env", "echo >in/.env")
    assert attempt(home, script, "--read", "in/.env").stdout == "cat in/.env\n"


def test_the_patterns_of_the_option_are_those_of_the_settings(home):
    hidden = ["a.pem", "deep/b.key", "../other/c.pem", "my-[id]/top.txt", "my-[id]/one", "my-[id]/[x]"]
    shown = ["top.txt", "my-[id]/in/low.txt", "one", "my-[id]/x"]
    plant(home.home, {os.path.normpath(f"files/{name}"): "text" for name in (*hidden, *shown)})
    options = [f"--hide={word}" for word in ("*.{pem,key}", "./*.txt", "{one,two}", "[x]")]
    ran = attempt(home, "set -f; cd ..\n" + reading(*hidden, *shown), *options, cwd=home.files / "my-[id]")
    assert ran.stdout.split()[1::2] == shown


def test_neither_a_sync_nor_the_socket_shows_a_later_match_of_a_pattern(home):
    guess = "Claw('sh').preview('test', [dict(action='edit', path='new.pem', edits=[dict(old='ke', new='')])])"
    script = f'echo ready; read go; ls; {sys.executable} -c "from sentinel_client import Claw; {guess}" 2>&1 | tail -1'
    with started(home, command("try", "--draft", "later", "--hide", "*.pem", "--", "sh", "-c", script)) as process:
        assert process.stdout.readline() == "ready\n"
        plant(home.files, {"new.pem": "key", "open": "text"})
        home.run(*command("draft", "sync", "later"), check=True)
        listing, answer = process.communicate("go\n")[0].splitlines()
    assert listing == "open" and "new.pem is hidden" in answer


@pytest.mark.parametrize("word", ["*.env", "./**/.env"])
def test_one_command_cannot_read_a_later_match_in_its_folder(home, word):
    plant(home.files, {"deep/": None})
    with started(home, trying("echo ready; read go; cat .env deep/.env || true", "--hide", word)) as process:
        assert process.stdout.readline() == "ready\n"
        plant(home.files, {".env": "secret", "deep/.env": "secret"})
        assert process.communicate("go\n")[0] == ""


def test_the_names_of_your_keys_are_not_listed_and_a_sandbox_can_still_be_nested(home):
    nested = "bwrap --unshare-all --ro-bind / / --proc /proc echo nested"
    ran = attempt(home, f"cat /proc/keys || true; find /dev/.spare -mindepth 1 || true; {nested}")
    assert ran.stdout == ("nested\n" if os.geteuid() else "")


def test_a_folder_that_you_make_later_shows_under_run_without_its_store(home):
    with session(home, options=["--read", home.home]) as inside:
        assert inside("os.listdir('../.docker')") == "ENOENT"
        plant(home.home, {".docker/config.json": "secret", ".docker/other": "text"})
        eventually(lambda: inside("os.listdir('../.docker')") == "['other']")
        assert inside("open('../.docker/config.json')") == "ENOENT"


def test_a_store_that_does_not_exist_can_be_made(home):
    proposal = proposed(home, "mkdir ~/.docker; echo {} >~/.docker/config.json")
    home.commit(proposal)
    assert read(home.home / ".docker") == {"config.json": "{}\n"}


def test_a_folder_cannot_be_both_drafted_and_hidden(home):
    ran = attempt(home, "echo ran", "--hide", ".")
    assert (ran.returncode, ran.stdout) == (1, "") and "both shown and hidden" in ran.stderr
    plant(home.files, {"sub/": None})
    home.run("git", "init", "-q", check=True)
    assert "the current folder is hidden" in attempt(home, "true", "--hide", ".", cwd=home.files / "sub").stderr


def test_the_socket_tells_nothing_that_the_tree_does_not_show(home):
    plant(home.home, {"files/open": "text", "files/.env": "text", ".ssh/id": "text", "outside": "text"})
    preview = "bool(Claw('tidy').preview('test', [dict(action='edit', path={!r}, edits=[dict(old='ex', new='')])]))"
    with session(home, options=["--hide", ".env"]) as inside:
        answers = [inside(preview.format(path)) for path in ("open", ".env", "~/.ssh/id", "~/outside")]
    assert answers == ["True", "-32003", "-32003", "-32003"]


def test_a_network_mount_is_closed_and_its_work_tree_stays_registered(home, mount):
    share = mount("bindfs").path
    script = f"git init -q; {GIT} commit -q --allow-empty -m first; git worktree add -q {share}/linked"
    home.run("sh", "-ec", f"{script}; git worktree add -q ../gone; rm -r ../gone", check=True)
    proposal = proposed(home, f"if ls {share} || touch {share}/new; then exit 1; fi; git worktree prune")
    assert actions(home, proposal) == ["delete .git/worktrees/gone"]
    assert "linked" in home.run(*confined("ls", share, options=["--read", share])).stdout


@pytest.mark.skipif(not shutil.which("keyctl"), reason="needs keyutils")
def test_your_keyring_is_out_of_reach(home):
    script = (
        'key=$(keyctl add user made-up text @s); "$@" "keyctl print $key; keyctl update $key other"; keyctl print $key'
    )
    assert home.run("keyctl", "session", "-", "sh", "-c", script, "sh", *trying("")[:-1]).stdout == "text\n"


def test_without_landlock_the_network_is_refused_beside_a_display(scratch):
    address, table = f"{scratch}/.X11-unix/X9", scratch / "unix"
    with socket.socket(socket.AF_UNIX) as display, open("/proc/net/unix", errors="replace") as sockets:
        display.bind(f"\0{address}")
        table.write_text("".join(line for line in sockets if address in line))
        abstract_sockets.refuse_open_desktop(5, table)
        display.listen()
        sockets.seek(0)
        table.write_text("".join(line for line in sockets if address in line))
    with pytest.raises(SentinelError, match=r"X9 .* --allow"):
        abstract_sockets.refuse_open_desktop(5, table)
    abstract_sockets.refuse_open_desktop(abstract_sockets.LANDLOCK_NEEDED, table)
