"""A plan as a Claw writes it."""

from typing import Literal, Required

from typing_extensions import TypedDict

from sentinel.protocol.actions import Action, ClawAction, Executor, Target

AnyTarget = Action | ClawAction | Target


Loss = Literal["special", "hard_link", "xattrs", "folder_time", "hidden", "unreachable"]
LOSSES: dict[Loss, str] = {
    "special": "a socket or FIFO",
    "hard_link": "a hard link, which becomes a copy",
    "xattrs": "a change of extended attributes (xattrs, ACLs)",
    "folder_time": "the time that it gave to a folder",
    "hidden": "a change to what was hidden from the command",
    "unreachable": "a change in a folder that has gone or cannot be read",
}


class DraftReport(TypedDict, total=False):
    """What `sentinel try` tells the person about the draft behind a plan. All but `commands` are paths."""

    commands: Required[list[str]]
    conflicts: list[str]
    overridden: list[str]
    lost: dict[Loss, list[str]]
    damaged: bool


class Plan(TypedDict, total=False):
    claw_id: Required[str]
    operation_type: Required[str]
    targets: Required[list[AnyTarget]]
    reversible: bool
    cwd: str
    executor: Executor
    description: str
    draft: DraftReport
