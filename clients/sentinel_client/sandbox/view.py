"""The tree of files that a confined command sees, built from its layout.

view = View(places, confinement, command, storage)
with view.starting():
    pid = ...  # a child calls view.mount(), and becomes bubblewrap with view.arguments()
    view.started(pid)
...
view.close()
"""

import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sentinel.protocol.encryption import is_encrypted
from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.messages import Confinement
from sentinel.protocol.mounts import mount_table
from sentinel.protocol.text import listed, show_path
from sentinel_client.sandbox import abstract_sockets, assembly, hiding, namespaces, programs, refreshing
from sentinel_client.sandbox.claw_home import ClawHome
from sentinel_client.sandbox.layout import CLOSED, DEV, KERNEL_FOLDERS, PRIVATE_TMP, REAL, ROOT, Kind, Layout, within
from sentinel_client.sandbox.overlays import Layer, Overlays, Plan, bind_read_only
from sentinel_client.sandbox.ownership import foreign_folders
from sentinel_client.sandbox.setup import Command, Storage
from sentinel_client.sdk import blocking

_HARMLESS_VARIABLES = ("USER", "LOGNAME", "LANG", "LANGUAGE", "TERM", "TZ", "NO_COLOR", "PYTHONUTF8")
# They name sockets that are out of reach, and a program that finds them set would wait or fail.
DESKTOP_VARIABLES = (
    "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS", "SESSION_MANAGER", "SSH_AUTH_SOCK",
    "SSH_AGENT_PID", "GPG_AGENT_INFO", "GPG_TTY", "TMUX", "TMUX_PANE", "STY", "NOTIFY_SOCKET",
)  # fmt: skip


