import sys
from collections.abc import Iterator
from itertools import islice

import click

from sentinel.protocol.messages import Header, Operation
from sentinel.protocol.text import and_more, clip, quoted, short_id, shorten_home
from sentinel_client.commands import display
from sentinel_client.commands.arguments import ran_at
from sentinel_client.commands.common import home_option, json_option, locations
from sentinel_client.commands.filters import filter_options, relation_to
from sentinel_client.sdk.blocking import call

_PAGE = 1_000
_COMMAND_WIDTH = 60
_OPERATIONS_SHOWN = 5


@click.command("log")
@filter_options
@json_option
@home_option
def command(path: str | None, limit: int, as_json: bool, **wanted: str | None) -> None:
    """List proposals and who decided them, newest first.

    \b
    Examples:
      sentinel log --path notes.md
      sentinel log --claw reclamation --state committed --since 7d
      sentinel log --ran-since 14:00
      sentinel log --since 2025-01-31 --until "2025-02-01 12:00" --json
    """
    found = _search(**wanted, path=path)
    headers = list(islice(found, min(limit, sys.maxsize) or None))
    operations = {header["id"]: _operations_on(path, header) for header in headers} if path else {}
    if as_json:
        listed = [{**header, "operations": operations[header["id"]]} if path else header for header in headers]
        display.print_json({"proposals": listed})
    elif headers:
        display.page(list(_lines(headers, operations, by_run=bool(wanted["ran_since"] or wanted["ran_until"]))))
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
    """The operations on that path. A committed plan may have skipped it, so the state alone could mislead."""
    related = relation_to(path)
    operations: list[Operation] = call(locations().approver_socket, "proposal.get", id=header["id"])["operations"]
    return [each for each in operations if related(each["path"]) or related(each.get("destination"))]


def _lines(headers: list[Header], operations: dict[str, list[Operation]], *, by_run: bool) -> Iterator[str]:
    rows = [
        (
            short_id(header["id"]),
            display.local_time(ran_at(header) if by_run else header["created_at"]),
            display.proposer(header),
            display.cell(header["operation_type"]),
            str(header["operation_count"]),
            header["state"],
            display.decider(header),
            _remark(header),
        )
        for header in headers
    ]
    last = "COMMAND" if any("command" in header for header in headers) else ""
    names = "ID", "RAN" if by_run else "PROPOSED", "CLAW", "TYPE", "OPS", "STATE", "DECIDED BY", last
    titles, *lines = display.table([names, *rows])
    yield titles
    for header, line in zip(headers, lines, strict=True):
        yield line
        own = operations.get(header["id"], [])
        yield from display.operation_lines(own[:_OPERATIONS_SHOWN], "  ")
        if len(own) > _OPERATIONS_SHOWN:
            yield f"  {and_more(len(own) - _OPERATIONS_SHOWN)}"


def _remark(header: Header) -> str:
    """What ran and where, and whether it has been taken back."""
    parts = []
    if "command" in header:
        ran = quoted(clip(header["command"], _COMMAND_WIDTH), None)
        parts.append(f"{ran} in {quoted(shorten_home(header['cwd']))}" if "cwd" in header else ran)
    if undone := display.undone(header):
        parts.append(undone)
    return ", ".join(parts)
