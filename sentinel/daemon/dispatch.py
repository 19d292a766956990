"""JSON-RPC 2.0, by way of jsonrpcserver.

The library finds each method, runs the calls of a batch, leaves notifications unanswered and shapes the replies. Two
checks are made here instead. Its schema would fail a whole batch for one bad member, which the specification forbids.
And params are checked by each method's pydantic model, whose errors name the field.
"""

import math
import warnings
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, get_type_hints

import structlog
from pydantic import BaseModel, ValidationError

from sentinel.daemon.connection import Connection
from sentinel.daemon.framing import out_of_memory
from sentinel.policy.settings import Limits
from sentinel.protocol.errors import InvalidParams, InvalidRequest, OverLimit, SentinelError
from sentinel.protocol.fields import explain
from sentinel.protocol.json_steps import bulk
from sentinel.store.reserve import lacks_room

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    import jsonrpcserver

log = structlog.get_logger()

Method = Callable[[Connection, Any], Awaitable[object]]

_INVALID = None  # the "method" of an invalid request. It is no string, so no client can name it.
_MOST_LISTED_IN_A_BATCH = 250_000  # operations and headers; its answers are all held until the last is there


class _Message:
    """What the calls of one message share."""

    def __init__(self, connection: Connection) -> None:
        self.connection = connection
        self.listed = 0  # operations and headers in the answers so far


class Dispatcher:
    def __init__(self, methods: Mapping[str, Method]) -> None:
        self._methods: dict[Any, Any] = {name: _adapt(name, method) for name, method in methods.items()}
        self._methods[_INVALID] = _refuse

    async def respond(self, connection: Connection, message: Any, limits: Limits) -> Any:
        if not (isinstance(message, list) and message):
            checked: Any = _checked(message)
        elif len(message) <= limits.batch_calls:
            checked = [_checked(call) for call in message]
        else:
            raise OverLimit(
                f"{len(message):,} calls are over the limit of {limits.batch_calls:,} a batch (limits.batch_calls)"
            )
        return await jsonrpcserver.async_dispatch_to_serializable(
            "", self._methods, context=_Message(connection), deserializer=lambda _: checked, validator=lambda each: each
        )


def _checked(call: Any) -> dict[str, Any]:
    """The call as jsonrpcserver gets it, with its params as one argument."""
    if flaw := _flaw(call):
        usable_id = isinstance(call, dict) and _is_id(call.get("id"))
        return {"method": _INVALID, "params": [InvalidRequest(flaw)], "id": call.get("id") if usable_id else None}
    return {**call, "params": [call.get("params") or {}]}


def _flaw(call: object) -> str | None:
    if not isinstance(call, dict):
        return "a request must be an object, or a batch of at least one"
    if call.get("jsonrpc") != "2.0":
        return 'jsonrpc: must be "2.0"'
    if not isinstance(call.get("method"), str):
        return "method: must be a string"
    if not isinstance(call.get("params", {}), dict | list):
        return "params: must be an object"
    return None if _is_id(call.get("id")) else "id: must be a string, a number or null"


def _is_id(value: object) -> bool:
    return value is None or type(value) in (str, int) or (type(value) is float and math.isfinite(value))


async def _refuse(message: _Message, error: SentinelError) -> Any:
    return jsonrpcserver.Error(**error.to_wire())


def _adapt(name: str, method: Method) -> Callable[[_Message, Any], Awaitable[Any]]:
    model: type[BaseModel] = get_type_hints(method)["params"]

    async def call(message: _Message, sent: Any) -> Any:
        try:
            result = await method(message.connection, _validated(model, sent))
            if listed := bulk(result):
                if message.listed > _MOST_LISTED_IN_A_BATCH:
                    raise OverLimit("the call was made, but the batch has no room left for its answer")
                message.listed += listed
            return jsonrpcserver.Success(result)
        except Exception as error:
            return await _refuse(message, _for_the_client(error, name))

    return call


def _validated(model: type[BaseModel], sent: Any) -> BaseModel:
    if isinstance(sent, list):
        raise InvalidParams("params: must be named, in an object")
    try:
        return model.model_validate(sent)
    except ValidationError as error:
        raise InvalidParams(explain(error)) from None


def _for_the_client(error: Exception, method: str) -> SentinelError:
    if isinstance(error, SentinelError):
        return error
    if isinstance(error, MemoryError):
        return out_of_memory()
    log.exception("a call failed", method=method)
    if lacks_room(error):
        return SentinelError("Sentinel's own disk is full or over a quota. Free some room, or run `sentinel purge`.")
    return SentinelError("internal error; the daemon's log has the details")
