"""The gate's report: what it found, and the blocks that tell people.

A report is kept in the history, and an approval rests on it.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, Literal

from msgspec import Struct, json, to_builtins
from msgspec.structs import replace

from evalconf.checks.grounding import split_sentences
from evalconf.core.blocks import (
    Block,
    CaseEntry,
    Cases,
    Facts,
    Fold,
    Heading,
    Headline,
    NextStep,
    Paragraph,
    Phrase,
    Row,
    Table,
    Tone,
    Words,
)
from evalconf.core.chunk import Hit
from evalconf.core.errors import Exit
from evalconf.core.facts import FactChange
from evalconf.core.fields import as_text
from evalconf.core.text import excerpt, plural, some_of
from evalconf.gate.changes import GAP, DocChange, DocChanges, excerpt_differences
from evalconf.gate.snapshots import SnapshotDiff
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

_MOST_LISTED = 8
_CONTEXT_WORDS = 4
_PLACES_SHOWN = 3  # in one passage
_FACTS_SHOWN = 6
_LINE_CHARACTERS = 200
_RELOCK = "`evalconf lock --bump`"

BEFORE, NOW = "before", "now"  # the live snapshot and the new one, wherever they stand side by side

_STAGE_LABELS: dict[StageName, str] = {"sanity": "sanity", "eval": "eval set", "suite": "suites"}
_OUTCOMES = {
    "pass": Phrase("passed", "pass"),
    "fail": Phrase("failed", "fail"),
    "waived": Phrase("waived", "error"),
}
# A stage's reasons are also in the JSON, where scripts read these names.
_PLAIN_NAMES = {
    "chunk_count": "the number of chunks",
    "hit_rate": "the hit rate",
    "min_hit_rate": "the minimum of",
    "grounded_rate": "the share of grounded answers",
}

_Lines = Iterator[tuple[str, Words]]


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

    def encode(self) -> str:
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
            warnings.append(
                "what changed is not listed: this store lacks the live docs' text, "
                "or an earlier evalconf ran the gate"
            )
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


def describe_promotion(promotion: Promotion, most: int | None = _MOST_LISTED) -> list[Block]:
    """What became of a release, the evidence, and the next step. Lists are cut at `most`."""
    blocks: list[Block] = [announce_promotion(promotion)]
    if approval := promotion.approval:
        reason = f": {approval.reason}" if approval.reason else "."
        blocks.append(Paragraph(f"Approved by {approval.by} on {approval.at[:10]}{reason}"))
    if promotion.report:
        blocks += describe_report(promotion.report, most)
    return blocks + suggest_next_step(promotion)


def announce_promotion(promotion: Promotion) -> Headline:
    """What became of a release, in a sentence or two."""
    report, against = promotion.report, promotion.against
    if report is None and against:
        return Headline(f"The docs are the same as at {against}.", "pass")
    if report is None:
        return Headline("These docs are live already. Nothing changed.", "pass")
    stays = "The old docs stay live." if report.basis.active else "Nothing is live."
    if against:
        stays = "Nothing was released."
    tone: Tone = "error" if report.waiver else "pass"
    waiver = f" under a waiver ({report.waiver})" if report.waiver else ""
    compared = f" against {against}" if against else ""
    match promotion.verdict:
        case "blocked":
            fate = f"fail{compared}" if against else "were not released"
            return Headline(f"The new docs {fate}: {_name_problem(report)}. {stays}", "fail")
        case "awaiting_approval":
            return Headline(f"The new docs wait for approval{waiver}. {stays}", "error")
        case "approved":
            return Headline(f"You approved snapshot {promotion.snapshot}{waiver}. {stays}", tone)
        case "passed" | "waived":
            fate = f"get through{compared}{waiver}" if waiver else f"pass{compared}"
            dry_run = "" if against else ", in a dry run"
            return Headline(f"The new docs {fate}{dry_run}. {stays}", tone)
        case _:
            return Headline(f"The new docs are live{waiver}.", tone)


def _name_problem(report: GateReport) -> str:
    stage = report.stages[report.last_stage]
    if isinstance(stage, Answers) and stage.broken:
        return f"{plural(len(stage.broken), 'answer')} broke"
    if isinstance(stage, SearchComparison) and stage.lost and not stage.figures[0].holds:
        if len(report.outdated) == len(stage.lost):
            return _name_outdated(report.outdated)
        if all(one.is_gone for one in stage.lost):
            return f"the passage for {plural(len(stage.lost), 'question')} is changed or gone"
        missed = sum(not one.is_gone for one in stage.lost)
        return f"the search misses {plural(missed, 'question')} that it found before"
    more = len(stage.reasons) - 1
    return reword_reason(stage.reasons[0]) + (
        f", and {plural(more, 'more problem')}" if more else ""
    )


def _name_outdated(cases: Sequence[OutdatedCase]) -> str:
    verb, what = (
        ("quote", "words") if all(one.is_quote for one in cases) else ("expect", "passages")
    )
    subject = f"case {cases[0].id} {verb}s" if len(cases) == 1 else f"{len(cases):,} cases {verb}"
    return f"{subject} {what} that the new docs no longer have"


def reword_reason(reason: str) -> str:
    """A stage's reason, or several of them, in plain words."""
    reason = re.sub(r" \((sanity-check|eval-set)\)", "", reason)
    return re.sub(
        r"(?<![^\s\[])\w+_\w+(?= )", lambda name: _PLAIN_NAMES.get(name[0], name[0]), reason
    )


