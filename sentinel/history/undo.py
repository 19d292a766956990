"""Undo: the plan that takes back deeds, of one proposal or of many, latest first.

A chain of undos is taken back to where it stood before its first chosen deed. A deed and its undo cancel out,
unless another chosen deed lies between them on the same files. Then both are taken back, each in its turn.
"""

import os
from bisect import bisect
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from sentinel.engine.actions.catalog import DEFINITIONS
from sentinel.engine.actions.undo import Gone, Own, Undo, renamed
from sentinel.engine.execute.steps import Chmod, Exchange, InPlace, Move, Place, Replace, Rewrite, Step, Swap, dump_step
from sentinel.engine.seals import Seal
from sentinel.engine.simulate.effects import Request
from sentinel.engine.simulate.reversal import LaterWork
from sentinel.engine.simulate.simulation import MAY_APPEAR
from sentinel.engine.volumes import lineage
from sentinel.history import reach
from sentinel.history.deeds import Deed, Deeds, Overlaps, Root, are_opposite, heir, is_undone
from sentinel.history.following import Follower
from sentinel.history.written import Written
from sentinel.protocol import params
from sentinel.protocol.text import show_path
from sentinel.store.store import Store

_BEHIND = "Left out, as a later change of it stays"


class Rewind:
    def __init__(
        self, store: Store, deeds: Deeds, meant: Sequence[Deed], wish: params.Undo, only_of: str | None
    ) -> None:
        """With `only_of`, no other Claw's deeds are looked at."""
        self._store, self._wish = store, wish
        self._chains = deeds.chains({deed.run.id for deed in meant})
        self.impossible = {deed: why for deed in meant if (why := _obstacle(deed))}
        self.meant = {deed.root: deed for deed in reversed(meant) if deed not in self.impossible}  # each chain's first
        self._taken = {
            deed for root, first in self.meant.items() for deed in self._chains[root] if deed.order >= first.order
        }
        self.deeds = _without_pairs(sorted(self._taken, key=lambda deed: deed.order))[::-1]  # in the order to run

        self.covered: dict[Deed, str] = {}  # by later operations of their own plans, which are to stay
        self._rests_on = self._find_order(deeds.of({deed.run for deed in self.deeds}))
        self.left_out: dict[Deed, str] = {}  # each with what the briefing says of it
        self._shaky: set[Deed] = set()  # may be left out, if it turns out that they cannot be taken back
        self._heirs = self._find_heirs()
        self.purged = reach.purged(store, {deed: each.steps for deed, each in self._heirs.items()})

        own = {deed.run for deed in self._taken}
        later = store.runs.after(min(run.turn for run in own) - 1) if own else []
        later = [run for run in later if run in own or only_of in (None, run.claw_id)]
        paths = (path for deed in self._taken for path in deed.paths)
        if any(deed.linked for deed in self._taken):  # any path may be another name of such a file
            around = deeds.of(later)
        else:
            around = deeds.concerning(paths, later) if len(later) > len(own) else []
        self._all = sorted({*around, *deeds.of(own)}, key=lambda deed: deed.order)
        self.staying = [deed for deed in self._all if deed not in self._taken]
        self.moved: dict[Deed, str] = {}  # each with the path at which it is no longer

    def _find_heirs(self) -> dict[Deed, Deed]:
        """For each, the deed whose steps to reverse. Where several share one, they reverse it to and fro."""
        heirs: dict[Deed, Deed] = {}
        reversals = Counter[Deed]()
        for deed in self.deeds:
            chain = self._chains[deed.root]
            candidates = (heir(each, chain) for each in (deed, *reversed(chain)))
            fitting = (each for each in candidates if are_opposite(each, deed) == reversals[each] % 2)
            heirs[deed] = found = next(fitting, chain[-1])
            reversals[found] += 1
        return heirs

    def _find_order(self, siblings: list[Deed]) -> dict[Deed, set[Deed]]:
        chosen = set(self.deeds)
        staying = [
            deed for deed in siblings if deed not in self._taken and not is_undone(deed, self._chains[deed.root])
        ]
        overlaps, rests_on = Overlaps([*chosen, *staying]), {}
        for deed in sorted([*chosen, *staying], key=lambda deed: deed.order):
            if deed in chosen:
                rests_on[deed] = overlaps.before(deed)
                overlaps.add(deed)
            elif not self._wish.merge:
                for earlier in overlaps.before(deed):
                    if earlier.run is deed.run:
                        self.covered.setdefault(earlier, _covered_by(deed, earlier))
        return rests_on

    def leave_out(self, reasons: dict[Deed, str]) -> None:
        """What they rest on goes on if it can. Past a move that stays, it could meet the wrong file."""
        self.left_out |= reasons
        overlaps = Overlaps(both := sorted({*self.deeds, *reasons}, key=lambda deed: deed.order))
        earlier = {}
        for deed in both:
            earlier[deed] = overlaps.before(deed)
            overlaps.add(deed)
        stranded = {deed for deed in reasons if deed.moves}
        for deed in reversed(both):
            if deed in stranded:
                stranded |= earlier[deed]
                self.left_out.setdefault(deed, _BEHIND)
            if deed in self.left_out or deed in self._shaky:
                self._shaky |= earlier[deed]
        roots = {deed.root for deed in self.left_out}
        self.deeds = [deed for deed in self.deeds if deed not in self.left_out and deed.root not in roots]

    def why_it_may_stay(self, deed: Deed, obstacle: LaterWork | None) -> str | None:
        """For one that cannot be taken back. Nothing is lost if its file has gone, or if a new folder stays."""
        merge = self._wish.merge
        if self._wish.is_single and not merge:
            return None
        made = (merge or deed not in self.moved) and all(isinstance(step, Place) for step in deed.steps)
        if isinstance(obstacle, Gone) and (made or merge):
            return "Left out, as it is no longer there"
        if obstacle and made and deed.effect.verb == "mkdir":
            return "Left as it is, being still in use"
        return _BEHIND if deed in self._shaky else None

    def requests(self) -> list[Request[Undo]]:
        has_chmods = any(deed.only_sets_modes for deed in self.deeds)
        follower = Follower(self._all) if any(has_chmods or deed.moves for deed in self.staying) else None
        ends_of_chains = {deed.root: deed for deed in self._all}
        standing = {deed for deed in self.staying if not are_opposite(deed, ends_of_chains[deed.root])}
        written, seals = Written(self._store), self._seals_past_purges()
        last: dict[Deed, int] = {}  # by heir: the request that has last reversed it
        generations = {deed.root: self._chains[deed.root][-1].label.generation for deed in self.deeds}
        unfolded: dict[Deed, int] = {}
        needs: dict[Deed, list[int]] = defaultdict(list)
        requests: list[Request[Undo]] = []
        for index, deed in enumerate(self.deeds):
            chain, latest = self._chains[deed.root], self._heirs[deed]
            again, last[latest] = last.get(latest), index
            generations[deed.root] += 1
            if self._wish.merge and again is None:
                latest = written.best_to_merge(latest, chain)
            if followed := follower.take_back(deed) if follower else {}:
                self.moved[deed] = next(iter(followed))
            fields = _reversed(deed, followed if self._wish.merge else {})
            fields["generation"] = generations[deed.root]
            if latest is not self._heirs[deed] and "left" in (own := _own(latest)):
                fields["own"] = own  # it swapped other files, which had the modes of its own time
            if follower and deed.only_sets_modes and not standing.isdisjoint(follower.ousters(deed)):
                fields["ousted"] = True
            # The slots are those of its heir, which may have found the file elsewhere.
            ends = fields["path"], fields.get("destination")
            if again is None:
                names = _differing((latest.effect.destination or latest.effect.path, latest.effect.path), ends)
                steps = (seals.get(id(step), step) for step in latest.steps)
                fields["steps"] = [dump_step(renamed(step, names)) for step in steps]
            else:
                earlier = requests[again].fields
                fields["again"], earlier["parks"] = again, True
                fields["names"] = _differing((earlier.get("destination", earlier["path"]), earlier["path"]), ends)
            for step in deed.steps if again is not None or latest is not deed else ():
                if isinstance(step, Place) and len(step.seal) > 1:
                    fields["held"] = step.seal
            source = latest if again is None else deed
            if waits_for := needs.pop(deed, None):
                fields["needs"] = waits_for
            for below in self._rests_on[deed]:
                needs[below].append(index)
            if self._wish.merge:
                fields["merge"] = (extent := written.by(source, chain)) and list(extent)
                if source.fold and any(isinstance(step, Swap | Place | Rewrite) for step in source.steps):
                    fields["unfold"] = _unfold(source, unfolded)
                if shed := _own(source).get("outgoing"):
                    fields["shed"] = shed
                fields["appended"] = chain[0].effect.verb == "append"
            if source.effect.verb == "write" and source.effect.mode is not None:
                fields["mode"] = source.effect.mode
            if self._wish.touch:
                fields["touch"] = True
            requests.append(Request(fields))
        self._add_pruning(requests)
        return requests

    def would_take_another(self) -> list[Deed]:
        """After `requests`. No seal would tell a move or a chmod that its name is now another file's."""
        unsealed = (deed for deed in self.moved if any(isinstance(step, Move | Chmod) for step in deed.steps))
        return [] if self._wish.merge else [deed for deed in unsealed if self._subject_has_moved(deed)]

    def _subject_has_moved(self, deed: Deed) -> bool:
        return not deed.moves or self.moved[deed] == deed.moves[-1].destination

    def _seals_past_purges(self) -> dict[int, Step]:
        """Steps with other seals, by id. A version from before a purged one can replace what followed that one."""
        seals: dict[int, Step] = {}
        standing: dict[str, Seal] = {}
        for deed in (
            sorted({*self.deeds, *self.purged}, key=lambda deed: deed.order, reverse=True) if self.purged else ()
        ):
            for step in reversed(self._heirs[deed].steps):
                if deed in self.purged:
                    if isinstance(step, Swap | Rewrite):
                        standing.setdefault(step.path, getattr(step, "own_seal", None) or step.seal)
                elif isinstance(step, Move) and step.destination in standing:
                    standing[step.path] = standing.pop(step.destination)
                elif isinstance(step, Exchange | Replace | Place) and step.path in standing:
                    seals[id(step)] = replace(step, own_seal=standing.pop(step.path))
        return seals

    def _add_pruning(self, requests: list[Request[Undo]]) -> None:
        """A folder that was made for a deed that is undone by now goes when its last user does."""
        vacated = {os.path.dirname(request.fields["path"]) for request in requests}
        above = {folder for each in vacated for folder in lineage(each)}
        orders, chosen = [deed.order for deed in reversed(self.deeds)], set(self.deeds)
        cancelled = self._cancelled_parents(chosen)
        for chain in self._chains.values() if requests else ():
            for deed in chain:
                taken = deed in self._taken
                if (
                    deed.parents
                    and (taken or (deed.root not in self.meant and is_undone(deed, chain)))
                    and not (deed in chosen and deed is chain[-1])
                ):
                    following = min(bisect(orders, deed.order) - (deed in chosen), len(orders) - 1)
                    # Without its inode, it could not be told from a folder that was there before.
                    made = (step for step in deed.parents if id(step) not in cancelled)
                    left = [(step.path, 0 if taken else step.inode) for step in made if taken or step.inode]
                    prune = requests[-1 - following].fields["prune"]
                    prune[:] = sorted({*prune, *(each for each in left if each[0] in above)}, reverse=True)

    def _cancelled_parents(self, chosen: Collection[Deed]) -> set[int]:
        """The steps, by id, that made a folder which needs no pruning: it is older than they are, or went at once."""
        gone, cancelled = set[str](), set[int]()
        unused: dict[str, list[int]] = defaultdict(list)  # a name is made again once its folder has been moved away
        for deed in sorted(self._taken, key=lambda deed: deed.order):
            for step in deed.parents:
                if step.path in gone:
                    gone.remove(step.path)
                    cancelled.add(id(step))
                else:
                    unused[step.path].append(id(step))
            if deed in chosen:
                for folder in {folder for path in deed.paths for folder in lineage(path)}:
                    unused.pop(folder, None)
                continue
            for pruned in deed.pruned:
                if made := unused[pruned.path]:
                    cancelled.add(made.pop())
                else:
                    gone.add(pruned.path)
        return cancelled


