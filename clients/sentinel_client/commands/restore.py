import click

from sentinel_client.commands.arguments import absolute, find_proposal, moment
from sentinel_client.commands.common import home_option, json_option
from sentinel_client.commands.completion import complete_ids
from sentinel_client.commands.outcome import EXIT_CODES_HELP, no_wait_option, request, touch_option


@click.command("restore", epilog=EXIT_CODES_HELP)
@click.argument("path", type=click.Path(readable=False))
@click.option("--to", type=click.Path(readable=False), help="Put it here instead. With a final /, into this folder.")
@click.option(
    "--from",
    "from_id",
    metavar="ID",
    shell_complete=complete_ids,
    help="The version that this proposal displaced. [default: the latest]",
)
@click.option("--at", type=moment, metavar="TIME", help="As it was at this local time, or age.")
@click.option("--replace", is_flag=True, help="Go over later work, and keep that as a version.")
@touch_option
@no_wait_option
@json_option
@home_option
def command(
    path: str,
    to: str | None,
    from_id: str | None,
    at: str | None,
    replace: bool,
    touch: bool,
    no_wait: bool,
    as_json: bool,
) -> None:
    """Bring back an earlier version of a file or folder.

    `sentinel versions PATH` lists what is kept. Nothing changes until you confirm it. It is refused where
    it would destroy later work.

    \b
    Examples:
      sentinel restore notes.md
      sentinel restore notes.md --from 3fa9 --to notes.old.md
      sentinel restore src --at 14:00 --replace
    """
    if at and from_id is not None:
        raise click.UsageError("give --from or --at, not both")
    request(
        "sentinel.restore",
        path=absolute(path),
        to=None if to is None else absolute(to),
        from_id=None if from_id is None else find_proposal(from_id)["id"],
        at=at,
        replace=replace,
        touch=touch,
        no_wait=no_wait,
        as_json=as_json,
    )