def suggest_next_step(promotion: Promotion) -> list[Block]:
    """The one command that goes on from here, if anything is left to do."""
    name, report = promotion.collection, promotion.report
    if promotion.verdict == "awaiting_approval":
        approve = f"`evalconf approve {name} --snapshot {promotion.snapshot}`"
        first = ""
        if promotion.against:
            first = " in the clone where this ran, and commit the line that it writes"
        return [NextStep(f"If the changes are right, run {approve}{first}. If not, `reject` them.")]
    if promotion.verdict == "approved":
        return [suggest_commit(name)]
    if promotion.verdict == "blocked" and report:
        against = f" --against {promotion.against}" if promotion.against else ""
        waivers = " ".join(f"--waive {stage}" for stage in [*report.waived, report.last_stage])
        command = f"evalconf promote {name} --snapshot {promotion.snapshot}{against} {waivers}"
        if promotion.is_dry_run:
            command += " --dry-run"
        mend = "Mend the docs, or what is expected of them."
        if report.outdated:
            cases = _name_cases([one.id for one in report.outdated])
            mend = (
                f"If the new docs are right, update {cases} and run {_RELOCK}. If not, mend them."
            )
            if any(one.nearest for one in report.outdated):
                mend += " `evalconf cases requote` updates drafted cases after a mere rewording."
        aim = _name_aim_of_waiver(promotion, report)
        return [NextStep(f"{mend} {aim}, run `{command} --reason WHY`.")]
    if report and (ids := _list_cases_to_update(report)):
        why = "A case that fails already cannot block a wrong edit."
        return [NextStep(f"{why} Update {_name_cases(ids)}, then run {_RELOCK}.")]
    return []


def _name_aim_of_waiver(promotion: Promotion, report: GateReport) -> str:
    """What a waiver of the stage that blocked would lead to."""
    if report.evaluation is None:
        return "To go on to the later stages, which have not run yet and may block too"
    if report.basis.suites and report.answers is None:
        return "To go on to the suites, which have not run yet and may block too"
    if promotion.against or promotion.is_dry_run:
        return "To let them through this check anyway"
    return "To release them anyway"


def _list_cases_to_update(report: GateReport) -> list[str]:
    broken = report.answers.broken if report.answers and "suite" in report.waived else []
    ids = [one.id for one in broken] + [one.id for one in [*report.outdated, *report.stale]]
    return list(dict.fromkeys(ids))


def _name_cases(ids: Sequence[str]) -> str:
    return f"the {'case' if len(ids) == 1 else 'cases'} {some_of(ids, _MOST_LISTED)}"


def suggest_commit(collection: str) -> NextStep:
    """The step after a decision, which other machines learn of through git."""
    files = f"collections/{collection}/decisions.jsonl collections/{collection}/.gitattributes"
    return NextStep(f"So that the release honours this, run `git add {files}`, commit and push.")


