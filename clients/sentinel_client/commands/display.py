"""Proposals as plain text. There is no colour or markup here, so a Claw's text has none to imitate."""

import io
import json
import pwd
import shutil
import sys
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from typing import Any

import click

from sentinel.protocol.messages import Header, Operation
from sentinel.protocol.text import clip, count, quoted, short_id, shorten_home

_SECONDS_IN = {"day": 86_400, "hour": 3_600, "minute": 60}


def print_json(result: object) -> None:
    click.echo(json.dumps(result))


def print_lines(lines: Sequence[str]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    click.echo("\n".join(lines))


def page(lines: Sequence[str]) -> None:
    """Through $PAGER if a terminal cannot show it all at once."""
    columns, rows = shutil.get_terminal_size()
    if sys.stdout.isatty() and sum(1 + len(line) // (columns + 1) for line in lines) >= rows:
        click.echo_via_pager("\n".join(lines))
    else:
        print_lines(lines)


def table(rows: Sequence[Sequence[str]], indent: str = "") -> list[str]:
    """One line a row, never wrapped or cut, so that grep and awk can read it too."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return [indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def cell(text: str) -> str:
    return quoted(clip(text, 24))


def proposer(about: Mapping[str, Any]) -> str:
    """The Claw's id, or "(you)" for a person's own undo. A Claw cannot fake that, as its id would be quoted."""
    return "(you)" if about.get("by_person") else cell(about["claw_id"])


def local_time(timestamp: str, form: str = "%Y-%m-%d %H:%M") -> str:
    return datetime.fromisoformat(timestamp).astimezone().strftime(form)


def time_since(timestamp: str) -> str:
    seconds = max(0, int((datetime.now(UTC) - datetime.fromisoformat(timestamp)).total_seconds()))
    unit = next((unit for unit, length in _SECONDS_IN.items() if seconds >= 2 * length), "second")
    return count(seconds // _SECONDS_IN.get(unit, 1), unit)


def decider(header: Header) -> str:
    return "-" if header["verdict"] is None else user_name(header["approver_uid"])


def undone(header: Header) -> str:
    if "undone" not in header:
        return ""
    return f"{'undone' if header['undone'] == 'all' else 'partly undone'} by {short_id(header['undone_by'])}"


def user_name(uid: int | None) -> str:
    if uid is None:
        return "mutation_default"
    try:
        return quoted(pwd.getpwuid(uid).pw_name)
    except KeyError:
        return str(uid)


def operation_lines(operations: Sequence[Operation], indent: str = "") -> list[str]:
    rows = [(str(each["index"]), each["status"], cell(each["action"])) for each in operations]
    width = max(map(len, heads := table(rows, indent)), default=0)
    return [f"{head:{width}}  {_particulars(each)}" for head, each in zip(heads, operations, strict=True)]


def _particulars(operation: Operation) -> str:
    parts = [quoted(shorten_home(operation["path"]))]
    if "destination" in operation:
        parts += ["->", quoted(shorten_home(operation["destination"]))]
    if "executor" in operation:
        parts.append("(by the Claw)")
    if "reversible" in operation:
        parts.append("(irreversible)")
    if "undone" in operation:
        parts.append("(undone)")
    if "description" in operation:
        parts.append(f"(the Claw says: {quoted(clip(operation['description'], 200))})")
    if "amended" in operation:
        parts.append("(amended: what it writes is not what was proposed)")
    if "note" in operation:
        parts.append(f"(note: {quoted(operation['note'], None)})")
    if "error" in operation:
        parts.append(f"(error: {quoted(operation['error'])})")
    return " ".join(parts)
