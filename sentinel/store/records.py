"""A proposal as the daemon holds it, and as it goes on the wire."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, Literal, NamedTuple, NotRequired, TypedDict, cast

from sentinel.engine.simulate.effects import Effect, Request
from sentinel.protocol.messages import Header, Operation, Proposal, Result, Status
from sentinel.protocol.plan import DraftReport
from sentinel.protocol.repositories import RepositoryReport

Proposer = Literal["claw", "confined", "person"]


class Caller(NamedTuple):
    proposer: Proposer
    uid: int
    pid: int
    claw_id: str | None = None  # the only one that a confined caller may be
    hidden: frozenset[str] = frozenset()  # the resolved paths that a confined caller's sandbox hides
    readable: tuple[str, ...] | None = None  # if that sandbox shows only some paths, those


class Label(NamedTuple):
    """The part of a request that stays in the store after its proposal has run."""

    action: str
    description: str | None
    by_claw: bool
    irreversible: bool
    root_index: int | None = None  # for an undo: the operation of the first proposal that it goes back to,
    generation: int = 0  # and how many undos lie between, this one included
    root: str | None = None  # the id of that first proposal

    @classmethod
    def of(cls, request: Request[Any]) -> "Label":
        fields = request.fields
        if fields["action"] == "undo" and not request.by_claw:
            root, root_index, generation = fields.get("chain", (None, None, 0))
            return cls(fields["verb"], None, False, False, root_index, generation, root)
        return _shared_label(fields["action"], fields.get("description"), request.by_claw, request.irreversible)


_shared_label = lru_cache(maxsize=64)(Label)  # most of a large plan's are alike


class Story(TypedDict):
    """What the briefing of an undo or a restore says beyond its operations."""

    headline: NotRequired[str]  # how it begins
    own: NotRequired[str]  # the type of the one proposal that it undoes, if a person asked for that
    remarks: list[str]  # what it leaves out, or cannot know
    warnings: NotRequired[list[str]]
    repositories: NotRequired[list[RepositoryReport]]  # what it does to each
    # By proposal, the indexes of the operations that go back by git's rule. They have no inverse among its own.
    undone_by_git: NotRequired[dict[str, list[int]]]


@dataclass(frozen=True)
class Body:
    """What never changes after submission."""

    proposer: Proposer
    name: str  # the Claw's, as shown
    summary: str
    labels: list[Label]
    effects: list[Effect]
    description: str | None = None  # the Claw's words for the whole plan
    draft: DraftReport | None = None
    story: Story | None = None
    trusted: bool = False  # `sentinel try` wrote the draft's report, so it is not just the Claw's claim


@dataclass
class Outcome:
    statuses: list[Status]
    errors: dict[int, str] = field(default_factory=dict)
    report: list[Result] | None = None
    reached: int | None = None  # see Failure; None where any step may have run
    notes: dict[int, str] = field(default_factory=dict)  # the person's
    amended: dict[int, bool] = field(default_factory=dict)
    dropped: dict[int, bool] = field(default_factory=dict)  # among the skipped
    skipped_hunks: dict[int, int] = field(default_factory=dict)  # how many, for each amended operation
    dropped_hunks: dict[int, int] = field(default_factory=dict)
    fingerprints: dict[int, str] = field(default_factory=dict)  # of the effects that amendments have changed

    def fork(self) -> "Outcome":
        return Outcome(**{name: copy(value) for name, value in vars(self).items()})

    def having(self, *statuses: Status) -> list[int]:
        return [index for index, status in enumerate(self.statuses) if status in statuses]

    def change(self, old: Status, new: Status) -> None:
        self.statuses = [new if status == old else status for status in self.statuses]


class Rollback(NamedTuple):
    """What is known of a rollback that is due. It is stored, so that a restart goes on with the same one."""

    reason: str
    by_person: bool = False
    all_in_effect: bool = False  # nothing has been rolled back yet
    op: int | None = None  # these three as in Failure
    reached: int | None = None
    below: int = 0


@dataclass
class Record:
    header: Header
    body: Body
    outcome: Outcome

    @property
    def id(self) -> str:
        return self.header["id"]

    @property
    def is_purge(self) -> bool:
        return self.body.labels[0].action == "purge" and not self.body.labels[0].by_claw

    @property
    def approved_effects(self) -> list[Effect]:
        effects = list(self.body.effects)
        for index, fingerprint in self.outcome.fingerprints.items():
            effects[index] = effects[index]._replace(fingerprint=fingerprint)
        return effects

    def operations(self, indexes: Iterable[int], statuses: list[Status] | None = None) -> list[Operation]:
        statuses = statuses or self.outcome.statuses
        labels, effects, errors, verdict = (
            self.body.labels,
            self.body.effects,
            self.outcome.errors,
            self.header["verdict"],
        )
        operations = []
        for index in indexes:
            label, effect, status = labels[index], effects[index], statuses[index]
            action = effect.verb if label.generation else label.action
            operation: Operation = {"index": index, "action": action, "path": effect.path, "status": status}
            if effect.destination is not None:
                operation["destination"] = effect.destination
            if verdict:
                operation["decision"] = "SKIPPED" if status == "skipped" or verdict == "DENIED" else "APPROVED"
            if label.description is not None:
                operation["description"] = label.description
            if label.by_claw:
                operation["executor"] = "claw"
            if label.irreversible:
                operation["reversible"] = False
            if index in errors:
                operation["error"] = errors[index]
            if index in self.outcome.amended:
                operation["amended"] = True
            if index in self.outcome.dropped:
                operation["dropped"] = True
            if index in self.outcome.skipped_hunks:
                operation["skipped_hunks"] = self.outcome.skipped_hunks[index]
            if index in self.outcome.dropped_hunks:
                operation["dropped_hunks"] = self.outcome.dropped_hunks[index]
            if index in self.outcome.notes:
                operation["note"] = self.outcome.notes[index]
            operations.append(operation)
        return operations

    def proposal(self) -> Proposal:
        operations = self.operations(range(len(self.body.labels)))
        proposal = cast(Proposal, {**self.header, "summary": self.body.summary, "operations": operations})
        if self.body.description:
            proposal["description"] = self.body.description
        return proposal
