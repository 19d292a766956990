import os
import sys
from collections.abc import Iterator
from itertools import islice
from typing import get_args

import click

from sentinel.protocol.locations import spellings
from sentinel.protocol.messages import Header, Operation, State
from sentinel.protocol.text import short_id
from sentinel_client.commands import display
from sentinel_client.commands.arguments import absolute, moment
from sentinel_client.commands.common import home_option, json_option, locations
from sentinel_client.sdk.blocking import call

_PAGE = 1_000
_OPERATIONS_SHOWN = 5


@click.command("log")
@click.option("--claw", metavar="ID", help="Only this Claw's.")
@click.option(
    "--state",
    type=click.Choice(get_args(State), case_sensitive=False),
    metavar="STATE",
    help=f"Only in this state: {', '.join(get_args(State))}.",
)
@click.option("--since", type=moment, metavar="TIME", help="Proposed at or after this local time, or age.")
@click.option("--until", type=moment, metavar="TIME", help="Proposed before this local time, or age.")
@click.option(
    "--path",
    type=click.Path(readable=False),
    help="Only those that name this path, something inside it or a folder above it, with those operations.",
)
@click.option(
    "-n",
    "--limit",
    type=click.IntRange(0),
    default=100,
    metavar="N",
    show_default=True,
    help="At most N, or 0 for all.",
)
@json_option
@home_option
def command(
    claw: str | None,
    state: State | None,
    since: str | None,
    until: str | None,
    path: str | None,
    limit: int,
    as_json: bool,
) -> None:
    """List proposals and who decided them, newest first.

    \b
    Examples:
      sentinel log --path notes.md
      sentinel log --claw reclamation --state committed --since 7d
      sentinel log --since 2025-01-31 --until "2025-02-01 12:00" --json
    """
    path = None if path is None else absolute(path)
    found = _search(claw_id=claw, state=state, since=since, until=until, path=path)
    headers = list(islice(found, min(limit, sys.maxsize) or None))
    operations = {header["id"]: _operations_on(path, header) for header in headers} if path else {}
    if as_json:
        listed = [{**header, "operations": operations[header["id"]]} if path else header for header in headers]
        display.print_json({"proposals": listed})
    elif headers:
        display.page(list(_lines(headers, operations)))
    else:
        click.echo("No proposal matches.", err=True)
    if next(found, None):
        click.echo("There are older ones. `--limit 0` lists them all.", err=True)


def _search(**wanted: str | None) -> Iterator[Header]:
    before = None
    while True:
        page = call(locations().approver_socket, "proposal.list", **wanted, before=before, limit=_PAGE)["proposals"]
        yield from page
        if len(page) < _PAGE:
            return
        before = page[-1]["id"]


def _operations_on(path: str, header: Header) -> list[Operation]:
    """A committed plan may have skipped this very file, so the proposal's state alone could mislead."""
    meant = {os.path.join(each, "") for each in spellings(path)}

    def related(named: str) -> bool:
        return any(each.startswith(named + "/") or named.startswith(each) for each in meant)

    operations: list[Operation] = call(locations().approver_socket, "proposal.get", id=header["id"])["operations"]
    return [each for each in operations if related(each["path"]) or related(each.get("destination", each["path"]))]


def _lines(headers: list[Header], operations: dict[str, list[Operation]]) -> Iterator[str]:
    rows = [
        (
            short_id(header["id"]),
            display.local_time(header["created_at"]),
            display.cell(header["claw_id"]),
            display.cell(header["operation_type"]),
            str(header["operation_count"]),
            header["state"],
            display.decider(header),
        )
        for header in headers
    ]
    titles, *lines = display.table([("ID", "PROPOSED", "CLAW", "TYPE", "OPS", "STATE", "DECIDED BY"), *rows])
    yield titles
    for header, line in zip(headers, lines, strict=True):
        yield line
        own = operations.get(header["id"], [])
        yield from display.operation_lines(own[:_OPERATIONS_SHOWN], "  ")
        if len(own) > _OPERATIONS_SHOWN:
            yield f"  and {len(own) - _OPERATIONS_SHOWN:,} more"
