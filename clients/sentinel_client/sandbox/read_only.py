"""`sentinel run`: a Claw that can read what it is given, and write nothing that lasts."""

import os
import sys
from collections.abc import Sequence
from pathlib import Path

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.messages import Confinement
from sentinel.protocol.text import escape, show_path
from sentinel_client.sandbox import entry, git, namespaces, programs
from sentinel_client.sandbox.launch import Sandbox, bubblewrap
from sentinel_client.sandbox.mount_watch import MountWatch
from sentinel_client.sandbox.old_layout import Layout
from sentinel_client.sdk import blocking

_HARMLESS_VARIABLES = ("USER", "LOGNAME", "LANG", "LANGUAGE", "TERM", "TZ", "NO_COLOR", "PYTHONUTF8")


def run_confined(
    places: Locations,
    claw_id: str,
    argv: Sequence[str],
    readable: Sequence[str],
    variables: Sequence[str],
    network: bool,
) -> int:
    """Returns the command's exit code, as a shell would give it."""
    isolation = bubblewrap(network)
    confinement: Confinement = blocking.call(places.approver_socket, "claw.confine", claw_id=claw_id)
    try:
        roots = [os.getcwd()] if confinement["roots"] is None else confinement["roots"]
        data = [Path(path).absolute() for path in (*roots, *readable)]
        data += [each for path in data if os.path.isfile(path / ".git") for each in git.repository_of(path.resolve())]
        layout = Layout(places, confinement, programs.needed_to_run(argv[0]), data)
        script = [entry.__file__, *map(str, (layout.socket_folder, *layout.writable)), "--", *argv]
        prepared = not namespaces.user_namespace_problem()  # some systems allow them to bubblewrap alone
        sandbox = Sandbox(
            [*isolation, *layout.arguments(prepared=prepared)],
            script,
            _environment(places, claw_id, layout, variables),
            layout.prepare if prepared else None,
        )
    except OSError as error:
        raise SentinelError(f"nothing was run: {escape(str(error))}") from None
    watch = MountWatch(sandbox.process, sandbox.group, layout.writable)
    watch.start()
    code = sandbox.finish()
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
