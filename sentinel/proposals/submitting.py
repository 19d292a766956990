"""Taking proposals in: a Claw's plan, or one that Sentinel has written itself."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from sentinel.engine.actions.catalog import DEFINITIONS, simulate
from sentinel.policy.settings import ClawRules, SettingsFile
from sentinel.proposals import evidence
from sentinel.proposals.checking import Checker
from sentinel.proposals.deciding import Decisions
from sentinel.proposals.expecting import require_as_expected
from sentinel.proposals.validation import ValidPlan, validate_plan
from sentinel.protocol import json_steps
from sentinel.protocol.errors import Conflict, NotPermitted, OverLimit, SentinelError
from sentinel.protocol.messages import Briefing, Header, timestamp
from sentinel.protocol.text import clip, escape
from sentinel.review import quoting
from sentinel.review.briefing import Subject, brief, summarise
from sentinel.review.drafts import what_ran
from sentinel.review.grouping import main_path
from sentinel.review.plan_diff import PlanDiff
from sentinel.review.warnings import mark_dangling
from sentinel.store.packs import Pack, Upload
from sentinel.store.proposals import Key
from sentinel.store.records import Body, Caller, Label, Outcome, Proposer, Record
from sentinel.store.store import Store


class Submissions:
    def __init__(self, store: Store, checker: Checker, decisions: Decisions, settings: SettingsFile) -> None:
        self._store = store
        self._checker = checker
        self._decisions = decisions
        self._settings = settings

    def begin_upload(self, sizes: Sequence[int]) -> Upload:
        """Reserve room for an upload. The caller must end it with `preview`, `submit` or `abandon`."""
        pack = self._store.content.new_pack()
        self._store.content.promise(pack, sum(sizes), self._settings.current.limits.pending_content_bytes)
        return Upload(pack, sizes)

    def abandon(self, upload: Upload) -> None:
        self._store.content.let_go(upload.pack)

    def preview(self, caller: Caller, sent: dict[str, Any], upload: Upload | None = None) -> str:
        """Only a person is told the repeated changes, since they quote the files."""
        with self._pack(upload) as pack:
            plan = self._validate(caller, sent, upload)
            record, briefing = self._examine(caller, plan, pack.owner)
            if caller.proposer != "person":
                return record.body.summary
            plan_diff = PlanDiff(plan.requests, record.body.effects)
            self._checker.recheck(record, plan.requests, (), plan_diff=plan_diff)
            return summarise(briefing, plan.requests, plan_diff.repeats(briefing["groups"], {})[1])

    def submit(self, caller: Caller, sent: dict[str, Any], key: str | None, upload: Upload | None = None) -> Record:
        with self._pack(upload) as pack:
            same = {name: value for name, value in sent.items() if name != "umask"}  # a retry may run under another
            known_by = keyed(key, [same, [each.sha256 for each in upload.extents]] if upload else same)
            plan = self._validate(caller, sent, upload)
            return self.original(plan.claw_id, known_by) or self._queue(caller, plan, pack, known_by)

    def admit(self, caller: Caller, claw_id: str, folders: Sequence[str]) -> ClawRules:
        """Ask the gate whether a confined Claw may start work in these folders."""
        with self._logging_refusals(caller, ValidPlan(claw_id, "try" if folders else "run", [])):
            return self._checker.admit(claw_id, folders)

    def queue_own(self, caller: Caller, plan: ValidPlan, key: Key | None = None, undoes: str | None = None) -> Record:
        with self._pack(None) as pack:
            return self._queue(caller, plan, pack, key, undoes)

    @contextmanager
    def _pack(self, upload: Upload | None) -> Iterator[Pack]:
        """Yield the pack for a plan's content. It is removed afterwards unless it has become a proposal's."""
        pack = upload.pack if upload else self._store.content.new_pack()
        try:
            if upload and upload.failure:
                raise upload.failure
            yield pack
        except OSError as error:
            raise SentinelError(f"Sentinel cannot store the plan's content: {error.strerror}") from None
        finally:
            self._store.content.let_go(pack)

    def _validate(self, caller: Caller, sent: dict[str, Any], upload: Upload | None) -> ValidPlan:
        plan = validate_plan(sent, self._settings.current.limits.plan_operations, upload.extents if upload else ())
        with self._logging_refusals(caller, plan):
            if caller.claw_id not in (None, plan.claw_id):
                bound, claimed = escape(caller.claw_id or ""), escape(plan.claw_id)
                raise NotPermitted(f'this socket is bound to the Claw "{bound}", and the claw_id is "{claimed}"')
        return plan

    def original(self, claw_id: str, key: Key | None) -> Record | None:
        if not (key and (found := self._store.proposals.with_key(claw_id, key.text))):
            return None
        if found[1] != key.sent:
            raise Conflict(f'the key "{escape(clip(key.text, 60))}" was already used for another plan')
        return self._store.proposals.record(found[0])

    def _queue(self, caller: Caller, plan: ValidPlan, pack: Pack, key: Key | None, undoes: str | None = None) -> Record:
        if plan.requests[0].by_claw or plan.requests[0].fields["action"] != "purge":
            self._store.reserve.require_whole()
        self._require_room(plan.claw_id)
        inline = sum(len(request.content) for request in plan.requests if isinstance(request.content, bytes))
        self._store.content.promise(pack, inline, self._settings.current.limits.pending_content_bytes)
        plan = plan._replace(requests=pack.take_in(plan.requests))
        record, briefing = self._examine(caller, plan, pack.owner, undoes, queued=True)
        may_go_unasked = plan.story is None and not briefing["warnings"] and _only_makes_new_things(record.body)
        if caller.readable is not None and any(effect.verb == "copy" for effect in record.body.effects):
            may_go_unasked = False  # a copy could bring a file that the sandbox does not show into its view
        goes_unasked = may_go_unasked and self._checker.rules(plan.claw_id, record.body.proposer).mutation_default
        pack.make_durable()
        with self._store.change():
            if original := self.original(plan.claw_id, key):  # the same call, made twice at once
                return original
            self._require_room(plan.claw_id)
            self._store.content.hold(pack)
            self._store.proposals.add(record, plan.requests, key)
            evidence.note_submission(self._store, record, caller)
            if goes_unasked:
                self._decisions.approve_by_default(record)
        return record

    def _require_room(self, claw_id: str) -> None:
        most = self._settings.current.limits.pending_per_claw
        if self._store.proposals.has_pending(claw_id, most):
            raise OverLimit(f"this Claw has reached the limit of {most:,} pending proposals")

    def _examine(
        self, caller: Caller, plan: ValidPlan, proposal_id: str, undoes: str | None = None, *, queued: bool = False
    ) -> tuple[Record, Briefing]:
        proposer = _proposer(caller, plan)
        trusted = caller.proposer == "person" and plan.draft is not None
        with self._logging_refusals(caller, plan):
            simulation = self._checker.begin(plan.claw_id, proposer, proposal_id, None, caller)
            simulate(simulation, enumerate(plan.requests))
            if plan.expect and not simulation.forbidden:
                require_as_expected(plan.expect, simulation.judge)
            if plan.check:
                plan.check(simulation)
            simulation.raise_problems()
        mark_dangling(simulation)
        if queued:
            self._checker.latest.keep(proposal_id, (), simulation)
        name = quoting.claw_name(plan.claw_id, self._checker.rules(plan.claw_id, proposer).name)
        if undoes:
            name = self._store.proposals.record(undoes).body.name
        elif trusted:
            name = what_ran(name, plan.draft)
        briefing = brief(
            Subject(
                name, proposer, undoes, self._settings.current.audit, plan.draft, story=plan.story, trusted=trusted
            ),
            plan.requests,
            simulation.effects,
        )
        labels, effects = list(map(Label.of, plan.requests)), list(simulation.effects.values())
        header = Header(
            id=proposal_id,
            claw_id=plan.claw_id,
            operation_type=plan.operation_type,
            state="pending",
            verdict=None,
            reason=None,
            digest="",  # the store makes it of what it holds
            reversible=not briefing["irreversible_prompt"],
            operation_count=len(labels),
            created_at=timestamp(),
            confined=proposer == "confined",
            undoes=undoes,
            decided_at=None,
            user_phrase=None,
            approver_uid=None,
            approver_pid=None,
            path=main_path(plan.requests, effects),
        )
        if proposer == "person":
            header["by_person"] = True
        body = Body(
            proposer,
            name,
            summarise(briefing, plan.requests),
            labels,
            effects,
            plan.description,
            plan.draft,
            story=plan.story,
            trusted=trusted,
        )
        return Record(header, body, Outcome(["pending"] * len(labels))), briefing

    @contextmanager
    def _logging_refusals(self, caller: Caller, plan: ValidPlan) -> Iterator[None]:
        try:
            yield
        except NotPermitted as refusal:
            about = {"claw_id": plan.claw_id, "operation_type": plan.operation_type, **_peer(caller)}
            with self._store.change(needs_log=False):
                self._store.audit.add("refusal", **about, message=refusal.message, problems=refusal.problems[:20])
            raise


def keyed(key: str | None, sent: object) -> Key | None:
    return (
        None if key is None else Key(key, hashlib.sha256(json_steps.encode(sent, sort_keys=True).encode()).hexdigest())
    )


def _proposer(caller: Caller, plan: ValidPlan) -> Proposer:
    """A plan is the Claw's on whichever socket it arrives. Only what Sentinel writes can be a person's.

    `sentinel try` sends a draft's plan on the approver's socket, on behalf of the command that it has confined.
    """
    if caller.proposer != "person" or plan.story is not None:
        return caller.proposer
    return "claw" if plan.draft is None else "confined"


def _peer(caller: Caller) -> dict[str, Any]:
    return {"uid": caller.uid, "pid": caller.pid, "confined": caller.proposer == "confined"}


def _only_makes_new_things(body: Body) -> bool:
    return not any(label.by_claw or label.irreversible for label in body.labels) and all(
        DEFINITIONS[effect.verb].undone_by == "delete"
        and effect.link_text is None
        and effect.kind != "link"
        and not effect.replaces
        for effect in body.effects
    )
