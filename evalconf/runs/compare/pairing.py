"""Pairing runs: which results are of the same case, and what each case comes to in all."""

from collections.abc import Collection, Container, Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from evalconf.calls.caller import Account, Caller, Services, for_each, with_services
from evalconf.core.errors import InputError, StateError
from evalconf.core.result import Brief, Grades, Outcome, Result, combine_outcomes
from evalconf.core.run import CallOptions, Run
from evalconf.core.text import plural
from evalconf.project.loading import Project
from evalconf.project.pins import definitions_today, pin_text
from evalconf.runs.graders.panel import Panel
from evalconf.store.database import Store
from evalconf.store.results import Results

CaseKey = tuple[str, str]  # its id and its hash, since an edited case is another case


def shared_repeats(*runs: Run) -> int | None:
    """How many repeats of each run to use. None if a run that has more cannot be cut down.

    A case passes only if every repeat does, so more repeats alone would look like a loss.
    """
    fewest = min(run.scope.repeat for run in runs)
    only_worst = (run for run in runs if run.status == "baseline" and not run.has_draws)
    return None if any(run.scope.repeat > fewest for run in only_worst) else fewest


def pair_cases(
    store: Store, before: Run, after: Run
) -> Iterator[tuple[Brief | None, Brief | None]]:
    """Every case of either run, by id, with None for the run that lacks it. Neither is held."""
    repeats = shared_repeats(before, after)
    olds, news = (_briefs(Results(store, run), repeats) for run in (before, after))
    old, new = next(olds, None), next(news, None)
    while old or new:
        if old and new and old.case_id == new.case_id:
            yield old, new
            old, new = next(olds, None), next(news, None)
        elif old and (new is None or old.case_id < new.case_id):
            yield old, None
            old = next(olds, None)
        else:
            yield None, new
            new = next(news, None)


def index_by_case(results: Results, repeats: int | None = None) -> dict[CaseKey, Brief]:
    """A run's results by case, to pair them with results that come in no order."""
    return {(brief.case_id, brief.case_hash): brief for brief in _briefs(results, repeats)}


def sum_up_outcomes(
    sides: Sequence[Brief], graders: Collection[str], judges: Container[str]
) -> Sequence[Outcome]:
    """What one case comes to on each side, by those of `graders` that graded it on all.

    An error takes the case out whichever way it went, or a failure would stay in and a pass
    would not. A judge's error takes out only the judge, on all sides.
    """
    decided: list[list[Outcome]] = []
    hidden: list[Outcome] = []
    by_a_check = False
    for name in graders:
        outcomes = [side.grades[name].outcome for side in sides if name in side.grades]
        if len(outcomes) < len(sides):
            continue
        if "error" not in outcomes:
            decided.append(outcomes)
        elif not hidden or name not in judges:
            hidden, by_a_check = outcomes, name not in judges
    if by_a_check or not decided:
        return hidden or ["na"] * len(sides)
    return [combine_outcomes(side) for side in zip(*decided, strict=True)]


def not_comparable_error(cause: str, runs: Sequence[Run], hint: str = "") -> StateError:
    """The error for runs that cannot be compared, with a line on each of them."""
    details = [
        f"{run.id}  {run.subject}  {run.pins.dataset}  {pin_text(run.pins.cases)}  "
        f"{plural(run.tally.done, 'case')}"
        for run in runs
    ]
    return StateError(cause, details=details, hint=hint, code="NOT_COMPARABLE")


def _briefs(results: Results, repeats: int | None) -> Iterator[Brief]:
    if repeats is None or repeats == results.run.scope.repeat:
        return results.briefs()
    return (_first_repeats(results, brief, repeats) for brief in results.briefs())


def _first_repeats(results: Results, brief: Brief, count: int) -> Brief:
    whole = results.get(brief.case_id)
    return make_brief(whole, count) if whole else brief


def make_brief(result: Result, repeats: int | None) -> Brief:
    """The brief of a result that is not stored yet, from its first `repeats` attempts."""
    case, first = result.case, Result.of(result.case, *result.attempts[:repeats])
    return Brief(
        case_id=case.id,
        case_hash=case.hash,
        position=case.origin.position,
        outcome=first.outcome,
        standing=result.standing,
        flaky=result.flaky,
        latency=result.latency,
        cost=result.cost,
        grades=first.grades,
    )


def regrade(
    project: Project, runs: tuple[Run, Run], redefined: list[str], repeats: int
) -> tuple[list[str], list[dict[str, Grades]]]:
    """Grade both runs again with the redefined checks as they are today.

    Gives the checks for which that was possible, and each run's new grades by case.
    """
    # Comparing calls no model.
    free = {name for name, check in project.config.checks.items() if not check.embedder}
    try:
        today = definitions_today(project, [name for name in redefined if name in free])
        stale = [
            [name for name in today if run.defines(name).isdisjoint(today[name])] for run in runs
        ]
        # A baseline file keeps no outputs.
        lacking = [own for run, own in zip(runs, stale, strict=True) if run.status == "baseline"]
        names = [name for name in today if not any(name in own for own in lacking)]
        works = [
            partial(_grade, project, run, [name for name in own if name in names], repeats)
            for run, own in zip(runs, stale, strict=True)
        ]
        return names, [with_services(project, CallOptions(), work) for work in works]
    except InputError:  # today's check cannot be loaded
        return [], [{}, {}]


async def _grade(
    project: Project, run: Run, names: list[str], repeats: int, services: Services
) -> dict[str, Grades]:
    panel, caller = Panel(project, names, services), Caller(Account(services))
    found: dict[str, Grades] = {}

    async def grade(result: Result) -> None:
        case, attempts = result.case, result.attempts[:repeats]
        again = [
            replace(one, grades=await panel.grade(case, one.output, caller))
            if one.output
            else replace(one, grades=panel.grade_undecided(case, one.failure or ""))
            for one in attempts
        ]
        found[case.id] = Result.of(case, *again).grades

    if names:
        await for_each(services, Results(services.store, run).read(order="id"), grade)
    return found
