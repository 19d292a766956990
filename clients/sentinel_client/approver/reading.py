"""Showing the chosen part of a pending proposal: its briefing, its operations and its diffs."""

from collections.abc import AsyncIterator, Collection, Iterable, Iterator, Mapping, Sequence
from itertools import chain

from sentinel.protocol.messages import Change
from sentinel.protocol.selection import BadSelection
from sentinel.protocol.text import clip
from sentinel_client.approver import repeats, views
from sentinel_client.approver.choice import ODD, Choice
from sentinel_client.approver.context import Context
from sentinel_client.approver.display import BLANK, Paragraph
from sentinel_client.approver.terms import Selection, split_parts

_ROWS_A_BATCH = 200
_DIFFS_A_BATCH = 25
_SHORT_DESCRIPTION = 200
_MOST_ODD_FETCHED = 20
_FEW_HUNKS = 5  # so few are shown whole if they fit, also where they are a group


class Reading:
    def __init__(self, context: Context, choice: Choice, hint: Paragraph) -> None:
        self._link = context.link
        self._display = context.display
        self._choice = choice
        self._hint = hint

    @property
    def question(self) -> list[Paragraph]:
        return [self._hint, Paragraph(self._choice.briefing["prompt"], "bold")]

    async def brief(self) -> None:
        choice = self._choice
        if choice.briefed_repeats and sum(each["hunks"] for each in choice.lines.values()) > _FEW_HUNKS:
            await self._brief_by_groups()
            return
        changes = await self._few_changes()
        paragraphs, has_diffs = self._longest_that_fits(changes)
        if has_diffs:
            for change in changes:
                choice.saw(change, in_passing=True)
        elif choice.briefed_repeats:
            await self._brief_by_groups()
            return
        self._display.show([BLANK, *paragraphs])

    def _longest_that_fits(self, changes: Sequence[Change]) -> tuple[list[Paragraph], bool]:
        """If none fits, the shortest."""
        for briefing in self._briefings(changes):
            if self._display.fits([*briefing[0], *self.question]):
                break
        return briefing

    async def _brief_by_groups(self) -> None:
        """The odd changes and the groups get the rows that the rest of the briefing leaves."""
        choice, display = self._choice, self._display
        odd = choice.odd[:_MOST_ODD_FETCHED]
        changes = await choice.diffs(self._link, sorted({each["index"] for each in odd})) if odd else []
        for change in changes:
            choice.saw(change, in_passing=True)
        room = display.height - 3 - display.measure([*views.briefing(choice, ()), *self.question])
        detail = repeats.fitted(choice, odd, changes, room, display.measure)
        paragraphs = list(views.briefing(choice, [*detail, BLANK]))
        if not display.fits([*paragraphs, *self.question]):
            paragraphs = [self._with_fewer_words(each) for each in paragraphs if each != BLANK]
        display.show([BLANK, *paragraphs])

    async def _few_changes(self) -> list[Change]:
        """Every diff, if there is a chance that all fit the screen."""
        lines = [each for each in self._choice.lines.values() if each["hunks"]]
        rows = sum(1 + each["hunks"] + (each["added"] or 0) + (each["removed"] or 0) for each in lines)
        if not 0 < rows < min(self._display.height, 1000):
            return []
        return await self._choice.diffs(self._link, sorted(self._choice.lines)[:1000])

    def _briefings(self, changes: Sequence[Change]) -> Iterator[tuple[list[Paragraph], bool]]:
        """Yields ever shorter briefings, each with whether it has the diffs.

        Blank rows go first, then unchanged lines, the diffs, the list of files and the Claw's words.
        """
        choice = self._choice
        details: list[tuple[Iterator[Paragraph], bool]] = []
        if changes:
            details += [
                (chain(self._diffs(changes, context=each), repeats.groups(choice)), True) for each in (True, False)
            ]
        in_trees = (group["indexes"] for group in choice.groups.values() if "tree" in group)
        if 1 < len(files := set(choice.lines).difference(*in_trees)) < self._display.height:
            details.append((chain(views.operations(choice, sorted(files)), [BLANK]), False))
        for detail, has_diffs in (*details, (iter(()), False)):
            yield (paragraphs := list(views.briefing(choice, detail))), has_diffs
            yield (paragraphs := [each for each in paragraphs if each != BLANK]), has_diffs
        yield [self._with_fewer_words(each) for each in paragraphs], False

    def _with_fewer_words(self, paragraph: Paragraph) -> Paragraph:
        """The Claw's words stay for what it performs itself, since they are all that there is to go by."""
        if paragraph.words and not paragraph.text:
            return paragraph._replace(words=clip(paragraph.words, _SHORT_DESCRIPTION))
        group = self._choice.groups.get(paragraph.label.partition(" ")[0])
        opaque = group and "executor" in self._choice.operations[group["indexes"][0]]
        return paragraph if opaque or self._display.has_room_for_words(paragraph) else paragraph._replace(words=None)

    def _diffs(
        self, changes: Sequence[Change], *, context: bool = True, only: Collection[int] = ()
    ) -> Iterator[Paragraph]:
        for change in changes:
            yield from views.operations(self._choice, [change["index"]], "bold")
            yield from views.diff(self._choice, change, context=context, only=only)
            yield BLANK

    async def show(self, which: str) -> bool:
        """Like `diff`, returns whether it filled the screen."""
        indexes = sorted(self._choice.select(which or "all").operations)
        start = list(views.operations(self._choice, indexes[:_ROWS_A_BATCH]))
        if len(indexes) <= _ROWS_A_BATCH and self._display.fits([*start, *self.question]):
            self._display.show(start)
            return False

        async def batches() -> AsyncIterator[Iterable[Paragraph]]:
            for at in range(0, len(indexes), _ROWS_A_BATCH):
                yield views.operations(self._choice, indexes[at : at + _ROWS_A_BATCH])

        return await self._display.page(batches())

    async def groups(self, _: str) -> bool:
        if not (rows := list(repeats.groups(self._choice))):
            raise BadSelection("No change is repeated. `diff` shows them all.")
        if self._display.fits([*rows, *self.question]):
            self._display.show(rows)
            return False

        async def batches() -> AsyncIterator[Iterable[Paragraph]]:
            yield rows

        return await self._display.page(batches())

    async def diff(self, which: str) -> bool:
        """Of a group, only its own hunks are shown. The odd ones come in the briefing's order."""
        choice = self._choice
        selection = choice.select(which) if which else Selection(choice.changing_content(), {})
        indexes = selection.operations
        if not indexes:
            raise BadSelection("No file's content changes. `show` lists the operations.")
        numbered, terms = split_parts(which)
        in_full = selection.whole | numbered.keys()
        only = {index: parts for index, parts in selection.parts.items() if index not in in_full}
        by_products = choice.by_products
        first = [each["index"] for each in choice.odd] if ODD in terms else []
        ordered = dict.fromkeys([*first, *sorted(indexes, key=lambda index: (index in by_products, index))])
        return await self.page_diffs([index for index in ordered if index in indexes], only=only)

    async def page_diffs(
        self, indexes: Sequence[int], *, as_if_included: bool = False, only: Mapping[int, set[int]] | None = None
    ) -> bool:
        async def batches() -> AsyncIterator[Iterable[Paragraph]]:
            for at in range(0, len(indexes), _DIFFS_A_BATCH):
                some = indexes[at : at + _DIFFS_A_BATCH]
                for change in await self._choice.diffs(self._link, some, as_if_included=as_if_included):
                    self._choice.saw(change)
                    yield self._diffs([change], only=(only or {}).get(change["index"], ()))

        return await self._display.page(batches())
