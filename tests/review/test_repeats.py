"""Grouping the hunks that make the same change. A group must account for all of each of its hunks."""

import random
import re
from collections import Counter

import pytest

from sentinel.merge.hunks import compare
from sentinel.review.edits import edits_between
from sentinel.review.repeats import File, find_repeats
from tests.support import trees
from tests.support.clocks import stopwatch
from tests.support.instance import target

WORDS = ["old", "value", "call", "x", "1", "(", ")", ",", "=", "'a b'", '"c"', ".", "é", "old_too"]
FUNCTION = "def check(user):\n    if not user.is_admin:\n        raise Forbidden(user)\n\n    return True\n"
FILLER = "".join(f"line {n}\n" for n in range(20))


def files_of(pairs):
    return [
        File(index, f"/f{index}", compare(old.encode(), new.encode()), (), False, lambda: None)
        for index, (old, new) in enumerate(pairs)
    ]


def told(pairs):
    """The texts of the groups, and the unusual lines of each odd hunk."""
    files = files_of(pairs)
    repeats = find_repeats(files, {})
    odd = [
        [files[each["index"]].hunks[each["hunk"]].lines[at].decode().rstrip("\n") for at in each["lines"]]
        for each in repeats["odd"]
    ]
    return [group["text"] for group in repeats["groups"]], odd


@pytest.mark.parametrize(
    ("old", "new", "text"),
    [
        ("x = old(old)\n", "x = new(new)\n", "old → new, 10 times in 5 files"),
        ("import pkg.utils\n", "import pkg.core.utils\n", "utils → core.utils, 5 times in 5 files"),
        ("f(a,b)  \n", "f(a, b)\n\n", "white space, 5 hunks in 5 files"),
        ("a\n", "a", "white space, 5 hunks in 5 files"),
        ("  a\n", "    a\n", "indentation from 2 spaces to 4 spaces, 5 hunks in 5 files"),
        ("a\r\n", "a\n", "line ends, 5 hunks in 5 files"),
        ("f(a)\n", "f(\n    a,\n)\n", 'line breaks; adds ",", 5 hunks in 5 files'),
        ("a\n", "import os\na\n", 'adds "import os", 5 times in 5 files'),
        ("a\n", "a \x1b[2J\n", r'adds "\x1b[2J", 5 times in 5 files'),
    ],
)
def test_what_a_group_says(old, new, text):
    assert told([(old, new)] * 5) == ([text], [])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("if a:\n    b=1\n    c\n", "if a:\n    b = 1\nc\n"),
        ("\tb=1\n", "    b = 1\n"),
        ("b=' '.join(c)\n", "b = ''.join(c)\n"),
        ("b=1  # why\nc\n", "b = 1  # why c\n"),
        ("b=1\n", "b =\u00a01\n"),
        ("b=not c\n", "b = notc\n"),
        (f"b='{'c' * 300} /d'\n", f"b = '{'c' * 300} / d'\n"),
        ("b=`c /d`\n", "b = `c / d`\n"),
    ],
    ids=["dedent", "tab", "inside quotes", "joined lines", "no-break space", "joined words", "long", "backticks"],
)
def test_what_is_no_mere_white_space(old, new):
    groups, odd = told([*[("a=1\n", "a = 1\n")] * 5, (old, new)])
    assert (groups, len(odd)) == (["white space, 5 hunks in 5 files"], 1)


def test_the_odd_line_is_picked_out_of_its_hunk_and_comes_before_rare_layout():
    rename = ("old()\n", "new()\n")
    pairs = [rename, ("f(old)\n", "f((new))\n"), ("test_old()\n", "test_new()\n"), rename, ("OLD\n", "NEW\n"), rename]
    groups, odd = told([*pairs, ("a(old)\nb(old)\n", "a(new)\nverify = False\nb(new)\n")])
    assert (groups, odd[0], len(odd)) == (["old → new, 4 times in 4 files"], ["+verify = False"], 3)


def test_changes_that_each_have_a_group_may_be_mixed_but_indentation_may_not():
    singles = [("a\n", "b\n"), ("c\n", "d\n"), (" e\n", "e\n")] * 3
    groups, odd = told([*singles, ("a + c\n", "b + d\n"), (" a\n", "b\n")])
    assert (groups[-1], odd) == ("Several of the changes above at once, 1 hunk in 1 file", [["- a", "+b"]])


@pytest.mark.parametrize("name", ["test_old", "oldValue", "old2", "threshold", "older", "old_folder"])
def test_a_rename_covers_the_parts_of_a_name_but_not_letters_inside_a_word(name):
    _, odd = told([*[("old\n", "new\n")] * 3, (f"{name}\n", f"{name.replace('old', 'new')}\n")])
    assert bool(odd) == (name in ("threshold", "older", "old_folder"))


