"""The conversation about the queue: picking one proposal, or denying many."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from sentinel.protocol.errors import SentinelError, WrongState
from sentinel.protocol.messages import Header
from sentinel.protocol.selection import RANGES, BadSelection
from sentinel.protocol.text import and_more, count, escape
from sentinel_client.approver import views
from sentinel_client.approver.choice import Choice
from sentinel_client.approver.context import Context
from sentinel_client.approver.display import BLANK, Paragraph
from sentinel_client.approver.link import DECIDED_BUT_OPEN

_MOST_LISTED = 20
_PICK = "Pick one by its number or id. Enter lists them again."
_HINT = Paragraph("To deny many: `deny 2-5 [WHY]`, `deny CLAW [WHY]` or `deny all [WHY]`.", "dim")
_DENY = re.compile(r"""(deny|cancel)\s+(?:(["'])(.+?)\2|(\S+(?:\s+[0-9][0-9,-]*(?=\s|$))*))\s*(.*)""", re.IGNORECASE)


async def pick(context: Context, choices: Mapping[str, Choice], *, asked_for: bool) -> str | None:
    """The id of the proposal picked, or None if the queue is to be looked at again.

    A list that was asked for stands while more arrive, and no list gives way while a line is being typed. Otherwise
    a noisy Claw would keep the person from denying it.
    """

    async def outdated() -> None:
        if asked_for and listed:
            await link.until(lambda: any(link.state(each["id"]) != each["state"] for each in listed[:_MOST_LISTED]))
        else:
            await link.until(lambda: link.open != before)
        await context.keyboard.line_is_empty()

    link, display = context.link, context.display
    await link.whole_queue()
    listed, before = [*link.having(*DECIDED_BUT_OPEN), *link.having("pending")], dict(link.open)
    display.show([BLANK, *views.queue(listed[:_MOST_LISTED])])
    if len(listed) > _MOST_LISTED:
        display.say(f"{and_more(len(listed) - _MOST_LISTED)}, whose ids `sentinel log` gives", "dim")
    question = _PICK if listed else "No proposal is waiting. New ones appear here."
    hints = [_HINT] if len(link.having("pending")) > 1 else []
    line = await context.keyboard.ask(
        *hints,
        Paragraph(f"{question} Ctrl-C leaves.", "bold" if listed else ""),
        unless=outdated,
    )
    line = (line or "").strip()
    try:
        if denial := _DENY.fullmatch(line):
            await _deny(context, choices, _meant(denial[3] or denial[4], listed), denial[1], denial[5] or None)
        elif line and listed:
            return _find(line.lower(), listed)
    except (BadSelection, SentinelError) as mistake:
        display.say(str(mistake), "yellow")
    return None


def _find(text: str, listed: list[Header]) -> str:
    numbered = {str(number): header["id"] for number, header in enumerate(listed[:_MOST_LISTED], 1)}
    matches = [header["id"] for header in listed if len(text) >= 3 and header["id"].startswith(text)]
    if text not in numbered and len(matches) != 1:
        raise BadSelection("That is no number or id of this list. Pick a proposal first, then answer it.")
    return numbered.get(text) or matches[0]


def _meant(which: str, listed: list[Header]) -> list[Header]:
    if RANGES.fullmatch(ranges := re.sub(r"[\s,]+", ",", which)):
        spans = [[int(end) for end in each.split("-")] for each in ranges.rstrip(",").split(",")]
        if min(map(min, spans)) < 1 or max(map(max, spans)) > len(listed):
            raise BadSelection(f"The numbers of this list run from 1 to {len(listed)}.")
        meant = [each for number, each in enumerate(listed, 1) if any(min(s) <= number <= max(s) for s in spans)]
    else:
        meant = [each for each in listed if each["claw_id"] == which and "by_person" not in each]
        meant = meant or [
            each for each in listed if which == "all" or (len(which) >= 8 and each["id"].startswith(which))
        ]
    if not (pending := [each for each in meant if each["state"] == "pending"]):
        raise BadSelection(f"No waiting proposal matches {escape(which)}.")
    return pending


async def _deny(
    context: Context, choices: Mapping[str, Choice], headers: list[Header], phrase: str, reason: str | None
) -> None:
    link, denied = context.link, 0
    for header in headers:
        params: dict[str, Any] = {"id": header["id"]}
        if choice := choices.get(header["id"]):
            params = {**choice.params(choice.rejected), "notes": choice.notes_to_send()}
        with suppress(WrongState):  # answered or withdrawn meanwhile
            await link.call("proposal.decide", digest=header["digest"], phrase=phrase, reason=reason, **params)
            denied += 1
    context.display.say(f"Denied {count(denied, 'proposal')}. Nothing was changed.", "bold")
    await link.until(lambda: link.state(headers[-1]["id"]) != "pending", 1)  # its notification may be behind
