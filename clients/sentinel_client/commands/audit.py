from pathlib import Path

import click

from sentinel.protocol.text import count, show_path
from sentinel_client.commands import display, trail
from sentinel_client.commands.common import home_option, json_option, locations
from sentinel_client.commands.filters import filter_options
from sentinel_client.sdk.blocking import call

archive_option = click.option(
    "--archive",
    "archives",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    multiple=True,
    metavar="FOLDER",
    help="Also look for closed segments here, plain or gzipped.",
)


@click.group("audit")
@home_option
def command() -> None:
    """Read, check or close the audit trail.

    \b
    Examples:
      sentinel audit show --since 1d
      sentinel audit verify
    """


@command.command()
@filter_options
@archive_option
@json_option
@home_option
def show(limit: int, archives: tuple[Path, ...], as_json: bool, **wanted: str | None) -> None:
    """Print the latest records of the trail, oldest first. No daemon is needed.

    \b
    Examples:
      sentinel audit show --claw coder --since 7d
      sentinel audit show --path notes.md --json
    """
    from sentinel.store.verification import trail_lines

    records, has_more, unread = trail.select(lambda: trail_lines(locations(), archives), wanted, limit)
    if as_json:
        display.print_json({"records": records})
    elif records:
        display.page(list(trail.lines(records, wanted["path"])))
    else:
        click.echo("No record matches.", err=True)
    if has_more:
        click.echo("There are older ones. `--limit 0` lists them all.", err=True)
    elif unread > 0:
        click.echo(
            f"Not read: {count(unread, 'record')} in segments that are elsewhere; give their --archive.", err=True
        )


@command.command()
@archive_option
@home_option
def verify(archives: tuple[Path, ...]) -> None:
    """Check the trail's hash chain against the store. No daemon is needed.

    Exits 1 and names the first record that is altered, missing or cut off.

    \b
    Examples:
      sentinel audit verify
      sentinel audit verify --archive /backup/sentinel
    """
    from sentinel.store import verification

    records, archived = verification.verify(locations(), archives)
    unread = sum(segment.last - segment.first + 1 for segment in archived)
    click.echo(f"The audit trail is intact: {count(records - unread, 'record')}.")
    if archived:
        click.echo(f"Not checked: {count(unread, 'record')} in segments that are elsewhere; give their --archive.")
        display.print_lines([f"  {segment.name}" for segment in archived])


@command.command()
@json_option
@home_option
def close(as_json: bool) -> None:
    """Close the trail so far into a segment, which you may then archive.

    \b
    Example:
      sentinel audit close
    """
    closed = call(locations().approver_socket, "audit.close")
    if as_json:
        display.print_json(closed)
    else:
        click.echo(f"Records {closed['first']:,} to {closed['last']:,} are now in {show_path(closed['path'])}")
