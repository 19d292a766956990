"""The proposals that Sentinel writes itself, from a wish to undo, restore or purge."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from sentinel.engine.actions.catalog import simulate
from sentinel.engine.actions.undo import Gone, Unlinked
from sentinel.engine.simulate.effects import Request
from sentinel.history import choosing, purge, reach, restore
from sentinel.history.blame import Blame
from sentinel.history.deeds import Deed, Deeds
from sentinel.history.undo import Rewind
from sentinel.proposals.checking import SENTINEL, Checker
from sentinel.proposals.submitting import Submissions, keyed
from sentinel.proposals.validation import ValidPlan
from sentinel.protocol import params
from sentinel.protocol.errors import Conflict, NotPermitted, SentinelError
from sentinel.protocol.messages import Problem
from sentinel.protocol.text import count, short_id, show_path, show_time
from sentinel.review import quoting
from sentinel.store.records import Caller, Record, Story
from sentinel.store.runs import Run
from sentinel.store.store import Store

_IRREVERSIBLE = "Left out, as it was irreversible"


class GoingBack:
    def __init__(self, store: Store, checker: Checker, submissions: Submissions) -> None:
        self._store = store
        self._checker = checker
        self._submissions = submissions

    def restore(self, caller: Caller, wish: params.Restore) -> Record:
        requests, story = restore.plan(self._store, wish)
        return self._submissions.queue_own(caller, ValidPlan(SENTINEL, "restore", requests, story=story))

    def purge(self, caller: Caller, wish: params.Purge) -> Record:
        plan = ValidPlan(SENTINEL, "purge", purge.plan(self._store, wish), story=Story(remarks=[]))
        return self._submissions.queue_own(caller, plan)

    def undo(self, caller: Caller, wish: params.Undo) -> Record:
        runs = choosing.runs_meant(self._store, caller, wish)
        claws = {run.claw_id for run in runs}
        claw_id = claws.pop() if len(claws) == 1 else wish.claw_id or caller.claw_id or SENTINEL
        more = wish.model_dump(exclude={"id", "only", "key"}, exclude_defaults=True)
        key = keyed(wish.key, [wish.id, wish.only, *([more] if more else [])])
        if original := self._submissions.original(claw_id, key):
            return original
        rewind = self._prepare(caller, wish, runs)
        while True:
            requests: list[Request[Any]] = list(rewind.requests())
            if not requests:
                raise _nothing_left(wish, rewind)
            earliest = wish.named[0] if wish.is_single else rewind.deeds[-1].run.id
            plan = ValidPlan(claw_id, "undo", requests, story=self._story(wish, runs, rewind))
            try:
                if not rewind.would_take_another():
                    return self._submissions.queue_own(caller, plan, key, earliest)
            except NotPermitted as refusal:
                problems = {rewind.deeds[each["index"]]: each["message"] for each in refusal.problems}
                raise _refusal(NotPermitted, wish, rewind, problems) if problems else refusal from None
            except Conflict as refusal:
                if not refusal.problems:
                    raise
            self._give_way_or_refuse(caller, wish, rewind, plan)

    def _prepare(self, caller: Caller, wish: params.Undo, runs: list[Run]) -> Rewind:
        deeds = Deeds(self._store)
        meant = choosing.deeds_meant(deeds, runs, caller, wish)
        rewind = Rewind(self._store, deeds, meant, wish, caller.claw_id)
        held = reach.held_by_undos(self._store)
        if stuck := {deed: reach.resolve_first(held[deed.root[0]]) for deed in rewind.deeds if deed.root[0] in held}:
            raise _refusal(Conflict, wish, rewind, stuck)
        if wish.is_single:
            _require_numbered(self._store.proposals.record(wish.named[0]), wish, rewind, meant)
        if rewind.covered:
            raise _refusal(Conflict, wish, rewind, rewind.covered)
        if rewind.purged and wish.is_single:
            raise _refusal(
                Conflict, wish, rewind, {deed: f"{why}; --except leaves it out" for deed, why in rewind.purged.items()}
            )
        lost = {deed: _IRREVERSIBLE for deed in rewind.impossible if deed.steps and not wish.is_single}
        if lost := lost | dict.fromkeys(rewind.purged, "Cannot come back, as that version was purged"):
            rewind.leave_out(lost)
        return rewind

    def _give_way_or_refuse(self, caller: Caller, wish: params.Undo, rewind: Rewind, plan: ValidPlan) -> None:
        """The plan conflicts with the files. Leave out what may stay, or say what is in the way."""
        simulation = simulate(
            self._checker.begin(plan.claw_id, caller.proposer, "trial", None), enumerate(plan.requests)
        )
        blame, misled = Blame(rewind.staying, confined=bool(caller.claw_id)), set(rewind.would_take_another())
        staying, problems, blocked = {}, {}, set[int]()
        for index, (deed, request) in enumerate(zip(rewind.deeds, plan.requests, strict=True)):
            why, obstacle = simulation.conflicts.get(index), simulation.reversal.in_the_way.get(index)
            moved = rewind.moved.get(deed) if not wish.merge else None
            if not blocked.isdisjoint(request.fields.get("needs", ())):  # it says nothing new
                blocked.add(index)
            elif why and (remark := rewind.why_it_may_stay(deed, obstacle)):
                staying[deed] = remark
            elif why or deed in misled:
                blocked.add(index)
                way = None
                if moved and (not obstacle or isinstance(obstacle, Gone) or deed in misled):
                    why, way = f"{show_path(moved)} has been moved since{blame.mover(moved, deed)}", "follows the move"
                elif isinstance(obstacle, Gone):
                    why, way = f"{why}{blame.remover(obstacle.path, deed)}", "passes over it"
                elif obstacle:
                    lines = f" ({obstacle.lines})" if obstacle.lines and caller.proposer == "person" else ""
                    detail = f"; {obstacle.detail}{lines}" if obstacle.detail else ""
                    why = f"{obstacle.complaint}{blame.whose(obstacle.path, deed)}{detail}"
                    way = "follows the move" if moved else "takes the change out around it" if deed.edits else None
                    if isinstance(obstacle, Unlinked):
                        way = "takes it back under this name alone"
                merge = f"--merge {way}, " if way and not wish.merge else ""
                problems[deed] = f"{why}; {merge}--except leaves it as it is"
        if problems:
            raise _refusal(Conflict, wish, rewind, problems)
        if not staying:
            raise Conflict("the files changed while the undo was being planned; ask again")
        rewind.leave_out(staying)

    def _story(self, wish: params.Undo, runs: list[Run], rewind: Rewind) -> Story:
        story = Story(remarks=list(_left_out(rewind)))
        if wish.is_single:
            if "by_person" in (header := self._store.proposals.header(wish.named[0])):
                story["own"] = header["operation_type"]
            return story
        bodies = [deed.record.body for deed in rewind.deeds]
        claws = {body.name for body in bodies if body.proposer != "person"}
        whose = [f"{len(claws)} Claws"] if len(claws) > 1 else [*claws]
        whose += ["your own"] * any(body.proposer == "person" for body in bodies)
        story["headline"] = f"Taking back {count(len({deed.run for deed in rewind.deeds}), 'proposal')}"
        story["headline"] += f" of {' and '.join(whose)}"
        if wish.since:
            story["headline"] += f" since {show_time(wish.since)}"
            story["remarks"] += restore.gaps(self._store, wish.since, runs)
        return story


def _require_numbered(record: Record, wish: params.Undo, rewind: Rewind, meant: Sequence[Deed]) -> None:
    """An operation that was named by its number is undone or refused. So are all, if none can be undone."""
    ran, going = {deed.index: deed for deed in meant}, {deed.root for deed in rewind.deeds}
    named = choosing.numbers(wish.only) if going else {*ran, *choosing.numbers(wish.only)}
    problems = {}
    for index in named - choosing.numbers(wish.exclude):
        if not (deed := ran.get(index)):
            why = None if record.outcome.statuses[index] == "done" else "was not changed"
        else:
            why = None if deed.root in going else rewind.impossible.get(deed, "has already been undone")
        if why:
            problems[index] = f"{show_path(record.body.effects[index].path)} {why}"
    if problems:
        raise Conflict.about(problems)


def _left_out(rewind: Rewind) -> Iterator[str]:
    by_reason: dict[str, list[Deed]] = defaultdict(list)
    impossible = {
        deed: "Left out, as the Claw did it itself" if deed.label.by_claw else _IRREVERSIBLE
        for deed in rewind.impossible
        if deed.label.by_claw or (deed.label.irreversible and not deed.record.is_purge)
    }
    for deed, reason in (rewind.left_out | impossible).items():
        by_reason[reason].append(deed)
    for reason, deeds in by_reason.items():
        yield f"{reason}: {quoting.some_paths(deed.effect.destination or deed.effect.path for deed in deeds)}"


def _nothing_left(wish: params.Undo, rewind: Rewind) -> Conflict:
    what = f"nothing that ran since {show_time(wish.since)}" if wish.since else "nothing of that"
    return Conflict(". ".join([f"{what} is left to take back", *_left_out(rewind)]))


def _refusal(kind: type[SentinelError], wish: params.Undo, rewind: Rewind, problems: dict[Deed, str]) -> SentinelError:
    """The caller knows only the numbers of the proposals that ran."""
    if wish.is_single:
        return kind.about({rewind.meant[deed.root].index: why for deed, why in problems.items()})
    listed = [
        Problem(index=deed.index, message=f"in proposal {short_id(deed.run.id)}, {why}")
        for deed, why in problems.items()
    ]
    more = f" (and {len(listed) - 1:,} more)" * (len(listed) > 1)
    return kind(f"target {listed[0]['index']}: {listed[0]['message']}{more}", listed)
