import click

from sentinel_client.commands.common import home_option, locations


@click.command("serve")
@home_option
def command() -> None:
    """Run the daemon in the foreground.

    \b
    Examples:
      sentinel serve
      sentinel serve --home /tmp/trial
    """
    from sentinel.daemon.server import serve

    serve(locations())
