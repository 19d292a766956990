"""Telling which operations no earlier one of their plan has a bearing on.

The diff of such an operation is the same whatever else is skipped or amended, so it needs no new simulation.
"""

from collections.abc import Collection, Sequence
from typing import Any

from sentinel.engine.simulate.effects import Effect, Request


class Overlaps:
    def __init__(self, requests: Sequence[Request[Any]], effects: Sequence[Effect]) -> None:
        self._requests = requests
        self._effects = effects
        self._first_use: dict[str, int] = {}  # by path: the first operation that acts there
        self._first_mkdir: dict[str, int] = {}
        self._first_link = len(effects)  # from there on, one file may have names that do not tell so
        for index, effect in enumerate(effects):
            (self._first_mkdir if effect.verb == "mkdir" else self._first_use).setdefault(effect.path, index)
            if effect.destination:
                self._first_use.setdefault(effect.destination, index)
            if effect.verb == "link":
                self._first_link = min(self._first_link, index)

    def stands_alone(self, index: int, skipped: Collection[int]) -> bool:
        """No earlier operation acts on its paths or on a folder above them, except to make that folder."""
        effect, fields = self._effects[index], self._requests[index].fields
        if index >= self._first_link:
            return False
        if effect.kind == "folder" and (effect.verb != "mkdir" or effect.exists):
            return False  # it depends on what is done inside that folder
        destination = fields.get("destination", "").rstrip("/")
        if fields["path"] != effect.path or not (effect.destination or "").startswith(destination):
            return False  # it goes through a link, which the plan may make or move
        for path in filter(None, (effect.path, effect.destination)):
            while path:
                made_by = self._first_mkdir.get(path, index)
                if self._first_use.get(path, index) < index or (made_by < index and made_by in skipped):
                    return False
                path = path.rpartition("/")[0]
        return True
