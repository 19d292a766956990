"""Names and words inside a briefing. Anything that could pass for Sentinel's own wording is put in quotes."""

import re
from collections.abc import Iterable

from sentinel.protocol.names import name, path
from sentinel.protocol.text import clip, escape, quoted

__all__ = ["claw_name", "name", "path", "some_paths", "words"]

_PLAIN_WORDS = re.compile(r"\w[\w'./-]*( \w[\w'./-]*)*")


def some_paths(resolved: Iterable[str], most: int = 5) -> str:
    paths = list(dict.fromkeys(resolved))
    return ", ".join(map(path, paths[:most])) + f" and {len(paths) - most:,} more" * (len(paths) > most)


def words(text: str) -> str:
    return quoted(clip(text, 100), _PLAIN_WORDS)


def claw_name(claw_id: str, configured: str | None) -> str:
    if configured:
        return escape(configured)
    if not re.fullmatch(r"[A-Za-z0-9]+([_.-][A-Za-z0-9]+){0,3}", claw_id):
        return f"Claw {quoted(clip(claw_id, 60), None)}"
    parts = [part.capitalize() for part in re.split("[_-]", claw_id)]
    return " ".join(parts if parts[-1] == "Claw" else [*parts, "Claw"])
