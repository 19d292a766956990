"""Taking back many plans at once, parts of them, and going past later work."""

import os
import re
from contextlib import nullcontext

import pytest

from sentinel_client import Conflict, InvalidParams, NotPermitted
from tests.daemon.peer import memory
from tests.history.support import tree
from tests.support.clocks import next_tick
from tests.support.instance import target
from tests.support.trees import plant, read

FOR_GOOD = {"irreversible_phrase": "delete permanently"}
TEXT = "".join(f"line {number}\n" for number in range(60))
WHEN = r"at \d{4}-\d\d-\d\d \d\d:\d\d:\d\d [+-]\d{4}"


def undo(sentinel, **params):
    return sentinel.approver("proposal.undo", **params)


def edit(path, number, new):
    return target("edit", path, edits=[{"old": f"line {number}\n", "new": f"{new}\n"}])


def by_hand(sentinel, name, old, new):
    next_tick()
    (sentinel.files / name).write_bytes((sentinel.files / name).read_bytes().replace(old.encode(), new.encode()))


def test_one_answer_takes_back_an_afternoon_and_is_briefed_by_its_net_change(shared, now):
    plant(shared.files, {"a": "0", "d/b": "b"})
    noon, before = now(), tree(shared.files)
    for number in range(3):
        shared.apply(target("write", "a", content=str(number)))
    for each in (target("create", "scratch"), target("move", "d", "e"), target("move", "e", "f")):
        shared.apply(each, claw_id="other")
    shared.undo(shared.apply(target("append", "f/b", content="+")))
    shared.apply(target("delete", "scratch"))
    after, rewind = tree(shared.files), undo(shared, since=noon)
    headline, *rows = rewind["summary"].partition("\n\n")[0].splitlines()
    assert re.fullmatch(r"Taking back 7 proposals of 2 Claws since .* takes 2 changes:", headline)
    assert rows == ["- Revert 1 file: ~/files/a", "- Rename 1 folder in ~/files/: f → d"]
    shared.commit(rewind)
    assert tree(shared.files) == before
    with pytest.raises(Conflict, match="is left to take back"):
        undo(shared, since=noon)
    shared.commit(undo(shared, id=rewind["id"]))
    assert tree(shared.files) == after


def test_a_rewind_takes_back_a_folder_that_came_back_and_was_emptied(shared, now):
    plant(shared.files, {"d/a": "a"})
    deleted, noon = shared.apply(target("delete", "d")), now()
    back = shared.undo(deleted)
    shared.apply(target("delete", "d/a"))
    shared.undo(back)
    shared.apply(target("create", "more"))
    shared.commit(undo(shared, since=noon))
    assert read(shared.files) == {}
    shared.undo(deleted)
    assert read(shared.files) == {"d/a": "a"}


def test_an_empty_folder_outlasts_rewinds_to_and_fro(shared, now):
    start = now()
    shared.apply(target("create", "made/a"), target("move", "made/a", "a"))
    noon, then = now(), read(shared.files)
    away = shared.commit(undo(shared, since=start))
    shared.commit(undo(shared, id=shared.commit(undo(shared, id=away["id"]))["id"]))
    summary = shared.commit(undo(shared, since=noon))["summary"]
    assert "1 proposal of your own since" in summary and read(shared.files) == then and (shared.files / "made").is_dir()


def test_caches_and_packages_fold_in_the_briefing_of_one_undo_and_of_several(shared, now):
    noon, names = now(), ["main.js", *(f"node_modules/{name}/index.js" for name in "abcdef")]
    done = shared.apply(*(target("create", name) for name in names))
    for proposal in (undo(shared, id=done["id"]), undo(shared, since=noon)):
        rows = proposal["summary"].partition("\n\n")[0].splitlines()[1:]
        assert rows == [
            "- Delete 1 file: ~/files/main.js",
            "- Caches and packages, ~/files/node_modules: delete 6 files",
        ]
        shared.settle(proposal, "no")


