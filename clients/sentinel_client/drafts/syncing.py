"""Merging your changes into a draft. Where the two conflict, the draft keeps its own, and the base stays.

A private copy is changed in place, also while a command runs in it. An overlay's layer cannot be changed while it is
mounted, so it is made anew when nothing runs: see `layers`.
"""

import os
import signal
import stat
from collections.abc import Collection, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import NamedTuple

from sentinel.merge.entries import Entry, name_of, parent_of
from sentinel.merge.planner import Step, plan
from sentinel.merge.trees import Key, Merge
from sentinel.protocol.errors import SentinelError
from sentinel.protocol.text import show_path
from sentinel_client.drafts import advancing, files, layers, log, repositories, times
from sentinel_client.drafts.comparison import Comparison, compare
from sentinel_client.drafts.contents import merge_contents
from sentinel_client.drafts.log import Trace
from sentinel_client.drafts.progress import names
from sentinel_client.drafts.repositories import Outcome
from sentinel_client.drafts.staging import Staging
from sentinel_client.drafts.store import Draft
from sentinel_client.sandbox import namespaces

_MOST_NOTED, _MOST_SYNCS = 1_000, 100
_ENDING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)


class Synced(NamedTuple):
    changed: list[str]  # in the draft
    conflicts: list[str]
    waiting: list[str]  # open for writing in the draft, or not to be read just now
    not_synced: list[str]  # folders that are behind an overlay while a command runs
    remarks: list[str]

    def lines(self) -> Iterator[str]:
        """Yield the lines that tell the person what did not come in."""
        if self.conflicts:
            yield f"Conflict: the draft has changed these too, and keeps its version: {names(self.conflicts)}"
        if self.waiting:
            yield f"Not synced yet, since they are being written or cannot be read: {names(self.waiting)}"
        if self.not_synced:
            yield (
                "Not synced while a command runs, since the draft has no copy of it (it is too large, or the draft "
                f"was begun without --draft): {names(self.not_synced)}"
            )
        yield from self.remarks


def sync(draft: Draft) -> Synced:
    """Merge your changes into a draft. The caller holds the draft's turn, and has caught up with its proposal.

    Your files are read in full before each write to the draft, and this raises Answered if a landing came between.
    """
    for top in draft.record.copies:
        # It may be on a disk that is away, and its copy may be all that is left.
        if not ((info := files.look_at(top)) and stat.S_ISDIR(info.st_mode)):
            raise SentinelError(f'{show_path(top)} is no longer there, so the draft "{draft.name}" cannot be synced')
    synced, began_ns = Synced([], [], [], [], []), files.now_ns()
    with ExitStack() as writing, compare(draft) as comparison:
        git = draft.repositories().sync(copies_only=comparison.is_running)
        if draft.record.copies:
            _sync_copies(comparison, git, synced, writing)
        else:
            draft.require_unanswered()
        git.apply()
        synced.remarks.extend(git.remarks)
        record_repositories(draft, [path for path in synced.changed if path.endswith("/.git")])
    _note_what_came_in(draft, synced)
    if comparison.is_running:
        synced.not_synced.extend(draft.record.overlaid)
    elif comparison.whole_layer or comparison.whiteouts:
        with compare(draft) as comparison:
            _sync_layer(comparison, git, synced)
        _note_what_came_in(draft, synced)
    if not synced.not_synced:
        draft.record.synced_ns = [*draft.record.synced_ns[-_MOST_SYNCS:], began_ns]
    draft.save()
    return synced


def _note_what_came_in(draft: Draft, synced: Synced) -> None:
    if draft.record.lasting:
        draft.record.came_in = list(dict.fromkeys([*draft.record.came_in, *synced.changed]))[:_MOST_NOTED]


def record_repositories(draft: Draft, git_folders: Collection[str] = ()) -> None:
    """Record a base for each repository that has none: the drafted folders', and those with these `.git` entries."""
    folders = [*draft.record.folders, *map(parent_of, git_folders)]
    copies = {Path(top): Path(copy) for top, copy in draft.copies.items()}
    repositories.record(draft.folder / "repositories", map(Path, folders), copies)


def _merge(comparison: Comparison, staging: Staging, leave: set[str], synced: Synced) -> Merge:
    """Merge, and stage all new content. A file that is busy or cannot be read waits for the next sync.

    So does a half-written one, which would pass for written anew once it had your edit.
    """
    while True:
        merge = Merge(comparison.before, comparison.real, comparison.drafted, merge_contents, leave=leave)
        kept = {result.key: result.entry for result in merge.tree.values()}
        busy = [
            now.path
            for key, now in merge.now.items()
            if now.path in comparison.busy and (key not in kept or kept[key].content != now.entry.content)
        ]
        unfinished = comparison.half_written.intersection(merge.now[key].path for key in merge.merged)
        waiting = {*busy, *unfinished, *staging.stage(merge)} - leave
        if not waiting:
            comparison.draft.require_unanswered()
            synced.conflicts.extend(sorted(merge.conflicts))
            return merge
        leave |= waiting
        synced.waiting.extend(sorted(waiting))


