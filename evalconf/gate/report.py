"""What the gate found. A report is kept in the history, and an approval rests on it."""

from collections.abc import Sequence
from typing import Any, Literal

from msgspec import Struct, json, to_builtins
from msgspec.structs import replace

from evalconf.core.chunk import Hit
from evalconf.core.errors import Exit
from evalconf.core.text import plural
from evalconf.gate.changes import DocChanges
from evalconf.project.decisions import Decision
from evalconf.project.settings import Rule
from evalconf.stats.rates import Rate
from evalconf.store.snapshots import SnapshotStatus

StageName = Literal["sanity", "eval", "suite"]
StageOutcome = Literal["pass", "fail", "waived"]

_REASONS_IN_SUMMARY = 3

# `passed` and `waived` end a gate that was to switch nothing. `approved` waits for a release.
Ending = Literal[
    "promoted", "already_active", "awaiting_approval", "passed", "waived", "approved", "blocked"
]

FIRST_PROMOTION = (
    "this is the first promotion: no docs were live, so it had nothing to compare with"
)
_RULES: dict[Rule, str] = {
    "nothing_breaks": "nothing breaks",
    "never_worse": "no net loss",
    "significant": "no real loss",
}
_EXITS = {"blocked": Exit.QUALITY, "awaiting_approval": Exit.AWAITING_APPROVAL}


class Figure(Struct, frozen=True):
    """One rule of a stage, worded for people: the two snapshots' values against the limit."""

    name: str
    active: str
    candidate: str
    limit: str
    holds: bool


class Stage(Struct, frozen=True):
    """What one stage of the gate found.

    `reasons` say what blocks, or would without a waiver. `notes` block nothing.
    """

    outcome: StageOutcome
    figures: list[Figure]
    reasons: list[str]
    notes: list[str]


class SourceCounts(Struct, frozen=True):
    """One source's chunks in both snapshots. A count is None where that one lacks it."""

    name: str
    before: int | None
    after: int | None
    trivial: int
    warnings: list[str]
    error: str | None
    blocks: bool


class Sanity(Stage, frozen=True):
    """Stage 1: whether the candidate looks like a whole copy of the docs."""

    chunks_before: int | None
    chunks_after: int
    trivial: Rate
    sources: list[SourceCounts]


class Quality(Struct, frozen=True):
    """How well one snapshot's search answers the eval set."""

    hit_rate: Rate
    mrr: float
    grounded: Rate | None
    designs: tuple[float, float] = (1, 1)  # of the two rates, which are stored as bare counts

    def with_bare_counts(self) -> "Quality":
        grounded = self.grounded and Rate(self.grounded.k, self.grounded.n)
        return replace(self, hit_rate=Rate(self.hit_rate.k, self.hit_rate.n), grounded=grounded)


class OutdatedCase(Struct, frozen=True):
    """A case that expects what the candidate lacks. `nearest` is the sentence most like a quote."""

    id: str
    origin: str
    question: str
    expected: str
    is_quote: bool = False
    nearest: str = ""


class QuestionHits(Struct, frozen=True):
    """A question with what each snapshot found for it. The hits' texts are cut short."""

    question: str
    expected: str
    before: list[Hit]
    after: list[Hit]
    is_gone: bool = False  # the candidate lacks what is expected, so no search could find it
    case: OutdatedCase | None = None  # that it was taken from, if what it expects is gone


class SearchComparison(Stage, frozen=True):
    """Stage 2: the eval set on both snapshots. `missed` are the questions that both miss."""

    top_k: int
    before: Quality | None
    after: Quality
    lost: list[QuestionHits]
    gained: list[QuestionHits]
    missed: list[QuestionHits]
    ungrounded: list[str]
    likely_typos: list[str]
    p: float | None


class ChangedPassage(Struct, frozen=True):
    """A passage of a broken case, cut to where the two sides differ.

    A text is None where that side did not retrieve it.
    """

    ref: str
    before: str | None
    after: str | None


class BrokenCase(Struct, frozen=True):
    """A case in which a check or judge fails on the candidate alone."""

    suite: str
    id: str
    failed: dict[str, str]  # each grader's reason
    passages: list[ChangedPassage]
    question: str = ""
    was: str = ""  # the answers, cut to where they differ
    now: str = ""


class ChangedAnswer(Struct, frozen=True):
    """An answer that differs on the candidate and still passes, cut to where it differs."""

    suite: str
    id: str
    question: str
    was: str
    now: str


