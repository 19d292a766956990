"""Names and words inside a briefing. Anything that could pass for Sentinel's own wording is put in quotes."""

import re
from collections.abc import Collection, Iterable

from sentinel.protocol.names import name, path
from sentinel.protocol.text import clip, escape, listed, quoted

__all__ = ["claw_name", "name", "path", "shared_words", "some_paths", "words"]

_PLAIN_WORDS = re.compile(r"\w[\w'./-]*( \w[\w'./-]*)*")


def some_paths(resolved: Iterable[str], most: int = 5) -> str:
    return listed(dict.fromkeys(resolved), most, path)


def words(text: str) -> str:
    return quoted(clip(text, 100), _PLAIN_WORDS)


def shared_words(descriptions: Collection[str | None]) -> str | None:
    """Returns the Claw's words for a row, if all of its operations have the same description."""
    description = next(iter(descriptions)) if len(descriptions) == 1 else None
    return words(description) if description else None


def claw_name(claw_id: str, configured: str | None) -> str:
    if configured:
        return escape(configured)
    if not re.fullmatch(r"[A-Za-z0-9]+([_.-][A-Za-z0-9]+){0,3}", claw_id):
        return f"Claw {quoted(clip(claw_id, 60), None)}"
    parts = [part.capitalize() for part in re.split("[_-]", claw_id)]
    return " ".join(parts if parts[-1] == "Claw" else [*parts, "Claw"])
