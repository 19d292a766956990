"""Handing a draft in as a proposal."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache, partial
from typing import Any, NamedTuple, cast

from sentinel.merge.entries import is_within
from sentinel.protocol.errors import Conflict, InvalidParams, NotPermitted, SentinelError, UnknownProposal, WrongState
from sentinel.protocol.locations import Locations
from sentinel.protocol.messages import Confinement, Proposal
from sentinel.protocol.plan import DraftReport, Loss, Plan
from sentinel.protocol.text import show_path
from sentinel_client.drafts import advancing, files, outcomes
from sentinel_client.drafts.base import Base
from sentinel_client.drafts.comparison import Comparison, compare
from sentinel_client.drafts.landing import Landing
from sentinel_client.drafts.store import Answered, Damaged, Draft, sweep
from sentinel_client.sandbox import control
from sentinel_client.sandbox.claw_home import ClawHome
from sentinel_client.sandbox.removing import remove_tree
from sentinel_client.sdk import blocking, flows
from sentinel_client.sdk.wire import DaemonUnavailable

_MOST_ATTEMPTS, _MOST_OWN = 8, 1_000
_LARGE_PLAN = 1_000  # operations

# Gets a plan, a hash of each change, and work that can be done while the daemon examines the plan.
Send = Callable[[Plan, list[str], Callable[[], object]], Proposal | None]


class Findings(NamedTuple):
    changes: int
    report: DraftReport
    leaves_work_out: bool  # other than by the person's choice
    remarks: list[str]
    is_narrowed: bool = False  # by --without
    proposal: Proposal | None = None

    @property
    def nothing(self) -> bool:
        return not (self.changes or self.leaves_work_out)


def confine(places: Locations, claw_id: str, folders: Iterable[str] = ()) -> Confinement:
    """Ask the gate whether the Claw may propose at all, and in these folders."""
    answer: Confinement = blocking.call(places.approver_socket, "claw.confine", claw_id=claw_id, folders=list(folders))
    return answer


def kept(places: Locations) -> list[Draft]:
    """Discard the drafts that have landed whole, and return the others."""
    sweep(places)
    return [draft for draft in Draft.all(places) if not outcomes.tidy(draft)]


@contextmanager
def compared(draft: Draft, *, force: bool = False) -> Iterator[Landing]:
    """Catch up, if the daemon is there, and merge a draft without proposing it. The caller holds the draft's turn.

    This also records the base of what the last command changed, before you can change it.
    """
    while True:
        with suppress(DaemonUnavailable):
            outcomes.take_in(draft)
        with suppress(Answered), compare(draft) as comparison:
            landing = Landing(comparison, force=force)
            with suppress(DaemonUnavailable):
                draft.require_unanswered()
            yield landing
            return


def take_stock(draft: Draft) -> Findings:
    with compared(draft) as landing:
        return findings_of(draft, landing)


def still_whole(draft: Draft) -> Findings | None:
    """Return the waiting proposal if it still holds all that the draft changes. The draft has ended."""
    with compared(draft) as landing:
        if not (draft.record.proposal and landing.count) or set(landing.hashes()) != set(draft.record.offered):
            return None
        findings = findings_of(draft, landing)
    draft.record.proposed_whole = landing.is_whole
    draft.save()
    draft.make_durable()
    return findings._replace(
        proposal=blocking.call(draft.places.approver_socket, "proposal.get", id=draft.record.proposal)
    )


def findings_of(draft: Draft, landing: Landing) -> Findings:
    report = landing.report()
    if draft.is_running():
        report["claws_own"] = claws_own(draft)
        with suppress(control.NotRunning):
            report["network"] = outcomes.joined(draft.record.network, control.network_report(draft.folder))
    return Findings(landing.count, report, landing.leaves_work_out, [*landing.remarks], landing.is_narrowed)


def claws_own(draft: Draft) -> list[str]:
    """Where the draft's commands have written for their Claw only."""
    record = draft.record
    if not record.lasting:
        return []
    written = ClawHome(draft.places, record.claw_id).places_written(record.ran_ns, draft.folder)
    return sorted({*record.claws_own, *written})[:_MOST_OWN]


def propose(
    draft: Draft, *, despite_conflicts: bool = False, without: Collection[str] = (), only_if_new: bool = False
) -> Findings:
    """Submit the draft's changes. The caller holds the draft's turn.

    With `only_if_new`, nothing is submitted if the last proposal offered all of these changes.
    """
    record = draft.record

    def submit(plan: Plan, hashes: list[str], meanwhile: Callable[[], object]) -> Proposal | None:
        if only_if_new and set(hashes).issubset(record.offered):
            return None
        proposal = blocking.run(draft.places.approver_socket, flows.submit(plan, None), on_plan_sent=meanwhile)
        record.offered = hashes
        return proposal

    findings, landing, later = _offer(draft, submit, despite_conflicts, without, note=True)
    if findings.proposal:
        draft.write("landing", {"proposal": findings.proposal["id"], **later})
        landing.repositories.submitted(landing.git, findings.proposal["id"])
        record.proposals.append(findings.proposal["id"])
        record.proposal, record.proposed_whole = findings.proposal["id"], landing.is_whole
        Base.note_proposal(draft)
        draft.save()
    return findings