class Answers(Stage, frozen=True):
    """Stage 3: the suites on both snapshots.

    `comparisons` has each suite's as JSON, and is empty where nothing was live.
    """

    broken: list[BrokenCase]
    comparisons: dict[str, dict[str, Any]]
    changed: Sequence[ChangedAnswer] = ()
    stale: Sequence[OutdatedCase] = ()


class Basis(Struct, frozen=True, array_like=True):
    """All that a result depends on, besides the candidate itself."""

    active: str | None
    counter: int
    eval_set: str
    policy: str
    suites: str = ""

    @property
    def pins(self) -> dict[str, str]:
        """The part that is the same on every machine, besides the snapshot."""
        return {"eval_set": self.eval_set, "policy": self.policy, "suites": self.suites}


class GateReport(Struct, frozen=True):
    """All that the gate found for one candidate.

    A stage is None where an earlier one blocked, as is `answers` where there are no suites.
    """

    candidate: str
    basis: Basis
    sanity: Sanity
    evaluation: SearchComparison | None
    waiver: str | None
    answers: Answers | None = None
    not_run: Sequence[str] = ()  # why, for each suite on these docs that the gate cannot run
    changes: DocChanges | None = None  # None where the other side's text is not at hand
    against: str | None = None  # the git ref whose docs stood in for the live ones
    version: int = 1

    @property
    def stages(self) -> dict[StageName, Stage]:
        stages: dict[StageName, Stage | None]
        stages = {"sanity": self.sanity, "eval": self.evaluation, "suite": self.answers}
        return {name: stage for name, stage in stages.items() if stage}

    @property
    def last_stage(self) -> StageName:
        """The last stage that ran, which is the one that blocked if any did."""
        return list(self.stages)[-1]

    @property
    def passed(self) -> bool:
        outcomes = [stage.outcome for stage in self.stages.values()]
        return self.evaluation is not None and "fail" not in outcomes

    @property
    def waived(self) -> list[StageName]:
        return [name for name, stage in self.stages.items() if stage.outcome == "waived"]

    @property
    def outdated(self) -> list[OutdatedCase]:
        """The cases whose passage was found in the live docs, and is not in the candidate."""
        return [one.case for one in self.evaluation.lost if one.case] if self.evaluation else []

    @property
    def stale(self) -> list[OutdatedCase]:
        """The cases that fail on both sides for what the docs lack, so that no edit breaks them."""
        missed = self.evaluation.missed if self.evaluation else []
        cases = [*(self.answers.stale if self.answers else ()), *(one.case for one in missed)]
        return list({(one.id, one.origin): one for one in cases if one}.values())

    @property
    def summary(self) -> str:
        """Say in one line why it is blocked, or with which figures it went through."""
        if self.evaluation is None or not self.passed:
            return summarise(self.stages[self.last_stage].reasons)
        after, before = self.evaluation.after.hit_rate, self.evaluation.before
        if before is None:
            return f"hit rate {after.k}/{after.n}, with nothing to compare with"
        broken = f", {plural(len(self.answers.broken), 'case')} broken" if self.answers else ""
        return f"hit rate {before.hit_rate.k}/{after.n} → {after.k}/{after.n}{broken}"

    def stored(self) -> str:
        if search := self.evaluation:
            before = search.before and search.before.with_bare_counts()
            search = replace(search, before=before, after=search.after.with_bare_counts())
        return json.encode(replace(self, evaluation=search)).decode()

    @staticmethod
    def from_stored(text: str) -> "GateReport":
        return json.decode(text, type=GateReport)

    def to_json(self) -> dict[str, Any]:
        """The `qualityGate` object, less the verdict."""
        evaluation, sanity, answers = self.evaluation, self.sanity, self.answers
        changes = self.changes or DocChanges([], [], [])
        after = evaluation.after if evaluation else None
        before = evaluation.before if evaluation else None
        return {
            "sanityCheck": sanity.outcome,
            "evalCheck": evaluation.outcome if evaluation else "skipped",
            "evalHitRate": after.hit_rate.value if after else None,
            "previousHitRate": before.hit_rate.value if before else None,
            "chunkCount": sanity.chunks_after,
            "previousChunkCount": sanity.chunks_before,
            "trivialChunks": sanity.trivial.k,
            "waived": self.waived,
            "waiverReason": self.waiver,
            "reasons": [reason for stage in self.stages.values() for reason in stage.reasons],
            "notes": [note for stage in self.stages.values() for note in stage.notes],
            "eval": _evaluation_json(evaluation) if evaluation else None,
            "suiteCheck": answers.outcome if answers else "skipped",
            "suitesNotRun": list(self.not_run),
            "suites": answers.comparisons if answers else {},
            "brokenCases": to_builtins(answers.broken) if answers else [],
            "outdatedCases": to_builtins(self.outdated),
            "staleCases": to_builtins(self.stale),
            "changes": to_builtins(changes.passages),
            "pagesAdded": changes.pages_added,
            "pagesRemoved": changes.pages_removed,
            "changedAnswers": to_builtins(list(answers.changed)) if answers else [],
        }


