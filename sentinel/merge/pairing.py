"""Finding out which entry of a changed tree is which entry of its base.

Entries pair by place first: the same name in the same folder. So a file that an editor has saved is still that file.
A rename needs proof: the caller saw it happen, or a file that has gone turns up with the same bytes and time. With
less than that a pair is *doubtful*. It still makes the plan say "move", but the merge carries no edit across it.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field

from sentinel.merge.entries import Entry, Tree, covered, name_of, parent_of, with_ancestors


@dataclass
class Side:
    """A changed tree, with the entry of the base that each of its entries comes from."""

    tree: Tree
    origins: dict[str, str] = field(default_factory=dict)  # for each entry that is not new, its path in the base
    doubtful: set[str] = field(default_factory=set)
    backups: dict[str, str] = field(default_factory=dict)  # renamed from that base path, where a new file then came


def pair(base: Tree, tree: Tree, renamed: Mapping[str, str], deleted: Collection[str] = ()) -> Side:
    """Pair a tree with its base. `renamed` gives the base's path for each entry that is known to have been renamed.

    The folders in `deleted` are known to have gone whole, however like them a new one may look.
    """
    return _Pairing(base, tree, renamed, deleted).side


class _Pairing:
    def __init__(self, base: Tree, tree: Tree, renamed: Mapping[str, str], deleted: Collection[str]) -> None:
        self.side = Side(tree)
        self._deleted, self._above_deleted = covered(base, deleted), with_ancestors(deleted)
        self._base, self._tree, self._origins = base, tree, self.side.origins
        self._went_to: dict[str, str] = {"": ""}  # the inverse of the origins
        paths = sorted(tree)
        folders = [path for path in paths if tree[path].is_folder]
        others = [path for path in paths if not tree[path].is_folder]
        proven = {
            path: source
            for path, source in sorted(renamed.items())
            if path in tree and source in base and tree[path].kind == base[source].kind
        }

        for path, source in proven.items():
            if tree[path].is_folder:
                self._pair(path, source)
        self._pair_by_place(folders)
        for path, source in proven.items():
            if not tree[path].is_folder:
                refill = self._at_place_of(source)
                if refill and refill not in proven:
                    self.side.backups[path] = source
                else:
                    self._pair(path, source)
        self._pair_by_content(others)
        self._pair_by_children(folders)
        self._pair_by_place(paths)
        for path in folders:
            # `mv d d.old; mkdir d`: who edited d/f meanwhile may have meant either.
            if path in self._origins and (refill := self._at_place_of(self._origins[path])) and refill != path:
                self.side.doubtful.add(path)

    def _pair(self, path: str, source: str) -> None:
        if path not in self._origins and source not in self._went_to and source not in self._deleted:
            self._origins[path], self._went_to[source] = source, path

    def _at_place_of(self, source: str) -> str | None:
        """Find the entry of the tree that has the kind, the folder and the name of one in the base."""
        folder = self._went_to.get(parent_of(source))
        if folder is None:
            return None
        path = f"{folder}/{name_of(source)}"
        return path if path in self._tree and self._tree[path].kind == self._base[source].kind else None

    def _before(self, path: str) -> str | None:
        """Find the entry of the base that has the kind, the folder and the name of one in the tree."""
        folder, _, name = path.rpartition("/")
        if folder and folder not in self._origins:
            return None
        source = f"{self._origins.get(folder, '')}/{name}"
        return source if source in self._base and self._base[source].kind == self._tree[path].kind else None

    def _pair_by_place(self, paths: Iterable[str]) -> None:
        for path in paths:
            if path not in self._origins and (source := self._before(path)):
                self._pair(path, source)

    def _pair_by_content(self, paths: list[str]) -> None:
        gone = [
            source
            for source, entry in self._base.items()
            if not (entry.is_folder or source in self._went_to or source in self._deleted or self._at_place_of(source))
        ]
        sizes = {self._base[source].size for source in gone}
        come = [path for path in paths if path not in self._origins and self._tree[path].size in sizes]
        come = [path for path in come if not self._is_unchanged(path)]
        sizes = {self._tree[path].size for path in come}
        gone = sorted(source for source in gone if self._base[source].size in sizes)
        for same_time, same_name in ((True, True), (True, False), (False, True), (False, False)):
            alike: dict[Hashable, list[str]] = defaultdict(list)
            for source in reversed(gone):
                if source not in self._went_to and (same_time or self._base[source].size):
                    alike[_looks(source, self._base[source], same_time, same_name)].append(source)
            several = {source for sources in alike.values() if len(sources) > 1 for source in sources}
            for path in come:
                if path not in self._origins and (
                    sources := alike.get(_looks(path, self._tree[path], same_time, same_name))
                ):
                    self._pair(path, source := sources.pop())
                    if source in several or not same_time:
                        self.side.doubtful.add(path)

    def _is_unchanged(self, path: str) -> bool:
        source = self._before(path)
        if not source or source in self._went_to:
            return False
        return self._base[source].content == self._tree[path].content

    def _pair_by_children(self, folders: list[str]) -> None:
        """Pair a folder that has gone with a new one that has all its names, if one of those is paired already."""
        sources: dict[str, set[str]] = defaultdict(set)
        for path, source in self._origins.items():
            if name_of(path) == name_of(source) and parent_of(source) not in self._went_to:
                sources[parent_of(path)].add(parent_of(source))
        if not sources:
            return
        names: dict[str, list[str]] = defaultdict(list)
        for source in self._base:
            names[parent_of(source)].append(name_of(source))
        for path in reversed(folders):
            for source in sorted(sources.get(path, set()) - self._above_deleted):
                children = [f"{path}/{name}" for name in names[source]]
                if path in self._origins or source in self._went_to or not all(map(self._tree.__contains__, children)):
                    continue
                self._pair(path, source)
                if all(child in self.side.doubtful or child not in self._origins for child in children):
                    self.side.doubtful.add(path)
                if name_of(path) == name_of(source):
                    sources[parent_of(path)].add(parent_of(source))


def _looks(path: str, entry: Entry, with_time: bool, with_name: bool) -> Hashable:
    return entry.kind, entry.content, entry.mtime_ns if with_time else None, name_of(path) if with_name else None
