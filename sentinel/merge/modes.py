"""The three-way merge of permission bits."""

import stat

_CLASSES = (stat.S_IRWXU, stat.S_IRWXG, stat.S_IRWXO)
ANY_MODE = 0o7777


def merge_modes(base: int, ours: int, theirs: int) -> int:
    """Each bit follows the side that changed it, but a side that narrowed the mode is not overruled.

    Example: a file was 644, you made it 600, and a command made it 755. The result is 700.
    """
    merged = base ^ ((base ^ ours) | (base ^ theirs))
    return merged & widest_mode(base, ours) & widest_mode(base, theirs)


def widest_mode(base: int, side: int) -> int:
    """Where a side took a right away from the owner, the group or others, that class gets no more than it left them."""
    widest = ANY_MODE
    for rights in _CLASSES:
        if base & ~side & rights:
            widest &= side | ~rights
    return widest


def mode_after_undo(before: int, after: int, now: int) -> int:
    """Take back a change of mode. If the mode has been set since, the group and others get no more than they have now.

    Example: a plan made a file 755 that was 644, and you then made it 700. The result is 600.
    """
    if now == after:
        return before
    return merge_modes(after, now, before) & (now | stat.S_IRWXU)