def test_time_is_when_a_plan_ran(shared, now):
    waiting = shared.submit(target("create", "late"))
    shared.apply(target("create", "early"))
    noon = now()
    shared.commit(waiting)
    assert [each["id"] for each in shared.approver("proposal.list", ran_since=noon)["proposals"]] == [waiting["id"]]
    shared.commit(undo(shared, since=noon))
    assert list(read(shared.files)) == ["early"]


def test_a_claws_rewind_does_not_bring_back_what_a_person_has_undone(shared, now):
    unwanted, noon = shared.apply(target("create", "unwanted")), now()
    shared.commit(undo(shared, id=unwanted["id"]))
    shared.apply(target("create", "more"))
    shared.commit(undo(shared, since=noon, claw_id="tidy"))
    assert read(shared.files) == {}


def test_a_path_is_followed_through_its_names(shared, now):
    plant(shared.files, {"a": "0", "other": "0"})
    noon = now()
    shared.apply(target("write", "a", content="1"), target("write", "other", content="1"))
    shared.apply(target("move", "a", "d/b"))
    shared.apply(target("append", "d/b", content="2"))
    shared.commit(undo(shared, since=noon, path=str(shared.files / "d/b")))
    assert read(shared.files) == {"a": "0", "other": "1"}


def test_what_is_purged_or_irreversible_is_named_and_the_rest_goes_back(shared, now):
    plant(shared.files, dict.fromkeys(("chain", "purged", "shredded", "plain"), "0"))
    noon = now()
    shared.apply(target("write", "chain", content="1"), target("write", "plain", content="1"))
    middle = shared.apply(target("write", "chain", content="2"), target("delete", "purged"))
    shared.commit(shared.submit(target("delete", "shredded", reversible=False)), **FOR_GOOD)
    shared.commit(shared.approver("sentinel.purge", ids=[middle["id"]]), **FOR_GOOD)
    summary = shared.commit(undo(shared, since=noon))["summary"]
    assert re.search("was purged: .*~/files/purged", summary) and "irreversible: ~/files/shredded\n" in summary
    assert read(shared.files) == {"chain": "0", "plain": "0"}


def test_parts_are_chosen_as_in_the_approver(shared):
    names = ["a.py", "b.md", "docs/c.py", "d.py", "e.py"]
    done = shared.commit(shared.submit(*(target("create", name) for name in names)), skip=[3])
    with pytest.raises(Conflict, match="was not changed"):
        undo(shared, id=done["id"], only=["3"])
    with pytest.raises(InvalidParams, match=r"nothing that ran matches \*.txt"):
        undo(shared, id=done["id"], exclude=["*.txt"])
    shared.undo(done, only=["1-4"], exclude=["*.md", "docs/"])
    assert set(read(shared.files)) == {"a.py", "b.md", "docs/c.py"}


def test_a_name_with_brackets_means_itself(shared):
    done = shared.apply(*(target("create", name) for name in ("[id].tsx", "i.tsx", "a1", "a2")))
    shared.undo(done, only=["[id].tsx", "a[1x]"])
    assert set(read(shared.files)) == {"i.tsx", "a2"}


@pytest.mark.parametrize(
    "operations",
    [
        (target("chmod", "d/key", mode="666"), target("write", "d/key", content="new")),
        (target("delete", "d/key"), target("move", "d", "e")),
        (target("move", "d/key", "k"), target("append", "k", content="+")),
    ],
)
def test_an_operation_waits_for_the_later_ones_on_its_file(shared, operations):
    plant(shared.files, {"d/key": "old"})
    (shared.files / "d/key").chmod(0o600)
    before, done = tree(shared.files), shared.apply(*operations)
    with pytest.raises(Conflict, match=r"target 0: .* by operation 1"):
        undo(shared, id=done["id"], only=[0])
    whole = undo(shared, id=done["id"])
    with pytest.raises(Conflict, match="depends on a skipped operation: operation 0 takes back a later change"):
        shared.decide(whole, skip=[0])
    shared.commit(whole)
    assert tree(shared.files) == before


