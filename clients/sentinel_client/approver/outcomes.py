"""What the approver says about a proposal that is no longer pending."""

from collections import Counter
from collections.abc import Iterator

from sentinel.protocol.messages import Event, Proposal
from sentinel.protocol.text import and_more, count, escape, in_local_time, short_id, show_path, show_size
from sentinel_client.approver import views
from sentinel_client.approver.display import Paragraph

_FEW = 5
_BAR = 20


def progress(event: Event | None) -> str:
    if event and (mount := event.get("waits_for")):
        return f"[waiting: {show_path(mount)} does not answer] "
    if not event or not (event["done"] or event["bytes_total"]):
        return "[starting] "
    if event["bytes_done"] < event["bytes_total"]:
        share = event["bytes_done"] / event["bytes_total"]
        amount = f"{show_size(event['bytes_done'])} of {show_size(event['bytes_total'])}"
    else:
        share = event["done"] / max(event["total"], 1)
        amount = f"{event['done']:,} of {count(event['total'], 'change')}"
    return f"[{'#' * int(share * _BAR):-<{_BAR}}] {share:4.0%} {amount} "


def outcome(proposal: Proposal) -> Iterator[Paragraph]:
    name = short_id(proposal["id"])
    reason = in_local_time(escape(proposal["reason"] or "no reason was given"))
    statuses = Counter(each["status"] for each in proposal["operations"])
    match proposal["state"]:
        case "committed":
            dropped = sum("dropped" in each for each in proposal["operations"])
            left_out = {"skipped": statuses["skipped"] - dropped, "dropped": dropped}
            skipped = "".join(f", {number:,} {how}" for how, number in left_out.items() if number)
            amended = sum("amended" in each for each in proposal["operations"])
            made = count(statuses["done"], "change") + " made" + (f" ({amended:,} amended)" if amended else "")
            if proposal["undoes"]:  # its briefing may have counted several of these as one change
                made = count(statuses["done"], "operation") + " done"
            yield Paragraph(f"Committed {name}: {made}{skipped}.", "bold green")
            yield from _how_to_undo(proposal, statuses["done"])
        case "denied":
            told = f" The Claw is told: {reason}" if proposal["reason"] and "by_person" not in proposal else ""
            yield Paragraph(f"Denied {name}. Nothing was changed.{told}", "bold")
        case "withdrawn":
            yield Paragraph(f"Proposal {name} was withdrawn. Nothing was changed.", "bold yellow")
        case "stale":
            yield Paragraph(f"Proposal {name} is stale, so nothing was changed: {reason}", "bold yellow")
        case "rolled_back":
            yield Paragraph(f"Rolled back {name}: {reason}", "bold yellow")
            yield from _operations(proposal, "failed")
        case "awaiting_claw":
            waits = f"{views.claw(proposal)} has yet to report on {count(statuses['handed_over'], 'operation')}"
            yield Paragraph(f"Proposal {name} is awaiting_claw: Sentinel's part is done; {waits}.", "bold yellow")
            yield Paragraph("The Claw may still be at work. If it is, it needs nothing from you.", "dim")
            yield from _operations(proposal, "handed_over")
        case "rollback_failed":
            yield Paragraph(f"Proposal {name} is rollback_failed: {reason}", "bold red")
            yield from _operations(proposal, "failed", "rollback_failed", "done")
        case _:
            yield Paragraph(f"Proposal {name} is running.", "bold")


def _how_to_undo(proposal: Proposal, done: int) -> Iterator[Paragraph]:
    undoable = sum(
        each["status"] == "done" and "executor" not in each and "reversible" not in each
        for each in proposal["operations"]
    )
    if undoable:
        some = "" if undoable == done else f" the {undoable:,} that Sentinel can take back"
        yield Paragraph(f"To undo{some}: sentinel undo {short_id(proposal['id'])}")


def _operations(proposal: Proposal, *statuses: str) -> Iterator[Paragraph]:
    found = [each for each in proposal["operations"] if each["status"] in statuses]
    for each in found[:_FEW]:
        row = views.operation(each, proposal["operation_count"], f"{each['status']}:")
        if "executor" in each:
            yield row._replace(words=views.words(each.get("error"), 200))
        else:
            yield row._replace(text=row.text + (f": {escape(each['error'])}" if "error" in each else ""), words=None)
    if len(found) > _FEW:
        yield Paragraph(f"{and_more(len(found) - _FEW)}: sentinel show {short_id(proposal['id'])}", "dim")
