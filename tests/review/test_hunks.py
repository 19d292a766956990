"""Comparing contents, and taking some of the hunks."""

import random
import subprocess

from hypothesis import given, settings
from hypothesis import strategies as st

from sentinel.merge.diff import FilePair, Side, file_change
from sentinel.merge.hunks import compare, patch
from tests.support.clocks import stopwatch

PIECES = [b"a\n", b"b\r\n", b"\n", b"\xff", b"\r", b"ab\n", b"".join(b"%d\n" % n for n in range(7)), b"same\n" * 8]
contents = st.lists(st.sampled_from(PIECES), max_size=12).map(b"".join)


def unified(old, new):
    sides = (Side("f", "file", 0o644, len(text), lambda text=text: text) for text in (old, new))
    return file_change(FilePair(*sides))["diff"]


@given(contents, contents, st.sets(st.integers(0, 3)), st.booleans())
@settings(max_examples=400)
def test_hunks_lead_from_one_content_to_the_other(old, new, skipped, split):
    hunks = compare(old, new, split=split)
    assert (patch(old, hunks, ()), patch(old, hunks, range(len(hunks)))) == (new, old)
    growth = [len(hunk.text_without(b"-")) - len(hunk.text_without(b"+")) for hunk in hunks]
    assert len(patch(old, hunks, skipped)) == len(new) - sum(growth[n] for n in skipped if n < len(hunks))
    for hunk in hunks:
        assert old[hunk.offset :].startswith(hunk.text_without(b"+"))
        assert old[: hunk.offset].count(b"\n") == hunk.old_line


def test_the_text_is_what_diff_gives(tmp_path):
    chance = random.Random(1)
    for _ in range(40):
        old = [f"line {n}\n" for n in range(chance.randrange(60))]
        new = [chance.choices([line, "", f"new {line}", f"{line}more {line}"], [24, 1, 1, 1])[0] for line in old]
        texts = ["".join(lines)[: chance.choice([None, -1])].encode() for lines in (old, new)]
        for name, text in zip("ab", texts, strict=True):
            (tmp_path / name).write_bytes(text)
        theirs = subprocess.run(["diff", "-u", "-Lf", "-Lf", "a", "b"], cwd=tmp_path, capture_output=True, text=True)
        assert unified(*texts) == theirs.stdout or texts[0] == texts[1]


def test_a_file_with_every_other_line_changed_is_compared_quickly():
    old = [b"line %d\n" % n for n in range(60_000)]
    new = [b"other " + line if n % 2 else line for n, line in enumerate(old)]
    with stopwatch() as seconds:
        assert unified(b"".join(old), b"".join(new)).count("\n+other") == 30_000
        assert seconds() < 3


def test_large_files_are_compared_quickly_or_summed_up():
    lines = [b'"package-%d": "1.0.0",\n' % n for n in range(100_000)]
    far_apart = [b"first\n", *lines[1:50_000], *lines[50_001:], b"last\n"]
    with stopwatch() as seconds:
        assert [hunk.old_line for hunk in compare(b"".join(lines), b"".join(far_apart))] == [0, 49_997, 99_997]
        grown = b"".join([b"first\n", *lines[:50_000], *(b"new " + line for line in lines[:25_000]), *lines[50_000:-1]])
        assert len(hunks := compare(b"".join(lines), grown)) == 3 and patch(b"".join(lines), hunks, ()) == grown
        shuffled = b"".join(random.Random(1).sample(lines, len(lines)))
        assert unified(b"".join(lines), shuffled).startswith("f is too large to compare, since much")
        assert seconds() < 4