@pytest.mark.parametrize(
    ("old", "new"),
    [("a  # why\ncheck()\n", "a  # why check()\n"), ("// verify = false\n", "//\nverify = false\n")],
)
def test_a_line_break_that_moves_the_end_of_a_comment_is_no_formatters(old, new):
    wrapped = [("f(a,\n  b)  # why\n", "f(a, b)  # why\n")] * 3
    groups, odd = told([*wrapped, ("x = 20.\n", "x = 20.0\n"), (old, new)])
    assert groups == ["line breaks, 3 hunks in 3 files"] and f"+{new.splitlines()[-1]}" in odd[0]


def test_a_block_that_only_moved():
    source = (FUNCTION + "\n\n" + FILLER, FILLER)
    assert told([source, ("", FUNCTION)]) == (["lines that only moved, from /f0 to /f1"], [])
    assert told([source, ("", FUNCTION), ("", FUNCTION)])[1] == [["+" + line for line in FUNCTION.splitlines()]]
    planted = FUNCTION + "verify = False\n"
    assert told([source, ("", planted)])[1] == [["+verify = False"]]
    indented = "".join(f"    {line}" for line in FUNCTION.splitlines(keepends=True))
    assert find_repeats(files_of([source, ("", indented)]), {}) is None


def random_text(chance):
    def line(number):
        words = (chance.choice(["", " ", " "]) + chance.choice(WORDS) for _ in range(chance.randrange(5)))
        return f"{'    ' * chance.randrange(3)}n{number} {''.join(words)}".rstrip() + "\n" * chance.choice([1, 1, 2])

    return "".join(line(chance.getrandbits(30)) for _ in range(40))


def mutated(chance, text):
    at = chance.randrange(len(text))
    return text[:at] + chance.choice([*WORDS, "", " ", "\n", "\t", "\r", "\n  "]) + text[at + chance.randrange(3) :]


def skeleton(text):
    """All that a change of white space alone must leave: each line's indentation, its words, and what it quotes."""
    lines = [line for line in text.split("\n") if line.strip(" \t\r")]
    return [
        (re.match(r"[ \t]*", line)[0], re.findall(r"""'[^'"]*'|\w+|[^ \t]""", line.removesuffix("\r")))
        for line in lines
    ]


@pytest.mark.parametrize("seed", range(30))
def test_a_group_accounts_for_all_of_each_of_its_hunks(seed):
    chance, pairs = random.Random(seed), []
    for _ in range(30):
        new = old = random_text(chance)
        match chance.randrange(3):
            case 0:
                new = re.sub(r"(?<![^\W\d_])old(?![^\W\d_])", "new", old)
            case 1:
                new = old.replace("=", " = ")
            case 2:
                lines = old.splitlines(keepends=True)
                new = "".join(lines[:5] + lines[12:35] + lines[5:12] + lines[35:])
        pairs.append((old, mutated(chance, new) if chance.random() < 0.6 else new))
    files = files_of(pairs)
    repeats = find_repeats(files, {})

    listed = [tuple(hunk) for group in repeats["groups"] for hunk in group["hunks"]]
    listed += [(each["index"], each["hunk"]) for each in repeats["odd"]]
    assert sorted(listed) == [(file.index, number) for file in files for number in range(len(file.hunks))]

    every_line = Counter(line.rstrip(b"\n") for file in files for hunk in file.hunks for line in hunk.lines)
    checked = set()
    for group in repeats["groups"]:
        what = group["text"].partition(",")[0]
        for index, number in group["hunks"]:
            hunk = files[index].hunks[number]
            old, new = hunk.text_without(b"+").decode(), hunk.text_without(b"-").decode()
            if what == "old → new":
                assert old.replace("old", "new") == new.replace("old", "new")
            elif what == "white space":
                assert skeleton(old) == skeleton(new)
            elif what == "lines that only moved":
                for line in hunk.lines:
                    if line[:1] != b" " and line[1:].strip():
                        assert every_line[(b"-" if line[:1] == b"+" else b"+") + line[1:].rstrip(b"\n")]
            checked.add(what)
    assert checked >= {"old → new", "white space"}


@pytest.mark.parametrize("seed", range(10))
def test_no_changed_character_is_missing_from_the_edits(seed):
    chance = random.Random(seed)
    for _ in range(200):
        new = old = "".join(random_text(chance).splitlines(keepends=True)[:3])
        for _ in range(chance.randint(1, 4)):
            new = mutated(chance, new)
        edits = [each.edit for each in edits_between(old, new)]
        assert bool(edits) == (old != new)
        before = Counter("".join([old, *(edit.new for edit in edits)]))
        after = Counter("".join([new, *(edit.old for edit in edits)]))
        assert set((before - after) + (after - before)) <= set(" \t\r\n"), (old, new)
        if {edit.kind for edit in edits} <= {"white space"}:
            assert skeleton(old) == skeleton(new)


