"""Checking a plan's shape, and bringing its targets into the one form that the simulator reads."""

import base64
import difflib
import os
import re
from functools import lru_cache
from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from sentinel.engine.simulate.effects import Request
from sentinel.protocol.errors import InvalidParams, OverLimit
from sentinel.protocol.plan import ACTIONS, SYNONYMS, Edit, Plan, Target
from sentinel.protocol.text import clip, escape

_PLAN, _TARGET, _EDIT = (TypeAdapter(shape).validator for shape in (Plan, Target, Edit))
_PLAN_FIELDS, _TARGET_FIELDS, _EDIT_FIELDS = (frozenset(shape.__annotations__) for shape in (Plan, Target, Edit))
_ALWAYS = {"action", "path", "description", "reversible", "executor"}
_ALLOWED = {action: _ALWAYS | needed | optional | {"expect_sha256"} for action, (needed, optional) in ACTIONS.items()}
_MEANT = {"remove": "delete", "rm": "delete", "mv": "move", "cp": "copy", "source": "path", "to": "destination"}
_LONGEST_NAME, _LONGEST_PATH = 200, 4095


class ValidPlan(NamedTuple):
    claw_id: str
    operation_type: str
    requests: list[Request]


def validate_plan(sent: dict[str, Any], most_operations: int) -> ValidPlan:
    for name, value in sent.items():
        if name.lower() == "targets" and isinstance(value, list) and len(value) > most_operations:
            raise OverLimit(
                f"{len(value):,} operations are over the limit of {most_operations:,} a plan (limits.plan_operations)"
            )
    try:
        fields = known_fields(sent, _PLAN_FIELDS)
        plan: Plan = _PLAN.validate_python(_outline(fields, "targets"), strict=True)
        targets = fields["targets"]
        _check_plan(plan, targets)
    except ValueError as error:
        raise InvalidParams(f"plan: {explain(error)}") from None

    requests, problems = [], {}
    for index, target in enumerate(targets):
        try:
            requests.append(_request(target, plan))
        except ValueError as error:
            problems[index] = explain(error)
    if problems:
        raise InvalidParams.about(problems)
    return ValidPlan(plan["claw_id"], plan["operation_type"], requests)


