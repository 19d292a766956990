"""Summing up any number of operations in a few rows, with deletes and overwrites first."""

import os
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

from sentinel.engine.actions.catalog import DEFINITIONS
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.engine.simulate.simulation import MAY_APPEAR
from sentinel.protocol.messages import Group
from sentinel.protocol.text import clip, count, shorten_home, show_size
from sentinel.review import quoting

T = TypeVar("T")

MOST_LINES = 14
_MOST_LINES_BY_DEPTH = 6  # for files that are written, the diff says more than the rows, and needs the room
_FEW = 5  # so many deletes or overwrites are named

# The sorts of row, in the order shown. "overwrite" is any other verb that replaces a file.
_SORTS = {
    "delete": DEFINITIONS["delete"],
    "purge": DEFINITIONS["purge"],
    "overwrite": DEFINITIONS["write"],
} | DEFINITIONS
_REWRITES = ("write", "edit")
_IN_PLACE = ("edit", "append")  # a plan may do these to one file many times
_BY_DEPTH = (*_REWRITES, "create", "mkdir", "touch")
_ORDER = [*_SORTS, "claw"]
_DESTRUCTIVE = [verb for verb, definition in _SORTS.items() if definition.destructive and verb != "undo"]

Pair = tuple[str, str]  # source and destination folder; for a Claw's own operations, action and description
_MERGE_KEYS: list[Callable[[Pair], object]] = [
    lambda pair: pair,
    lambda pair: pair[1],
    lambda pair: pair[0],
    lambda _: 0,
]


class _Sort(NamedTuple):
    verb: str
    irreversible: bool
    destructive: bool


def group(requests: Sequence[Request[Any]], effects: Mapping[int, Effect]) -> list[Group]:
    sorted_out: dict[tuple[str, bool, bool], dict[Pair, list[int]]] = defaultdict(lambda: defaultdict(list))
    for index, effect in effects.items():
        request = requests[index]
        irreversible = request.irreversible
        if request.by_claw:
            sort = "claw", irreversible, irreversible or effect.verb.lower() in (*_DESTRUCTIVE, "remove")
            pair = effect.verb, request.fields.get("description", "")
        else:
            verb = "overwrite" if effect.replaces and effect.verb not in _DESTRUCTIVE else effect.verb
            sort = verb, irreversible, verb in _DESTRUCTIVE
            pair = effect.path.rpartition("/")[0], (effect.destination or "").rpartition("/")[0]
        sorted_out[sort][pair].append(index)

    by_sort = {_Sort(*sort): pairs for sort, pairs in sorted_out.items()}
    levels = {sort: 3 if _is_few(sort, pairs) else 0 for sort, pairs in by_sort.items()}
    lines = {sort: _merge(pairs, levels[sort]) for sort, pairs in by_sort.items()}
    for sort, pairs in by_sort.items():
        if sort.verb in _BY_DEPTH and len(lines[sort]) > _MOST_LINES_BY_DEPTH:
            lines[sort] = [dict(line) for line in merge_by_depth(pairs.items(), lambda item: item[0][0])]
    while sum(map(len, lines.values())) > max(MOST_LINES, len(lines)):
        longest = max(lines, key=lambda sort: (len(lines[sort]), not sort.destructive))
        levels[longest] += 1
        lines[longest] = min(lines[longest], _merge(by_sort[longest], levels[longest]), key=len)

    order = sorted(lines, key=lambda sort: (not sort.destructive, not sort.irreversible, _ORDER.index(sort.verb)))
    return [
        _Line(sort, pairs, requests, effects).group(above)
        for sort in order
        for above, pairs in pairwise([{}, *lines[sort]])
    ]


def _is_few(sort: _Sort, pairs: dict[Pair, list[int]]) -> bool:
    return sort.destructive and sort.verb != "claw" and sum(map(len, pairs.values())) <= _FEW


def _merge(pairs: dict[Pair, list[int]], level: int) -> list[dict[Pair, list[int]]]:
    lines: dict[object, dict[Pair, list[int]]] = defaultdict(dict)
    for pair, indexes in pairs.items():
        lines[_MERGE_KEYS[level](pair)][pair] = indexes
    return list(lines.values())


def merge_by_depth(items: Collection[T], folder_of: Callable[[T], str]) -> list[list[T]]:
    """Puts items, each with a folder of its own, on a few lines: by the deepest folders that make few enough."""
    if len(items) <= _MOST_LINES_BY_DEPTH:
        return [[item] for item in items]
    best, depth = [list(items)], os.path.commonpath([f"{folder_of(item)}/" for item in items]).count("/")
    while True:
        depth += 1
        lines: dict[object, list[T]] = defaultdict(list)
        for item in items:
            lines[tuple(folder_of(item).split("/", depth)[:depth])].append(item)
        if len(lines) > _MOST_LINES_BY_DEPTH:  # in the end each item has a line, and those are too many
            return best
        best = list(lines.values())


def things(effects: Iterable[Effect]) -> str:
    kinds = Counter(effect.kind for effect in effects)
    kinds["file"] += kinds.pop(MAY_APPEAR, 0)
    return " and ".join(count(number, kind) for kind, number in kinds.items() if number)


def main_path(requests: Sequence[Request[Any]], effects: Sequence[Effect]) -> str:
    """The one path of a plan, or the folder that holds them all. Where only the home does, the first path."""
    paths = [effect.path + "/" for request, effect in zip(requests, effects, strict=True) if not request.by_claw]
    top = os.path.commonpath([min(paths), max(paths)]) if paths else "/"
    return clip(effects[0].path if shorten_home(top) in ("/", "~") else top, 1000)


