"""Reading the audit trail, and checking it against the head in the store, beside a running daemon or without one."""

import gzip
import io
import os
import time
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import NamedTuple

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.text import show_path
from sentinel.store.logs import SEQ, chained, opening_of
from sentinel.store.reading import read_only
from sentinel.store.segments import Segment

_ENDINGS = ("", ".gz")
_APPEND_SECONDS = 2  # a running daemon commits a record a moment before it appends it


class Verdict(NamedTuple):
    records: int
    archived: list[Segment]  # not found, and so not read


def verify(places: Locations, archives: Sequence[Path] = ()) -> Verdict:
    """Raises an error that names the first bad record."""
    with _naming_errors(places), ExitStack() as files:
        # The file and its size first: whatever it held by then had been committed.
        trail = files.enter_context(places.audit_log.open("rb")) if places.audit_log.exists() else None
        size = os.fstat(trail.fileno()).st_size if trail else 0
        begins = trail and SEQ.match(trail.peek(40))
        head, segments = _read_store(places)
        closed = [segment for segment in segments if not begins or segment.last < int(begins[1])]
        before, archived = Segment(0, 0, ""), []
        for segment in closed:
            if segment.first != before.last + 1:
                raise _bad(before.last + 1, "is missing")
            if path := _find(segment, places, archives):
                with _open(path) as file:
                    _check_all(file, before, segment, patience=0)
                    if file.read(1):
                        raise _bad(segment.last + 1, f"in {show_path(str(path))} was not written by Sentinel")
            else:
                archived.append(segment)
            before = segment
        if not trail and head.last > before.last:
            raise _bad(before.last + 1, f"is missing: there is no {show_path(str(places.audit_log))}")
        if trail:
            _check_all(trail, before, head, _APPEND_SECONDS)
            if trail.tell() < size:
                raise _bad(head.last + 1, "was not written by Sentinel")
    return Verdict(head.last, archived)


def trail_lines(places: Locations, archives: Sequence[Path] = ()) -> Iterator[bytes]:
    """All that is at hand, oldest first, unchecked. It needs no store."""
    with _naming_errors(places):
        patterns = [f"{places.audit_log.stem}.*-*.jsonl{ending}" for ending in _ENDINGS]
        found = (path for folder in (places.segments, *archives) for each in patterns for path in folder.glob(each))
        by_name = {path.name.removesuffix(".gz"): path for path in found}
        for path in (*(by_name[name] for name in sorted(by_name)), places.audit_log):
            with _open(path) as file:
                yield from file


def _find(segment: Segment, places: Locations, archives: Sequence[Path]) -> Path | None:
    paths = (folder / f"{segment.name}{ending}" for folder in (places.segments, *archives) for ending in _ENDINGS)
    return next((path for path in paths if path.exists()), None)


def _open(path: Path) -> io.BufferedIOBase:
    return gzip.open(path) if path.suffix == ".gz" else path.open("rb")


@contextmanager
def _naming_errors(places: Locations) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error) as error:
        path = show_path(str(getattr(error, "filename", None) or places.audit_log))
        raise SentinelError(
            f"cannot read the audit trail {path}: {getattr(error, 'strerror', None) or error}"
        ) from None


def _check_all(file: io.BufferedIOBase, before: Segment, segment: Segment, patience: float) -> None:
    digest, deadline = before.hash, time.monotonic() + patience
    for seq in range(before.last + 1, segment.last + 1):
        line = file.readline()
        while not line.endswith(b"\n") and time.monotonic() < deadline:
            time.sleep(0.05)
            line += file.readline()
        digest = _check(seq, line, digest)
    if digest != segment.hash:
        raise _bad(segment.last, "or one before it was altered, and the hashes made anew")


def _check(seq: int, line: bytes, previous_hash: str) -> str:
    if not line.endswith(b"\n"):
        raise _bad(seq, "is cut off" if line else "is missing: the trail is cut off before it")
    digest, expected = chained(previous_hash, opening_of(line))
    if line != expected:
        found = SEQ.match(line)
        raise _bad(seq, "is missing" if found and int(found[1]) > seq else "was altered")
    return digest


def _read_store(places: Locations) -> tuple[Segment, list[Segment]]:
    """The whole trail, and its segments."""
    with read_only(places) as store:
        head = store.execute("SELECT seq, hash FROM heads WHERE log = ?", [places.audit_log.stem]).fetchone()
        has_segments = store.execute("PRAGMA user_version").fetchone()[0] > 1
        rows = store.execute("SELECT first, last, hash FROM segments ORDER BY first") if has_segments else ()
        return Segment(1, *(head or (0, ""))), [Segment(*row) for row in rows]


def _bad(seq: int, what: str) -> SentinelError:
    return SentinelError(f"audit record {seq} {what}")
