"""Checking a plan against the protocol's types, and bringing its targets into the one form that the engine reads."""

import base64
import re
import stat
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, NamedTuple, get_args, get_type_hints

from pydantic import TypeAdapter

from sentinel.engine.content import Extent
from sentinel.engine.simulate.effects import Request
from sentinel.engine.simulate.simulation import Simulation
from sentinel.engine.xattrs import ACLS, is_valid_acl
from sentinel.protocol.actions import ACTIONS, ClawAction, Passage, Shape, normal_action
from sentinel.protocol.errors import InvalidParams, OverLimit
from sentinel.protocol.fields import (
    absolute,
    as_bytes,
    check_name,
    explain,
    is_carried_xattr,
    known_fields,
    path_text,
    unknown,
)
from sentinel.protocol.keys import lower_keys
from sentinel.protocol.plan import DraftReport, Plan
from sentinel.protocol.text import clip, escape
from sentinel.store.records import Story

_CONTENT = ("content", "content_base64", "content_upload", "content_file")
_CONTENT_FIELDS = (*_CONTENT, "holes")
_MAKE_ENTRIES = {"create", "write", "append", "mkdir", "symlink", "link", "move", "copy"}  # if only parent folders
_LARGEST_FILE = 1 << 62
_TARGET_FIELDS = frozenset(_CONTENT_FIELDS).union(
    ClawAction.__annotations__, *(shape.fields for shape in ACTIONS.values())
)
_PLAN_FIELDS = frozenset(Plan.__annotations__)
_PASSAGE_FIELDS = frozenset(Passage.__annotations__)
_PLAN, _BY_CLAW, _PASSAGE = (TypeAdapter(shape).validator for shape in (Plan, ClawAction, Passage))


class Expected(NamedTuple):
    """What a plan's author saw at a path. Inode 0 means that nothing was there."""

    path: str
    inode: int
    ctime_ns: int


class ValidPlan(NamedTuple):
    claw_id: str
    operation_type: str
    requests: list[Request[Any]]
    description: str | None = None
    draft: DraftReport | None = None
    story: Story | None = None  # only a plan that Sentinel wrote has one
    expect: Sequence[Expected] = ()
    check: Callable[[Simulation], None] | None = None  # sees its simulation first, and may raise


def validate_plan(sent: dict[str, Any], most_operations: int, uploads: Sequence[Extent] = ()) -> ValidPlan:
    """Empties the list of targets that was sent, to hold a large plan only once."""
    try:
        if isinstance(targets := lower_keys(sent).get("targets"), list) and len(targets) > most_operations:
            raise OverLimit(
                f"{len(targets):,} operations are over the limit of {most_operations:,} a plan (limits.plan_operations)"
            )
        fields = known_fields(sent, _PLAN_FIELDS)
        outline = {name: value for name, value in _outline(fields, "targets").items() if name != "expect"}
        plan: Plan = _PLAN.validate_python(outline, strict=True)
        if not fields["targets"]:
            raise ValueError("targets: there must be at least one")
        check_name("claw_id", plan["claw_id"])
        check_name("operation_type", plan["operation_type"])
        if "cwd" in plan:
            plan["cwd"] = absolute("cwd", plan["cwd"], None)
        umask = _umask(fields["umask"]) if "umask" in fields else None
        expect = _expected(fields.get("expect", []), plan.get("cwd"), 2 * most_operations)
    except ValueError as error:
        raise InvalidParams(f"plan: {explain(error)}") from None

    requests, problems = [], {}
    for index, target in enumerate(fields["targets"]):
        try:
            requests.append(_request(target, plan, uploads, umask))
        except ValueError as error:
            problems[index] = explain(error)
    fields["targets"].clear()
    if problems:
        raise InvalidParams.about(problems)
    description, draft = plan.get("description"), plan.get("draft")
    return ValidPlan(plan["claw_id"], plan["operation_type"], requests, description, draft, expect=expect)


def _umask(sent: object) -> int:
    if not (isinstance(sent, str) and re.fullmatch("0?[0-7]{3}", sent)):
        raise ValueError('umask: must be an octal string such as "022"')
    return int(sent, 8) | stat.S_IWOTH  # only a mode, which the briefing warns of, can let everyone write


def _expected(sent: object, cwd: str | None, most: int) -> list[Expected]:
    if not isinstance(sent, list) or len(sent) > most:
        raise ValueError(f"expect: must be a list of at most {most:,} entries")
    expected = []
    for each in sent:
        match each:
            case [str(path), int(inode), int(ctime_ns)]:
                expected.append(Expected(absolute("expect", path, cwd), inode, ctime_ns))
            case _:
                raise ValueError(f"expect.{len(expected)}: must be [path, inode, ctime_ns]")
    return expected


