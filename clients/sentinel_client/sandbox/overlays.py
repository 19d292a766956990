"""Showing a folder through overlays.

Nothing that is done through an overlay reaches the folder, and a socket or FIFO in it leads nowhere. So a folder
need not be searched before it is shown, however large it is.

The work has two steps. `Overlays.plan` runs outside the user namespace, because only there can an ACL or a group that
names somebody else be copied. `Overlays.mount` runs inside it.
"""

import itertools
import os
import shutil
import stat
import tempfile
from collections.abc import Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.mounts import Mount, mount_of, mount_table
from sentinel.protocol.text import show_path
from sentinel_client.sandbox import masks, namespaces
from sentinel_client.sandbox.bubblewrap import supervision_problem
from sentinel_client.sandbox.masks import Mask, Masks, make_blank
from sentinel_client.sandbox.removing import remove_tree

_WITHOUT_SOCKETS = ("vfat", "exfat", "msdos", "iso9660", "udf")
_KNOWN_TO_SERVE = ("ext2", "ext3", "ext4", "xfs", "btrfs", "tmpfs")
# Limits for a split folder such as /tmp, which may be vast. Each entry costs a mount, and an overlay costs the most.
_MOST_WRITABLE, _MOST_SHOWN = 500, 5_000
_LARGEST_COPIED_FILE = 1 << 20
_ACLS = ("system.posix_acl_access", "system.posix_acl_default")


class Layer:
    """Where overlays keep their changes. Each change lies at its own absolute path, below `upper`."""

    def __init__(self, folder: Path, volatile: bool = True) -> None:
        self.folder = folder
        self.upper = f"{folder}/upper"
        self.volatile = volatile  # nothing is synced, not even when a program asks for it
        self._made: dict[str, object] = {}

    def make_folder(self, real: Path) -> Path | None:
        """Copy a folder up, without its entries. Returns None if the layer has replaced it, or one above it.

        Call this outside the user namespace.
        """
        os.makedirs(self.upper, 0o700, exist_ok=True)
        for each in [*reversed(real.parents), real][1:]:
            copy = f"{self.upper}{each}"
            if not os.path.lexists(copy):
                parent = os.stat(os.path.dirname(copy))
                _copy_folder(each, copy)
                os.utime(os.path.dirname(copy), ns=(parent.st_atime_ns, parent.st_mtime_ns))
                self._made[copy] = _attributes(copy)
            elif os.path.islink(copy) or not os.path.isdir(copy) or is_opaque(copy):
                return None
        return Path(f"{self.upper}{real}")

    def remove_unused_folders(self) -> None:
        """Remove the folders from `make_folder` that are unchanged. They would hide later changes to the real ones."""
        unchanged = []
        for copy, attributes in self._made.items():
            with suppress(OSError):
                if os.path.realpath(copy) == copy and _attributes(copy) == attributes:
                    unchanged.append(copy)
        for copy in sorted(unchanged, reverse=True):
            with suppress(OSError):  # it holds a change
                parent = os.stat(os.path.dirname(copy))
                os.rmdir(copy)
                os.utime(os.path.dirname(copy), ns=(parent.st_atime_ns, parent.st_mtime_ns))

    def clear_work(self) -> None:
        """Remove the work folders of earlier overlays. None may be mounted."""
        remove_tree(self.folder / "work")


def is_opaque(folder: str) -> bool:
    """Whether a folder of a layer was made anew, so that nothing shows through it."""
    try:
        return os.getxattr(folder, "user.overlay.opaque", follow_symlinks=False) == b"y"
    except OSError:
        return False


def can_overlay(folder: Path) -> bool:
    """Whether one overlay can show all of a resolved folder. If not, it must be drafted as a copy."""
    table = mount_table()
    if supervision_problem() or any(point.startswith(f"{folder}/") for point in table):
        return False
    if mount_of(str(folder), table).kind in _KNOWN_TO_SERVE or not folder.is_dir():
        return True
    with tempfile.TemporaryDirectory() as scratch:

        def attempt() -> None:
            namespaces.enter()
            namespaces.mount_memory(scratch)
            namespaces.mount_overlay(scratch, [Path(scratch), folder], None, volatile=False)

        return namespaces.succeeds(attempt) or bool(namespaces.user_namespace_problem())


@dataclass
class Plan:
    """How one folder is shown. Without a layer it is read-only.

    The kernel lays no overlay over a folder that has a mount somewhere inside. Such a folder is `split`: a folder in
    memory stands in for it, and each of its entries is copied there or mounted by itself.
    """

    real: Path
    layer: Layer | None
    split: bool = False
    masks: dict[str, Mask] = field(default_factory=dict)
    folders: list["Plan"] = field(default_factory=list)
    copied: list[Path] = field(default_factory=list)  # links, and small files that can be written
    bound: list[Path] = field(default_factory=list)  # other files, read-only
    closed: list[Path] = field(default_factory=list)  # folders that cannot be entered
    skipped: dict[Path, Mask] = field(default_factory=dict)  # mount points for the caller


