"""The facts for a briefing: what it means for a repository to go from one state to another."""

import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path

from sentinel.git.commits import Commit, Graph
from sentinel.git.folders import top_of
from sentinel.git.state import BRANCHES, NO_CHECKOUT, SYMBOLIC, Checkout, State
from sentinel.protocol.repositories import CheckoutChange, Commits, RefChange, RepositoryReport

_GITS_OWN_STRATEGIES = ("", "ort", "recursive", "resolve", "ours", "subtree")
_SUBJECTS = 8
_MOST_DESCRIBED = 20  # branches whose new commits are listed. Losses are looked for on all.


def describe(graph: Graph, folder: Path, old: State, new: State) -> RepositoryReport:
    report = RepositoryReport(folder=str(folder), refs=[*_refs(graph, old, new)], checkouts=[])
    if new.stash != old.stash:
        report["stash"] = [old.stash, new.stash]
    _add_losses(graph, report, old, new)
    in_new_commits = graph.files_in(old.tips(), new.tips(BRANCHES) - old.tips()) if old.checkouts else set()
    for prefix in sorted({*old.checkouts, *new.checkouts}):
        before, after = (state.checkouts.get(prefix, NO_CHECKOUT) for state in (old, new))
        if before != after:
            change = _checkout(graph, prefix, before, after)
            change["committed"] = sorted(in_new_commits.union(change["committed"]))
            if top := top_of(folder, prefix):
                change["top"] = str(top)
            report["checkouts"].append(change)
    return report


def _add_losses(graph: Graph, report: RepositoryReport, old: State, new: State) -> None:
    """Find the commits that a ref or the stash held, and that no branch, tag or remote branch holds afterwards."""
    # A command could make up a remote branch to pass its deletion of yours off as harmless.
    kept = new.tips(BRANCHES, "refs/tags/") | (new.tips("refs/remotes/") & old.tips("refs/remotes/"))
    # A remote branch is a copy of what is elsewhere, so one that goes is no loss.
    moved = [each for each in report["refs"] if not each["name"].startswith("refs/remotes/") and _id(each["values"][0])]
    moved = [each for each in moved if each["values"][0] not in kept and not _only_grows(each)]
    dropped_stash = [entry[0] for entry in old.stash if entry not in new.stash]
    if not (lost := graph.between(kept, [*(each["values"][0] for each in moved), *dropped_stash])):
        return
    for change in moved:
        name, (tip, next_tip) = change["name"], change["values"]
        if name.startswith("refs/tags/"):
            tip = graph.commit_of(tip)
        is_built_on = not name.startswith((BRANCHES, "refs/tags/")) and graph.is_ancestor(tip, next_tip)
        if tip in lost and not is_built_on:  # as by a commit on no branch
            change["lost"] = _commits(_reached(tip, lost))
    if gone := [lost[commit] for commit in dropped_stash if commit in lost]:
        report["stash_lost"] = _commits(gone)


def _only_grows(change: RefChange) -> bool:
    return change["name"].startswith(BRANCHES) and bool(_id(change["values"][1])) and "dropped" not in change


def _refs(graph: Graph, old: State, new: State) -> Iterator[RefChange]:
    before, after = ({**state.refs, **_detached(state)} for state in (old, new))
    current = {each.branch for each in new.checkouts.values()}
    described = 0
    for name in sorted(
        {name for name, _ in before.items() ^ after.items()}, key=lambda name: (name not in current, name)
    ):
        change = RefChange(name=name, values=[before.get(name, ""), after.get(name, "")])
        was, now = map(_id, change["values"])
        gained: dict[str, Commit] = {}
        if now and (name.startswith(BRANCHES) or "refs/" not in name):
            described += 1
            if described <= _MOST_DESCRIBED and (gained := graph.between([was] if was else old.tips(), [now])):
                change["gained"] = _commits(gained.values())
        is_fast_forward = any(was in commit.parents for commit in gained.values())
        if (
            name.startswith(BRANCHES)
            and after.get(name)
            and not is_fast_forward
            and (dropped := graph.between([now], [was]))
        ):
            change["dropped"] = _commits(dropped.values())
        yield change


def _detached(state: State) -> dict[str, str]:
    return {f"{prefix}HEAD": each.commit for prefix, each in state.checkouts.items() if not each.branch}


def _checkout(graph: Graph, prefix: str, old: Checkout, new: Checkout) -> CheckoutChange:
    change = CheckoutChange(prefix=prefix, head=[old.head, new.head], commit=[old.commit, new.commit])
    paths = sorted({path for path, _ in old.index.items() ^ new.index.items()})
    change["index"] = {path: [old.index.get(path, ""), new.index.get(path, "")] for path in paths}
    if old is not NO_CHECKOUT:
        change["index_digest"] = old.index_digest()
    committed = graph.changes(old.commit, new.commit)
    change["committed"] = sorted(committed)
    change["staged"] = [path for path in paths if committed.get(path) != new.index.get(path, "")]
    if old.progress != new.progress:
        change["progress"] = [old.progress, new.progress]
        change["commands"] = sorted(set(_commands(new)) - set(_commands(old)))
    return change


def _commands(checkout: Checkout) -> list[str]:
    """What a rebase or cherry-pick runs when it is continued. A merge strategy is the name of a program."""
    found = re.findall(r"^\s*(?:exec|x)[ \t]+(.*)", checkout.text_of("rebase-merge/git-rebase-todo"), re.MULTILINE)
    strategies = re.findall(r"strategy[ \t]*=\s*(.*)", checkout.text_of("sequencer/opts"), re.IGNORECASE)
    strategies.append(checkout.text_of("rebase-merge/strategy").removesuffix("\n"))
    return found + [f"git-merge-{name}" for name in strategies if name not in _GITS_OWN_STRATEGIES]


def _reached(tip: str, commits: Mapping[str, Commit]) -> list[Commit]:
    reached, waiting = set(), [tip]
    while waiting:
        if (commit := waiting.pop()) in commits and commit not in reached:
            reached.add(commit)
            waiting += commits[commit].parents
    return [commit for name, commit in commits.items() if name in reached]


def _commits(commits: Collection[Commit]) -> Commits:
    return Commits(count=len(commits), subjects=[commit.subject for commit in commits][:_SUBJECTS])


def _id(value: str) -> str:
    return "" if value.startswith(SYMBOLIC) else value
