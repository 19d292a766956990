"""Hard links, and files of another owner or group, behind an overlay."""

import os

import pytest

from tests.drafts.support import GIT
from tests.sandbox.support import needs_sandbox, python

pytestmark = needs_sandbox


def test_a_new_hard_link_is_the_same_file(bare):
    bare.outside("echo precious >a")
    assert bare.run("ln a b; test a -ef b; ! cp a b; cat a; ls -A") == "precious\na\nb\n"


@pytest.mark.parametrize("first", ["echo 1 >>a", "chmod 600 a; echo 1 >>a", "mv d e; mv e d; echo 1 >>a"])
def test_existing_hard_links_stay_one_file(bare, first):
    bare.outside("mkdir d; echo 0 >a; ln a b; ln a d/c; chmod 555 d")
    assert bare.run(f"{first}; echo 2 >>b; echo 3 >>d/c; test a -ef d/c; cat a").split() == list("0123")
    assert (bare.upper / "a").stat().st_nlink == 3


@pytest.mark.parametrize("option", ["", "--local"])
def test_a_local_clone(bare, option):
    bare.outside(f"git init -q; echo 1 >f; git add f; {GIT} commit -qm one")
    assert bare.run(f"git clone -q {option} . copy; git -C copy fsck; git fsck; cat copy/f") == "1\n"


@pytest.mark.parametrize("source", [".", "~/first"])
def test_a_local_clone_of_objects_that_have_several_names(bare, source):
    bare.outside(f"git init -q; echo 1 >f; git add f; {GIT} commit -qm one; rm -rf ~/first; git clone -q . ~/first")
    assert bare.run(f"git clone -q {source} copy; git -C copy fsck; cat copy/f") == "1\n"


@pytest.mark.parametrize(
    "change",
    [
        "open('f', 'a').close()",
        "os.truncate('f', 2)",
        "os.chmod('f', 0o600)",
        "file = open('f'); os.fchmod(file.fileno(), 0o600); assert os.stat('f').st_mode & 0o777 == 0o600",
        "os.setxattr('f', 'user.x', b'1')",
        "os.utime(os.open('f', 0))",
        "os.link('f', 'g')",
        "assert ctypes.CDLL(None).syscall(437, -100, b'f', struct.pack('3Q', os.O_WRONLY, 0, 0), 24) > 0",
        "os.chmod(f'/proc/self/fd/{os.open(\"f\", os.O_PATH)}', 0o600)",
    ],
)
def test_a_file_of_your_other_group_can_be_changed(bare, other_group, change):
    bare.outside(f"echo 1 >f; chgrp {other_group} f")
    bare.run(python(f"import ctypes, os, struct; {change}"))
    assert (bare.upper / "f").read_text() == "1\n" and "copy f" in bare.log()


def test_its_copy_keeps_its_holes(bare, other_group):
    bare.outside(f"truncate -s 64M f; echo middle >>f; truncate -s 128M f; chgrp {other_group} f")
    bare.run("chmod 600 f")
    assert (bare.upper / "f").read_bytes() == (bare.files / "f").read_bytes()
    assert (bare.upper / "f").stat().st_blocks < 1000


def test_a_shared_folder_elsewhere_in_the_home_can_be_written_in(bare, other_group):
    bare.outside(f"mkdir -p ~/team/inner; chgrp -R {other_group} ~/team")
    assert bare.run("echo 1 >~/team/inner/f; cat ~/team/inner/f") == "1\n"


def test_a_shared_folder_does_not_change_while_it_is_read(bare, other_group):
    bare.outside(f"mkdir -p d/sub; touch d/sub/f; chgrp -R {other_group} d")
    assert bare.run("tar cf $TMPDIR/d.tar d; tar tf $TMPDIR/d.tar").split() == ["d/", "d/sub/", "d/sub/f"]


def test_a_group_that_cannot_be_carried_is_a_failure_with_its_cause(bare, other_group):
    bare.outside(f"echo 1 >f; chgrp {other_group} f")
    ran = bare.attempt("cp -a f g")
    assert ran.returncode == 1 and "no group but your primary one" in ran.stderr
    assert "no group but your primary one" in bare.attempt("cp -p f g || :").stderr
    ran = bare.attempt("sed -i s/1/2/ f; cp -a --no-preserve=ownership f h")
    assert (ran.returncode, ran.stderr) == (0, "")


@pytest.mark.skipif(os.geteuid() == 0, reason="root may give files away")
def test_giving_a_file_away_fails_as_at_the_prompt(bare):
    said = bare.run("touch f; cp -a /etc/passwd copy; chown 0 f 2>&1 || :")
    assert said.endswith("Operation not permitted\n")


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a file of another owner")
def test_another_owners_private_file_does_not_stop_a_rename(bare):
    bare.outside("mkdir d; echo secret | tee p >d/q; chown 4242 p d/q; chmod 600 p d/q")
    assert bare.run("mv p r; mv d e; ! cat r; stat -c %s r e/q").split() == ["7", "7"]
    assert bare.log() == ["standin p", "rename p r", "standin d/q", "rename d e"]
