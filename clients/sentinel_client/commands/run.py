import os

import click

from sentinel_client.commands.common import home_option, locations
from sentinel_client.commands.completion import complete_command
from sentinel_client.network.options import allow_option, hide_option, network_option, port_option

_SET_BY_THE_SANDBOX = ("PATH", "HOME", "TMPDIR", "STARLIGHT_HOME", "SENTINEL_CLAW")


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.option("--claw", "claw_id", metavar="ID", required=True, help="The only Claw that the command can act as.")
@click.option(
    "--read",
    "readable",
    type=click.Path(exists=True),
    multiple=True,
    help="Expose this file or folder too, read-only. May be repeated.",
)
@click.option("--env", "variables", metavar="NAME", multiple=True, help="Pass this variable on. May be repeated.")
@hide_option
@allow_option
@port_option
@network_option
@home_option
@click.argument("argv", metavar="-- COMMAND...", nargs=-1, required=True, shell_complete=complete_command)
def command(
    claw_id: str,
    readable: tuple[str, ...],
    variables: tuple[str, ...],
    hide: tuple[str, ...],
    allow: tuple[str, ...],
    ports: tuple[int, ...],
    network: bool,
    argv: tuple[str, ...],
) -> None:
    """Run a Claw confined, so that it can change your files only by proposing.

    It can read the system's folders and its roots from the settings (without roots, the current folder), but no
    secret store. It gets no input from the terminal. The exit code is the command's.

    \b
    Examples:
      sentinel run --claw tidy -- sentinel propose - <plan.json
      sentinel run --claw tidy --read ~/claws -- python3 ~/claws/tidy.py
      sentinel run --claw coder --allow api.example.com --env API_KEY -- ./agent
    """
    if any("=" in name for name in variables):
        raise click.UsageError("--env takes only a name. Set the variable in front of `sentinel run`.")
    from sentinel_client.sandbox import session
    from sentinel_client.sandbox.setup import Command
    from sentinel_client.sdk import blocking

    places = locations()
    confinement = blocking.call(places.approver_socket, "claw.confine", claw_id=claw_id)
    passed = {name: os.environ[name] for name in variables if name in os.environ and name not in _SET_BY_THE_SANDBOX}
    confined = Command(
        argv, claw_id, readable=readable, hide=hide, network=network, allow=allow, ports=ports, variables=passed
    )
    raise SystemExit(session.run(places, confinement, confined, None).code)
