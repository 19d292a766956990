"""Drawing the browser. Only the rows in view are made, and every name or word of a Claw's is escaped."""

from collections.abc import Iterator
from functools import partial
from itertools import chain, repeat

from rich.cells import cell_len, chop_cells, set_cell_size

from sentinel.protocol.text import clip, count, escape, quoted, short_id, shorten_home
from sentinel_client.approver import views
from sentinel_client.approver.browser.browser import Browser
from sentinel_client.approver.browser.pane import Fragments
from sentinel_client.approver.browser.tree import Folder

_TREE_KEYS = "↑↓ move  space tick  d drop  tab hunks  ←→ open  e edit  t note  ? keys  q back"
_DIFF_KEYS = "↑↓ hunk  space tick  d drop  s split  tab files  e edit  t note  ? keys  q back"
_ALL_KEYS = """\
↑ ↓ or k j     the row, or the hunk, before and after
[ ]            the file before and after
PgUp PgDn      a screen; Home and End, or g and G, go to the ends
K J            scroll the diff without leaving the tree
space          tick or untick a group, a folder, a file or a hunk
d              drop it: untick it, and take it out of its draft too
m              tick or untick this file's change of mode
s              split this file's hunks at every unchanged line
a              tick or untick everything
tab, Enter     between the tree and the diff; open or close a folder or a group
← → or h l     close and open
e, r           edit the new content; go back to the Claw's
t              leave the Claw a note on a folder, a file or a hunk
/, n, N        find in names and changed lines; the next, the one before
q, Esc         back to the briefing, which is where you answer

[x] runs   [~] runs in part   [ ] is skipped   [d] is dropped   ! is stale
* is edited by you   # has your note"""
_ROOM_FOR_BOTH = 120  # on a narrower screen, the diff takes all of it while the keys are there
_MOST_INDENT = 6
_MOST_SUMMED = 10_000  # operations, whose lines are added up for every frame
_COUNTS = dict.fromkeys(("write", "edit", "append", "revert"), "+{added} -{removed}") | {
    "create": "new +{added}",
    "delete": "delete -{removed}",
}
_STYLES = {"delete": "ansired", "purge": "ansired", "create": "ansigreen", "mkdir": "ansigreen"}


