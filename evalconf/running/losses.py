"""What a run lost against its baseline, beyond single cases that newly fail."""

from collections.abc import Iterator

from evalconf.core.run import Run
from evalconf.core.scores import state_of
from evalconf.core.text import plural
from evalconf.running.baseline import Baseline, KnownCase, known_cases
from evalconf.stats import flakiness
from evalconf.stats.paired import ALPHA, Flips, holm
from evalconf.stats.scores import ScoreRows
from evalconf.stats.wording import score_text
from evalconf.store.results import Results

_Pairs = dict[str, tuple[KnownCase, KnownCase]]  # by case id


def note_losses(results: Results, baseline: Baseline) -> None:
    """Put each in a sentence, into the run's tally."""
    run, tally = results.run, results.run.tally
    names = [name for name in run.pins.checks if name in baseline.run.pins.checks]
    if not (run.scope.confirm or tally.scores or any(tally.checks[name]["na"] for name in names)):
        return
    pairs = {
        case_id: (known, now)
        for case_id, now in known_cases(results).items()
        if (known := baseline.known(case_id, now.hash))
    }
    alike = [name for name in names if name not in baseline.redefined]
    # A check that was rewritten and then applies to nothing is a mistake, not a loss.
    tally.losses = list(_undecided(pairs, alike if run.checked_nothing else names, run))
    tally.losses += _broad(pairs, alike, baseline.run, run) if run.scope.confirm else ()
    fallen = dict(_fallen(pairs, alike, run))
    tally.losses += [words for name, words in fallen.items() if not tally.only_measures(name)]
    tally.falls = [words for name, words in fallen.items() if tally.only_measures(name)]


def _clusters(pairs: _Pairs) -> dict[str, str] | None:
    return {case_id: now.cluster for case_id, (_, now) in pairs.items() if now.cluster} or None


def _fallen(pairs: _Pairs, names: list[str], run: Run) -> Iterator[tuple[str, str]]:
    rows, repeat = ScoreRows(run.tally.scale, _clusters(pairs)), run.scope.repeat
    for case_id, (known, now) in pairs.items():
        for name in names:
            if name in known.results and name in now.results:
                rows.add(name, case_id, known.grade(name, repeat), now.grade(name, repeat))
    for row in rows.as_family():
        if not row.only_outcomes and row.shifts.verdict(row.p_adjusted) == "worse":
            was, now_ = score_text(row.shifts.before), score_text(row.shifts.after)
            cases = plural(row.shifts.n, "case")
            yield row.name, f"{row.name} scores {now_} over {cases}, against {was} in the baseline"


def _undecided(pairs: _Pairs, names: list[str], run: Run) -> Iterator[str]:
    repeat = run.scope.repeat
    tables = [
        Flips(
            (
                (case_id, state_of(known.grade(name, repeat)), state_of(now.grade(name, repeat)))
                for case_id, (known, now) in pairs.items()
                if name in known.results and name in now.results
            ),
            _clusters(pairs),
        ).against("na")
        for name in names
    ]
    for name, table, p in zip(names, tables, holm([table.p for table in tables]), strict=True):
        if p < ALPHA and table.broke > table.fixed:
            cases = plural(table.broke, "case")
            yield f"{name} has nothing to check in {cases} that it checked in the baseline"


def _broad(pairs: _Pairs, names: list[str], before: Run, run: Run) -> Iterator[str]:
    for name in names:
        rates = [
            (known.passes(name, before.scope.repeat), now.passes(name, run.scope.repeat))
            for known, now in pairs.values()
        ]
        if flakiness.broad_loss_p(
            rates, (_clusters(pairs) or {}).values()
        ) <= flakiness.ALPHA / len(names):
            was, now = (
                sum(r.k for r in side) / sum(r.n for r in side) for side in zip(*rates, strict=True)
            )
            yield f"{name} passes {now:.1%} of its draws, against {was:.1%} in the baseline"
