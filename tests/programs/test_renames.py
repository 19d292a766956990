"""Renames behind an overlay, and the log."""

import errno
import glob
import os
import signal
import subprocess

import pytest

from sentinel_client.sandbox import repair
from sentinel_client.sandbox.supervisor import rebuilding
from sentinel_client.sandbox.supervisor.calls import Place
from tests.sandbox.support import needs_sandbox, python
from tests.support.instance import eventually

pytestmark = needs_sandbox

LISTING = "find . -printf '%p %y %m %T@\\n' | grep -v '^\\. ' | sort"


def test_a_folder_arrives_as_it_was(bare):
    bare.outside("mkdir -p d/locked d/empty; echo 1 >d/locked/f; mkfifo d/pipe; ln -s x d/link; chmod 555 d/locked")
    before = bare.run(LISTING)
    assert bare.run(f"mv d e; {LISTING}") == before.replace("./d", "./e")
    assert bare.log() == ["rename d e"]


def test_the_log_has_resolved_paths_and_only_what_succeeded(bare):
    bare.outside("mkdir d full locked; touch a b c full/x; ln -s d way; chmod 555 locked")
    bare.run(
        "mv a way/a; exec 5<d; mv b /proc/self/fd/5/b; ln d/a ./d/../h; touch c; touch -d 2001-01-01 c;"
        "for to in missing/c locked/c; do mv c $to || :; done; mv -n c h || :; mv -T d full || :; mv d d/in || :"
    )
    assert bare.log() == ["rename a d/a", "rename b d/b", "link d/a h", "touch c"]


def test_a_move_to_another_mount_is_logged_as_such(bare):
    bare.outside("mkdir d; touch a b c d/f")
    bare.run("mv a d /dev/shm/; mv b /dev/shm/a; mv -n c /dev/shm/a || :; test -e c")
    assert [line for line in bare.log() if not line.startswith("regroup")] == [  # mv may set the folder's owner
        "across a /dev/shm/a",
        "across d /dev/shm/d",
        "across d/f /dev/shm/d/f",
        "touch /dev/shm/d",
        "across b /dev/shm/a",
    ]


@pytest.mark.parametrize("hold", ["cd d/sub", "exec 5<d/sub"])
def test_a_folder_that_a_process_is_in_is_not_renamed_under_it(bare, hold):
    bare.outside("mkdir -p d/sub; touch d/sub/f")
    ran = bare.attempt(f"top=$PWD; {hold}; mv $top/d $top/e || ls $top $top/d/sub -A")
    assert "because" in ran.stderr and "is in it" in ran.stderr
    assert ran.stdout.split()[1::2] == ["d", "f"] and bare.log() == []


def test_a_process_goes_along_with_a_folder_that_the_draft_made(bare):
    assert bare.run("mkdir d; touch d/f; cd d; mv ../d ../e; ls") == "f\n"


def test_a_refused_rename_leaves_a_process_its_folder(bare):
    bare.outside("mkdir d full; touch d/f full/x")
    assert bare.run("cd d; mv -T ../d ../full || ls") == "f\n"


def test_a_tree_deeper_than_any_path_is_renamed_whole(bare):
    deep = "import os\nfor _ in range(1100): os.mkdir('folder'); os.chdir('folder')\nopen('end', 'w')"
    subprocess.run(python(deep), cwd=bare.files, check=True)
    assert bare.run("mv folder moved; ls -A; find moved | wc -l").split() == ["moved", "1101"]


def test_a_rename_that_fails_halfway_is_taken_back(bare):
    bare.outside("mkdir -p d/a d/z; for n in 1 2 3; do echo $n | tee d/$n d/a/$n >d/z/$n; done; seq 99999 >d/z/big")
    before = bare.run("find . | sort")
    limited = ["prlimit", "--fsize=100000", *bare.argv("! mv d e; find . | sort")]
    ran = bare.instance.run(*limited, stdin=subprocess.DEVNULL)
    assert ran.stdout == before and "could not be renamed" in ran.stderr
    assert bare.log() == []


def test_a_rename_that_cannot_be_logged_fails(bare):
    script = "name=$(printf %0200d 0); : >$name.0; n=0; while mv $name.$n $name.$((n+1)); do n=$((n+1)); done; echo $n"
    ran = bare.instance.run("prlimit", "--fsize=20000", *bare.argv(script), stdin=subprocess.DEVNULL)
    assert "The draft could not be written" in ran.stderr and len(bare.log()) == int(ran.stdout)
    assert (bare.folder / "log").read_bytes().count(b"\0") == 3 * int(ran.stdout)


