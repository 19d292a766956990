"""What a person is told before deciding."""

import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from sentinel.engine.actions.creating import content_of
from sentinel.engine.errands import reach, unless_hung
from sentinel.engine.readings import look
from sentinel.engine.simulate.effects import Effect, Request
from sentinel.policy.settings import Audit
from sentinel.protocol.encryption import is_encrypted
from sentinel.protocol.messages import CONFIRM, DELETE_PERMANENTLY, LARGEST_TEXT, MOST_TEXT_A_PLAN, Briefing
from sentinel.protocol.plan import DraftReport
from sentinel.protocol.repeats import Repeats
from sentinel.protocol.text import clip, count, escape, first_few, short_id, show_size
from sentinel.review import drafts, going_back, purges, quoting, repositories
from sentinel.review.folds import CACHE
from sentinel.review.grouping import MOST_LINES, things
from sentinel.review.rows import rows
from sentinel.review.skipped_sources import skipped_sources
from sentinel.review.warnings import warnings
from sentinel.store.records import Proposer, Story

_PROPOSERS = {
    "claw": "Proposer: not confined, so its name is only its own claim",
    "confined": "Proposer: confined by sentinel run",
    "person": "Proposer: you, or a program that runs as you",
}
_CAUTIONS = {
    "emptied": "Emptied",
    "mostly removed": "Mostly removed",
    "read-only": "Read-only, yet replaced",
    "loses CRLF": "Loses its CRLF line ends",
    "loses BOM": "Loses its byte order mark (BOM)",
}
_FEW = 3
_LEAST_TEXT_TOLD = 1 << 20  # bytes


@dataclass(frozen=True)
class Subject:
    name: str
    proposer: Proposer
    undoes: str | None
    audit: Audit
    draft: DraftReport | None = None
    story: Story | None = None
    description: str | None = None
    trusted: bool = False  # `sentinel try` wrote the draft's report, not the Claw

    @property
    def report(self) -> DraftReport | None:
        """The draft's report, if it is trusted."""
        return self.draft if self.trusted else None

    @property
    def actor(self) -> str:
        return drafts.what_ran(self.name, self.report)

    @property
    def wants(self) -> str:
        return "You ask" if self.proposer == "person" else f"{self.actor} wants"


def brief(
    subject: Subject,
    requests: Sequence[Request[Any]],
    effects: Mapping[int, Effect],
    amended: Collection[int] = (),
    dropped: Collection[int] = (),
) -> Briefing:
    """`effects` holds the operations to tell of, which may be only some of the requests."""
    irreversible = [effect for index, effect in effects.items() if requests[index].irreversible]
    changes = count(len(effects), "change")
    chosen = {"skipped": len(requests) - len(effects) - len(dropped), "dropped": len(dropped), "amended": len(amended)}
    if any(chosen.values()):
        changes += f" ({', '.join(f'{number:,} {how}' for how, number in chosen.items() if number)})"
    if not irreversible:
        by_claw = all(requests[index].by_claw for index in effects)
        reversibility = "Yes (by the Claw, not by Sentinel)" if effects and by_claw else "Yes (move log will be saved)"
    else:
        which = "this" if len(irreversible) == len(effects) else count(len(irreversible), "change")
        reversibility = f"No ({which} cannot be undone)"
    draft, report = subject.draft, subject.report or DraftReport(commands=[])
    reports = repositories.reports_of(draft, subject.trusted, subject.story)
    git = repositories.tell(reports, subject.report, requests, effects, amended)
    folding, is_own = bool(draft or subject.undoes or reports), bool(subject.report or subject.story)
    groups = rows(
        requests,
        effects,
        folding=folding,
        folders=report.get("folders", ()),
        repositories=reports if is_own else None,
        cwd=report.get("cwd", ""),
    )
    folded = {index for row in groups if "folded" in row for index in row["indexes"]}
    unfolded = {index: effect for index, effect in effects.items() if index not in folded}
    briefing = Briefing(
        headline=_headline(subject, changes),
        description=escape(clip(subject.description, 1000)) if subject.description else None,
        groups=groups,
        notes=[
            *git.notes,
            *_cautions(unfolded),
            *(drafts.notes(draft, trusted=subject.trusted, named=subject.actor) if draft else ()),
            *_new_folders(unfolded),
            *_notes(requests, effects),
            _proposer(subject),
        ],
        warnings=[
            *git.warnings,
            *warnings(requests, effects, report.get("search_path", ())),
            *(drafts.warnings(draft, trusted=subject.trusted) if draft else ()),
        ],
        reversibility=f"Reversible: {reversibility}",
        prompt=f'Type "{CONFIRM}" to proceed, or "cancel" to abort.',
        irreversible_prompt=_second_prompt(subject, irreversible) if irreversible else None,
    )
    if subject.story and requests[0].fields["action"] == "purge":
        purges.retell(briefing, requests, effects)
    return going_back.retell(briefing, subject.story, requests, effects) if subject.story else briefing


