"""Finding the path that was meant, where a missing one differs from it only in ways that are hard to see."""

import re
import unicodedata
from collections import defaultdict

from sentinel.engine.errands import unless_hung
from sentinel.engine.nodes import Listing
from sentinel.engine.simulate.script import missing_parents
from sentinel.engine.simulate.tree import Dentry, Tree
from sentinel.protocol.text import show_path

_WITHOUT_WIDTH = re.compile("[\u00ad\u200b-\u200f\u2060\ufeff]")


class Lookalikes:
    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._by_look: dict[Listing, dict[str, list[str]]] = {}  # a plan with one such miss often has thousands

    def of(self, missing: Dentry) -> list[str]:
        """Returns the existing paths that look like a missing one."""
        way = [*missing_parents(missing), missing]
        with unless_hung():
            found = [way[0].parent]
            for step in way:
                found = [alike for folder in found for alike in self._inside(folder, step.name)]
            return [dentry.path for dentry in found if dentry.node]
        return []

    def _inside(self, folder: Dentry, name: str) -> list[Dentry]:
        if not (folder.node and (listing := folder.node.listing)):
            return []
        if listing not in self._by_look:
            self._by_look[listing] = defaultdict(list)
            for each in sorted(listing.names()):
                self._by_look[listing][_look(each)].append(each)
        return [self._tree.resolve(f"{folder.path}/{each}") for each in self._by_look[listing].get(_look(name), ())]


def _look(name: str) -> str:
    return " ".join(as_it_looks(name).casefold().split())


def as_it_looks(text: str) -> str:
    """The compatibility form also turns every kind of space into the plain one."""
    return _WITHOUT_WIDTH.sub("", unicodedata.normalize("NFKD", text))


def spelled_out(path: str) -> str:
    """All in ASCII, since two spellings of a letter print alike."""
    return re.sub(r"[^\0-~]", lambda found: _escape(found[0]), show_path(path))


def _escape(character: str) -> str:
    return f"\\u{ord(character):04x}" if ord(character) < 0x10000 else f"\\U{ord(character):08x}"
