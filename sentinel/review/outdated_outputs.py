"""What a draft has built must not land as newer than a source that you have edited since.

Example: a command starts at 10:00 and builds `a.o`. You edit `a.c` at 10:05, and confirm at 10:10. With the present
time `a.o` would pass for up to date, so it gets 10:00. An output that is too old costs no more than a rebuild.
"""

import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache
from itertools import islice
from typing import Any

from sentinel.engine.content import Content
from sentinel.engine.errands import reach, unless_hung
from sentinel.engine.simulate.effects import Request
from sentinel.git import outputs
from sentinel.git.folders import holder_of
from sentinel.merge.entries import ancestors, is_within, parent_of
from sentinel.protocol.plan import DraftReport
from sentinel.protocol.scratch import CACHES

_WITHOUT_SOURCES = {".git", "node_modules", "site-packages", *CACHES}
_MOST_SOUGHT = 250_000  # files


def backdated(requests: Sequence[Request[Any]], draft: DraftReport) -> dict[int, Request[Any]]:
    """Returns, by its index, the request to run in place of each that writes an outdated output."""
    if not (syncs := draft.get("synced_ns")):
        return {}
    with unless_hung():
        in_a_build = cache(_is_in_a_build)
        seen = {}  # for each written file, when the draft had last taken in your files
        for index, request in enumerate(requests):
            fields = request.fields
            if "written_ns" in fields and "amended" not in fields and in_a_build(parent_of(fields["path"])):
                seen[index] = max((each for each in syncs if each <= fields["written_ns"]), default=syncs[0])
        paths = {index: requests[index].fields["path"] for index in seen}
        tops = [top for top in draft.get("folders", ()) if any(is_within(path, top) for path in paths.values())]
        edited = _last_edit(tops, min(seen.values(), default=0))
        paths = {index: path for index, path in paths.items() if seen[index] <= edited and not holder_of(path)}
        named = outputs.named_as_outputs(paths.values())
        return {
            index: _with_time(requests[index], seen[index] - 1)
            for index, path in paths.items()
            if path in named or outputs.is_binary(next(Content(requests[index].content or b"").chunks(), b""))
        }
    return {}


def _is_in_a_build(folder: str) -> bool:
    reach(folder)
    return any(map(outputs.has_build_file, [folder, *ancestors(folder)]))


def _last_edit(tops: Iterable[str], since_ns: int) -> int:
    """The time of the newest source in these folders, or 0 if none has been written since then."""
    now = time.time_ns()
    times = {path: mtime for path, mtime in islice(_files(tops), _MOST_SOUGHT) if since_ns <= mtime <= now}
    return max((times[path] for path in outputs.sources_among(times)), default=0)


def _files(tops: Iterable[str]) -> Iterator[tuple[str, int]]:
    folders = list(tops)
    for folder in folders:
        reach(folder)
        with suppress(OSError), os.scandir(folder) as entries:
            for entry in entries:
                if entry.is_file(follow_symlinks=False):
                    yield entry.path, entry.stat(follow_symlinks=False).st_mtime_ns
                elif entry.is_dir(follow_symlinks=False) and entry.name not in _WITHOUT_SOURCES:
                    folders.append(entry.path)


def _with_time(request: Request[Any], mtime_ns: int) -> Request[Any]:
    fields = {name: value for name, value in request.fields.items() if name != "written_ns"}
    return request._replace(fields={**fields, "mtime_ns": mtime_ns})
