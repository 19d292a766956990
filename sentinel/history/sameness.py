"""Whether going back would change anything at all."""

from itertools import zip_longest

from sentinel.engine.execute.steps import Append, Chmod, Move, Touch, Truncate
from sentinel.engine.nodes import Node
from sentinel.engine.simulate.script import Script
from sentinel.engine.simulate.tree import Tree


def changes_nothing(script: Script) -> bool:
    """Whether the simulated steps leave every path as it is now, as a move there and back does."""
    real, compared = Tree(), set[str]()
    try:
        for step in script.steps:
            if isinstance(step, Chmod | Touch) and step.implied:
                continue
            if isinstance(step, Chmod | Append | Truncate) and step.linked:  # its other names are not known
                return False
            for path in (step.path, step.destination) if isinstance(step, Move) else (step.path,):
                now, then = real.resolve(path).node, script.tree.resolve(path).node
                if isinstance(step, Touch) and not (now and then and now.mtime == then.mtime):
                    return False
                if path not in compared and not _is_same_tree(now, then):
                    return False
                compared.add(path)
    except OSError:
        return False
    return True


def _is_same_tree(now: Node | None, then: Node | None) -> bool:
    if not (now and then):
        return now is then
    for ours, theirs in zip_longest(now.walk(), then.walk()):
        if not (ours and theirs) or ours[0] != theirs[0]:
            return False
        if not (_has_same_rights(ours[1], theirs[1]) and has_same_content(ours[1], theirs[1])):
            return False
    return True


def _has_same_rights(now: Node, then: Node) -> bool:
    same_group = then.wanted_group in (None, now.wanted_group)
    return now.mode == then.mode and same_group and now.carried_xattrs() == then.carried_xattrs()


def has_same_content(now: Node, then: Node) -> bool:
    """`now` is a real entry of the same kind. A copy cannot stand in for a file with hard links."""
    if is_same_inode(now, then) and then.length == now.length and not then.tail:
        return True
    if now.kind == "link":
        return now.link_text() == then.link_text()
    if now.kind != "file":
        return now.kind == "folder"
    if now.size != then.size or ((now.hard_links or then.hard_links) and not is_same_inode(now, then)):
        return False
    return now.data().sparse_digest() == then.data().sparse_digest()


def is_same_inode(now: Node, then: Node) -> bool:
    return bool(then.real and now.info and then.info and now.info.is_same_inode(then.info))
