"""Repositories in a proposal: what the briefing says of them, and which of their operations need each other.

A report counts only if Sentinel wrote it: `sentinel try` for a draft, and the daemon for an undo or a restore.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from sentinel.engine.simulate.effects import Effect, Request
from sentinel.engine.simulate.simulation import MAY_APPEAR
from sentinel.git import checking, wording
from sentinel.git.folders import LINKED, holder_of, own_folder, part_of, top_of
from sentinel.git.work_trees import refresh_index
from sentinel.merge.entries import ancestors
from sentinel.protocol.plan import DraftReport
from sentinel.protocol.repositories import RepositoryReport
from sentinel.review import quoting
from sentinel.store.records import Record, Story


class Words(NamedTuple):
    notes: list[str]
    warnings: list[str]


class _Operations(NamedTuple):
    """Those of one repository, by index."""

    state: list[int]
    objects: list[int]


def reports_of(draft: DraftReport | None, trusted: bool, story: Story | None) -> list[RepositoryReport]:
    told: Mapping[str, Any] = (draft if trusted else story) or {}
    return list(told.get("repositories", []))


def _reports(record: Record) -> list[RepositoryReport]:
    return reports_of(record.body.draft, record.body.trusted, record.body.story)


def dependent(record: Record, skipped: Collection[int], amended: Collection[int]) -> dict[int, str]:
    """The objects land together or not at all. So do the refs and indexes, and only with the objects."""
    problems: dict[int, str] = {}
    for report in _reports(record):
        state, objects = _operations(report, enumerate(effect.path for effect in record.body.effects))
        # One that git has not merged lands as the draft has it, which may be with fewer objects.
        with_state = state if "needs" in report else state + objects
        for needed, needing, what in ((state, with_state, "refs and index"), (objects, state + objects, "objects")):
            if any(index in skipped or index in amended for index in needed):
                why = f"the repository {wording.place(report)} needs all of its {what} as they were proposed"
                problems |= {index: why for index in needing if index not in skipped}
    return problems


def as_briefed(record: Record) -> list[Effect]:
    """The effects that a plan must still have. They are looser where `stale` asks git instead.

    Such a file may hold other bytes by now, or be gone. `git gc` also removes the folders that it has emptied.
    """
    effects = list(record.approved_effects)
    for report in _reports(record):
        if compared := checking.files_compared(report):
            state, objects = _operations(report, enumerate(effect.path for effect in effects))
            for index in (*state, *objects):
                effect = effects[index]
                if effect.path in compared and effect.verb in ("write", "append"):
                    effect = effect._replace(kind=MAY_APPEAR)
                folders = [each for each in ancestors(effect.path) if each.startswith(f"{report['folder']}/")]
                effects[index] = effect._replace(parents=[*effect.parents, *folders])
    return effects


def stale(record: Record) -> dict[int, str]:
    """Just before a plan runs: the operations that no longer fit their repository, and why."""
    problems, effects, statuses = {}, record.body.effects, record.outcome.statuses
    for report in _reports(record):
        chosen = ((index, effect.path) for index, effect in enumerate(effects) if statuses[index] != "skipped")
        state, objects = _operations(report, chosen)
        config = f"{report['folder']}/config"
        if report.get("partial") and objects and all(effects[index].path != config for index in objects):
            problems[objects[0]] = f"the repository {wording.place(report)} cannot become partial without its config"
        elif state and (why := checking.obstacle(report, (effects[index].path for index in state))):
            problems[state[0]] = f"in the repository {wording.place(report)}, {why}"
    return problems


def refresh(record: Record) -> None:
    """After a plan has run. Only now are the times and inodes of its files known."""
    if record.header["state"] != "committed":
        return
    for report in _reports(record):
        for checkout in report.get("checkouts", []):
            top = top_of(Path(report["folder"]), checkout["prefix"]) or Path(checkout.get("top", "/"))
            if own_folder(top) == Path(report["folder"], checkout["prefix"]):
                refresh_index(top)


def newly_tracked(reports: Sequence[RepositoryReport]) -> set[str]:
    paths: set[str] = set()
    for report in reports:
        for checkout in report.get("checkouts", []):
            top = checkout.get("top", report["folder"].removesuffix("/.git"))
            paths.update(f"{top}/{path}" for path, (_, entry) in checkout.get("index", {}).items() if entry)
    return paths


def tell(
    reports: Sequence[RepositoryReport],
    draft: DraftReport | None,
    requests: Sequence[Request[Any]],
    effects: Mapping[int, Effect],
    amended: Collection[int],
) -> Words:
    """`draft` is the trusted report of the draft that the plan came from. `effects` holds what is not skipped."""
    words = Words([], [*_unexamined(reports, requests, effects)])
    for report in reports:
        state = _operations(report, enumerate(request.fields["path"] for request in requests)).state
        is_plain = len(reports) == 1 and (
            not draft or report["folder"].removesuffix("/.git") in draft.get("folders", ())
        )
        lead = "Git: " if is_plain else f"Git, in {wording.place(report)}: "
        if state and effects.keys().isdisjoint(state):
            words.notes.append(f"{lead}the refs and the index stay as they are, as their changes are skipped")
            continue
        notes = [*wording.changes(report), *wording.cleanup(report)]
        warnings = [*wording.losses(report)]
        if draft:
            warnings += [
                *wording.left_out(report),
                *_still_held(report, _not_landing(draft, requests, effects, amended).union(report.get("without", ()))),
            ]
        else:
            notes += wording.history_left(report.get("unmerged", []))
        words.notes.extend(lead + line for line in notes)
        words.warnings.extend(lead + line for line in warnings)
    return words


def _folders(report: RepositoryReport) -> tuple[str, ...]:
    return tuple(f"{folder}/" for folder in (report["folder"], report.get("moved_from")) if folder)


def _operations(report: RepositoryReport, paths: Iterable[tuple[int, str]]) -> _Operations:
    found, folders = _Operations([], []), _folders(report)
    linked = f"{report.get('objects', report['folder'] + '/objects')}/"
    # A linked work tree comes or goes whole. The config of a new or partial repository says how to read its objects.
    whole = tuple(each["prefix"] for each in report.get("checkouts", []) if each["prefix"] and not all(each["head"]))
    for index, path in paths:
        if f"{path}/".startswith(linked):
            found.objects.append(index)
        elif path.startswith(folders):
            name = next(path.removeprefix(folder) for folder in folders if path.startswith(folder))
            if part_of(name) == "objects" or (name == "config" and (report.get("made") or report.get("partial"))):
                found.objects.append(index)
            elif part_of(name) in LINKED or f"{name}/".startswith(whole) or (whole and name == "worktrees"):
                found.state.append(index)
    return found


def _not_landing(
    draft: DraftReport, requests: Sequence[Request[Any]], effects: Mapping[int, Effect], amended: Collection[int]
) -> set[str]:
    """The paths that do not end up as the draft has them."""
    paths = {*draft.get("conflicts", ()), *draft.get("in_use", ())}
    paths.update(*draft.get("lost", {}).values())
    for index, request in enumerate(requests):
        if index not in effects or index in amended:
            paths.update(filter(None, (request.fields["path"], request.fields.get("destination"))))
    return paths


def _still_held(report: RepositoryReport, paths: Collection[str]) -> Iterator[str]:
    if not paths:
        return
    for checkout in report.get("checkouts", []):
        top = checkout.get("top", report["folder"].removesuffix("/.git"))
        for names, holder in (
            (checkout.get("committed", []), "a commit that lands"),
            (checkout.get("staged", []), "the index"),
        ):
            files = (Path(top, name) for name in names)
            if held := [str(file) for file in files if any(str(each) in paths for each in (file, *file.parents))]:
                yield f"{holder} still holds what you skip, amend or leave out: {quoting.some_paths(held, 10)}"


def _unexamined(
    reports: Sequence[RepositoryReport], requests: Sequence[Request[Any]], effects: Mapping[int, Effect]
) -> Iterator[str]:
    """A plan that writes into a git folder with no report can lose anything there."""
    examined = tuple(folder for report in reports for folder in _folders(report))
    made = tuple(
        f"{effect.path}/"
        for effect in effects.values()
        if effect.verb == "mkdir" and effect.path.endswith("/.git") and not effect.exists
    )
    paths = []
    for index, effect in effects.items():
        if effect.verb == "purge" or requests[index].fields["action"] == "undo":
            continue
        for path in filter(None, (effect.path, effect.destination)):
            if not path.startswith(examined + made) and (found := holder_of(path)):
                part = part_of(found[1])
                if part in LINKED or (part == "objects" and effect.verb not in ("create", "mkdir")):
                    paths.append(path)
    if paths:
        yield f"git's own files are changed unexamined, which can lose commits: {quoting.some_paths(paths, 3)}"
