"""Taking in what became of a draft's proposal.

The base advances by the operations that ran. A dropped one counts as run: your files then lack it, as if you had
taken it back, and the next sync takes it out of the draft too.
"""

from base64 import b64decode
from contextlib import suppress
from typing import Any

from sentinel.merge.text import merge_text
from sentinel.protocol.errors import SentinelError
from sentinel.protocol.messages import AmendedContent, Operation, Proposal
from sentinel.protocol.plan import NetworkReport
from sentinel_client.drafts import advancing, files, syncing, upgrading
from sentinel_client.drafts.base import Base
from sentinel_client.drafts.contents import Content
from sentinel_client.drafts.log import Trace
from sentinel_client.drafts.recorded import UNSTAMPED, Recorded, from_row
from sentinel_client.drafts.store import Answered, Draft
from sentinel_client.sdk import blocking

OPEN = ("pending", "executing")


def tidy(draft: Draft) -> bool:
    """Catch up, unless the draft is in use or damaged, or the daemon is away. Returns whether the draft is gone."""
    with suppress(SentinelError):
        draft.load()
        if draft.record.proposal and draft.state_of(draft.record.proposal) not in OPEN:
            with draft.turn(wait=False):
                catch_up(draft)
    return not draft.exists()


def wait_while_it_runs(draft: Draft) -> bool:
    """Wait for a proposal that is being carried out, and then catch up. Half a landing must not be merged."""
    if draft.record.proposal and draft.state_of(draft.record.proposal) == "executing":
        blocking.call(draft.places.approver_socket, "proposal.wait", id=draft.record.proposal)
    return catch_up(draft)


def take_in(draft: Draft) -> None:
    """As `wait_while_it_runs`, for a caller that cannot go on without the draft."""
    if wait_while_it_runs(draft):
        raise SentinelError(f'all of the draft "{draft.name}" has landed, so it is gone')


def sync(draft: Draft) -> syncing.Synced:
    """Catch up and sync, and do both again if the proposal is answered meanwhile. The caller holds the draft's turn."""
    while True:
        take_in(draft)
        with suppress(Answered):
            return syncing.sync(draft)


def catch_up(draft: Draft) -> bool:
    """Take in the outcome of the draft's proposal, if it has ended. The caller holds the draft's turn.

    If all of the draft has landed or was dropped, it is discarded, and this returns True.
    """
    record = draft.record
    if not record.proposal or (state := draft.state_of(record.proposal)) in OPEN:
        return False
    has_drops = False
    if state in ("committed", "denied", "rolled_back", "rollback_failed"):
        proposal: Proposal = blocking.call(draft.places.approver_socket, "proposal.get", id=record.proposal)
        operations = proposal["operations"]
        # To leave everything out is a denial too. After any other denial the choices wait for the next proposal.
        is_decided = state == "committed" or all(each["status"] == "skipped" for each in operations)
        carried = [each["status"] == "done" or (is_decided and "dropped" in each) for each in operations]
        amendments = _amendments(draft, proposal) if state == "committed" else []
        if record.proposed_whole and all(carried) and not any(map(_leaves_some_for_later, amendments)):
            draft.discard()
            return True
        if any(carried) or state == "rolled_back":
            _advance(draft, operations, carried, amendments)
        settled = {number for number, is_carried in enumerate(carried) if is_carried}
        settled -= {each["index"] for each in amendments if _leaves_some_for_later(each)}
        record.offered = [each for number, each in enumerate(record.offered) if number not in settled]
        has_drops = is_decided and any("dropped" in each or "dropped_hunks" in each for each in operations)
    if state == "stale":  # nobody has said no to these changes
        record.offered = []
    record.proposal = None
    draft.save()
    draft.forget("landing")
    Base.note_proposal(draft)
    if has_drops:
        syncing.sync(draft)
    return False


