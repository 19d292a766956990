"""The part of a briefing that shows the changes which belong to no group, and then each group once."""

from collections.abc import Callable, Iterable, Iterator, Sequence

from sentinel.protocol.messages import Change
from sentinel.protocol.repeats import MODE, OddHunk
from sentinel.protocol.text import and_more, clip, count, quoted, shorten_home
from sentinel_client.approver import diff_lines, views
from sentinel_client.approver.choice import Choice, place_of
from sentinel_client.approver.display import Paragraph
from sentinel_client.approver.syntax import lexer_for
from sentinel_client.approver.terms import part_name

Measure = Callable[[Iterable[Paragraph]], int]  # gives the rows that they take
Block = list[Paragraph]

_LEAST_ROOM = 8  # rows
_FEWEST_EXCERPT_LINES = 2
_SHARING = 4  # so many excerpts get a share of the room
_LONGEST_EXCERPT_LINE = 180


def groups(choice: Choice) -> Iterator[Paragraph]:
    width = max(map(len, choice.briefed_repeats), default=0)
    for letter in choice.briefed_repeats:
        yield Paragraph(choice.repeats[letter].text, label=f"{letter:{width}} - ")


def fitted(
    choice: Choice, odd: Sequence[OddHunk], changes: Sequence[Change], room: int, measure: Measure
) -> list[Paragraph]:
    """`odd` are the first of the odd changes, and `changes` their diffs. They get at least half the room."""
    room = max(room, _LEAST_ROOM)
    every = "Apart from by-products, every" if choice.by_products else "Every"
    heading = "Repeated changes:" if odd else f"{every} change inside a file is one of these:"
    blocks = [[Paragraph(heading, "bold")], *([row] for row in groups(choice))]
    for_groups = sum(map(measure, blocks))
    if for_groups > room // 2:
        for_groups = room // 3
    shown = _odd_changes(choice, odd, changes, room - for_groups, measure) if odd else []
    return shown + _first_that_fit(blocks, len(blocks), "`groups` lists them", room - measure(shown), measure)


def _odd_changes(
    choice: Choice, odd: Sequence[OddHunk], changes: Sequence[Change], room: int, measure: Measure
) -> list[Paragraph]:
    """Whole hunks if all fit, or else their changed lines, or else only the most unusual lines of the first few."""
    files = count(len({each["index"] for each in choice.odd}), "file")
    heading = Paragraph(f"In no group: {count(len(choice.odd), 'change')} in {files}", "bold")
    by_index = {change["index"]: change for change in changes}
    hunks = [_Shown(choice, each, by_index[each["index"]]) for each in odd]
    if len(odd) == len(choice.odd) and sum(hunk.changed_lines for hunk in hunks) < room:
        for context in (True, False):
            whole = [heading, *(row for hunk in hunks for row in hunk.whole(context=context))]
            if measure(whole) <= room:
                return whole
    most = max((room - 2) // min(len(hunks), _SHARING) - 1, _FEWEST_EXCERPT_LINES)
    blocks = [[heading], *(hunk.excerpt(most) for hunk in hunks)]
    return _first_that_fit(blocks, 1 + len(choice.odd), "`diff odd` shows all in full", room, measure)


def _first_that_fit(blocks: Sequence[Block], total: int, hint: str, room: int, measure: Measure) -> list[Paragraph]:
    """The heading and the first block are shown in any case."""
    if len(blocks) == total and sum(map(measure, blocks)) <= room:
        return [row for block in blocks for row in block]
    shown: list[Paragraph] = []
    taken = 0
    for block in blocks:
        room -= measure(block)
        if room < 1 and taken > 1:
            break
        shown += block
        taken += 1
    return [*shown, Paragraph(f"{and_more(total - taken)} ({hint})", "dim")] if taken < total else shown


class _Shown:
    """One odd change."""

    def __init__(self, choice: Choice, odd: OddHunk, change: Change) -> None:
        index, number, hunks = odd["index"], odd["hunk"], change["hunks"]
        path = views.path_of(choice.operations[index])
        name, place = str(index) if number is None else part_name(index, number), quoted(shorten_home(path))
        self._unusual = odd["lines"]
        self._lexer = lexer_for(path)
        if number is None or number == MODE or number >= len(hunks):  # the last, if the file has changed meanwhile
            self._lines = views.heading(change) or [line for hunk in hunks[:1] for line in hunk["lines"]]
        else:
            self._lines = hunks[number]["lines"]
            place += f", from line {place_of(hunks[number])}"
        self._header = Paragraph(place, "cyan", f"{name}  ")
        self._changed = [at for at, line in enumerate(self._lines) if not line.startswith(" ")]
        self.changed_lines = len(self._changed)

    def whole(self, *, context: bool) -> Block:
        rows = diff_lines.paragraphs(self._lines, self._lexer)
        return [self._header, *(row for row in rows if context or row.label != " ")]

    def excerpt(self, most: int) -> Block:
        places = sorted(([at for at in self._unusual if at < len(self._lines)] or self._changed)[:most])
        lines = [clip(self._lines[at], _LONGEST_EXCERPT_LINE) for at in places]
        header = self._header
        if hidden := len(set(self._changed).difference(places)):
            header = header._replace(text=f"{header.text} ({count(hidden, 'more changed line')})")
        return [header, *diff_lines.paragraphs(lines, self._lexer)]
