"""What one operation does to content, for a person to read."""

import difflib
import os
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

from sentinel.engine.actions.catalog import simulate
from sentinel.engine.nodes import Node
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.engine.simulate.simulation import Simulation
from sentinel.protocol.text import escape, show_size
from sentinel.review import quoting

_LARGEST, _MOST_LINES, _MOST_NAMES = 1 << 20, 20_000, 200


def diff(simulation: Simulation, requests: Sequence[Request[Any]], index: int, effect: Effect) -> str:
    """Escaped apart from tabs and line ends. Every line from a file or a Claw starts with "+", "-" or a space."""
    request = requests[index]
    if request.by_claw:
        return _text(["The Claw performs this itself. It gives this content:", *(_sent(request.fields) or ["(none)"])])
    if effect.verb == "purge":
        return _text([f"{show_size(effect.displaced_bytes)} kept for undo"])

    def look() -> Node | None:
        node = simulation.script.tree.resolve(effect.destination or effect.path).node
        return node and node.duplicate()

    simulate(simulation, islice(enumerate(requests), index))
    before = look()
    simulate(simulation, [(index, request)])
    if problem := (simulation.conflicts | simulation.forbidden).get(index):
        return _text([f"This cannot run now: {problem}"])
    heading = [f"{effect.verb} from {quoting.path(effect.path)}"] if effect.destination else []
    if effect.destination and not effect.replaces:
        return _text([*heading, f"{effect.verb} to {quoting.path(effect.destination)}"])
    return _text([*heading, *_changes(quoting.path(effect.destination or effect.path), before, look())])


def _text(lines: Sequence[str]) -> str:
    return "".join("\t".join(map(escape, line.split("\t"))) + "\n" for line in lines)


def _sent(fields: dict[str, Any]) -> list[str]:
    texts = [("+", fields.get("content", fields.get("content_base64", "")))]
    texts += [side for edit in fields.get("edits", ()) for side in (("-", edit["old"]), ("+", edit["new"]))]
    return [line for mark, text in texts if text for line in _marked(mark, text[:_LARGEST])]


def _marked(mark: str, text: str) -> list[str]:
    return [mark + line for line in text.removesuffix("\n").split("\n")] if text else ["(none)"]


def _changes(shown: str, before: Node | None, after: Node | None) -> Iterator[str]:
    if before and after and before.mode != after.mode:
        yield from (f"old mode {before.permissions:03o}", f"new mode {after.permissions:03o}")
    elif only := (None if before and after else before or after):
        yield f"{'new' if after else 'deleted'} {only.kind} {shown}, mode {only.permissions:03o}"
    present = [(mark, node) for mark, node in (("-", before), ("+", after)) if node]
    if before and after and (before.listing or _content_of(before) == _content_of(after)):
        yield f"{shown} keeps its content"
    elif all(node.kind == "file" for _, node in present):
        yield from _content_changes(shown, before, after)
    else:
        for mark, node in present:
            names = [shown + suffix + "/" * bool(entry.listing) for suffix, entry in node.walk() if suffix]
            yield from (mark + name for name in sorted(names)[:_MOST_NAMES])
            if len(names) > _MOST_NAMES:
                yield f"and {len(names) - _MOST_NAMES:,} more"
            if node.kind == "link":
                yield f"{mark}a link to {os.fsdecode(node.link_text())}"


def _content_of(node: Node) -> object:
    return node.origin, node.length, node.tail.pieces


def _content_changes(shown: str, before: Node | None, after: Node | None) -> Iterator[str]:
    sizes = " → ".join(show_size(node.size) for node in (before, after) if node)
    if before and after and before.size > _LARGEST and (before.origin, before.length) == (after.origin, after.length):
        yield f"{shown} is too large to show; this is appended:"
        yield from _marked("+", os.fsdecode(after.content(before.size)[:_LARGEST]))
        return
    if any(node and node.size > _LARGEST for node in (before, after)):
        yield f"{shown} is too large to compare: {sizes}"
        return
    old, new = (node.content() if node else b"" for node in (before, after))
    if b"\0" in old or b"\0" in new:
        yield f"{shown} is a binary file: {sizes}"
    elif max(old.count(b"\n"), new.count(b"\n")) > _MOST_LINES:
        yield f"{shown} has too many lines to compare: {sizes}"
    elif old == new:
        yield f"{shown} {'keeps its content' if before and after else 'is empty'}"
    else:
        if before and after and (b"\r\n" in old) != (b"\r\n" in new):
            yield "line ends change from " + ("CRLF to LF" if b"\r\n" in old else "LF to CRLF")
        old_name, new_name = (shown if node else "/dev/null" for node in (before, after))
        for line in difflib.unified_diff(_lines(old), _lines(new), old_name, new_name):
            yield line.removesuffix("\n")
            if not line.endswith("\n"):
                yield "\\ No newline at end of file"


def _lines(content: bytes) -> list[str]:
    *whole, last = os.fsdecode(content).split("\n")
    return [line + "\n" for line in whole] + [last] * bool(last)
