"""The renames that the supervisor saw. They are hints: some failed, and the command could have written any."""

import os
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from functools import cache
from pathlib import Path

from sentinel_client.drafts.scan import Entry
from sentinel_client.drafts.store import Draft

_MOST_BYTES, _DEEPEST = 256 << 20, 200


def log_of(draft: Draft) -> Path:
    """Source, destination, source and so on, each ended by a zero byte."""
    return draft.folder / "renames"


def renamed(draft: Draft, olds: Collection[Entry], news: Collection[Entry]) -> dict[Entry, Entry]:
    """For each new entry that came by renames, of its own or of folders above it, the old one that it was."""
    paths: list[str] = []
    with suppress(OSError), log_of(draft).open("rb") as log:
        paths = os.fsdecode(log.read(_MOST_BYTES)).split("\0")
    folders = {entry.path for entry in (*olds, *news) if entry.is_folder}
    resolved = cache(lambda folder: folder if folder in folders else os.path.realpath(f"/{folder}"))
    paths = [f"{resolved(folder)}/{name}" for folder, _, name in (path.rpartition("/") for path in paths)]
    sources, old_at = paths[::2], {old.path: old for old in olds}
    arrivals: dict[str, list[int]] = defaultdict(list)
    for number, destination in enumerate(paths[1::2]):
        arrivals[destination].append(number)

    @cache
    def places(folder: str) -> list[str]:
        """Of it and the folders above it, those that something was renamed to."""
        if not 0 < folder.count("/") < _DEEPEST:
            return []
        return [*places(folder.rpartition("/")[0]), *[folder] * (folder in arrivals)]

    def last_arrival(path: str, before: int) -> tuple[int, str] | None:
        last = None
        for place in (*places(path.rpartition("/")[0]), path):
            if (numbers := arrivals.get(place)) and (count := bisect_left(numbers, before)):
                last = max(last or (-1, ""), (numbers[count - 1], place))
        return last

    def origin(path: str) -> str:
        """A file that was written and renamed over another, as editors save, is taken for that other."""
        before = len(sources)
        while arrival := last_arrival(path, before):
            before, place = arrival
            source = sources[before] + path[len(place) :]
            if place != path or source in old_at or last_arrival(source, before):
                path = source
        return path

    # What merely went along with its folder is found in that folder.
    found = ((new, old_at.get(origin(new.path))) for new in news if new.path in arrivals and not new.partner)
    return {new: old for new, old in found if old and old.path != new.path}
