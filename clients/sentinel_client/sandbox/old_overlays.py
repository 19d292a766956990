"""Showing a folder through overlays, in a mount namespace of one's own.

Nothing that is done through an overlay reaches the folder, and a socket or FIFO in it leads nowhere. So a folder
need not be searched before it is shown, however large it is.
"""

import itertools
import os
import shutil
import stat
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.text import show_path
from sentinel_client.sandbox import namespaces
from sentinel_client.sandbox.overlays import Layer as Layer

_WITHOUT_SOCKETS = ("vfat", "exfat", "msdos", "iso9660", "udf")
_MOST_TEMPORARY = 200
_MOST_COPIED_ENTRIES, _MOST_COPIED_BYTES, _LARGEST_COPIED_FILE = 20_000, 256 << 20, 1 << 20


class Overlays:
    """`hidden` says of each path whether an empty one stands in for it. `stage` is an empty folder in memory."""

    def __init__(self, stage: Path, hidden: Mapping[Path, bool]) -> None:
        self._stage = stage
        self._hidden = hidden
        self._kinds = {
            mount.place: mount.kind for mount in namespaces.mounts() if not mount.place.is_relative_to(stage)
        }
        self._holders = {folder for place in self._kinds for folder in place.parents}
        self._numbers = itertools.count()
        self._nothing = self.new_folder()

    def new_folder(self) -> Path:
        (folder := self._stage / str(next(self._numbers))).mkdir(0o755)
        return folder

    def show(self, real: Path, layer: Layer | None = None, skip: Collection[Path] = (), *, whole: bool = False) -> Path:
        """Returns the place at which it is mounted. Without a layer it is read-only.

        The folders in `skip` are not looked at, and may be left empty.
        With `whole`, all of it must be writable, and in one piece.
        """
        at = self.new_folder()
        if not whole:
            self._show(real, at, layer, skip)
        elif inside := next((place for place in self._kinds if real in place.parents), None):
            cause = f"{show_path(str(inside))} is a mount inside it"
            remedy = "Unmount that, or name with --in the folders beside it that the command is to change."
            self._overlay(real, self._copy(real, f"{cause}. {remedy}"), at, layer)
        else:
            try:
                self._overlay(real, real, at, layer)
            except SentinelError as error:
                self._overlay(real, self._copy(real, error.message), at, layer)
        return at

    def show_file(self, real: Path) -> Path:
        (at := self.new_folder() / "file").touch()
        bind_read_only(real, at)
        return at

    def _show(self, real: Path, at: Path, layer: Layer | None, skip: Collection[Path]) -> None:
        if real not in self._holders and real.is_dir():
            return self._overlay(real, real, at, layer)
        # The kernel refuses a folder with a mount inside. Its entries stand in for it, each shown by itself.
        stand_in, pieces = self.new_folder(), []
        entries = _entries(real, skip)
        for entry in [each for each in skip if each.parent == real != each and (each in self._kinds or each.is_dir())]:
            (stand_in / entry.name).mkdir()
            pieces += [entry] * bool(layer)
        if real.stat().st_mode & stat.S_ISVTX:  # such as /tmp, where there may be thousands
            entries = [(entry, info) for entry, info in entries if info.st_uid == os.geteuid()][:_MOST_TEMPORARY]
        for entry, info in entries:
            with suppress(OSError):
                if self._stand_in(entry, info, stand_in / entry.name):
                    pieces.append(entry)
        self._overlay(real, stand_in, at, layer)
        for piece in pieces:
            try:
                self._show_piece(piece, at / piece.name, layer, skip)
            except (OSError, SentinelError):  # it stays empty, and must not be taken for being so
                with suppress(OSError):
                    bind_read_only(stand_in / piece.name, at / piece.name)
        return None

    def _show_piece(self, real: Path, at: Path, layer: Layer | None, skip: Collection[Path]) -> None:
        if real in skip:
            raise SentinelError("it is not to be looked at")
        if not real.is_dir():
            if not (layer and os.path.lexists(f"{layer.upper}{real}")):
                bind_read_only(real, at)
        elif not layer or layer.make_folder(real):
            self._show(real, at, layer, skip)

    def _stand_in(self, real: Path, info: os.stat_result, copy: Path) -> bool:
        """Returns whether the copy is still empty, and is to be filled."""
        if stat.S_ISDIR(info.st_mode):
            copy.mkdir(stat.S_IMODE(info.st_mode))
        elif stat.S_ISREG(info.st_mode) and (info.st_size > _LARGEST_COPIED_FILE or not os.access(real, os.W_OK)):
            copy.touch()
        else:
            if real not in self._hidden and (stat.S_ISREG(info.st_mode) or stat.S_ISLNK(info.st_mode)):
                shutil.copy2(real, copy, follow_symlinks=False)
            return False
        return real not in self._hidden

    def _copy(self, real: Path, why: str) -> Path:
        """In memory, for a folder that no overlay takes as it is."""
        found = list(itertools.islice(self._walk(real), _MOST_COPIED_ENTRIES + 1))
        if len(found) > _MOST_COPIED_ENTRIES or sum(info.st_size for _, info in found) > _MOST_COPIED_BYTES:
            raise SentinelError(f"{show_path(str(real))} is too large to be drafted as a copy, and {why}")
        top = self.new_folder()
        for entry, info in found:
            if stat.S_ISDIR(info.st_mode):
                (top / entry.relative_to(real)).mkdir()
            elif stat.S_ISLNK(info.st_mode) or (stat.S_ISREG(info.st_mode) and os.access(entry, os.R_OK)):
                shutil.copy2(entry, top / entry.relative_to(real), follow_symlinks=False)
        for entry, info in found:
            if stat.S_ISDIR(info.st_mode):
                _copy_attributes(entry, top / entry.relative_to(real))
        return top

    def _walk(self, folder: Path) -> Iterator[tuple[Path, os.stat_result]]:
        for entry, info in _entries(folder):
            if entry not in self._hidden:
                yield entry, info
                if stat.S_ISDIR(info.st_mode):
                    yield from self._walk(entry)

    def _overlay(self, real: Path, lower: Path, at: Path, layer: Layer | None) -> None:
        upper = None
        if layer and (changes := layer.make_folder(real)):
            (work := layer.folder / "work" / os.urandom(8).hex()).mkdir(parents=True)
            upper = changes, work
        masks = self._masks(real) or [self._nothing] * (not upper)  # an overlay needs two layers
        try:
            namespaces.mount_overlay(at, [*masks, lower], upper, volatile=bool(layer and layer.volatile))
        except OSError as error:
            kind = next(self._kinds[each] for each in (real, *real.parents) if each in self._kinds)
            if layer or kind not in _WITHOUT_SOCKETS or any(map(os.listdir, masks)):
                raise SentinelError(
                    f"no overlay can be laid over {show_path(str(real))}, which is on {kind} ({error.strerror}). "
                    "Work on a copy of it on a local Linux filesystem."
                ) from None
            bind_read_only(real, at)

    def _masks(self, real: Path) -> list[Path]:
        """Layers that hide by name, so also what is made or replaced later: stand-ins, above whiteouts."""
        inside = sorted(path for path in self._hidden if str(path).startswith(f"{real}/".replace("//", "/")))
        if not inside:
            return []
        stand_ins, whiteouts = self.new_folder(), self.new_folder()
        for path in inside:
            if not self._hidden.keys().isdisjoint(path.parents[: len(path.parts) - len(real.parts) - 1]):
                continue
            while not os.path.lexists(path.parent):
                path = path.parent
            name = path.relative_to(real)
            for top in (stand_ins, whiteouts):
                (top / name.parent).mkdir(parents=True, exist_ok=True)
            with suppress(FileExistsError):
                os.mknod(whiteouts / name, stat.S_IFCHR)
            if self._hidden.get(path) and os.path.exists(path):
                (stand_ins / name).mkdir(0o700) if path.is_dir() else (stand_ins / name).touch(0o600)
        for folder, _, _ in os.walk(stand_ins):
            _copy_attributes(real / Path(folder).relative_to(stand_ins), Path(folder))
        return [stand_ins, whiteouts]


def bind_read_only(real: Path, at: Path) -> None:
    namespaces.bind(real, at)
    namespaces.make_read_only(at)


def _entries(folder: Path, skip: Collection[Path] = ()) -> list[tuple[Path, os.stat_result]]:
    """The latest changed first."""
    found = []
    with suppress(OSError):
        for entry in set(folder.iterdir()).difference(skip):
            with suppress(OSError):
                found.append((entry, entry.lstat()))
    return sorted(found, key=lambda each: -each[1].st_mtime_ns)


def _copy_attributes(real: Path, copy: Path) -> None:
    with suppress(OSError):
        info = real.stat()
        copy.chmod(stat.S_IMODE(info.st_mode))
        os.utime(copy, ns=(info.st_atime_ns, info.st_mtime_ns))
        for name in os.listxattr(real):
            if not name.startswith("user.overlay."):
                os.setxattr(copy, name, os.getxattr(real, name))
