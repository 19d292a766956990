"""Finding out which new entry is which old one. A layer records a move only as a deletion and a copy.

Any pairing of like kinds gives the right tree in the end. A good one makes the plan say what the command did.
"""

import stat
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping

from sentinel_client.drafts.progress import Progress
from sentinel_client.drafts.scan import Entry

_MOST_LOOKALIKES = 8


def match(olds: Collection[Entry], news: Collection[Entry], renamed: Mapping[Entry, Entry], progress: Progress) -> None:
    """Both have each folder before what it holds. `renamed` has the old entry that a new one was seen to come from."""
    available = set(olds)
    old: Entry | None
    for new, old in renamed.items():
        if old in available and old.kind == new.kind and (new.kind != stat.S_IFLNK or new.same_content(old)):
            _pair(old, new)
    _match_moved_folders(olds, news)
    for new in news:
        if (old := new.occupant) and old in available and old.kind == new.kind:
            progress.advance()
            if new.is_folder or (old.stamp == new.stamp and new.same_content(old)):
                _pair(old, new)
    _match_moved_files(_single(olds), _single(news), progress)
    for new in _single(news):
        old = new.occupant
        if old and old in available and old.kind == new.kind and (new.kind == stat.S_IFREG or new.same_content(old)):
            _pair(old, new)


def _pair(old: Entry, new: Entry) -> None:
    if not (old.partner or new.partner):
        old.partner, new.partner = new, old


def _single(entries: Iterable[Entry]) -> list[Entry]:
    return [entry for entry in entries if not (entry.partner or entry.is_folder)]


def _match_moved_folders(olds: Collection[Entry], news: Collection[Entry]) -> None:
    """A folder has moved if most of what it held lies in a new one, under the same names."""
    lookalikes: dict[object, list[Entry]] = defaultdict(list)
    files: Counter[Entry] = Counter()
    for old in olds:
        if old.is_folder and not old.partner:
            lookalikes[old.stamp].append(old)
        elif old.parent and not old.parent.partner:
            lookalikes[old.stamp, old.name].append(old)
            files.update(old.ancestors())
    votes: Counter[tuple[Entry, Entry]] = Counter()
    for new in news if lookalikes else ():
        candidates = lookalikes.get(new.stamp if new.is_folder else (new.stamp, new.name), [])
        for old in candidates if len(candidates) <= _MOST_LOOKALIKES else ():
            if new.is_folder:
                votes[old, new] += 1
            for was, now in zip(old.ancestors(), new.ancestors(), strict=False) if old.name == new.name else ():
                votes[was, now] += 0 if new.is_folder else 2
                if was.name != now.name:
                    break

    def merit(pair: tuple[Entry, Entry]) -> tuple[int, bool, bool]:
        return votes[pair], pair[0].path == pair[1].path, pair[0].name == pair[1].name

    for old, new in sorted(votes, key=merit, reverse=True):
        if votes[old, new] > files[old]:
            _pair(old, new)


def _match_moved_files(olds: list[Entry], news: list[Entry], progress: Progress) -> None:
    stamps = {old.stamp for old in olds} & {new.stamp for new in news}
    if not stamps:
        return
    refilled = {new.occupant for new in news}
    for by_name in (True, False):
        sources: dict[object, list[Entry]] = defaultdict(list)
        for old in reversed(_single(olds)):
            if old.stamp in stamps:
                progress.advance()
                sources[old.stamp, old.head(), by_name and old.name].append(old)
        for new in _single(news):
            found = new.stamp in stamps and sources.get((new.stamp, new.head(), by_name and new.name))
            # A backup that kept the time of a file that was then changed is a copy, and was never copied up.
            if found and (found[-1] not in refilled or new.was_copied_up()) and new.same_content(found[-1]):
                _pair(found.pop(), new)
