"""Taking one change out of a text that has been edited since.

It is a three-way merge. The base is what the operation wrote, one side is the file as it is now, and the other is the
version from before the operation. An append has no such version, so its bytes are looked for and taken out.
"""

import hashlib
import os
import re
import stat
from collections.abc import Iterator
from contextlib import suppress
from typing import Any, NotRequired, TypedDict

from sentinel.engine.content import Content, Extent
from sentinel.engine.execute.steps import Append, Rewrite, Truncate, load_step
from sentinel.engine.nodes import Node
from sentinel.engine.simulate.coalescing import before_rewrite
from sentinel.engine.simulate.reversal import LaterWork, Reversal
from sentinel.engine.simulate.script import new_node
from sentinel.merge.text import TextConflict, is_text, merge_text
from sentinel.protocol.text import clip, listed, quoted, show_path, show_size

LARGEST_MERGED = 4 << 20
_CONFLICTS_TOLD = 5
_BETWEEN_LINES = re.compile(rb"^|\r?$", re.MULTILINE)


class Base(TypedDict):
    """Where to find what an operation wrote.

    If a plan wrote a file several times, only the last text is kept. The earlier ones are made from it, newest first,
    so each request names only the steps between its own and that of the request before it.
    """

    text: list[Any] | None  # an Extent, or None if it is not kept
    coalesced: NotRequired[list[list[Any]]]  # those steps, last first
    is_append: bool  # then even a file that it made is merged


def note_coalesced(reversal: Reversal, base: Base) -> None:
    """For every request, also one that turns out to need no merge."""
    if text := base["text"]:
        reversal.coalesced[text[0], text[1]] += map(load_step, base.get("coalesced", ()))


def written(reversal: Reversal, path: str, base: Base) -> Node:
    text = Extent(*base["text"]) if base["text"] else None
    if text and not (node := reversal.texts.get(text[:2])):
        with suppress(FileNotFoundError):
            if hashlib.sha256(data := text.read()).hexdigest() == text.sha256:
                node = new_node(stat.S_IFREG, "", Content(data))
    if not text or not node:
        raise _cannot(path, "what the plan wrote there is not kept")
    for step in reversal.coalesced.pop(text[:2], ()):
        if isinstance(step, Rewrite):
            node = before_rewrite(step, node)
        elif isinstance(step, Append | Truncate):
            ending = Content(Extent(step.slot, 0, step.displaced_bytes))
            node = new_node(stat.S_IFREG, "", node.data().part(0, step.offset) + ending)
    reversal.texts[text[:2]] = node
    return node


def without_change(path: str, now: Node, written: Node, earlier: Node) -> bytes:
    """The file as it is `now`, less the change from `earlier` to what was `written`."""
    merged = merge_text(_text(path, written), _text(path, now), _text(path, earlier), resolve=_without_insertion)
    if merged.text is not None:
        return merged.text
    where = listed(merged.conflicts, _CONFLICTS_TOLD, lambda conflict: conflict.where)
    quotes = (
        f"{each.where}: the plan wrote {_quote(each.base)}, it is now {_quote(each.ours)}, "
        f"and it was {_quote(each.theirs)}"
        for each in merged.conflicts[:_CONFLICTS_TOLD]
    )
    raise _later_work(path, f"it conflicts at {where}", "; ".join(quotes))


def _without_insertion(conflict: TextConflict) -> bytes | None:
    """Lines that were only added, and still stand together, come out from among others added beside them.

    A three-way merge calls that a conflict, but it is how any shared journal or list grows.
    """
    text, added = b"\n" + conflict.ours, b"\n" + conflict.base
    if conflict.theirs or not added.endswith(b"\n") or (at := text.find(added)) < 0 or text.rfind(added) != at:
        return None
    return text[1 : at + 1] + text[at + len(added) :]


def without_ending(path: str, now: Node, written: Node, offset: int) -> bytes:
    """The file less what was once appended at `offset`. Edits further up may have shifted that.

    Elsewhere only whole lines count: the same bytes inside another line are someone else's.
    """
    ending, text = _text(path, written), _text(path, now)
    if offset not in (found := list(_as_whole_lines(ending, text))):
        if text.startswith(ending, offset):
            found.append(offset)
        if len(found) != 1:
            how = "occurs more than once" if found else "has been changed"
            raise _later_work(path, f"it conflicts: what was appended {how}", f"the plan appended {_quote(ending)}")
        offset = found[0]
    return text[:offset] + text[offset + len(ending) :]


def _as_whole_lines(part: bytes, text: bytes) -> Iterator[int]:
    at = text.find(part)
    while part and at >= 0:
        end = at + len(part)
        if whole := all(_BETWEEN_LINES.match(text, edge) for edge in (at, end)):
            yield at
        at = text.find(part, end if whole else at + 1)


def _text(path: str, node: Node) -> bytes:
    if node.kind != "file" or node.size > LARGEST_MERGED:
        raise _cannot(path, f"it is not a file of at most {show_size(LARGEST_MERGED)}")
    if not is_text(data := node.content()):
        raise _cannot(path, "it is not text")
    return data


def _cannot(path: str, why: str) -> LaterWork:
    return _later_work(path, f"it cannot be merged, as {why}")


def _later_work(path: str, detail: str, lines: str = "") -> LaterWork:
    return LaterWork(f"{show_path(path)} holds later work", path, detail, lines)


def _quote(lines: bytes) -> str:
    return quoted(clip(os.fsdecode(lines).removesuffix("\n"), 200), None) if lines else "nothing"