def _outline(fields: dict[str, Any], members: str) -> dict[str, Any]:
    """Returns the fields without a list's members. Those are checked one by one, so that a long list of mistakes is
    cheap.
    """
    if isinstance(fields.get(members), list):
        fields = {**fields, members: []}
    return {**fields, "executor": fields["executor"].lower()} if isinstance(fields.get("executor"), str) else fields


def _request(sent: object, plan: Plan, uploads: Sequence[Extent], umask: int | None) -> Request[Any]:
    given = known_fields(sent, _TARGET_FIELDS)
    outline = _outline(given, "edits")
    if not isinstance(name := given.get("action"), str):
        raise ValueError(f"action: {'Input should be a valid string' if 'action' in given else 'Field required'}")
    action = normal_action(name)
    by_claw = outline.get("executor", "claw" if action == "import" else plan.get("executor")) == "claw"
    if by_claw:
        fields, content = _claws_own(given, outline), None
    elif action in _CHECKS:
        fields = _CHECKS[action](given, outline, plan.get("cwd"))
        content = _content(fields, given, uploads) if "content" in ACTIONS[action].fields else None
        if "holes" in given:
            fields["holes"] = _holes(given["holes"], content)
        if "mtime_ns" in fields and "written_ns" in fields:
            raise ValueError("written_ns: cannot be given together with mtime_ns")
        if umask is not None and action in _MAKE_ENTRIES:
            fields["umask"] = umask
    else:
        hint = 'if the Claw performs it, set "executor": "claw"'
        raise ValueError(f"unknown action {unknown(name, frozenset(ACTIONS))}; {hint}")
    fields.pop("executor", None)
    return Request(fields, content, not fields.pop("reversible", plan.get("reversible", True)), by_claw)


def _claws_own(given: dict[str, Any], outline: dict[str, Any]) -> dict[str, Any]:
    if extra := given.keys() - ClawAction.__annotations__:
        name = min(extra).replace("content_upload", "content_file")  # as it was before the client sent the file
        raise ValueError(f"{name}: an operation that the Claw performs does not take this field")
    fields: dict[str, Any] = _BY_CLAW.validate_python({**outline, "executor": "claw"}, strict=True)
    if not fields["action"] or not fields["path"]:
        raise ValueError("action and path must not be empty")
    return fields | ({"edits": _passages("edits", given["edits"], None)} if "edits" in given else {})


class _Check:
    """Validates one member of `Action`."""

    def __init__(self, shape: Shape) -> None:
        self._name = shape.names[0]
        self._required = shape.required
        self._allowed = frozenset(shape.fields).union(_CONTENT_FIELDS if "content" in shape.fields else ())
        self._validate = TypeAdapter(shape.type).validator.validate_python
        hints = get_type_hints(shape.type, include_extras=True)
        self._marked = {name: _MARKS[mark] for name, hint in hints.items() if (mark := _mark(hint))}

    def __call__(self, given: dict[str, Any], outline: dict[str, Any], cwd: str | None) -> dict[str, Any]:
        if not self._allowed.issuperset(given):
            raise ValueError(f"{min(given.keys() - self._allowed)}: {self._name} does not take this field")
        if not self._required <= given.keys():
            if "path" not in given:
                raise ValueError("path: Field required")
            missing = min(self._required - given.keys())
            message = f"{missing}: {self._name} needs this field"
            if self._name == "move":
                message += '; if the Claw moves it by itself, set "executor": "claw"'
            raise ValueError(message)
        if outline.get("executor", "sentinel") != "sentinel":
            raise ValueError("executor: Input should be 'sentinel' or 'claw'")
        fields: dict[str, Any] = self._validate({**outline, "action": self._name}, strict=True)
        for name in fields:
            if check := self._marked.get(name):
                fields[name] = check(name, given[name], cwd)
        return fields


def _mark(hint: Any) -> str | None:
    """Returns the mark of an Annotated type, which may lie inside Required or NotRequired."""
    return next((each.__metadata__[0] for each in (hint, *get_args(hint)) if hasattr(each, "__metadata__")), None)


def _matching(pattern: str, expected: str) -> Callable[[str, str, str | None], str]:
    def check(name: str, text: str, _: str | None) -> str:
        if not re.fullmatch(pattern, text.lower()):
            raise ValueError(f"{name}: must be {expected}")
        return text.lower()

    return check


def _time(name: str, nanoseconds: int, _: str | None) -> int:
    if abs(nanoseconds) >= 1 << 63:
        raise ValueError(f"{name}: must be nanoseconds since 1970, in 64 bits")
    return nanoseconds


