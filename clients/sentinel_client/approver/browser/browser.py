"""What the keys do. None waits for the daemon: what a key needs from there is fetched behind it."""

import asyncio
from collections.abc import Callable
from typing import Literal

from sentinel.protocol.selection import BadSelection
from sentinel_client.approver.amending import Amending
from sentinel_client.approver.browser.pane import Pane
from sentinel_client.approver.browser.tree import Folder, Tree
from sentinel_client.approver.choice import Choice
from sentinel_client.approver.context import Context

Tick = Literal["x", " ", "~"]

_LAST = 1 << 30
_ROWS_A_SEARCH = 200
_SECONDS_FOR_MORE_TICKS = 0.1


class Browser:
    def __init__(self, context: Context, choice: Choice) -> None:
        self.choice = choice
        self.amending = Amending(context, choice)
        self.tree = Tree(choice.operations, choice.by_products)
        self.pane: Pane | None = None  # of the current row, once it is here
        self.in_diff = False
        self.wanted = ""  # by the search, in lower case
        self.message = ""
        self.height = 1  # of the tree and the diff
        self.is_reviewed = True  # the daemon has simulated the ticks as they are
        self._link = context.link
        self._work = asyncio.Event()
        self._changes = 0  # of the ticks, so far
        self._has_pane = False  # one that is up to date
        self._seek = False  # the next pane opens at what was searched for
        self._opens_at = 0, 0  # or else at this hunk and top row
        self._count_ticks()
        self._go_to_first_diff()

    async def keep_up(self, redraw: Callable[[], None]) -> None:
        """Work for ticks that have changed again is given up, and the daemon is asked for one thing at a time."""
        while True:
            self._work.clear()
            if not self.is_reviewed:
                changes = self._changes
                await asyncio.sleep(_SECONDS_FOR_MORE_TICKS)
                if changes == self._changes:
                    await self.choice.refresh(self._link)
                    self._count_ticks()
                    self.is_reviewed = changes == self._changes
            elif not self._has_pane and isinstance(index := self.tree.current, int):
                (change,) = await self.choice.diffs(self._link, [index], as_if_included=True)
                if self.is_reviewed and index == self.tree.current:
                    self._open(Pane(change, *((self.pane.hunk, self.pane.top) if self.pane else self._opens_at)))
            else:
                await self._work.wait()
            redraw()

    def _open(self, pane: Pane) -> None:
        pane.sought = self.wanted if self._seek else ""
        self.pane, self._has_pane, self._seek = pane, True, False
        self.choice.saw(pane.change)

    def _go_to_first_diff(self) -> None:
        rows, lines = self.tree.rows, self.choice.lines
        places = (place for place, row in enumerate(rows) if isinstance(row, int) and row in lines)
        if lines:
            self.tree.go_to(next(places))
        else:
            self.next_file(1)

    def _count_ticks(self) -> None:
        self.skipped = self.choice.skipped
        self._in_part = {index for index, each in self.choice.amendments.items() if each.skipped}
        self._ticks: dict[Folder | int, Tick] = {}

    def tick(self, row: Folder | int) -> Tick:
        if row not in self._ticks:
            inside = self.tree.inside(row)
            whole = all(not some or some.isdisjoint(inside) for some in (self.skipped, self._in_part))
            self._ticks[row] = "x" if whole else " " if all(map(self.skipped.__contains__, inside)) else "~"
        return self._ticks[row]

    def move(self, by: int) -> None:
        if not self.in_diff:
            self.tree.move(by)
            self._moved()
        elif abs(by) > 1:
            self.scroll_diff(by)
        elif self.pane and not self.pane.step(by):
            self.next_file(by)
            self._opens_at = _LAST * (by < 0), 0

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
            self.tree.fold(row, row not in self.tree.folded)
        else:
            self.in_diff = not self.in_diff

    def right(self) -> None:
        if isinstance(row := self.tree.current, Folder):
            self.tree.fold(row, False)
        else:
            self.in_diff = True

    def left(self) -> None:
        row = self.tree.current
        if self.in_diff:
            self.in_diff = False
        elif isinstance(row, Folder) and row not in self.tree.folded:
            self.tree.fold(row, True)
        elif (
            above := row.above if isinstance(row, Folder) else self.tree.folder_of(self.tree.visible[self.tree.cursor])
        ):
            self.tree.go_to(above.row)
            self._moved()

    def toggle(self) -> None:
        row = self.tree.current
        if not self.in_diff or isinstance(row, Folder) or (self.pane and not self.pane.change["hunks"]):
            self._set(self.tree.inside(row))
        else:
            pane = self.shown_pane()
            self.choice.saw(pane.change)
            self.choice.choose_hunks(row, {pane.hunk}, wanted=not self.hunk_ticks()[pane.hunk])
            self.changed()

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
        self._set(self.tree.order)

    def _set(self, indexes: list[int]) -> None:
        """What is partly ticked becomes wholly so."""
        choice = self.choice
        if choice.rejected.isdisjoint(indexes) and self._in_part.isdisjoint(indexes):
            if len(indexes) == 1 and indexes[0] in choice.dependent:
                self.message = "It cannot run without something that is unticked."
                return
            choice.rejected.update(indexes)
        else:
            choice.include(indexes)
        self.changed()

    def hunk_ticks(self) -> list[bool]:
        assert self.pane
        index = self.pane.change["index"]
        skipped, is_in = self.choice.skipped_hunks(index), self.tick(index) != " "
        return [is_in and number not in skipped for number in range(len(self.pane.change["hunks"]))]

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
        self._changes += 1
        self.is_reviewed = self._has_pane = False
        self._work.set()

    def _moved(self) -> None:
        if not self.pane or self.pane.change["index"] != self.tree.current:
            self.pane, self._has_pane, self.in_diff, self._opens_at = None, False, False, (0, 0)
            self._work.set()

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
            return self.wanted in row.name.lower()
        each = self.choice.operations[row]
        path = each["path"] if "/" in self.wanted or "executor" in each else each["path"].rpartition("/")[2]
        return row in in_diffs or self.wanted in f"{path}\0{each.get('destination', '')}".lower()

    async def _matching(self, indexes: list[int]) -> set[int]:
        with_lines = [index for index in indexes if index in self.choice.lines]
        return {
            change["index"]
            for change in (await self.choice.diffs(self._link, with_lines) if with_lines else ())
            if any(
                self.wanted in line.lower() for hunk in change["hunks"] for line in hunk["lines"] if line[:1] in "+-"
            )
        }
