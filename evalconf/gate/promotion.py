"""Running the gate on a snapshot, and making it live if it passes."""

from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import get_args

from msgspec import Struct
from msgspec.structs import replace

from evalconf.core.environment import in_ci, parse_time
from evalconf.core.errors import EvalconfError, InputError, StateError
from evalconf.core.files import shown_path
from evalconf.core.git import GIT_PREFIX
from evalconf.core.hashing import digest
from evalconf.core.secrets import secret_replacer
from evalconf.gate.changes import list_changes
from evalconf.gate.collection import (
    OpenCollection,
    Progress,
    current_switch,
    make_decision_event,
    names_snapshot,
    no_progress,
    open_collection,
    switch_snapshot,
)
from evalconf.gate.notices import mark_tested
from evalconf.gate.report import Basis, Ending, GateReport, Promotion, StageName, summarise
from evalconf.gate.retrieval import check_retrieval
from evalconf.gate.sanity import check_sanity
from evalconf.gate.snapshots import (
    find_emptied,
    ingest,
    ingest_commit,
    list_reader_notes,
    newly_textless,
    read_latest_warnings,
    unread_notes,
)
from evalconf.gate.suites import (
    GateInputs,
    drop_blind_suites,
    load_gate_inputs,
    require_suites_current,
)
from evalconf.project.decisions import Decision
from evalconf.project.loading import Project
from evalconf.project.lock import require_current
from evalconf.project.pins import pin_policy
from evalconf.project.settings import GatePolicy
from evalconf.runs.backends.base import LostRaceError
from evalconf.store.snapshots import FIXTURE_PREFIX, Action, Event, Snapshot, Switch

_PIN_CHANGES = {
    "eval_set": "the eval set has changed",
    "policy": "the gate's policy has changed",
    "suites": "the gate's suites have changed, or their targets, checks or judges",
}


class PromoteOptions(Struct, frozen=True):
    """How to run the gate.

    `expect_active` is an id, or `none`. `by` is who the history names. `against` is a git ref,
    whose docs stand in for the live ones: nothing is switched then.
    """

    dry_run: bool = False
    initial: bool = False
    expect_active: str | None = None
    waive: Collection[StageName] = ()
    reason: str = ""
    by: str | None = None
    against: str | None = None

    def __post_init__(self) -> None:
        if unknown := set(self.waive) - set(stages := get_args(StageName)):
            raise InputError(f"'{min(unknown)}' is not a stage; choose from {', '.join(stages)}")
        if self.waive and not self.reason.strip():
            raise InputError(
                "a waiver needs a reason", hint="add --reason 'why this is deliberate'"
            )
        _check_expectation(self.expect_active)
        if self.against is not None and not self.against.startswith(GIT_PREFIX):
            hint = f"write it as {GIT_PREFIX}{self.against or 'main'}"
            raise InputError(f"--against takes a git ref, and not '{self.against}'", hint=hint)
        if self.against and self.expect_active:
            raise InputError("--against switches nothing, so it takes no --expect-active")


def promote(
    project: Project,
    name: str | None,
    snapshot: str | None = None,
    options: PromoteOptions | None = None,
    progress: Progress = no_progress,
) -> Promotion:
    """Gate a snapshot, by default the sources as they are now. Being blocked is no exception."""
    options = options or PromoteOptions()
    with open_collection(project, name, options.by) as collection:
        if snapshot is not None:
            collection.find(snapshot)
        loaded = load_gate_inputs(project, collection.name)
        inputs = drop_blind_suites(project, collection.name, loaded)
        require_current(project, "collections", collection.name)
        require_suites_current(project, loaded.suites)
        if options.against:
            live = Switch(0, ingest_commit(collection, options.against, progress), "outside")
        else:
            live = _find_live(collection, options)
        if snapshot is None:
            snapshot = ingest(collection, progress).snapshot.id
            if not options.against:
                live = _find_live(collection, options)  # it may have changed during a long ingest
        candidate = _find_candidate(collection, snapshot)
        if candidate.id != live.snapshot:
            return _run_gate(collection, candidate, live, inputs, options, progress)
        same = report_already_live(collection, candidate.id)
        if options.against:
            return replace(same, status=candidate.status, verdict="passed", against=options.against)
        return same


