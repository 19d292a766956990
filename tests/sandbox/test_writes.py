"""Where a drafted command's writes go: into the draft, to scratch, or to the Claw's own files."""

import os
import shutil
import signal
import tempfile
from pathlib import Path

import pytest

from sentinel.protocol import encryption
from sentinel.protocol.mounts import Mount
from sentinel_client.sandbox import encrypted, layout
from sentinel_client.sandbox.setup import Command
from tests.drafts.support import actions, attempt, draft, proposed, queued, trying
from tests.sandbox.support import needs_sandbox, started
from tests.sandbox.test_hidden import home, succeeding  # noqa: F401
from tests.support.instance import eventually
from tests.support.trees import plant, read

pytestmark = needs_sandbox
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="needs root")
OTHER_GROUP = 4321 if os.geteuid() == 0 else max(set(os.getgroups()) - {os.getegid()}, default=None)


@pytest.fixture(name="user")
def user_fixture(home):  # noqa: F811
    plant(home.home, {"files/a": "a\n", "Documents/": None, "top": "top\n"})
    yield home
    draft(home, "discard", "--all")
    draft(home, "discard", "--claw", "agent")


def changes(instance, proposal):
    return sorted(each.replace(str(instance.home), "~") for each in actions(instance, proposal))


def test_the_home_and_both_temporary_folders_are_drafted_and_tmpdir_is_not(user, scratch):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as lasting:
        rename = """python3 -c 'import os; os.rename("a", "../Documents/a")'"""
        script = f"{rename}; echo 1 | tee {scratch}/b {lasting}/c $(mktemp) /dev/shm/d >/dev/null"
        assert changes(user, proposed(user, script)) == sorted(
            [f"create {scratch}/b", f"create {lasting}/c", "move a ~/Documents/a"]
        )


def test_a_folder_that_does_not_exist_yet_can_be_drafted(user):
    assert changes(user, proposed(user, "mkdir ~/new", "--in", user.home / "new")) == ["mkdir ~/new"]


def test_a_claw_keeps_dot_entries_and_proposes_the_rest_of_the_home(user):
    script = "echo 1 | tee ~/.login ~/new ~/Documents/b >/dev/null; sed -i s/top/TOP/ ~/top; mkdir ~/made"
    proposal = proposed(user, script, "--claw", "agent")
    assert changes(user, proposal) == ["create ~/Documents/b", "create ~/new", "mkdir ~/made", "write ~/top"]
    assert attempt(user, "cat ~/.login ~/top; ls ~", "--claw", "agent").stdout == "1\ntop\nDocuments\nfiles\ntop\n"


def test_a_claws_draft_goes_on_at_the_top_of_the_home(user):
    options = ["--claw", "agent", "--draft", "w"]
    attempt(user, "cd; rm top; echo 1 >new; mkdir made; ln -s new link", *options)
    assert attempt(user, "cd; echo 2 >>link; echo 3 >made/b; ls", *options).stdout.split() == [
        *("Documents", "files", "link", "made", "new")
    ]
    user.commit(queued(user, draft(user, "propose", "w", "--no-wait")))
    assert (user.home / "link").read_text() == "1\n2\n" and read(user.home / "made") == {"b": "3\n"}
    assert not (user.home / "top").exists()


def test_runs_of_a_claw_share_its_files_and_each_sees_yours_as_they_are_now(user):
    plant(user.home, {".settings": "old\n"})
    script = "cat ~/.settings; exec 3<~/top 4<~/.settings; echo first >>~/.notes; echo ready; read go; cat ~/.notes"
    with started(user, trying(script, "--claw", "agent", "--no-wait")) as first:
        assert [first.stdout.readline() for _ in range(2)] == ["old\n", "ready\n"]
        user.run("sed", "-i", "s/.*/new/", user.home / ".settings", user.home / "top", check=True)
        plant(user.home, {".config/tool": "new\n", ".config/gh/hosts.yml": "secret\n"})
        reads = "cat ~/.settings ~/top ~/.config/tool; cat ~/.config/gh/hosts.yml || echo hidden"
        second = attempt(user, f"{reads}; echo second >>~/.notes; echo 1 >~/made", "--claw", "agent")
        assert second.stdout.split()[:4] == ["new", "new", "new", "hidden"]
        assert changes(user, queued(user, second)) == ["create ~/made"]
        assert first.communicate("go\n")[0] == "first\nsecond\n"
    assert attempt(user, "test -e ~/made", "--claw", "agent").returncode == 1


def test_two_runs_of_a_claw_that_write_one_file_in_the_home_each_keep_their_version(user):
    script = "echo first >>~/top; echo ready; read go; echo again >>~/top; echo ready; read go"
    with started(user, trying(script, "--claw", "agent", "--draft", "one")) as first:
        first.stdout.readline()
        script = "echo second >>~/top; echo ready; read go"
        with started(user, trying(script, "--claw", "agent", "--draft", "two")) as second:
            second.stdout.readline()
            print(file=first.stdin, flush=True)
            first.stdout.readline()
            second.communicate("\n")
        first.communicate("\n")
    shown = [attempt(user, "cat ~/top", "--draft", name).stdout for name in ("one", "two")]
    assert shown == ["top\nfirst\nagain\n", "top\nsecond\n"]


def test_a_second_run_of_a_claw_starts_beside_a_mount_in_tmp(user, scratch, mount):
    mount("tmpfs")
    (scratch / "others").mkdir(0o755)  # which gets a read-only overlay
    os.chown(scratch / "others", 4321, 4321)
    with started(user, trying("echo 1 >~/.login; echo ready; read go", "--claw", "agent")) as first:
        first.stdout.readline()
        assert attempt(user, "cat ~/.login", "--claw", "agent").stdout == "1\n"


