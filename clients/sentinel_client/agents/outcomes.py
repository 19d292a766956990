"""Which answered proposals the model has yet to hear of.

The last proposal of a run is answered after the agent has gone, and its draft may go with it. So the ids are kept with
the Claw's own files, for each folder, and the next run in that folder passes the answer on.
"""

import hashlib
import json
import os
from collections.abc import Collection, Sequence
from contextlib import suppress

from sentinel.protocol.errors import UnknownProposal
from sentinel.protocol.locations import Locations
from sentinel.protocol.messages import Proposal
from sentinel_client.drafts.outcomes import OPEN
from sentinel_client.sandbox.claw_home import ClawHome
from sentinel_client.sdk import blocking


class Outcomes:
    """The methods take the ids of all proposals that this run's draft has made."""

    def __init__(self, places: Locations, claw_id: str, folder: str) -> None:
        self._places = places
        self._file = ClawHome(places, claw_id).folder / "told" / hashlib.sha256(os.fsencode(folder)).hexdigest()[:16]
        self._is_told: dict[str, bool] = {}
        with suppress(OSError, TypeError, ValueError):  # at worst the model hears of a proposal twice
            self._is_told = dict(json.loads(self._file.read_bytes()))

    def untold(self, own: Sequence[str]) -> list[Proposal]:
        """Those that have been answered, oldest first."""
        answered = []
        for proposal_id, is_told in self._with(own).items():
            if not is_told:
                try:
                    proposal = blocking.call(self._places.approver_socket, "proposal.get", id=proposal_id)
                except UnknownProposal:  # purged
                    self._is_told[proposal_id] = True
                    continue
                if proposal["state"] not in OPEN:
                    answered.append(proposal)
        return answered

    def save(self, own: Sequence[str], told: Collection[str] = ()) -> None:
        self._is_told = self._with(own) | dict.fromkeys(told, True)
        needed = {each: is_told for each, is_told in self._is_told.items() if not is_told or each in own}
        with suppress(OSError):
            self._file.parent.mkdir(exist_ok=True)
            self._file.write_text(json.dumps(needed))

    def _with(self, own: Sequence[str]) -> dict[str, bool]:
        return {each: self._is_told.get(each, False) for each in (*self._is_told, *own)}
