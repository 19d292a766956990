import click

from sentinel_client.commands.arguments import find_proposal, number_ranges
from sentinel_client.commands.common import home_option, json_option
from sentinel_client.commands.outcome import EXIT_CODES_HELP, Refusal, no_wait_option, request


@click.command("undo", epilog=EXIT_CODES_HELP)
@click.argument("proposal_id", metavar="ID")
@click.option(
    "--only",
    type=number_ranges,
    multiple=True,
    metavar="NUMBERS",
    help="Only these operations, numbered from 0 as in `sentinel show`.",
)
@no_wait_option
@json_option
@home_option
def command(proposal_id: str, only: tuple[list[range], ...], no_wait: bool, as_json: bool) -> None:
    """Propose to take back a committed plan, or a part of it.

    Nothing changes until you confirm it in `sentinel-approve`. It is refused where it would destroy later work,
    and can itself be undone.

    \b
    Examples:
      sentinel undo 3fa9
      sentinel undo 3fa9 --only 1,3-5
    """
    header = find_proposal(proposal_id)
    ranges = [numbers for given in only for numbers in given]
    if (highest := max((numbers[-1] for numbers in ranges), default=0)) >= header["operation_count"]:
        raise Refusal(f"there is no operation {highest}; they run from 0 to {header['operation_count'] - 1}")
    indexes = sorted(set().union(*ranges))
    request("proposal.undo", id=header["id"], only=indexes or None, no_wait=no_wait, as_json=as_json)
