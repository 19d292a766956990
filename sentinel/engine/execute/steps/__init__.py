"""The steps that change the user's tree. Each can be applied, and reverted whether or not it was applied.

A slot is a name in Sentinel's own folder on the volume. Steps are stored as lists of their fields, so the
names of these classes and the order of their fields are part of the store's format.

A step that is coalesced into an earlier one is never played: that one brings in the file as all of them leave it. It is
there for undo. The earlier one's `seal` is then that of the file that it brings in, and `own_seal` is for its undo.

`linked` holds the inodes of the hard-linked files that a step changes in place or brings back.
"""

from dataclasses import fields
from operator import attrgetter
from typing import Any

from sentinel.engine.execute.steps.base import Declined, SlotStep, Step, Unsure
from sentinel.engine.execute.steps.entries import Chmod, Displace, Link, Move, Place, SetXattr, Touch
from sentinel.engine.execute.steps.in_place import Append, InPlace, Truncate
from sentinel.engine.execute.steps.swaps import Exchange, Replace, Rewrite, Swap

__all__ = [
    "Append",
    "Chmod",
    "Declined",
    "Displace",
    "Exchange",
    "InPlace",
    "Link",
    "Move",
    "Place",
    "Replace",
    "Rewrite",
    "SetXattr",
    "SlotStep",
    "Step",
    "Swap",
    "Touch",
    "Truncate",
    "Unsure",
    "coalesced_into",
    "dump_step",
    "load_step",
]  # fmt: skip

_KINDS: dict[str, type[Step]] = {
    kind.__name__: kind
    for kind in (Move, Chmod, Place, Displace, Exchange, Replace, Rewrite, Append, Truncate, Touch, SetXattr, Link)
}
_FIELDS = {kind: attrgetter("__class__.__name__", *(each.name for each in fields(kind))) for kind in _KINDS.values()}


def dump_step(step: Step) -> list[Any]:
    return list(_FIELDS[type(step)](step))


def load_step(stored: list[Any]) -> Step:
    return _KINDS[stored[0]](*stored[1:])


def coalesced_into(step: Step) -> int | None:
    """The position of the step that does its work."""
    return getattr(step, "coalesced_into", None)
