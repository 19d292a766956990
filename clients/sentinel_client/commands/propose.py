import json
from typing import cast

import click

from sentinel.protocol.errors import InvalidParams, SentinelError
from sentinel.protocol.keys import lower_keys
from sentinel.protocol.plan import Plan
from sentinel.protocol.text import escape, show_path
from sentinel_client.commands import display
from sentinel_client.commands.common import home_option, json_option, locations
from sentinel_client.commands.outcome import EXIT_CODES_HELP, follow, no_wait_option, refusals
from sentinel_client.sdk import blocking, flows


@click.command("propose", epilog=EXIT_CODES_HELP)
@click.argument("file", metavar="FILE|-", type=click.Path(allow_dash=True, readable=False))
@no_wait_option
@json_option
@click.option("--key", metavar="KEY", help="The same key and plan give the first proposal again, not a second one.")
@click.option("--preview", is_flag=True, help="Check the plan and print its briefing. Queue nothing.")
@home_option
def command(file: str, no_wait: bool, as_json: bool, key: str | None, preview: bool) -> None:
    """Propose a plan and wait for its outcome.

    The plan is JSON. Its relative paths start at the current folder, unless it has a "cwd".

    \b
      {"claw_id": "shell", "operation_type": "tidy", "targets": [
        {"action": "move", "path": "a.md", "destination": "archive/"}]}

    \b
    Examples:
      sentinel propose plan.json
      make-plan | sentinel propose --json -
      sentinel propose --no-wait --key "tidy-$(date +%F)" plan.json
    """
    socket_path = locations().claw_socket
    with refusals():
        plan = _read_plan(file)
        if not preview:
            follow(socket_path, blocking.run(socket_path, flows.submit(plan, key)), no_wait=no_wait, as_json=as_json)
        result = blocking.call(socket_path, "proposal.preview", plan=plan)
    if as_json:
        display.print_json(result)
    else:
        display.print_lines([result["summary"].rpartition("\n")[0]])  # without its question


def _read_plan(file: str) -> Plan:
    with open(0 if file == "-" else file, "rb") as stream:
        try:
            plan = json.loads(stream.read(), parse_constant=_refuse_constant)
        except (ValueError, RecursionError) as error:
            source = "standard input" if file == "-" else show_path(file)
            raise SentinelError(f"{source} cannot be read as JSON: {escape(f'{error}{_found_at(error)}')}") from None
    if not isinstance(plan, dict):
        raise InvalidParams("plan: must be an object with claw_id, operation_type and targets")
    try:
        plan = lower_keys(plan)
    except ValueError as error:
        raise InvalidParams(f"plan: {error}") from None
    if plan.get("cwd") is None:
        plan["cwd"] = flows.current_folder()
    return cast(Plan, plan)


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a JSON value")


def _found_at(error: Exception) -> str:
    """Quote the text at a JSON error, which shows a code fence, a comment or a comma too many."""
    if not isinstance(error, json.JSONDecodeError):
        return ""
    if not error.doc.strip():
        return "; it is empty"
    before, after = error.doc[: error.pos].rstrip()[-1:], error.doc[error.pos : error.pos + 20].partition("\n")[0]
    if not after:
        return ""
    return f"; found {after!a} after a comma" if before == "," else f"; found {after!a}"