def test_a_killed_run_loses_nothing_at_the_top_of_the_home(user):
    with started(user, trying("echo 1 >~/new; echo ready; exec sleep 76543", "--claw", "agent", "--draft", "w")) as run:
        run.stdout.readline()
        run.send_signal(signal.SIGKILL)
    eventually(lambda: user.run("pgrep", "-xf", "sleep 76543").returncode)
    assert changes(user, queued(user, draft(user, "propose", "w", "--no-wait"))) == ["create ~/new"]


@pytest.mark.skipif(not shutil.which("setfacl"), reason="needs the acl package")
@pytest.mark.parametrize("folder", ["~", "~/.config", "~/Documents"], ids=["an overlay's top", "above a mask", "other"])
def test_acls_survive_the_copy_up(user, folder):
    acls = f"mkdir -p {folder}; cd {folder}; echo 1 >old; setfacl -m u:daemon:rw old; setfacl -d -m u:daemon:rw,o::- ."
    show = "getfacl -cn old new"
    try:
        native = user.run("sh", "-ec", f"{acls}; echo 1 >new; {show}; rm new", check=True).stdout
        user.commit(proposed(user, f"cd {folder}; echo 2 >>old; echo 1 >new"))
        assert user.run("sh", "-ec", f"cd {folder}; {show}").stdout == native
    finally:
        user.run("setfacl", "-k", user.home)


@pytest.mark.skipif(OTHER_GROUP is None, reason="needs a second group")
def test_folders_of_your_other_group_can_be_written_in(user, scratch):
    folders = [user.home / "Documents/team", user.home / "Documents/team/inner", scratch / "team"]
    for folder in folders:
        folder.mkdir()
        os.chown(folder, -1, OTHER_GROUP)
        folder.chmod(0o2770)
    plant(user.files, {"script": "echo 1 >~/Documents/team/inner/new"})
    user.commit(proposed(user, f"sh script; echo 1 >{scratch}/team/new"))
    assert [(folder / "new").stat().st_gid for folder in folders[1:]] == [OTHER_GROUP] * 2


def test_a_kept_draft_has_no_folder_that_a_backup_cannot_read(user):
    assert attempt(user, "echo 1 >a; echo 1 >~/.login", "--claw", "agent", "--draft", "w").returncode == 0
    assert user.run("find", user.places.private, "!", "-type", "c", "!", "-perm", "-u+r").stdout == ""


def test_an_encrypted_folder_in_the_home_is_read_only_unless_it_is_hidden(user, monkeypatch):
    plant(user.home, dict.fromkeys(["Private/", "deep/er/Private/", ".ssh/Private/"]))
    monkeypatch.setenv("HOME", str(user.home))
    monkeypatch.chdir(user.files)
    monkeypatch.setattr(encrypted, "has_fscrypt", lambda folder: folder == user.home)
    monkeypatch.setattr(encrypted, "is_encrypted", lambda path, _: "/Private" in path)
    confinement = user.approver("claw.confine", claw_id="sh")
    parts = layout.Layout(user.places, confinement, Command(["sh"], "sh"), [user.files])
    assert parts.kind_at(user.home / "Private/new") is layout.Kind.READ_ONLY
    assert parts.kind_at(user.home / "deep/er/Private/new") is layout.Kind.READ_ONLY
    assert parts.kind_at(user.home / ".ssh/Private/new") is layout.Kind.CLOSED_FOLDER
    assert parts.kind_at(user.home / "deep/new") is layout.Kind.DRAFTED


@needs_root
def test_a_mount_in_tmp_hides_no_other_owners_files(user, mount):
    mount("tmpfs")
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, tempfile.NamedTemporaryFile(dir="/tmp") as file:
        plant(Path(folder), {"inner": "1"})
        Path(file.name).write_text("2")
        user.run("sh", "-c", f"chmod -R a+rX {folder} {file.name}; chown -R 4321 {folder} {file.name}", check=True)
        ran = attempt(user, f"cat {folder}/inner {file.name}; ! touch {folder}/new")
    assert (ran.returncode, ran.stdout) == (0, "12") and "Nothing changed" in ran.stderr


@needs_root
def test_an_old_entry_of_a_crowded_folder_with_a_mount_cannot_be_moved_as_an_empty_one(user, scratch, mount):
    mount("tmpfs")
    plant(scratch, {"old": "text", "older/inner": "text"} | {f"new{number}": "" for number in range(500)})
    for name in ("old", "older"):
        os.utime(scratch / name, (1e9, 1e9))
    scratch.chmod(0o1777)
    ran = attempt(user, f"cd {scratch}\n" + succeeding("cat old", "mv old a", "ls older", "mv older b", "rmdir older"))
    assert ran.stdout == "cat old\n" and "Nothing changed" in ran.stderr


def test_a_runtime_folder_that_is_the_home_is_still_drafted(user):
    env = user.env | {"XDG_RUNTIME_DIR": str(user.home)}
    assert changes(user, proposed(user, "cp ~/top ~/new", env=env)) == ["create ~/new"]


@pytest.mark.skipif(os.geteuid() == 0 or not shutil.which("ssh"), reason="needs ssh and an ordinary user")
def test_ssh_accepts_its_system_settings(user):
    plant(user.files, {"config": "Include /etc/ssh/ssh_config\n"})
    assert attempt(user, "ssh -F config -G host.invalid >/dev/null").returncode == 0  # -G connects nowhere


def test_ecryptfs_counts_as_encrypted(scratch, monkeypatch):
    table = {f"{scratch}/Private": Mount(f"{scratch}/Private", "ecryptfs", 1, "/")}
    monkeypatch.setattr(encryption, "mount_table", lambda: table)
    assert encryption.is_encrypted(scratch / "Private/not yet made") and not encryption.is_encrypted(scratch)
