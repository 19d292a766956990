import click

from sentinel_client.commands.arguments import absolute, find_proposal, moment, term
from sentinel_client.commands.common import home_option, json_option
from sentinel_client.commands.completion import complete_ids
from sentinel_client.commands.outcome import EXIT_CODES_HELP, no_wait_option, request, touch_option


@click.command("undo", epilog=EXIT_CODES_HELP)
@click.argument("ids", metavar="[ID]...", nargs=-1, shell_complete=complete_ids)
@click.option("--since", type=moment, metavar="TIME", help="All that ran at or after this local time, or age.")
@click.option("--claw", metavar="ID", help="With --since: only this Claw's work.")
@click.option("--path", type=click.Path(readable=False), help="Only what happened to this file or folder.")
@click.option(
    "--only",
    type=term,
    multiple=True,
    metavar="WHICH",
    help="Only these operations: numbers and ranges as in `sentinel show`, globs or folders.",
)
@click.option("--except", "exclude", type=term, multiple=True, metavar="WHICH", help="All but these operations.")
@click.option("--merge", is_flag=True, help="Go around later edits of text files, and follow later moves.")
@touch_option
@no_wait_option
@json_option
@home_option
def command(
    ids: tuple[str, ...],
    since: str | None,
    claw: str | None,
    path: str | None,
    only: tuple[str, ...],
    exclude: tuple[str, ...],
    merge: bool,
    touch: bool,
    no_wait: bool,
    as_json: bool,
) -> None:
    """Take back committed plans, or parts of them.

    Without an ID or --since, it is the last plan that ran. It is one proposal however many plans it takes back, and
    nothing changes until you confirm it. It is refused where it would destroy later work, and can itself be undone.

    \b
    Examples:
      sentinel undo
      sentinel undo 3fa9
      sentinel undo 3fa9 --only 1,3-5
      sentinel undo 3fa9 b07c --except '*.md'
      sentinel undo --since 14:00 --claw coder --merge
    """
    if ids and since is not None:
        raise click.UsageError("give the ids of proposals or --since, not both")
    if claw is not None and since is None:
        raise click.UsageError("--claw goes with --since")
    headers = [find_proposal(each) for each in ids]
    if not ids and since is None:
        headers = [find_proposal(None, committed=True)]
    request(
        "proposal.undo",
        ids=[header["id"] for header in headers] or None,
        since=since,
        claw_id=claw,
        path=None if path is None else absolute(path),
        only=list(only) or None,
        exclude=list(exclude) or None,
        merge=merge,
        touch=touch,
        no_wait=no_wait,
        as_json=as_json,
    )
