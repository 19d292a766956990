"""Which operations a call of `proposal.undo` means."""

from collections.abc import Sequence

from sentinel.engine.execute.steps import Displace, Move
from sentinel.history.operations import History, Operation
from sentinel.history.paths import PathSet
from sentinel.protocol import messages, params
from sentinel.protocol.errors import Conflict, InvalidParams, NotPermitted
from sentinel.protocol.locations import spellings
from sentinel.protocol.selection import RANGES, BadSelection, matching, numbered
from sentinel.protocol.text import escape, listed, quoted, show_time
from sentinel.store import states
from sentinel.store.records import Caller, Record
from sentinel.store.runs import Run
from sentinel.store.store import Store


def claw_of(caller: Caller, claw_id: str | None) -> str | None:
    """The Claw to which a question about history is limited. Only a person may ask about all."""
    if caller.claw_id not in (None, claw_id or caller.claw_id):
        raise NotPermitted(f'this socket is bound to the Claw "{escape(caller.claw_id or "")}"')
    if not (claw_id := claw_id or caller.claw_id) and caller.proposer != "person":
        raise InvalidParams("claw_id: a Claw must say which it is")
    return claw_id


def runs(store: Store, caller: Caller, asked: params.Undo) -> list[Run]:
    if asked.since:
        claw_id, found = claw_of(caller, asked.claw_id), store.runs.since(asked.since)
        claws = {run.claw_id for run in found}
        if claw_id and caller.proposer == "person" and claws and claw_id not in claws:
            since, known = show_time(asked.since), listed(sorted(claws), 10, quoted)
            raise Conflict(f"no plan of the Claw {quoted(claw_id)} ran since {since}, only of {known}")
        return [run for run in found if claw_id in (None, run.claw_id)]
    headers = [store.proposals.header(each, caller) for each in asked.named]
    for header in headers:
        states.require(header, "committed")
    if caller.proposer != "person" and len({header["claw_id"] for header in headers}) > 1:
        raise NotPermitted("ids: a Claw can take back only its own proposals, and these are of several Claws")
    return store.runs.among(asked.named)


def operations(history: History, among: Sequence[Run], caller: Caller, asked: params.Undo) -> list[Operation]:
    """The operations of these runs that the options select, oldest first."""
    found = history.of([run for run in among if run.state == "committed"])
    if asked.since and (asked.claw_id or caller.claw_id):
        found = [operation for operation in found if not _is_a_persons_undo(operation.record)]
    if asked.path:
        found = _under(asked.path, found)
    if asked.only is None and not asked.exclude:
        return found
    record = found[0].record if found and asked.is_single else None
    chosen = set(range(len(found))) if asked.only is None else _select("only", asked.only, found, record)
    chosen -= _select("exclude", asked.exclude or (), found, record)
    return [found[at] for at in sorted(chosen)]


def _is_a_persons_undo(record: Record) -> bool:
    """Such an undo has the id of the Claw whose work it takes back, but `--claw` does not select it."""
    return bool(record.header["undoes"]) and record.body.proposer == "person"


def numbers(terms: Sequence[int | str] | None) -> set[int]:
    """The single numbers among the terms, without the ranges. Only a range may pass over what cannot be undone."""
    parts = (part for term in terms or () if RANGES.fullmatch(str(term)) for part in str(term).split(","))
    return {int(part) for part in parts if part.isdigit()}


def _select(field: str, terms: Sequence[int | str], among: list[Operation], record: Record | None) -> set[int]:
    """Positions in `among`. Numbers need the `record` of the one proposal."""
    positions = {operation.index: at for at, operation in enumerate(among)}
    shown = [
        messages.Operation(
            index=at, action="", path=each.effect.path, status="done", destination=each.effect.destination or ""
        )
        for at, each in enumerate(among)
    ]
    chosen: set[int] = set()
    try:
        for term in terms:
            if isinstance(term, str) and not RANGES.fullmatch(term):
                if not (found := matching(term, shown)):
                    raise BadSelection(f"Nothing that ran matches {escape(term)}.")
                chosen |= found
            elif record and isinstance(term, int) and term < 0:
                raise BadSelection(f"There is no operation {term}.")
            elif record:
                chosen |= {positions[at] for at in numbered(str(term), len(record.body.labels)) if at in positions}
            elif among:
                raise BadSelection("Numbers need a single proposal; choose by glob or folder.")
    except BadSelection as mistake:
        text = str(mistake).removesuffix(".")
        raise InvalidParams(f"{field}: {text[0].lower()}{text[1:]}") from None
    return chosen


def _under(path: str, among: list[Operation]) -> list[Operation]:
    """The operations on a path under any name that it had, and the moves and deletions of the folders above it."""
    names = PathSet(spellings(path))
    for operation in among:
        for move in operation.moves:
            for suffix in names.suffixes_in(move.path):
                names.add(move.destination + suffix)
    found = []
    for operation in reversed(among):
        takes_away = any(isinstance(step, Move | Displace) for step in operation.steps)
        if any(map(names.overlaps if takes_away else names.covers, operation.paths or [operation.effect.path])):
            found.append(operation)
            for move in operation.moves:
                for suffix in names.suffixes_in(move.destination):
                    names.add(move.path + suffix)
    return found[::-1]
