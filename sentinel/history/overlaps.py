"""Which operations rest on which.

An operation rests on an earlier one that changed the same path, a folder above it, something inside it, or another name
of the same file. It has to be taken back first. A folder's mode or time has no bearing on what happens inside it.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from sentinel.engine.volumes import self_and_parents
from sentinel.history.operations import Operation


class Overlaps:
    """Give it all operations at the start. Then `add` them oldest first, and ask `before` on the way."""

    def __init__(self, operations: Iterable[Operation]) -> None:
        named = {path for operation in operations for path in operation.paths}
        # For each parent folder, the folders on the way to it that some operation names. Most have none.
        self._named_above = {
            parent: [folder for folder in self_and_parents(parent or "/") if folder in named]
            for parent in {path.rpartition("/")[0] for path in named}
        }
        self._at: dict[str, list[Operation]] = defaultdict(list)
        self._inside: dict[str, list[Operation]] = defaultdict(list)
        self._linked: dict[int, list[tuple[Operation, bool]]] = defaultdict(list)
        self.dropped: set[Operation] = set()  # these no longer count

    def add(self, operation: Operation) -> None:
        for path in operation.paths:
            self._at[path].append(operation)
            for folder in self._named_above[path.rpartition("/")[0]]:
                self._inside[folder].append(operation)
        for inode, in_place in (operation.linked or {}).items():
            self._linked[inode].append((operation, in_place))

    def before(self, operation: Operation) -> set[Operation]:
        """The nearest operations that this one rests on, among those that have been added."""
        found: set[Operation | None] = set()
        for path in operation.paths:
            found.add(self._latest(path, attributes=True))
            for folder in self._named_above[path.rpartition("/")[0]]:
                found.add(self._latest(folder, attributes=False))
            if path in self._inside and not operation.only_sets_attributes:
                found.update(self._inside_since(path, self._latest(path, attributes=False)))
        for inode, in_place in (operation.linked or {}).items():
            found.update(self._sharing(inode, in_place))
        return {each for each in found if each}

    def _latest(self, path: str, *, attributes: bool) -> Operation | None:
        operations = self._at[path]
        while operations and operations[-1] in self.dropped:
            operations.pop()
        for operation in reversed(operations):
            if operation not in self.dropped and (attributes or not operation.only_sets_attributes):
                return operation
        return None

    def _inside_since(self, folder: str, limit: Operation | None) -> Iterator[Operation]:
        for operation in reversed(self._inside[folder]):
            if limit and operation.order <= limit.order:
                return
            if operation not in self.dropped:
                yield operation

    def _sharing(self, inode: int, in_place: bool) -> Iterator[Operation]:
        """Two operations that only bring back names of one file have no bearing on each other."""
        for operation, was_in_place in reversed(self._linked[inode]):
            if operation not in self.dropped and (in_place or was_in_place):
                yield operation
                if was_in_place:
                    return
