"""A run's tables: its scores, its classes and fields, and its rates for each value of a field."""

from collections import Counter
from collections.abc import Iterator
from itertools import chain
from math import ceil, inf
from typing import Any

from msgspec import Struct

from evalconf.core.blocks import Phrase, Range, Row, Table
from evalconf.core.errors import InputError, suggest
from evalconf.core.fields import leaves
from evalconf.core.result import Grade, Scale
from evalconf.core.tally import NO_VALUE, Counts, Tally, slices_of
from evalconf.core.text import excerpt, plural
from evalconf.runs.clusters import counts_of, design_of, intervals_json, sums_of
from evalconf.stats.rates import ClassCounts, ClassTable, Mean, Rate, pass_rate
from evalconf.stats.wording import rate_cells, score_text
from evalconf.store.results import Results

_BARS = "·▁▂▃▄▅▆▇█"

ROWS_ON_SCREEN = 8
_MOST_COLUMNS = 6
_NAME_WIDTH = 30

SLICE_HEADERS = ("", ">passed", ">rate or mean", "95% interval", "")  # > aligns right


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
    mean = Mean(scores.n, *scores.moments(), scale.range)
    if sums := sums_of(tally, "score", name):
        mean = sums.widened(mean)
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