def _run_gate(
    collection: OpenCollection,
    candidate: Snapshot,
    live: Switch,
    inputs: GateInputs,
    options: PromoteOptions,
    progress: Progress,
) -> Promotion:
    basis = read_basis(collection, live, inputs)
    approval, notices = find_approval(collection, candidate, basis)
    if approval and approval.waiver:
        waive = {*options.waive, *approval.waiver.stages}
        options = replace(options, waive=waive, reason=options.reason or approval.waiver.reason)
    waiting = None if options.against else _waiting_under_waiver(collection, candidate.id, basis)
    if waiting and not set(waiting.waived) <= set(options.waive):
        return Promotion(
            collection=collection.name,
            snapshot=candidate.id,
            status=candidate.status,
            verdict="waived" if options.dry_run else "awaiting_approval",
            report=waiting,
            notices=notices,
        )
    try:
        report = _run_stages(collection, candidate.id, basis, inputs, options, progress)
    except EvalconfError as error:
        failed = collection.event("error", candidate.id, live.snapshot, error.cause)
        collection.history.append([failed])
        raise
    if approval and (unseen := [one for one in report.waived if one not in waived_by(approval)]):
        notices = [f"the approval by {approval.by} does not hold: it waived no {unseen[0]} stage"]
        approval = None
    promotion = _conclude(collection, report, live, options, approval if report.passed else None)
    return replace(promotion, notices=[*promotion.notices, *notices])


def read_basis(collection: OpenCollection, live: Switch, inputs: GateInputs) -> Basis:
    """All that a gate result would rest on if the gate ran now."""
    policy = digest(pin_policy(collection.project, collection.name))
    return Basis(
        active=live.snapshot,
        counter=live.counter,
        eval_set=inputs.eval_set.digest,
        policy=policy,
        suites=inputs.suites_digest,
    )


def report_already_live(collection: OpenCollection, snapshot: str) -> Promotion:
    """The result for a snapshot that needs no gate, since it is the live one."""
    unread = unread_notes(collection.snapshots, snapshot)
    return Promotion(
        collection=collection.name,
        snapshot=snapshot,
        status="active",
        verdict="already_active",
        report=None,
        notices=unread,
    )


def go_live(
    collection: OpenCollection, report: GateReport, live: Switch, events: Sequence[Event]
) -> Promotion:
    """Switch to a snapshot that is through the gate. The caller has the turn to switch."""
    try:
        switch_snapshot(collection, report.candidate, "promotion", live, events)
    except StateError as error:
        is_live = collection.snapshots.live().snapshot == report.candidate
        if isinstance(error, LostRaceError) and is_live:
            return report_already_live(collection, report.candidate)
        collection.history.append([_gate_event(collection, "stale", report, error.cause)])
        raise
    return Promotion(
        collection=collection.name,
        snapshot=report.candidate,
        status="active",
        verdict="promoted",
        report=report,
    )


def _check_expectation(expected: str | None) -> None:
    if expected is not None and not expected.strip():
        raise InputError(
            "the id of the expected active snapshot is empty",
            hint="check the variable that should hold it; `none` expects that nothing is live",
        )


def require_expected(collection: OpenCollection, live: Switch, expected: str | None) -> None:
    """Refuse a decision that was made while another snapshot was live."""
    _check_expectation(expected)
    if expected and not names_snapshot(expected.strip(), live.snapshot or "none"):
        raise StateError(
            f"the live snapshot of '{collection.name}' is {live.snapshot or 'none'}, "
            f"but {expected.strip()} was expected",
            hint=f"see what happened with `evalconf history {collection.name}`",
            code="UNEXPECTED_ACTIVE_SNAPSHOT",
        )


