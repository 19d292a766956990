"""Making a person's amendments part of a proposal that is being approved."""

import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

from sentinel.engine.simulate.effects import Effect, Request
from sentinel.policy.settings import Audit
from sentinel.proposals.evidence import as_json
from sentinel.protocol.errors import SentinelError
from sentinel.review.amendments import Amended
from sentinel.store import states
from sentinel.store.records import Record
from sentinel.store.store import Store


def store_amendments(
    store: Store,
    record: Record,
    requests: Sequence[Request[Any]],
    amended: Mapping[int, Amended],
    effects: Mapping[int, Effect],
    limits: Audit,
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

    room = limits.plan_bytes
    for index, each in amended.items():
        sides: dict[str, dict[str, Any]] = {}
        for name, content in (("proposed", each.proposed), ("approved", each.result)):
            sides[name] = {"size": len(content), "sha256": hashlib.sha256(content).hexdigest()}
            if len(content) <= min(limits.file_bytes, room):
                room -= len(content)
                sides[name] |= as_json(content)
        _, edited, skipped, split = each.amendment
        how = {"edited": edited is not None, "skipped_hunks": sorted(skipped), "split": split}
        store.note("amendment", record.header, index=index, path=record.body.effects[index].path, **how, **sides)