class Overlays:
    """Plans and mounts the overlays of one sandbox.

    `stage` is where a tmpfs will be mounted to hold them. It is an error if a folder in `wanted` cannot be made
    writable. Any other is then left read-only or closed.
    """

    def __init__(
        self, stage: Path, table: Mapping[str, Mount], hidden: Mapping[Path, Mask], wanted: Collection[Path]
    ) -> None:
        self.mask_layers: dict[Path, Path] = {}  # of the first overlay of each real folder, for masks.update_layers
        self._stage = stage
        self._table = table
        self._masks = Masks(hidden)
        self._holders = {folder for point in table for folder in Path(point).parents}
        self._wanted = {each for path in wanted for each in (path, *path.parents)}
        self._numbers = itertools.count()

    def new_folder(self) -> Path:
        folder = self._stage / str(next(self._numbers))
        folder.mkdir()
        folder.chmod(0o755)
        return folder

    def plan(self, real: Path, layer: Layer | None, skip: Collection[Path]) -> Plan:
        """Decide how a folder is shown. The paths in `skip` are not looked at, and the caller must mount over them."""
        if layer and not layer.make_folder(real):
            layer = None
        plan = Plan(real, layer, split=real in self._holders)
        if plan.split:
            self._plan_entries(plan, skip)
            covered = [*plan.closed, *plan.skipped, *(folder.real for folder in plan.folders)]
            plan.masks = self._masks.inside(real, {*self._table, *map(str, covered)})
            return plan
        plan.masks = self._masks.inside(real, set(map(str, skip)))
        if layer:
            # A copy-up would take these folders from a layer of masks, which can hold no ACL and no other group.
            for folder in sorted({each for path in plan.masks for each in masks.folders_between(real, path)}):
                with suppress(OSError):
                    if os.stat(folder).st_gid != os.getegid() or _xattrs(folder):
                        layer.make_folder(Path(folder))
        return plan

    def _plan_entries(self, plan: Plan, skip: Collection[Path]) -> None:
        entries = {}
        with suppress(OSError):
            for entry in plan.real.iterdir():
                if entry in skip and entry not in self._masks:
                    plan.skipped[entry] = Mask.FOLDER if str(entry) in self._table or entry.is_dir() else Mask.FILE
                elif entry not in self._masks:
                    with suppress(OSError):
                        entries[entry] = entry.lstat()
        first = set(self._wanted)
        if plan.layer:
            first.update(plan.real / name for name in os.listdir(f"{plan.layer.upper}{plan.real}"))
        order = sorted(entries, key=lambda entry: (entry not in first, -entries[entry].st_mtime_ns))
        is_limited = bool(plan.real.stat().st_mode & stat.S_ISVTX)
        for number, entry in enumerate(order[:_MOST_SHOWN] if is_limited else order):
            info, is_old = entries[entry], is_limited and number >= _MOST_WRITABLE
            if stat.S_ISLNK(info.st_mode):
                plan.copied.append(entry)
            elif stat.S_ISDIR(info.st_mode):
                if is_old or not os.access(entry, os.X_OK):
                    plan.closed.append(entry)
                else:
                    with suppress(FileNotFoundError):
                        self._plan_folder(plan, entry, info, skip)
            elif stat.S_ISREG(info.st_mode):
                if plan.layer and not is_old and _can_be_copied(entry, info):
                    plan.copied.append(entry)
                else:
                    plan.bound.append(entry)

    def _plan_folder(self, plan: Plan, folder: Path, info: os.stat_result, skip: Collection[Path]) -> None:
        layer = plan.layer
        if folder not in self._wanted and info.st_uid != os.geteuid() and not os.access(folder, os.W_OK):
            layer = None  # in the layer it would be yours, and you could write in it
        if not layer or layer.make_folder(folder):  # otherwise the layer has its own entry there
            plan.folders.append(self.plan(folder, layer, skip))

    def mount(self, plan: Plan, at: Path | None = None) -> Path:
        """Mount a plan, by default in a new folder of the stage. Returns that place."""
        at = at or self.new_folder()
        if not plan.split:
            self._overlay(plan, plan.real, at)
            return at
        stand_in = self.new_folder()
        blanks = plan.skipped | dict.fromkeys(plan.bound, Mask.FILE)
        blanks |= dict.fromkeys([*plan.closed, *(each.real for each in plan.folders)], Mask.FOLDER)
        for entry, mask in blanks.items():
            make_blank(stand_in / entry.name, mask)
        for entry in plan.copied:
            with suppress(OSError):
                shutil.copy2(entry, stand_in / entry.name, follow_symlinks=False)
        self._overlay(plan, stand_in, at)
        # A bare blank could be moved or removed, and that would be proposed for the real entry.
        sources = {entry: entry for entry in plan.bound} | {entry: stand_in / entry.name for entry in plan.closed}
        for entry, source in sources.items():
            if not (plan.layer and os.path.lexists(f"{plan.layer.upper}{entry}")):
                with suppress(OSError):
                    bind_read_only(source, at / entry.name)
        for folder in plan.folders:
            try:
                self.mount(folder, at / folder.real.name)
            except (OSError, SentinelError):
                if folder.layer and folder.real in self._wanted:
                    raise
                with suppress(OSError):
                    bind_read_only(stand_in / folder.real.name, at / folder.real.name)
        return at

    def _overlay(self, plan: Plan, lower: Path, at: Path) -> None:
        real, layer, upper = plan.real, plan.layer, None
        if layer:
            work = layer.folder / "work" / os.urandom(8).hex()
            work.mkdir(parents=True)
            upper = Path(f"{layer.upper}{real}"), work
        mask_layers = self.new_folder()
        masks.make_layers(mask_layers, real, plan.masks)
        if plan.masks and not plan.split:
            self.mask_layers.setdefault(real, mask_layers)
        lowers = [*(mask_layers / name for name in masks.LAYERS), lower]
        try:
            namespaces.mount_overlay(at, lowers, upper, volatile=bool(layer and layer.volatile))
        except OSError as error:
            kind = mount_of(str(real), self._table).kind
            is_harmless = kind in _WITHOUT_SOCKETS and not any(map(os.path.lexists, plan.masks))
            if not is_harmless or (layer and real in self._wanted):
                raise SentinelError(
                    f"no overlay can be laid over {show_path(str(real))}, which is on {kind} ({error.strerror}). "
                    "Work on a copy of it on a local Linux filesystem."
                ) from None
            bind_read_only(real, at)
        if upper:
            _make_readable(upper[1])


