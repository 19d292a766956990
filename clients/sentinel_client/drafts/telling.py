"""What `try`, `agent` and `draft propose` say and ask, from the end of the command to the exit code."""

from collections.abc import Iterator, Sequence
from typing import NoReturn

import click

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.locations import Locations
from sentinel.protocol.plan import LOSSES
from sentinel.protocol.text import count, escape, listed, quoted, short_id, show_size
from sentinel_client.commands import asking, outcome
from sentinel_client.drafts import live, outcomes, proposing
from sentinel_client.drafts.progress import names
from sentinel_client.drafts.proposing import Findings
from sentinel_client.drafts.store import Draft, usage

_MUCH_SPACE, _MANY_DRAFTS = 1 << 30, 10


def say(line: str) -> None:
    click.echo(line, err=True)


def lines_about(findings: Findings) -> Iterator[str]:
    """Yield lines on what is left out. A briefing says the same, so these are for when none is shown here."""
    report = findings.report
    if report.get("damaged"):
        yield "Warning: the machine went down while this draft was being written, so its files may be incomplete."
    if jobs := report.get("still_running"):
        yield f"Ended, since it was still running after the command: {listed(jobs, 5, escape)}"
    for why, paths in report.get("lost", {}).items():
        yield f"Not carried over, {LOSSES[why]}: {names(paths)}"
    if conflicts := report.get("conflicts"):
        yield f"Conflict: you have changed these too. Left as you have them: {names(conflicts)}"
    if overridden := report.get("overridden"):
        yield f"Conflict: you have changed these too. Proposed all the same: {names(overridden)}"
    for path, process in report.get("in_use", {}).items():
        yield f"Conflict: {escape(process)} has {names([path])} open for writing, so it is left as it is."
    if not findings.proposal:
        yield from findings.remarks


def tell(findings: Findings) -> None:
    for line in lines_about(findings):
        say(line)


def tell_how_to_go_on(draft: Draft, findings: Findings | None = None) -> None:
    holds = f", with {count(findings.changes, 'change')}" if findings else ""
    say(f'The draft "{draft.name}" is kept{holds}. To go on:')
    for verb in ("diff", "propose", "discard"):
        say(f"  sentinel draft {verb} {draft.name}")
    say(f"  sentinel try --draft {draft.name} -- COMMAND")
    _tell_of_space(draft.places)


def _tell_of_space(places: Locations) -> None:
    """Mention the space that drafts take, if it is much. A few drafts are not worth measuring."""
    if len(Draft.all(places)) >= _MANY_DRAFTS // 2:
        drafts, size = usage(places)
        if size >= _MUCH_SPACE or len(drafts) >= _MANY_DRAFTS:
            say(f"{count(len(drafts), 'draft')} now take {show_size(size)}: see `sentinel draft discard --help`.")


def take_back_proposal(draft: Draft) -> None:
    """Withdraw the draft's proposal, or take in its outcome. Two proposals of one draft could not both run."""
    if (earlier := draft.record.proposal) and proposing.withdraw(draft):
        say(f"Withdrew the draft's earlier proposal {short_id(earlier)}.")
    outcomes.take_in(draft)


def hand_in(draft: Draft, *, despite_conflicts: bool = False, without: Sequence[str] = ()) -> Findings:
    """Propose a draft, holding its turn. One in which nothing has changed is discarded, unless it runs."""
    try:
        with outcome.refusals():
            findings = proposing.propose(draft, despite_conflicts=despite_conflicts, without=without)
    except BaseException as error:
        draft.make_durable()
        tell_how_to_go_on(draft)
        if isinstance(error, outcome.Refusal):
            say(f"  sentinel draft propose {draft.name} --without PATH")
        raise
    if findings.nothing and not findings.is_narrowed and not draft.is_running():
        draft.discard()
    else:
        draft.make_durable()
    return findings


