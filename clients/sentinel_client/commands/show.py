from collections.abc import Iterator

import click

from sentinel.protocol.messages import CONFIRM, Proposal
from sentinel.protocol.text import escape, in_local_time, quoted, shorten_home
from sentinel_client.commands import display
from sentinel_client.commands.arguments import find_proposal
from sentinel_client.commands.common import home_option, json_option, locations
from sentinel_client.commands.completion import complete_ids
from sentinel_client.sdk.blocking import call

_EXACT_TIME = "%Y-%m-%d %H:%M:%S %Z"


@click.command("show")
@click.argument("proposal_id", metavar="[ID]", required=False, shell_complete=complete_ids)
@json_option
@home_option
def command(proposal_id: str | None, as_json: bool) -> None:
    """Show one proposal, its decision and each operation.

    The start of an id is enough. Without one, it is the last proposal.

    \b
    Examples:
      sentinel show
      sentinel show 3fa9 --json | jq '.operations[] | select(.error)'
    """
    proposal: Proposal = call(locations().approver_socket, "proposal.get", id=find_proposal(proposal_id)["id"])
    if as_json:
        display.print_json(proposal)
        return
    # Nobody is being asked here, so the briefing's question is left out.
    summary = in_local_time(proposal["summary"])
    briefing = [line for line in summary.splitlines() if line and not line.startswith(f'Type "{CONFIRM}"')]
    display.page(
        [
            *(f"{name:10}{value}" for name, value in _facts(proposal)),
            "",
            "Briefing, as proposed:",
            *(f"  {line}" for line in briefing),
            "",
            "Operations:",
            *display.operation_lines(proposal["operations"], "  "),
        ]
    )


def _facts(proposal: Proposal) -> Iterator[tuple[str, str]]:
    yield "Proposal", proposal["id"]
    yield "State", ", ".join(filter(None, [proposal["state"], display.undone(proposal)]))
    if "by_person" in proposal:
        yield "Asked by", "you"
    else:
        yield "Claw", f"{quoted(proposal['claw_id'])} ({'confined' if proposal['confined'] else 'not confined'})"
    yield "Type", quoted(proposal["operation_type"])
    if "command" in proposal:
        yield "Command", escape(proposal["command"])
    if "cwd" in proposal:
        yield "Folder", quoted(shorten_home(proposal["cwd"]))
    if proposal["undoes"]:
        yield "Undoes", proposal["undoes"]
    yield "Proposed", display.local_time(proposal["created_at"], _EXACT_TIME)
    if proposal["verdict"] and proposal["decided_at"]:
        who = display.decider(proposal)
        if proposal["approver_uid"] is not None:
            who += f" (uid {proposal['approver_uid']}, pid {proposal['approver_pid']})"
        yield proposal["verdict"].capitalize(), f"{display.local_time(proposal['decided_at'], _EXACT_TIME)} by {who}"
    if "ran_at" in proposal:
        yield "Ran", display.local_time(proposal["ran_at"], _EXACT_TIME)
    if proposal["user_phrase"] is not None:
        yield "Phrase", quoted(proposal["user_phrase"])
    if proposal["reason"]:
        yield "Reason", in_local_time(escape(proposal["reason"]))
