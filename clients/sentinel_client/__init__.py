"""The SDK for Claws. The names in `__all__` are its whole public surface."""

from sentinel.protocol.actions import Action
from sentinel.protocol.errors import (
    Conflict,
    InvalidParams,
    NotPermitted,
    OverLimit,
    SentinelError,
    UnknownProposal,
    WrongState,
)
from sentinel.protocol.messages import Event, Operation, Proposal
from sentinel.protocol.plan import Plan
from sentinel_client.sdk.asynchronous import AsyncClaw
from sentinel_client.sdk.blocking import Claw
from sentinel_client.sdk.flows import Target
from sentinel_client.sdk.wire import DaemonUnavailable

__all__ = [
    "Action",
    "AsyncClaw",
    "Claw",
    "Conflict",
    "DaemonUnavailable",
    "Event",
    "InvalidParams",
    "NotPermitted",
    "Operation",
    "OverLimit",
    "Plan",
    "Proposal",
    "SentinelError",
    "Target",
    "UnknownProposal",
    "WrongState",
]
