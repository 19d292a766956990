"""The three-way merge of repositories: what the change from `base` to `source` becomes in `target`.

    job       base                      source           target
    landing   where the draft began     the draft        yours
    sync      the same                  yours            the draft
    undo      after the plan            before it        yours

1. A ref that only the source changed takes its value. One that both changed stays as the target has it.
2. A checkout follows the source only as a whole: its HEAD, its index and the files of its commits. If the target has
   moved it too, it stays, and so does the branch that it is on or is rebasing.
3. The source's commits that would then be on no branch get a side branch.
4. A shallow clone's history ends wherever it does on either side, unless the parents are now there.
"""

import itertools
import re
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Literal

from sentinel.git.commits import Graph
from sentinel.git.folders import folders_of
from sentinel.git.state import BRANCHES, NO_CHECKOUT, STASH, SYMBOLIC, Checkout, Index, State
from sentinel.protocol.repositories import Unmerged

Job = Literal["landing", "sync", "undo"]


@dataclass
class Merged:
    state: State
    next_base: State  # the source, but with the base's values where the change did not go through
    unmerged: list[Unmerged] = field(default_factory=list)
    cannot_merge: str | None = None
    set_aside: list[str] = field(default_factory=list)  # the commits that got a side branch
    # These two are by checkout. Files of commits that it does not follow, with their entries in the source's HEAD:
    stay_out: dict[str, Index] = field(default_factory=dict)
    # and files of the target's own commits that the source has taken in, with their entries in the target's HEAD.
    superseded: dict[str, Index] = field(default_factory=dict)