def describe_report(report: GateReport, most: int | None = _MOST_LISTED) -> list[Block]:
    """The changes that no case checks, then what the gate did find. None lists everything."""
    blocks = describe_untested(report, most)
    blocks += describe_broken(report, most)
    blocks += describe_tested(report, most)
    if cases := report.outdated:
        named = _name_outdated(cases)
        blocks += [Heading(f"{named[0].upper()}{named[1:]}:"), _list_outdated(cases, most)]
    if report.evaluation:
        blocks += _describe_questions(report.evaluation, most)
    blocks.append(Facts(list(_list_stages(report, most))))
    for name, stage in report.stages.items():
        if most is None or (stage.outcome != "pass" and name != "sanity"):
            blocks.append(Fold(f"The figures of the {name} stage", [_tabulate(name, stage)]))
    return blocks


def describe_untested(report: GateReport, most: int | None) -> list[Block]:
    """The pages that came and went, the changes that no case noticed, and the stale cases."""
    stale: list[Block] = []
    if cases := report.stale:
        state = "guards nothing until it is" if len(cases) == 1 else "guard nothing until they are"
        verb = "expects" if len(cases) == 1 else "expect"
        heading = (
            f"{plural(len(cases), 'stale case')} {verb} what the docs lack, and {state} updated:"
        )
        stale = [Heading(heading), _list_outdated(cases, most)]
    if (changes := report.changes) is None:
        return stale
    untested = [change for change in changes.passages if not change.tested]
    remark = " that no case checks"
    if report.basis.suites and not report.answers:
        remark = ", and no case was run"
    blocks = _describe_changes(changes, untested, remark, most)
    if not (changes.passages or blocks):
        blocks = [Paragraph("No word of the docs changed.")]
    return blocks + stale


def _list_outdated(cases: Sequence[OutdatedCase], most: int | None) -> Cases:
    entries = []
    for case in cases[:most]:
        lines = [("expected", case.expected), ("nearest", case.nearest), ("case in", case.origin)]
        entries.append(CaseEntry(case.id, case.question, [line for line in lines if line[1]]))
    return Cases(entries, left_out=len(cases) - len(entries))


def describe_tested(report: GateReport, most: int | None) -> list[Block]:
    """The changes that a case noticed, and the answers that changed although they still pass."""
    blocks: list[Block] = []
    if tested := [one for one in report.changes.passages if one.tested] if report.changes else []:
        heading = Heading(f"{plural(len(tested), 'change')} that a case noticed:")
        blocks += [heading, *_list_changes(tested, most)]
    if answers := report.answers.changed if report.answers else ():
        groups = list(_group_by_change(answers).items())
        entries = [
            CaseEntry(
                some_of([one.id for one in alike], 3 if most else len(alike)),
                alike[0].question if len(alike) == 1 else "",
                list(_show_words(*change)),
                tone="pass",
            )
            for change, alike in groups[:most]
        ]
        left_out = sum(len(alike) for _, alike in groups[len(entries) :])
        verb = "passes" if len(answers) == 1 else "pass"
        blocks.append(Heading(f"{plural(len(answers), 'answer')} changed, and still {verb}:"))
        blocks.append(Cases(entries, left_out=left_out))
    return blocks


def _group_by_change(
    answers: Sequence[ChangedAnswer],
) -> dict[tuple[str, str], list[ChangedAnswer]]:
    """The answers by their sentences that changed, whatever stands around those."""
    groups: dict[tuple[str, str], list[ChangedAnswer]] = {}
    for answer in answers:
        old, new = (
            [one.strip(f"{GAP} ") for one in split_sentences(text)]
            for text in (answer.was, answer.now)
        )
        was = " ".join(one for one in old if one not in new)
        now = " ".join(one for one in new if one not in old)
        groups.setdefault((was, now) if was and now else (answer.was, answer.now), []).append(
            answer
        )
    return groups


def _describe_changes(
    changes: DocChanges, passages: Sequence[DocChange], remark: str, most: int | None
) -> list[Block]:
    blocks: list[Block] = []
    if factual := [change for change in passages if change.facts]:
        count = sum(len(change.facts) for change in factual)
        blocks += [Heading(f"{plural(count, 'fact')} changed{remark}:")]
        blocks += _list_changes(factual, most)
    for fate, pages in (("removed", changes.pages_removed), ("added", changes.pages_added)):
        if pages:
            names = some_of(pages, 3 * most if most else len(pages))
            lead = Phrase(f"{plural(len(pages), 'page')} {fate}: ", "strong")
            blocks.append(Facts([("pages", [lead, names])]))
    whole = {*changes.pages_removed, *changes.pages_added}
    reworded = [
        change
        for change in passages
        if not change.facts and (change.kind == "edited" or change.source not in whole)
    ]
    if reworded:
        counted = plural(len(reworded), "other passage" if factual else "passage")
        blocks += [Heading(f"{counted} changed{remark}:"), *_list_changes(reworded, most)]
    return blocks