def _group(name: str, gid: int, _: str | None) -> int:
    if not 0 <= gid < 0xFFFFFFFF:
        raise ValueError(f"{name}: must be the number of a group")
    return gid


def _xattrs(name: str, sent: dict[str, str], _: str | None) -> dict[str, str]:
    xattrs = {}
    for key, text in sent.items():
        where = f'{name}: "{escape(clip(key, 60))}"'
        if not is_carried_xattr(key) or key == "user." or "\0" in key or len(as_bytes(name, key)) > 255:
            raise ValueError(f"{where} is not the name of a user.* xattr or of a POSIX ACL")
        try:
            value = base64.b64decode(text, validate=True)
        except ValueError:
            raise ValueError(f"{where} must have a value in base64") from None
        if len(value) > 1 << 16:
            raise ValueError(f"{where} is larger than 64 KiB")
        if key in ACLS and not is_valid_acl(value):
            raise ValueError(f"{where} is not an ACL as getxattr(2) gives it")
        xattrs[path_text(name, key)] = text
    return xattrs


def _holes(sent: object, content: bytes | Extent | None) -> list[list[int]]:
    """Check the holes of a sparse file. Its content is the data between them, end to end."""
    if not isinstance(sent, list) or not isinstance(content, Extent):
        raise ValueError("holes: must be a list, and goes with content_upload")
    end, data = 0, 0
    for each in sent:
        match each:
            case [int(offset), int(size)] if end <= offset < offset + size < _LARGEST_FILE:
                end, data = offset + size, data + offset - end
            case _:
                raise ValueError("holes: each must be [offset, size], and begin after the one before it")
    if data > content.size:
        raise ValueError("holes: they leave room for more data than was uploaded")
    return sent


def _encoding(name: str, text: str, _: str | None) -> str:
    try:
        b"\0\0\0\0".decode(text, "surrogateescape")
    except (LookupError, ValueError):
        raise ValueError(
            f'{name}: "{escape(clip(text, 60))}" is not an encoding such as "utf-16" or "cp1252"'
        ) from None
    return escape(text)


def _passages(name: str, sent: list[object], _: str | None) -> list[Passage]:
    passages: list[Passage] = []
    for number, each in enumerate(sent):
        try:
            passages.append(passage := _PASSAGE.validate_python(known_fields(each, _PASSAGE_FIELDS), strict=True))
            if not as_bytes("old", passage["old"]):
                raise ValueError("old: must not be empty")
            as_bytes("new", passage["new"])
        except ValueError as error:
            raise ValueError(f"{name}.{number}: {explain(error)}") from None
    return passages


def _some_passages(name: str, sent: list[object], cwd: str | None) -> list[Passage]:
    if not sent:
        raise ValueError(f"{name}: there must be at least one")
    return _passages(name, sent, cwd)


def _content(fields: dict[str, Any], given: dict[str, Any], uploads: Sequence[Extent]) -> bytes | Extent:
    """Take a target's content out of its fields, and return it."""
    match [name for name in _CONTENT if name in given]:
        case [] if fields["action"] == "create":
            return b""
        case []:
            raise ValueError(f"content: {fields['action']} needs this field, or content_base64 or content_file")
        case ["content"]:
            return as_bytes("content", fields.pop("content"))
        case ["content_base64"]:
            try:
                return base64.b64decode("".join(fields.pop("content_base64").split()), validate=True)
            except ValueError as error:
                raise ValueError(f"content_base64: {error}") from None
        case ["content_upload"]:
            if type(number := given["content_upload"]) is not int or not 0 <= number < len(uploads):
                raise ValueError("content_upload: no upload of this connection has that number")
            return uploads[number]
        case ["content_file"]:
            raise ValueError("content_file: the daemon opens no file for a Claw; send it with content.upload")
        case names:
            raise ValueError(f"{names[1].replace('upload', 'file')}: cannot be given together with {names[0]}")


_MARKS: dict[str, Callable[[str, Any, str | None], object]] = {
    "path": lru_cache(maxsize=64)(absolute),  # thousands of moves may share a destination
    "link text": lambda name, text, _: path_text(name, text),
    "mode": _matching("0?[0-7]{3,4}", 'an octal string such as "755"'),
    "sha256": _matching("[0-9a-f]{64}", "64 hexadecimal digits"),
    "time": _time,
    "group": _group,
    "xattrs": _xattrs,
    "encoding": _encoding,
    "passages": _some_passages,
}
_CHECKS = {name: _Check(shape) for name, shape in ACTIONS.items()}
