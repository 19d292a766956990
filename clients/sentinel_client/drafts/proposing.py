"""Handing a draft in as a proposal, and taking in what became of that."""

import os
from collections.abc import Collection, Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from sentinel.protocol.errors import Conflict, SentinelError, WrongState
from sentinel.protocol.locations import Locations
from sentinel.protocol.messages import Confinement, Proposal
from sentinel.protocol.plan import DraftReport, Loss, Plan
from sentinel_client.drafts.baseline import accept_expected
from sentinel_client.drafts.difference import compare
from sentinel_client.drafts.planning import Planner
from sentinel_client.drafts.store import Draft, InUse, sweep
from sentinel_client.sdk import blocking, flows

_OPEN = ("pending", "executing")
_RAN = ("committed", "rolled_back", "rollback_failed")
_MOST_ATTEMPTS = 4


class Findings(NamedTuple):
    changes: int
    conflicts: list[str]
    lost: dict[Loss, list[str]]
    proposal: Proposal | None = None

    @property
    def nothing(self) -> bool:
        return not (self.changes or self.conflicts or self.stranded)

    @property
    def stranded(self) -> bool:
        """Whether the draft holds work that no proposal can carry."""
        return "hidden" in self.lost or "unreachable" in self.lost


def confine(draft: Draft, folders: Iterable[str] = ()) -> Confinement:
    """Asks the gate whether the draft's Claw may propose at all, and in these folders."""
    wish = {"claw_id": draft.record["claw_id"], "folders": list(map(os.path.realpath, folders))}
    answer: Confinement = blocking.call(draft.places.approver_socket, "claw.confine", **wish)
    return answer


def take_stock(draft: Draft) -> Findings:
    """Of a held draft that is not proposed yet. What is seen now tells later what the person has changed."""
    with compare(draft) as difference:
        difference.baseline.remember(difference.unchanged())
        return Findings(len(Planner(difference).targets), sorted(difference.conflicts), difference.scan.lost)


def propose(draft: Draft, *, despite_conflicts: bool = False, without: Collection[str] = ()) -> Findings:
    """The draft must be held. It is handed in on the Claw's own socket, so as confined and under its rules."""
    record = draft.record
    draft.start_sync()
    for _ in range(_MOST_ATTEMPTS):
        with compare(draft, despite_conflicts=despite_conflicts, without=without) as difference:
            targets = (planner := Planner(difference)).targets
            findings = Findings(len(targets), sorted(difference.conflicts), difference.scan.lost)
            if not targets:
                return findings
            socket = Path(confine(draft)["socket_folder"], draft.places.claw_socket.name)
            report = DraftReport(commands=record["commands"], lost=findings.lost, damaged=record["damaged"])
            report["overridden" if despite_conflicts else "conflicts"] = findings.conflicts
            plan = Plan(claw_id=record["claw_id"], operation_type="try", targets=[*targets], draft=report)
            proposal = blocking.run(socket, flows.submit(plan, None))
            # From here on the daemon notices a change. One that came just before would be briefed as the original.
            if not (proposal["state"] == "pending" and difference.is_outdated() and withdraw(draft, proposal["id"])):
                break
    else:
        raise Conflict("files that the draft changes keep changing outside it; stop what writes to them")
    unchanged = difference.unchanged()
    difference.baseline.remember(unchanged)
    difference.baseline.expect(unchanged, difference.news, planner.detours)
    record["proposals"].append(proposal["id"])
    left_out = without or findings.stranded or (findings.conflicts and not despite_conflicts)
    record["proposal"], record["proposed_whole"] = proposal["id"], not left_out
    draft.save()
    return findings._replace(proposal=proposal)


def withdraw(draft: Draft, proposal_id: str) -> bool:
    with suppress(WrongState):
        return bool(blocking.call(draft.places.approver_socket, "proposal.withdraw", id=proposal_id))
    return False


def catch_up(draft: Draft) -> bool:
    """Take in the outcome of a held draft's proposal. Returns whether all of the draft has landed, and it is gone."""
    record, socket = draft.record, draft.places.approver_socket
    if not record["proposal"]:
        return False
    headers = blocking.call(socket, "proposal.list", id_prefix=record["proposal"], limit=1)["proposals"]
    state = headers[0]["state"] if headers else None
    if state in _OPEN:
        return False
    if state == "committed" and record["proposed_whole"]:
        proposal: Proposal = blocking.call(socket, "proposal.get", id=record["proposal"])
        if all(each["status"] == "done" and not each.get("amended") for each in proposal["operations"]):
            draft.discard()
            return True
    if state in _RAN:
        accept_expected(draft)
    record["proposal"] = None
    draft.save()
    return False


def kept(places: Locations) -> list[Draft]:
    sweep(places)
    return tidy(Draft.all(places))


def tidy(drafts: Iterable[Draft]) -> list[Draft]:
    """Those that are left once the ones that have landed are gone."""
    left = []
    for draft in drafts:
        if draft.record["proposal"]:
            with suppress(InUse, SentinelError), draft.held():  # without a daemon it stays as it is
                if not draft.load() or catch_up(draft):
                    continue
        left.append(draft)
    return left
