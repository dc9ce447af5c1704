"""Stage 3: are the suites' answers on the candidate as good as on the active snapshot?"""

from collections.abc import Iterator, Sequence, Set
from functools import cached_property
from math import fsum

from evalconf.checks.grounding import find_expected
from evalconf.core.case import NOT_OBEYED, Case, gist_of
from evalconf.core.chunk import Chunk
from evalconf.core.errors import IncompleteError
from evalconf.core.facts import flatten
from evalconf.core.fields import as_text
from evalconf.core.result import Result, blame_of, group_errors
from evalconf.core.run import Run
from evalconf.core.secrets import Edit, secret_replacer
from evalconf.core.steps import Passage
from evalconf.core.text import excerpt, plural, some_of
from evalconf.gate.changes import cut_to_differences
from evalconf.gate.collection import OpenCollection, Progress
from evalconf.gate.notices import Notice
from evalconf.gate.report import (
    Answers,
    BrokenCase,
    ChangedAnswer,
    ChangedPassage,
    Figure,
    OutdatedCase,
    decide_outcome,
    describe_rule,
)
from evalconf.gate.sanity import ROUNDING
from evalconf.gate.suites import GateSuite, Trial, run_trial
from evalconf.project.fixtures import ChunkFinder, Fixture, expected_passages, retrieval_checks
from evalconf.project.settings import GatePolicy
from evalconf.runs.clusters import rate_of
from evalconf.runs.compare.comparison import compare_runs
from evalconf.runs.compare.findings import Comparison, OutcomeRow
from evalconf.runs.graders.panel import list_unsupported_facts
from evalconf.stats.paired import p_text
from evalconf.store.results import Results

_ERRORS_SHOWN = 5
_KEPT_CHARACTERS = 240

_Faults = list[tuple[str, str]]  # a grader, or "" for the suite, and what is wrong with it


def check_answers(
    collection: OpenCollection,
    suites: Sequence[GateSuite],
    candidate: str,
    active: str | None,
    progress: Progress,
    *,
    is_waived: bool,
) -> tuple[Answers, list[Notice]]:
    """Run each suite on both snapshots, and hold the difference to the gate's policy.

    It also gives a notice for each case whose outcome changed.
    """
    policy, snapshots = collection.settings.gate, [active, candidate] if active else [candidate]
    figures: list[Figure] = []
    found = _Findings(collection, candidate)
    reasons, notes, comparisons = [], [], {}
    for suite in suites:
        for ask_all in (False, True):
            trial = run_trial(collection, suite, snapshots, progress, ask_all=ask_all)
            _require_no_errors(collection, trial)
            compared = compare_runs(collection.store, *trial.runs) if active else None
            faults = list(_find_faults(policy, trial, compared, unasked=0))
            # The verdict must not depend on what happens to be in the cache.
            if not faults or faults == list(_find_faults(policy, trial, compared, trial.unasked)):
                break
        prefix = f"{suite.name}: " if len(suites) > 1 else ""
        figures += _list_figures(policy, trial.runs[-1], compared, faults, prefix)
        reasons += [f"{fault} (suite {suite.name})" for _, fault in faults]
        notes += [prefix + note for note in _list_notes(suite, trial)]
        if compared:
            comparisons[suite.name] = compared.to_json()
            olds, news = (Results(collection.store, run) for run in trial.runs)
            for new in news.read(order="position"):
                if new.case.id not in trial.by_chance and (old := olds.get(new.case.id)):
                    found.add(suite.name, old, new)
    answers = Answers(
        outcome=decide_outcome(reasons, is_waived=is_waived),
        figures=figures,
        reasons=reasons,
        notes=notes,
        broken=found.broken,
        comparisons=comparisons,
        changed=found.changed,
        stale=found.stale,
    )
    return answers, found.notices


def _require_no_errors(collection: OpenCollection, trial: Trial) -> None:
    for run in (run for run in reversed(trial.runs) if not run.complete):
        results = Results(collection.store, run)
        groups = group_errors(results.briefs(order="standing"))
        details = [_describe_error(results, ids) for ids in groups[:_ERRORS_SHOWN]]
        if more := len(groups) - len(details):
            details.append(f"and {plural(more, 'other cause')}")
        raise IncompleteError(
            f"{run.tally.with_errors:,} of {plural(run.tally.done, 'case')} of {run.suite} had an "
            f"error on snapshot {run.scope.snapshot}, so nothing was promoted",
            details=details,
            hint="run the command again; the calls that succeeded are cached",
            code="GATE_INCOMPLETE",
        )


def _describe_error(results: Results, ids: list[str]) -> str:
    result = results.get(ids[0])
    assert result
    erred = (f"{n}: {g.reason}" for n, g in result.grades.items() if g.outcome == "error")
    return f"{some_of(ids, 3)}: {result.failure or next(erred, '')}"