def test_undoing_plans_out_of_order_leaves_a_private_file_private(shared):
    plant(shared.files, {"key": "old"})
    (shared.files / "key").chmod(0o600)
    before = tree(shared.files)
    for done in [shared.apply(target("chmod", "key", mode="666")), shared.apply(target("write", "key", content="new"))]:
        shared.undo(done)
    assert tree(shared.files) == before


def test_a_merge_keeps_every_other_byte_and_can_be_undone(shared):
    original = TEXT.replace("line 50\n", "caf\udce9\r\n").removesuffix("\n")
    plant(shared.files, {"f": os.fsencode(original)})
    done = shared.apply(edit("f", 3, "one"), target("append", "f", content="\nmore\n"), edit("f", 20, "two"))
    by_hand(shared, "f", "line 30", "mine")
    edited = read(shared.files)
    with pytest.raises(Conflict, match=f"holds later work, by you or a program outside Sentinel {WHEN}; --merge"):
        undo(shared, id=done["id"])
    shared.undo(shared.undo(done, merge=True, only=[0]))
    assert read(shared.files) == edited
    shared.undo(done, merge=True)
    assert read(shared.files) == {"f": original.replace("line 30", "mine")}


def test_a_conflict_is_refused_with_its_lines_which_no_claw_sees(shared):
    plant(shared.files, {"f": TEXT})
    done = shared.apply(edit("f", 3, "theirs"))
    by_hand(shared, "f", "theirs", "a secret")
    before = tree(shared.files)
    with pytest.raises(Conflict, match=r'at line 4.* wrote "theirs", it is now "a secret", and it was "line 3"'):
        undo(shared, id=done["id"], merge=True)
    with pytest.raises(Conflict, match="at line 4") as refusal:
        shared.claw("proposal.undo", id=done["id"], merge=True)
    assert "secret" not in str(refusal.value.to_wire()) and tree(shared.files) == before


@pytest.mark.parametrize("merge", [False, True])
@pytest.mark.parametrize("redone", [False, True])
def test_a_rewind_goes_back_through_a_merge(shared, now, merge, redone):
    plant(shared.files, {"f": TEXT})
    noon, before = now(), tree(shared.files)
    first, _ = shared.apply(edit("f", 3, "one")), shared.apply(edit("f", 30, "two"))
    merged = shared.undo(first, merge=True)
    if redone:
        shared.undo(merged)
    after, rewind = tree(shared.files), shared.commit(undo(shared, since=noon, merge=merge))
    assert tree(shared.files) == before
    shared.undo(rewind)
    assert tree(shared.files) == after


@pytest.mark.parametrize(
    ("edited", "merged"),
    [
        ("my todo\ndone\nnot done\n", "my todo\nnot done\n"),
        ("todo\ndone\ndone\n", "todo\ndone\n"),
        ("todo list\nnot done\n", None),
        ("my todo\ndone\ndone\n", None),
    ],
)
def test_a_merge_takes_an_append_out_of_no_other_line(shared, edited, merged):
    plant(shared.files, {"f": "todo\n"})
    done = shared.apply(target("append", "f", content="done\n"))
    plant(shared.files, {"f": edited})
    with nullcontext() if merged else pytest.raises(Conflict, match="what was appended"):
        shared.undo(done, merge=True)
    assert read(shared.files) == {"f": merged or edited}


