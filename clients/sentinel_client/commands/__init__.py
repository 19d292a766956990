"""The `sentinel` command. Each subcommand is the `command` of the module of its name, imported only when used."""

import importlib

import click

from sentinel import __version__
from sentinel_client.commands.common import home_option, report_errors

SUBCOMMANDS = (
    "serve", "service", "status", "agent", "try", "draft", "propose", "log", "show", "diff", "withdraw", "undo",
    "restore", "versions", "purge", "export", "audit", "mcp", "run", "doctor", "example", "completion",
)  # fmt: skip


class LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(SUBCOMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in SUBCOMMANDS:
            return None
        command: click.Command = importlib.import_module(f"{__name__}.{cmd_name}").command
        return command

    def invoke(self, ctx: click.Context) -> object:
        with report_errors():
            return super().invoke(ctx)


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="sentinel")
@home_option
def main() -> None:
    """Hold an agent's file changes until you confirm them, then apply all of them or none.

    Proposals are answered in `sentinel-approve`.

    \b
    Examples:
      sentinel service install      start the daemon, now and at each login
      sentinel try -- make format   run a command, and confirm what it changed
      sentinel propose plan.json    ask for changes and wait for the answer
      sentinel log --path notes.md  who changed this file, and who approved it?
      sentinel undo 3fa9            ask to take a plan back
    """
