"""What is easily missed about an operation, such as an emptied file. A Claw reads these, so none quotes a file."""

import codecs
import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Literal

from sentinel.engine.content import Content
from sentinel.engine.errands import unless_hung
from sentinel.engine.nodes import Node
from sentinel.engine.simulate.tree import Tree

Caution = Literal["emptied", "mostly removed", "read-only", "loses CRLF", "loses BOM", "dangles", "holds dangling"]

_HEAD = 1 << 16
_SMALL = 100  # half of so few bytes is soon gone
_BOMS = (codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def of_replacing(old: Node, new: Node) -> list[Caution]:
    if old.kind != "file":
        return []
    found: list[Caution] = [] if old.mode & 0o222 else ["read-only"]
    if old.size and new.kind == "file" and not new.size:
        found.append("emptied")
    elif old.size >= _SMALL and 0 < new.size < old.size // 2:
        found.append("mostly removed")
    return found


def of_rewriting(old: Node, old_data: Content, new: Node) -> list[Caution]:
    """Line ends are judged by the start of each version."""
    found = of_replacing(old, new)
    before = old_data.part(0, _HEAD).read() if new.size else b""
    if before.startswith(_BOMS) or b"\r\n" in before:
        after = new.data().part(0, _HEAD).read()
        more_bare = after.count(b"\n") - after.count(b"\r\n") > before.count(b"\n") - before.count(b"\r\n")
        if more_bare and after.count(b"\r\n") < before.count(b"\r\n") and b"\0" not in before:
            found.append("loses CRLF")
        if before.startswith(_BOMS) and not after.startswith(_BOMS):
            found.append("loses BOM")
    return found


def links_inside(folder: str) -> Iterator[str | None]:
    """Walk a real folder, nearest first. Yields each link's suffix, and None for any other entry so that callers can
    count.
    """
    suffixes = [""]
    for suffix in suffixes:
        with suppress(OSError), os.scandir(folder + suffix) as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    suffixes.append(f"{suffix}/{entry.name}")
                yield f"{suffix}/{entry.name}" if entry.is_symlink() else None


def dangles(tree: Tree, path: str) -> bool:
    """Whether a link that works today will lead nowhere from `path`. Broken links are left out, so as not to tell what
    exists.
    """
    node = tree.resolve(path).node
    with suppress(OSError), unless_hung():  # the kernel would follow it into a hung mount unnoticed
        if node and node.kind == "link" and node.origin and not tree.resolve(path, follow=True).node:
            today = Tree()
            today.hide(tree.hidden)
            return bool(today.resolve(node.origin, follow=True).node)
    return False