def _find_faults(
    policy: GatePolicy, trial: Trial, compared: Comparison | None, unasked: int
) -> Iterator[tuple[str, str]]:
    """What blocks, if so many more cases had been checked, and had not changed."""
    before, after = trial.runs[0], trial.runs[-1]
    if (after.tally.done or not trial.unasked) and not unasked:
        for name in after.pins.graders:
            is_needed = (
                name in after.pins.judges or name == NOT_OBEYED or _has_applied(before, name)
            )
            if is_needed and not _has_applied(after, name):
                yield name, f"{name} applied to no answer"
        if not any(_has_applied(after, name) for name in after.pins.graders):
            yield "", "no code check or trusted judge applied to any answer"
    rates = [rate_of(after.tally, name) for name in after.pins.graders]
    is_measured = any(map(after.tally.only_measures, after.pins.checks))
    if not (compared or is_measured) and any(r.n for r in rates) and not any(r.k for r in rates):
        yield "", "the first snapshot passes no check in any case"
    for row in compared.rows if compared else ():
        by_chance = sum(row.name in graders for graders in trial.by_chance.values())
        if fault := _describe_loss(policy, row, unasked, by_chance):
            yield row.name, fault
    for score in compared.score_rows if compared else ():
        shifts, bounds = score.shifts, score.scale.range
        allowed = policy.tolerance * (shifts.n + unasked) * (bounds[1] - bounds[0] if bounds else 0)
        if score.verdict == "worse" and -fsum(shifts.gains) > allowed + ROUNDING:
            moved = f"from {shifts.before:.3g} to {shifts.after:.3g}"
            yield score.name, f"the score of {score.name} went {moved}"


def _has_applied(run: Run, grader: str) -> bool:
    return bool(rate_of(run.tally, grader).n) or grader in run.tally.scores


def _describe_loss(policy: GatePolicy, row: OutcomeRow, unasked: int, by_chance: int) -> str | None:
    table, failing, idle = row.table, row.drifts["fail"], row.drifts["na"]
    # A case with nothing to check that now fails is broken. One that stops being checked is no fix.
    broke = failing.broke
    allowed = policy.tolerance * (table.n + broke - table.broke + unasked) + ROUNDING
    is_real = row.verdict == "worse"
    if broke - table.fixed > allowed and (is_real or policy.suite_rule == "never_worse"):
        test = ""
        if is_real and broke == table.broke:
            test = f", p = {p_text(row.p_adjusted)}".replace("= <", "< ")
        return (
            f"{row.name} broke in {plural(broke, 'case')}, and was fixed in {table.fixed:,}{test}"
        )
    if policy.suite_rule == "nothing_breaks" and (confirmed := broke - by_chance) > allowed:
        return f"{row.name} broke in {plural(confirmed, 'case')}, and was fixed in {table.fixed:,}"
    if "na" in row.losses and idle.broke - idle.fixed > allowed:
        return f"{row.name} no longer applies to {plural(idle.broke, 'case')}"
    return None


def _list_figures(
    policy: GatePolicy, after: Run, compared: Comparison | None, faults: _Faults, prefix: str
) -> Iterator[Figure]:
    faulty = {name for name, _ in faults}
    if compared is None:
        for name in after.pins.graders:
            if (rate := rate_of(after.tally, name)).n or name in faulty:
                limit = "nothing to compare with"
                yield Figure(
                    name=prefix + name,
                    active="",
                    candidate=str(rate),
                    limit=limit,
                    holds=name not in faulty,
                )
        return
    for row in (row for row in compared.rows if row.table.n or row.changed or row.name in faulty):
        yield Figure(
            name=prefix + row.name,
            active=str(row.table.before),
            candidate=str(row.table.after),
            limit=describe_rule(policy.suite_rule, policy.tolerance),
            holds=row.name not in faulty,
        )
    for score in (score for score in compared.score_rows if score.shifts.n):
        yield Figure(
            name=f"{prefix}{score.name}, mean score",
            active=f"{score.shifts.before:.3g}",
            candidate=f"{score.shifts.after:.3g}",
            limit="no real loss",
            holds=score.name not in faulty,
        )


def _list_notes(suite: GateSuite, trial: Trial) -> Iterator[str]:
    after = trial.runs[-1]
    if len(trial.runs) > 1:
        if trial.same:
            yield f"{trial.same:,} of {plural(after.total, 'case')} got the same passages"
        if trial.unasked:
            yield f"the figures leave out {trial.unasked:,} of those, which would have cost a call"
        if trial.by_chance:
            counted, names = plural(len(trial.by_chance), "case"), some_of(list(trial.by_chance))
            yield f"{counted} failed by chance, as further draws showed: {names}"
        if after.tally.done and trial.same < after.total:
            yield f"`evalconf compare {trial.runs[0].id} {after.id}` shows the two runs"
    for name, trust in suite.trust.items():
        if name not in after.pins.judges:
            yield f"the judge '{name}' is {trust.word}, so it was not asked"
    for name in () if trial.unasked else after.pins.checks:
        if not any(_has_applied(run, name) for run in trial.runs):
            yield f"the check '{name}' applied to no case"


