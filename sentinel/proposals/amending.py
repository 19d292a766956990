"""Storing a person's amendments with the decision. The content goes to the store, and only hashes to the trail."""

import hashlib
import os
from base64 import b64encode
from collections.abc import Mapping, Sequence
from typing import Any

from sentinel.engine.content import Content
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.proposals.choosing import Choice
from sentinel.protocol.encryption import is_encrypted
from sentinel.protocol.errors import SentinelError
from sentinel.protocol.messages import AmendedContent
from sentinel.review.amendments import Amended, Amendment
from sentinel.store import states
from sentinel.store.amendments import StoredAmendment
from sentinel.store.records import Record
from sentinel.store.store import Store


def store_amendments(
    store: Store,
    record: Record,
    requests: Sequence[Request[Any]],
    amended: Mapping[int, Amended],
    effects: Mapping[int, Effect],
) -> None:
    """Inside the decision's change, whose lock keeps a second approver from writing to the pack too."""
    states.require(store.proposals.header(record.id), "pending")
    pack = store.content.pack(record.id)
    try:
        stored = pack.take_in(
            amended[index].request if index in amended else each for index, each in enumerate(requests)
        )
        pack.make_durable()
    except OSError as error:
        raise SentinelError(f"Sentinel cannot store the amended content: {error.strerror}") from None
    store.content.hold(pack)
    store.proposals.put_requests(record.id, stored)
    record.outcome.amended = dict.fromkeys(amended, True)
    record.outcome.fingerprints = {
        index: effect.fingerprint
        for index, effect in effects.items()
        if effect.differs_from(record.body.effects[index])
    }

    for index, each in amended.items():
        if skipped := each.amendment.skipped - each.amendment.dropped:
            record.outcome.skipped_hunks[index] = len(skipped)
        if each.amendment.dropped:
            record.outcome.dropped_hunks[index] = len(each.amendment.dropped)
        row = _as_stored(record, index, each.amendment)
        _keep(store, record, row._replace(proposed=each.proposed, written=each.result, wanted=each.wanted))
        store.note(
            "amendment",
            record.header,
            index=index,
            path=row.path,
            edited=row.edited is not None,
            skipped_hunks=sorted(each.amendment.skipped),
            dropped_hunks=sorted(each.amendment.dropped),
            split=each.amendment.split,
            skipped_mode=each.amendment.skip_mode,
            proposed=_size_and_hash(each.proposed),
            approved=_size_and_hash(each.result),
        )


def keep_for_next_proposal(store: Store, record: Record, requests: Sequence[Request[Any]], choice: Choice) -> None:
    """Inside the change of a decision that runs nothing. A draft's next proposal starts from these."""
    if not record.body.draft:
        return
    for index, amendment in choice.amendments.items():
        _keep(store, record, _as_stored(record, index, amendment))
    for index in choice.dropped:
        if digest := content_digest(requests[index]):
            _keep(store, record, StoredAmendment(index, record.body.effects[index].path, {"dropped": digest}, None))


def content_digest(request: Request[Any]) -> str | None:
    """None for an operation that brings no content."""
    return None if request.content is None else Content(request.content).digest()


def amended_contents(store: Store, proposal_id: str) -> list[AmendedContent]:
    """The content of the amendments that were approved and have not been purged."""
    return [
        AmendedContent(
            index=each.op,
            proposed_base64=b64encode(each.proposed).decode(),
            written_base64=b64encode(each.written).decode(),
            wanted_base64=b64encode(each.wanted).decode(),
            mode_skipped=each.hunks["skip_mode"],
        )
        for each in store.amendments.of(store.proposals.header(proposal_id)["id"])
        if each.proposed is not None and each.written is not None and each.wanted is not None
    ]


def _keep(store: Store, record: Record, amendment: StoredAmendment) -> None:
    if not is_encrypted(amendment.path) or is_encrypted(os.path.realpath(store.path)):
        store.amendments.add(record.id, amendment)


def _as_stored(record: Record, index: int, amendment: Amendment) -> StoredAmendment:
    hunks = {
        "basis": amendment.basis,
        "skip_hunks": sorted(amendment.skipped - amendment.dropped),
        "drop_hunks": sorted(amendment.dropped),
        "split": amendment.split,
        "skip_mode": amendment.skip_mode and not amendment.drop_mode,
        "drop_mode": amendment.drop_mode,
    }
    return StoredAmendment(index, record.body.effects[index].path, hunks, amendment.content)


def _size_and_hash(content: bytes) -> dict[str, Any]:
    return {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
