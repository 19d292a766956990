import click

from sentinel.protocol.text import count
from sentinel_client.commands.common import home_option, locations


@click.group("audit")
@home_option
def command() -> None:
    """Check the audit trail.

    \b
    Example:
      sentinel audit verify
    """


@command.command()
@home_option
def verify() -> None:
    """Check the trail's hash chain against the store. No daemon is needed.

    Exits 1 and names the first record that is altered, missing or cut off.

    \b
    Example:
      sentinel audit verify
    """
    from sentinel.store.verification import verify_trail

    click.echo(f"The audit trail is intact: {count(verify_trail(locations()), 'record')}.")
