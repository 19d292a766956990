"""Dropping each operation that has been undone, together with its undo.

Two operations that follow each other in a chain cancel out, unless one that remains lies between them on the same
files. Then both remain, and each is taken back in its turn. Example: of `append a`, `chmod a` and the undo of the
append, all three remain. Without the chmod, none does.

A parent folder is made by the first operation that needs it and pruned by the undo of the last, which may be another.
So each such implied step counts here as an operation of its own, and cancels out by the same rule.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace

from sentinel.engine.execute.steps import Displace, Place, Replace, Rewrite, SlotStep, Step
from sentinel.engine.simulate.effects import Effect
from sentinel.history.operations import Operation, Root, in_order, kept_slots
from sentinel.history.overlaps import Overlaps


def cancel_pairs(operations: Collection[Operation]) -> dict[Operation, list[Step]]:
    """Returns those that remain, oldest first, each with the steps to take back."""
    steps = {operation: operation.all_steps for operation in in_order(operations)}
    if len({operation.root for operation in operations}) == len(operations):  # no chain has two
        return steps

    owners = {folder: owner for owner in steps if not owner.is_implied for folder in implied_folders(owner)}
    steps |= {folder: folder.all_steps for folder in owners}
    sequence = in_order(steps)
    overlaps, stacks = Overlaps(sequence), defaultdict[Root, list[Operation]](list)
    for operation in sequence:
        stack = stacks[operation.root]
        if stack and _are_adjacent(stack[-1], operation, overlaps):
            if operation.is_implied:
                cancels = _folders_cancel(stack[-1], operation, owners)
            else:
                cancels = _forward_slots(stack, operation, steps)
            if cancels:
                overlaps.dropped.update((stack.pop(), operation))
                continue
        stack.append(operation)
        overlaps.add(operation)

    # An implied step that remains goes back with its operation, if that remains too.
    remaining = {operation: steps[operation] for operation in sequence if operation not in overlaps.dropped}
    for folder, owner in owners.items():
        if folder in overlaps.dropped and owner in remaining:
            remaining[owner] = [step for step in remaining[owner] if step is not folder.steps[0]]
        elif owner in remaining:
            del remaining[folder]
    return remaining


def implied_folders(operation: Operation) -> list[Operation]:
    """The parent folders that an operation made or pruned, each as an operation of its own."""
    if len(operation.all_steps) == len(operation.steps):
        return []
    found, steps = [], operation.all_steps
    last = max((at for at, step in enumerate(steps) if not getattr(step, "implied", False)), default=-1)
    for at, step in enumerate(steps):
        if isinstance(step, Place | Displace) and step.implied:
            effect = Effect("mkdir" if isinstance(step, Place) else "delete", step.path, None, "folder", "")
            head = operation.run, operation.record, operation.index, operation.label
            found.append(Operation(*head, effect, [step], [step], offset=at - last))
    return found


def _are_adjacent(first: Operation, second: Operation, overlaps: Overlaps) -> bool:
    """Both are asked, since an undo that followed a move names other paths than its operation."""
    return all(each.order <= first.order for each in overlaps.before(first) | overlaps.before(second))


def _folders_cancel(first: Operation, second: Operation, owners: Mapping[Operation, Operation]) -> bool:
    """A pruned folder has its mode again only if it was remade by the undo of the operation that pruned it."""
    if first.effect.verb == second.effect.verb:
        return False
    return first.effect.verb == "mkdir" or (second in owners and owners[first].root == owners[second].root)


def _forward_slots(stack: Sequence[Operation], second: Operation, steps: dict[Operation, list[Step]]) -> bool:
    """Tell the operations below a pair where their versions are now. Returns False if the pair cannot be dropped.

    Example: a deletion keeps a file in slot 1, an undo brings it back, and the undo of that keeps it in slot 2. Without
    the pair, the deletion has to name slot 2. But after a merge the version is in no slot, and so the pair remains.
    """
    *below, first = stack
    taking, returning = (
        [step for step in steps[each] if isinstance(step, SlotStep) and _moves_a_version(step)]
        for each in (first, second)
    )
    moved = {}
    if not second.was_merged:
        for took, returned in zip(taking, reversed(returning), strict=False):
            if returned.keeps and took.keeps in (None, returned.slot):
                moved[took.slot] = returned.keeps
    needed = kept_slots(step for each in below for step in steps[each])
    if any(step.slot in needed and step.slot not in moved for step in (*taking, *returning)):
        return False
    for each in below:
        steps[each] = [_with_slots(step, moved) for step in steps[each]]
    return True


def _moves_a_version(step: SlotStep) -> bool:
    return not isinstance(step, Rewrite) and not getattr(step, "implied", False)


def _with_slots(step: Step, moved: Mapping[str, str]) -> Step:
    if isinstance(step, Replace) and step.spare in moved:
        return replace(step, spare=moved[step.spare])
    if isinstance(step, SlotStep) and step.keeps in moved:
        return replace(step, slot=moved[step.slot])
    return step
