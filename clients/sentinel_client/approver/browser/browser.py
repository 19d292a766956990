"""What the keys do. None waits for the daemon: what a key needs from there is fetched behind it."""

import asyncio
from collections.abc import Callable, Collection
from typing import Literal

from sentinel.protocol.messages import Change
from sentinel.protocol.repeats import MODE
from sentinel.protocol.selection import BadSelection
from sentinel_client.approver import views
from sentinel_client.approver.amending import Amending
from sentinel_client.approver.browser.pane import Pane
from sentinel_client.approver.browser.tree import Folder, Tree
from sentinel_client.approver.choice import ODD, Choice, How
from sentinel_client.approver.context import Context
from sentinel_client.approver.terms import Selection

Tick = Literal["x", " ", "~", "d"]

_LAST = 1 << 30
_ROWS_A_SEARCH = 200
_LEAST_SECONDS_FOR_MORE_TICKS, _MOST_SECONDS_FOR_MORE_TICKS = 0.3, 2


class Browser:
    def __init__(self, context: Context, choice: Choice) -> None:
        self.choice = choice
        self.amending = Amending(context, choice)
        self.tree = Tree(choice.operations, choice.by_products, _groups(choice))
        self.pane: Pane | None = None  # of the current row, once it is here
        self.in_diff = False
        self.wanted = ""  # by the search, in lower case
        self.message = ""
        self.height = 1  # of the tree and the diff
        self.is_reviewed = True  # the daemon has simulated the ticks as they are
        self._link = context.link
        self._needs_review = asyncio.Event()
        self._needs_diff = asyncio.Event()
        self._fetching = asyncio.Lock()
        self._seek = False  # the next pane opens at what was searched for
        self._opens_at = 0, 0  # or else at this hunk and top row
        self._count_ticks()
        self._go_to_first_diff()

    async def keep_reviewed(self, redraw: Callable[[], None]) -> None:
        """Have the daemon simulate the ticks, once they have stood for a moment and the diff in view is here.

        That moment is longer for a large plan: the next tick would outdate its simulation, which slows each diff.
        """
        while True:
            await self._needs_review.wait()
            self._needs_review.clear()
            seconds = max(self.choice.seconds_to_refresh, _LEAST_SECONDS_FOR_MORE_TICKS)
            await asyncio.sleep(min(seconds, _MOST_SECONDS_FOR_MORE_TICKS))
            async with self._fetching:
                if self._needs_review.is_set():
                    continue
            await self.choice.refresh(self._link)
            self._count_ticks()
            self.is_reviewed = not self._needs_review.is_set()
            self._needs_diff.set()  # what depends on the ticks is known only now
            redraw()

    async def keep_diff(self, redraw: Callable[[], None]) -> None:
        """It does not wait for the review: the daemon knows at once a diff that the ticks have no bearing on."""
        while True:
            await self._needs_diff.wait()
            self._needs_diff.clear()
            if not isinstance(index := self.tree.current, int):
                continue
            async with self._fetching:
                (change,) = await self.choice.diffs(self._link, [index], as_if_included=True)
            if not self._needs_diff.is_set():
                self._open(change)
                redraw()

    def _open(self, change: Change) -> None:
        hunk, top = (self.pane.hunk, self.pane.top) if self.pane else self._opens_at
        self.pane = Pane(change, views.path_of(self.choice.operations[change["index"]]), hunk, top)
        self.pane.sought, self._seek = self.wanted if self._seek else "", False
        self.choice.saw(change)

    def _go_to_first_diff(self) -> None:
        """With groups, that is the most unusual change, or else the first group's row."""
        rows, lines = self.tree.rows, self.choice.lines
        if self.choice.repeats:
            self.tree.go_to(1 if self.choice.odd else 0)
        elif lines:
            self.tree.go_to(next(place for place, row in enumerate(rows) if isinstance(row, int) and row in lines))
        else:
            self.next_file(1)
        self._moved()

    def _count_ticks(self) -> None:
        self.skipped = self.choice.skipped
        self._in_part = {index for index, each in self.choice.amendments.items() if each.skipped}
        self._ticks: dict[Folder | int, Tick] = {}

    def tick(self, row: Folder | int) -> Tick:
        if row not in self._ticks:
            ways = self._ways(row)
            if "include" in ways:
                self._ticks[row] = "x" if len(ways) == 1 else "~"
            else:
                self._ticks[row] = "d" if ways == {"drop"} else " "
        return self._ticks[row]

    def _ways(self, row: Folder | int) -> set[How]:
        """What becomes of the things in a row."""
        choice = self.choice
        if isinstance(row, Folder) and row.is_group:
            whole, parts = choice.repeats[row.name].members
            return {*map(choice.how, whole), *(choice.how(index, part) for index in parts for part in parts[index])}
        inside = self.tree.inside(row)
        left_out = self.skipped.intersection(inside) if self.skipped else set()
        ways = set(map(choice.how, left_out))
        if len(left_out) < len(inside):
            ways.add("include")
            if self._in_part and not self._in_part.isdisjoint(inside):
                ways.add("skip")
        return ways

    def move(self, by: int) -> None:
        if not self.in_diff:
            self.tree.move(by)
            self._moved()
        elif abs(by) > 1:
            self.scroll_diff(by)
        elif self.pane and not self.pane.step(by):
            self.next_file(by)
            self._opens_at = (_LAST if by < 0 else 0), 0

    def next_file(self, direction: int) -> None:
        tree, in_diff = self.tree, self.in_diff
        places = range(tree.cursor + direction, len(tree.visible) if direction > 0 else -1, direction)
        tree.cursor = next((at for at in places if isinstance(tree.rows[tree.visible[at]], int)), tree.cursor)
        self._moved()
        self.in_diff = in_diff

    def scroll_diff(self, by: int) -> None:
        if self.pane:
            self.pane.scroll(by)

    def enter(self) -> None:
        if isinstance(row := self.tree.current, Folder):
            self.tree.collapse(row, row not in self.tree.collapsed)
        else:
            self.in_diff = not self.in_diff

    def right(self) -> None:
        if isinstance(row := self.tree.current, Folder):
            self.tree.collapse(row, False)
        else:
            self.in_diff = True

    def left(self) -> None:
        row = self.tree.current
        if self.in_diff:
            self.in_diff = False
        elif isinstance(row, Folder) and row not in self.tree.collapsed:
            self.tree.collapse(row, True)
        elif above := row.above if isinstance(row, Folder) else self.tree.current_folder:
            self.tree.go_to(above.row)
            self._moved()

    def toggle(self, how: How) -> None:
        """Skip or drop what the cursor is on, or take that back."""
        row = self.tree.current
        if not self.in_diff or isinstance(row, Folder) or (self.pane and not self.pane.change["hunks"]):
            self._toggle_row(row, how)
        else:
            self._toggle_part(self.shown_pane().hunk, how)

    def toggle_mode(self) -> None:
        self._toggle_part(MODE, "skip")

    def _toggle_part(self, part: int, how: How) -> None:
        change = self.shown_pane().change
        index = change["index"]
        now = self.choice.how(index, part)
        if now == how or (now, how) == ("drop", "skip"):
            how = "include"
        self.choice.saw(change)
        self.choice.choose_all(Selection(set(), {index: {part}}), how, numbered=[index])
        self.changed()

    def _toggle_row(self, row: Folder | int, how: How) -> None:
        """The space bar ticks all of what is partly ticked."""
        choice = self.choice
        if isinstance(row, Folder) and row.is_group:
            selection, is_ticked = choice.repeats[row.name].members, self.tick(row) == "x"
        else:
            selection = Selection(set(self.tree.inside(row)), {})
            is_ticked = self._is_ticked(selection.whole)
        if how == "drop":
            how = "include" if self.tick(row) == "d" else "drop"
        elif not is_ticked:
            how = "include"
        elif row in choice.dependent:
            raise BadSelection("It cannot run without something that is unticked.")
        choice.choose_all(selection, how)
        self.changed()

    def _is_ticked(self, indexes: Collection[int]) -> bool:
        """As far as the person has a say: what only depends on an unticked operation counts as ticked."""
        return self.choice.rejected.isdisjoint(indexes) and self._in_part.isdisjoint(indexes)

    def split(self) -> None:
        pane = self.shown_pane()
        self._opens_at = self.choice.split(pane.change).index(pane.hunk), pane.top
        self.pane, self.in_diff = None, True
        self.changed()

    def shown_pane(self) -> Pane:
        if not self.pane:
            raise BadSelection("No diff is shown yet, so that key did nothing.")
        return self.pane

    def toggle_all(self) -> None:
        indexes = range(len(self.choice.operations))
        self.choice.choose(indexes, "skip" if self._is_ticked(indexes) else "include")
        self.changed()

    async def edit(self, index: int) -> None:
        await self.amending.edit(index)
        self.pane = None
        self.changed()

    def reset(self) -> None:
        for index in self.choice.amendments.keys() & self.tree.inside(self.tree.current):
            self.choice.amend(index, None)
            self.pane = None
        self.changed()

    def changed(self) -> None:
        self._count_ticks()
        self.is_reviewed = False
        self._needs_review.set()
        if not self.pane:  # a diff is shown as if it were ticked, so its own ticks do not change it
            self._needs_diff.set()

    def _moved(self) -> None:
        row, folder = self.tree.current, self.tree.current_folder
        if self.pane and self.pane.change["index"] == row:
            return
        first_hunk = 0
        if isinstance(row, int) and folder.is_group:
            first_hunk = min(self.choice.repeats[folder.name].members.parts.get(row, [0]))
        self.pane, self.in_diff, self._opens_at = None, False, (first_hunk, 0)
        self._needs_diff.set()

    async def search(self, direction: int, *, from_here: bool = False) -> None:
        """For the next row with it in its name or in a changed line."""
        rows, here = self.tree.rows, self.tree.visible[self.tree.cursor]
        if self.in_diff and self.pane and direction > 0 and self.pane.find(self.wanted, again=not from_here):
            return
        self.message = "Searching…"
        for start in range(0 if from_here else 1, len(rows) + 1, _ROWS_A_SEARCH):
            places = [
                (here + direction * step) % len(rows)
                for step in range(start, min(start + _ROWS_A_SEARCH, len(rows) + 1))
            ]
            found = await self._matching([row for place in places if isinstance(row := rows[place], int)])
            if (place := next((place for place in places if self._is_match(rows[place], found)), None)) is not None:
                self.tree.go_to(place)
                self.pane, self.message, self._seek = None, "", True
                self._moved()
                return
            await asyncio.sleep(0)
        self.message = "Not found."

    def _is_match(self, row: Folder | int, in_diffs: set[int]) -> bool:
        if isinstance(row, Folder):
            return self.wanted in (self.choice.repeats[row.name].text if row.is_group else row.name).lower()
        each = self.choice.operations[row]
        path = each["path"] if "/" in self.wanted or "executor" in each else each["path"].rpartition("/")[2]
        return row in in_diffs or self.wanted in f"{path}\0{each.get('destination', '')}".lower()

    async def _matching(self, indexes: list[int]) -> set[int]:
        with_lines = [index for index in indexes if index in self.choice.lines]
        if not with_lines:
            return set()
        return {
            change["index"]
            for change in await self.choice.diffs(self._link, with_lines)
            if any(
                self.wanted in line.lower() for hunk in change["hunks"] for line in hunk["lines"] if line[:1] in "+-"
            )
        }


def _groups(choice: Choice) -> dict[str, list[int]]:
    """The operations of each group. The odd ones come first, in the briefing's order."""
    odd = [each["index"] for each in choice.odd]
    groups = {ODD: odd} | {name: sorted(each.members.operations) for name, each in choice.repeats.items()}
    groups[ODD] = list(dict.fromkeys([*odd, *groups[ODD]]))
    return {name: indexes for name, indexes in groups.items() if indexes}
