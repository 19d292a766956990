"""JSON-RPC 2.0 through jsonrpcserver, which is handed one decoded and checked call at a time."""

import math
import warnings
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, get_type_hints

import anyio
import structlog
from pydantic import BaseModel, ValidationError

from sentinel.daemon.connection import Connection
from sentinel.daemon.framing import error_reply, out_of_memory
from sentinel.policy.settings import Limits
from sentinel.protocol.errors import InvalidParams, InvalidRequest, OverLimit, SentinelError, UnknownMethod
from sentinel.protocol.fields import explain
from sentinel.protocol.json_steps import bulk
from sentinel.protocol.text import clip, escape

with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
    import jsonrpcserver

log = structlog.get_logger()

Method = Callable[[Connection, Any], Awaitable[object]]

_MOST_LISTED_IN_A_BATCH = 250_000  # operations and headers; its answers are all held until the last is there


class Dispatcher:
    def __init__(self, methods: Mapping[str, Method]) -> None:
        self._methods = {name: _adapt(name, method) for name, method in methods.items()}

    async def respond(self, connection: Connection, message: Any, limits: Limits) -> Any:
        if not isinstance(message, list) or not message:
            return await self._respond_to_one(connection, message)
        if len(message) > limits.batch_calls:
            raise OverLimit(
                f"{len(message):,} calls are over the limit of {limits.batch_calls:,} a batch (limits.batch_calls)"
            )
        replies: list[Any] = [None] * len(message)
        listed = 0

        async def respond_to(position: int) -> None:
            nonlocal listed
            reply = await self._respond_to_one(connection, message[position])
            if bulk(reply) and listed > _MOST_LISTED_IN_A_BATCH:
                refusal = OverLimit("the call was made, but the batch has no room left for its answer")
                reply = error_reply(refusal, reply["id"])
            listed += bulk(reply)
            replies[position] = reply

        async with anyio.create_task_group() as calls:
            for position in range(len(message)):
                calls.start_soon(respond_to, position)
        return [reply for reply in replies if reply] or None

    async def _respond_to_one(self, connection: Connection, call: Any) -> Any:
        if flaw := _flaw(call):
            usable_id = isinstance(call, dict) and _is_id(call.get("id"))
            return error_reply(InvalidRequest(flaw), call.get("id") if usable_id else None)
        if call["method"] not in self._methods:
            unknown = UnknownMethod(f'this socket has no method "{escape(clip(call["method"], 60))}"')
            return error_reply(unknown, call["id"]) if "id" in call else None
        # The params go as one argument, so that the method's model judges them, not its signature.
        whole = {**call, "params": [call.get("params") or {}]}
        return await jsonrpcserver.async_dispatch_to_serializable(
            "", self._methods, context=connection, deserializer=lambda _: whole, validator=lambda request: request
        )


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


def _adapt(name: str, method: Method) -> Callable[[Connection, Any], Awaitable[Any]]:
    model: type[BaseModel] = get_type_hints(method)["params"]

    async def call(connection: Connection, sent: Any) -> Any:
        try:
            if isinstance(sent, list):
                raise InvalidParams("params: must be named, in an object")
            try:
                params = model.model_validate(sent)
            except ValidationError as error:
                raise InvalidParams(explain(error)) from None
            return jsonrpcserver.Success(await method(connection, params))
        except SentinelError as error:
            return jsonrpcserver.Error(**error.to_wire())
        except MemoryError:
            return jsonrpcserver.Error(**out_of_memory().to_wire())
        except Exception:
            log.exception("a call failed", method=name)
            return jsonrpcserver.Error(**SentinelError("internal error; the daemon's log has the details").to_wire())

    return call