def _obstacle(deed: Deed) -> str | None:
    if deed.label.by_claw:
        return "was the Claw's own operation, which Sentinel cannot undo"
    if deed.label.irreversible:
        return "was changed irreversibly"
    return None if deed.steps else "was not changed"


def _without_pairs(deeds: Collection[Deed]) -> list[Deed]:
    if len({deed.root for deed in deeds}) == len(deeds):
        return list(deeds)
    overlaps = Overlaps(deeds)
    unpaired: dict[Root, list[Deed]] = defaultdict(list)
    for deed in deeds:
        chain = unpaired[deed.root]
        if chain and _are_adjacent(chain[-1], deed, overlaps):
            overlaps.dropped.update((chain.pop(), deed))
        else:
            chain.append(deed)
            overlaps.add(deed)
    return [deed for deed in deeds if deed not in overlaps.dropped]


def _are_adjacent(deed: Deed, undo: Deed, overlaps: Overlaps) -> bool:
    """An undo may name other paths than its deed: it follows moves, and prunes folders."""
    near = overlaps.before(deed) | overlaps.before(undo) | overlaps.at(step.path for step in undo.pruned)
    return all(each.order <= deed.order for each in near)


def _unfold(deed: Deed, reached: dict[Deed, int]) -> list[list[Any]]:
    """The folded steps that follow the deed's own, less those that earlier requests have `reached`."""
    fold, steps = deed.fold or [], []
    at = reached.get(fold[0][0], len(fold))
    while at and fold[at - 1][0].index > deed.index:
        at -= 1
        steps.append(dump_step(fold[at][1]))
    reached[fold[0][0]] = at
    return steps


