"""The conversations about an approved proposal: while it runs, and when it is stuck."""

import asyncio

from sentinel.protocol.errors import WrongState
from sentinel.protocol.messages import CONFIRM, Event, Proposal, confirms
from sentinel.protocol.text import short_id
from sentinel_client.approver import outcomes
from sentinel_client.approver.context import Context
from sentinel_client.approver.display import Paragraph

_SECONDS_WITHOUT_A_BAR = 0.5
_SECONDS_FOR_THE_CLAW = 2

_WAYS_OUT = {
    "awaiting_claw": {
        "keep": "count the Claw's operations as done, and commit",
        "rollback": "take Sentinel's part back; whatever the Claw did stays",
    },
    "rollback_failed": {
        "keep": "accept the files as they are now, and commit what remains",
        "rollback": "try the rollback again, once the cause is mended",
    },
}


async def follow(context: Context, proposal_id: str) -> None:
    """Show progress until the proposal comes to rest, or the person leaves it running."""
    link, latest = context.link, None

    def note(event: Event) -> None:
        nonlocal latest
        latest = event

    async def ask(question: str) -> str | None:
        if waiting.done():
            return None
        line = await context.keyboard.ask(
            Paragraph(question), unless=lambda: asyncio.wait([waiting]), label=lambda: outcomes.progress(latest)
        )
        if line is None:
            context.keyboard.expect_stray_answer()
        return line

    waiting = asyncio.create_task(link.call("proposal.wait", note, id=proposal_id))
    try:
        await asyncio.wait([waiting], timeout=_SECONDS_WITHOUT_A_BAR)
        while (line := await ask("Running. `abort` rolls it back; `later` lets it run unwatched.")) is not None:
            if line.strip().lower() == "later":
                return
            if line.strip().lower() == "abort" and confirms(phrase := await ask(_to_confirm("abort it")) or ""):
                await _abort(context, proposal_id, phrase)
                break
        if (await waiting)["state"] == "awaiting_claw":  # most Claws report at once, and are not stuck
            await link.until(lambda: link.state(proposal_id) in (None, "rollback_failed"), _SECONDS_FOR_THE_CLAW)
    finally:
        waiting.cancel()


async def _abort(context: Context, proposal_id: str, phrase: str) -> None:
    context.display.say("Rolling back.")
    try:
        await context.link.call("proposal.resolve", id=proposal_id, outcome="rollback", phrase=phrase)
    except WrongState:
        context.display.say("It had already ended.", "yellow")


async def rescue(context: Context, proposal: Proposal) -> bool:
    """Offer the ways out of a stuck state. Returns whether the person took one."""
    ways = _WAYS_OUT[proposal["state"]]
    menu = [Paragraph(meaning, label=f"{word:10}") for word, meaning in {**ways, "later": "leave it as it is"}.items()]
    context.display.show(outcomes.outcome(proposal))
    while (word := (await context.ask(proposal, *menu)).strip().lower()) != "later":
        if word in ways:
            action = f"{'keep' if word == 'keep' else 'roll back'} {short_id(proposal['id'])}"
            if confirms(phrase := await context.ask(proposal, Paragraph(_to_confirm(action), "bold"))):
                await context.link.call("proposal.resolve", id=proposal["id"], outcome=word, phrase=phrase)
                return True
    return False


def _to_confirm(action: str) -> str:
    return f'Answer "{CONFIRM}" to {action}; anything else goes back.'
