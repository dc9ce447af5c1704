"""Measuring a judge: running it on a pile of labelled drafts, exactly as a run would."""

from functools import partial
from typing import Any

from msgspec.structs import replace

from evalconf.calls.caller import Account, Caller, OnTotal, Services, for_each, with_services
from evalconf.calls.recording import Recording
from evalconf.core.environment import now, user_name
from evalconf.core.errors import InputError, UndecidedError
from evalconf.core.fields import lookup
from evalconf.core.output import Spending, logged_case
from evalconf.core.result import Grade, Grades
from evalconf.core.run import CallOptions
from evalconf.core.text import plural
from evalconf.judges.findings import Findings, labeller_agreement
from evalconf.judges.piles import (
    exposed_drafts,
    find_drafts_in_prompt,
    load_pile,
    warn_of_leaks,
)
from evalconf.project.calibration import (
    Calibration,
    Measurement,
    cell_of,
    labels_hash,
    read_calibration,
    write_calibration,
)
from evalconf.project.labels import (
    Draft,
    judge_folder,
    outdated_drafts,
    questions_of,
    read_drafts,
)
from evalconf.project.loading import Project
from evalconf.project.pins import pin_judge
from evalconf.project.settings import JudgeSettings
from evalconf.runs.graders.judge import pick_shown_fields
from evalconf.runs.graders.panel import Panel
from evalconf.store.database import take_turn
from evalconf.store.runs import add_measurement


async def _measure_pile(
    project: Project,
    services: Services,
    judge: str,
    *,
    pile: str = "sealed",
    by: str | None = None,
    reveal: bool = False,
    on_progress: OnTotal = lambda *_: None,
) -> Findings:
    settings, every = project.config.judges[judge], read_drafts(project, judge)
    drafts = load_pile(project, judge, every, pile)
    for path in filter(None, [by, settings.trust.by]):
        if all(lookup(draft.fields, path) in (None, "") for draft in drafts):
            fields = ", ".join(drafts[0].fields)
            raise InputError(f"{drafts[0].place}: no draft has '{path}' to slice by (has {fields})")
    _refuse_sealed_in_prompt(project, judge, every)
    drafts = _load_unseen_drafts(project, judge, drafts, every)
    read_calibration(project, judge)  # a damaged file should show before calls are paid for
    pins, warnings = pin_judge(project, judge), list(warn_of_leaks(project, judge, every))
    if unpiled := sum(bool(draft.label and not draft.pile) for draft in every):
        warnings.append(f"left out {plural(unpiled, 'label')} with no pile; run `judge split`")
    grades, usage = await _grade(project, services, judge, drafts, on_progress)
    cells = {draft.key: cell_of(draft.fails, grades[draft.id].outcome) for draft in drafts}
    measurement = Measurement(
        pins=pins,
        pile=pile,
        labels=labels_hash(project, judge, drafts),
        measured=now(),
        cells=cells,
    )
    unnamed = (draft.key for draft in every if draft.label and not draft.label.question)
    questions_of(project, judge).assume(unnamed)
    if pile == "sealed":
        measurement, calibration = _calibrate(project, judge, measurement, drafts, reveal)
    else:
        add_measurement(services.store, judge, pile, measurement.to_record())
        calibration = read_calibration(project, judge)
    sealed = [draft for draft in every if draft.pile == "sealed"]
    return Findings(
        judge=judge,
        trust=settings.trust,
        measurement=measurement,
        drafts=drafts,
        by=by or settings.trust.by,
        grades=grades,
        shows_disagreements=reveal or pile != "sealed",
        looks=calibration.looks(sealed),
        spent=calibration.is_spent(sealed),
        outdated=[draft.id for draft in outdated_drafts(drafts)],
        usage=usage,
        leaks=warnings,
        labellers=labeller_agreement(every),
    )


