"""From bytes to JSON values, within limits, and back. No I/O."""

from collections.abc import Iterator
from itertools import chain
from typing import Any

from sentinel.policy.settings import Limits
from sentinel.protocol import json_steps
from sentinel.protocol.errors import OverLimit, ParseError, SentinelError

# A decoded value takes some 30 times the bytes of its shortest spelling, so size alone does not bound memory.
_VALUES_PER_OPERATION, _LEAST_VALUES = 12, 1_000_000


class Lines:
    def __init__(self) -> None:
        self._buffer: bytearray | None = bytearray()  # None while the rest of an overlong line is passed over

    def feed(self, received: bytes, most_bytes: int) -> Iterator[bytearray | OverLimit]:
        for number, piece in enumerate(received.split(b"\n")):
            if number:
                line, self._buffer = self._buffer, bytearray()
                if line and not line.isspace():
                    yield line
            if self._buffer is not None and (refusal := _extend(self._buffer, piece, most_bytes)):
                self._buffer = None
                yield refusal


def _extend(line: bytearray, piece: bytes, most_bytes: int) -> OverLimit | None:
    if len(line) + len(piece) > most_bytes:
        return OverLimit(f"the message is over the limit of {most_bytes:,} bytes (limits.message_bytes)")
    try:
        line += piece
    except MemoryError:
        return out_of_memory()
    return None


def decode(line: bytearray, limits: Limits) -> Any:
    """Decode one message. This empties `line`, so that a large message is in memory only once."""
    most_values = max(limits.plan_operations * _VALUES_PER_OPERATION, _LEAST_VALUES)
    if len(line) > most_values and holds_more_values(line, most_values):
        raise OverLimit(
            f"the message is too large for the limit of {limits.plan_operations:,} operations (limits.plan_operations)"
        )
    try:
        text = line.decode("utf-8-sig")
        line.clear()
        message = json_steps.decode(text)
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


def holds_more_values(line: bytearray, most: int, step: int = 1 << 18) -> bool:
    """Counts the commas and opening brackets outside strings, without decoding anything."""
    counted, in_string, open_escape = 0, False, b""
    for start in range(0, len(line), step):
        plain = (open_escape + line[start : start + step]).replace(b"\\\\", b"").replace(b'\\"', b"")
        parts = plain.split(b'"')
        counted += sum(map(b"".join(parts[in_string::2]).count, b",[{"))
        if counted > most:
            return True
        in_string ^= len(parts) % 2 == 0
        open_escape = b"\\" if plain.endswith(b"\\") else b""
    return False


def _too_deep(limits: Limits) -> OverLimit:
    return OverLimit(f"the message is over the limit of {limits.json_depth} levels of JSON (limits.json_depth)")


def out_of_memory() -> OverLimit:
    return OverLimit("the message needs more memory than the daemon has")


def error_reply(error: SentinelError, request_id: object = None) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "error": error.to_wire(), "id": request_id}


def notification(method: str, params: object) -> dict[str, Any]:
    return {"jsonrpc": "2.0", "method": method, "params": params}


def frame(message: object) -> Iterator[bytes]:
    """A line in pieces, each quick to make. The last one, and no other, ends in a newline."""
    pieces = _batch_pieces(message) if isinstance(message, list) else json_steps.pieces(message)
    piece = next(pieces)
    for following in pieces:
        yield piece.encode()
        piece = following
    yield piece.encode() + b"\n"


def _batch_pieces(replies: list[object]) -> Iterator[str]:
    for number, reply in enumerate(replies):
        yield "," if number else "["
        yield from json_steps.pieces(reply)
    yield "]"
