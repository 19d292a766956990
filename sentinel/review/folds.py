"""The rows into which by-products fold: git's own files, caches, and what git ignores.

A Claw has no say in what folds. A row counts every kind of change, and warnings are found without regard to it. A file
that git tracks, or will track once the plan has run, never folds.
"""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from sentinel.engine.actions.catalog import DEFINITIONS
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.merge.entries import is_within
from sentinel.protocol.messages import Group
from sentinel.protocol.repositories import RepositoryReport
from sentinel.protocol.text import listed
from sentinel.review import quoting
from sentinel.review.grouping import things
from sentinel.review.ignoring import WorkTrees
from sentinel.review.repositories import newly_tracked

_GIT, _CACHES, _IGNORED = "Git's own files", "Caches and packages", "Ignored by git"
_GIT_FOLDER = re.compile(r"/\.git(?=/|\Z)")
CACHE = re.compile(
    r"/(?:__pycache__|node_modules|\.cache|\.(?:pytest|mypy|ruff)_cache|\.(?:parcel|sass)-cache|\.eslintcache"
    r"|\.venv|\.tox|\.nox|\.hypothesis|\.gradle|\.turbo|\.npm)(?=/|\Z)"
)
_FEW = 3

# None for a plan that a Claw sent itself. Git's files are then shown one by one.
Reports = Sequence[RepositoryReport] | None


class _Place(NamedTuple):
    row: str
    outermost: str  # the outermost path that belongs in that row


def fold(
    requests: Sequence[Request[Any]], effects: Mapping[int, Effect], repositories: Reports, cwd: str
) -> tuple[list[Group], dict[int, Effect]]:
    """Returns the rows, and the operations that are in none.

    The folder in which a command ran holds its work, also where a home's repository ignores all of it.
    """
    ordinary = {index for index in effects if not (requests[index].by_claw or requests[index].irreversible)}
    paths = {
        path: effects[index].kind == "folder"
        for index in ordinary
        for path in (effects[index].path, effects[index].destination)
        if path
    }
    places, rest = _places(paths, repositories), {}
    if not places:
        return [], dict(effects)
    rows: dict[str, dict[int, str]] = {_GIT: {}, _CACHES: {}, _IGNORED: {}}
    for index, effect in effects.items():
        if index in ordinary and (place := _place_of(effect, places)) and not is_within(cwd, place.outermost):
            rows[place.row][index] = place.outermost
        else:
            rest[index] = effect
    return [_row(title, members, effects) for title, members in rows.items() if members], rest


def _places(paths: Mapping[str, bool], repositories: Reports) -> dict[str, _Place]:
    """`paths` tells which are folders."""
    reports = repositories or []
    elsewhere = [report["folder"] for report in reports] + [
        report["objects"] for report in reports if "objects" in report
    ]
    starts = tuple(elsewhere)
    in_git = {
        path: folder
        for path in paths
        if ("/.git" in path or path.startswith(starts)) and (folder := _git_folder(path, elsewhere))
    }
    caches = {path: path[: found.end()] for path in paths if path not in in_git and (found := CACHE.search(path))}
    # Git is asked about a cache as a whole, to tell whether it lies in an ignored folder.
    asked = {
        caches.get(path, path): is_folder or caches.get(path, path) != path
        for path, is_folder in paths.items()
        if path not in in_git
    }
    trees = WorkTrees()
    ignored, places = trees.ignored(asked), {}
    for path in paths:
        if (cache := caches.get(path)) and ignored.get(cache, cache) == cache:
            places[path] = _Place(_CACHES, cache)
        elif outermost := ignored.get(cache or path):
            places[path] = _Place(_IGNORED, outermost)
    for path in trees.tracked(places) | newly_tracked(reports):
        places.pop(path, None)
    if repositories is not None:
        places |= {path: _Place(_GIT, folder) for path, folder in in_git.items()}
    return places


def _git_folder(path: str, elsewhere: Collection[str]) -> str | None:
    if found := _GIT_FOLDER.search(path):
        return path[: found.end()]
    return next((folder for folder in elsewhere if is_within(path, folder)), None)


def _place_of(effect: Effect, places: Mapping[str, _Place]) -> _Place | None:
    place = places.get(effect.path)
    if not place or effect.repository or (effect.destination and places.get(effect.destination) != place):
        return None
    # What git ignores may be the only copy, as .env is. To lose it, or a whole repository, is no by-product.
    whole = place.outermost in (effect.path, effect.destination)
    return None if whole and _destroys(effect) and place.row != _CACHES else place


def _destroys(effect: Effect) -> bool:
    return effect.replaces or DEFINITIONS[effect.verb].destructive


def _row(title: str, places: dict[int, str], effects: Mapping[int, Effect]) -> Group:
    kinds: dict[tuple[bool, str], list[Effect]] = defaultdict(list)
    for index in places:
        effect = effects[index]
        kinds[_destroys(effect), DEFINITIONS["write" if effect.replaces else effect.verb].phrase].append(effect)
    told = [
        f"{phrase.lower()} {things(some)}{''.join(_particulars(some)) if destroys else ''}"
        for (destroys, phrase), some in sorted(kinds.items(), key=lambda kind: (not kind[0][0], kind[0][1]))
    ]
    harmed = {place for index, place in places.items() if _destroys(effects[index])}
    first = sorted(set(places.values()), key=lambda place: (place not in harmed, len(place), place))
    where = quoting.path(first[0])
    if len(first) > 1:
        top = os.path.commonpath([os.path.dirname(place) for place in first])
        names = listed(first, _FEW, lambda place: quoting.name(os.path.relpath(place, top)))
        where = f"{names} in {quoting.path(top, folder=True)}"
    return Group(
        text=f"{title}, {where}: {', '.join(told)}",
        words=None,
        indexes=[*places],
        destructive=bool(harmed),
        folded=True,
    )


def _particulars(effects: list[Effect]) -> Iterator[str]:
    if len(effects) <= _FEW:
        names = dict.fromkeys(os.path.basename(effect.destination or effect.path) for effect in effects)
        yield f" ({', '.join(map(quoting.name, names))})"
    if inside := sum(effect.inside for effect in effects):
        yield f" with {inside:,} inside"
