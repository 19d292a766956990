"""The rows for whole trees that a plan makes, such as an installer's or an unpacked archive's."""

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from sentinel.engine.actions.creating import content_of
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.protocol.messages import Group
from sentinel.protocol.text import count, listed, show_size
from sentinel.review import quoting
from sentinel.review.grouping import merge_by_depth, things, where

_MAKING = ("create", "mkdir", "symlink", "link")
_FEWEST = 3  # operations; fewer are named one by one
_FEW = 4


def new_trees(requests: Sequence[Request[Any]], effects: Mapping[int, Effect]) -> list[Group]:
    """Returns a row for each new folder that the plan fills with new files. Many such folders share rows."""
    made = {index: effect for index, effect in effects.items() if _only_makes(requests[index], effect)}
    new_folders = {effect.path for effect in made.values() if effect.verb == "mkdir"}
    new_folders.update(parent for effect in made.values() for parent in effect.parents)
    top_of: dict[str, str] = {}
    for folder in sorted(new_folders, key=len):
        top_of[folder] = top_of.get(_parent(folder), folder)
    members: dict[str, list[int]] = defaultdict(list)
    for index, effect in made.items():
        if top := top_of.get(effect.path) or top_of.get(_parent(effect.path)):
            members[top].append(index)
    folders: dict[str, list[str]] = defaultdict(list)
    for folder, top in top_of.items():
        folders[top].append(folder)

    tops = [
        top
        for top, indexes in members.items()
        if len(indexes) >= _FEWEST and any(made[index].verb != "mkdir" for index in indexes)
    ]
    rows = []
    for together in merge_by_depth(tops, str):
        indexes = sorted(index for top in together for index in members[top])
        files = [made[index] for index in indexes if made[index].verb != "mkdir"]
        size = sum(content_of(requests[index]).size for index in indexes if made[index].verb == "create")
        inside = [folder for top in together for folder in folders[top]]
        counts = f"{things(files)} in {count(len(inside), 'new folder')}, {show_size(size)}"
        descriptions = {requests[index].fields.get("description") for index in indexes}
        text = f"Create {_place(together, inside, files)}: {counts}"
        words = quoting.shared_words(descriptions)
        rows.append(Group(text=text, words=words, indexes=indexes, destructive=False, tree=True))
    return rows


def _only_makes(request: Request[Any], effect: Effect) -> bool:
    return effect.verb in _MAKING and not (effect.exists or effect.replaces or request.by_claw or request.irreversible)


def _place(tops: list[str], folders: list[str], files: list[Effect]) -> str:
    """One tree is named by the deepest folder that holds all of it, and by the first few folders in that."""
    if len(tops) > 1:
        names = listed([os.path.basename(top) for top in tops], _FEW, quoting.name)
        return f"{len(tops):,} trees in {where(map(_parent, tops))} ({names})"
    empty = set(folders).difference(map(_parent, folders))
    top = os.path.commonpath([*empty, *{_parent(effect.path) for effect in files}])
    branches = sorted(f"{os.path.basename(folder)}/" for folder in folders if _parent(folder) == top)
    return quoting.path(top, folder=True) + (f" (with {listed(branches, _FEW, quoting.name)})" if branches else "")


def _parent(path: str) -> str:
    return path.rpartition("/")[0]
