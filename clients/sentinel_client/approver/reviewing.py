"""The conversation about one pending proposal, from its briefing to an answer."""

import re
from typing import Literal

from prompt_toolkit.utils import is_dumb_terminal

from sentinel.protocol.errors import Conflict, NotPermitted
from sentinel.protocol.messages import Header, confirms
from sentinel.protocol.selection import RANGES, BadSelection
from sentinel.protocol.text import in_local_time
from sentinel_client.approver import views
from sentinel_client.approver.amending import Amending
from sentinel_client.approver.browser import browse
from sentinel_client.approver.choice import Choice
from sentinel_client.approver.context import Context
from sentinel_client.approver.display import BLANK, Paragraph
from sentinel_client.approver.keyboard import LEAVING, Leaving
from sentinel_client.approver.reading import Reading
from sentinel_client.approver.terms import PARTS

Ending = Literal["approved", "denied", "later", "queue"]

# Every line that does not start with one of these is an answer, for the daemon to judge.
_WORDS = {
    "browse": ("", "read and tick folders, files and hunks on a full screen"),
    "show": ("[WHICH]", "list operations, with their numbers"),
    "diff": ("[WHICH]", "page through what changes inside the files"),
    "groups": ("", "list every repeated change"),
    "skip": ("WHICH", "leave out operations or hunks, and what depends on them"),
    "drop": ("WHICH", "skip them, and take them out of their draft too"),
    "include": ("WHICH", "take a skip or a drop back"),
    "edit": ("WHICH", "mend the new content in $VISUAL or $EDITOR"),
    "reset": ("WHICH", "go back to the content that the Claw proposed"),
    "note": ("WHICH TEXT", "tell the Claw something, whatever you decide"),
    "review": ("[WHICH]", "approve or skip the operations one by one"),
    "later": ("", "put this off and go to the next proposal"),
    "queue": ("", "pick another proposal, or deny many"),
    "quit": ("", "leave, deciding nothing (also q, exit, Ctrl-C and Ctrl-D)"),
    "help": ("", "show this (also ?)"),
}
_HINT = Paragraph("Words: browse, diff, show, skip, drop, include, edit, note, help, cancel WHY", "dim")
_HELP = [
    *(Paragraph(meaning, label=f"{f'{word} {takes}':17}") for word, (takes, meaning) in _WORDS.items()),
    Paragraph("deny, and tell the Claw why", label=f"{'cancel [WHY]':17}"),
    Paragraph("WHICH is any mix of group letters (b), numbers (3 10-19), hunks (3.1), modes (3.mode), globs "
              "(*.log, ~/Photos/2019), and the names all, odd, outside, stale, skipped, dropped, dependent and "
              "amended."),
    Paragraph("A number shows that operation, and an empty line the briefing. Any other phrase denies."),
]  # fmt: skip
_LINE_BY_LINE = Paragraph("y approve, n skip, d diff, a approve the rest, s skip the rest, q stop here", "dim")
_CANCEL = re.compile(r"\s*(cancel)[\s:,]+(\S.*?)\s*", re.IGNORECASE)