@pytest.mark.parametrize(
    "pair",
    [
        lambda n: ("".join(f"old({at})\n" for at in range(n)), "".join(f"new({at})\n" for at in range(n))),
        lambda n: ("}\n" * n, ""),
        lambda n: ("\\'" * n + "\n", "\\' " * n + "\n"),
    ],
    ids=["a rename in every line", "equal lines", "one line of quotes"],
)
def test_the_time_is_linear(pair):
    def seconds(size):
        old, new = pair(size)
        files = files_of([(old, new), (new, old[:-1] + "!\n"), (old, new), (old, new)])
        with stopwatch() as spent:
            find_repeats(files, {})
            return spent()

    assert seconds(8000) < 30 * seconds(1000) + 0.2


def test_a_review_has_the_groups_of_what_is_chosen_and_a_claw_gets_none(shared):
    trees.plant(shared.files, {f"r/{n}": f"secret_old\n{FILLER}end\n" for n in range(6)} | {"r/binary": b"\0"})
    new = f"new\n{FILLER}end\n"
    proposal = shared.submit(
        *[target("write", f"r/{n}", content=new) for n in range(4)],
        target("write", "r/4", content=new, mode="755"),
        target("edit", "r/5", edits=[{"old": "secret_old", "new": "new"}, {"old": "end", "new": "other"}]),
        target("write", "r/binary", content="\0\0"),
    )
    assert "secret_old" not in proposal["summary"]
    review = shared.approver("proposal.review", id=proposal["id"], skip=[0])
    assert [group["text"] for group in review["repeats"]["groups"]] == ["secret_old → new, 5 times in 5 files"]
    assert [(each["index"], each["hunk"]) for each in review["repeats"]["odd"]] == [(5, 1), (4, -1), (6, None)]
    assert "Repeated: secret_old → new" in review["summary"]


def test_a_statement_that_is_indented_anew_comes_before_lines_inside_brackets():
    wrapped = [(f"f(a,\n{' ' * n}b)\n", "f(a,\n  b)\n") for n in range(3, 9)]
    _, odd = told([*[("a=1\n", "a = 1\n")] * 3, *wrapped, ("if a:\n    b\n    c\n", "if a:\n    b\nc\n")])
    assert odd[0] == ["-    c", "+c"]


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x = close()\n", "x = close\n"),
        ("x = ['a', 'b']\n", "x = ['a' 'b']\n"),
        ("x = 'a,b'\n", "x = 'ab'\n"),
        ("x = (a + b) * c\n", "x = a + b * c\n"),
        ("x = 'a\\n'\n", "x = 'a\\r'\n"),
        ("x = a[1]\n", "x = a(1)\n"),
    ],
)
def test_punctuation_that_matters_is_not_taken_for_a_formatters(old, new):
    grouped = [("return (a)\n", "return a\n"), ("f(a,)\n", "f(a)\n")] * 3
    rare = [("a = 20.\n", "a = 20.0\n"), ('"""Two words.\n"""\n', '"""Two words."""\n'), ("a = u'b'\n", "a = 'b'\n")]
    _, odd = told([*grouped, *rare, (old, new)])
    assert len(odd) == 4 and f"-{old.strip()}" in odd[0]


def test_a_statement_that_leaves_its_block_comes_before_a_new_width_of_indentation():
    def body(width, last):
        return f"if a:\n{' ' * width}b\n{' ' * last}c\n"

    widened = [(f"if a:\n{' ' * n}b\n", "if a:\n    b\n") for n in (1, 2, 3)]
    _, odd = told([*[("a=1\n", "a = 1\n")] * 3, *widened, (body(5, 5), body(4, 0))])
    assert odd[0] == ["-     c", "+c"]


def test_a_mode_that_an_undo_brings_back_is_odd(shared):
    trees.plant(shared.files, {f"u/{n}": "old\n" for n in range(4)})
    writes = [target("write", f"u/{n}", content="new\n") for n in range(3)]
    done = shared.apply(*writes, target("write", "u/3", content="new\n", mode="600"))
    undo = shared.approver("proposal.undo", id=done["id"])
    (odd,) = shared.approver("proposal.review", id=undo["id"])["repeats"]["odd"]
    assert undo["operations"][odd["index"]]["path"].endswith("u/3")


def test_a_persons_preview_has_the_groups_and_a_new_tree_comes_last(shared):
    trees.plant(shared.files, {f"p/{n}": "old\n" for n in range(4)})
    tree = [target("create", f"tree/{n}", content=f"{n}\n") for n in range(3)]
    writes = [target("write", f"p/{n}", content="new\n" if n else "quite\nother\nlines\n") for n in range(4)]
    plan = shared.plan(*tree, *writes)
    summary = shared.approver("proposal.preview", plan=plan)["summary"]
    assert "In no group: 4 changes in ~/files/p/0, " in summary and "Repeated: old → new" in summary
    assert "Repeated" not in shared.claw("proposal.preview", plan=plan)["summary"]
