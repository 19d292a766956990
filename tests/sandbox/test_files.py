"""What a confined Claw can read and write."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from sentinel.protocol.locations import AREA_NAME
from tests.sandbox.support import USER, confined, needs_sandbox, python, session, started
from tests.support.instance import BIN, Instance, eventually, target
from tests.support.trees import plant, portrait

pytestmark = needs_sandbox


def test_the_current_folder_is_readable_and_nothing_is_writable(sentinel):
    plant(sentinel.home, {"files/a": "1", "secret": "2"})
    before = portrait(sentinel.files)
    with session(sentinel) as inside:
        assert inside("Path('a').read_text()") == inside("Path('~/files/a').expanduser().read_text()") == "1"
        assert inside("Path('../secret').read_text()") == "ENOENT"
        for change in ("open('a', 'a')", "open('b', 'w')", "os.unlink('a')", "os.chmod('a', 0o777)", "os.mkdir('/x')"):
            assert inside(change) == "EROFS"
        assert inside("os.statvfs('/proc').f_flag & os.ST_RDONLY") == "1"
    assert portrait(sentinel.files) == before


def test_home_and_tmp_are_scratch(sentinel, scratch):
    with session(sentinel) as inside:
        assert inside("Path.home().joinpath('note').write_text('x')") == "1"
        assert inside("os.renames(Path.home() / 'note', Path.home() / 'in/note')") == "None"
        assert inside(f"Path('/tmp/{scratch.name}-note').write_text('x')") == "1"
    assert not (sentinel.home / "in").exists()
    assert not os.path.exists(f"/tmp/{scratch.name}-note")


def test_roots_replace_the_current_folder_and_read_adds_to_them(sentinel):
    plant(sentinel.home, {"files/docs/a": "1", "files/private": "2", "more/b": "3"})
    (sentinel.home / "linked").symlink_to("more")
    sentinel.configure('[claws.tidy]\nroots = ["~/files/docs", "~/not-yet"]')
    with session(sentinel, options=["--read", sentinel.home / "linked"]) as inside:
        assert inside("os.listdir()") == "['docs']"
        assert inside("Path('docs/a').read_text() + Path('../linked/b').read_text()") == "13"
        assert inside("open('../linked/b', 'w')") == "EROFS"


def test_no_roots_at_all_expose_nothing(shared):
    plant(shared.files, {"a": "1"})
    shared.configure("[claws.tidy]\nroots = []")
    assert shared.run(*confined("ls", "-A")).stdout == ""


@pytest.mark.parametrize("root", ["~", "~/.starlight", "~/.."])
def test_sentinels_files_stay_hidden_inside_a_root(sentinel, root):
    settings = f'[claws.tidy]\nroots = ["{root}"]'
    sentinel.configure(settings)
    plant(sentinel.places.home, {"vaults/a": "1", "logs/other.log": "2"})
    sentinel.apply(target("mkdir", sentinel.places.home / "made"))
    with session(sentinel) as inside:
        sentinel.places.settings.unlink()
        sentinel.configure(settings)
        sentinel.restart()
        assert inside("os.listdir(places.private)") == "['claw.sock']"
        assert inside("[each.name for each in places.audit_log.parent.glob('[!.]*')]") == "['other.log']"
        assert inside("places.settings.read_text()") == "ENOENT"
        area = os.path.normpath(f"{sentinel.home}{root[1:]}/{AREA_NAME}")
        os.mkdir(area)
        assert inside(f"os.listdir({area!r})") == "ENOENT"
        assert inside("(places.home / 'vaults/a').read_text()") == "1"
        assert inside("open(places.settings, 'w')") == "EROFS"


def test_settings_that_are_written_later_stay_hidden(shared):
    with session(shared, options=["--read", shared.home]) as inside:
        shared.configure("[claws.tidy]")
        assert inside("places.settings.read_text()") == "ENOENT"


def test_a_hard_link_to_the_trail_is_hidden_too(sentinel):
    sentinel.apply(target("mkdir", "made"))
    os.link(sentinel.places.audit_log, sentinel.files / "alias")
    with session(sentinel) as inside:
        assert inside("Path('alias').read_text()") == "EACCES"


def test_sentinels_files_cannot_be_asked_for(shared):
    refused = shared.run(*confined("echo", "ran", options=["--read", shared.places.area]))
    assert (refused.returncode, refused.stdout) == (1, "")
    assert "cannot be exposed" in refused.stderr


def test_an_instance_behind_a_link_outside_home(scratch):
    instance = Instance(scratch / "home")
    (scratch / "elsewhere").mkdir()
    instance.places.home.symlink_to("../elsewhere")
    instance.start()
    try:
        with session(instance) as inside:
            assert inside("connect(str(places.claw_socket))") == "connected"
    finally:
        instance.kill()


def test_another_virtual_environments_interpreter_runs(sentinel):
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", sentinel.home / "venv"], check=True)
    ran = sentinel.run(*confined(sentinel.home / "venv/bin/python", "-c", "import sys; print(sys.prefix)"))
    assert ran.stdout == f"{sentinel.home}/venv\n"


def test_a_redirected_file_cannot_be_opened_again(sentinel):
    plant(sentinel.home, {"input": "kept"})
    with (sentinel.home / "input").open() as given:
        code = "import sys; print(sys.stdin.read()); open('/proc/self/fd/0', 'w').write('changed')"
        assert sentinel.run(*confined(*python(code)), stdin=given).stdout == "kept\n"
    assert (sentinel.home / "input").read_text() == "kept"


def test_approved_changes_show_inside(shared):
    plant(shared.files, {"a": "old"})
    with session(shared) as inside:
        shared.apply(target("write", "a", content="new"))
        assert inside("Path('a').read_text()") == "new"


def test_a_root_behind_a_link_keeps_its_name(sentinel, scratch):
    plant(scratch, {"data/a": "1"})
    (sentinel.home / "Documents").symlink_to(scratch / "data")
    sentinel.configure('[claws.tidy]\nroots = ["~/Documents"]')
    assert sentinel.run(*confined("sh", "-c", "cat ~/Documents/a")).stdout == "1"


def mounted_meanwhile(instance, argv):
    """As an automounter would. The Claw then tries to write there."""
    plant(instance.files, {"a disk/": None})
    script = 'mount --make-rshared / && { "$@" & read go && mount -t tmpfs none "a disk"; touch mounted; wait $!; }'
    claw = "echo ready; until test -e mounted; do sleep 0.05; done; sleep 0.2; touch 'a disk/x'; exit 7"
    namespace = ["unshare", "--map-root-user", "--mount", "sh", "-c", script, "sh"]
    words = ["run", "--claw", "tidy", "--", "sh", "-c", claw]
    with started(instance, [*namespace, *argv, *words], stderr=subprocess.PIPE) as process:
        assert process.stdout.readline() == "ready\n"
        _, said = process.communicate("go\n", timeout=30)
    return process.returncode, said


def test_a_disk_that_is_mounted_in_a_root_later_does_not_show(shared):
    code, said = mounted_meanwhile(shared, [*USER, BIN / "sentinel"])
    assert code == 7 and "Read-only" in said


def test_a_root_in_shared_memory_shows(shared):
    with tempfile.TemporaryDirectory(dir="/dev/shm") as folder:
        plant(Path(folder), {"a": "1"})
        assert shared.run(*confined("sh", "-c", "cat a; touch b || ls /dev/shm"), cwd=folder).stdout == (
            f"1{Path(folder).name}\n"
        )


def test_your_own_changes_show_inside(shared):
    plant(shared.files, {"in/a": "old"})
    with session(shared) as inside:
        assert inside("Path('in/a').read_text(), Path('in/b').exists()") == "('old', False)"
        shared.run("sh", "-c", "sed -i s/old/new/ in/a; touch in/b", check=True)
        eventually(lambda: inside("Path('in/a').read_text(), Path('in/b').exists()") == "('new', True)")
