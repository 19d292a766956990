"""What a Claw does, without I/O. A flow yields requests; the blocking or the async face carries them out."""

import os
from collections.abc import Callable, Generator, Sequence
from typing import Any, NamedTuple, TypeVar

from sentinel.protocol.messages import Event, Proposal, Result
from sentinel.protocol.plan import Plan, Target
from sentinel_client.wire import DaemonUnavailable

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


def make_plan(claw_id: str, targets: Sequence[Target], operation_type: str, reversible: bool) -> Plan:
    return Plan(
        claw_id=claw_id, operation_type=operation_type, reversible=reversible, cwd=os.getcwd(), targets=list(targets)
    )


def submit(plan: Plan, key: str | None) -> Flow[Proposal]:
    """Fail at once if there is no daemon. Once there was one, the key makes it safe to ask again."""
    yield Call("sentinel.status", {})
    return (yield from _insist(Call("proposal.submit", {"plan": plan, "key": key or os.urandom(16).hex()})))


def wait(proposal_id: str, on_event: OnEvent | None) -> Flow[Proposal]:
    return _insist(Call("proposal.wait", {"id": proposal_id}, on_event))


def propose(
    plan: Plan, key: str | None, on_event: OnEvent | None, do: Perform | None, undo: Perform | None
) -> Flow[Proposal]:
    proposal = yield from submit(plan, key)
    proposal = yield from wait(proposal["id"], on_event)
    if proposal["state"] != "awaiting_claw" or do is None:
        return proposal
    handed_over = [operation["index"] for operation in proposal["operations"] if operation["status"] == "handed_over"]
    results = yield from _perform({index: plan["targets"][index] for index in handed_over}, do, undo)
    return (yield from report(proposal["id"], results))


def report(proposal_id: str, results: Sequence[Result]) -> Flow[Proposal]:
    return _insist(Call("proposal.report", {"id": proposal_id, "results": list(results)}))


def _perform(targets: dict[int, Target], do: Perform, undo: Perform | None) -> Flow[list[Result]]:
    results = {index: Result(index=index, status="not_run") for index in targets}
    done: list[int] = []
    for index, target in targets.items():
        try:
            yield Invoke(do, target)
        except Exception as error:
            results[index] = Result(index=index, status="failed", error=_describe(error))
            break
        results[index]["status"] = "done"
        done.append(index)
    if undo and len(done) < len(targets):
        for index in reversed(done):
            try:
                yield Invoke(undo, targets[index])
            except Exception as error:
                # Earlier operations stay too: this one may rest on them.
                results[index]["error"] = f"could not be undone: {_describe(error)}"
                break
            results[index]["status"] = "rolled_back"
    return list(results.values())


def _insist(call: Call) -> Flow[Proposal]:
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
