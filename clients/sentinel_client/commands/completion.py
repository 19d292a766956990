"""`sentinel completion`, and what the shell is offered for ids, drafts and commands."""

import os
from contextlib import suppress

import click
from click.shell_completion import BashComplete, CompletionItem, FishComplete, ZshComplete

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.messages import Header
from sentinel.protocol.text import clip, escape, short_id
from sentinel_client.commands.common import home_option
from sentinel_client.sdk.blocking import call

_SHELLS = {"bash": BashComplete, "zsh": ZshComplete, "fish": FishComplete}
_IDS_OFFERED = 30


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


def complete_ids(context: click.Context, _: click.Parameter, typed: str) -> list[CompletionItem]:
    socket = Locations(context.meta.get("home")).approver_socket
    try:
        headers: list[Header] = call(socket, "proposal.list", id_prefix=typed.lower(), limit=_IDS_OFFERED)["proposals"]
    except SentinelError:
        return []
    offers = []
    for header in headers:
        what = escape(clip(header.get("command") or f"{header['claw_id']} {header['operation_type']}", 60))
        shown = header["id"] if len(typed) > len(short_id(header["id"])) else short_id(header["id"])
        offers.append(CompletionItem(shown, help=f"{header['state']}: {what}"))
    return offers


def complete_drafts(context: click.Context, _: click.Parameter, typed: str) -> list[str]:
    folder = Locations(context.meta.get("home")).drafts
    return sorted(draft.name for draft in folder.glob("[!.]*") if draft.name.startswith(typed))


def complete_command(context: click.Context, argument: click.Parameter, typed: str) -> list[CompletionItem]:
    """For `-- COMMAND...`: a program on PATH for the first word, and files after that."""
    if context.params.get(argument.name or "") or "/" in typed:
        return [CompletionItem(typed, type="file")]
    programs: set[str] = set()
    for folder in os.get_exec_path():
        with suppress(OSError):
            names = [name for name in os.listdir(folder) if name.startswith(typed) and name.isprintable()]
            programs.update(name for name in names if os.access(os.path.join(folder, name), os.X_OK))
    return [CompletionItem(name) for name in sorted(programs)]
