"""The permission gate: which resolved paths and actions a Claw may propose."""

import os
import re
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cache, lru_cache

from wcmatch import glob

from sentinel.engine.errands import peek
from sentinel.engine.simulate.effects import Use
from sentinel.engine.volumes import self_and_parents
from sentinel.policy.settings import ClawRules, alternatives
from sentinel.protocol.actions import normal_action
from sentinel.protocol.errors import NotPermitted
from sentinel.protocol.locations import AREA_NAME, Locations
from sentinel.protocol.text import escape, show_path

_GLOB_FLAGS = glob.GLOBSTAR | glob.DOTGLOB
_MOST_LINKS = 40


def own_paths(places: Locations) -> list[str]:
    """Sentinel's own files: where each really is, and where a link to it stands."""
    paths = (places.private, places.audit_log, places.rollback_log, places.settings)
    link_text = cache(_link_text)  # they share most of their parents
    return sorted({spelling for path in paths for spelling in _spellings(str(path), link_text)[:2]})


def refuse_hidden(resolved: str, hidden: Collection[str]) -> None:
    """The refusal names only the hidden place, so it is the same whatever is inside."""
    if hidden:
        for place in self_and_parents(resolved):
            if place in hidden:
                raise NotPermitted(f"{show_path(place)} is hidden from this command")


def refuse_way_into_hidden(path: str, hidden: Collection[str]) -> None:
    """Follow a path's links, and refuse it at the first step into a hidden place, without looking there."""

    def link_text(step: str) -> str | None:
        refuse_hidden(step, hidden)
        return _last_known_link_text(step)

    _spellings(path, link_text)


def _link_text(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


def _last_known_link_text(path: str) -> str | None:
    """Read a link without blocking. A rule may name a hung mount, which must not hold up plans elsewhere."""
    return peek(_link_text, path, None)


def _spellings(path: str, link_text: Callable[[str], str | None] = _link_text) -> list[str]:
    """The resolved path first, then each name on the way to it, which may be a link."""
    resolved, on_the_way = "/", []
    for name in path.split("/"):
        on_the_way.append(f"{resolved.rstrip('/')}/{name}")
        ahead, links = [name], 0
        while ahead:
            step = os.path.normpath(os.path.join(resolved, ahead.pop()))
            if links < _MOST_LINKS and step != resolved and (text := link_text(step)):
                ahead += text.split("/")[::-1]
                step, links = "/" if text.startswith("/") else resolved, links + 1
            resolved = step
    return [resolved, *reversed(on_the_way)]


class Gate:
    def __init__(
        self,
        claw_id: str,
        rules: ClawRules,
        places: Locations,
        areas: Iterable[str],
        hidden: Collection[str] = (),
        readable: Collection[str] | None = None,
    ) -> None:
        """`hidden` has the resolved paths that the proposer's sandbox hides, and `readable` all that it shows."""
        self._readable = None if readable is None else tuple(map(_as_prefix, readable))
        self.hidden: Collection[str] = frozenset(hidden)
        self._table = f"claws.{escape(claw_id)}"
        self._actions = rules.actions
        roots = (_spellings(root, _last_known_link_text)[0] for root in rules.roots or ())
        self._roots = None if rules.roots is None else tuple(map(_as_prefix, roots))
        self._deny = [
            (pattern, _compile(spelling))
            for pattern in rules.deny
            for each in alternatives(pattern)
            for spelling in _anchored(each)
        ]
        self.looks_inside = bool(self._deny or hidden)

        self.own_paths: Sequence[str] = (own := own_paths(places))
        ways = (str(path.parent) for path in (places.store, places.audit_log, places.settings))
        self._own = tuple(map(_as_prefix, own))
        self._holders = {folder for path in own for folder in self_and_parents(path)}.union(*map(_spellings, ways))
        self._areas = list(areas)
        self._area_holders = {folder for area in self._areas for folder in self_and_parents(area)}
        self._has_looked = False  # once a verdict has depended on the disk, it equals no new gate

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Gate) and vars(self) == vars(other)

    def admit_action(self, action: str) -> None:
        if self._actions is not None and normal_action(action) not in self._actions:
            raise NotPermitted(f'"{escape(action)}" is not among {self._table}.actions')

    def admit_path(self, path: str, use: Use) -> None:
        self.protect_own(path, use)
        if self._roots is not None and not f"{path}/".startswith(self._roots):
            raise NotPermitted(f"{show_path(path)} is outside {self._table}.roots")
        if self._deny:
            self.admit_inside(path)

    def admit_reading(self, path: str) -> None:
        """For a file whose content would shape the answer, as in an edit or a check of its hash."""
        if self._readable is not None and not f"{path}/".startswith(self._readable):
            raise NotPermitted(f"{show_path(path)} is hidden from this command, which cannot act on its content")

    def admit_folder(self, folder: str) -> None:
        """Refuse a folder in which nothing could be proposed. One that holds a root is allowed."""
        if self._actions is not None and not self._actions:
            raise NotPermitted(f"{self._table}.actions is empty")
        if not any(root.startswith(_as_prefix(folder)) for root in self._roots or ()):
            self.admit_path(folder, "adjust")

    def protect_own(self, path: str, use: Use) -> None:
        prefix = path + "/"
        if prefix.startswith(self._own) or (AREA_NAME in path.lower() and _AREA.search(prefix)):
            raise NotPermitted(f"{show_path(path)} is Sentinel's own")
        refuse_hidden(path, self.hidden)
        if (path in self._holders and use != "adjust") or (use == "vacate" and self._holds_area(path)):
            raise NotPermitted(f"{show_path(path)} holds files that are Sentinel's own")

    def _holds_area(self, path: str) -> bool:
        if path not in self._area_holders:
            return False
        self._has_looked = True
        return any(peek(os.path.isdir, area, True) for area in self._areas if path in self_and_parents(area))

    def admit_inside(self, path: str) -> None:
        refuse_hidden(path, self.hidden)
        for pattern, expression in self._deny:
            if expression.match(path):
                raise NotPermitted(f'{show_path(path)} matches "{escape(pattern)}" in {self._table}.deny')


_AREA = re.compile(f"/{re.escape(AREA_NAME)}[/-]", re.IGNORECASE)  # FAT takes any case for the same folder


def _as_prefix(folder: str) -> str:
    return folder.rstrip("/") + "/"


def _anchored(pattern: str) -> set[str]:
    """A pattern as it applies to resolved paths. One that names no place applies at any depth."""
    parts = os.path.normpath(pattern).removesuffix("/**").split("/")
    if parts[0] not in ("", "~"):
        return {"/".join(["/**", *parts])}
    plain = next((at for at, part in enumerate(parts) if glob.is_magic(part, flags=_GLOB_FLAGS)), len(parts))
    start = os.path.expanduser("/".join(parts[:plain]) or "/").replace("//", "/")
    return {
        "/".join([glob.escape(each.rstrip("/")), *parts[plain:]])
        for each in _spellings(start, _last_known_link_text)[:2]
    }


@lru_cache(maxsize=1024)
def _compile(pattern: str) -> re.Pattern[str]:
    """Matches what the pattern names, and all that is inside it."""
    expressions, _ = glob.translate([pattern, pattern + "/**"], flags=_GLOB_FLAGS)
    return re.compile("|".join(expressions))
