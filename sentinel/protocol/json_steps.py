"""JSON in small steps. One long call into C would hold the interpreter's lock, and so block every other client."""

import json
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

_ITEMS_A_PIECE = 1_000


class Mapped:
    """Encodes as the list of `make(each)`, of which no more than one piece is ever in memory."""

    def __init__(self, make: Callable[[Any], object], items: Sequence[Any]) -> None:
        self._make = make
        self._items = items

    def __len__(self) -> int:
        return len(self._items)

    def __getitem__(self, part: slice) -> list[object]:
        return list(map(self._make, self._items[part]))


def bulk(value: object) -> int:
    """The length of a list, or of all those that a dictionary leads to."""
    if type(value) is dict:
        return sum([bulk(each) for each in value.values() if type(each) in (dict, list, Mapped)])
    return len(value) if type(value) is list or type(value) is Mapped else 0


def pieces(value: Any, *, sort_keys: bool = False) -> Iterator[str]:
    """Compact ASCII JSON."""
    whole = json.JSONEncoder(separators=(",", ":"), check_circular=False, sort_keys=sort_keys, default=_listed).encode
    if bulk(value) <= _ITEMS_A_PIECE:
        yield whole(value)
    elif type(value) is not dict:
        for start in range(0, len(value), _ITEMS_A_PIECE):
            yield ("," if start else "[") + whole(value[start : start + _ITEMS_A_PIECE])[1:-1]
        yield "]"
    else:
        for number, key in enumerate(sorted(value) if sort_keys else value):
            yield f"{',' if number else '{'}{whole(key)}:"
            yield from pieces(value[key], sort_keys=sort_keys)
        yield "}"


def _listed(value: Mapped) -> list[object]:
    return value[:]


def encode(value: object, *, sort_keys: bool = False) -> str:
    return "".join(pieces(value, sort_keys=sort_keys))


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON value")


# The hooks change nothing. They are Python, so each is a moment at which another thread may run.
decode = json.JSONDecoder(
    object_hook=lambda fields: fields, parse_int=lambda digits: int(digits), parse_constant=_refuse_constant
).decode
