"""The proposals that Sentinel writes itself when it is asked to undo, restore or purge. `history` works them out."""

from collections.abc import Mapping, Sequence
from functools import partial

from sentinel.engine.simulate.simulation import Simulation
from sentinel.history import choosing, obstacles, purge, reach, repositories, restore, restore_at
from sentinel.history.inverting import Inversion
from sentinel.history.operations import History, Operation, is_undone
from sentinel.history.repositories import GitsPart
from sentinel.history.sameness import changes_nothing
from sentinel.history.undo import UndoPlan
from sentinel.proposals.checking import SENTINEL
from sentinel.proposals.submitting import Submissions, keyed
from sentinel.proposals.validation import ValidPlan
from sentinel.protocol import params
from sentinel.protocol.errors import Conflict, NotPermitted
from sentinel.protocol.text import count, listed, short_id, show_path, show_time
from sentinel.store.records import Body, Caller, Record, Story
from sentinel.store.runs import Run
from sentinel.store.store import Store


class GoingBack:
    def __init__(self, store: Store, submissions: Submissions) -> None:
        self._store = store
        self._submissions = submissions

    def restore(self, caller: Caller, asked: params.Restore) -> Record:
        try:
            if asked.at:
                requests, story = restore_at.plan(self._store, asked, asked.at)
            else:
                requests, story = restore.plan(self._store, asked)
        except OSError as error:
            raise Conflict(f"cannot read {show_path(error.filename or asked.path)}: {error.strerror}") from None
        return self._submissions.queue_own(caller, ValidPlan(SENTINEL, "restore", requests, story=story))

    def purge(self, caller: Caller, asked: params.Purge) -> Record:
        self._store.database.forget_old_pages()  # they may be all that is left, as of an edit that was denied
        requests = purge.plan(self._store, asked)
        story = Story(remarks=purge.remarks(self._store, asked, requests))
        return self._submissions.queue_own(caller, ValidPlan(SENTINEL, "purge", requests, story=story))

    def undo(self, caller: Caller, asked: params.Undo) -> Record:
        runs = choosing.runs(self._store, caller, asked)
        claws = {run.claw_id for run in runs}
        claw_id = claws.pop() if len(claws) == 1 else asked.claw_id or caller.claw_id or SENTINEL
        key = keyed(asked.key, asked.model_dump(exclude={"key"}, exclude_defaults=True))
        if original := self._submissions.original(claw_id, key):
            return original

        history = History(self._store)
        chosen = choosing.operations(history, runs, caller, asked)
        git = repositories.take_back(history, chosen, merge=asked.merge)
        ordinary = [operation for operation in chosen if operation not in git.operations]
        plan = UndoPlan(history, asked, ordinary, git.operations, caller.claw_id)
        if asked.is_single:
            obstacles.check_numbered(plan, self._store.proposals.record(asked.named[0]), chosen)
            if not git.has_work and all(is_undone(each, plan.chains[root]) for root, each in plan.first.items()):
                raise _nothing_left(plan)

        purged = obstacles.check_history(plan)
        while True:
            inversion = Inversion(plan, git, purged)
            if not inversion.requests:
                raise _nothing_left(plan, git.story["remarks"])
            taken_back = [*plan.steps, *(git.operations if git.has_work else ())]
            earliest = asked.named[0] if asked.is_single else min(each.run for each in taken_back).id
            story, check = self._story(plan, git, runs, taken_back), partial(_check, plan, inversion, caller)
            valid = ValidPlan(claw_id, "undo", inversion.requests, story=story, check=check)
            try:
                return self._submissions.queue_own(caller, valid, key, earliest)
            except obstacles.LeftOut as left_out:
                plan.leave_out(left_out.reasons)
            except NotPermitted as refusal:
                known = (each for each in refusal.problems if each["index"] in inversion.operations)
                problems = {inversion.operations[each["index"]]: each["message"] for each in known}
                raise obstacles.refusal(NotPermitted, plan, problems) if problems else refusal from None

    def _story(self, plan: UndoPlan, git: GitsPart, runs: Sequence[Run], taken_back: Sequence[Operation]) -> Story:
        story, asked = git.story.copy(), plan.asked
        story["remarks"] = [*story["remarks"], *obstacles.remarks(plan)]
        if git.has_work:
            story["undone_by_git"] = git.undone()
        if asked.is_single:
            if "by_person" in (header := self._store.proposals.header(asked.named[0])):
                story["own"] = header["operation_type"]
            return story
        bodies = {operation.run: operation.record.body for operation in taken_back}
        story["headline"] = f"Taking back {count(len(bodies), 'proposal')} of {_whose(bodies)}"
        if asked.since:
            story["headline"] += f" since {show_time(asked.since)}"
            story["remarks"] += reach.gaps(self._store, asked.since, runs)
        return story


def _check(plan: UndoPlan, inversion: Inversion, caller: Caller, simulation: Simulation) -> None:
    obstacles.check_simulation(plan, inversion, simulation, caller)
    can_run = not (simulation.forbidden or simulation.conflicts)
    if can_run and not plan.asked.is_single and changes_nothing(simulation.script):
        raise _nothing_left(plan)


def _whose(bodies: Mapping[Run, Body]) -> str:
    names = {run: body.name for run, body in sorted(bodies.items()) if body.proposer != "person"}
    whose = []
    if len(claws := {run.claw_id for run in names}) > 1:
        whose.append(f"{len(claws)} Claws")
    elif names:  # a command that ran under `try` goes by its command line
        whose.append(listed(dict.fromkeys(names.values()), 3))
    if len(names) < len(bodies):
        whose.append("your own")
    return " and ".join(whose)


def _nothing_left(plan: UndoPlan, remarks: Sequence[str] = ()) -> Conflict:
    """One error, however many operations there were."""
    asked = plan.asked
    undos = {plan.chains[root][-1].run for root, each in plan.first.items() if is_undone(each, plan.chains[root])}
    if asked.is_single and undos and not plan.left_out:
        what = "that part of proposal" if asked.path or asked.only or asked.exclude else "proposal"
        complaint = f"{what} {short_id(asked.named[0])} has already been undone, by {short_id(max(undos).id)}"
    elif asked.since:
        complaint = f"nothing that ran since {show_time(asked.since)} is left to take back"
    else:
        complaint = "nothing of that is left to take back"
    return Conflict(". ".join([complaint, *remarks, *obstacles.remarks(plan)]))
