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
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.messages import Confinement
from sentinel.protocol.text import show_path
from sentinel_client.sandbox import abstract_sockets, advice, assembly, masks, namespaces, programs, refreshing
from sentinel_client.sandbox.claw_home import ClawHome
from sentinel_client.sandbox.claw_mounts import ClawMounts
from sentinel_client.sandbox.hiding import patterns_among
from sentinel_client.sandbox.layout import DEV, KERNEL_FOLDERS, OVERLAID, PRIVATE_TMP, REAL, ROOT, Kind, Layout, within
from sentinel_client.sandbox.overlays import Layer, Overlays, Plan, bind_read_only, overlays_in
from sentinel_client.sandbox.ownership import foreign_folders
from sentinel_client.sandbox.setup import Command, Storage
from sentinel_client.sdk import blocking

_SPARE = "/dev/.spare"
_HARMLESS_VARIABLES = ("USER", "LOGNAME", "LANG", "LANGUAGE", "TERM", "TZ", "NO_COLOR", "PYTHONUTF8")
# They name sockets that are out of reach, and a program that finds them set would wait or fail.
DESKTOP_VARIABLES = (
    "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS", "SESSION_MANAGER", "SSH_AUTH_SOCK",
    "SSH_AGENT_PID", "GPG_AGENT_INFO", "GPG_TTY", "TMUX", "TMUX_PANE", "STY", "NOTIFY_SOCKET",
)  # fmt: skip


