"""What the approver says about a pending proposal and about the queue."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import UTC, datetime

from sentinel.protocol.messages import Change, Header, Operation
from sentinel.protocol.repeats import MODE
from sentinel.protocol.text import and_more, clip, count, escape, in_local_time, quoted, short_id, shorten_home
from sentinel_client.approver import diff_lines
from sentinel_client.approver.choice import Choice, How
from sentinel_client.approver.display import BLANK, Paragraph
from sentinel_client.approver.syntax import lexer_for
from sentinel_client.approver.terms import part_name

_FEW = 5
_FEW_SKIPPED = 2
MARKS: dict[How, str] = {"include": "", "skip": "SKIPPED", "drop": "DROPPED"}
_STATES = {
    "executing": "running",
    "awaiting_claw": "stuck: awaiting_claw",
    "rollback_failed": "stuck: rollback_failed",
}


def words(raw: str | None, width: int = 1000) -> str | None:
    return escape(clip(raw, width)).replace('"', '\\"') if raw else None


def claw(header: Header) -> str:
    """For a draft, what ran."""
    return quoted(clip(header.get("command", header["claw_id"]), 40))


def age(header: Header) -> str:
    seconds = (datetime.now(UTC) - datetime.fromisoformat(header["created_at"])).total_seconds()
    for unit, length in (("day", 86_400), ("hour", 3_600), ("minute", 60)):
        if seconds >= length:
            return f"{count(int(seconds // length), unit)} ago"
    return "just now"


def briefing(choice: Choice, detail: Iterable[Paragraph]) -> Iterator[Paragraph]:
    header, parts = choice.proposal, choice.briefing
    yield Paragraph(f"Proposal {short_id(header['id'])}, {age(header)}", "dim", words=_label(header))
    yield Paragraph(in_local_time(parts["headline"]), "bold")
    if parts["description"]:
        yield Paragraph("", words=parts["description"].replace('"', '\\"'))
    width = max(map(len, choice.groups), default=0)
    outside = None
    for letter, group in choice.groups.items():
        if group.get("outside") != outside:
            outside = group["outside"]
            yield Paragraph(f"Outside {outside} (`skip outside` leaves these out):", "bold")
        text = group["text"] + lines(choice, group["indexes"])
        yield Paragraph(text, "red" if group["destructive"] else "", f"{letter:{width}} - ", group["words"])
    yield BLANK
    yield from detail
    *notes, proposer = parts["notes"]
    yield from (Paragraph(in_local_time(note)) for note in notes)
    yield Paragraph(proposer, "dim")
    yield from (Paragraph(f"Warning: {in_local_time(warning)}", "bold yellow") for warning in parts["warnings"])
    if choice.is_resumed and (choice.rejected or choice.amendments or choice.notes):
        yield Paragraph("This starts from your choices in the draft's last proposal.", "yellow")
    yield from _skips(choice)
    yield from _answers(choice)
    yield from _stale(choice)
    yield Paragraph(parts["reversibility"], "bold red" if parts["irreversible_prompt"] else "green")
    yield BLANK


def _label(header: Header) -> str | None:
    return None if "by_person" in header or "command" in header else words(header["operation_type"], 36)


def lines(choice: Choice, indexes: Iterable[int]) -> str:
    """Returns the counts of added and removed lines, to put at the end of a row."""
    files = [choice.lines[index] for index in indexes if index in choice.lines] if choice.lines else []
    counts = [each.get("net", [each["added"] or 0, each["removed"] or 0]) for each in files]
    if len(files) == 1:  # one operation is shown with its own diff
        counts = [[files[0]["added"] or 0, files[0]["removed"] or 0]]
    added, removed = sum(each[0] for each in counts), sum(each[1] for each in counts)
    uncounted = sum(each["added"] is None for each in files)
    rest = f", {count(uncounted, 'file')} not counted" if uncounted else ""
    return f" (+{added:,} -{removed:,}{rest})" if added or removed else ""


def amendment(choice: Choice, index: int) -> str:
    told, amendment = ["edited by you"] if choice.is_edited(index) else [], choice.amendments[index]
    for lead, parts in (("without", amendment.skipped - amendment.dropped), ("dropping", amendment.dropped)):
        if parts:
            told.append(f"{lead} {clip(', '.join(part_name(index, part) for part in sorted(parts)), 60)}")
    return "; ".join(told)


def _answers(choice: Choice) -> Iterator[Paragraph]:
    amended = sorted(choice.amended - choice.skipped)
    if len(amended) > _FEW:
        parts = sum(len(choice.skipped_parts(index)) for index in amended)
        dropped = sum(len(choice.amendments[index].dropped) for index in amended)
        told = f"{count(len(amended), 'operation')}, with {count(parts, 'hunk')} left out"
        told += f", {dropped:,} of them dropped" if dropped else ""
        yield Paragraph(f"Amended: {told} (`show amended` lists them)", "yellow")
        amended = []
    for index in amended:
        path = quoted(shorten_home(choice.operations[index]["path"]))
        yield Paragraph(f"Amended: operation {index}, {path}: {amendment(choice, index)}", "yellow")
    if outdated := sorted(choice.amendments.keys() & choice.stale):
        yield Paragraph(f"`reset {outdated[0]}` takes back an amendment that no longer fits its file.", "yellow")
    by_text: dict[str, list[int]] = {}
    for index in sorted(choice.notes):
        by_text.setdefault(choice.note(index), []).append(index)
    for text, (first, *others) in by_text.items():
        more = f" {and_more(len(others))}" if others else ""
        yield Paragraph(f"Your note on operation {first}{more}: {escape(clip(text, 200))}", "yellow")


def _skips(choice: Choice) -> Iterator[Paragraph]:
    if not choice.groups:
        yield Paragraph("Everything is skipped, so confirming denies the proposal.", "yellow")
    elif choice.dependent:
        first, *others = sorted(choice.dependent)
        more = f" {and_more(len(others))} (`show dependent` lists them)" if others else ""
        chosen = f"{len(choice.rejected):,} that you chose, and " if choice.rejected else ""
        why = "after your changes" if choice.amended else f"without {'it' if len(choice.rejected) == 1 else 'them'}"
        yield Paragraph(f"Skipped: {chosen}{len(choice.dependent):,} that cannot run {why}:", "yellow")
        yield Paragraph(described(choice.operations[first]) + more, "yellow", "    ")
    elif len(skipped := choice.rejected - choice.dropped) <= _FEW_SKIPPED:
        for index in sorted(skipped):
            yield Paragraph(f"Skipped: operation {index}, {described(choice.operations[index])}", "yellow")
    if len(choice.dropped) > _FEW_SKIPPED:
        yield Paragraph(f"Dropped: {count(len(choice.dropped), 'operation')} (`show dropped` lists them)", "yellow")
    else:
        for index in sorted(choice.dropped):
            yield Paragraph(f"Dropped: operation {index}, {described(choice.operations[index])}", "yellow")


def _stale(choice: Choice) -> Iterator[Paragraph]:
    for index in sorted(choice.stale)[:_FEW]:
        yield Paragraph(f"Stale: operation {index}: {escape(choice.stale[index])}", "bold yellow")
    if len(choice.stale) > _FEW:
        yield Paragraph(f"Stale: {and_more(len(choice.stale) - _FEW)} (`show stale` lists them)", "bold yellow")
    if choice.stale:
        yield Paragraph("Nothing will run unless you first `skip stale`.", "yellow")


def described(operation: Operation) -> str:
    paths = [operation["path"], *([operation["destination"]] if "destination" in operation else [])]
    by_claw = "executor" in operation
    shown = " → ".join(quoted(clip(path, 1000) if by_claw else shorten_home(path)) for path in paths)
    remarks = ["done by the Claw"] if by_claw else []
    if "reversible" in operation:
        remarks.append("cannot be undone")
    return f"{quoted(clip(operation['action'], 40))} {shown}" + (f" ({'; '.join(remarks)})" if remarks else "")


def operation(each: Operation, total: int, mark: str = "", style: str = "") -> Paragraph:
    number = f"{each['index']:<{len(str(total - 1))}}  "
    return Paragraph(f"{mark} {described(each)}".lstrip(), style, number, words(each.get("description")))


def operations(choice: Choice, indexes: Iterable[int], style: str = "") -> Iterator[Paragraph]:
    """A Claw's words are given where they change, not on each row."""
    said = None
    for index in indexes:
        why = choice.dependent.get(index) or choice.stale.get(index)
        skipped = MARKS[choice.how(index)]
        mark = skipped or ("STALE" if why else "")
        row = operation(choice.operations[index], len(choice.operations), mark, "yellow" if mark else style)
        amended = f" ({amendment(choice, index)})" if choice.is_amended(index) and not skipped else ""
        row = row._replace(text=row.text + lines(choice, [index]) + amended)
        yield row._replace(words=None) if row.words == said else row
        said = row.words
        if why:
            yours = "your changes" if choice.amended else "the skip"
            lead = f"because with {yours}," if index in choice.dependent else "because"
            yield Paragraph(f"{lead} {escape(why)}", "dim", " " * len(row.label))