def _make_readable(work: Path) -> None:
    """The kernel gives mode 000 to what it makes in a work folder, which would stop `du` and a backup."""
    for folder, folders, files in os.walk(work):
        for name in (*folders, *files):
            os.chmod(f"{folder}/{name}", 0o700)


def overlays_in(folders: Collection[Path]) -> list[str]:
    """The mount points of the overlays at or below these folders."""
    prefixes = tuple(f"{folder}/" for folder in folders)
    table = mount_table()
    return [point for point, mount in table.items() if mount.kind == "overlay" and f"{point}/".startswith(prefixes)]


def bind_read_only(real: Path, at: Path) -> None:
    namespaces.bind(real, at)
    namespaces.make_read_only(at)


def _can_be_copied(file: Path, info: os.stat_result) -> bool:
    """Whether a copy in memory can stand in for it. Such a copy would lose an ACL."""
    try:
        has_acl = _ACLS[0] in os.listxattr(file)
    except OSError:
        has_acl = False
    return info.st_size <= _LARGEST_COPIED_FILE and os.access(file, os.R_OK | os.W_OK) and not has_acl


def _copy_folder(real: Path, copy: str) -> None:
    """Make an empty folder with the same group, xattrs, ACLs, mode and times."""
    info, xattrs = real.stat(), _xattrs(real)
    os.mkdir(copy, 0o700)
    with suppress(OSError):  # we are no member of that group
        os.chown(copy, -1, info.st_gid)
    for name in _xattrs(copy):  # inherited from the folder above
        os.removexattr(copy, name)
    try:
        for name, value in xattrs.items():
            os.setxattr(copy, name, value)
        # Otherwise the kernel sets this at the first lookup, and `tar` finds that the folder changed as it was read.
        os.setxattr(copy, "user.overlay.impure", b"y")
    except OSError as error:
        os.rmdir(copy)
        cause = f"the ACL or the xattrs of {show_path(str(real))} cannot be kept in a draft ({error.strerror})"
        raise SentinelError(f"{cause}. Set STARLIGHT_HOME to a folder on the same filesystem.") from None
    os.chmod(copy, stat.S_IMODE(info.st_mode))
    os.utime(copy, ns=(info.st_atime_ns, info.st_mtime_ns))


def _xattrs(path: str | Path) -> dict[str, bytes]:
    """The ACLs and the user's xattrs, less an overlay's own."""
    found = {}
    with suppress(OSError):  # the filesystem has none
        for name in os.listxattr(path):
            if name in _ACLS or (name.startswith("user.") and not name.startswith("user.overlay.")):
                with suppress(PermissionError):  # the user's xattrs are as readable as the folder is
                    found[name] = os.getxattr(path, name)
    return found


def _attributes(folder: str) -> object:
    info = os.lstat(folder)
    return info.st_ino, info.st_mode, info.st_gid, info.st_mtime_ns, _xattrs(folder), is_opaque(folder)
