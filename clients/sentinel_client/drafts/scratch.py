"""Which of a draft's paths are scratch. sentinel/protocol/scratch.py has the list."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from pathlib import Path

from sentinel.git import tracked, work_tree
from sentinel.merge.entries import is_within, parent_of
from sentinel.protocol.scratch import CACHES, IN_HOME

_CACHE = re.compile(f"/(?:{'|'.join(map(re.escape, sorted(CACHES)))})(?=/|\\Z)")


def places_in_home() -> set[str]:
    home = Path.home().resolve()
    named = [*(home / name for name in IN_HOME), os.environ.get("XDG_CACHE_HOME")]
    return {os.path.realpath(place) for place in named if place and os.path.isabs(place)} - {str(home)}


def tops_among(paths: Iterable[str], folders: Collection[str]) -> set[str]:
    """Return the scratch places that these paths are or lie in. A drafted folder inside one is not scratch."""
    places = {place for place in places_in_home() if not any(is_within(folder, place) for folder in folders)}
    crossed = [place for place in places_in_home() if place not in places]
    in_home = re.compile(f"(?:{'|'.join(map(re.escape, places))})(?=/|\\Z)") if places else None
    tops, caches = set(), set()
    for path in paths:
        if in_home and (found := in_home.match(path)):
            tops.add(found[0])
        elif found := _CACHE.search(path):
            caches.add(path[: found.end()])
        elif crossed and (beside := _beside_the_way(path, crossed, folders)):
            tops.add(beside)
    caches = {cache for cache in caches if not any(is_within(folder, cache) for folder in folders)}
    return tops | (caches - _tracked(caches))


def _beside_the_way(path: str, places: list[str], folders: Collection[str]) -> str | None:
    """Return the part of a scratch place that holds this path and no drafted folder.

    Example: with `--in ~/.cache/a`, the folder ~/.cache/b is still scratch.
    """
    if not any(is_within(path, place) for place in places) or any(is_within(path, folder) for folder in folders):
        return None
    top = None
    while not any(is_within(folder, path) for folder in folders):
        top, path = path, parent_of(path)
    return top


def _tracked(caches: set[str]) -> set[str]:
    by_work_tree: dict[Path | None, list[str]] = defaultdict(list)
    for cache in caches:
        if os.path.isdir(cache):
            by_work_tree[work_tree(Path(cache).parent)].append(cache)
    return {cache for top, some in by_work_tree.items() if top for cache in tracked(top, some)}
