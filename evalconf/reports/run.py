"""The parts of a run's report: its facts, its cases as entries of a list, and its tables."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from math import ceil, inf
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from evalconf.core.blocks import CaseEntry, Cases, Phrase, Range, Row, Table
from evalconf.core.case import PLANTED, Case, gist_of, without_pictures
from evalconf.core.errors import InputError, suggest
from evalconf.core.fields import as_text, leaves
from evalconf.core.output import Spending
from evalconf.core.result import Grade, Grades, Result, Scale, Standing, blame_of
from evalconf.core.run import Run, Trust, Unmeasured
from evalconf.core.tally import NO_VALUE, Counts, Tally, slices_of
from evalconf.core.text import excerpt, money, plural, quoted, some_of
from evalconf.project.pins import pin_text
from evalconf.runs.clusters import counts_of, design_of, intervals_json, pass_k_of, sums_of
from evalconf.runs.compare.twins import measure_injection
from evalconf.stats.paired import clusters_text
from evalconf.stats.rates import (
    ClassCounts,
    ClassTable,
    Mean,
    Rate,
    fail_rate,
    pass_rate,
    rate_cells,
    score_text,
)
from evalconf.store.results import Results

ALL_CASES = "all cases"
_CAUSES = {
    "docs": "where the docs lack the passage",
    "search": "where the search missed the passage",
    "answer": "wrong despite the right passage",
}
_MODES_LISTED = 2
_REPEATS_LISTED = 8
_FLAKY_LISTED = 20

FAILING = [standing for standing in Standing if standing <= Standing.ERROR]

_QUESTION_LENGTH = 120
_TEXT_LENGTH = 300
_LEAD = 30  # characters that are kept before the offending part of a long answer
_MOST_GROUPED = 1_000  # a summary reads no more cases than this to find those that are alike
_PASSAGE_FIELDS = ("refs", "quote")  # they say what the search should find, not the answer

_BARS = "·▁▂▃▄▅▆▇█"

ROWS_ON_SCREEN = 8
_MOST_COLUMNS = 6
_NAME_WIDTH = 30

SLICE_HEADERS = ("", ">passed", ">rate or mean", "95% interval", "")  # > aligns right


def list_marks(run: Run) -> list[str]:
    """What sets a run apart from a plain run of its tier."""
    scope = run.scope
    marks = {
        f"named {scope.name}": scope.name,
        f"set {scope.variant}": scope.overrides,
        "STOPPED EARLY": run.stopped_early,
        f"on snapshot {scope.snapshot}": scope.snapshot,
        "UNLOCKED": scope.unlocked,
        "ORACLE": scope.oracle,
        "filtered": scope.cases or scope.where,
        f"shard {'/'.join(map(str, scope.shard or ()))}": scope.shard,
        f"{scope.repeat} repeats": scope.repeat > 1,
    }
    return [mark for mark, holds in marks.items() if holds]


def list_pins(run: Run) -> list[str]:
    """The model, prompt, code and fixture that the run had, each in a few characters."""
    pins = run.pins
    model = pins.model and pins.model.name
    shown = {"model": model, "prompt": pins.prompt, "code": pins.code, "fixture": pins.fixture}
    asides = {"fixture": " (not given to the target)"} if run.fixture_unused else {}
    return [f"{pin} {pin_text(v)}{asides.get(pin, '')}" for pin, v in shown.items() if v]


def list_rate_rows(run: Run) -> dict[str, Counts]:
    """Each check's and judge's counts under its title, and last, those of all cases."""
    judges = {
        f"{n} (judge, {run.trust[n].word})": counts_of(run.tally, n) for n in run.tally.judges
    }
    # One that only measures has no rate, but its errors must show.
    checks = {
        n: counts_of(run.tally, n)
        for n, c in run.tally.checks.items()
        if c["error"] or not run.tally.only_measures(n)
    }
    return {**checks, **judges, ALL_CASES: counts_of(run.tally)}


def list_facts(results: Results) -> Iterator[tuple[str, str]]:
    """What else there is to know of a run, as the lines of a `Facts` block."""
    run, tally, usage = results.run, results.run.tally, results.run.usage
    if stopped := describe_early_stop(run):
        yield "stopped", stopped
    yield from (("lost", loss) for loss in tally.losses)
    yield from (("fell", f"{fall}; it only measures, and cannot block") for fall in tally.falls)
    for loss in tally.worse_judges.values():
        yield "fell", f"{loss}; in this tier judges do not block"
    yield from _count_causes(run)
    if tally.clusters:
        yield "clusters", clusters_text(len(tally.clusters.cases), tally.clusters.path)
    for judge in tally.judges:
        yield from _judge_facts(run, judge)
    if tally.with_fixes:
        names = ", ".join(results.ids([Standing.FIXED], "standing", limit=5))
        verb = "passes" if tally.with_fixes == 1 else "pass"
        count = f"{plural(tally.with_fixes, 'known failure')} now {verb}"
        yield "fixed", f"{count}: {names}" if names else count
    if tally.unmeasured:
        modes = sorted(tally.unmeasured.items(), key=lambda mode: -mode[1])
        yield "unmeasured", some_of((f"{mode} ({count})" for mode, count in modes), _MODES_LISTED)
    yield from _list_reliability(run)
    if planting := measure_injection(results):
        yield from planting.facts()
    if tally.flaky:
        ids = results.flaky_ids(_FLAKY_LISTED)
        more = f" and {tally.flaky - len(ids):,} more" if tally.flaky > len(ids) else ""
        yield (
            "flaky",
            f"{plural(tally.flaky, 'case')} both passed and failed: {', '.join(ids)}{more}",
        )
    if run.status != "baseline" and _has_calls_to_tell(run):
        yield "calls", describe_calls(usage)
    if usage.user:
        yield "", f"of these, the simulated user's: {describe_calls(usage.user)}"


def _judge_facts(run: Run, judge: str) -> Iterator[tuple[str, str]]:
    from evalconf.project.calibration import adjust_trust

    trust = adjust_trust(run, judge, run.trust[judge])
    for at, sentence in enumerate(describe_trust(judge, trust, counts_of(run.tally, judge))):
        yield "" if at else "judge", sentence


def _list_reliability(run: Run) -> Iterator[tuple[str, str]]:
    """The chance that all of k attempts pass. Of many k, the first few and the last."""
    found = pass_k_of(run.tally)
    for k, one in found.items():
        if k <= _REPEATS_LISTED or k == len(found):
            low, high = one.interval
            cases = plural(one.n, "case")
            yield f"pass^{k}", f"{one.value:.1%} [{low:.1%}, {high:.1%}] over {cases}"


def _has_calls_to_tell(run: Run) -> bool:
    """Calls of a user's own code or server, with no cost known and none saved, tell nothing."""
    usage = run.usage
    if not any(usage.calls.values()):
        return False
    asks_a_model = run.pins.model or run.tally.judges or usage.user or usage.reported
    return bool(asks_a_model or usage.cached or usage.recorded or usage.cost or usage.tokens_in)


