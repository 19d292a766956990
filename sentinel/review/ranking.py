"""Ordering the odd hunks by a guess at what matters. The guess decides only their order.

A formatter leaves hundreds of hunks that fit no group, and a screen has room for a few. So an edit that changes words
comes first, then one that changes the indentation of a statement, then one that only reorders words. Last comes what
formatters do: brackets, quotes, and the indentation of lines inside brackets. Rare and short edits go before others.
"""

import os
import re
from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from enum import IntEnum
from itertools import accumulate

from sentinel.merge.hunks import Hunk
from sentinel.review.edits import Edit
from sentinel.review.hunk_edits import Placed

_MOST_PLACES = 40
_MOST_READ = 200_000  # characters of one text
_PREFIX_OR_ESCAPE = re.compile(r"""\b[bfru]{1,2}(?=['"])|\\[nrt]""", re.IGNORECASE)  # of a string
_SIGNIFICANT = re.compile(r"""\w+|[^\w\s()\[\]{},;\\'"]""")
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
        continued = _not_statements(hunk)
        ranked = []
        for edit, places in edits:
            if edit in self._repeated:
                rank = Rank.REPEATED
            elif edit.kind == "indentation":
                rank = Rank.INDENTATION if continued.isdisjoint(places) else Rank.LAYOUT
            else:
                rank = Rank.LAYOUT if old == new else self._of_words(edit, changed)
            ranked.append(((rank, self._frequency[edit], len(places)), list(places)))
        ranked.sort()
        first = ranked[0][0]
        unusual = dict.fromkeys(place for order, some in ranked if order[0] == first[0] for place in some)
        if first[0] == Rank.INDENTATION:  # the amounts tell nothing, but a lone line is more telling than a block
            first = Rank.INDENTATION, 0, len(unusual)
        return first, _as_shown(hunk, list(unusual)[:_MOST_PLACES])

    def _of_words(self, edit: Edit, changed: Collection[str]) -> Rank:
        """`changed` are the words of which the hunk has more or fewer than before."""
        old, new = significant(edit.old), significant(edit.new)
        if old == new:
            return Rank.LAYOUT
        before, after = _caseless(" ".join(old)), _caseless(" ".join(new))
        if any(before.replace(*rename) == after for rename in self._renames):
            return Rank.LAYOUT  # a common rename, in another letter case or with other brackets
        return Rank.WORDS if any(word in changed for word in old + new) else Rank.REORDERED


def significant(text: str) -> list[str]:
    """The words and operators, without what formatters change."""
    words = _SIGNIFICANT.findall(_PREFIX_OR_ESCAPE.sub(" ", text[:_MOST_READ]))
    return [word.lower() if word[0].isdigit() else word for word in words]


def _caseless(name: str) -> str:
    return name.replace("_", "").casefold()


def _not_statements(hunk: Hunk) -> set[int]:
    """The places of comments, and of the lines that seem to start inside brackets or after a backslash."""
    inside = set()
    for other_side in (b"+", b"-"):
        places = [place for place, line in enumerate(hunk.lines) if not line.startswith(other_side)]
        code = [_STRING_OR_COMMENT.sub(b"", hunk.lines[place]).rstrip() for place in places]
        opened = (sum(map(line.count, b"([{")) - sum(map(line.count, b")]}")) for line in code)
        depths = list(accumulate(opened, initial=0))
        outermost = min(depths)  # the hunk may start inside some
        for place, depth, before in zip(places, depths, [b"", *code], strict=False):
            if depth > outermost or before.endswith((b"\\", b",")) or hunk.lines[place][1:].lstrip().startswith(b"#"):
                inside.add(place)
    return inside


def _as_shown(hunk: Hunk, places: Sequence[int]) -> list[int]:
    """In a diff as it is shown, a line that lacks its line end is followed by a line that says so."""
    lacking = [place for place, line in enumerate(hunk.lines) if not line.endswith(b"\n")]
    return [place + sum(each < place for each in lacking) for place in places]
