"""The tree of files that a confined Claw sees: an empty root, with an allowlist mounted on it read-only."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from enum import Enum, auto
from pathlib import Path

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import AREA_NAME, Locations
from sentinel.protocol.messages import Confinement
from sentinel.protocol.text import show_path
from sentinel_client.sandbox import namespaces
from sentinel_client.sandbox.hazards import desktop_places, hazards

_ROOT, _PROC, _DEV, _TMP = map(Path, ("/", "/proc", "/dev", "/tmp"))


class Kind(Enum):
    EXPOSED = auto()
    SCRATCH = auto()
    BLANK = auto()
    SOCKET = auto()
    PROCESSES = auto()
    DEVICES = auto()


class Layout:
    """Each resolved path shows what the nearest mount at or above it shows."""

    def __init__(
        self, places: Locations, confinement: Confinement, programs: Iterable[Path], data: Collection[Path]
    ) -> None:
        self._socket_source = confinement["socket_folder"]
        self._own = set(map(Path, confinement["hidden"]))
        self._mounts = {_PROC: Kind.PROCESSES, _DEV: Kind.DEVICES}
        self._links: dict[Path, str] = {}
        self._cwd = Path.cwd()

        for path in programs:
            self._expose(path)
        exposed = {resolved for path in data if (resolved := self._expose(path))}
        self._mounts.setdefault(self._follow(_TMP), Kind.SCRATCH)
        home = self._follow(Path.home())
        if home != _ROOT and not any(map(home.is_relative_to, exposed)):
            self._mounts[home] = Kind.SCRATCH

        self.socket_folder = self._follow(places.private)
        self._mounts[self.socket_folder] = Kind.SOCKET
        for folder in (places.audit_log.parent, places.settings.parent):
            self._expose_all_but_own(self._follow(folder))
        for path in sorted([*self._own, *(place for place in desktop_places() if place not in exposed)]):
            self._hide(path)
        for top in [path for path in self._mounts if any(map(path.is_relative_to, exposed)) and self._shows(path)]:
            for path in hazards(top, self._own, set(map(str, self._mounts))):
                self._hide(path)

    @property
    def writable(self) -> list[Path]:
        return [path for path, kind in self._mounts.items() if kind in (Kind.SCRATCH, Kind.DEVICES)]

    @property
    def temporary_folder(self) -> Path:
        return _TMP if self._mounts[_TMP.resolve()] is Kind.SCRATCH else _DEV / "shm"

    def prepare(self) -> None:
        """What is best done ahead of bubblewrap, in namespaces of one's own."""
        namespaces.enter()
        for path, kind in sorted(self._mounts.items()):
            if kind is Kind.EXPOSED and path.is_dir() and (path == _ROOT or not self._shows(path.parent)):
                namespaces.freeze_mounts(path)
        for path in self._plain_blanks():
            with suppress(FileNotFoundError):
                if path.is_dir():
                    namespaces.mount_memory(path)
                else:
                    namespaces.bind(os.devnull, path)

    def _plain_blanks(self) -> set[Path]:
        """There may be more of these than bubblewrap takes arguments."""
        holders = {folder for path in (*self._mounts, *self._links, self._cwd / "_") for folder in path.parents}
        blanks = (path for path, kind in self._mounts.items() if kind is Kind.BLANK and path not in holders)
        return {
            path for path in blanks if self._shows(path.parent) and not Path(self._socket_source).is_relative_to(path)
        }

    def arguments(self, *, prepared: bool) -> Iterator[str]:
        """For bubblewrap. Sorted, every folder comes before what is inside it."""
        sealed = [] if _ROOT in self._mounts else [_ROOT]
        done = self._plain_blanks() if prepared else set()
        for path, kind in sorted(each for each in self._mounts.items() if each[0] not in done):
            match kind:
                # A needless mount would go on showing a file or folder after it was replaced.
                case Kind.EXPOSED if path == _ROOT or not self._shows(path.parent):
                    yield from ("--ro-bind", str(path), str(path))
                case Kind.SOCKET:
                    yield from ("--ro-bind", self._socket_source, str(path))
                case Kind.BLANK if not path.is_dir():
                    yield from ("--ro-bind", os.devnull, str(path))
                case Kind.BLANK | Kind.SCRATCH:
                    yield from ("--tmpfs", str(path))
                case Kind.PROCESSES:
                    yield from ("--proc", str(path))
                case Kind.DEVICES:
                    yield from ("--dev", str(path))
            if kind in (Kind.BLANK, Kind.PROCESSES):
                sealed.append(path)
        for path, text in self._links.items():
            if self._kind(path) in (None, Kind.SCRATCH, Kind.BLANK):
                yield from ("--symlink", text, str(path))
        # Relative paths must mean the same to the Claw and the daemon, even where the folder is not exposed.
        yield from ("--dir", str(self._cwd), "--chdir", str(self._cwd))
        for path in sealed:
            yield from ("--remount-ro", str(path))

    def _kind(self, path: Path) -> Kind | None:
        return next((self._mounts[each] for each in (path, *path.parents) if each in self._mounts), None)

    def _shows(self, path: Path) -> bool:
        return self._kind(path) is Kind.EXPOSED

    def _follow(self, path: Path) -> Path:
        return follow(path, self._links)

    def _expose(self, path: Path) -> Path | None:
        if not os.path.exists(path):
            return None
        resolved = self._follow(path)
        refuse_own(resolved, (*self._own, _PROC))
        self._mounts[resolved] = Kind.EXPOSED
        return resolved

    def _expose_all_but_own(self, folder: Path) -> None:
        """A mask on a file falls off when the file is replaced, and none can be put on a file that is yet to come."""
        if not self._shows(folder):
            return
        folder.mkdir(0o700, exist_ok=True)
        self._mounts[folder] = Kind.BLANK
        for entry in set(folder.iterdir()) - self._own:
            if entry.is_symlink():
                self._links[entry] = os.readlink(entry)
            elif entry.name != AREA_NAME and (entry.is_dir() or entry.is_file()):
                self._mounts[entry] = Kind.EXPOSED

    def _hide(self, path: Path) -> None:
        if self._shows(path) and os.path.exists(path) and not path.is_symlink():
            self._mounts[path] = Kind.BLANK


def follow(path: Path, links: dict[Path, str]) -> Path:
    """Resolve a path, and note each link on the way so that it leads to the same place inside."""
    for step in (*path.parents, path):
        if os.path.islink(step):
            link = Path(os.path.realpath(step.parent), step.name)
            if link not in links:
                links[link] = os.readlink(link)
                follow(link.parent / links[link], links)
    return Path(os.path.realpath(path))


def refuse_own(resolved: Path, own: Iterable[Path]) -> None:
    forbidden = AREA_NAME in resolved.parts or any(map(resolved.is_relative_to, own))
    if forbidden or resolved == _DEV or not (resolved.is_dir() or resolved.is_file()):
        raise SentinelError(f"{show_path(str(resolved))} cannot be exposed to a confined Claw")
