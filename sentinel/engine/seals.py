"""Two ways to tell that an entry has changed.

A fingerprint tells whether a waiting plan is stale. It is cheap, since it goes by times, and any touch counts.

A seal tells whether content can be taken back without losing someone's edit. It goes by content, since it must last
through renames, which change the ctime, and through remounts, which may change inode numbers.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress

from sentinel.engine.content import Content
from sentinel.engine.nodes import Node
from sentinel.engine.times import WriteOrder
from sentinel.protocol.locations import AREA_NAME

Seal = dict[str, str]  # by suffix, as in Node.walk

SMALL_SIZE = 256 << 10  # a larger file is hashed in a way that passes over its holes


def sha256(node: Node, start: int = 0, data: Content | None = None) -> str:
    """Hash a file from `start` on. `data` is that content, if the caller has read it already.

    The hash of a whole real file is noted in the readings, which can then tell later whether it still holds.
    """
    digest = (node.data(start) if data is None else data).digest()
    if node.readings and node.info and node.length == node.size == node.info.st_size > 0 and not start:
        node.readings.digests[node.origin] = node.readings.digests[node.origin] or digest
    return digest


def seal(node: Node) -> Seal:
    return {suffix: _stamp(entry) for suffix, entry in node.walk()}


def content_seal(file: Node) -> Seal:
    """Seal a file by its whole hash. This is for a version that is never on a disk."""
    return {"": f"sha256 {sha256(file)}"}


def outgoing_seal(node: Node) -> Seal:
    """Seal what is about to leave the tree. It goes by size and mtime, and reads content only if those are unknown."""
    return {suffix: _outgoing_stamp(entry) for suffix, entry in node.walk()}


def _outgoing_stamp(node: Node) -> str:
    if node.kind == "file" and node.real and _has_certain_time(node):
        return _size_and_time(node)
    if node.kind == "file" and node.size <= SMALL_SIZE:
        with suppress(PermissionError):
            return sha256(node)[:32]
    return str(node.size) if node.kind == "file" else _stamp(node)


def first_change(node: Node, sealed: Seal) -> str | None:
    """Returns the suffix of the first entry that is new or altered. A missing entry is no work that could be lost."""
    return next((suffix for suffix, entry in node.walk() if not _fits(entry, sealed.get(suffix))), None)


def _fits(node: Node, stamp: str | None) -> bool:
    if stamp and stamp.startswith("sha256 "):
        return node.kind == "file" and stamp == content_seal(node)[""]
    return (node.kind == "file" and stamp in (str(node.size), _size_and_time(node))) or stamp == _stamp(node)


def _size_and_time(file: Node) -> str:
    return f"{file.size} {file.mtime}"


def _stamp(node: Node) -> str:
    if node.kind == "link":
        return f"link {os.fsdecode(node.link_text())}"
    if node.kind != "file":
        return node.kind
    try:
        return sha256(node)[:32] if node.size <= SMALL_SIZE else f"blocks {node.data().sparse_digest()[:32]}"
    except PermissionError:
        return _size_and_time(node) if _has_certain_time(node) else str(node.size)


def _has_certain_time(node: Node) -> bool:
    return node.mtime is not None and not isinstance(node.mtime, WriteOrder)


def fingerprint(entries: Iterable[tuple[str, Node]]) -> str:
    digest = hashlib.sha256()
    for suffix, node in entries:
        facts: tuple[object, ...] = (suffix, node.kind, node.identity, node.tail.size)
        if node.info and node.kind != "folder" and (node.real or node.length):
            facts += (node.length, node.info.st_mtime_ns, node.info.st_ctime_ns)
            if node.info.st_ctime_ns % 10_000_000 == 0:  # a clock as coarse as FAT's misses quick edits
                facts += (_size_and_time(node) if node.size > SMALL_SIZE else _stamp(node),)
        digest.update(ascii(facts).encode())
        if node.tail.pieces and node.tail.has_holes:
            digest.update(node.tail.sparse_digest().encode())
        elif node.tail.pieces:
            for chunk in node.tail.chunks():
                digest.update(chunk)
    return digest.hexdigest()[:32]


def still_as_read(node: Node) -> bool:
    """Whether the real entry behind a node is what it was when the node was loaded."""
    try:
        if node.listing:
            return node.listing.real_names is None or _holds_just(node.origin, node.listing.real_names)
        now = os.lstat(node.origin)
    except OSError:
        return False
    then = node.info or now
    return (now.st_size, now.st_mtime_ns, now.st_ctime_ns) == (then.st_size, then.st_mtime_ns, then.st_ctime_ns)


def _holds_just(folder: str, names: list[str]) -> bool:
    """Whether a folder has just these names. The order seldom changes, so the lists are compared first."""
    return (now := os.listdir(folder)) == names or set(names).symmetric_difference(now) <= {AREA_NAME}
