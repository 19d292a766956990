"""Names and words inside a briefing. Anything that could pass for Sentinel's own wording is put in quotes."""

import re

from sentinel.protocol.text import clip, escape, shorten_home

_PLAIN_NAME = re.compile(r"[\w./~+@%=:-]*[\w/~]")
_PLAIN_WORDS = re.compile(r"\w[\w'./-]*( \w[\w'./-]*)*")


def name(text: str) -> str:
    return _quoted(text, _PLAIN_NAME, 120)


def path(resolved: str, *, folder: bool = False) -> str:
    shown = shorten_home(resolved)
    return name(shown.rstrip("/") + "/" if folder else shown)


def words(text: str) -> str:
    return _quoted(text, _PLAIN_WORDS, 100)


def claw_name(claw_id: str, configured: str | None) -> str:
    if configured:
        return escape(configured)
    if not re.fullmatch(r"[A-Za-z0-9]+([_.-][A-Za-z0-9]+){0,3}", claw_id):
        return f"Claw {_quoted(claw_id, None, 60)}"
    parts = [part.capitalize() for part in re.split("[_-]", claw_id)]
    return " ".join(parts if parts[-1] == "Claw" else [*parts, "Claw"])


def _quoted(text: str, plain: re.Pattern[str] | None, width: int) -> str:
    text = clip(text, width)
    if plain and plain.fullmatch(text) and escape(text) == text:
        return text
    # A run of spaces could push what follows to the start of the next row.
    shown = escape(text.replace("\\", "\\\\").replace('"', '\\"'))
    return '"' + re.sub("(?<= ) ", r"\\x20", shown) + '"'
