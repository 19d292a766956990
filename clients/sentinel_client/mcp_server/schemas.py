"""The protocol's types as models are shown them. A new action or field needs no change here."""

import inspect
from functools import cache
from typing import Any

from pydantic import TypeAdapter

from sentinel.protocol.actions import ACTIONS, SYNONYMS, Action, Shape

Schema = dict[str, Any]

# Sentinel performs every action here. A model that fills in every field would date its files to 1970.
_NOT_OFFERED = {"executor", "mtime_ns", "written_ns", "group", "xattrs"}


@cache
def target() -> Schema:
    """One object with the fields of every action, since some models' interfaces take no union."""
    union = TypeAdapter(Action).json_schema()
    members = [simplified(member, union["$defs"]) for member in union["anyOf"]]
    fields = {name: field for each in members for name, field in each["properties"].items() if name not in _NOT_OFFERED}
    del fields["action"]
    return {
        "type": "object",
        "properties": {"action": {"type": "string", "enum": [*ACTIONS, *SYNONYMS]}, **fields},
        "required": [name for name in members[0]["required"] if all(name in each["required"] for each in members)],
    }


def list_of_actions() -> str:
    return "\n".join(f"- {name}({_own_fields(shape)}): {_description(shape)}" for name, shape in ACTIONS.items())


def _own_fields(shape: Shape) -> str:
    common = set.intersection(*(set(each.fields) for each in ACTIONS.values()))
    own = [name for name in shape.fields if name not in common | _NOT_OFFERED]
    return ", ".join(name if name in shape.required else f"{name}?" for name in own)


def _description(shape: Shape) -> str:
    return " ".join(str(inspect.getdoc(shape.type)).split())


def simplified(schema: Schema, definitions: Schema) -> Schema:
    """Inline references and drop unions with null, because some models' interfaces take neither."""
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    schema = schema.get("anyOf", [{}])[0] | schema
    plain = {
        key: value for key, value in schema.items() if key not in ("title", "anyOf", "$defs") and value is not None
    }
    if "items" in plain:
        plain["items"] = simplified(plain["items"], definitions)
    if "properties" in plain:
        plain["properties"] = {name: simplified(each, definitions) for name, each in plain["properties"].items()}
    return plain