@pytest.mark.parametrize(
    ("edited", "merged"),
    [
        ("first\nabove\none\ntwo\nbelow\n", "first\nabove\nbelow\n"),
        ("first\none\ntwo\nbelow", "first\nbelow"),
        ("first\none\nbetween\ntwo\n", None),
        ("first\nnot one\ntwo\nbelow\n", None),
        ("first\none\ntwo\none\ntwo\n", None),
    ],
)
def test_lines_that_a_write_added_come_out_from_among_later_ones(shared, edited, merged):
    plant(shared.files, {"f": "first\n"})
    done = shared.apply(target("write", "f", content="first\none\ntwo\n"))
    plant(shared.files, {"f": edited})
    with nullcontext() if merged else pytest.raises(Conflict, match="it conflicts at line"):
        shared.undo(done, merge=True)
    assert read(shared.files) == {"f": merged or edited}


@pytest.mark.parametrize("before", [[], [edit("f", 50, "first")]])
@pytest.mark.parametrize(("since", "expected"), [(0o755, 0o644), (0o700, 0o600)])
def test_a_merge_takes_out_the_mode_that_a_write_gave_and_opens_nothing_up(shared, before, since, expected):
    plant(shared.files, {"f": TEXT})
    (shared.files / "f").chmod(0o644)
    done = shared.apply(*before, target("write", "f", content=f"#!/bin/sh\n{TEXT}", mode="755"))
    by_hand(shared, "f", "line 30", "mine")
    (shared.files / "f").chmod(since)
    shared.undo(done, merge=True)
    assert read(shared.files) == {"f": TEXT.replace("line 30", "mine")}
    assert (shared.files / "f").stat().st_mode & 0o777 == expected


@pytest.mark.parametrize("rounds", [1, 2])
def test_a_merge_keeps_a_chmod_that_an_undo_and_its_undo_carried(shared, rounds):
    plant(shared.files, {"f": TEXT})
    (shared.files / "f").chmod(0o644)
    done = shared.apply(edit("f", 3, "one"))
    shared.apply(target("chmod", "f", mode="600"), claw_id="rival")
    for _ in range(rounds):
        shared.undo(shared.undo(done))
    by_hand(shared, "f", "line 30", "mine")
    shared.undo(done, merge=True)
    assert read(shared.files) == {"f": TEXT.replace("line 30", "mine")}
    assert (shared.files / "f").stat().st_mode & 0o777 == 0o600


def test_a_chmod_that_was_taken_back_does_not_return_with_a_merged_version(shared, now):
    plant(shared.files, {"f": TEXT})
    (shared.files / "f").chmod(0o644)
    noon, done = now(), shared.apply(edit("f", 3, "one"))
    shared.apply(edit("f", 30, "theirs"), claw_id="rival")
    shared.apply(target("chmod", "f", mode="755"))
    shared.undo(shared.undo(done, merge=True))
    shared.apply(target("delete", "f"))
    for _ in range(2):
        rewind = shared.commit(undo(shared, since=noon, claw_id="tidy", merge=True))
        assert read(shared.files) == {"f": TEXT.replace("line 30", "theirs")}
        assert (shared.files / "f").stat().st_mode & 0o777 == 0o644
        shared.commit(undo(shared, id=rewind["id"]))


def test_a_merge_passes_over_what_has_been_deleted_since_and_names_it(shared):
    plant(shared.files, {"f": TEXT, "g": TEXT})
    done = shared.apply(edit("f", 3, "one"), edit("g", 3, "one"))
    shared.apply(target("delete", "f"), claw_id="rival")
    with pytest.raises(Conflict, match=r"f does not exist, after a change by Rival Claw .*--merge passes over it"):
        undo(shared, id=done["id"])
    assert "no longer there: ~/files/f\n" in shared.undo(done, merge=True)["summary"]
    assert read(shared.files) == {"g": TEXT}


def test_undoing_many_edits_of_a_file_holds_no_copy_for_each(sentinel):
    plant(sentinel.files, {"f": "".join(f"line {number}\n" for number in range(50_000))})
    done = sentinel.apply(*(edit("f", number, "edited") for number in range(0, 50_000, 250)))
    before = memory(sentinel, "VmHWM")
    sentinel.undo(done)
    assert memory(sentinel, "VmHWM") - before < 40 << 20


