"""What is special in the briefing of an undo or a restore."""

from collections.abc import Mapping, Sequence
from typing import Any

from sentinel.engine.simulate.effects import Effect, Request
from sentinel.protocol.messages import Briefing
from sentinel.protocol.text import count
from sentinel.review import quoting
from sentinel.review.net import Change, net_changes
from sentinel.review.rows import rows
from sentinel.store.records import Story


def retell(
    briefing: Briefing, story: Story, requests: Sequence[Request[Any]], effects: Mapping[int, Effect]
) -> Briefing:
    """Add the story's words. An undo of several plans is told by its net change, not by its operations."""
    changes, notes = len(effects), list(story["remarks"])
    undoing = {index: effect for index, effect in effects.items() if requests[index].fields["action"] == "undo"}
    if "headline" in story and undoing:
        others = [Change(effect, [index]) for index, effect in effects.items() if index not in undoing]
        net = {change.indexes[0]: change for change in (*others, *net_changes(undoing))}
        shown = {first: change.effect for first, change in net.items()}
        briefing["groups"] = rows(requests, shown, folding=True, repositories=story.get("repositories", []))
        for row in briefing["groups"]:
            row["indexes"] = sorted(index for first in row["indexes"] for index in net[first].indexes)
        if (changes := len(net)) < len(effects):
            notes.append(f"This is the net result of {count(len(effects), 'operation')}")
    if "headline" in story:
        skipped = f" ({len(requests) - len(effects):,} skipped)" if len(effects) < len(requests) else ""
        briefing["headline"] = f"{story['headline']} takes {count(changes, 'change')}{skipped}:"
    if aged := [effect.destination or effect.path for effect in undoing.values() if effect.aged]:
        notes.append(f"Keeps an old mtime, which make misses, as it is someone else's: {quoting.some_paths(aged, 2)}")
    briefing["notes"] = [*notes, *briefing["notes"]]
    briefing["warnings"] = [*story.get("warnings", ()), *briefing["warnings"]]
    return briefing
