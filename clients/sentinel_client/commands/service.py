import os
import re
import subprocess
import sys
from contextlib import suppress
from importlib import resources
from pathlib import Path

import click

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.text import escape, show_path
from sentinel_client.commands.common import home_option, locations
from sentinel_client.sdk import wire

SOCKET, SERVICE = UNITS = "sentinel.socket", "sentinel.service"
_LONGEST_SOCKET_PATH = 107


@click.group("service")
@home_option
def command() -> None:
    """Run the daemon as a systemd user service.

    \b
    Examples:
      sentinel service install
      sentinel service uninstall
    """


@command.command()
@home_option
def install() -> None:
    """Install, enable and start the user units.

    They name this `sentinel` command and this instance, and replace any that were installed before. Run it again
    after an upgrade.

    \b
    Examples:
      sentinel service install
      sentinel service install --home /data/starlight
    """
    places, folder = locations(), _unit_folder()
    texts = render_units(places, os.path.abspath(sys.argv[0]))
    _require_manager()
    installed = [unit for unit in UNITS if (folder / unit).exists()]
    same_sockets = SOCKET in installed and (folder / SOCKET).read_bytes() == texts[SOCKET]
    if not (same_sockets and _systemctl("show", "--property=ActiveState", "--value", SOCKET) == "active"):
        _require_no_daemon(places)
    if installed:
        _systemctl("stop", *installed)
    folder.mkdir(parents=True, exist_ok=True)
    for unit, text in texts.items():
        (folder / unit).write_bytes(text)
    _systemctl("daemon-reload")
    _systemctl("enable", *UNITS)
    with suppress(SentinelError):  # it fails for units that are not loaded, which have nothing to reset
        _systemctl("reset-failed", *UNITS)
    _systemctl("start", *UNITS, advice=f"The daemon's own words: journalctl --user -u {SERVICE}")
    click.echo(f"Sentinel is running for {show_path(str(places.home))}, and starts at each login.")
    click.echo(f"Its units are in {show_path(str(folder))}. Answer proposals with `sentinel-approve`.")


@command.command()
@home_option
def uninstall() -> None:
    """Stop the service and remove its units. All data stays.

    \b
    Example:
      sentinel service uninstall
    """
    folder = _unit_folder()
    if not (installed := [unit for unit in UNITS if (folder / unit).exists()]):
        click.echo("The service is not installed.")
        return
    _require_manager()
    _systemctl("stop", *installed)
    _systemctl("disable", *installed)
    for unit in installed:
        (folder / unit).unlink()
    _systemctl("daemon-reload")
    click.echo("The service is removed. The queue, the logs, the settings and the files kept for undo all stay.")


def render_units(places: Locations, program: str) -> dict[str, bytes]:
    """The shipped units, with this instance and this program in place of the default ones."""
    home = str(places.home)
    if not home.isprintable() or len(bytes(places.approver_socket)) > _LONGEST_SOCKET_PATH:
        raise SentinelError(
            f"systemd cannot listen at {escape(str(places.approver_socket))}: the path must be printable and at most "
            f"{_LONGEST_SOCKET_PATH} bytes long. Give --home a short link to the folder, or run `sentinel serve`."
        )
    # systemd refuses quotes and backslashes in a program's path, but not in arguments. ":" keeps "$" literal.
    start = " ".join(map(_word, ["/bin/sh", "-c", 'exec "$@"', "sentinel", program, "serve", "--home", home]))
    socket, service = (resources.files(__package__).joinpath("units").joinpath(unit).read_text() for unit in UNITS)
    return {
        SOCKET: socket.replace("%h/.starlight", home.replace("%", "%%")).encode(),
        SERVICE: re.sub(r"(?m)^ExecStart=.*", lambda _: f"ExecStart=:{start}", service).encode(),
    }


def _word(text: str) -> str:
    """One word of a command line, by systemd.syntax(7)."""
    if re.fullmatch(r"[\w/.-]+", text, re.ASCII):
        return text
    escaped = re.sub(rb"[^ -~]|['\\]", lambda found: b"\\x%02x" % found[0][0], os.fsencode(text))
    return f"'{escaped.decode().replace('%', '%%')}'"


def _unit_folder() -> Path:
    return Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd", "user")


def _require_manager() -> None:
    _systemctl(
        "show-environment",
        advice="No systemd user manager answers. Run this in a login session of your own (not under su or sudo), "
        "or start the daemon without systemd: `sentinel serve`.",
    )


def _require_no_daemon(places: Locations) -> None:
    """systemd would take its sockets away, and the service would then find the instance locked."""
    try:
        wire.connect(places.claw_socket).close()
    except wire.DaemonUnavailable:
        return
    raise SentinelError(f"a daemon is already running for {show_path(str(places.home))}; stop it first")


def _systemctl(*arguments: str, advice: str = "") -> str:
    try:
        ended = subprocess.run(["systemctl", "--user", *arguments], capture_output=True, errors="replace")
    except OSError as error:
        cause = str(error.strerror)
    else:
        if ended.returncode == 0:
            return ended.stdout.strip()
        cause = escape(" ".join(ended.stderr.split()))
    raise SentinelError(f"`systemctl --user {arguments[0]}` failed: {cause}\n{advice}".rstrip())
