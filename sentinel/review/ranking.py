"""Ordering the odd hunks by a guess at what matters. The guess decides only their order.

A formatter leaves hundreds of hunks that fit no group, and a screen has room for a few. So an edit that changes words
comes first, then one that puts a statement in another block, then one that only reorders words. Last comes what
formatters do: spare brackets, quotes, and all other indentation. Rare and short edits go before others.
"""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from enum import IntEnum
from itertools import accumulate

from sentinel.merge.hunks import Hunk
from sentinel.review.edits import COMMENT_ENDS, MOVED, PUNCTUATION, Edit, Text
from sentinel.review.hunk_edits import Placed

_MOST_PLACES = 40
_MOST_READ = 200_000  # characters of one text
_LAYOUT = PUNCTUATION | {"'", '"', ""}
# What formatters spell in several ways, and one way to spell it
_SPELLINGS = [
    (re.compile(r"""\b[uU](?=['"])|"{3}|'{3}"""), " "),
    (re.compile(r"""\bbr(?=['"])"""), "rb"),
    (re.compile(r"""(?<=['"])(\s+)f(?=['"])"""), r"\1"),  # the later parts of a string, which may be joined
    (re.compile(r"\\([nrt])"), r"<\1>"),  # so that a joined part does not run into the escape
    (re.compile(r"(?<![\w.])(\d+)\.0*(?![\w.])"), r"\1.0"),
    (re.compile(r"(?<![\w.])0?(\.\d*[1-9])0*\b"), r"0\1"),
]
_PROSE = re.compile(
    rb"""''"|(?:\b(?!(?:and|as|else|for|if|in|is|not|or) )[A-Za-z]+ ){3}"""
)  # or the end of a docstring
_STRING_OR_COMMENT = re.compile(rb""""[^"]{0,200}"|'[^']{0,200}'|#.*""")


class Rank(IntEnum):
    WORDS = 0
    NO_DIFF = 1  # a change of mode, or a binary file
    INDENTATION = 2
    REORDERED = 3
    LAYOUT = 4
    REPEATED = 5


Order = tuple[Rank, int, int]  # then how often the plan makes that edit, and in how many lines it lies


class Ranking:
    def __init__(self, frequency: Mapping[Edit, int], repeated: Collection[Edit], renames: Sequence[Edit]) -> None:
        self._frequency = frequency
        self._repeated = repeated
        self._renames = [(_caseless(rename.old), _caseless(rename.new)) for rename in renames]

    def of(self, hunk: Hunk, edits: Sequence[Placed]) -> tuple[Order, list[int]]:
        """Returns the order of the hunk's most unusual edit, and the places of the lines of that rank."""
        old, new = (significant(os.fsdecode(hunk.text_without(mark))) for mark in (b"+", b"-"))
        changed = (Counter(old) - Counter(new)) + (Counter(new) - Counter(old))
        old_steps, new_steps = (_block_steps(hunk, mark) for mark in (b"+", b"-"))
        ranked = []
        for edit, places in edits:
            if edit in self._repeated:
                rank = Rank.REPEATED
            elif edit.kind == "indentation":
                before, after = old_steps.get(places[0]), new_steps.get(places[-1])
                rank = Rank.LAYOUT if before is None or after is None or before == after else Rank.INDENTATION
            elif edit == COMMENT_ENDS:
                rank = Rank.WORDS
            elif edit == MOVED:
                rank = Rank.REORDERED
            else:
                rank = Rank.LAYOUT if old == new else self._of_words(edit, changed)
            ranked.append(((rank, self._frequency[edit], len(places)), list(places)))
        ranked.sort()
        first = ranked[0][0]
        unusual = list(dict.fromkeys(place for order, some in ranked if order[0] == first[0] for place in some))
        if first[0] == Rank.WORDS and len(unusual) > 2 and {b"+", b"-"} <= {line[:1] for line in hunk.lines}:
            unusual = _telling_first(hunk, unusual, changed)
        if first[0] == Rank.INDENTATION:  # the amounts tell nothing, but a lone line is more telling than a block
            first = Rank.INDENTATION, 0, len(unusual)
        return first, _as_shown(hunk, unusual[:_MOST_PLACES])

    def _of_words(self, edit: Edit, changed: Collection[str]) -> Rank:
        """`changed` are the words of which the hunk has more or fewer than before."""
        if edit.role:
            return Rank.WORDS if any(word.startswith(edit.role) for word in changed) else Rank.REORDERED
        old, new = significant(edit.old), significant(edit.new)
        if old == new:
            return Rank.LAYOUT
        before, after = _caseless(" ".join(old)), _caseless(" ".join(new))
        if any(before.replace(*rename) == after for rename in self._renames):
            return Rank.LAYOUT  # a common rename, in another letter case or with other brackets
        return Rank.WORDS if any(word in changed for word in old + new) else Rank.REORDERED


def significant(text: str) -> list[str]:
    """The words, the operators and the punctuation that has a role, without what formatters change."""
    text = text[:_MOST_READ]
    for pattern, plain in _SPELLINGS:
        text = pattern.sub(plain, text)
    parsed = Text(text)
    words = (parsed.role(at) + word for at, word in enumerate(parsed.words))
    return [word.lower() if word[0].isdigit() else word for word in words if word not in _LAYOUT]


def _telling_first(hunk: Hunk, places: Iterable[int], changed: Collection[str]) -> list[int]:
    """The lines with the most of the changed words. Where words were aligned badly, many other lines seem changed."""

    def hits(place: int) -> int:
        return sum(word in changed for word in set(significant(os.fsdecode(hunk.lines[place][1:]))))

    return sorted(places, key=lambda place: -max(hits(place), 1))


def _caseless(name: str) -> str:
    return name.replace("_", "").casefold()


def _block_steps(hunk: Hunk, other_side: bytes) -> dict[int, int]:
    """For each statement of one side: 1 if it begins a block, or else minus the number of blocks that end before it."""
    steps, open_blocks = {}, list[int]()
    for place in _statements(hunk, other_side):
        line, step = hunk.lines[place][1:], 0
        indentation = len(line) - len(line.lstrip())
        while open_blocks and open_blocks[-1] > indentation:
            open_blocks.pop()
            step -= 1
        if not open_blocks or open_blocks[-1] < indentation:
            step = step or int(bool(open_blocks))
            open_blocks.append(indentation)
        steps[place] = step
    return steps


def _statements(hunk: Hunk, other_side: bytes) -> Iterator[int]:
    """Yields the places of the lines that seem to be neither comments nor prose, nor to continue another line."""
    places = [place for place, line in enumerate(hunk.lines) if not line.startswith(other_side)]
    code = [_STRING_OR_COMMENT.sub(b"''", hunk.lines[place][1:]).rstrip() for place in places]
    opened = (sum(map(line.count, b"([{")) - sum(map(line.count, b")]}")) for line in code)
    depths = list(accumulate(opened, initial=0))
    outermost = min(depths)  # the hunk may start inside some
    for place, depth, line, before in zip(places, depths, code, [b"", *code], strict=False):
        is_continued = depth > outermost or before.endswith((b"\\", b","))
        if not is_continued and line.lstrip()[:1] not in b"'.?:" and not _PROSE.search(line):
            yield place


def _as_shown(hunk: Hunk, places: Sequence[int]) -> list[int]:
    """In a diff as it is shown, a line that lacks its line end is followed by a line that says so."""
    lacking = [place for place, line in enumerate(hunk.lines) if not line.endswith(b"\n")]
    return [place + sum(each < place for each in lacking) for place in places]
