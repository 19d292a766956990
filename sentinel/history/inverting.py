"""Writing the engine's request for each operation that an undo takes back.

A request holds the operation's own steps. They are restated where the world has moved on in a way that is no later
work: an entry has another name, a version has been purged, or an undo has given a file the present time.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from sentinel.engine.actions import merging
from sentinel.engine.actions.catalog import DEFINITIONS
from sentinel.engine.actions.undo import Undo
from sentinel.engine.execute.steps import (
    Chmod,
    Displace,
    Exchange,
    Link,
    Move,
    Place,
    Replace,
    Rewrite,
    Step,
    Swap,
    Touch,
    dump_step,
)
from sentinel.engine.seals import Seal, content_seal, outgoing_seal
from sentinel.engine.simulate.effects import Request
from sentinel.engine.simulate.simulation import MAY_APPEAR
from sentinel.history.names import Names
from sentinel.history.operations import Operation, are_opposite, in_order
from sentinel.history.past import Past
from sentinel.history.repositories import GitsPart
from sentinel.history.undo import UndoPlan
from sentinel.history.written import Written


class Inversion:
    """The engine's requests for an UndoPlan. The list begins with git's."""

    def __init__(self, plan: UndoPlan, git: GitsPart, purged: Mapping[Operation, list[Step]]) -> None:
        self.requests = list(git.requests)
        self.operations: dict[int, Operation] = {}  # by the index of its request
        self.moved: dict[Operation, str] = {}  # by operations that stay; each with the path at which it is no longer
        self.replaced: set[Operation] = set()  # they set the mode of an entry that an operation which stays took away

        self._plan, self._written = plan, Written(plan.store)
        self._seals = _seals_past_purges(plan.steps, purged) | _seals_as_found(plan, git.refreshed)
        self._touches = _implied_touches(plan.related)
        self._coalesced_left: dict[Operation, int] = {}  # by the first of a group: how many no request has yet passed
        self._in_chain = Counter(operation.root for operation in plan.steps)

        names, rests_on = self._follow_moves(), plan.rests_on()
        generations = {root: chain[-1].label.generation for root, chain in plan.chains.items() if chain}
        needs: dict[Operation, list[int]] = defaultdict(list)
        removals = in_order(git.removals)
        for operation in plan.steps:
            while removals and removals[-1].order > operation.order:
                self.requests.append(_deletion(git.removals[removals.pop()]))
            self.operations[index := len(self.requests)] = operation
            if operation.is_implied:
                self.requests.append(_folder_request(operation))
                continue
            fields = self._invert(operation, names.get(operation, {}) if plan.asked.merge else {})
            generations[operation.root] += 1
            fields["chain"] = (*operation.root, generations[operation.root])
            if operation in needs:
                fields["needs"] = needs.pop(operation)
            for earlier in rests_on[operation]:
                needs[earlier].append(index)
            self.requests.append(Request(fields))
        self.requests += (_deletion(git.removals[each]) for each in reversed(removals))

    def _follow_moves(self) -> dict[Operation, dict[str, str]]:
        """For each operation, the paths that have other names when its turn comes. Sets `moved` and `replaced`."""
        plan = self._plan
        chmods = {each for each in plan.steps if each.only_sets_attributes and _has(each, Chmod)}
        if not any(chmods or operation.moves for operation in plan.staying):
            return {}
        last = {operation.root: operation for operation in plan.related}
        in_effect = {operation for operation in plan.staying if not are_opposite(operation, last[operation.root])}
        names, found = Names(plan.related), {}
        for operation in plan.steps:
            if not operation.is_implied and (renamed := names.take_back(operation)):
                found[operation], self.moved[operation] = renamed, next(iter(renamed))
            if operation in chmods and not in_effect.isdisjoint(names.displacers(operation)):
                self.replaced.add(operation)
        return found

    def _invert(self, operation: Operation, names: Mapping[str, str]) -> Undo:
        plan, fields = self._plan, _outline(operation, names)
        source, steps = operation, plan.steps[operation]
        if plan.asked.merge:
            chain = plan.chains[operation.root]
            if self._in_chain[operation.root] == 1:
                source = self._written.best_to_merge(operation, chain)
            if source is not operation:
                steps, names = source.all_steps, {source.path: fields["path"]}
            fields["merge"] = self._merge_base(source, chain)
        if plan.asked.touch:
            fields["touch"] = True
        for step in steps:
            if not (isinstance(step, Link | Touch) and step.implied):
                fields["steps"].append(dump_step(_renamed(self._resealed(step), names)))
            if isinstance(step, Rewrite) and step.mode_before is not None and source.effect.mode is not None:
                # A Rewrite does not record the mode that it gave, and a later chmod can be told only by that.
                chmod = Chmod(step.op, step.volume, step.path, step.mode_before, source.effect.mode, implied=True)
                fields["steps"].append(dump_step(_renamed(chmod, names)))
        return fields

    def _merge_base(self, operation: Operation, chain: Sequence[Operation]) -> merging.Base:
        text = self._written.by(operation, chain)
        base = merging.Base(text=list(text) if text else None, is_append=chain[0].effect.verb == "append")
        if (group := operation.coalesced) and _has(operation, Swap, Place, Rewrite):
            end = start = self._coalesced_left.get(group[0][0], len(group))
            while start and group[start - 1][0].index > operation.index:
                start -= 1
            self._coalesced_left[group[0][0]] = start
            base["coalesced"] = [dump_step(step) for _, step in reversed(group[start:end])]
        return base

    def _resealed(self, step: Step) -> Step:
        if not isinstance(step, Exchange | Replace | Place):
            return step
        seal = self._seals.get(id(step)) or step.own_seal or step.seal
        if self._touches:
            seal = {suffix: self._after_touches(step.path + suffix, stamp) for suffix, stamp in seal.items()}
        return step if seal is step.seal else replace(step, seal=seal, own_seal=None)

    def _after_touches(self, path: str, stamp: str) -> str:
        """A file that was not hashed is sealed by its size and mtime."""
        size, _, mtime = stamp.partition(" ")
        if not (size.isdigit() and mtime):
            return stamp
        for before, after in self._touches.get(path, ()):
            if mtime == str(before):
                mtime = str(after)
        return f"{size} {mtime}"


def _has(operation: Operation, *kinds: type[Step]) -> bool:
    return any(isinstance(step, kinds) for step in operation.steps)


def _outline(operation: Operation, names: Mapping[str, str]) -> Undo:
    """The request for an operation, with the fields that the briefing shows, and no steps yet."""
    effect = operation.effect
    verb = "delete" if effect.kind == MAY_APPEAR and _has(operation, Place) else DEFINITIONS[effect.verb].undone_by
    fields = Undo(
        action="undo",
        verb="revert" if verb == "delete" and effect.replaces else verb,
        path=names.get(operation.path, operation.path),
        kind="file" if effect.kind == MAY_APPEAR else effect.kind,
        inside=effect.inside,
        steps=[],
    )
    if verb == "move":
        fields["destination"] = names.get(effect.path, effect.path)
    return fields


def _deletion(path: str) -> Request[Any]:
    return Request({"action": "delete", "path": path})


def _folder_request(folder: Operation) -> Request[Any]:
    """The request that removes or remakes a parent folder by itself. It continues no chain."""
    step = folder.steps[0]
    if isinstance(step, Displace):
        mode = {} if step.mode is None else {"mode": f"{step.mode:04o}"}
        xattrs = {"xattrs": step.xattrs} if step.xattrs else {}
        return Request({"action": "mkdir", "path": step.path, **mode, **xattrs})
    assert isinstance(step, Place)
    fields = _outline(folder, {})
    fields["steps"].append(dump_step(replace(step, seal={"": "folder"}, implied=False)))
    return Request(fields)


def _renamed(step: Step, names: Mapping[str, str]) -> Step:
    if isinstance(step, Move) and step.destination in names:
        step = replace(step, destination=names[step.destination])
    return replace(step, path=names[step.path]) if step.path in names else step


def _implied_touches(operations: Sequence[Operation]) -> dict[str, list[tuple[int | None, int]]]:
    """By path, in order: the times from and to which an undo has renewed a file."""
    touches = defaultdict(list)
    for operation in operations:
        for step in operation.all_steps:
            if isinstance(step, Touch) and step.implied:
                touches[step.path].append((step.before, step.after))
    return touches


def _seals_as_found(plan: UndoPlan, operations: Collection[Operation]) -> dict[int, Seal]:
    """Seal what these operations wrote as the undo will find it. Returns the seals by `id(step)`."""
    if not operations:
        return {}
    past, found = Past(plan.store), {}
    for operation, steps in plan.steps.items():
        for step in reversed(steps):
            if operation in operations and (node := past.at(step.path)):
                found[id(step)] = outgoing_seal(node) if node.listing else content_seal(node)
            past.reverse(operation, step)
    return found


def _seals_past_purges(
    steps: Mapping[Operation, list[Step]], purged: Mapping[Operation, list[Step]]
) -> dict[int, Seal]:
    """Let an undo pass over a purged version. Returns the seals to use in place of some steps' own, by `id(step)`.

    Example: plans wrote 1 over 0, and 2 over 1, and 1 was purged. Then 0 comes back if the file still holds 2.
    """
    if not purged:
        return {}
    seals: dict[int, Seal] = {}
    present: dict[str, Seal] = {}  # by path
    for operation in reversed(in_order({*steps, *purged})):
        for step in reversed(purged.get(operation) or steps[operation]):
            if operation in purged:
                if isinstance(step, Swap | Rewrite):
                    present.setdefault(step.path, getattr(step, "own_seal", None) or step.seal)
            elif isinstance(step, Move) and step.destination in present:
                present[step.path] = present.pop(step.destination)
            elif isinstance(step, Exchange | Replace | Place) and step.path in present:
                seals[id(step)] = present.pop(step.path)
    return seals