def _list_changes(changes: Sequence[DocChange], most: int | None) -> list[Block]:
    lines: list[tuple[str, Words]] = []
    for change in changes[:most]:
        head: list[str | Phrase] = [Phrase(change.ref, "strong", verbatim=True)]
        if change.facts:
            facts = [_describe_fact(fact, change.kind) for fact in change.facts]
            head += ["  ", Phrase(some_of(facts, _FACTS_SHOWN if most else len(facts)), "error")]
        lines.append((change.kind, head))
        for label, text in _show_words(change.was, change.now, _PLACES_SHOWN if most else None):
            lines.append(("", [Phrase(f"{label} ", "muted"), Phrase(text, verbatim=True)]))
    return [Facts(lines + _count_rest(len(changes), most))]


def _describe_fact(fact: FactChange, kind: str) -> str:
    if kind != "edited":
        return fact.was or fact.now
    return f"{fact.was or '(nothing)'} → {fact.now or '(nothing)'}"


def _show_words(was: str, now: str, most: int | None = _PLACES_SHOWN) -> Iterator[tuple[str, str]]:
    """The lines `was` and `now`, which start just before the words that changed."""
    places = excerpt_differences(was, now, _CONTEXT_WORDS) if was and now else []
    for place in places[:most] or [(was, now)]:
        for label, text in zip(("was", "now"), place, strict=True):
            if text:
                yield label, excerpt(text, _LINE_CHARACTERS) if most else text
    if most and len(places) > most:
        yield "and", plural(len(places) - most, "more place")


def _count_rest(total: int, most: int | None) -> list[tuple[str, Words]]:
    if most is None or total <= most:
        return []
    return [("", Phrase(f"… and {total - most:,} more, which --json lists", "muted"))]


def describe_broken(report: GateReport, most: int | None) -> list[Block]:
    """The cases that broke, each with its answer and the passages that differed for it."""
    if not (cases := report.answers.broken if report.answers else []):
        return []
    are_listed = bool(report.changes and any(one.tested for one in report.changes.passages))
    has_many_suites = bool(report.answers and len(report.answers.comparisons) > 1)
    entries = []
    for case in cases[:most]:
        lines = [("failed", f"{name}: {reason}") for name, reason in case.failed.items()]
        lines += [
            ("got", text) for label, text in _show_words(case.was, case.now, 1) if label == "now"
        ]
        for one in case.passages:
            if one.before is None or one.after is None:
                lines.append(("lost" if one.after is None else "was given", one.ref))
            else:
                lines.append(("edited", one.ref))
                lines += () if are_listed else _show_words(one.before, one.after)
        remark = case.suite if has_many_suites else ""
        entries.append(CaseEntry(case.id, case.question, lines, remark=remark))
    heading = Heading(f"{plural(len(cases), 'answer')} broke:")
    return [heading, Cases(entries, left_out=len(cases) - len(entries))]


def _describe_questions(evaluation: SearchComparison, most: int | None) -> list[Block]:
    gone = [one for one in evaluation.lost if one.is_gone and not one.case]
    lost = [one for one in evaluation.lost if not one.is_gone]
    groups: list[tuple[str, Tone, list[QuestionHits]]] = [
        ("whose passage is changed or gone", "fail", gone),
        ("that the search found before, and misses now", "fail", lost),
        ("that the search missed before, and finds now", "pass", evaluation.gained),
    ]
    if evaluation.before is None or most is None:
        missed = [one for one in evaluation.missed if not one.case]
        groups.append(("that the search misses", "na", missed))
    blocks: list[Block] = []
    for remark, tone, questions in groups:
        entries = [
            CaseEntry(
                one.question,
                lines=[("expected", one.expected), ("got", _name_hits(one.after))],
                tone=tone,
            )
            for one in questions[:most]
        ]
        if entries:
            blocks.append(Heading(f"{plural(len(questions), 'question')} {remark}:"))
            blocks.append(Cases(entries, left_out=len(questions) - len(entries)))
    if ungrounded := evaluation.ungrounded:
        entries = [CaseEntry(question) for question in ungrounded[:most]]
        blocks.append(Heading(f"{plural(len(ungrounded), 'answer')} not grounded in the hits:"))
        blocks.append(Cases(entries, left_out=len(ungrounded) - len(entries)))
    return blocks


