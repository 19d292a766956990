"""The part of a review that tells which hunks make the same change, and which stand alone."""

from typing import TypedDict

MODE = -1  # in place of a hunk's number: the change of the file's mode, which is chosen like a hunk


class RepeatedChange(TypedDict):
    id: str  # the same change has the same id in every review
    text: str  # what each of its hunks does, and nothing else, with the counts. It is escaped already.
    hunks: list[list[int]]  # each is an operation's index and the number of one of its hunks


class OddHunk(TypedDict):
    """A change that belongs to no group."""

    index: int
    hunk: int | None  # null for a file that was not compared by lines, such as a binary one
    lines: list[int]  # the places, in the hunk, of the changed lines that are least like the rest of the plan


class Parts(TypedDict):
    """What an approver needs to leave out a part of an operation."""

    index: int
    basis: str | None
    hunks: int
    mode_change: bool


class Repeats(TypedDict):
    groups: list[RepeatedChange]  # those that change words first, then the largest
    odd: list[OddHunk]  # the most unusual first
    operations: list[Parts]  # those that the two lists name with a hunk
