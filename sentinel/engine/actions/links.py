"""Hard links. Steps on different paths can concern one file, and an undo has to know which."""

from sentinel.engine.execute.steps import Append, Chmod, Exchange, Place, Replace, Truncate
from sentinel.engine.nodes import Node
from sentinel.engine.simulate.script import Script


def linked_in(top: Node) -> list[int]:
    """The inodes of the files with several names. A copy that is not yet made goes by that of its original."""
    shared = (node for _, node in top.walk() if node.hard_links and (node.real or len(node.hard_links) > 1))
    return sorted({node.info.st_ino for node in shared if node.info})


def note_links(script: Script, node: Node) -> None:
    """Record a node's hard links on the latest step, which has changed that node in place or brought it back."""
    if node.listing and isinstance(script.steps[-1], Chmod):  # a folder's mode concerns no file inside it
        return
    if linked := linked_in(node):
        step = script.steps[-1]
        assert isinstance(step, Chmod | Append | Truncate | Place | Exchange | Replace)
        step.linked = linked
