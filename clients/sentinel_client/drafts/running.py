"""Running a command on a draft."""

import fcntl
import os
import shlex
import struct
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.messages import Confinement
from sentinel.protocol.text import clip, show_path
from sentinel_client.drafts import renames
from sentinel_client.drafts.baseline import Baseline
from sentinel_client.drafts.elsewhere import Elsewhere
from sentinel_client.drafts.ownership import survey
from sentinel_client.drafts.store import Draft, now_ns, remove_tree
from sentinel_client.sandbox import entry, git, namespaces, programs, streams, supervisor
from sentinel_client.sandbox.launch import Sandbox, bubblewrap
from sentinel_client.sandbox.terminal import PrivateTerminal
from sentinel_client.sandbox.old_view import View

_GET_FLAGS, _ENCRYPTED = 0x8008_6601, 0x800
# They name sockets that are out of reach, and a program that finds them set would wait or fail.
_DESKTOP_VARIABLES = (
    "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS", "SESSION_MANAGER", "SSH_AUTH_SOCK",
    "SSH_AGENT_PID", "GPG_AGENT_INFO", "GPG_TTY", "TMUX", "TMUX_PANE", "STY", "NOTIFY_SOCKET",
)  # fmt: skip


@dataclass(frozen=True)
class Command:
    argv: Sequence[str]
    folders: Sequence[str]
    readable: Sequence[str]
    network: bool


def run(draft: Draft, command: Command, confinement: Confinement) -> tuple[int, str]:
    """The draft must be held. Returns the exit code, and what was written elsewhere in the home."""
    isolation, record = bubblewrap(command.network), draft.record
    folders = _outermost([*map(Path, record["folders"]), *_folders(command, confinement, draft)])
    view = View(draft.places, confinement, folders, command.readable, command.argv[0])
    tops = dict.fromkeys([*folders, *(Path(each).resolve() for each in command.folders)])
    found = survey(tops, set(map(str, {*view.absent, *view.hidden})))
    Baseline(draft).remember_folders(found.folders)
    if record["lasting"]:
        elsewhere = Elsewhere.of_claw(draft.places, record["claw_id"])
    else:
        elsewhere = Elsewhere(draft.folder / "elsewhere", lasting=False)

    def prepare() -> None:
        try:
            namespaces.enter(running)
        except OSError as error:
            cause = "this Claw's other run cannot be joined" if running else namespaces.user_namespace_remedy()
            raise SentinelError(f"the sandbox could not be made ({error.strerror}).\n{cause}") from None
        for folder in found.foreign_folders:
            draft.layer.make_folder(folder)
        view.mount(draft.layer, elsewhere.layers, joined=bool(running))
        entry.close_abstract_sockets()

    record["folders"] = list(map(str, folders))
    record["hidden"] = sorted({*record["hidden"], *(str(path) for path in view.hidden if _below(path, folders))})
    remove_tree(draft.folder / "work")
    _require_xattrs(draft)
    draft.note_command(clip(shlex.join(command.argv), 1000))
    began, inputs = now_ns(), streams.substitute_inputs(command.argv)
    with renames.log_of(draft).open("ab") as log, elsewhere.starting() as running:
        try:
            sandbox = Sandbox(
                [*isolation, "--as-pid-1", *view.arguments()],
                [supervisor.__file__, str(log.fileno()), str(found.foreign_files), *command.argv],
                _environment(draft),
                prepare,
                PrivateTerminal.if_wanted(),
                [log.fileno(), *inputs],
            )
        except SentinelError as error:
            record["commands"].pop()
            draft.save()
            cause = "no overlay" in error.message and namespaces.overlay_problem(draft.folder)
            raise (SentinelError(f"nothing was run. {cause}") if cause else error) from None
        elsewhere.announce(sandbox.process.pid)
    for start_feeding in inputs.values():
        start_feeding()
    code = sandbox.finish()
    elsewhere.leave()
    return code, elsewhere.written_at_home(began)


def _folders(command: Command, confinement: Confinement, draft: Draft) -> list[Path]:
    """Those that were named, and their repositories, without which a commit could not land."""
    roots = [Path(root).resolve() for root in ["/"] * (confinement["roots"] is None) + (confinement["roots"] or [])]
    folders = [Path(folder).resolve() for folder in command.folders]
    for folder in folders:
        if not folder.name:
            raise SentinelError("nothing was run: / cannot be drafted. Name with --in the folders that are to change.")
        if _is_encrypted(folder) and not _is_encrypted(draft.folder):
            raise SentinelError(
                f"nothing was run: {show_path(str(folder))} is encrypted, and its draft would not be. "
                "Set STARLIGHT_HOME to an encrypted folder."
            )
    repositories = (each for folder in folders for each in git.repository_of(folder))
    return folders + [each for each in repositories if any(map(each.is_relative_to, roots))]


def _is_encrypted(folder: Path) -> bool:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        return bool(struct.unpack_from("i", fcntl.ioctl(descriptor, _GET_FLAGS, bytes(8)))[0] & _ENCRYPTED)
    except OSError:
        return False
    finally:
        os.close(descriptor)


def _outermost(folders: list[Path]) -> list[Path]:
    return [folder for folder in dict.fromkeys(folders) if not _below(folder, folders)]


def _below(path: Path, folders: Iterable[Path]) -> bool:
    return not set(path.parents).isdisjoint(folders)


def _require_xattrs(draft: Draft) -> None:
    """Without them an overlay mounts, and cannot record that a folder was made anew."""
    try:
        os.setxattr(draft.folder, "user.sentinel", b"")
    except OSError:
        raise SentinelError(f"nothing was run. {namespaces.overlay_problem(draft.folder)}") from None


def _environment(draft: Draft) -> dict[str, str]:
    return {
        **{name: value for name, value in os.environ.items() if name not in _DESKTOP_VARIABLES},
        "PATH": os.pathsep.join(dict.fromkeys([*os.get_exec_path(), str(programs.commands_folder())])),
        "GIT_DISCOVERY_ACROSS_FILESYSTEM": "1",  # a drafted folder is a mount, and its repository may lie above it
        "STARLIGHT_HOME": str(draft.places.home),
        "SENTINEL_CLAW": draft.record["claw_id"],
        "SENTINEL_DRAFT": draft.name,
    }
