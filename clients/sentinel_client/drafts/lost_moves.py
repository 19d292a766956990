"""Finding the moves whose destination does not land, such as `mv thesis $TMPDIR`. They must not land as deletions."""

from collections.abc import Collection, Iterator
from typing import TYPE_CHECKING

from sentinel.merge.entries import covered, with_ancestors
from sentinel_client.drafts import files
from sentinel_client.drafts.contents import entry_at
from sentinel_client.drafts.files import Found
from sentinel_client.sandbox.claw_home import ClawHome

if TYPE_CHECKING:
    from sentinel_client.drafts.comparison import Comparison

_IN_MEMORY = ("/dev/", "/run/")


def sources(comparison: "Comparison", scratch: Collection[str]) -> list[str]:
    """Return the deleted entries that were renamed to such a place, or that turn up there with their bytes and time."""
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
    by_size_and_time: dict[tuple[int, int], list[str]] = {}
    for path in deleted - covered(deleted, lost):
        if not (entry := before[path]).is_folder:
            by_size_and_time.setdefault((entry.size, entry.mtime_ns), []).append(path)
    for found in elsewhere.values():
        if candidates := by_size_and_time.get((found.info.st_size, found.info.st_mtime_ns)):
            content = entry_at(found).content
            lost.update(path for path in candidates if before[path].content == content)
    return sorted(lost)


def _written_elsewhere(comparison: "Comparison") -> Iterator[tuple[str, Found]]:
    """Yield what the commands wrote in scratch, in hidden folders, in $TMPDIR and among their Claw's own files."""
    draft = comparison.draft
    yield from comparison.aside.items()
    yield from ((path, Found(path, info)) for path, info in files.walk(f"{draft.folder}/tmp"))
    if draft.record.lasting:
        for path, source in ClawHome(draft.places, draft.record.claw_id).written(draft.record.began_ns, draft.folder):
            if info := files.look_at(source):
                yield path, Found(source, info)
