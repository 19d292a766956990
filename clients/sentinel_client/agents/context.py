"""What the model is told at the start of a turn. It is short for a proposal of any size."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

from sentinel.protocol.messages import Operation, Proposal
from sentinel.protocol.text import clip, count, first_few, listed, quoted, shorten_home

_MOST_PATHS, _MOST_NOTES = 12, 30
_LONGEST_PATH, _LONGEST_WORDS = 160, 2000

_NOT_LANDED = {
    "denied": "The person denied your last proposal.",
    "stale": "Your last proposal did not land, because the person's files had changed.",
    "rolled_back": "Your last proposal could not be applied, and was rolled back.",
    "rollback_failed": "Your last proposal failed part of the way. The person has to look at it.",
}


def for_model(
    outcomes: Sequence[Proposal], own: Collection[str], changed: Sequence[str], conflicts: Sequence[str], *, waits: bool
) -> str:
    """The person's words come first, because hosts cut a long text short. Empty if there is nothing to tell.

    `own` has the ids of this draft's proposals. Any other outcome is from an earlier run, in another draft.
    """
    lines = [line for proposal in outcomes for line in _words(proposal)]
    for proposal in outcomes:
        lines += _outcome(proposal, "still in your draft" if proposal["id"] in own else "left in an earlier draft")
    if changed:
        lines.append(f"These files changed since your last turn, so read them again: {_paths(changed)}.")
    if conflicts:
        lines.append(
            f"You and the person both changed these, and your version cannot land: {_paths(conflicts)}. "
            "You still see your own version."
        )
    if waits:
        lines.append("Some of your earlier work still waits for the person's review. Go on from it.")
    if not lines:
        return ""
    return "\n- ".join(["From Sentinel: you work in a draft, and the person reviews your changes.", *lines])


def _words(proposal: Proposal) -> list[str]:
    """The person's reason and notes. What they typed in place of the phrase is never passed on."""
    lines = []
    if proposal["reason"] and proposal["state"] in ("committed", "denied"):
        lines.append(f"The person's reason for their answer: {_quoted(proposal['reason'], _LONGEST_WORDS)}")
    noted = defaultdict(list)
    for operation in proposal["operations"]:
        if "note" in operation:
            noted[operation["note"]].append(operation["path"])
    notes = [f"The person's note on {_paths(paths)}: {_quoted(note, _LONGEST_WORDS)}" for note, paths in noted.items()]
    return lines + first_few(notes, _MOST_NOTES, more="There are {} more notes.")


def _outcome(proposal: Proposal, kept: str) -> list[str]:
    """`kept` says where the changes are that have not landed."""
    operations = proposal["operations"]
    if proposal["state"] == "withdrawn":
        return []
    if proposal["state"] != "committed" and not all(each["status"] == "skipped" for each in operations):
        return [f"{_NOT_LANDED[proposal['state']]} Its changes are {kept}: {_of(operations)}."]
    kinds = defaultdict(list)
    for operation in operations:
        for kind in _kinds(operation, kept):
            kinds[kind].append(operation)
    return [f"{kind}: {_of(members)}." for kind, members in kinds.items()]


def _kinds(operation: Operation, kept: str) -> list[str]:
    if operation.get("dropped"):
        return ["Dropped by the person (do not redo this)"]
    if operation["status"] != "done":
        return [f"Skipped by the person for now, and {kept}"]
    kinds = []
    if dropped := operation.get("dropped_hunks"):
        kinds.append(f"Landed without {count(dropped, 'hunk')} that the person dropped (do not redo this)")
    if skipped := operation.get("skipped_hunks"):
        kinds.append(f"Landed without {count(skipped, 'hunk')} that the person skipped ({kept})")
    if operation.get("amended") and not kinds:
        kinds.append("Landed as the person amended it (read it again)")
    return kinds or ["Landed"]


def _of(operations: Sequence[Operation]) -> str:
    return _paths([each.get("destination") or each["path"] for each in operations])


def _paths(paths: Sequence[str]) -> str:
    """A `.git` folder stands for all its files, so that they do not crowd out the work."""
    paths = list(dict.fromkeys(re.sub(r"(?s)/\.git/.*", "/.git", path) for path in paths))
    return listed(paths, _MOST_PATHS, lambda path: quoted(clip(shorten_home(path), _LONGEST_PATH)))


def _quoted(words: str, width: int) -> str:
    return quoted(clip(words, width), None)
