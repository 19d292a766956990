"""What is special in the briefing of an undo, a restore or a purge."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from sentinel.engine.simulate.effects import Effect, Request
from sentinel.protocol.messages import Briefing, Group
from sentinel.protocol.text import count, show_size
from sentinel.review import quoting
from sentinel.review.grouping import group
from sentinel.review.net import Change, net_changes
from sentinel.store.records import Story


def retell(
    briefing: Briefing, story: Story, requests: Sequence[Request[Any]], effects: Mapping[int, Effect]
) -> Briefing:
    if requests[0].fields["action"] == "purge":
        _tell_purge(briefing, requests, effects)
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


def _tell_purge(briefing: Briefing, requests: Sequence[Request[Any]], effects: Mapping[int, Effect]) -> None:
    kept = {index: effect for index, effect in effects.items() if effect.kind == "kept item"}
    only = {index: effect for index, effect in kept.items() if not effect.exists}
    rest = {index: effect for index, effect in effects.items() if effect.kind not in ("kept item", "history", "draft")}
    briefing["groups"] = [
        *_row("the ONLY copy of {}, with no other at that path", only, 10),
        *_row("earlier versions of {} still in place", {at: each for at, each in kept.items() if at not in only}, 5),
        *group(requests, rest),
    ]
    if drafts := {index: effect.path.rpartition("/")[2] for index, effect in effects.items() if effect.kind == "draft"}:
        names = quoting.some_paths(drafts.values(), 10)
        text = f"Permanently discard {count(len(drafts), 'draft')}, with any work that has not landed: {names}"
        briefing["groups"].insert(0, Group(text=text, words=None, indexes=list(drafts), destructive=True))
    for index, effect in effects.items():
        if effect.kind == "history":
            text = (
                f"Permanently forget {count(effect.inside, 'finished proposal')}: log, diff and undo will not know them"
            )
            briefing["groups"].append(Group(text=text, words=None, indexes=[index], destructive=True))
    if only and (prompt := briefing["irreversible_prompt"]):
        first, _, others = prompt.partition("\n")
        paths = quoting.some_paths(effect.path for effect in only.values())
        briefing["irreversible_prompt"] = f"{first}\nThere is no other copy at {paths}.\n{others}"


def _row(what: str, effects: dict[int, Effect], named: int) -> Iterator[Group]:
    """The largest are named."""
    if effects:
        paths = dict.fromkeys(each.path for each in sorted(effects.values(), key=lambda each: -each.displaced_bytes))
        size = show_size(sum(effect.displaced_bytes for effect in effects.values()))
        text = (
            f"Permanently delete {what.format(count(len(paths), 'item'))} ({size}): {quoting.some_paths(paths, named)}"
        )
        yield Group(text=text, words=None, indexes=list(effects), destructive=True)
