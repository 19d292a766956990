"""The store's account of content: the packs of unfinished proposals, and the texts that finished ones wrote.

A pack is durable before the store refers to it, and is trimmed only after the store has ceased to. One that the
store does not know at a start was abandoned.
"""

import os
import re
import secrets
import threading
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sentinel.engine.content import Extent
from sentinel.protocol.errors import OverLimit
from sentinel.protocol.messages import timestamp
from sentinel.protocol.text import show_size
from sentinel.store.database import INSERT_MANY, Database, StoreFailure, below
from sentinel.store.packs import Pack

_PACK = re.compile("[0-9a-f]{32}")  # any other name is someone's file
_UNFINISHED = "SELECT 1 FROM proposals WHERE id = owner AND state IN ('pending', 'executing')"


class Text(NamedTuple):
    """What an operation wrote: a whole file, or what it appended. Diffs and merges need it once the file changes."""

    owner: str
    op: int  # if several changed the file in a row, the first
    path: str
    root: str  # of the file's volume
    inode: int  # 0 where unknown
    content: Extent


class Contents:
    def __init__(self, database: Database, folder: Path) -> None:
        self._database = database
        self._folder = Path(os.path.realpath(folder))
        self._promised: dict[str, int] = {}  # bytes, for each pack that the store does not know yet
        self._untrimmed: set[str] = set()
        self._trimming = threading.Lock()

    def new_pack(self) -> Pack:
        """Returns a pack whose owner is a new proposal id. Call `let_go` afterwards, whether or not it was stored."""
        return Pack(self._folder, secrets.token_hex(16))

    def pack(self, owner: str) -> Pack:
        """Returns the pack of an unfinished proposal, to add to."""
        return Pack(self._folder, owner, self._database.value("SELECT size FROM packs WHERE owner = ?", owner) or 0)

    def path(self, owner: str) -> str:
        return os.path.join(self._folder, owner)

    def promise(self, pack: Pack, size: int, most: int) -> None:
        """Reserve so many bytes within the limit for pending content, or raise OverLimit."""
        if not size:
            return
        with self._database.lock:
            held = int(self._database.value("SELECT total(size) FROM packs")) + sum(self._promised.values())
            if held + size > most:
                raise OverLimit(
                    f"{show_size(size)} of content, beside the {show_size(held)} that waits already, is over the "
                    f"limit of {show_size(most)} (limits.pending_content_bytes)"
                )
            self._promised[pack.owner] = self._promised.get(pack.owner, 0) + size

    def let_go(self, pack: Pack) -> None:
        with self._database.lock:
            if not self._promised.pop(pack.owner, None):
                return
            stored = self._database.value("SELECT 1 FROM proposals WHERE id = ?", pack.owner)
        if not stored:
            pack.trim(())

    # Inside a transaction

    def hold(self, pack: Pack) -> None:
        """Record a pack, which must be durable already."""
        if pack.size:
            self._database.run("INSERT OR REPLACE INTO packs VALUES (?, ?)", pack.owner, pack.size)

    def release(self, owner: str) -> None:
        """Note that only a pack's texts are still needed, so that the rest can be wiped."""
        if os.path.exists(self.path(owner)):
            self._database.run("INSERT OR REPLACE INTO packs VALUES (?, 0)", owner)
            self._database.after_commit(lambda: self._untrimmed.add(owner))

    def keep(self, texts: Iterable[Text]) -> None:
        now = timestamp()
        rows = (
            (owner, op, os.fsencode(path), os.fsencode(root), _signed(inode), *content[1:], now)
            for owner, op, path, root, inode, content in texts
        )
        self._database.run_many(f"{INSERT_MANY} texts VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)

    def wipe_all_of(self, owner: str) -> None:
        self._wipe("owner = ?", [[owner]])

    def wipe_at(self, places: Iterable[tuple[str, str]]) -> None:
        """Drop the texts at or inside each path that the given proposal, or an earlier one, wrote."""
        ran = "since <= coalesce((SELECT ran_at FROM proposals WHERE id = ?), since)"
        rows = ((os.fsencode(path), *below(path), latest) for path, latest in places)
        self._wipe(f"(path = ? OR path >= ? AND path < ?) AND {ran}", rows)

    def wipe_files(self, files: Iterable[tuple[str, int]]) -> None:
        """Drop the texts that were written to these files under any name. Each file is a volume's root and an inode."""
        self._wipe("inode = ? AND root = ?", ((_signed(inode), os.fsencode(root)) for root, inode in files))

    def _wipe(self, test: str, rows: Iterable[Collection[object]]) -> None:
        if self._database.value("SELECT 1 FROM texts LIMIT 1"):
            rows, sql = [tuple(row) for row in rows], f"SELECT owner FROM texts WHERE {test}"
            for owner in {owner for row in rows for owner in self._database.column(sql, *row)}:
                self.release(owner)
            self._database.run_many(f"DELETE FROM texts WHERE {test}", rows)  # RETURNING would need SQLite 3.35

    # Outside one

    def texts_of(self, owner: str) -> list[Text]:
        sql = "SELECT op, path, root, inode, offset, size, sha256 FROM texts WHERE owner = ? ORDER BY rowid"
        return [
            Text(owner, op, os.fsdecode(path), os.fsdecode(root), inode % 2**64, Extent(self.path(owner), *stretch))
            for op, path, root, inode, *stretch in self._database.rows(sql, owner)
        ]

    def trim(self) -> None:
        """Wipe what has been released. What cannot be now is tried again at the next start."""
        with self._trimming:
            while self._untrimmed:
                owner = self._untrimmed.pop()
                with suppress(OSError, StoreFailure):
                    wanted = self._database.rows("SELECT offset, size FROM texts WHERE owner = ?", owner)
                    Pack(self._folder, owner).trim(wanted)
                    with self._database.transaction(durable=False):
                        if owner not in self._untrimmed:
                            self._database.run("DELETE FROM packs WHERE owner = ?", owner)

    def remove_leftovers(self) -> None:
        """Trim or remove the packs that the last daemon left. Call this at a start, before any upload begins."""
        known = self._database.column("SELECT owner FROM packs UNION SELECT owner FROM texts")
        self._untrimmed.update(set(filter(_PACK.fullmatch, os.listdir(self._folder))).difference(known))
        self._untrimmed.update(self._database.column(f"SELECT owner FROM packs WHERE NOT EXISTS ({_UNFINISHED})"))
        self.trim()


def _signed(inode: int) -> int:
    """SQLite's integers have a sign."""
    return inode - 2**64 if inode >= 2**63 else inode
