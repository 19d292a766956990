"""Whether the daemon answers, and whether systemd keeps it running."""

import socket
from collections.abc import Iterator

from sentinel import __version__
from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.messages import DaemonStatus
from sentinel.protocol.text import escape, show_path
from sentinel_client.machine import systemd
from sentinel_client.machine.findings import Finding
from sentinel_client.machine.systemd import SERVICE, SOCKET, UNITS
from sentinel_client.sdk import blocking

_SECONDS_TO_ANSWER = 10
_INSTALL = "`sentinel service install`"


def daemon(places: Locations) -> Iterator[Finding]:
    home = show_path(str(places.home))
    socket.setdefaulttimeout(_SECONDS_TO_ANSWER)
    try:
        status: DaemonStatus = blocking.call(places.claw_socket, "sentinel.status")
    except TimeoutError:
        remedy = "It may be recovering a large plan. If this lasts, read its log and restart it."
        yield Finding("FAIL", f"the daemon for {home} has not answered in {_SECONDS_TO_ANSWER} seconds", remedy)
        return
    except SentinelError:
        yield Finding("FAIL", f"no daemon answers for {home}", f"Start one with {_INSTALL}, or `sentinel serve`.")
        return
    finally:
        socket.setdefaulttimeout(None)
    running = f"Sentinel {escape(status['version'])} is running for {home}"
    if status["version"] == __version__:
        yield Finding("ok", running)
    else:
        yield Finding("warn", f"{running}, but this command is {__version__}", f"Restart it: {_INSTALL} does.")
    if mistake := status["settings_error"]:
        remedy = f"Mend {show_path(str(places.settings))}. No restart is needed."
        yield Finding("FAIL", f"every plan is refused: {escape(mistake)}", remedy)
    if status["store_full"]:
        remedy = "Free some room, or run `sentinel purge`. No restart is needed."
        yield Finding("FAIL", "every new plan is refused: its disk is full or over a quota", remedy)
    for mount in status["hung_mounts"]:
        remedy = "Bring its server back, or end it. Plans on other disks go on meanwhile."
        yield Finding("warn", f"the disk at {show_path(mount['path'])} does not answer", remedy)


def service(places: Locations, program: str) -> Iterator[Finding]:
    try:
        folder = systemd.unit_folder()
    except SentinelError:
        remedy = "Log in as this user, not through su or sudo. Without systemd, keep `sentinel serve` running."
        yield Finding("warn", "no systemd user manager answers, so nothing starts the daemon at login", remedy)
        return
    if len(systemd.installed(folder)) < len(UNITS):
        yield Finding("warn", "not installed, so nothing starts the daemon at login", f"Run {_INSTALL}.")
        return
    try:
        problems = list(_problems(places, program))
    except SentinelError as error:
        problems = [Finding("warn", "it cannot be checked", error.message)]
    yield from problems or [Finding("ok", f"installed in {show_path(str(folder))}, and starts at each login")]


def _problems(places: Locations, program: str) -> Iterator[Finding]:
    if f"{places.claw_socket} (Stream)" not in systemd.show(SOCKET, "Listen"):
        remedy = f"Give --home if you meant that one. {_INSTALL} moves the service to this one."
        yield Finding("warn", "it serves another instance", remedy)
        return
    if f" {program} serve " not in systemd.show(SERVICE, "ExecStart").replace("argv[]=", " "):
        yield Finding("warn", f"it runs another command than {show_path(program)}", f"Run {_INSTALL} again.")
    if any(systemd.show(unit, "UnitFileState") != "enabled" for unit in UNITS):
        yield Finding("warn", "not enabled, so nothing starts the daemon at login", f"Run {_INSTALL} again.")
    if any(systemd.show(unit, "ActiveState") == "failed" for unit in UNITS):
        yield Finding("FAIL", "it has failed", f"`{systemd.JOURNAL}` says why. Then run {_INSTALL} again.")
    if (umask := systemd.show(SERVICE, "UMask")) != systemd.umask():
        fact = f"it makes files with umask {umask}, and yours is {systemd.umask()}"
        yield Finding("warn", fact, f"Run {_INSTALL} again.")
