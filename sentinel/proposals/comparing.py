"""The answer to `proposal.changes`. Only a person's holds any content."""

from collections.abc import Iterator

from sentinel.history.changes import Side, changes
from sentinel.merge import diff
from sentinel.protocol.messages import FileChange
from sentinel.review import quoting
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
        file = diff.file_change(diff.FilePair(_side(change.before), _side(change.after), not change.rewritten))
        text = file.pop("diff")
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


def _side(side: Side | None) -> diff.Side | None:
    if side is None:
        return None
    if side.content is None:
        return diff.Side(side.path, side.kind, side.mode)
    return diff.Side(side.path, side.kind, side.mode, side.content.size, side.content.read)