class View:
    """Without `storage` it is that of `sentinel run`. Make it in a process that lives as long as the sandbox."""

    def __init__(self, places: Locations, confinement: Confinement, command: Command, storage: Storage | None) -> None:
        if command.network:
            abstract_sockets.refuse_open_desktop(abstract_sockets.landlock_version())
        self._places, self._command, self._storage = places, command, storage
        with _giving_the_cause():
            if storage:
                drafted = [*storage.overlaid, *storage.copies]
                layout = Layout(places, confinement, command, drafted, copied=storage.copies, lasting=storage.lasting)
            else:
                layout = Layout(places, confinement, command, None)
        self._layout = layout
        self._stage = layout.socket_folder / "stage"
        self._overlays = Overlays(self._stage, layout.table, layout.masks, {*layout.folders, layout.home, layout.cwd})
        self._layer = Layer(storage.folder) if storage else None
        self._claw = ClawHome(places, command.claw_id) if Kind.LASTING in layout.parts.values() else None
        self._joined: list[int] = []  # the namespaces of another run of the Claw
        self._plans: dict[Path, Plan] = {}
        self._drafted_home: Plan | None = None  # serves the entries of a LASTING home that are the draft's
        self._covered: list[str] = []  # those entries
        self._placeholders: list[Path] = []
        self._ssh_settings = [file for file in programs.ssh_settings() if layout.kind_at(file) is Kind.READ_ONLY]

        # The socket must tell nothing that the tree does not show.
        limits = {"hidden": sorted(map(str, layout.hidden_paths()))}
        if not storage:
            limits["readable"] = [str(path) for path, kind in layout.parts.items() if kind is Kind.READ_ONLY]
        confined: Confinement = blocking.call(places.approver_socket, "claw.confine", claw_id=command.claw_id, **limits)
        self._socket_source = Path(confined["socket_folder"])

    def environment(self) -> dict[str, str]:
        layout = self._layout
        if self._storage:
            variables = {name: value for name, value in os.environ.items() if name not in DESKTOP_VARIABLES}
            variables["SENTINEL_DRAFT"] = self._storage.name
            # A drafted folder may be a mount, and its repository may lie above it.
            variables["GIT_DISCOVERY_ACROSS_FILESYSTEM"] = "1"
        else:
            kept = [name for name in os.environ if name in _HARMLESS_VARIABLES or name.startswith("LC_")]
            variables = {name: os.environ[name] for name in kept} | {"HOME": str(Path.home())}
        return variables | {
            "PATH": os.pathsep.join(dict.fromkeys([*os.get_exec_path(), str(programs.commands_folder())])),
            "TMPDIR": "/tmp" if layout.kind_at(layout.tmp) is Kind.SCRATCH else str(PRIVATE_TMP),
            "STARLIGHT_HOME": str(self._places.home),
            "SENTINEL_CLAW": self._command.claw_id,
        }

    def arguments(self) -> list[str]:
        """For bubblewrap."""
        root = self._stage / "root"
        arguments = ["--bind", str(root), "/", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/dev/shm"]
        if self._storage:
            arguments += ["--ro-bind-try", "/sys", "/sys"]
        for path, kind in sorted(self._layout.parts.items()):
            if DEV in path.parents and kind is not Kind.EMPTY:  # the new /dev has covered it
                arguments += ["--bind", f"{root}{path}", str(path)]
        arguments += ["--remount-ro", "/dev"]
        # Root could change the kernel's settings through /proc. Anybody else needs it writable to nest a sandbox.
        if os.geteuid() == 0 or not self._storage:
            arguments += ["--remount-ro", "/proc"]
        return [*arguments, "--chdir", str(self._layout.cwd)]

    def advice(self) -> str | None:
        """For a command that has failed: the remedy, if its command line names something that was closed to it."""
        closed = [path for path, kind in self._layout.parts.items() if kind in CLOSED]
        asked = hiding.named_by_option(self._command.hide)
        paths = hiding.mentioned(self._command.argv, [path for path in closed if path not in asked])
        if not paths:
            return None
        names = listed([str(path) for path in paths], 3, show_path)
        return f"Hidden from the command: {names}. --read PATH shows what it may read there."

    @contextmanager
    def starting(self) -> Iterator[None]:
        """Do all that must be done outside the namespaces. Call `started` before the block ends."""
        with ExitStack() as cleanup:
            with _giving_the_cause():
                if self._claw:
                    self._joined = cleanup.enter_context(self._claw.starting())
                self._stage.mkdir(exist_ok=True)
                self._prepare_draft()
                self._plan()
            try:
                yield
            except SentinelError as error:
                storage = self._storage
                if storage and "no overlay" in error.message and (cause := namespaces.overlay_problem(storage.folder)):
                    raise SentinelError(f"nothing was run. {cause}") from None
                raise

    def started(self, pid: int) -> None:
        if self._claw and self._storage:
            self._claw.announce(pid, self._storage.folder, self._covered)

    def close(self) -> None:
        """Call it once no process of the sandbox is left."""
        for placeholder in reversed(self._placeholders):
            with suppress(OSError):
                assembly.remove_placeholder(placeholder)
        if self._layer:
            self._layer.remove_unused_folders()
        if self._claw:
            self._claw.leave()

    def _prepare_draft(self) -> None:
        if not (self._storage and self._layer):
            return
        try:
            # Without xattrs an overlay mounts, but cannot record that a folder was made anew.
            os.setxattr(self._storage.folder, "user.sentinel", b"")
        except OSError:
            raise SentinelError(f"nothing was run. {namespaces.overlay_problem(self._storage.folder)}") from None
        self._layer.clear_work()
        (self._storage.folder / "tmp").mkdir(0o700, exist_ok=True)
        for path, kind in sorted(self._layout.parts.items())[1:]:
            holder = self._layout.part_at(path.parent)
            if holder in self._storage.copies:
                is_folder = kind in (Kind.CLOSED_FOLDER, Kind.SCRATCH, Kind.SOCKET) or (kind in REAL and path.is_dir())
                copy, name = self._storage.copies[holder], path.relative_to(holder)
                self._placeholders += assembly.make_placeholder(copy, name, is_folder=is_folder)

    def _plan(self) -> None:
        layout, layers = self._layout, dict[Path, Layer]()
        skip = {*layout.parts, *KERNEL_FOLDERS}
        for path, kind in layout.parts.items():
            if kind is Kind.DRAFTED and self._layer:
                layers[path] = self._layer
            elif kind is Kind.LASTING and self._claw and not self._joined:
                layers[path] = self._claw.layers[path]
        if layout.home in layers and is_encrypted(layout.home) and not is_encrypted(layers[layout.home].folder):
            del layers[layout.home]  # what was written there would be kept in the clear
            layout.parts[layout.home] = Kind.READ_ONLY

        for path, kind in layout.parts.items():
            if kind is Kind.LASTING and path in layers:  # later runs share it, and may have other parts
                self._plans[path] = self._overlays.plan(path, layers[path], {*layout.remote, layout.home})
            elif kind is Kind.DRAFTED or (kind is Kind.READ_ONLY and path.is_dir()):
                self._plans[path] = self._overlays.plan(path, layers.get(path), skip)
        if layout.parts.get(layout.home) is Kind.LASTING and self._claw and self._layer:
            self._drafted_home = self._overlays.plan(layout.home, self._layer, skip)
            self._covered = self._drafts_entries(Path(f"{self._layer.upper}{layout.home}"))

        if self._storage and self._layer:
            tops = [folder for folder in (*self._storage.overlaid, layout.home) if layout.kind_at(folder) in REAL]
            others = {str(path) for path in (*layout.masks, *layout.parts) if path not in tops}
            for folder in foreign_folders(tops, others):
                if layout.kind_at(folder) is Kind.DRAFTED:
                    self._layer.make_folder(folder)
                elif layer := layers.get(layout.part_at(folder)):
                    layer.make_folder(folder)

    def _drafts_entries(self, upper: Path) -> list[str]:
        """The names at the top of a LASTING home that are mounted from the draft: folders, and files that it has."""
        layout = self._layout
        with os.scandir(layout.home) as entries:
            names = {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
        with suppress(FileNotFoundError), os.scandir(upper) as entries:
            for entry in entries:
                names[entry.name] = entry.is_dir(follow_symlinks=False) or entry.is_file(follow_symlinks=False)
        taken = {*layout.parts, *layout.masks}
        mountable = [name for name, is_mountable in names.items() if is_mountable and not name.startswith(".")]
        return [name for name in mountable if layout.home / name not in taken]

    def mount(self) -> None:
        """Enter the namespaces and build the tree. Call it in the process that then becomes bubblewrap."""
        try:
            namespaces.enter(self._joined)
        except OSError as error:
            cause = "this Claw's other run cannot be joined" if self._joined else namespaces.user_namespace_remedy()
            raise SentinelError(f"the sandbox could not be made ({error.strerror}).\n{cause}") from None
        if self._joined:
            namespaces.unmount(self._stage)
        namespaces.mount_memory(self._stage)

        layout, sources = self._layout, dict[Path, Path]()
        for path, kind in layout.parts.items():
            try:
                sources[path] = self._source(path, kind)
            except SentinelError:
                if path not in layout.optional:
                    raise
        for file in self._ssh_settings:
            sources[file] = self._read_only(Path(shutil.copy(file, self._overlays.new_folder())))
        if self._drafted_home:
            sources |= self._cover_home(self._overlays.mount(self._drafted_home), sources[layout.home])
        root = self._stage / "root"
        assembly.assemble(root, layout, sources, self._overlays.new_folder())
        if not self._storage:
            self._keep_fresh(root)
        abstract_sockets.close()

    def _source(self, path: Path, kind: Kind) -> Path:
        """What is to be mounted at a part's place."""
        if kind is Kind.LASTING:
            return self._lasting(path)
        if path in self._plans:
            return self._overlays.mount(self._plans[path])
        if kind is Kind.COPIED and self._storage:
            return self._storage.copies[path]
        if kind is Kind.TEMPORARY and self._storage:
            return self._storage.folder / "tmp"
        if kind is Kind.READ_ONLY:
            return self._read_only(path)
        if kind is Kind.SUPPLIED:
            return self._read_only(self._layout.supplied[path])
        if kind is Kind.SOCKET:
            return self._read_only(self._socket_source)
        folder = self._overlays.new_folder()
        if kind is Kind.SCRATCH:
            folder.chmod(0o700)
        if kind in (Kind.CLOSED_FILE, Kind.WRITE_ONLY):
            (folder / "file").touch(0o200 if kind is Kind.WRITE_ONLY else 0)
            return folder / "file"
        return folder

    def _read_only(self, real: Path) -> Path:
        at = self._overlays.new_folder()
        if not real.is_dir():
            at /= "file"
            at.touch()
        bind_read_only(real, at)
        return at

    def _lasting(self, path: Path) -> Path:
        """One layer must not be mounted twice, so the first run leaves its mount where the later ones find it."""
        assert self._claw
        at = self._claw.layers[path].folder / "mounted"
        if self._joined:
            if str(at) not in mount_table():
                raise SentinelError(f"this Claw's other run drafts {show_path(str(path))}. Wait until that has ended.")
            for overlay in _overlays_in([at]):
                namespaces.refresh(overlay)
        else:
            at.mkdir(parents=True, exist_ok=True)
            namespaces.bind(self._overlays.mount(self._plans[path]), at)
        return at

    def _cover_home(self, drafted: Path, shared: Path) -> dict[Path, Path]:
        """Make the top of a LASTING home agree with the draft. Returns the entries that are mounted from there."""
        assert self._layer
        home, names = self._layout.home, list(self._covered)
        for name in {*os.listdir(drafted), *os.listdir(shared)}.difference(names):
            if name.startswith(".") or home / name in self._layout.parts or home / name in self._layout.masks:
                continue
            ours, theirs = _version(drafted / name), _version(shared / name)
            if ours == theirs:
                continue
            if os.path.lexists(f"{self._layer.upper}{home}/{name}"):  # the draft has deleted it, or made it a link
                with suppress(OSError):
                    (shared / name).unlink(missing_ok=True)
                    (shared / name).symlink_to(os.readlink(drafted / name))
            elif self._joined and ours and theirs and ours[0] == theirs[0] == stat.S_IFREG:
                names.append(name)  # the other run has changed it, or keeps an older version open
        return {home / name: drafted / name for name in names if os.path.lexists(drafted / name)}

    def _keep_fresh(self, root: Path) -> None:
        layout = self._layout
        folders = [path for path in layout.named if path.is_dir()]
        overlays = _overlays_in([root / layout.part_at(folder).relative_to(ROOT) for folder in folders])
        skip = {*layout.masks, *layout.remote, *KERNEL_FOLDERS}
        refreshing.start(overlays, folders, skip, layout.socket_folder)


@contextmanager
def _giving_the_cause() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"{show_path(str(error.filename))}: {error.strerror}" if error.filename else error.strerror
        raise SentinelError(f"nothing was run, because the sandbox could not be made: {cause}") from None


def _overlays_in(folders: list[Path]) -> list[str]:
    table = mount_table()
    return [point for point, mount in table.items() if mount.kind == "overlay" and within(Path(point), folders)]


def _version(path: Path) -> tuple[int, ...] | None:
    try:
        info = path.lstat()
    except OSError:
        return None
    return stat.S_IFMT(info.st_mode), info.st_mode, info.st_size, info.st_mtime_ns
