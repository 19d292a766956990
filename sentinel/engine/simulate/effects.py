"""What goes into a simulation, and what comes out for each operation."""

from collections.abc import Sequence
from typing import Any, NamedTuple, Protocol

from sentinel.engine.seals import Seal
from sentinel.protocol.plan import Target


class Request(Target, total=False):
    """A target as validation leaves it, or one that Sentinel wrote itself.

    Paths are absolute, synonyms are gone, and `executor` and `reversible` are there only as "claw" and false.
    """

    # For "undo":
    verb: str
    kind: str
    inside: int
    steps: list[list[Any]]
    prune: list[tuple[str, int]]  # parent folders to remove if they end up empty, each with its inode, or 0 for any
    root_index: int
    generation: int
    # For "restore" and "purge":
    slot: str
    successor: Seal
    size: int
    owner: str  # the proposal that keeps the slot


class Effect(NamedTuple):
    """What one operation will do. It is stored as a list, so the order of the fields is part of the format."""

    verb: str
    path: str
    destination: str | None
    kind: str
    fingerprint: str  # of the volumes, and of all that it reads or destroys
    replaces: bool = False
    inside: int = 0  # entries in a folder that is deleted or copied
    displaced_bytes: int = 0
    parents: Sequence[str] = ()  # missing folders that it creates
    losses: Sequence[str] = ()  # what cannot be kept
    mode: int | None = None  # for a copy, every bit that any of its files has
    link_text: str | None = None
    repository: bool = False
    exists: bool = False  # a folder to make is there already

    def differs_from(self, other: "Effect") -> bool:
        """In what it does to what. The fields after the fingerprint only describe that."""
        return self[:5] != other[:5]


class Judge(Protocol):
    """The permission gate. Each method raises NotPermitted."""

    looks_inside: bool
    own_paths: Sequence[str]

    def admit_action(self, action: str) -> None: ...

    def admit_path(self, path: str, action: str) -> None: ...

    def protect_own(self, path: str, action: str) -> None: ...

    def admit_inside(self, path: str) -> None: ...