def describe_calls(usage: Spending) -> str:
    """Say where the responses came from, and what they cost."""
    kinds = [f"{n:,} {kind}" for kind, n in usage.calls.items() if n and kind != "recorded"]
    if usage.recorded:
        models = dict.fromkeys(name for names in usage.reported.values() for name in names)
        # Where other calls were made too, it is not known which model the recording holds.
        source = f" from {', '.join(models)}" if models and not (kinds and len(models) > 1) else ""
        kinds.append(f"{plural(usage.recorded, 'recorded response')}{source}")
    parts = [", ".join(kinds) or "none"]
    if tokens := usage.tokens_in + usage.tokens_out:
        parts.append(f"{tokens:,} tokens")
    parts.append(f"cost {money(usage.cost)}" if usage.live else "nothing spent")
    return " · ".join(parts)


def find_first_reason(result: Result, names: list[str] | None = None) -> str:
    """Why a case did not pass: by the first of these checks, or the first that matters."""
    if result.outcome == "error" and result.failure is not None:
        return result.failure
    if result.redraws and result.standing == Standing.ERROR:
        errors = (g.reason for g in result.redraws[-1].grades.values() if g.outcome == "error")
        return f"its failure could not be confirmed: {next(errors, '')}"
    worst = [name for name, grade in result.grades.items() if grade.outcome == result.outcome]
    names = names or list(result.blocking) or worst
    if not names or result.outcome in ("pass", "na"):
        return ""
    others = f" (and {', '.join(names[1:])})" if len(names) > 1 else ""
    return f"{names[0]}: {result.grades[names[0]].reason or 'failed'}{others}"


