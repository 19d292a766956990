"""What the approver says about a pending proposal and about the queue."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime

from sentinel.protocol.messages import Change, Header, Operation
from sentinel.protocol.text import clip, count, escape, quoted, short_id, shorten_home
from sentinel_client.approver.choice import Choice
from sentinel_client.approver.display import BLANK, Paragraph
from sentinel_client.approver.marking import ChangedWords, Span, text_of

_FEW = 5
_FEW_SKIPPED = 2
_LINE_STYLES = {"+": "green", "-": "red", " ": ""}
_STATES = {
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


def briefing(choice: Choice, detail: Iterable[Paragraph]) -> Iterator[Paragraph]:
    header, parts = choice.proposal, choice.briefing
    yield Paragraph(f"Proposal {short_id(header['id'])}, {age(header)}", "dim", words=_label(header))
    yield Paragraph(parts["headline"], "bold")
    if parts["description"]:
        yield Paragraph("", words=parts["description"].replace('"', '\\"'))
    width = max(map(len, choice.groups), default=0)
    for letter, group in choice.groups.items():
        text = group["text"] + lines(choice, group["indexes"])
        yield Paragraph(text, "red" if group["destructive"] else "", f"{letter:{width}} - ", group["words"])
    yield BLANK
    yield from detail
    *notes, proposer = parts["notes"]
    yield from (*map(Paragraph, notes), Paragraph(proposer, "dim"))
    yield from (Paragraph(f"Warning: {warning}", "bold yellow") for warning in parts["warnings"])
    yield from _skips(choice)
    yield from _answers(choice)
    yield from _stale(choice)
    yield Paragraph(parts["reversibility"], "bold red" if parts["irreversible_prompt"] else "green")
    yield BLANK


def _label(header: Header) -> str | None:
    return None if "by_person" in header else words(header["operation_type"], 36)


def lines(choice: Choice, indexes: Iterable[int]) -> str:
    """Added and removed, to follow a row."""
    files = [choice.lines[index] for index in indexes if index in choice.lines] if choice.lines else []
    added, removed = sum(each["added"] or 0 for each in files), sum(each["removed"] or 0 for each in files)
    uncounted = sum(each["added"] is None for each in files)
    rest = f", {count(uncounted, 'file')} not counted" if uncounted else ""
    return f" (+{added:,} -{removed:,}{rest})" if added or removed else ""


def amendment(choice: Choice, index: int) -> str:
    hunks = ", ".join(f"{index}.{hunk}" for hunk in sorted(choice.skipped_hunks(index)))
    edited = ["edited by you"] * choice.is_edited(index)
    return "; ".join([*edited, *([f"without {clip(hunks, 60)}"] if hunks else [])])


def _answers(choice: Choice) -> Iterator[Paragraph]:
    amended = sorted(choice.amended - choice.skipped)
    for index in amended[:_FEW]:
        path = quoted(shorten_home(choice.operations[index]["path"]))
        yield Paragraph(f"Amended: operation {index}, {path}: {amendment(choice, index)}", "yellow")
    if len(amended) > _FEW:
        yield Paragraph(f"Amended: {len(amended) - _FEW:,} more (`show amended` lists them)", "yellow")
    if outdated := sorted(choice.amendments.keys() & choice.stale):
        yield Paragraph(f"`reset {outdated[0]}` drops an amendment that no longer fits its file.", "yellow")
    by_text: dict[str, list[int]] = {}
    for index in sorted(choice.notes):
        by_text.setdefault(choice.note(index), []).append(index)
    for text, (first, *others) in by_text.items():
        more = f" and {len(others):,} more" if others else ""
        yield Paragraph(f"Your note on operation {first}{more}: {escape(clip(text, 200))}", "yellow")


def _skips(choice: Choice) -> Iterator[Paragraph]:
    if not choice.groups:
        yield Paragraph("Everything is skipped, so confirming denies the proposal.", "yellow")
    elif choice.dependent:
        first, *others = sorted(choice.dependent)
        more = f" and {len(others):,} more (`show dependent` lists them)" if others else ""
        chosen = f"{len(choice.rejected):,} that you chose, and " if choice.rejected else ""
        why = "after your changes" if choice.amended else f"without {'it' if len(choice.rejected) == 1 else 'them'}"
        yield Paragraph(f"Skipped: {chosen}{len(choice.dependent):,} that cannot run {why}:", "yellow")
        yield Paragraph(deed(choice.operations[first]) + more, "yellow", "    ")
    elif 0 < len(choice.rejected) <= _FEW_SKIPPED:
        for index in sorted(choice.rejected):
            yield Paragraph(f"Skipped: operation {index}, {deed(choice.operations[index])}", "yellow")


def _stale(choice: Choice) -> Iterator[Paragraph]:
    for index in sorted(choice.stale)[:_FEW]:
        yield Paragraph(f"Stale: operation {index}: {escape(choice.stale[index])}", "bold yellow")
    if len(choice.stale) > _FEW:
        yield Paragraph(f"Stale: {len(choice.stale) - _FEW:,} more (`show stale` lists them)", "bold yellow")
    if choice.stale:
        yield Paragraph("Nothing will run unless you first `skip stale`.", "yellow")


def deed(operation: Operation) -> str:
    paths = [operation["path"], *([operation["destination"]] if "destination" in operation else [])]
    by_claw = "executor" in operation
    shown = " → ".join(quoted(clip(path, 1000) if by_claw else shorten_home(path)) for path in paths)
    remarks = ["done by the Claw"] * by_claw + ["cannot be undone"] * ("reversible" in operation)
    return f"{quoted(clip(operation['action'], 40))} {shown}" + (f" ({'; '.join(remarks)})" if remarks else "")


def operation(each: Operation, total: int, mark: str = "", style: str = "") -> Paragraph:
    number = f"{each['index']:<{len(str(total - 1))}}  "
    return Paragraph(f"{mark} {deed(each)}".lstrip(), style, number, words(each.get("description")))


def operations(choice: Choice, indexes: Iterable[int], style: str = "") -> Iterator[Paragraph]:
    """A Claw's words are given where they change, not on each row."""
    said = None
    for index in indexes:
        why = choice.dependent.get(index) or choice.stale.get(index)
        skipped = index in choice.rejected or index in choice.dependent
        mark = "SKIPPED" if skipped else "STALE" if why else ""
        row = operation(choice.operations[index], len(choice.operations), mark, "yellow" if mark else style)
        amended = f" ({amendment(choice, index)})" if choice.is_amended(index) and not skipped else ""
        row = row._replace(text=row.text + lines(choice, [index]) + amended)
        yield row._replace(words=None) if row.words == said else row
        said = row.words
        if why:
            yours = "your changes" if choice.amended else "the skip"
            lead = f"because with {yours}," if index in choice.dependent else "because"
            yield Paragraph(f"{lead} {escape(why)}", "dim", " " * len(row.label))


