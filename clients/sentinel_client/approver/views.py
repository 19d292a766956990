"""What the approver says about a pending proposal and about the queue."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from sentinel.protocol.messages import Header, Operation
from sentinel.protocol.text import clip, count, escape, quoted, short_id, shorten_home
from sentinel_client.approver.choice import Choice
from sentinel_client.approver.display import BLANK, Paragraph

_FEW = 5
_STATES = {
    "pending": "waiting",
    "executing": "running",
    "awaiting_claw": "stuck: awaiting_claw",
    "rollback_failed": "stuck: rollback_failed",
}


def words(raw: str | None, width: int = 1000) -> str | None:
    return escape(clip(raw, width)).replace('"', '\\"') if raw else None


def claw(header: Header) -> str:
    return quoted(clip(header["claw_id"], 40))


def age(header: Header) -> str:
    seconds = (datetime.now(UTC) - datetime.fromisoformat(header["created_at"])).total_seconds()
    for unit, length in (("day", 86_400), ("hour", 3_600), ("minute", 60)):
        if seconds >= length:
            return f"{count(int(seconds // length), unit)} ago"
    return "just now"


def briefing(choice: Choice) -> Iterator[Paragraph]:
    header, parts = choice.proposal, choice.briefing
    yield Paragraph(
        f"Proposal {short_id(header['id'])}, {age(header)}", "dim", words=words(header["operation_type"], 36)
    )
    yield Paragraph(parts["headline"], "bold")
    width = max(map(len, choice.groups), default=0)
    for letter, group in choice.groups.items():
        yield Paragraph(group["text"], "red" if group["destructive"] else "", f"{letter:{width}} - ", group["words"])
    yield BLANK
    yield from (Paragraph(note, "dim") for note in parts["notes"])
    yield from (Paragraph(f"Warning: {warning}", "bold yellow") for warning in parts["warnings"])
    yield from _skips(choice)
    yield from _stale(choice)
    yield Paragraph(parts["reversibility"], "bold red" if parts["irreversible_prompt"] else "green")
    yield BLANK


def _skips(choice: Choice) -> Iterator[Paragraph]:
    if not choice.groups:
        yield Paragraph("Everything is skipped, so confirming denies the proposal.", "yellow")
    elif choice.dependent:
        first, *others = sorted(choice.dependent)
        more = f" and {len(others):,} more (`show dependent` lists them)" if others else ""
        how_many = f"{len(choice.rejected):,} that you chose, and {len(choice.dependent):,} that cannot run without"
        yield Paragraph(f"Skipped: {how_many} {'it' if len(choice.rejected) == 1 else 'them'}:", "yellow")
        yield Paragraph(_deed(choice.operations[first]) + more, "yellow", "    ")


def _stale(choice: Choice) -> Iterator[Paragraph]:
    for index in sorted(choice.stale)[:_FEW]:
        yield Paragraph(f"Stale: operation {index}: {escape(choice.stale[index])}", "bold yellow")
    if len(choice.stale) > _FEW:
        yield Paragraph(f"Stale: {len(choice.stale) - _FEW:,} more (`show stale` lists them)", "bold yellow")
    if choice.stale:
        yield Paragraph("Nothing will run unless you first `skip stale`.", "yellow")


def _deed(operation: Operation) -> str:
    paths = [operation["path"], *([operation["destination"]] if "destination" in operation else [])]
    by_claw = "executor" in operation
    shown = " → ".join(quoted(clip(path, 1000) if by_claw else shorten_home(path)) for path in paths)
    remarks = ["done by the Claw"] * by_claw + ["cannot be undone"] * ("reversible" in operation)
    return f"{quoted(clip(operation['action'], 40))} {shown}" + (f" ({'; '.join(remarks)})" if remarks else "")


def operation(each: Operation, total: int, mark: str = "", style: str = "") -> Paragraph:
    number = f"{each['index']:<{len(str(total - 1))}}  "
    return Paragraph(f"{mark} {_deed(each)}".lstrip(), style, number, words(each.get("description")))


def operations(choice: Choice, indexes: Iterable[int], style: str = "") -> Iterator[Paragraph]:
    """A Claw's words are given where they change, not on each row."""
    said = None
    for index in indexes:
        why = choice.dependent.get(index) or choice.stale.get(index)
        skipped = index in choice.rejected or index in choice.dependent
        mark = "SKIPPED" if skipped else "STALE" if why else ""
        row = operation(choice.operations[index], len(choice.operations), mark, "yellow" if mark else style)
        yield row._replace(words=None) if row.words == said else row
        said = row.words
        if why:
            lead = "because with the skip," if index in choice.dependent else "because"
            yield Paragraph(f"{lead} {escape(why)}", "dim", " " * len(row.label))


def diff(text: str) -> Iterator[Paragraph]:
    """The daemon has escaped it, and starts each line of a file with "+", "-" or a space."""
    for line in text.split("\n")[:-1]:
        if line.startswith(("+", "-", " ")):
            yield Paragraph(line[1:], {"+": "green", "-": "red", " ": ""}[line[0]], line[0], verbatim=True)
        else:
            yield Paragraph(line, "cyan")


def queue(headers: Sequence[Header]) -> Iterator[Paragraph]:
    for number, header in enumerate(headers, 1):
        what = count(header["operation_count"], "change") + ("" if header["reversible"] else " (irreversible)")
        yield Paragraph(
            f"{short_id(header['id'])}  {claw(header)}, {what}, {age(header)}, {_STATES[header['state']]}",
            "" if header["state"] in ("pending", "executing") else "yellow",
            f"{number:<{len(str(len(headers)))}}  ",
            words(header["operation_type"], 36),
        )
