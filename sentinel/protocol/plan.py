"""A plan as a Claw writes it."""

from typing import Literal, Required

from typing_extensions import TypedDict

from sentinel.protocol.actions import Action, ClawAction, Executor
from sentinel.protocol.repositories import RepositoryReport

Loss = Literal[
    "special", "hard_link", "xattrs", "folder_time", "hidden", "unreachable", "refused", "half_written", "time",
    "move", "group",
]  # fmt: skip
LOSSES: dict[Loss, str] = {
    "special": "a socket or FIFO",
    "hard_link": "a hard link, which becomes a copy",
    "xattrs": "a change of extended attributes (xattrs, ACLs)",
    "folder_time": "the time that it gave to a folder",
    "hidden": "a change to what was hidden from the command",
    "unreachable": "a change at a path that is too long, has gone or cannot be read",
    "refused": "a change that the settings do not allow",
    "half_written": "a file that a job which was still running had open for writing",
    "time": "a time that no plan can set",
    "move": "a move whose destination does not land, so its source stays",
    "group": "the group that it gave to a folder or a link",
}


class NetworkReport(TypedDict, total=False):
    open: bool  # a command shared the machine's network
    reached: list[str]  # each as HOST:PORT
    refused: list[str]


class DraftReport(TypedDict, total=False):
    """What `sentinel try` tells the person about the draft behind a plan. A list holds paths unless it says so."""

    commands: Required[list[str]]  # command lines
    name: str
    cwd: str  # where the last command ran
    folders: list[str]  # the work tree or current folder, and those of --in
    synced_ns: list[int]  # when the draft began, and each time that it took in your files
    search_path: list[str]  # the folders on the caller's PATH
    exit_code: int  # of the last command, if it failed
    unfinished: bool  # the last command was killed
    damaged: bool
    conflicts: list[str]
    overridden: list[str]
    merged: list[str]  # both sides edited these, and both edits land
    in_use: dict[str, str]  # conflicts because a program outside has them open for writing, with its name
    lost: dict[Loss, list[str]]
    still_running: list[str]  # the names of the jobs that had to be ended
    claws_own: list[str]  # written with --claw, and kept for that Claw only
    network: NetworkReport
    repositories: list[RepositoryReport]
    follows: str  # the id of the draft's last proposal, from whose skips, edits and notes this one starts


class Plan(TypedDict, total=False):
    claw_id: Required[str]
    operation_type: Required[str]
    targets: Required[list[Action | ClawAction]]
    reversible: bool
    cwd: str
    executor: Executor
    description: str
    draft: DraftReport
    umask: str  # octal; the client adds its own
    expect: list[tuple[str, int, int]]  # the path, inode and ctime_ns that its author saw; inode 0 for nothing
