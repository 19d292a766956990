"""What `try` and `draft propose` say and ask, from the end of the command to the exit code."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import NoReturn

import click

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.messages import Proposal
from sentinel.protocol.plan import LOSSES
from sentinel.protocol.text import count, quoted, short_id, shorten_home
from sentinel_client.commands import outcome
from sentinel_client.commands.common import INTERRUPTED
from sentinel_client.drafts import proposing
from sentinel_client.drafts.proposing import Findings
from sentinel_client.drafts.store import Draft
from sentinel_client.sandbox.terminal import is_ours
from sentinel_client.sdk import blocking

_MOST_NAMED = 10


def say(line: str) -> None:
    click.echo(line, err=True)


def names(paths: Sequence[str]) -> str:
    paths = list(dict.fromkeys(paths))
    more = f" and {len(paths) - _MOST_NAMED:,} more" if len(paths) > _MOST_NAMED else ""
    return ", ".join(quoted(shorten_home(path)) for path in paths[:_MOST_NAMED]) + more


def tell_findings(draft: Draft, findings: Findings, *, despite_conflicts: bool = False) -> None:
    if draft.record["damaged"]:
        say("Warning: the machine went down while this draft was being written, so its files may be incomplete.")
    for what, paths in findings.lost.items():
        say(f"Cannot carry over {LOSSES[what]}: {names(paths)}")
    if findings.conflicts:
        fate = "Proposed all the same" if despite_conflicts else "Left as you have it"
        say(f"Conflict: changed outside the draft since it began. {fate}: {names(findings.conflicts)}")


def tell_how_to_go_on(draft: Draft, findings: Findings | None = None) -> None:
    holds = f", with {count(findings.changes, 'change')}" if findings else ""
    say(f'The draft "{draft.name}" is kept{holds}. To go on:')
    for verb in ("diff", "propose", "discard"):
        say(f"  sentinel draft {verb} {draft.name}")
    say(f"  sentinel try --draft {draft.name} -- COMMAND")


def hand_in(draft: Draft, *, despite_conflicts: bool = False, without: Sequence[str] = ()) -> Proposal:
    """The draft must be held. Ends the program if there is nothing to propose."""
    try:
        with outcome.refusals():
            findings = proposing.propose(draft, despite_conflicts=despite_conflicts, without=without)
    except BaseException as error:
        draft.sync()
        tell_how_to_go_on(draft)
        if isinstance(error, outcome.Refusal):
            say(f"  sentinel draft propose {draft.name} --without PATH")
        raise
    tell_findings(draft, findings, despite_conflicts=despite_conflicts)
    if findings.nothing and not without:
        say("Nothing changed, so there is nothing to propose.")
        draft.discard()
        raise click.exceptions.Exit(0)
    draft.sync()
    if not findings.proposal:
        tell_how_to_go_on(draft)
        if findings.conflicts:
            raise outcome.Refusal("every change is in conflict; `draft propose --despite-conflicts` proposes them")
        raise click.exceptions.Exit(0)
    return findings.proposal


def see_through(draft: Draft, proposal: Proposal, *, no_wait: bool, as_json: bool) -> NoReturn:
    """The draft must not be held, so that the person can go on in it while the proposal waits."""
    socket = draft.places.approver_socket
    try:
        if no_wait or as_json or proposal["state"] != "pending" or not (is_ours(0) and sys.stdout.isatty()):
            outcome.follow(socket, proposal, no_wait=no_wait, as_json=as_json)
        from sentinel_client.approver.session import attend

        attend(socket, only=proposal["id"])
        state = blocking.call(socket, "proposal.list", id_prefix=proposal["id"], limit=1)["proposals"][0]["state"]
        if state == "pending":
            say(f"The proposal stands. Answer {short_id(proposal['id'])} in `sentinel-approve`.")
        raise click.exceptions.Exit(INTERRUPTED if state in ("pending", "executing") else outcome.exit_code(state))
    finally:
        with suppress(SentinelError):
            if draft.load() and proposing.tidy([draft]) and not draft.record["proposal"]:
                tell_how_to_go_on(draft)


def tell_home(draft: Draft, written: str) -> None:
    if written and draft.record["lasting"]:
        say(f"Written elsewhere in your home, and kept for the Claw {quoted(draft.record['claw_id'])} only: {written}")
    elif written:
        say(f"Written elsewhere in your home, where it will not land (see --in and --claw): {written}")


def set_aside(draft: Draft, code: int, *, named: bool) -> NoReturn:
    """End without a proposal. The draft must be held."""
    findings = proposing.take_stock(draft)
    if findings.nothing and not named:
        draft.discard()
    else:
        draft.sync()
        if code:
            say(f"The command failed with exit code {code}, so nothing is proposed.")
        tell_findings(draft, findings)
        tell_how_to_go_on(draft, findings)
    raise click.exceptions.Exit(code)


@contextmanager
def opened(places: Locations, name: str) -> Iterator[Draft]:
    """A kept draft, held and up to date."""
    proposing.tidy([Draft.find(places, name)])
    with (draft := Draft.find(places, name)).held():
        draft.load()
        yield draft


def take_back_proposal(draft: Draft) -> None:
    """Two proposals of one draft could not both run."""
    if earlier := draft.record["proposal"]:
        if not proposing.withdraw(draft, earlier):
            raise outcome.Refusal(f"the draft's proposal {short_id(earlier)} is running; ask again when it has ended")
        say(f"Withdrew the draft's earlier proposal {short_id(earlier)}.")
