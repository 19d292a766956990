"""How a proposal's parts look in the store. Each is JSON with named fields; a long list names its columns once."""

import zlib
from collections.abc import Sequence
from typing import Any, TypeVar

from sentinel.engine.content import Extent
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.protocol import json_steps
from sentinel.store.records import Body, Label, Outcome

Row = TypeVar("Row", Effect, Label)

DEFLATED_FROM = 2_000  # rows; `json_steps` gives so many in several pieces


def to_column(part: object) -> str | bytes:
    """JSON as text or, if it is long, deflated: a large plan says the same things many times."""
    if json_steps.bulk(part) < DEFLATED_FROM:
        return json_steps.encode(part)
    deflate = zlib.compressobj(1)
    return b"".join([*(deflate.compress(piece.encode()) for piece in json_steps.pieces(part)), deflate.flush()])


def from_column(stored: str | bytes) -> Any:
    return json_steps.decode(zlib.decompress(stored).decode() if isinstance(stored, bytes) else stored)


def dump_rows(kind: type[Row], rows: Sequence[Row]) -> dict[str, Any]:
    return {"columns": kind._fields, "rows": rows}


def load_rows(kind: type[Row], stored: Any) -> list[Row]:
    columns, rows = stored["columns"], stored["rows"]
    if tuple(columns) == kind._fields[: len(columns)]:
        return [kind(*row) for row in rows]
    return [kind(**dict(zip(columns, row, strict=True))) for row in rows]


def dump_requests(requests: Sequence[Request[Any]]) -> list[Any]:
    """Each is its fields, its content's offset, size and SHA-256 in the pack, and its two flags."""
    return [
        (fields, content[1:] if isinstance(content, Extent) else None, irreversible, by_claw)
        for fields, content, irreversible, by_claw in requests
    ]


def load_requests(stored: list[Any], pack: str) -> list[Request[Any]]:
    return [
        Request(fields, content and Extent(pack, *content), irreversible, by_claw)
        for fields, content, irreversible, by_claw in stored
    ]


def dump_body(body: Body) -> dict[str, Any]:
    return vars(body) | {"labels": dump_rows(Label, body.labels), "effects": dump_rows(Effect, body.effects)}


def load_body(stored: dict[str, Any]) -> Body:
    rows: dict[str, Any] = {
        "labels": load_rows(Label, stored["labels"]),
        "effects": load_rows(Effect, stored["effects"]),
    }
    return Body(**stored | rows)


def dump_outcome(outcome: Outcome) -> dict[str, Any]:
    """A field that goes by index is a list of pairs, since JSON's keys are text."""
    return {name: list(value.items()) if isinstance(value, dict) else value for name, value in vars(outcome).items()}


def load_outcome(stored: dict[str, Any]) -> Outcome:
    by_index = [name for name, value in vars(Outcome([])).items() if isinstance(value, dict)]
    tables: dict[str, Any] = {name: dict(stored.get(name, ())) for name in by_index}
    return Outcome(**stored | tables)
