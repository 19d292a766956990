"""Starting a command under bubblewrap, and seeing it to its end."""

import json
import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.messages import Confinement
from sentinel.protocol.text import escape, show_path
from sentinel_client.sandbox import entry, programs, streams
from sentinel_client.sandbox.layout import Layout
from sentinel_client.sandbox.mount_watch import MountWatch
from sentinel_client.sdk import blocking

_ISOLATION = ("--unshare-all", "--unshare-user", "--new-session", "--die-with-parent", "--cap-drop", "ALL")
_HARMLESS_VARIABLES = ("USER", "LOGNAME", "LANG", "LANGUAGE", "TERM", "TZ", "NO_COLOR", "PYTHONUTF8")
_ENDING_SIGNALS = (signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM)
_SECONDS_TO_END = 3
_STDOUT, _STDERR = 1, 2


def run_confined(
    places: Locations,
    claw_id: str,
    argv: Sequence[str],
    readable: Sequence[str],
    variables: Sequence[str],
    network: bool,
) -> int:
    """Returns the command's exit code, as a shell would give it."""
    bubblewrap = shutil.which("bwrap")
    if bubblewrap is None:
        raise SentinelError("nothing was run: confining a Claw needs bubblewrap, and no `bwrap` is on PATH")
    confinement: Confinement = blocking.call(places.approver_socket, "claw.confine", claw_id=claw_id)
    if network and entry.landlock_version() < entry.GUARDS_ABSTRACT_SOCKETS:
        print("Warning: on this kernel, --network also opens abstract sockets such as X11's.", file=sys.stderr)
    try:
        roots = [os.getcwd()] if confinement["roots"] is None else confinement["roots"]
        data = [Path(path).absolute() for path in (*roots, *readable)]
        layout = Layout(places, confinement, programs.needed_to_run(argv[0]), data)
        sandbox = [bubblewrap, *_ISOLATION, *(["--share-net"] if network else []), *layout.arguments()]
        process, group = _start(sandbox, layout, argv, _environment(places, claw_id, layout, variables))
    except OSError as error:
        raise SentinelError(f"nothing was run: {escape(str(error))}") from None
    watch = MountWatch(process, group, layout.writable)
    watch.start()
    code = _supervise(process, group)
    if watch.intruder:
        print(f"Error: {show_path(str(watch.intruder))} was mounted, so the Claw must start again.", file=sys.stderr)
    return code


def _environment(places: Locations, claw_id: str, layout: Layout, variables: Sequence[str]) -> dict[str, str]:
    passed = (*_HARMLESS_VARIABLES, *variables)
    return {
        **{name: value for name, value in os.environ.items() if name in passed or name.startswith("LC_")},
        "PATH": os.pathsep.join([*os.get_exec_path(), str(programs.commands_folder())]),
        "HOME": str(Path.home()),
        "TMPDIR": str(layout.temporary_folder),
        "STARLIGHT_HOME": str(places.home),
        "SENTINEL_CLAW": claw_id,
    }


def _start(
    sandbox: Sequence[str], layout: Layout, argv: Sequence[str], environment: dict[str, str]
) -> tuple[subprocess.Popen[bytes], int]:
    """Returns once every guard is in place, with the process group of the Claw."""
    (info, info_end), (ready, ready_end) = os.pipe(), os.pipe()
    guards = map(str, (ready_end, layout.socket_folder, *layout.writable))
    process = subprocess.Popen(
        [*sandbox, "--info-fd", str(info_end), "--", sys.executable, "-IS", entry.__file__, *guards, "--", *argv],
        env=environment,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        # One pipe keeps the order of what goes to one place.
        stderr=subprocess.STDOUT if os.path.sameopenfile(_STDOUT, _STDERR) else subprocess.PIPE,
        pass_fds=(info_end, ready_end),
        start_new_session=True,
    )
    os.close(info_end)
    os.close(ready_end)
    with open(info, "rb") as facts, open(ready, "rb", buffering=0) as readiness:
        if readiness.read(1):
            return process, json.load(facts)["child-pid"]
    said = os.fsdecode(b"".join(filter(None, process.communicate()))).strip()
    raise SentinelError(
        f"nothing was run, because the sandbox could not be made: {escape(said)}\n"
        "It needs bubblewrap, and user namespaces that ordinary users may create."
    )


def _supervise(process: subprocess.Popen[bytes], group: int) -> int:
    def pass_on(number: int, _: object) -> None:
        with suppress(ProcessLookupError):
            os.killpg(group, number)
        if not signal.getitimer(signal.ITIMER_REAL)[0]:
            signal.alarm(_SECONDS_TO_END)

    signal.signal(signal.SIGALRM, lambda *_: process.kill())
    heeded = [number for number in _ENDING_SIGNALS if signal.getsignal(number) != signal.SIG_IGN]  # as under nohup
    for number in heeded:
        signal.signal(number, pass_on)
    if process.stdin:
        streams.feed(process.stdin)
    copiers = [streams.drain(pipe, to) for pipe, to in ((process.stdout, _STDOUT), (process.stderr, _STDERR)) if pipe]
    code = process.wait()
    for number in heeded:
        signal.signal(number, signal.SIG_DFL)
    for copier in copiers:
        copier.join()
    return code if code >= 0 else 128 - code
