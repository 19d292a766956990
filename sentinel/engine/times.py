"""Modification times that are settled only when a plan runs.

Content that lands must be newer than anything built while its proposal waited, so its time cannot be fixed at
submission. The order among the files must last too, or `make` would rebuild what the command has just built. So the
simulation handles a `WriteOrder` wherever a time would stand, and staging turns each into a real time.

Example: a command wrote `a.c` at 10:00 and `a.o` at 10:01, and the plan is confirmed at 11:00. Then `a.c` gets
11:00:00.000000 and `a.o` gets 11:00:00.000001.
"""

import time
from collections.abc import Iterable, Mapping
from typing import Any

_STEP_NS = 1_000  # tools that hold times as floats or microseconds must see the difference too
_SECOND_NS = 1_000_000_000
_TICK_NS = 10_000_000  # the clock that dates files may lag by so much


class WriteOrder(int):
    """Stands for the time at which the plan runs. A greater one comes out later."""

    __slots__ = ()


NEWEST = WriteOrder(1 << 63)  # later than any that a plan can give


def requested_time(fields: Mapping[str, Any]) -> int | None:
    """The time that a request gives its entry. None means whenever the entry is written."""
    if "amended" in fields:  # output that was built from the Claw's version must look out of date
        return NEWEST
    if "written_ns" in fields:
        return WriteOrder(fields["written_ns"])
    return fields.get("mtime_ns")


def next_safe_time(name: str, replaced_mtime: int) -> int:
    """The earliest time for content that replaces other content of the same size.

    The caches of Python, pytest and mypy know a source by its size and the whole second of its mtime. Within that
    second they would take the new source for the old one.
    """
    second = replaced_mtime // _SECOND_NS
    if name.endswith((".py", ".pyi")) and second == time.time_ns() // _SECOND_NS:
        return (second + 1) * _SECOND_NS + _TICK_NS
    return 0


def wait_until(moment: int) -> None:
    time.sleep(min(max(moment - time.time_ns(), 0), _SECOND_NS + _TICK_NS) / _SECOND_NS)


def settle(times: Iterable[int | None]) -> dict[int, int]:
    """The real time for each `WriteOrder` among these."""
    orders = sorted({each for each in times if isinstance(each, WriteOrder)})
    now = time.time_ns()
    return {order: now + rank * _STEP_NS for rank, order in enumerate(orders)}
