"""What a model is told. It is short for a plan of any size, and valid Unicode for any name."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.messages import Operation, Proposal, State
from sentinel.protocol.text import clip, escape

_MOST_LISTED = 10
_MOST_IN_FULL = 100  # of what was asked for, or what the person wrote
_LISTED = {"failed": ("failed", "rollback_failed"), "skipped": ("skipped",)}

_ADVICE: dict[State, str] = {
    "pending": "Nothing has changed yet. Ask the person to answer in `sentinel-approve`, then call wait_for_outcome.",
    "executing": "It was approved and is being applied. Call wait_for_outcome.",
    "awaiting_claw": "It waits for the program that proposed it. Tell the person.",
    "committed": "The operations counted as done were applied. Any that the person skipped were not.",
    "denied": "The person said no, and nothing changed. Do not make these changes by other means.",
    "withdrawn": "Nothing changed.",
    "stale": "Nothing changed, because the files are no longer as they were. Read them again and make a new plan.",
    "rolled_back": "It did not finish, and everything was put back.",
    "rollback_failed": "It failed, and some changes remain. Stop, and ask the person to open `sentinel-approve`.",
}
_NOTED = "The notes are the person's own words about those operations. Act on them."
_AMENDED = "The person amended some operations, so those files are not as you proposed. Read them again."


def outcome(proposal: Proposal) -> dict[str, Any]:
    operations = proposal["operations"]
    result: dict[str, Any] = {
        "id": proposal["id"],
        "state": proposal["state"],
        "counts": dict(Counter(operation["status"] for operation in operations)),
    }
    if reason := proposal.get("reason"):
        result["reason"] = _text(reason, 2000)
    for name, statuses in _LISTED.items():
        if listed := [operation for operation in operations if operation["status"] in statuses]:
            result[name] = list(map(_operation, listed[:_MOST_LISTED]))
    advice = [_ADVICE[proposal["state"]]]
    if noted := [operation for operation in operations if "note" in operation]:
        result |= {"note_count": len(noted), "notes": _notes(noted)}
        advice.append(_NOTED)
    if amended := [operation for operation in operations if "amended" in operation]:
        result |= {"amended_count": len(amended), "amended": list(map(_operation, amended[:_MOST_LISTED]))}
        if any(operation["status"] == "done" for operation in amended):
            advice.append(_AMENDED)
    return {**result, "advice": " ".join(advice)}


def _notes(noted: list[Operation]) -> list[dict[str, Any]]:
    """List the first few noted operations, and then one for each further note: a note may be on thousands."""
    first_with = {operation["note"]: operation for operation in reversed(noted)}
    listed = [each for place, each in enumerate(noted) if place < _MOST_LISTED or first_with[each["note"]] is each]
    return [{**_operation(each), "note": escape(each["note"])} for each in listed[:_MOST_IN_FULL]]


def listing(name: str, entries: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    shown = [
        {key: _text(value, 200) if isinstance(value, str) else value for key, value in entry.items()}
        for entry in entries[:_MOST_IN_FULL]
    ]
    return {"count": len(entries), name: shown}


def earlier_outcome(proposal: Proposal) -> dict[str, Any]:
    advice = (
        f"Nothing new was proposed: this is the outcome of the same request, made at {proposal['created_at']}. "
        "If you mean to ask the person once more, repeat the call."
    )
    return {**outcome(proposal), "earlier": True, "advice": advice}


def refusal(error: SentinelError) -> dict[str, Any]:
    result: dict[str, Any] = {"error": _text(error.message, 1000)}
    if error.problems:
        result["problem_count"] = len(error.problems)
        result["problems"] = [
            {**each, "message": _text(each["message"], 400)} for each in error.problems[:_MOST_LISTED]
        ]
    return result


def _operation(operation: Operation) -> dict[str, Any]:
    error = {"error": _text(operation["error"], 300)} if operation.get("error") else {}
    return {
        "index": operation["index"],
        "action": _text(operation["action"], 40),
        "path": _text(operation["path"], 200),
        **error,
    }


def _text(text: str, width: int) -> str:
    return clip(escape(text), width)
