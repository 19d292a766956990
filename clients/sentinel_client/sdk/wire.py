"""One JSON-RPC call as bytes. Each call has a connection of its own, so nothing needs multiplexing."""

import json
import os
import socket
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from sentinel.protocol.errors import InvalidParams, SentinelError
from sentinel.protocol.locations import Locations, socket_address
from sentinel.protocol.text import escape


class DaemonUnavailable(SentinelError):
    """No daemon listens, or it went away before it answered."""

    code = 0  # never on the wire


class Message(NamedTuple):
    notification: str | None  # its method, or None for the call's answer
    value: Any


def connect(path: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        with socket_address(path) as address:
            connection.connect(address)
    except OSError as error:
        connection.close()
        if "SENTINEL_DRAFT" in os.environ and path == Locations().approver_socket:
            raise DaemonUnavailable("a command under `sentinel try` cannot do this. Run it outside.") from None
        raise DaemonUnavailable(
            f"no Sentinel daemon answers at {escape(str(path))} ({error.strerror}). "
            "Start one with `sentinel serve`, or for good with `sentinel service install`."
        ) from None
    return connection


def encode(method: str, params: Mapping[str, Any]) -> bytes:
    given = {name: value for name, value in params.items() if value is not None}
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": given}
    return json.dumps(request, default=_as_text).encode() + b"\n"


def _as_text(value: object) -> str:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    hint = "; send binary content as content_base64 or content_file" if isinstance(value, bytes) else ""
    raise InvalidParams(f"a value of type {type(value).__name__} cannot be sent as JSON{hint}")


class Decoder:
    def __init__(self) -> None:
        self._unfinished: list[bytes] = []

    def feed(self, received: bytes) -> Iterator[Message]:
        """The messages that these bytes complete. No bytes means that the connection ended."""
        if not received:
            raise DaemonUnavailable("the Sentinel daemon stopped before it answered")
        *endings, rest = received.split(b"\n")
        for ending in endings:
            message = json.loads(b"".join([*self._unfinished, ending]))
            self._unfinished.clear()
            if "error" in message:
                raise SentinelError.from_wire(message["error"])
            yield Message(message.get("method"), message["params" if "method" in message else "result"])
        self._unfinished.append(rest)
