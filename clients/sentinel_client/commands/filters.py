"""The options by which `log` and `audit show` choose proposals."""

import os
from collections.abc import Callable
from typing import TypeVar, get_args

import click

from sentinel.protocol.locations import spellings
from sentinel.protocol.messages import State
from sentinel_client.commands.arguments import absolute, moment

Command = TypeVar("Command", bound=Callable[..., None])

_OPTIONS = [
    click.option("--claw", "claw_id", metavar="ID", help="Only this Claw's."),
    click.option(
        "--state",
        type=click.Choice(get_args(State), case_sensitive=False),
        metavar="STATE",
        help=f"Only in this state: {', '.join(get_args(State))}.",
    ),
    click.option("--since", type=moment, metavar="TIME", help="Made at or after this local time, or age."),
    click.option("--until", type=moment, metavar="TIME", help="Made before this local time, or age."),
    click.option("--ran-since", type=moment, metavar="TIME", help="Run at or after it, as for `undo --since`."),
    click.option("--ran-until", type=moment, metavar="TIME", help="Run before it."),
    click.option(
        "--path",
        type=click.Path(readable=False),
        callback=lambda _, __, path: None if path is None else absolute(path),
        help="Only those that name this path, something inside it or a folder above it, with those operations.",
    ),
    click.option(
        "-n",
        "--limit",
        type=click.IntRange(0),
        default=100,
        metavar="N",
        show_default=True,
        help="At most N, or 0 for all.",
    ),
]


def filter_options(command: Command) -> Command:
    for option in reversed(_OPTIONS):
        command = option(command)
    return command


def relation_to(path: str) -> Callable[[str | None], bool]:
    """Returns a test of whether another path is this one, lies inside it or is a folder above it."""
    meant = {os.path.join(each, "") for each in spellings(path)}
    return lambda named: (
        bool(named) and any(each.startswith(f"{named}/") or f"{named}".startswith(each) for each in meant)
    )
