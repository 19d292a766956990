"""The audit trail's records, chosen and put into words."""

import json
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from sentinel.protocol.errors import SentinelError
from sentinel.protocol.text import and_more, clip, count, escape, listed, quoted, short_id, shorten_home, show_size
from sentinel_client.commands import display
from sentinel_client.commands.filters import relation_to

Record = dict[str, Any]

_OPERATIONS_SHOWN = _HOSTS_SHOWN = 10
_RAN = ("committed", "awaiting_claw", "rollback_failed")


class Selection(NamedTuple):
    records: list[Record]  # the latest that match
    has_more: bool
    unread: int  # records of the trail that are not at hand


def select(read: Callable[[], Iterable[bytes]], wanted: Mapping[str, str | None], limit: int) -> Selection:
    by_proposal = any(wanted[name] for name in ("state", "path", "ran_since", "ran_until"))
    proposals = _proposals(_parse(read()), wanted) if by_proposal else None
    found: deque[Record] = deque(maxlen=min(limit, 1 << 30) + 1 if limit else None)
    unread = 0
    for at_hand, record in enumerate(_parse(read()), 1):
        unread = record["seq"] - at_hand
        of_them = proposals is None or record.get("proposal_id") in proposals
        in_time = _between(record["timestamp"], wanted["since"], wanted["until"])
        if of_them and in_time and wanted["claw_id"] in (None, record.get("claw_id")):
            found.append(record)
    has_more = 0 < limit < len(found)
    if has_more:
        found.popleft()
    return Selection(list(found), has_more, unread)


def _parse(lines: Iterable[bytes]) -> Iterator[Record]:
    for line in lines:
        try:
            if line.endswith(b"\n"):  # or else it is being written
                record = json.loads(line)
                datetime.fromisoformat(record["timestamp"])  # these two raise if the record is damaged
                int(record["seq"])
                yield record
        except (ValueError, KeyError, TypeError):
            raise SentinelError("the audit trail is damaged; `sentinel audit verify` says where") from None


def _between(moment: str, since: str | None, until: str | None) -> bool:
    when = datetime.fromisoformat(moment)
    if since and when < datetime.fromisoformat(since):
        return False
    return not until or when < datetime.fromisoformat(until)


def _proposals(records: Iterable[Record], wanted: Mapping[str, str | None]) -> set[str]:
    """A proposal's state, paths and time of running are spread over its records."""
    states, ran, naming = dict[str, str](), dict[str, str](), set[str]()
    related = relation_to(wanted["path"] or "/")
    for record in records:
        if proposal := record.get("proposal_id"):
            decided = {"APPROVED": "executing", "DENIED": "denied"}.get(record.get("verdict", ""))
            states[proposal] = record.get("state") or decided or states.get(proposal, "pending")
            if record.get("state") in _RAN:
                ran.setdefault(proposal, record["timestamp"])
            if wanted["path"] and _operations(record, related):
                naming.add(proposal)
    since, until = wanted["ran_since"], wanted["ran_until"]
    return {
        proposal
        for proposal, state in states.items()
        if wanted["state"] in (None, state)
        and (not wanted["path"] or proposal in naming)
        and (not (since or until) or (state in _RAN and _between(ran[proposal], since, until)))
    }


def _operations(record: Record, related: Callable[[str | None], bool]) -> list[Record]:
    return [each for each in record.get("operations", ()) if related(each["path"]) or related(each.get("destination"))]


def lines(records: Sequence[Record], path: str | None) -> Iterator[str]:
    rows = [
        (
            str(each["seq"]),
            display.local_time(each["timestamp"], "%Y-%m-%d %H:%M:%S"),
            short_id(each.get("proposal_id", "-")),
            _claw(each),
            _words(each),
        )
        for each in records
    ]
    titles, *told = display.table([("SEQ", "TIME", "ID", "CLAW", "WHAT"), *rows])
    yield titles
    related = relation_to(path) if path else lambda _: True
    for record, line in zip(records, told, strict=True):
        yield line
        operations = _operations(record, related)
        for each in operations[:_OPERATIONS_SHOWN]:
            paths = " -> ".join(quoted(shorten_home(name)) for name in (each["path"], each.get("destination")) if name)
            yield f"  {each['index']}  {each['decision'].lower()}  {display.cell(each['action'])}  {paths}"
        if len(operations) > _OPERATIONS_SHOWN:
            yield f"  {and_more(len(operations) - _OPERATIONS_SHOWN)}"


def _claw(record: Record) -> str:
    return display.proposer(record) if "claw_id" in record else "-"


def _words(record: Record) -> str:
    """One line that describes a record. Any file content in it is shown only by `--json`."""
    reason = f": {quoted(clip(record['reason'], 300), None)}" if record.get("reason") else ""
    match record["event"]:
        case "submission":
            kind, how = display.cell(record["operation_type"]), "confined" if record.get("confined") else "not confined"
            about = kind if record.get("by_person") else f"{kind}, {how}"
            if programs := [each["program"] for each in record.get("commands", ())]:
                about += f", ran {listed(dict.fromkeys(programs), 3, display.cell)}"
            return f"proposed {count(record['operation_count'], 'change')} ({about})"
        case "amendment":
            how = "edited" if record["edited"] else f"{count(len(record['skipped_hunks']), 'hunk')} left out"
            if record.get("skipped_mode"):
                how += ", mode left as it was"
            return f"amended operation {record['index']}, {quoted(shorten_home(record['path']))}: {how}"
        case "decision":
            phrases = (record.get(name) for name in ("user_phrase", "irreversible_phrase"))
            typed = " and ".join(quoted(clip(phrase, 60), None) for phrase in phrases if phrase is not None)
            who = display.user_name(record["approver_uid"])
            return f"{record['verdict'].lower()} by {who}" + (f", who typed {typed}{reason}" if typed else "")
        case "outcome":
            return f"{record['state'].replace('_', ' ')}{reason}"
        case "destroying":
            size = f" ({show_size(record['size'])})" if "size" in record else ""
            return f"destroying {quoted(shorten_home(record['path']))}{size}"
        case "refusal":
            return f"refused: {escape(record['message'])}"
        case "report":
            done = sum(result["status"] == "done" for result in record["results"])
            return f"the Claw reported {done:,} of {count(len(record['results']), 'operation')} done"
        case "resolution":
            return f"{display.user_name(record['approver_uid'])} chose {record['outcome']}"
        case "network":
            return _network(record)
        case "segment":
            return f"{display.user_name(record['uid'])} closed records {record['first']:,} to {record['last']:,}"
        case event:
            return escape(event)


def _network(record: Record) -> str:
    facts = ["had the whole network"] if record["open"] else []
    if record["reached"]:
        facts.append(f"reached {listed(record['reached'], _HOSTS_SHOWN, quoted)}")
    if record["refused"]:
        facts.append(f"was refused {listed(record['refused'], _HOSTS_SHOWN, quoted)}")
    return f"{display.cell(record['program'])} {'; '.join(facts) or 'reached no host'}"
