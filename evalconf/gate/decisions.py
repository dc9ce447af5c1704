"""What people decide of a snapshot, to approve, reject or roll back, and what they see first."""

from collections.abc import Sequence
from heapq import merge
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalconf.core.environment import parse_time
from evalconf.core.errors import EvalconfError, IncompleteError, InputError, StateError, notify
from evalconf.gate.collection import (
    OpenCollection,
    current_switch,
    make_decision_event,
    open_collection,
    reconcile,
    switch_snapshot,
)
from evalconf.gate.promotion import (
    go_live,
    list_moves,
    read_basis,
    report_already_live,
    require_expected,
)
from evalconf.gate.report import GateReport, Promotion, StateChange, reword_reason
from evalconf.gate.suites import load_gate_inputs, require_suites_current
from evalconf.project.decisions import Decision, Waiver
from evalconf.project.loading import Project
from evalconf.project.lock import require_current
from evalconf.runs.backends.base import BackendError
from evalconf.store.snapshots import Event, Snapshot, Switch

_GATE_RESULTS = {
    "promoted",
    "blocked",
    "awaiting_approval",
    "stale",
    "error",
    "approved",
    "rejected",
    "dropped",
}


def approve(
    project: Project,
    name: str | None,
    wanted: str | None,
    reason: str = "",
    by: str | None = None,
    expect_active: str | None = None,
) -> Promotion:
    """Approve a snapshot, by default the one that waits, if its gate result still holds.

    It goes live at once, unless it was compared with a git ref. Then the committed line is all.
    """
    with open_collection(project, name, by) as collection, collection.turn_to_switch():
        live = reconcile(collection)
        snapshot = _find_waiting(collection, live) if wanted is None else collection.find(wanted)
        if snapshot.status == "active" and not _was_gated_against_git(collection, snapshot.id):
            return report_already_live(collection, snapshot.id)
        if not _was_gated_against_git(collection, snapshot.id):
            require_expected(collection, live, expect_active)
        try:
            report = _find_approvable(collection, snapshot, live)
        except EvalconfError as error:
            if error.code == "STALE":
                refused = collection.event("stale", snapshot.id, live.snapshot, error.cause)
                collection.history.append([refused])
            raise
        approval = replace(
            collection.new_decision("approved", snapshot.id, reason),
            against=report.basis.active,
            pins=report.basis.pins,
            waiver=Waiver(report.waived, report.waiver) if report.waiver else None,
        )
        if not report.against:
            return _release(collection, report, live, approval)
        collection.decisions().append(approval)
        collection.history.append([make_decision_event(approval, report.basis.active)])
        return Promotion(
            collection=collection.name,
            snapshot=snapshot.id,
            status=snapshot.status,
            verdict="approved",
            report=report,
            against=report.against,
            approval=approval,
        )


def _release(
    collection: OpenCollection, report: GateReport, live: Switch, approval: Decision
) -> Promotion:
    collection.backend.index(report.candidate)
    events = [
        make_decision_event(approval, live.snapshot),
        collection.event("promoted", report.candidate, live.snapshot, report.summary),
    ]
    # The line comes first, so that after a crash no docs are live without it.
    try:
        collection.decisions().append(approval)
    except IncompleteError as error:  # a server may have the project read-only
        notify(f"only this store will have the approval: {error.cause}")
    return replace(go_live(collection, report, live, events), approval=approval)


def _was_gated_against_git(collection: OpenCollection, snapshot: str) -> bool:
    last = next(iter(collection.history.gate_results(snapshot)), None)
    return bool(last and GateReport.from_stored(last.report or "").against)


def _find_waiting(collection: OpenCollection, live: Switch) -> Snapshot:
    """The snapshot that was just compared with a git ref, or else the only one that waits."""
    events = collection.history.events()
    last = next((one for one in events if one.action in {*_GATE_RESULTS, "dry_run"}), None)
    if last and last.snapshot and _was_gated_against_git(collection, last.snapshot):
        return collection.find(last.snapshot)
    waiting = _list_waiting(collection.all(), events)
    if len(waiting) > 1:
        waiting = [one for one in waiting if not _find_obstacle(collection, one, live)] or waiting
    if len(waiting) == 1:
        return waiting[0]
    if waiting:
        raise InputError(
            f"{len(waiting)} snapshots wait for approval: {', '.join(one.id for one in waiting)}",
            hint=f"name one, as in `--snapshot {waiting[0].id}`",
        )
    against = "" if live.snapshot else " --against git:main"
    raise StateError(
        f"no snapshot of '{collection.name}' waits for approval on this machine",
        hint=f"run `evalconf promote {collection.name} --snapshot{against}` to see what changed",
        code="NOT_AWAITING_APPROVAL",
    )


