"""What goes into a simulation, and what comes out for each operation."""

from collections.abc import Collection, Sequence
from typing import Generic, Literal, NamedTuple, Protocol, TypeVar

from sentinel.engine.content import Extent

Fields = TypeVar("Fields", covariant=True)

# What an operation does to a path: leave it in place, put something there or read it, or take it away.
Use = Literal["adjust", "fill", "vacate"]


class Request(NamedTuple, Generic[Fields]):
    """A target as validation leaves it, with absolute paths and no synonyms, or one that Sentinel wrote itself."""

    fields: Fields
    content: bytes | Extent | None = None
    irreversible: bool = False
    by_claw: bool = False


class Effect(NamedTuple):
    """What one operation will do."""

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
    exists: bool = False  # a folder to make is there already, or what is purged has a successor at its path
    aged: bool = False  # content comes back with its old mtime
    cautions: Sequence[str] = ()  # see cautions.py
    mode_before: int | None = None  # of the real entry whose mode it sets

    def differs_from(self, other: "Effect") -> bool:
        """Whether the two do different things. The fields after the fingerprint only describe an effect, and do not
        count.
        """
        return self[:5] != other[:5]


class Judge(Protocol):
    """The permission gate. Each method raises NotPermitted. Two that are equal judge alike."""

    looks_inside: bool
    own_paths: Sequence[str]
    hidden: Collection[str]  # resolved paths at which the simulation must not even look

    def admit_action(self, action: str) -> None: ...

    def admit_path(self, path: str, use: Use) -> None: ...

    def admit_reading(self, path: str) -> None: ...

    def protect_own(self, path: str, use: Use) -> None: ...

    def admit_inside(self, path: str) -> None: ...
