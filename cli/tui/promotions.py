"""Gating, approving and rolling back snapshots."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import ClassVar

from textual.app import ComposeResult
from textual.binding import Binding, BindingType
from textual.containers import Container
from textual.content import Content

from evalconf import gate
from evalconf.core.blocks import join_phrases
from evalconf.core.chunk import Hit
from evalconf.core.errors import EvalconfError, InputError, StateError
from evalconf.gate import (
    Candidate,
    GateReport,
    Overview,
    PromoteOptions,
    Promotion,
    Sanity,
    SearchComparison,
    Stage,
    StageName,
    create_snapshot,
    load_candidate,
    load_overview,
    promote,
)
from evalconf.store.snapshots import Event, Snapshot

from .dialogs import Ask, Confirm, Pick
from .page import Page
from .text import (
    ACCENT,
    BAD,
    GOOD,
    MUTED,
    WARN,
    Piece,
    align_rows,
    fit_width,
    join,
    join_with_dots,
    line,
    literal,
    one_line,
    outcome_sign,
    render_blocks,
)
from .widgets import Columns, Line, Reader, Rows, TextPanel

_STATES = {
    "active": ("● live", GOOD),
    "waiting": ("? waiting", WARN),
    "draft": ("○ draft", ""),
    "retired": ("· retired", MUTED),
    "rejected": ("✗ rejected", BAD),
}

_MOST_LISTED = 40
_OUTCOMES = {"pass": GOOD, "fail": BAD, "waived": WARN}


class PromotionsPage(Page):
    LEGEND = "A waiting snapshot has been through the gate, and needs an approval."
    WHILE_EMPTY = ("reload", "collection", "snapshot")
    BINDINGS: ClassVar[list[BindingType]] = [
        Binding("s", "snapshot", "Snapshot", tooltip="Take a snapshot of the sources"),
        Binding("p", "gate(False)", "Gate", tooltip="Run the gate, and promote if it passes"),
        Binding("d", "gate(True)", "Run the gate as a dry run, and switch nothing", show=False),
        Binding("w", "waive", "Waive", tooltip="Let it through the stage that blocked it"),
        Binding("a", "approve", "Approve"),
        Binding("x", "reject", "Reject"),
        Binding("r", "roll_back", "Roll back"),
        Binding("c", "collection", "Another collection", show=False),
    ]

    def __init__(self) -> None:
        super().__init__()
        self._rows = Rows("Snapshots", moved=self.show_from_top)
        self._overview: Overview | None = None
        self._candidate: Candidate | None = None

    def body(self) -> ComposeResult:
        yield Line(id="status", classes="status")
        with Container(classes="split"):
            yield self._rows
            yield Reader(
                *map(
                    TextPanel,
                    (
                        "standing",
                        "untested",
                        "broken",
                        "tested",
                        "sanity",
                        "eval",
                        "suite",
                        "questions",
                    ),
                ),
                Columns(
                    [TextPanel("sources", "Chunks by source")], [TextPanel("history", "History")]
                ),
            )

    @property
    def _collection(self) -> str:
        first = next(iter(self.project.config.collections), None)
        return self.project.pick("collections", self.shell.subjects.collection or first)

    @property
    def _snapshot(self) -> Snapshot:
        if not self._overview or not self._overview.snapshots:
            raise InputError("there is no snapshot yet")
        return self._overview.snapshots[self._rows.cursor]

    def reload(self, wanted: str | None = None) -> None:
        if not self.project.config.collections:
            return self.show_empty("There are no collections.", "Add `collections:` to evals.yaml")
        if wanted is None and self._overview and self._overview.snapshots:
            wanted = self._snapshot.id
        work = partial(load_overview, self.project, self._collection)
        return self.load(work, partial(self._show, wanted), failed=self.show_error)

    def _show(self, wanted: str | None, found: Overview) -> None:
        self._overview, ids = found, [snapshot.id for snapshot in found.snapshots]
        if not ids:
            command = (
                f"Press s to take one of the docs, or: evalconf snapshot create {found.collection}"
            )
            return self.show_empty(f"'{found.collection}' has no snapshot yet.", command)
        wanted = wanted if wanted in ids else next(iter(found.awaiting_approval), ids[0])
        live = f"{found.active} is live" if found.active else "nothing is live"
        self.put(
            "status",
            join_with_dots(
                literal(found.collection, "bold"), live, literal(found.unreachable or "", WARN)
            ),
        )
        self.put("history", render_history(found.history))
        self._rows.show([_row(found, one) for one in found.snapshots], ids.index(wanted or ""))
        self.show_body()
        return self.show_current()

    def show_current(self) -> None:
        self._candidate = None
        work = partial(load_candidate, self.project, self._collection, self._snapshot.id)
        self.load(work, self._show_candidate, group="candidate")

    def _show_candidate(self, found: Candidate) -> None:
        self._candidate, report, snapshot = found, found.report, found.snapshot
        standing = literal("✓ It passed the gate, and can be approved.", GOOD)
        if snapshot.status == "active":
            standing = literal("It is live.")
        elif found.obstacle:
            standing = literal(f"It cannot be approved: {found.obstacle}.", WARN)
        elif report and report.waived:
            failed = " and ".join(report.waived)
            waiver = f"It failed the {failed} stage, which was waived ({report.waiver})."
            standing = literal(f"{waiver} It can be approved.", WARN)
        against = f" against {report.against or report.basis.active or 'nothing'}" if report else ""
        self.put("standing", standing, snapshot.id + against)
        width = (
            self.size.width - 5 - (0 if self.has_class("-narrow") else max(30, self.size.width / 4))
        )
        untested = gate.describe_untested(report, _MOST_LISTED) if report else []
        self.put("untested", render_blocks(untested, int(width)), "What changed")
        tested = gate.describe_tested(report, _MOST_LISTED) if report else []
        self.put("tested", render_blocks(tested, int(width)), "What the cases saw")
        sanity, scores = (report.sanity, report.evaluation) if report else (None, None)
        self.put(
            "sanity",
            render_stage(sanity, width) if sanity else "",
            stage_title("Stage 1, sanity", sanity),
        )
        skipped = "Stage 1 blocked." if sanity else ""
        self.put(
            "eval",
            render_stage(scores, width) if scores else skipped,
            stage_title("Stage 2, eval set", scores),
        )
        self._show_answers(report, width)
        self.put("sources", render_sources(sanity) if sanity else "")
        moved = f"Questions: {len(scores.lost)} lost, {len(scores.gained)} gained" if scores else ""
        self.put("questions", render_questions(scores, width) if scores else "", moved)

    def _show_answers(self, report: GateReport | None, width: float) -> None:
        answers = report.answers if report else None
        skipped = "An earlier stage blocked." if report and report.basis.suites else ""
        self.put(
            "suite",
            render_stage(answers, width) if answers else skipped,
            stage_title("Stage 3, suites", answers),
        )
        broken = gate.describe_broken(report, _MOST_LISTED) if report else []
        self.put("broken", render_blocks(broken, int(width)), "Broken cases")

    def on_mount(self) -> None:
        self.when_store_changes(self.reload)

    def on_resize(self) -> None:
        if self._candidate:
            self.call_after_refresh(self._show_candidate, self._candidate)

    def _change(self, work: Callable[[], tuple[str, str]], busy: str) -> None:
        """Do `work`, which gives the snapshot to show afterwards and what to say."""

        def on_done(result: tuple[str, str]) -> None:
            self.tell(result[1])
            self.reload(result[0])

        def on_failure(error: EvalconfError) -> None:
            self.shell.show_error(error)
            self.reload()

        self.shell.reload_project()  # no change may rest on a policy that the file no longer holds
        self.save(work, on_done, busy=busy, failed=on_failure)

    def action_snapshot(self) -> None:
        name = self._collection

        def work() -> tuple[str, str]:
            snapshot = create_snapshot(self.project, name).snapshot
            return snapshot.id, f"The sources are snapshot {snapshot.id} ({snapshot.status})."

        self._change(work, "reading the sources")

    @property
    def _live(self) -> str:
        """What the screen says is live. Every switch is refused if that no longer holds."""
        return (self._overview and self._overview.active) or "none"

    def _prepare_gate(self, snapshot: str) -> tuple[str, Callable[[PromoteOptions], None]]:
        """What passing the gate leads to, in words, and the way to run it."""
        self.shell.reload_project()
        name = self._collection
        policy = self.project.config.collections[name].gate

        def work(options: PromoteOptions) -> tuple[str, str]:
            if self.project.config.collections[name].gate != policy:
                raise StateError("the gate's policy has changed since you were asked", code="STALE")
            return _describe_promotion(promote(self.project, name, snapshot, options))

        ending = "waits for approval" if policy.approval == "required" else "goes live"
        return (
            f"If it passes, it {ending}.",
            lambda options: self._change(partial(work, options), "running the gate"),
        )

    def action_gate(self, dry_run: bool) -> None:
        snapshot, options = self._snapshot.id, PromoteOptions(dry_run, expect_active=self._live)
        effect, run = self._prepare_gate(snapshot)
        dialog = Confirm(
            f"Gate {snapshot}?", "Nothing is switched." if dry_run else effect, "Run the gate"
        )
        self.ask(dialog, lambda _: run(options))

    def action_waive(self) -> None:
        found = self._candidate
        if not (found and found.report) or found.report.passed:
            return self.tell("Only a stage that blocked can be waived. p runs the gate.")
        report = found.report
        # A later stage only runs once the earlier ones are through, so their waivers carry over.
        stages: list[StageName] = [n for n, s in report.stages.items() if s.outcome != "pass"]
        effect, run = self._prepare_gate(found.snapshot.id)
        against = report.basis.active or "none"
        dialog = Ask(
            f"Waive {' and '.join(stages)} for {found.snapshot.id}?",
            f"It was blocked: {report.summary}.\nThe gate runs again. {effect}",
            hint="Why this is deliberate",
            required="a waiver needs its reason",
        )
        return self.ask(
            dialog, lambda why: run(PromoteOptions(expect_active=against, waive=stages, reason=why))
        )

    def action_approve(self) -> None:
        name, found = self._collection, self._candidate
        if found is None:
            return self.tell("The gate result is still being read.")
        if found.obstacle or not found.report:
            raise InputError(f"it cannot be approved: {found.obstacle}")
        snapshot, against = found.snapshot.id, found.report.basis.active or "none"

        def work() -> tuple[str, str]:
            return _describe_promotion(
                gate.approve(self.project, name, snapshot, expect_active=against)
            )

        effect = f"It goes live now: {found.report.summary}."
        if found.report.against:
            effect = "This writes a line for you to commit. Nothing goes live here."
        dialog = Confirm(f"Approve {snapshot}?", effect, "Approve")
        return self.ask(dialog, lambda _: self._change(work, "switching"))

    def action_reject(self) -> None:
        name, snapshot = self._collection, self._snapshot.id

        def work(reason: str) -> tuple[str, str]:
            gate.reject(self.project, name, snapshot, reason)
            return snapshot, f"Rejected {snapshot}. {gate.suggest_commit(name).text}"

        text = "It can then go live neither by promotion nor by rollback."
        dialog = Ask(
            f"Reject {snapshot}?", text, hint="Why", required="a rejection needs its reason"
        )
        self.ask(dialog, lambda reason: self._change(partial(work, reason), "rejecting"))

    def action_roll_back(self) -> None:
        name, found, chosen = self._collection, self._overview, self._snapshot
        target = chosen.id if chosen.status == "retired" else found and found.rollback_target
        if not (found and target):
            return self.tell("No snapshot was live before this one.")
        live = self._live

        def work() -> tuple[str, str]:
            snapshot = gate.rollback(self.project, name, target, expect_active=live).snapshot
            return snapshot, f"Rolled back: {snapshot} is live."

        dialog = Confirm(
            f"Roll back to {target}?", f"It replaces {found.active} at once.", "Roll back"
        )
        return self.ask(dialog, lambda _: self._change(work, "switching"))

    def action_collection(self) -> None:
        def choose(name: str) -> None:
            self.shell.subjects.collection = name
            self.reload()

        self.ask(
            Pick(
                "Collection",
                {n: n for n in self.project.config.collections},
                current=self._collection,
            ),
            choose,
        )


def _row(found: Overview, snapshot: Snapshot) -> Content:
    state = "waiting" if snapshot.id in found.awaiting_approval else snapshot.status
    chunks = "" if snapshot.chunk_count is None else f"  {snapshot.chunk_count:,} chunks"
    about = f"{chunks}  {snapshot.created[:16].replace('T', ' ')}"
    return line(fit_width(literal(*_STATES[state]), 12), snapshot.id, literal(about, MUTED))


def _describe_promotion(promotion: Promotion) -> tuple[str, str]:
    said = join_phrases(gate.announce_promotion(promotion).text)
    if promotion.verdict == "approved":
        said += f" {gate.suggest_commit(promotion.collection).text}"
    return promotion.snapshot, said


def stage_title(name: str, stage: Stage | None) -> Content:
    return line(
        f"{name}: ", literal(stage.outcome, _OUTCOMES[stage.outcome]) if stage else "not run"
    )


def render_stage(stage: Stage, width: float) -> Content:
    rows: list[Sequence[Piece]] = [("", "", gate.BEFORE, gate.NOW, "rule")]
    for one in stage.figures:
        mark = outcome_sign("pass" if one.holds else "fail") if one.limit else ""
        rows.append((mark, one.name, one.active, one.candidate, literal(one.limit, MUTED)))
    header, *lines = align_rows(rows)
    if max(one.cell_length for one in (header, *lines)) > width:
        header, lines = line(), [_stack_figure(row) for row in rows[1:]]
    reasons = (
        literal(f"✗ {gate.reword_reason(reason)}", BAD) for reason in stage.reasons[:_MOST_LISTED]
    )
    return join([header.stylize(MUTED), *lines, *reasons, *stage.notes[:_MOST_LISTED]], "\n")


def _stack_figure(row: Sequence[Piece]) -> Content:
    mark, name, active, candidate, limit = row
    values = join([active, candidate], " → ")
    return line(mark or " ", "  ", join([name, limit], "  "), "\n     ", values)


def render_sources(sanity: Sanity) -> Content:
    """The chunks of each source: those that block first, then those that moved."""
    sources = sorted(sanity.sources, key=lambda s: (not s.blocks, s.before == s.after, s.name))
    rows: list[Sequence[Piece]] = [("", "source", gate.BEFORE, gate.NOW, "")]
    for one in sources[:_MOST_LISTED]:
        counts = ("–" if count is None else f"{count:,}" for count in (one.before, one.after))
        remark = literal(one.error or "; ".join(one.warnings), WARN)
        rows.append((outcome_sign("fail") if one.blocks else " ", one.name, *counts, remark))
    header, *lines = align_rows(rows, right=(2, 3))
    return join([header.stylize(MUTED), *lines, _rest(len(sources))], "\n")


def render_questions(evaluation: SearchComparison, width: float) -> Content:
    groups = (("▼ lost", BAD, evaluation.lost), ("▲ gained", GOOD, evaluation.gained))
    blocks = []
    for kind, style, questions in (*groups, ("· missed", MUTED, evaluation.missed)):
        for one in questions[:_MOST_LISTED]:
            asked = line(literal(f"{kind}  ", style), literal(one.question, "bold"))
            wants = line(literal("  wants      ", MUTED), one.expected)
            before = _hits(gate.BEFORE, one.before, width) if evaluation.before else ""
            blocks.append(join([asked, wants, before, _hits(gate.NOW, one.after, width)], "\n"))
        blocks.append(_rest(len(questions)))
    return join(blocks, "\n")


def _hits(side: str, hits: Sequence[Hit], width: float) -> Content:
    lines = (line(literal(hit.ref, ACCENT), "  ", one_line(hit.text, MUTED)) for hit in hits)
    found = [one.truncate(int(width) - 14, ellipsis=True) for one in lines]
    return line(literal(f"  {side:11}", MUTED), join(found, f"\n{'':13}") if found else "nothing")


def render_history(events: Sequence[Event]) -> Content:
    lines = (
        join(
            [
                literal(event.at[:16].replace("T", " "), MUTED),
                literal(event.action.replace("_", " "), "bold"),
                event.snapshot or "",
                literal(event.who, MUTED),
                gate.reword_reason(event.why),
            ],
            "  ",
        )
        for event in events[:_MOST_LISTED]
    )
    return join([*lines, _rest(len(events))], "\n")


def _rest(count: int) -> Content:
    left_out = count - _MOST_LISTED
    return literal(f"… and {left_out:,} more" if left_out > 0 else "", MUTED)
