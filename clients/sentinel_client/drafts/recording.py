"""Recording the base of what lies behind an overlay.

The drafted folders are walked when a command starts: for a moment before it, and then beside it. What that walk has
not reached, such as the rest of the home, is recorded once the layer is found to cover it. Either way, an entry
counts only if the disk proves that it is as it was when the command began. Any other has no known base, and a change
to it on both sides is a conflict.

The proof is a change time from before the command, in a folder that is known to have been there. A folder that is
moved brings along old times, but the move sets its own change time and that of the folder which it goes into.
"""

import itertools
import os
import stat
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from threading import Event, Thread
from typing import NamedTuple

from sentinel.merge.entries import ancestors, is_within, name_of, parent_of, with_ancestors
from sentinel_client.drafts import files
from sentinel_client.drafts.base import Base
from sentinel_client.drafts.contents import LARGEST_TEXT, Texts, digest_of, read_small
from sentinel_client.drafts.files import Found
from sentinel_client.drafts.recorded import UNKNOWN, Recorded, from_row, new_id, record_of
from sentinel_client.drafts.store import Damaged, Draft

MOST_WALKED = 250_000
MOST_TEXT_BYTES = 64 << 20
_WALKED_BEFORE_THE_COMMAND = 2_000
_SECONDS_BEFORE_THE_REST = 0.05  # a shorter command needs no more
_WITHOUT_TEXTS = ("/.git/", "/node_modules/", "/site-packages/")


def is_worth_keeping(path: str, info: os.stat_result) -> bool:
    """Whether a file's text is recorded before either side has changed it."""
    return (
        stat.S_ISREG(info.st_mode) and info.st_size <= LARGEST_TEXT and not any(map(path.__contains__, _WITHOUT_TEXTS))
    )


class Witness:
    """Records real entries as they were when the command began, or as unknown if that cannot be proved."""

    def __init__(self, began_ns: int, earlier: Callable[[str], Recorded | None]) -> None:
        self._began_ns, self._earlier = began_ns, earlier
        self._folders: dict[str, tuple[os.stat_result | None, bool]] = {"": (os.stat("/"), True)}
        self._ids = itertools.count(new_id())

    def folder(self, path: str, info: os.stat_result | None = None) -> tuple[os.stat_result | None, bool]:
        """Return the real folder's status, if it exists, and whether it was there when the command began."""
        if path not in self._folders:
            for each in sorted(itertools.takewhile(lambda each: each not in self._folders, ancestors(path))):
                self.folder(each)
            above, was_there = self._folders[parent_of(path)]
            info = info or (files.look_at(path) if above else None)
            if not (above and info and stat.S_ISDIR(info.st_mode)):
                info, was_there = None, False
            elif (earlier := self._earlier(path)) and earlier.inode is not None:
                was_there = earlier.inode == info.st_ino
            else:
                was_there = was_there and min(info.st_ctime_ns, above.st_ctime_ns) < self._began_ns
            self._folders[path] = info, was_there
        return self._folders[path]

    def record(self, path: str, info: os.stat_result) -> Recorded:
        is_folder = stat.S_ISDIR(info.st_mode)
        was_there = self.folder(path, info)[1] if is_folder else self.folder(parent_of(path))[1]
        if was_there and info.st_ctime_ns < self._began_ns:
            return record_of(Found(path, info), next(self._ids))
        return self.unknown(info.st_mode, files.stamp_of(info) if is_folder and was_there else None)

    def unknown(self, mode: int, stamp: str | None = None) -> Recorded:
        return Recorded(next(self._ids), mode, UNKNOWN, 0, stamp)

    def may_have_lost_entries(self, folder: str) -> bool:
        info, was_there = self.folder(folder)
        return not (info and was_there and info.st_ctime_ns < self._began_ns)


class Start(NamedTuple):
    """What the walk at the start of a command has found."""

    entries: Mapping[str, Recorded]
    listed: Collection[str]  # the drafted folders, if it came to their end

    @classmethod
    def load(cls, draft: Draft) -> "Start":
        try:
            entries = {path: from_row(row) for path, row in (draft.read("start") or {}).items()}
            return cls(entries, draft.read("listed") or ())
        except Damaged:  # it is not written durably
            return cls({}, ())

    def knows_all_in(self, folder: str) -> bool:
        is_known = folder in self.entries and self.entries[folder].size != UNKNOWN
        return is_known and any(is_within(folder, top) for top in self.listed)


