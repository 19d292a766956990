import click

from sentinel.protocol.messages import KeptVersion
from sentinel.protocol.text import quoted, short_id, shorten_home, show_path, show_size
from sentinel_client.commands import display
from sentinel_client.commands.arguments import absolute
from sentinel_client.commands.common import home_option, json_option, locations
from sentinel_client.sdk.blocking import call


@click.command("versions")
@click.argument("path", type=click.Path(readable=False))
@json_option
@home_option
def command(path: str, as_json: bool) -> None:
    """List the kept versions of a file, or of a folder and what was in it, newest first.

    \b
    Examples:
      sentinel versions notes.md
      sentinel restore notes.md --from 3fa9 --to notes.old.md
    """
    result = call(locations().approver_socket, "sentinel.versions", path=absolute(path))
    if as_json:
        display.print_json(result)
    elif result["versions"]:
        display.page(display.table([("DISPLACED", "BY", "CLAW", "SIZE", "PATH"), *map(_row, result["versions"])]))
    else:
        click.echo(f"No version of {show_path(absolute(path))} is kept.", err=True)


def _row(version: KeptVersion) -> tuple[str, ...]:
    path = shorten_home(version["path"])
    if version["kind"] == "folder":
        path += "/"
    return (
        display.local_time(version["displaced_at"], "%Y-%m-%d %H:%M:%S"),
        short_id(version["displaced_by"]),
        display.proposer(version),
        show_size(version["size"]),
        quoted(path) + {"link": " (a link)", None: " (its disk is away)"}.get(version["kind"], ""),
    )