def test_a_merge_goes_stale_if_the_file_changes_again(shared):
    plant(shared.files, {"f": TEXT})
    done = shared.apply(edit("f", 3, "theirs"))
    by_hand(shared, "f", "line 30", "mine")
    waiting = undo(shared, id=done["id"], merge=True)
    by_hand(shared, "f", "line 40", "mine too")
    assert shared.settle(waiting)["state"] == "stale"


def test_later_work_is_blamed_on_its_claw_but_not_before_a_confined_one(shared, confined):
    plant(shared.files, {"f": TEXT})
    done, later = shared.apply(edit("f", 3, "one")), shared.apply(edit("f", 30, "two"), claw_id="rival")
    with pytest.raises(Conflict, match=rf"by Rival Claw {WHEN} \(operation 0 of proposal {later['id'][:8]}\)"):
        undo(shared, id=done["id"])
    with pytest.raises(Conflict, match="by someone else") as refusal:
        confined("tidy", "proposal.undo", id=done["id"])
    assert not re.search(f"(?i)rival|{later['id'][:8]}", str(refusal.value.to_wire()))


def test_a_claw_rewinds_only_its_own(shared, confined, now):
    noon = now()
    ids = [shared.apply(target("create", name), claw_id=name)["id"] for name in ("one", "two")]
    with pytest.raises(InvalidParams, match="claw_id"):
        shared.claw("proposal.undo", since=noon)
    with pytest.raises(NotPermitted):
        shared.claw("proposal.undo", ids=ids)
    with pytest.raises(NotPermitted):
        confined("one", "proposal.undo", since=noon, claw_id="two")
    with pytest.raises(Conflict, match=r"no plan of the Claw One ran since .*, only of one, two"):
        undo(shared, since=noon, claw_id="One")
    with pytest.raises(Conflict, match="is left to take back"):
        confined("three", "proposal.undo", since=noon)
    shared.commit(confined("one", "proposal.undo", since=noon))
    assert list(read(shared.files)) == ["two"]


def test_an_undone_move_never_takes_a_file_that_has_since_got_its_name(shared):
    plant(shared.files, {"a": "1", "c": "2"})
    done = shared.apply(target("move", "a", "x"))
    shared.apply(target("move", "x", "y"), target("move", "c", "x"), claw_id="rival")
    with pytest.raises(Conflict, match=r"x has been moved since, by Rival Claw .*--merge follows"):
        undo(shared, id=done["id"])
    shared.undo(done, merge=True)
    assert read(shared.files) == {"a": "1", "x": "2"}


def test_a_rewind_goes_back_through_an_undo_that_followed_a_move(shared, now):
    plant(shared.files, {"d/a": "1"})
    noon = now()
    first, _ = shared.apply(target("move", "d/a", "d/b")), shared.apply(target("move", "d/b", "d/c"))
    shared.apply(target("move", "d", "e"), claw_id="rival")
    shared.undo(shared.undo(first, merge=True))
    shared.commit(undo(shared, since=noon, claw_id="tidy", merge=True))
    assert read(shared.files) == {"e/a": "1"}


@pytest.mark.parametrize(
    "plans",
    [
        [target("move", "a", "b"), target("move", "b", "a")],
        [target("write", "a", content="other"), target("write", "a", content="1")],
        [target("chmod", "d", mode="750"), target("chmod", "d", mode="700")],
        [target("create", "new/f"), target("delete", "new")],
    ],
)
def test_a_rewind_that_would_change_nothing_asks_nothing(shared, now, plans):
    plant(shared.files, {"a": "1", "d/f": "2"})
    (shared.files / "d").chmod(0o700)
    noon = now()
    for each in plans:
        shared.apply(each)
    with pytest.raises(Conflict, match="is left to take back"):
        undo(shared, since=noon)


