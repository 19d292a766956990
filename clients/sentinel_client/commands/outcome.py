"""What the commands that propose share: asking or waiting for an answer, telling the outcome, and the exit code."""

import sys
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NoReturn

import click

from sentinel.protocol.errors import Conflict, InvalidParams, NotPermitted, OverLimit, WrongState
from sentinel.protocol.messages import Event, Proposal, State
from sentinel.protocol.text import and_more, count, escape, in_local_time, short_id, show_path, show_size
from sentinel_client.commands import display
from sentinel_client.commands.asking import ask_here
from sentinel_client.commands.common import INTERRUPTED, explain, locations
from sentinel_client.sdk import blocking, flows

EXIT_CODES_HELP = (
    "Exits 0 committed, handed over or queued; 1 error; 2 usage; 3 denied or withdrawn; 4 refused or stale; "
    "5 rolled back; 6 rollback failed."
)
_REFUSED = 4
_OUTCOMES: dict[State, tuple[int, str]] = {
    "pending": (0, "waits for an answer in `sentinel-approve`"),
    "executing": (0, "is approved and running"),
    "awaiting_claw": (0, "is handed over, and waits for the Claw to report on its own operations"),
    "committed": (0, "is committed"),
    "denied": (3, "was denied, and nothing was changed"),
    "withdrawn": (3, "was withdrawn, and nothing was changed"),
    "stale": (_REFUSED, "is stale, and nothing was changed"),
    "rolled_back": (5, "was rolled back"),
    "rollback_failed": (6, "could not be rolled back in full; `sentinel-approve` shows the ways out"),
}
_OPERATIONS_SHOWN = 20
_SECONDS_BETWEEN_LOGGED_LINES = 5

no_wait_option = click.option("--no-wait", is_flag=True, help="Queue the proposal, print its id and leave.")
touch_option = click.option("--touch", is_flag=True, help="Give what comes back from a deletion the present time too.")


class Refusal(click.ClickException):
    exit_code = _REFUSED


@contextmanager
def refusals(noun: str = "target") -> Iterator[None]:
    try:
        yield
    except (InvalidParams, Conflict, NotPermitted, WrongState, OverLimit) as error:
        raise Refusal(explain(error, noun)) from None


def request(method: str, *, no_wait: bool, as_json: bool, **params: Any) -> NoReturn:
    """Have the daemon write a proposal for the person, and ask them about it."""
    socket_path = locations().approver_socket
    with refusals("operation"):  # the person wrote no targets, and `show` and --except number operations
        proposal = blocking.call(socket_path, method, **params)
    raise click.exceptions.Exit(exit_code(ask_or_wait(proposal, no_wait=no_wait, as_json=as_json, err=False)))


def ask_or_wait(proposal: Proposal, *, no_wait: bool = False, as_json: bool = False, err: bool = True) -> State:
    """Ask on the person's terminal if there is one, or else wait for `sentinel-approve`. Returns the final state.

    With `err`, standard output gets nothing but the JSON of `as_json`, or the id of `no_wait`.
    If the person leaves the question, or stops waiting, the program exits with 130 and the proposal stands.
    """
    places = locations()
    if no_wait or proposal["state"] != "pending" or not ask_here(places, proposal["id"]):
        return _wait_and_tell(places.approver_socket, proposal, no_wait=no_wait, as_json=as_json, err=err)
    answered: Proposal = blocking.call(places.approver_socket, "proposal.get", id=proposal["id"])
    if as_json:
        display.print_json(answered)
    if answered["state"] == "pending":
        click.echo(f"The proposal stands. Answer {short_id(proposal['id'])} in `sentinel-approve`.", err=True)
    if answered["state"] in ("pending", "executing"):
        raise click.exceptions.Exit(INTERRUPTED)
    return answered["state"]


def follow(socket_path: Path, proposal: Proposal, *, no_wait: bool, as_json: bool) -> NoReturn:
    """For a Claw, which never asks: wait for the outcome, tell it and exit."""
    state = _wait_and_tell(socket_path, proposal, no_wait=no_wait, as_json=as_json, err=False)
    raise click.exceptions.Exit(exit_code(state))


