"""The shapes of results and notifications. Later releases may add fields."""

from datetime import UTC, datetime
from typing import Any, Literal, NotRequired, TypedDict

from sentinel.protocol.repeats import Repeats

PROTOCOL = 1
CONFIRM = "I confirm"
DELETE_PERMANENTLY = "delete permanently"
LARGEST_AMENDED = 32 << 20  # bytes; a larger file has no diff either
LARGEST_TEXT, MOST_TEXT_A_PLAN = 4 << 20, 64 << 20  # bytes of what a plan writes that are kept for diffs and merges
LONGEST_NOTE = 10_000

State = Literal[
    "pending", "denied", "withdrawn", "executing", "stale", "awaiting_claw", "committed", "rolled_back",
    "rollback_failed",
]  # fmt: skip
Status = Literal["pending", "done", "skipped", "handed_over", "failed", "rolled_back", "rollback_failed", "not_run"]


def confirms(phrase: str) -> bool:
    return phrase.strip().lower() == CONFIRM.lower()


def timestamp(moment: datetime | None = None) -> str:
    """Always of one length, so that the store can compare them as text."""
    return (moment or datetime.now(UTC)).astimezone(UTC).isoformat(timespec="microseconds")


class Problem(TypedDict):
    index: int
    message: str


class Header(TypedDict):
    id: str
    claw_id: str
    operation_type: str
    state: State
    verdict: Literal["APPROVED", "DENIED"] | None
    reason: str | None  # the person's; for stale, rolled_back and rollback_failed, Sentinel's
    digest: str
    reversible: bool
    operation_count: int
    created_at: str
    confined: bool
    undoes: str | None
    decided_at: str | None
    user_phrase: str | None
    approver_uid: int | None  # null for a decision by mutation_default
    approver_pid: int | None
    path: NotRequired[str]  # the one path, or the folder, that it is about
    command: NotRequired[str]  # for a draft's plan: the last command line,
    cwd: NotRequired[str]  # and the folder in which it ran
    by_person: NotRequired[Literal[True]]  # an undo, restore or purge that no Claw asked for
    ran_at: NotRequired[str]
    undone: NotRequired[Literal["all", "part"]]  # these two only from proposal.list and proposal.get
    undone_by: NotRequired[str]


class Operation(TypedDict):
    index: int
    action: str
    path: str
    status: Status
    destination: NotRequired[str]
    description: NotRequired[str]
    decision: NotRequired[Literal["APPROVED", "SKIPPED"]]
    error: NotRequired[str]
    executor: NotRequired[Literal["claw"]]
    reversible: NotRequired[Literal[False]]
    amended: NotRequired[Literal[True]]  # the person changed what it writes
    dropped: NotRequired[Literal[True]]  # skipped, and to be taken out of its draft
    skipped_hunks: NotRequired[int]  # left out, and still wanted later
    dropped_hunks: NotRequired[int]  # left out for good
    note: NotRequired[str]  # the person's words about it
    undone: NotRequired[Literal[True]]


class Proposal(Header):
    summary: str
    operations: list[Operation]
    description: NotRequired[str]


class Event(TypedDict):
    id: str
    state: State
    done: int
    total: int
    bytes_done: int
    bytes_total: int
    operations: list[Operation]
    waits_for: NotRequired[str]  # a mount that does not answer


class Group(TypedDict):
    """One line of a briefing."""

    text: str  # what Sentinel found
    words: str | None  # what the Claw says about it
    indexes: list[int]
    destructive: bool
    folded: NotRequired[Literal[True]]  # by-products, such as caches
    tree: NotRequired[Literal[True]]  # a new folder, with all that is in it
    outside: NotRequired[str]  # of a draft: the folders that it lies outside of, as shown


class Briefing(TypedDict):
    """A summary in its parts, for an approver to lay out. Every string is escaped already."""

    headline: str
    description: str | None  # the Claw's words for the whole plan
    groups: list[Group]
    notes: list[str]  # new parent folders, what cannot be kept, the space kept for undo, the confinement
    warnings: list[str]
    reversibility: str
    prompt: str
    irreversible_prompt: str | None  # the lines to show before asking for the second phrase


class Lines(TypedDict):
    """How much an operation changes inside a file. Null for a binary file, and for one that was not counted."""

    index: int
    added: int | None
    removed: int | None
    hunks: int
    net: NotRequired[list[int]]  # added and removed, to sum up in their place where an undo reverts one file repeatedly


class Review(TypedDict):
    summary: str
    briefing: Briefing
    stale: list[int]
    dependent: list[int]
    problems: list[Problem]  # why each of those is stale or dependent
    amended: list[int]
    lines: list[Lines]
    repeats: NotRequired[Repeats]  # hunks that make the same change, and those that do not


class Hunk(TypedDict):
    header: str
    lines: list[str]  # each starts with " ", "-", "+" or, for a missing last newline, a backslash
    skipped: bool


class Change(TypedDict):
    """One operation's diff in its parts. Every string is escaped already, apart from tabs."""

    index: int
    heading: list[str]  # what comes before the hunks. Text that is not Sentinel's starts with "+" or "-".
    hunks: list[Hunk]
    added: int | None
    removed: int | None
    basis: str | None  # an amendment must quote it; null where there can be none
    mode_change: NotRequired[Literal[True]]  # it also changes the mode, which can be chosen apart


class NewContent(TypedDict):
    content_base64: str
    basis: str


class AmendedContent(TypedDict):
    index: int
    proposed_base64: str
    written_base64: str
    wanted_base64: str  # what was written, plus the hunks that were skipped but not dropped
    mode_skipped: bool  # the change of mode was skipped, and not dropped


class Choices(TypedDict):
    """What the person chose in an earlier proposal, in the form that `proposal.decide` takes."""

    skip: list[int]
    drop: list[int]
    amend: list[dict[str, Any]]
    notes: list[dict[str, Any]]


class Result(TypedDict):
    """A Claw's report on one operation that it performs."""

    index: int
    status: Literal["done", "failed", "rolled_back", "not_run"]
    error: NotRequired[str | None]


class HungMount(TypedDict):
    path: str
    since: str
    proposals: list[str]  # that are approved and wait for it; a confined Claw is told none


class DaemonStatus(TypedDict):
    version: str
    protocol: int
    pending: int
    approvers: int
    retained_bytes: int
    settings_error: str | None  # while there is one, the gate is shut
    hung_mounts: list[HungMount]
    store_full: bool  # while it is, no new plan is taken


class Space(TypedDict):
    """Room on disk, in bytes, as `du` counts it."""

    kept: int  # displaced files on every mount that answers, and the content of plans
    records: int  # the store, the logs and the trail's segments
    reserve: int


class FileChange(TypedDict):
    path: str
    destination: NotRequired[str]
    change: str  # create, delete, write, move or chmod; for what has not run, its action
    added: int | None  # lines, where they are known
    removed: int | None
    diff: NotRequired[str]  # only on the approver's socket


class KeptVersion(TypedDict):
    path: str
    kind: str | None  # null while its disk is away
    size: int
    displaced_at: str
    displaced_by: str  # the proposal,
    claw_id: str  # and whose that is
    by_person: NotRequired[Literal[True]]  # as in its Header


class Confinement(TypedDict):
    socket_folder: str  # holds only a claw.sock that is bound to the Claw, while the caller's process lives
    roots: list[str] | None  # absolute, with links unresolved; null where the settings give none
    hidden: list[str]  # Sentinel's own files and folders, resolved
    hosts: list[str]  # that the settings allow this Claw to reach
    hide: list[str]  # globs from the settings, with braces expanded
    most_operations: int  # in one plan