class Reviewing:
    def __init__(self, context: Context, choice: Choice) -> None:
        self._context = context
        self._link = context.link
        self._display = context.display
        self._choice = choice
        self._proposal = choice.proposal
        self._reading = Reading(context, choice, _HINT)
        self._amending = Amending(context, choice)

    async def run(self) -> Ending:
        await self._brief()
        while True:
            phrases = await self._ask_for_phrases()
            word, which = _split(phrases[-1])
            try:
                if word in ("later", "queue"):
                    return "later" if word == "later" else "queue"
                if not word or word in _WORDS:
                    await self._obey(word, which)
                else:
                    return await self._decide(phrases)
            except BadSelection as mistake:
                self._display.say(str(mistake), "yellow")
            except (Conflict, NotPermitted) as refusal:
                await self._brief()
                self._display.say(f"Your answer was not taken: {in_local_time(refusal.message)}", "bold yellow")

    async def _ask_for_phrases(self) -> list[str]:
        first = await self._context.ask(self._proposal, *self._reading.question)
        gate = self._choice.briefing["irreversible_prompt"]
        if not gate or not confirms(first):
            return [first]
        warning, *details, question = gate.split("\n")
        self._display.show([BLANK, Paragraph(warning, "bold red"), *map(Paragraph, details)])
        while not (second := await self._context.ask(self._proposal, Paragraph(question, "bold"))).strip():
            pass
        return [first, second]

    async def _decide(self, phrases: list[str]) -> Ending:
        reason = None
        if cancelled := _CANCEL.fullmatch(phrases[-1]):
            phrases, reason = [*phrases[:-1], cancelled[1]], cancelled[2]
        header: Header = await self._link.call(
            "proposal.decide",
            digest=self._proposal["digest"],
            reason=reason,
            notes=self._choice.notes_to_send(),
            **self._choice.params(),
            **dict(zip(("phrase", "irreversible_phrase"), phrases, strict=False)),
        )
        return "approved" if header["verdict"] == "APPROVED" else "denied"

    async def _obey(self, word: str, which: str) -> None:
        choice = self._choice
        match word:
            case "quit":
                raise Leaving
            case "help":
                self._display.show(_HELP)
                return
            case "show" | "diff" | "groups":
                read = {"show": self._reading.show, "diff": self._reading.diff, "groups": self._reading.groups}[word]
                if not await read(which):
                    return  # what was shown is still on the screen, and the briefing would push it off
            case "edit" if not which and len(choice.lines) == 1:
                await self._amending.edit(*choice.lines)
            case "skip" | "drop" | "include" | "edit" | "reset" | "note" if not which:
                text = " TEXT" if word == "note" else ""
                raise BadSelection(f"Say which, as in `{word} b{text}`, `{word} 3{text}` or `{word} *.log{text}`.")
            case "skip":
                await self._amending.choose(which, "skip")
            case "drop":
                await self._amending.choose(which, "drop")
            case "include":
                wanted = await self._amending.choose(which, "include")
                await self._brief()
                if still := len(wanted & choice.dependent.keys()):
                    self._display.say(f"Of those, {still:,} cannot run without what is still skipped.", "yellow")
                return
            case "edit":
                await self._amending.edit_one(which)
            case "reset":
                for index in choice.select(which).operations:
                    choice.amend(index, None)
            case "note":
                await self._amending.note(which)
            case "browse" if is_dumb_terminal():
                raise BadSelection("This terminal has no full screen. `diff` and `skip` do the same here.")
            case "browse":
                await browse(self._context, choice)
            case "review":
                await self._line_by_line(sorted(choice.select(which or "all").operations))
        await self._brief()

    async def _brief(self) -> None:
        await self._choice.refresh(self._link)
        await self._reading.brief()

    async def _line_by_line(self, indexes: list[int]) -> None:
        at = 0
        self._display.show([_LINE_BY_LINE])
        while at < len(indexes):
            question = Paragraph(f"Approve this one ({at + 1:,} of {len(indexes):,})? [y,n,d,a,s,q]", "bold")
            line = await self._context.ask(
                self._proposal, *views.operations(self._choice, [indexes[at]]), question, leaving=("quit", "exit")
            )
            match key := line.strip().lower():
                case "y" | "yes" | "n" | "no" | "a" | "s":
                    answered = indexes[at:] if key in ("a", "s") else [indexes[at]]
                    if key in ("n", "no", "s"):
                        self._choice.choose(answered, "skip")
                    else:  # the hunks that were chosen in the others stay so
                        self._choice.choose(self._choice.rejected.intersection(answered), "include")
                    at += len(answered)
                case "d":
                    await self._choice.refresh(self._link)
                    await self._reading.page_diffs([indexes[at]], as_if_included=True)
                case "q":
                    return
                case _:
                    self._display.show([_LINE_BY_LINE])


def _split(line: str) -> tuple[str, str]:
    word, _, rest = line.strip().partition(" ")
    if word == "?":
        return "help", ""
    if word.lower() in LEAVING:
        return "quit", ""
    if PARTS.fullmatch(word):
        return "diff", line.strip()
    if RANGES.fullmatch(word):  # it may have been meant for the queue, just as this proposal opened
        return "show", line.strip()
    return word.lower(), rest.strip()
