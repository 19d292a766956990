"""Writes outside the drafted folders. They never land: they last as long as the draft, or for the Claw."""

import fcntl
import hashlib
import os
import re
import stat
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sentinel.protocol.locations import Locations
from sentinel.protocol.text import count, quoted, shorten_home
from sentinel_client.drafts.store import InUse, remove_tree, walk
from sentinel_client.sandbox import namespaces
from sentinel_client.sandbox.old_overlays import Layer
from sentinel_client.sandbox.old_view import scratch_places

_MOST_NAMED = 8
_SHARED_BY_PROGRAMS = {".cache", ".config", ".local", ".local/share", ".local/state", ".local/lib"}


class Elsewhere:
    """Runs of one Claw at the same time share one mount of its layers, so their files and locks are shared too."""

    def __init__(self, folder: Path, *, lasting: bool) -> None:
        self.folder = folder
        self.layers = {name: Layer(folder / name, volatile=not lasting) for name in scratch_places()}
        self._runs = folder / "runs"
        self._presence: int | None = None

    @classmethod
    def of_claw(cls, places: Locations, claw_id: str) -> "Elsewhere":
        plain = re.fullmatch(r"\w[\w.+-]{0,59}", claw_id)
        name = claw_id if plain else hashlib.sha256(os.fsencode(claw_id)).hexdigest()[:16]
        return cls(places.private.resolve() / "homes" / name, lasting=True)

    @contextmanager
    def starting(self) -> Iterator[list[int]]:
        """Gives the namespaces in which the layers are mounted, if they are. Call `announce` before the block ends."""
        self._runs.mkdir(0o700, parents=True, exist_ok=True)
        with self._turn(), ExitStack() as cleanup:
            if not (running := self._running(cleanup)):
                for layer in self.layers.values():
                    remove_tree(layer.folder / "work")
            yield running

    def announce(self, pid: int) -> None:
        self._presence = os.open(self._runs / str(pid), os.O_RDONLY | os.O_CREAT, 0o600)
        fcntl.flock(self._presence, fcntl.LOCK_EX)

    def leave(self) -> None:
        if self._presence is not None:
            os.close(self._presence)

    def forget(self) -> None:
        with self._turn(), ExitStack() as cleanup:
            if self._running(cleanup):
                raise InUse("that Claw is running")
            remove_tree(self.folder)

    @contextmanager
    def _turn(self) -> Iterator[None]:
        lock = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        finally:
            os.close(lock)

    def _running(self, cleanup: ExitStack) -> list[int]:
        for run in self._runs.glob("*"):
            with run.open() as presence:
                try:
                    fcntl.flock(presence, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    with suppress(OSError):
                        return namespaces.of_process(int(run.name), cleanup)
                    fcntl.flock(presence, fcntl.LOCK_SH)  # it is ending, and its mounts are about to go
                run.unlink()
        return []

    def written_at_home(self, since_ns: int) -> str:
        """A few names that stand for all of it, or nothing."""
        if "home" not in self.layers:
            return ""
        upper, home = self.layers["home"].upper, str(scratch_places()["home"])
        places: Counter[str] = Counter()
        names = {}
        for source, info in walk(upper + home):
            path = source[len(upper) :]
            if info.st_ctime_ns >= since_ns and not (stat.S_ISDIR(info.st_mode) and _is_only_a_way(source, path, info)):
                parts = path[len(home) + 1 :].split("/")
                depth = next(depth for depth in range(1, 5) if "/".join(parts[:depth]) not in _SHARED_BY_PROGRAMS)
                places[place := "/".join([home, *parts[:depth]])] += 1
                names[place] = path
        shown = [
            quoted(shorten_home(names[place])) if number == 1 else f"{quoted(shorten_home(place))} ({number:,} files)"
            for place, number in sorted(places.items(), key=lambda each: (each[1] > 1, each[0]))[:_MOST_NAMED]
        ]
        more = f" and {count(len(places) - len(shown), 'more place')}" if len(places) > len(shown) else ""
        return ", ".join(shown) + more


def _is_only_a_way(source: str, path: str, info: os.stat_result) -> bool:
    try:
        return os.lstat(path).st_mode == info.st_mode
    except OSError:
        return os.access(source, os.R_OK) and bool(os.listdir(source))
