"""The rows of a briefing, in the order in which they are shown."""

from collections.abc import Mapping, Sequence
from typing import Any

from sentinel.engine.simulate.effects import Effect, Request
from sentinel.protocol.messages import Group
from sentinel.protocol.text import listed
from sentinel.review import quoting
from sentinel.review.folds import Reports, fold
from sentinel.review.grouping import group
from sentinel.review.trees import new_trees


def rows(
    requests: Sequence[Request[Any]],
    effects: Mapping[int, Effect],
    *,
    folding: bool,
    folders: Sequence[str] = (),
    repositories: Reports = None,
    cwd: str = "",
) -> list[Group]:
    """With `folding`, by-products get a row for each kind. What reaches outside `folders` comes last, and is marked."""
    if not folders:
        return _rows(requests, effects, folding, repositories, cwd)
    starts = tuple(f"{folder.rstrip('/')}/" for folder in folders)
    outside = {index: effect for index, effect in effects.items() if _is_outside(effect, starts)}
    inside = {index: effect for index, effect in effects.items() if index not in outside}
    outer_rows = _rows(requests, outside, folding, repositories, cwd)
    for row in outer_rows:
        row["outside"] = listed(folders, 3, lambda folder: quoting.path(folder, folder=True))
    return [*_rows(requests, inside, folding, repositories, cwd), *outer_rows]


def _rows(
    requests: Sequence[Request[Any]], effects: Mapping[int, Effect], folding: bool, repositories: Reports, cwd: str
) -> list[Group]:
    folded, unfolded = fold(requests, effects, repositories, cwd) if folding and effects else ([], effects)
    trees = new_trees(requests, unfolded)
    in_trees = {index for row in trees for index in row["indexes"]}
    rest = {index: effect for index, effect in unfolded.items() if index not in in_trees} if trees else unfolded
    return [*group(requests, rest), *trees, *folded]


def _is_outside(effect: Effect, starts: tuple[str, ...]) -> bool:
    if effect.verb == "mkdir" and any(start.startswith(f"{effect.path}/") for start in starts):
        return False  # it is on the way to one of them
    return not (f"{effect.path}/".startswith(starts) and f"{effect.destination or effect.path}/".startswith(starts))
