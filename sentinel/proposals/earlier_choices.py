"""Carrying a person's skips, drops, amendments and notes over to a draft's next proposal.

A typo denies a proposal, and should not cost the person their review. The next proposal names the denied one in
`draft.follows`. A choice carries over to the operation with the same action and paths, and an amendment only if the
diff is still the one that was amended. A drop destroys work, so it becomes a skip unless the content is known to be the
one that was dropped.
"""

from base64 import b64encode
from typing import Any

from sentinel.proposals.amending import content_digest
from sentinel.proposals.choosing import Choice, pending
from sentinel.proposals.reviewing import Reviews
from sentinel.protocol.errors import UnknownProposal
from sentinel.protocol.messages import Choices
from sentinel.store.amendments import StoredAmendment
from sentinel.store.records import Record
from sentinel.store.store import Store


def earlier_choices(store: Store, reviews: Reviews, proposal_id: str) -> Choices:
    record, requests = pending(store, proposal_id)
    earlier = _last_answered(store, record)
    if not earlier:
        return Choices(skip=[], drop=[], amend=[], notes=[])
    index_now = _pair(earlier, record)
    outcome = earlier.outcome
    skipped = outcome.having("skipped")
    if len(skipped) == len(outcome.statuses):  # that was a way to say "not now"
        skipped = list(outcome.dropped)
    left_out = [index_now[index] for index in skipped if index in index_now]
    stored = {index_now[each.op]: each for each in store.amendments.of(earlier.id) if each.op in index_now}
    digests = {index: each.hunks["dropped"] for index, each in stored.items() if "dropped" in each.hunks}
    dropped = [index_now[index] for index in outcome.dropped if index in index_now]
    unchanged = {index for index in dropped if content_digest(requests[index]) == digests.get(index)}
    return Choices(
        skip=[index for index in left_out if index not in unchanged],
        drop=sorted(unchanged),
        amend=_amendments(reviews, record.id, {index: each for index, each in stored.items() if index not in digests}),
        notes=[
            {"index": index_now[index], "text": text} for index, text in outcome.notes.items() if index in index_now
        ],
    )


def _last_answered(store: Store, record: Record) -> Record | None:
    """The draft's last proposal that was answered, if none of it landed. Withdrawn ones are passed over."""
    while record.body.draft and "follows" in record.body.draft:
        try:
            earlier = store.proposals.record(record.body.draft["follows"])
        except UnknownProposal:  # its history was purged
            return None
        if earlier.header["claw_id"] != record.header["claw_id"]:
            return None
        if earlier.header["state"] != "withdrawn":
            return earlier if earlier.header["state"] in ("denied", "stale", "rolled_back") else None
        record = earlier
    return None


def _pair(earlier: Record, record: Record) -> dict[int, int]:
    """For each earlier operation that is proposed again, its index now."""
    now = {(each.verb, each.path, each.destination): index for index, each in enumerate(record.body.effects)}
    then = {(each.verb, each.path, each.destination): index for index, each in enumerate(earlier.body.effects)}
    return {index: now[operation] for operation, index in then.items() if operation in now}


def _amendments(reviews: Reviews, proposal_id: str, stored: dict[int, StoredAmendment]) -> list[dict[str, Any]]:
    amendments = []
    for change in reviews.changes(proposal_id, list(stored), Choice()):
        each = stored[change["index"]]
        if change["basis"] == each.hunks["basis"]:
            amendment = {"index": change["index"], **each.hunks}
            if each.edited is not None:
                amendment["content_base64"] = b64encode(each.edited).decode()
            amendments.append(amendment)
    return amendments
