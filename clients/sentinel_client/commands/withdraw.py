import click

from sentinel.protocol.text import short_id
from sentinel_client.commands import display
from sentinel_client.commands.arguments import find_proposal
from sentinel_client.commands.common import home_option, json_option, locations
from sentinel_client.commands.completion import complete_ids
from sentinel_client.commands.outcome import refusals
from sentinel_client.sdk.blocking import call


@click.command("withdraw", epilog="Exits 0 withdrawn; 1 error; 2 usage; 4 no longer pending.")
@click.argument("proposal_id", metavar="ID", shell_complete=complete_ids)
@json_option
@home_option
def command(proposal_id: str, as_json: bool) -> None:
    """Take a pending proposal out of the queue, unanswered.

    The start of an id is enough. Nothing is changed, and a Claw that waits for it is told.

    \b
    Examples:
      sentinel withdraw 3fa9
    """
    header = find_proposal(proposal_id)
    with refusals():
        proposal = call(locations().approver_socket, "proposal.withdraw", id=header["id"])
    if as_json:
        display.print_json(proposal)
    else:
        display.print_lines([f"Proposal {short_id(proposal['id'])} is withdrawn, and nothing was changed."])
