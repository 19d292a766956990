"""Detecting a lost store. Starting with a new one would delete every kept file as a leftover."""

import sqlite3
from contextlib import closing

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.text import show_path
from sentinel.store.database import stored_format
from sentinel.store.logs import Log


def require_not_lost(places: Locations) -> None:
    """A store is durable before anything else is written, so a first start that was killed leaves no such trace."""
    logs = [log for log in (places.audit_log, places.rollback_log) if log.is_file() and log.stat().st_size]
    folders = [folder for folder in (places.area, places.content) if folder.is_dir() and any(folder.iterdir())]
    if (traces := [*logs, *folders]) and (flaw := _flaw(places)):
        raise lost(places, f"is {flaw}, but {show_path(str(traces[0]))} shows that this instance has been used")


def require_not_behind(places: Locations, trail: Log) -> None:
    """Refuse a store that is older than the trail. It would delete the files that have been kept since."""
    if trail.is_ahead_of_the_store():
        cause = "It was restored alone, or has lost its -wal file"
        raise lost(places, f"is older than {show_path(str(places.audit_log))}. {cause}")


def lost(places: Locations, how: str) -> SentinelError:
    store, private, logs = (show_path(str(path)) for path in (places.store, places.private, places.audit_log.parent))
    return SentinelError(
        f"{store} {how}. Nothing was changed.\n"
        f"To recover, restore {private} and {logs} from a backup. Without one, move both folders aside "
        "and start again: the history is then empty. Do not delete them, since the kept files in them may be "
        "your only copies."
    )


def _flaw(places: Locations) -> str | None:
    """What is wrong with the store's file. SQLite is asked last, since it deletes the WAL of an empty file."""
    if not places.store.exists():
        return "missing"
    if (found := stored_format(places.store)) is None:
        return "no longer a database" if places.store.stat().st_size else "empty"
    return None if found or _has_tables_in_its_log(places) else "empty"


def _has_tables_in_its_log(places: Locations) -> bool:
    """A young store may not have had a checkpoint yet."""
    log = places.store.with_name(f"{places.store.name}-wal")
    if not (log.exists() and log.stat().st_size):
        return False
    try:
        with closing(sqlite3.connect(f"{places.store.as_uri()}?mode=ro", uri=True)) as connection:
            return bool(connection.execute("PRAGMA user_version").fetchone()[0])
    except sqlite3.Error:
        return True  # opening it for real will say what is wrong