def _find_live(collection: OpenCollection, options: PromoteOptions) -> Switch:
    live = current_switch(collection)
    require_expected(collection, live, options.expect_active)
    if live.snapshot is None and in_ci() and not options.initial:
        keep = (
            "check that the backend is the right one"
            if collection.settings.backend
            else f"keep the store ({shown_path(collection.project.home)}) between jobs: point "
            "EVALCONF_HOME at a lasting volume, or save and restore that folder"
        )
        raise StateError(
            f"'{collection.name}' has no live snapshot to compare with, and in CI that is more "
            "often a lost store than a first release",
            hint=f"{keep}. For a real first release, pass --initial",
            code="NO_ACTIVE_SNAPSHOT",
        )
    return live


def _find_candidate(collection: OpenCollection, wanted: str) -> Snapshot:
    candidate = collection.find(wanted)
    if candidate.id.startswith(FIXTURE_PREFIX):
        raise InputError(
            f"{candidate.id} is the index of a fixture, and never goes live",
            hint=f"`evalconf snapshot list {collection.name}` shows the snapshots",
        )
    rejection = collection.decisions().rejections().get(candidate.id)
    if rejection or candidate.status == "rejected":
        cause = f"snapshot {candidate.id} was rejected"
        if rejection:
            cause += f" by {rejection.by}" + (f": {rejection.reason}" if rejection.reason else "")
        drop = f"evalconf snapshot drop {collection.name} --snapshot {candidate.id}"
        hint = f"change the docs; to give the same content another chance, run `{drop}`"
        if candidate.status == "active":
            hint = f"it is live already; `evalconf rollback {collection.name}` goes back"
        raise StateError(cause, hint=hint, code="SNAPSHOT_REJECTED")
    return candidate if candidate.status == "active" else collection.with_content(candidate.id)


def _waiting_under_waiver(
    collection: OpenCollection, candidate: str, basis: Basis
) -> GateReport | None:
    """A result that waits for approval, while all that it rests on holds.

    Gating it again without the waiver would block it, and so undo what a person decided.
    """
    for event in collection.history.gate_results(candidate):
        report = GateReport.from_stored(event.report or "")
        if not report.against and (event.action != "dry_run" or not report.passed):
            is_waiting = event.action == "awaiting_approval" and bool(report.waived)
            return report if is_waiting and report.basis == basis else None
    return None


def _run_stages(
    collection: OpenCollection,
    candidate: str,
    basis: Basis,
    inputs: GateInputs,
    options: PromoteOptions,
    progress: Progress,
) -> GateReport:
    snapshots = collection.snapshots
    active = snapshots.get(basis.active) if basis.active else None
    sources, skipped = read_latest_warnings(snapshots, candidate)
    sanity = check_sanity(
        collection.settings.gate,
        sources,
        active,
        snapshots.figures(active.id) if active else [],
        textless=newly_textless(snapshots, active.id, candidate) if active else [],
        emptied=find_emptied(snapshots, active.id, candidate) if active else [],
        notes=(list_reader_notes(snapshots, active.id, candidate) if active else []) + skipped,
        is_waived="sanity" in options.waive,
    )
    changes = None
    if active and active.chunk_count is not None:
        progress("listing what changed")
        changes = list_changes(snapshots, active, collection.find(candidate))
    evaluation, answers, sides = None, None, (candidate, basis.active)
    if sanity.outcome != "fail":
        progress(f"indexing {sanity.chunks_after:,} chunks")
        if options.against and basis.active:
            collection.backend.index(basis.active)
        collection.backend.index(candidate)
        is_waived = "eval" in options.waive
        questions = inputs.eval_set.questions
        evaluation = check_retrieval(collection, questions, *sides, progress, is_waived=is_waived)
    if inputs.suites and evaluation and evaluation.outcome != "fail":
        from evalconf.gate.answers import check_answers

        is_waived = "suite" in options.waive
        answers, notices = check_answers(
            collection, inputs.suites, *sides, progress, is_waived=is_waived
        )
        pages = {one.name for side in sides if side for one in snapshots.figures(side)}
        changes = changes and mark_tested(changes, notices, pages)
    was_waived = any(stage and stage.outcome == "waived" for stage in (sanity, evaluation, answers))
    return GateReport(
        candidate=candidate,
        basis=basis,
        sanity=sanity,
        evaluation=evaluation,
        waiver=secret_replacer()(options.reason.strip()) if was_waived else None,
        answers=answers,
        not_run=inputs.not_run,
        changes=changes,
        against=options.against,
    )


