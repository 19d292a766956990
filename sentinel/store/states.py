"""The states of a proposal, and how phrases are judged."""

from sentinel.protocol.errors import WrongState
from sentinel.protocol.messages import DELETE_PERMANENTLY, Header, State, confirms

TRANSITIONS: dict[State, set[State]] = {
    "pending": {"denied", "withdrawn", "executing"},
    "executing": {"stale", "awaiting_claw", "committed", "rolled_back", "rollback_failed"},
    "awaiting_claw": {"committed", "rolled_back", "rollback_failed"},
    "rollback_failed": {"committed", "rolled_back", "rollback_failed"},
}


def require(header: Header, *states: State) -> None:
    if header["state"] not in states:
        raise WrongState(f"proposal {header['id']} is {header['state']}, not {' or '.join(states)}")


def approves(phrase: str, irreversible_phrase: str | None, *, irreversible: bool) -> bool:
    return confirms(phrase) and (not irreversible or irreversible_phrase == DELETE_PERMANENTLY)
