"""Which operations an undo takes back, in which order, and which of them it has had to leave out."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from sentinel.engine.execute.steps import Step
from sentinel.history.cancelling import cancel_pairs, implied_folders
from sentinel.history.operations import History, Operation, Root, in_order, is_undone
from sentinel.history.overlaps import Overlaps
from sentinel.merge.entries import with_ancestors
from sentinel.protocol import params

BEHIND = "Left out, as a later change of it stays"


class UndoPlan:
    """The operations that an undo takes back, and those around them that stay.

    A chosen operation is taken back together with the later ones of its chain. So if it has already been undone, the
    two cancel out, and if it has been undone and done again, only one of the three remains.
    """

    def __init__(
        self,
        history: History,
        asked: params.Undo,
        chosen: Sequence[Operation],
        of_git: Collection[Operation],
        only_claw: str | None,
    ) -> None:
        """`of_git` are the operations that `repositories` takes back. With `only_claw`, other Claws are ignored."""
        self.asked, self.store = asked, history.store
        self.chains = history.chains({operation.run.id for operation in chosen})
        self.impossible = {operation: why for operation in chosen if (why := _why_impossible(operation))}
        self.first = {each.root: each for each in reversed(chosen) if each not in self.impossible}  # by chain
        taken = {each for root, first in self.first.items() for each in self.chains[root] if each.order >= first.order}

        self.steps: dict[Operation, list[Step]] = dict(reversed(self._remaining(taken).items()))  # newest first
        self.left_out: dict[Operation, str] = {}  # each with what the briefing says of it
        self.behind_left_out: set[Operation] = set()  # these may be left out too, if they cannot be taken back
        self.related = in_order(_related(history, taken, only_claw).difference(of_git))
        self.staying = [operation for operation in self.related if operation not in taken]

    def _remaining(self, taken: set[Operation]) -> dict[Operation, list[Step]]:
        """The operations that do not cancel out, oldest first.

        An undo by time removes every parent folder that was made since. An undo by id removes only those above the
        operations that it takes back.
        """
        if self.asked.since:
            return cancel_pairs(taken)
        remaining = cancel_pairs([*taken, *self._folders_of_undone()])
        paths = (path for operation in remaining if not operation.is_implied for path in operation.paths)
        concerned = with_ancestors(paths)
        return {each: steps for each, steps in remaining.items() if not each.is_implied or each.path in concerned}

    def _folders_of_undone(self) -> Iterator[Operation]:
        """When a plan is undone piece by piece, a parent folder that it made goes with the last piece in it."""
        named = set(self.asked.named)
        for root, chain in self.chains.items():
            for operation in chain:
                if operation.run.id in named and root not in self.first and is_undone(operation, chain):
                    yield from (folder for folder in implied_folders(operation) if folder.effect.verb == "mkdir")

    def rests_on(self) -> dict[Operation, set[Operation]]:
        """For each operation, the nearest earlier ones that must wait until it has been taken back."""
        found = _earlier(self.steps)
        previous: dict[Root, Operation] = {}
        for operation in reversed(self.steps):
            if operation.root in previous:
                found[operation].add(previous[operation.root])
            previous[operation.root] = operation
        return found

    def covered(self) -> dict[Operation, Operation]:
        """Find the operations that were chosen without a later one of the same plan that rests on them.

        Returns each with that later one. Example: a plan wrote `a` and then moved it, and only the write is chosen.
        """
        runs = {operation.run for operation in self.steps}
        staying = {each for each in self.staying if each.run in runs and not is_undone(each, self.chains[each.root])}
        if not staying:
            return {}
        overlaps, found = Overlaps([*self.steps, *staying]), dict[Operation, Operation]()
        for operation in in_order([*self.steps, *staying]):
            if operation in staying:
                for earlier in overlaps.before(operation):
                    if earlier.run == operation.run:
                        found.setdefault(earlier, operation)
            elif not operation.is_implied:
                overlaps.add(operation)
        return found

    def leave_out(self, reasons: Mapping[Operation, str]) -> None:
        """Remove these operations, and the rest of their chains, from the plan.

        The earlier operations that they rest on stay in, and may still succeed. But if a move is left out, so is all
        that it rests on, because those paths may name other files by now.
        """
        self.steps = {each: steps for each, steps in self.steps.items() if not (each.is_implied and each in reasons)}
        self.left_out |= {operation: why for operation, why in reasons.items() if not operation.is_implied}
        earlier = _earlier({*self.steps, *(each for each in reasons if not each.is_implied)})
        behind_a_move = {operation for operation in reasons if operation.moves}
        for operation in reversed(earlier):
            if operation in behind_a_move:
                behind_a_move |= earlier[operation]
                self.left_out.setdefault(operation, BEHIND)
            if operation in self.left_out or operation in self.behind_left_out:
                self.behind_left_out |= earlier[operation]
        roots = {operation.root for operation in self.left_out}
        self.steps = {operation: steps for operation, steps in self.steps.items() if operation.root not in roots}


def _why_impossible(operation: Operation) -> str | None:
    if operation.label.by_claw:
        return "was the Claw's own operation, which Sentinel cannot undo"
    if operation.label.irreversible:
        return "was changed irreversibly"
    return None if operation.steps else "was not changed"


def _related(history: History, taken: set[Operation], only_claw: str | None) -> set[Operation]:
    """All operations of the runs that `taken` belong to, and of later runs that may have changed the same files."""
    own = {operation.run for operation in taken}
    if not own:
        return set()
    since = history.store.runs.after(min(run.turn for run in own) - 1)
    later = [run for run in since if run in own or only_claw in (None, run.claw_id)]
    found = set(history.of(own))
    if any(operation.linked for operation in taken):  # any path may be another name of such a file
        found.update(history.of(later))
    elif len(later) > len(own):
        found.update(history.concerning((path for operation in taken for path in operation.paths), later))
    return found


def _earlier(operations: Collection[Operation]) -> dict[Operation, set[Operation]]:
    """Map each operation, oldest first, to the nearest earlier ones that changed the same files."""
    overlaps, found = Overlaps(operations), {}
    for operation in in_order(operations):
        found[operation] = overlaps.before(operation)
        overlaps.add(operation)
    return found
