"""The three-way merge of permission bits."""

import stat

_CLASSES = (stat.S_IRWXU, stat.S_IRWXG, stat.S_IRWXO)


def merge_modes(base: int, ours: int, theirs: int) -> int:
    """Each bit follows the side that changed it, but a side that narrowed the mode is not overruled.

    Where one side took a right away from the owner, the group or others, the other side gives that class no new one.
    Example: a file was 644, you made it 600, and a command made it 755. The result is 700.
    """
    merged = base ^ ((base ^ ours) | (base ^ theirs))
    for rights in _CLASSES:
        for side in (ours, theirs):
            if base & ~side & rights:
                merged &= side | ~rights
    return merged
