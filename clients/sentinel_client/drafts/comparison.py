"""The three trees of a draft, ready to be merged in either direction.

They hold only what a side has changed, with the folders above it. Scratch, what was hidden from the commands, and the
files that the rule for repositories takes care of are set aside first.
"""

import gc
import os
import stat
from collections.abc import Collection, Hashable, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Literal

from sentinel.merge.entries import Entry, ancestors, covered, is_within, parent_of, with_ancestors
from sentinel.merge.pairing import Side, pair
from sentinel.protocol.errors import OverLimit
from sentinel.protocol.mounts import mount_table
from sentinel.protocol.plan import Loss
from sentinel.protocol.scratch import CACHES
from sentinel_client.drafts import files, reading, recording, scratch
from sentinel_client.drafts.base import Base
from sentinel_client.drafts.contents import Content
from sentinel_client.drafts.copies import encrypted_among
from sentinel_client.drafts.files import Found
from sentinel_client.drafts.log import Replay, Trace
from sentinel_client.drafts.progress import Progress
from sentinel_client.drafts.recorded import UNKNOWN, Recorded
from sentinel_client.drafts.repositories import Outcome
from sentinel_client.drafts.store import Draft
from sentinel_client.sandbox import control, hiding, repair
from sentinel_client.sandbox.claw_home import ClawHome

Scope = Literal["copies", "layer"]
_IN_MEMORY = ("/dev/", "/run/")
_OPAQUE = Entry(stat.S_IFDIR, None, 0o700)  # stands for a folder that is not looked into


@contextmanager
def compare(draft: Draft, most_changes: int | None = None) -> Iterator["Comparison"]:
    """In one's turn. The draft's processes stand still, and its files can be read, until the block ends."""
    with ExitStack() as stack:
        gc.disable()  # it would go through the growing trees again and again
        stack.callback(gc.enable)
        base, busy = Base(draft), set[str]()
        if is_running := draft.is_running():
            busy = stack.enter_context(control.held(draft.folder))
            stack.callback(files.wait_for_the_clock)
        elif draft.record.exit_code is None:
            repair.repair(draft.folder)
            if draft.record.lasting:
                ClawHome(draft.places, draft.record.claw_id).hand_over()
        yield Comparison(draft, base, stack.enter_context(ExitStack()), busy, is_running, most_changes)
    if not base.is_saved:
        base.save()