def summarise(briefing: Briefing, requests: Sequence[Request[Any]], repeats: Repeats | None = None) -> str:
    """The briefing as plain text. It has a Claw's words only where they are all there is to go by.

    `repeats` quotes the files, so it is never given for a summary that a Claw gets.
    """
    lines = [briefing["headline"]]
    outside = None
    for each in briefing["groups"]:
        if each.get("outside") != outside:
            outside = each["outside"]
            lines.append(f"Outside {outside}:")
        opaque = requests[each["indexes"][0]].by_claw
        lines.append(f"- {each['text']}" + (f": {each['words']}" if opaque and each["words"] else ""))
    if repeats:
        if odd := [requests[each["index"]].fields["path"] for each in repeats["odd"]]:
            lines.append(f"In no group: {count(len(odd), 'change')} in {quoting.some_paths(odd)}")
        lines += first_few(repeats["groups"], MOST_LINES, lambda group: f"Repeated: {group['text']}")
    warned = [f"Warning: {warning}" for warning in briefing["warnings"]]
    return "\n".join([*lines, "", *warned, *briefing["notes"], briefing["reversibility"], briefing["prompt"]])


def _headline(subject: Subject, changes: str) -> str:
    if subject.report and (failure := drafts.failure(subject.report)):
        if subject.actor == drafts.last_command(subject.report):
            return f"{subject.actor} {failure}. It wants to make {changes}:"
        return f"The command {failure}. {subject.wants} to make {changes}:"
    if not subject.undoes:
        return f"{subject.wants} to make {changes}:"
    if subject.story and "own" in subject.story:
        return f"Undoing your own {subject.story['own']} {short_id(subject.undoes)} takes {changes}:"
    return f"Undoing proposal {short_id(subject.undoes)} of {subject.name} takes {changes}:"


def _proposer(subject: Subject) -> str:
    return "Proposer: confined" if subject.draft and subject.proposer == "confined" else _PROPOSERS[subject.proposer]


def _cautions(effects: Mapping[int, Effect]) -> Iterator[str]:
    marked = [effect for effect in effects.values() if effect.cautions]
    for caution, label in _CAUTIONS.items():
        if paths := [effect.destination or effect.path for effect in marked if caution in effect.cautions]:
            yield f"{label}: {quoting.some_paths(paths, _FEW)}"


def _new_folders(effects: Mapping[int, Effect]) -> Iterator[str]:
    if parents := [parent for effect in effects.values() for parent in effect.parents]:
        if len(parents) <= 3:
            yield f"New folders: {', '.join(quoting.path(parent, folder=True) for parent in parents)}"
        else:
            top = os.path.commonpath([os.path.dirname(parent) for parent in parents])
            yield f"New folders: {len(parents):,} in {quoting.path(top, folder=True)}"


