"""No right lands wider than the command made it, although a sandbox can name no other user or group."""

import os
import stat

import pytest

from tests.drafts.support import attempt, propose, yours
from tests.sandbox.support import needs_sandbox
from tests.support.acls import acl
from tests.support.trees import plant

pytestmark = needs_sandbox

ACL, SHARED = "system.posix_acl_access", acl(0o660, group=0, users={1234: 6})
OTHER_GROUPS = sorted(set(os.getgroups()) - {os.getegid()})


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_an_acl_stays_on_an_edited_file_and_its_mask_opens_no_copy(project, begin):
    edited, copy, replaced = (project.files / name for name in ("a.txt", "copy", "b.txt"))
    for path in (edited, replaced):
        os.setxattr(path, ACL, SHARED)
    name = begin("cp -p a.txt copy || :; sed -i.bak s/a/b/ a.txt; echo 1 >new; chmod 660 new; mv new b.txt")
    proposal = propose(project, name)
    assert "xattrs, ACLs): ~/files/copy\n" in proposal["summary"]
    project.commit(proposal)
    assert os.getxattr(edited, ACL) == os.getxattr(f"{edited}.bak", ACL) == SHARED
    assert (mode(copy), os.listxattr(copy), os.listxattr(replaced)) == (0o600, [], [])


@pytest.mark.skipif(not OTHER_GROUPS, reason="needs a user who is in a second group")
def test_groups_land_as_at_the_prompt(project, begin):
    own, other = os.getegid(), OTHER_GROUPS[0]
    plant(project.files, {"same": "1\n"})
    yours(project, f"chgrp {other} a.txt b.txt same empty; chmod 640 *.txt; chmod 2770 empty")
    script = "sed -i.bak s/a/b/ a.txt; umask 27; echo 1 | tee x y z empty/made; mv x b.txt; mv y same; mv z empty/"
    project.commit(propose(project, begin(script)))
    groups = {"a.txt": other, "a.txt.bak": other, "b.txt": own, "same": own, "empty/made": other, "empty/z": own}
    assert {name: (project.files / name).stat().st_gid for name in groups} == groups


@pytest.mark.skipif(not OTHER_GROUPS, reason="needs a user who is in a second group")
def test_a_chgrp_to_your_primary_group_lands_or_is_named(project, begin):
    own, other = os.getegid(), OTHER_GROUPS[0]
    plant(project.files, {"same": "1\n"})
    yours(project, f"chgrp {other} a.txt b.txt empty")
    name = begin(f"echo more >>b.txt; mkdir new; chgrp {own} a.txt b.txt same empty new")
    attempt(project, "true", "--draft", name, check=True)
    yours(project, "echo mine >a.txt")
    proposal = propose(project, name)
    assert "a folder or a link: ~/files/empty\n" in proposal["summary"] and proposal["operation_count"] == 3
    project.commit(proposal)
    groups = {"a.txt": own, "b.txt": own, "empty": other}
    assert {name: (project.files / name).stat().st_gid for name in groups} == groups
    assert (project.files / "b.txt").read_text().endswith("more\n")
    assert (project.files / "a.txt").read_text() == "mine\n"
    yours(project, f"chgrp {other} a.txt; chgrp {own} empty")
    attempt(project, "echo 1 >last", "--draft", name)
    assert propose(project, name)["operation_count"] == 1


@pytest.mark.skipif(not OTHER_GROUPS, reason="needs a user who is in a second group")
def test_a_file_that_is_edited_twice_keeps_its_group_its_acl_and_its_tags(project, begin):
    paths = [project.files / name for name in ("a.txt", "b.txt")]
    for path in paths:
        os.chown(path, -1, OTHER_GROUPS[0])
        os.setxattr(path, ACL, SHARED)
        os.setxattr(path, "user.tag", b"red")
    project.commit(propose(project, begin("sed -i s/^/1/ a.txt; echo 1 >>b.txt; sed -i s/^/2/ a.txt b.txt")))
    for path in paths:
        assert path.read_text().startswith("2") and path.stat().st_gid == OTHER_GROUPS[0]
        assert (os.getxattr(path, ACL), os.getxattr(path, "user.tag")) == (SHARED, b"red")


def test_a_file_that_is_written_anew_for_its_rights_keeps_your_edit(project, begin):
    os.link(project.files / "a.txt", project.files / "link")
    name = begin("cp -p a.txt new; mv new a.txt; chmod 755 a.txt")
    yours(project, "echo mine >a.txt")
    project.commit(propose(project, name))
    assert (mode(project.files / "a.txt"), (project.files / "a.txt").read_text()) == (0o755, "mine\n")


def test_a_chmod_of_a_file_that_has_left_its_hard_links_spares_them(project, begin):
    os.link(project.files / "a.txt", project.files / "link")
    project.commit(propose(project, begin("cp -p a.txt new; mv new a.txt; chmod 755 a.txt; touch -d @1000 src")))
    assert (mode(project.files / "a.txt"), mode(project.files / "link")) == (0o755, 0o644)
    assert (project.files / "src").stat().st_mtime == 1000