def _list_waiting(snapshots: Sequence[Snapshot], events: Sequence[Event]) -> list[Snapshot]:
    last = {one.snapshot: one.action for one in reversed(events) if one.action in _GATE_RESULTS}
    return [
        one
        for one in snapshots
        if last.get(one.id) == "awaiting_approval" and one.status != "rejected"
    ]


def _find_obstacle(collection: OpenCollection, snapshot: Snapshot, live: Switch) -> str | None:
    try:
        _find_approvable(collection, snapshot, live)
    except EvalconfError as error:
        return error.cause
    return None


def _find_approvable(collection: OpenCollection, snapshot: Snapshot, live: Switch) -> GateReport:
    """The gate result that waits for approval. The error says why there is none."""
    again = f"evalconf promote {collection.name} --snapshot {snapshot.id}"

    def refusal(cause: str, code: str = "NOT_AWAITING_APPROVAL") -> StateError:
        return StateError(f"snapshot {snapshot.id} {cause}", hint=f"run `{again}`", code=code)

    is_for_others = _was_gated_against_git(collection, snapshot.id)
    if snapshot.status == "rejected" or (snapshot.status == "active" and not is_for_others):
        state = "was rejected" if snapshot.status == "rejected" else "is live"
        raise StateError(f"snapshot {snapshot.id} {state}", code="NOT_AWAITING_APPROVAL")
    if not (events := list(collection.history.gate_results(snapshot.id))):
        raise refusal("has not been through the gate")
    for event in events:
        report = GateReport.from_stored(event.report or "")
        if report.against:
            again += f" --against {report.against}"
        if not report.passed:
            raise refusal(f"was blocked by the gate: {reword_reason(report.summary)}")
        if report.against or event.action != "dry_run":
            break
    else:
        raise refusal("has been through the gate only in a dry run, which cannot be approved")
    if report.against:
        live = Switch(0, report.basis.active, "outside")
    elif event.action != "awaiting_approval":
        raise refusal("does not wait for approval")
    inputs = load_gate_inputs(collection.project, collection.name)
    then, now = report.basis, read_basis(collection, live, inputs)
    moves = list_moves(then.active, then.pins, now)
    if then.active == now.active and then.counter != now.counter:
        moves.insert(0, "another snapshot has been live since")
    if moves:
        raise refusal(f"has a stale gate result: {'; '.join(moves)}", code="STALE")
    require_current(collection.project, "collections", collection.name)
    require_suites_current(collection.project, inputs.suites)
    return report


def reject(
    project: Project, name: str | None, wanted: str | None, reason: str = "", by: str | None = None
) -> StateChange:
    """Keep this content from going live, by promotion or by rollback, on any machine."""
    with open_collection(project, name, by) as collection, collection.turn_to_switch():
        live = reconcile(collection)
        snapshot = _find_waiting(collection, live) if wanted is None else collection.find(wanted)
        if snapshot.status == "active":
            raise StateError(
                f"snapshot {snapshot.id} is live, so it cannot be rejected",
                hint=f"run `evalconf rollback {collection.name}` first",
            )
        rejection = collection.new_decision("rejected", snapshot.id, reason)
        # The line comes first, so that after a crash no clone releases what is rejected here.
        try:
            if snapshot.id not in (decisions := collection.decisions()).rejections():
                decisions.append(rejection)
        finally:  # in the store too, where neither a checkout nor a read-only project can undo it
            if snapshot.status != "rejected":
                with collection.store.transaction():
                    collection.snapshots.reject(snapshot.id)
                    collection.history.append([make_decision_event(rejection, live.snapshot)])
        return StateChange(snapshot.id, "rejected", live.snapshot)


