"""The answer to `proposal.changes`. Only a person's holds any content."""

import os
from collections.abc import Iterator

from sentinel.engine.content import NOTHING
from sentinel.history.changes import Change, changes
from sentinel.protocol.messages import FileChange
from sentinel.review import diffs, quoting
from sentinel.store.records import Caller, Record
from sentinel.store.store import Store

_MOST_TEXT = 32 << 20  # in one answer


def file_changes(store: Store, caller: Caller, proposal_id: str) -> list[FileChange]:
    """For one that has not run, they are its operations as briefed."""
    record = store.proposals.record(proposal_id, caller)
    if not (runs := store.runs.among([record.id])):
        return list(_as_briefed(record, record.outcome.having("pending", "not_run", "failed", "rolled_back")))
    files, room = [], _MOST_TEXT
    for change in changes(store, runs[0]):
        file, text = _told(change)
        if caller.proposer == "person":
            room -= len(text)
            file["diff"] = text if room > 0 else f"{quoting.path(file['path'])} is left out, as the diff is too long\n"
        files.append(file)
    own = [index for index in record.outcome.having("done", "handed_over") if record.body.labels[index].by_claw]
    return [*files, *_as_briefed(record, own)]


def _as_briefed(record: Record, indexes: list[int]) -> Iterator[FileChange]:
    for operation in record.operations(indexes):
        file = FileChange(path=operation["path"], change=operation["action"], added=None, removed=None)
        if "destination" in operation:
            file["destination"] = operation["destination"]
        yield file


def _told(change: Change) -> tuple[FileChange, str]:
    (before, after, rewritten), side = change, change.side
    verb = "create" if not before else "delete" if not after else "write" if rewritten else "chmod"
    file = FileChange(path=(before or side).path, change=verb, added=None, removed=None)
    shown, lines = quoting.path(side.path, folder=side.kind == "folder"), []
    if not (before and after):
        lines.append(f"{'new' if after else 'deleted'} {side.kind} {shown}")
    elif before.path != after.path:
        file["change"], file["destination"] = "move", after.path
        lines += [f"move from {quoting.path(before.path)}", f"move to {shown}"]
    if before and after and None not in (before.mode, after.mode) and before.mode != after.mode:
        lines.append(f"mode of {shown} from {before.mode:03o} to {after.mode:03o}")
    sides = [(mark, each) for mark, each in (("-", before), ("+", after)) if each and each.kind in ("file", "link")]
    text = ""
    if not rewritten or not sides:
        pass
    elif lacking := [("was", "became")[mark == "+"] for mark, each in sides if each.content is None]:
        lines.append(f"{shown}: what it {' and what it '.join(lacking)} is not kept")
    elif any(each.kind == "link" for _, each in sides):
        texts = ((mark, each.kind, (each.content or NOTHING)) for mark, each in sides)
        lines += [
            f"{mark}a link to {os.fsdecode(to.read())}" if kind == "link" else f"{mark}a file"
            for mark, kind, to in texts
        ]
    else:
        try:
            old, new = (each and each.content for each in (before, after))
            found = diffs.diff(shown, old, new)
            file["added"], file["removed"] = found.counts or (None, None)
            names = diffs.file_names(shown, old, new) if found.hunks else ()
            text = diffs.as_text([*diffs.escaped(found.remarks), *names], list(diffs.shown_hunks(found.hunks)))
        except OSError as error:
            lines.append(f"{shown} cannot be read: {error.strerror}")
    return file, "".join(f"{line}\n" for line in diffs.escaped(lines)) + text
