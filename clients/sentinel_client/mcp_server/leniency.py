"""What models send in place of what a schema asks for, where it has only one meaning.

Some send a list as a string of JSON. Others fill in every field, and give an empty value where they mean none.
"""

import json
from typing import Any

from sentinel.protocol.actions import ACTIONS, normal_action
from sentinel.protocol.errors import InvalidParams
from sentinel.protocol.keys import lower_keys
from sentinel.protocol.text import escape
from sentinel_client.mcp_server.schemas import Schema

_CONTAINERS = {"array": "list", "object": "object"}
_INLINE_CONTENT = ("content", "content_base64")
CONTENT_FIELDS = {*_INLINE_CONTENT, "content_file"}
_ALL_FIELDS = {name for shape in ACTIONS.values() for name in shape.fields}


def as_meant(value: Any, schema: Schema, place: str = "") -> Any:
    """The value as it should have been sent. What is wrong in any other way is left for validation to name."""
    if isinstance(value, str) and schema.get("type") in _CONTAINERS:
        value = _decoded(value, _CONTAINERS[schema["type"]], place)
    if isinstance(value, list) and "items" in schema:
        return [as_meant(each, schema["items"], f"{place}.{index}") for index, each in enumerate(value)]
    if isinstance(value, dict) and "properties" in schema:
        properties, fields = schema["properties"], _plain(value)
        optional = properties.keys() - schema.get("required", ()) - set(_INLINE_CONTENT)
        return {
            name: as_meant(each, properties.get(name, {}), f"{place}.{name}".lstrip("."))
            for name, each in fields.items()
            if not (each == "" and name in optional)
        }
    return value


def _plain(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields as the daemon will read them: names in any letter case, and null as left out."""
    try:
        return lower_keys({name: value for name, value in fields.items() if value is not None})
    except ValueError as error:
        raise InvalidParams(str(error)) from None


def without_blanks(target: dict[str, Any]) -> dict[str, Any]:
    """Without the blank fields of other actions. Empty content counts only if there is no other content."""
    if (shape := ACTIONS.get(normal_action(str(target.get("action"))))) is None:
        return target
    unused = _ALL_FIELDS - shape.fields.keys()
    sources = [name for name in target if name in CONTENT_FIELDS]
    unused |= set(sources) - set(sorted(sources, key=lambda name: not target[name])[:1])
    return {name: value for name, value in target.items() if name not in unused or value not in ("", [], False)}


def _decoded(text: str, kind: str, place: str) -> Any:
    try:
        return json.loads(text, strict=False)  # a line end inside a string can only mean itself
    except (ValueError, RecursionError) as error:
        raise InvalidParams(
            f"{place} must be a JSON {kind}, but is text that is not JSON: {escape(str(error))}"
        ) from None
