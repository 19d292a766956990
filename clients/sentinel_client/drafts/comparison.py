"""The three trees of a draft, ready to be merged in either direction.

They hold only what a side has changed, with the folders above it. Scratch, what was hidden from the commands, and the
files that the rule for repositories takes care of are set aside first. `reading` reads the draft's side and `real`
yours. `corrections` and `lost_moves` then adjust the draft's tree.
"""

import gc
import os
import stat
from collections.abc import Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal

from sentinel.merge.entries import Entry, ancestors, covered, parent_of, with_ancestors
from sentinel.merge.pairing import Side, pair
from sentinel.protocol.errors import OverLimit
from sentinel.protocol.mounts import mount_table
from sentinel.protocol.plan import Loss
from sentinel.protocol.scratch import CACHES
from sentinel_client.drafts import corrections, files, log, lost_moves, reading, recording, scratch
from sentinel_client.drafts.base import Base
from sentinel_client.drafts.contents import Content, entry_at, merge_contents
from sentinel_client.drafts.files import Found
from sentinel_client.drafts.log import Replay, Trace
from sentinel_client.drafts.progress import Progress
from sentinel_client.drafts.real import RealReader
from sentinel_client.drafts.repositories import Outcome
from sentinel_client.drafts.store import Draft
from sentinel_client.sandbox import control, repair
from sentinel_client.sandbox.claw_home import ClawHome

Scope = Literal["copies", "layer"]
_OPAQUE = Entry(stat.S_IFDIR, None, 0o700)  # stands for a folder that is not looked into


@contextmanager
def compare(draft: Draft, most_changes: int | None = None) -> Iterator["Comparison"]:
    """Read a draft, holding its turn. Its processes stand still, and its files can be read, until the block ends."""
    with ExitStack() as stack:
        gc.disable()  # it would go through the growing trees again and again
        stack.callback(gc.enable)
        base, busy = Base(draft), set[str]()
        if is_running := draft.is_running():
            busy = stack.enter_context(control.held(draft.folder))
            stack.callback(files.wait_for_the_clock)
        elif draft.record.exit_code is None:
            repair.repair(draft.folder)
        if draft.record.lasting and draft.record.exit_code is None:
            ClawHome(draft.places, draft.record.claw_id).hand_over(draft.folder)
        _log_half_written(draft)
        yield Comparison(draft, base, stack.enter_context(ExitStack()), busy, is_running, most_changes)
    if not base.is_saved:
        base.save()


def _log_half_written(draft: Draft) -> None:
    """Move the last command's half-written files from the record to the log, which follows them through renames."""
    if draft.record.half_written:
        for path in draft.record.half_written:
            if info := files.look_at(draft.source_of(path)):
                log.add(draft.folder / "log", f"{log.HALF_WRITTEN}{info.st_mtime_ns}", path)
        draft.record.half_written = []
        draft.save()