class Walk(Thread):
    """Records the drafted folders at the start of a command. The constructor does a part, and the thread the rest."""

    def __init__(self, draft: Draft, tops: Collection[str], skip: Collection[str]) -> None:
        super().__init__(daemon=True)
        self.entries: dict[str, Recorded] = {}
        self._draft, self._tops, self._stopped = draft, list(tops), Event()
        self._listed: list[str] = []
        self._to_keep: list[str] = []
        home = str(Path.home().resolve())
        for path in sorted(with_ancestors([home, *tops])):
            if info := files.look_at(path):
                # The command has not begun, so each of these folders is the one that it finds.
                self.entries[path] = record_of(Found(path, info), new_id())
        self._witness = Witness(draft.record.ran_ns, self.entries.get)
        walks = [files.walk(top, lambda path, _: path not in skip) for top in tops]
        self._walk = (each for each in itertools.chain(*walks) if each[0] not in skip)
        self._record(_WALKED_BEFORE_THE_COMMAND)

    def _record(self, most: int) -> None:
        for path, info in self._walk:
            self.entries[path] = self._witness.record(path, info)
            if is_worth_keeping(path, info):
                self._to_keep.append(path)
            if self._stopped.is_set() or len(self.entries) >= most:
                return
        self._listed = self._tops

    def run(self) -> None:
        if self._stopped.wait(_SECONDS_BEFORE_THE_REST):
            return
        self._record(MOST_WALKED)
        texts, room = Texts(self._draft.folder / "texts"), MOST_TEXT_BYTES
        for path in self._to_keep:
            if self._stopped.is_set():
                return
            recorded = self.entries[path]
            if recorded.real and recorded.size <= room:
                data = read_small(path, recorded.real, recorded.size)
                if data is not None and (offset := texts.add(data)) is not None:
                    self.entries[path] = recorded._replace(digest=digest_of(data), text=offset)
                    room -= len(data)
        # For whoever reads the draft while it runs, or after this process was killed.
        if not self._stopped.wait(len(self.entries) / 10_000):
            with suppress(OSError):
                self._draft.write("start", self.entries, durably=False)
                self._draft.write("listed", self._listed, durably=False)

    def stop(self) -> Start:
        self._stopped.set()
        if self.is_alive():
            self.join()
        return Start(self.entries, self._listed)


def record_covered(
    draft: Draft,
    base: Base,
    layer: Mapping[str, Found],
    replaced: Collection[str],
    skip: Collection[str],
    walked: Start | None,
) -> None:
    """Add to the base the real entries that the layer has come to cover.

    At a `replaced` path that is all that the real folder holds.
    """
    settled = base.settled
    paths = {path for path in layer if path not in settled} | {path for path in replaced if not settled.get(path)}
    if not paths:
        return
    found = walked or Start.load(draft)
    start = found.entries
    witness = Witness(draft.record.ran_ns, lambda path: start.get(path) or base.entries.get(path))
    children: dict[str, list[str]] = {}
    whole = {path for path, is_whole in settled.items() if is_whole}

    def inside(folder: str) -> Iterator[str]:
        if not children:
            for path in start:
                children.setdefault(parent_of(path), []).append(name_of(path))
        names = set(children.get(folder, ()))
        if witness.folder(folder)[0] and not found.knows_all_in(folder):
            with suppress(OSError), files.opened(folder, files.FOLDER) as descriptor:
                names.update(os.listdir(descriptor))
        return (f"{folder}/{name}" for name in names)

    def record(path: str) -> None:
        folder = base.entries.get(parent_of(path))
        if path in base.entries or (parent_of(path) and not (folder and folder.is_folder)):
            return
        if path in start:
            base.entries[path] = start[path]
        elif witness.folder(parent_of(path))[0] and (info := files.look_at(path)):
            base.entries[path] = witness.record(path, info)
        elif path in layer and witness.may_have_lost_entries(parent_of(path)) and _was_real(layer[path]):
            base.entries[path] = witness.unknown(layer[path].info.st_mode)

    for path in sorted(paths):
        if parent_of(path) in whole or (whole and not whole.isdisjoint(ancestors(path))):
            continue
        waiting = [path]
        for each in waiting:
            if each not in settled:
                record(each)
            if path in replaced and each in base.entries and base.entries[each].is_folder and not settled.get(each):
                waiting += (child for child in inside(each) if child not in skip)
        settled[path] = path in replaced
        if path in replaced and len(waiting) > 1:
            whole.add(path)
        base.is_saved = False


def _was_real(found: Found) -> bool:
    """Whether an entry of the layer began as a copy of a real one. A new hard link has its original's mark."""
    is_single = stat.S_ISDIR(found.info.st_mode) or found.info.st_nlink == 1
    return is_single and "user.overlay.origin" in files.xattr_names(found.source)