def see_through(draft: Draft, findings: Findings, *, no_wait: bool, as_json: bool, code: int = 0) -> NoReturn:
    """Ask or wait for the answer, and exit. A failed command's `code` is the exit code whatever the answer.

    The caller must not hold the draft's turn, so that the draft can be used while its proposal waits.
    """
    if no_wait or not (findings.proposal and asking.can_ask()):
        tell(findings)
    if not findings.proposal:
        _end_without_proposal(draft, findings, code)
    try:
        state = outcome.ask_or_wait(findings.proposal, no_wait=no_wait, as_json=as_json)
    finally:
        if not (no_wait or outcomes.tidy(draft) or draft.record.proposal or draft.is_running()):
            tell_how_to_go_on(draft)
    if not code and state == "committed" and findings.leaves_work_out:
        raise outcome.Refusal("not all of the command's work has landed; the draft has the rest")
    raise click.exceptions.Exit(code or outcome.exit_code(state))


def _end_without_proposal(draft: Draft, findings: Findings, code: int) -> NoReturn:
    if findings.nothing and not code:
        if own := findings.report.get("claws_own"):
            say(f"Written and kept for the Claw {quoted(draft.record.claw_id)} only: {names(own)}")
        say(f"Nothing {'else ' if findings.is_narrowed else ''}changed, so there is nothing to propose.")
    if draft.exists() and not draft.is_running():
        tell_how_to_go_on(draft)
    if findings.leaves_work_out and not code:
        hint = "; `draft propose --despite-conflicts` proposes conflicts" if findings.report.get("conflicts") else ""
        raise outcome.Refusal(f"none of the command's work can land{hint}")
    raise click.exceptions.Exit(code)


def set_aside(draft: Draft, code: int, *, named: bool) -> NoReturn:
    """Keep the draft without proposing it, say how to go on, and exit. The caller holds the draft's turn."""
    findings = proposing.take_stock(draft)
    if findings.nothing and not (named or draft.record.proposal):
        draft.discard()
    else:
        draft.make_durable()
        if code:
            say(f"The command failed with exit code {code}, so nothing is proposed.")
        tell(findings)
        tell_how_to_go_on(draft, findings)
    raise click.exceptions.Exit(code)


def finish(draft: Draft, code: int, *, no_wait: bool, as_json: bool) -> NoReturn:
    """Propose all that is left once the last command has ended. A waiting proposal stays if it holds all of that."""
    if not draft.exists():  # it has landed whole, and another command has seen that
        raise click.exceptions.Exit(code)
    with draft.turn():
        if outcomes.wait_while_it_runs(draft):
            raise click.exceptions.Exit(code)
        findings = proposing.still_whole(draft) if draft.record.proposal else None
        if not findings:
            take_back_proposal(draft)
            findings = hand_in(draft)
    see_through(draft, findings, no_wait=no_wait, as_json=as_json, code=code)


def preview(draft: Draft, code: int) -> NoReturn:
    """Show the briefing and the diff, and keep nothing."""
    from sentinel_client.commands import patches

    with draft.turn():
        try:
            with outcome.refusals():
                findings, summary = proposing.preview(draft)
            if summary:
                click.echo(summary.rpartition("\n")[0])  # without its question
                with proposing.compared(draft) as landing:
                    pairs = landing.pairs()
                patches.show(pairs)
            else:
                tell(findings)
                say("Nothing would change.")
        finally:
            draft.discard()
    raise click.exceptions.Exit(code)


def review(draft: Draft) -> None:
    """Handle the review key: ask about the waiting proposal, or about what is new, and then sync the draft."""
    places, name = draft.places, draft.name
    try:
        proposal_id, findings = live.waiting(places, name), None
        if not proposal_id and (findings := live.propose(places, name, only_if_new=False)) and findings.proposal:
            proposal_id = findings.proposal["id"]
        if proposal_id:
            asking.ask_here(places, proposal_id)
            live.sync(places, name)
            return
        if findings:
            tell(findings)
        say("Nothing new to review.")
    except SentinelError as error:
        say(f"Error: {error.message}")
    click.pause("Press a key to go back.", err=True)