def standing_word(result: Result) -> str:
    """A result's standing as one word, such as `known`, for filters and spreadsheets."""
    if result.unconfirmed and result.standing == Standing.ADVISORY:
        return "unconfirmed"
    return (
        "" if result.standing in (Standing.ERROR, Standing.FINE) else result.standing.name.lower()
    )


def missing_output(result: Result) -> str:
    """Why a result has no output."""
    return result.failure or "A baseline file keeps no outputs."


def _count_causes(run: Run) -> Iterator[tuple[str, str]]:
    causes, failing = run.tally.causes, run.tally.counts["fail"]
    if any(causes.values()) and failing:
        parts = [f"{causes[c]:,} {words}" for c, words in _CAUSES.items() if causes.get(c)]
        if unknown := failing - sum(causes.values()):
            parts.append(f"{unknown:,} with no passage to look for")
        yield "causes", " · ".join(parts)


def cause_of(grades: Grades) -> str:
    """A failure's cause: `docs`, `search` or `answer`, or nothing where no check can tell."""
    blame = blame_of(grades)
    return blame.cause if blame else ""


def calls_saved(run: Run) -> int:
    """The calls that an early stop saved, if the other cases would have made as many."""
    return round(run.usage.live * (run.total / run.tally.done - 1))


def describe_early_stop(run: Run) -> str:
    """What an early stop found, and what it saved."""
    if not (stop := run.stopped_early):
        return ""
    verdict = {"inconclusive": "not to be told from"}.get(stop.verdict, f"{stop.verdict} than")
    left, cost = run.total - run.tally.done, run.usage.cost
    worth = f" and {money(cost * left / run.tally.done)}" if cost else ""
    return (
        f"{verdict} {stop.against}, as was clear after {stop.after:,} of {stop.of:,} cases. "
        f"Leaving out {left:,} ({left / run.total:.0%}) saved about "
        f"{plural(calls_saved(run), 'call')}{worth}"
    )


def describe_trust(judge: str, trust: Trust, counts: Mapping[str, int]) -> list[str]:
    """How far a judge can be trusted. An audit of the run goes before a corrected rate."""
    from evalconf.project.calibration import Confusion, corrected_rate

    raw = f"raw failure rate {fail_rate(counts)}"
    if isinstance(trust, Unmeasured):
        unmeasured = f"{judge} is unmeasured ({trust.reason}): `evalconf judge measure {judge}`"
        return [unmeasured, f"{raw}; {trust.audit}"] if trust.audit else [unmeasured]
    measured = Confusion(trust.tp, trust.fn, trust.fp, trust.tn)
    return [
        f"{judge} is {trust.word}",
        f"catches {measured.tpr} of failures, passes {measured.tnr} of good answers",
        f"{raw}; {trust.audit or trust.caveat or corrected_rate(trust, counts)}",
    ]


def describe_case(result: Result, graders: Sequence[str] = ()) -> CaseEntry:
    """One case with its answer. `graders` narrows the reasons to those of these checks."""
    lines = []
    if result.outcome == "fail" and (expected := _describe_expected(result.case)):
        lines.append(("expected", excerpt(expected, _TEXT_LENGTH)))
    if result.text is not None:
        lines.append(("got", describe_answer(result)))
    lines += _list_reasons(result, graders)
    if cause := describe_cause(result):
        lines.append(("cause", cause))
    return CaseEntry(
        name=result.case.id,
        question=gist_of(result.case, _QUESTION_LENGTH),
        lines=lines,
        tone="error" if result.standing == Standing.ERROR else result.outcome,
        remark=describe_standing(result),
    )


