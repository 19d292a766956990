"""The options that `try`, `run` and `agent` share for what a command may reach."""

import click

from sentinel.protocol.hosts import check_host


def _hidden(_context: click.Context, _parameter: click.Parameter, words: tuple[str, ...]) -> tuple[str, ...]:
    from sentinel_client.sandbox.hiding import spelled_out

    if "" in words:
        raise click.BadParameter("the path is empty")
    try:
        return tuple(each for word in words for each in spelled_out(word))
    except ValueError as error:
        raise click.BadParameter(str(error)) from None


HOST = check_host  # click takes a function for a type, and shows its ValueError

allow_option = click.option(
    "--allow",
    metavar="HOST[:PORT]",
    type=HOST,
    multiple=True,
    help="Let it reach this host, or with *. its subdomains. What it sends there cannot be undone. May be repeated.",
)
port_option = click.option(
    "--port",
    "ports",
    metavar="N",
    type=click.IntRange(1, 65535),
    multiple=True,
    help="Show its server on this port of your loopback. May be repeated.",
)
hide_option = click.option(
    "--hide",
    metavar="PATH",
    type=click.Path(readable=False),
    multiple=True,
    callback=_hidden,
    help="Let it neither read nor change this file or folder, or what a quoted pattern matches. May be repeated.",
)
network_option = click.option(
    "--network", is_flag=True, help="Share this machine's whole network, its local services included."
)