def _wait_and_tell(socket_path: Path, proposal: Proposal, *, no_wait: bool, as_json: bool, err: bool) -> State:
    if not no_wait:
        proposal = _wait(socket_path, proposal)
    if err or as_json or no_wait:
        click.echo("\n".join(_outcome(proposal)), err=True)
    else:
        display.print_lines(_outcome(proposal))
    if as_json:
        display.print_json(proposal)
    elif no_wait:
        display.print_lines([proposal["id"]])
    return proposal["state"]


def exit_code(state: State) -> int:
    return _OUTCOMES[state][0]


def _wait(socket_path: Path, proposal: Proposal) -> Proposal:
    progress = _Progress()
    try:
        if proposal["state"] == "pending":
            progress.tell(_headline(proposal))
        return blocking.run(socket_path, flows.wait(proposal["id"], progress.advance), progress.daemon_away)
    except KeyboardInterrupt:
        progress.tell(f"\nStopped waiting. The proposal stands: `sentinel show {short_id(proposal['id'])}`")
        raise
    finally:
        progress.end_line()


def _headline(proposal: Proposal) -> str:
    changes = count(proposal["operation_count"], "change")
    return f"Proposal {short_id(proposal['id'])} ({changes}) {_OUTCOMES[proposal['state']][1]}."


def _outcome(proposal: Proposal) -> list[str]:
    lines = [_headline(proposal)]
    if proposal["reason"]:
        lines.append(f"Reason: {in_local_time(escape(proposal['reason']))}")
    statuses = Counter(operation["status"] for operation in proposal["operations"])
    if len(statuses) > 1:
        lines.append(", ".join(f"{number:,} {status.replace('_', ' ')}" for status, number in statuses.items()))
    notable = [
        operation
        for operation in proposal["operations"]
        if operation.keys() & {"error", "note", "amended"}
        or operation["status"] in ("failed", "rollback_failed", "handed_over")
    ]
    lines += display.operation_lines(notable[:_OPERATIONS_SHOWN], "  ")
    if len(notable) > _OPERATIONS_SHOWN:
        lines.append(f"  {and_more(len(notable) - _OPERATIONS_SHOWN)}: `sentinel show {short_id(proposal['id'])}`")
    return lines


class _Progress:
    """On a terminal, one line that is written over. Elsewhere, a new line now and then."""

    def __init__(self) -> None:
        self._open_line = ""
        self._logged_at = float("-inf")
        self._away = False
        self._waits_for: str | None = None

    def advance(self, event: Event) -> None:
        if self._away:
            self._away = False
            self.tell("The daemon is back.")
        if (mount := event.get("waits_for")) != self._waits_for:
            self._waits_for = mount
            self.tell(f"Waiting: the disk at {show_path(mount)} does not answer." if mount else "Going on.")
        if event["state"] != "executing" or mount:
            return
        line = f"Approved and running: {event['done']:,} of {event['total']:,} done"
        if event["bytes_total"]:
            line += f", {show_size(event['bytes_done'])} of {show_size(event['bytes_total'])}"
        if sys.stderr.isatty():
            self._open_line = line.ljust(len(self._open_line))
            click.echo(f"\r{self._open_line}", err=True, nl=False)
        elif time.monotonic() - self._logged_at >= _SECONDS_BETWEEN_LOGGED_LINES:
            self._logged_at = time.monotonic()
            self.tell(line)

    def daemon_away(self) -> None:
        if not self._away:
            self._away = True
            self.tell("The daemon has stopped. The proposal is stored; waiting for the daemon to return.")

    def tell(self, line: str) -> None:
        self.end_line()
        click.echo(line, err=True)

    def end_line(self) -> None:
        if self._open_line:
            click.echo(f"\r{' ' * len(self._open_line)}\r", err=True, nl=False)
            self._open_line = ""
