"""The merge of trees and its planner, by examples and by seeded properties."""

import itertools
import random
import stat

import pytest

from sentinel.merge.entries import Entry, is_within, parent_of, with_ancestors
from sentinel.merge.pairing import pair
from sentinel.merge.planner import plan
from sentinel.merge.trees import Merge
from tests.support.clocks import stopwatch

FOLDER = Entry(stat.S_IFDIR, None, 0o755)
NAMES = "abcd"
_numbers = itertools.count(1)


def file(text, mode=0o644, mtime=1):
    return Entry(stat.S_IFREG, text, mode, size=len(text), mtime_ns=mtime)


class Changed:
    """A tree that is changed as a program would, and remembers where each entry came from."""

    def __init__(self, base):
        self.base, self.tree, self.origins = base, dict(base), {path: path for path in base}

    def side(self):
        return pair(self.base, self.tree, {path: origin for path, origin in self.origins.items() if path != origin})

    def write(self, path, text):
        self.tree[path] = file(text, self.tree[path].mode if path in self.tree else 0o644, next(_numbers))
        return self

    def mkdir(self, path):
        self.tree[path] = FOLDER
        return self

    def chmod(self, path, mode):
        self.tree[path] = self.tree[path]._replace(mode=mode)
        return self

    def remove(self, top):
        self.tree, self.origins = (without(each, top) for each in (self.tree, self.origins))
        return self

    def move(self, source, destination):
        self.remove(destination)
        self.tree, self.origins = (moved(each, source, destination) for each in (self.tree, self.origins))
        return self

    def at_random(self, chance, top=""):
        for _ in range(chance.randint(1, 6)):
            paths = sorted(path for path in self.tree if is_within(path, top) and path != top)
            new = f"{chance.choice([top, *(p for p in paths if self.tree[p].is_folder)])}/{chance.choice(NAMES)}"
            old, what = chance.choice(paths or [None]), chance.randrange(7)
            if what < 2 or not old:
                self.remove(new).write(new, f"text {next(_numbers)}") if what else self.remove(new).mkdir(new)
            elif what == 2 and not self.tree[old].is_folder:
                self.write(old, f"text {next(_numbers)}")
            elif what == 3:
                self.remove(old)
            elif what == 4:
                self.chmod(old, chance.choice([0o700, 0o555, 0o750]))
            elif not (is_within(new, old) or is_within(old, new)):
                self.move(old, new)
        return self


def without(tree, top):
    return {path: each for path, each in tree.items() if not is_within(path, top)}


def moved(tree, source, destination):
    return {destination + path[len(source) :] if is_within(path, source) else path: each for path, each in tree.items()}


def tree_of(texts):
    return dict.fromkeys(with_ancestors(texts), FOLDER) | {path: file(text) for path, text in texts.items()}


def looks(tree):
    return {path: entry[:3] for path, entry in tree.items()}


def texts(tree):
    return {path: entry.content for path, entry in tree.items() if not entry.is_folder}


def merged(wanted, now, **options):
    """The merge, and the tree that its plan gives when it is carried out as strictly as a kernel would."""
    merge = Merge(wanted.base, wanted.side(), now.side(), **options)
    tree = dict(now.tree)

    def may_change(path):
        assert not parent_of(path) or (tree[parent_of(path)].is_folder and tree[parent_of(path)].mode & 0o200)

    for step in plan(merge):
        assert (step.path in tree) == (step.kind != "make")
        if step.kind == "make":
            may_change(step.path)
            entry = merge.tree[step.path].entry
            tree[step.path] = entry._replace(mode=step.mode) if entry.is_folder else entry
        elif step.kind == "move":
            may_change(step.path), may_change(step.destination)
            assert (step.destination in tree) == bool(step.replaces) and not is_within(step.destination, step.path)
            tree = moved(without(tree, step.destination), step.path, step.destination)
        elif step.kind == "delete":
            may_change(step.path)
            tree = without(tree, step.path)
        elif step.kind == "update":
            tree[step.path] = merge.tree[step.path].entry
        else:
            tree[step.path] = tree[step.path]._replace(mode=step.mode)
    assert looks(tree) == looks({path: result.entry for path, result in merge.tree.items()})
    return merge, tree


@pytest.fixture
def chances(pytestconfig):
    first = pytestconfig.getoption("seed") * 1_000_000
    return map(random.Random, range(first, first + (40_000 if pytestconfig.getoption("torture") else 1_500)))


def random_base(chance, tops=("",)):
    tree = Changed({top: FOLDER for top in tops if top})
    for top in tops * 4:
        tree.at_random(chance, top)
    return tree.tree


def test_a_side_that_changed_nothing_yields_the_other(chances):
    for chance in chances:
        changed = Changed(base := random_base(chance)).at_random(chance)
        for sides in ((changed, Changed(base)), (Changed(base), changed)):
            merge, tree = merged(*sides)
            assert (looks(tree), merge.conflicts) == (looks(changed.tree), set())