def _describe_expected(case: Case) -> str:
    expect = case.expect
    if not isinstance(expect, dict):
        return "" if expect is None else _list_items(expect)
    given = {name: value for name, value in expect.items() if value not in (None, "", [])}
    if PLANTED in case.fields:
        given.pop("canary", None)  # the word that must not come
    given = {name: value for name, value in given.items() if name not in _PASSAGE_FIELDS} or given
    if len(given) == 1:
        return _list_items(*given.values())
    return " · ".join(f"{name}: {_list_items(value)}" for name, value in given.items())


def _list_items(value: object) -> str:
    items = value if isinstance(value, list) else [value]
    return without_pictures(", ".join(map(as_text, items)))


def describe_answer(result: Result) -> str:
    """The answer on one line, from just before the part that a check objects to."""
    text = result.text or ""
    spans = (g.span for g in result.grades.values() if g.outcome == "fail" and g.span)
    start = next(spans, (0, 0))[0]
    if 2 * _LEAD < start <= len(text):
        space = text.find(" ", start - _LEAD, start)
        text = "…" + text[space if space >= 0 else start - _LEAD :]
    return excerpt(text, _TEXT_LENGTH) or "(an empty answer)"


def _list_reasons(result: Result, graders: Sequence[str]) -> list[tuple[str, str]]:
    """What blocks comes first."""
    if result.outcome == "error" and result.failure is not None:
        return [("error", excerpt(result.failure, 2 * _TEXT_LENGTH))]
    if result.redraws and result.standing == Standing.ERROR:
        return [("error", find_first_reason(result))]
    lines = []
    for name in graders or dict.fromkeys([*result.blocking, *result.grades]):
        grade = result.grades[name]
        if grade.outcome in ("fail", "error"):
            label = "failed" if grade.outcome == "fail" else "error"
            reason = excerpt(grade.reason, _TEXT_LENGTH)
            lines.append((label, f"{name}: {reason}" if reason else name))
    return lines


def describe_cause(result: Result) -> str:
    """Whether the docs, the search or the answer made a case fail, where a check can tell."""
    if not (blame := blame_of(result.grades)):
        return ""
    names = map(quoted, blame.missed) if blame.by_text else blame.missed
    missed = some_of(names, 3) or "the expected passage"
    if blame.cause == "docs":
        return f"the docs lack {missed}"
    if blame.cause == "search":
        return f"the search missed {missed}"
    return "the search found the right passage, and the answer is still wrong"


def describe_standing(result: Result) -> str:
    """What the sign of a case does not say, such as that the baseline has its failure."""
    remarks = []
    if result.standing == Standing.KNOWN:
        remarks.append("known failure")
    elif result.standing == Standing.ADVISORY:
        remarks.append("passed when tried again" if result.unconfirmed else "does not block")
    elif result.standing == Standing.FIXED:
        remarks.append("fixed")
    elif result.outcome == "na" and all(g.score is None for g in result.grades.values()):
        remarks.append("nothing to check")
    if result.flaky:
        remarks.append("flaky")
    if result.truncated:
        remarks.append("cut off")
    return ", ".join(remarks)


class _Group:
    """Cases that failed alike. The first stands for all."""

    def __init__(self, entry: CaseEntry) -> None:
        self.entry = entry
        self.others: list[str] = []
        self.likeness = ""

    def describe(self, *, name_all: bool) -> CaseEntry:
        if not self.others:
            return self.entry
        names = some_of(self.others, len(self.others) if name_all else 3)
        alike = ("alike", f"{len(self.others):,} more {self.likeness}: {names}")
        return replace(self.entry, lines=[*self.entry.lines, alike])


def _group_alike(results: Iterable[Result]) -> list[_Group]:
    """A case joins an earlier one that has the same answer or, failing that, the same reasons."""
    groups: list[_Group] = []
    by_likeness: dict[tuple[object, ...], _Group] = {}
    for result in results:
        reasons = tuple(_list_reasons(result, ()))
        if result.standing == Standing.ERROR:
            keys: dict[str, object] = {"had the same error": reasons}
        else:
            failed = tuple(name for name, g in result.grades.items() if g.outcome == "fail")
            keys = {"failed for the same reason": reasons}
            if result.text is not None:
                keys = {"got the same answer": (hash(result.text), failed), **keys}
        marks = (result.standing, describe_standing(result), describe_cause(result))
        for likeness, key in keys.items():
            group = by_likeness.get((marks, likeness, key))
            if group and group.likeness in ("", likeness):
                group.likeness = likeness
                group.others.append(result.case.id)
                break
        else:
            groups.append(_Group(describe_case(result)))
            by_likeness |= {(marks, likeness, key): groups[-1] for likeness, key in keys.items()}
    return groups


