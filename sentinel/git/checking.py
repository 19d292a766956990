"""The last look at a repository before an approved plan changes it."""

import os
import shutil
import time
from collections.abc import Iterable
from pathlib import Path

from sentinel.git import snapshots
from sentinel.git.commits import Graph
from sentinel.git.folders import object_folders
from sentinel.git.merging import update
from sentinel.git.running import GitError, NoGit
from sentinel.git.scratch import Objects, scratch
from sentinel.git.state import BRANCHES, SYMBOLIC, State, read
from sentinel.git.wording import ref_name
from sentinel.protocol.repositories import RepositoryReport
from sentinel.protocol.text import escape, show_path

_SECONDS_FOR_A_LOCK = 2  # an editor's `git status` holds one for a moment


def obstacle(report: RepositoryReport, paths: Iterable[str]) -> str | None:
    """Why the plan no longer fits, if it does not. `paths` are those of its files that hold refs and indexes.

    That those files are unchanged is not enough: a ref can be made in packed-refs, and an object can be pruned.
    """
    locks, deadline = [f"{path}.lock" for path in paths], time.monotonic() + _SECONDS_FOR_A_LOCK
    while lock := next(filter(os.path.lexists, locks), None):
        if time.monotonic() > deadline:
            return f"git is at work there, and holds {show_path(lock)}"
        time.sleep(0.05)
    if "needs" not in report:
        return None
    folder = Path(report["folder"])
    try:
        snapshot = snapshots.take(folder, logs=False)
        with scratch(snapshot, [*map(Objects, object_folders(folder))]) as copy:
            now = read(copy, snapshot)
            if len(Graph(copy).present(report["needs"])) < len(report["needs"]):
                return "git has since pruned objects that this rests on"
            if _loses_more(Graph(copy), report, now):
                return "a branch or tag has gone since, so this would lose commits without a warning"
    except NoGit:  # the bytes of the files that it replaces are compared instead
        return None
    except (GitError, OSError) as error:
        return f"the repository cannot be read: {escape(str(error))}"
    if moved := _moved(report, now):
        return f"{ref_name(moved)} has been changed since"
    for change in report.get("checkouts", []):
        checkout = now.checkouts.get(change["prefix"])
        if "index_digest" in change and not (checkout and checkout.index_digest() == change["index_digest"]):
            return "what is staged has been changed since"
    return None


def files_compared(report: RepositoryReport) -> set[str]:
    """The paths of the files whose meaning `obstacle` compares, so that their bytes need not be as they were.

    `git status` rewrites an index, and `git gc` packs the refs and shortens their logs.
    """
    if "needs" not in report or not shutil.which("git"):
        return set()
    names = [each["name"] for each in report.get("refs", []) if "refs/" in each["name"]]
    names += [f"logs/{name}" for name in names]
    for change in report.get("checkouts", []):
        if "index_digest" in change:
            names += [f"{change['prefix']}index", f"{change['prefix']}logs/HEAD"]
    return {f"{report['folder']}/{name}" for name in names}


def _loses_more(graph: Graph, report: RepositoryReport, now: State) -> bool:
    """Whether commits that leave a branch, and that the briefing found elsewhere, are now nowhere else.

    The plan's new commits are not there yet. What they are built on is among its needs.
    """
    refs, after = report.get("refs", []), now.copy()
    update(after.refs, {each["name"]: each["values"][1] for each in refs})
    leaving = [
        each["values"][0]
        for each in refs
        if each["name"].startswith(BRANCHES) and "lost" not in each and ("dropped" in each or not each["values"][1])
    ]
    leaving = [value for value in leaving if not value.startswith(SYMBOLIC)]
    return bool(graph.between([*after.tips(BRANCHES, "refs/tags/", "refs/remotes/"), *report["needs"]], leaving, 1))


def _moved(report: RepositoryReport, now: State) -> str | None:
    changed = {each["name"]: each["values"][0] for each in report.get("refs", []) if "refs/" in each["name"]}
    for name, value in changed.items():
        if now.refs.get(name, "") != value:
            return name
    heads = {change["prefix"]: change for change in report.get("checkouts", [])}
    for prefix, checkout in now.checkouts.items():
        if not (change := heads.get(prefix)):
            if not checkout.in_use.isdisjoint(changed):  # you have checked it out since
                return f"{prefix}HEAD"
        elif (checkout.head, checkout.commit) != (change["head"][0], change["commit"][0]):
            return f"{prefix}HEAD"
        elif (
            change["head"][1] not in [f"ref: {name}" for name in changed]
            and now.resolve(change["head"][1]) != change["commit"][1]
        ):
            return change["head"][1].removeprefix("ref: ")
    return None
