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
Chosen = list[int | str] | None  # indexes, or the approver's terms, such as "3-5" and "*.md"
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
            return cls.model_validate(cls.repaired({name: sent[name] for name in sent if name not in _FOR_THE_HOST}))
        except ValidationError as error:
            mistakes = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            raise InvalidParams("; ".join(mistakes)) from None

    @classmethod
    def repaired(cls, sent: dict[str, Any]) -> dict[str, Any]:
        arguments: dict[str, Any] = leniency.repaired(sent, cls.input_schema())
        return arguments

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


class ById(Arguments):
    id: Id


class Wait(Arguments):
    id: Id
    wait_seconds: Seconds = _USUAL_WAIT


class Undo(Arguments):
    id: Annotated[str | None, Field(description="The proposal to undo.")] = None
    ids: Annotated[list[str] | None, Field(description="Several proposals, to undo as one.")] = None
    since: Annotated[
        str | None, Field(description="Undo all of yours that ran since this ISO 8601 time (UTC unless it says).")
    ] = None
    path: Annotated[str | None, Field(description="Undo only what concerns this file or folder.")] = None
    only: Annotated[Chosen, Field(description="With id: the indexes of the operations to undo. By default, all.")] = (
        None
    )
    exclude: Annotated[Chosen, Field(description="With id: the indexes of the operations to leave as they are.")] = None
    merge: Annotated[
        bool, Field(description="Keep later changes to the same files, and take back only yours around them.")
    ] = False
    touch: Annotated[bool, Field(description="Date the restored files now, so that build tools notice them.")] = False
    wait_seconds: Seconds = _USUAL_WAIT


class Versions(Arguments):
    path: str


class Hash(Arguments):
    paths: Annotated[list[str], Field(min_length=1, max_length=100)]
