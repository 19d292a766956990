"""What a Claw does, without I/O. A flow yields requests; the blocking or the async face carries them out."""

import os
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple, TypeVar, cast

from sentinel.protocol.actions import Action, ClawAction
from sentinel.protocol.errors import WrongState
from sentinel.protocol.messages import Event, Proposal, Result
from sentinel.protocol.plan import Plan
from sentinel_client.sdk.wire import DaemonUnavailable


class Target(dict[str, Any]):
    """Builds a target by keywords. Only the daemon checks its fields, while a type checker checks an `Action` too."""


AnyTarget = Action | ClawAction | Target
OnEvent = Callable[[Event], object]
Perform = Callable[[Target], object]


class Call(NamedTuple):
    method: str
    params: dict[str, Any]
    on_event: OnEvent | None = None


class Pause(NamedTuple):
    seconds: float


class Invoke(NamedTuple):
    callback: Perform
    target: Target


T = TypeVar("T")
Flow = Generator[Call | Pause | Invoke, Any, T]


def make_plan(claw_id: str, targets: Sequence[AnyTarget], operation_type: str, reversible: bool) -> Plan:
    listed = cast(list[Action | ClawAction], list(targets))
    plan = Plan(claw_id=claw_id, operation_type=operation_type, reversible=reversible, targets=listed)
    if cwd := current_folder():
        plan["cwd"] = cwd
    return plan


def current_folder() -> str | None:
    """Returns the current folder, or None if it has been removed."""
    with suppress(FileNotFoundError):
        return os.getcwd()
    return None


def absolute(path: str | os.PathLike[str]) -> str:
    return os.path.join(current_folder() or "", os.path.expanduser(path))


def rewinding(claw_id: str, since: datetime, path: str | os.PathLike[str] | None) -> dict[str, Any]:
    """Returns the params of a rewind. A time without a zone is local."""
    return {"claw_id": claw_id, "since": since.astimezone().isoformat(), "path": path and absolute(path)}


def submit(plan: Plan, key: str | None) -> Flow[Proposal]:
    """Submit a plan. This fails at once if there is no daemon. After that it retries, which the key makes safe."""
    yield Call("sentinel.status", {})
    return (yield from _retry(Call("proposal.submit", {"plan": plan, "key": key or os.urandom(16).hex()})))


def wait(proposal_id: str, on_event: OnEvent | None) -> Flow[Proposal]:
    return _retry(Call("proposal.wait", {"id": proposal_id}, on_event))


def propose(
    plan: Plan, key: str | None, on_event: OnEvent | None, do: Perform | None, undo: Perform | None
) -> Flow[Proposal]:
    proposal = yield from submit(plan, key)
    proposal = yield from wait(proposal["id"], on_event)
    if proposal["state"] != "awaiting_claw" or do is None:
        return proposal
    handed_over = [operation["index"] for operation in proposal["operations"] if operation["status"] == "handed_over"]
    targets = {index: Target(plan["targets"][index]) for index in handed_over}
    results = yield from _perform(targets, do)
    all_done = all(result["status"] == "done" for result in results)
    if not all_done:
        yield from _take_back(targets, results, undo)
    with suppress(WrongState):  # a person has resolved it meanwhile
        return (yield from report(proposal["id"], results))
    proposal = yield from wait(proposal["id"], on_event)
    kept = proposal["state"] == "committed"
    if all_done and not kept:
        yield from _take_back(targets, results, undo)
    if at_odds := next((result for result in results if (result["status"] == "done") != kept), None):
        status = f"operation {at_odds['index']} is {at_odds['status']}"
        raise WrongState(f"a person has resolved proposal {proposal['id']} as {proposal['state']}, but {status}")
    return proposal


def report(proposal_id: str, results: Sequence[Result]) -> Flow[Proposal]:
    return _retry(Call("proposal.report", {"id": proposal_id, "results": list(results)}))


def _perform(targets: dict[int, Target], do: Perform) -> Flow[list[Result]]:
    results = {index: Result(index=index, status="not_run") for index in targets}
    for index, target in targets.items():
        try:
            yield Invoke(do, target)
        except Exception as error:
            results[index] = Result(index=index, status="failed", error=_describe(error))
            break
        results[index]["status"] = "done"
    return list(results.values())


def _take_back(targets: dict[int, Target], results: list[Result], undo: Perform | None) -> Flow[None]:
    for result in reversed(results):
        if undo and result["status"] == "done":
            try:
                yield Invoke(undo, targets[result["index"]])
            except Exception as error:
                result["error"] = f"could not be undone: {_describe(error)}"
                return  # earlier operations stay too: this one may rest on them
            result["status"] = "rolled_back"


def _retry(call: Call) -> Flow[Proposal]:
    """Repeat a call that is harmless to repeat, for as long as the daemon is away."""
    delay = 0.05
    while True:
        try:
            proposal: Proposal = yield call
        except DaemonUnavailable:
            yield Pause(delay)
            delay = min(2 * delay, 1)
        else:
            return proposal


def _describe(error: Exception) -> str:
    return str(error) or type(error).__name__
