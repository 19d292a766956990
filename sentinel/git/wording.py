"""A repository's report in words. Subjects are always in quotes, and so is any name that is not plain."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sentinel.git.state import BRANCHES, STASH, SYMBOLIC
from sentinel.protocol.repositories import CheckoutChange, Commits, RefChange, RepositoryReport, Unmerged
from sentinel.protocol.text import clip, count, escape, first_few, listed, quoted, shorten_home

_KINDS = {BRANCHES: "branch", "refs/tags/": "tag", "refs/remotes/": "remote branch", "": "ref"}
_UNDER_WAY = {
    "rebase-": "rebase",
    "MERGE_HEAD": "merge",
    "CHERRY_PICK_HEAD": "cherry-pick",
    "REVERT_HEAD": "revert",
    "BISECT_": "bisection",
}
_FEW = 5
_MOST_LINES = 10


def ref_name(name: str) -> str:
    if name == STASH:
        return "the stash"
    if "refs/" not in name:
        return "HEAD" if name == "HEAD" else _name(name)
    return f"{_kind(name)} {_short(name)}"


def place(report: RepositoryReport) -> str:
    return _name(shorten_home(report["folder"].removesuffix("/.git")))


def changes(report: RepositoryReport) -> Iterator[str]:
    """What happens, one sentence each."""
    if report.get("made"):
        yield f"makes the repository {place(report)}"
    if report.get("removed"):
        yield f"removes the repository {place(report)}"
        return
    refs = report.get("refs", [])
    detailed = [each for each in refs if "gained" in each or "dropped" in each]
    yield from first_few(detailed, _MOST_LINES, _moved, "and so on for {} more")
    plain = defaultdict(list)
    for each in refs:
        old, new = each["values"]
        if "gained" not in each and "dropped" not in each and "refs/" in each["name"]:
            plain["moves" if old and new else "makes" if new else "deletes", _kind(each["name"])].append(each["name"])
    for (verb, kind), names in plain.items():
        plural = f"{len(names):,} {kind}{'es' if kind.endswith('branch') else 's'}:"
        yield f"{verb} {kind if len(names) == 1 else plural} {listed(names, 2 * _FEW, _short)}"
    before, after = report.get("stash", [[], []])
    for verb, some, others in (("stashes", after, before), ("takes off the stash", before, after)):
        if messages := [entry[2] for entry in some if entry not in others]:
            yield f"{verb} {listed(messages, _FEW, _subject)}"
    for checkout in report.get("checkouts", []):
        if not report.get("made"):
            yield from _checkout(checkout)


def losses(report: RepositoryReport) -> Iterator[str]:
    """What deserves a Warning."""
    for each in report.get("refs", []):
        name, (_, new) = ref_name(each["name"]), each["values"]
        if "lost" in each and not new:
            fate = "is deleted, with" if "refs/" in each["name"] else "leaves behind"
            yield f"{name} {fate} {_commits(each['lost'], 'found nowhere else')}"
        elif "lost" in each:
            yield f"the history of {name} is rewritten, and loses {_commits(each['lost'], 'found nowhere else')}"
        elif "dropped" in each:
            yield f"the history of {name} is rewritten, and loses {_commits(each['dropped'], 'found elsewhere')}"
        elif new and each["name"].startswith("refs/replace/"):
            yield f"history is rewritten by {name}, which makes git show another object in its place"
    if lost := report.get("stash_lost"):
        yield f"the stash loses {_commits(lost, 'found nowhere else')}"
    for checkout in report.get("checkouts", []):
        if commands := checkout.get("commands"):
            yield f"what is under way will run code when you continue it: {listed(commands, _FEW, _subject)}"
    if report.get("shallow"):
        yield "the repository becomes shallow, which cuts off history that you have"
    if why := report.get("unexamined"):
        yield f"the refs change unexamined, so commits may be lost: {escape(why)}"


def left_out(report: RepositoryReport) -> Iterator[str]:
    """What of a draft does not land as it is."""
    if why := report.get("left_out"):
        yield f"no change to the repository lands: {escape(why)}"
    if why := report.get("cannot_merge"):
        yield f"the repository cannot be merged, as {escape(why)}, so only objects and side branches land"
    unmerged = report.get("unmerged", [])
    for each in unmerged:
        if "refs/" in each["name"]:
            continue
        line = "your checkout and index stay as they are"
        if each["name"] != "HEAD":
            line += f" in the linked work tree {_name(each['name'].split('/')[-2])}"
        if each.get("files"):
            line += f", and the files of the draft's commits stay out: {_paths(each['files'])}"
        yield line
    if refs := [each["name"] for each in unmerged if "refs/" in each["name"]]:
        yield f"yours stays, in place of the draft's: {listed(dict.fromkeys(refs), 2 * _FEW, ref_name)}"
    for branch, name in {each["branch"]: each["name"] for each in unmerged if "branch" in each}.items():
        command = "git stash apply" if name == STASH else "git merge"
        yield f"the draft's work is on {ref_name(branch)}. To take it in: {command} {_argument(branch)}"


def cleanup(report: RepositoryReport) -> Iterator[str]:
    if report.get("cleanup"):
        yield "the draft's clean-up (gc, repack or prune) is left out, as objects are only ever added"


def history_left(unmerged: Sequence[Unmerged]) -> Iterator[str]:
    """The sentences of an undo that leaves some refs as they are."""
    if unmerged:
        names = listed([each["name"] for each in unmerged], _FEW, ref_name)
        yield f"the history is left as it is where you have moved on ({names}); there only the files go back"


def not_synced(report: RepositoryReport) -> Iterator[str]:
    if why := report.get("left_out"):
        yield f"the repository is not synced: {escape(why)}"
    unmerged = report.get("unmerged", [])
    if unmerged:
        names = listed([each["name"] for each in unmerged], _FEW, ref_name)
        yield f"conflict: you both changed these, and the draft keeps its own: {names}"
    for each in unmerged:
        if each.get("files"):
            yield f"the files of your commits stay out of the draft: {_paths(each['files'])}"
    for branch in dict.fromkeys(each["branch"] for each in unmerged if "branch" in each):
        yield f"in the draft, your commits are on {ref_name(branch)}. To take them in: git merge {_argument(branch)}"


def _moved(change: RefChange) -> str:
    name = ref_name(change["name"])
    if not change["values"][0] and "refs/" in change["name"]:
        return f"makes {name}, with {_commits(change['gained'])}"
    parts = [f"gains {_commits(change['gained'])}"] if "gained" in change else []
    if "dropped" in change:
        parts.append(f"gives up {_commits(change['dropped'])}")
    return f"{name} {', and '.join(parts)}"


def _checkout(change: CheckoutChange) -> Iterator[str]:
    (old, new), where = change["head"], ""
    if change["prefix"]:
        where = f" in {_name(shorten_home(change.get('top', change['prefix'])))}"
    if not (old and new):
        name = change.get("top") or change["prefix"].split("/")[-2]
        yield f"{'adds' if new else 'removes'} the linked work tree {_name(shorten_home(name))}"
        return
    if new != old and SYMBOLIC in old + new:
        head = (
            ref_name(new.removeprefix(SYMBOLIC))
            if new.startswith(SYMBOLIC)
            else f"commit {_name(new[:12])}, on no branch"
        )
        yield f"checks out {head}{where}"
    if staged := change.get("staged"):
        yield f"changes what is staged{where}: {_paths(staged)}"
    before, after = (
        {job for start, job in _UNDER_WAY.items() for name in files if name.startswith(start)}
        for files in change.get("progress", [{}, {}])
    )
    for job in sorted(before ^ after):
        yield f"leaves a {job} under way{where}" if job in after else f"ends the {job} that is under way{where}"


def _commits(commits: Commits, which: str = "") -> str:
    shown = ", ".join(map(_subject, commits["subjects"]))
    if (earlier := commits["count"] - len(commits["subjects"])) > 0:
        shown += f" and {earlier:,} earlier"
    return f"{' '.join(filter(None, [count(commits['count'], 'commit'), which]))}: {shown}"


def _kind(name: str) -> str:
    return next(kind for start, kind in _KINDS.items() if name.startswith(start))


def _short(name: str) -> str:
    return _name(next(name.removeprefix(start) for start in _KINDS if name.startswith(start)))


def _argument(branch: str) -> str:
    """A name that a shell could take for more than a word is not offered for pasting."""
    name = branch.removeprefix(BRANCHES)
    return name if _name(name) == name and not name.startswith(("-", "~", "=")) else "BRANCH"


def _paths(paths: Sequence[str]) -> str:
    return listed(paths, _FEW, _name)


def _name(text: str) -> str:
    return quoted(clip(text, 120))


def _subject(text: str) -> str:
    return quoted(clip(text, 100), None)
