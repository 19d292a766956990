"""Giving the present time to content that an undo puts in the place of other content.

With its old time, `make` would keep the output that it built from the newer content. The files keep their order among
themselves, so an output that was out of date stays so. What only changes its name keeps its time.

Example: a plan moved `a.c` to `a.bak` and made a new `a.c`. The undo removes that and moves `a.bak` back, which renews
it. Had the plan only renumbered photos, each would come back to a name that is in use, but none would be renewed.
"""

import os
from contextlib import suppress

from sentinel.engine.nodes import Node
from sentinel.engine.simulate import checks
from sentinel.engine.simulate.simulation import Simulation
from sentinel.engine.simulate.tree import Dentry
from sentinel.engine.times import NEWEST, WriteOrder, next_safe_time
from sentinel.engine.volumes import self_and_parents


def present_time(old_mtime: int | None) -> WriteOrder:
    return NEWEST if old_mtime is None else WriteOrder(old_mtime)


class Renewal:
    """For one operation. Its touches are implied, so no later undo takes them back."""

    def __init__(self, simulation: Simulation) -> None:
        self._script, self._tree, self._reversal = simulation.script, simulation.script.tree, simulation.reversal
        self.has_failed = False  # a file keeps its old time, as it belongs to someone else

    def renew(self, dentry: Dentry) -> None:
        node = dentry.node
        if not node or node.kind != "file" or node.mtime is None or isinstance(node.mtime, WriteOrder):
            return
        if checks.is_own(node):
            self._reversal.old_mtimes |= dict.fromkeys(node.names, node.mtime)
            self._script.touch(dentry, node, present_time(node.mtime), implied=True)
        else:
            self.has_failed = True

    def renew_replacements(self, dentry: Dentry, *, all_files: bool = False) -> None:
        """Renew the files at or inside a path whose names have other content before this plan runs."""

        def replaces(path: str, node: Node) -> bool:
            return all_files or (node.origin != path and self._tree.readings.ask(os.path.lexists, path))

        if dentry.node and replaces(dentry.path, dentry.node):
            for suffix, node in dentry.node.walk():
                if node.kind == "file" and replaces(dentry.path + suffix, node):
                    self.renew(inner := self._tree.resolve(dentry.path + suffix))
                    with suppress(OSError):
                        safe_time = next_safe_time(inner.name, os.lstat(inner.path).st_mtime_ns)
                        self._script.not_before = max(self._script.not_before, safe_time)

    # An entry that is moved replaces one that leaves the tree. Either of the two may come first.

    def note_removed(self, node: Node) -> None:
        if node.origin:
            self._reversal.removed.add(node.origin)
            self.renew_replacements(self._tree.resolve(node.origin))

    def note_moved(self, dentry: Dentry) -> None:
        if not self._reversal.removed.isdisjoint(self_and_parents(dentry.path)):
            self.renew_replacements(dentry)