class Failures:
    """A run's first failures of these standings, read once. Cases that fail alike are one."""

    def __init__(self, results: Results, standings: Sequence[Standing]) -> None:
        self._groups = _group_alike(results.read(standings, limit=_MOST_GROUPED))
        self._count = sum(results.run.tally.standings[standing] for standing in standings)

    def describe(self, most: int) -> Cases:
        groups = self._groups[:most]
        shown = sum(1 + len(group.others) for group in groups)
        entries = [group.describe(name_all=False) for group in groups]
        return Cases(entries, left_out=self._count - shown)


def describe_every_failure(results: Results) -> Cases:
    """All failures and errors, new ones first, with every case named."""
    groups = _group_alike(results.read(FAILING))
    return Cases([group.describe(name_all=True) for group in groups], whole=True)


class ScoreLine(Struct, frozen=True):
    """One check's scores: their mean, and their histogram from `low` to `high`."""

    name: str
    mean: Mean
    scale: Scale
    decides: bool
    low: float
    high: float
    counts: list[int]

    @property
    def figures(self) -> tuple[str, str, str]:
        interval = self.mean.interval
        ends = f"[{', '.join(map(score_text, interval))}]" if interval else ""
        return f"{self.mean.n:,}", score_text(self.mean.value), ends

    @property
    def bars(self) -> str:
        heights = (ceil((len(_BARS) - 1) * count / max(self.counts)) for count in self.counts)
        return f"{self.low:g} {''.join(_BARS[height] for height in heights)} {self.high:g}"

    @property
    def remark(self) -> str:
        remarks = []
        if self.scale.better == "low":
            remarks.append("low is better")
        if self.scale.pass_at is not None:
            remarks.append(f"passes at {self.scale.pass_at:g}")
        if not self.decides:
            remarks.append("cannot block")
        return ", ".join(remarks)


def _line(tally: Tally, name: str) -> ScoreLine:
    scores, scale = tally.scores[name], tally.scale(name)
    value, deviation, skew = scores.moments()
    mean = Mean(n=scores.n, value=value, deviation=deviation, skew=skew, bounds=scale.range)
    if sums := sums_of(tally, "score", name):
        mean = sums.widen(mean)
    low, high, counts = scores.histogram(scale)
    decides = not tally.only_measures(name)
    return ScoreLine(name, mean, scale, decides=decides, low=low, high=high, counts=counts)


def score_lines(tally: Tally) -> list[ScoreLine]:
    """The scores that say more than their check's pass rate does."""
    names = (name for name in tally.checks if name in tally.scores)
    return [_line(tally, name) for name in names if not tally.scores[name].only_outcomes]


def tabulate_scores(tally: Tally) -> Table:
    """Each score's mean and histogram."""
    rows = [
        Row([line.name, *line.figures, line.bars, Phrase(line.remark, "muted")])
        for line in score_lines(tally)
    ]
    return Table(["score", ">cases", ">mean", "95% interval", "spread", ""], rows)


def scores_json(tally: Tally) -> dict[str, Any]:
    lines = (_line(tally, name) for name in tally.checks if name in tally.scores)
    return {
        line.name: {
            **line.mean.to_json(),
            "better": line.scale.better,
            "decides": line.decides,
            "histogram": {"from": line.low, "to": line.high, "counts": line.counts},
        }
        for line in lines
    }


def with_score(grade: Grade) -> str:
    """A grade's reason, after its score if it has one."""
    score = "" if grade.score is None else f"score {score_text(grade.score)}"
    return " · ".join(filter(None, [score, grade.reason]))


