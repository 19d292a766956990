"""The options that `try` and `agent` share."""

from collections.abc import Callable
from typing import Any, TypeVar

import click

from sentinel_client.commands.common import home_option, json_option
from sentinel_client.commands.completion import complete_command, complete_drafts
from sentinel_client.commands.outcome import no_wait_option
from sentinel_client.network.options import allow_option, hide_option, network_option, port_option

F = TypeVar("F", bound=Callable[..., Any])

_OPTIONS = (
    click.option(
        "--in",
        "folders",
        metavar="FOLDER",
        type=click.Path(file_okay=False),
        multiple=True,
        help="Draft this folder too. It need not exist yet. May be repeated.",
    ),
    click.option(
        "--draft",
        "name",
        metavar="NAME",
        shell_complete=complete_drafts,
        help="Begin this draft, go on in it, or join it while it runs.",
    ),
    click.option(
        "--claw",
        "claw_id",
        metavar="ID",
        help="Act as this Claw, and keep /tmp and the home's dot-entries, such as its login, for it alone.",
    ),
    click.option(
        "--read",
        "readable",
        type=click.Path(exists=True),
        multiple=True,
        help="Show this hidden file or folder, such as ~/.ssh, read-only. May be repeated.",
    ),
    hide_option,
    allow_option,
    port_option,
    network_option,
    click.option(
        "--key",
        metavar="KEY",
        help="The key that opens the review while it runs, such as ctrl-g, or off. Default: $SENTINEL_KEY, or ctrl-].",
    ),
    no_wait_option,
    json_option,
    home_option,
    click.argument("argv", metavar="-- COMMAND...", nargs=-1, required=True, shell_complete=complete_command),
)


def draft_options(function: F) -> F:
    """Adds folders, name, claw_id, readable, hide, allow, ports, network, key, no_wait, as_json and argv."""
    for option in reversed(_OPTIONS):
        function = option(function)
    return function
