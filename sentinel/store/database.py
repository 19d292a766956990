"""The SQLite file that is the authority on every proposal. One connection, behind one lock."""

import errno
import json
import os
import sqlite3
import tempfile
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.mounts import mount_of, mount_table
from sentinel.protocol.text import show_path

FORMAT = 3
# A failure ends the transaction anyway. Told so, SQLite does not journal each row that fires a trigger.
INSERT_MANY = "INSERT OR ROLLBACK INTO"
_SECONDS_BETWEEN_CHECKPOINTS = 0.25
_HEADROOM = 256 << 10
_CAUSES: dict[int | None, str] = {
    sqlite3.SQLITE_FULL: "its disk is full or over a quota",
    sqlite3.SQLITE_IOERR_WRITE: "its disk is full, over a quota or failing",
}

encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


class StoreFailure(SentinelError):
    def __init__(self, error: sqlite3.Error) -> None:
        code = getattr(error, "sqlite_errorcode", None)
        self.damaged = code == sqlite3.SQLITE_CORRUPT
        self.no_room_to_open = code == sqlite3.SQLITE_IOERR_SHMSIZE
        # A write was refused, so the commit's last frame is not whole. SQLite has no word for a quota, and calls that
        # an I/O error. After any other failure, the transaction may yet turn out to be on the disk.
        self.disk_full = code in (sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE)
        cause = _CAUSES.get(code, error)
        super().__init__(f"Sentinel cannot use its store: {cause}")


def stored_format(path: Path) -> int | None:
    """The format as of the last checkpoint, or None if the file is no database.

    Call it only while this process has no connection, because closing any descriptor drops SQLite's locks.
    """
    with suppress(FileNotFoundError), path.open("rb") as file:
        if (start := file.read(64)).startswith(b"SQLite format 3"):
            return int.from_bytes(start[60:])
    return None


def require_known_format(path: Path, found: int) -> None:
    if found > FORMAT:
        raise SentinelError(
            f"{show_path(str(path))} has format {found}, from a newer Sentinel; this one reads format {FORMAT}. "
            "It was left untouched."
        )


def below(path: str) -> tuple[bytes, bytes]:
    """The bounds, the second excluded, of all paths inside a folder."""
    folder = os.fsencode(path.rstrip("/"))
    return folder + b"/", folder + b"0"


class Database:
    def __init__(self, path: Path) -> None:
        self.lock = threading.RLock()
        self.pending = self.retained_bytes = 0  # as of the last commit; reading them needs no lock
        self._after_commit: list[Callable[[], None]] = []
        self._closed = False
        self._retry = threading.Timer(0, self.forget_old_pages)  # of a checkpoint; this one never starts
        self._folder = path.parent.resolve()
        self._on_btrfs = mount_of(str(self._folder), mount_table()).kind == "btrfs"
        # Look before SQLite does: merely closing a connection may rewrite the file.
        require_known_format(path, stored_format(path) or 0)
        try:
            self._connection = sqlite3.connect(path, isolation_level=None, check_same_thread=False)
            require_known_format(path, self.value("PRAGMA user_version"))
            # secure_delete: a plan's content must not outlive a purge in free pages.
            self._connection.executescript(
                "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;"
                "PRAGMA journal_size_limit = 16777216;"
            )
        except sqlite3.Error as error:
            raise StoreFailure(error) from None

    def close(self) -> None:
        with self.lock:
            self._closed = True
            self._retry.cancel()
            self._connection.close()

    def rows(self, sql: str, *parameters: object) -> list[Any]:
        with self.lock:
            try:
                return self._connection.execute(sql, parameters).fetchall()
            except sqlite3.Error as error:
                raise StoreFailure(error) from None

    def column(self, sql: str, *parameters: object) -> list[Any]:
        return [row[0] for row in self.rows(sql, *parameters)]

    def value(self, sql: str, *parameters: object) -> Any:
        return next(iter(self.column(sql, *parameters)), None)

    def run(self, sql: str, *parameters: object) -> None:
        self.run_many(sql, [parameters])

    def run_many(self, sql: str, rows: Iterable[Sequence[object]]) -> None:
        assert self._connection.in_transaction
        self._connection.executemany(sql, rows)

    def run_script(self, script: str) -> None:
        """Inside a transaction, which `executescript` would commit."""
        statement = ""
        for line in script.splitlines(keepends=True):
            if sqlite3.complete_statement(statement := statement + line):
                self._connection.execute(statement)
                statement = ""

    @contextmanager
    def transaction(self, *, durable: bool = True) -> Iterator[None]:
        with self.lock:
            self._after_commit = []
            try:
                self._require_headroom()
                self._connection.execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
                self._connection.execute("BEGIN IMMEDIATE")
                try:
                    yield
                    self.commit()
                finally:
                    self._connection.rollback()
            except sqlite3.Error as error:
                raise StoreFailure(error) from None
            self.count()
            for callback in self._after_commit:
                callback()

    def commit(self) -> None:
        self._connection.commit()

    def after_commit(self, callback: Callable[[], None]) -> None:
        self._after_commit.append(callback)

    def forget_old_pages(self) -> None:
        """Empty the write-ahead log, which still holds what has been deleted.

        SQLite cannot do that while another process reads the store, so it is tried again until it works.
        """
        with self.lock:
            self._retry.cancel()
            if not (self._closed or self._checkpoint()):
                self._retry = threading.Timer(_SECONDS_BETWEEN_CHECKPOINTS, self.forget_old_pages)
                self._retry.daemon = True
                self._retry.start()

    def _checkpoint(self) -> bool:
        """Does not wait for a reader, since every call would wait behind the lock."""
        patience = self.value("PRAGMA busy_timeout")
        self.rows("PRAGMA busy_timeout = 0")
        try:
            self._require_headroom()
            return not self.value("PRAGMA wal_checkpoint(TRUNCATE)")  # the first column means "busy"
        except (StoreFailure, sqlite3.Error):
            return False
        finally:
            self.rows(f"PRAGMA busy_timeout = {patience}")

    def _require_headroom(self) -> None:
        """SQLite writes its index through a mapping. If btrfs has no block for that, the answer is SIGBUS.

        Only a write can tell, since statvfs does not show a quota.
        """
        if not self._on_btrfs:
            return
        try:
            with tempfile.TemporaryFile(dir=self._folder) as probe:
                probe.write(bytes(_HEADROOM))
        except OSError as error:
            if error.errno in (errno.ENOSPC, errno.EDQUOT):
                full = sqlite3.OperationalError()
                full.sqlite_errorcode = sqlite3.SQLITE_FULL
                raise full from None

    def count(self) -> None:
        self.pending = self.value("SELECT count(*) FROM proposals WHERE state = 'pending'")
        self.retained_bytes = self.value("SELECT bytes FROM retained")
