from contextlib import suppress
from datetime import timedelta

import click

from sentinel_client.commands.arguments import absolute, age, find_proposal
from sentinel_client.commands.common import home_option, json_option, locations
from sentinel_client.commands.completion import complete_ids
from sentinel_client.commands.outcome import EXIT_CODES_HELP, no_wait_option, request


@click.command("purge", epilog=EXIT_CODES_HELP)
@click.argument("ids", metavar="[ID]...", nargs=-1, shell_complete=complete_ids)
@click.option("--older-than", type=age, metavar="AGE", help="What has been kept for this long: 12h, 30d, 2w.")
@click.option(
    "--path", type=click.Path(readable=False), help="Every kept copy of this file, or of what was in this folder."
)
@click.option("--history", is_flag=True, help="Also forget those proposals, with their command lines.")
@no_wait_option
@json_option
@home_option
def command(
    ids: tuple[str, ...], older_than: timedelta | None, path: str | None, history: bool, no_wait: bool, as_json: bool
) -> None:
    """Propose to free the space that is kept for undo.

    What these plans deleted or replaced is then gone for good, so you are asked for both phrases.

    \b
    Examples:
      sentinel purge 3fa9 b07c
      sentinel purge --older-than 30d
      sentinel purge --path .env
      sentinel purge --older-than 52w --history
    """
    if not ids and older_than is None and path is None:
        raise click.UsageError("give the ids of proposals, --older-than or --path")
    if history and path is not None:
        raise click.UsageError("--history goes with ids or --older-than, not with --path")
    from sentinel_client.drafts.proposing import kept

    with suppress(OSError):  # a full disk must not stop a purge
        kept(locations())  # drafts that have landed go without being asked about
    request(
        "sentinel.purge",
        ids=[find_proposal(each)["id"] for each in ids] or None,
        older_than_days=None if older_than is None else older_than / timedelta(days=1),
        path=None if path is None else absolute(path),
        history=history,
        no_wait=no_wait,
        as_json=as_json,
    )