def rollback(
    project: Project,
    name: str | None,
    to: str | None = None,
    reason: str = "",
    by: str | None = None,
    expect_active: str | None = None,
) -> StateChange:
    """Go back to a snapshot that was once active. It needs no gate, eval set or lock."""
    with open_collection(project, name, by) as collection, collection.turn_to_switch():
        live = reconcile(collection)
        require_expected(collection, live, expect_active)
        target = _find_rollback_target(collection) if to is None else collection.find(to)
        collection.require_active(live.snapshot or (target.id if target else None))
        if target is None:
            raise StateError(
                f"there is no snapshot from before {live.snapshot} to go back to",
                hint=f"`evalconf snapshot list {collection.name}` shows the retired ones, for --to",
                code="NOTHING_TO_ROLL_BACK",
            )
        if target.status in ("draft", "rejected"):
            cause = "was never active" if target.status == "draft" else "was rejected"
            raise StateError(
                f"cannot roll back to snapshot {target.id}: it {cause}",
                hint="name a snapshot that was live before: only those go back without the gate",
                code="NOT_RETIRED",
            )
        if target.status == "retired":
            collection.backend.index(target.id)
            event = collection.event("rolled_back", target.id, live.snapshot, reason.strip())
            switch_snapshot(collection, target.id, "rollback", live, [event])
        return StateChange(target.id, "active", live.snapshot)


def _find_rollback_target(collection: OpenCollection) -> Snapshot | None:
    """The latest snapshot before the live one that has been neither rejected nor dropped."""
    for earlier in reversed(_trace_lineage(collection.snapshots.switches())):
        found = collection.get(earlier) or collection.adopt(earlier)
        if found and found.status == "retired":
            return found
    return None


def _trace_lineage(switches: Sequence[Switch]) -> list[str]:
    """The snapshots that led to the live one. A rollback undoes what came after its target."""
    line: list[str] = []
    for switch in switches:
        snapshot = switch.snapshot
        if switch.kind == "rollback" and snapshot in line:
            while line[-1] != snapshot:
                line.pop()
        elif snapshot:
            line.append(snapshot)
    return line


class Overview(Struct, frozen=True):
    """A collection's snapshots and history, each with the newest first.

    With `unreachable`, all is as the store last saw it.
    """

    collection: str
    snapshots: list[Snapshot]
    history: list[Event]
    awaiting_approval: list[str]
    rollback_target: str | None
    unreachable: str | None

    @property
    def active(self) -> str | None:
        return next((one.id for one in self.snapshots if one.status == "active"), None)

    def snapshots_json(self) -> dict[str, Any]:
        snapshots = [
            {**one.to_json(), "awaitingApproval": one.id in self.awaiting_approval}
            for one in self.snapshots
        ]
        return {"collection": self.collection, "active": self.active, "snapshots": snapshots}

    def history_json(self) -> dict[str, Any]:
        events = [event.to_json() for event in self.history]
        return {"collection": self.collection, "active": self.active, "history": events}


class Candidate(Struct, frozen=True):
    """A snapshot with its last gate result. It can be approved if there is no obstacle."""

    snapshot: Snapshot
    event: Event | None
    report: GateReport | None
    obstacle: str | None

    def to_json(self) -> dict[str, Any]:
        return {
            **self.snapshot.to_json(),
            "gated": self.event.to_json() if self.event else None,
            "qualityGate": self.report.to_json() if self.report else None,
            "approvable": self.obstacle is None,
            "obstacle": self.obstacle,
        }


def load_overview(project: Project, name: str | None) -> Overview:
    """Read a collection's state. A backend that is down is no error here."""
    with open_collection(project, name) as collection:
        target = unreachable = None
        try:
            current_switch(collection)
            target = _find_rollback_target(collection)
        except BackendError as error:
            unreachable = error.cause
        snapshots, events = collection.all(), collection.history.events()
        return Overview(
            collection=collection.name,
            snapshots=snapshots,
            history=_add_committed(events, collection.decisions().all),
            awaiting_approval=[one.id for one in _list_waiting(snapshots, events)],
            rollback_target=target.id if target else None,
            unreachable=unreachable,
        )


def _add_committed(events: list[Event], decisions: list[Decision]) -> list[Event]:
    """The store's history, with the decisions that were made on other machines."""
    known = {(event.at, event.snapshot) for event in events}
    others = [
        make_decision_event(one, one.against)
        for one in reversed(decisions)
        if (one.at, one.snapshot) not in known
    ]
    return list(merge(events, others, key=lambda event: parse_time(event.at), reverse=True))


def load_candidate(project: Project, name: str | None, wanted: str) -> Candidate:
    """Read a snapshot's last gate result, and whether it can be approved."""
    with open_collection(project, name) as collection:
        live = current_switch(collection)
        snapshot = collection.find(wanted)
        event = next(iter(collection.history.gate_results(snapshot.id)), None)
        report = GateReport.from_stored(event.report) if event and event.report else None
        return Candidate(snapshot, event, report, _find_obstacle(collection, snapshot, live))
