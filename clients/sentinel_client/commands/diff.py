from collections.abc import Callable, Iterator

import click

from sentinel.merge.diff import as_text
from sentinel.protocol.messages import Change, FileChange, Proposal
from sentinel_client.commands import display, patches
from sentinel_client.commands.arguments import absolute, find_proposal
from sentinel_client.commands.common import home_option, json_option, locations
from sentinel_client.commands.completion import complete_ids
from sentinel_client.commands.filters import relation_to
from sentinel_client.sdk.blocking import call

_AT_ONCE = 1_000


@click.command("diff")
@click.argument("proposal_id", metavar="[ID]", required=False, shell_complete=complete_ids)
@click.argument("path", type=click.Path(readable=False), required=False)
@click.option("--stat", is_flag=True, help="Only name the files, with the lines added and removed.")
@json_option
@home_option
def command(proposal_id: str | None, path: str | None, stat: bool, as_json: bool) -> None:
    """Show what a plan did to each file, or what a pending one would do.

    The start of an id is enough. Without one, it is the last proposal.

    \b
    Examples:
      sentinel diff
      sentinel diff 3fa9 src/main.py
      sentinel diff 3fa9 --stat
    """
    header = find_proposal(proposal_id)
    related = relation_to(absolute(path)) if path else lambda _: True
    if header["state"] == "pending":
        files = list(_pending(header["id"], related))
    else:
        files = call(locations().approver_socket, "proposal.changes", id=header["id"])["files"]
        files = [file for file in files if related(file["path"]) or related(file.get("destination", file["path"]))]
        if header["state"] not in ("committed", "awaiting_claw", "rollback_failed"):
            click.echo(f"It is {header['state']}, so only what it proposed can be listed.", err=True)
    if as_json:
        display.print_json({"files": files})
    elif not files:
        click.echo("It changes nothing" + (" there." if path else "."), err=True)
    else:
        patches.show_files(files, stat=stat)


def _pending(proposal_id: str, related: Callable[[str | None], bool]) -> Iterator[FileChange]:
    socket = locations().approver_socket
    proposal: Proposal = call(socket, "proposal.get", id=proposal_id)
    wanted = [
        each
        for each in proposal["operations"]
        if related(each["path"]) or related(each.get("destination", each["path"]))
    ]
    while wanted:
        indexes = [each["index"] for each in wanted[:_AT_ONCE]]
        changes: list[Change] = call(socket, "proposal.diffs", id=proposal_id, indexes=indexes)["diffs"]
        for operation, change in zip(wanted, changes, strict=False):
            file = FileChange(
                path=operation["path"],
                change=operation["action"],
                added=change["added"],
                removed=change["removed"],
                diff=as_text(change["heading"], change["hunks"]),
            )
            if "destination" in operation:
                file["destination"] = operation["destination"]
            yield file
        del wanted[: len(changes)]
