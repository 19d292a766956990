"""The options that `try`, `run` and `agent` share for what a command may reach."""

import os

import click

from sentinel.protocol.hosts import check_host


class _Host(click.ParamType):
    name = "host"

    def convert(self, value: str, param: click.Parameter | None, ctx: click.Context | None) -> str:
        try:
            return check_host(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)


def _absolute(_context: click.Context, _parameter: click.Parameter, paths: tuple[str, ...]) -> tuple[str, ...]:
    if "" in paths:
        raise click.BadParameter("the path is empty")
    return tuple(os.path.abspath(os.path.expanduser(path)) for path in paths)


HOST = _Host()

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
    callback=_absolute,
    help="Let it neither read nor change this file or folder. May be repeated.",
)
network_option = click.option(
    "--network", is_flag=True, help="Share this machine's whole network, its local services included."
)
