"""The tree of files that a command sees under `sentinel try`: this machine's, with every part behind an overlay."""

import os
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import nullcontext, suppress
from pathlib import Path

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import AREA_NAME, Locations
from sentinel.protocol.messages import Confinement
from sentinel.protocol.text import show_path
from sentinel_client.sandbox import namespaces, programs
from sentinel_client.sandbox.hazards import desktop_places
from sentinel_client.sandbox.old_layout import follow, refuse_own
from sentinel_client.sandbox.old_overlays import Layer, Overlays, bind_read_only
from sentinel_client.sandbox.old_secrets import secret_stores

_ROOT = Path("/")
_KERNELS = tuple(map(Path, ("/proc", "/dev", "/sys")))
# An overlay would keep a removable disk from being unmounted, and would wait for a server that is away.
_ON_REQUEST = tuple(map(Path, ("/run", "/mnt", "/media", "/snap", "/boot")))
_REMOTE = ("autofs", "nfs", "cifs", "smb", "ceph", "afs", "fuse.")


def scratch_places() -> dict[str, Path]:
    """Where writes succeed and never land."""
    places = {"tmp": Path("/tmp").resolve(), "home": Path.home().resolve()}
    return {name: place for name, place in places.items() if place != _ROOT and place.is_dir()}


class View:
    def __init__(
        self,
        places: Locations,
        confinement: Confinement,
        folders: Collection[Path],
        readable: Iterable[str],
        command: str,
    ) -> None:
        self._folders, self._scratch = folders, scratch_places()
        self._socket_source, self._socket_folder = Path(confinement["socket_folder"]), places.private.resolve()
        self._stage = self._socket_folder / "stage"
        self._cwd = Path.cwd()
        self._links: dict[Path, str] = {}

        table = namespaces.mounts()
        own = {path for path in map(Path, confinement["hidden"]) if path.name == AREA_NAME or not path.is_symlink()}
        named = {follow(Path(path).absolute(), self._links) for path in readable}
        for path in (*named, *folders):
            refuse_own(path, (*own, *_KERNELS))
        private = {*secret_stores(), *filter(os.path.exists, desktop_places())}
        self.hidden = _by_every_path({**dict.fromkeys(private, True), **dict.fromkeys(own, False)}, table)
        self.hidden[self._socket_folder] = True
        self.hidden |= {
            area: False for mount in table if _is_local(mount) and os.path.lexists(area := mount.place / AREA_NAME)
        }

        self.absent = {*_ON_REQUEST, *(mount.place for mount in table if not _is_local(mount))} - {_ROOT}
        self.absent -= {place for place in self.absent if _within(place, {*folders} - {*self._scratch.values()})}
        self._in_memory = {
            place
            for place in _temporary_places()
            if _within(place, self.hidden) or not _within(place, {*folders, *self._scratch.values()})
        }
        on_path = [Path(folder) for folder in os.get_exec_path() if os.path.isabs(folder)]
        wanted = (self._cwd, Path.home(), places.private, *programs.needed_to_run(command))
        needed = {follow(path, self._links) for path in wanted if os.path.exists(path)}
        self._optional = {follow(path, self._links) for path in on_path if os.path.exists(path)} - needed - named
        needed |= self._optional
        self._read_only = {path for path in needed if self._is_absent(path) and not _within(path, self.hidden)}
        self._read_only |= {path for path in named if self._is_absent(path) or _within(path, self.hidden)}
        self._in_memory -= named
        for area in [path for path in self.hidden if path.name == AREA_NAME]:
            if self._is_absent(area) and not _within(area, self._read_only):
                del self.hidden[area]  # even a look at it could wait for a server that is away

    def _is_absent(self, path: Path) -> bool:
        """Whether it lies in a place that is left empty."""
        shown, empty = {*self._scratch.values(), *self._folders}, self.absent | self._in_memory
        return next((each not in shown for each in (path, *path.parents) if each in shown or each in empty), False)

    def arguments(self) -> list[str]:
        """For bubblewrap. Root could change the kernel's settings through /proc; others need it to nest a sandbox."""
        arguments = ["--bind", str(self._stage / "root"), "/", "--proc", "/proc", "--dev", "/dev"]
        arguments += ["--ro-bind-try", "/sys", "/sys", "--chdir", str(self._cwd)]
        return arguments + ["--remount-ro", "/proc"] * (os.geteuid() == 0)

    def mount(self, changes: Layer, scratch: Mapping[str, Layer], *, joined: bool) -> None:
        """Build the tree, in a mount namespace of one's own. A copy of another run's has `scratch` mounted."""
        self._stage.mkdir(exist_ok=True)
        if joined:
            namespaces.unmount(self._stage)
        namespaces.mount_memory(self._stage)
        overlays, places = Overlays(self._stage, self.hidden), self._scratch

        parts: dict[Path, Path] = {}
        for name, place in places.items():
            at = scratch[name].folder / "mounted"
            if not joined:  # one layer must not be mounted twice
                at.mkdir(parents=True, exist_ok=True)
                namespaces.bind(overlays.show(place, scratch[name], {*places.values(), *self.absent}), at)
            if not _within(place, self._folders):
                parts[place] = at
        for path in self._read_only:
            if path not in parts and path not in self._folders:
                with suppress(SentinelError) if path in self._optional else nullcontext():
                    parts[path] = overlays.show(path) if path.is_dir() else overlays.show_file(path)
        for folder in self._folders:
            parts[folder] = overlays.show(folder, changes, self.absent, whole=folder not in places.values())
        for place in self._in_memory:
            parts[place] = overlays.new_folder()
            parts[place].chmod(0o700)
        parts[self._socket_folder] = overlays.new_folder()
        bind_read_only(self._socket_source, parts[self._socket_folder])

        (root := self._stage / "root").mkdir()
        namespaces.bind(overlays.show(_ROOT, None, {*_KERNELS, *self.absent, *parts}), root)
        self._assemble(root, parts, overlays)

    def _assemble(self, root: Path, parts: dict[Path, Path], overlays: Overlays) -> None:
        links = {path: text for path, text in self._links.items() if self._is_absent(path)}
        # What was left empty is read-only, and needs room for the way to each part inside it.
        emptied = {*self.hidden, *filter(self._is_absent, self.absent)} - parts.keys()
        rooms = {folder for path in (*parts, *links) for folder in path.parents if folder in emptied}
        parts |= {folder: overlays.new_folder() for folder in rooms}
        for path, source in sorted(parts.items()):
            try:
                at = _make_way(root, path, folder=source.is_dir())
            except OSError as error:
                raise SentinelError(f"{show_path(str(path))} cannot be shown: {error.strerror}") from None
            namespaces.bind(source, at)
        for path, text in links.items():
            with suppress(OSError):  # it lies in a part that is shown
                os.symlink(text, f"{_make_way(root, path.parent, folder=True)}/{path.name}")
        for folder in rooms:
            parts[folder].chmod(0o555)


