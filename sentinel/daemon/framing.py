"""From bytes to JSON values, within limits. No I/O."""

import json
import re
from collections.abc import Iterator
from itertools import chain
from typing import Any, NoReturn

from sentinel.approval.settings import Limits
from sentinel.protocol.errors import OverLimit, ParseError

# A decoded value takes some 30 times the bytes of its shortest spelling, so size alone does not bound memory.
_VALUES_PER_OPERATION, _LEAST_VALUES = 12, 100_000
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+"')


class Lines:
    def __init__(self) -> None:
        self._buffer: bytearray | None = bytearray()  # None while the rest of an overlong line is passed over

    def feed(self, received: bytes, most_bytes: int) -> Iterator[bytearray | OverLimit]:
        for number, piece in enumerate(received.split(b"\n")):
            if number:
                line, self._buffer = self._buffer, bytearray()
                if line and not line.isspace():
                    yield line
            if self._buffer is not None:
                self._buffer += piece
                if len(self._buffer) > most_bytes:
                    self._buffer = None
                    yield OverLimit(f"the message is over the limit of {most_bytes:,} bytes")


def decode(line: bytearray, limits: Limits) -> Any:
    """Empties the line, to hold a large message only once."""
    most_values = max(limits.plan_operations * _VALUES_PER_OPERATION, _LEAST_VALUES)
    if _count_values(line) > most_values and _count_outside_strings(line, most_values) > most_values:
        raise OverLimit(f"the message holds more than a plan of {limits.plan_operations:,} operations, the limit, can")
    try:
        text = line.decode("utf-8-sig")
        line.clear()
        message = json.loads(text, parse_constant=_refuse_constant)
    except RecursionError:
        raise _too_deep(limits) from None
    except ValueError as error:
        raise ParseError(f"not JSON in UTF-8: {error}") from None

    level = [message]
    for _ in range(limits.json_depth + 1):
        if not (level := [value for value in level if type(value) in (dict, list)]):
            return message
        level = list(chain.from_iterable(value.values() if type(value) is dict else value for value in level))
    raise _too_deep(limits)


def _count_values(text: bytearray, start: int = 0, end: int | None = None) -> int:
    return sum(text.count(mark, start, end) for mark in (b",", b"[", b"{"))


def _count_outside_strings(line: bytearray, enough: int) -> int:
    counted = position = 0
    while counted <= enough and (start := line.find(b'"', position)) >= 0 and (string := _STRING.match(line, start)):
        counted += max(_count_values(line, position, start), line[start - 1] == ord('"'))
        position = string.end()
    return counted + _count_values(line, position)


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


def _too_deep(limits: Limits) -> OverLimit:
    return OverLimit(f"the message is over the limit of {limits.json_depth} levels of JSON")
