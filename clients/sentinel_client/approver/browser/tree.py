"""A proposal's operations under their folders, as a list of rows with a cursor.

Each group of repeated changes comes first, as a folder of its own. So an operation may have several rows.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise

from sentinel.protocol.messages import Operation
from sentinel.protocol.text import shorten_home

_BY_THE_CLAW = "\0"  # the folder of its own operations, whose paths are only words

Parts = tuple[str, ...]


@dataclass(eq=False, slots=True)
class Folder:
    name: str  # from the folder above; empty for the Claw's own operations
    depth: int
    above: "Folder | None"
    row: int
    first: int  # of the operations in it, in `Tree.order`
    end_row: int = 0
    end: int = 0
    is_group: bool = False  # its name is then the one by which the prompt knows it


class Tree:
    def __init__(
        self, operations: Sequence[Operation], by_products: Collection[int], groups: Mapping[str, Sequence[int]]
    ) -> None:
        """The groups start collapsed, and so does a folder that holds only by-products."""
        self.rows: list[Folder | int] = []  # as if nothing were collapsed
        self.order: list[int] = []
        self.collapsed: set[Folder] = set()
        self.on_folders: set[int] = set()  # each lies in the folder that it acts on, and is unticked with it
        self.visible: Sequence[int] = ()  # places in `rows`
        self.cursor = 0  # a place in `visible`
        self._folders: list[Folder] = []
        for name, indexes in groups.items():
            self._folders.append(group := Folder(name, 0, None, len(self.rows), len(self.order), is_group=True))
            self.rows += [group, *indexes]
            self.order += indexes
            self._close(group)
            self.collapsed.add(group)
        self._add_folders(operations)
        for folder in self._folders:
            if not by_products or not folder.above or folder.above in self.collapsed:
                continue
            if self.order[folder.first] in by_products and all(index in by_products for index in self.inside(folder)):
                self.collapsed.add(folder)
        self._list_visible()

    @property
    def current(self) -> Folder | int:
        return self.rows[self.visible[self.cursor]]

    @property
    def current_folder(self) -> Folder:
        """The current row, or the folder that it lies in."""
        return self.folder_of(self.visible[self.cursor])

    def inside(self, row: Folder | int) -> list[int]:
        return self.order[row.first : row.end] if isinstance(row, Folder) else [row]

    def folder_of(self, place: int) -> Folder:
        """A folder's operations come straight after it."""
        return self._folders[bisect_right(self._folders, place, key=lambda folder: folder.row) - 1]

    def move(self, by: int) -> None:
        self.cursor = max(0, min(self.cursor + by, len(self.visible) - 1))

    def collapse(self, folder: Folder, collapsed: bool) -> None:
        if collapsed:
            self.collapsed.add(folder)
        else:
            self.collapsed.discard(folder)
        self._list_visible()
        self.go_to(folder.row)

    def go_to(self, place: int) -> None:
        """It expands what hides that row."""
        if hiding := {folder for folder in self.collapsed if folder.row < place < folder.end_row}:
            self.collapsed -= hiding
            self._list_visible()
        self.cursor = bisect_right(self.visible, place) - 1

    def _list_visible(self) -> None:
        visible, at = list[int](), 0
        for folder in sorted(self.collapsed, key=lambda folder: folder.row):
            if folder.row >= at:
                visible += range(at, folder.row + 1)
                at = folder.end_row
        self.visible = [*visible, *range(at, len(self.rows))] if visible else range(len(self.rows))

    def _add_folders(self, operations: Sequence[Operation]) -> None:
        paths = [f"{_BY_THE_CLAW}/" if "executor" in each else each["path"] for each in operations]
        parents = [path.rpartition("/")[0] for path in paths]
        folders = {above for parent in set(parents) for above in accumulate(parent.split("/"), "{}/{}".format)}
        self.on_folders = {index for index, path in enumerate(paths) if path in folders}
        by_path: dict[str, list[int]] = defaultdict(list)
        for index in sorted(range(len(paths)), key=paths.__getitem__):
            by_path[paths[index] if index in self.on_folders else parents[index]].append(index)
        held = {tuple(path.split("/")): indexes for path, indexes in by_path.items()}
        forks = {_shared(one, other) for one, other in pairwise(sorted(held))}  # a folder of one folder gets no row
        open_folders: list[tuple[Parts, Folder]] = []
        for parts in sorted([*held, *(forks - held.keys() - {()})]):
            while open_folders and parts[: len(open_folders[-1][0])] != open_folders[-1][0]:
                self._close(open_folders.pop()[1])
            start, above = open_folders[-1] if open_folders else ((), None)
            name = "/".join(parts[len(start) :])
            name = "" if name == _BY_THE_CLAW else f"{name if above else shorten_home(name)}/"
            folder = Folder(name, len(open_folders), above, len(self.rows), len(self.order))
            open_folders.append((parts, folder))
            self._folders.append(folder)
            self.rows += [folder, *held.get(parts, ())]
            self.order += held.get(parts, ())
        for _, folder in open_folders:
            self._close(folder)

    def _close(self, folder: Folder) -> None:
        folder.end_row, folder.end = len(self.rows), len(self.order)


def _shared(one: Parts, other: Parts) -> Parts:
    length = min(len(one), len(other))
    while one[:length] != other[:length]:
        length -= 1
    return one[:length]
