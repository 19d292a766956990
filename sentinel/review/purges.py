"""The briefing of a purge, which names what will have no copy left."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sentinel.engine.simulate.effects import Effect, Request
from sentinel.protocol.messages import Briefing, Group
from sentinel.protocol.text import count, listed, show_size
from sentinel.review import quoting
from sentinel.review.folds import CACHE
from sentinel.review.grouping import group

_MOST_NAMED = 12
_FEW = 5
_LOOKS_SECRET = re.compile(r"\.env\b|\bid_|key|secret|token|credential|passw|wallet|\.(?:pem|p12|kdbx|gpg)$", re.I)


def retell(briefing: Briefing, requests: Sequence[Request[Any]], effects: Mapping[int, Effect]) -> None:
    by_kind: dict[str, dict[int, Effect]] = defaultdict(dict)
    for index, effect in effects.items():
        kind = effect.kind if effect.kind in ("kept item", "history", "draft") else "other"
        by_kind["only" if kind == "kept item" and not effect.exists else kind][index] = effect
    rows = []
    if drafts := by_kind["draft"]:
        names = listed([os.path.basename(effect.path) for effect in drafts.values()], 10, quoting.name)
        rows.append(_row(f"discard {count(len(drafts), 'draft')}, with any work that has not landed: {names}", drafts))
    if only := by_kind["only"]:
        rows.append(_row_of_items("the ONLY copy of {}, with no other at that path", only, _MOST_NAMED))
    if earlier := by_kind["kept item"]:
        rows.append(_row_of_items("earlier versions of {} still in place", earlier, _FEW))
    rows += group(requests, by_kind["other"])
    for index, effect in by_kind["history"].items():
        text = f"forget {count(effect.inside, 'finished proposal')}: log, diff and undo will not know them"
        rows.append(_row(text, [index]))
    briefing["groups"] = rows
    if only and (prompt := briefing["irreversible_prompt"]):
        first, _, others = prompt.partition("\n")
        paths = _named({effect.path for effect in only.values()}, _FEW)
        briefing["irreversible_prompt"] = f"{first}\nThere is no other copy at {paths}.\n{others}"


def _row(text: str, indexes: Collection[int]) -> Group:
    return Group(text=f"Permanently {text}", words=None, indexes=list(indexes), destructive=True)


def _row_of_items(what: str, effects: Mapping[int, Effect], most: int) -> Group:
    paths = {effect.path for effect in effects.values()}
    size = show_size(sum(effect.displaced_bytes for effect in effects.values()))
    return _row(f"delete {what.format(count(len(paths), 'item'))} ({size}): {_named(paths, most)}", effects)


def _named(paths: Collection[str], most: int) -> str:
    """A crowded folder is one entry, so that it cannot hide a lone file. Names that look like secrets come first.

    Folders are opened, the smallest first, for as long as all entries can be named.
    """
    secrets = sorted(path for path in paths if _looks_secret(path))[: most // 2]
    entries = _inside(sorted(set(paths).difference(secrets)))
    closed: list[list[str]] = []
    while crowded := [entry for entry in entries if len(entry) > 1]:
        smallest = min(crowded, key=len)
        entries.remove(smallest)
        inside = _inside(smallest)
        if len(secrets) + len(closed) + len(entries) + len(inside) > most:
            closed.append(smallest)
        else:
            entries += inside
        if len(closed) >= most:
            break
    together = sorted([*entries, *closed], key=lambda entry: (len(entry), entry[0]))
    if len(together) > most - len(secrets):  # the largest folder is most of the count, so it is not left unnamed
        together.insert(most - len(secrets) - 1, together.pop())
    return listed([*([path] for path in secrets), *together], most, _entry)


def _looks_secret(path: str) -> bool:
    return bool(_LOOKS_SECRET.search(os.path.basename(path))) and not (CACHE.search(path) or "/site-packages/" in path)


def _inside(paths: Sequence[str]) -> list[list[str]]:
    """Sorts paths by the entry that holds them in their common folder."""
    start = len(os.path.commonpath(paths).rstrip("/")) + 1 if paths else 0
    by_name = defaultdict(list)
    for path in paths:
        by_name[path[start:].partition("/")[0]].append(path)
    return list(by_name.values())


def _entry(paths: Sequence[str]) -> str:
    if len(paths) == 1:
        return quoting.path(paths[0])
    return f"{quoting.path(os.path.commonpath(paths), folder=True)} ({count(len(paths), 'item')})"
