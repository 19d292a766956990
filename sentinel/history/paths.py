"""A set of paths in which a folder stands for all that is inside it."""

from collections.abc import Iterable

from sentinel.engine.volumes import self_and_parents


class PathSet:
    def __init__(self, paths: Iterable[str]) -> None:
        self._paths: set[str] = set()
        self._above: set[str] = set()
        for path in paths:
            self.add(path)

    def add(self, path: str) -> None:
        self._paths.add(path)
        if (parent := path.rpartition("/")[0] or "/") not in self._above:
            self._above.update(self_and_parents(parent))

    def covers(self, path: str) -> bool:
        """Whether the path is one of the set, or lies inside one."""
        return not self._paths.isdisjoint(self_and_parents(path))

    def is_above(self, path: str) -> bool:
        """Whether one of the set lies inside the path."""
        return path in self._above

    def overlaps(self, path: str) -> bool:
        return self.is_above(path) or self.covers(path)

    def suffixes_in(self, path: str) -> list[str]:
        """The parts of the path that are in the set. The empty suffix is all of it."""
        if self.covers(path):
            return [""]
        if not self.is_above(path):
            return []
        return [each.removeprefix(path) for each in self._paths if each.startswith(f"{path}/")]