def _sync_copies(comparison: Comparison, git: Outcome, synced: Synced, writing: ExitStack) -> None:
    """Write your changes into the private copies. `writing` is closed once the base has been saved."""
    comparison.read_trees(git, "drafted", "copies")
    with Staging(comparison) as staging:
        merge = _merge(comparison, staging, {*comparison.leave, *git.stay_out}, synced)
        rows, ids = advancing.rows_of(comparison, merge, "real", advancing.Numbers())
        # A folder above a copy may be in the layer too. Its base advances when the layer is synced.
        above = {ids[key] for key in ids.keys() & comparison.whole_layer.keys()}
        rows["states"] = [row for row in rows["states"] if row[1][0] not in above]
        unchanged = [path for path, result in merge.tree.items() if _is_as_base(comparison, merge, path, result.key)]
        _bring_rights(comparison, merge)
        comparison.relock()
        # Until the base has your changes too, they would pass for the draft's own. So Ctrl-C must wait.
        writing.callback(signal.pthread_sigmask, signal.SIG_SETMASK, signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING))
        writer = _Writer(comparison, merge, staging)
        for step in plan(merge):
            writer.take(step)
    synced.changed.extend(writer.changed)
    if writer.changed:  # or a crash could leave an empty file that the base takes for the draft's change
        namespaces.sync_filesystem(comparison.draft.folder)

    base = comparison.base
    stamps = {}
    for path in unchanged:
        identity, copy = ids.get(merge.tree[path].key), comparison.copy_of(path)
        if identity and copy and (info := files.look_at(copy)):
            stamps[identity] = files.stamp_of(info)
    recorded = (base.entries.get(key) for key in merge.base)
    if (
        rows["places"]
        or rows["removals"]
        or rows["states"]
        or any(each and stamps.get(each.id, each.drafted) != each.drafted for each in recorded)
    ):
        paths = advancing.advance(base, rows, lambda _: True)
        for identity in stamps.keys() & paths.keys():
            base.entries[paths[identity]] = base.entries[paths[identity]]._replace(drafted=stamps[identity])
        base.trace = _trace(comparison, merge, ids)._replace(offset=comparison.trace.offset + writer.logged)


def _is_as_base(comparison: Comparison, merge: Merge, path: str, key: Key) -> bool:
    """Whether an entry of the draft will be just as the base has it, so that its stamp can be recorded."""
    base = merge.base.get(key) if key in merge.held else merge.wanted.get(key)
    if not base or not merge.tree[path].entry.is_like(base.entry):
        return False
    now = merge.now.get(key)
    found = comparison.in_draft.get(now.path) if now else None
    if not (now and found):
        return True
    if now.path in comparison.busy or now.path in comparison.retagged:
        return False
    is_linked = found.info.st_nlink > 1 and not now.entry.is_folder
    return not (is_linked or times.new_time_of(comparison, key, now))


def _bring_rights(comparison: Comparison, merge: Merge) -> None:
    """Bring in your changes of group. Where your rights come in, those that the log asks for no longer count."""
    marks = comparison.trace.marks
    for entry, key in merge.tree.values():
        now, wanted = merge.now.get(key), merge.wanted.get(key)
        if not (now and wanted) or key in merge.held:
            continue
        outdated = {"acl"} if entry[2:4] != now.entry[2:4] else set()
        real = comparison.in_real.get(wanted.path)
        if real and comparison.has_your_group(key, real.info):
            outdated.add("regroup")
            if entry.kind == stat.S_IFREG:  # the layer may lack it, and you may not be in that group
                with suppress(OSError), files.opened(comparison.draft.source_of(now.path)) as descriptor:
                    os.chown(f"/proc/self/fd/{descriptor}", -1, real.info.st_gid)
        if outdated and now.path in marks:
            marks[now.path] = [word for word in marks[now.path] if word not in outdated]