def test_a_rewind_sees_an_edit_in_a_folder_that_went_there_and_back(shared, now):
    plant(shared.files, {"d/f": "1"})
    noon = now()
    shared.apply(target("move", "d", "e"), target("write", "e/f", content="2"), target("move", "e", "d"))
    shared.commit(undo(shared, since=noon))
    assert read(shared.files) == {"d/f": "1"}


def test_a_rewind_removes_a_parent_folder_that_two_undone_plans_have_left(shared, now):
    noon = now()
    for done in [shared.apply(target("create", f"new/{name}")) for name in "ab"]:
        shared.undo(done)
    rewind = shared.commit(undo(shared, since=noon))
    assert "Delete 1 folder" in rewind["summary"] and read(shared.files) == {}
    shared.commit(undo(shared, id=rewind["id"]))
    assert read(shared.files) == {"new/": None}


def test_a_merge_takes_out_a_chmod_and_opens_nothing_up(shared):
    plant(shared.files, {"f": ""})
    (shared.files / "f").chmod(0o644)
    done = shared.apply(target("chmod", "f", mode="755"))
    (shared.files / "f").chmod(0o700)
    with pytest.raises(Conflict, match=r"mode of ~/files/f has been changed since.*--merge"):
        undo(shared, id=done["id"])
    shared.undo(done, merge=True)
    assert (shared.files / "f").stat().st_mode & 0o777 == 0o600


def test_one_confirmation_removes_one_claws_work_from_thirty_mixed_plans(shared, now):
    def work(claw, number, folder):
        return {
            0: [edit(f"{folder}/main.py", 2 * number + (claw == "tidy") * 30, f"by {claw} {number}")],
            1: [target("append", "journal", content=f"{claw} {number}\n")],
            2: [target("create", f"notes/{claw}-{number}", content=claw)],
            3: [target("delete", f"old/{claw}-{number}")],
            4: [target("move", f"{folder}/{claw}-{number}", f"{folder}/{claw}-{number}.renamed")],
        }[number % 5]

    start = {"src/main.py": TEXT, "journal": "first\n"}
    start |= {f"{'old' if n % 5 == 3 else 'src'}/{claw}-{n}": "" for claw in ("coder", "tidy") for n in range(3, 15)}
    plant(shared.files, start)
    noon, folder = now(), "src"
    shared.apply(target("mkdir", "notes"), claw_id="coder")
    for number in range(15):
        for claw in ("coder", "tidy"):
            shared.apply(*work(claw, number, folder), claw_id=claw)
        if number == 7:
            by_hand(shared, "src/main.py", "line 5\n", "mine\n")
            by_hand(shared, "journal", "first", "my first")
            shared.apply(target("move", "src", folder := "lib"), claw_id="tidy")
    by_hand(shared, "lib/main.py", "line 25\n", "mine too\n")
    plant(shared.files, {"notes/mine": "mine"})

    with pytest.raises(Conflict, match="--merge"):
        undo(shared, since=noon, claw_id="coder")
    shared.commit(undo(shared, since=noon, claw_id="coder", merge=True))

    expected = {name.replace("src/", "lib/"): text for name, text in start.items()}
    for old, new in ((5, "mine"), (25, "mine too"), (30, "by tidy 0"), (40, "by tidy 5"), (50, "by tidy 10")):
        expected["lib/main.py"] = expected["lib/main.py"].replace(f"line {old}\n", f"{new}\n")
    expected |= {"journal": "my first\ntidy 1\ntidy 6\ntidy 11\n", "notes/mine": "mine"}
    for number in (0, 5, 10):
        expected[f"notes/tidy-{number + 2}"] = "tidy"
        expected[f"lib/tidy-{number + 4}.renamed"] = expected.pop(f"lib/tidy-{number + 4}")
        del expected[f"old/tidy-{number + 3}"]
    assert read(shared.files) == expected
