"""Splitting labelled drafts into piles, and running a judge on one, exactly as a run would."""

import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain, zip_longest
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalconf.calls.caller import Account, Caller, OnTotal, Services, for_each, with_services
from evalconf.calls.recording import Recording
from evalconf.core.environment import now, user_name
from evalconf.core.errors import InputError, UndecidedError
from evalconf.core.fields import lookup
from evalconf.core.files import read_text
from evalconf.core.output import Spending, logged_case
from evalconf.core.result import Grade, Grades
from evalconf.core.run import CallOptions
from evalconf.core.text import loose_form, plural, some_of
from evalconf.judges.findings import Findings, labeller_agreement
from evalconf.judges.labelling import set_piles
from evalconf.judges.piles import (
    TOO_SHORT_TO_TELL,
    PileShares,
    deal_piles,
    divided_sources,
    exposed_drafts,
    twin_key,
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
    PILES,
    Draft,
    disputed_drafts,
    judge_folder,
    outdated_drafts,
    questions_of,
    read_drafts,
    require_labelled,
)
from evalconf.project.loading import Project
from evalconf.project.overlap import EvalCases
from evalconf.project.pins import pin_judge
from evalconf.project.settings import JudgeSettings
from evalconf.runs.graders.judge import pick_shown_fields
from evalconf.runs.graders.panel import Panel
from evalconf.stats.rates import Rate
from evalconf.store.database import take_turn
from evalconf.store.runs import add_measurement


def _load_pile(project: Project, judge: str, drafts: list[Draft], pile: str) -> list[Draft]:
    """The labelled drafts of one pile. It is an error if there is none."""
    labelled = require_labelled(project, judge, drafts)
    if found := [draft for draft in labelled if draft.pile == pile]:
        return found
    others = sorted({draft.pile for draft in labelled} - {""})
    hint = f"run `evalconf judge split {judge}`"
    if all(draft.pile for draft in labelled):
        hint = f"label more drafts and {hint}; the piles there are: {', '.join(others)}"
    raise InputError(f"'{judge}' has no draft in the {pile} pile", hint=hint, code="EMPTY_PILE")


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
    drafts = _load_pile(project, judge, every, pile)
    for path in filter(None, [by, settings.trust.by]):
        if all(lookup(draft.fields, path) in (None, "") for draft in drafts):
            fields = ", ".join(drafts[0].fields)
            raise InputError(f"{drafts[0].place}: no draft has '{path}' to slice by (has {fields})")
    _refuse_sealed_in_prompt(project, judge, every)
    drafts = _load_unseen_drafts(project, judge, drafts, every)
    read_calibration(project, judge)  # a damaged file should show before calls are paid for
    pins, warnings = pin_judge(project, judge), list(_warn_of_leaks(project, judge, every))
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
    recording = Recording(judge_folder(project, name) / "recording.jsonl")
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
    if leaked := _find_drafts_in_prompt(project, judge, drafts, "sealed"):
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
    known = {draft.id for draft in _find_drafts_in_prompt(project, judge, pile, "dev")}
    if unseen := [draft for draft in pile if draft.id not in known]:
        return unseen
    raise InputError(
        f"the prompt of '{judge}' holds every draft of the dev pile",
        hint=f"take examples from `evalconf judge examples {judge}` instead",
    )


def _warn_of_leaks(project: Project, judge: str, drafts: list[Draft]) -> Iterator[str]:
    """Say what could make a measurement look better or surer than it is."""
    if old := outdated_drafts(drafts):
        yield (
            f"{plural(len(old), 'label')} answered an older wording of the question: "
            f"{some_of([draft.id for draft in old])}; `evalconf tui --judge {judge}` asks again, "
            f"and `evalconf judge reworded {judge}` keeps them if it still means the same"
        )
    if open_ := disputed_drafts(drafts):
        yield (
            f"people disagree on {plural(len(open_), 'draft')}: {some_of([d.id for d in open_])}; "
            f"the first label counts until `evalconf tui --judge {judge} --page disputes` "
            "settles it"
        )
    if sources := divided_sources(drafts):
        yield f"drafts of one source are in several piles: {some_of(sources)}"
    if leaked := _find_drafts_in_prompt(project, judge, drafts, "dev"):
        names = some_of([draft.id for draft in leaked])
        yield f"the prompt holds drafts of the dev pile, which its figures leave out: {names}"
    # Every draft from a run is an eval case, which does no harm until it stands in the prompt.
    used = {draft.id for draft in _find_drafts_in_prompt(project, judge, drafts, "build")}
    if build := [d for d in drafts if d.pile == "build" and (d.id in used or not d.drawn.run)]:
        yield from _warn_of_examples_among_cases(project, build)


def _warn_of_examples_among_cases(project: Project, build: list[Draft]) -> Iterator[str]:
    try:
        cases = EvalCases(project)
    except InputError as error:
        yield f"the build pile could not be held against the eval cases: {error.cause}"
        return
    found = {
        draft.id: cases.find(draft.id, draft.fields | {"draft": draft.text, "source": draft.source})
        or (draft.drawn.run and draft.source)
        for draft in build
    }
    if among := {draft_id: case for draft_id, case in found.items() if case}:
        (first, case), *others = among.items()
        names = some_of([one for one, _ in others])
        also = f", and {len(others):,} more are eval cases: {names}" if others else ""
        yield (
            f"the build example {first} is also the eval case {case}{also}; "
            "an example in the prompt tells the judge its verdict on that case"
        )