class Merge:
    def __init__(
        self,
        graph: Graph,
        base: State,
        source: State,
        target: State,
        job: Job,
        *,
        side_name: str = "",
        set_aside: Collection[str] = (),
    ) -> None:
        """`set_aside` holds the draft's commits that earlier landings put on side branches."""
        self._graph, self._job = graph, job
        self._base, self._source, self._target = base, source, target
        self._side_name = re.sub(r"[^\w-]+", "-", side_name, flags=re.ASCII).strip("-") or "draft"
        self._set_aside = set_aside
        self._moves: dict[str, str] = {}  # the refs that take the source's value
        self._conflicts: list[str] = []
        self._merged = Merged(target.copy(), source.copy())

    def run(self, cannot_merge: str | None = None) -> Merged:
        merged, base, source, target = self._merged, self._base, self._source, self._target
        stash_merges = self._stash_merges()
        if not stash_merges and self._job == "landing":
            cannot_merge = cannot_merge or "you and the draft both changed the stash"
        merged.cannot_merge = cannot_merge
        self._sort_refs()
        if cannot_merge:
            self._hold_back([*self._moves])
        staying = self._remove_checkouts() + self._merge_checkouts()
        update(merged.state.refs, self._moves)
        staying += self._add_checkouts()
        update(merged.next_base.refs, {name: base.refs.get(name, "") for name in self._conflicts})
        for name in sorted(self._conflicts, key=lambda name: (not name.startswith(BRANCHES), name)):
            self._leave(name, source.refs.get(name, "") if name.startswith((BRANCHES, "refs/tags/")) else "")
        for prefix in staying:
            self._leave_checkout(prefix)
        if source.stash not in (base.stash, target.stash):
            if stash_merges and not cannot_merge:
                merged.state.stash = source.stash
            else:
                self._leave_stash()
        shallow = {*target.shallow, *(set(source.shallow) - set(base.shallow))}
        # `git gc` also takes a commit off this list when it prunes it, and the target's reflogs may still lead there.
        for commit in shallow.intersection(base.shallow).difference(source.shallow):
            if len(self._graph.present(parents := self._graph.parents(commit))) == len(parents):
                shallow.remove(commit)
        merged.state.shallow = sorted(shallow)
        return merged

    def _stash_merges(self) -> bool:
        base, source, target = self._base.stash, self._source.stash, self._target.stash
        if source in (base, target) or target == base:
            return True
        return self._job == "sync" and all(entry in base or entry[0] in self._set_aside for entry in target)

    def _sort_refs(self) -> None:
        for name in sorted({*self._base.refs, *self._source.refs}):
            base, source, target = (side.refs.get(name, "") for side in (self._base, self._source, self._target))
            if source in (base, target):
                continue
            grows = name.startswith((BRANCHES, "refs/remotes/")) and SYMBOLIC not in source + target
            if target == base or (grows and (self._took_in(base, target, source) or self._has_landed(target))):
                self._moves[name] = source
            elif not (name.startswith("refs/remotes/") and grows and self._graph.is_ancestor(source, target)):
                self._conflicts.append(name)
        # No ref can be called `a` beside one that is called `a/b`.
        staying = {name for name in self._target.refs if self._moves.get(name) != ""}
        folders = folders_of(staying)
        made = [name for name, value in self._moves.items() if value and name not in staying]
        self._hold_back([name for name in made if name in folders or not staying.isdisjoint(folders_of([name]))])

    def _took_in(self, base: str, target: str, source: str) -> bool:
        """The source is built on the target's new commits, so to follow it is a fast-forward."""
        graph = self._graph
        return self._job != "undo" and graph.is_ancestor(target, source) and not graph.is_ancestor(target, base)

    def _has_landed(self, commit: str) -> bool:
        """In a sync: you have this commit of the draft's, or had it, so the draft may move away from it."""
        if self._job != "sync" or not commit:
            return False
        return commit in self._set_aside or self._graph.is_held(commit, self._source.tips(BRANCHES))

    def _hold_back(self, names: Collection[str]) -> None:
        for name in names:
            del self._moves[name]
            self._conflicts.append(name)

    def _remove_checkouts(self) -> list[str]:
        """Linked work trees that the source has removed. Returns those that stay, as the target has worked in them."""
        base, target = self._base.checkouts, self._target.checkouts
        staying = []
        for prefix in sorted(base.keys() & target.keys() - self._source.checkouts.keys()):
            if target[prefix] == base[prefix] and not self._merged.cannot_merge:
                del self._merged.state.checkouts[prefix]
            else:
                staying.append(prefix)
        return staying

    def _add_checkouts(self) -> list[str]:
        """Linked work trees that the source has made. Returns those that stay out, as their branch or name is taken."""
        state, staying = self._merged.state, []
        for prefix, checkout in self._source.checkouts.items():
            if prefix in self._base.checkouts or state.checkouts.get(prefix) == checkout:
                continue
            fits = prefix not in state.checkouts and state.resolve(checkout.head) == checkout.commit
            if fits and not self._merged.cannot_merge:
                state.checkouts[prefix] = checkout
            else:
                staying.append(prefix)
        return staying

    def _merge_checkouts(self) -> list[str]:
        """Returns those that stay although the source changed them.

        One that stays holds its branch back, which may stop another from following, so this repeats until all agree.
        """
        base, source, target = (side.checkouts for side in (self._base, self._source, self._target))
        changed = [prefix for prefix in target if prefix in base and source.get(prefix, base[prefix]) != base[prefix]]
        results = {prefix: None if self._merged.cannot_merge else self._merge_checkout(prefix) for prefix in changed}
        remaining = dict(self._merged.state.checkouts)
        while True:
            after = self._target.copy()
            update(after.refs, self._moves)
            checkouts = {prefix: results.get(prefix) or each for prefix, each in remaining.items()}
            branches = [each.branch for each in checkouts.values()]
            wrong = [
                prefix
                for prefix, each in checkouts.items()
                if after.resolve(each.head) != each.commit
                or (each.branch and each.head != target[prefix].head and branches.count(each.branch) > 1)
                or (each.progress == target[prefix].progress and (each.in_use - {each.branch}) & self._moves.keys())
            ]
            if moved := [prefix for prefix in wrong if checkouts[prefix].position != target[prefix].position]:
                results |= dict.fromkeys(moved)
            elif held := {branch for prefix in wrong for branch in target[prefix].in_use if branch in self._moves}:
                self._hold_back(held)
            else:
                break
        self._merged.state.checkouts |= checkouts
        return [prefix for prefix, result in results.items() if not result]

    def _merge_checkout(self, prefix: str) -> Checkout | None:
        base, source, target = (side.checkouts[prefix] for side in (self._base, self._source, self._target))
        base_index = dict(base.index)
        if source.position in (base.position, target.position):
            leader = target
        elif target.position == base.position:
            leader = source
        elif self._may_follow(base, source, target):
            leader = source
            update(base_index, self._graph.changes(base.commit, target.commit))
        else:
            return None
        if leader.commit == source.commit:
            self._merged.superseded[prefix] = self._graph.changes(base.commit, target.commit)
        other = target if leader is source else source
        if other.index != base_index:
            # One side committed what was staged, and the other only unstaged it. That must not become a staged revert.
            theirs = self._graph.changes(leader.commit, other.commit)
            update(base_index, {path: entry for path, entry in theirs.items() if other.index.get(path, "") == entry})
        index = self._merge_index(base_index, source.index, target.index)
        return None if index is None else replace(leader, index=index)

    def _may_follow(self, base: Checkout, source: Checkout, target: Checkout) -> bool:
        """Whether a checkout that both sides have moved may still follow the source."""
        if target.progress != base.progress:
            return False
        if target.head in (base.head, source.head) and self._took_in(base.commit, target.commit, source.commit):
            return True
        if not self._has_landed(target.commit) or (target.head != base.head and target.commit == base.commit):
            return False
        # While its commits wait on a side branch, the draft builds on them, unless you have gone to another branch.
        return source.head != base.head or not self._graph.is_held(target.commit, self._source.tips(BRANCHES))

    def _merge_index(self, base: Index, source: Index, target: Index) -> Index | None:
        """None is a conflict. To keep the target's entry then would make its next commit revert the source's."""
        if target == base:
            return source
        changes = {}
        for path in {path for path, _ in base.items() ^ source.items()}:
            old, new, own = (side.get(path, "") for side in (base, source, target))
            entry = new if own in (old, new) else self._graph.merge_entries(old, own, new)
            if entry is None:
                return None
            changes[path] = entry
        index = dict(target)
        update(index, changes)
        return index if folders_of(index).isdisjoint(index) else None

    def _leave(self, name: str, value: str, suffix: str = "") -> Unmerged:
        """Record that a ref stays, and see to it that the source's commits are on some branch."""
        unmerged = Unmerged(name=name)
        self._merged.unmerged.append(unmerged)
        if self._job == "undo" or not value or value.startswith(SYMBOLIC):
            return unmerged
        if not (commit := self._graph.commit_of(value)):
            return unmerged
        refs = self._merged.state.refs
        if self._graph.is_held(commit, self._merged.state.tips(BRANCHES)):
            holder = next((each for each in sorted(refs) if each.startswith(BRANCHES) and refs[each] == commit), None)
        elif commit in self._set_aside:
            holder = None  # you have deleted that side branch
        else:
            holder = self._side_branch(commit, suffix)
            refs[holder] = commit
            self._merged.set_aside.append(commit)
            if self._job == "sync":  # so that the draft does not propose it
                self._merged.next_base.refs[holder] = commit
        if holder:
            unmerged["branch"] = holder
        return unmerged

    def _side_branch(self, commit: str, suffix: str) -> str:
        """An earlier one is moved on, unless it holds other commits or is checked out."""
        state = self._merged.state
        taken = {*folders_of(state.refs), *(each.branch for each in state.checkouts.values())}
        separator = "-" if f"{BRANCHES}sentinel" in state.refs else "/"
        first = f"{BRANCHES}sentinel{separator}{self._side_name}{suffix}"
        names = itertools.chain([first], (f"{first}-{number}" for number in itertools.count(2)))
        free = (name for name in names if name not in taken)
        return next(
            name for name in free if name not in state.refs or self._graph.is_ancestor(state.refs[name], commit)
        )

    def _leave_checkout(self, prefix: str) -> None:
        base, source = (side.checkouts.get(prefix, NO_CHECKOUT) for side in (self._base, self._source))
        self._merged.next_base.checkouts[prefix] = base
        if base is NO_CHECKOUT:
            del self._merged.next_base.checkouts[prefix]
        self._merged.superseded.pop(prefix, None)
        unmerged = self._leave(f"{prefix}HEAD", source.commit if source.commit != base.commit else "")
        if self._job != "undo" and source is not NO_CHECKOUT:
            self._merged.stay_out[prefix] = self._graph.changes(base.commit, source.commit)
            unmerged["files"] = sorted(self._merged.stay_out[prefix])

    def _leave_stash(self) -> None:
        self._merged.next_base.stash = self._base.stash
        new = [entry[0] for entry in self._source.stash if entry not in self._base.stash + self._target.stash]
        if self._job != "landing" or not new:
            self._leave(STASH, "")
            return
        for commit in new:
            self._leave(STASH, commit, "-stash")


def update(values: dict[str, str], changes: dict[str, str]) -> None:
    """An empty value removes its key."""
    for key, value in changes.items():
        if value:
            values[key] = value
        else:
            values.pop(key, None)
