"""The conversation about one pending proposal, from its briefing to an answer."""

import re
from collections.abc import AsyncIterator, Iterable
from typing import Literal

from sentinel.protocol.errors import Conflict, NotPermitted
from sentinel.protocol.messages import Header, confirms
from sentinel.protocol.selection import RANGES, BadSelection
from sentinel_client.approver import views
from sentinel_client.approver.choice import Choice
from sentinel_client.approver.context import Context
from sentinel_client.approver.display import BLANK, Paragraph
from sentinel_client.approver.keyboard import Leaving

Ending = Literal["approved", "denied", "later", "queue"]

# Every line that does not start with one of these is an answer, for the daemon to judge.
_WORDS = {
    "show": ("[WHICH]", "list operations, with their numbers"),
    "diff": ("[WHICH]", "page through what changes inside the files"),
    "skip": ("WHICH", "leave operations out, and any that depend on them"),
    "include": ("WHICH", "take a skip back"),
    "review": ("[WHICH]", "approve or skip line by line"),
    "later": ("", "put this off and go to the next proposal"),
    "queue": ("", "pick another proposal"),
    "quit": ("", "leave, deciding nothing (also Ctrl-C and Ctrl-D)"),
    "help": ("", "show this (also ?)"),
}
_HINT = Paragraph(f"Words: {', '.join(_WORDS)}, cancel WHY", "dim")
_HELP = [
    *(Paragraph(meaning, label=f"{f'{word} {takes}':17}") for word, (takes, meaning) in _WORDS.items()),
    Paragraph("deny, and tell the Claw why", label=f"{'cancel [WHY]':17}"),
    Paragraph("WHICH is any mix of group letters (b), numbers (3 10-19), globs (*.log, ~/Photos/2019), and the "
              "names all, stale, skipped and dependent."),
    Paragraph("A number shows that operation, and an empty line the briefing. Any other phrase denies."),
]  # fmt: skip
_LINE_BY_LINE = Paragraph("y approve, n skip, d diff, a approve the rest, s skip the rest, q stop here", "dim")
_CANCEL = re.compile(r"\s*(cancel)[\s:,]+(\S.*?)\s*", re.IGNORECASE)
_ROWS_A_BATCH = 200


class Reviewing:
    def __init__(self, context: Context, choice: Choice) -> None:
        self._context = context
        self._link = context.link
        self._display = context.display
        self._choice = choice
        self._proposal = choice.proposal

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
                self._display.say(f"Your answer was not taken: {refusal.message}", "bold yellow")

    @property
    def _question(self) -> list[Paragraph]:
        return [_HINT, Paragraph(self._choice.briefing["prompt"], "bold")]

    async def _ask_for_phrases(self) -> list[str]:
        first = await self._context.ask(self._proposal, *self._question)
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
            id=self._proposal["id"],
            digest=self._proposal["digest"],
            skip=sorted(self._choice.skipped),
            reason=reason,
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
            case "show" | "diff":
                if not await (self._show(which) if word == "show" else self._diff(which)):
                    return  # what was shown is still on the screen, and the briefing would push it off
            case "skip" | "include" if not which:
                raise BadSelection(f"Say which, as in `{word} b`, `{word} 3 10-19` or `{word} *.log`.")
            case "skip":
                choice.rejected |= choice.select(which)
            case "include":
                wanted = choice.select(which)
                choice.rejected -= wanted
                await self._brief()
                if still := len(wanted & choice.dependent.keys()):
                    self._display.say(f"Of those, {still:,} cannot run without what is still skipped.", "yellow")
                return
            case "review":
                await self._line_by_line(sorted(choice.select(which or "all")))
        await self._brief()

    async def _brief(self) -> None:
        """Where the screen is short, blank rows go first, then the Claw's words that need a row of their own."""
        await self._choice.refresh(self._link)
        display, paragraphs = self._display, list(views.briefing(self._choice))
        if not display.fits([*paragraphs, *self._question]):
            paragraphs = [each for each in paragraphs if each != BLANK]
        if not display.fits([*paragraphs, *self._question]):
            paragraphs = [each if self._keeps_words(each) else each._replace(words=None) for each in paragraphs]
        display.show([BLANK, *paragraphs])

    def _keeps_words(self, paragraph: Paragraph) -> bool:
        """Of what a Claw performs itself, its words are all that there is to go by."""
        group = self._choice.groups.get(paragraph.label.partition(" ")[0])
        opaque = group and "executor" in self._choice.operations[group["indexes"][0]]
        return bool(opaque) or self._display.has_room_for_words(paragraph)

    async def _show(self, which: str) -> bool:
        """Like `_diff`, returns whether it filled the screen."""
        indexes = sorted(self._choice.select(which or "all"))
        start = list(views.operations(self._choice, indexes[:_ROWS_A_BATCH]))
        if len(indexes) <= _ROWS_A_BATCH and self._display.fits([*start, *self._question]):
            self._display.show(start)
            return False

        async def batches() -> AsyncIterator[Iterable[Paragraph]]:
            for at in range(0, len(indexes), _ROWS_A_BATCH):
                yield views.operations(self._choice, indexes[at : at + _ROWS_A_BATCH])

        return await self._display.page(batches())

    async def _diff(self, which: str) -> bool:
        indexes = self._choice.select(which) if which else self._choice.changing_content()
        if not indexes:
            raise BadSelection("No file's content changes. `show` lists the operations.")

        async def batches() -> AsyncIterator[Iterable[Paragraph]]:
            for index in sorted(indexes):
                answer = await self._link.call("proposal.diff", id=self._proposal["id"], index=index)
                yield [*views.operations(self._choice, [index], "bold"), *views.diff(answer["diff"]), BLANK]

        return await self._display.page(batches())

    async def _line_by_line(self, indexes: list[int]) -> None:
        rejected, at = self._choice.rejected, 0
        self._display.show([_LINE_BY_LINE])
        while at < len(indexes):
            question = Paragraph(f"Approve this one ({at + 1:,} of {len(indexes):,})? [y,n,d,a,s,q]", "bold")
            line = await self._context.ask(self._proposal, *views.operations(self._choice, [indexes[at]]), question)
            match key := line.strip().lower():
                case "y" | "yes" | "n" | "no" | "a" | "s":
                    answered = indexes[at:] if key in ("a", "s") else [indexes[at]]
                    (rejected.difference_update if key in ("y", "yes", "a") else rejected.update)(answered)
                    at += len(answered)
                case "d":
                    await self._diff(str(indexes[at]))
                case "q":
                    return
                case _:
                    self._display.show([_LINE_BY_LINE])


def _split(line: str) -> tuple[str, str]:
    word, _, rest = line.strip().partition(" ")
    if word == "?":
        return "help", ""
    if RANGES.fullmatch(word):  # it may have been meant for the queue, just as this proposal opened
        return "show", line.strip()
    return word.lower(), rest.strip()