async def _grade(
    project: Project, services: Services, name: str, drafts: list[Draft], on_progress: OnTotal
) -> tuple[Grades, Spending]:
    command = f"evalconf judge measure {name} --record"
    recording = Recording(judge_folder(project, name) / "recording.jsonl", command)
    panel, account = Panel(project, [name], services), Account(services, recording=recording)
    grades: Grades = {}

    async def grade(draft: Draft) -> None:
        try:
            case, output = logged_case(draft.id, draft.text, draft.fields, (name,))
        except UndecidedError as unreadable:
            grades[draft.id] = Grade("error", str(unreadable))
            return
        caller = Caller(account, case.id)
        grades[draft.id] = (await panel.grade(case, output, caller))[name]
        caller.finish()

    try:
        await for_each(services, drafts, grade, lambda done: on_progress(done, len(drafts)))
    finally:
        if services.options.record:
            recording.save(project.root)
    return grades, account.spending


def _calibrate(
    project: Project, judge: str, new: Measurement, sealed: list[Draft], reveal: bool
) -> tuple[Measurement, Calibration]:
    with take_turn(project.home, f"{judge}.calibration"):
        calibration = read_calibration(project, judge)
        before = (list(calibration.measurements), list(calibration.reveals))
        old = calibration.find(new.pins, new.labels)
        # A version that was fixed before the reveal cannot have been tuned on it.
        new = replace(new, after_reveal=old.after_reveal if old else calibration.is_spent(sealed))
        decided = new.confusion.tpr.n + new.confusion.tnr.n
        # An outage must not replace a measurement that was whole.
        is_news = old is None or (
            old.cells != new.cells and new.confusion.errors <= old.confusion.errors
        )
        if decided and is_news:
            calibration.measurements = [*(m for m in before[0] if m is not old), new]
        if reveal and not calibration.revealed.issuperset(new.cells):
            keys = " ".join(sorted(new.cells))
            calibration.reveals.append(
                {"when": now(), "who": user_name(project.root), "drafts": keys}
            )
        if (calibration.measurements, calibration.reveals) != before:
            write_calibration(project, judge, calibration)
    return new, calibration


def _refuse_sealed_in_prompt(project: Project, judge: str, drafts: list[Draft]) -> None:
    if leaked := find_drafts_in_prompt(project, judge, drafts, "sealed"):
        raise InputError(
            f"the prompt of '{judge}' holds {plural(len(leaked), 'draft')} of the sealed pile",
            details=[f"{draft.place}: {draft.id}" for draft in leaked[:20]],
            hint=f"take examples from `evalconf judge examples {judge}` instead",
            code="SEALED_IN_PROMPT",
        )


def _load_unseen_drafts(
    project: Project, judge: str, pile: list[Draft], drafts: list[Draft]
) -> list[Draft]:
    """The drafts of a pile that can measure the judge, as its prompt does not hold them."""
    if pile[0].pile == "sealed" and (leaked := exposed_drafts(drafts)):
        raise InputError(
            f"the source of {plural(len(leaked), 'sealed draft')} is also in another pile, "
            f"so '{judge}' would look better than it is",
            details=[f"{draft.place}: {draft.id} of {draft.source}" for draft in leaked[:20]],
            hint=f"`evalconf judge split {judge} --retire` moves such drafts to dev",
        )
    known = {draft.id for draft in find_drafts_in_prompt(project, judge, pile, "dev")}
    if unseen := [draft for draft in pile if draft.id not in known]:
        return unseen
    raise InputError(
        f"the prompt of '{judge}' holds every draft of the dev pile",
        hint=f"take examples from `evalconf judge examples {judge}` instead",
    )


def measure_judge(project: Project, judge: str, options: CallOptions, **asked: Any) -> Findings:
    """Run the judge on a pile, and set its verdicts against the labels."""
    return with_services(project, options, partial(_measure_pile, project, judge=judge, **asked))


def shown_to_judge(settings: JudgeSettings, draft: Draft) -> dict[str, str]:
    """What the judge is shown besides the draft's text, by field."""
    return pick_shown_fields(settings, *logged_case(draft.id, draft.text, draft.fields))
