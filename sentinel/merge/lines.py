"""Which lines two texts have in common, for diffs and merges."""

from collections import defaultdict
from collections.abc import Hashable, Sequence
from itertools import count

_MOST_PAIRS = 100_000_000  # of an old and a new line. Finding the shortest diff takes a bit for each.
_MOST_EDITS = 20_000  # past _MOST_PAIRS, where the time grows with them

Block = tuple[int, int, int]  # where it starts in the old lines, where in the new ones, and its length


def matching_blocks(before: Sequence[Hashable], after: Sequence[Hashable]) -> list[Block] | None:
    """Returns the runs of lines that both have, in order, or None if finding them would take long.

    As in difflib, the last block is empty and stands at the end of both.
    """
    numbers = defaultdict[Hashable, int](count().__next__)  # rapidfuzz would take lines with one hash for equal
    old, new = ([numbers[line] for line in lines] for lines in (before, after))
    if len(old) * len(new) <= _MOST_PAIRS:
        return _search(old, new)

    # A line that only one side has can match nothing. Without those, there is often little left to compare.
    shared = set(old).intersection(new)
    old_places, new_places = ([at for at, line in enumerate(lines) if line in shared] for lines in (old, new))
    found = _search([old[at] for at in old_places], [new[at] for at in new_places])
    if found is None:
        return None
    blocks: list[Block] = []
    for old_start, new_start, size in found:
        for offset in range(size):
            _extend(blocks, old_places[old_start + offset], new_places[new_start + offset])
    return [*blocks, (len(old), len(new), 0)]


def _search(old: list[int], new: list[int]) -> list[Block] | None:
    from rapidfuzz.distance import Indel, Levenshtein  # 6 MiB, which a daemon that only tidies never needs

    if len(old) * len(new) <= _MOST_PAIRS:
        steps = Indel.opcodes(old, new)
    elif (edits := Levenshtein.distance(old, new, score_cutoff=_MOST_EDITS, score_hint=64)) <= _MOST_EDITS:
        steps = Levenshtein.opcodes(old, new, score_hint=edits)
    else:
        return None
    return [(block.a, block.b, block.size) for block in steps.as_matching_blocks()]


def _extend(blocks: list[Block], old_at: int, new_at: int) -> None:
    """Adds one matching line, to the last block if it follows that on both sides."""
    if blocks:
        old_start, new_start, size = blocks[-1]
        if (old_start + size, new_start + size) == (old_at, new_at):
            blocks[-1] = old_start, new_start, size + 1
            return
    blocks.append((old_at, new_at, 1))
