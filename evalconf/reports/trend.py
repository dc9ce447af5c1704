"""A trend as blocks: the answer, a chart, a line for each check, and what changed when."""

from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from evalconf.core.blocks import (
    Block,
    Chart,
    ChartPoint,
    Fold,
    Heading,
    Headline,
    NextStep,
    Paragraph,
    Phrase,
    Row,
    Table,
    join_phrases,
)
from evalconf.core.git import FETCH_ALL
from evalconf.core.text import money, plural
from evalconf.reports.comparison import row_verdict, score_verdict, state_comparison
from evalconf.runs.trend import Point, Trend
from evalconf.stats.rates import Rate, rate_cells, score_text

_LEVELS = "▁▂▃▄▅▆▇█"
_LINE_LENGTH = 16
_CHANGES_ON_SCREEN = 8


def describe_trend(trend: Trend, *, for_page: bool = False) -> list[Block]:
    """A page also gets a chart for each check, and every change."""
    blocks = list(_state_trend(trend))
    if trend.is_cut_short:
        lack = f"This clone is shallow, so it may lack earlier baselines. `{FETCH_ALL}` gets them."
        blocks.append(Paragraph(Phrase(lack, "error")))
    if len(trend.points) < 2:
        step = "Each whole run, and each committed `evalconf baseline set latest`, adds a point."
        return [*blocks, NextStep(step)]
    blocks.append(_make_chart(trend.points, "Pass rate", lambda point: point.rate))
    blocks.append(_tabulate_lines(trend))
    blocks += _list_changes(trend.points, None if for_page else _CHANGES_ON_SCREEN)
    if for_page:
        blocks.append(Fold("A chart for each check and judge", list(_chart_graders(trend))))
    elif trend.since and trend.since.broken:
        pair = f"{trend.since.before.id} {trend.since.after.id}"
        blocks.append(NextStep(f"See what broke with `evalconf compare {pair} --common`."))
    return blocks


def _state_trend(trend: Trend) -> Iterator[Block]:
    name, points = f"{trend.suite} on {trend.target}", trend.points
    if not points:
        yield Headline(f"There is no trend of {name} yet: it has no whole run or baseline.")
        return
    first, last = points[0], points[-1]
    start, end = first.moment.time.date(), last.moment.time.date()
    if first is last:
        passed = f"{last.rate.k:,} of {plural(last.rate.n, 'case')} passed on {end}"
        yield Headline(f"There is only one point of {name}: {passed}.")
        return
    if trend.since:
        yield state_comparison(trend.since)
    else:
        yield Headline(f"This cannot be compared with {start}: no case is the same.", "error")
    if trend.month:
        month = state_comparison(trend.month)
        yield Paragraph(["Over the last month: ", Phrase(join_phrases(month.text), month.tone)])
    about = f"{name}: {plural(len(points), 'baseline or run', 'baselines and runs')}"
    about += f" from {start} to {end}."
    if trend.since and any("cases" in point.changed for point in points[1:]):
        about += " The cases changed, so the answer is of those that are the same at both ends."
    yield Paragraph(Phrase(about, "muted"))


def _make_chart(points: list[Point], title: str, rate_of: Callable[[Point], Rate | None]) -> Chart:
    start, end = points[0].moment.time, points[-1].moment.time
    drawn = []
    for at, point in enumerate(points):
        rate, when = rate_of(point), point.moment.time
        if rate is None or rate.value is None:
            continue
        drawn.append(
            ChartPoint(
                place=(when - start) / (end - start) if end > start else at / (len(points) - 1),
                value=rate.value,
                interval=rate.interval,
                label=f"{when.date()}: {rate}",
                mark=", ".join(point.changed) if at else "",
            )
        )
    style = "%Y-%m-%d %H:%M" if start.date() == end.date() else "%Y-%m-%d"
    return Chart(f"{title}, with its 95% interval", drawn, (f"{start:{style}}", f"{end:{style}}"))


def _chart_graders(trend: Trend) -> Iterator[Chart]:
    def chart(name: str) -> Chart:
        return _make_chart(trend.points, name, lambda point: point.graders.get(name))

    return map(chart, _list_graders(trend))


def _list_graders(trend: Trend) -> list[str]:
    return list(dict.fromkeys(name for point in reversed(trend.points) for name in point.graders))


def _tabulate_lines(trend: Trend) -> Table:
    """A line for each check, trusted judge and score, and for the cost."""
    points, since = trend.points, trend.since
    verdicts = {row.name: row_verdict(row) for row in since.rows} if since else {}
    rows = []
    for name in _list_graders(trend):
        rates = [point.graders.get(name, Rate(0, 0)) for point in points]
        line = _draw_line([rate.value for rate in rates], 0, 1)
        verdict = verdicts.get(name, "" if rates[-1].n else "not in the last")
        rows.append(Row([name, _count(rates[0]), line, _count(rates[-1]), _colour(verdict)]))
    verdicts = {row.name: score_verdict(row) for row in since.scores} if since else {}
    for name in points[-1].scores:
        means = [point.scores.get(name) for point in points]
        known = [mean for mean in means if mean is not None]
        line = _draw_line(means, min(0, *known), max(0, *known))
        first, last = score_text(means[0]), score_text(means[-1])
        rows.append(Row([f"{name} (mean)", first, line, last, _colour(verdicts.get(name, ""))]))
    costs = [point.cost for point in points]
    line = _draw_line(costs, 0, max(cost or 0 for cost in costs))
    rows.append(Row(["cost of a run", money(costs[0]), line, money(costs[-1]), ""]))
    return Table(["", ">first", "over time", ">last", ""], rows)


def _count(rate: Rate) -> str:
    return rate_cells(rate)[0] if rate.n else "–"


def _colour(verdict: str) -> Phrase:
    if verdict == "better":
        return Phrase("▲ better", "better")
    if verdict == "worse":
        return Phrase("▼ worse", "worse")
    return Phrase("may be chance" if verdict == "inconclusive" else verdict, "muted")


def _draw_line(values: Sequence[float | None], low: float, high: float) -> str:
    """Bars on a fixed scale, since one that fits the values would make noise look like a cliff."""
    count = min(len(values), _LINE_LENGTH)
    bars = []
    for at in range(count):
        value = values[round(at * (len(values) - 1) / (count - 1))]
        share = (value - low) / (high - low) if value is not None and high > low else 0
        bars.append("·" if value is None else _LEVELS[round(share * (len(_LEVELS) - 1))])
    return "".join(bars)


def _list_changes(points: list[Point], most: int | None) -> Iterator[Block]:
    rows = []
    for before, point in pairwise(points):
        if point.changed:
            moment = point.moment
            origin = f"run {point.run}" if moment.run_id else (moment.commit or "")[:7]
            rates = f"{_count(before.rate)} → {_count(point.rate)}"
            rows.append(Row([str(moment.time.date()), origin, ", ".join(point.changed), rates]))
    if rows:
        shown = rows[-most:] if most else rows
        earlier = len(rows) - len(shown)
        remark = f"… and {earlier:,} earlier, which `-o trend.html` lists." if earlier else ""
        yield Heading("◆ What changed")
        yield Table(["date", "in", "changed", "passed"], shown, remark)