def _amendments(draft: Draft, proposal: Proposal) -> list[AmendedContent]:
    if not any("amended" in each for each in proposal["operations"]):
        return []
    answer = blocking.call(draft.places.approver_socket, "proposal.amendments", id=proposal["id"])
    return list(answer["amendments"])


def _leaves_some_for_later(amendment: AmendedContent) -> bool:
    return amendment["mode_skipped"] or amendment["written_base64"] != amendment["wanted_base64"]


def _advance(draft: Draft, operations: list[Operation], carried: list[bool], amendments: list[AmendedContent]) -> None:
    noted = draft.read("landing")
    if not noted or noted["proposal"] != draft.record.proposal:  # a draft of format 2 has none
        upgrading.note_landing(draft, operations)
        return
    base, trace = Base(draft), Trace(*noted["trace"])
    partly = {each["index"]: each for each in amendments if _leaves_some_for_later(each)}
    for numbers, row in noted["rows"]["states"]:
        for number in partly.keys() & set(numbers):
            path = base.entries.locate(dict(noted["rows"]["paths"])).get(row[0])
            row[:] = _less_what_was_skipped(base, base.entries[path] if path else None, row, partly[number])
    if earlier := base.as_proposed():
        advancing.add_what_was_synced(base, earlier, noted["rows"])
    paths = advancing.advance(base, noted["rows"], carried.__getitem__)
    if trace.offset > base.trace.offset:
        base.trace = trace
    if trace.offset == base.trace.offset:  # a backup or a link that has landed is an entry of its own
        for identity in paths.keys() - dict(noted["rows"]["paths"]).keys():
            base.trace.moved.pop(paths[identity], None)
    ran = {each["path"] for each, is_carried in zip(operations, carried, strict=True) if is_carried}
    for path in ran & base.trace.marks.keys():
        base.trace.marks[path] = [word for word in base.trace.marks[path] if word != "regroup"]
    _restamp(base, [each["path"] for each in operations if each["status"] == "rolled_back"])
    base.save()
    draft.repositories().landed(noted["proposal"], ran.__contains__)


def _less_what_was_skipped(base: Base, old: Recorded | None, row: list[Any], amendment: AmendedContent) -> list[Any]:
    """Return the draft's version of a file without its skipped hunks, so that they are proposed again."""
    state = from_row(list(row))
    written, wanted = (b64decode(amendment[name]) for name in ("written_base64", "wanted_base64"))
    if written != wanted:
        content = base.entry_of(state).content
        drafted = content.text() if isinstance(content, Content) else None
        if drafted is None and content == Content.of(wanted):  # too large to be kept, and it has no edit of yours
            drafted = wanted
        text = None if drafted is None else merge_text(wanted, drafted, written).text
        if text is None and old:
            return list(old)
        data = written if text is None else text
        state = base.with_content(state._replace(size=len(data)), Content.of(data))
    if amendment["mode_skipped"] and old:
        state = state._replace(mode=old.mode, xattrs=old.xattrs)
    return list(state._replace(real=None, drafted=UNSTAMPED))


def _restamp(base: Base, paths: list[str]) -> None:
    """Renew the stamps of files that a rollback has put back, since that gave them new change times."""
    for path in filter(base.entries.__contains__, paths):
        recorded, info = base.entries[path], files.look_at(path)
        is_back = info and recorded.real and files.is_same_file(recorded.real, files.stamp_of(info))
        if info and is_back and info.st_mode == recorded.mode and not recorded.digest:
            base.entries[path] = recorded._replace(real=files.stamp_of(info))


def joined(one: NetworkReport, other: NetworkReport) -> NetworkReport:
    """Combine the network reports of two commands."""
    report = NetworkReport(open=True) if one.get("open") or other.get("open") else NetworkReport()
    if reached := [*one.get("reached", ()), *other.get("reached", ())]:
        report["reached"] = list(dict.fromkeys(reached))
    if refused := [*one.get("refused", ()), *other.get("refused", ())]:
        report["refused"] = list(dict.fromkeys(refused))
    return report
