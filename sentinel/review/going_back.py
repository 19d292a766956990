"""What is special in the briefing of an undo, a restore or a purge."""

from collections.abc import Mapping, Sequence
from typing import Any

from sentinel.engine.simulate.effects import Effect, Request
from sentinel.protocol.messages import Briefing
from sentinel.protocol.text import count
from sentinel.review import quoting
from sentinel.review.grouping import group
from sentinel.review.net import Change, net_changes
from sentinel.store.records import Story


def retell(
    briefing: Briefing, story: Story, requests: Sequence[Request[Any]], effects: Mapping[int, Effect]
) -> Briefing:
    changes, notes = len(effects), list(story["remarks"])
    if "headline" in story and requests[0].fields["action"] == "undo":
        net = net_changes(effects)
        briefing["groups"] = group(requests, {change.indexes[0]: change.effect for change in net})
        members = {change.indexes[0]: change.indexes for change in net}
        for row in briefing["groups"]:
            row["indexes"] = sorted(index for first in row["indexes"] for index in members[first])
        if (changes := len(net)) < len(effects):
            notes.append(f"This is the net result of {count(len(effects), 'operation')}")
    if "headline" in story:
        skipped = f" ({len(requests) - len(effects):,} skipped)" * (len(effects) < len(requests))
        briefing["headline"] = f"{story['headline']} takes {count(changes, 'change')}{skipped}:"
    if aged := _aged(effects, undo=requests[0].fields["action"] == "undo"):
        notes.append(f"Goes back to an old mtime, which make and ninja miss (--touch): {quoting.some_paths(aged, 2)}")
    briefing["notes"] = [*notes, *briefing["notes"]]
    return briefing


def _aged(effects: Mapping[int, Effect], *, undo: bool) -> list[str]:
    """By the names that they have in the end."""
    aged = {index for index, effect in effects.items() if effect.aged}
    changes = net_changes(effects) if aged and undo else [Change(effects[index], [index]) for index in sorted(aged)]
    return [
        effect.destination or effect.path
        for effect, indexes in changes
        if effect.verb != "delete" and not aged.isdisjoint(indexes)
    ]
