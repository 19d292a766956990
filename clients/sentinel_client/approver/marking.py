"""Finding the words in which a hunk's removed and added lines differ."""

import re
from collections.abc import Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import accumulate, groupby

Span = tuple[int, int]

_WORDS = re.compile(r"\w+|\s+|.")
_MOST_WORDS = 200  # of the part in which two lines differ; a longer one is marked whole
_LONGEST_LINE = 10_000


def text_of(line: str) -> str:
    """Returns a line as it is drawn after its mark. Spans count in this text."""
    return line[1:].expandtabs(4)


class ChangedWords:
    def __init__(self, lines: Sequence[str]) -> None:
        self._lines = lines
        self._partners = _pair_up(lines)

    def of(self, number: int) -> Sequence[Span]:
        if (partner := self._partners.get(number)) is None:
            return ()
        old, new = (text_of(self._lines[each]) for each in sorted((number, partner)))
        return _differences(old, new)[number > partner] if max(len(old), len(new)) <= _LONGEST_LINE else ()


def _pair_up(lines: Sequence[str]) -> dict[int, int]:
    """Each removed line with the added one in the same place of the run that follows, and the other way round."""
    partners: dict[int, int] = {}
    removed: list[int] = []
    numbers = (number for number, line in enumerate(lines) if not line.startswith("\\"))
    for mark, run in groupby(numbers, key=lambda number: lines[number][:1]):
        members = list(run)
        if mark == "+":
            partners |= dict(zip(removed, members, strict=False)) | dict(zip(members, removed, strict=False))
        removed = members if mark == "-" else []
    return partners


@lru_cache(maxsize=256)
def _differences(old: str, new: str) -> tuple[list[Span], list[Span]]:
    """Returns the spans that differ in each line. Lines with little in common get none, as all would be marked."""
    before, after = _WORDS.findall(old), _WORDS.findall(new)
    most = min(len(before), len(after))
    start = next((at for at in range(most) if before[at] != after[at]), most)
    ending = next((at for at in range(most - start) if before[-1 - at] != after[-1 - at]), most - start)
    middles = before[start : len(before) - ending], after[start : len(after) - ending]
    gaps = [(0, len(middles[0]), 0, len(middles[1]))]
    if max(map(len, middles)) <= _MOST_WORDS:
        gaps = [
            step[1:] for step in SequenceMatcher(None, *middles, autojunk=False).get_opcodes() if step[0] != "equal"
        ]
    old_at, new_at = (list(accumulate(map(len, words), initial=0))[start:] for words in (before, after))
    gone, come = [(old_at[a], old_at[b]) for a, b, _, _ in gaps], [(new_at[c], new_at[d]) for _, _, c, d in gaps]
    kept = len(old.lstrip()) - sum(end - begin for begin, end in gone)
    return (gone, come) if 4 * kept >= min(len(old.lstrip()), len(new.lstrip())) else ([], [])
