"""What every command shares: the instance it speaks to, and how it fails."""

from collections.abc import Iterator
from contextlib import contextmanager

import click

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import Locations


def _remember_home(context: click.Context, _: click.Parameter, home: str | None) -> None:
    if home:
        context.meta["home"] = home


home_option = click.option(
    "--home",
    type=click.Path(file_okay=False),
    metavar="FOLDER",
    expose_value=False,
    callback=_remember_home,
    help="The instance to use. [default: $STARLIGHT_HOME, or ~/.starlight]",
)


def locations() -> Locations:
    """The instance that `--home` names, before or after the subcommand."""
    return Locations(click.get_current_context().meta.get("home"))


@contextmanager
def report_errors() -> Iterator[None]:
    try:
        yield
    except SentinelError as error:
        raise click.ClickException(error.message) from None
