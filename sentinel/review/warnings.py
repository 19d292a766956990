"""What deserves a second look before a confirmation."""

import stat
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import Any

from sentinel.engine.simulate.cautions import dangles, links_inside
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.engine.simulate.simulation import Simulation
from sentinel.protocol.text import listed
from sentinel.review import quoting
from sentinel.review.unconfined import Unconfined

_MOST_ENTRIES_SEARCHED = 2000  # for links, in all the folders that a plan moves: a move must not cost a walk


def warnings(
    requests: Sequence[Request[Any]], effects: Mapping[int, Effect], search_path: Iterable[str] = ()
) -> list[str]:
    """Returns one line for each reason, however many files it applies to."""
    own = {index: effect for index, effect in effects.items() if not requests[index].by_claw and effect.verb != "purge"}
    if not own:
        return []
    unconfined = Unconfined(
        {path for each in own.values() for path in (each.path, each.destination) if path}, search_path
    )
    found: dict[str, dict[str, None]] = defaultdict(dict)
    for index, effect in own.items():
        request = requests[index]
        if not _is_plain(effect, request, unconfined):
            for reason, path in _code_reasons(effect, request, unconfined):
                found[reason][path] = None
        if effect.cautions or effect.repository or effect.mode:
            for reason, path in _other_reasons(effect):
                found[reason][path] = None
    return [f"{_some(list(paths))} {reason}" for reason, paths in found.items()]


def _some(paths: Sequence[str]) -> str:
    first, *others = paths
    return quoting.path(first) + (f" (also {listed(others, 2, quoting.path)})" if others else "")


def mark_dangling(simulation: Simulation) -> None:
    """At the end of a plan, since what a link points to may be moved along with it."""
    tree, room = simulation.script.tree, _MOST_ENTRIES_SEARCHED
    for index, effect in simulation.effects.items():
        if not (destination := effect.destination):
            continue
        if effect.kind == "link" and dangles(tree, destination):
            simulation.effects[index] = effect._replace(cautions=[*effect.cautions, "dangles"])
        elif effect.kind == "folder" and room > 0 and (node := tree.resolve(destination).node) and node.origin:
            suffixes = list(islice(links_inside(node.origin), room))
            room -= len(suffixes) + 10
            if any(dangles(tree, destination + suffix) for suffix in suffixes if suffix):
                simulation.effects[index] = effect._replace(cautions=[*effect.cautions, "holds dangling"])


def _is_plain(effect: Effect, request: Request[Any], unconfined: Unconfined) -> bool:
    if "source" in request.fields or request.fields["path"] != effect.path:
        return False
    return unconfined.is_plain(effect.path) and (not effect.destination or unconfined.is_plain(effect.destination))


def _code_reasons(effect: Effect, request: Request[Any], unconfined: Unconfined) -> Iterator[tuple[str, str]]:
    """The path as it was sent counts too, since it may lead through a link. A new empty folder runs nothing."""
    if effect.verb == "mkdir":
        return
    fields, target = request.fields, effect.destination or effect.path
    brings_contents = effect.kind != "file" and effect.verb not in ("mkdir", "chmod", "touch", "delete")
    if reason := unconfined.reason(target, brings_contents=brings_contents):
        yield reason, target
    elif fields["path"] != effect.path and (reason := unconfined.reason(fields["path"])):
        yield reason, effect.path
    source = effect.path if effect.destination else fields.get("source")
    if isinstance(source, str) and (other := unconfined.reason(source)) and other != reason:
        yield other, source


def _other_reasons(effect: Effect) -> Iterator[tuple[str, str]]:
    if "dangles" in effect.cautions:
        yield "is a link that will dangle: from its new place it leads nowhere", effect.destination or effect.path
    if "holds dangling" in effect.cautions:
        yield "holds a link that will dangle: from its new place it leads nowhere", effect.destination or effect.path
    if effect.repository:
        yield "is or holds a repository, which is deleted with its history", effect.path
    if effect.mode and effect.verb != "move" and not effect.exists:
        if effect.mode & (stat.S_ISUID | stat.S_ISGID):
            yield "gets a setuid or setgid mode", effect.destination or effect.path
        if effect.mode & stat.S_IWOTH:
            yield "gets a world-writable mode", effect.destination or effect.path
