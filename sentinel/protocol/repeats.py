"""The part of a review that tells which hunks make the same change, and which stand alone."""

from typing import TypedDict


class RepeatedChange(TypedDict):
    text: str  # what each of its hunks does, and nothing else. It is escaped already.
    times: int
    hunks: list[list[int]]  # each is an operation's index and the number of one of its hunks


class OddHunk(TypedDict):
    """A hunk that belongs to no group."""

    index: int
    hunk: int
    lines: list[int]  # the places, in the hunk, of the changed lines that are least like the rest of the plan


class Hunks(TypedDict):
    """What an approver needs to leave out some of an operation's hunks."""

    index: int
    basis: str | None
    count: int


class Repeats(TypedDict):
    groups: list[RepeatedChange]  # the largest first
    odd: list[OddHunk]  # the most unusual first
    operations: list[Hunks]  # those that have a hunk in a group
