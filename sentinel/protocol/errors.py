"""Errors that carry their wire code. The daemon raises them, and the SDK raises them again on the other side."""

from collections.abc import Mapping
from typing import Any, ClassVar

from sentinel.protocol.messages import Problem
from sentinel.protocol.text import and_more, escape


class SentinelError(Exception):
    """The message is safe to print: control characters in it are already escapes."""

    code: ClassVar[int] = -32603

    def __init__(self, message: str, problems: list[Problem] | None = None) -> None:
        super().__init__(message)
        self.message = message
        self.problems = problems or []

    @classmethod
    def about(cls, problems: Mapping[int, str]) -> "SentinelError":
        """An error about targets, by index. Its message quotes the first."""
        listed = [Problem(index=index, message=message) for index, message in sorted(problems.items())]
        more = f" ({and_more(len(listed) - 1)})" if len(listed) > 1 else ""
        return cls(f"target {listed[0]['index']}: {listed[0]['message']}{more}", listed)

    def to_wire(self) -> dict[str, Any]:
        data = {"data": {"problems": self.problems}} if self.problems else {}
        return {"code": self.code, "message": self.message, **data}

    @staticmethod
    def from_wire(error: Mapping[str, Any]) -> "SentinelError":
        kind = _BY_CODE.get(error["code"], SentinelError)
        data = error.get("data", {})
        if isinstance(data, str):  # the name of an unknown method
            return kind(f"{error['message']}: {escape(data)}")
        return kind(error["message"], data.get("problems"))


class ParseError(SentinelError):
    code = -32700


class InvalidRequest(SentinelError):
    code = -32600


class UnknownMethod(SentinelError):
    code = -32601


class InvalidParams(SentinelError):
    code = -32602


class UnknownProposal(SentinelError):
    code = -32001


class Conflict(SentinelError):
    """The plan conflicts with the files, or with an earlier use of its key."""

    code = -32002


class NotPermitted(SentinelError):
    code = -32003


class WrongState(SentinelError):
    code = -32004


class WrongDigest(SentinelError):
    code = -32005


class OverLimit(SentinelError):
    code = -32006


_BY_CODE = {kind.code: kind for kind in SentinelError.__subclasses__()}
