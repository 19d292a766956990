"""Reading the fields of what a client or a person wrote. Each check raises ValueError with a message for them."""

import difflib
import os
from functools import lru_cache
from typing import Any

from pydantic import ValidationError

from sentinel.protocol.keys import lower_keys
from sentinel.protocol.text import clip, escape

ACCESS_ACL, DEFAULT_ACL = "system.posix_acl_access", "system.posix_acl_default"

_MEANT = {"remove": "delete", "rm": "delete", "mv": "move", "cp": "copy", "source": "path", "to": "destination"}
_LONGEST_NAME, _LONGEST_PATH = 200, 4095


def explain(error: ValueError) -> str:
    if not isinstance(error, ValidationError):
        return str(error)
    told = (
        (".".join(map(str, each["loc"])), each["msg"].removeprefix("Value error, ").removeprefix(": "))
        for each in error.errors(include_input=False)[:5]
    )
    return escape("; ".join(f"{where}: {what}" if where else what for where, what in told))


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
    fields = lower_keys(sent)
    for name in fields:
        if name not in known:
            raise ValueError(f"unknown field {unknown(name, known)}")
    return {name: value for name, value in fields.items() if value is not None}


def unknown(word: str, known: frozenset[str]) -> str:
    return f'"{escape(clip(word, 60))}"{_suggestion(word[:60].lower(), known)}'


@lru_cache(maxsize=256)
def _suggestion(word: str, known: frozenset[str]) -> str:
    close = [_MEANT[word]] if _MEANT.get(word) in known else difflib.get_close_matches(word, known, 1)
    return f' (did you mean "{close[0]}"?)' if close else ""


def absolute(field: str, path: str, cwd: str | None) -> str:
    path = path_text(field, path)
    if path[0] == "/":
        return path
    if path == "~" or path.startswith("~/"):
        return os.path.expanduser("~") + path[1:]
    if cwd is None:
        unless = " unless the plan has a cwd" if field in ("path", "destination", "source") else ""
        raise ValueError(f'{field}: "{escape(clip(path, 60))}" must start with / or ~/{unless}')
    return f"{cwd}/{path}"


def path_text(field: str, path: str) -> str:
    if not 0 < len(path) <= _LONGEST_PATH or "\0" in path:
        raise ValueError(f"{field}: must have 1 to {_LONGEST_PATH} characters, none of them NUL")
    # Escaped bytes that spell a character must compare equal to that character.
    return path if path.isascii() else os.fsdecode(as_bytes(field, path))


def as_bytes(field: str, text: str) -> bytes:
    try:
        return os.fsencode(text)
    except UnicodeEncodeError:
        raise ValueError(f"{field}: has a lone surrogate outside \\udc80-\\udcff") from None


def is_carried_xattr(name: str) -> bool:
    """Whether a plan can set it. The other namespaces belong to root or to a security module."""
    return name.startswith("user.") or name in (ACCESS_ACL, DEFAULT_ACL)
