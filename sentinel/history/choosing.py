"""Which deeds a call of `proposal.undo` means."""

from collections.abc import Sequence

from sentinel.engine.execute.steps import Displace, Move
from sentinel.history.deeds import Deed, Deeds, Watched
from sentinel.protocol import params
from sentinel.protocol.errors import Conflict, InvalidParams, NotPermitted
from sentinel.protocol.locations import spellings
from sentinel.protocol.messages import Operation
from sentinel.protocol.selection import RANGES, BadSelection, matching, numbered
from sentinel.protocol.text import escape, quoted, show_time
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


def runs_meant(store: Store, caller: Caller, wish: params.Undo) -> list[Run]:
    if wish.since:
        claw_id = claw_of(caller, wish.claw_id)
        runs = store.runs.since(wish.since)
        if (
            claw_id
            and caller.proposer == "person"
            and (others := {run.claw_id for run in runs})
            and claw_id not in others
        ):
            known = ", ".join(map(quoted, sorted(others)[:10]))
            raise Conflict(f"no plan of the Claw {quoted(claw_id)} ran since {show_time(wish.since)}, only of {known}")
        return [run for run in runs if claw_id in (None, run.claw_id)]
    headers = [store.proposals.header(each, caller) for each in wish.named]
    for header in headers:
        states.require(header, "committed")
    if caller.proposer != "person" and len({header["claw_id"] for header in headers}) > 1:
        raise NotPermitted("ids: a Claw can take back only its own proposals, and these are of several Claws")
    return store.runs.among(wish.named)


def deeds_meant(deeds: Deeds, runs: Sequence[Run], caller: Caller, wish: params.Undo) -> list[Deed]:
    meant = deeds.of([run for run in runs if run.state == "committed"])
    if wish.since and (wish.claw_id or caller.claw_id):  # a person's undo bears the Claw's id, but is not its work
        meant = [deed for deed in meant if not (deed.label.generation and deed.record.body.proposer == "person")]
    if wish.path:
        meant = _under(wish.path, meant)
    if wish.only is None and not wish.exclude:
        return meant
    operations = [
        Operation(index=at, action="", path=deed.effect.path, status="done", destination=deed.effect.destination or "")
        for at, deed in enumerate(meant)
    ]
    record = meant[0].record if meant and len(wish.named) == 1 else None
    chosen = set(range(len(meant))) if wish.only is None else _select("only", wish.only, meant, operations, record)
    chosen -= _select("exclude", wish.exclude or (), meant, operations, record)
    return [meant[at] for at in sorted(chosen)]


def numbers(terms: Sequence[int | str] | None) -> set[int]:
    """Those that were named one by one. Each must be undone or refused, while a range passes over what cannot be."""
    parts = (part for term in terms or () if RANGES.fullmatch(str(term)) for part in str(term).split(","))
    return {int(part) for part in parts if part.isdigit()}


def _select(
    field: str, terms: Sequence[int | str], meant: list[Deed], operations: list[Operation], record: Record | None
) -> set[int]:
    chosen: set[int] = set()
    places = {deed.index: at for at, deed in enumerate(meant)}
    for term in terms:
        try:
            if isinstance(term, int) and record and term < 0:
                raise BadSelection(f"There is no operation {term}.")
            if isinstance(term, str) and not RANGES.fullmatch(term):
                if not (found := matching(term, operations)):
                    raise BadSelection(f"Nothing that ran matches {escape(term)}.")
            elif record:
                found = {places[at] for at in numbered(str(term), len(record.body.labels)) if at in places}
            elif meant:
                raise BadSelection("Numbers need a single proposal; choose by glob or folder.")
            else:
                found = set()
        except BadSelection as mistake:
            text = str(mistake).removesuffix(".")
            raise InvalidParams(f"{field}: {text[0].lower()}{text[1:]}") from None
        chosen |= found
    return chosen


def _under(path: str, deeds: list[Deed]) -> list[Deed]:
    """What happened to it under any name that it had, and the moves and deletions of the folders above it."""
    watched = Watched(spellings(path))
    for deed in deeds:
        for move in deed.moves:
            for suffix in watched.within(move.path):
                watched.add(move.destination + suffix)
    found = []
    for deed in reversed(deeds):
        takes_away = any(isinstance(step, Move | Displace) for step in deed.steps)
        if any(map(watched.overlaps if takes_away else watched.covers, deed.paths or [deed.effect.path])):
            found.append(deed)
            for move in deed.moves:
                for suffix in watched.within(move.destination):
                    watched.add(move.path + suffix)
    return found[::-1]
