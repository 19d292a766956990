"""Taking one change out of a text that has been edited since."""

import hashlib
import io
import os
import re
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from sentinel.engine.content import Content, Extent
from sentinel.engine.execute.steps import Append, Rewrite, Truncate
from sentinel.engine.nodes import Node
from sentinel.engine.simulate.folding import before_rewrite
from sentinel.engine.simulate.lines import matching_blocks
from sentinel.engine.simulate.reversal import LaterWork, Reversal
from sentinel.engine.simulate.script import new_node
from sentinel.protocol.text import clip, quoted, show_path, show_size

LARGEST_MERGED = 4 << 20
_CONFLICTS_TOLD = 5
_BETWEEN_LINES = re.compile(rb"^|\r?$", re.MULTILINE)


class _Matcher:
    """difflib's takes minutes for a long file, and passes over lines that are frequent."""

    def __init__(self, isjunk: object = None, a: Sequence[bytes] = (), b: Sequence[bytes] = (), autojunk: bool = True):
        self._blocks = matching_blocks(a, b) or [(len(a), len(b), 0)]

    def get_matching_blocks(self) -> list[tuple[int, int, int]]:
        return self._blocks


def written(reversal: Reversal, path: str, stored: Sequence[Any] | None) -> Node:
    """What an operation wrote, from the Extent that is kept. Where its plan went on to change it, that is the last."""
    text = Extent(*stored) if stored else None
    if text and not (node := reversal.unfolded.get(text[:2])):
        with suppress(FileNotFoundError):
            if hashlib.sha256(data := text.read()).hexdigest() == text.sha256:
                node = new_node(stat.S_IFREG, "", Content(data))
    if not text or not node:
        raise _cannot(path, "what the plan wrote there is not kept")
    for step in reversal.unfolding.pop(text[:2], ()):
        if isinstance(step, Rewrite):
            node = before_rewrite(step, node)
        elif isinstance(step, Append | Truncate):
            ending = Content(Extent(step.slot, 0, step.displaced_bytes))
            node = new_node(stat.S_IFREG, "", node.data().part(0, step.offset) + ending)
    reversal.unfolded[text[:2]] = node
    return node


def without_change(path: str, now: Node, written: Node, earlier: Node) -> bytes:
    """The file as it is `now`, less the change from `earlier` to what was `written`."""
    from merge3 import Merge3

    texts = _text(path, written), _text(path, now), _text(path, earlier)
    base, ours, theirs = (io.BytesIO(text).readlines() for text in texts)
    merged: list[bytes] = []
    spans, quotes = [], []
    for region in Merge3(base, ours, theirs, sequence_matcher=_Matcher).merge_regions():
        if region[0] == "conflict":
            _, *ends = region
            sides = base[ends[0] : ends[1]], ours[ends[2] : ends[3]], theirs[ends[4] : ends[5]]
            if (rest := _without_insertion(*sides)) is not None:
                merged += rest
                continue
            first, last = ends[2] + 1, ends[3]
            spans.append(span := f"lines {first}-{last}" if last > first else f"line {first}")
            quotes.append("{}: the plan wrote {}, it is now {}, and it was {}".format(span, *map(_quote, sides)))
        else:
            merged += {"unchanged": base, "same": ours, "a": ours, "b": theirs}[region[0]][region[1] : region[2]]
    if spans:
        more = f" and {len(spans) - _CONFLICTS_TOLD:,} more" * (len(spans) > _CONFLICTS_TOLD)
        where = ", ".join(spans[:_CONFLICTS_TOLD]) + more
        raise _later_work(path, f"it conflicts at {where}", "; ".join(quotes[:_CONFLICTS_TOLD]))
    return b"".join(merged)


def _without_insertion(written: list[bytes], now: list[bytes], earlier: list[bytes]) -> list[bytes] | None:
    """Lines that were only added, and still stand together, come out from among others added beside them.

    A three-way merge calls that a conflict, but it is how any shared journal or list grows.
    """
    text, added = b"".join([b"\n", *now]), b"".join([b"\n", *written])
    if earlier or not added.endswith(b"\n") or (at := text.find(added)) < 0 or text.rfind(added) != at:
        return None
    return [text[1 : at + 1], text[at + len(added) :]]


def without_ending(path: str, now: Node, written: Node, offset: int) -> bytes:
    """The file less what was once appended at `offset`. Edits further up may have shifted that.

    Elsewhere only whole lines count: the same bytes inside another line are someone else's.
    """
    ending, text = _text(path, written), _text(path, now)
    if offset not in (found := list(_as_whole_lines(ending, text))):
        found += [offset] * text.startswith(ending, offset)
        if len(found) != 1:
            how = "occurs more than once" if found else "has been changed"
            raise _later_work(path, f"it conflicts: what was appended {how}", f"the plan appended {_quote([ending])}")
        offset = found[0]
    return text[:offset] + text[offset + len(ending) :]


def _as_whole_lines(part: bytes, text: bytes) -> Iterator[int]:
    at = text.find(part)
    while part and at >= 0:
        end = at + len(part)
        if whole := all(_BETWEEN_LINES.match(text, edge) for edge in (at, end)):
            yield at
        at = text.find(part, end if whole else at + 1)


def mode_without_change(now: int, written: int, earlier: int) -> int:
    """A mode that has been set since is never opened up."""
    return earlier if now == written else now & ~(written & ~earlier)


def _text(path: str, node: Node) -> bytes:
    if node.kind != "file" or node.size > LARGEST_MERGED:
        raise _cannot(path, f"it is not a file of at most {show_size(LARGEST_MERGED)}")
    if b"\0" in (data := node.content()):
        raise _cannot(path, "it is not text")
    return data


def _cannot(path: str, why: str) -> LaterWork:
    return _later_work(path, f"it cannot be merged, as {why}")


def _later_work(path: str, detail: str, lines: str = "") -> LaterWork:
    return LaterWork(f"{show_path(path)} holds later work", path, detail, lines)


def _quote(lines: Sequence[bytes]) -> str:
    return quoted(clip(os.fsdecode(b"".join(lines)).removesuffix("\n"), 200), None) if lines else "nothing"
