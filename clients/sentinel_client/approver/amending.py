"""Answering inside an operation: choosing hunks, mending content in an editor, and leaving notes."""

import asyncio
import base64
import re
import tempfile
from collections.abc import Iterable
from pathlib import Path

import click

from sentinel.protocol.errors import Conflict, InvalidParams
from sentinel.protocol.messages import LARGEST_AMENDED, NewContent
from sentinel.protocol.repeats import MODE
from sentinel.protocol.selection import BadSelection
from sentinel.protocol.text import escape, show_size
from sentinel_client.approver.choice import Amendment, Choice, How
from sentinel_client.approver.context import Context
from sentinel_client.approver.terms import split_parts

_NOTE = re.compile(r"""("[^"]*"|'[^']*'|\S+?):?(?:\s+(.*))?""")


class Amending:
    def __init__(self, context: Context, choice: Choice) -> None:
        self._context = context
        self._link = context.link
        self._choice = choice

    async def choose(self, which: str, how: How) -> set[int]:
        """Returns the operations that were named."""
        selection, numbered = self._choice.select(which), split_parts(which)[0]
        await self._look_at(numbered)
        self._choice.choose_all(selection, how, numbered=numbered)
        return selection.operations

    async def note(self, line: str) -> None:
        found = _NOTE.fullmatch(line)
        assert found
        choice, text = self._choice, found[2] or ""
        selection, numbered = choice.select(found[1]), split_parts(found[1])[0]
        await self._look_at(numbered)
        places = {}
        for index, parts in numbered.items():
            seen = choice.seen_with(index, parts)
            places[index] = 0 if MODE in parts else seen.places[min(parts)]
        choice.set_note(selection.operations - places.keys(), text)
        for index, place in places.items():
            choice.set_note([index], text, place)

    async def _look_at(self, indexes: Iterable[int]) -> None:
        """A hunk may be named without its diff having been asked for."""
        for index in set(indexes) - self._choice.seen.keys():
            self._choice.saw(*await self._choice.diffs(self._link, [index], as_if_included=True))

    async def edit_one(self, which: str) -> None:
        indexes = self._choice.select(which).operations
        if len(indexes) != 1:
            raise BadSelection(f"That is {len(indexes):,} operations. Edit one at a time; `show` gives their numbers.")
        await self.edit(indexes.pop())

    async def edit(self, index: int) -> None:
        """The editor gets what would be written now, so without the hunks that are skipped."""
        choice = self._choice
        try:
            params = choice.params(choice.skipped - {index})
            new: NewContent = await self._link.call("proposal.content", index=index, **params)
        except (Conflict, InvalidParams) as refusal:
            why = refusal.problems[0]["message"] if refusal.problems else refusal.message
            raise BadSelection(f"It cannot be edited: {why}.") from None
        offered = base64.b64decode(new["content_base64"])
        with self._context.display.lent():
            mended = await asyncio.to_thread(_through_editor, offered, choice.operations[index]["path"])
        if len(mended) > LARGEST_AMENDED:
            raise BadSelection(f"That is over {show_size(LARGEST_AMENDED)}, so nothing is amended.")
        if mended == offered:
            raise BadSelection("The editor left it as it was.")
        earlier = choice.amendments.get(index, Amendment(""))
        skipped, dropped = earlier.skipped & {MODE}, earlier.dropped & {MODE}  # the editor settles only the content
        choice.choose([index], "include")
        choice.amend(index, Amendment(new["basis"], base64.b64encode(mended).decode(), skipped, dropped))


def _through_editor(content: bytes, path: str) -> bytes:
    """The name tells the editor the language. It is a Claw's, so nothing in it may mean anything to a shell."""
    name = re.sub(r"[^A-Za-z0-9_.-]", "_", path.rpartition("/")[2])[-100:]
    try:
        with tempfile.TemporaryDirectory(prefix="sentinel-edit-") as folder:
            (file := Path(folder, name)).write_bytes(content)
            click.edit(filename=str(file))
            return file.read_bytes()
    except (click.ClickException, OSError) as error:
        raise BadSelection(f"Nothing is amended: {escape(str(error))}") from None
