"""The two logs. A record commits with the change that it describes, and is then appended to its file and synced."""

import errno
import hashlib
import mmap
import os
import re
import stat
import zlib
from contextlib import suppress
from itertools import pairwise
from pathlib import Path
from typing import Any

from sentinel.protocol import json_steps
from sentinel.protocol.errors import SentinelError
from sentinel.protocol.messages import timestamp
from sentinel.protocol.text import show_path
from sentinel.store.codec import DEFLATED_FROM
from sentinel.store.database import Database
from sentinel.store.reserve import Reserve

SEQ = re.compile(rb'\{"seq":(\d+),')
_IGNORED = b"/mutation-approval.jsonl\n/mutation-rollback.jsonl\n"
_HASH_FIELD = b',"hash":"'
_HASH_ENDING = len(_HASH_FIELD) + 64 + len(b'"}\n')


class LogFailure(SentinelError):
    pass


def chained(previous_hash: str, opening: bytes) -> tuple[str, bytes]:
    """A record's hash and its whole line, from the line up to its last field."""
    digest = hashlib.sha256(previous_hash.encode())
    digest.update(opening)
    return digest.hexdigest(), b"".join([opening, _HASH_FIELD, digest.hexdigest().encode(), b'"}\n'])


def _line(previous_hash: str, record: dict[str, Any]) -> tuple[str, bytes]:
    """As `chained`, for the outbox. A line with a long list is deflated, and is never whole in memory."""
    if json_steps.bulk(record) < DEFLATED_FROM:
        return chained(previous_hash, json_steps.encode(record)[:-1].encode())
    digest, deflate, stored = hashlib.sha256(previous_hash.encode()), zlib.compressobj(1), []
    for piece, _ in pairwise(json_steps.pieces(record)):  # all but the closing brace
        digest.update(data := piece.encode())
        stored.append(deflate.compress(data))
    stored += deflate.compress(_HASH_FIELD + digest.hexdigest().encode() + b'"}\n'), deflate.flush()
    return digest.hexdigest(), b"".join(stored)


def opening_of(line: bytes) -> bytes:
    return line[:-_HASH_ENDING]


class Log:
    def __init__(self, database: Database, path: Path, reserve: Reserve) -> None:
        self._database = database
        self._reserve = reserve
        self._path = path
        self._name = path.stem
        self._written: int | None = None  # the last seq in the file; None until the file has been looked at
        self._size = 0  # of the file, at that moment

    def add(self, event: str, **fields: Any) -> None:
        """Inside a transaction."""
        seq, previous = self.head()
        digest, line = _line(previous, {"seq": seq + 1, "event": event, "timestamp": timestamp(), **fields})
        if seq == self._written:
            self._database.run("DELETE FROM outbox WHERE log = ?", self._name)
        self._database.run("INSERT INTO outbox VALUES (?, ?, ?)", self._name, seq + 1, line)
        self._database.run("INSERT OR REPLACE INTO heads VALUES (?, ?, ?)", self._name, seq + 1, digest)

    def catch_up(self) -> None:
        """Append the records that the file lacks. With none to add, this still checks that it can be written."""
        with self._database.lock:
            try:
                self._reserve.draw_on(self._open_and_update)
            except OSError as error:
                raise LogFailure(f"Sentinel cannot write {show_path(str(self._path))}: {error.strerror}") from None

    def _open_and_update(self) -> None:
        try:
            self._path.parent.mkdir(exist_ok=True)
            if self._written is None:
                _hide_from_git(self._path.parent)
            file = os.open(self._path, os.O_RDWR | os.O_APPEND | os.O_CREAT, 0o600)
            try:
                self._update(file)
            finally:
                os.close(file)
        except OSError:
            self._written = None
            raise

    def head(self) -> tuple[int, str]:
        return next(iter(self._database.rows("SELECT seq, hash FROM heads WHERE log = ?", self._name)), (0, ""))

    def is_ahead_of_the_store(self) -> bool:
        """If so, the store has lost commits, because a record reaches its file only after its commit."""
        with suppress(OSError), open(os.open(self._path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return _read_tail(file.fileno(), os.fstat(file.fileno()).st_size)[0] > self.head()[0]
        return False

    def _update(self, file: int) -> None:
        info = os.fstat(file)
        if not stat.S_ISREG(info.st_mode):
            raise OSError(errno.EINVAL, "it is not a regular file")
        if info.st_mode & 0o077:
            with suppress(PermissionError):  # a filesystem without modes
                os.fchmod(file, 0o600)
        if info.st_size != self._size:  # another program has changed it
            self._written = None
        if self._written != (seq := self.head()[0]):
            self._append_missing(file, info.st_size)
            self._written, self._size = seq, os.fstat(file).st_size

    def _append_missing(self, file: int, size: int) -> None:
        written, torn = _read_tail(file, size) if self._written is None else (self._written, b"")
        sql = "SELECT line FROM outbox WHERE log = ? AND seq > ? ORDER BY seq"
        lines = self._database.column(sql, self._name, written)
        missing = b"".join(line if line.startswith(b"{") else zlib.decompress(line) for line in lines)
        if not missing.startswith(torn):  # no part of any record
            os.ftruncate(file, size := size - len(torn))
            torn = b""
        try:
            with open(file, "ab", closefd=False) as writer:
                writer.write(memoryview(missing)[len(torn) :])
            os.fsync(file)
        except OSError:
            # After a failed fsync the cache shows bytes that the disk may lack, so they must be written anew.
            os.ftruncate(file, size)
            raise
        if not size:
            for folder in (self._path.parent, self._path.parent.parent):
                sync_folder(folder)


def _hide_from_git(folder: Path) -> None:
    """The home may be a repository. Other programs keep logs in this folder too, so only ours are named."""
    with suppress(OSError), open(folder / ".gitignore", "a+b") as file:
        file.seek(0)
        rules = file.read()
        if _IGNORED not in rules:
            file.write(b"\n" + _IGNORED if rules else _IGNORED + b"/.gitignore\n")


def _read_tail(file: int, size: int) -> tuple[int, bytes]:
    """The seq of the last whole line, and what follows that line."""
    if not size:
        return 0, b""
    with mmap.mmap(file, size, prot=mmap.PROT_READ) as content:
        end = content.rfind(b"\n") + 1
        start = content.rfind(b"\n", 0, max(end - 1, 0)) + 1
        found = SEQ.match(content[start : min(end, start + 40)])
        return int(found[1]) if found else 0, content[end:]


def sync_folder(path: Path) -> None:
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
