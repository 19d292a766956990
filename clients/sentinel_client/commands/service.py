import os
import sys
from contextlib import suppress
from pathlib import Path

import click

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.text import show_path
from sentinel_client.commands.common import home_option, locations
from sentinel_client.machine import systemd
from sentinel_client.machine.systemd import SOCKET, UNITS, systemctl
from sentinel_client.sdk import wire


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

    They name this `sentinel` command, this instance and your umask, and replace any that were installed before. Run
    it again after an upgrade.

    \b
    Examples:
      sentinel service install
      sentinel service install --home /data/starlight
    """
    places = locations()
    texts = systemd.render_units(places, os.path.abspath(sys.argv[0]))
    folder = systemd.unit_folder()
    installed = systemd.installed(folder)
    same_sockets = SOCKET in installed and (folder / SOCKET).read_bytes() == texts[SOCKET]
    if not (same_sockets and systemd.show(SOCKET, "ActiveState") == "active"):
        _require_no_daemon(places)
    if installed:
        systemctl("stop", *installed)
    folder.mkdir(parents=True, exist_ok=True)
    for unit, text in texts.items():
        (folder / unit).write_bytes(text)
    systemctl("daemon-reload")
    systemctl("enable", *UNITS)
    with suppress(SentinelError):  # it fails for units that are not loaded, which have nothing to reset
        systemctl("reset-failed", *UNITS)
    systemctl("start", *UNITS, advice=f"The daemon's own words: {systemd.JOURNAL}")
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
    try:
        folder = systemd.unit_folder()
    except SentinelError:  # with no manager to ask, that matters only if there are units where they usually are
        folder = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config", "systemd", "user")
        if systemd.installed(folder):
            raise
    if not (installed := systemd.installed(folder)):
        click.echo("The service is not installed.")
        return
    systemctl("stop", *installed)
    systemctl("disable", *installed)
    for unit in installed:
        (folder / unit).unlink()
    systemctl("daemon-reload")
    click.echo("The service is removed. The queue, the logs, the settings and the files kept for undo all stay.")


def _require_no_daemon(places: Locations) -> None:
    """systemd would take its sockets away, and the service would then find the instance locked."""
    try:
        wire.connect(places.claw_socket).close()
    except wire.DaemonUnavailable:
        return
    raise SentinelError(f"a daemon is already running for {show_path(str(places.home))}; stop it first")
