"""The drafts that a purge covers.

The clients own the drafts, and the daemon reads only the `summary.json` that they write for it. Whoever uses a draft
shares the lock on its folder, so a draft that can be locked alone is idle.
"""

import fcntl
import json
import os
import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from sentinel.engine.actions.removing import Purge
from sentinel.engine.execute.litter import Litter
from sentinel.protocol.space import disk_usage


class _Summary(NamedTuple):
    ran_ns: int  # when its last command started
    proposals: list[str]


def items(drafts: Path, before_ns: int, proposals: Collection[str] | None) -> Iterator[Purge]:
    """The idle drafts that last ran before that time. With `proposals`, only the drafts that made one of them."""
    for draft in sorted(drafts.glob("[!.]*")):
        try:
            with _locked(draft):
                summary = _summary(draft)
        except OSError:  # in use, or gone
            continue
        is_meant = proposals is None or any(each in summary.proposals for each in proposals)
        if is_meant and summary.ran_ns <= before_ns:
            size = disk_usage(draft)
            yield Purge(action="purge", path=str(draft), slot="", size=size, owner="", draft=summary.ran_ns)


def is_as_briefed(item: Purge) -> bool:
    draft = Path(item["path"])
    with suppress(OSError), _locked(draft):
        return _summary(draft).ran_ns == item.get("draft")
    return False


def release(item: Purge) -> Iterator[Litter]:
    """Move a draft aside, for the sweeper to remove. If it was taken up again at the last moment, it stays."""
    draft = Path(item["path"])
    with suppress(OSError), _locked(draft):
        if _summary(draft).ran_ns == item.get("draft"):
            stage = draft.with_name(f".purged-{secrets.token_hex(8)}")
            stage.mkdir(0o700)
            draft.rename(stage / "1")
            yield Litter(str(draft.parent.parent), str(stage), None, [])


def _summary(draft: Path) -> _Summary:
    """A damaged draft may hold secrets too, so one without a summary goes by the time of its folder."""
    with suppress(OSError, ValueError):
        match json.loads((draft / "summary.json").read_bytes()):
            case {"ran_ns": int(ran_ns), "proposals": list(proposals)}:
                return _Summary(ran_ns, proposals)
    return _Summary(draft.stat().st_mtime_ns, [])


@contextmanager
def _locked(draft: Path) -> Iterator[None]:
    folder = os.open(draft, os.O_RDONLY | os.O_DIRECTORY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(folder)
