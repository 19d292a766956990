import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

from sentinel_client.commands.common import home_option

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}


@click.command("completion")
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@home_option
def command(shell: str) -> None:
    """Print a shell's completion script.

    It completes both `sentinel` and `sentinel-approve`.

    \b
    Examples:
      eval "$(sentinel completion bash)"   # in ~/.bashrc
      eval "$(sentinel completion zsh)"    # in ~/.zshrc, after compinit
      sentinel completion fish | source    # in ~/.config/fish/config.fish
    """
    for program in ("sentinel", "sentinel-approve"):
        # The script holds only these two names: it asks the program itself for every completion.
        variable = f"_{program.replace('-', '_').upper()}_COMPLETE"
        click.echo(_SHELLS[shell](click.Command(program), {}, program, variable).source())
