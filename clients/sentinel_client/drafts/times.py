"""Which time an entry of a draft should land with.

A time from while the draft was in use came from writing, and lands as the present, so that `make` sees a change. Any
other was set on purpose, as by `tar` or `touch -d`, and lands as it is.
"""

from typing import Literal

from sentinel.merge.trees import Version
from sentinel_client.drafts import files
from sentinel_client.drafts.comparison import Comparison
from sentinel_client.drafts.recorded import UNKNOWN

_SLACK_NS = 1_000_000_000

Time = tuple[Literal["written_ns", "mtime_ns"], int]  # a field of a plan's target


def time_of(comparison: Comparison, path: str) -> Time:
    time = comparison.in_draft[path].info.st_mtime_ns
    is_written = comparison.draft.record.began_ns <= time <= files.now_ns() + _SLACK_NS
    return "written_ns" if is_written else "mtime_ns", time


def new_time_of(comparison: Comparison, key: str, drafted: Version) -> Time | None:
    """Return the time that a command gave to an entry whose content stays. Writing the same bytes gives none."""
    recorded = comparison.base.entries.get(key)
    if drafted.path not in comparison.in_draft or not recorded or recorded.size == UNKNOWN:
        return None
    field, time = time_of(comparison, drafted.path)
    if time == recorded.mtime_ns or f":{time}:" in (recorded.drafted or ""):
        return None
    marks = comparison.marks.get(drafted.path, ())
    if drafted.entry.is_folder:  # its time changes with what it holds, and a layer's copy of it may lag behind
        is_given = field == "mtime_ns" and ("touch" in marks or comparison.copy_of(drafted.path) is not None)
    else:
        is_given = field == "mtime_ns" or "touch" in marks
    return (field, time) if is_given and "standin" not in marks else None