def preview(draft: Draft) -> tuple[Findings, str]:
    """Return the findings, and the briefing that a proposal would have. The caller holds the draft's turn."""
    summaries = [""]

    def ask(plan: Plan, *_: object) -> None:
        summaries.append(blocking.call(draft.places.approver_socket, "proposal.preview", plan=plan)["summary"])

    return _offer(draft, ask, False, (), note=False)[0], summaries[-1]


def _offer(
    draft: Draft, send: Send, force: bool, without: Collection[str], *, note: bool
) -> tuple[Findings, Landing, dict[str, Any]]:
    """Make the plan and send it. What the daemon refuses is left out and named, and the rest is sent again."""
    most, refused = confine(draft.places, draft.record.claw_id)["most_operations"], dict[str, Loss]()
    for _ in range(_MOST_ATTEMPTS):
        with ExitStack() as comparing:
            comparison = comparing.enter_context(compare(draft, most))
            landing = Landing(comparison, force=force, without=without, refused=refused)
            if landing.unmatched:
                raise InvalidParams(f"--without {show_path(landing.unmatched[0])}: the draft changes nothing there")
            if not landing.count:
                return findings_of(draft, landing), landing, {}
            targets = landing.targets()
            hashes = landing.hashes() if draft.record.lasting else []  # only an agent asks for what is new
            # The rest of the comparison can run beside the daemon's work, if the draft's files stay as they are.
            # With a small plan that would only delay the moment at which the draft learns of its proposal.
            finish = cache(partial(_finish_comparing, comparing, comparison, landing, note))
            if not comparison.is_steady or landing.count < _LARGE_PLAN:
                finish()
            findings, expected = findings_of(draft, landing), landing.expected()
            plan = Plan(claw_id=draft.record.claw_id, operation_type="try", targets=cast(Any, targets))
            plan["draft"], plan["expect"] = findings.report, expected
            try:
                return findings._replace(proposal=send(plan, hashes, finish)), landing, finish()
            except (Conflict, NotPermitted, InvalidParams) as error:
                if all(map(_is_as_expected, expected)):
                    refused |= _to_leave_out(draft, landing, error, refused)
            finally:
                remove_tree(draft.folder / "outbox")
    raise Conflict("files that the draft changes keep changing outside it; stop what writes to them")


def _finish_comparing(comparing: ExitStack, comparison: Comparison, landing: Landing, note: bool) -> dict[str, Any]:
    """Save the base. With `note`, returns how the base is to advance once the outcome is known."""
    with comparing:
        if not note:
            return {}
        rows, _ids = advancing.rows_of(comparison, landing.merge, "drafted", landing.actions.numbers)
        advancing.advance_at_once(comparison.base, rows)
        return {"rows": rows, "trace": comparison.trace}


def _is_as_expected(expected: tuple[str, int, int]) -> bool:
    info = files.look_at(expected[0])
    return expected[1:] == ((info.st_ino, info.st_ctime_ns) if info else (0, 0))


def _to_leave_out(draft: Draft, landing: Landing, error: SentinelError, already: Collection[str]) -> dict[str, Loss]:
    """Return the paths of the refused targets.

    Raises the error if leaving them out cannot help, or if the gate has refused a change in the current folder.
    """
    paths = [landing.path_of(problem["index"]) for problem in error.problems]
    is_gate = isinstance(error, NotPermitted)
    if set(paths) <= set(already) or (is_gate and any(is_within(path, draft.record.cwd) for path in paths)):
        raise error
    return dict.fromkeys(paths, "refused" if is_gate else "unreachable")


def withdraw(draft: Draft) -> bool:
    """Withdraw the draft's proposal. Returns False if it has been answered. The caller holds the draft's turn."""
    with suppress(WrongState, UnknownProposal):
        blocking.call(draft.places.approver_socket, "proposal.withdraw", id=draft.record.proposal)
        outcomes.catch_up(draft)
        return True
    return False


def withdraw_all(draft: Draft) -> None:
    """Withdraw a draft's proposal before a discard. If the record is damaged, the summary may still name it."""
    try:
        draft.load()
        proposal_ids = [draft.record.proposal] if draft.record.proposal else []
    except Damaged:
        proposal_ids = []
        with suppress(Damaged, KeyError, TypeError):
            proposal_ids = draft.read("summary")["proposals"][-1:]
    for proposal_id in proposal_ids:
        with suppress(WrongState, UnknownProposal):
            blocking.call(draft.places.approver_socket, "proposal.withdraw", id=proposal_id)
