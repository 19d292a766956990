"""An undo that is out of turn is right or refused, and a rewind past it gives the tree as it was."""

import os

import pytest

from sentinel_client import Conflict
from tests.history.support import tree
from tests.support.instance import target
from tests.support.trees import plant, read


def chmod(path, mode):
    return target("chmod", path, mode=mode)


def append(path):
    return target("append", path, content=f"to {path}\n")


WRITE = target("write", "a", content="new")


@pytest.fixture
def linked(shared):
    """`a` and `b` are one file."""
    plant(shared.files, {"a": "old\n"})
    (shared.files / "a").chmod(0o644)
    os.link(shared.files / "a", shared.files / "b")
    return shared


@pytest.fixture
def mark(shared, now):
    """Returns a function that rewinds to this moment, and requires the tree of this moment."""

    def mark():
        moment, then = now(), tree(shared.files)

        def rewind():
            shared.commit(shared.approver("proposal.undo", since=moment))
            assert tree(shared.files) == then

        return rewind

    return mark


def modes(sentinel):
    return [(sentinel.files / name).stat().st_mode & 0o777 for name in "ab"]


def test_a_mode_that_an_undo_carried_to_a_linked_file_goes_with_its_chmod(linked):
    before, written, closed = tree(linked.files), linked.apply(WRITE), linked.apply(chmod("a", "600"))
    back = linked.undo(written)
    assert modes(linked) == [0o600, 0o600]
    linked.undo(back)
    assert modes(linked) == [0o600, 0o644]
    linked.undo(closed)
    linked.undo(written)
    assert tree(linked.files) == before


def test_a_rewind_takes_a_carried_mode_off_a_linked_file(linked, mark):
    rewind, written = mark(), linked.apply(WRITE)
    linked.apply(chmod("a", "600"))
    linked.undo(written)
    rewind()


@pytest.mark.parametrize("change", [chmod("a", "600"), append("a")])
def test_a_change_is_not_taken_back_under_one_name_of_two_unasked(linked, mark, change):
    rewind, changed = mark(), linked.apply(change)
    edited = linked.apply(target("edit", "a", edits=[{"old": "old", "new": "new"}]))
    with pytest.raises(
        Conflict, match=f"replaced since, by .* proposal {edited['id'][:8]}.* other hard links.*--merge"
    ):
        linked.undo(changed)
    linked.undo(changed, merge=True)
    assert (read(linked.files)["a"], modes(linked)[0]) == ("new\n", 0o644)
    rewind()


def test_an_operation_waits_for_a_later_one_on_another_name_of_its_file(linked):
    done = linked.apply(chmod("a", "600"), chmod("b", "600"))
    with pytest.raises(Conflict, match="b holds later work by operation 1"):
        linked.undo(done, only=[0])


@pytest.mark.parametrize(("first", "second"), [(chmod("a", "600"), chmod("b", "640")), (append("a"), append("b"))])
def test_a_refusal_names_the_plan_that_changed_another_name(linked, first, second):
    earlier, later = linked.apply(first), linked.apply(second)
    with pytest.raises(Conflict, match=f"operation 0 of proposal {later['id'][:8]}"):
        linked.undo(earlier)


def test_a_pair_does_not_cancel_across_a_chmod_of_another_name(linked, mark):
    rewind, first = mark(), linked.apply(chmod("a", "600"))
    linked.apply(chmod("b", "600"))
    linked.undo(first)
    rewind()


def test_a_pair_does_not_cancel_across_the_return_of_another_name(linked, mark):
    deleted, rewind = linked.apply(target("delete", "b")), mark()
    appended = linked.apply(append("a"))
    linked.undo(deleted)
    linked.undo(appended)
    rewind()


def test_names_of_one_file_that_came_back_go_again_one_by_one(linked):
    back = linked.undo(linked.apply(target("delete", "a"), target("delete", "b")))
    linked.undo(back, only=[0])
    assert set(read(linked.files)) == {"a"}


