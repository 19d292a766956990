"""The drafts that a purge covers. `sentinel try` keeps them, each with a record, and locks the one that it uses."""

import fcntl
import json
import os
import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from sentinel.engine.actions.removing import Purge
from sentinel.engine.execute.litter import Litter
from sentinel.protocol.space import disk_usage


def items(drafts: Path, before_ns: int, proposals: Collection[str] | None) -> Iterator[Purge]:
    for record in sorted(drafts.glob("[!.]*/record.json")):
        with suppress(OSError, ValueError), _held(record.parent):
            facts = json.loads(record.read_bytes())
            if facts["ran_ns"] <= before_ns and (proposals is None or set(proposals) & set(facts["proposals"])):
                size = disk_usage(record.parent)
                yield Purge(
                    action="purge", path=str(record.parent), slot="", size=size, owner="", draft=facts["ran_ns"]
                )


def is_as_briefed(item: Purge) -> bool:
    with suppress(OSError, ValueError), _held(Path(item["path"])):
        return _has_not_run_since(item)
    return False


def release(item: Purge) -> Iterator[Litter]:
    """It becomes the only slot of a stage. If it was taken up again at the last moment, it stays."""
    draft = Path(item["path"])
    with suppress(OSError, ValueError), _held(draft):
        if _has_not_run_since(item):
            (stage := draft.with_name(f".purged-{secrets.token_hex(8)}")).mkdir(0o700)
            draft.rename(stage / "1")
            yield Litter(str(draft.parent.parent), str(stage), None, [])


def _has_not_run_since(item: Purge) -> bool:
    return bool(json.loads(Path(item["path"], "record.json").read_bytes())["ran_ns"] == item.get("draft"))


@contextmanager
def _held(draft: Path) -> Iterator[None]:
    lock = os.open(draft, os.O_RDONLY)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        yield
    finally:
        os.close(lock)
