"""A run's true failure rate, from labels on a random sample of that very run."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from evalconf.core.errors import InputError
from evalconf.core.files import shown_path
from evalconf.core.json_files import read_versioned
from evalconf.core.result import Result
from evalconf.core.run import AuditedRate, Run
from evalconf.project.calibration import adjust_trust
from evalconf.project.labels import (
    DraftLine,
    disputed_drafts,
    draft_of,
    judge_folder,
    read_drafts,
    shared_random,
)
from evalconf.project.loading import Project
from evalconf.stats.rates import Rate, Stratum, post_stratified
from evalconf.store.results import Results

VERSION = 1
_JUDGED = ("pass", "fail", "error")


class AuditSample(Struct, frozen=True):
    """The committed record of a draw. It needs no store to be labelled, or summed up."""

    version: int
    run: str
    judged: dict[str, int]  # the run's outputs, by the judge's outcome
    drafts: dict[str, str]  # the judge's outcome for each that was drawn


class Audit(Struct, frozen=True):
    """An audit's sample, with what its labels say so far."""

    sample: AuditSample
    waiting: list[str]  # drafts with no label, or a disputed one
    disputed: list[str]
    strata: dict[str, Stratum]  # by the judge's outcome

    @property
    def failure_rate(self) -> AuditedRate | None:
        """The true failure rate. None until all are labelled: those put off are not random."""
        if self.waiting:
            return None
        value, interval = post_stratified(list(self.strata.values()))
        return AuditedRate(value=value, interval=interval, n=len(self.sample.drafts))

    def to_json(self) -> dict[str, Any]:
        return {
            "run": self.sample.run,
            "judged": self.sample.judged,
            "n": len(self.sample.drafts),
            "drafts": list(self.sample.drafts),
            "waiting": self.waiting,
            "failure_rate": msgspec.to_builtins(self.failure_rate),
        }


def audit_path(project: Project, judge: str, run_id: str) -> Path:
    return judge_folder(project, judge) / "audits" / f"{run_id}.json"


def read_audit_sample(path: Path) -> AuditSample:
    try:
        return msgspec.convert(read_versioned(path, VERSION), AuditSample)
    except msgspec.ValidationError as error:
        raise InputError(
            f"{shown_path(path)} is damaged: {error}", hint="restore it from git"
        ) from None


def audit_paths(project: Project, judge: str) -> list[Path]:
    return sorted(audit_path(project, judge, "").parent.glob("*.json"))


def audited_drafts(project: Project, judge: str) -> dict[str, str]:
    """The id of each draft that an audit drew, with the run that it came from."""
    samples = map(read_audit_sample, audit_paths(project, judge))
    return {draft_id: sample.run for sample in samples for draft_id in sample.drafts}


def draw_from_results(
    judge: str, run: Run, results: Iterable[Result], size: int
) -> tuple[AuditSample, list[DraftLine]]:
    """Draw an audit's sample, which is the same each time, and give its drafts too."""
    judged = [
        (grade.outcome, result)
        for result in results
        if result.output and (grade := result.worst.grades.get(judge)) and grade.outcome in _JUDGED
    ]
    drawn = sorted(judged, key=lambda one: shared_random("audit", run.id, one[1].case.id))[:size]
    lines = [(draft_of(run, result), outcome) for outcome, result in drawn]
    counts: Counter[str] = Counter(outcome for outcome, _ in judged)
    sample = AuditSample(
        version=VERSION,
        run=run.id,
        judged={outcome: counts[outcome] for outcome in _JUDGED},
        drafts={line["draft_id"]: outcome for line, outcome in lines},
    )
    return sample, [line for line, _ in lines]


def sum_up_audit(project: Project, judge: str, sample: AuditSample) -> Audit:
    """Set the labels on an audit's sample against the judge's verdicts."""
    question, drafts = project.config.judges[judge].question, read_drafts(project, judge)
    fails = {
        draft.id: draft.fails
        for draft in drafts
        if draft.label and not (draft.verdicts.disputed or draft.label.is_outdated(question))
    }
    strata = {}
    for outcome, size in sample.judged.items():
        own = [
            fails[one] for one, said in sample.drafts.items() if said == outcome and one in fails
        ]
        strata[outcome] = Stratum(size, Rate(sum(own), len(own)))
    waiting = [one for one in sample.drafts if one not in fails]
    disputed = [draft.id for draft in disputed_drafts(drafts) if draft.id in sample.drafts]
    return Audit(sample=sample, waiting=waiting, disputed=disputed, strata=strata)


def with_audits(project: Project, results: Results) -> Run:
    """The run with what is known today of its judges' true failure rates."""
    run = results.run
    trust = {judge: adjust_trust(run, judge, known) for judge, known in run.trust.items()}
    for judge in trust:
        path = audit_path(project, judge, run.id)
        if judge in project.config.judges and path.exists():
            sample = read_audit_sample(path)
            # After --resume the run has other outputs, of which this is no random sample.
            if sample == draw_from_results(judge, run, results.read(), len(sample.drafts))[0]:
                rate = sum_up_audit(project, judge, sample).failure_rate
                trust[judge] = replace(trust[judge], audit=rate or msgspec.UNSET)
    return replace(run, trust=trust)
