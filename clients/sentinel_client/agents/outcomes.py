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
        self._is_told = self._stored()

    def untold(self, own: Sequence[str]) -> list[Proposal]:
        """Those that have been answered, oldest first."""
        answered = []
        for proposal_id in dict.fromkeys([*self._is_told, *own]):
            if not self._is_told.get(proposal_id):
                try:
                    proposal = blocking.call(self._places.approver_socket, "proposal.get", id=proposal_id)
                except UnknownProposal:  # purged
                    self._is_told[proposal_id] = True
                    continue
                if proposal["state"] not in OPEN:
                    answered.append(proposal)
        return answered

    def note_told(self, own: Sequence[str], told: Collection[str]) -> None:
        self._is_told |= dict.fromkeys(told, True)
        self._save(own)

    def leave(self, own: Sequence[str]) -> None:
        """At the end of the run. Only now may another run take over what is still untold."""
        self._is_told |= {each: False for each in own if each not in self._is_told}
        self._save(own)

    def _save(self, own: Sequence[str]) -> None:
        """Another run in this folder may have added ids meanwhile, and they stay."""
        others = {each: is_told for each, is_told in self._stored().items() if each not in self._is_told}
        needed = {each: is_told for each, is_told in self._is_told.items() if not is_told or each in own}
        with suppress(OSError):
            self._file.parent.mkdir(exist_ok=True)
            self._file.write_text(json.dumps(others | needed))

    def _stored(self) -> dict[str, bool]:
        try:
            return dict(json.loads(self._file.read_bytes()))
        except (OSError, TypeError, ValueError):
            return {}