def diff(change: Change, *, context: bool = True) -> Iterator[Paragraph]:
    """To follow the operation's own row, which names the file."""
    yield from map(_diff_line, heading(change))
    for number, hunk in enumerate(change["hunks"]):
        name = f"hunk {change['index']}.{number}" if change["basis"] else ""
        if hunk["skipped"]:
            yield Paragraph(f"SKIPPED {name}", "yellow")
        else:
            yield Paragraph(f"{hunk['header']} {name}".rstrip(), "cyan")
            changed = ChangedWords(hunk["lines"])
            for at, line in enumerate(hunk["lines"]):
                if context or not line.startswith(" "):
                    yield _diff_line(line, changed.of(at))


def heading(change: Change) -> list[str]:
    """Without the two lines that name the file."""
    return change["heading"][:-2] if change["hunks"] else change["heading"]


def _diff_line(line: str, marks: Sequence[Span] = ()) -> Paragraph:
    if line[:1] in _LINE_STYLES:
        return Paragraph(text_of(line), _LINE_STYLES[line[0]], line[0], verbatim=True, marks=marks)
    return Paragraph(line, "cyan")


def queue(headers: Sequence[Header]) -> Iterator[Paragraph]:
    for number, header in enumerate(headers, 1):
        who = f"your own {header['operation_type']}" if "by_person" in header else claw(header)
        what = count(header["operation_count"], "change") + ("" if header["reversible"] else " (irreversible)")
        where = [quoted(clip(shorten_home(header["path"]), 40))] if "path" in header else []
        state = [] if header["state"] == "pending" else [_STATES[header["state"]]]
        yield Paragraph(
            f"{short_id(header['id'])}  {', '.join([who, what, *where, age(header), *state])}",
            "" if header["state"] in ("pending", "executing") else "yellow",
            f"{number:<{len(str(len(headers)))}}  ",
            _label(header),
        )
