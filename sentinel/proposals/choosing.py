"""The part of a pending proposal that an approver chooses: operations left out, and operations amended."""

import base64
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sentinel.engine.simulate.effects import Request
from sentinel.merge.diff import LARGEST
from sentinel.protocol import params
from sentinel.protocol.errors import InvalidParams
from sentinel.protocol.messages import Header
from sentinel.review.amendments import Amendment, is_amendable
from sentinel.store import states
from sentinel.store.records import Record
from sentinel.store.store import Store


@dataclass(frozen=True)
class Choice:
    skipped: frozenset[int] = frozenset()
    amendments: Mapping[int, Amendment] = field(default_factory=dict)  # of operations that are not skipped
    dropped: frozenset[int] = frozenset()  # those of the skipped that are to leave their draft too

    @classmethod
    def of(
        cls, skip: Sequence[int] | None, amend: Sequence[params.Amend] | None, drop: Sequence[int] | None = None
    ) -> "Choice":
        dropped, amend = frozenset(drop or ()), amend or ()
        skipped = dropped.union(skip or ())
        if len({each.index for each in amend}) < len(amend):
            raise InvalidParams("amend: an operation is given twice")
        return cls(skipped, {each.index: _amendment(each) for each in amend if each.index not in skipped}, dropped)

    @property
    def key(self) -> object:
        """Equal for equal choices, without holding their content."""
        return self.skipped, frozenset(
            (index, each._replace(content=None), hash(each.content)) for index, each in self.amendments.items()
        )

    @property
    def split(self) -> set[int]:
        return {index for index, each in self.amendments.items() if each.split}

    def check(self, header: Header, requests: Sequence[Request[Any]]) -> None:
        check_indexes("drop", self.dropped, header)
        check_indexes("skip", self.skipped, header)
        check_indexes("amend", self.amendments, header)
        for index in self.amendments:
            if not is_amendable(requests[index]):
                raise InvalidParams(f"amend: operation {index} writes no content that could be amended")


def check_indexes(field: str, indexes: Collection[int], header: Header) -> None:
    for index in indexes:
        if not 0 <= index < header["operation_count"]:
            raise InvalidParams(
                f"{field}: there is no operation {index}; they run from 0 to {header['operation_count'] - 1}"
            )


def pending(store: Store, proposal_id: str) -> tuple[Record, list[Request[Any]]]:
    requests = store.proposals.requests(store.proposals.header(proposal_id)["id"])  # first: a decision may drop them
    record = store.proposals.record(proposal_id)
    states.require(record.header, "pending")
    return record, requests


def _amendment(sent: params.Amend) -> Amendment:
    try:
        content = None if sent.content_base64 is None else base64.b64decode(sent.content_base64, validate=True)
    except ValueError:
        raise InvalidParams(f"amend: the content_base64 of operation {sent.index} is not base64") from None
    if content and len(content) > LARGEST:
        raise InvalidParams(f"amend: the content of operation {sent.index} is too large")
    dropped = frozenset(sent.drop_hunks or ())
    skipped = dropped.union(sent.skip_hunks or ())
    skip_mode = sent.skip_mode or sent.drop_mode
    return Amendment(sent.basis, content, skipped, bool(sent.split), dropped, skip_mode, sent.drop_mode)