def _find_drafts_in_prompt(
    project: Project, judge: str, drafts: list[Draft], pile: str
) -> list[Draft]:
    name = project.config.judges[judge].prompt
    # An example may have been pasted as a JSON string.
    text = read_text(project.root / name) if name else ""
    unescaped = text.replace("\\n", " ").replace("\\", "")
    prompt = loose_form(f"{text} {unescaped}")
    texts = ((draft, loose_form(draft.text)) for draft in drafts if draft.pile == pile)
    return [
        draft
        for draft, text in texts
        if len(text) >= TOO_SHORT_TO_TELL
        and text in prompt
        and re.search(rf"(?<![a-z0-9]){re.escape(text)}(?![a-z0-9])", prompt)
    ]


class Split(Struct, frozen=True):
    """A judge's drafts after a split, and how many of them it moved."""

    drafts: list[Draft]
    assigned: int
    retired: int
    warnings: list[str]

    def counts(self, pile: str) -> dict[str, int]:
        own = [draft for draft in self.drafts if draft.pile == pile]
        failing, sources = sum(d.fails for d in own), len({d.source for d in own})
        return {"pass": len(own) - failing, "fail": failing, "sources": sources}

    def to_json(self) -> dict[str, Any]:
        return {
            "piles": {pile: self.counts(pile) for pile in PILES},
            "assigned": self.assigned,
            "retired": self.retired,
            "unlabelled": sum(draft.label is None for draft in self.drafts),
            "warnings": self.warnings,
        }


def split_drafts(
    project: Project, judge: str, shares: PileShares, seed: int, *, retire: bool = False
) -> Split:
    """Give each labelled draft a pile.

    `retire` first moves the sealed drafts that were revealed, or share a source, to dev.
    """
    if shares.build + shares.dev >= 1:
        raise InputError(
            "--build and --dev together leave nothing for the sealed pile",
            hint="lower one of the two",
        )
    drafts = read_drafts(project, judge)
    revealed = read_calibration(project, judge).revealed if retire else set()
    spent = {d.source for d in drafts if d.pile == "sealed" and d.key in revealed}
    spent |= {draft.source for draft in exposed_drafts(drafts) if retire}
    if retired := {d.id: "dev" for d in drafts if d.pile == "sealed" and d.source in spent}:
        set_piles(project, judge, retired)
        drafts = read_drafts(project, judge)
    labelled = require_labelled(project, judge, drafts)
    if piles := deal_piles(labelled, project.config.judges[judge], shares, seed):
        set_piles(project, judge, piles)
        drafts = read_drafts(project, judge)
    done = Split(drafts, len(piles), len(retired), list(_warn_of_leaks(project, judge, drafts)))
    trust, sealed = project.config.judges[judge].trust, done.counts("sealed")
    for verdict, least in (("fail", trust.min_tpr), ("pass", trust.min_tnr)):
        if Rate(sealed[verdict], sealed[verdict]).interval[0] < least:
            done.warnings.append(
                f"with {plural(sealed[verdict], f'sealed {verdict}ing draft')}, even a flawless "
                f"judge cannot be shown to reach {least:.0%}; label more"
            )
    return done


def pick_examples(project: Project, judge: str, limit: int | None) -> tuple[list[Draft], list[str]]:
    """Pick drafts for the prompt, with warnings about them.

    Failing and passing drafts come in turn, those with a reason first.
    """
    drafts = read_drafts(project, judge)
    build = [d for d in _load_pile(project, judge, drafts, "build") if not d.verdicts.disputed]
    # A pile that was set by hand may hold a sealed draft's twin.
    settings = project.config.judges[judge]
    sealed = {twin_key(draft, settings) for draft in drafts if draft.pile == "sealed"}
    build = [draft for draft in build if twin_key(draft, settings) not in sealed]
    build.sort(key=lambda draft: not (draft.label and draft.label.reason))
    failing, passing = ([d for d in build if d.fails == fails] for fails in (True, False))
    mixed = [draft for draft in chain.from_iterable(zip_longest(failing, passing)) if draft]
    return mixed[:limit], list(_warn_of_leaks(project, judge, drafts))


def confirm_rewording(project: Project, judge: str) -> dict[str, int]:
    """Note that the older wordings of the question mean the same as today's.

    Gives each such wording, with the number of drafts whose labels count again.
    """
    old = outdated_drafts(read_drafts(project, judge))
    wordings = Counter(
        question for draft in old for question in {one.question for one in draft.verdicts.heard}
    )
    if wordings:
        questions_of(project, judge).confirm(sorted(wordings), user_name(project.root))
    return dict(wordings)


def measure_judge(project: Project, judge: str, options: CallOptions, **asked: Any) -> Findings:
    """Run the judge on a pile, and set its verdicts against the labels."""
    return with_services(project, options, partial(_measure_pile, project, judge=judge, **asked))


def shown_to_judge(settings: JudgeSettings, draft: Draft) -> dict[str, str]:
    """What the judge is shown besides the draft's text, by field."""
    return pick_shown_fields(settings, *logged_case(draft.id, draft.text, draft.fields))
