"""Each tool's arguments, and their schemas."""

from typing import Annotated, Any, Self

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from sentinel.protocol.errors import InvalidParams
from sentinel_client.mcp_server import leniency, schemas
from sentinel_client.mcp_server.schemas import Schema

Id = Annotated[str, Field(description="The proposal's id.")]
Seconds = Annotated[
    float, Field(ge=0, description="How long to wait for the outcome, at most 45. With 0 the call returns at once.")
]
_USUAL_WAIT = 25
_FOR_THE_HOST = {"wait_for_previous"}  # Gemini CLI adds this to every tool, and passes it on

_PLAN_FIELDS = {
    "operation_type": ("string", 'A word or two for the job, such as "refactor".'),
    "targets": ("array", "The operations, in the order in which they run."),
    "reversible": ("boolean", "Leave this out. False destroys data for good, and costs the person a second phrase."),
    "cwd": ("string", "The folder that relative paths start from. By default, the one in which this server started."),
}


class Arguments(BaseModel):
    model_config = ConfigDict(extra="forbid")

    @classmethod
    def of(cls, sent: dict[str, Any]) -> Self:
        try:
            return cls.model_validate(cls.as_meant({name: sent[name] for name in sent if name not in _FOR_THE_HOST}))
        except ValidationError as error:
            mistakes = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise InvalidParams("; ".join(mistakes)) from None

    @classmethod
    def as_meant(cls, sent: dict[str, Any]) -> dict[str, Any]:
        meant: dict[str, Any] = leniency.as_meant(sent, cls.input_schema())
        return meant

    @classmethod
    def input_schema(cls) -> Schema:
        return schemas.simplified(cls.model_json_schema(), {})


class Preview(Arguments):
    model_config = ConfigDict(extra="allow")  # the plan's own fields, which the daemon checks

    plan_file: Annotated[
        str | None, Field(description='Instead of targets: the path of a JSON file that holds {"targets": [...]}.')
    ] = None

    @classmethod
    def input_schema(cls) -> Schema:
        offered: Schema = {name: {"type": kind, "description": text} for name, (kind, text) in _PLAN_FIELDS.items()}
        offered["targets"]["items"] = schemas.target()
        return {"type": "object", "properties": offered | super().input_schema()["properties"]}


class Propose(Preview):
    wait_seconds: Seconds = _USUAL_WAIT


class Withdraw(Arguments):
    id: Id


class Wait(Arguments):
    id: Id
    wait_seconds: Seconds = _USUAL_WAIT


class Undo(Wait):
    only: Annotated[list[int] | None, Field(description="The indexes of the operations to undo. By default, all.")] = (
        None
    )


class Hash(Arguments):
    paths: Annotated[list[str], Field(min_length=1, max_length=100)]
