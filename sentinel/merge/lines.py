"""Which lines two texts have in common, for diffs and merges."""

from collections import defaultdict
from collections.abc import Sequence
from itertools import count

_MOST_PAIRS = 100_000_000  # of an old and a new line. Finding the shortest diff takes a bit for each.
_MOST_EDITS = 20_000  # past _MOST_PAIRS, where the time grows with them


def matching_blocks(before: Sequence[bytes], after: Sequence[bytes]) -> list[tuple[int, int, int]] | None:
    """As difflib gives them: the last is empty, and at the end of both. None where finding them would take long."""
    from rapidfuzz.distance import Indel, Levenshtein  # 6 MiB, which a daemon that only tidies never needs

    numbers = defaultdict[bytes, int](count().__next__)  # it would take lines with one hash for equal
    old, new = ([numbers[line] for line in lines] for lines in (before, after))
    if len(old) * len(new) <= _MOST_PAIRS:
        steps = Indel.opcodes(old, new)
    elif (edits := Levenshtein.distance(old, new, score_cutoff=_MOST_EDITS, score_hint=64)) <= _MOST_EDITS:
        steps = Levenshtein.opcodes(old, new, score_hint=edits)
    else:
        return None
    return [(block.a, block.b, block.size) for block in steps.as_matching_blocks()]