def test_an_append_that_came_back_on_another_file_leaves_the_first_its_mtime(shared, mark):
    plant(shared.files, {"a": "old\n", "other": "a longer text\n"})
    appended, rewind = shared.apply(append("a")), mark()
    cut = shared.undo(appended)
    shared.apply(target("move", "other", "a", overwrite=True))
    shared.undo(shared.undo(cut))
    rewind()


def test_a_pair_does_not_cancel_across_a_chmod_of_the_folder_that_it_pruned(shared, mark):
    rewind, made = mark(), shared.apply(target("create", "new/f"))
    shared.apply(target("create", "other"))
    shared.apply(chmod("new", "700"))
    shared.undo(made)
    rewind()


def test_a_folders_chmod_is_undone_after_a_hard_link_has_left_it(shared):
    plant(shared.files, {"d/one": ""})
    os.link(shared.files / "d/one", shared.files / "two")
    before, changed = (shared.files / "d").stat().st_mode, shared.apply(chmod("d", "700"))
    (shared.files / "d/one").unlink()
    shared.undo(changed)
    assert (shared.files / "d").stat().st_mode == before


def test_a_pruned_folder_comes_back_with_its_xattrs(shared, mark):
    rewind, made = mark(), shared.apply(target("create", "new/f"))
    shared.apply(target("chmod", "new", mode="700", xattrs={"user.tag": "MQ=="}))
    tagged = mark()
    shared.undo(made)
    tagged()
    assert os.getxattr(shared.files / "new", "user.tag") == b"1"
    rewind()


def test_a_folder_that_was_made_pruned_and_made_again_goes(shared, mark):
    rewind, made = mark(), shared.apply(target("create", "new/f"))
    shared.undo(shared.undo(made))
    shared.apply(target("create", "new/g"))
    shared.undo(made)
    rewind()


@pytest.mark.parametrize(
    "later",
    [
        [target("move", "key", "d/a", overwrite=True)],
        [target("copy", "key", "d/a", overwrite=True)],
        [target("delete", "d"), target("move", "key", "d/a")],
        [target("delete", "d/a"), target("mkdir", "d/a", mode="700")],
    ],
)
def test_the_undo_of_a_chmod_spares_what_has_taken_the_name(shared, later):
    plant(shared.files, {"d/a": "public", "key": "private"})
    (shared.files / "key").chmod(0o700)
    before, first = tree(shared.files), shared.apply(chmod("d/a", "700"), target("create", "other"))
    second = shared.apply(*later)
    with pytest.raises(Conflict, match=f"no longer the same file, after .* proposal {second['id'][:8]}.*--merge"):
        shared.undo(first)
    shared.undo(first, merge=True)
    assert (shared.files / "d/a").stat().st_mode & 0o777 == 0o700
    shared.undo(second)
    shared.undo(first)
    assert tree(shared.files) == before


def test_the_undo_of_a_files_chmod_spares_a_folder_made_by_hand(shared):
    plant(shared.files, {"a": ""})
    done = shared.apply(chmod("a", "700"))
    (shared.files / "a").unlink()
    (shared.files / "a").mkdir(0o700)
    with pytest.raises(Conflict, match="no longer the same file"):
        shared.undo(done)


def test_an_empty_folder_outlasts_others_that_were_made_under_its_name(shared, mark):
    (shared.files / "d").mkdir()
    rewind = mark()
    moves = [each for name in "ef" for each in (target("move", "d", name), target("create", "d/file"))]
    shared.undo(shared.undo(shared.apply(*moves)))
    rewind()


def test_an_empty_folder_outlasts_one_that_came_and_went_around_other_work(shared, mark):
    (shared.files / "d").mkdir()
    rewind, done = mark(), shared.apply(target("move", "d", "e"), target("create", "d/file"))
    shared.apply(target("create", "other"))
    shared.undo(shared.undo(done))
    rewind()


def test_an_empty_folder_comes_back_that_a_later_undo_in_the_chain_pruned(shared, mark):
    made = shared.apply(target("create", "d/f"))
    plant(shared.files, {"d/mine": ""})
    gone = shared.undo(made)
    (shared.files / "d/mine").unlink()
    rewind = mark()
    shared.undo(gone)
    shared.apply(chmod("d", "700"))
    shared.undo(made)
    rewind()
