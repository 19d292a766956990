"""What becomes of an operation that cannot be taken back: it is left out and named, or the whole undo is refused.

An undo of one plan is refused by anything but a cache. An undo of several, or with `merge`, leaves an operation out
where nothing is lost by that.
"""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from sentinel.engine.execute.steps import Chmod, Place, Step
from sentinel.engine.simulate.reversal import Gone, LaterWork, Unlinked, is_in_cache
from sentinel.engine.simulate.simulation import Simulation
from sentinel.engine.volumes import self_and_parents
from sentinel.git.folders import LINKED, holder_of, part_of
from sentinel.history import choosing, reach
from sentinel.history.blame import Blame
from sentinel.history.inverting import Inversion
from sentinel.history.operations import Operation, is_undone
from sentinel.history.undo import BEHIND, UndoPlan
from sentinel.protocol.errors import Conflict, SentinelError
from sentinel.protocol.messages import Problem
from sentinel.protocol.text import and_more, short_id, show_path
from sentinel.review import quoting
from sentinel.store.records import Caller, Record

_IRREVERSIBLE = "Left out, as it was irreversible"
_CACHE = "Left out, as it is a cache"


class LeftOut(Exception):
    """The plan has to be worked out again without these operations. Each has its remark for the briefing."""

    def __init__(self, reasons: dict[Operation, str]) -> None:
        super().__init__()
        self.reasons = reasons


def check_history(plan: UndoPlan) -> dict[Operation, list[Step]]:
    """Deal with the obstacles that history alone shows. Returns the operations whose versions have been purged."""
    held = reach.held_by_undos(plan.store)
    if stuck := {each: reach.resolve_first(held[each.root[0]]) for each in plan.steps if each.root[0] in held}:
        raise refusal(Conflict, plan, stuck)
    if not plan.asked.merge and (covered := plan.covered()):
        raise refusal(Conflict, plan, {earlier: _covered_by(later, earlier) for earlier, later in covered.items()})

    purged = reach.purged(plan.store, plan.steps)
    reasons = {each: _CACHE for each in purged if is_in_cache(each.path)}
    lost = {each: f"{why}; --except leaves it out" for each, why in purged.items() if each not in reasons}
    if not plan.asked.is_single:
        reasons |= dict.fromkeys(lost, "Cannot come back, as that version was purged")
        reasons |= {each: _IRREVERSIBLE for each in plan.impossible if each.steps}
    elif lost:
        raise refusal(Conflict, plan, lost)
    steps = {operation: plan.steps[operation] for operation in purged}
    if reasons:
        plan.leave_out(reasons)
    return steps


def check_numbered(plan: UndoPlan, record: Record, chosen: Sequence[Operation]) -> None:
    """An operation that was named by its number is undone or refused. `chosen` includes git's own."""
    by_index, problems = {operation.index: operation for operation in chosen}, {}
    for index in choosing.numbers(plan.asked.only) - choosing.numbers(plan.asked.exclude):
        path = show_path(record.body.effects[index].path)
        if record.outcome.statuses[index] != "done":
            problems[index] = f"{path} was not changed"
        elif (operation := by_index.get(index)) in plan.impossible:
            problems[index] = f"{path} {plan.impossible[operation]}"
        elif operation and is_undone(operation, plan.chains[operation.root]):
            problems[index] = f"{path} has already been undone"
    if problems:
        raise Conflict.about(problems)


def check_simulation(plan: UndoPlan, inversion: Inversion, simulation: Simulation, caller: Caller) -> None:
    """Deal with the obstacles that the files show. Raises Conflict or LeftOut if there are any."""
    blame = Blame(plan.staying, confined=bool(caller.claw_id))
    left_out, problems, blocked = {}, {}, set[int]()
    for index, operation in inversion.operations.items():
        why, obstacle = simulation.conflicts.get(index), simulation.reversal.obstacles.get(index)
        if operation in inversion.replaced:
            path = inversion.requests[index].fields["path"]
            obstacle = Gone(f"{show_path(path)} is no longer the same {operation.effect.kind}", path)
            why = obstacle.message
        moved_from = None if plan.asked.merge else inversion.moved.get(operation)

        if operation.is_implied:
            exists = index in simulation.effects and simulation.effects[index].exists
            if why or exists or index in simulation.forbidden:
                left_out[operation] = ""
        elif not blocked.isdisjoint(inversion.requests[index].fields.get("needs", ())):  # it would say nothing new
            blocked.add(index)
        elif why and (remark := _why_it_may_stay(plan, operation, obstacle, has_moved=bool(moved_from))):
            left_out[operation] = remark
        elif moved_from and (_would_take_another(operation, moved_from) or (why and _is_absence(obstacle))):
            blocked.add(index)
            why = f"{show_path(moved_from)} has been moved since{blame.mover(moved_from, operation)}"
            problems[operation] = _with_ways_on(plan, why, "follows the move")
        elif why and not plan.asked.is_single and _is_in_a_deleted_repository(operation.path):
            blocked.add(index)
            problems[operation] = f"the repository of {show_path(operation.path)} is gone; undo its deletion first"
        elif why:
            blocked.add(index)
            why, merging = _explain(operation, why, obstacle, blame, caller)
            problems[operation] = _with_ways_on(plan, why, "follows the move" if moved_from else merging)
    if problems and not simulation.forbidden:  # the gate's refusal comes first, and tells nothing of the files
        raise refusal(Conflict, plan, problems)
    if left_out:
        raise LeftOut(left_out)


