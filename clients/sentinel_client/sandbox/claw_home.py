"""What lasts for a Claw that is named with `--claw`: its writes in /tmp, and in the dot-entries of the home.

They are two overlay layers. Runs of one Claw at the same time share one mount of each, so that they share files and
locks as they would natively. A later run joins the namespaces of one that still lives.

The home's other folders belong to each run's draft, and are mounted on top. A new name at the top of the home cannot
be sorted beforehand: `~/notes.txt` goes into the Claw's layer as `~/.login` does. So it is handed over to the draft
when its run has ended, and copied there whenever the draft is read before that.
"""

import fcntl
import hashlib
import json
import os
import re
import stat
import subprocess
import time
from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.text import escape, show_path
from sentinel_client.sandbox import namespaces
from sentinel_client.sandbox.overlays import Layer
from sentinel_client.sandbox.removing import remove_tree

_CLOCK_OF_FILES = 5  # CLOCK_REALTIME_COARSE


class ClawHome:
    """The folder in which one Claw's layers are kept, with a record of its runs."""

    def __init__(self, places: Locations, claw_id: str) -> None:
        is_plain = re.fullmatch(r"\w[\w.+-]{0,59}", claw_id)
        name = claw_id if is_plain else hashlib.sha256(os.fsencode(claw_id)).hexdigest()[:16]
        self.folder = places.private.resolve() / "homes" / name
        self._home = Path.home().resolve()
        self.layers = {
            Path("/tmp").resolve(): Layer(self.folder / "tmp", volatile=False),
            self._home: Layer(self.folder / "home", volatile=False),
        }
        self._top = Path(f"{self.layers[self._home].upper}{self._home}")
        self._runs = self.folder / "runs"  # a file for each run, which that run keeps locked
        self._handed_over = self.folder / "handed-over.json"  # names that no draft is to get again, with their ctimes
        self._holders = self.folder / "holders.json"  # the living run whose draft has a copy of each name
        self._run_file: int | None = None

    def written(self, since_ns: int, draft: Path) -> Iterator[tuple[str, str]]:
        """The real and the stored path of each file, link or deletion since then that this draft does not have."""
        awaited = self.awaited_by(draft)
        for place, layer in self.layers.items():
            for top in _entries(Path(f"{layer.upper}{place}")):
                if place != self._home or top.name.startswith(".") or str(place / top.name) in awaited:
                    for stored, info in _walk(top):
                        if info.st_ctime_ns >= since_ns and not stat.S_ISDIR(info.st_mode):
                            yield stored.removeprefix(layer.upper), stored

    def places_written(self, since_ns: int, draft: Path) -> set[str]:
        """As `written`, but a file stands for its program's whole folder, such as ~/.claude or ~/.config/tool."""
        place = re.compile(rf"{re.escape(str(self._home))}(?:/\.config|/\.cache|/\.local/[^/]+)?/[^/]+|/tmp/[^/]+")
        return {found[0] if (found := place.match(path)) else path for path, _ in self.written(since_ns, draft)}

    def awaited_by(self, draft: Path) -> list[str]:
        """The real paths at the top of the home that a running draft has not been given."""
        runs = [facts for facts in map(_load, _entries(self._runs)) if facts.get("draft") == str(draft)]
        handed_over = _load(self._handed_over)
        return [str(self._home / entry.name) for facts in runs for entry, _ in self._new_entries(facts, handed_over)]

    def forget(self) -> None:
        """Remove all that is kept for the Claw. Raises SentinelError while it runs."""
        if self.folder.exists():
            with self._locked():
                if self._hand_over():
                    raise SentinelError("that Claw is running, so its files are in use")
                remove_tree(self.folder)

    def hand_over(self, running: Path | None = None) -> None:
        """Give drafts what was written at the top of the home: that of each ended run, and one that is held still."""
        if self._runs.exists():
            with self._locked():
                self._hand_over(running)

    @contextmanager
    def starting(self) -> Iterator[list[int]]:
        """Keep other runs of the Claw from starting. Call `announce` before the block ends.

        Yields descriptors for the namespaces of a run that is alive, or none if this is the only run.
        """
        self._runs.mkdir(0o700, parents=True, exist_ok=True)
        with self._locked(), ExitStack() as cleanup:
            joined = self._join(cleanup)
            if not joined:
                for layer in self.layers.values():
                    layer.clear_work()
            self._since_ns = time.clock_gettime_ns(_CLOCK_OF_FILES)
            self._before = set(self._not_dot_entries())
            yield joined

    def announce(self, pid: int, draft: Path, covered: Collection[str]) -> None:
        """Record this run, so that later ones can join it and its draft gets what it writes.

        `covered` has the names at the top of the home on which it has mounted its draft's entries.
        """
        self._run_file = os.open(self._runs / str(pid), os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        fcntl.flock(self._run_file, fcntl.LOCK_EX)
        run = {"draft": str(draft), "since_ns": self._since_ns, "covered": list(covered)}
        os.write(self._run_file, json.dumps(run).encode())
        mount_points = [
            entry for entry in self._not_dot_entries() if entry.name in covered and entry not in self._before
        ]
        if mount_points:
            handed_over = _load(self._handed_over) | {entry.name: _last_change(entry) for entry in mount_points}
            _store(self._handed_over, handed_over)

    def leave(self) -> None:
        """End this run. Call it once none of its processes is left."""
        if self._run_file is not None:
            os.close(self._run_file)
            self._run_file = None
            self.hand_over()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        lock = os.open(self.folder, os.O_RDONLY)
        try:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield
        finally:
            os.close(lock)

    def _join(self, cleanup: ExitStack) -> list[int]:
        while living := self._hand_over():
            for run in living:
                with suppress(OSError):
                    return namespaces.of_process(int(run.name), cleanup)
            with living[0].open() as run_file:  # it is ending, and its mounts are about to go
                fcntl.flock(run_file, fcntl.LOCK_SH)
        return []

    def _not_dot_entries(self) -> list[Path]:
        """What the layer has at the top of the home, besides dot-entries."""
        return [entry for entry in _entries(self._top) if not entry.name.startswith(".")]

    def _new_entries(self, run: dict[str, Any], handed_over: dict[str, Any]) -> Iterator[tuple[Path, int]]:
        """Those of `_not_dot_entries` that are for this run's draft, each with the time of its last change."""
        for entry in self._not_dot_entries():
            if run and entry.name not in run["covered"]:
                changed_ns = _last_change(entry)
                if changed_ns >= run["since_ns"] and changed_ns != handed_over.get(entry.name):
                    yield entry, changed_ns

    def _hand_over(self, running: Path | None = None) -> list[Path]:
        """Give the new entries at the top of the home to each ended run's draft, and to the draft that is `running`.

        Returns the runs that are alive. While there is one, the entries are copied and not moved, because a mounted
        layer must not change.
        """
        runs = {run: _is_locked(run) for run in _entries(self._runs)}
        living = [run for run, is_locked in runs.items() if is_locked]
        for run, is_alive in runs.items():
            if not is_alive:
                self._give_all(run, is_alive=False, move=not living)
                run.unlink()
            elif running and _load(run).get("draft") == str(running):
                self._give_all(run, is_alive=True, move=False)
        if runs and not living:
            handed_over = _load(self._handed_over)
            for entry in self._not_dot_entries():
                if handed_over.get(entry.name) == _last_change(entry):
                    remove_tree(entry)
            self._handed_over.unlink(missing_ok=True)
        return living

    def _give_all(self, run: Path, *, is_alive: bool, move: bool) -> None:
        """A name that a living run's draft has got stays that run's. Its later changes and its deletion follow it."""
        facts, handed_over, holders = _load(run), _load(self._handed_over), _load(self._holders)
        own = {name for name, holder in holders.items() if holder == run.name}
        new = {
            entry.name: changed_ns
            for entry, changed_ns in self._new_entries(facts, handed_over)
            if entry.name in own or entry.name not in holders
        }
        if not (own or new):
            return
        draft = Path(facts["draft"])
        folder = Layer(draft).make_folder(self._home) if draft.is_dir() else None
        for name in own:
            if folder and (not os.path.lexists(self._top / name) or (name in new and not is_alive)):
                remove_tree(folder / name)
        if not is_alive:
            _store(self._holders, {name: holder for name, holder in holders.items() if name not in own})
        for name, changed_ns in new.items():
            if folder:  # or else the draft has been discarded, and the entry goes with it
                target = folder / name
                if name not in own and target.is_file() and not target.is_symlink():
                    continue  # the run had its own version of this file mounted, and has written to that
                try:
                    source = self._top / name if move else self._copy(name, draft)
                except SentinelError:
                    if is_alive:  # such as a file that cannot be read. It can be moved when the run has ended.
                        continue
                    raise
                if is_alive:
                    _store(self._holders, holders := holders | {name: run.name})
                remove_tree(target)
                self._run_tool(["mv", "-T", source, target], name)
            _store(self._handed_over, handed_over := handed_over | {name: changed_ns})

    def _copy(self, name: str, draft: Path) -> Path:
        """Copy an entry beside the draft's layer, so that a kill leaves no half of it inside."""
        remove_tree(copy := draft / "arriving")
        self._run_tool(["cp", "-a", "--reflink=auto", "-T", self._top / name, copy], name)
        return copy

    def _run_tool(self, argv: list[str | Path], name: str) -> None:
        ended = subprocess.run(argv, capture_output=True, errors="replace")
        if ended.returncode:
            path = show_path(str(self._home / name))
            raise SentinelError(f"{path} could not be put into the draft: {escape(ended.stderr.strip())}")


def _is_locked(run: Path) -> bool:
    with run.open() as run_file:
        try:
            fcntl.flock(run_file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


def _load(file: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(file.read_bytes()))
    except (FileNotFoundError, ValueError):
        return {}


def _store(file: Path, value: dict[str, Any]) -> None:
    (new := file.with_suffix(".new")).write_text(json.dumps(value))
    new.replace(file)


def _entries(folder: Path) -> list[Path]:
    try:
        return sorted(folder.iterdir())
    except OSError:
        return []


def _walk(top: Path) -> Iterator[tuple[str, os.stat_result]]:
    """An entry and all that is in it. No link is followed."""
    paths = [str(top)]
    while paths:
        path = paths.pop()
        with suppress(OSError):
            info = os.lstat(path)
            yield path, info
            if stat.S_ISDIR(info.st_mode):
                paths += [f"{path}/{name}" for name in os.listdir(path)]


def _last_change(entry: Path) -> int:
    return max((info.st_ctime_ns for _, info in _walk(entry)), default=0)
