"""Pairing runs: which results are of the same case, and what each case comes to in all."""

from collections.abc import Collection, Container, Iterator, Sequence

from evalconf.core.errors import StateError
from evalconf.core.grade import Outcome, overall
from evalconf.core.result import Brief, Result
from evalconf.core.run import Run
from evalconf.core.text import plural
from evalconf.lock.moves import pin_text
from evalconf.store.database import Store
from evalconf.store.results import Results

CaseKey = tuple[str, str]  # its id and its hash, since an edited case is another case


def shared_repeats(*runs: Run) -> int | None:
    """How many repeats of each run to use. None if a run that has more cannot be cut down.

    A case passes only if every repeat does, so more repeats alone would look like a loss.
    """
    fewest = min(run.scope.repeat for run in runs)
    only_worst = (run for run in runs if run.status == "baseline" and not run.scope.has_draws)
    return None if any(run.scope.repeat > fewest for run in only_worst) else fewest


def pairs(store: Store, before: Run, after: Run) -> Iterator[tuple[Brief | None, Brief | None]]:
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


def by_case(results: Results, repeats: int | None = None) -> dict[CaseKey, Brief]:
    """One side of a pairing whose other side comes in no order."""
    return {(brief.case_id, brief.case_hash): brief for brief in _briefs(results, repeats)}


def totals(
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
    return [overall(side) for side in zip(*decided, strict=True)]


def not_comparable(cause: str, runs: Sequence[Run], hint: str = "") -> StateError:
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
    return brief_of(whole, count) if whole else brief


def brief_of(result: Result, repeats: int | None) -> Brief:
    """Of a result that is not stored yet."""
    case, first = result.case, Result.of(result.case, *result.attempts[:repeats])
    about = (result.standing, result.flaky, result.latency, result.cost)
    return Brief(case.id, case.hash, case.origin.position, first.outcome, *about, first.grades)
