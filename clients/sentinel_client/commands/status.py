from contextlib import suppress

import click

from sentinel.protocol.messages import DaemonStatus, Header, Space, State
from sentinel.protocol.space import disk_usage
from sentinel.protocol.text import count, escape, short_id, show_path, show_size
from sentinel_client.commands import display
from sentinel_client.commands.common import home_option, json_option, locations
from sentinel_client.sdk.blocking import call
from sentinel_client.sdk.wire import DaemonUnavailable

_ROWS = 10
_UNFINISHED: dict[State, str] = {
    "pending": "Waiting for an answer in `sentinel-approve`:",
    "executing": "Running:",
    "awaiting_claw": "Waiting for the Claw's report (`sentinel-approve` can keep it or roll it back):",
    "rollback_failed": "Stuck after a failed rollback (`sentinel-approve` shows the ways out):",
}


@click.command("status")
@json_option
@home_option
def command(as_json: bool) -> None:
    """Show what waits, what is stuck and the space kept for undo.

    Exits 1 if no daemon answers.

    \b
    Examples:
      sentinel status
      sentinel status --json | jq .pending
    """
    places = locations()
    status: DaemonStatus = call(places.claw_socket, "sentinel.status")
    drafts, draft_bytes = _drafts()
    space: Space | None = None
    with suppress(DaemonUnavailable):  # a confined Claw has no approver socket, and sees only the totals
        space = call(places.approver_socket, "sentinel.space")
    if as_json:
        facts: dict[str, object] = dict(status)
        if draft_bytes:
            facts |= {"drafts": drafts, "draft_bytes": draft_bytes}
        if space:
            facts["disk_bytes"] = _total(space, draft_bytes)
        display.print_json(facts)
        return
    lines = [
        f"Sentinel {status['version']} is running for {show_path(str(places.home))}",
        f"{count(status['pending'], 'proposal')} pending, {count(status['approvers'], 'approver')} attached, "
        f"{show_size(status['retained_bytes'])} kept for undo",
    ]
    if draft_bytes:
        lines.append(f"{show_size(draft_bytes)} in {count(drafts, 'draft')} and Claws' files: `sentinel draft list`")
    if space:
        lines.append(_on_disk(space, draft_bytes))
    lines += _troubles(status)
    if space:
        for state, title in _UNFINISHED.items():
            if rows := _rows(state):
                lines += ["", title, *rows]
    display.print_lines(lines)


def _total(space: Space, draft_bytes: int) -> int:
    return space["kept"] + space["records"] + space["reserve"] + draft_bytes


def _on_disk(space: Space, draft_bytes: int) -> str:
    parts = {
        "kept files and plans' content": space["kept"],
        "drafts": draft_bytes,
        "store and logs": space["records"],
        "reserve": space["reserve"],
    }
    told = ", ".join(f"{name} {show_size(size)}" for name, size in parts.items() if size)
    return f"{show_size(_total(space, draft_bytes))} on disk in all ({told})"


def _troubles(status: DaemonStatus) -> list[str]:
    lines = []
    if mistake := status["settings_error"]:
        lines += ["", "Every plan is refused until the settings are mended:", f"  {escape(mistake)}"]
    if status["store_full"]:
        lines += ["", "Sentinel's own disk is full, so every new plan is refused. `sentinel purge` can make room."]
    for mount in status["hung_mounts"]:
        silence = display.time_since(mount["since"])
        lines += ["", f"The disk at {show_path(mount['path'])} has not answered for {silence}."]
        waiting = ", ".join(map(short_id, mount["proposals"]))
        lines.append(f"  Waiting for it: {waiting}" if waiting else "  Plans that touch it will wait.")
    return lines


def _drafts() -> tuple[int, int]:
    folders = [*locations().drafts.glob("*"), *locations().private.glob("homes/*")]
    return len(list(locations().drafts.glob("[!.]*"))), disk_usage(*folders)


def _rows(state: State) -> list[str]:
    found: list[Header] = call(locations().approver_socket, "proposal.list", state=state, limit=_ROWS + 1)["proposals"]
    rows = [
        (
            short_id(header["id"]),
            display.cell(header["claw_id"]),
            display.cell(header["operation_type"]),
            count(header["operation_count"], "change"),
            f"for {display.time_since(header['decided_at'] or header['created_at'])}",
        )
        for header in found[:_ROWS]
    ]
    more = [f"  and older ones: `sentinel log --state {state}`"] if len(found) > _ROWS else []
    return display.table(rows, "  ") + more