def _why_it_may_stay(
    plan: UndoPlan, operation: Operation, obstacle: LaterWork | None, *, has_moved: bool
) -> str | None:
    """The briefing's remark if a failed operation may be left out, or None if it refuses the undo.

    It may where nothing is lost: it is a cache, its file has gone anyway, or it made a folder that is now in use.
    """
    if all(map(is_in_cache, operation.paths)):
        return _CACHE
    if plan.asked.is_single and not plan.asked.merge:
        return None
    only_made = not has_moved and all(isinstance(step, Place) for step in operation.steps)
    if isinstance(obstacle, Gone) and (only_made or plan.asked.merge):
        return "Left out, as it is no longer there"
    if obstacle and only_made and operation.effect.verb == "mkdir":
        return "Left as it is, being still in use"
    return BEHIND if operation in plan.behind_left_out else None


def _would_take_another(operation: Operation, moved_from: str) -> bool:
    """Whether its undo could act on another file that has taken the name. Moves and chmods have no seal to check."""
    if operation.moves:
        return moved_from == operation.moves[-1].destination
    return any(isinstance(step, Chmod) for step in operation.steps)


def _is_in_a_deleted_repository(path: str) -> bool:
    """Its files go back as plain ones, so git cannot merge around what was done there since."""
    holder = holder_of(path)
    return holder is not None and part_of(holder[1]) in LINKED and not os.path.lexists(holder[0])


def _is_absence(obstacle: LaterWork | None) -> bool:
    return obstacle is None or isinstance(obstacle, Gone)


def _explain(
    operation: Operation, why: str, obstacle: LaterWork | None, blame: Blame, caller: Caller
) -> tuple[str, str | None]:
    """Returns what is in the way and whose it is, and what `--merge` would do about it."""
    if obstacle is None:
        return why, None
    if isinstance(obstacle, Gone):
        return f"{why}{blame.remover(obstacle.path, operation)}", "passes over it"
    why = f"{obstacle.complaint}{blame.whose(obstacle.path, operation)}"
    if obstacle.detail:
        why += f"; {obstacle.detail}"
    if obstacle.lines and caller.proposer == "person":
        why += f" ({obstacle.lines})"
    if isinstance(obstacle, Unlinked):
        return why, "takes it back under this name alone"
    can_merge = operation.is_mergeable or all(isinstance(step, Chmod) for step in operation.steps)
    return why, "takes the change out around it" if can_merge else None


def _with_ways_on(plan: UndoPlan, why: str, merging: str | None) -> str:
    merge = f"--merge {merging}, " if merging and not plan.asked.merge else ""
    return f"{why}; {merge}--except leaves it as it is"


def _covered_by(later: Operation, earlier: Operation) -> str:
    takes_away = later.effect.verb in ("move", "delete")
    if takes_away and any(later.effect.path in self_and_parents(path) for path in earlier.paths):
        what = f"{show_path(later.effect.path)} was taken away"
    else:
        what = f"{show_path(later.path)} holds later work"
    return f"{what} by operation {later.index}; undo that one too, or go around it with --merge"


def refusal(kind: type[SentinelError], plan: UndoPlan, problems: Mapping[Operation, str]) -> SentinelError:
    """Build the error. It numbers the operations as the proposals that ran did, since the caller knows only those."""
    if plan.asked.is_single:
        return kind.about({plan.first.get(each.root, each).index: why for each, why in problems.items()})
    listed = [
        Problem(index=operation.index, message=f"in proposal {short_id(operation.run.id)}, {why}")
        for operation, why in problems.items()
    ]
    more = f" ({and_more(len(listed) - 1)})" if len(listed) > 1 else ""
    return kind(f"target {listed[0]['index']}: {listed[0]['message']}{more}", listed)


def remarks(plan: UndoPlan) -> Iterator[str]:
    """What the briefing says of the operations that are left out."""
    reasons = dict(plan.left_out)
    for operation in plan.impossible:
        if operation.label.by_claw:
            reasons[operation] = "Left out, as the Claw did it itself"
        elif operation.label.irreversible and not operation.record.is_purge:
            reasons[operation] = _IRREVERSIBLE
    paths: dict[str, list[str]] = defaultdict(list)
    for operation, reason in reasons.items():
        if not operation.is_implied:
            paths[reason].append(operation.path)
    for reason, some in paths.items():
        yield f"{reason}: {quoting.some_paths(some)}"