def _sync_layer(comparison: Comparison, git: Outcome, synced: Synced) -> None:
    comparison.read_trees(git, "drafted", "layer")
    with Staging(comparison) as staging:
        merge = _merge(comparison, staging, {*comparison.leave, *git.stay_out}, synced)
        rows, ids = advancing.rows_of(comparison, merge, "real", advancing.Numbers())
        layer = layers.NewLayer(comparison, merge, staging)
    _bring_rights(comparison, merge)
    comparison.relock()
    paths = advancing.advance(comparison.base, rows, lambda _: True)
    comparison.base.trace = _trace(comparison, merge, ids)
    synced.changed.extend(layer.changed)
    layer.put_in_place({key: paths[identity] for key, identity in ids.items() if identity in paths})


def _trace(comparison: Comparison, merge: Merge, ids: dict[Key, int]) -> Trace:
    """Return the log's result with the paths that the entries have after the sync."""
    trace, paths = comparison.trace, {result.key: path for path, result in merge.tree.items()}
    went = {version.path: key for key, version in merge.now.items()}
    moved = {path: identity for path, identity in trace.moved.items() if path not in went}
    for path in trace.moved.keys() & went.keys():
        key = went[path]
        base = merge.base.get(key) if key in merge.held else merge.wanted.get(key)
        if key not in paths or (base and base.path == paths[key]):
            continue
        if key in ids and key in merge.base:
            moved[paths[key]] = ids[key]
        elif (comparison.copy_of(path) is None) != (comparison.copy_of(comparison.moved[path]) is None):
            moved[paths[key]] = trace.moved[path]  # between a copy and the layer, so this merge has only one end of it
    marks = {paths.get(went.get(path, ""), path): words for path, words in trace.marks.items()}
    return Trace(trace.offset, moved, marks)


class _Writer:
    """Carries out steps in the private copies. A command may have left a link anywhere, so none is followed."""

    def __init__(self, comparison: Comparison, merge: Merge, staging: Staging) -> None:
        self.changed: list[str] = []
        self.logged = 0  # bytes
        self._comparison, self._merge, self._staging = comparison, merge, staging
        self._entries = {result.key: result.entry for result in merge.tree.values()}

    def take(self, step: Step) -> None:
        copy = self._comparison.copy_of(step.path)
        if not copy or (step.kind == "delete" and step.path in self._comparison.draft.record.copies):
            return
        entry, now = self._entries.get(step.key), self._merge.now.get(step.key)
        if step.kind == "delete":
            _rename(copy, self._staging.new_name())
        elif step.kind == "move":
            _rename(copy, self._comparison.copy_of(step.destination) or copy)
            # If this sync is killed, the next comparison must know that the draft has made your rename too.
            with suppress(OSError):
                self.logged += log.add(self._comparison.draft.folder / "log", "rename", step.path, step.destination)
        elif step.kind == "chmod":
            _set_rights(copy, step.mode, entry or self._merge.now[step.key].entry)
        elif step.key in self._staging.staged:
            _rename(self._staging.staged[step.key], copy)
        elif not (entry and now and self._adjust(step.key, copy, entry, now.entry)):
            return
        self.changed.append(step.destination or step.path)

    def _adjust(self, key: Key, copy: str, entry: Entry, old: Entry) -> bool:
        """Bring in your chmod or touch of a file whose content stays. Returns whether its rights changed."""
        if entry.kind != stat.S_IFREG or entry.mode is None or key in self._merge.held:
            return False
        if is_changed := (entry.mode, entry.xattrs) != (old.mode, old.xattrs):
            _set_rights(copy, entry.mode, entry)
        recorded, wanted = self._comparison.base.entries.get(key), self._merge.wanted.get(key)
        if wanted and recorded and recorded.real and f":{wanted.entry.mtime_ns}:" not in recorded.real:
            real = self._comparison.in_real.get(wanted.path)
            if real and real.info.st_ino == recorded.inode and real.info.st_mtime_ns == real.info.st_ctime_ns:
                with files.opened(copy) as descriptor:
                    os.utime(f"/proc/self/fd/{descriptor}")
        return is_changed


def _rename(source: str | Path, destination: str | Path) -> None:
    source, destination = str(source), str(destination)
    with files.opened(parent_of(source)) as out_of, files.opened(parent_of(destination)) as into:
        if stat.S_ISDIR(mode := os.lstat(name_of(source), dir_fd=out_of).st_mode) and not mode & stat.S_IWUSR:
            with files.opened(source) as folder:  # it is being deleted: the planner opens one that is moved
                os.chmod(f"/proc/self/fd/{folder}", mode | stat.S_IWUSR)
        os.rename(name_of(source), name_of(destination), src_dir_fd=out_of, dst_dir_fd=into)


def _set_rights(path: str, mode: int, entry: Entry) -> None:
    with files.opened(path) as descriptor:
        if not stat.S_ISLNK(os.fstat(descriptor).st_mode):
            files.set_rights(descriptor, mode, entry.xattrs)