def diff(choice: Choice, change: Change, *, context: bool = True, only: Collection[int] = ()) -> Iterator[Paragraph]:
    """To follow the operation's own row, which names the file. With `only`, the other hunks are not shown."""
    index = change["index"]
    yield from diff_lines.paragraphs(heading(change))
    if "mode_change" in change:
        yield _part(choice, index, MODE, f"change of mode {part_name(index, MODE)}")
    lexer = lexer_for(path_of(choice.operations[index]), sum(len(hunk["lines"]) for hunk in change["hunks"]))
    for number, hunk in enumerate(change["hunks"]):
        if only and number not in only:
            continue
        name = f"hunk {part_name(index, number)}" if change["basis"] else ""
        if hunk["skipped"]:
            yield _part(choice, index, number, name)
            continue
        yield Paragraph(f"{hunk['header']} {name}".rstrip(), "cyan")
        for line in diff_lines.paragraphs(hunk["lines"], lexer):
            if context or line.label != " ":
                yield line


def _part(choice: Choice, index: int, part: int, name: str) -> Paragraph:
    if part in choice.skipped_parts(index):
        return Paragraph(f"{MARKS[choice.how(index, part)]} {name}", "yellow")
    return Paragraph(name, "cyan")


def heading(change: Change) -> list[str]:
    """Without the two lines that name the file."""
    return change["heading"][:-2] if change["hunks"] else change["heading"]


def path_of(operation: Operation) -> str:
    """The file whose content its diff shows."""
    return operation.get("destination", operation["path"])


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
