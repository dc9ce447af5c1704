"""Where each variant lies on a plot of quality against cost. Positions are in per cent."""

from typing import NamedTuple

from evalconf.comparison.standings import Contender, Ranking
from evalconf.comparison.wording import seconds_text
from evalconf.core.text import money
from evalconf.stats.wording import score_text

_TICKS = 4


class Point(NamedTuple):
    number: int  # of its row in the table
    entry: Contender
    x: float
    y: float
    ends: tuple[float, float]  # of its interval


class Plot(NamedTuple):
    across: str  # cost, or latency where no costs tell the variants apart
    points: list[Point]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def plot_of(ranking: Ranking) -> Plot | None:
    across = "cost" if any(entry.cost for entry in ranking.entries) else "latency"
    shown = []
    for number, entry in enumerate(ranking.entries, 1):
        found, effort = entry.figures[ranking.criterion], getattr(entry, across)
        if found.n and found.value is not None and effort is not None:
            ends = found.interval or (found.value, found.value)
            shown.append((number, entry, effort, found.value, ends))
    if not (right := 1.1 * max((one[2] for one in shown), default=0)):
        return None
    low, high = min(one[4][0] for one in shown), max(one[4][1] for one in shown)

    def y(value: float) -> float:
        return round(100 * (high - value) / (high - low), 1) if high > low else 50

    points = [
        Point(number, entry, round(100 * effort / right, 1), y(value), (y(ends[0]), y(ends[1])))
        for number, entry, effort, value, ends in shown
    ]
    x_text = money if across == "cost" else seconds_text
    y_text = score_text if ranking.criterion.kind == "score" else "{:.1%}".format
    shares = [step / _TICKS for step in range(_TICKS + 1)]
    values = [low + share * (high - low) for share in shares]
    x_ticks = [(100 * share, x_text(share * right)) for share in shares]
    return Plot(across, points, x_ticks, [(y(value), y_text(value)) for value in values])
