"""Reading your side of a comparison: the real entries at the paths in question, and the renames that you have made."""

import itertools
import os
import stat
from collections.abc import Callable, Collection, Iterable, Mapping

from sentinel.merge.entries import is_within, name_of, parent_of
from sentinel_client.drafts import files, reading
from sentinel_client.drafts.base import Base
from sentinel_client.drafts.copies import encrypted_among
from sentinel_client.drafts.files import Found
from sentinel_client.drafts.recorded import UNKNOWN, Recorded
from sentinel_client.drafts.recording import MOST_WALKED
from sentinel_client.drafts.store import Draft
from sentinel_client.sandbox import hiding


class RealReader:
    """Collects real entries in `found`. It enters no folder in `hidden`, and adds to that set what it must hide."""

    def __init__(self, draft: Draft, base: Base, hidden: set[str]) -> None:
        self.found: dict[str, Found] = {}
        self._draft, self._base, self._hidden = draft, base, hidden
        self._earlier: dict[str, str] = {}  # the base's path for each real one in `base.renamed`

    def read(self, paths: Collection[str], is_replaced: Callable[[str], bool]) -> set[str]:
        """Look at these paths, and at all in the folders that the draft has replaced. Returns the latter paths."""
        more = set()
        for path in sorted(paths):
            if path not in self.found and (info := files.look_at(path)):
                self.found[path] = Found(path, info)
            found = self.found.get(path)
            if found and stat.S_ISDIR(found.info.st_mode) and path not in more and is_replaced(path):
                for inner, info in files.walk(path, lambda inner, _: inner not in self._hidden):
                    self.found[inner] = Found(inner, info)
                    more.add(inner)
        return more

    def read_changes(self, tops: Iterable[str]) -> set[str]:
        """Find all that you have changed in these folders, which have private copies. Returns those paths."""
        paths = set()
        for top in tops:
            changes = reading.changes_in(self._base, top, top, "real", self._hidden)
            self._hide_among({path: each for path, each in changes.found.items() if path not in self._base.entries})
            self.found |= changes.found
            paths |= {top, *changes.found, *changes.gone}
        return paths

    def _hide_among(self, new: dict[str, Found]) -> None:
        """Keep your new entries out of a copy if a new command would not be allowed to see them."""
        record = self._draft.record
        folders = (path for path, found in new.items() if stat.S_ISDIR(found.info.st_mode))
        if hidden := {*filter(hiding.matcher(record.hide_patterns), new), *encrypted_among(self._draft, folders)}:
            self._hidden |= hidden
            record.hidden = sorted({*record.hidden, *hidden})
            self._draft.save()

    def look_for_moved(self, paths: Iterable[str]) -> set[str]:
        """Search the drafted folders for those entries of the base that have left their paths. Returns candidates."""
        record = self._draft.record
        missing = list(filter(self._has_left, paths))
        candidates = self.read_changes(top for top in record.copies if any(is_within(path, top) for path in missing))
        if overlaid := [path for path in missing if not any(is_within(path, top) for top in record.copies)]:
            tops = [top for top in record.overlaid if any(is_within(path, top) for path in overlaid)]
            recorded = [self._base.entries[path] for path in overlaid]
            found = _search(recorded, tops, {*self._hidden, *record.copies}, record.began_ns)
            self.found |= found
            candidates |= found.keys()
        return candidates

    def _has_left(self, path: str) -> bool:
        recorded, found = self._base.entries.get(path), self.found.get(path)
        if not recorded or recorded.size == UNKNOWN:
            return False
        return not found or (recorded.is_folder and recorded.inode not in (None, found.info.st_ino))

    def renamed_earlier(self, paths: Collection[str]) -> set[str]:
        """Return the real paths to which an earlier comparison has seen these entries of the base renamed."""
        renamed = self._base.renamed
        sources = self._base.entries.locate({identity: path for path, identity in renamed.items()})
        for path, identity in renamed.items():
            if (source := sources.get(identity, path)) != path and (info := files.look_at(path)):
                recorded = self._base.entries[source]
                if not recorded.is_folder or recorded.inode == info.st_ino:
                    self._earlier[path] = source
        return {path for path, source in self._earlier.items() if source in paths}

    def renames(self, entries: Mapping[str, Recorded], real: Mapping[str, Found]) -> dict[str, str]:
        """Return the path in the base for each real entry that you have renamed, and remember these in the base."""
        proven = _proven_renames(entries, real)
        sources = set(proven.values())
        known = {path: source for path, source in self._earlier.items() if source not in sources} | proven
        ids = {path: self._base.entries[source].id for path, source in known.items()}
        if ids != self._base.renamed:
            self._base.renamed, self._base.is_saved = ids, False
        return known

    def is_shut_in(self, path: str) -> bool:
        """Whether an entry was not found because its folder cannot be entered. It may well be there."""
        folder = self.found.get(parent_of(path))
        if path in self.found or not (folder and stat.S_ISDIR(folder.info.st_mode)):
            return False
        return not os.access(folder.source, os.X_OK)


def _search(recorded: list[Recorded], tops: Iterable[str], skip: Collection[str], began_ns: int) -> dict[str, Found]:
    """Find the real entries in these folders that may be one of the recorded ones, under whatever name.

    A file that has landed is known only by its size, and by being newer than the draft.
    """

    def may_have_landed(info: os.stat_result) -> bool:
        return info.st_size in sizes and stat.S_ISREG(info.st_mode) and info.st_ctime_ns >= began_ns

    inodes = {each.inode for each in recorded}
    sizes = {each.size for each in recorded if each.inode is None and not each.is_folder}
    walk = itertools.chain.from_iterable(files.walk(top, lambda path, _: path not in skip) for top in tops)
    return {
        path: Found(path, info)
        for path, info in itertools.islice(walk, MOST_WALKED)
        if path not in skip and (info.st_ino in inodes or may_have_landed(info))
    }


def _proven_renames(entries: Mapping[str, Recorded], real: Mapping[str, Found]) -> dict[str, str]:
    """Find the renames that the disk proves. Returns the path in the base for each new real path.

    An inode number alone proves nothing, since a new file may get a deleted one's. A file must have its size and time
    too, and a folder must still hold such a file.
    """
    by_stamp = {
        each.real.rpartition(":")[0]: path for path, each in entries.items() if each.real and not each.is_folder
    }
    renamed = {}
    for path, found in real.items():
        stamp = files.stamp_of(found.info)
        source, own = by_stamp.get(stamp.rpartition(":")[0]), entries.get(path)
        if not source or (own and own.real and files.is_same_file(own.real, stamp)):
            continue
        if (still := files.look_at(source)) and os.path.samestat(still, found.info):  # a new hard link
            continue
        renamed[path] = source
        while name_of(path) == name_of(source):
            path, source = parent_of(path), parent_of(source)
            if path == source or path not in real or real[path].info.st_ino != entries[source].inode:
                break
            renamed[path] = source
    return renamed