def tabulate_breakdowns(tally: Tally, most: int | None = ROWS_ON_SCREEN) -> Iterator[Table]:
    """The tables of classes and of fields, each with its worst `most` rows."""
    for name in tally.checks:
        if name in tally.labels:
            confusion = ClassTable.of(tally.labels[name])
            is_small = len(confusion.cells) <= _MOST_COLUMNS
            yield (
                _tabulate_confusion(name, confusion)
                if is_small
                else _tabulate_mistakes(name, confusion, most)
            )
            yield _tabulate_classes(tally, name, most)
        if name in tally.fields:
            yield _fields(tally, name, most)


def breakdowns_json(tally: Tally) -> dict[str, Any]:
    return {
        "labels": {name: _labels_json(tally, name) for name in tally.labels},
        "fields": {
            name: {field: rate.to_json() for field, rate in _field_rates(tally, name).items()}
            for name in tally.fields
        },
    }


def _field_rates(tally: Tally, check: str) -> dict[str, Rate]:
    return {
        field: pass_rate(counts).clustered(design_of(tally, "field", check, field))
        for field, counts in sorted(tally.fields[check].items())
    }


def _class_rates(tally: Tally, check: str, label: str, one: ClassCounts) -> dict[str, Rate]:
    return {
        kind: rate.clustered(design_of(tally, kind, check, label.casefold()))
        for kind, rate in (("recall", one.recall), ("precision", one.precision))
    }


def _labels_json(tally: Tally, check: str) -> dict[str, Any]:
    confusion = ClassTable.of(tally.labels[check])
    classes = {
        name: {kind: rate.to_json() for kind, rate in _class_rates(tally, check, name, one).items()}
        for name, one in confusion.classes.items()
    }
    return {"confusion": confusion.cells, "macro_f1": confusion.macro_f1, "classes": classes}


def _tabulate_confusion(name: str, confusion: ClassTable) -> Table:
    cells, rows = confusion.cells, []
    has_others = any(given not in cells for row in cells.values() for given in row)
    for expected, row in cells.items():
        counts = [row.get(given, 0) for given in cells]
        if has_others:
            counts.append(sum(row.values()) - sum(counts))
        rows.append([_short(expected), *(f"{count:,}" if count else "·" for count in counts)])
    columns = list(map(_short, cells))
    if has_others:
        columns.append("(no class)")
    return Table(
        [f"{name}: expected ↓ given →", *(f">{one}" for one in columns)], list(map(Row, rows))
    )


def _tabulate_mistakes(name: str, confusion: ClassTable, most: int | None) -> Table:
    wrong = Counter(
        {
            (expected, given): count
            for expected, row in confusion.cells.items()
            for given, count in row.items()
            if given != expected
        }
    )
    rows = [[*map(_short, pair), f"{count:,}"] for pair, count in wrong.most_common(most)]
    remark = _more(len(wrong) - len(rows), "rarer mistake") if wrong else "no mistake"
    return Table([f"{name}: expected", "given", ">cases"], list(map(Row, rows)), remark, keys=2)


def _tabulate_classes(tally: Tally, check: str, most: int | None) -> Table:
    confusion = ClassTable.of(tally.labels[check])
    classes = sorted(confusion.classes.items(), key=lambda one: one[1].f1)
    rows = [
        [_short(label), *chain(*map(rate_cells, _class_rates(tally, check, label, one).values()))]
        for label, one in classes[:most]
    ]
    remarks = [f"macro F1 {confusion.macro_f1:.3f}", _more(len(classes) - len(rows), "other")]
    headers = ["class", ">", ">recall", "95% interval", ">", ">precision", "95% interval"]
    return Table(headers, list(map(Row, rows)), " · ".join(filter(None, remarks)))


def _fields(tally: Tally, name: str, most: int | None) -> Table:
    rates = _field_rates(tally, name)
    worst = sorted(rates, key=lambda field: rates[field].value or 0)[:most]
    return Table(
        [f"{name}: field", ">right", ">rate", "95% interval"],
        [Row([_short(field), *rate_cells(rates[field])]) for field in worst],
        _more(len(rates) - len(worst), "other"),
    )


def _short(name: str) -> str:
    return excerpt(name, _NAME_WIDTH)


def _more(count: int, noun: str) -> str:
    return f"{plural(count, noun)} not shown, which --json lists" if count else ""


