"""The repositories of a draft. Their git folders are taken out of the merge of trees, and merged by `sentinel.git`.

Each has a base of its own: its refs and indexes when the draft began, last landed or was synced. Before the trees are
merged, this package works out what happens to each repository, and gives the merge of trees an `Outcome`: the paths
that it must not look at, and the files of the work tree that must stay as they are.

Example: the draft commits a change to `a`, and so have you to `b`, on the same branch. The proposal gets the targets
that add the draft's objects and a side branch. The outcome owns `.git/refs` and the like, and has `a` stay out.

| Job | File |
|---|---|
| Recording and keeping the bases | `bases` |
| Reading and writing the draft's version of a git folder | `layers` |
| What the merge of trees is told | `outcome` |
| Naming a git folder that is not drafted | `reach` |
| The two directions | `proposing`, `syncing` |
"""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from sentinel_client.drafts.repositories.bases import Bases, record
from sentinel_client.drafts.repositories.layers import Layers
from sentinel_client.drafts.repositories.outcome import Outcome
from sentinel_client.drafts.repositories.proposing import Choices, Proposed, Proposer
from sentinel_client.drafts.repositories.reach import out_of_reach
from sentinel_client.drafts.repositories.syncing import Synced, sync

__all__ = ["Choices", "Outcome", "Repositories", "out_of_reach", "record"]


class Repositories:
    def __init__(self, store: Path, name: str, upper: Path, copies: Mapping[Path, Path], began_ns: int) -> None:
        self._name, self._bases, self._layers = name, Bases(store, began_ns), Layers(upper, copies)

    def propose(self, changed: Iterable[str], choices: Choices) -> Proposed:
        """`changed` holds at least the paths in which the draft differs from its base."""
        return Proposer(self._bases, self._layers, self._name, set(changed), choices).propose()

    def submitted(self, proposed: Proposed, proposal_id: str) -> None:
        self._bases.await_landing(proposal_id, proposed.next_bases)

    def landed(self, proposal_id: str, done: Callable[[str], bool]) -> None:
        """Advance the bases by what has happened to a proposal. `done` tells whether an operation on a path ran."""
        self._bases.advance(proposal_id, done)

    def sync(self, *, copies_only: bool = False) -> Synced:
        """The draft's processes must stand still until the result has been applied."""
        return sync(self._bases, self._layers, is_running=copies_only)
