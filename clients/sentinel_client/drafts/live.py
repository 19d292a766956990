"""What `sentinel agent` does with a draft while its command runs. Any thread may call these, and none prints.

Each call opens the draft anew, because the thread that runs the command has a record of its own.
"""

from sentinel.protocol.locations import Locations
from sentinel_client.drafts import outcomes, proposing
from sentinel_client.drafts.proposing import Findings
from sentinel_client.drafts.store import Draft
from sentinel_client.drafts.syncing import Synced


def sync(places: Locations, name: str, *, since_last_asked: bool = False) -> Synced:
    """Sync the draft. With `since_last_asked`, the result also names what other syncs brought since such a call."""
    with (draft := Draft(places, name)).turn():
        synced = outcomes.sync(draft)
        if since_last_asked and draft.record.came_in:
            synced, draft.record.came_in = synced._replace(changed=draft.record.came_in), []
            draft.save()
        return synced


def waiting(places: Locations, name: str) -> str | None:
    """Return the id of the draft's proposal, if one is pending or running."""
    with (draft := Draft(places, name)).turn():
        outcomes.catch_up(draft)
        return draft.record.proposal


def propose(places: Locations, name: str, *, only_if_new: bool = True) -> Findings | None:
    """Propose what is new. Returns None while an earlier proposal waits, since somebody may be reading that."""
    with (draft := Draft(places, name)).turn():
        outcomes.wait_while_it_runs(draft)
        if draft.record.proposal:
            return None
        findings = proposing.propose(draft, only_if_new=only_if_new)
        if findings.proposal:
            draft.make_durable()
        return findings


def proposals(places: Locations, name: str) -> list[str]:
    """Return the ids of all the draft's proposals, oldest first."""
    (draft := Draft.find(places, name)).load()
    return draft.record.proposals