def summarise(reasons: list[str]) -> str:
    """The first few reasons, in one line."""
    listed = "; ".join(reasons[:_REASONS_IN_SUMMARY])
    more = len(reasons) - _REASONS_IN_SUMMARY
    return f"{listed}; and {more} more" if more > 0 else listed


def describe_rule(rule: Rule, tolerance: float) -> str:
    """A rule of the gate in words, for beside a pair of rates."""
    return f"{_RULES[rule]} beyond {tolerance:.1%}" if tolerance else _RULES[rule]


def decide_outcome(reasons: list[str], *, is_waived: bool) -> StageOutcome:
    """A stage passes if it has no reason to block. A waiver never makes it a pass."""
    return "pass" if not reasons else "waived" if is_waived else "fail"


def _evaluation_json(evaluation: SearchComparison) -> dict[str, Any]:
    def score(score: Quality) -> dict[str, Any]:
        hit_rate, grounded = (
            rate and rate.clustered(design).to_json()
            for rate, design in zip((score.hit_rate, score.grounded), score.designs, strict=True)
        )
        return {"hitRate": hit_rate, "mrr": score.mrr, "grounded": grounded}

    def questions(retrieved: list[QuestionHits]) -> list[dict[str, Any]]:
        return [
            {
                "question": one.question,
                "expected": one.expected,
                "before": [hit.ref for hit in one.before],
                "after": [hit.ref for hit in one.after],
            }
            for one in retrieved
        ]

    return {
        "topK": evaluation.top_k,
        "before": score(evaluation.before) if evaluation.before else None,
        "after": score(evaluation.after),
        "p": evaluation.p,
        "lost": questions(evaluation.lost),
        "gained": questions(evaluation.gained),
        "missed": questions(evaluation.missed),
        "ungrounded": evaluation.ungrounded,
        "likelyTypos": evaluation.likely_typos,
    }


class Promotion(Struct, frozen=True):
    """What became of a snapshot that was to go live.

    One that does not differ from the live one has no report.
    """

    collection: str
    snapshot: str
    status: SnapshotStatus
    verdict: Ending
    report: GateReport | None
    notices: Sequence[str] = ()
    against: str | None = None
    approval: Decision | None = None  # the committed one that was honoured
    is_dry_run: bool = False

    @property
    def exit_code(self) -> Exit:
        return _EXITS.get(self.verdict, Exit.OK)

    @property
    def warnings(self) -> list[str]:
        if self.report is None:
            return list(self.notices)
        warnings = [FIRST_PROMOTION] if self.report.basis.active is None else []
        warnings += [f"the {stage} stage failed, and was waived" for stage in self.report.waived]
        warnings += [*self.report.not_run, *self.notices]
        if self.report.basis.active and not self.report.changes:
            warnings.append("what changed is not listed: this store lacks the live docs' text")
        return warnings + (self.report.evaluation.likely_typos if self.report.evaluation else [])

    def to_json(self) -> dict[str, Any]:
        report = self.report
        not_gated = {"sanityCheck": "skipped", "evalHitRate": None, "previousHitRate": None}
        body = {"snapshotId": self.snapshot, "status": self.status}
        if report and self.verdict == "blocked":
            body = {"code": "QUALITY_GATE_FAILED", **body, "reason": report.summary}
        return {
            **body,
            "previousSnapshotId": report.basis.active if report else self.snapshot,
            "qualityGate": {"verdict": self.verdict, **(report.to_json() if report else not_gated)},
            "against": self.against,
            "approval": to_builtins(self.approval),
            "warnings": self.warnings,
        }


class StateChange(Struct, frozen=True):
    """A snapshot's new state. `previous` was active before."""

    snapshot: str
    status: SnapshotStatus
    previous: str | None

    def to_json(self) -> dict[str, Any]:
        return {
            "snapshotId": self.snapshot,
            "status": self.status,
            "previousSnapshotId": self.previous,
        }