def test_changes_to_different_entries_commute(chances):
    for chance in chances:
        base = random_base(chance, ("/one", "/two"))
        one, two = (Changed(base).at_random(chance, top) for top in ("/one", "/two"))
        both = looks(without(one.tree, "/two") | without(two.tree, "/one"))
        assert looks(merged(one, two)[1]) == looks(merged(two, one)[1]) == both


def test_nothing_that_neither_side_removed_is_lost(chances):
    for chance in chances:
        base = random_base(chance)
        wanted, now = (Changed(base).at_random(chance) for _ in range(2))
        leave = chance.sample(sorted(wanted.tree), min(len(wanted.tree), chance.randrange(2)))
        merge, tree = merged(wanted, now, leave=leave)
        old, ours, theirs, result = (set(texts(each).values()) for each in (base, wanted.tree, now.tree, tree))
        assert (theirs - old) | (old & ours & theirs) <= result
        assert leave or merge.conflicts or ours - old <= result
        if not leave:
            assert ours - old <= set(texts(merged(wanted, now, force=True)[1]).values()) or merge.conflicts


def test_force_decides_only_what_is_in_conflict():
    base = tree_of({"/a": "old"})
    now = Changed(base).move("/a", "/b").write("/b", "mine").chmod("/b", 0o600)
    tree = merged(Changed(base).write("/a", "theirs"), now, force=True)[1]
    assert {path: entry[1:3] for path, entry in tree.items()} == {"/b": ("theirs", 0o600)}


@pytest.mark.parametrize("place", ["/d/a", "/b"])
def test_force_keeps_a_wanted_file_that_you_have_moved_into_the_way(place):
    base = tree_of({"/a": "old", "/d/other": "other"})
    wanted = Changed(base).write("/a", "theirs").remove("/d").write("/b", "new")
    assert texts(merged(wanted, Changed(base).move("/a", place), force=True)[1]) == {"/a": "theirs", "/b": "new"}


def test_place_content_and_mode_merge_separately():
    base = tree_of({"/d/a": "old"})
    merge, tree = merged(Changed(base).move("/d", "/e").chmod("/e/a", 0o600), Changed(base).write("/d/a", "mine"))
    assert (tree["/e/a"][1:3], merge.conflicts) == (("mine", 0o600), set())


def test_a_file_pairs_by_its_path_before_a_rename():
    base = tree_of({"/a": "old"})
    merge, tree = merged(Changed(base).move("/a", "/a.bak").write("/a", "new"), Changed(base).write("/a", "mine"))
    assert (texts(tree), merge.conflicts) == ({"/a": "mine", "/a.bak": "old"}, {"/a"})


def test_a_file_is_not_replaced_if_its_backup_is_left_out():
    base = tree_of({"/a": "old"})
    _, tree = merged(Changed(base).move("/a", "/a.bak").write("/a", "new"), Changed(base), leave=["/a.bak"])
    assert texts(tree) == {"/a": "old"}


def test_no_edit_is_carried_across_a_doubtful_pair():
    base = tree_of({"/a": "same"})
    merge, tree = merged(Changed(base).remove("/a").write("/b", "same"), Changed(base).write("/a", "mine"))
    assert (texts(tree), merge.conflicts) == ({"/a": "mine"}, {"/a"})


def test_what_a_move_was_to_replace_stays_if_the_move_gives_way():
    base = tree_of({"/a": "a", "/b": "b"})
    assert texts(merged(Changed(base).move("/a", "/b"), Changed(base).move("/a", "/c"))[1]) == {"/b": "b", "/c": "a"}


def test_a_folder_that_you_moved_is_not_emptied():
    base = tree_of({"/d/a": "a"})
    merge, tree = merged(Changed(base).remove("/d"), Changed(base).move("/d", "/saved"))
    assert (texts(tree), merge.conflicts) == ({"/saved/a": "a"}, {"/saved"})


def test_two_folders_that_are_moved_into_each_other():
    base = tree_of({"/a/1": "1", "/b/2": "2"})
    merge, tree = merged(Changed(base).move("/a", "/b/a"), Changed(base).move("/b", "/a/b"))
    assert texts(tree) == {"/a/1": "1", "/a/b/2": "2"} and merge.conflicts


def test_a_conflict_at_the_end_of_a_long_chain_of_renames_is_quick():
    base = tree_of({f"/{number}": f"text {number}" for number in range(20_000)})
    wanted = {f"/{number + 1}": base[f"/{number}"] for number in range(20_000)}
    side = pair(base, wanted, {f"/{number + 1}": f"/{number}" for number in range(20_000)})
    with stopwatch() as seconds:
        merge = Merge(base, side, Changed(base).write("/20000", "mine").side())
        assert not [step for step in plan(merge) if step.kind != "update"] and merge.conflicts == {"/20000"}
        assert seconds() < 10
