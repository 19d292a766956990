"""The rows into which a draft's by-products fold: git's own files, caches, and what git ignores.

A Claw has no say in what folds. A row counts every kind of deed, and warnings are found without regard to it.
"""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sentinel.engine.actions.catalog import DEFINITIONS
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.protocol.messages import Group
from sentinel.review import quoting
from sentinel.review.grouping import things
from sentinel.review.ignoring import Ignored

_GIT, _CACHES, _IGNORED = "Git's own files", "Caches and packages", "Ignored by git"
_BY_NAME = re.compile(
    r"/(?:(\.git)|__pycache__|node_modules|\.cache|\.(?:pytest|mypy|ruff)_cache|\.(?:parcel|sass)-cache|\.eslintcache"
    r"|\.venv|\.tox|\.nox|\.hypothesis|\.gradle|\.turbo|\.npm)(?=/|\Z)"
)
_FEW = 3

Place = tuple[str, str]  # the row, and the outermost path that belongs in it


def fold(requests: Sequence[Request[Any]], effects: Mapping[int, Effect]) -> tuple[list[Group], dict[int, Effect]]:
    """Returns the rows, and the operations that are in none."""
    ignored, rest = Ignored(), {}
    rows: dict[str, dict[int, str]] = {_GIT: {}, _CACHES: {}, _IGNORED: {}}
    for index, effect in effects.items():
        ordinary = not (requests[index].by_claw or requests[index].irreversible)
        if ordinary and (place := _place_of(effect, ignored)):
            rows[place[0]][index] = place[1]
        else:
            rest[index] = effect
    return [_row(title, places, effects) for title, places in rows.items() if places], rest


def _place_of(effect: Effect, ignored: Ignored) -> Place | None:
    place = _place(effect.path, effect.kind, ignored)
    if not place or (effect.destination and _place(effect.destination, effect.kind, ignored) != place):
        return None
    # What git ignores may be the only copy, as .env is. To lose it, or a whole repository, is no by-product.
    whole = place[1] in (effect.path, effect.destination)
    return None if effect.repository or (whole and _destroys(effect) and place[0] != _CACHES) else place


def _place(path: str, kind: str, ignored: Ignored) -> Place | None:
    if not (found := _BY_NAME.search(path)):
        outermost = ignored.outermost(path, folder=kind == "folder")
    elif not (outermost := ignored.holder(named := path[: found.end()])):
        return _GIT if found[1] else _CACHES, named
    return (_IGNORED, outermost) if outermost else None


def _destroys(effect: Effect) -> bool:
    return effect.replaces or DEFINITIONS[effect.verb].destructive


def _row(title: str, places: dict[int, str], effects: Mapping[int, Effect]) -> Group:
    deeds: dict[tuple[bool, str], list[Effect]] = defaultdict(list)
    for index in places:
        effect = effects[index]
        deeds[_destroys(effect), DEFINITIONS["write" if effect.replaces else effect.verb].phrase].append(effect)
    told = [
        f"{phrase.lower()} {things(some)}{''.join(_particulars(some)) if destroys else ''}"
        for (destroys, phrase), some in sorted(deeds.items(), key=lambda deed: (not deed[0][0], deed[0][1]))
    ]
    harmed = {place for index, place in places.items() if _destroys(effects[index])}
    first = sorted(set(places.values()), key=lambda place: (place not in harmed, len(place), place))
    where = quoting.path(first[0])
    if len(first) > 1:
        top = os.path.commonpath([os.path.dirname(place) for place in first])
        names = ", ".join(quoting.name(os.path.relpath(place, top)) for place in first[:_FEW])
        more = f" and {len(first) - _FEW:,} more" if len(first) > _FEW else ""
        where = f"{names}{more} in {quoting.path(top, folder=True)}"
    return Group(
        text=f"{title}, {where}: {', '.join(told)}",
        words=None,
        indexes=[*places],
        destructive=bool(harmed),
        folded=True,
    )


def _particulars(effects: list[Effect]) -> Iterator[str]:
    if len(effects) <= _FEW:
        names = (os.path.basename(effect.destination or effect.path) for effect in effects)
        yield f" ({', '.join(map(quoting.name, names))})"
    if inside := sum(effect.inside for effect in effects):
        yield f" with {inside:,} inside"
