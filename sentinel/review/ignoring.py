"""What git ignores and tracks, by the rules and the index that are on the disk now. So a plan cannot bring its own."""

import os
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path

from sentinel.git import work_trees
from sentinel.git.folders import folders_of, own_folder
from sentinel.merge.entries import ancestors, parent_of


class WorkTrees:
    """Asks git about many paths at once, with one question to each work tree."""

    def __init__(self) -> None:
        self._tops: dict[str, str | None] = {"": None}

    def ignored(self, paths: Mapping[str, bool]) -> dict[str, str]:
        """For each path that a rule covers, the outermost ignored folder above it, or else itself.

        `paths` tells which are folders.
        """
        found = {}
        for top, some in self._by_top(paths).items():
            folders = {*folders_of(some), *(name for name in some if paths[f"{top}/{name}"])}
            # Git must be told that what is not there yet is a folder.
            asked = {
                f"{name}/" if name in folders and not os.path.isdir(f"{top}/{name}") else name
                for name in {*some, *folders}
            }
            covered = {name.rstrip("/") for name in work_trees.ignored(Path(top), asked)}
            for name in covered.intersection(some):
                outermost = next(each for each in reversed([name, *ancestors(name)]) if each in covered)
                found[f"{top}/{name}"] = f"{top}/{outermost}"
        return found

    def tracked(self, paths: Collection[str]) -> set[str]:
        by_top = self._by_top(paths)
        return {f"{top}/{name}" for top, some in by_top.items() for name in work_trees.tracked(Path(top), some)}

    def _by_top(self, paths: Collection[str]) -> dict[str, list[str]]:
        by_top = defaultdict(list)
        for path in paths:
            if top := self._top(parent_of(path)):
                by_top[top].append(path.removeprefix(f"{top}/"))
        return by_top

    def _top(self, folder: str) -> str | None:
        unknown = []
        while folder not in self._tops:
            unknown.append(folder)
            folder = parent_of(folder)
        top = self._tops[folder]
        for each in reversed(unknown):
            if os.path.lexists(f"{each}/.git") and own_folder(Path(each)):
                top = each
            self._tops[each] = top
        return top
