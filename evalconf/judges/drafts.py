"""Taking a judge's drafts from the outputs of a run: at random, for an audit, or spoiled."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import msgspec
from msgspec import Struct

from evalconf.core.errors import InputError, StateError
from evalconf.core.json_files import write_json
from evalconf.core.result import Result, combine_outcomes
from evalconf.core.run import Run
from evalconf.project import audits
from evalconf.project.audits import AuditSample, audit_path, draw_from_results
from evalconf.project.labels import (
    DRAWN,
    Draft,
    DraftLine,
    PileShares,
    add_drafts,
    draft_of,
    make_draft_of_output,
    read_drafts,
    shared_random,
)
from evalconf.project.loading import Project
from evalconf.runs.archive import Archive
from evalconf.runs.graders.judge import judge_applies
from evalconf.runs.probe import SpoiledAnswer

_AUDIT_SIZE = 60


class DrawnDrafts(Struct, frozen=True):
    """How many outputs of a run became drafts, and why the others did not."""

    added: int  # at random
    disagreements: int  # added besides those, for the dev pile
    present: int
    not_applicable: int
    without_output: int


def _add_drawn(
    project: Project, judge: str, lines: Iterable[DraftLine], *, favoured: bool = False
) -> int:
    """Add drafts that came from a run, and give how many were new.

    Once drafts are picked for being hard, the sources that they may come from are kept for dev.
    Those sources are set by lot, so the others, which can be sealed, remain a random sample.
    """
    reserves = favoured or any(draft.drawn.pile for draft in read_drafts(project, judge))

    def marked(line: DraftLine) -> DraftLine:
        is_kept = reserves and _is_for_dev(line["source"])
        return line | {DRAWN: line[DRAWN] | {"pile": "dev"}} if is_kept else line

    return add_drafts(project, judge, map(marked, lines))


def _draw_drafts(
    project: Project,
    judge: str,
    run: Run,
    results: Iterable[Result],
    size: int,
    disagreements: int,
    seed: int,
) -> DrawnDrafts:
    settings, drafts = project.config.judges[judge], read_drafts(project, judge)
    if disagreements:
        _require_judged(run, judge)
    known, fresh, hard = {draft.id for draft in drafts}, {}, []
    present = not_applicable = without_output = 0
    for result in results:
        if result.output is None:
            without_output += 1
        elif judge not in result.case.always and not judge_applies(
            settings, result.case, result.output
        ):
            not_applicable += 1
        elif (line := draft_of(run, result))["draft_id"] in known:
            present += 1
        else:
            fresh[line["draft_id"]] = line
            if _is_disagreement(run, judge, result):
                hard.append(line["draft_id"])
    if not (fresh or present):
        cause = "no output" if not not_applicable else f"no output that '{judge}' applies to"
        raise InputError(f"run {run.id} has {cause}", code="NOTHING_SELECTED")
    order = sorted(fresh, key=lambda draft_id: shared_random("draw", str(seed), draft_id))
    random = [fresh.pop(draft_id) for draft_id in order[:size]]
    closed = _sources_that_may_leave_dev(drafts)
    candidates = (fresh[one] for one in hard if one in fresh)
    extra = [c for c in candidates if _is_for_dev(c["source"]) and c["source"] not in closed]
    extra = extra[:disagreements]
    _add_drawn(project, judge, [*random, *extra], favoured=bool(extra))
    return DrawnDrafts(
        added=len(random),
        disagreements=len(extra),
        present=present,
        not_applicable=not_applicable,
        without_output=without_output,
    )


def add_spoiled_drafts(project: Project, judge: str, spoiled: Iterable[SpoiledAnswer]) -> int:
    """Add spoiled answers as drafts that can only be in the dev pile, and give how many were new.

    Only sources that are kept for dev give any, so no sealed draft has a spoiled twin.
    """
    settings = project.config.judges[judge]
    closed = _sources_that_may_leave_dev(read_drafts(project, judge))
    lines = {}
    for run, case, kind, output in spoiled:
        line = make_draft_of_output(run, case, output) | {"spoiled": kind}
        may_join = _is_for_dev(line["source"]) and line["source"] not in closed
        if may_join and (judge in case.always or judge_applies(settings, case, output)):
            lines[line["draft_id"]] = line
    return _add_drawn(project, judge, lines.values(), favoured=True)


def _require_judged(run: Run, judge: str) -> None:
    if judge not in run.tally.judges:
        raise InputError(
            f"run {run.id} did not ask the judge '{judge}'",
            hint=f"add it to the `judges` of the suite '{run.suite}', and run a tier that has "
            "`judges: advisory`",
        )


def _is_disagreement(run: Run, judge: str, result: Result) -> bool:
    """The judge says one thing, and the checks the other."""
    grades = result.worst.grades
    checks = combine_outcomes(
        [grade.outcome for name, grade in grades.items() if name in run.pins.checks]
    )
    return judge in grades and {grades[judge].outcome, checks} == {"pass", "fail"}


def _is_for_dev(source: str) -> bool:
    return shared_random("dev", source) < PileShares().dev


def _sources_that_may_leave_dev(drafts: Sequence[Draft]) -> set[str]:
    return {draft.source for draft in drafts if (draft.pile or draft.drawn.pile) != "dev"}


def _draw_audit_sample(
    project: Project, judge: str, run: Run, results: Iterable[Result], size: int
) -> AuditSample:
    """Draw an audit's drafts, and write its record.

    The run sets the order, so asking again gives the same drafts, and asking for more adds.
    """
    _require_judged(run, judge)
    if run.status != "finished":
        raise StateError(
            f"run {run.id} has not finished", hint="finish it with `evalconf run --resume`"
        )
    sample, lines = draw_from_results(judge, run, results, size)
    if not lines:
        raise InputError(
            f"'{judge}' applied to no output of run {run.id}",
            hint="check the judge's `when`, or name another run",
            code="NOTHING_SELECTED",
        )
    _add_drawn(project, judge, lines)
    write_json(audit_path(project, judge, run.id), msgspec.to_builtins(sample))
    return sample


class RunName(NamedTuple):
    """A run as the user named it, with the suite and target that narrow the name."""

    name: str
    suite: str | None = None
    target: str | None = None


def add_drafts_from_run(
    project: Project, judge: str, named: RunName, size: int, disagreements: int, seed: int
) -> DrawnDrafts:
    """Add `size` random outputs, and up to `disagreements` hard ones for the dev pile."""
    with Archive(project, named.suite, named.target) as archive:
        run = archive.find(named.name)
        results = archive.results(run).read(order="position")
        return _draw_drafts(project, judge, run, results, size, disagreements, seed)


def audit_run(project: Project, judge: str, named: RunName, size: int | None) -> audits.Audit:
    """Draw an audit's sample, and sum up its labels.

    The sample never shrinks. Where the store lacks the run, the sample's committed record serves.
    """
    with Archive(project, named.suite, named.target) as archive:
        try:
            run = archive.find(named.name)
        except InputError:
            path = audits.audit_path(project, judge, named.name)
            kept = (
                audits.read_audit_sample(path) if named.name.isalnum() and path.exists() else None
            )
            if kept is None or len(kept.drafts) < (size or 0):
                raise
            return audits.sum_up_audit(project, judge, kept)
        path = audits.audit_path(project, judge, run.id)
        earlier = len(audits.read_audit_sample(path).drafts) if path.exists() else 0
        size = max(size or 0, earlier) or _AUDIT_SIZE
        sample = _draw_audit_sample(project, judge, run, archive.results(run).read(), size)
    return audits.sum_up_audit(project, judge, sample)
