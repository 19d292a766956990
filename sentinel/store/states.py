"""The states of a proposal. Every change of state is an event, looked up in this table."""

from typing import Literal

from sentinel.protocol.errors import WrongState
from sentinel.protocol.messages import Header, State

Event = Literal[
    "approve", "deny", "withdraw", "go_stale", "hand_over", "commit", "begin_rollback", "roll_back", "fail_rollback",
]  # fmt: skip

_ENDINGS: dict[Event, State] = {"commit": "committed", "roll_back": "rolled_back", "fail_rollback": "rollback_failed"}

TRANSITIONS: dict[State, dict[Event, State]] = {
    "pending": {"approve": "executing", "deny": "denied", "withdraw": "withdrawn"},
    "executing": {"go_stale": "stale", "hand_over": "awaiting_claw", **_ENDINGS},
    "awaiting_claw": {"begin_rollback": "awaiting_claw", **_ENDINGS},
    "rollback_failed": {"begin_rollback": "rollback_failed", **_ENDINGS},
}

FINISHED: tuple[State, ...] = ("committed", "denied", "withdrawn", "stale", "rolled_back")  # no event leads on
BUSY_AFTER: set[Event] = {"approve", "begin_rollback"}  # the runner has it, and a restart rolls it back


def after(header: Header, event: Event) -> State:
    require(header, *(state for state, events in TRANSITIONS.items() if event in events))
    return TRANSITIONS[header["state"]][event]


def require(header: Header, *states: State) -> None:
    if header["state"] not in states:
        raise WrongState(f"proposal {header['id']} is {header['state']}, not {' or '.join(states)}")
