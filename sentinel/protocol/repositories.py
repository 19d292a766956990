"""What a plan does to a git repository. The briefing is written from this, and an undo works from it.

A pair is `[before, after]`. A ref's value is an object's id, "ref: NAME" if it is symbolic, or "" if it is absent.
"""

from typing import Required

from typing_extensions import TypedDict


class Commits(TypedDict):
    count: int
    subjects: list[str]  # of the newest few


class RefChange(TypedDict, total=False):
    name: Required[str]  # in full, or "HEAD" for one that is on no branch
    values: Required[list[str]]  # a pair
    gained: Commits
    dropped: Commits  # no longer on this ref
    lost: Commits  # no longer on any branch, tag or remote branch


class CheckoutChange(TypedDict, total=False):
    """Of one work tree."""

    prefix: Required[str]  # of its files in the git folder: "" or "worktrees/ID/"
    top: str
    head: Required[list[str]]  # a pair of values, with "" where the work tree does not exist
    commit: Required[list[str]]  # a pair: what HEAD leads to
    index: dict[str, list[str]]  # a pair of entries for each path that changes
    index_digest: str  # of the entries that its index had before
    progress: list[dict[str, str]]  # a pair: the files of a merge or rebase that is under way, in base64
    commands: list[str]  # what that will newly run, once it is continued
    staged: list[str]  # the paths whose change of entry no commit accounts for
    committed: list[str]  # the paths that its new commits change


class Unmerged(TypedDict, total=False):
    """A ref, or "HEAD" for a checkout, that stays as it is although the change would have moved it."""

    name: Required[str]
    branch: str  # where the commits are instead
    files: list[str]  # those that stay out of the work tree


class RepositoryReport(TypedDict, total=False):
    folder: Required[str]  # the git folder
    objects: str  # where its objects are, if that is a link
    moved_from: str  # where it was, if the plan moves it
    made: bool  # the whole repository is new
    removed: bool  # an undo removes it
    refs: list[RefChange]
    stash: list[list[list[str]]]  # a pair of lists, newest first. An entry is its id, time and message.
    stash_lost: Commits
    checkouts: list[CheckoutChange]
    needs: list[str]  # objects of yours that the result rests on
    unmerged: list[Unmerged]
    cannot_merge: str  # why nothing but objects and side branches lands
    left_out: str  # why nothing of the git folder lands
    unexamined: str  # why it lands without git having looked at it
    without: list[str]  # the paths that the person left out before it was proposed
    cleanup: bool  # the draft packed or pruned, and that is left out
    partial: bool  # it becomes a partial clone, which git knows only from its config
    cut: list[str]  # the commits at which a shallow clone's history newly ends
    shallow: bool  # your history is cut off