def _name_hits(hits: Sequence[Hit]) -> str:
    return some_of(dict.fromkeys(hit.ref for hit in hits), 3) or "nothing"


def _list_stages(report: GateReport, most: int | None) -> _Lines:
    for name, label in _STAGE_LABELS.items():
        if (stage := report.stages.get(name)) is None:
            if name != "suite" or report.basis.suites:
                yield label, Phrase("not run", "muted")
            continue
        yield label, [_OUTCOMES[stage.outcome], _sum_up(report, name)]
        remarks = [Phrase(reword_reason(reason), "fail") for reason in stage.reasons]
        remarks += [Phrase(note, "muted") for note in stage.notes]
        yield from (("", remark) for remark in remarks[:most])
        yield from _count_rest(len(remarks), most)
    compared = f", compared with {report.basis.active}" if report.basis.active else ""
    yield "snapshot", report.candidate + compared


def _sum_up(report: GateReport, stage: StageName) -> str:
    if stage == "sanity":
        before, after = report.sanity.chunks_before, report.sanity.chunks_after
        return f": {plural(after, 'chunk')}{_say_before(before, after)}"
    if stage == "eval" and (evaluation := report.evaluation):
        rate, earlier = evaluation.after.hit_rate, evaluation.before
        if gone := sum(one.is_gone for one in [*evaluation.lost, *evaluation.missed]):
            lack = f": the docs lack the passage for {gone:,} of {plural(rate.n, 'question')}"
            rest = f", and the search finds {rate.k:,} of the other {rate.n - gone:,}"
            return lack + rest if gone < rate.n else lack
        found = f"{rate.k:,} of {plural(rate.n, 'question')}"
        before = earlier.hit_rate.k if earlier else None
        return f": the search finds the passage for {found}{_say_before(before, rate.k)}"
    if report.answers and report.answers.comparisons:
        broken = len(report.answers.broken)
        return f": {plural(broken, 'answer') if broken else 'no answer'} broke"
    return ""


def _say_before(before: int | None, after: int) -> str:
    if before is None:
        return ""
    return ", as before" if before == after else f" ({before:,} before)"


def _tabulate(name: StageName, stage: Stage) -> Table:
    rows = []
    for figure in stage.figures:
        sign = Phrase("✓", "pass") if figure.holds else Phrase("✗", "fail")
        limit = Phrase(figure.limit, "muted")
        rows.append(
            Row([figure.name, figure.active, figure.candidate, limit, sign if figure.limit else ""])
        )
    return Table((_STAGE_LABELS[name], BEFORE, NOW, "rule", ""), rows)


def describe_diff(diff: SnapshotDiff) -> list[Block]:
    """All that differs between two snapshots, with the changed words."""
    sides = f"from {diff.before} to {diff.after}"
    if diff.figures:
        headline = Headline(f"{plural(len(diff.figures), 'page')} changed {sides}.")
    else:
        headline = Headline(f"No page changed {sides}.")
    blocks: list[Block] = [headline]
    if diff.figures and not diff.changes.passages:
        blocks.append(Paragraph("Their words are the same."))
    blocks += _describe_changes(diff.changes, diff.changes.passages, "", None)
    lines: list[tuple[str, Words]] = []
    for key, (before, after) in diff.settings.items():
        lines.append(("setting", f"{key}: {as_text(before)} → {as_text(after)}"))
    for label, refs in (("refs gone", diff.refs.removed), ("new refs", diff.refs.added)):
        if refs:
            lines.append((label, ", ".join(refs)))
    for name, (_, source) in diff.figures.items():
        if source and source.error:
            lines.append(("unreadable", f"{name}: {source.error}"))
    return [*blocks, Facts(lines + [("note", note) for note in diff.notes])]
