"""Which files get the present time, so that what was built from a skipped change does not pass for up to date.

Example: a command edits `a.c` and builds `a.o`. If the edit is skipped and `a.o` lands, `a.c` must become the newer.

To touch an output would do the opposite, and hide that it is out of date. So outputs are left alone.
"""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any

from sentinel.engine.errands import reach, unless_hung
from sentinel.engine.simulate.effects import Request
from sentinel.git import outputs
from sentinel.merge.entries import ancestors, parent_of

_MOST_SOUGHT = 100  # entries in one folder


def skipped_sources(requests: Sequence[Request[Any]], skip: Collection[int]) -> dict[int, list[str]]:
    """Returns the files to touch, by the skipped operation that they stand for."""
    if not skip:
        return {}
    own = {index: request.fields for index, request in enumerate(requests) if not request.by_claw}
    landing = [fields for index, fields in own.items() if index not in skip and "written_ns" in fields]
    if not landing:
        return {}
    last = max(fields["written_ns"] for fields in landing)
    earlier = {index: own[index] for index in skip if index in own and own[index].get("written_ns", last) <= last}
    with unless_hung():
        candidates = list(_candidates(earlier, landing))
        sources = outputs.sources_among({path for _, path in candidates})
        found: dict[int, list[str]] = {}
        for index, path in candidates:
            if path in sources:
                found.setdefault(index, []).append(path)
                sources.remove(path)
        return found
    return {}


def _candidates(skipped: Mapping[int, Any], landing: Sequence[Any]) -> Iterator[tuple[int, str]]:
    """A rule such as `all: *.txt` also depends on which files there are, and notices only a newer one among them.

    So a file whose deletion or move is skipped counts, and a skipped new file is stood in for by one of its kind. But
    elsewhere a file's date may matter to its owner, so that is only below a build file. And a file that is newer than
    one which the plan rewrites may have been built from it, as when `make clean` follows an edit.
    """
    written = {fields["path"] for fields in landing}
    oldest_rewritten = cache(lambda: min(map(_mtime, written)))
    has_build_file = cache(outputs.has_build_file)
    of_its_kind = cache(_of_its_kind)
    for index, fields in sorted(skipped.items()):
        action, path = fields["action"], fields["path"]
        reach(path)
        if action == "write" or fields.get("overwrite"):
            yield index, fields.get("destination", path)
        elif action in ("create", "delete", "move") and any(map(has_build_file, ancestors(path))):
            others = of_its_kind(parent_of(path), os.path.splitext(path)[1]) if action == "create" else _files_at(path)
            staying = (other for other in others if other not in written and _mtime(other) <= oldest_rewritten())
            yield from ((index, other) for other in islice(staying, 1 if action == "create" else None))


def _of_its_kind(folder: str, suffix: str) -> list[str]:
    with suppress(OSError):
        return sorted(f"{folder}/{name}" for name in os.listdir(folder) if suffix and name.endswith(suffix))
    return []


def _files_at(path: str) -> list[str]:
    if os.path.islink(path):
        return []
    inside = (f"{folder}/{name}" for folder, _, names in os.walk(path) for name in names)
    return list(islice(inside, _MOST_SOUGHT)) or [path]


def _mtime(path: str) -> float:
    """What is not there is newer than anything."""
    try:
        return os.lstat(path).st_mtime_ns
    except OSError:
        return float("inf")