def _conclude(
    collection: OpenCollection,
    report: GateReport,
    live: Switch,
    options: PromoteOptions,
    approval: Decision | None,
) -> Promotion:
    """Record the gate's result, and switch if nothing stands in the way."""
    reason = "" if report.waiver else options.reason.strip()
    why = f"{reason}; {report.summary}" if reason else report.summary
    if report.against:
        why += f" (against {report.against})"
    waivers = [
        collection.event(
            "waived",
            report.candidate,
            live.snapshot,
            f"{stage}: {report.waiver} [{summarise(report.stages[stage].reasons)}]",
        )
        for stage in report.waived
    ]
    must_wait = not approval and needs_approval(collection.settings.gate, report)
    verdict: Ending
    with collection.turn_to_switch():
        if report.passed and must_wait and not options.dry_run:
            verdict = "awaiting_approval"
            events = [*waivers, _gate_event(collection, "awaiting_approval", report, why)]
        elif options.dry_run or options.against:
            verdict = "blocked" if not report.passed else "waived" if report.waived else "passed"
            events = [_gate_event(collection, "dry_run", report, f"{verdict}: {why}")]
        elif not report.passed:
            verdict, events = "blocked", [_gate_event(collection, "blocked", report, why)]
        else:
            approved = [make_decision_event(approval, live.snapshot)] if approval else []
            events = [*waivers, *approved, _gate_event(collection, "promoted", report, why)]
            return replace(go_live(collection, report, live, events), approval=approval)
        collection.history.append(events)
        status = collection.find(report.candidate).status
    return Promotion(
        collection=collection.name,
        snapshot=report.candidate,
        status=status,
        verdict=verdict,
        report=report,
        against=options.against,
        approval=approval,
        is_dry_run=options.dry_run,
    )


def _gate_event(collection: OpenCollection, action: Action, report: GateReport, why: str) -> Event:
    event = collection.event(action, report.candidate, report.basis.active, why)
    return replace(event, report=report.encode())


def needs_approval(policy: GatePolicy, report: GateReport) -> bool:
    """Whether a person must decide. Changes that could not be listed are untested too."""
    if policy.approval == "required":
        return True
    if policy.untested != "approval" or report.basis.active is None:
        return False
    return report.changes is None or report.changes.untested_facts > 0


def list_moves(compared_with: str | None, pins: dict[str, str], now: Basis) -> list[str]:
    """Say how things differ from what an earlier gate result rested on."""
    moves = []
    if compared_with != now.active:
        live = now.active or "nothing"
        moves.append(f"it was compared with {compared_with or 'nothing'}, but {live} is live")
    return moves + [text for pin, text in _PIN_CHANGES.items() if pins.get(pin) != now.pins[pin]]


def find_approval(
    collection: OpenCollection, snapshot: Snapshot, basis: Basis
) -> tuple[Decision | None, list[str]]:
    """The newest approval of this very comparison. If none holds, a warning says why."""
    warnings = []
    for approval in collection.decisions().approvals(snapshot.id):
        moves = list_moves(approval.against, approval.pins, basis)
        if not moves and _is_used_up(collection, snapshot, approval):
            moves = ["these docs have been live since, and were replaced"]
        if not moves:
            return approval, []
        warnings.append(f"the approval by {approval.by} does not hold: {'; '.join(moves)}")
    return None, warnings[:1]


def waived_by(approval: Decision | None) -> Sequence[str]:
    """The stages that an approval lets fail."""
    return approval.waiver.stages if approval and approval.waiver else ()


def _is_used_up(collection: OpenCollection, snapshot: Snapshot, approval: Decision) -> bool:
    """An approval releases once, so that the next release does not undo a rollback."""
    events = [event for event in collection.history.events() if event.snapshot == snapshot.id]
    if not any(event.action == "promoted" for event in events):
        return snapshot.status == "retired"  # another machine released it, at an unknown time
    return any(
        (later.action, earlier.action) == ("promoted", "approved")
        and parse_time(earlier.at) >= parse_time(approval.at)
        for later, earlier in pairwise(events)
    )