def _temporary_places() -> Iterator[Path]:
    for name in ("/var/tmp", os.environ.get("TMPDIR"), os.environ.get("XDG_RUNTIME_DIR")):
        if name and os.path.isdir(name) and not _within(place := Path(name).resolve(), _KERNELS):
            yield place


def _make_way(root: Path, path: Path, *, folder: bool) -> str:
    """A name for the place of `path` below `root`. An earlier command may have left a link there, or nothing."""
    at = os.open(root, os.O_PATH)
    for depth, name in enumerate(path.parts[1:], 2):
        kind = stat.S_IFDIR if folder or depth < len(path.parts) else stat.S_IFREG
        try:
            if stat.S_IFMT(os.lstat(name, dir_fd=at).st_mode) != kind:
                os.unlink(name, dir_fd=at)
                raise FileNotFoundError
        except FileNotFoundError:
            os.mkdir(name, dir_fd=at) if kind == stat.S_IFDIR else os.mknod(name, dir_fd=at)
        at = os.open(name, os.O_PATH | os.O_NOFOLLOW | os.O_DIRECTORY * (kind == stat.S_IFDIR), dir_fd=at)
    return f"/proc/self/fd/{at}"


def _by_every_path(hidden: dict[Path, bool], table: list[namespaces.Mount]) -> dict[Path, bool]:
    """A filesystem may be mounted at several places."""
    found, at_place = dict(hidden), {mount.place: mount for mount in table}
    for path, stand_in in hidden.items():
        if holder := next((at_place[each] for each in (path, *path.parents) if each in at_place), None):
            inner = holder.root / path.relative_to(holder.place)
            for mount in at_place.values():
                if mount.device == holder.device and inner.is_relative_to(mount.root):
                    found.setdefault(mount.place / inner.relative_to(mount.root), stand_in)
    return found


def _is_local(mount: namespaces.Mount) -> bool:
    return not f"{mount.kind}.".startswith(_REMOTE)


def _within(path: Path, folders: Iterable[Path]) -> bool:
    return not {path, *path.parents}.isdisjoint(folders)
