import os
import sys

import click

from sentinel_client.commands.common import home_option, locations

NAMES = ("architect", "bootstrap", "demo", "memory", "reclamation")


@click.command("example", context_settings={"allow_interspersed_args": False})
@click.argument("name", type=click.Choice(NAMES), metavar="NAME")
@click.argument("arguments", nargs=-1, type=click.UNPROCESSED)
@home_option
def command(name: str, arguments: tuple[str, ...]) -> None:
    """Run one of the example Claws, or the demo.

    NAME is architect, bootstrap, memory, reclamation or demo. All that follows it goes to the example.

    \b
    Examples:
      sentinel example demo
      sentinel example reclamation ~/Downloads
      sentinel example memory --help
    """
    import runpy

    os.environ["STARLIGHT_HOME"] = str(locations().home)
    sys.argv[1:] = arguments
    runpy.run_module(f"sentinel_client.examples.{name}", run_name="__main__", alter_sys=True)