class _Findings:
    """What the cases' two results show: breaks, changed answers, and the passages behind them."""

    def __init__(self, collection: OpenCollection, candidate: str) -> None:
        self._collection, self._candidate = collection, candidate
        self.stale: list[OutdatedCase] = []
        self.broken: list[BrokenCase] = []
        self.changed: list[ChangedAnswer] = []
        self.notices: list[Notice] = []
        self._hide = secret_replacer()

    @cached_property
    def _docs(self) -> Fixture:
        chunks = list(self._collection.snapshots.chunks(self._candidate))
        return Fixture(self._collection.name, (), chunks)

    @cached_property
    def _finder(self) -> ChunkFinder:
        return ChunkFinder(self._docs)

    def _list_expected(self, case: Case) -> list[str]:
        checks = retrieval_checks(self._collection.project, case.graders).values()
        return [one for check in checks for one in expected_passages(check, case)]

    def _find_sections(self, case: Case) -> list[Chunk]:
        """The sections in which a case expects its answer."""
        refs = {c.ref for one in self._list_expected(case) for c in self._finder.chunks(one)}
        return [chunk for ref in refs for chunk in self._finder.chunks(ref)]

    def _note_noticed(self, old: Result, new: Result, moved: Set[str]) -> None:
        """Of a case whose outcome changed. Where it expects sections, it speaks only for those."""
        assert old.output and new.output
        before, after = old.output.passages or (), new.output.passages or ()
        passages = [one for one in (*before, *after) if (one in before) != (one in after)]
        expected = self._list_expected(new.case)
        refs = {passages[at].ref for one in expected for at in find_expected(one, passages)}
        # The reason of a `retrieval` check has ranks and refs, which are no facts of the docs.
        graders = moved - retrieval_checks(self._collection.project, moved).keys()
        reasons = [side.grades[name].reason for side in (old, new) for name in graders]
        words = " ".join([as_text(new.case.expect), *expected, *reasons])
        self.notices.append(Notice([one for one in passages if one.ref in refs] or passages, words))

    def _note_if_stale(self, result: Result) -> None:
        """Of a case that fails on both sides. It is stale if the docs lack what it expects."""
        assert result.output
        blame, passages = blame_of(result.grades), result.output.passages or ()
        if blame and blame.cause == "docs":
            lacking, is_quote = list(blame.missed), blame.by_text
        else:
            # The same value in another section is another thing's.
            texts: list[Passage | Chunk] = [
                *passages,
                *(self._find_sections(result.case) or self._docs.chunks),
            ]
            lacking = list_unsupported_facts(self._collection.project, result, texts)
            is_quote = False
        if lacking:
            self.stale.append(
                OutdatedCase(
                    id=result.case.id,
                    origin=str(result.case.origin),
                    question=gist_of(result.case, _KEPT_CHARACTERS),
                    expected=excerpt(self._hide(", ".join(lacking)), _KEPT_CHARACTERS),
                    is_quote=is_quote,
                )
            )

    def add(self, suite: str, old: Result, new: Result) -> None:
        assert old.output and new.output
        before, after = old.output.passages or (), new.output.passages or ()
        moved = {
            name: one for name, one in new.grades.items() if one.outcome != old.grades[name].outcome
        }
        if moved:
            self._note_noticed(old, new, moved.keys())
        failed = {
            name: excerpt(self._hide(grade.reason), _KEPT_CHARACTERS)
            for name, grade in moved.items()
            if grade.outcome == "fail"
        }
        if old.outcome == new.outcome == "fail" and not failed:
            self._note_if_stale(new)
        still_passes = old.outcome == new.outcome == "pass"
        if not (failed or (still_passes and old.output.text.split() != new.output.text.split())):
            return
        question = gist_of(new.case, _KEPT_CHARACTERS)
        was, now = _cut(old.output.text, new.output.text, self._hide)
        if failed:
            passages = list(_compare_passages(before, after, self._hide))
            self.broken.append(
                BrokenCase(
                    suite=suite,
                    id=new.case.id,
                    failed=failed,
                    passages=passages,
                    question=question,
                    was=was,
                    now=now,
                )
            )
        else:
            self.changed.append(
                ChangedAnswer(suite=suite, id=new.case.id, question=question, was=was, now=now)
            )


def _compare_passages(
    before: Sequence[Passage], after: Sequence[Passage], hide: Edit
) -> Iterator[ChangedPassage]:
    """Those that were edited or are no longer retrieved, then those that are retrieved anew."""
    came = [passage for passage in after if passage not in before]
    for old in (passage for passage in before if passage not in after):
        if twins := [new for new in came if new.ref == old.ref]:
            words = set(old.text.split())
            new = max(twins, key=lambda twin: len(words.intersection(twin.text.split())))
            came.remove(new)
            was, now = _cut(old.text, new.text, hide)
            yield ChangedPassage(old.ref, before=was, after=now)
        else:
            yield ChangedPassage(old.ref, excerpt(hide(old.text), _KEPT_CHARACTERS), None)
    for new in came:
        yield ChangedPassage(new.ref, None, excerpt(hide(new.text), _KEPT_CHARACTERS))


def _cut(before: str, after: str, hide: Edit) -> tuple[str, str]:
    return cut_to_differences(hide(flatten(before)), hide(flatten(after)))
