"""The tools, and what a model is told about them."""

from collections.abc import Awaitable, Callable
from typing import Any, NamedTuple

from sentinel_client.mcp_server import arguments, schemas
from sentinel_client.mcp_server.agent import Agent, ToolResult

INSTRUCTIONS = (
    "Make every change to the person's files with propose_changes. Sentinel shows them the plan and applies it, "
    "all or nothing, once they type a phrase in `sentinel-approve`. You cannot answer for them."
)

_PROPOSE = f"""\
Use this to move, rename, copy, delete, overwrite, edit or create files and folders: whenever you would apply \
changes or execute a plan. Put the whole job in one call. The person reviews it, and Sentinel then applies all that \
they accept, or nothing. Files have changed only when the state is "committed". If it is "pending", call \
wait_for_outcome with the id. After a timeout, repeat the same call: it finds the first proposal.

Each target has an action and a path, and sees the effects of those before it. Missing parent folders are made.
{schemas.list_of_actions()}

Give content as text, or as content_base64, or name a file of any size that holds it with content_file. A write that \
replaces a file needs expect_sha256, from hash_files. Give targets a short description that tells the person why."""


class Tool(NamedTuple):
    arguments: type[arguments.Arguments]
    run: Callable[[Agent, Any], Awaitable[ToolResult]]
    read_only: bool
    description: str


TOOLS = {
    "propose_changes": Tool(arguments.Propose, Agent.propose, False, _PROPOSE),
    "preview_changes": Tool(
        arguments.Preview,
        Agent.preview,
        True,
        "Check a plan without troubling the person: returns the briefing that they would see, or the plan's "
        "problems. Takes the same targets as propose_changes. Nothing is queued or changed.",
    ),
    "wait_for_outcome": Tool(
        arguments.Wait,
        Agent.wait,
        True,
        "Wait for a proposal that is pending or executing. Returns its state, counts, the first failures and skips, "
        "and the person's reason, notes and amendments. A proposal never expires, so call this again at any time.",
    ),
    "withdraw_proposal": Tool(
        arguments.ById,
        Agent.withdraw,
        False,
        "Take back a pending proposal that is wrong or no longer needed. Nothing changes.",
    ),
    "request_undo": Tool(
        arguments.Undo,
        Agent.undo,
        False,
        "Ask to undo (revert) committed proposals of yours, or some of their operations. Give one of id, ids and "
        "since. The undo is one new proposal with a new id, and waits for the person like any other.",
    ),
    "list_changes": Tool(
        arguments.ById,
        Agent.changes,
        True,
        "List the files that a committed proposal of yours changed, with the numbers of lines added and removed.",
    ),
    "list_versions": Tool(
        arguments.Versions,
        Agent.versions,
        True,
        "List the earlier versions of a file that your proposals replaced or deleted, without their content. "
        "request_undo of the proposal in displaced_by brings one back.",
    ),
    "hash_files": Tool(
        arguments.Hash,
        Agent.hash,
        True,
        "Get the SHA-256 of files, for expect_sha256. Call it before you read a file that you will replace, so "
        "that a change made after your reading is noticed and not overwritten.",
    ),
}
