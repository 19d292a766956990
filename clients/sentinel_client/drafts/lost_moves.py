"""Finding the moves whose destination does not land, such as `mv thesis $TMPDIR`. They must not land as deletions.

A copy and a deletion are a move too: `cp thesis $TMPDIR; rm thesis`.
"""

from collections.abc import Collection, Hashable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from sentinel.merge.entries import Entry, covered, name_of, parent_of, with_ancestors
from sentinel_client.drafts import files
from sentinel_client.drafts.contents import entry_at
from sentinel_client.drafts.files import Found
from sentinel_client.sandbox.claw_home import ClawHome

if TYPE_CHECKING:
    from sentinel_client.drafts.comparison import Comparison

_IN_MEMORY = ("/dev/", "/run/")
_PACKAGES, _TAGS = ("node_modules", "site-packages"), ("pyvenv.cfg", "CACHEDIR.TAG")


def sources(comparison: "Comparison", scratch: Collection[str]) -> list[str]:
    """Return the deleted entries that were renamed to such a place, or that turn up there with their bytes."""
    before = comparison.before
    deleted = before.keys() - comparison.drafted.origins.values() - set(scratch)
    if not deleted:
        return []
    elsewhere = dict(_written_elsewhere(comparison))
    ways = with_ancestors(elsewhere) - comparison.drafted.tree.keys()
    # A hidden place may be scratch in memory, as $XDG_RUNTIME_DIR is.
    ways |= covered(with_ancestors(comparison.moved), set(comparison.draft.record.hidden))
    lost = deleted & {
        origin for path, origin in comparison.moved.items() if path in ways or path.startswith(_IN_MEMORY)
    }
    rest = {path: before[path] for path in deleted - covered(deleted, lost) if not before[path].is_folder}
    sizes = {entry.size for entry in rest.values()}
    times = {entry.mtime_ns for entry in rest.values()}
    # An agent keeps a copy of each file that it edits among its dot-entries, and may well delete the file later.
    backups = f"{Path.home().resolve()}/." if comparison.draft.record.lasting else "\0"
    copies = [
        entry_at(found)
        for path, found in elsewhere.items()
        if found.info.st_size in sizes and (found.info.st_mtime_ns in times or not path.startswith(backups))
    ]
    copied, sizes = set(map(_proof, copies)), {entry.size for entry in copies}
    moved = {path for path, entry in rest.items() if entry.size in sizes and _proof(entry) in copied}
    # A folder stays whole, with its empty files and folders, if all else in it was copied.
    others = with_ancestors(path for path, entry in rest.items() if entry.size and path not in moved)
    moved = (with_ancestors(moved) & deleted) - others
    if moved:
        moved -= covered(before, _filled_by_tools(before) - moved)
    return sorted(lost | {path for path in moved if parent_of(path) not in moved})


def _filled_by_tools(paths: Collection[str]) -> set[str]:
    """Return the folders of installed packages and of builds. Only a copy of a whole one is a move.

    Caches hold some of the same files, such as licences, although nothing was copied.
    """
    tagged = {parent_of(path) for path in paths if name_of(path) in _TAGS}
    return tagged | {path for path in paths if name_of(path) in _PACKAGES}


def _proof(entry: Entry) -> Hashable:
    """What a copy shares with its original. Any two empty files have the same bytes, so there the time counts too."""
    return entry.kind, entry.content, None if entry.size else entry.mtime_ns


def _written_elsewhere(comparison: "Comparison") -> Iterator[tuple[str, Found]]:
    """Yield what the commands wrote in scratch, in hidden folders, in $TMPDIR and among their Claw's own files."""
    draft = comparison.draft
    yield from comparison.aside.items()
    yield from ((path, Found(path, info)) for path, info in files.walk(f"{draft.folder}/tmp"))
    if draft.record.lasting:
        for path, source in ClawHome(draft.places, draft.record.claw_id).written(draft.record.began_ns, draft.folder):
            if info := files.look_at(source):
                yield path, Found(source, info)