def explain(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    told = (
        (".".join(map(str, each["loc"])), each["msg"].removeprefix("Value error, ").removeprefix(": "))
        for each in error.errors(include_input=False)[:5]
    )
    return escape("; ".join(f"{where}: {what}" if where else what for where, what in told))


def _check_plan(plan: Plan, targets: object) -> None:
    if not targets:
        raise ValueError("targets: there must be at least one")
    check_name("claw_id", plan["claw_id"])
    check_name("operation_type", plan["operation_type"])
    if "cwd" in plan:
        plan["cwd"] = absolute("cwd", plan["cwd"], None)


def check_name(field: str, text: str) -> str:
    if not 0 < len(text) <= _LONGEST_NAME:
        raise ValueError(f"{field}: must have 1 to {_LONGEST_NAME} characters")
    return text


def known_fields(sent: object, known: frozenset[str]) -> dict[str, Any]:
    """A null field counts as left out, and the letter case of a field's name does not count."""
    if not isinstance(sent, dict):
        raise ValueError("must be an object")
    if known.issuperset(sent) and None not in sent.values():
        return sent
    fields: dict[str, Any] = {}
    for name, value in sent.items():
        if name.lower() not in known:
            raise ValueError(f"unknown field {_unknown(name, known)}")
        if name.lower() in fields:
            raise ValueError(f"{name.lower()}: given twice, in different letter case")
        if value is not None:
            fields[name.lower()] = value
    return fields


def _outline(fields: dict[str, Any], members: str) -> dict[str, Any]:
    """What pydantic is shown. A list's members are checked one by one, so that a long list of mistakes is cheap."""
    if isinstance(fields.get(members), list):
        fields = {**fields, members: []}
    return {**fields, "executor": fields["executor"].lower()} if isinstance(fields.get("executor"), str) else fields


def _unknown(word: str, known: frozenset[str]) -> str:
    return f'"{escape(clip(word, 60))}"{_suggestion(word[:60].lower(), known)}'


@lru_cache(maxsize=256)
def _suggestion(word: str, known: frozenset[str]) -> str:
    close = [_MEANT[word]] if _MEANT.get(word) in known else difflib.get_close_matches(word, known, 1)
    return f' (did you mean "{close[0]}"?)' if close else ""


def _request(sent: object, plan: Plan) -> Request:
    fields = known_fields(sent, _TARGET_FIELDS)
    request: Request = _TARGET.validate_python(_outline(fields, "edits"), strict=True)
    if "edits" in request:
        request["edits"] = [_edit(number, edit) for number, edit in enumerate(fields["edits"])]
    action = request["action"].lower()
    if not request.pop("reversible", plan.get("reversible", True)):
        request["reversible"] = False
    if request.pop("executor", "claw" if action == "import" else plan.get("executor")) == "claw":
        request["executor"] = "claw"
        if not action or not request["path"]:
            raise ValueError("action and path must not be empty")
        return request

    action = request["action"] = SYNONYMS.get(action, action)
    if action not in ACTIONS:
        unknown = _unknown(fields["action"], frozenset(ACTIONS))
        raise ValueError(f'unknown action {unknown}; if the Claw performs it, set "executor": "claw"')
    if not _ALLOWED[action].issuperset(request):
        raise ValueError(f"{min(request.keys() - _ALLOWED[action])}: {action} does not take this field")
    for name in ACTIONS[action][0]:
        if name not in request:
            hint = '; if the Claw moves it by itself, set "executor": "claw"' if action == "move" else ""
            raise ValueError(f"{name}: {action} needs this field{hint}")
    request["path"] = absolute("path", request["path"], plan.get("cwd"))
    if "destination" in request:
        request["destination"] = absolute("destination", request["destination"], plan.get("cwd"))
    else:
        _check_content(request)
    if "expect_sha256" in request:
        request["expect_sha256"] = request["expect_sha256"].lower()
        if not re.fullmatch("[0-9a-f]{64}", request["expect_sha256"]):
            raise ValueError("expect_sha256: must be 64 hexadecimal digits")
    return request


def _check_content(request: Request) -> None:
    if request["action"] in ("write", "append") and not request.keys() & {"content", "content_base64"}:
        raise ValueError(f"content: {request['action']} needs this field, or content_base64")
    if "content" in request:
        if "content_base64" in request:
            raise ValueError("content_base64: cannot be given together with content")
        _as_bytes("content", request["content"])
    elif "content_base64" in request:
        request["content_base64"] = "".join(request["content_base64"].split())
        try:
            base64.b64decode(request["content_base64"], validate=True)
        except ValueError as error:
            raise ValueError(f"content_base64: {error}") from None
    if "mode" in request and not re.fullmatch("0?[0-7]{3,4}", request["mode"]):
        raise ValueError('mode: must be an octal string such as "755"')
    if "target" in request:
        request["target"] = _path_text("target", request["target"])
    if request.get("edits") == []:
        raise ValueError("edits: there must be at least one")


def _edit(number: int, sent: object) -> Edit:
    try:
        edit: Edit = _EDIT.validate_python(known_fields(sent, _EDIT_FIELDS), strict=True)
        if not _as_bytes("old", edit["old"]):
            raise ValueError("old: must not be empty")
        _as_bytes("new", edit["new"])
    except ValueError as error:
        raise ValueError(f"edits.{number}: {explain(error)}") from None
    return edit


def absolute(field: str, path: str, cwd: str | None) -> str:
    path = _path_text(field, path)
    if path[0] == "/":
        return path
    if path == "~" or path.startswith("~/"):
        return os.path.expanduser("~") + path[1:]
    if cwd is None:
        unless = " unless the plan has a cwd" if field in ("path", "destination") else ""
        raise ValueError(f'{field}: "{escape(clip(path, 60))}" must start with / or ~/{unless}')
    return f"{cwd}/{path}"


def _path_text(field: str, path: str) -> str:
    if not 0 < len(path) <= _LONGEST_PATH or "\0" in path:
        raise ValueError(f"{field}: must have 1 to {_LONGEST_PATH} characters, none of them NUL")
    # Escaped bytes that spell a character must compare equal to that character.
    return path if path.isascii() else os.fsdecode(_as_bytes(field, path))


def _as_bytes(field: str, text: str) -> bytes:
    try:
        return os.fsencode(text)
    except UnicodeEncodeError:
        raise ValueError(f"{field}: has a lone surrogate outside \\udc80-\\udcff") from None
