"""A draft's changes as text."""

import difflib
import stat
from collections.abc import Iterator

from sentinel.protocol.actions import Action
from sentinel.protocol.text import escape, quoted, shorten_home, show_size
from sentinel_client.drafts.difference import Difference
from sentinel_client.drafts.scan import Entry

_LARGEST_SHOWN = 1 << 20


def lines(difference: Difference, targets: list[Action]) -> Iterator[str]:
    new_at = {new.path: new for new in difference.news}
    for target in targets:
        details = [f"-> {_name(str(to))}" for to in (target.get("destination"), target.get("target")) if to]
        if mode := target.get("mode"):
            details.append(f"(mode {mode})")
        yield " ".join([target["action"], _name(target["path"]), *details])
        if target["action"] in ("create", "write"):
            yield from _changes(new_at[target["path"]].partner, new_at[target["path"]])


def _changes(old: Entry | None, new: Entry) -> Iterator[str]:
    before, after = _text(old) if old else [], _text(new)
    if before is None or after is None:
        yield f"  not text, or too large to show: {show_size(new.info.st_size)}"
        return
    for line in difflib.unified_diff(before, after, _name(old.path) if old else "/dev/null", _name(new.path)):
        yield "\t".join(map(escape, line.removesuffix("\n").split("\t")))
        if not line.endswith("\n"):
            yield "\\ No newline at end of file"


def _text(entry: Entry) -> list[str] | None:
    if entry.kind != stat.S_IFREG or entry.info.st_size > _LARGEST_SHOWN:
        return None
    try:
        with open(entry.source, encoding="utf-8", errors="surrogateescape", newline="\n") as file:
            found = file.readlines()
    except OSError:
        return None
    return None if any("\0" in line for line in found) else found


def _name(path: str) -> str:
    return quoted(shorten_home(path))