class Comparison:
    """The constructor finds what the draft has changed. `read_trees` then makes `before`, `drafted` and `real`."""

    before: dict[str, Entry]
    drafted: Side
    real: Side

    def __init__(
        self, draft: Draft, base: Base, relock: ExitStack, busy: set[str], is_running: bool, most_changes: int | None
    ) -> None:
        self.draft, self.base, self.busy, self.is_running = draft, base, busy, is_running
        self.relock, self.copy_of = relock.close, draft.copy_of
        self.lost: dict[Loss, list[str]] = {}
        self.leave: set[str] = set()  # what cannot be carried, so that it stays as it is on both sides
        self.aside: dict[str, Found] = {}  # what the draft has written and will not land
        self.deleted_in_scratch: set[str] = set()
        self.regrouped: set[str] = set()  # the files to which a command has given your primary group
        self.retagged: set[str] = set()  # the files that lack your xattrs only because a program has replaced them
        self._copies = draft.copies
        mounts = mount_table()  # a look at one that hangs would never return
        self._hidden = {path for path in draft.record.hidden if path in mounts or os.path.lexists(path)}
        self._scratch: set[str] = set()

        if most_changes is not None:
            caches = {*CACHES, *(draft.upper + place for place in scratch.places_in_home())}
            self._refuse_if_vast(reading.count_files(draft.upper, caches), most_changes)
        with Progress("Reading the draft") as progress:
            reader = reading.DraftReader(base, relock, progress)
            for top, copy in self._copies.items():
                reader.read_copy(top, copy, self._hidden, busy)
            reader.read_layer(draft.upper, self._copies)
        self.whole_layer, self.whiteouts = dict(reader.layer), reader.replaced - reader.layer.keys()
        self.is_steady = not (is_running or reader.has_unlocked)  # its files can still be read after the comparison
        self._put_aside(reader)
        if most_changes is not None:
            written = (*reader.layer.values(), *reader.changes.found.values())
            self._refuse_if_vast(sum(not stat.S_ISDIR(each.info.st_mode) for each in written), most_changes)
        walked = draft.walked.get(draft.record.ran_ns)
        recording.record_covered(draft, base, reader.layer, reader.replaced, self._hidden, walked)
        reader.compare_layer(self._copies)
        self.in_draft, self.gone = reader.changes.found, reader.changes.gone
        self.in_real: dict[str, Found] = {}

        paths = base.entries.locate({identity: path for path, identity in base.trace.moved.items()})
        moved = {path: paths[identity] for path, identity in base.trace.moved.items() if identity in paths}
        replay = Replay(moved, base.trace.marks, base.entries.__contains__)
        offset = replay.play(draft.folder / "log", base.trace.offset)
        self.moved, self.marks = replay.moved(), replay.marks()
        ids = {path: base.entries[origin].id for path, origin in self.moved.items() if origin in base.entries}
        self.trace = Trace(offset, ids, {path: words for path, words in self.marks.items() if self._is_marked(path)})
        for path, words in self.marks.items():  # the merge knows no groups, so no stamp shows this change for long
            if "regroup" in words and (source := self.copy_of(path)) and (info := files.look_at(source)):
                self.in_draft.setdefault(path, Found(source, info))
        self.half_written = self._half_written()

    def _half_written(self) -> set[str]:
        """Return every name of the files that are still as an ended job left them."""
        marked = ((self.in_draft[path].info, words) for path, words in self.marks.items() if path in self.in_draft)
        inodes = {info.st_ino for info, words in marked if f"{log.HALF_WRITTEN}{info.st_mtime_ns}" in words}
        return {path for path, found in self.in_draft.items() if found.info.st_ino in inodes} if inodes else set()

    def _is_marked(self, path: str) -> bool:
        """Whether a path's marks still count. A touch has been dealt with once the base has the file's stamp."""
        if self.marks[path] != ["touch"]:
            return True
        found, recorded = self.in_draft.get(path), self.base.entries.get(path)
        return bool(found and not (recorded and recorded.drafted == files.stamp_of(found.info)))

    def _refuse_if_vast(self, number: int, most: int) -> None:
        """Refuse too many files before reading your side. If the log has renames, only the plan can tell how many."""
        log = self.draft.folder / "log"
        if number > most and not (log.exists() and b"rename\0" in log.read_bytes()):
            raise OverLimit(f"the draft has written {number:,} files, and limits.plan_operations allows {most:,}")

    def lose(self, path: str, why: Loss) -> None:
        """Leave a path out of the merge, and name it in the briefing."""
        self.lost.setdefault(why, []).append(path)
        self.leave.add(path)

    def is_changed_in_place(self, path: str, origin: str) -> bool:
        """Whether the draft's file at `path` is the very file that the base has at `origin`, and no replacement."""
        found, recorded = self.in_draft[path], self.base.entries.get(origin)
        if found.source.startswith(self.draft.upper):
            return "user.overlay.origin" in files.xattr_names(found.source)
        if not (recorded and recorded.drafted and recorded.drafted.startswith(f"{found.info.st_ino}:")):
            return False
        # A new file may get the inode number of a deleted one.
        return files.born_ns(found.source) <= int(recorded.drafted.rpartition(":")[2])

    def has_your_group(self, origin: str, real: os.stat_result) -> bool:
        """Whether you have given an entry of the base another group. That wins over the draft's."""
        recorded = self.base.entries.get(origin)
        return bool(recorded and recorded.group not in (None, real.st_gid))

    # Scratch, and what is hidden

    def _put_aside(self, reader: reading.DraftReader) -> None:
        written = {**reader.layer, **reader.changes.found}
        touched = {*written, *reader.replaced}
        self._scratch = scratch.tops_among(touched, self.draft.record.folders)
        for path in _at_or_inside(touched, self._scratch | self._hidden):
            if path in self._scratch and path not in written:  # deleted whole
                continue
            if path not in written:
                self.deleted_in_scratch.add(path)
            else:
                self.aside[path] = written[path]
            reader.layer.pop(path, None)
            reader.changes.found.pop(path, None)
            reader.replaced.discard(path)
        for path in _at_or_inside(self.aside, self._hidden):
            info, recorded = self.aside[path].info, self.base.entries.get(path)
            is_placeholder = stat.S_ISDIR(info.st_mode) or (path in self._hidden and not info.st_size)
            if not (is_placeholder or (recorded and recorded.drafted == files.stamp_of(info))):
                self.lost.setdefault("hidden", []).append(path)

    def _without_scratch(self, paths: set[str]) -> set[str]:
        """Remove scratch and hidden paths. A scratch folder stays only if it was deleted and its parent was not."""
        known = _at_or_inside(paths, self._scratch)
        self._scratch |= scratch.tops_among(paths - known, self.draft.record.folders)
        deleted = {
            top for top in self._scratch & self.gone if parent_of(top) not in self.gone and top not in self.aside
        }
        return (paths - _at_or_inside(paths, self._scratch | self._hidden)) | (deleted & paths)

    # The trees

    def read_trees(self, git: Outcome, receiver: Literal["real", "drafted"], scope: Scope | None = None) -> None:
        """Make the three trees, for a merge into `receiver`. A sync takes the copies and the layer one at a time.

        With the scope "copies", the trees also hold all that you have changed there.
        """

        def counts(path: str) -> bool:
            return (not scope or (self.copy_of(path) is None) == (scope == "layer")) and not git.owns(path)

        def is_replaced(path: str) -> bool:
            found = self.in_draft.get(path)
            return path in self.gone or path in renamed or bool(found and not stat.S_ISDIR(found.info.st_mode))

        reader, renamed = RealReader(self.draft, self.base, self._hidden), {*self.moved, *self.moved.values()}
        changed = with_ancestors(filter(counts, {*self.in_draft, *self.gone, *self.whiteouts}))
        paths = changed | reader.read(changed, is_replaced)
        if scope == "copies":
            paths |= reader.read_changes(self._copies)
        else:
            paths |= reader.look_for_moved(self._without_scratch(paths))
        paths = with_ancestors(filter(counts, self._without_scratch(paths | reader.renamed_earlier(paths))))
        reader.read(paths - reader.found.keys() - changed, is_replaced)
        self.in_real = {path: found for path, found in reader.found.items() if path in paths}

        recorded = {path: self.base.entries[path] for path in paths if path in self.base.entries}
        self.before = {path: self.base.entry_of(each) for path, each in recorded.items()}
        real = self._entries(self.in_real, {path: each.real for path, each in recorded.items()})
        self._mark_unrelated(real)
        in_draft = {path: found for path, found in self.in_draft.items() if path in paths}
        drafted = self._entries(in_draft, {path: each.drafted for path, each in recorded.items()})
        for path, entry in self.before.items():
            if path not in drafted and path not in self.gone:
                drafted[path] = entry
                if isinstance(entry.content, Content) and (copy := self.copy_of(path)):
                    entry.content.sources.append((copy, recorded[path].drafted or ""))
        for path in self._scratch & self.before.keys() & real.keys():
            self.before[path] = real[path]
        receiving = real if receiver == "real" else drafted
        for path in covered(paths, git.take):  # git knows that the receiver has no change of its own there
            if path in receiving:
                self.before[path] = receiving[path]
            else:
                self.before.pop(path, None)
        for path in git.committed.keys() & real.keys() & drafted.keys():
            self._use_as_base(path, git.committed[path], receiving[path], [real[path].content, drafted[path].content])
        for path in with_ancestors(self.before) - self.before.keys():
            self.before[path] = receiving[path]
        self._add_hidden(drafted, real)

        self.real = pair(self.before, real, reader.renames(recorded, self.in_real))
        # The trees lack what scratch holds, so a folder that was moved out of it lands as a new one.
        moved = {path: origin for path, origin in self.moved.items() if origin not in self._scratch}
        self.drafted = pair(self.before, drafted, moved, git.deleted)
        corrections.correct(self, drafted)
        for path in lost_moves.sources(self, self._scratch):
            self.lose(path, "move")
        for path in filter(reader.is_shut_in, sorted(recorded.keys() - real.keys())):
            self.lose(path, "unreachable")

    def _use_as_base(self, path: str, text: bytes, like: Entry, sides: list[Hashable]) -> None:
        """Both sides have got a text through git. Merge from that, if they conflict from the recorded base."""
        before = self.before.get(path)
        if not all(isinstance(side, Content) for side in sides) or sides[0] == sides[1]:
            return
        if not before or (before.content not in sides and not merge_contents(before.content, *sides)):
            like = before if before and before.kind == like.kind else like
            self.before[path] = like._replace(content=Content.of(text), size=len(text))

    def _entries(self, side: dict[str, Found], stamps: dict[str, str | None]) -> dict[str, Entry]:
        """Make one side's tree. An entry that has one of the base's `stamps` is as recorded, and is not read."""
        tree, by_stamp = {}, {stamp: path for path, stamp in stamps.items()}
        for path, found in side.items():
            stamp, kind = files.stamp_of(found.info), stat.S_IFMT(found.info.st_mode)
            entry = self.before.get(path if stamps.get(path) == stamp else by_stamp.get(stamp, ""))
            if not entry or entry.mode is None or entry.kind != kind or (path in self.busy and found.source != path):
                entry = entry_at(found)
            elif isinstance(entry.content, Content):
                entry.content.sources.append((found.source, stamp))
            tree[path] = entry
        return tree

    def _mark_unrelated(self, real: dict[str, Entry]) -> None:
        """Keep the draft's edits out of a file that you have put in another's place, as by `mv prod.ini dev.ini`.

        Bytes that are older than the draft cannot be your edit of what the base saw there.
        """
        for path, entry in real.items():
            is_other = entry is not self.before.get(path, entry) and entry.mtime_ns < self.draft.record.began_ns
            if is_other and isinstance(entry.content, Content) and self.base.entries[path].real:
                entry.content.is_unrelated = True

    def _add_hidden(self, drafted: dict[str, Entry], real: dict[str, Entry]) -> None:
        """Put hidden entries into the trees, so that neither they nor their folders are deleted or moved."""
        for path in self._hidden:
            folder = parent_of(path)
            if all(folder in tree and tree[folder].is_folder for tree in (self.before, real)):
                self.before[path] = real[path] = _OPAQUE
                self.leave.add(path)
                if folder in drafted and drafted[folder].is_folder:
                    drafted[path] = _OPAQUE
                else:
                    self.lose(path, "hidden")
                    self.leave.update(set(ancestors(path)).intersection(self.moved.values()))


def _at_or_inside(paths: Iterable[str], tops: set[str]) -> set[str]:
    paths = set(paths)
    return covered(with_ancestors(paths), tops) & paths if tops else set()