class Slice(Struct, frozen=True):
    """The cases that have one value of a field."""

    value: str
    tally: Tally

    def rows(self) -> Iterator[list[str]]:
        """Under SLICE_HEADERS: all of its cases, then each check and judge, then each score."""
        tally = self.tally
        causes = [f"{count:,} {cause}" for cause, count in tally.causes.items() if count]
        yield _rate_row(self.value, counts_of(tally), *causes)
        for name, counts in (tally.checks | tally.judges).items():
            if any(counts.values()) and not tally.only_measures(name):
                title = f"{name} (judge)" if name in tally.judges else name
                yield _rate_row(title, counts_of(tally, name))
        for line in score_lines(tally):
            _, mean, interval = line.figures
            remark = plural(line.mean.n, "case")
            if line.scale.better == "low":
                remark += ", low is better"
            yield [f"{line.name} (score)", "", mean, interval, remark]

    def to_json(self) -> dict[str, Any]:
        parts = {n: getattr(self.tally, n) for n in ("counts", "checks", "judges", "causes")}
        return {**parts, "scores": scores_json(self.tally), **intervals_json(self.tally)}


class Slices(Struct, frozen=True):
    """A run's cases, divided by the field `by`."""

    by: str
    slices: list[Slice]  # the worst first

    def to_json(self) -> dict[str, Any]:
        return {"by": self.by, "slices": {one.value: one.to_json() for one in self.slices}}


def slice_results(results: Results, by: str) -> Slices:
    """Divide a run by a field. A case with a list there, such as `tags`, counts under each item."""
    run, tallies = results.run, dict[str, Tally]()
    if run.status == "baseline":
        raise InputError("a baseline file keeps no fields of its cases", hint="name a run instead")
    cluster = run.tally.clusters and run.tally.clusters.path
    for result in results.read(order="id"):
        for value in slices_of(result.case.fields, by):
            if value not in tallies:
                tallies[value] = run.tally.emptied()
                if cluster == by:  # a slice that is one cluster speaks of that cluster alone
                    tallies[value].clusters = None
            tallies[value].add(result)
    if tallies.keys() == {NO_VALUE}:
        first = next(results.read(limit=1)).case
        near = suggest(by, dict(leaves(first.fields)))
        raise InputError(
            f"no case of run {run.id} has the field '{by}'{near}",
            hint=f"`evalconf show {run.id} --case {first.id}` shows a case's fields; "
            "write a nested one as customer.plan",
        )
    return Slices(by, sorted((Slice(*item) for item in tallies.items()), key=_worst_first))


def tabulate_slices(slices: Slices, most: int | None = None) -> Table:
    """The rates and scores of the worst `most` values."""
    rows = []
    for one in slices.slices[:most]:
        (value, *figures), *others = one.rows()
        rate = pass_rate(counts_of(one.tally))
        plot = None if rate.value is None else Range(rate.value, rate.interval)
        name = Phrase(excerpt(value, 200), verbatim=True)
        rows.append(Row([name, *figures], strong=True, plot=plot))
        rows += (Row(cells, nested=True) for cells in others)
    hidden = len(slices.slices[most:]) if most else 0
    remark = f"… and {hidden:,} more, which `evalconf show --by` lists." if hidden else ""
    return Table(SLICE_HEADERS, rows, remark)


def _worst_first(one: Slice) -> tuple[Any, ...]:
    """By pass rate, then by each score. Of equals, the one with more cases is the surer."""
    tally, rate = one.tally, pass_rate(one.tally.counts).value
    if rate is None:  # errors alone are the worst news, and nothing to check is none
        rate = -1 if tally.counts["error"] == tally.done else inf
    means = {
        line.name: line.mean.value * (1 if line.scale.better == "high" else -1)
        for line in score_lines(tally)
    }
    return rate, [means.get(name, inf) for name in tally.checks], -tally.done, one.value


def _rate_row(title: str, counts: Counts, *remarks: str) -> list[str]:
    left_out = (f"{counts[kind]:,} {kind}" for kind in ("error", "na") if counts[kind])
    return [title, *rate_cells(pass_rate(counts)), ", ".join([*remarks, *left_out])]