def _covered_by(later: Deed, earlier: Deed) -> str:
    if later.effect.verb in ("move", "delete") and any(later.effect.path in lineage(each) for each in earlier.paths):
        what = f"{show_path(later.effect.path)} was taken away"
    else:
        what = f"{show_path(later.effect.destination or later.effect.path)} holds later work"
    return f"{what} by operation {later.index}; undo that one too, or go around it with --merge"


def _differing(old: Sequence[str], new: Sequence[str | None]) -> dict[str, str]:
    return {then: now for then, now in zip(old, new, strict=True) if now and now != then}


def _reversed(deed: Deed, names: dict[str, str]) -> Undo:
    effect = deed.effect
    appeared = effect.kind == MAY_APPEAR and any(isinstance(step, Place) for step in deed.steps)
    verb = "delete" if appeared else DEFINITIONS[effect.verb].undone_by
    path = effect.destination or effect.path
    fields = Undo(
        action="undo",
        verb="revert" if verb == "delete" and effect.replaces else verb,
        path=names.get(path, path),
        kind="file" if effect.kind == MAY_APPEAR else effect.kind,
        inside=effect.inside,
        steps=[],
        prune=[(step.path, 0) for step in reversed(deed.parents)],
        root=deed.root[0],
        root_index=deed.root[1],
        generation=0,
    )
    if remake := [(step.path, step.mode) for step in reversed(deed.pruned) if step.mode is not None]:
        fields["remake"] = remake
    if verb == "move":
        fields["destination"] = names.get(effect.path, effect.path)
    if own := _own(deed):
        fields["own"] = own
    return fields


def _own(deed: Deed) -> Own:
    own = Own()
    for step in deed.steps:
        if isinstance(step, InPlace):
            own["size"], own["mtime"] = step.offset + step.displaced_bytes, step.mtime_before
        if isinstance(step, Chmod | InPlace) and deed.linked:
            own["linked"] = list(deed.linked)
        if isinstance(step, Swap) and step.mode is not None:
            own["left"] = step.mode
    for side, step in deed.adjusted:
        own[side] = step.before, step.after
    return own
