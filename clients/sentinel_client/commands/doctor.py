import os
import sys
from pathlib import Path

import click
from click.shell_completion import CompletionItem

from sentinel_client.commands import display
from sentinel_client.commands.common import home_option, locations
from sentinel_client.sdk.flows import current_folder


def _any_folder(_context: click.Context, _parameter: click.Parameter, incomplete: str) -> list[CompletionItem]:
    return [CompletionItem(incomplete, type="dir")]


# click.Path would look at each folder, and hang with its mount.
@click.command("doctor")
@click.argument("folders", nargs=-1, type=Path, shell_complete=_any_folder)
@home_option
def command(folders: tuple[Path, ...]) -> None:
    """Check what Sentinel needs of this machine, and give the remedy for each problem.

    It checks the daemon, the service, the kernel, user namespaces, bubblewrap, overlays, and the filesystems of the
    instance and of FOLDERS (by default, your home and the current folder). It needs no daemon, and exits 1 if a check
    says FAIL.

    \b
    Examples:
      sentinel doctor
      sentinel doctor /mnt/photos
    """
    from sentinel_client.machine import daemon_checks, sandbox_checks, system_checks
    from sentinel_client.sandbox.abstract_sockets import landlock_version

    places = locations()
    looked_at = [each.absolute() for each in folders or (Path.home(), Path(current_folder() or Path.home()))]
    checks = {
        "daemon": daemon_checks.daemon(places),
        "service": daemon_checks.service(places, os.path.abspath(sys.argv[0])),
        "kernel": system_checks.kernel(os.uname().release, landlock_version()),
        "filesystem": system_checks.filesystems(places, looked_at),
        "user namespaces": sandbox_checks.user_namespaces(),
        "bubblewrap": sandbox_checks.bubblewrap(),
        "overlays": sandbox_checks.overlays(system_checks.nearest_folder(places.private)),
    }
    width, failed = max(map(len, checks)), False
    for name, findings in checks.items():
        for level, fact, remedy in findings:
            indent = " " * (width + 8)
            remedy_lines = [indent + line for line in remedy.splitlines()]
            display.print_lines([f"{level:4}  {name:{width}}  {fact}", *remedy_lines])
            failed |= level == "FAIL"
    sys.exit(int(failed))