class View:
    """The mounts, variables and socket of one sandbox. Without `storage`, they are those of `sentinel run`.

    Make it in a process that lives as long as the sandbox, because the daemon keeps the socket only for that long.
    """

    def __init__(self, places: Locations, confinement: Confinement, command: Command, storage: Storage | None) -> None:
        if command.network:
            abstract_sockets.refuse_open_desktop(abstract_sockets.landlock_version())
        self._places, self._command, self._storage = places, command, storage
        with _giving_the_cause():
            if storage:
                drafted = [*storage.folders, *storage.overlaid, *storage.copies]
                layout = Layout(places, confinement, command, drafted, copied=storage.copies, lasting=storage.lasting)
            else:
                layout = Layout(places, confinement, command, None)
        self._layout = layout
        self._stage = layout.socket_folder / "stage"
        self._overlays = Overlays(self._stage, layout.table, layout.masks, {*layout.folders, layout.home, layout.cwd})
        self._layer = Layer(storage.folder) if storage else None
        self._claw = ClawHome(places, command.claw_id) if Kind.CLAWS_OWN in layout.parts.values() else None
        self._joined: list[int] = []  # the namespaces of another run of the Claw
        self._plans: dict[Path, Plan] = {}
        self._claw_mounts: ClawMounts | None = None
        self._placeholders: list[Path] = []
        self._ssh_settings = [file for file in programs.ssh_settings() if layout.kind_at(file) is Kind.READ_ONLY]

        # The socket must tell nothing that the tree does not show.
        limits = {"hidden": sorted(map(str, layout.hidden_paths()))}
        if not storage:
            limits["readable"] = [str(path) for path, kind in layout.parts.items() if kind is Kind.READ_ONLY]
        elif storage.copies and (confinement["hide"] or patterns_among(command.hide)):
            limits["readable"] = []  # a sync keeps later matches out of a copy, and the socket cannot know of those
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
        """The arguments with which bubblewrap makes the tree its root."""
        root = self._stage / "root"
        arguments = ["--bind", str(root), "/", "--proc", "/proc", "--dev", "/dev", "--tmpfs", "/dev/shm"]
        if self._storage:
            arguments += ["--ro-bind-try", "/sys", "/sys"]
        for path, kind in sorted(self._layout.parts.items()):
            if DEV in path.parents and kind is not Kind.EMPTY:  # the new /dev has covered it
                arguments += ["--bind", f"{root}{path}", str(path)]
        if self._storage and os.geteuid():
            # A nested sandbox gets a /proc only if one is mounted with nothing covered. It need not be within reach.
            arguments += ["--proc", f"{_SPARE}/proc", "--tmpfs", _SPARE, "--remount-ro", _SPARE]
        arguments += ["--remount-ro", "/dev"]
        if os.path.exists("/proc/keys"):  # it lists the names of your keys
            arguments += ["--ro-bind", "/dev/null", "/proc/keys"]
        if os.geteuid() == 0 or not self._storage:  # root could change the kernel's settings through /proc
            arguments += ["--remount-ro", "/proc"]
        return [*arguments, "--chdir", str(self._layout.cwd)]

    def advice(self, output: str) -> str | None:
        """The remedy for a command that has failed, if the view was the cause. `output` is what it printed last."""
        return "\n".join(advice.advice(self._layout, self._command.argv, output)) or None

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
        if self._claw and self._claw_mounts and self._storage:
            self._claw.announce(pid, self._storage.folder, self._claw_mounts.covered)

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
        self._layer.clear_work()
        (self._storage.folder / "tmp").mkdir(0o700, exist_ok=True)
        for path, kind in sorted(self._layout.parts.items())[1:]:
            holder = self._layout.part_at(path.parent)
            if holder in self._storage.copies:
                is_folder = kind in (Kind.CLOSED_FOLDER, Kind.SCRATCH, Kind.SOCKET) or (kind in REAL and path.is_dir())
                copy, name = self._storage.copies[holder], path.relative_to(holder)
                self._placeholders += assembly.make_placeholder(copy, name, is_folder=is_folder)

    def _plan(self) -> None:
        layout = self._layout
        for path, kind in layout.parts.items():
            if kind is Kind.DRAFTED:
                self._plans[path] = self._overlays.plan(path, self._layer, layout.parts)
            elif kind is Kind.READ_ONLY and path.is_dir():
                self._plans[path] = self._overlays.plan(path, None, layout.parts)
        if self._layer:
            if self._claw:
                self._claw_mounts = ClawMounts(
                    self._claw, layout, self._overlays, self._layer, joins=bool(self._joined)
                )
            self._copy_up_foreign_folders(self._layer)

    def _copy_up_foreign_folders(self, draft: Layer) -> None:
        """The search is bounded, so it also starts from each path that the command line names."""
        layout = self._layout
        mentioned = advice.paths_in(self._command.argv[1:], layout).difference(layout.parts)
        places = dict.fromkeys([*sorted(layout.folders), layout.home, layout.cwd, *sorted(mentioned)])
        tops = [path for path in places if layout.kind_at(path) in OVERLAID]
        skip = {*map(str, layout.masks), *(str(path) for path, kind in layout.parts.items() if kind not in OVERLAID)}
        for folder in sorted(foreign_folders(tops, skip)):
            kind = layout.kind_at(folder)
            with suppress(FileNotFoundError):  # it has been removed meanwhile
                if kind is Kind.DRAFTED:
                    draft.make_folder(folder)
                elif kind is Kind.CLAWS_OWN and self._claw and not self._joined:
                    self._claw.layers[layout.part_at(folder)].make_folder(folder)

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

        layout = self._layout
        sources = self._claw_mounts.mount() if self._claw_mounts else {}
        for path in layout.parts.keys() - sources.keys():
            try:
                sources[path] = self._source(path, layout.parts[path])
            except SentinelError:
                if path not in layout.optional:
                    raise
        for file in self._ssh_settings:
            sources[file] = self._read_only(Path(shutil.copy(file, self._overlays.new_folder())))
        root = self._stage / "root"
        assembly.assemble(root, layout, sources, self._overlays.new_folder())
        if not self._storage:
            self._keep_fresh(root)
        abstract_sockets.close()

    def _source(self, path: Path, kind: Kind) -> Path:
        """What is to be mounted at a part's place."""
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

    def _keep_fresh(self, root: Path) -> None:
        """Under `run`, make the roots show your changes and those of the Claw's own plans."""
        layout = self._layout
        folders = [path for path in layout.named if path.is_dir()]
        overlays = overlays_in([root / layout.part_at(folder).relative_to(ROOT) for folder in folders])
        mask_layers = {real: made for real, made in self._overlays.mask_layers.items() if within(real, folders)}

        def refresh() -> None:
            for real, made in mask_layers.items():
                with suppress(OSError):
                    masks.update_layers(made, real)
            for overlay in overlays:
                with suppress(OSError):
                    namespaces.refresh(overlay)

        refreshing.start(refresh, folders, {*layout.masks, *layout.remote, *KERNEL_FOLDERS}, layout.socket_folder)


@contextmanager
def _giving_the_cause() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        cause = f"{show_path(str(error.filename))}: {error.strerror}" if error.filename else error.strerror
        raise SentinelError(f"nothing was run, because the sandbox could not be made: {cause}") from None
