"""Checking the audit trail against the head in the store, beside a running daemon or without one."""

import sqlite3
import time
from contextlib import closing

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.text import show_path
from sentinel.store.database import StoreFailure, require_known_format
from sentinel.store.logs import SEQ, chained, opening_of

_APPEND_SECONDS = 2  # a running daemon commits a record a moment before it appends it


def verify_trail(places: Locations) -> int:
    """Returns the number of records, or raises an error that names the first bad one."""
    try:
        # The size first: whatever the file held by then had been committed.
        size = places.audit_log.stat().st_size if places.audit_log.exists() else None
        last_seq, last_hash = _read_head(places)
        if size is None and last_seq:
            raise _bad(1, f"is missing: there is no {show_path(str(places.audit_log))}")
        digest, patience = "", time.monotonic() + _APPEND_SECONDS
        with places.audit_log.open("rb") as trail:
            for seq in range(1, last_seq + 1):
                line = trail.readline()
                while not line.endswith(b"\n") and time.monotonic() < patience:
                    time.sleep(0.05)
                    line += trail.readline()
                digest = _check(seq, line, digest)
            if digest != last_hash:
                raise _bad(last_seq, "or one before it was altered, and the hashes made anew")
            if trail.tell() < (size or 0):
                raise _bad(last_seq + 1, "was not written by Sentinel")
    except OSError as error:
        raise SentinelError(
            f"cannot read the audit trail {show_path(str(places.audit_log))}: {error.strerror}"
        ) from None
    return last_seq


def _check(seq: int, line: bytes, previous_hash: str) -> str:
    if not line.endswith(b"\n"):
        raise _bad(seq, "is cut off" if line else "is missing: the trail is cut off before it")
    digest, expected = chained(previous_hash, opening_of(line))
    if line != expected:
        found = SEQ.match(line)
        raise _bad(seq, "is missing" if found and int(found[1]) > seq else "was altered")
    return digest


def _read_head(places: Locations) -> tuple[int, str]:
    if not places.store.exists():
        raise SentinelError(f"there is no store in {show_path(str(places.home))}; has a daemon ever run there?")
    try:
        with closing(sqlite3.connect(f"{places.store.as_uri()}?mode=ro", uri=True)) as store:
            require_known_format(places.store, store.execute("PRAGMA user_version").fetchone()[0])
            heads = store.execute("SELECT seq, hash FROM heads WHERE log = ?", [places.audit_log.stem])
            return heads.fetchone() or (0, "")
    except sqlite3.Error as error:
        raise StoreFailure(error) from None


def _bad(seq: int, what: str) -> SentinelError:
    return SentinelError(f"audit record {seq} {what}")
