"""A plan's `expect`: the files must still be as its author saw them."""

from collections.abc import Sequence

from sentinel.engine.simulate.effects import Judge
from sentinel.engine.simulate.tree import Tree
from sentinel.proposals.validation import Expected
from sentinel.protocol.errors import Conflict
from sentinel.protocol.text import listed, show_path


def require_as_expected(expected: Sequence[Expected], judge: Judge) -> None:
    """Call this after the simulation, so that no change can slip in between.

    A file that is still as its author saw it was also so when the simulation read it. From then on, the
    simulation's fingerprints guard it.
    """
    tree, changed = Tree(), []
    tree.hide(judge.hidden)
    for path, inode, ctime_ns in expected:
        dentry = tree.resolve(path)
        judge.admit_path(dentry.path, "adjust")  # the answer would tell of a file that the Claw may not see
        info = dentry.node.info if dentry.node else None
        as_expected = (info.st_ino, info.st_ctime_ns) == (inode, ctime_ns) if info else inode == 0
        if not as_expected:
            changed.append(path)
    if changed:
        raise Conflict(f"changed since the plan was made: {listed(changed, 3, show_path)}")
