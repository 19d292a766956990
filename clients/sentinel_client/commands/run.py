import click

from sentinel_client.commands.common import home_option, locations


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
@click.option("--network", is_flag=True, help="Share this machine's network, its local services included.")
@home_option
@click.argument("argv", metavar="-- COMMAND...", nargs=-1, required=True)
def command(
    claw_id: str, readable: tuple[str, ...], variables: tuple[str, ...], network: bool, argv: tuple[str, ...]
) -> None:
    """Run a Claw confined, so that it can change your files only by proposing.

    It can read the system's folders and its roots from the settings (without roots, the current folder). It gets
    no input from the terminal. The exit code is the command's.

    \b
    Examples:
      sentinel run --claw tidy -- sentinel propose - <plan.json
      sentinel run --claw tidy --read ~/claws -- python3 ~/claws/tidy.py
      sentinel run --claw coder --network --env API_KEY -- ./agent
    """
    if any("=" in name for name in variables):
        raise click.UsageError("--env takes only a name. Set the variable in front of `sentinel run`.")
    from sentinel_client.sandbox.read_only import run_confined

    raise SystemExit(run_confined(locations(), claw_id, argv, readable, variables, network))