def where(folders: Iterable[str], above: Iterable[str] = ()) -> str:
    """`above` are the folders of the line before. If those lie in the same place, it is not spelled out again."""
    distinct, before = set(folders), set(above)
    top = _top(distinct)
    if len(distinct) == 1:
        return top
    return f"{len(distinct):,} folders " + ("there" if len(before) > 1 and _top(before) == top else f"in {top}")


def _top(folders: Iterable[str]) -> str:
    closed = [f"{folder}/" for folder in folders]  # what the first and the last in order share, all share
    return quoting.path(os.path.commonpath([min(closed), max(closed)]), folder=True)


class _Line:
    def __init__(
        self, sort: _Sort, pairs: dict[Pair, list[int]], requests: Sequence[Request[Any]], effects: Mapping[int, Effect]
    ) -> None:
        self._sort = sort
        self._pairs = pairs
        self._indexes = sorted(index for indexes in pairs.values() for index in indexes)
        self._effects = [effects[index] for index in self._indexes]
        self._descriptions = {requests[index].fields.get("description") for index in self._indexes}

    def group(self, above: Iterable[Pair]) -> Group:
        text = self._by_claw() if self._sort.verb == "claw" else self._by_sentinel(above)
        if self._sort.irreversible:
            text = f"Permanently {text[0].lower()}{text[1:]}"
        words = quoting.shared_words(self._descriptions)
        return Group(text=text, words=words, indexes=self._indexes, destructive=self._sort.destructive)

    def _by_claw(self) -> str:
        action, *others = {action for action, _ in self._pairs}
        plain = action.isascii() and action.replace("_", "").isalpha() and len(action) <= 30
        phrase = "Act on" if others else action.capitalize() if plain else f"Do {quoting.name(action)} to"
        described = len(self._descriptions) == 1 and None not in self._descriptions
        named = len(self._effects) <= _FEW and (self._sort.destructive or not described)
        names = f" [{', '.join(quoting.name(effect.path) for effect in self._effects)}]" if named else ""
        return f"{phrase} {things(self._effects)}{names} (done by the Claw; Sentinel cannot undo these)"

    def _by_sentinel(self, above: Iterable[Pair]) -> str:
        verb, effects = self._sort.verb, self._effects
        if verb in ("move", "copy"):
            return self._relocation(above)
        times = ""
        if verb in _IN_PLACE and len(each_once := {effect.path: effect for effect in effects}) < len(effects):
            effects, times = list(each_once.values()), f" ({len(effects):,} operations)"
        start = f"{_SORTS[verb].phrase} {things(effects)}{times}"
        side_by_side = verb in _REWRITES and len(self._pairs) == 1 and 2 < len(effects) <= _FEW
        if side_by_side and all(effect.mode is None for effect in effects):
            names = ", ".join(quoting.name(os.path.basename(effect.path)) for effect in effects)
            return f"{start} in {where(source for source, _ in self._pairs)}: {names}"
        if len(effects) <= (_FEW if self._sort.destructive else 2):
            return f"{start}: {', '.join(map(_in_full, effects))}"
        folders = (destination or source for source, destination in self._pairs)
        modes = {effect.mode for effect in effects} if verb == "chmod" else set()
        detail = f" to {modes.pop():03o}" if len(modes) == 1 else ""
        if verb in _REWRITES and (other := sum(effect.mode not in (None, effect.mode_before) for effect in effects)):
            detail = f", {other:,} with another mode"
        how = ", by moves or copies" if verb == "overwrite" else ""
        return f"{start} in {where(folders)}{detail}{how}{_contents(effects)}"

    def _relocation(self, above: Iterable[Pair]) -> str:
        effects, phrase = self._effects, _SORTS[self._sort.verb].phrase
        names = [(effect.path.rpartition("/")[2], (effect.destination or "").rpartition("/")[2]) for effect in effects]
        renamed = sum(old != new for old, new in names)
        sources, destinations = zip(*self._pairs, strict=True)
        if sources == destinations:
            text = f"{'Rename' if phrase == 'Move' else phrase} {things(effects)} in {where(sources)}"
        else:
            origin = where(sources, (source for source, _ in above))
            text = f"{phrase} {things(effects)} from {origin} to {where(destinations)}"
        if len(names) <= 2:
            text += ": " + ", ".join(" → ".join(map(quoting.name, dict.fromkeys(pair))) for pair in names)
        elif renamed and sources != destinations:
            text += f", renaming {renamed:,}"
        return text + (_contents(effects) if phrase == "Copy" else "")


def _in_full(effect: Effect) -> str:
    shown = quoting.path(effect.destination or effect.path, folder=effect.kind == "folder" and not effect.replaces)
    if effect.destination:
        return f"{shown} (by a {effect.verb} of {quoting.path(effect.path)})"
    if effect.link_text is not None:
        return f"{shown} → {(quoting.path if effect.verb == 'link' else quoting.name)(effect.link_text)}"
    if effect.exists:
        return f"{shown} (already there)"
    if effect.mode is not None and effect.verb != "restore":
        return f"{shown} ({'to' if effect.verb == 'chmod' else 'mode'} {effect.mode:03o})"
    return shown + _contents([effect])


def _contents(effects: Sequence[Effect]) -> str:
    if not any(effect.kind == "folder" and effect.verb != "mkdir" for effect in effects):
        return ""
    inside, size = sum(effect.inside for effect in effects), sum(effect.displaced_bytes for effect in effects)
    return f" ({count(inside, 'item')} inside{f', {show_size(size)}' if size else ''})" if inside else " (empty)"
