"""The renames that the supervisor saw. They are hints: some failed, and the command could have written any."""

import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from sentinel_client.drafts.scan import Entry
from sentinel_client.drafts.store import Draft

_MOST_BYTES = 256 << 20


def log_of(draft: Draft) -> Path:
    """Source, destination, source and so on, each ended by a zero byte."""
    return draft.folder / "renames"


def renamed(draft: Draft, olds: Collection[Entry], news: Collection[Entry]) -> dict[Entry, Entry]:
    """For each new entry that came by renames, of its own or of folders above it, the old one that it was."""
    paths: list[str] = []
    with suppress(OSError), log_of(draft).open("rb") as log:
        paths = os.fsdecode(log.read(_MOST_BYTES)).split("\0")
    sources = paths[::2]
    arrivals: dict[str, list[int]] = defaultdict(list)
    for number, destination in enumerate(paths[1::2]):
        arrivals[destination].append(number)
    old_at = {old.path: old for old in olds}

    def origin(path: str, before: int) -> str:
        """A file that was written and renamed over another, as editors save, is taken for that other."""
        while True:
            latest, place = max(_arrivals_above(path, before, arrivals), default=(-1, ""))
            if latest < 0:
                return path
            before, source = latest, sources[latest] + path[len(place) :]
            if place != path or source in old_at or next(_arrivals_above(source, before, arrivals), None):
                path = source

    found = {}
    for new in news:
        # What merely went along with its folder is found in that folder.
        if new.path in arrivals and not new.partner:
            old = old_at.get(origin(new.path, len(sources)))
            if old and old.path != new.path:
                found[new] = old
    return found


def _arrivals_above(path: str, before: int, arrivals: dict[str, list[int]]) -> Iterator[tuple[int, str]]:
    while path:
        if (numbers := arrivals.get(path)) and (count := bisect_left(numbers, before)):
            yield numbers[count - 1], path
        path = path.rpartition("/")[0]
