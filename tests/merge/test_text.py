"""Seeded properties of the merges of text and of modes."""

import itertools
import random

import pytest

from sentinel.merge.modes import merge_modes
from sentinel.merge.text import TextConflict, merge_text
from tests.support.clocks import stopwatch

SEEDS = range(300)


def numbered(count, word="line"):
    return [f"{word} {number}\n".encode() for number in range(count)]


def edited(chance, lines, fresh):
    lines = list(lines)
    for _ in range(chance.randint(1, 3)):
        at = chance.randint(0, len(lines))
        lines[at : at + chance.randint(0, 2)] = [fresh() for _ in range(chance.randint(0, 2))]
    return lines


def repetitive(seed):
    """A base and two sides that are made of very few different lines."""
    chance = random.Random(seed)

    def fresh():
        return chance.choice([b"a\n", b"b\n", b"\n", b"c\r\n", b"\xff\r"])

    base = [fresh() for _ in range(chance.randint(0, 30))]
    return b"".join(base), b"".join(edited(chance, base, fresh)), b"".join(edited(chance, base, fresh))


def test_a_side_that_changed_nothing_or_the_same_yields_the_other():
    for seed in SEEDS:
        base, side, _ = repetitive(seed)
        assert {merge_text(base, *sides).text for sides in ((base, side), (side, base), (side, side))} == {side}


def test_the_order_of_the_sides_does_not_matter():
    for seed in SEEDS:
        base, ours, theirs = repetitive(seed)
        merged = merge_text(base, ours, theirs)
        assert merged.text == merge_text(base, theirs, ours).text, seed
        assert (merged.text is None) == bool(merged.conflicts)


def test_changes_that_lie_apart_are_all_taken_and_shared_ones_once():
    for seed in SEEDS:
        chance, new = random.Random(seed), iter(numbered(500, "new"))
        base, ours, theirs, both = [], [], [], []
        for part in range(6):
            old = numbered(chance.randint(0, 4), f"part {part}")
            changed, who = edited(chance, old, new.__next__), chance.choice(["ours", "theirs", "both"])
            fence = [f"fence {part}\n".encode()]
            base += old + fence
            ours += (old if who == "theirs" else changed) + fence
            theirs += (old if who == "ours" else changed) + fence
            both += changed + fence
        assert merge_text(*map(b"".join, (base, ours, theirs))).text == b"".join(both), seed


def test_a_merge_has_just_the_lines_that_were_added_or_that_both_kept():
    clean = 0
    for seed in SEEDS:
        chance, base, new = random.Random(seed), numbered(25), iter(numbered(50, "new"))
        ours, theirs = edited(chance, base, new.__next__), edited(chance, base, new.__next__)
        if (text := merge_text(*map(b"".join, (base, ours, theirs))).text) is not None:
            clean += 1
            wanted = (set(ours) & set(theirs)) | {*ours, *theirs} - set(base)
            assert sorted(text.splitlines(keepends=True)) == sorted(wanted), seed
    assert clean > 100


def test_a_conflict_tells_its_place_and_its_three_texts():
    merged = merge_text(b"a\nb\nc\n", b"new\na\nB\nBB\nc\n", b"a\nbee\nc\n")
    assert merged == (None, [TextConflict(3, b"b\n", b"B\nBB\n", b"bee\n")])
    assert merged.conflicts[0].where == "lines 3-4"


@pytest.mark.parametrize(
    ("base", "ours", "theirs"),
    [
        (b"a\nb\n", b"A\nb\n", b"a\nB\n"),
        (b"a\n", b"a\nours\n", b"a\ntheirs\n"),
        (b"a\nb", b"a\nb\nc", b"a\nbb"),
        (b"\0\n1\n2\n3\n", b"\0\nx\n2\n3\n", b"\0\n1\n2\ny\n"),
    ],
)
def test_neighbouring_changes_and_binary_content_conflict(base, ours, theirs):
    assert merge_text(base, ours, theirs).text is None


def test_a_caller_may_settle_a_conflict():
    merged = merge_text(b"a\n", b"a\n1\n", b"a\n2\n", resolve=lambda conflict: conflict.ours + conflict.theirs)
    assert merged == (b"a\n1\n2\n", [])


@pytest.mark.parametrize("addition", [numbered(60_000, "new"), [b"\n"] * 60_000, numbered(20_000)[10_000:] * 4])
@pytest.mark.parametrize("at", [20_000, 5_000])
def test_a_long_addition_is_no_conflict_and_takes_little_time(addition, at):
    base = numbered(20_000)
    base[50::100] = [b"\n"] * 200
    ours, theirs = [b"first\n", *base[1:at], *addition, *base[at:]], [*base[:7], b"theirs\n", *base[8:]]
    with stopwatch() as seconds:
        merged = merge_text(*map(b"".join, (base, ours, theirs)))
        assert merged.text == b"".join([*ours[:7], b"theirs\n", *ours[8:]])
        assert seconds() < 5


def test_a_long_file_with_every_fourth_line_changed_on_each_side():
    base = numbered(100_000)
    ours, theirs, both = base.copy(), base.copy(), base.copy()
    ours[::4] = both[::4] = numbered(25_000, "ours")
    theirs[2::4] = both[2::4] = numbered(25_000, "theirs")
    assert merge_text(*map(b"".join, (base, ours, theirs))).text == b"".join(both)


def test_modes_merge_and_no_right_that_a_side_took_away_comes_back():
    modes = [0o400, 0o444, 0o600, 0o640, 0o644, 0o664, 0o700, 0o755, 0o2775]
    for base, ours, theirs in itertools.product(modes, repeat=3):
        merged = merge_modes(base, ours, theirs)
        assert merged == merge_modes(base, theirs, ours)
        assert merge_modes(base, base, ours) == merge_modes(base, ours, ours) == ours
        assert not merged & base & ~(ours & theirs) and not merged & ~(ours | theirs)
    assert merge_modes(0o644, 0o600, 0o755) == 0o700
