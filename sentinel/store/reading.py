"""The store as a command sees it, beside a running daemon or without one."""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.text import show_path
from sentinel.store.database import StoreFailure, require_known_format


@contextmanager
def read_only(places: Locations) -> Iterator[sqlite3.Connection]:
    """All that is read is of one moment. The store may still be of an earlier format."""
    if not places.store.exists():
        raise SentinelError(f"there is no store in {show_path(str(places.home))}; has a daemon ever run there?")
    try:
        with _openable(places.store) as path, closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as store:
            store.execute("BEGIN")
            require_known_format(places.store, store.execute("PRAGMA user_version").fetchone()[0])
            yield store
    except sqlite3.Error as error:
        raise StoreFailure(error) from None


@contextmanager
def _openable(store: Path) -> Iterator[Path]:
    """Even to read, SQLite makes an index beside the store. So one on a read-only backup is read from a copy."""
    store = store.resolve()
    if os.access(store.parent, os.W_OK) and os.access(store, os.W_OK):
        yield store
        return
    with tempfile.TemporaryDirectory() as folder:
        for file in (store, store.with_name(f"{store.name}-wal")):
            if file.exists():
                shutil.copyfile(file, Path(folder, file.name))
        yield Path(folder, store.name)