class Screen:
    def __init__(self, browser: Browser) -> None:
        self.shows_keys = False
        self._browser = browser
        self._choice = browser.choice
        self._top = 0

    def body(self, width: int, height: int) -> Fragments:
        """The title, and the tree beside the diff."""
        self._browser.height = height = max(height - 1, 1)
        if self.shows_keys:
            return [*self._title(width), ("", f"\n{_ALL_KEYS}")]
        left = 0 if self._browser.in_diff and width < _ROOM_FOR_BOTH else min(width * 2 // 5, 52)
        tree, detail = self._tree(left, height), list(self._detail(width - left - bool(left), height))
        lines = self._title(width)  # it tells how much of the diff has been laid out above
        for _, row, beside in zip(
            range(height), chain(tree, repeat([("", " " * left)])), chain(detail, repeat([])), strict=False
        ):
            lines += [("", "\n"), *([*row, ("ansibrightblack", "│")] if left else ()), *beside]
        return lines

    def keys(self) -> Fragments:
        browser = self._browser
        return [
            ("ansiyellow bold", browser.message)
            if browser.message
            else ("", _DIFF_KEYS if browser.in_diff else _TREE_KEYS)
        ]

    def _title(self, width: int) -> Fragments:
        browser, choice = self._browser, self._choice
        total = len(choice.operations)
        ticked, amended = total - len(browser.skipped), len(choice.amended - browser.skipped)
        title = f" Proposal {short_id(choice.proposal['id'])}: {ticked:,} of {count(total, 'change')} ticked"
        title += (f", {amended:,} amended" if amended else "") + ("" if browser.is_reviewed else ", checking…")
        seen = f"{browser.pane.share_seen} " if browser.pane else ""
        return [("reverse bold", set_cell_size(title, max(width - len(seen), 0)) + seen)]

    def _tree(self, width: int, height: int) -> Iterator[Fragments]:
        browser, tree = self._browser, self._browser.tree
        self._top = max(min(self._top, tree.cursor - 1, len(tree.visible) - height), tree.cursor + 2 - height, 0)
        self._top = min(self._top, tree.cursor)
        for at in range(self._top, min(self._top + height, len(tree.visible)) if width else 0):
            row, folder = tree.rows[place := tree.visible[at]], tree.folder_of(place)
            start = f"{'>' if at == tree.cursor else ' '}{' ' * min(folder.depth + (row is not folder), _MOST_INDENT)}"
            start += f"[{browser.tick(row)}] "
            name, end, style = self._folder(row) if isinstance(row, Folder) else self._operation(row)
            room = max(width - len(start) - len(end), 2)
            if not (isinstance(row, Folder) and row.is_group):  # a group's text is cut at its end, where the counts are
                name = clip(name, room)
            text = set_cell_size(start + set_cell_size(name, room) + end, width)
            current = " reverse" if at == tree.cursor and not browser.in_diff else ""
            yield [(("ansibrightblack" if browser.tick(row) in " d" else style) + current, text)]

    def _folder(self, folder: Folder) -> tuple[str, str, str]:
        name = quoted(folder.name) if folder.name else "Done by the Claw"
        if folder.is_group:
            name = f"{folder.name} - {self._choice.repeats[folder.name].text}"
        return name, f" ▸{folder.end - folder.first:,}" if folder in self._browser.tree.collapsed else "", "bold"

    def _operation(self, index: int) -> tuple[str, str, str]:
        choice, each = self._choice, self._choice.operations[index]
        name = quoted(clip(each["path"], 200) if "executor" in each else each["path"].rpartition("/")[2])
        name = "./" if index in self._browser.tree.on_folders else name
        holds = {"!": index in choice.stale, "*": choice.is_edited(index), "#": index in choice.notes}
        marks = "".join(mark for mark in holds if holds[mark])
        lines = choice.lines.get(index)
        what = quoted(clip(each["action"], 8))
        if lines and lines["added"] is not None and what in _COUNTS:
            what = _COUNTS[what].format(**lines)
        style = "ansiyellow" if index in choice.stale else _STYLES.get(each["action"], "")
        return name, f" {marks} {what}" if marks else f" {what}", style

    def _detail(self, width: int, height: int) -> Iterator[Fragments]:
        browser, row = self._browser, self._browser.tree.current
        about = self._about_folder(row) if isinstance(row, Folder) else self._about_operation(row)
        rows = [
            [(style, (lead if lead or not number else "    ") + piece)]
            for style, lead, text in about
            for number, piece in enumerate(_some_rows(text, max(width - (cell_len(lead) or 4), 4), 2 if lead else 4))
        ]
        yield from rows
        if pane := browser.pane:
            pane.fit(width, height - len(rows))
            how = partial(self._choice.how, pane.change["index"])
            yield from pane.draw(how, focused=browser.in_diff, wanted=browser.wanted)
        elif isinstance(row, int):
            yield [("ansibrightblack", "…")]

    def _about_folder(self, folder: Folder) -> Iterator[tuple[str, str, str]]:
        """Each is a style, what starts every row, and the text."""
        if folder.is_group:
            yield "bold", "", self._choice.repeats[folder.name].text
            yield "", "", "→ lists its files. Space and d act on its hunks."
            return
        inside, path, above = self._browser.tree.inside(folder), folder.name, folder.above
        while above:
            path, above = above.name + path, above.above
        yield "bold", "", quoted(shorten_home(path)) if path else "The Claw performs these itself."
        yield (
            "",
            "",
            count(len(inside), "change") + views.lines(self._choice, inside if len(inside) <= _MOST_SUMMED else ()),
        )

    def _about_operation(self, index: int) -> Iterator[tuple[str, str, str]]:
        choice, each = self._choice, self._choice.operations[index]
        yield "bold", "", f"{index}  {views.described(each)}"
        if words := views.words(each.get("description"), 200):
            yield "ansimagenta italic", "│ Claw: ", words
        if index in choice.rejected:
            yield "ansiyellow", "", f"{views.MARKS[choice.how(index)]}. If it were ticked:"
        elif index in choice.dependent:
            yield "ansiyellow", "", f"SKIPPED, since {escape(choice.dependent[index])}"
        elif choice.is_amended(index):
            yield "ansiyellow", "", f"Amended: {views.amendment(choice, index)}"
        if index in choice.notes:
            yield "ansiyellow", "", f"Your note: {escape(choice.note(index))}"


def _some_rows(text: str, width: int, most: int) -> list[str]:
    rows = chop_cells(text, width)
    return rows if len(rows) <= most else [*rows[: most - 1], rows[most - 1][:-1] + "…"]
