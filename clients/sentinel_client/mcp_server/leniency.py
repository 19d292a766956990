"""Repairs the mistakes that models often make in arguments, where only one meaning is possible.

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


def repaired(value: Any, schema: Schema, place: str = "") -> Any:
    """Return the value as the schema wants it. Any other mistake is left for validation to report."""
    if isinstance(value, str) and schema.get("type") in _CONTAINERS:
        value = _decoded(value, _CONTAINERS[schema["type"]], place)
    if isinstance(value, list) and "items" in schema:
        return [repaired(each, schema["items"], f"{place}.{index}") for index, each in enumerate(value)]
    if isinstance(value, dict) and "properties" in schema:
        properties, fields = schema["properties"], _normalized(value)
        optional = properties.keys() - schema.get("required", ()) - set(_INLINE_CONTENT)
        return {
            name: repaired(each, properties.get(name, {}), f"{place}.{name}".lstrip("."))
            for name, each in fields.items()
            if not (each == "" and name in optional)
        }
    return value


def _normalized(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields as the daemon will read them: names in any letter case, and null as left out."""
    try:
        return lower_keys({name: value for name, value in fields.items() if value is not None})
    except ValueError as error:
        raise InvalidParams(str(error)) from None


def without_blanks(target: dict[str, Any]) -> dict[str, Any]:
    """Remove empty fields that belong to other actions. Empty content stays only if there is no other content."""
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