def _notes(requests: Sequence[Request[Any]], effects: Mapping[int, Effect]) -> Iterator[str]:
    if lossy := [effect for effect in effects.values() if effect.losses]:
        lost = dict.fromkeys(loss for effect in lossy for loss in effect.losses)
        yield f"Cannot be kept for {quoting.some_paths((effect.path for effect in lossy), 1)}: {'; '.join(lost)}"
    if marked := [effect.path for index, effect in effects.items() if "xattrs" in requests[index].fields]:
        yield f"ACLs or extended attributes are set, as `diff` shows: {quoting.some_paths(marked, _FEW)}"
    if regrouped := [effect.path for index, effect in effects.items() if _is_regrouped(requests[index], effect)]:
        yield f"Gets another group, as `diff` shows: {quoting.some_paths(regrouped, _FEW)}"
    skipped = set(range(len(requests))).difference(effects) if len(effects) < len(requests) else ()
    if touched := skipped_sources(requests, skipped):
        paths = quoting.some_paths([path for some in touched.values() for path in some], _FEW)
        yield f"Gets the present time, so that what was built from a skipped change is rebuilt: {paths}"
    if kept := _kept_bytes(requests, effects):
        yield f"Kept for undo: {show_size(kept)}, until it is purged"
    if freed := sum(effect.displaced_bytes for effect in effects.values() if effect.verb == "purge"):
        yield f"Frees: {show_size(freed)}"


def _is_regrouped(request: Request[Any], effect: Effect) -> bool:
    """Whether a file passes to a group other than the user's own. Most writes name the group only to keep it."""
    group = request.fields.get("group")
    if effect.replaces and group not in (None, os.getegid()):
        with unless_hung(), suppress(OSError):
            return bool(look(effect.path).st_gid != group)
    return False


def _kept_bytes(requests: Sequence[Request[Any]], effects: Mapping[int, Effect]) -> int:
    """What the plan displaces, and the copy of what it writes, which later diffs and merges need."""
    displaced = written = 0
    for index, effect in effects.items():
        request = requests[index]
        if not (request.irreversible or request.by_claw):
            displaced += effect.displaced_bytes
            is_copied = effect.verb == "write" or (effect.verb == "create" and not CACHE.search(effect.path))
            if is_copied and (size := content_of(request).size) <= LARGEST_TEXT:
                written += size
    return displaced + (min(written, MOST_TEXT_A_PLAN) if written >= _LEAST_TEXT_TOLD else 0)


def _second_prompt(subject: Subject, irreversible: Sequence[Effect]) -> str:
    deleted = [effect for effect in irreversible if effect.verb.lower() in ("delete", "purge")]
    changed = [effect for effect in irreversible if effect.verb.lower() not in ("delete", "purge")]
    phrases = [f"{verb} {things(some)}" for verb, some in (("delete", deleted), ("change", changed)) if some]
    if all(effect.verb == "purge" for effect in irreversible):
        keeps = "The audit trail will keep their names and sizes only."
    else:
        keeps = (
            "The audit trail will keep the full content of what is destroyed, up to "
            f"{show_size(subject.audit.file_bytes)} a file and {show_size(subject.audit.plan_bytes)} in all; "
            "past that, only a file's size and SHA-256."
        )
        if encrypted := _encrypted(irreversible):
            keeps += f" Of what is encrypted it keeps only the size and SHA-256: {quoting.some_paths(encrypted, _FEW)}."
    return (
        f"This action cannot be undone. {subject.wants} to permanently {' and '.join(phrases)}.\n{keeps}\n"
        f'Type "{DELETE_PERMANENTLY}" to proceed, or "cancel" to abort.'
    )


def _encrypted(effects: Sequence[Effect]) -> list[str]:
    """Returns the folders, among those in which something is destroyed, that are encrypted."""
    folders = {
        effect.path if effect.kind == "folder" else os.path.dirname(effect.destination or effect.path)
        for effect in effects
        if effect.kind != "item"  # the Claw's own, whose path is only words
    }
    found = []
    for folder in sorted(folders):
        with unless_hung():
            reach(folder)
            if is_encrypted(folder):
                found.append(folder)
    return found