class Comparison:
    """Making it reads the draft. Set aside what is not to be merged, and then call `read_trees`."""

    def __init__(
        self, draft: Draft, base: Base, relock: ExitStack, busy: set[str], is_running: bool, most_changes: int | None
    ) -> None:
        self.draft, self.base, self.busy, self.is_running = draft, base, busy, is_running
        self.relock = relock.close
        self.lost: dict[Loss, list[str]] = {}
        self.leave: set[str] = set()  # what cannot be carried, so that it stays as it is on both sides
        self.aside: dict[str, Found] = {}  # what the draft has written and will not land
        self.deleted_in_scratch: set[str] = set()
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

    def _is_marked(self, path: str) -> bool:
        """A touch has been dealt with once the base has the file's stamp."""
        if self.marks[path] != ["touch"]:
            return True
        found, recorded = self.in_draft.get(path), self.base.entries.get(path)
        return bool(found and not (recorded and recorded.drafted == files.stamp_of(found.info)))

    def _refuse_if_vast(self, number: int, most: int) -> None:
        """Before the real tree is read. With renames in the log, only the plan can tell."""
        log = self.draft.folder / "log"
        if number > most and not (log.exists() and b"rename\0" in log.read_bytes()):
            raise OverLimit(f"the draft has written {number:,} files, and limits.plan_operations allows {most:,}")

    def lose(self, path: str, why: Loss) -> None:
        self.lost.setdefault(why, []).append(path)
        self.leave.add(path)

    def copy_of(self, path: str) -> str | None:
        """Where a private copy has this path."""
        return next((copy + path[len(top) :] for top, copy in self._copies.items() if is_within(path, top)), None)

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
        """A scratch folder goes wherever its own folder goes. It counts only where it alone was deleted."""
        known = _at_or_inside(paths, self._scratch)
        self._scratch |= scratch.tops_among(paths - known, self.draft.record.folders)
        deleted = {
            top for top in self._scratch & self.gone if parent_of(top) not in self.gone and top not in self.aside
        }
        return (paths - _at_or_inside(paths, self._scratch | self._hidden)) | (deleted & paths)

    # The trees

    def read_trees(self, git: Outcome, receiver: Literal["real", "drafted"], scope: Scope | None = None) -> None:
        """With the scope "copies", the trees hold all that you have changed too, as a sync needs."""

        def counts(path: str) -> bool:
            return (not scope or (self.copy_of(path) is None) == (scope == "layer")) and not git.owns(path)

        paths = with_ancestors(filter(counts, {*self.in_draft, *self.gone, *self.whiteouts}))
        looked_at = paths
        paths = paths | self._read_real(paths)
        if scope == "copies":
            paths |= self._read_all_real(self._copies)
        elif missing := [path for path in self._without_scratch(paths) if self._has_left(path)]:
            paths |= self._look_for(missing)
        paths = with_ancestors(filter(counts, self._without_scratch(paths)))
        self._read_real(paths - self.in_real.keys() - looked_at)
        self.in_real = {path: found for path, found in self.in_real.items() if path in paths}

        recorded = {path: self.base.entries[path] for path in paths if path in self.base.entries}
        self.before = {path: self.base.entry_of(each) for path, each in recorded.items()}
        real = self._entries(self.in_real, {path: each.real for path, each in recorded.items()})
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
        for path in with_ancestors(self.before) - self.before.keys():
            self.before[path] = receiving[path]
        self._add_hidden(drafted, real)

        self.real = pair(self.before, real, reading.real_renames(recorded, self.in_real))
        self.drafted = pair(self.before, drafted, self.moved)
        self._undo_what_storage_did(drafted)
        self._keep_sources_of_lost_moves()

    def _read_real(self, paths: Collection[str]) -> set[str]:
        """Returns what else lies in the folders that the draft has moved or deleted."""
        more, ends = set(), {*self.moved, *self.moved.values()}
        for path in sorted(paths):
            if path not in self.in_real and (info := files.look_at(path)):
                self.in_real[path] = Found(path, info)
            found, drafted = self.in_real.get(path), self.in_draft.get(path)
            is_replaced = path in self.gone or path in ends or (drafted and not stat.S_ISDIR(drafted.info.st_mode))
            if found and is_replaced and stat.S_ISDIR(found.info.st_mode) and path not in more:
                for inner, info in files.walk(path, lambda inner, _: inner not in self._hidden):
                    self.in_real[inner] = Found(inner, info)
                    more.add(inner)
        return more

    def _read_all_real(self, tops: Iterable[str]) -> set[str]:
        paths = set()
        for top in tops:
            changes = reading.changes_in(self.base, top, top, "real", self._hidden)
            self._hide_among({path: each for path, each in changes.found.items() if path not in self.base.entries})
            self.in_real |= changes.found
            paths |= {top, *changes.found, *changes.gone}
        return paths

    def _hide_among(self, new: dict[str, Found]) -> None:
        """What you have made since the command began must not get into a copy if a new command could not see it."""
        record = self.draft.record
        folders = (path for path, found in new.items() if stat.S_ISDIR(found.info.st_mode))
        if hidden := {*filter(hiding.matcher(record.hide_patterns), new), *encrypted_among(self.draft, folders)}:
            self._hidden |= hidden
            record.hidden = sorted({*record.hidden, *hidden})
            self.draft.save()

    def _has_left(self, path: str) -> bool:
        """Whether you may have moved this entry of the base."""
        recorded, found = self.base.entries.get(path), self.in_real.get(path)
        if not recorded or recorded.size == UNKNOWN:
            return False
        return not found or (recorded.is_folder and recorded.inode not in (None, found.info.st_ino))

    def _look_for(self, missing: list[str]) -> set[str]:
        paths = self._read_all_real(top for top in self._copies if any(is_within(path, top) for path in missing))
        if overlaid := [path for path in missing if self.copy_of(path) is None]:
            tops = [top for top in self.draft.record.overlaid if any(is_within(path, top) for path in overlaid)]
            found = reading.search((self.base.entries[path] for path in overlaid), tops, {*self._hidden, *self._copies})
            self.in_real |= found
            paths |= found.keys()
        return paths

    def _entries(self, side: dict[str, Found], stamps: dict[str, str | None]) -> dict[str, Entry]:
        """An entry that has one of the base's `stamps` is as recorded. Hard links share theirs."""
        tree, by_stamp = {}, {stamp: path for path, stamp in stamps.items()}
        for path, (source, info) in side.items():
            stamp, kind = files.stamp_of(info), stat.S_IFMT(info.st_mode)
            entry = self.before.get(path if stamps.get(path) == stamp else by_stamp.get(stamp, ""))
            if not entry or entry.mode is None or entry.kind != kind or (path in self.busy and source != path):
                content: Hashable = None
                if kind == stat.S_IFREG:
                    content = Content(info.st_size)
                elif kind == stat.S_IFLNK:
                    content = files.link_text(source) or object()
                mode, xattrs = stat.S_IMODE(info.st_mode), files.xattrs_of(source)
                entry = Entry(kind, content, mode, xattrs, info.st_size, info.st_mtime_ns)
            if isinstance(entry.content, Content):
                entry.content.sources.append((source, stamp))
            tree[path] = entry
        return tree

    def _add_hidden(self, drafted: dict[str, Entry], real: dict[str, Entry]) -> None:
        """What is hidden stays, and so does the way to it."""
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

    def _undo_what_storage_did(self, drafted: dict[str, Entry]) -> None:
        """Some entries of a draft differ from the real ones only because they could not be stored as they are."""
        for path in self.in_draft.keys() & drafted.keys():
            entry, found, marks = drafted[path], self.in_draft[path], self.marks.get(path, ())
            origin = self.drafted.origins.get(path)
            is_stand_in = "standin" in marks and not entry.mode
            if not origin:
                if is_stand_in:
                    self.lose(path, "unreachable")
                elif entry.kind not in (stat.S_IFREG, stat.S_IFDIR, stat.S_IFLNK):
                    self.lose(path, "special")
                continue
            before, real = self.before[origin], self.in_real.get(origin)
            if is_stand_in or (entry.is_folder and real and real.info.st_uid != os.geteuid()):
                drafted[path] = before
            elif self._is_unreadable_and_unwritten(path, origin):
                drafted[path] = entry._replace(content=before.content)
            elif "copy" in marks and not entry.xattrs:
                drafted[path] = entry._replace(xattrs=before.xattrs)
            elif before.xattrs and not _tags(entry) and not self.is_same_file(found, self.base.entries.get(origin)):
                # A program that saves by replacing a file means no harm to your tags.
                drafted[path] = entry._replace(xattrs=tuple(sorted((*entry.xattrs, *_tags(before)))))
        for path in drafted:
            if len(path) > files.LONGEST_PATH // 4 and len(os.fsencode(path)) > files.LONGEST_PATH:
                if parent_of(path) not in self.leave and path not in self.drafted.origins.values():
                    self.lose(path, "unreachable")
                self.leave.add(path)

    def _is_unreadable_and_unwritten(self, path: str, origin: str) -> bool:
        """The bytes of a file that you cannot read cannot be compared, so its size and time must tell."""
        before, info = self.before[origin], self.in_draft[path].info
        if before.kind != stat.S_IFREG or before.mode is None or before.mode & stat.S_IRUSR:
            return False
        is_touched = "touch" in self.marks.get(path, ())
        return (info.st_size, info.st_mtime_ns) == (before.size, before.mtime_ns) and not is_touched

    def is_same_file(self, found: Found, recorded: Recorded | None) -> bool:
        """Whether an entry of the draft was changed in place, rather than replaced."""
        if found.source.startswith(self.draft.upper):
            return "user.overlay.origin" in files.xattr_names(found.source)
        return bool(recorded and recorded.drafted and recorded.drafted.startswith(f"{found.info.st_ino}:"))

    def _keep_sources_of_lost_moves(self) -> None:
        """A file that the draft has deleted stays if it turns up, with its time, in a place that does not land."""
        deleted = self.before.keys() - self.drafted.origins.values() - self._scratch
        if not deleted:
            return
        elsewhere = dict(self._written_elsewhere())
        ways = with_ancestors(elsewhere) - self.drafted.tree.keys()
        lost = deleted & {origin for path, origin in self.moved.items() if path in ways or path.startswith(_IN_MEMORY)}
        by_looks: dict[tuple[int, int], list[str]] = {}
        for path in deleted - covered(deleted, lost):
            if not (entry := self.before[path]).is_folder:
                by_looks.setdefault((entry.size, entry.mtime_ns), []).append(path)
        for found in elsewhere.values():
            if sources := by_looks.get((found.info.st_size, found.info.st_mtime_ns)):
                content = self._entries({"": found}, {})[""].content
                lost.update(path for path in sources if self.before[path].content == content)
        for path in sorted(lost):
            self.lose(path, "move")

    def _written_elsewhere(self) -> Iterator[tuple[str, Found]]:
        record = self.draft.record
        yield from self.aside.items()
        yield from ((path, Found(path, info)) for path, info in files.walk(f"{self.draft.folder}/tmp"))
        if record.lasting:
            for path, source in ClawHome(self.draft.places, record.claw_id).written(record.began_ns, self.draft.folder):
                if info := files.look_at(source):
                    yield path, Found(source, info)

    before: dict[str, Entry]
    drafted: Side
    real: Side


def _tags(entry: Entry) -> list[tuple[str, str]]:
    return [xattr for xattr in entry.xattrs if xattr[0].startswith("user.")]


def _at_or_inside(paths: Iterable[str], tops: set[str]) -> set[str]:
    paths = set(paths)
    return covered(with_ancestors(paths), tops) & paths if tops else set()