def test_a_rename_that_a_kill_cuts_off_is_taken_back(bare):
    bare.outside("for n in $(seq 40); do mkdir -p d/$n/sub; (cd d/$n; touch $(seq 100) sub/x); done")
    before = bare.run("find . | sort")
    with bare.running("echo; mv d e") as process:
        eventually(lambda: len(glob.glob(f"{bare.upper}/.sentinel-*/*")) > 3 or process.poll() is not None)
        process.send_signal(signal.SIGKILL)
    eventually(lambda: not subprocess.run(["pgrep", "-f", f"bwrap.*{bare.files}"], capture_output=True).stdout)
    repair.repair(bare.folder)
    assert bare.run("find . | sort") in (before, before.replace("./d", "./e"))


def test_a_journal_cannot_lead_out_of_the_draft(bare):
    bare.outside("touch .sentinel-copy-1")
    bare.run(f"ln -s {bare.files} out")
    repair.journal_of(bare.folder).write_text(f"copy\0{bare.files}/out/x\0.sentinel-copy-1\0")
    repair.repair(bare.folder)
    assert os.listdir(bare.files) == [".sentinel-copy-1"]


@pytest.mark.skipif(os.uname().machine != "x86_64", reason="needs x86-64")
def test_a_signal_does_not_fail_a_rename_but_still_interrupts_a_wait(bare):
    code = """
import os, signal
signal.signal(signal.SIGALRM, lambda *_: None)
signal.setitimer(signal.ITIMER_REAL, 0.0005, 0.0005)
open("0", "w").close()
for number in range(2000):
    os.rename(str(number), str(number + 1))
signal.setitimer(signal.ITIMER_REAL, 0)
signal.signal(signal.SIGALRM, lambda *_: os._exit(7))
os.mkfifo("pipe")
signal.setitimer(signal.ITIMER_REAL, 0.3)
open("pipe", "w")
"""
    ran = bare.attempt(python(code))
    assert (ran.returncode, ran.stderr) == (7, "")
    assert len(bare.log()) == 2000


def test_a_process_that_is_not_dumpable_is_served(bare):
    bare.outside("mkdir -p d e; touch d/f")
    code = "import ctypes, os; ctypes.CDLL(None).prctl(4, 0); os.rename('d', 'd', dst_dir_fd=os.open('e', 0))"
    bare.run(python(code))
    assert bare.log() == ["rename d e/d"]


def test_below_another_listener_the_person_is_told(bare):
    listening = """
import os, sys
from sentinel_client.sandbox.supervisor import kernel
os.set_inheritable(kernel.listen(kernel.compile_filter({})), True)
os.execvp(sys.argv[1], sys.argv[1:])
"""
    ran = bare.instance.run(*python(listening, *bare.argv("echo ran")), stdin=subprocess.DEVNULL)
    assert ran.stdout == "ran\n" and "seccomp" in ran.stderr


def test_a_sandbox_inside_the_draft_keeps_its_own_limits(bare):
    bare.outside("mkdir d; touch d/f")
    code = "import os\ntry: os.rename('d', 'e')\nexcept OSError as error: print(error.errno)"
    ran = bare.attempt(["bwrap", "--unshare-user", "--ro-bind", "/", "/", *python(code)])
    if "bwrap:" in ran.stderr:
        pytest.skip("root cannot nest a sandbox")
    assert ran.stdout == f"{errno.EROFS}\n" and bare.log() == []


def test_a_file_that_a_full_disk_leaves_under_its_spare_name_is_repaired(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "full")

    (tmp_path / "upper").mkdir()
    (tmp_path / "upper/a").write_text("only here")
    folder, journal = (
        os.open(tmp_path / "upper", os.O_PATH),
        os.open(repair.journal_of(tmp_path), os.O_CREAT | os.O_RDWR),
    )
    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(Place, "path", lambda place: f"/{place.name}")
        rename = rebuilding.rename
        patch.setattr(rebuilding, "rename", lambda old, new: (rename if new.name == "b" else full)(old, new))
        rebuilding.Rebuilder(journal, full).link_with_old_number(Place(folder, "a"), Place(folder, "b"))
    os.close(folder)
    os.close(journal)
    repair.repair(tmp_path)
    assert {path.name: path.read_text() for path in (tmp_path / "upper").iterdir()} == dict.fromkeys("ab", "only here")
